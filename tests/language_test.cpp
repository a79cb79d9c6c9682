// The examples of docs/language.md: each C++ form and its text form are one module.
#include "support/harness.hpp"

using namespace weft;
using namespace test;

namespace {

using Vector = Tensor<float, N>;

constexpr auto scaled = fn([](auto x) { return x / sum(x) * 2; });
static_assert(structural_equal(module_of<scaled, Vector>,
                               relay<"def @main(%x: Tensor[(N), float32]) { %x / sum(%x) * 2f }">));

constexpr auto both = fn([](auto pair) { return std::tuple{std::get<1>(pair), -std::get<0>(pair)}; });
static_assert(structural_equal(module_of<both, std::tuple<Tensor<float, 2>, Tensor<int>>>,
                               relay<"def @main(%pair: (Tensor[(2), float32], int32)) { (%pair.1, -%pair.0) }">));

constexpr auto named = fn([](auto x) { return let(exp(x), [](auto e) { return e * e; }); });
constexpr auto implicit = fn([](auto x) {
  const auto e = exp(x);
  return e * e;
});
constexpr auto apart = fn([](auto x) { return exp(x) * exp(x); });
constexpr auto with_let = relay<"def @main(%x: Tensor[(?), float32]) { let %e = exp(%x); %e * %e }">;
static_assert(structural_equal(with_let, relay<"def @main(%x: Tensor[(?), float32]) { %0 = exp(%x); %0 * %0 }">));
static_assert(structural_equal(with_let, module_of<named, Tensor<float, dyn>>));
static_assert(structural_equal(with_let, module_of<implicit, Tensor<float, dyn>>));
static_assert(!structural_equal(with_let, module_of<apart, Tensor<float, dyn>>));
static_assert(structural_equal(with_let, pass::cse(module_of<apart, Tensor<float, dyn>>)));

constexpr auto upright = fn([](auto x) { return if_else(sum(x) < 0, [&] { return -x; }, [&] { return x; }); });
static_assert(structural_equal(module_of<upright, Vector>,
                               relay<"def @main(%x: Tensor[(N), float32]) { if (sum(%x) < 0f) { -%x } else { %x } }">));

constexpr auto residual = fn([](auto x) { return x + tanh(x); });
constexpr auto twice = fn([](auto x) { return residual(residual(x)); });
static_assert(structural_equal(module_of<twice, Vector>, relay<R"(
    def @residual(%x) { %x + tanh(%x) }
    def @main(%x: Tensor[(N), float32]) { @residual(@residual(%x)) })">));

struct Mlp {
  Open<float> w1, b1;
  Open<float, 10, dyn> w2;
  WEFT_FIELDS(w1, b1, w2);
};
constexpr auto mlp = fn([](auto p, auto x) { return dense(relu(dense(x, p.w1, units<128>) + p.b1), p.w2); });
constexpr auto mlp_text = relay<R"(
    def @main(%p, %x: Tensor[(N, 784), float32]) { nn.dense(nn.relu(nn.dense(%x, %p.0, units=128) + %p.1), %p.2) })">;

}  // namespace

TEST_CASE("incomplete types") {
  using Batch = Tensor<float, N, 784>;
  using Solved = solved_t<mlp, Mlp, Batch>;
  static_assert(std::same_as<Solved, solved_t<mlp_text, Mlp, Batch>>);
  static_assert(structural_equal(module_of<mlp, Solved, Batch>, module_of<mlp_text, Solved, Batch>));
  const Solved p;
  CHECK_SHAPE(p.w1, 128, 784);
  CHECK_SHAPE(p.b1, 128);
  CHECK_SHAPE(p.w2, 10, 128);
}
