// Passes that a user writes, and taps.
#include <string>

#include "support/harness.hpp"

using namespace weft;
using namespace weft::pattern;
using test::N;

struct Gain : AttributeKey<"gain"> {};
struct Amplify : Op<"demo.amplify"> {};
template <>
struct weft::Rel<Amplify> : ElementwiseRel<op::Domain::floats> {};
template <>
struct weft::Lower<Amplify> {
  static constexpr auto apply(auto attrs, auto x) { return x * attrs.get(number_attribute<Gain>(1.0)).value(); }
};

namespace {

// The example of docs/passes.md.
namespace logarithms {
constexpr auto stable_logs = pass::rewrite(
    pass::rule(match<op::Log>(once(match<op::Softmax>(_1, attributes(_2)))),
               [](auto x, auto attrs) { return log_softmax(x, attrs); }),
    pass::rule(match<op::Log>(either_order<op::Add>(_1, such_that(anything,
                                                                  [](Value v) {
                                                                    return v.rank() == 0 && v.all([](double element) {
                                                                      return element == 1;
                                                                    });
                                                                  }))),
               [](auto x) { return log1p(x); }));
constexpr auto before = relay<R"(
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3), float32], %c: Tensor[(?,), float64]) {
    %shared = nn.softmax(%a);
    (log(nn.softmax(%b, axis=0)), log(1f64 + log(%c + 1f64)), log(%shared), %shared, log(%a + 2f))
  })">;
constexpr auto after = stable_logs(before);
constexpr auto expected = relay<R"(
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3), float32], %c: Tensor[(?,), float64]) {
    %shared = nn.softmax(%a);
    (nn.log_softmax(%b, axis=0), log1p(log1p(%c)), log(%shared), %shared, log(%a + 2f))
  })">;
static_assert(!structural_equal(before, expected) && structural_equal(after, expected));
}  // namespace logarithms

// A repeated placeholder, a condition on types, a fixed attribute, and sizes and ranges as operands.
namespace conditions {
constexpr auto rules =
    pass::rewrite(pass::rule(match<op::Multiply>(_1, _1),
                             []([[maybe_unused]] auto x) {
                               if constexpr (x.rank == 2) {
                                 return square(x);
                               } else {
                                 return pass::keep;
                               }
                             }),
                  pass::rule(match<op::Sum>(match<op::Negate>(_1), axis<0>), [](auto x) { return -sum(x, axis<0>); }),
                  pass::rule(match<op::Slice>(match<op::Exp>(_1), rest),
                             [](auto x, auto... picks) { return exp(slice(x, picks...)); }));
constexpr auto before = relay<R"(
  def @main(%a: Tensor[(N, 3), float32], %c: Tensor[(?,), float32], %n: size) {
    (%a * %a, %c * %c, %a * abs(%a), sum(-%a, axis=[0]), sum(-%a, axis=[1]), sum(-%a, axis=[0], keepdims=True),
     slice(exp(%a), range(%n, None), 1))
  })">;
constexpr auto expected = relay<R"(
  def @main(%a: Tensor[(N, 3), float32], %c: Tensor[(?,), float32], %n: size) {
    (square(%a), %c * %c, %a * abs(%a), -sum(%a, axis=[0]), sum(-%a, axis=[1]), sum(-%a, axis=[0], keepdims=True),
     exp(slice(%a, range(%n, None), 1)))
  })">;
static_assert(!structural_equal(before, expected) && structural_equal(rules(before), expected));
}  // namespace conditions

// A sign travels forward as a temporary node, and is written out where it stops.
namespace temporaries {
struct Negated : pass::Temporary<"negated"> {};
constexpr auto move_signs =
    pass::rewrite(pass::rule(match<op::Negate>(_1), [](auto x) { return call<Negated>(x); }),
                  pass::rule(match<op::Sin>(match<Negated>(_1)), [](auto x) { return call<Negated>(sin(x)); }),
                  pass::rule(match<op::Cos>(match<Negated>(_1)), [](auto x) { return cos(x); }))
        .then(pass::rule(match<Negated>(_1), [](auto x) { return -x; }));
constexpr auto before = relay<"def @main(%x: Tensor[(N,), float32]) { (cos(sin(sin(-%x))), exp(sin(-%x))) }">;
constexpr auto expected = relay<"def @main(%x: Tensor[(N,), float32]) { (cos(sin(sin(%x))), exp(-sin(%x))) }">;
static_assert(!structural_equal(before, expected) && structural_equal(move_signs(before), expected));
}  // namespace temporaries

constexpr auto stage = fn([](auto x) { return tap<"inner">(x + 1) * 2; });
constexpr auto network = fn([](auto x) {
  tap<"unused">(sum(x));
  for (int i = 0; i < 3; ++i) x = stage(x);
  return tap<"mixed">(sum(tap<"mixed">(x)));
});

}  // namespace

TEST_CASE("a rule reads a dialect op's run-time attribute") {
  static constexpr auto loud = fn([](auto x, auto k) { return exp(call<Amplify>(x, number_attribute<Gain>(k))); });
  // Not an identity, so that the result shows that the rule ran.
  constexpr auto to_sum =
      pass::rewrite(pass::rule(match<op::Exp>(match<Amplify>(_1, attributes<Gain>(_2))),
                               [](auto x, auto attrs) { return x + attrs.get(number_attribute<Gain>(1.0)).value(); }));
  CHECK_ELEMENTS(to_sum(module_of<loud, Tensor<float, 2>, double>)(Tensor<float, 2>{1, 2}, 10.0), 11, 12);
}

TEST_CASE("a tap costs nothing") {
  const Tensor<float, N, 8> x(2);
  static_assert(kernel_count<decltype(sum(tap<"e">(exp(x)), axis<1>))> == 1);
  CHECK_EQ(explain(sum(tap<"e">(exp(x)), axis<1>)), explain(sum(exp(x), axis<1>)));
}

TEST_CASE("observe gives the taps by name") {
  const auto [y, taps] = eval(observe(network)(Tensor<float, N>{0, 1}));
  CHECK_ELEMENTS(y, 36);
  CHECK_ELEMENTS(taps.get<"unused">(), 1);
  CHECK_ELEMENTS(taps.get<"inner">()[0], 1, 2);
  CHECK_ELEMENTS(taps.get<"inner">()[2], 7, 11);
  CHECK_ELEMENTS(std::get<0>(taps.get<"mixed">()), 14, 22);
  std::string names;
  for_each_field(taps, [&](const std::string& name, const auto&) { names += name + ' '; });
  CHECK_EQ(names, "unused inner.0 inner.1 inner.2 mixed.0 mixed.1 ");
}
