// The relation and the lowering of convolutions.
#include "support/harness.hpp"
#include "support/windows.hpp"

using namespace weft;
using namespace test;
namespace ref = reference;

namespace {
/// The batch, the height and the width.
const Options images{.ulps = 4, .scale = 64, .sizes = {{1, 7, 6}, {2, 5, 19}, {0, 6, 5}, {1, 34, 33}}};
}  // namespace

TEST_CASE("conv2d takes strides, uneven padding, dilation, groups and a bias") {
  check_once<Tensor<float, N, 4, M, K>, Tensor<float, 6, 2, 3, 2>, Tensor<float, 6>>(
      "conv2d", EXPR(conv2d(a, b, c, strides<2, 1>, padding<1, 0, 2, 3>, dilation<1, 3>, groups<2>)),
      WHOLE(ref::convolution(a, b, c, {{2, 1}, {1, 0}, {2, 3}, {1, 3}, 2})), images);
}

TEST_CASE("conv2d_transpose spreads each element over the result") {
  check_once<Tensor<float, N, 4, M, K>, Tensor<float, 4, 3, 4, 3>, Tensor<float, 6>>(
      "strided",
      EXPR(conv2d_transpose(a, b, c, strides<2, 3>, padding<3, 1, 0, 2>, output_padding<1, 2>, dilation<1, 2>,
                            groups<2>)),
      WHOLE(ref::transposed_convolution(a, b, c, {{2, 3}, {3, 1}, {0, 2}, {1, 2}, 2}, {1, 2})), images);
}

namespace {
using Images = Tensor<float, N, 3, M, 8>;
[[maybe_unused]] void types(const Images& x, const Tensor<float, 3, 3, 3, 3>& w) {
  static_assert(typed<decltype(conv2d(x, w, same_padding)), float, N, 3, M, 8>);
  static_assert(typed<decltype(conv2d(x, w, padding<1>, strides<2>)), float, N, 3, (M - 1) / 2 + 1, 4>);
  static_assert(typed<decltype(conv2d_transpose(x, w, same_padding, strides<2>)), float, N, 3, M * 2, 16>);
}

constexpr auto stem = fn([](auto w, auto x) { return conv2d(x, w, channels<8>, kernel_size<3, 5>, groups<2>); });
static_assert(std::same_as<solved_t<stem, Open<float>, Tensor<float, N, 6, 9, 9>>, Tensor<float, 8, 3, 3, 5>>);
}  // namespace

TEST_CASE("shapes that are only known at run time are checked then") {
  using Any = Tensor<float, dyn, dyn, dyn, dyn>;
  const auto shape = [](const Any& x, const Any& w) { return conv2d(x, w, groups<2>).shape(); };
  CHECK(shape(Any(1, 4, 5, 5), Any(6, 2, 3, 5))[3] == 1);
  CHECK_THROWS_WITH_AS(shape(Any(1, 4, 5, 5), Any(6, 4, 3, 3)),
                       "ShapeError: conv2d: the data and the weight have different input channels: (1, 4, 5, 5) and "
                       "(6, 4, 3, 3)",
                       ShapeError);
  CHECK_THROWS_WITH(shape(Any(1, 4, 5, 5), Any(3, 2, 3, 3)), doctest::Contains("do not divide the output channels"));
  CHECK_THROWS_WITH(shape(Any(1, 4, 5, 5), Any(6, 2, 3, 6)), doctest::Contains("larger than the padded data"));
  CHECK_THROWS_WITH(shape(Any(1, 4, 5, 5), Any(6, 2, 0, 3)), doctest::Contains("the kernel is empty"));
}

TEST_CASE("conv3d sums f16 in float, and rounds once") {
  check_once<Tensor<f16, 1, 2, 4, 5, 6>, Tensor<f16, 3, 2, 2, 3, 1>>(
      "conv3d", EXPR(conv3d(a, b, strides<2>, padding<1, 1, 0>, kernel_size<2, 3, 1>, channels<3>)),
      WHOLE(ref::convolution(a, b, {{2, 2, 2}, {1, 1, 0}})), {.ulps = 0.5, .scale = 0.1});
}
