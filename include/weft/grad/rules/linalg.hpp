// Gradients of linear algebra. These ops stack their matrices, and so do their seeds.
#pragma once

#include <weft/grad/rules/products.hpp>
#include <weft/linalg/ops.hpp>
#include <weft/ops/lookups.hpp>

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

/// A quotient that is 0 where both sides are, so that what nothing depends on adds nothing.
constexpr auto over(auto top, auto bottom) { return top / where(bottom == 0 && top == 0, 1, bottom); }

constexpr auto skew(auto a) { return a - transposed(a); }

/// Some rows of a stack of factors, with a column for each row or column of `a`, whichever are fewer.
constexpr auto factor(auto all, auto first, auto rows, auto a) {
  return call<op::Stacked>(all, first, rows, rows_of(a), columns_of(a));
}

}  // namespace detail::decomposing

template <>
struct Grad<op::Det> : detail::ExactGrad {
  static constexpr auto apply(auto, auto, auto seed, auto y, auto a) {
    return with_trailing_axes<2>(seed * y) * detail::transposed(linalg::inverse(a));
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
    return linalg::solve(detail::transposed(a), detail::decomposing::without_spare_row(seed));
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
    const auto middle = where(diagonal, last_row(seed), over(turns, where(diagonal, 1, gaps)));
    return onto_lower(matmul(matmul(vectors, middle), transposed(vectors)));
  }
};

template <>
struct Grad<op::Qr> : detail::ExactGrad {
  /// Only the first K columns of `a` turn `q`. They must be independent.
  static constexpr auto apply(auto, auto, auto seed, auto y, auto a) {
    using namespace detail::decomposing;
    const auto m = rows_of(a);
    const auto n = columns_of(a);
    const auto q = factor(y, Constant<0>{}, m, a);
    const auto d_q = factor(seed, Constant<0>{}, m, a);
    const auto d_r = transposed(factor(seed, m, n, a));
    const auto along = matmul(transposed(q), d_q);
    const auto turns = lower_half(skew(along - matmul(d_r, factor(y, m, n, a))));
    const auto square = transposed(factor(y, m, columns_of(y), a));
    const auto first = transposed(linalg::solve(square, transposed(d_q + matmul(q, turns - along))));
    const auto columns = arange(n);
    return where(columns < columns_of(y), call<op::GatherRows>(first, columns, axis<-1>), 0) + matmul(q, d_r);
  }
};

template <>
struct Grad<op::Svd> : detail::ExactGrad {
  /// The seed of the singular vectors of one side. Those without a value only follow the others, to stay orthogonal.
  template <class Attributes>
  static constexpr auto seed_of(Attributes, auto seed, auto y, auto first, auto rows, auto a) {
    using namespace detail::decomposing;
    const auto own = factor(seed, first, rows, a);
    if constexpr (Attributes{}.has(linalg::reduced)) {
      return own;
    } else {
      const auto whole = [&](auto all) { return call<op::Stacked>(all, first, rows, rows, rows); };
      const auto spare = where(arange(rows) >= columns_of(own), whole(seed), 0);
      return own - matmul(whole(y), matmul(transposed(spare), factor(y, first, rows, a)));
    }
  }
  /// The part of a seed that the vectors do not span, over the values. If they span all, it is only rounding.
  static constexpr auto outside(auto vectors, auto seed, auto along, auto values) {
    using namespace detail::decomposing;
    const auto spans = full<index_t>(rows_of(vectors)) == columns_of(vectors);
    return over(where(spans, 0, seed - matmul(vectors, along)), values);
  }

  static constexpr auto apply(auto, auto attrs, auto seed, auto y, auto a) {
    using namespace detail::decomposing;
    const auto m = rows_of(a);
    const auto n = columns_of(a);
    const auto u = factor(y, Constant<0>{}, m, a);
    const auto v = factor(y, m, n, a);
    const auto s = factor(y, m + n, Constant<1>{}, a);
    const auto d_u = seed_of(attrs, seed, y, Constant<0>{}, m, a);
    const auto d_v = seed_of(attrs, seed, y, m, n, a);
    const auto along_u = matmul(transposed(u), d_u);
    const auto along_v = matmul(transposed(v), d_v);
    const auto columns = arange(columns_of(s));
    const auto diagonal = with_trailing_axes<1>(columns) == columns;
    const auto turns = skew(along_u) * s + transposed(s) * skew(along_v);
    const auto middle = where(diagonal, factor(seed, m + n, Constant<1>{}, a),
                              over(turns, where(diagonal, 1, skew(s) * (s + transposed(s)))));
    return matmul(matmul(u, middle) + outside(u, d_u, along_u, s), transposed(v)) +
           matmul(u, transposed(outside(v, d_v, along_v, s)));
  }
};

}  // namespace weft
