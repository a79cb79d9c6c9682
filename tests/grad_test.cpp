// The interface to gradients, and the optimisers. The rules of the ops are tested in slow/.
#include "support/slopes.hpp"

using namespace weft;
using namespace test;

namespace {

struct Scale {
  Tensor<double, 3> w;
  Tensor<int> tag;
  WEFT_FIELDS(w, tag);
};

struct Cubed : Op<"test.cubed"> {};
struct Doubled : Op<"test.doubled"> {};

}  // namespace

template <>
struct weft::Rel<Cubed> : ElementwiseRel<op::Domain::floats> {};
template <>
struct weft::Kernel<Cubed, "cpu"> {
  static void run(auto, auto result, auto x) {
    for (index_t i = 0; i < x.size(); ++i) result.data()[i] = x.data()[i] * x.data()[i] * x.data()[i];
  }
};
template <>
struct weft::Grad<Cubed> {
  static constexpr auto apply(Constant<0>, auto, auto seed, auto, auto x) { return seed * 3 * x * x; }
};

template <>
struct weft::Rel<Doubled> : ElementwiseRel<op::Domain::floats> {};
template <>
struct weft::Lower<Doubled> {
  static constexpr auto apply(auto, auto x) { return x + x; }
};
template <>
struct weft::Kernel<Doubled, "cpu"> {
  static void run(auto, auto result, auto x) {
    for (index_t i = 0; i < x.size(); ++i) result.data()[i] = 2 * x.data()[i];
  }
};

TEST_CASE("a broadcast is summed back, also if only the run shows it") {
  constexpr auto f = fn([](auto w, auto d, auto b) { return sum(b * w + b * d); });
  const Tensor<float, 2, 3> b{{1, 2, 3}, {4, 5, 6}};
  const auto slopes = [&](index_t rows) {
    return eval(grad<0, 1>(f)(Tensor<float, 3>{}, Tensor<float, dyn, dyn>(rows, 3), b));
  };
  const auto [w, d] = slopes(1);
  CHECK_ELEMENTS(w, 5, 7, 9);
  CHECK_SHAPE(d, 1, 3);
  CHECK_ELEMENTS(d, 5, 7, 9);
  CHECK_ELEMENTS(std::get<1>(slopes(2)), 1, 2, 3, 4, 5, 6);
}

TEST_CASE("numbers, dialect ops, stop_gradient, has_aux and a second gradient") {
  constexpr auto f = fn([](auto number) {
    const auto x = full<double>(number);
    return call<Doubled>(call<Cubed>(x)) * stop_gradient(x);
  });
  static constexpr auto slope = grad(f);
  constexpr auto named = fn([](auto x) { return std::tuple{slope(x), x + 1}; });
  const auto [values, second] = eval(value_and_grad(named, has_aux)(2.0));
  CHECK_ELEMENTS(std::get<0>(values), 48);
  CHECK_ELEMENTS(std::get<1>(values), 3);
  CHECK_ELEMENTS(second, 48);
  static_assert(std::same_as<decltype(eval(grad(named, has_aux)(2.0))), std::tuple<Tensor<double>, Tensor<double>>>);
}

TEST_CASE("vjp takes a seed for each result, and binds") {
  constexpr auto f = fn([](auto a, auto b) { return std::tuple{a * b, sum(a)}; });
  const Tensor<float, 2> a{1, 2}, b{3, 4}, seed{10, 100};
  const auto [da, db] = eval(vjp(f).bind(a)(b, seed, 5));
  CHECK_ELEMENTS(da, 35, 405);
  CHECK_ELEMENTS(db, 10, 200);
}

TEST_CASE("through fold, scan and if_else") {
  const auto f = [](auto xs, auto w) {
    const auto step = [&](auto h, auto x) {
      return std::tuple{if_else(x > 0, [&] { return h * w; }, [&] { return h * x; }), h};
    };
    const auto [last, all] = scan(step, fold([](auto a, auto h) { return a * h; }, std::array{w, w}, w), xs);
    return last * sum(all);
  };
  check_slopes("control", f, Tensor<double, N>{0.5, -2, 3}, Tensor<double>(1.25));
}

TEST_CASE("the optimisers follow their formulas, in place") {
  static constexpr auto slopes = grad(fn([](auto p) { return sum(p.w * p.w); }));
  constexpr auto step = fn([](auto p, auto velocity, auto q, auto state) {
    return std::tuple{
        optim::sgd(p, velocity, slopes(p), optim::Sgd{.rate = 0.1, .momentum = 0.5, .weight_decay = 0.25}),
        optim::adam(q, state, slopes(q), optim::Adam{.rate = 0.1, .weight_decay = 0.25})};
  });
  Scale p{{1, -2, 0.5}, Tensor<int>(7)}, q = p;
  Scale velocity = optim::sgd_state(p);
  auto state = optim::adam_state(q);
  double x = -2, v = 0, y = -2, mean = 0, square = 0;
  for (int t = 1; t <= 3; ++t) {
    assign(std::tuple{std::tie(p, velocity), std::tie(q, state)}, step(p, velocity, q, state));
    v = 0.5 * v + 2.25 * x;
    x -= 0.1 * v;
    mean = 0.9 * mean + 0.1 * 2 * y;
    square = 0.999 * square + 0.001 * 4 * y * y;
    y = y * 0.975 - 0.1 * mean / (1 - std::pow(0.9, t)) / (std::sqrt(square / (1 - std::pow(0.999, t))) + 1e-8);
    CHECK_EQ(p.w(1), doctest::Approx(x).epsilon(1e-12));
    CHECK_EQ(q.w(1), doctest::Approx(y).epsilon(1e-12));
  }
  CHECK_EQ(q.tag.item(), 7);
  CHECK_EQ(state.steps.item(), 3);
}
