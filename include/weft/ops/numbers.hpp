// `weft::sqrt` and its kin on plain numbers. Unlike <cmath>'s they can be called in the body of a `fn`.
#pragma once

#include <bit>
#include <cmath>
#include <concepts>

#include <weft/shape/extent.hpp>
#include <weft/support/error.hpp>

namespace weft {
namespace detail::numbers {

/// Takes any number through a conversion, so that <cmath>'s functions win wherever both are visible.
struct Real {
  double value;
  template <class Given>
    requires std::is_arithmetic_v<Given>
  constexpr Real(Given given) : value(static_cast<double>(given)) {}  // NOLINT(google-explicit-constructor)
};

// Templates, so that they cost nothing to build until they are used. They work in `long double`, and round once.
template <class T>
concept Wide = std::same_as<T, long double>;

// From their bits, since under -ffast-math Clang warns wherever they are named.
inline constexpr long double infinite = static_cast<long double>(std::bit_cast<double>(0x7ffULL << 52)),
                             undefined = static_cast<long double>(std::bit_cast<double>(0xfffULL << 51)),
                             ln2 = 0.693147180559945309417232121458176568L, pi = 3.14159265358979323846264338327950288L;

constexpr auto floor_of(Wide auto x) {
  if (!(x > -0x1p62L && x < 0x1p62L)) return x;
  const auto whole = static_cast<long double>(static_cast<index_t>(x));
  return whole > x ? whole - 1 : whole;
}
constexpr auto ceil_of(Wide auto x) { return -floor_of(-x); }
constexpr auto round_of(Wide auto x) {
  const auto up = floor_of(x + 0.5L);
  return up - x == 0.5L && floor_of(up / 2) != up / 2 ? up - 1 : up;
}

/// The sum of a series whose first term is `term`, and whose term i is the one before times `ratio(i)`.
constexpr auto series(Wide auto term, auto ratio) {
  auto sum = term;
  for (int i = 1; sum + (term *= ratio(static_cast<long double>(i))) != sum; ++i) sum += term;
  return sum;
}

constexpr auto sqrt_of(Wide auto x) {
  if (!(x > 0 && x < infinite)) return x < 0 ? undefined : x;
  long double root = 1;
  while (root * root < x) root *= 2;
  while (root * root > 4 * x) root /= 2;
  for (int i = 0; i < 8; ++i) root = (root + x / root) / 2;
  return root;
}
constexpr auto rsqrt_of(Wide auto x) { return x > 0 ? 1 / sqrt_of(x) : x == 0 ? infinite : undefined; }

constexpr auto exp_of(Wide auto x) {
  if (!(x > -746 && x < 709.782712893384L)) return x > 0 ? infinite : x < 0 ? 0 : x;
  auto twos = round_of(x / ln2);
  auto result = series(1.0L, [rest = x - twos * ln2](auto i) { return rest / i; });
  for (; twos > 0; twos -= 1) result *= 2;
  for (; twos < 0; twos += 1) result /= 2;
  return result;
}
constexpr auto expm1_of(Wide auto x) {
  return x > -1 && x < 1 ? series(x, [x](auto i) { return x / (i + 1); }) : exp_of(x) - 1;
}
constexpr auto tanh_of(Wide auto x) { return x > 30 ? 1 : expm1_of(2 * x) / (expm1_of(2 * x) + 2); }

/// log((1 + z) / (1 - z)).
constexpr auto log_ratio(Wide auto z) {
  return 2 * series(z, [z](auto i) { return z * z * (2 * i - 1) / (2 * i + 1); });
}
constexpr auto log_of(Wide auto x) {
  if (!(x > 0 && x < infinite)) return x == 0 ? -infinite : x < 0 ? undefined : x;
  long double twos = 0;
  for (; x > 1.5L; twos += 1) x /= 2;
  for (; x < 0.75L; twos -= 1) x *= 2;
  return twos * ln2 + log_ratio((x - 1) / (x + 1));
}
constexpr auto log1p_of(Wide auto x) { return x > -0.25L && x < 0.5L ? log_ratio(x / (x + 2)) : log_of(1 + x); }
constexpr auto pow_of(Wide auto x, Wide auto y) {
  if (y == 0 || x == 1) return 1.0L;
  if (x < 0 && floor_of(y) != y) return undefined;
  return (x < 0 && floor_of(y / 2) != y / 2 ? -1 : 1) * exp_of(y * log_of(x < 0 ? -x : x));
}

/// sin(x + shift * pi).
constexpr auto sin_of(Wide auto x, long double shift = 0) {
  if (!(x > -infinite && x < infinite)) return undefined;
  if (x < -1e9L || x > 1e9L) fail<ValueError>("sin and cos of a constant take at most 1e9");
  // Pi in three parts, of which the first two have so few bits that their multiples are exact.
  constexpr long double high = 0x1.921fb544p+1L, middle = 0x42d18469p-63L, low = 0x898cc51701b839a2p-127L;
  const auto turns = round_of(x / pi + shift),
             rest = x - (turns - shift) * high - (turns - shift) * middle - (turns - shift) * low;
  return (floor_of(turns / 2) == turns / 2 ? 1 : -1) *
         series(rest, [rest](auto i) { return -rest * rest / (2 * i * (2 * i + 1)); });
}
constexpr auto cos_of(Wide auto x) { return sin_of(x, 0.5L); }
constexpr auto erf_of(Wide auto x) {
  if (!(x > -6 && x < 6)) return x > 0 ? 1 : x < 0 ? -1 : x;
  return 2 / sqrt_of(pi) * exp_of(-x * x) * series(x, [x](auto i) { return 2 * x * x / (2 * i + 1); });
}

}  // namespace detail::numbers

#define WEFT_NUMBER_FUNCTION(name, at_run_time)                                                                     \
  template <class Long = long double>                                                                               \
  constexpr double name(detail::numbers::Real number) {                                                             \
    const double x = number.value;                                                                                  \
    return std::is_constant_evaluated() ? static_cast<double>(detail::numbers::name##_of(Long{x})) : (at_run_time); \
  }                                                                                                                 \
  template <detail::IsConstant Given>                                                                               \
  constexpr double name(Given) {                                                                                    \
    return weft::name(detail::numbers::Real(Given::dim.constant));                                                  \
  }
WEFT_NUMBER_FUNCTION(sqrt, std::sqrt(x))
WEFT_NUMBER_FUNCTION(rsqrt, 1 / std::sqrt(x))
WEFT_NUMBER_FUNCTION(exp, std::exp(x))
WEFT_NUMBER_FUNCTION(expm1, std::expm1(x))
WEFT_NUMBER_FUNCTION(log, std::log(x))
WEFT_NUMBER_FUNCTION(log1p, std::log1p(x))
WEFT_NUMBER_FUNCTION(sin, std::sin(x))
WEFT_NUMBER_FUNCTION(cos, std::cos(x))
WEFT_NUMBER_FUNCTION(tanh, std::tanh(x))
WEFT_NUMBER_FUNCTION(erf, std::erf(x))
WEFT_NUMBER_FUNCTION(floor, std::floor(x))
WEFT_NUMBER_FUNCTION(ceil, std::ceil(x))
WEFT_NUMBER_FUNCTION(round, std::nearbyint(x))
#undef WEFT_NUMBER_FUNCTION

template <class Long = long double>
constexpr double pow(detail::numbers::Real x, detail::numbers::Real y) {
  return std::is_constant_evaluated() ? static_cast<double>(detail::numbers::pow_of(Long{x.value}, Long{y.value}))
                                      : std::pow(x.value, y.value);
}

}  // namespace weft
