// Branches, loops and packed calls.
#include <vector>

#include "support/counting.hpp"
#include "support/harness.hpp"

using namespace weft;
using namespace test;

namespace {

using List = Tensor<float, dyn>;

List repeat(View<const float, dyn> x, index_t times) { return tile(x, times); }
List drop(View<const float, dyn> x, index_t count) { return slice(x, range(count, none)); }

}  // namespace

TEST_CASE("only the taken arm runs") {
  static constexpr auto choose = fn([](auto x, auto at) {
    const auto doubled = x * 2;
    return if_else(
               sum(x) > 0, [&](auto v) { return counted(v) + doubled; }, [&](auto v) { return narrow(v, at, 1_c); },
               x) +
           1;
  });
  static_assert(typed<decltype(choose(Tensor<float, 2>(), 0)), float, dyn>);
  Tensor<float, 2> x{1, 2};
  CHECK_EQ(calls_of([&] { CHECK_ELEMENTS(choose(x, 99), 4, 7); }), 1);
  x = -x;
  CHECK_EQ(calls_of([&] { CHECK_ELEMENTS(choose(x, 1), -1); }), 0);
  CHECK_THROWS_AS(eval(choose(x, 99)), IndexError);
}

TEST_CASE("a branch outside a fn, with several results") {
  constexpr auto keep = fn([](auto a, auto b) { return std::tuple{a, sum(b)}; });
  const List a{1, 2}, b{5};
  for (const bool flag : {true, false}) {
    const auto [first, second] = eval(if_else(flag, keep, [](auto, auto q) { return std::tuple{q, 7}; }, a, b));
    CHECK_EQ(first.size(), flag ? 2 : 1);
    CHECK_EQ(first(0), flag ? 1 : 5);
    CHECK_EQ(second.item(), flag ? 5 : 7);
  }
}

TEST_CASE("while_loop") {
  // The parts of the state change at once, and a counter can serve as a position.
  constexpr auto fibonacci = fn([](auto count) {
    const auto start = std::tuple{0, 1.0, 0.0, zeros<double>(count)};
    const auto step = [](auto i, auto a, auto b, auto all) {
      return std::tuple{i + 1, a + b, a, update_slice(all, full<double>(a, 1_c), i)};
    };
    return std::get<3>(while_loop([&](auto i, auto...) { return i < count; }, step, start));
  });
  CHECK_ELEMENTS(fibonacci(7), 1, 1, 2, 3, 5, 8, 13);
  CHECK_SHAPE(eval(fibonacci(0)), 0);

  const auto grown =
      while_loop([](auto v) { return sum(v) < 20; }, [](auto v) { return concat(v, v * 2); }, Tensor<int, 1>{1});
  static_assert(typed<decltype(grown), int, dyn>);
  CHECK_ELEMENTS(grown, 1, 2, 2, 4, 2, 4, 4, 8);
}

TEST_CASE("an integer scalar serves as a position") {
  constexpr auto delay = fn([](auto line, auto at, auto x) {
    return std::tuple{update_slice(line, x, at), (at + 1) % line.dim(0_c), slice(line, at)};
  });
  List line(2);
  Tensor<int> at;
  Tensor<float> y;
  for (const float x : {1.0F, 2.0F, 3.0F, 4.0F, 5.0F}) assign(std::tie(line, at, y), delay(line, at, List{x}));
  CHECK_ELEMENTS(y, 3);
  CHECK_ELEMENTS(narrow(line, argmin(line), 1_c), 4);
}

TEST_CASE("scan") {
  constexpr auto filter = fn([](auto xs, auto gains, auto decay) {
    const auto step = [&](auto state, auto item) {
      const auto [x, gain] = item;
      return std::tuple{state * decay + x, state * gain};
    };
    return scan(step, zeros<float>(xs.dim(1_c)), std::tuple{xs, gains});
  });
  for (const index_t length : {0, 1, 40}) {
    const Tensor<float, N, M> xs = random_uniform<float>(1, length, 19);
    const List gains = arange<float>(length);
    const auto [last, ys] = eval(filter(xs, gains, 0.5));
    static_assert(typed<decltype(ys), float, N, M>);
    CHECK_SHAPE(ys, length, 19);
    for (index_t j = 0; j < 19; ++j) {
      double state = 0;
      for (index_t i = 0; i < length; state = state * 0.5 + xs(i++, j))
        CHECK_EQ(ys(i, j), doctest::Approx(state * gains(i)).epsilon(1e-6));
      CHECK_EQ(last(j), doctest::Approx(state).epsilon(1e-6));
    }
  }
  CHECK_THROWS_WITH(eval(filter(Tensor<float, N, M>(3, 2), List(4), 0.5)),
                    "ShapeError: scan: the sequences differ in length: 3 and 4");

  const auto ragged = [](auto state, auto x) { return std::tuple{concat(state, state), state + x}; };
  CHECK_THROWS_WITH(eval(scan(ragged, List(1), List(2))),
                    "ShapeError: scan: the steps' outputs differ in shape: (1) and (2)");
}

TEST_CASE("a scan over nothing has the extents that its type says") {
  constexpr auto doubled =
      fn([](auto xs) { return std::get<1>(scan([](auto s, auto x) { return std::tuple{s, concat(x, x)}; }, 0, xs)); });
  CHECK_SHAPE(eval(doubled(Tensor<float, M, N>(0, 3))), 0, 6);
}

