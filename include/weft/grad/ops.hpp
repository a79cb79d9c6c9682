// The ops that gradients are written with, and the bases of a `Grad`.
#pragma once

#include <weft/ops/control.hpp>
#include <weft/ops/creation.hpp>
#include <weft/ops/reductions.hpp>
#include <weft/ops/windows.hpp>

namespace weft {

/// The base of the `Grad` of an op whose gradient is zero: `template <> struct weft::Grad<Quantile> : NoGrad {};`.
struct NoGrad {
  static constexpr detail::Derivative derivative = detail::Derivative::zero;
};
/// The base of the `Grad` of an op that rounds to integers, if the gradient is to go on through them. The seed of
/// integers is `float`.
struct StraightThrough {
  static constexpr detail::Derivative derivative = detail::Derivative::straight;
};

namespace op {
struct StopGradient : Reshaping<"stop_gradient", attr::None> {};
/// Its operand, computed once. Two kernels may round a formula differently, and then no element equals the largest.
struct Settle : Op<"settle", attr::None> {};
/// The adjoint of `broadcast_to`.
struct SumTo : Op<"sum_to", attr::None> {
  static constexpr int first_size = 1;
};
/// `Embed<View>(part, zeros, ...)` is `zeros` with `part` where `View(zeros, ...)` reads.
template <class View>
struct Embed : Op<"embed"> {
  static constexpr int first_size = 2;
};
}  // namespace op

template <>
struct Rel<op::StopGradient> {
  static constexpr TensorType infer(auto, TensorType x) { return x; }
};
template <>
struct Grad<op::StopGradient> : NoGrad {};
/// `x`, at no cost, as a constant to `grad`.
WEFT_FUNCTION(stop_gradient, op::StopGradient);

template <>
struct Rel<op::Settle> : Rel<op::StopGradient> {};
template <>
struct Primitive<op::Settle> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto, const TensorType& x) {
    using detail::Kind;
    int source = x.node;
    while (graph.nodes[source].kind >= Kind::view && graph.nodes[source].kind <= Kind::gather)
      source = graph.operand(graph.nodes[source], 0);
    return x.rank == 0 || graph.nodes[source].kind != Kind::map ? x.node
                                                                : graph.with_operand(x.node).add(Kind::join, result);
  }
};
template <>
struct Grad<op::Settle> : NoGrad {};

template <>
struct Rel<op::SumTo> {
  static constexpr TensorType infer(auto, TensorType x, std::same_as<Size> auto... extents) {
    TensorType result = x.leading(0);
    (result.append(extents), ...);
    require_floating(x);
    require<"the shape has too many axes">(x, result.rank <= x.rank);
    for (int back = 1; back <= result.rank && back <= x.rank; ++back)
      require<"shapes do not broadcast">(result.dim(-back) == x.dim(-back) || result.dim(-back) == 1);
    return result;
  }
};
template <>
struct Primitive<op::SumTo> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto, TensorType x, auto...) {
    const int added = x.rank - result.rank;
    const auto wanted = [&](int at) { return at < added ? 1 : graph.sizes.resolve(result.extents[at - added]); };
    const auto differs = [&](int at) { return wanted(at) != graph.sizes.resolve(x.extents[at]); };
    const auto sum_over = [&](const TensorType& value, unsigned set) {
      return detail::add_reduce(graph, reduced_type(value, set, true), value, set, Reducer::sum);
    };
    unsigned certain = 0;
    for (int at = 0; at < x.rank; ++at) certain |= differs(at) && wanted(at) == 1 ? 1U << at : 0;
    x = graph.type_of(sum_over(x, certain));
    // An extent that may turn out to be 1 splits its axis into the copies of an element, and the elements.
    for (int at = added; at < x.rank; ++at) {
      if (!differs(at)) continue;
      const Size own(x.table, wanted(at)), copies = x.dim(at) / own.at_least(1);
      TensorType split = x.leading(0).append(x.size(0, at)).append(copies).append(own).append(x.size(at + 1));
      split.node = graph.reshape(x.node, split);
      x = x.with_dim(at, own);
      x.node = graph.reshape(sum_over(split, 2), x);
    }
    return graph.reshape(x.node, result);
  }
};
/// `sum_to(x, N, 1_c)` sums `x` over the axes along which that shape would be broadcast to its own.
WEFT_FUNCTION(sum_to, op::SumTo);

