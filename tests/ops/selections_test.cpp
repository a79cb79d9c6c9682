// Ops whose extents depend on data, against plain loops and NumPy's documented examples.
#include <algorithm>
#include <limits>
#include <random>
#include <set>
#include <vector>

#include "support/allocations.hpp"
#include "support/harness.hpp"

using namespace weft;

namespace {

constexpr auto N = sym<"N">;
constexpr auto M = sym<"M">;
using Mask = Tensor<bool, dyn>;

template <class T, Dim... D>
std::vector<T> elements(const Tensor<T, D...>& x) {
  return {x.data(), x.data() + x.size()};
}

Mask random_mask(index_t length, unsigned percent, std::mt19937& random) {
  Mask mask(length);
  for (index_t i = 0; i < length; ++i) mask(i) = random() % 100 < percent;
  return mask;
}

}  // namespace

TEST_CASE_TEMPLATE("compress keeps what the mask selects", T, float, std::uint8_t) {
  std::mt19937 random(4);
  for (const index_t length : {0, 1, 15, 16, 17, 64, 1000}) {
    for (const unsigned percent : {0U, 1U, 50U, 100U}) {
      const Mask mask = random_mask(length, percent, random);
      Tensor<T, dyn> x(length);
      std::vector<T> expected;
      for (index_t i = 0; i < length; ++i) {
        x(i) = static_cast<T>(random() % 251);
        if (mask(i)) expected.push_back(x(i));
      }
      CHECK(elements(eval(compress(x, mask))) == expected);
    }
  }
}

TEST_CASE("compress along an axis, flattened, and with a mask of the same shape") {
  const Tensor<int, N, 2> a{{1, 2}, {3, 4}, {5, 6}};
  const auto rows = [&](const Mask& mask) { return eval(compress(a, mask, axis<0>)); };
  static_assert(test::typed<decltype(rows({})), int, dyn, 2>);
  CHECK_ELEMENTS(rows({false, true, true}), 3, 4, 5, 6);
  CHECK_ELEMENTS(rows({false, true}), 3, 4);
  CHECK_ELEMENTS(rows({true, false, false, false}), 1, 2);
  CHECK_SHAPE(rows({false, false, false}), 0, 2);
  CHECK_THROWS_AS(rows({false, false, false, true}), IndexError);
  CHECK_THROWS_AS(rows({true, true, true, true}), IndexError);

  const Tensor columns = compress(a, Mask{false, true}, axis<-1>);
  static_assert(test::typed<decltype(columns), int, N, dyn>);
  CHECK_SHAPE(columns, 3, 1);
  CHECK_ELEMENTS(columns, 2, 4, 6);
  CHECK_ELEMENTS(eval(compress(a, Mask{false, true, false, false, true})), 2, 5);

  const auto whole = [&](const Tensor<bool, dyn, dyn>& mask) { return eval(compress(a, mask)); };
  CHECK_ELEMENTS(whole({{true, false}, {false, true}, {true, false}}), 1, 4, 5);
  CHECK_THROWS_AS(whole(Tensor<bool, dyn, dyn>(2, 3)), ShapeError);
}

TEST_CASE("compress may overwrite its operand, and a failure leaves the destination alone") {
  Tensor<float, dyn> x{1, -2, 3, -4};
  x = compress(x, x > 0);
  CHECK_ELEMENTS(x, 1, 3);
  Tensor<float, dyn> kept{7};
  CHECK_THROWS_AS((kept = compress(x, Mask{true, false, true})), IndexError);
  CHECK_ELEMENTS(kept, 7);
}

TEST_CASE("nonzero") {
  using Cube = Tensor<float, dyn, dyn, dyn>;
  const auto positions = [](const Cube& x) { return eval(nonzero(x)); };
  static_assert(test::typed<decltype(positions({})), std::int64_t, 3, dyn>);
  CHECK_ELEMENTS(positions({{{3, 0, -0.0F}, {0, std::nanf(""), 0}, {5, 6, 0}}}), 0, 0, 0, 0, 0, 1, 2, 2, 0, 1, 0, 1);

  std::mt19937 random(5);
  for (const index_t length : {0, 1, 7, 40, 300}) {
    for (const unsigned percent : {0U, 2U, 50U, 100U}) {
      const Mask flat = random_mask(6 * length, percent, random);
      std::vector<index_t> expected;
      for (int at = 0; at < 3; ++at) {
        for (index_t i = 0; i < flat.size(); ++i) {
          if (flat(i)) expected.push_back(at == 0 ? i / length / 3 : at == 1 ? i / length % 3 : i % length);
        }
      }
      Cube x(2, 3, length);
      std::copy_n(flat.data(), flat.size(), x.data());
      const Tensor found = positions(x);
      CHECK(found.extent(0) == 3);
      CHECK(elements(found) == expected);
    }
  }
}

TEST_CASE("unique, in a session that allocates nothing") {
  constexpr float nan = std::numeric_limits<float>::quiet_NaN(), inf = std::numeric_limits<float>::infinity();
  Tensor<float, dyn, dyn> x(30, 40);
  Tensor<float, dyn> y(x.size());
  auto session = fn([](auto v) { return unique(v); }).reserve(x);
  const auto distinct = [&](const Tensor<float, dyn, dyn>& input) {
    CHECK(test::allocations_of([&] { y = session(input); }).count == 0);
    return y;
  };
  CHECK_ELEMENTS(distinct({{nan, 2, 0, inf}, {-0.0F, -nan, 2, -1}}), -1, 0, 2, inf, nan);
  CHECK_ELEMENTS(distinct({{nan, nan}}), nan);
  CHECK_SHAPE(distinct(Tensor<float, dyn, dyn>(0, 3)), 0);

  std::mt19937 random(6);
  for (index_t i = 0; i < x.size(); ++i) x.data()[i] = static_cast<float>(random() % 500) - 250;
  const std::set<float> expected(x.data(), x.data() + x.size());
  CHECK(elements(distinct(x)) == std::vector<float>(expected.begin(), expected.end()));
}

TEST_CASE("selections inside an expression and a fn") {
  const Tensor<float, N> x{1, -2, 3, -4, 5};
  CHECK(sum(compress(x * 2, x > 0) + 1).item() == 21);
  CHECK(compress(x, x > 0).extent(0) == 3);

  static constexpr auto paired = fn([](auto v) {
    const auto positive = match_cast<M>(compress(v, v > 0));
    return positive * match_cast<M>(compress(v, v < 0));
  });
  static_assert(test::typed<decltype(paired(x)), float, M>);
  CHECK_ELEMENTS(eval(paired(Tensor<float, N>{1, -2, 3, -4})), -2, -12);
  CHECK_SHAPE(eval(paired(Tensor<float, N>(0))), 0);
  CHECK_THROWS_AS(eval(paired(x)), ShapeError);
}
