// Gradients of matrix products.
#pragma once

#include <weft/grad/ops.hpp>
#include <weft/ops/contractions.hpp>

namespace weft {
namespace detail {

/// `x` as a matrix with a row for each position of its leading axes.
template <class Data>
constexpr auto as_rows(Data x) {
  if constexpr (Data::rank == 2) {
    return x;
  } else {
    return [&]<index_t... At>(Indices<At...>) {
      return reshape(x, (Constant<1>{} * ... * x.dim(Constant<At>{})), x.dim(Constant<-1>{}));
    }(indices_below<Data::rank - 1>);
  }
}

/// The sum of the outer products of the last axes of `a` and `b`.
constexpr auto outer_sum(auto a, auto b) { return matmul(transpose(as_rows(a)), as_rows(b)); }

}  // namespace detail

template <>
struct Grad<op::Contract> {
  static constexpr auto apply(Constant<0>, auto, auto seed, auto, auto, auto b) {
    return matmul(seed, detail::transposed(typed_like(seed, b)));
  }
  template <class Right>
  static constexpr auto apply(Constant<1>, auto, auto seed, auto, auto a, Right) {
    if constexpr (Right::rank == 2) {
      return detail::outer_sum(typed_like(seed, a), seed);
    } else {
      return matmul(detail::transposed(typed_like(seed, a)), seed);
    }
  }
};

/// Through its `Lower` the weight's gradient would be computed transposed.
template <>
struct Grad<op::Dense> : detail::ExactGrad {
  static constexpr auto apply(Constant<0>, auto, auto seed, auto, auto, auto weight, auto...) {
    return matmul(seed, typed_like(seed, weight));
  }
  static constexpr auto apply(Constant<1>, auto, auto seed, auto, auto x, auto...) {
    return detail::outer_sum(seed, typed_like(seed, x));
  }
  static constexpr auto apply(Constant<2>, auto, auto seed, auto...) { return seed; }
};

}  // namespace weft
