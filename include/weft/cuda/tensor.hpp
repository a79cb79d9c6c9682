// Tensors in a device's memory.
#pragma once

#include <weft/cuda/memory.hpp>
#include <weft/ir/call.hpp>

namespace weft {

template <Element T, Dim... D>
class CudaView;

namespace detail {

/// The extents of a tensor on a device, without access to single elements, which would each wait for it.
template <class Self, class T, Dim... D>
class DeviceElements : public Elements<Self, T, D...> {
  // For DLPack.
  friend int device_of(const DeviceElements*) { return gpu::current_device(); }
  friend void wait_for(const DeviceElements& tensor) {
    gpu::require_current(gpu::marked(static_cast<const Self&>(tensor).data()));
    gpu::wait();
  }

 public:
  template <class... Index, class Why = Because<"the elements are on a device:", "use to_host, or slice and item">>
  auto operator()(Index...) const WEFT_REFUSED;

  /// The only element, once the device has computed it; a `ShapeError` if there is not exactly one.
  std::remove_const_t<T> item() const {
    this->require_one();
    std::remove_const_t<T> value{};
    gpu::copy_bytes(&value, gpu::marked(static_cast<const Self&>(*this).data()), sizeof(T));
    return value;
  }
};

template <class T, Dim... D>
inline constexpr bool is_tensor<CudaTensor<T, D...>> = true;
template <class T, Dim... D>
inline constexpr bool is_writable<CudaView<T, D...>> = !std::is_const_v<T>;
template <class T, Dim... D>
inline constexpr unsigned residence<CudaTensor<T, D...>> = in_device;
template <class T, Dim... D>
inline constexpr unsigned residence<CudaView<T, D...>> = in_device;

}  // namespace detail

/// A `Tensor` in the memory of the current CUDA device. Whatever makes or changes it is queued on `cuda_stream()`.
template <Element T, Dim... D>
class CudaTensor : public detail::DeviceElements<CudaTensor<T, D...>, T, D...> {
  static_assert(!std::is_const_v<T>, "write `const CudaTensor<T, ...>`, or borrow with `CudaView<const T, ...>`");
  using Base = detail::Elements<CudaTensor, T, D...>;
  using Type = Shaped<T, D...>;
  using Place = detail::Residing<Type, detail::in_device>;

 public:
  /// Zeros, with every run-time extent 0.
  CudaTensor() : CudaTensor(detail::Uninitialized{}, Base::complete((static_cast<void>(D), 0)...)) { clear(); }
  /// Zeros, given one extent for each dimension that is not a constant.
  template <class... Given>
    requires(sizeof...(Given) > 0 && detail::ExtentsFor<Type, Given...>)
  explicit CudaTensor(Given... extents) : CudaTensor(detail::Uninitialized{}, Base::complete(extents...)) {
    clear();
  }
  template <Number Flat>
  CudaTensor(std::initializer_list<Flat>) = delete;  // Extents go in parentheses, and elements through to_cuda.

  explicit CudaTensor(detail::Uninitialized) {}
  CudaTensor(detail::Uninitialized, const detail::Extents<Type::rank>& extents) {
    revive();
    storage_->resize(extents.data(), Type::rank, sizeof(T), detail::gpu::allocate);
  }

  template <detail::Fits<Place> Value>
  CudaTensor(const Value& value) {  // NOLINT(google-explicit-constructor)
    initialize(*this, value);
  }
  template <detail::Misfits<Place> Value, class Why = detail::Reason<detail::AssignmentOf<Place, Value>>>
  CudaTensor(const Value&) = delete;

  CudaTensor(const CudaTensor& other) { *this = other; }
  CudaTensor(CudaTensor&&) noexcept = default;
  ~CudaTensor() = default;

  CudaTensor& operator=(const CudaTensor& other) {
    if (this == &other) return *this;
    detail::TensorAccess::resize_like(*this, other, detail::gpu::allocate);
    detail::gpu::copy_bytes(storage_->memory.get(), other.storage_->memory.get(), bytes());
    return *this;
  }
  CudaTensor& operator=(CudaTensor&& other) noexcept {
    detail::TensorAccess::exchange(*this, other, storage_.use_count() > 1);
    return *this;
  }
  friend void swap(CudaTensor& a, CudaTensor& b) noexcept { detail::TensorAccess::exchange(a, b, true); }

  /// Evaluates `value` on the device, or sets every element to a number.
  template <class Value>
    requires detail::Fits<Value, Place> || detail::NumberFor<Value, T>
  CudaTensor& operator=(const Value& value) {
    assign(*this, value);
    return *this;
  }
  template <detail::Misfits<Place> Value, class Why = detail::Reason<detail::AssignmentOf<Place, Value>>>
  auto operator=(const Value&) WEFT_REFUSED;

