// The ways in which a kernel is cut up at run time: tiles, staged strides, folded rows, partial totals and threads.
#include <doctest/doctest.h>
#include <omp.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <span>
#include <vector>
#include <weft/weft.hpp>

using namespace weft;

namespace {

constexpr auto A = sym<"A">;
constexpr auto B = sym<"B">;
constexpr auto C = sym<"C">;

using Shape = std::array<index_t, 3>;
using Cube = StridedView<float, A, B, C>;

/// Small whole numbers, whose sums are exact, laid out in a random order of axes with gaps and reversals.
struct Scattered {
  std::vector<float> memory;
  Shape strides{};
  index_t first = 0;

  Scattered(const Shape& shape, std::mt19937& random) {
    std::array<std::size_t, 3> order{2, 1, 0};
    const bool plain = random() % 2 == 0;
    if (!plain) std::ranges::shuffle(order, random);
    index_t size = !plain && random() % 4 == 0 ? 2 : 1;
    for (const std::size_t at : order) {
      strides[at] = !plain && random() % 4 == 0 ? -size : size;
      if (strides[at] < 0) first += size * (shape[at] - 1);
      size *= shape[at] + (!plain && random() % 3 == 0 ? 1 : 0);
    }
    memory.resize(static_cast<std::size_t>(size));
    for (float& element : memory) element = static_cast<float>(random() % 201) - 100;
  }
  Cube view(const Shape& shape) { return {memory.data() + first, shape, strides}; }
};

void for_each_index(const Shape& shape, const auto& visit) {
  for (index_t i = 0; i < shape[0]; ++i) {
    for (index_t j = 0; j < shape[1]; ++j) {
      for (index_t k = 0; k < shape[2]; ++k) visit(i, j, k);
    }
  }
}

void for_random_shapes(int count, const auto& check) {
  constexpr index_t extents[] = {1, 2, 3, 7, 16, 24, 33, 65, 130, 700, 2500, 20011};
  std::mt19937 random(5);
  while (count > 0) {
    const Shape shape{extents[random() % 12], extents[random() % 12], extents[random() % 12]};
    if (shape[0] * shape[1] * shape[2] > 130'000) continue;
    CAPTURE(shape[0]);
    CAPTURE(shape[1]);
    CAPTURE(shape[2]);
    check(shape, random);
    --count;
  }
}

template <index_t... Axes>
void check_reductions(const Cube& x) {
  static constexpr auto both =
      fn([](auto v) { return std::tuple{sum(v, axes<Axes...>, keepdims), min(v, axes<Axes...>, keepdims)}; });
  const auto [sums, minima] = eval(both(x));
  Tensor<double, dyn, dyn, dyn> totals(sums.extent(0), sums.extent(1), sums.extent(2)), lowest = totals;
  std::fill_n(lowest.data(), lowest.size(), 1000);
  for_each_index(x.shape(), [&](index_t i, index_t j, index_t k) {
    const index_t at =
        ((((Axes == 0) || ...) ? 0 : i) * sums.extent(1) + (((Axes == 1) || ...) ? 0 : j)) * sums.extent(2) +
        (((Axes == 2) || ...) ? 0 : k);
    totals.data()[at] += x(i, j, k);
    lowest.data()[at] = std::min<double>(lowest.data()[at], x(i, j, k));
  });
  CHECK(std::equal(totals.data(), totals.data() + totals.size(), sums.data()));
  CHECK(std::equal(lowest.data(), lowest.data() + lowest.size(), minima.data()));
}

void check_same_bits_on_any_threads(const auto& expression) {
  const int before = omp_get_max_threads();
  omp_set_num_threads(1);
  const Tensor alone = expression;
  for (const int threads : {2, 5}) {
    omp_set_num_threads(threads);
    const Tensor together = expression;
    CHECK(std::memcmp(alone.data(), together.data(), static_cast<std::size_t>(alone.size()) * sizeof(*alone.data())) ==
          0);
  }
  omp_set_num_threads(before);
}

}  // namespace

TEST_CASE("a pointwise stage on any strides writes each element, and nothing between them") {
  for_random_shapes(60, [](const Shape& shape, std::mt19937& random) {
    Scattered first(shape, random), second(shape, random), result(shape, random), expected = result;
    const Cube x = first.view(shape), y = second.view(shape), wanted = expected.view(shape);
    result.view(shape) = x * slice(y, 0, 0) + slice(y, range(), range(0_c, 1_c));
    for_each_index(shape,
                   [&](index_t i, index_t j, index_t k) { wanted(i, j, k) = x(i, j, k) * y(0, 0, k) + y(i, 0, k); });
    CHECK(result.memory == expected.memory);
  });
}

TEST_CASE("a result that is written past the caches, at any alignment, with and without gaps") {
  constexpr index_t most = 3'000'000;
  std::vector<float> source(most);
  Tensor<float, dyn> room(2 * most);
  const std::span memory(room.data(), 2 * most);
  std::iota(source.begin(), source.end(), 0.0F);
  for (const auto [length, gap] : {std::array<index_t, 2>{3, 0}, {160, 16}, {1100, 5}, {most / 2, 1}}) {
    CAPTURE(length);
    const Shape shape{2, most / 2 / length, length}, strides{shape[1] * (length + gap) + gap, length + gap, 1};
    const Cube x(source.data(), shape, {most / 2, length, 1}), y(source.data(), shape, {1, 0, 1});
    std::ranges::fill(memory, -1.0F);
    const Cube result(memory.data() + gap, shape, strides);
    result = x * slice(y, 0, 0) + slice(y, range(), range(0_c, 1_c));
    index_t faults = 0;
    for (index_t i = 0; i < 2; ++i) {
      for (index_t j = 0; j < shape[1]; ++j) {
        const float *given = &x(i, j, 0), *found = &result(i, j, 0);
        for (index_t k = 0; k < length; ++k) {
          const double exact = double{given[k]} * static_cast<double>(k) + static_cast<double>(i + k);
          faults += std::abs(found[k] - exact) <= exact * 0x1p-23 ? 0 : 1;
        }
      }
    }
    CHECK_EQ(faults, 0);
    CHECK_EQ(std::ranges::count(memory, -1.0F), 2 * most - result.size());
  }
}

TEST_CASE("so are the pieces of a large join") {
  constexpr index_t rows = 1300, length = 1101;
  Tensor<std::int32_t, A, B> x(rows, length);
  std::iota(x.data(), x.data() + x.size(), 0);
  const Tensor both = concat(x, -x, axis<1>);
  index_t faults = 0;
  for (index_t at = 0; at < both.size(); ++at)
    faults += both.data()[at] == (at / (2 * length) * length + at % length) * (at / length % 2 == 0 ? 1 : -1) ? 0 : 1;
  CHECK_EQ(faults, 0);
}

TEST_CASE("reductions on any strides and axes") {
  for_random_shapes(40, [](const Shape& shape, std::mt19937& random) {
    Scattered data(shape, random);
    const Cube x = data.view(shape);
    check_reductions<1>(x);
    check_reductions<2>(x);
    check_reductions<0, 1>(x);
    check_reductions<0, 2>(x);

    const Tensor down = argmax(x, axis<1>);
    const Tensor along = argmax(x, axis<2>);
    bool first_of_largest = true;
    for_each_index(shape, [&](index_t i, index_t j, index_t k) {
      const float element = x(i, j, k), best_down = x(i, down(i, k), k), best_along = x(i, j, along(i, j));
      first_of_largest = first_of_largest && (j < down(i, k) ? element < best_down : element <= best_down) &&
                         (k < along(i, j) ? element < best_along : element <= best_along);
    });
    CHECK(first_of_largest);
  });
}

TEST_CASE("a stencil whose rows share values, on any strides") {
  for_random_shapes(80, [](const Shape& inner, std::mt19937& random) {
    const Shape outer{inner[0], inner[1] + 2, inner[2] + 1};
    Scattered source(outer, random), weights(inner, random);
    const Cube x = source.view(outer), w = weights.view(inner);
    static constexpr auto stencil = fn([](auto v, auto scale) {
      const auto across =
          slice(v, range(), range(), range(0_c, -1_c)) * 3 - slice(v, range(), range(), range(1_c, none));
      const auto rows = [&](auto first, auto last) { return slice(across, range(), range(first, last)); };
      return rows(0_c, -2_c) * 2 + rows(1_c, -1_c) * scale - rows(2_c, none);
    });
    const Tensor y =
        stencil(x, match_cast<A, B - 2, C - 1>(StridedView<float, dyn, dyn, dyn>(&w(0, 0, 0), inner, weights.strides)));
    int faults = 0;
    for_each_index(inner, [&](index_t i, index_t j, index_t k) {
      const auto across = [&](index_t row) { return x(i, row, k) * 3 - x(i, row, k + 1); };
      faults += y(i, j, k) != across(j) * 2 + across(j + 1) * w(i, j, k) - across(j + 2);
    });
    CHECK(faults == 0);
  });
}

TEST_CASE("many short rows: the first of equal elements wins, and NaN beats all") {
  std::mt19937 random(3);
  for (index_t length = 1; length <= 70; ++length) {
    Tensor<float, A, 1, C> x(1500 + length, length);
    for (index_t i = 0; i < x.size(); ++i) x.data()[i] = random() % 97 == 0 ? NAN : -static_cast<float>(random() % 4);
    const Cube rows(x.data(), x.shape(), {length, length, 1});
    const Tensor at = argmax(rows, axis<2>);
    const Tensor largest = max(rows, axis<2>);
    int faults = 0;
    for (index_t row = 0; row < x.extent(0); ++row) {
      const float* first = &x(row, 0, 0);
      const float* best =
          std::max_element(first, first + length, [](float a, float b) { return !std::isnan(a) && !(a >= b); });
      faults +=
          at(row, 0) != best - first || !(std::isnan(*best) ? std::isnan(largest(row, 0)) : largest(row, 0) == *best);
    }
    CAPTURE(length);
    CHECK(faults == 0);
  }
}

TEST_CASE("operands that are all column-major") {
  const Shape shape{37, 3, 130}, strides{1, 37, 111};
  std::vector<float> in(std::size_t{37} * 3 * 130), out(in.size());
  std::iota(in.begin(), in.end(), 0.0F);
  const Cube x(in.data(), shape, strides);
  Cube(out.data(), shape, strides) = x * 2 + 1;
  CHECK(std::ranges::equal(in, out, [](float a, float b) { return a * 2 + 1 == b; }));
  CHECK(sum(x).item() == doctest::Approx(std::accumulate(in.begin(), in.end(), 0.0)).epsilon(1e-6));
}

TEST_CASE("short rows of many strided and repeated operands stay within their staging buffer") {
  const int before = omp_get_max_threads();
  omp_set_num_threads(3);  // what ran over would land in the next thread's memory
  for (const index_t length : {15, 31}) {
    const index_t rows = 4000;
    std::vector<double> memory(static_cast<std::size_t>(rows * length + 8));
    std::iota(memory.begin(), memory.end(), 0);
    const auto x = [&](index_t first) {
      return StridedView<double, A, B>(memory.data() + first, {rows, length}, {1, rows});
    };
    const auto r = [&](index_t first) { return View<double, B>(memory.data() + first, length); };
    const Tensor y = x(0) + x(1) + x(2) + r(0) + r(1) + r(2) + r(3) + r(4) + r(5);
    index_t wrong = 0;
    for_each_index({1, rows, length}, [&](index_t, index_t i, index_t j) {
      wrong += y(i, j) != static_cast<double>(3 * (i + j * rows) + 6 * j + 18);
    });
    CHECK(wrong == 0);
  }
  omp_set_num_threads(before);
}

TEST_CASE("reducing an empty axis between two long ones") {
  const Tensor total = sum(Tensor<float, dyn, dyn, dyn>(100, 0, 100), axis<1>);
  CHECK(std::count(total.data(), total.data() + total.size(), 0) == 10'000);
}

TEST_CASE("nearest centroid, in both of its forms") {
  for_random_shapes(30, [](const Shape& shape, std::mt19937& random) {
    Tensor<float, A, C> points(shape[0], shape[2]);
    Tensor<float, B, C> centroids(shape[1], shape[2]);
    std::generate_n(points.data(), points.size(), [&] { return static_cast<float>(random() % 9); });
    std::generate_n(centroids.data(), centroids.size(), [&] { return static_cast<float>(random() % 9); });
    const Tensor closest = argmin(sum(square(expand_dims(points, axis<1>) - centroids), axis<2>), axis<1>);
    Tensor<double, A, B> distances(shape[0], shape[1]);
    for_each_index(shape, [&](index_t i, index_t j, index_t k) {
      distances(i, j) += std::pow(points(i, k) - centroids(j, k), 2);
    });
    index_t wrong = 0;
    for (index_t i = 0; i < shape[0]; ++i)
      wrong += std::min_element(&distances(i, 0), &distances(i, 0) + shape[1]) - &distances(i, 0) != closest(i) ? 1 : 0;
    CHECK(wrong == 0);
  });
}

TEST_CASE("batches of tiny products, whose loops may continue one another or not") {
  for (const auto [outer, inner, shared] : {std::array<index_t, 3>{700, 3, 700}, {5, 37, 1}, {300, 101, 1}}) {
    Tensor<float, A, B, dyn, dyn> x(outer, inner, 2, 3);
    Tensor<float, dyn, B, dyn, dyn> y(shared, inner, 3, 4);
    for (index_t at = 0; at < x.size(); ++at) x.data()[at] = static_cast<float>(at % 19);
    for (index_t at = 0; at < y.size(); ++at) y.data()[at] = static_cast<float>(at % 23);
    const Tensor products = matmul(x, y);
    index_t faults = 0;
    for (index_t at = 0; at < products.size(); ++at) {
      const float *row = x.data() + at / 4 * 3, *column = y.data() + at / 8 % (shared * inner) * 12 + at % 4;
      faults += products.data()[at] == row[0] * column[0] + row[1] * column[4] + row[2] * column[8] ? 0 : 1;
    }
    CHECK_EQ(faults, 0);
  }
}

TEST_CASE("results have the same bits on any number of threads") {
  for (const auto [rows, columns] : {std::array<index_t, 2>{3, 60'001}, {9'001, 23}, {401, 397}}) {
    const Tensor<float, A, B> x = random_normal(1, rows, columns);
    const Tensor<float, C, B> w = random_normal(2, 17, columns);
    check_same_bits_on_any_threads(sum(cast<double>(x) / 3));
    check_same_bits_on_any_threads(var(x, axis<0>));
    check_same_bits_on_any_threads(softmax(x));
    check_same_bits_on_any_threads(softmax(dense(x, w)));
  }
}

TEST_CASE("float sums of tens of millions of terms are right to 1e-6, along any axis") {
  constexpr index_t repeats = 5'003, period = 4'099;
  Tensor<float, B, 3> block(period);
  std::mt19937 random(1);
  std::array<double, 3> totals{};
  for (index_t i = 0; i < block.size(); ++i)
    totals[static_cast<std::size_t>(i % 3)] += block.data()[i] =
        i % 3 == 0 ? 0.1F : std::generate_canonical<float, 24>(random);
  const Tensor columns = sum(broadcast_to(block, repeats, B, 3_c), axes<0, 1>);
  for (const index_t column : {0, 1, 2})
    CHECK(std::abs(columns(column) / (totals[static_cast<std::size_t>(column)] * repeats) - 1) < 1e-6);
  CHECK(std::abs(sum(full<float>(0.1F, repeats * period)).item() / (double{0.1F} * repeats * period) - 1) < 1e-6);
}

TEST_CASE("the variance of data with a large mean, or with a step at the start, is right to 1e-6") {
  constexpr index_t count = 200'000;
  for (const float step : {0.0F, 1000.0F}) {
    Tensor<float, A, 1> x = random_normal(3, count, 1_c) + 1e6F;
    for (index_t i = 0; i < count / 8; ++i) x(i, 0) += step;
    const double centre = std::accumulate(x.data(), x.data() + count, 0.0) / count;
    const double spread = std::accumulate(x.data(), x.data() + count, 0.0,
                                          [&](double total, float v) { return total + (v - centre) * (v - centre); }) /
                          count;
    CHECK(std::abs(var(x, axis<0>).item() / spread - 1) < 1e-6);
    CHECK(std::abs(var(transpose(x), axis<1>).item() / spread - 1) < 1e-6);
  }
}

TEST_CASE("a stage that stores its result and then prefetches for the next tile") {
  const Tensor<float, A, B> x{{1, 2, 6}, {5, 5, 2}};
  const Tensor cubes = pow(x - mean(x, axis<1>, keepdims), 3);
  const float expected[] = {-8, -1, 27, 1, 1, -8};
  CHECK(std::equal(expected, expected + 6, cubes.data()));
}

TEST_CASE("one product is never rounded in two ways") {
  static constexpr auto centred = fn([](auto x, auto scale) { return max(x * scale + -max(x * scale)); });
  const Tensor<float, A> x = random_uniform(4, 1000);
  CHECK(centred(x, 1.2345678e12).item() == 0);
}

TEST_CASE("a division stays one wherever a reciprocal would change the result") {
  const Tensor<float, A, 2> x{{41, 0}, {3e-42F, 1e-42F}, {2e38F, 1e38F}};
  const Tensor shares = x / sum(x, axis<1>, keepdims), scaled = x / max(x, axis<1>, keepdims);
  const Tensor unshifted = exp(x * 0 - 95) / sum(exp(x * 0 - 95), axis<1>, keepdims);
  for (const index_t row : {0, 1, 2}) {
    CHECK(shares(row, 0) == x(row, 0) / (x(row, 0) + x(row, 1)));
    CHECK(scaled(row, 0) == 1);
    CHECK(unshifted(row, 0) == 0.5F);
  }
}

TEST_CASE("a function of 150 ops builds under the compilers' default limits") {
  constexpr int rounds = 30;
  static constexpr auto iterate = fn([](auto x) {
    for (int i = 0; i < rounds; ++i) x = tanh(x - mean(x, axis<1>, keepdims)) * 2 + i;
    return x;
  });
  Tensor<double, A, 3> expected{{1, 2, 4}, {-3, 0, 0.5}};
  const Tensor result = iterate(expected);
  for (const index_t row : {0, 1}) {
    for (int i = 0; i < rounds; ++i) {
      const double centre = (expected(row, 0) + expected(row, 1) + expected(row, 2)) / 3;
      for (const index_t column : {0, 1, 2}) expected(row, column) = std::tanh(expected(row, column) - centre) * 2 + i;
    }
    for (const index_t column : {0, 1, 2}) CHECK(std::abs(result(row, column) - expected(row, column)) < 1e-12);
  }
}

// Emulated or unoptimised, two billion elements take minutes.
#if defined(__OPTIMIZE__) && defined(__x86_64__)
TEST_CASE("more than 2^31 elements") {
  constexpr index_t count = (index_t{1} << 31) + 1001;
  Tensor<std::uint8_t, A> x = full<std::uint8_t>(1, count);
  x(count - 3) = 9;
  x += 1;
  CHECK(sum(x).item() == 2 * count + 8);
  CHECK(argmax(x).item() == count - 3);
  CHECK(take(x, constant<index_t>({count - 3})).item() == 10);
}
#endif
