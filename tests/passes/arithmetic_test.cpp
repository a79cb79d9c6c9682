// `simplify`, `fold_constants`, `fold_scales` and `mixed_precision`.
#include "support/harness.hpp"

using namespace weft;

namespace {

namespace identities {
constexpr auto before = relay<R"(
  def @inner(%v) { nn.relu(nn.relu(1f * %v)) }
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3, 4), float32], %c: Tensor[(?, ?), float32],
            %i: Tensor[(?,), int8], %p: bool) {
    (-(-(%a * ones(shape=[3], dtype="float32") / 1f)) - 0f + -0f,
     reshape(flatten(%a), newshape=[3, 2]),
     transpose(transpose(%b, axes=[1, 2, 0]), axes=[0, 2, 1]),
     match_cast(reshape(%b, newshape=[N, 3, 4]), shape=[$N, 3, 4]),
     if (%p) { transpose(transpose(@inner(%c))) } else { cast(cast(%c, dtype="float64"), dtype="float32") },
     cast(cast(%i + 0i8, dtype="int16"), dtype="float32"))
  })">;
constexpr auto after = pass::simplify(before);
constexpr auto expected = relay<R"(
  def @inner(%v) { nn.relu(%v) }
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3, 4), float32], %c: Tensor[(?, ?), float32],
            %i: Tensor[(?,), int8], %p: bool) {
    (%a, reshape(%a, newshape=[3, 2]), transpose(%b, axes=[1, 0, 2]), %b,
     if (%p) { @inner(%c) } else { %c }, cast(%i, dtype="float32"))
  })">;
static_assert(!structural_equal(before, expected) && structural_equal(after, expected));

// Each of these would change a value or a shape, or lose a check.
constexpr auto traps = relay<R"(
  def @main(%a: Tensor[(2, 1), float32], %b: Tensor[(N,), float32], %c: Tensor[(?, ?), float32],
            %i: Tensor[(3,), int32], %n: size) {
    let %unused = exp(%a);
    (%a * 0f, %a + 0f, %a - -0f, %a * ones(shape=[3], dtype="float32"), %b * ones(shape=[4], dtype="float32"),
     %c * ones(shape=[%n], dtype="float32"), reshape(%c, newshape=[%n, %n]), !(!%i),
     reshape(reshape(%a, newshape=[%n]), newshape=[1, 2]), match_cast(%c, shape=[$N, ?]),
     cast(cast(%a, dtype="bfloat16"), dtype="float32"), cast(cast(%i, dtype="float32"), dtype="int32"),
     cast(cast(%i, dtype="float64"), dtype="int8"))
  })">;
static_assert(structural_equal(pass::simplify(traps), traps));
}  // namespace identities

namespace constants {
constexpr auto before = relay<R"(
  def @inner(%v) { %v * (1f + 2f) }
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3), float32], %c: Tensor[(?,), float32], %p: bool) {
    %t = constant([[1, 2, 3], [4, 5, 6]], dtype="float32");
    %k = constant([[100, -7], [3, 0]], dtype="int8");
    (%a + transpose(reshape(%t, newshape=[3, 2])) * sqrt(4f),
     %b / sqrt(number(dim(%b, axis=1), dtype="float32") + 6f),
     if (%p) { @inner(%c) } else { %c * max(nn.relu(-%t + 3f)) },
     concatenate((%k + %k, floor_divide(%k, -2i8)), axis=1), sum(%k, axis=[0]), where(%t > 2f, %t, 0f))
  })">;
constexpr auto after = pass::fold_constants(before);
constexpr auto expected = relay<R"(
  def @inner(%v) { %v * 3f }
  def @main(%a: Tensor[(2, 3), float32], %b: Tensor[(N, 3), float32], %c: Tensor[(?,), float32], %p: bool) {
    (%a + constant([[2, 6, 10], [4, 8, 12]], dtype="float32"), %b / 3f, if (%p) { @inner(%c) } else { %c * 2f },
     constant([[-56, -14, -50, 3], [6, 0, -2, 0]], dtype="int8"), constant([103, -7], dtype="int64"),
     constant([[0, 0, 3], [4, 5, 6]], dtype="float32"))
  })">;
static_assert(!structural_equal(before, expected) && structural_equal(after, expected));

// These depend on the target, grow, are not finite, or fail at run time.
constexpr auto traps = relay<R"(
  def @main(%b: Tensor[(N,), float32]) {
    %t = constant([0.1, 0.2], dtype="float32");
    (exp(1f), sum(%t), %t * 0.3f + %t, broadcast_to(%t, shape=[2, 2]), zeros(shape=[4], dtype="float32"),
     %t + constant([[1], [2]], dtype="float32"), 1f / 0f, 1e30f * 1e30f, cast(1e30f, dtype="int32"),
     weft.take(%t, 5), number(dim(%b, axis=0), dtype="float32") + 1f)
  })">;
static_assert(structural_equal(pass::fold_constants(traps), traps));
}  // namespace constants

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

// 300 calls, which take several rounds of folding, and some of which stay.
template <bool Folded>
constexpr auto long_chain = fn([](auto x, auto w) {
  for (int i = 0; i < 60; ++i) {
    x = x + exp(constant<float>({1}));
    if constexpr (Folded) {
      x = dense(x, w * expand_dims(constant<float>({1 + i, 2 + i, 3 + i}), axis<1>));
    } else {
      x = dense(x, w) * (constant<float>({1, 2, 3}) + i);
    }
  }
  return x;
});
static_assert(structural_equal(pass::fold_scales(pass::fold_constants(module_of<long_chain<false>, Data, Weight>)),
                               module_of<long_chain<true>, Data, Weight>));

}  // namespace

TEST_CASE("folded constants have the bits that the C++ operators give") {
  static constexpr auto roots = fn([] {
    return std::tuple{sqrt(constant<float>({2, 0.1F, 3e-20F, 7e20F})) / 3,
                      sqrt(constant<double>({2, 0.1, 3e-20, 7e20})) / 3};
  });
  constexpr auto folded = pass::fold_constants(module_of<roots>);
  static_assert(!structural_equal(folded, module_of<roots>));
  const auto [narrow, wide] = eval(folded());
  CHECK_ELEMENTS(narrow, std::sqrt(2.0F) / 3, std::sqrt(0.1F) / 3, std::sqrt(3e-20F) / 3, std::sqrt(7e20F) / 3);
  CHECK_ELEMENTS(wide, std::sqrt(2.0) / 3, std::sqrt(0.1) / 3, std::sqrt(3e-20) / 3, std::sqrt(7e20) / 3);
}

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
