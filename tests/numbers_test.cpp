// Functions of plain numbers in constant evaluation, against <cmath>.
#include "support/harness.hpp"

using namespace weft;
using namespace test;

namespace {

constexpr double inputs[] = {0,     1e-300, 1e-9, 0.3, 0.5, 1, 1.5, 2, 2.5, 5.9, 64, 700, 709.782, 1.5707963267948966,
                             -1e-9, -0.7,   -2.5, -30};

template <class Function>
void compare(Function, double (*reference)(double)) {
  constexpr auto results = [] {
    std::array<double, std::size(inputs)> all{};
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = Function{}(inputs[i]);
    return all;
  }();
  for (std::size_t i = 0; i < results.size(); ++i) {
    const double expected = reference(inputs[i]), got = results[i];
    INFO(inputs[i], " gives ", got);
    CHECK((got == expected || (std::isnan(got) && std::isnan(expected)) ||
           std::abs(got - expected) <= 4.5e-16 * std::abs(expected)));
  }
}

}  // namespace

#define COMPARE(own, reference) compare([](double x) { return own; }, [](double x) { return reference; })

TEST_CASE("they are within two units in the last place") {
  COMPARE(weft::sqrt(x), std::sqrt(x));
  COMPARE(weft::rsqrt(x), 1 / std::sqrt(x));
  COMPARE(weft::exp(x), std::exp(x));
  COMPARE(weft::expm1(x), std::expm1(x));
  COMPARE(weft::log(x), std::log(x));
  COMPARE(weft::log1p(x), std::log1p(x));
  COMPARE(weft::sin(x), std::sin(x));
  COMPARE(weft::cos(x), std::cos(x));
  COMPARE(weft::tanh(x), std::tanh(x));
  COMPARE(weft::erf(x), std::erf(x));
  COMPARE(weft::floor(x), std::floor(x));
  COMPARE(weft::ceil(x), std::ceil(x));
  COMPARE(weft::round(x), std::nearbyint(x));
  COMPARE(weft::pow(x, 3), std::pow(x, 3));
  COMPARE(weft::pow(2, x), std::pow(2, x));
}

TEST_CASE("in a body, and beside <cmath>") {
  constexpr auto scaled = fn([](auto x) { return x / sqrt(x.dim(0_c)) * weft::pow(2, 3); });
  CHECK_ELEMENTS(scaled(Tensor<float, 4>{1, 2, 3, 4}), 4, 8, 12, 16);
  using std::sqrt;
  using weft::sqrt;
  static_assert(std::same_as<decltype(sqrt(2.0F)), float> && std::same_as<decltype(sqrt(2)), double>);
}
