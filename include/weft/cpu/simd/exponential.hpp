// exp, expm1, log and log1p. docs/accuracy.md gives their error bounds.
#pragma once

#include <weft/cpu/simd/memory.hpp>

namespace weft::detail::inline WEFT_ISA::simd {

/// Coefficients are minimax fits for relative error. `ln2_high` times any exponent is exact.
template <class T>
struct Exponential;

template <>
struct Exponential<float> {
  static constexpr float ln2_high = 0x1.62e4p-1F;
  static constexpr float ln2_low = 0x1.7f7d1cp-20F;
  static constexpr float underflow = -104;
  static constexpr float overflow = 89;
  /// exp(r), for |r| <= ln(2) / 2.
  static constexpr float exp[] = {1.0F, 0.9999997F, 0.49999148F, 0.1666765F, 0.041898217F, 0.008289457F};
  /// (expm1(r) - r) / r^2, on the same interval.
  static constexpr float expm1[] = {0.49999997F, 0.16666546F, 0.041667435F, 0.008366264F, 0.0013870667F};
  /// (2 atanh(s) - 2 s) / s^3 in s^2, for |s| <= 0.1716.
  static constexpr float log[] = {0.66666776F, 0.39977577F, 0.29871064F};
};

template <>
struct Exponential<double> {
  static constexpr double ln2_high = 0x1.62e42fefa4p-1;
  static constexpr double ln2_low = -0x1.8432a1b0e2634p-43;
  static constexpr double underflow = -746;
  static constexpr double overflow = 710;
  static constexpr double expm1[] = {0.5000000000000006,    0.16666666666666644,    0.04166666666657592,
                                     0.00833333333336312,   0.0013888888931540893,  0.0001984126976491282,
                                     2.480150540995014e-05, 2.7557373427656673e-06, 2.7625972542757114e-07,
                                     2.506300861819147e-08};
  static constexpr double log[] = {0.6666666666666735,  0.3999999999940932, 0.2857142874369747, 0.22222198427616066,
                                   0.18183572435330345, 0.1531382989534193, 0.14798283363786413};
};

/// x = count * ln(2) + rest, with a whole count and |rest| <= ln(2) / 2.
template <class V>
struct Octaves {
  using Constants = Exponential<lane_of<V>>;
  using Layout = FormatOf<V>;

  WEFT_INLINE explicit Octaves(V x) {
    const V rounder = filled<V>(Layout::rounder + 2 * Layout::bias);
    const V sum = opaque(fma(x, filled<V>(1.4426950408889634), rounder));
    twice_biased = bits_of(sum);
    count = sum - rounder;
    rest = fma(count, filled<V>(-Constants::ln2_low), opaque(fma(count, filled<V>(-Constants::ln2_high), x)));
  }

  WEFT_INLINE V expm1_of_rest() const { return fma(rest * rest, polynomial(rest, Constants::expm1), rest); }

  /// 2^(count + offset), which must be a normal number.
  WEFT_INLINE V power_of_two(int offset) const {
    return as<V>((twice_biased + filled<BitsOf<V>>(offset) - Layout::bias) << Layout::fraction_width);
  }

  /// v * 2^count, overflowing and underflowing as one multiplication would.
  WEFT_INLINE V scale(V v) const {
#ifdef WEFT_AVX512
    WEFT_RETURN_FLOATING(V, scalef, raw(v), raw(count));
#else
    const auto first_factor = twice_biased >> 1 << Layout::fraction_width;
    return opaque(v * as<V>(first_factor)) * as<V>((twice_biased << Layout::fraction_width) - first_factor);
#endif
  }

