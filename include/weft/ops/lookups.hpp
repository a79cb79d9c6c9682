// Ops that read or write at positions given by another tensor.
#pragma once

#include <weft/ops/creation.hpp>

namespace weft {
namespace attr {
/// Makes `CheckIndices` refuse negative indices too.
struct FromFront : AttributeKey<"from_front"> {};
}  // namespace attr

namespace op {

/// `take_along_axis` with positions clamped to the axis instead of checked. The positions may have fewer axes.
struct Gather : Op<"gather", attr::Axis> {};
/// `take` with positions clamped.
struct GatherRows : Op<"gather_rows", attr::Axis> {};
/// Indices as int64 positions from the front of an axis; one out of range is an `IndexError`.
struct CheckIndices : Op<"check_indices", attr::FromFront> {
  static constexpr int first_size = 1;
  static constexpr bool validates = true;
};

struct Take : Op<"take", attr::Axis> {
  static constexpr int own_type = 1;
};
struct TakeAlongAxis : Op<"take_along_axis", attr::Axis> {};
struct OneHot : Op<"one_hot", attr::OutType> {
  static constexpr int own_type = 0;
  static constexpr int first_size = 1;
};
struct ScatterAdd : Op<"scatter_add", attr::Axis> {
  static constexpr int own_type = 1;
};
/// `scatter_add` on checked positions and updates of the full shape.
struct Scatter : Op<"scatter", attr::Axis> {};

}  // namespace op

namespace detail {

constexpr void require_indices(const TensorType& indices) {
  require_dtype<"indices must be integers">(indices, is_integer(indices.dtype));
}

constexpr int add_gather(Graph& graph, const TensorType& result, const TensorType& x, int positions, int axis) {
  const int wide = graph.cast(positions, DType::int64);
  return graph.with_operand(x.node).with_operand(wide).add(Kind::gather, result, axis);
}

/// What `CheckIndices` does with one index.
template <std::integral Index>
WEFT_INLINE index_t checked_position(Index index, index_t extent, bool from_front) {
  const auto wide = static_cast<index_t>(index);  // NOLINT(bugprone-signed-char-misuse)
  if (wide < 0 && (from_front || std::is_unsigned_v<Index>))
    fail_index("index", std::is_unsigned_v<Index> ? INT64_MAX : wide, extent);
  return checked_index("index", wide, extent);
}

template <index_t Axis>
constexpr auto checked_positions(auto x, auto indices) {
  return call<op::CheckIndices>(indices, x.dim(Constant<Axis>{}));
}

}  // namespace detail

template <>
struct Rel<op::CheckIndices> {
  static constexpr TensorType infer(auto, TensorType indices, Size) {
    detail::require_indices(indices);
    return indices.with_dtype(DType::int64);
  }
};

template <>
struct Rel<op::Gather> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType indices) {
    detail::require_indices(indices);
    require<"the indices have too many axes">(x, indices.rank <= x.rank);
    return broadcast(x.with_dim(one_axis(x, attrs.get(axis<-1>)), 1), indices);
  }
};
template <>
struct Primitive<op::Gather> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto attrs, const TensorType& x,
                            const TensorType& indices) {
    return detail::add_gather(graph, result, x, indices.node, one_axis(x, attrs.get(axis<-1>)));
  }
};

template <>
struct Rel<op::TakeAlongAxis> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType indices) {
    require<"the ranks differ">(x, indices.rank == x.rank);
    return Rel<op::Gather>::infer(attrs, x, indices);
  }
};
template <>
struct Lower<op::TakeAlongAxis> {
  static constexpr auto apply(auto attrs, auto x, auto indices) {
    return call<op::Gather>(x, detail::checked_positions<axis_in<decltype(attrs), x.rank, -1>>(x, indices), attrs);
  }
};
/// `take_along_axis(x, indices, axis<1>)` picks one element for each index; the last axis by default.
WEFT_FUNCTION(take_along_axis, op::TakeAlongAxis);

template <>
struct Rel<op::Take> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType indices) {
    detail::require_indices(indices);
    const int along = one_axis(x, attrs.get(axis<0>));
    TensorType result = x.leading(along);
    for (int at = 0; at < indices.rank; ++at) result.append(indices.dim(at));
    for (int at = along + 1; at < x.rank; ++at) result.append(x.dim(at));
    return result;
  }
};
template <>
struct Rel<op::GatherRows> : Rel<op::Take> {};
template <>
struct Primitive<op::GatherRows> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto attrs, const TensorType& x,
                            const TensorType& indices) {
    const int along = one_axis(x, attrs.get(axis<0>));
    TensorType aligned = indices;
    for (int at = along + 1; at < x.rank; ++at) aligned.append(1);
    return detail::add_gather(graph, result, x, graph.reshape(indices.node, aligned), along);
  }
};
template <>
struct Lower<op::Take> {
  static constexpr auto apply(auto attrs, auto x, auto indices) {
    return call<op::GatherRows>(x, detail::checked_positions<axis_in<decltype(attrs), x.rank, 0>>(x, indices), attrs);
  }
};
/// `take(x, indices, axis<0>)` replaces the axis, the first by default, by the axes of `indices`. Negative indices
/// count from the end.
WEFT_FUNCTION(take, op::Take);

template <>
struct Rel<op::OneHot> {
  static constexpr TensorType infer(auto attrs, TensorType indices, Size depth) {
    detail::require_indices(indices);
    return indices.with_dtype(out_dtype(attrs, DType::float32)).append(depth);
  }
};
template <>
struct Lower<op::OneHot> {
  static constexpr auto apply(auto attrs, auto indices, auto depth) {
    const auto positions = with_trailing_axes<1>(call<op::CheckIndices>(indices, depth));
    return call<op::Cast>(positions == arange(depth), attrs.get(out_type<float>));
  }
};
/// `one_hot<T>(indices, depth)` adds a last axis that is 1 at each index and 0 elsewhere.
WEFT_TYPED_FUNCTION(one_hot, op::OneHot, T = float);

template <>
struct Rel<op::ScatterAdd> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType indices, TensorType updates) {
    require_same_dtype(x, updates);
    detail::require_numbers(x);
    const TensorType taken = Rel<op::Take>::infer(attrs, x, indices);
    require<"the updates must be a scalar or have the shape that take gives">(
        x, updates.rank == 0 || updates.rank == taken.rank);
    for (int at = 0; at < updates.rank && at < taken.rank; ++at) {
      require<"the updates must have the shape that take gives">(updates.dim(at) == taken.dim(at));
    }
    return x;
  }
};
template <>
struct Rel<op::Scatter> : Rel<op::ScatterAdd> {};
template <>
struct Lower<op::ScatterAdd> {
  static constexpr auto apply(auto attrs, auto x, auto indices, auto updates) {
    const auto positions = detail::checked_positions<axis_in<decltype(attrs), x.rank, 0>>(x, indices);
    return typed_like(x, call<op::Scatter>(widen(x), positions, widen(updates), attrs));
  }
};
/// `scatter_add(x, indices, updates, axis<0>)` is `x` with each update added where `take` would read; repeated
/// indices add up.
WEFT_FUNCTION(scatter_add, op::ScatterAdd);

}  // namespace weft
