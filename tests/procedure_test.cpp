// Long programs, sharing, and state that is updated in place.
#include "support/allocations.hpp"
#include "support/counting.hpp"
#include "support/networks.hpp"

using namespace weft;
using namespace test;

namespace {

using List = Tensor<float, dyn>;

/// How many blocks the C++ compiler builds for an expression.
template <class Expression>
constexpr int distinct_blocks = detail::CompiledProcedure<detail::OwnWork<Expression>>::procedure.block_count;

}  // namespace

TEST_CASE("layers that are alike are compiled once") {
  constexpr auto looped = fn([](auto layers, auto x) {
    for (auto p : layers) x = relu(dense(x, p.w, p.b));
    return x;
  });
  std::array<Layer<24>, 60> layers;
  randomise(layers);
  const Tensor<float, N, 24> x = match_cast<N, 24>(random_uniform<float>(1, 9, 24_c));
  static_assert(distinct_blocks<decltype(looped(layers, x))> <= 3 && kernel_count<decltype(looped(layers, x))> == 60);
  CHECK_LT(chain_error(layers, x, eval(looped(layers, x))), 1e-5);

  const Profile times = profile(looped(layers, x));
  CHECK_EQ(times.rows.size(), 60);
  CHECK_GT(times.rows[59].seconds, 0);
  CHECK(times.starts_with("60 kernels, "));
}

TEST_CASE("blocks that differ in their numbers keep them") {
  static constexpr auto turn = fn([](auto x, auto by, auto at) {
    for (int i = 0; i < 20; ++i) x = x + by;
    return x * 2 - narrow(x, at, 1_c) + constant<double>({1, 0, 0});
  });
  constexpr auto turns = fn([](auto x) {
    for (int i = 0; i < 12; ++i) x = turn(x, 0.25 + i, i % 3);
    return x + ones<double>(N);
  });
  const Tensor<double, N> x{1, 2, 4};
  static_assert(distinct_blocks<decltype(turns(match_cast<3>(x) + 0 * sum(x)))> <= 4);
  std::array<double, 3> expected{1, 2, 4};
  for (std::size_t i = 0; i < 12; ++i) {
    for (double& value : expected) value += 20 * (0.25 + static_cast<double>(i));
    const double picked = expected[i % 3];
    for (double& value : expected) value = value * 2 - picked;
    ++expected[0];
  }
  CHECK_ELEMENTS(turns(match_cast<3>(x) + 0 * sum(x)), expected[0] + 1, expected[1] + 1, expected[2] + 1);
}

TEST_CASE("a value that is used twice is computed once") {
  static constexpr auto inner = fn([](auto x) { return counted(x + 1); });
  constexpr auto both = fn([](auto x) { return std::tuple{inner(x) * 2, -inner(x)}; });
  const List x{1, 2}, y{10, 20};
  const auto once = [](const auto& expression, float first, float second) {
    CHECK_EQ(calls_of([&] { CHECK_ELEMENTS(expression, first, second); }), 1);
  };
  once(fn([](auto v) { return inner(v) * inner(v) + counted(v + 1); })(x), 6, 12);
  once(let(counted(x), [](auto v) { return v * v; }), 1, 4);
  once(let(counted(x), [&](auto v) { return let(v + y, [&](auto w) { return v * w + w; }); }), 22, 66);
  const auto stored = counted(x);
  once(stored + stored, 2, 4);
  const auto [doubled, negated] = both(x);
  once(doubled + negated, 2, 3);
  once(if_else(
           true, [](auto a, auto b) { return a * b + counted(a - a) * 0; }, [](auto a, auto) { return a; }, x, x),
       1, 4);
  once(if_else(sum(stored) > 0, [](auto v) { return v + 1; }, [](auto v) { return v; }, stored), 2, 3);
}

