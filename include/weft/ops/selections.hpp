// Ops whose result has an extent that depends on the data. Each counts first, so its kernel writes no spare elements.
#pragma once

#include <weft/ops/control.hpp>
#include <weft/ops/ordering.hpp>
#include <weft/ops/reductions.hpp>

namespace weft {
namespace op {

/// `compress`, given how many elements of the mask are true.
struct Compact : Op<"compact", attr::Axis> {
  static constexpr int first_size = 2;
};
/// `nonzero` of a mask, given how many of its elements are true.
struct TruePositions : Op<"true_positions", attr::None> {
  static constexpr int first_size = 1;
};

struct Compress : Op<"compress", attr::Axis> {};
struct NonZero : Op<"nonzero", attr::None> {};
struct Unique : Op<"unique", attr::None> {};

}  // namespace op

namespace detail {
/// An extent about which nothing is known, for an op whose Lower gets it from `as_size`.
constexpr Size data_dependent_extent(const TensorType& operand) {
  return {operand.table, operand.table->fact(0, true, Sizes::typical_extent)};
}

/// The axis that `Compact` shortens.
template <class Attributes, TensorLike Operand>
WEFT_INLINE AroundAxis compacted_axis(Attributes attrs, const Operand& x) {
  return attrs.has(axis<0>) ? around(x, axis_in<Attributes, Operand::rank, 0>) : AroundAxis{1, x.size(), 1};
}

/// Checks the `tail` of a mask of `size` elements, which lies past the end of an axis of `length`.
WEFT_INLINE void require_false(const bool* tail, index_t length, index_t size) {
  for (index_t at = length; at < size; ++at) {
    if (tail[at - length]) checked_index("compress: index", at, length);
  }
}
}  // namespace detail

template <>
struct Rel<op::Compact> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType mask, Size count) {
    require_dtype<"the mask must be bool">(mask, mask.dtype == DType::boolean);
    const bool is_whole = mask.rank != 1 && mask.rank == x.rank && !attrs.has(axis<0>);
    require<"the mask must be a vector, or without an axis have the tensor's shape">(x, mask.rank == 1 || is_whole);
    for (int at = 0; is_whole && at < x.rank; ++at) require<"the mask's shape differs">(mask.dim(at) == x.dim(at));
    const TensorType source = attrs.has(axis<0>) ? x : Rel<op::Flatten>::infer(attrs, x);
    const int along = one_axis(source, attrs.get(axis<0>));
    require<"the mask is true past the end of the axis", IndexError>(count <= source.dim(along) &&
                                                                     count <= mask.size());
    return source.with_dim(along, count);
  }
};

template <>
struct Rel<op::Compress> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType mask) {
    return Rel<op::Compact>::infer(attrs, x, mask, detail::data_dependent_extent(x));
  }
};
template <>
struct Lower<op::Compress> {
  static constexpr auto apply(auto attrs, auto x, auto mask) {
    return call<op::Compact>(x, mask, as_size(sum(mask)), attrs);
  }
};
/// `compress(x, mask, axis<1>)` keeps the slices at which a `bool` vector is true; a short mask counts as false from
/// its end on. Without an axis it acts on the flattened tensor, and the mask may also have the shape of `x`.
WEFT_FUNCTION(compress, op::Compress);

template <>
struct Rel<op::TruePositions> {
  static constexpr TensorType infer(auto, TensorType mask, Size count) {
    require<"needs at least one axis">(mask, mask.rank > 0);
    require<"asks for more elements than there are", ValueError>(count <= mask.size());
    return tensor_type<index_t>(mask.rank, count);
  }
};

template <>
struct Rel<op::NonZero> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    return Rel<op::TruePositions>::infer(attrs, x, detail::data_dependent_extent(x));
  }
};
template <>
struct Lower<op::NonZero> {
  static constexpr auto apply(auto, auto x) {
    const auto mask = as_type<bool>(x);
    return call<op::TruePositions>(mask, as_size(sum(mask)));
  }
};
/// The positions of the elements that are not zero, in row-major order: one row for each axis, one column for each.
WEFT_FUNCTION(nonzero, op::NonZero);

template <>
struct Rel<op::Unique> {
  static constexpr TensorType infer(auto, TensorType x) {
    return x.leading(0).append(detail::data_dependent_extent(x));
  }
};
template <>
struct Lower<op::Unique> {
  static constexpr auto apply(auto, auto x) {
    const auto sorted = sort(flatten(x));
    const auto position = arange(sorted.dim(Constant<0>{}));
    const auto previous = call<op::Gather>(sorted, position - 1);
    return compress(sorted, position == 0 || (sorted != previous && !isnan(previous)));
  }
};
/// The distinct elements as a sorted vector. Both zeros count as one value, and so do all NaNs, which come last.
WEFT_FUNCTION(unique, op::Unique);

}  // namespace weft
