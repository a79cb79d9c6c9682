// The error bounds of docs/accuracy.md, against libm at a higher precision.
#include <doctest/doctest.h>

#include <array>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include <weft/cpu/simd/simd.hpp>

using namespace weft;
namespace simd = weft::detail::simd;

namespace {

template <class T>
using Precise = std::conditional_t<sizeof(T) == 4, double, long double>;

/// The error in units of the last place. NaN, infinities and the sign of zero must match exactly.
template <class T>
double ulps(T actual, Precise<T> exact) {
  using Limits = std::numeric_limits<T>;
  const auto rounded = static_cast<T>(exact);
  if (rounded != rounded) return actual != actual ? 0 : HUGE_VAL;
  if (actual != actual || std::signbit(actual) != std::signbit(rounded)) return HUGE_VAL;
  if (std::isinf(rounded) || exact == 0) return actual == rounded ? 0 : HUGE_VAL;
  const int exponent = std::max(std::ilogb(exact) + 1, Limits::min_exponent) - Limits::digits;
  return static_cast<double>(std::ldexp(std::abs(actual - exact), -exponent));
}

template <class T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values;
  for (const T size : {T{0}, Limits::denorm_min(), Limits::min(), T{0.5}, T{1}, T{2}, T{2.5}, T{3}, T{0x1p23 + 1},
                       T{0x1p24}, Limits::max(), Limits::infinity(), Limits::quiet_NaN()}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

/// Special values, random bit patterns, and even spreads over the ranges where the functions change their behaviour.
template <class T>
std::vector<T> arguments() {
  std::vector<T> values = special_values<T>();
  std::mt19937_64 random(1);
  for (int i = 0; i < (sizeof(T) == 4 ? 60000 : 8000); ++i) {
    values.push_back(std::bit_cast<T>(static_cast<simd::Unsigned<sizeof(T)>>(random())));
    for (const double range : {1.0, 4.0, 20.0, sizeof(T) == 4 ? 110.0 : 750.0, 200000.0}) {
      values.push_back(static_cast<T>(range * 0x1p-63 * static_cast<double>(static_cast<std::int64_t>(random()))));
    }
    values.push_back(static_cast<T>(i * 1.5707963267948966));
  }
  values.resize(values.size() / 16 * 16);
  return values;
}

template <Opcode Op, class T, int N>
std::vector<T> apply(std::vector<T> a, const std::vector<T>& b) {
  for (std::size_t i = 0; i < a.size(); i += N) {
    if constexpr (Op == Opcode::power) {
      simd::store(&a[i], simd::compute<Op>(simd::load<N>(&a[i]), simd::load<N>(&b[i])));
    } else {
      simd::store(&a[i], simd::compute<Op>(simd::load<N>(&a[i])));
    }
  }
  return a;
}

template <Opcode Op, class T, class Reference>
void check_bound(double bound, const std::vector<T>& a, const std::vector<T>& b, Reference reference) {
  const std::vector<T> widest = apply<Op, T, simd::native_lanes<T>>(a, b);
  const std::vector<T> narrowest = apply<Op, T, 2>(a, b);
  double worst = 0;
  std::size_t where = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const Precise<T> exact = reference(Precise<T>{a[i]}, Precise<T>{b[i]});
    const double error = std::max(ulps(widest[i], exact), ulps(narrowest[i], exact));
    if (error > worst) worst = error, where = i;
  }
  CHECK_MESSAGE(worst <= bound, "opcode ", static_cast<int>(Op), " at ", a[where], ", ", b[where]);
}

template <Opcode Op, class T>
T at(T x) {
  return simd::compute<Op>(simd::splat<2>(x))[0];
}

}  // namespace

#define CHECK_BOUND(name, float_bound, double_bound)                                               \
  check_bound<Opcode::name>(std::array<double, 2>{float_bound, double_bound}[sizeof(T) / 8], x, x, \
                            [](auto a, auto) { return std::name(a); })

TEST_CASE_TEMPLATE("simd: functions stay within their documented error", T, float, double) {
  const std::vector<T> x = arguments<T>();
  CHECK_BOUND(exp, 2.5, 1.5);
  CHECK_BOUND(expm1, 2.5, 2.5);
  CHECK_BOUND(log, 1.5, 1.5);
  CHECK_BOUND(log1p, 1.5, 1.5);
  CHECK_BOUND(sin, 2.5, 1.0);
  CHECK_BOUND(cos, 2.5, 1.0);
  CHECK_BOUND(tanh, 7.0, 3.0);
  CHECK_BOUND(erf, (simd::native_bytes > 16 ? 2.5 : 8.0), 2.0);
}