  /// A pointer to device memory.
  const T* data() const {
    if (Type::runtime_rank > 0 && !storage_) return nullptr;
    return reinterpret_cast<const T*>(detail::gpu::plain(detail::TensorAccess::shared(*this)->memory.get()));
  }
  T* data() { return const_cast<T*>(std::as_const(*this).data()); }

 private:
  friend Base;
  friend detail::TensorAccess;

  index_t stored_extent(int axis) const { return storage_ ? storage_->extents[axis] : 0; }
  WEFT_COLD void start_over() { storage_ = CudaTensor().storage_; }
  void revive() { storage_ = detail::new_storage(); }
  index_t bytes() const { return this->size() * index_t{sizeof(T)}; }
  void clear() { detail::gpu::fill_bytes(data(), 0, bytes()); }

  std::shared_ptr<detail::Storage> storage_;
};

template <Element T, Dim... D>
CudaTensor(const Shaped<T, D...>&) -> CudaTensor<T, D...>;

/// A `View` of device memory that someone else owns, and keeps until the queued work on it is done.
template <Element T, Dim... D>
class CudaView : public detail::DeviceElements<CudaView<T, D...>, T, D...> {
  using Base = detail::Elements<CudaView, T, D...>;
  using Type = Shaped<std::remove_const_t<T>, D...>;
  using Place = detail::Residing<Type, detail::in_device>;

 public:
  /// Takes a pointer to device memory, and one extent for each dimension that is not a constant.
  template <class... Given>
    requires detail::ExtentsFor<Type, Given...>
  explicit CudaView(T* data, Given... extents) : data_(data), extents_(Base::complete(extents...)) {}
  CudaView(detail::Uninitialized, T* data, const detail::Extents<Type::rank>& extents)
      : data_(data), extents_(extents) {}

  template <detail::Borrowable<T, Place> Source>
    requires detail::on_device<Source>
  CudaView(Source&& source)  // NOLINT(google-explicit-constructor,bugprone-forwarding-reference-overload)
      : data_(source.data()), extents_(source.shape()) {
    detail::require_fit<Type>(extents_);
  }
  CudaView(const CudaView&) = default;
  ~CudaView() = default;

  /// Writes the elements. The shapes must match, except that a scalar fills the view.
  template <class Value>
    requires(!std::is_const_v<T> && (detail::Fits<Value, Place, true> || detail::NumberFor<Value, T>))
  const CudaView& operator=(const Value& value) const {
    assign(*this, value);
    return *this;
  }
  template <detail::Misfits<Place, true> Value, class Why = detail::Reason<detail::AssignmentOf<Place, Value, true>>>
  auto operator=(const Value&) const WEFT_REFUSED;
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it copies the elements.
  const CudaView& operator=(const CudaView& other) const
    requires(!std::is_const_v<T>)
  {
    return operator= <CudaView>(other);
  }

  /// Points the view at other memory; takes what a constructor takes.
  template <class... Arguments>
    requires std::constructible_from<CudaView, Arguments...>
  void reset(Arguments&&... arguments) {
    const CudaView other(std::forward<Arguments>(arguments)...);
    data_ = other.data_;
    extents_ = other.extents_;
  }

  T* data() const { return data_; }

 private:
  friend Base;
  index_t stored_extent(int axis) const { return extents_.data()[axis]; }

  T* data_;
  detail::Extents<Type::rank> extents_;
};

template <Element T, Dim... D>
CudaView(CudaTensor<T, D...>&) -> CudaView<T, D...>;
template <Element T, Dim... D>
CudaView(const CudaTensor<T, D...>&) -> CudaView<const T, D...>;

namespace detail {

template <class T, Dim... D>
Remote<Shared<T, D...>> hold_tensor(CudaTensor<T, D...>& tensor) {
  return {{}, {{}, TensorAccess::shared(tensor)}};
}
template <class T, Dim... D>
Remote<Shared<const T, D...>> hold_tensor(const CudaTensor<T, D...>& tensor) {
  return {{}, {{}, TensorAccess::shared(tensor)}};
}
template <class T, Dim... D>
Remote<View<T, D...>> hold_tensor(const CudaView<T, D...>& view) {
  return {{}, {Uninitialized{}, gpu::marked(view.data()), view.shape()}};
}

}  // namespace detail
}  // namespace weft

// As for tensors and views on the host.
namespace std {  // NOLINT(cert-dcl58-cpp)
template <class T, weft::Dim... D>
void swap(weft::CudaTensor<T, D...>& a, weft::CudaTensor<T, D...>& b) noexcept {
  swap(a, b);
}
template <class T, weft::Dim... D, class Why = weft::detail::NoSwap>
auto swap(weft::CudaView<T, D...>&, weft::CudaView<T, D...>&) WEFT_REFUSED;
}  // namespace std
