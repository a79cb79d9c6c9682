// Gradients of reductions, and of the layers whose formulas would give a slower or a less exact one.
#pragma once

#include <weft/grad/ops.hpp>
#include <weft/ops/layers.hpp>
#include <weft/ops/ordering.hpp>

namespace weft {
namespace detail {

/// A reduction's result, or its seed, so that it broadcasts against the operand.
template <class Attributes>
constexpr auto with_reduced_axes(Attributes attrs, auto reduced) {
  if constexpr (Attributes::has(keepdims) || !Attributes::has(axes<>)) {
    return reduced;
  } else {
    return expand_dims(reduced, attrs.get(axes<>));
  }
}

/// A seed, divided by the number of elements that were reduced.
constexpr auto per_element(auto attrs, auto seed, auto x) {
  return with_reduced_axes(attrs, widen(seed) / typed_like(widen(seed), call<op::Count>(x, attrs)));
}

/// Equal extremes share the seed evenly.
template <class Tag>
struct ExtremeGrad : ExactGrad {
  static constexpr auto apply(auto, auto attrs, auto seed, auto, auto x) {
    const auto value = call<op::Settle>(x);
    const auto wins = value == call<Tag>(value, keepdims, attrs) || isnan(value);
    const auto wide = widen(with_reduced_axes(attrs, seed));
    return where(wins, wide / sum(typed_like(wide, wins), keepdims, attrs), 0);
  }
};

}  // namespace detail

template <>
struct Grad<op::Sum> : detail::ExactGrad {
  static constexpr auto apply(auto, auto attrs, auto seed, auto, auto x) {
    return detail::call_with_shape<op::BroadcastTo>(detail::with_reduced_axes(attrs, seed), x);
  }
};
template <>
struct Grad<op::Mean> : detail::ExactGrad {
  static constexpr auto apply(auto, auto attrs, auto seed, auto, auto x) {
    return detail::call_with_shape<op::BroadcastTo>(detail::per_element(attrs, seed, x), x);
  }
};
template <>
struct Grad<op::Variance> : detail::ExactGrad {
  static constexpr auto apply(auto, auto attrs, auto seed, auto, auto x) {
    const auto value = typed_like(widen(seed), x);
    return (value - mean(value, keepdims, attrs)) * (detail::per_element(attrs, seed, x) * 2);
  }
};
template <>
struct Grad<op::Max> : detail::ExtremeGrad<op::Max> {};
template <>
struct Grad<op::Min> : detail::ExtremeGrad<op::Min> {};
template <>
struct Grad<op::ArgMax> : NoGrad {};
template <>
struct Grad<op::ArgMin> : NoGrad {};
template <>
struct Grad<op::Count> : NoGrad {};
template <>
struct Grad<op::Rank> : NoGrad {};

template <>
struct Grad<op::Prod> : detail::ExactGrad {
  /// The product of the others, without dividing by a zero. If one other is 0 it is named, for the next gradient.
  static constexpr auto apply(auto, auto attrs, auto seed, auto, auto x) {
    const auto value = typed_like(widen(seed), x);
    const auto zero = value == 0;
    const auto safe = where(zero, 1, value), lost = where(zero, value, 0), flags = typed_like(value, zero);
    const auto others = sum(flags, keepdims, attrs) - flags;
    const auto factor = where(others == 0, 1, where(others == 1, sum(lost, keepdims, attrs) - lost, 0));
    return widen(detail::with_reduced_axes(attrs, seed)) * prod(safe, keepdims, attrs) / safe * factor;
  }
};

template <>
struct Grad<op::LogSumExp> : detail::ExactGrad {
  static constexpr auto apply(auto, auto attrs, auto seed, auto, auto x) {
    const auto total = logsumexp(widen(x), attrs);
    return widen(detail::with_reduced_axes(attrs, seed)) * exp(widen(x) - detail::with_reduced_axes(attrs, total));
  }
};
template <>
struct Grad<op::Softmax> : detail::ExactGrad {
  static constexpr auto apply(auto, auto attrs, auto seed, auto y, auto) {
    return widen(y) * (widen(seed) - sum(widen(seed) * widen(y), attrs.get(axis<-1>), keepdims));
  }
};
template <>
struct Grad<op::LogSoftmax> : detail::ExactGrad {
  static constexpr auto apply(auto, auto attrs, auto seed, auto y, auto) {
    return widen(seed) - exp(widen(y)) * sum(widen(seed), attrs.get(axis<-1>), keepdims);
  }
};

template <>
struct Grad<op::Scan> : detail::ExactGrad {
  static constexpr auto apply(auto, auto attrs, auto seed, auto...) {
    const auto along = attrs.get(axis<-1>);
    return flip(call<op::Scan>(flip(seed, along), along), along);
  }
};

}  // namespace weft
