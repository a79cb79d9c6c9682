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
