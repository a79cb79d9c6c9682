// `attention`, and the fusion of two products that it relies on, against a plain loop.
#include "support/harness.hpp"

using namespace weft;
using namespace test;
using reference::infinity;

namespace {

constexpr auto H = sym<"H">;
constexpr auto G = sym<"G">;
constexpr auto L = sym<"L">;
constexpr auto S = sym<"S">;

/// Changes the scaled score of a head, a query and a key.
using Adjust = std::function<double(double score, index_t head, index_t query, index_t key)>;

/// Heads, queries and keys are the last three axes.
Array attend(const Array& q, const Array& k, const Array& v, double scale, const Adjust& adjust) {
  const auto back = [](const Array& x, int axis) { return axis > x.rank() ? 1 : *(x.shape.end() - axis); };
  const index_t heads = back(q, 3), queries = back(q, 2), depth = back(q, 1), keys = back(k, 2), width = back(v, 1);
  Array result{reference::with_extent(q.shape, q.rank() - 1, width), {}};
  for (index_t row = 0; row < reference::count({q.shape.begin(), q.shape.end() - 1}); ++row) {
    const index_t head = row / queries, first = head / (heads / back(k, 3)) * keys;
    Values weights(static_cast<std::size_t>(keys)), sums(static_cast<std::size_t>(width));
    double total = 0, *weight = weights.data(), *sum = sums.data();
    const double* query = q.values.data() + row * depth;
    for (index_t key = 0; key < keys; ++key) {
      const double* from = k.values.data() + (first + key) * depth;
      for (index_t i = 0; i < depth; ++i) weight[key] += query[i] * from[i];
      total += weight[key] = std::exp(adjust(weight[key] * scale, head, row % queries, key));
      from = v.values.data() + (first + key) * width;
      for (index_t i = 0; i < width; ++i) sum[i] += weight[key] * from[i];
    }
    for (const double each : sums) result.values.push_back(total == 0 ? 0 : each / total);
  }
  return result;
}

template <class Type, std::integral... Extents>
Type drawn(unsigned seed, Extents... extents) {
  Type x(extents...);
  std::mt19937 random(seed);
  using T = typename Type::element_type;
  for (index_t i = 0; i < x.size(); ++i) {
    const float value = std::uniform_real_distribution<float>(-2, 2)(random);
    x.data()[i] = std::same_as<T, bool> ? T(value > -1) : T(value);
  }
  return x;
}

/// Computes twice, since a small result takes another route once its destination has the right size.
template <class Expression>
void agrees(const Expression& expression, const Array& expected) {
  typename decltype(eval(expression))::template rebind<Tensor> result;
  for (int turn = 0; turn < 2; ++turn) {
    result = expression;
    const DType dtype = result.static_type.dtype;
    CHECK_EQ(difference(read(result), expected, dtype, {.ulps = detail::is_half(dtype) ? 1. : 16., .scale = 1}), "");
  }
}

double unchanged(double score, index_t /*head*/, index_t /*query*/, index_t /*key*/) { return score; }

struct Case {
  index_t heads, groups, queries, keys, depth;
};
const Case cases[] = {{2, 2, 1, 1, 1},   {4, 2, 5, 7, 3}, {3, 1, 1, 70, 16}, {2, 2, 130, 131, 20}, {2, 1, 117, 40, 8},
                      {9, 3, 50, 99, 4}, {2, 2, 3, 0, 4}, {2, 1, 0, 3, 4},   {0, 1, 3, 3, 4},      {1, 1, 2, 3, 0}};

}  // namespace

TEST_CASE("attention with grouped heads, masks and causal") {
  for (const Case& each : cases) {
    const index_t queries = each.queries, keys = each.keys;
    INFO(test::text_of({each.heads, each.groups, queries, keys, each.depth}));
    const auto q = drawn<Tensor<float, 2, H, L, K>>(1, each.heads, queries, each.depth);
    const auto k = drawn<Tensor<float, 2, G, S, K>>(2, each.groups, keys, each.depth);
    const auto v = drawn<Tensor<float, 2, G, S, 19>>(3, each.groups, keys);
    const auto allowed = drawn<Tensor<bool, 2, 1, 1, S>>(4, keys);
    auto bias = drawn<Tensor<float, H, L, S>>(5, each.heads, queries, keys);
    if (bias.size() > 0) std::fill_n(bias.data(), keys, -std::numeric_limits<float>::infinity());
    const auto expected = [&](double scale, const Adjust& adjust) {
      return attend(read(q), read(k), read(v), scale, adjust);
    };

    const auto biased = attention(q, k, v, bias, score_scale(0.3));
    static_assert(typed<decltype(biased), float, 2, H, L, 19> && kernel_count<decltype(biased)> == 1);
    agrees(biased, expected(0.3, [&](double score, index_t head, index_t query, index_t key) {
             return score + bias(head % each.heads, query, key);
           }));

    const auto masked = attention(q, k, v, allowed, causal);
    static_assert(kernel_count<decltype(masked)> == 1);
    CHECK(explain(masked).find("up to the diagonal") != std::string::npos);
    agrees(masked, expected(1 / std::sqrt(std::max(static_cast<double>(each.depth), 1.)),
                            [&](double score, index_t head, index_t query, index_t key) {
                              const bool sees = allowed(head / each.heads, 0, 0, key) && key - keys <= query - queries;
                              return sees ? score : -infinity;
                            }));
  }
}

