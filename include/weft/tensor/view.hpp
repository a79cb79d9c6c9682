// Tensors that borrow their elements.
#pragma once

#include <utility>

#include <weft/tensor/elements.hpp>
#include <weft/tensor/tensor.hpp>

namespace weft {
namespace detail {

/// Something in memory whose elements a view of type `Type` may point to as `T`.
template <class Source, class T, class Type>
concept Borrowable = Fits<std::remove_cvref_t<Source>, Type> && requires(Source& source) {
  { source.data() } -> std::convertible_to<T*>;
} && (std::is_const_v<T> || std::is_lvalue_reference_v<Source> || !is_tensor<std::remove_cvref_t<Source>>);

template <class T>
concept Strided = std::remove_cvref_t<T>::strided;

using NoSwap = Because<"swap: views cannot be swapped;", "rebind them with reset">;

template <class Self, class T, Dim... D>
class ViewBase : public Elements<Self, T, D...> {
 protected:
  using Type = Shaped<std::remove_const_t<T>, D...>;

 public:
  WEFT_INLINE T* data() const { return data_; }

  /// Writes the elements. The shapes must match, except that a scalar fills the view.
  template <class Value>
    requires(!std::is_const_v<T> && (Fits<Value, Type, true> || NumberFor<Value, T>))
  [[gnu::always_inline]] const Self& operator=(const Value& value) const {
    assign(static_cast<const Self&>(*this), value);
    return static_cast<const Self&>(*this);
  }
  template <Misfits<Type, true> Value, class Why = Reason<AssignmentOf<Type, Value, true>>>
  auto operator=(const Value&) const WEFT_REFUSED;
  template <Fits<Type, true> Value, class Why = ReadOnly>
    requires std::is_const_v<T>
  auto operator=(const Value&) const WEFT_REFUSED;

  // Declared so that the implicit one, which would rebind, does not exist.
  void operator=(const ViewBase&) const = delete;

  /// Points the view at other memory; takes what a constructor takes.
  template <class... Arguments>
    requires std::constructible_from<Self, Arguments...>
  void reset(Arguments&&... arguments) {
    const Self other(std::forward<Arguments>(arguments)...);
    std::destroy_at(static_cast<Self*>(this));
    std::construct_at(static_cast<Self*>(this), other);
  }

 protected:
  WEFT_INLINE ViewBase(T* data, const Extents<Type::rank>& extents) : data_(data), extents_(extents) {}
  ViewBase(const ViewBase&) = default;

  template <class Source>
  WEFT_INLINE static Extents<Type::rank> extents_of(const Source& source) {
    const auto extents = source.shape();
    if constexpr (!std::same_as<typename Source::shaped_type, Type>) require_fit<Type>(extents);
    return extents;
  }

 private:
  friend Elements<Self, T, D...>;
  WEFT_INLINE index_t stored_extent(int axis) const { return extents_.data()[axis]; }

  T* data_;
  Extents<Type::rank> extents_;
};

}  // namespace detail

/// A row-major tensor in memory that someone else owns, at any alignment. Copying a view copies the pointer;
/// assigning to one writes its elements.
template <Element T, Dim... D>
class View : public detail::ViewBase<View<T, D...>, T, D...> {
  using Base = detail::ViewBase<View, T, D...>;
  using Type = Shaped<std::remove_const_t<T>, D...>;

 public:
  static constexpr bool strided = false;

  /// Takes one extent for each dimension that is not a constant.
  template <class... Given>
    requires detail::ExtentsFor<Type, Given...>
  WEFT_INLINE explicit View(T* data, Given... extents) : Base(data, Base::complete(extents...)) {}
  template <class... Given, class Why = detail::WrongExtents<Type, Given...>>
  explicit View(T*, Given...) = delete;
  WEFT_INLINE View(detail::Uninitialized, T* data, const detail::Extents<Type::rank>& extents) : Base(data, extents) {}

  template <detail::Borrowable<T, Type> Source>
    requires(!detail::Strided<Source>)
  WEFT_INLINE View(Source&& source)  // NOLINT(google-explicit-constructor,bugprone-forwarding-reference-overload)
      : Base(source.data(), Base::extents_of(source)) {}
  View(const View&) = default;
  ~View() = default;

  using Base::operator=;
  [[gnu::always_inline]] const View& operator=(const View& other) const
    requires(!std::is_const_v<T>)
  {
    return Base::template operator= <View>(other);
  }
};

/// A view whose elements lie any number of elements apart, zero and negative included.
///
///     StridedView<float, N, 3> columns(pointer, {count, 3}, {1, count});  // all extents, then all strides
template <Element T, Dim... D>
class StridedView : public detail::ViewBase<StridedView<T, D...>, T, D...> {
  using Base = detail::ViewBase<StridedView, T, D...>;
  using Type = Shaped<std::remove_const_t<T>, D...>;
  using Extents = detail::Extents<Type::rank>;

 public:
  static constexpr bool strided = true;

  StridedView(T* data, const Extents& extents, const Extents& strides) : Base(data, extents), strides_(strides) {
    detail::require_fit<Type>(extents);
  }
  WEFT_INLINE StridedView(detail::Uninitialized, T* data, const Extents& extents, const Extents& strides)
      : Base(data, extents), strides_(strides) {}

  template <detail::Borrowable<T, Type> Source>
  StridedView(Source&& source)  // NOLINT(google-explicit-constructor,bugprone-forwarding-reference-overload)
      : Base(source.data(), Base::extents_of(source)), strides_() {
    for (int axis = 0; axis < Type::rank; ++axis) strides_.data()[axis] = source.stride(axis);
  }
  StridedView(const StridedView&) = default;
  ~StridedView() = default;

  using Base::operator=;
  [[gnu::always_inline]] const StridedView& operator=(const StridedView& other) const
    requires(!std::is_const_v<T>)
  {
    return Base::template operator= <StridedView>(other);
  }

  WEFT_INLINE index_t stride(index_t axis) const {
    return strides_.data()[detail::checked_index("axis", axis, Type::rank)];
  }

 private:
  Extents strides_;
};

template <Element T, Dim... D>
View(Tensor<T, D...>&) -> View<T, D...>;
template <Element T, Dim... D>
View(const Tensor<T, D...>&) -> View<const T, D...>;

namespace detail {
template <class T, Dim... D>
inline constexpr unsigned residence<View<T, D...>> = in_host;
template <class T, Dim... D>
inline constexpr unsigned residence<StridedView<T, D...>> = in_host;
}  // namespace detail

}  // namespace weft

// Swapping through a copy would overwrite one view's elements with the other's and lose them. Only a declaration in
// this namespace stops the qualified call.
namespace std {  // NOLINT(cert-dcl58-cpp)
template <class T, weft::Dim... D, class Why = weft::detail::NoSwap>
auto swap(weft::View<T, D...>&, weft::View<T, D...>&) WEFT_REFUSED;
template <class T, weft::Dim... D, class Why = weft::detail::NoSwap>
auto swap(weft::StridedView<T, D...>&, weft::StridedView<T, D...>&) WEFT_REFUSED;
}  // namespace std
