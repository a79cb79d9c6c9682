// `simplify` and `fold_constants`.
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
