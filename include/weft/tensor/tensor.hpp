// The tensor that owns its elements.
#pragma once

#include <cstring>
#include <initializer_list>
#include <memory>
#include <utility>

#include <weft/tensor/elements.hpp>
#include <weft/tensor/storage.hpp>

namespace weft {
namespace detail {

template <class T, int Depth>
struct NestedListOf {
  using type = std::initializer_list<typename NestedListOf<T, Depth - 1>::type>;
};
template <class T>
struct NestedListOf<T, 0> {
  using type = T;
};
template <class T, int Depth>
using NestedList = typename NestedListOf<T, Depth>::type;

/// Selects the constructor that leaves the elements unspecified.
struct Uninitialized {};

/// The evaluator's way to a Tensor's storage.
struct TensorAccess {
  template <class Holder>
  WEFT_INLINE static const std::shared_ptr<Storage>& shared(const Holder& tensor) {
    if (!tensor.storage_) fail<ValueError>("this tensor has been moved from");
    return tensor.storage_;
  }
  /// Unless it is `Fresh`, that is, under construction, a tensor must stay usable if the assignment then fails.
  template <bool Fresh, class Holder>
  WEFT_INLINE static Storage& writable(Holder& tensor) {
    if (!tensor.storage_) [[unlikely]]
      Fresh ? tensor.revive() : tensor.start_over();
    return *tensor.storage_;
  }
  /// Gives `tensor` the extents of `other`, and leaves its elements unspecified. If it throws, nothing has changed.
  template <class Holder>
  WEFT_INLINE static void resize_like(Holder& tensor, const Holder& other, Memory (*take)(index_t) = allocate) {
    const index_t* extents = shared(other)->extents;
    std::shared_ptr<Storage> fresh = tensor.storage_ ? nullptr : new_storage();
    (fresh ? fresh : tensor.storage_)->resize(extents, Holder::rank, sizeof(typename Holder::element_type), take);
    if (fresh) tensor.storage_ = std::move(fresh);
  }
  /// An expression that reads `a` goes on reading `a`, if that has elements and `stays`.
  template <class Holder>
  static void exchange(Holder& a, Holder& b, bool stays) noexcept {
    stays&& a.storage_&& b.storage_ ? std::swap(*a.storage_, *b.storage_) : a.storage_.swap(b.storage_);
  }
};

}  // namespace detail

/// A row-major tensor on the heap that copies deeply.
///
///     Tensor<float, 2, 3> a{{1, 2, 3}, {4, 5, 6}};  // braces give elements
///     Tensor<float, N, 784> x(32);                  // parentheses give the run-time extents
///     Tensor y = relu(x);                           // the type is deduced
template <Element T, Dim... D>
class Tensor : public detail::Elements<Tensor<T, D...>, T, D...> {
  static_assert(!std::is_const_v<T>, "write `const Tensor<T, ...>`, or borrow with `View<const T, ...>`");
  using Base = detail::Elements<Tensor, T, D...>;
  using Type = Shaped<T, D...>;

 public:
  /// Zeros, with every run-time extent 0.
  WEFT_FOR_EACH_ISA Tensor() : Tensor(detail::Uninitialized{}, Base::complete((static_cast<void>(D), 0)...)) {
    clear();
  }

  /// Zeros, given one extent for each dimension that is not a constant.
  template <class... Given>
    requires(sizeof...(Given) > 0 && detail::ExtentsFor<Type, Given...>)
  [[gnu::always_inline]] explicit Tensor(Given... extents)
      : Tensor(detail::Uninitialized{}, Base::complete(extents...)) {
    clear();
  }
  template <class... Given, class Why = detail::WrongExtents<Type, Given...>>
  explicit Tensor(Given...) = delete;

  /// These elements, nested to the rank.
  // NOLINTNEXTLINE(google-explicit-constructor)
  WEFT_FOR_EACH_ISA Tensor(detail::NestedList<compute_type<T>, Type::rank> elements)
      : Tensor(detail::Uninitialized{}, extents_of(elements)) {
    detail::require_fit<Type>(extents_of(elements));
    T* next = data();
    copy_nested(elements, 0, next);
  }
  template <Number Flat>
    requires(Type::rank > 1)
  Tensor(std::initializer_list<Flat>) = delete;  // Braces must nest to the rank; extents go in parentheses.

  /// Without storage, like one that has been moved from.
  explicit Tensor(detail::Uninitialized) {}
  WEFT_FOR_EACH_ISA Tensor(detail::Uninitialized, const detail::Extents<Type::rank>& extents) {
    revive();
    storage_->resize(extents.data(), Type::rank, sizeof(T));
  }

  // Members that evaluate are always inlined, so that each file runs the kernels built with its own flags.
  template <detail::Fits<Type> Value>
  [[gnu::always_inline]] Tensor(const Value& value) {  // NOLINT(google-explicit-constructor)
    initialize(*this, value);
  }
  template <detail::Misfits<Type> Value, class Why = detail::Reason<detail::AssignmentOf<Type, Value>>>
  Tensor(const Value&) = delete;

