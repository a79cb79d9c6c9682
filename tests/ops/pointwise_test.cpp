// Pointwise ops and activations. They share one type relation, so one op of each form meets every kind of dimension.
#include <numbers>

#include "support/harness.hpp"

using namespace weft;
using namespace test;
using reference::infinity;
using reference::not_a_number;

namespace {

using Floats = Matrix<float>;
using Ints = Matrix<std::int32_t>;
using Bools = Matrix<bool>;

double modulo(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double exact_gelu(double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }
double tanh_gelu(double x) {
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}
double lesser(double a, double b) { return std::isnan(a) || a < b ? a : b; }
double greater(double a, double b) { return std::isnan(a) || a > b ? a : b; }
std::int64_t whole(double x) { return static_cast<std::int64_t>(x); }

/// Puts NaN, both infinities, zeros and ties among the drawn elements, so that each meets each.
bool with_special_values(std::vector<Array>& operands) {
  const double special[] = {not_a_number, infinity, -infinity, 0.0, -0.0, 0.5, -1.5, 2.5};
  std::size_t period = 11;
  for (Array& operand : operands) {
    for (std::size_t i = 0; i < operand.values.size(); ++i) {
      if (i % period < std::size(special)) operand.values[i] = special[i % period];
    }
    period += 2;
  }
  return true;
}
Options special(double ulps = 0) { return {.ulps = ulps, .prepare = with_special_values}; }

}  // namespace

TEST_CASE("arithmetic") {
  check<Floats, Row<float>>("+", EXPR(a + b), EACH(a + b), special(0.5));
  check_once<Floats, Floats>("-", EXPR(a - b), EACH(a - b), special(0.5));
  check<Tensor<float, N, 1>, Row<float>>("*", EXPR(a * b), EACH(a * b), special(0.5));
  check<Floats, Tensor<float>>("/", EXPR(a / b), EACH(a / b), {.ulps = 0.5});
  check_once<Floats, Floats>("%", EXPR(a % b), EACH(modulo(a, b)), special(0.5));
  check_once<Floats>("negate", EXPR(-a), EACH(-a), special());
  check_once<Floats>("abs", EXPR(abs(a)), EACH(std::abs(a)), special());
  check_once<Floats>("sign", EXPR(sign(a)), EACH(a > 0 ? 1 : a < 0 ? -1 : a), special());
  check_once<Floats>("square", EXPR(square(a)), EACH(a * a), special(0.5));
  check_once<Floats, Floats>("pow", EXPR(pow(a, b)), EACH(std::pow(a, b)), {.ulps = 1, .low = 0.01});
  check_once<Floats>("cube", EXPR(pow(a, 3)), EACH(std::pow(a, 3)), special(1));
  check_once<Floats, Floats>("minimum", EXPR(minimum(a, b)), EACH(lesser(a, b)), special());
  check_once<Floats, Floats>("maximum", EXPR(maximum(a, b)), EACH(greater(a, b)), special());
  check<Floats, Row<float>, Tensor<float, N, 1>>("clip", EXPR(clip(a, b, c)), EACH(lesser(greater(a, b), c)),
                                                 special());
}

TEST_CASE("the functions of <cmath>") {
  check_once<Floats>("sqrt", EXPR(sqrt(a)), EACH(std::sqrt(a)), special(0.5));
  check_once<Floats>("rsqrt", EXPR(rsqrt(a)), EACH(1 / std::sqrt(a)), special(1));
  check<Floats>("exp", EXPR(exp(a)), EACH(std::exp(a)), special(2.5));
  check_once<Floats>("expm1", EXPR(expm1(a)), EACH(std::expm1(a)), special(2.5));
  check_once<Floats>("log", EXPR(log(a)), EACH(std::log(a)), special(1.5));
  check_once<Floats>("log1p", EXPR(log1p(a)), EACH(std::log1p(a)), special(1.5));
  check_once<Floats>("sin", EXPR(sin(a)), EACH(std::sin(a)), special(2.5));
  check_once<Floats>("cos", EXPR(cos(a)), EACH(std::cos(a)), special(2.5));
  check_once<Floats>("tanh", EXPR(tanh(a)), EACH(std::tanh(a)), special(7));
  check_once<Floats>("erf", EXPR(erf(a)), EACH(std::erf(a)), special(8));
  check_once<Floats>("floor", EXPR(floor(a)), EACH(std::floor(a)), special());
  check_once<Floats>("ceil", EXPR(ceil(a)), EACH(std::ceil(a)), special());
  check_once<Floats>("round", EXPR(round(a)), EACH(std::nearbyint(a)), special());
  check_once<Floats>("isnan", EXPR(isnan(a)), EACH(std::isnan(a)), special());
}

TEST_CASE("comparisons, logic and where") {
  check_once<Floats, Floats>("==", EXPR(a == b), EACH(a == b), special());
  check_once<Floats, Floats>("!=", EXPR(a != b), EACH(a != b), special());
  check<Floats, Floats>("<", EXPR(a < b), EACH(a < b), special());
  check_once<Floats, Floats>("<=", EXPR(a <= b), EACH(a <= b), special());
  check_once<Floats, Floats>(">", EXPR(a > b), EACH(a > b), special());
  check_once<Floats, Floats>(">=", EXPR(a >= b), EACH(a >= b), special());
  check_once<Bools, Row<bool>>("&&", EXPR(a && b), EACH(a != 0 && b != 0));
  check_once<Bools, Floats>("||", EXPR(a || b), EACH(a != 0 || b != 0), special());
  check_once<Ints>("!", EXPR(!a), EACH(a == 0));
  check<Bools, Floats, Row<float>>("where", EXPR(where(a, b, c)), EACH(a != 0 ? b : c));
  check_once<Bools, Bools, Bools>("bits of bool", EXPR((~a & b) ^ (c | (a < b))),
                                  EACH((a == 0 && b != 0) != (c != 0 || a < b)));
  check_once<Matrix<double>, Matrix<std::int8_t>>("a mask across widths", EXPR(where(a > 0 && b < 1, b, -b)),
                                                  EACH(a > 0 && b < 1 ? b : -b));
}

TEST_CASE("integers") {
  const Options wide{.low = -1000, .high = 1000}, counts{.low = 0, .high = 20};
  check<Ints, Ints>("&", EXPR(a & b), EACH(static_cast<double>(whole(a) & whole(b))), wide);
  check_once<Ints, Ints>("|", EXPR(a | b), EACH(static_cast<double>(whole(a) | whole(b))), wide);
  check_once<Ints, Ints>("^", EXPR(a ^ b), EACH(static_cast<double>(whole(a) ^ whole(b))), wide);
  check_once<Ints>("~", EXPR(~a), EACH(-a - 1), wide);
  check_once<Ints, Ints>("<<", EXPR(a << b), EACH(a * std::exp2(b)), counts);
  check_once<Ints, Ints>(">>", EXPR(-a * 999 >> b), EACH(std::floor(-a * 999 / std::exp2(b))), counts);
  check_once<Ints, Ints>("/", EXPR(a / b), EACH(b == 0 ? 0 : std::floor(a / b)), {.low = -9, .high = 9});
  check_once<Ints, Ints>("%", EXPR(a % b), EACH(b == 0 ? 0 : modulo(a, b)), {.low = -9, .high = 9});
  check_once<Ints, Ints>("pow", EXPR(pow(a, abs(b))), EACH(std::pow(a, std::abs(b))), {.low = -9, .high = 9});
  check_once<Ints>("relu and sign", EXPR(relu(a) + sign(a)), EACH(a > 0 ? a + 1 : a < 0 ? -1 : 0));
}

TEST_CASE_TEMPLATE("integers wrap, over their whole range", T, std::int8_t, std::int16_t, std::int32_t, std::int64_t,
                   std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t) {
  constexpr index_t count = 131;
  Tensor<T, N> a(count), b(count);
  std::mt19937_64 random(2);
  for (index_t i = 0; i < count; ++i) a(i) = static_cast<T>(random()), b(i) = static_cast<T>(random());
  a(0) = b(1) = std::numeric_limits<T>::min();
  a(1) = b(0) = std::numeric_limits<T>::max();
  const Tensor result = (a * b + maximum(a, b) - (a >> 3)) ^ where(a < b, a / 7, b);
  for (index_t i = 0; i < count; ++i) {
    const auto bits = [](auto value) { return static_cast<std::uint64_t>(+value); };
    const auto seventh = a(i) / 7 - (a(i) % 7 != 0 && a(i) < 1 ? 1 : 0);
    CHECK_EQ(result(i), static_cast<T>((bits(a(i)) * bits(b(i)) + bits(std::max(a(i), b(i))) - bits(a(i) >> 3)) ^
                                       bits(a(i) < b(i) ? seventh : b(i))));
  }
}

TEST_CASE("double, f16 and bf16") {
  check_once<Matrix<double>, Row<double>>("double", EXPR(exp(a) * b / 3), EACH(std::exp(a) * b / 3), {.ulps = 4});
  check_once<Matrix<double>>("double sigmoid", EXPR(sigmoid(a)), EACH(logistic(a)), {.ulps = 4});
  check_once<Matrix<f16>, Row<f16>>("f16", EXPR(a * b), EACH(a * b), special(0.5));
  check_once<Matrix<f16>>("f16 silu", EXPR(silu(a)), EACH(a * logistic(a)), {.ulps = 0.51});
  check_once<Matrix<bf16>, Row<bf16>>("bf16", EXPR(where(a < b, a + 1.5, tanh(b))),
                                      EACH(a < b ? a + 1.5 : std::tanh(b)), special(0.51));
  check_once<Matrix<bf16>, Row<bf16>>("bf16 rounds between ops", EXPR(cast<float>(a * b)),
                                      EACH(static_cast<float>(bf16(static_cast<float>(a * b)))), special(0));
}

TEST_CASE("a cast to f16 or bf16 rounds once") {
  const Tensor<double, 3> near_ties{1 + 0x1p-11 + 0x1p-40, -1 - 0x3p-11 + 0x1p-40, 1 + 0x1p-11};
  CHECK(all(cast<double>(cast<f16>(near_ties)) == constant<double>({1 + 0x1p-10, -1 - 0x1p-10, 1})).item());
  const Tensor<int, 2> large{(1 << 30) + (1 << 22) + 1, -(1 << 30) - (3 << 22) + 1};
  CHECK(all(cast<int>(cast<bf16>(large)) == constant<int>({(1 << 30) + (1 << 23), -(1 << 30) - (1 << 23)})).item());
}

TEST_CASE("cast") {
  check<Floats>("saturates", EXPR(cast<std::int8_t>(a)),
                EACH(std::isnan(a) ? 0 : std::trunc(std::clamp(a, -128., 127.))),
                {.low = -300, .high = 300, .prepare = with_special_values});
  check_once<Ints>("wraps", EXPR(cast<std::uint8_t>(a)), EACH(modulo(a, 256)), {.low = -1000, .high = 1000});
  check_once<Floats>("to bool", EXPR(cast<bool>(a)), EACH(a != 0), special());
  check_once<Bools>("from bool", EXPR(cast<double>(a)), EACH(a));
  check_once<Matrix<std::uint16_t>>("to f16", EXPR(cast<f16>(a)), EACH(a), {.ulps = 0.5, .high = 60000});
  check_once<Matrix<bf16>>("from bf16", EXPR(cast<std::int64_t>(a)), EACH(std::trunc(a)), {.low = -1e9, .high = 1e9});
  check_once<Floats>("rounds when fused", EXPR(cast<float>(cast<bf16>(a))),
                     EACH(static_cast<float>(bf16(static_cast<float>(a)))));
}

TEST_CASE("activations") {
  const Options near{.ulps = 4, .low = -20, .high = 20};
  check_once<Floats>("relu", EXPR(relu(a)), EACH(greater(a, 0)), special());
  check_once<Floats>("leaky_relu", EXPR(leaky_relu(a)), EACH(a < 0 ? a * 0.01 : a), special(1));
  check_once<Floats>("leaky_relu with a slope", EXPR(leaky_relu(a, 0.25)), EACH(a < 0 ? a / 4 : a));
  check_once<Floats>("sigmoid", EXPR(sigmoid(a)), EACH(logistic(a)), special(4));
  check_once<Floats>("silu", EXPR(silu(a)), EACH(a * logistic(a)), near);
  check_once<Floats>("softplus", EXPR(softplus(a)), EACH(std::log1p(std::exp(a))), near);
  // These three take a difference from 1 or 3, so their error is relative to the operand.
  check<Floats>("gelu", EXPR(gelu(a)), EACH(exact_gelu(a)), {.ulps = 4, .scale = 4});
  check_once<Floats>("gelu, approximate", EXPR(gelu(a, approximate)), EACH(tanh_gelu(a)), {.ulps = 4, .scale = 1});
  check_once<Floats>("hardswish", EXPR(hardswish(a)), EACH(a * std::clamp(a + 3, 0., 6.) / 6), {.ulps = 2, .scale = 1});
}

TEST_CASE("activations do not overflow") {
  const auto far = [](std::vector<Array>& operands) {
    for (double& value : operands[0].values) value = std::copysign(std::pow(10.0, std::abs(value) * 9 + 2), value);
    return true;
  };
  const Options options{.ulps = 1, .scale = 1e-30, .prepare = far, .sizes = {{9, 65, 1}}};
  check_once<Floats>("silu", EXPR(silu(a)), EACH(std::max(a, 0.0)), options);
  check_once<Floats>("softplus", EXPR(softplus(a)), EACH(std::max(a, 0.0)), options);
  check_once<Floats>("gelu", EXPR(gelu(a)), EACH(std::max(a, 0.0)), options);
  check_once<Floats>("gelu, approximate", EXPR(gelu(a, approximate)), EACH(std::max(a, 0.0)), options);
  check_once<Floats>("hardswish", EXPR(hardswish(a)), EACH(std::max(a, 0.0)), options);

  const Tensor y = silu(Tensor<float, 3>{-100, 0, 100});
  CHECK_LT(std::abs(y(0)), 1e-37F);
  CHECK_EQ(y(1), 0);
  CHECK_EQ(y(2), 100);
}

TEST_CASE("map") {
  const auto soft = [](auto x, auto y) { return where(x > y, x - y, exp(x - y) - 1); };
  check<Floats, Row<float>>("map", EXPR(map(soft, a, b)), EACH(a > b ? a - b : std::expm1(a - b)),
                            {.ulps = 4, .scale = 1});
  const float factor = 3;
  CHECK_ELEMENTS(map([factor](auto x) { return x * factor; }, Tensor<float, 2>{1, 2}), 3, 6);
}

TEST_CASE("strided and unaligned operands and destinations") {
  using Strided = StridedView<float, N, M>;
  using Unaligned = View<float, N, M>;
  const Options rounded{.ulps = 0.5};
  check<Strided, View<float, M>>("operands", EXPR(a + b), EACH(a + b), rounded);
  check_into<Unaligned, Unaligned>("unaligned", EXPR(a * 2), EACH(a * 2));
  check_into<Strided, Floats, Strided>("into strided", EXPR(a - b), EACH(a - b), rounded);
  check_into<StridedView<bool, dyn, dyn, dyn>, StridedView<std::int16_t, N, M, K>>("rank 3", EXPR(a > 0), EACH(a > 0));
  check_into<StridedView<double, M>, StridedView<f16, M>>("rank 1", EXPR(cast<double>(a)), EACH(a));
}

TEST_CASE("a dyn that is 1 broadcasts, along any axes") {
  for (unsigned ones = 0; ones < 64; ++ones) {
    CAPTURE(ones);
    const auto collapse = [ones](std::vector<Array>& operands) {
      for (unsigned bit = 0; bit < 6; ++bit) {
        if ((ones >> bit & 1) != 0)
          operands[bit / 3] = reference::pick(operands[bit / 3], static_cast<int>(bit % 3), {0});
      }
      return true;
    };
    const auto difference = EXPR(a - b);
    using Loose = Tensor<float, dyn, dyn, dyn>;
    compare("-", {Cube<float>::static_type, Cube<float>::static_type}, &difference,
            {{Dims::dynamic, run_instance<decltype(difference), void, Loose, Loose>}}, EACH(a - b),
            {.ulps = 0.5, .prepare = collapse, .sizes = {{2, 3, 4}, {3, 5, 35}, {40, 33, 3}}});
  }

  const Tensor<float, 2, 2> fixed{{3, 3}, {0, 9}};
  Tensor<float, dyn, 2> loose{{1, 5}};
  const auto least = minimum(loose, fixed);
  static_assert(typed<decltype(least), float, 2, 2>);
  CHECK_ELEMENTS(least, 1, 3, 0, 5);
  loose = Tensor<float, dyn, 2>(3);
  CHECK_THROWS_AS(eval(least), ShapeError);
  CHECK_SHAPE(eval(Tensor<float, dyn>(1) + Tensor<float, dyn>(0)), 0);
}

TEST_CASE("a symbol that is 1 does not broadcast") {
  CHECK_THROWS_AS(eval(Tensor<float, N>(1) + Tensor<float, 3>()), ShapeError);
  CHECK_THROWS_AS(eval(Tensor<float, N>(1) + Tensor<float, dyn>(3)), ShapeError);
  CHECK_SHAPE(eval(Tensor<float, N>(3) + Tensor<float, dyn>(1)), 3);
}

TEST_CASE("NaN is kept") {
  const Tensor<double, 3> x{not_a_number, -1, 2};
  CHECK_ELEMENTS(relu(x), not_a_number, 0, 2);
  CHECK_ELEMENTS(minimum(1, x), not_a_number, -1, 1);
  CHECK_ELEMENTS(minimum(x, 1), not_a_number, -1, 1);
}

TEST_CASE("a number takes the tensor's type") {
  const Tensor<float, 3> x{-2, 0.5, 3};
  static_assert(typed<decltype(x * 2.0), float, 3> && typed<decltype(1 - Tensor<f16, 3>()), f16, 3>);
  CHECK_ELEMENTS(clip(x, -1, 1.5), -1, 0.5, 1.5);
  CHECK_ELEMENTS(pow(x, 2), 4, 0.25, 9);
  CHECK_ELEMENTS(pow(4, x), 0.0625, 2, 64);
  CHECK_ELEMENTS(6 / x + 2_c, -1, 14, 4);
  CHECK_ELEMENTS(where(x > 0, 1, -1), -1, 1, 1);
  CHECK_ELEMENTS(where(x > 0, 1, 0.5F), 0.5, 1, 1);
  static_assert(typed<decltype(where(x > 0, 1, 0.5F)), float, 3> && typed<decltype(where(x > 0, 1, 0)), int, 3>);
  CHECK_ELEMENTS(where(x > 0, 0, x), -2, 0, 0);
  CHECK_ELEMENTS(where(false, x, 1), 1, 1, 1);
  CHECK_ELEMENTS((x > 0) == 0, 1, 0, 0);
  CHECK_ELEMENTS((x > 0) ^ true, 1, 0, 0);

  const Tensor<std::uint8_t, 2> bytes{200, 3};
  CHECK_ELEMENTS(bytes + 100, 44, 103);
  CHECK_THROWS_WITH_AS(bytes + 300, "ValueError: the number 300 does not fit uint8_t", ValueError);
  CHECK_THROWS_AS(bytes + -1, ValueError);
  CHECK_THROWS_AS(eval(bytes + 256_c), ValueError);
  CHECK_THROWS_AS(eval(pad(bytes, 1, 1, pad_value(300))), ValueError);
  const auto shifted = [](int by) {
    return eval(fn([](auto v, auto number) { return v + number; })(zeros<std::int8_t>(), by));
  };
  CHECK_EQ(shifted(-128).item(), -128);
  CHECK_EQ(shifted(127).item(), 127);
  CHECK_THROWS_AS(shifted(-129), ValueError);
  CHECK_THROWS_WITH(shifted(128), "ValueError: evaluation: a number does not fit the element type: (128)");
  CHECK_THROWS_WITH(bytes + UINT64_MAX, "ValueError: the number 18446744073709551615 does not fit uint8_t");
}

TEST_CASE("rank 0") {
  const Tensor<float> s = 4.0F;
  CHECK_EQ((sqrt(s) + s * 2).item(), 10);
  CHECK_EQ(where(s > 3, relu(-s), s).item(), 0);
  CHECK_EQ(cast<int>(s).item(), 4);
}
