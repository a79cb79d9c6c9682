// `cse`, `dead_code` and `inline_calls`.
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

}  // namespace
