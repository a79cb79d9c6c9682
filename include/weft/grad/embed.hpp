// The adjoint of a view: puts elements back where the view reads them.
#pragma once

#include <weft/ops/reductions.hpp>
#include <weft/ops/slice.hpp>

namespace weft {

namespace op {
/// `Embed<View>(part, zeros, ...)` is `zeros` with `part` where `View(zeros, ...)` reads.
template <class View>
struct Embed : Op<"embed"> {
  static constexpr int first_size = 2;
};
}  // namespace op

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

}  // namespace weft
