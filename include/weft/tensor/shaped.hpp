// What tensors, views and expressions have in common: an element type and dimensions.
#pragma once

#include <concepts>
#include <type_traits>

#include <weft/shape/extent.hpp>
#include <weft/support/diagnostic.hpp>
#include <weft/support/dtype.hpp>
#include <weft/tensor/residence.hpp>

namespace weft {
namespace detail {

// nvcc writes a type for the host compiler the way it was first spelled, and cannot spell a Dim template parameter.
template <auto... Members>
inline constexpr Dim spelled_dim{Members...};

/// The compile-time type of a tensor, as a value.
struct StaticType {
  DType dtype;
  int rank;
  const Dim* dims;
};

constexpr Message& operator<<(Message& out, const StaticType& type) {
  return out.list(type.rank, [&](int axis) { out << type.dims[axis]; });
}

}  // namespace detail

/// The base of everything that has a tensor type.
template <Element T, Dim... D>
struct Shaped {
  static_assert(sizeof...(D) <= max_rank, "a tensor has at most 8 axes");
  static_assert(((!D.is_constant() || D.constant >= 0) && ...), "an extent cannot be negative");

  using shaped_type = Shaped;
  using element_type = T;
  static constexpr int rank = sizeof...(D);
  static constexpr Dim dims[sizeof...(D) + 1] = {D..., dyn};
  static constexpr detail::StaticType static_type{dtype_of<T>, rank, dims};
  /// The number of dimensions that are not constants.
  static constexpr int runtime_rank = (0 + ... + (D.is_constant() ? 0 : 1));

  template <template <class, Dim...> class Other, class U = T>
  using rebind = Other<
      U, detail::spelled_dim<D.constant, D.divisor, D.term0, D.term1, D.term2, D.name0, D.name1, D.name2, D.name3>...>;
};

/// A tensor, a view, an expression, or a value inside a `fn`.
template <class T>
concept TensorLike = requires { typename std::remove_cvref_t<T>::shaped_type; };

/// A C++ number.
template <class T>
concept Number = Element<std::remove_cvref_t<T>>;

namespace detail {

template <class Type, index_t Axis>
inline constexpr Dim dim_at = Type::dims[Axis < 0 ? Axis + Type::rank : Axis];

template <class Axis, int Rank>
concept AxisOf = IsConstant<Axis> && Axis::dim.constant >= -Rank && Axis::dim.constant < Rank;

/// `x.dim(axis)`: a constant, or the extent that `read(axis)` gives as a `Carrier<Dim>`.
template <class Type, class Axis, template <Dim> class Carrier, class Read>
constexpr auto typed_dim(Read read) {
  constexpr index_t axis = Axis::dim.constant;
  if constexpr (dim_at<Type, axis>.is_constant()) {
    return StaticExtent<dim_at<Type, axis>>{};
  } else {
    return Carrier<dim_at<Type, axis>>{read(static_cast<int>(axis < 0 ? axis + Type::rank : axis))};
  }
}

constexpr bool may_match(const StaticType& to, const StaticType& from) {
  bool fits = to.rank == from.rank;
  for (int axis = 0; fits && axis < to.rank; ++axis)
    fits = dims_equal(to.dims[axis], from.dims[axis]) != Verdict::fails;
  return fits;
}

/// Whether a `From` can be stored in a `To`, and if not, why. With `Fills`, a scalar fits any shape.
template <class To, class From, bool Fills>
struct Assignment {
  static constexpr StaticType to = To::static_type, from = From::static_type;
  static constexpr bool ok = to.dtype == from.dtype && ((Fills && from.rank == 0) || may_match(to, from));
  static constexpr Message message = [] {
    Message out;
    if (to.dtype == from.dtype)
      return out << "assign: destination and value differ in shape: " << to << " and " << from;
    return out << "assign: element types differ, use cast<T>: " << name_of(to.dtype) << " and " << name_of(from.dtype);
  }();
};

/// A destination that is only a type stands for one on the host.
template <class To, class From, bool Fills = false>
using AssignmentOf =
    std::conditional_t<(residence<From> & (residence<To> == in_device ? in_host : in_device)) != 0, MixedMemory<>,
                       Assignment<typename To::shaped_type, typename From::shaped_type, Fills>>;

template <class From, class To, bool Fills = false>
concept Fits = TensorLike<From> && AssignmentOf<To, From, Fills>::ok;
template <class From, class To, bool Fills = false>
concept Misfits = TensorLike<From> && !AssignmentOf<To, From, Fills>::ok;

/// A number that may take the element type T: a floating number cannot take an integer type.
template <class Value, class T>
concept NumberFor = Number<Value> && (is_floating(dtype_of<T>) || !is_floating(dtype_of<Value>));

}  // namespace detail
}  // namespace weft
