// Ops that put tensors side by side.
#pragma once

#include <weft/ops/reshape.hpp>
#include <weft/ops/slice.hpp>

namespace weft {
namespace op {
struct Concat : Op<"concat", attr::Axis> {};
struct Stack : Op<"stack", attr::Axis> {};
struct UpdateSlice : Op<"update_slice", attr::Axis> {
  static constexpr int first_size = 2;
  static constexpr bool scalars_are_sizes = true;
  static constexpr detail::Role role = detail::Role::update;
};
}  // namespace op

namespace detail {
/// Requires two tensors to agree in type and on every axis but `except`, and gives the better known dimensions.
constexpr TensorType agree(TensorType a, const TensorType& b, int except) {
  require_same_dtype(a, b);
  require<"the ranks differ">(a, a.rank == b.rank);
  for (int at = 0; at < a.rank && a.rank == b.rank; ++at) {
    if (at == except) continue;
    require<"extents differ">(a.dim(at) == b.dim(at));
    if (a.dim(at).is_dyn() || b.dim(at).is_constant()) a.extents[at] = b.extents[at];
  }
  return a;
}
}  // namespace detail

template <>
struct Rel<op::Concat> {
  static constexpr TensorType infer(auto attrs, TensorType first, std::same_as<TensorType> auto... rest) {
    const int along = one_axis(first, attrs.get(axis<0>));
    ((first = detail::agree(first, rest, along)), ...);
    return first.with_dim(along, (first.dim(along) + ... + rest.dim(along)));
  }
};
template <>
struct Primitive<op::Concat> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto attrs, const auto&... pieces) {
    (graph.with_operand(pieces.node), ...);
    return graph.add(detail::Kind::join, result, one_axis(result, attrs.get(axis<0>)));
  }
};
/// `concat(a, b, ..., axis<1>)`; the first axis by default.
WEFT_FUNCTION(concat, op::Concat);

template <>
struct Rel<op::Stack> {
  static constexpr TensorType infer(auto attrs, TensorType first, std::same_as<TensorType> auto... rest) {
    ((first = detail::agree(first, rest, -1)), ...);
    const auto along = attrs.get(axis<0>);
    const TensorType piece = Rel<op::ExpandDims>::infer(Attrs<decltype(attrs.get(axis<0>))>{}, first);
    return piece.with_dim(one_axis(piece, along), 1 + sizeof...(rest));
  }
};
template <>
struct Lower<op::Stack> {
  static constexpr auto apply(auto attrs, auto... pieces) {
    return concat(expand_dims(pieces, attrs.get(axis<0>))..., attrs);
  }
};
/// `stack(a, b, ..., axis<1>)` joins tensors of one shape along a new axis, the first by default.
WEFT_FUNCTION(stack, op::Stack);

template <>
struct Rel<op::UpdateSlice> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType value, Size start) {
    const int along = one_axis(x, attrs.get(axis<0>));
    detail::agree(x, value, along);
    require<"the value does not fit at this start", IndexError>(start >= 0 && start + value.dim(along) <= x.dim(along));
    return x;
  }
};
template <>
struct Lower<op::UpdateSlice> {
  static constexpr auto apply(auto attrs, auto x, auto value, auto start) {
    constexpr Constant<axis_in<decltype(attrs), x.rank, 0>> along;
    const auto end = start + value.dim(along);
    return concat(narrow(x, Constant<0>{}, start, attrs), value, narrow(x, end, x.dim(along) - end, attrs), attrs);
  }
};
/// `update_slice(x, value, start, axis<1>)` is `x` with `value` in place of its elements from `start` on.
WEFT_FUNCTION(update_slice, op::UpdateSlice);

}  // namespace weft
