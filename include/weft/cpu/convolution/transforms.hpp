// Winograd's transforms for three taps and Side results, along one axis and then along both.
#pragma once

#include <weft/cpu/simd/floating.hpp>

namespace weft::detail::inline WEFT_ISA::convolution {

/// The results are `of_products(of_weights(g) * of_data(d))`, element by element.
template <int Side>
struct Transform;

template <>
struct Transform<2> {
  template <simd::FloatingPack V>
  WEFT_INLINE static void of_data(const V (&d)[4], V (&to)[4]) {
    to[0] = d[0] - d[2];
    to[1] = d[1] + d[2];
    to[2] = d[2] - d[1];
    to[3] = d[3] - d[1];
  }
  template <simd::FloatingPack V>
  WEFT_INLINE static void of_weights(const V (&g)[3], V (&to)[4]) {
    to[0] = g[0];
    to[1] = (g[0] + g[2] + g[1]) * 0.5F;
    to[2] = (g[0] + g[2] - g[1]) * 0.5F;
    to[3] = g[2];
  }
  template <simd::FloatingPack V>
  WEFT_INLINE static void of_products(const V (&m)[4], V (&to)[2]) {
    to[0] = m[0] + m[1] + m[2];
    to[1] = m[1] - m[2] + m[3];
  }
};

/// Interpolates at 0, a, -a, b, -b and infinity. The usual a = 1 and b = 2 would cost the same and round worse.
template <>
struct Transform<4> {
  static constexpr float a = 0.625F, b = 1.5F, aa = a * a, bb = b * b;

  template <simd::FloatingPack V>
  WEFT_INLINE static V plus(V sum, float factor, V x) {
    return simd::fma(simd::filled<V>(factor), x, sum);
  }

  template <simd::FloatingPack V>
  WEFT_INLINE static void of_data(const V (&d)[6], V (&to)[6]) {
    const V even_a = plus(d[4], -bb, d[2]), odd_a = plus(d[3], -bb, d[1]);
    const V even_b = plus(d[4], -aa, d[2]), odd_b = plus(d[3], -aa, d[1]);
    to[0] = plus(even_a, -aa, plus(d[2], -bb, d[0]));
    to[1] = plus(even_a, a, odd_a);
    to[2] = plus(even_a, -a, odd_a);
    to[3] = plus(even_b, b, odd_b);
    to[4] = plus(even_b, -b, odd_b);
    to[5] = plus(plus(d[5], -bb, d[3]), -aa, odd_a);
  }
  template <simd::FloatingPack V>
  WEFT_INLINE static void of_weights(const V (&g)[3], V (&to)[6]) {
    const V even_a = plus(g[0], aa, g[2]), even_b = plus(g[0], bb, g[2]);
    to[0] = g[0] * (1 / (aa * bb));
    to[1] = plus(even_a, a, g[1]) * (1 / (2 * aa * (aa - bb)));
    to[2] = plus(even_a, -a, g[1]) * (1 / (2 * aa * (aa - bb)));
    to[3] = plus(even_b, b, g[1]) * (1 / (2 * bb * (bb - aa)));
    to[4] = plus(even_b, -b, g[1]) * (1 / (2 * bb * (bb - aa)));
    to[5] = g[2];
  }
  template <simd::FloatingPack V>
  WEFT_INLINE static void of_products(const V (&m)[6], V (&to)[4]) {
    const V even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
    to[0] = m[0] + even_a + even_b;
    to[1] = plus(odd_a * a, b, odd_b);
    to[2] = plus(even_a * aa, bb, even_b);
    to[3] = plus(plus(m[5], a * aa, odd_a), b * bb, odd_b);
  }
};

/// Applies `along(from, to)` to the columns and then to the rows of the square whose elements `read(row, column)`
/// gives, and hands the result to `write(row, column, value)`.
template <int From, int To, class Along, class Read, class Write>
WEFT_INLINE void transform_square(Along along, Read read, Write write) {
  using V = decltype(read(0, 0));
  V halfway[To][From], from[From], to[To];
  WEFT_UNROLL
  for (int column = 0; column < From; ++column) {
    WEFT_UNROLL
    for (int row = 0; row < From; ++row) from[row] = read(row, column);
    along(from, to);
    WEFT_UNROLL
    for (int row = 0; row < To; ++row) halfway[row][column] = to[row];
  }
  WEFT_UNROLL
  for (int row = 0; row < To; ++row) {
    along(halfway[row], to);
    WEFT_UNROLL
    for (int column = 0; column < To; ++column) write(row, column, to[column]);
  }
}

}  // namespace weft::detail::inline WEFT_ISA::convolution
