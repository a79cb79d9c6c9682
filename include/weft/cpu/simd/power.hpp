// Powers of floating-point numbers. docs/accuracy.md gives their error bounds.
#pragma once

#include <weft/cpu/simd/exponential.hpp>

namespace weft::detail::inline WEFT_ISA::simd {

/// size^exponent for floats with size >= 0, worked out in double so that a large exponent loses nothing.
template <class V>
WEFT_INLINE V positive_power(V size, V exponent) {
  if constexpr (sizeof(V) == native_bytes) {
    return join(positive_power(half<0>(size), half<0>(exponent)), positive_power(half<1>(size), half<1>(exponent)));
  } else {
    return convert<float>(exp(convert<double>(exponent) * log(convert<double>(size))));
  }
}

/// C's `pow`, special cases included.
template <FloatingPack V>
V power(V base, V exponent) {
  if constexpr (sizeof(lane_of<V>) == 8) {
    return lane_by_lane(base, exponent, [](double a, double b) { return __builtin_pow(a, b); });
  } else {
    const auto is_whole = [] WEFT_INLINE_LAMBDA(V v) { return to_whole<Rounding::nearest_even>(v) == v; };
    const V one = filled<V>(1);
    const V size = magnitude(base);
    const V result = select((exponent == V{}) | (size == one), one, positive_power(size, exponent));
    const auto whole = is_whole(exponent);
    const auto odd = whole & ~is_whole(exponent * 0.5F);
    const auto undefined = (base < V{}) & (size <= std::numeric_limits<float>::max()) & ~whole;
    return select(undefined, from_bits<V>(Format<float>::nan), flip_sign(result, bits_of(base) & bits_of(odd)));
  }
}

/// `power` to an exponent of `halves / 2`, by multiplications whose rounding errors are carried along.
template <FloatingPack V>
WEFT_INLINE V small_power(V base, int halves) {
  using T = lane_of<V>;
  const V one = filled<V>(1);
  V factor = base, high = base, low = {};
  int left = halves < 0 ? -halves : halves;
  if (left % 2 != 0) {
    factor = select(base == 0, V{}, base);
    high = opaque(square_root(factor));
    if (halves != 1) low = select(base == 0, V{}, divide(fma(-high, high, factor), high + high));
  }
  for (; left > 2; left -= 2) {
    const V product = opaque(high * factor);
    low = fma(low, factor, opaque(fma(high, factor, -product)));
    high = product;
  }
  V result = select(low == 0, high, high + low);
  if (halves < 0) {
    const V inverse = opaque(divide(one, high));
    result = fma(inverse, fma(-low, inverse, opaque(fma(-high, inverse, one))), inverse);
  }
  // Near the ends of the range those errors are lost.
  constexpr T least = std::numeric_limits<T>::min() * Format<T>::whole * 16;
  const V size = magnitude(high);
  const auto sound =
      ((size >= least) & (size <= 1 / least) & (magnitude(base) >= least)) | (halves > 0 ? base == 0 : one == 0);
  return any_lane(~sound) ? select(sound, result, power(base, filled<V>(halves) / 2)) : result;
}

/// `small_power` for an exponent of 3. A correction that is not finite is left out, as the result is not either.
template <FloatingPack V>
WEFT_INLINE V cube(V base) {
  const V square = opaque(base * base), correction = opaque(opaque(fma(base, base, -square)) * base);
  return fma(square, base, select(magnitude(correction) <= std::numeric_limits<lane_of<V>>::max(), correction, V{}));
}

/// `power` with the same exponent in every lane.
template <FloatingPack V>
WEFT_INLINE V uniform_power(V base, V exponent) {
  if (const auto halves = exponent[0] * 2; has_fma && halves >= -32 && halves <= 32 && halves != 0) {
    if (const auto whole = static_cast<int>(halves); static_cast<lane_of<V>>(whole) == halves)
      return small_power(base, whole);
  }
  return power(base, exponent);
}

}  // namespace weft::detail::inline WEFT_ISA::simd