TEST_CASE("attention on one head, on dyn and on bf16") {
  const auto x = drawn<Tensor<float, 6, 4>>(1);
  agrees(attention(x, x, x), attend(read(x), read(x), read(x), 0.5, unchanged));

  using Halves = Tensor<bf16, dyn, dyn, dyn>;
  const auto q = drawn<Halves>(1, 4, 60, 16), k = drawn<Halves>(2, 2, 75, 16);
  agrees(attention(q, k, k, causal),
         attend(read(q), read(k), read(k), 0.25, [](double score, index_t, index_t query, index_t key) {
           return key <= query + 15 ? score : -infinity;
         }));
  const auto refuse = [](const Halves& a, const Halves& b, const Halves& c) {
    return eval(attention(a, b, c, causal));
  };
  CHECK_THROWS_WITH_AS(refuse(Halves(3, 1, 16), k, k), doctest::Contains("heads do not divide"), ShapeError);
  CHECK_THROWS_WITH_AS(refuse(q, k, Halves(2, 74, 16)), doctest::Contains("one value for each key"), ShapeError);
  CHECK_THROWS_WITH_AS(refuse(Halves(4, 1, 15), k, k), doctest::Contains("differ in length"), ShapeError);
}

namespace {

constexpr auto capped_scores = fn([](auto q, auto k) {
  const auto scores = tanh(matmul(q, transpose(k, axes<0, 2, 1>)));
  const auto at = arange(q.dim(1_c));
  return where(at > expand_dims(at, axis<1>) + 2_c, -infinity, scores);
});
constexpr auto capped = fn([](auto q, auto k) { return matmul(softmax(capped_scores(q, k)), k); });

}  // namespace

TEST_CASE("a user's own attention is one kernel, and skips only what has no effect") {
  const auto q = drawn<Tensor<float, 3, L, 8>>(1, 150), k = drawn<Tensor<float, 3, L, 8>>(2, 150);
  const Array expected = attend(read(q), read(k), read(k), 1, [](double score, index_t, index_t query, index_t key) {
    return key > query + 2 ? -infinity : std::tanh(score);
  });
  static_assert(kernel_count<decltype(capped(q, k))> == 1);
  CHECK(explain(capped(q, k)).find("up to the diagonal") != std::string::npos);
  agrees(capped(q, k), expected);

  // Here the masked scores have a weight of 1.
  constexpr auto leaky = fn([](auto a, auto b) { return matmul(exp(capped_scores(a, b)) + 1, b); });
  static_assert(kernel_count<decltype(leaky(q, k))> == 1);
  CHECK(explain(leaky(q, k)).find("up to the diagonal") == std::string::npos);

  // And here they are a result, in a program that its branch cuts into blocks.
  constexpr auto shown = fn([](auto a, auto b, auto flag) {
    const auto weights = softmax(capped_scores(a, b));
    const auto mixed = matmul(weights, b);
    return std::tuple{if_else(flag > 0, [](auto x) { return x; }, [](auto x) { return -x; }, mixed), weights};
  });
  Tensor<float, 3, L, L> weights = full(7.F, 3_c, q.dim(1_c), q.dim(1_c));
  Tensor<float, 3, L, 8> mixed;
  assign(std::tie(mixed, weights), shown(q, k, 1));
  CHECK_EQ(difference(read(mixed), expected, DType::float32, {.ulps = 16, .scale = 1}), "");
  CHECK_EQ(weights(2, 0, 149), 0);
}

TEST_CASE("a long program is not cut between the two products") {
  constexpr auto deep = fn([](auto x) {
    for (int i = 0; i < 24; ++i) x = x + matmul(softmax(matmul(x, transpose(x, axes<0, 2, 1>))), x);
    return x;
  });
  Tensor<float, 3, L, 8> x(1);
  x = 1;
  static_assert(kernel_count<decltype(deep(x))> == 24);
  CHECK_EQ(eval(deep(x))(2, 0, 7), 1 << 24);
}