TEST_CASE("so is a branch or a loop, and one that nothing uses is not run") {
  const List x{1, 2};
  const auto chosen = if_else(true, [](auto v) { return counted(v); }, [](auto v) { return -v; }, x);
  CHECK_EQ(calls_of([&] { CHECK_ELEMENTS(chosen * chosen, 1, 4); }), 1);
  const auto [total, sums] = scan([](auto s, auto e) { return std::tuple{counted(s + e), s}; }, 0.0, x);
  CHECK_EQ(calls_of([&] { CHECK_ELEMENTS(sums + total, 3, 4); }), 2);
  constexpr auto unused = fn([](auto v) {
    while_loop([](auto w) { return sum(w) < 9; }, [](auto w) { return counted(w + 1); }, v);
    return -v;
  });
  CHECK_EQ(calls_of([&] { CHECK_ELEMENTS(unused(x), -1, -2); }), 0);
}

TEST_CASE("values that only look alike stay apart") {
  const List x{1, 2}, y{10, 20};
  const auto twice = [](const auto& expression, float first, float second) {
    CHECK_EQ(calls_of([&] { CHECK_ELEMENTS(expression, first, second); }), 2);
  };
  twice(counted(x * 2) + counted(x * 3), 5, 10);
  const auto p = counted(x * 2), q = counted(x * 3);
  twice(p * p + q * q - p, 11, 48);
  twice(p * p + sum(x) * sum(y) + counted(y), 104, 126);
  twice(fn([](auto v) { return counted(v * 2) + counted(v * 3); })(x), 5, 10);
  twice(if_else(
            true, [](auto a, auto b) { return a - b; }, [](auto a, auto) { return a; }, counted(y), counted(x)),
        9, 18);
  // What one arm has computed is not there for the code after it.
  twice(fn([](auto v) { return if_else(sum(v) > 0, [&] { return counted(v); }, [&] { return v; }) + counted(v); })(x),
        2, 4);
}

TEST_CASE("update_slice of a destination copies only the slice") {
  using Cache = Tensor<float, 2, dyn, 3>;
  struct State {
    Cache keys, values, unchanged;
    WEFT_FIELDS(keys, values, unchanged);
  };
  static constexpr auto step = fn([](auto state, auto x, auto at) {
    const auto old = narrow(state.keys, at, 1_c, axis<1>);
    state.keys = update_slice(update_slice(state.keys, x, at, axis<1>), -x, at + 1, axis<1>);
    state.values = update_slice(state.values, old + x, at, axis<-2>);
    return std::tuple{state, old};
  });
  State state{ones<float>(2_c, 100000, 3_c), Cache(100000), Cache(100000)};
  const Tensor<float, 2, 1, 3> x{{{1, 2, 3}}, {{4, 5, 6}}};
  Tensor<float, 2, 1, 3> old;
  // The first call also sets up this thread's working memory.
  assign(std::tie(state, old), step(state, x, 0));
  CHECK_LT(allocations_of([&] { assign(std::tie(state, old), step(state, x, 1)); }).bytes, 20000);
  CHECK_ELEMENTS(slice(state.keys, 1, range(4)), 4, 5, 6, 4, 5, 6, -4, -5, -6, 1, 1, 1);
  CHECK_ELEMENTS(slice(state.values, 0, range(3)), 2, 3, 4, 0, 0, 0, 0, 0, 0);
  CHECK_ELEMENTS(old, -1, -2, -3, -4, -5, -6);

  // The first update fits and the second does not.
  CHECK_THROWS_AS(assign(std::tie(state, old), step(state, x, 99999)), IndexError);
  CHECK_ELEMENTS(slice(state.keys, 0, -1), 1, 1, 1);
}

TEST_CASE("an update is not made in place while the old value is wanted") {
  static constexpr auto write = fn([](auto a, auto b) {
    const auto next = update_slice(a, narrow(a, 0, 2_c), 1);
    return std::tuple{next, next - b};
  });
  List a{1, 2, 3}, gap;
  assign(std::tie(a, gap), write(a, a));
  CHECK_ELEMENTS(a, 1, 1, 2);
  CHECK_ELEMENTS(gap, 0, -1, -1);

  a = List{1, 2, 3};
  assign(std::tie(a, gap), fn([](auto v) { return write(v, v); })(a));
  CHECK_ELEMENTS(gap, 0, -1, -1);

  View<float, dyn> view(a);
  view = update_slice(view, List{7}, 0);
  flip(a) = update_slice(a, List{8}, 1);
  CHECK_ELEMENTS(a, 2, 8, 7);
}
