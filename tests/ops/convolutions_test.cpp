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

TEST_CASE("same_padding is SAME_UPPER, also where the stride exceeds the window") {
  check_once<Tensor<std::uint8_t, N, M, K, 3>, Tensor<std::int8_t, 5, 3, 2, 4>>(
      "nhwc", EXPR(conv2d(a, b, nhwc, same_padding, strides<4, 2>, out_type<std::int32_t>)),
      WHOLE(ref::channels_last(ref::convolution(ref::channels_first(a), b, {.strides = {4, 2}, .same = true}))),
      {.low = -128, .high = 127, .sizes = {{1, 7, 6}, {2, 5, 19}, {1, 8, 1}, {1, 2, 2}}});
}

TEST_CASE("conv1d and conv3d") {
  check_once<Tensor<double, N, 2, M>, Tensor<double, 3, 2, K>>(
      "conv1d", EXPR(conv1d(a, b, padding<2, 0>)), WHOLE(ref::convolution(a, b, {.before = {2}, .after = {0}})),
      {.ulps = 4, .scale = 64, .sizes = {{1, 7, 6}, {2, 1, 3}, {3, 40, 1}}});
  check_once<Tensor<f16, 1, 2, 4, 5, 6>, Tensor<f16, 3, 2, 2, 3, 1>>(
      "conv3d", EXPR(conv3d(a, b, strides<2>, padding<1, 1, 0>, kernel_size<2, 3, 1>, channels<3>)),
      WHOLE(ref::convolution(a, b, {{2, 2, 2}, {1, 1, 0}})), {.ulps = 0.5, .scale = 0.1});
}
