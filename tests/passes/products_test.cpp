// `fold_scales` and `mixed_precision`.
#include "support/harness.hpp"

using namespace weft;

namespace {

namespace backward {
constexpr auto before = relay<R"(
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3), float32], %c: Tensor[(?, ?), float32],
            %w: Tensor[(4, 3), float32], %v: Tensor[(3, 4), float32], %s: Tensor[(4,), float32], %t: Tensor[(4,), float32]) {
    (nn.dense(%a, %w, %t) * %s, %s * (matmul(%b, %v) + %t), nn.relu(%t - nn.dense(%c, %w)) * 2f)
  })">;
constexpr auto after = pass::fold_scales(before);
constexpr auto expected = relay<R"(
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3), float32], %c: Tensor[(?, ?), float32],
            %w: Tensor[(4, 3), float32], %v: Tensor[(3, 4), float32], %s: Tensor[(4,), float32], %t: Tensor[(4,), float32]) {
    (nn.dense(%a, %w * expand_dims(%s, axis=1), %t * %s), matmul(%b, %v * %s) + %t * %s,
     nn.relu(%t * 2f - nn.dense(%c, %w * 2f)))
  })">;
static_assert(!structural_equal(before, expected) && structural_equal(after, expected));
}  // namespace backward

namespace forward {
constexpr auto before = relay<R"(
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3), float32], %c: Tensor[(?, 3), float32],
            %w: Tensor[(4, 3), float32], %v: Tensor[(3, 4), float32], %s: Tensor[(3,), float32], %t: Tensor[(3,), float32]) {
    (matmul(%s * %a, %v), nn.dense(%b * %s + %t, %w), nn.dense(nn.relu(%c * 2f + %t), %w))
  })">;
constexpr auto after = pass::fold_scales(before);
constexpr auto expected = relay<R"(
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3), float32], %c: Tensor[(?, 3), float32],
            %w: Tensor[(4, 3), float32], %v: Tensor[(3, 4), float32], %s: Tensor[(3,), float32], %t: Tensor[(3,), float32]) {
    (matmul(%a, %v * expand_dims(%s, axis=1)), nn.dense(%b, %w * %s, nn.dense(%t, %w)),
     nn.dense(nn.relu(%c + %t / 2f), %w * 2f))
  })">;
static_assert(!structural_equal(before, expected) && structural_equal(after, expected));
}  // namespace forward

// A scale of unknown sign, one for each row, a shared product, a residual, a `dyn` channel, and another activation.
constexpr auto unscalable = relay<R"(
  def @main(%x: Tensor[(N, 4), float32], %w: Tensor[(4, 4), float32], %s: Tensor[(4,), float32],
            %r: Tensor[(N, 1), float32], %d: Tensor[(?,), float32]) {
    %shared = nn.dense(%x, %w);
    (nn.relu(nn.dense(%x, %w)) * %s, nn.relu(nn.dense(%x, %w)) * -2f, nn.dense(nn.relu(%x * %s), %w),
     nn.dense(%x, %w) * %r, %shared * %s, %shared, (nn.dense(%x, %w) + %x) * %s, nn.dense(%x, %w) * %d,
     (tanh(nn.dense(%x, %w)) + %s) * %s, nn.dense(%s, %w) * sigmoid(%s))
  })">;
static_assert(structural_equal(pass::fold_scales(unscalable), unscalable));

namespace narrowing {
constexpr auto before = relay<R"(
  def @layer(%x, %w, %t) { nn.relu(nn.dense(%x, %w, %t)) }
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3), float32], %c: Tensor[(?, ?), float32],
            %d: Tensor[(2, 2), float64], %t: Tensor[(2,), float32], %p: bool) {
    (@layer(%b, %a, %t), if (%p) { matmul(%c, %a) } else { %c }, matmul(%d, %d))
  })">;
constexpr auto after = pass::mixed_precision(before);
constexpr auto expected = relay<R"(
  def @layer(%x, %w, %t) {
    nn.relu(nn.dense(cast(%x, dtype="bfloat16"), cast(%w, dtype="bfloat16"), %t, out_dtype="float32"))
  }
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3), float32], %c: Tensor[(?, ?), float32],
            %d: Tensor[(2, 2), float64], %t: Tensor[(2,), float32], %p: bool) {
    (@layer(%b, %a, %t),
     if (%p) { nn.matmul(cast(%c, dtype="bfloat16"), cast(%a, dtype="bfloat16"), out_dtype="float32") } else { %c },
     matmul(%d, %d))
  })">;
static_assert(!structural_equal(before, expected) && structural_equal(after, expected));
static_assert(structural_equal(pass::mixed_precision(expected), expected));
}  // namespace narrowing

using Data = Tensor<float, 2, 3>;
using Weight = Tensor<float, 3, 3>;
using Channels = Tensor<float, 3>;

}  // namespace

TEST_CASE("scales on both sides of a product keep its value, zero and negative ones too") {
  static constexpr auto layer = fn([](auto x, auto w, auto s, auto t) { return (matmul(x * s + t, w) - t) * s; });
  constexpr auto before = module_of<layer, Data, Weight, Channels, Channels>;
  constexpr auto after = pass::fold_scales(before);
  static_assert(!structural_equal(after, before));
  const Data x{{1, -2, 3}, {0.5, 7, -1}};
  const Weight w{{1, 2, 3}, {-4, 5, 6}, {7, -8, 10}};
  const Channels s{3, 0, -0.25}, t{1, 2, -5};
  const Data y = after(x, w, s, t);
  for (int row = 0; row < 2; ++row) {
    for (int column = 0; column < 3; ++column) {
      double total = -t(column);
      for (int k = 0; k < 3; ++k) total += (double{x(row, k)} * s(k) + t(k)) * w(k, column);
      CHECK_EQ(y(row, column), total * s(column));
    }
  }
}

TEST_CASE("mixed precision rounds the operands, and not the sum") {
  static constexpr auto product = fn([](auto a, auto b) { return matmul(a, b); });
  constexpr auto narrow = pass::mixed_precision(module_of<product, Channels, Channels>);
  // bf16 has 8 bits, so 1 + 2^-10 becomes 1, and a sum in it would lose the 2^-12.
  CHECK_ELEMENTS(narrow(Channels{1 + 0x1p-10F, 0x1p-12F, 3}, Channels{1, 1, 2}), 7 + 0x1p-12);
}
