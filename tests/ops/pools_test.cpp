// Pools, resizing, and the norms of channels.
#include "support/harness.hpp"
#include "support/windows.hpp"

using namespace weft;
using namespace test;
namespace ref = reference;
using ref::Pooling;

namespace {
/// The batch, the height and the width: rows shorter than a vector, than two, and of several.
const std::vector<Sizes> sizes{{1, 1, 1},  {2, 4, 5},  {0, 3, 3},   {1, 5, 17},
                               {1, 2, 32}, {2, 7, 33}, {1, 6, 130}, {1, 3, 259}};
template <class T>
using Images = Tensor<T, N, 2, M, K>;
}  // namespace

TEST_CASE("padding never wins a max pool, and NaN always does") {
  const auto pooled = [](const Tensor<float, 1, 1, 3>& x) { return max_pool1d(x, window<2>, strides<1>, padding<1>); };
  CHECK_ELEMENTS(pooled({{{-3, -1, -2}}}), -3, -1, -1, -2);
  CHECK_ELEMENTS(pooled({{{-INFINITY, NAN, 2}}}), -INFINITY, NAN, NAN, 2);
}

TEST_CASE("max pools") {
  check_once<Images<float>>("3 x 3", EXPR(max_pool2d(a, window<3, 3>, strides<2, 2>, padding<1, 1>, ceil_mode)),
                            WHOLE(ref::pool(a, Pooling::largest, {3, 3}, {{2, 2}, {1, 1}}, true)), {.sizes = sizes});
  check_once<Images<std::int8_t>>(
      "dilated, and with a stride beyond the window",
      EXPR(max_pool2d(a, window<1, 3>, strides<3, 2>, dilation<2>, same_padding)),
      WHOLE(ref::pool(a, Pooling::largest, {1, 3}, {.strides = {3, 2}, .dilation = {2, 2}, .same = true})),
      {.low = -128, .high = 50, .sizes = sizes});
}

TEST_CASE("average pools count the padding unless told not to, and never what ceil_mode adds") {
  const Options options{.ulps = 2, .scale = 4, .sizes = sizes};
  check_once<Images<float>>("padded", EXPR(avg_pool2d(a, window<2, 3>, strides<3, 2>, padding<1>, ceil_mode)),
                            WHOLE(ref::pool(a, Pooling::mean, {2, 3}, {{3, 2}, {1, 1}}, true)), options);
  check_once<Tensor<double, N, M, K, 3>>(
      "large", EXPR(avg_pool2d(a, window<5, 6>, strides<1>, padding<2, 3>, exclude_padding, nhwc)),
      WHOLE(ref::channels_last(ref::pool(ref::channels_first(a), Pooling::mean_inside, {5, 6}, {.before = {2, 3}}))),
      options);
}

TEST_CASE("integer averages round towards zero") {
  const Tensor<std::int8_t, 1, 2, 2, 2> x{{{{-128, -128}, {-128, -127}}, {{127, 127}, {127, 126}}}};
  CHECK_ELEMENTS(concat(avg_pool2d(x, window<2>), global_avg_pool2d(x)), -127, 126, -127, 126);
}

namespace {
[[maybe_unused]] void types(const Tensor<float, N, 2, 5, 6>& x) {
  static_assert(typed<decltype(max_pool2d(x, window<2>, ceil_mode)), float, N, 2, 3, 3>);
  // A fourth row of windows would start in the padding.
  static_assert(typed<decltype(max_pool2d(x, window<2>, padding<1>, ceil_mode)), float, N, 2, 3, 4>);
  static_assert(kernel_count<decltype(max_pool2d(relu(x), window<3>, padding<1>) + 1)> == 1);
}
}  // namespace

// The expected values are those of PyTorch's `interpolate`.
TEST_CASE("resize2d") {
  const Tensor<float, 1, 1, 2, 3> x{{{{0, 4, 8}, {16, 32, 0}}}};
  CHECK_ELEMENTS(resize2d(x, 3, 2_c), 0, 4, 0, 4, 16, 32);
  CHECK_ELEMENTS(resize2d(x, 4_c, 2, bilinear), 1, 7, 5.75, 7.25, 15.25, 7.75, 20, 8);
  const Tensor<std::uint8_t, 1, 2, 3, 1> bytes{{{{0}, {255}, {250}}, {{10}, {0}, {200}}}};
  CHECK_ELEMENTS(resize2d(bytes, 3_c, 5_c, bicubic, align_corners, nhwc), 0, 128, 255, 255, 250, 5, 57, 128, 188, 225,
                 10, 0, 0, 99, 200);
}

TEST_CASE("batch_norm and group_norm") {
  const Tensor<float, 1, 4, 2> x{{{1, 1}, {7, 7}, {0, 8}, {8, 0}}};
  const Tensor<float, 4> gamma{1, 2, 3, 4}, beta{0, 10, 20, 30};
  // The variances are 0, 3, 15 and 63 and epsilon is 1, so the deviations are 1, 2, 4 and 8.
  CHECK_ELEMENTS(batch_norm(x, gamma, beta, gamma, Tensor<float, 4>{0, 3, 15, 63}, epsilon(1)), 0, 0, 15, 15, 17.75,
                 23.75, 32, 28);
  // Both groups have mean 4; their deviations are 3 and 4.
  const Array expected{{1, 4, 2}, {-1, -1, 12, 12, 17, 23, 34, 26}};
  CHECK(difference(read(group_norm(x, gamma, beta, groups<2>, epsilon(0))), expected, DType::float32, {.ulps = 2}) ==
        "");
}
