// `module_of` and `structural_equal`.
#include "support/harness.hpp"

using namespace weft;
using test::M;
using test::N;

namespace {

using Rows = Tensor<float, N, 3>;

template <class... Arguments, class A, class B>
constexpr bool same(A, B) {
  return structural_equal(module_of<Fn<A>{}, Arguments...>, module_of<Fn<B>{}, Arguments...>);
}

constexpr auto sum_of_both = [](auto x) {
  const auto a = exp(x);
  return a + abs(x);
};
static_assert(same<Rows>(sum_of_both, [](auto x) {
  const auto b = abs(x);
  return exp(x) + b;
}));
static_assert(!same<Rows>(sum_of_both, [](auto x) { return abs(x) + exp(x); }));
static_assert(!same<Rows, Rows>([](auto x, auto) { return x; }, [](auto, auto y) { return y; }));

// Sharing and unused calls count.
constexpr auto shared = [](auto x) {
  const auto t = exp(x);
  return t + t;
};
constexpr auto repeated = [](auto x) { return exp(x) + exp(x); };
static_assert(!same<Rows>(shared, repeated) && !same<Rows>(repeated, shared));
constexpr auto unused = [](auto x) { return exp(x), abs(x), x; };
constexpr auto less_unused = [](auto x) { return exp(x), x; };
static_assert(same<Rows>(unused, [](auto x) { return abs(x), exp(x), x; }));
static_assert(!same<Rows>(unused, less_unused) && !same<Rows>(less_unused, unused));

// Constants count by value, and attributes in any order.
static_assert(same<Rows>([](auto x) { return x * 3; }, [](auto x) { return x * x.dim(1_c); }));
static_assert(!same<Rows>([](auto x) { return x * 2; }, [](auto x) { return x * 3; }));
static_assert(!same<Rows>([](auto x) { return x + 0.0; }, [](auto x) { return x + -0.0; }));
static_assert(!same<Rows>([](auto x) { return x + constant<float>({1, 2, 3}); },
                          [](auto x) { return x + constant<float>({1, 2, 4}); }));
static_assert(same<Rows>([](auto x) { return reshape(x, x.dim(0_c) * 3_c); },
                         [](auto x) { return reshape(x, N * 3_c); }));
static_assert(same<Rows>([](auto x) { return sum(x, axis<1>, keepdims); },
                         [](auto x) { return sum(x, keepdims, axis<1>); }));
static_assert(!same<Rows>([](auto x) { return flip(x, axis<0>); }, [](auto x) { return flip(x, axis<1>); }));

// Symbols are renamed one to one.
constexpr auto join = fn([](auto a, auto b) { return concat(a, b, b); });
template <Dim A, Dim B>
constexpr auto joined = module_of<join, Tensor<float, A>, Tensor<float, B>>;
static_assert(structural_equal(joined<N, M>, joined<M, N>));
static_assert(!structural_equal(joined<N, M>, joined<N, N>) && !structural_equal(joined<N, N>, joined<N, M>));
static_assert(!structural_equal(joined<N, M>, joined<N, dyn>));

// It matters whether a call lies inside an arm, and whether it lies in a function.
constexpr auto inside = [](auto c, auto x) { return if_else(c, [&] { return exp(x); }, [&] { return x; }); };
static_assert(same<Tensor<bool>, Rows>(inside, [](auto c, auto x) {
  return if_else(c, [](auto v) { return exp(v); }, [](auto v) { return v; }, x);
}));
static_assert(!same<Tensor<bool>, Rows>(inside, [](auto c, auto x) {
  const auto e = exp(x);
  return if_else(c, [&] { return e; }, [&] { return x; });
}));
constexpr auto twice = fn([](auto x) { return x * 2; });
static_assert(!same<Rows>([](auto x) { return twice(x); }, [](auto x) { return x * 2; }));

struct Line {
  Tensor<float, 3> slope;
  float offset;
  WEFT_FIELDS(slope, offset);
};
constexpr auto line = fn([](auto p, auto x, auto n) {
  return std::tuple{twice(x * p.slope) + p.offset, twice(x) + constant<float>({1, 2, 3}) * n};
});
constexpr auto typed_line = module_of<line, Line, Rows, int>;
static_assert(std::is_empty_v<decltype(typed_line)>);
static_assert(std::same_as<decltype(module_of<typed_line>), decltype(typed_line)>);

}  // namespace

TEST_CASE("a module is called like a fn, and checks arguments of other types") {
  const Line p{{1, 10, 100}, 0.5F};
  const Tensor<float, dyn, dyn> x{{1, 2, 3}}, narrow{{1, 2}};
  const auto [a, b] = eval(typed_line(p, x, 2));
  static_assert(test::typed<decltype(a), float, N, 3>);
  CHECK_ELEMENTS(a, 2.5, 40.5, 600.5);
  CHECK_ELEMENTS(b, 4, 8, 12);
  CHECK_THROWS_AS(eval(typed_line(p, narrow, 2)), ShapeError);
}

TEST_CASE("a module can be called from a fn, and may have no arguments") {
  static constexpr auto table = fn([] { return constant<float>({4, 5, 6}); });
  static constexpr auto shifted = fn([](auto x, auto by) { return x + by; });
  constexpr auto outer = fn([](auto x) {
    return module_of<shifted, Tensor<float, 3>, Tensor<float>>(x + constant<float>({7, 8, 9}), 2) * module_of<table>();
  });
  CHECK_ELEMENTS(outer(Tensor<float, 3>{1, 2, 3}), 40, 60, 84);
}
