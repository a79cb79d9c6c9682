// Exact conversions between decimal digits and floating numbers, for constant evaluation, which <charconv> cannot do.
#pragma once

#include <bit>
#include <cstdint>

#include <weft/support/list.hpp>
#include <weft/support/text.hpp>

namespace weft::detail::text {

/// `digits * 10^exponent`.
struct Decimal {
  static constexpr int most_digits = 19;
  std::uint64_t digits;
  int exponent;
};

inline constexpr std::uint64_t infinity_bits = std::uint64_t{0x7FF} << 52, nan_bits = std::uint64_t{0xFFF} << 51;

/// `value * 2^twos * 10^tens`, rounded down, which must fit 64 bits. `inexact` tells whether that dropped anything.
template <class Limb = std::uint32_t>
constexpr std::uint64_t scale_exactly(std::uint64_t value, int twos, int tens, bool& inexact) {
  Limb limbs[48] = {static_cast<Limb>(value), static_cast<Limb>(value >> 32)};
  int count = 2;
  const auto chunk = [](int& left, std::uint64_t base) {
    std::uint64_t factor = 1;
    if (base == 2) factor <<= smaller(left, 31);
    for (int i = 0; base == 5 && i < smaller(left, 13); ++i) factor *= 5;
    left -= base == 2 ? 31 : 13;
    return factor;
  };
  const auto multiply = [&](int power, std::uint64_t base) {
    while (power > 0) {
      const std::uint64_t factor = chunk(power, base);
      std::uint64_t carry = 0;
      for (int i = 0; i < count; ++i, carry >>= 32) limbs[i] = static_cast<Limb>(carry += limbs[i] * factor);
      if (carry != 0) limbs[count++] = static_cast<Limb>(carry);
    }
  };
  const auto divide = [&](int power, std::uint64_t base) {
    while (power > 0) {
      const std::uint64_t factor = chunk(power, base);
      std::uint64_t rest = 0;
      for (int i = count - 1; i >= 0; --i, rest %= factor)
        limbs[i] = static_cast<Limb>((rest = rest << 32 | limbs[i]) / factor);
      inexact = inexact || rest != 0;
    }
  };
  multiply(tens, 5);
  multiply(twos + tens, 2);
  divide(-tens, 5);
  divide(-twos - tens, 2);
  return std::uint64_t{limbs[1]} << 32 | limbs[0];
}

constexpr int bit_count(std::uint64_t value) { return 64 - std::countl_zero(value); }

/// The bits of the nearest `double`, ties to even; `infinity_bits` if it is too large.
template <class Bits = std::uint64_t>
constexpr Bits nearest_double(Decimal number) {
  if (number.digits == 0 || number.exponent < -345) return 0;
  if (number.exponent > 309) return infinity_bits;
  // 1741647 / 2^19 is log2(10), so this leaves between 60 and 63 bits.
  const int twos = 61 - bit_count(number.digits) - (number.exponent * 1741647 >> 19);
  bool inexact = false;
  const Bits wide =
      scale_exactly<std::conditional_t<true, std::uint32_t, Bits>>(number.digits, twos, number.exponent, inexact);
  const int dropped = larger(bit_count(wide) - 53, twos - 1074);
  if (dropped > 63) return 0;
  const Bits kept = wide >> dropped, half = Bits{1} << (dropped - 1), rest = wide & (2 * half - 1);
  const Bits rounded = kept + (rest > half || (rest == half && (inexact || kept % 2 != 0)) ? 1 : 0);
  return smaller<Bits>((static_cast<Bits>(dropped - twos + 1074) << 52) + rounded, infinity_bits);
}

/// The bits of the `float` nearest to the `double` with these bits.
constexpr std::uint32_t narrow_bits(std::uint64_t bits) {
  const std::uint64_t magnitude = bits << 1 >> 1;
  const auto sign = static_cast<std::uint32_t>(bits >> 63 << 31);
  if (magnitude >= 0x47EFFFFFF0000000U) return sign | (magnitude > infinity_bits ? 0x7FC00000U : 0x7F800000U);
  return std::bit_cast<std::uint32_t>(static_cast<float>(std::bit_cast<double>(bits)));
}

/// The fewest digits that read back as this positive finite `float` or `double`.
template <class Real>
constexpr Decimal shortest_decimal(Real value) {
  const auto bits = std::bit_cast<std::uint64_t>(static_cast<double>(value));
  const int field = static_cast<int>(bits >> 52), twos = larger(field, 1) - 1075;
  const std::uint64_t mantissa = (bits << 12 >> 12) | (field > 0 ? std::uint64_t{1} << 52 : 0);
  // 78913 / 2^18 is log10(2), so this leaves 18 or 19 digits.
  const int tens = 17 - ((bit_count(mantissa) + twos - 1) * 78913 >> 18);
  bool inexact = false;
  const std::uint64_t all = scale_exactly<std::conditional_t<true, std::uint32_t, Real>>(mantissa, twos, tens, inexact);
  // Only digits within half a unit in the last place can read back, which spares most trials.
  const std::uint64_t reach = sizeof(Real) == 8 ? all / mantissa + 2 : field > 896 ? all >> 23 : all;
  std::uint64_t unit = 1'000'000'000'000'000'000U;
  for (int exponent = 18 - tens;; --exponent, unit /= 10) {
    const std::uint64_t low = all / unit, rest = all % unit;
    const bool up = rest > unit / 2 || (rest == unit / 2 && (inexact || low % 2 != 0));
    for (int turn = 0; turn < 2; ++turn) {
      const bool above = up == (turn == 0);
      if ((above ? unit - rest : rest) > reach) continue;
      Decimal tried{low + (above ? 1 : 0), exponent};
      const std::uint64_t read = nearest_double<std::conditional_t<true, std::uint64_t, Real>>(tried);
      if (sizeof(Real) == 8 ? read != bits : narrow_bits(read) != narrow_bits(bits)) continue;
      for (; tried.digits % 10 == 0; tried.digits /= 10) ++tried.exponent;
      return tried;
    }
  }
}

}  // namespace weft::detail::text
