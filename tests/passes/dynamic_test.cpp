// Each pass on shapes that depend on data, in loops, and around packed calls.
#include "support/harness.hpp"

using namespace weft;
using test::N;

namespace {

#define ON_SELECTED(body)                                                                             \
  relay<                                                                                              \
      "def @f(%v) { exp(%v) } def @g(%v, %w) { nn.dense(%v, %w) }"                                    \
      "def @main(%x: Tensor[(N, 3), float32], %m: Tensor[(N,), bool], %w: Tensor[(3, 3), float32]) {" \
      "  %rows = compress(%x, %m, axis=0);" body "}">
#define CHECK_PASS(name, before, expected)                                      \
  static_assert(!structural_equal(ON_SELECTED(before), ON_SELECTED(expected))); \
  static_assert(structural_equal(pass::name(ON_SELECTED(before)), ON_SELECTED(expected)))

CHECK_PASS(cse, "%rows + compress(%x, %m, axis=0)", "%rows + %rows");
CHECK_PASS(dead_code, "let %dead = nonzero(%rows); %rows", "%rows");
CHECK_PASS(inline_calls, "@f(%rows)", "exp(%rows)");
CHECK_PASS(simplify, "weft.unique(-(-%rows)) * 1f", "weft.unique(%rows)");
CHECK_PASS(fold_constants, "(%rows * (1f + 2f), nonzero(constant([0, 1], dtype='int8')))",
           "(%rows * 3f, nonzero(constant([0, 1], dtype='int8')))");
CHECK_PASS(fold_scales, "nn.dense(%rows, %w) * 2f", "nn.dense(%rows, %w * 2f)");
CHECK_PASS(mixed_precision, "nn.dense(%rows, %w)",
           "nn.dense(cast(%rows, dtype='bfloat16'), cast(%w, dtype='bfloat16'), out_dtype='float32')");
CHECK_PASS(fuse, "nn.dense(match_cast(weft.unique(exp(%rows)), shape=[K]), %w)",
           "@g(match_cast(weft.unique(@f(%rows)), shape=[K]), %w)");

int first_calls = 0, second_calls = 0;
Tensor<float> first(View<const float, N>) { return Tensor<float>(full(++first_calls)); }
Tensor<float> second(View<const float, N>) { return Tensor<float>(full(10 * ++second_calls)); }

constexpr auto noisy = fn([](auto x) { return call_packed<Tensor<float>>(first, x); });
constexpr auto program = fn([](auto x, auto limit) {
  noisy(x);
  noisy(x);
  const auto step = call_packed<Tensor<float>>(second, x) * 1;
  return while_loop([&](auto v) { return sum(v) < limit; },
                    [&](auto v) { return -(-v) + step * (sqrt(constant<float>({4})) - 1); }, x);
});

// Packed calls are not independent of each other.
template <int Number>
struct Effect {
  Tensor<float> operator()(View<const float, N>) const { return {}; }
};
template <int First, int Second>
constexpr auto effects = fn([](auto x) {
  call_packed<Tensor<float>>(Effect<First>{}, x);
  return call_packed<Tensor<float>>(Effect<Second>{}, x), x;
});
static_assert(!structural_equal(module_of<effects<1, 2>, Tensor<float, N>>,
                                module_of<effects<2, 1>, Tensor<float, N>>));

}  // namespace

TEST_CASE("after every pass a program makes the same packed calls, and gives the same numbers") {
  using namespace pass;
  constexpr auto after =
      fuse(fold_scales(simplify(fold_constants(dead_code(cse(module_of<program, Tensor<float, N>, float>))))));
  const auto model = after.bind(Tensor<float, N>{1, 2});
  CHECK_ELEMENTS(model(50.0F), 31, 32);
  CHECK_EQ(first_calls, 2);
  CHECK_EQ(second_calls, 1);
}