  V count;
  V rest;
  BitsOf<V> twice_biased;  ///< Holds count + 2 * bias in its low bits.
};

#if defined(WEFT_AVX512) || defined(WEFT_AVX2)

/// In each lane, the entry of a table that the low bits of `index` number. It fills two registers, or one on AVX2.
template <class V>
WEFT_INLINE V look_up(const float (&table)[native_bytes == 64 ? 32 : 8], V index) {
  using Row = Pack<float, native_lanes<float>>;
  const auto places = raw(resize<lanes_of<Row>>(bits_of(index)));
#ifdef WEFT_AVX512
  return from_raw<V>(_mm512_permutex2var_ps(read<Row>(table), places, read<Row>(table + 16)));
#else
  return from_raw<V>(_mm256_permutevar8x32_ps(read<Row>(table), places));
#endif
}

#endif
#ifdef WEFT_AVX512

/// 2^(i / 32).
alignas(64) inline constexpr float roots_of_two[32] = {
    1.0F,       1.0218972F, 1.0442737F, 1.0671405F, 1.0905077F, 1.1143868F, 1.1387886F, 1.1637249F,
    1.1892071F, 1.2152474F, 1.2418578F, 1.269051F,  1.2968396F, 1.3252367F, 1.3542556F, 1.38391F,
    1.4142135F, 1.4451808F, 1.4768262F, 1.5091645F, 1.5422108F, 1.5759809F, 1.6104903F, 1.6457555F,
    1.6817929F, 1.7186193F, 1.7562522F, 1.7947091F, 1.8340081F, 1.8741677F, 1.9152066F, 1.9571441F};

/// x = count * ln(2) + rest, with a count in 32nds, whose fraction is looked up in two registers. That leaves so small
/// a rest that a quadratic will do. Large x needs no bound: the quadratic is positive, and scaling even NaN by an
/// infinite count gives infinity.
template <class V>
WEFT_INLINE V float_exp(V x) {
  using Constants = Exponential<float>;
  const V bounded = at_least(x, filled<V>(Constants::underflow)), rounder = filled<V>(Format<float>::rounder / 32);
  const V sum = opaque(fma(bounded, filled<V>(1.4426950408889634), rounder));
  const V count = sum - rounder;
  const V rest =
      fma(count, filled<V>(-Constants::ln2_low), opaque(fma(count, filled<V>(-Constants::ln2_high), bounded)));
  const V root = look_up(roots_of_two, sum);
  const V unscaled = fma(root * rest, fma(rest, filled<V>(0.5), filled<V>(1.0000147F)), root);
  WEFT_RETURN_X86(V, scalef_ps, raw(unscaled), raw(count));
}

#else

template <class V>
WEFT_INLINE V float_exp(V x) {
  using Constants = Exponential<float>;
  const Octaves<V> octaves(clamp(x, Constants::underflow, Constants::overflow));
  return octaves.scale(polynomial(octaves.rest, Constants::exp));
}

#endif

template <FloatingPack V>
WEFT_INLINE V exp(V x) {
  if constexpr (sizeof(lane_of<V>) == 4) {
    return float_exp(x);
  } else {
    const Octaves<V> octaves(clamp(x, Exponential<double>::underflow, Exponential<double>::overflow));
    return octaves.scale(opaque(octaves.expm1_of_rest()) + 1.0);
  }
}

template <FloatingPack V>
WEFT_INLINE V expm1(V x) {
  using T = lane_of<V>;
  const Octaves<V> octaves(clamp(x, T{-40}, Exponential<T>::overflow));
  const V near_zero = octaves.expm1_of_rest();
  // Half the result is computed, since 2^count itself may overflow.
  const V scale = octaves.power_of_two(-1);
  const V halved = opaque(fma(scale, near_zero, opaque(scale - T{0.5})));
  return select(octaves.count == V{}, flip_sign(magnitude(near_zero), x), halved + halved);
}

/// A positive x as 2^exponent * (1 + f), with 1 + f between the square roots of 1/2 and of 2.
template <class V>
struct NearOne {
  WEFT_INLINE explicit NearOne(V x) {
    using T = lane_of<V>;
    using Layout = Format<T>;
    const V one = filled<V>(1), whole = filled<V>(Layout::whole);
    const auto subnormal = x < std::numeric_limits<T>::min();
    const auto start = bits_of(filled<V>(0.7071067811865476));
    const auto moved = bits_of(select(subnormal, x * whole, x)) + (bits_of(one) - start);
    const auto field = moved >> Layout::fraction_width;
    f = opaque(as<V>(moved - (field << Layout::fraction_width) + start) - one);
    const V bias = whole + T{Layout::bias};
    exponent = opaque(as<V>(field | bits_of(whole)) - select(subnormal, bias + T{Layout::fraction_width}, bias));
  }

  V exponent, f;
};

/// The logarithm of x, given `found`, which is that wherever x is positive and finite.
template <class V>
WEFT_INLINE V with_special_logs(V x, V found) {
  using Layout = FormatOf<V>;
  const V outside = select(x == V{}, from_bits<V>(Layout::infinity | Layout::sign), from_bits<V>(Layout::nan));
  return select(x > V{}, select(x <= std::numeric_limits<lane_of<V>>::max(), found, x), outside);
}

/// log(x) + correction, where the correction is smaller than x's rounding error.
template <class V>
WEFT_INLINE V corrected_log(V x, V correction) {
  using T = lane_of<V>;
  const auto [exponent, f] = NearOne<V>(x);

  // log(1 + f) = 2 atanh(s), and 2 s = f - s f leaves the exact f as the leading term.
  const V s = divide(f, f + T{2});
  const V square = s * s;
  const V low = fma(exponent, filled<V>(Exponential<T>::ln2_low), correction);
  const V tail = opaque(fma(s, fma(square, polynomial(square, Exponential<T>::log), -f), low));
  return with_special_logs(x, fma(exponent, filled<V>(Exponential<T>::ln2_high), opaque(f + tail)));
}

template <FloatingPack V>
WEFT_INLINE V log(V x) {
  return corrected_log(x, V{});
}

template <FloatingPack V>
WEFT_INLINE V log1p(V x) {
  const V one = filled<V>(1);
  const V sum = opaque(x + one);
  const V lost = x - opaque(sum - one);
  return select(x == V{}, x, corrected_log(sum, divide(lost, sum)));
}

}  // namespace weft::detail::inline WEFT_ISA::simd
