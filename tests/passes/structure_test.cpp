// `cse`, `dead_code`, `inline_calls` and `fuse`, whose groups are those that docs/fusion.md promises.
#include "support/harness.hpp"

using namespace weft;

namespace {

namespace merging {
constexpr auto before = relay<R"(
  def @twice(%v) { exp(%v) + exp(%v) }
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3), float32], %c: Tensor[(?, ?), float32], %p: bool) {
    let %early = abs(%b);
    let %arms = if (%p) { abs(%b) + sin(%b) } else { sin(%b) };
    (%a * 2f + %a * 2f + %a * 3f, %early + %arms + sin(%b), @twice(%c) - @twice(%c),
     %a * constant([1, 2, 3], dtype="float32") - %a * constant([1, 2, 3], dtype="float32"))
  })">;
constexpr auto after = pass::cse(before);
constexpr auto expected = relay<R"(
  def @twice(%v) { %0 = exp(%v); %0 + %0 }
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3), float32], %c: Tensor[(?, ?), float32], %p: bool) {
    let %early = abs(%b);
    let %arms = if (%p) { %early + sin(%b) } else { sin(%b) };
    %0 = %a * 2f;
    %1 = @twice(%c);
    %2 = %a * constant([1, 2, 3], dtype="float32");
    (%0 + %0 + %a * 3f, %early + %arms + sin(%b), %1 - %1, %2 - %2)
  })">;
static_assert(!structural_equal(before, expected) && structural_equal(after, expected));
static_assert(structural_equal(pass::cse(expected), expected));
}  // namespace merging

namespace dropping {
constexpr auto before = relay<R"(
  def @unused(%v) { exp(%v) }
  def @used(%v, %ignored) { let %dead = sin(%v); abs(%v) }
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3), float32], %c: Tensor[(?,), float32], %p: bool) {
    let %chain = @unused(%a * 2f);
    let %branch = if (%p) { @used(%b, %a) } else { %b };
    let %needed = match_cast(%c, shape=[K]);
    let %needless = match_cast(%c, shape=[L]);
    (if (%p) { let %dead = cos(%b); @used(%b, %a) } else { %b }, zeros(shape=[$K], dtype="float32"))
  })">;
constexpr auto after = pass::dead_code(before);
constexpr auto expected = relay<R"(
  def @used(%v, %ignored) { abs(%v) }
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3), float32], %c: Tensor[(?,), float32], %p: bool) {
    let %needed = match_cast(%c, shape=[K]);
    (if (%p) { @used(%b, %a) } else { %b }, zeros(shape=[$K], dtype="float32"))
  })">;
static_assert(!structural_equal(before, expected) && structural_equal(after, expected));
static_assert(structural_equal(pass::dead_code(expected), expected));
}  // namespace dropping

namespace inlining {
constexpr auto before = relay<R"(
  def @both(%v) { (exp(%v), %v) }
  def @outer(%v) { %0 = @both(%v); %0.0 + %0.1 }
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3), float32], %c: Tensor[(?,), float32], %p: bool) {
    (@outer(%a), @outer(%a), if (%p) { @outer(%b) } else { %b }, @outer(%c))
  })">;
constexpr auto after = pass::inline_calls(before);
constexpr auto expected = relay<R"(
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3), float32], %c: Tensor[(?,), float32], %p: bool) {
    (exp(%a) + %a, exp(%a) + %a, if (%p) { exp(%b) + %b } else { %b }, exp(%c) + %c)
  })">;
static_assert(!structural_equal(before, expected) && structural_equal(after, expected));
static_assert(structural_equal(pass::inline_calls(expected), expected));
}  // namespace inlining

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
