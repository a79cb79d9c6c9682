// Powers of floating-point numbers. docs/accuracy.md gives their error bounds.
#pragma once

#include <weft/cpu/simd/exponential.hpp>

namespace weft::detail::inline WEFT_ISA::simd {

/// A number as a sum of two, of which `low` is about as small as the rounding error of `high`.
template <class V>
struct Split {
  V high, low;

  /// Exact if a is 0, or at least as large as b.
  WEFT_INLINE static Split sum(V a, V b) {
    const V high = opaque(a + b);
    return {high, opaque(opaque(a - high) + b)};
  }
  WEFT_INLINE Split operator*(Split other) const {
    const V product = opaque(high * other.high);
    return {product, fma(high, other.low, fma(low, other.high, opaque(fma(high, other.high, -product))))};
  }
};

/// The logarithm of a positive, finite `double`, to about 64 bits: 2 atanh(s) by its series.
template <class V>
WEFT_INLINE Split<V> long_log(V x) {
  using Long = Split<V>;
  constexpr double series[] = {2.0 / 5,  2.0 / 7,  2.0 / 9,  2.0 / 11, 2.0 / 13, 2.0 / 15,
                               2.0 / 17, 2.0 / 19, 2.0 / 21, 2.0 / 23, 2.0 / 25};
  constexpr double two_thirds_low = 0x1.5555555555555p-55;  // what rounding takes from 2 / 3
  const auto [exponent, f] = NearOne<V>(x);
  const Long divisor = Long::sum(filled<V>(2), f);
  const V inverse = opaque(divide(filled<V>(1), divisor.high)), quotient = opaque(f * inverse);
  const Long s{quotient, fma(-quotient, divisor.low, opaque(fma(-quotient, divisor.high, f))) * inverse};
  const Long square = s * s;
  const Long factor = Long::sum(filled<V>(2.0 / 3), opaque(square.high * polynomial(square.high, series)));
  const Long tail = square * s * Long{factor.high, fma(square.low, filled<V>(series[0]), factor.low + two_thirds_low)};
  const Long head = Long::sum(opaque(exponent * Exponential<double>::ln2_high), s.high + s.high);
  const Long both = Long::sum(head.high, tail.high);
  const V rest = fma(exponent, filled<V>(Exponential<double>::ln2_low), s.low + s.low + tail.low);
  return Long::sum(both.high, opaque(both.low + head.low + rest));
}

/// size^exponent for size >= 0. The logarithm has more digits than the result, so that a large exponent loses nothing.
template <class V>
WEFT_INLINE V positive_power(V size, V exponent) {
  if constexpr (sizeof(lane_of<V>) == 8) {
    using Constants = Exponential<double>;
    const Split<V> logarithm = long_log(size);
    const Split<V> scaled = Split<V>{with_special_logs(size, logarithm.high), logarithm.low} * Split<V>{exponent, V{}};
    const V bounded = clamp(scaled.high, Constants::underflow, Constants::overflow);
    const Octaves<V> octaves(bounded);
    const V slight =
        fma(octaves.count, filled<V>(-Constants::ln2_low), select(bounded == scaled.high, scaled.low, V{}));
    const auto rest =
        Split<V>::sum(opaque(fma(octaves.count, filled<V>(-Constants::ln2_high), bounded)), opaque(slight));
    const auto head = Split<V>::sum(filled<V>(1), rest.high);
    const V tail =
        fma(rest.high * rest.high, polynomial(rest.high, Constants::expm1), fma(rest.low, head.high, head.low));
    return octaves.scale(opaque(head.high + opaque(tail)));
  } else if constexpr (sizeof(V) == native_bytes) {
    return join(positive_power(half<0>(size), half<0>(exponent)), positive_power(half<1>(size), half<1>(exponent)));
  } else {
    return convert<float>(exp(convert<double>(exponent) * log(convert<double>(size))));
  }
}

/// C's `pow`, special cases included.
template <FloatingPack V>
V power(V base, V exponent) {
  using T = lane_of<V>;
  if constexpr (sizeof(T) == 8 && !has_fma) {
    return lane_by_lane(base, exponent, [](double a, double b) { return __builtin_pow(a, b); });
  } else {
    const auto is_whole = [] WEFT_INLINE_LAMBDA(V v) { return to_whole<Rounding::nearest_even>(v) == v; };
    const V one = filled<V>(1);
    const V size = magnitude(base);
    const V result = select((exponent == V{}) | (size == one), one, positive_power(size, exponent));
    const auto whole = is_whole(exponent);
    const auto odd = whole & ~is_whole(exponent * T{0.5});
    const auto undefined = (base < V{}) & (size <= std::numeric_limits<T>::max()) & ~whole;
    return select(undefined, from_bits<V>(Format<T>::nan), flip_sign(result, bits_of(base) & bits_of(odd)));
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
