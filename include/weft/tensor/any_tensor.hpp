// A tensor whose rank is known only at run time.
#pragma once

#include <span>

#include <weft/tensor/fields.hpp>

namespace weft {

/// What a packed call may return when not even its rank is known. It is a struct of two tensors, so a `fn` takes and
/// returns it like any other; `match_cast` gives a typed tensor back.
template <Element T>
struct AnyTensor {
  using any_element = T;

  Tensor<T, dyn> elements = Tensor<T, dyn>(1);  // in row-major order
  Tensor<index_t, dyn> extents;
  WEFT_FIELDS(elements, extents);

  /// A scalar zero.
  AnyTensor() = default;
  /// Zeros, given any range of extents.
  template <class Shape = std::initializer_list<index_t>>
    requires requires(const Shape& shape) { index_t(*shape.begin()); }
  explicit AnyTensor(const Shape& shape) : extents(static_cast<index_t>(shape.size())) {
    index_t* next = extents.data();
    for (const auto extent : shape) *next++ = static_cast<index_t>(extent);
    elements = Tensor<T, dyn>(detail::checked_bytes(extents.data(), rank(), 1));
  }
  /// The value of a tensor or an expression.
  template <TensorLike Value>
    requires std::same_as<typename Value::element_type, T>
  AnyTensor(const Value& value) {  // NOLINT(google-explicit-constructor)
    const typename Value::template rebind<Tensor>& whole = value;
    *this = AnyTensor(whole.shape());
    if (size() > 0) std::memcpy(static_cast<void*>(data()), whole.data(), static_cast<std::size_t>(size()) * sizeof(T));
  }

  int rank() const { return static_cast<int>(extents.size()); }
  std::span<const index_t> shape() const { return {extents.data(), static_cast<std::size_t>(rank())}; }
  index_t extent(index_t axis) const { return extents(axis); }
  index_t size() const { return elements.size(); }
  T* data() { return elements.data(); }
  const T* data() const { return elements.data(); }
};

}  // namespace weft
