// Gradients of linear algebra. These ops stack their matrices, and so do their seeds.
#pragma once

#include <weft/grad/rules/products.hpp>

namespace weft {
namespace detail::decomposing {

constexpr auto without_spare_row(auto all) {
  return narrow(all, Constant<0>{}, rows_of(all) - Constant<1>{}, axis<-2>);
}

/// The lower triangle, with the diagonal halved.
constexpr auto lower_half(auto a) {
  const auto columns = arange(columns_of(a));
  const auto rows = with_trailing_axes<1>(columns);
  return where(rows > columns, a, where(rows == columns, a * 0.5, 0));
}

/// The gradient of an op that reads only the lower triangle, from one that takes the two triangles to be independent.
constexpr auto onto_lower(auto gradient) { return lower_half(gradient + transposed(gradient)); }

}  // namespace detail::decomposing

template <>
struct Grad<op::Det> : detail::ExactGrad {
  static constexpr auto apply(auto, auto, auto seed, auto y, auto a) {
    return with_trailing_axes<2>(seed * y) * detail::decomposing::transposed(linalg::inverse(a));
  }
};

template <>
struct Grad<op::Inverse> : detail::ExactGrad {
  static constexpr auto apply(auto, auto, auto seed, auto y, auto) {
    using namespace detail::decomposing;
    const auto inverse = transposed(without_spare_row(y));
    return -matmul(matmul(inverse, without_spare_row(seed)), inverse);
  }
};

template <>
struct Grad<op::Solve> {
  static constexpr auto of_right_side(auto seed, auto a) {
    return linalg::solve(detail::decomposing::transposed(a), detail::decomposing::without_spare_row(seed));
  }
  static constexpr auto apply(Constant<0>, auto, auto seed, auto y, auto a, auto) {
    using namespace detail::decomposing;
    return -matmul(of_right_side(seed, a), transposed(without_spare_row(y)));
  }
  template <class Right>
  static constexpr auto apply(Constant<1>, auto, auto seed, auto, auto a, Right) {
    if constexpr (Right::rank == 1) {
      return squeeze(of_right_side(seed, a), axis<-1>);
    } else {
      return of_right_side(seed, a);
    }
  }
};

template <>
struct Grad<op::Cholesky> : detail::ExactGrad {
  static constexpr auto apply(auto, auto, auto seed, auto y, auto) {
    using namespace detail::decomposing;
    const auto upper = transposed(without_spare_row(y));
    const auto middle = lower_half(matmul(upper, without_spare_row(seed)));
    return onto_lower(linalg::solve(upper, transposed(linalg::solve(upper, middle))));
  }
};

template <>
struct Grad<op::Eigh> : detail::ExactGrad {
  /// A pair of vectors that nothing depends on adds 0, even if their eigenvalues are equal.
  static constexpr auto apply(auto, auto, auto seed, auto y, auto a) {
    using namespace detail::decomposing;
    const auto last_row = [&](auto all) { return narrow(all, rows_of(a), Constant<1>{}, axis<-2>); };
    const auto vectors = without_spare_row(y);
    const auto turns = matmul(transposed(vectors), without_spare_row(seed));
    const auto gaps = last_row(y) - transposed(last_row(y));
    const auto columns = arange(columns_of(a));
    const auto diagonal = with_trailing_axes<1>(columns) == columns;
    const auto middle = where(diagonal, last_row(seed), turns / where(diagonal || (gaps == 0 && turns == 0), 1, gaps));
    return onto_lower(matmul(matmul(vectors, middle), transposed(vectors)));
  }
};

}  // namespace weft