TEST_CASE("integers and numbers behave as variables, and can be destinations") {
  struct Counter {
    List seen;
    int step = 0;
    double gain = 1;
    WEFT_FIELDS(seen, step, gain);
  };
  static constexpr auto advance = fn([](auto state, auto x) {
    auto [seen, step, gain] = state;
    state.seen = narrow(x, 0, minimum(++step, x.dim(0_c))) * gain;
    state.step = step * 2;
    state.gain *= rsqrt(x.dim(0_c));
    return state;
  });
  const List x{1, 2, 3, 4};
  Counter counter = advance(Counter{}, x);
  for (int i = 0; i < 2; ++i) assign(counter, advance(counter, x));
  CHECK_ELEMENTS(counter.seen, 0.25, 0.5, 0.75, 1);
  CHECK_EQ(counter.step, 14);
  CHECK_EQ(counter.gain, 0.125);
}

TEST_CASE("a condition on a constant dimension") {
  constexpr auto padded =
      fn([](auto x) { return if_else(x.dim(0_c) == 1, [&] { return concat(x, x); }, [&] { return x; }); });
  CHECK_ELEMENTS(padded(Tensor<float, 1>{5}), 5, 5);
  CHECK_ELEMENTS(padded(Tensor<float, 2>{5, 6}), 5, 6);
}

TEST_CASE("a cast is checked against a symbol that gets its value later than its operand") {
  constexpr auto both = fn([](auto a, auto b) {
    const auto early = b * 2;
    const auto named = match_cast<M>(narrow(a, 0, as_size(sum(a > 0))));
    return sum(named) + sum(match_cast<M>(early));
  });
  CHECK_THROWS_AS(eval(both(List{1, 2, -1}, List{1, 2, 3})), ShapeError);
  CHECK_ELEMENTS(both(List{1, 2, -1}, List{1, 2}), 9);
}

TEST_CASE("a value from outside a loop lives through every turn") {
  constexpr auto nested = fn([](auto x) {
    const auto gain = counted(x + 1);
    const auto outer = [&](auto i, auto v) {
      const auto inner = scan([&](auto s, auto e) { return std::tuple{counted(s * gain) + e, e}; }, v, x);
      return std::tuple{i + 1, counted(std::get<0>(inner) - 1)};
    };
    return std::get<1>(while_loop([](auto i, auto) { return i < 2; }, outer, std::tuple{0, x}));
  });
  // With gain 2: 1, 3, 8, 7, 15, 32, 31. With gain 3: 2, 7, 23, 22, 67, 203, 202.
  CHECK_EQ(calls_of([&] { CHECK_ELEMENTS(nested(List{1, 2}), 31, 202); }), 7);
}

TEST_CASE("call_packed") {
  constexpr auto twice =
      fn([](auto x, auto n) { return call_packed<List>(drop, call_packed<List>(repeat, x * 2, n), 1) + 1; });
  CHECK_ELEMENTS(twice(List{1, 2}, 2), 5, 3, 5);

  std::vector<float> seen;
  const auto logged = call_packed<Tensor<float, 2>>(
      [&](auto x, double gain) { return seen.push_back(x(0)), List(x * gain); }, List{3, 4} + 1, 0.5);
  CHECK(seen.empty());
  CHECK_ELEMENTS(logged * logged, 4, 6.25);
  CHECK_EQ(seen, std::vector<float>{4});

  static int ticket = 0;
  constexpr auto effects = fn([](auto x) {
    const auto next = [](auto) { return Tensor<int>{++ticket}; };
    call_packed<void>(next, x);
    const auto second = call_packed<Tensor<int>>(next, x);
    return second * 10 + call_packed<Tensor<int>>(next, x);
  });
  CHECK_ELEMENTS(effects(List(1)), 23);
}

TEST_CASE("a packed call's result is checked against the symbols around it") {
  constexpr auto same = fn([](auto x, auto n) { return call_packed<Tensor<float, N>>(repeat, x, n); });
  Tensor<float, N> x{1, 2}, y{9};
  CHECK_THROWS_AS(y = same(x, 2), ShapeError);
  CHECK_ELEMENTS(y, 9);
  CHECK_ELEMENTS(same(x, 1), 1, 2);
}

TEST_CASE("AnyTensor") {
  static constexpr auto shaped = [](auto x, index_t rank) {
    return rank == 2 ? AnyTensor<float>(reshape(x, 2, -1)) : rank == 1 ? AnyTensor<float>(x) : AnyTensor<float>(sum(x));
  };
  constexpr auto rows = fn([](auto x, auto rank) {
    const auto matrix = match_cast<2, M>(call_packed<AnyTensor<float>>(shaped, x, rank));
    return sum(matrix, axis<0>) + ones<float>(M);
  });
  const List x{1, 2, 3, 4, 5, 6};
  static_assert(typed<decltype(rows(x, 2)), float, M>);
  CHECK_ELEMENTS(rows(x, 2), 6, 8, 10);
  CHECK_THROWS_WITH(eval(rows(x, 1)), "ShapeError: match_cast: the rank differs: (1) and (2)");

  const AnyTensor<float> any = call_packed<AnyTensor<float>>(shaped, x, 2);
  CHECK_EQ(any.rank(), 2);
  CHECK_EQ(any.extent(1), 3);
  CHECK_THROWS_AS(eval(match_cast<3, dyn>(any)), ShapeError);
  CHECK_THROWS_AS(eval(match_cast<>(any)), ShapeError);
  CHECK_ELEMENTS(match_cast<>(shaped(x, 0)), 21);
  CHECK_ELEMENTS(call_packed<Tensor<int>>([](const AnyTensor<float>& given) { return Tensor<int>{given.rank()}; }, any),
                 2);
}