TEST_CASE("simd: erf finds its piece in any rounding mode") {
  std::vector<float> x(1024);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i) / 200 + 1e-6F;
  // Called through a pointer, so that it is not moved past the changes of mode.
  const volatile auto run = apply<Opcode::erf, float, simd::native_lanes<float>>;
  for (const int mode : {FE_UPWARD, FE_DOWNWARD}) {
    std::fesetround(mode);
    const std::vector<float> y = run(x, x);
    std::fesetround(FE_TONEAREST);
    CHECK(std::ranges::equal(x, y, [](double at, double found) { return std::abs(found / std::erf(at) - 1) < 2e-6; }));
  }
}

TEST_CASE_TEMPLATE("simd: power follows C's pow", T, float, double) {
  std::vector<T> bases;
  std::vector<T> exponents;
  const auto add = [&](T base, T exponent) { bases.push_back(base), exponents.push_back(exponent); };
  for (const T base : special_values<T>()) {
    for (const T exponent : special_values<T>()) add(base, exponent);
  }
  std::mt19937 random(1);
  std::uniform_real_distribution<T> spread(sizeof(T) == 4 ? -110 : -750, sizeof(T) == 4 ? 110 : 750);
  for (const T base : arguments<T>()) {
    // Exponents that put the result anywhere from underflow to overflow.
    const T exponent = spread(random) / std::log(std::abs(base));
    add(base, random() % 2 == 0 ? exponent : std::round(exponent));
  }
  // The logarithm is hardest near the square root of 2, and a large exponent magnifies its error.
  for (T base = 1.39F; base < 1.42F; base += 2e-6F) add(base, spread(random) / std::log(base));
  while (bases.size() % 16 != 0) add(3, 2);
  check_bound<Opcode::power>(1.0, bases, exponents, [](auto a, auto b) { return std::pow(a, b); });
}

TEST_CASE_TEMPLATE("simd: so does a power with one exponent", T, float, double) {
  constexpr int n = simd::native_lanes<T>;
  std::vector<T> bases = arguments<T>();
  // C leaves the power of a signalling NaN open.
  std::ranges::replace_if(bases, [](T base) { return base != base; }, std::numeric_limits<T>::quiet_NaN());
  for (const double given : {0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.25, 3.0, -2.0, -7.5, 15.0, 16.0, -16.0, 17.0}) {
    const auto exponent = static_cast<T>(given);
    double worst = 0;
    for (std::size_t at = 0; at < 32000; at += n) {
      const auto powers = simd::uniform_power(simd::load<n>(&bases[at]), simd::splat<n>(exponent));
      for (std::size_t i = 0; i < n; ++i)
        worst = std::max(worst, ulps<T>(powers[i], std::pow(Precise<T>{bases[at + i]}, Precise<T>{exponent})));
    }
    CHECK_MESSAGE(worst <= 1, "exponent ", exponent);
  }
  double worst = 0;
  for (const T base : bases)
    worst = std::max(worst, ulps<T>(simd::cube(simd::splat<n>(base))[0], std::pow(Precise<T>{base}, Precise<T>{3})));
  CHECK((worst <= 1 || !simd::has_fma));
}

TEST_CASE_TEMPLATE("simd: functions are exact where formulas rely on it", T, float, double) {
  CHECK(at<Opcode::exp>(T{0}) == 1);
  CHECK(at<Opcode::exp>(T{-1000}) == 0);
  CHECK(at<Opcode::expm1>(T{-1000}) == -1);
  CHECK(at<Opcode::cos>(T{0}) == 1);
  CHECK(at<Opcode::erf>(T{-6}) == -1);
  CHECK(at<Opcode::tanh>(T{20}) == 1);
  CHECK(simd::compute<Opcode::power>(simd::splat<2>(T{-3}), simd::splat<2>(T{5}))[0] == -243);
  const std::vector<T> x = arguments<T>();
  CHECK(std::ranges::none_of(x, [](T v) {
    return std::abs(at<Opcode::erf>(v)) > 1 || std::abs(at<Opcode::tanh>(v)) > 1 || std::abs(at<Opcode::sin>(v)) > 1;
  }));
}