  WEFT_FOR_EACH_ISA Tensor(const Tensor& other) { *this = other; }
  Tensor(Tensor&&) noexcept = default;
  ~Tensor() = default;

  WEFT_FOR_EACH_ISA Tensor& operator=(const Tensor& other) {
    if (this == &other) return *this;
    detail::TensorAccess::resize_like(*this, other);
    if (this->size() > 0) std::memcpy(static_cast<void*>(data()), other.data(), bytes());
    return *this;
  }
  /// An expression that reads this tensor sees the new elements.
  WEFT_FOR_EACH_ISA Tensor& operator=(Tensor&& other) noexcept {
    detail::TensorAccess::exchange(*this, other, storage_.use_count() > 1);
    return *this;
  }
  /// Exchanges elements and extents without copying. An expression that reads `a` goes on reading `a`.
  friend void swap(Tensor& a, Tensor& b) noexcept { detail::TensorAccess::exchange(a, b, true); }
  /// Evaluates `value`, and takes its run-time extents. The capacity never shrinks.
  template <detail::Fits<Type> Value>
  [[gnu::always_inline]] Tensor& operator=(const Value& value) {
    assign(*this, value);
    return *this;
  }
  template <detail::Misfits<Type> Value, class Why = detail::Reason<detail::AssignmentOf<Type, Value>>>
  auto operator=(const Value&) WEFT_REFUSED;
  template <TensorLike Value, class Why = detail::ReadOnly>
  auto operator=(const Value&) const WEFT_REFUSED;
  /// Sets every element.
  template <detail::NumberFor<T> Value>
  [[gnu::always_inline]] Tensor& operator=(Value value) {
    assign(*this, value);
    return *this;
  }

  /// After a move, a tensor with a run-time dimension is empty, and reading any other is a `ValueError`.
  WEFT_INLINE const T* data() const {
    if (Type::runtime_rank > 0 && !storage_) return nullptr;
    return reinterpret_cast<const T*>(detail::TensorAccess::shared(*this)->memory.get());
  }
  WEFT_INLINE T* data() { return const_cast<T*>(std::as_const(*this).data()); }

 private:
  friend Base;
  friend detail::TensorAccess;

  WEFT_INLINE index_t stored_extent(int axis) const { return storage_ ? storage_->extents[axis] : 0; }
  WEFT_COLD void start_over() { storage_ = Tensor().storage_; }
  WEFT_FOR_EACH_ISA void revive() { storage_ = detail::new_storage(); }
  std::size_t bytes() const { return static_cast<std::size_t>(this->size()) * sizeof(T); }
  WEFT_FOR_EACH_ISA void clear() {
    if (this->size() > 0) std::memset(static_cast<void*>(data()), 0, bytes());
  }

  template <class List>
  static detail::Extents<Type::rank> extents_of(const List& list, std::size_t axis = 0) {
    if constexpr (Number<List>) {
      return Base::complete((static_cast<void>(D), 0)...);
    } else {
      auto extents = list.size() == 0 ? extents_of(0) : extents_of(*list.begin(), axis + 1);
      extents[axis] = static_cast<index_t>(list.size());
      return extents;
    }
  }
  template <class List>
  void copy_nested(const List& list, int axis, T*& next) {
    if constexpr (Number<List>) {
      *next++ = static_cast<T>(list);
    } else {
      if (const auto length = static_cast<index_t>(list.size()); length != this->extent(axis)) {
        detail::fail<ShapeError>(
            (detail::Message() << "rows differ in length: " << this->extent(axis) << " and " << length).chars);
      }
      for (const auto& inner : list) copy_nested(inner, axis + 1, next);
    }
  }

  std::shared_ptr<detail::Storage> storage_;
};

template <Element T, Dim... D>
Tensor(const Shaped<T, D...>&) -> Tensor<T, D...>;

namespace detail {
template <class T, Dim... D>
inline constexpr bool is_tensor<Tensor<T, D...>> = true;
template <class T, Dim... D>
inline constexpr unsigned residence<Tensor<T, D...>> = in_host;

/// What holds the value of an expression.
template <class Value, bool OnDevice = on_device<Value>>
using OwnerFor =
    std::conditional_t<OnDevice, typename Value::template rebind<CudaTensor>, typename Value::template rebind<Tensor>>;
}  // namespace detail

}  // namespace weft

// The general `std::swap` would carry stored expressions along with the elements.
namespace std {  // NOLINT(cert-dcl58-cpp)
template <class T, weft::Dim... D>
void swap(weft::Tensor<T, D...>& a, weft::Tensor<T, D...>& b) noexcept {
  swap(a, b);  // the friend, which is the better match
}
}  // namespace std