template <class View>
struct Rel<op::Embed<View>> {
  static constexpr TensorType infer(auto attrs, TensorType part, TensorType whole, auto... rest) {
    const TensorType seen = Rel<View>::infer(attrs, whole, rest...);
    for (int at = 0; at < seen.rank; ++at) require<"extents differ">(part.dim(at) == seen.dim(at));
    return whole;
  }
};
template <class View>
struct Primitive<op::Embed<View>> {
  /// `x` as the elements `start + step * i` of an axis of this extent.
  static constexpr int spread(detail::Graph& graph, const TensorType& x, int at, Walk::Axis walk, Size extent) {
    using detail::Kind;
    const TensorType result = x.with_dim(at, extent);
    const int zero = graph.add(Kind::literal, x.leading(0));
    if (walk.from < 0 || graph.sizes.resolve(walk.step.ref) == 1) {
      const Size margins[] = {walk.start, extent - walk.start - x.dim(at)};
      int pieces[] = {-1, x.node, -1};
      for (int side = 0; side < 2; ++side) {
        if (graph.sizes.resolve(margins[side].ref) != 0)
          pieces[2 * side] = graph.broadcast(zero, x.with_dim(at, margins[side]));
      }
      if (pieces[0] < 0 && pieces[2] < 0) return x.node;
      for (const int piece : pieces) {
        if (piece >= 0) graph.with_operand(piece);
      }
      return graph.add(Kind::join, result, at);
    }
    TensorType line = x.leading(0).with_dtype(DType::int64).append(extent);
    const int ramp = graph.with_parameter((-walk.start).ref).with_parameter(1).add(Kind::iota, line);
    while (line.rank < x.rank - at) line.append(1);
    const auto number = [&](Size size) { return graph.with_parameter(size.ref).add(Kind::size, line.leading(0)); };
    const auto map = [&](Opcode code, int a, int b, DType dtype = DType::boolean) {
      return graph.map(code, line.with_dtype(dtype), a, b);
    };
    const int offset = graph.reshape(ramp, line), step = number(walk.step);
    const int position = map(Opcode::divide, offset, step, DType::int64);
    const int inside =
        map(Opcode::bit_and, map(Opcode::less, number(-1), position), map(Opcode::less, position, number(x.dim(at))));
    const int hit =
        map(Opcode::bit_and, inside, map(Opcode::equal, map(Opcode::multiply, position, step, DType::int64), offset));
    const int read = graph.with_operand(x.node).with_operand(position).add(Kind::gather, result, at);
    return graph.map(Opcode::select, result, hit, read, zero);
  }

  /// `part` with the axes of the view's operand. Those that one axis walks together get zeros off their diagonal.
  static constexpr TensorType aligned(detail::Graph& graph, const TensorType& part, const Walk& walk, int rank) {
    using detail::Kind;
    TensorType x = part.leading(0);
    for (int at = 0; at < rank; ++at) x.append(walk.axes[at].from < 0 ? 1 : part.dim(walk.axes[at].from));
    const auto first_along = [&](int from) {
      int at = 0;
      while (at < rank && walk.axes[at].from != from) ++at;
      return at;
    };
    unsigned repeats = 0;
    for (int from = 0; from < part.rank; ++from) repeats |= first_along(from) == rank ? 1U << from : 0;
    x.node = detail::add_reduce(graph, reduced_type(part, repeats, true), part, repeats, Reducer::sum);
    for (int from = 0; from < part.rank; ++from)
      graph.with_parameter(in_set(repeats, from) ? -1 : first_along(from))
          .with_parameter(0)
          .with_parameter(in_set(repeats, from) ? 0 : 1);
    x.node = graph.with_operand(x.node).add(Kind::view, x);
    const TensorType truth = x.with_dtype(DType::boolean);
    const auto index = [&](int at) {
      const int ramp = graph.with_parameter(0).with_parameter(1).add(Kind::iota, tensor_type<index_t>(x.dim(at)));
      return graph.with_parameter(at).with_parameter(0).with_parameter(1).with_operand(ramp).add(
          Kind::view, x.with_dtype(DType::int64));
    };
    for (int at = 0; at < rank; ++at) {
      if (walk.axes[at].from < 0 || first_along(walk.axes[at].from) == at) continue;
      const int own = index(at), first = index(first_along(walk.axes[at].from)),
                zero = graph.add(Kind::literal, x.leading(0));
      x.node = graph.map(Opcode::select, x, graph.map(Opcode::equal, truth, own, first), x.node, zero);
    }
    return x;
  }

  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto attrs, const TensorType& part,
                            const TensorType& whole, auto... rest) {
    const Walk walk = Rel<View>::walk(attrs, whole, rest...);
    TensorType x = aligned(graph, part, walk, whole.rank);
    for (int at = whole.rank - 1; at >= 0; --at) {
      x.node = spread(graph, x, at, walk.axes[at], whole.dim(at));
      x = x.with_dim(at, whole.dim(at));
    }
    return graph.reshape(x.node, result);
  }
};

namespace detail {

/// The element type of the gradient of a T.
template <class T>
using GradientElement = std::conditional_t<is_floating(dtype_of<T>), T, float>;

template <bool First>
constexpr auto either(const auto& first, const auto& second) {
  if constexpr (First) {
    return first;
  } else {
    return second;
  }
}

/// `Tag(first, extents of like..., rest...)`.
template <class Tag, TensorLike Like, class First, class... Rest>
constexpr auto call_with_shape(const First& first, const Like& like, Rest... rest) {
  return [&]<index_t... At>(Indices<At...>) {
    return call<Tag>(first, like.dim(Constant<At>{})..., rest...);
  }(indices_below<Like::rank>);
}

/// Zeros of type T in the shape of `like`, a value inside a `fn`.
template <class T>
constexpr auto zeros_as(const TensorLike auto& like) {
  return call_with_shape<op::Full>(trace(*like.unit, hold_number<dtype_of<T>>(0)), like, out_type<T>);
}
/// The same in the element type of `seed`.
template <TensorLike Seed>
constexpr auto zeros_for(const Seed&, const TensorLike auto& like) {
  return zeros_as<typename Seed::element_type>(like);
}

/// The base of a `Grad` that does not broadcast, so that nothing it returns has to be summed.
struct ExactGrad {
  using exact = void;
};

}  // namespace detail
}  // namespace weft
