// `fuse`. The groups are those that docs/fusion.md promises.
#include "support/harness.hpp"

using namespace weft;

namespace {

namespace layers {
constexpr auto before = relay<R"(
  def @layer(%x, %w) { nn.relu(nn.dense(%x, %w) * 2f) }
  def @main(%x: Tensor[(N, 64), float32], %w: Tensor[(64, 64), float32]) {
    nn.softmax(matmul(@layer(%x, %w), transpose(%w)))
  })">;
constexpr auto after = pass::fuse(before);
constexpr auto expected = relay<R"(
  def @first(%x, %w) { nn.relu(nn.dense(%x, %w) * 2f) }
  def @second(%w, %h) { nn.softmax(matmul(%h, transpose(%w))) }
  def @main(%x: Tensor[(N, 64), float32], %w: Tensor[(64, 64), float32]) { @second(%w, @first(%x, %w)) })">;
static_assert(!structural_equal(before, expected) && structural_equal(after, expected));
static_assert(structural_equal(pass::fuse(after), expected));
}  // namespace layers

namespace regions {
constexpr auto before = relay<R"(
  def @main(%a: Tensor[(8, 32), float32], %c: Tensor[(?,), float32], %p: bool) {
    %e = exp(%a);
    %total = sum(%e, axis=[1], keepdims=True);
    (%e, %total, if (%p) { abs(weft.cumsum(%c * %c)) } else { %c })
  })">;
constexpr auto after = pass::fuse(before);
constexpr auto expected = relay<R"(
  def @both(%a) { %e = exp(%a); (%e, sum(%e, axis=[1], keepdims=True)) }
  def @square(%c) { %c * %c }
  def @running(%c) { weft.cumsum(%c) }
  def @size(%c) { abs(%c) }
  def @main(%a: Tensor[(8, 32), float32], %c: Tensor[(?,), float32], %p: bool) {
    %0 = @both(%a);
    (%0.0, %0.1, if (%p) { @size(@running(@square(%c))) } else { %c })
  })">;
static_assert(!structural_equal(before, expected) && structural_equal(after, expected));
}  // namespace regions

constexpr auto nothing_to_fuse = relay<"def @main(%x: Tensor[(N,), float32]) { (%x, 1f) }">;
static_assert(structural_equal(pass::fuse(nothing_to_fuse), nothing_to_fuse));

}  // namespace

TEST_CASE("a fused module gives the same numbers") {
  static constexpr auto running = fn([](auto x, auto k) { return cumsum(x * k) / x.dim(0_c) + constant<float>({1}); });
  constexpr auto fused = pass::fuse(module_of<running, Tensor<float, dyn>, float>);
  CHECK_ELEMENTS(fused(Tensor<float, dyn>{1, 2, 3, 4}, 2.0F), 1.5, 2.5, 4, 6);
}
