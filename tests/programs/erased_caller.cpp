// Calls models that another file compiled.
#include <doctest/doctest.h>

#include <vector>

#include "erased.hpp"

#ifdef EIGEN_WORLD_VERSION
#error "the light header must not bring in the compiler or Eigen"
#endif

using namespace weft;
using namespace erased;

namespace {
using Values = std::vector<float>;
Values values(const Column& x) { return {x.data(), x.data() + x.size()}; }
int twice(int x) { return 2 * x; }
}  // namespace

TEST_CASE("an erased fn gives evaluated results") {
  Tensor<float, N, 2> x{{1, 2}, {5, 3}};
  const Column sums = scaled_sums()(x, 10);
  const auto [low, high] = extremes()(x);
  x(0, 0) = 100;
  CHECK(values(sums) == Values{30, 80});
  CHECK(values(low) == Values{1, 3});
  CHECK(values(high) == Values{2, 5});
  CHECK(values(widened()({low, high}).high) == Values{3, 6});
}

TEST_CASE("a copy outlives the original, and errors pass through") {
  auto original = weighted({10, 1});
  const auto copy = original;
  original = {};
  CHECK(values(copy({{1, 2}, {3, 4}})) == Values{12, 34});
  CHECK_THROWS_AS(copy({{1, 2, 3}}), ShapeError);
}

TEST_CASE("calling an empty Function is a ValueError") {
  using Plain = Function<int(int)>;
  CHECK(Plain(twice)(4) == 8);
  for (const Plain& empty : {Plain(), Plain(static_cast<int (*)(int)>(nullptr)), Plain(Function<int(long)>())}) {
    CHECK(!empty);
    CHECK_THROWS_WITH_AS(empty(1), "ValueError: this Function is empty", ValueError);
  }
  static_assert(!std::constructible_from<Function<Column(int)>, Plain>);
  static_assert(!std::constructible_from<Function<int(Rows)>, Plain>);
}
