// Bounds on a program's sizes, against running its size program on every input in the range.
#include <doctest/doctest.h>

#include <algorithm>
#include <random>
#include <vector>
#include <weft/weft.hpp>

using namespace weft;
using namespace weft::detail;

namespace {

constexpr auto N = sym<"N">;
constexpr auto C = sym<"C">;
using Facts = std::vector<Interval>;

struct Subject {
  const Plan& plan;
  std::size_t fact_count;

  /// The sizes of one run; none if it fails.
  std::vector<index_t> run(const std::vector<index_t>& facts) const {
    std::vector<index_t> sizes(static_cast<std::size_t>(plan.size_count));
    try {
      compute_sizes(plan, facts.data(), sizes.data());
    } catch (const Error&) {
      sizes.clear();
    }
    return sizes;
  }

  /// The least and greatest value of each size; none if every run fails.
  Facts brute_force(const Facts& facts) const {
    Facts seen;
    std::vector<index_t> at;
    for (const Interval fact : facts) at.push_back(fact.low);
    for (std::size_t carry = 0; carry < facts.size();) {
      const std::vector<index_t> sizes = run(at);
      if (!sizes.empty()) seen.resize(sizes.size(), {INT64_MAX, INT64_MIN});
      for (std::size_t i = 0; i < sizes.size(); ++i)
        seen[i] = {std::min(seen[i].low, sizes[i]), std::max(seen[i].high, sizes[i])};
      for (carry = 0; carry < facts.size() && ++at[carry] > facts[carry].high; ++carry) at[carry] = facts[carry].low;
    }
    return seen;
  }

  Facts bounds(const Facts& facts) const {
    REQUIRE(facts.size() == fact_count);
    Facts sizes(static_cast<std::size_t>(plan.size_count));
    if (!bound_sizes(plan, facts.data(), sizes.data())) sizes.clear();
    return sizes;
  }

  index_t most_bytes(const Facts& sizes) const {
    Interval bytes = bounds_of(plan.workspace_bytes, sizes.data());
    for (int i = 0; i < plan.kernel_count; ++i) bytes = bytes + bounds_of(plan.kernels[i].tile_bytes, sizes.data());
    return bytes.high;
  }
  index_t most_elements(const Facts& facts) const {
    return bounds_of(plan.buffers[plan.outputs[0].buffer].high, bounds(facts).data()).high;
  }
};

template <class Expression>
Subject subject(const Expression&) {
  using Compiled = Program<Job<Goal::evaluate, Expression, OwnTarget>>;
  return {Compiled::plan, static_cast<std::size_t>(Compiled::tables.fact_count)};
}

const Tensor<float, N, C> rows(1, 1);
const Tensor<float, dyn, dyn> matrix(1, 1);
const Tensor<float, dyn> line(1);

// The facts are the tensors' extents and the integers, from left to right.
const Subject narrowed = subject(narrow(line, 0, 1) * 2.0F);
const Subject sliced = subject(slice(line, range(0, 1, 1)) * 2.0F);
const Subject reshaped = subject(transpose(reshape(line, 1, 1, -1_c)) * 2.0F);
const Subject broadcast_sum = subject(matrix + line);
const Subject normalised = subject(softmax(rows));
const Subject attended = subject(softmax(dense(rows, Tensor<float, dyn, C>(1, 1))));

bool covers(const Facts& bounds, const Facts& seen) {
  return seen.empty() || std::equal(bounds.begin(), bounds.end(), seen.begin(), seen.end(),
                                    [](Interval a, Interval b) { return a.low <= b.low && b.high <= a.high; });
}

}  // namespace

TEST_CASE("each operation's ranges hold every result and every operand, up to the ends of int64") {
  const index_t values[] = {INT64_MIN, INT64_MIN + 1,    -(index_t{1} << 32), -7,       -2, -1, 0, 1, 2, 3,
                            8,         index_t{1} << 32, INT64_MAX - 1,       INT64_MAX};
  std::mt19937 random(1);
  const auto pick = [&] { return values[random() % std::size(values)]; };
  const auto around = [&](index_t value) {
    return intervals::between(std::min(value, pick()), std::max(value, pick()));
  };
  for (int trial = 0; trial < 100000; ++trial) {
    const auto op = static_cast<SizeOp>(static_cast<int>(SizeOp::add) + trial % 9);
    const index_t a = pick(), b = pick();
    bool overflow = false;
    const index_t result = compute_size(op, a, b, overflow);
    if (overflow) continue;
    const Interval left = around(a), right = around(b), all = result_range(op, left, right);
    INFO("op ", static_cast<int>(op), " on ", a, " and ", b);
    REQUIRE(contains(all, result));
    REQUIRE(contains(operand_range(op, true, common(all, around(result)), right), a));
    REQUIRE(contains(operand_range(op, false, common(all, around(result)), left), b));
  }
}

TEST_CASE("bounds hold every run that passes its checks") {
  std::mt19937 random(2);
  for (const Subject& program : {narrowed, sliced, reshaped, broadcast_sum, normalised, attended}) {
    for (int trial = 0; trial < 24; ++trial) {
      Facts facts;
      while (facts.size() < program.fact_count) {
        const bool is_integer = !facts.empty() && (&program.plan == &narrowed.plan || &program.plan == &sliced.plan ||
                                                   &program.plan == &reshaped.plan);
        const auto low = static_cast<index_t>(random() % 8) - (is_integer ? 5 : 0);
        facts.push_back({low, low + static_cast<index_t>(random() % 5)});
      }
      const Facts seen = program.brute_force(facts);
      REQUIRE(covers(program.bounds(facts), seen));
      facts[random() % facts.size()].high = INT64_MAX;
      REQUIRE(covers(program.bounds(facts), seen));
    }
  }
}

TEST_CASE("checks bound the extents that unbounded integers give") {
  CHECK(narrowed.most_elements({{0, 1000}, any_integer, any_integer}) == 1000);
  CHECK(sliced.most_elements({{0, 1000}, any_integer, any_integer, {1, 1}}) == 1000);
  CHECK(sliced.most_elements({{0, 1000}, any_integer, any_integer, any_integer}) <= 1500);
  CHECK(reshaped.most_elements({{1, 1000}, any_integer, any_integer}) <= 4000);
  CHECK(reshaped.most_elements({{0, 1000}, any_integer, {1, 1}}) <= 4000);
}

TEST_CASE("an extent that nothing limits is unbounded") {
  // An empty tensor can be reshaped to (a, 1, 0) for any a.
  const Facts sizes = reshaped.bounds({{0, 1000}, any_integer, {1, 1}});
  CHECK(bounds_of(reshaped.plan.outputs[0].extents[2], sizes.data()).high == INT64_MAX);
}

TEST_CASE("a range in which every run fails is refused") {
  CHECK(narrowed.bounds({{0, 10}, any_integer, {11, INT64_MAX}}).empty());
  CHECK(broadcast_sum.bounds({{0, 10}, {2, 4}, {5, 9}}).empty());
  CHECK(normalised.bounds({{3, 2}, {0, 4}}).empty());
}

TEST_CASE("tiles are bounded within twice their largest size") {
  const Facts wide{{0, 200}, {0, 1000}}, deep{{0, 400}, {64, 64}, {0, 600}, {64, 64}};
  CHECK(normalised.most_bytes(normalised.bounds(wide)) <= 2 * normalised.most_bytes(normalised.brute_force(wide)));
  CHECK(attended.most_bytes(attended.bounds(deep)) <= 2 * attended.most_bytes(attended.brute_force(deep)));
}
