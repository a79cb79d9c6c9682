// Convolutions, pools, resizing and the norms of channels. `./run compare` tries many more combinations.
#include "support/windows.hpp"
#include "support/harness.hpp"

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
  check_once<Tensor<float, N, 4, M, K>, Tensor<float, 4, 3, 4, 3>, Tensor<float, 6>>(
      "strides that divide the kernel",
      EXPR(conv2d_transpose(a, b, c, strides<2, 3>, padding<3, 1, 0, 2>, output_padding<1, 2>, groups<2>)),
      WHOLE(ref::transposed_convolution(a, b, c, {{2, 3}, {3, 1}, {0, 2}, {1, 1}, 2}, {1, 2})), images);
}

TEST_CASE("an element that is not finite reaches only its own window of a transposed convolution") {
  Options spoiled = images;
  spoiled.prepare = [](std::vector<Array>& operands) {
    Values& data = operands[0].values;
    for (std::size_t i = 7; i < data.size(); i += 61) data[i] = i % 2 == 0 ? ref::infinity : std::nan("");
    return true;
  };
  check_once<Tensor<float, N, 2, M, K>, Tensor<float, 2, 1, 3, 3>, Tensor<float, 2>>(
      "depthwise", EXPR(conv2d_transpose(a, b, c, strides<2, 4>, dilation<1, 2>, groups<2>)),
      WHOLE(ref::transposed_convolution(a, b, c, {{2, 4}, {}, {}, {1, 2}, 2})), spoiled);
  check_once<Tensor<float, N, 2, M, K>, Tensor<float, 2, 3, 4, K>, Tensor<float, 3>>(
      "taps that vary", EXPR(conv2d_transpose(a, b, c, strides<2, 4>)),
      WHOLE(ref::transposed_convolution(a, b, c, {{2, 4}})), spoiled);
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

using ref::Pooling;

namespace {
/// The batch, the height and the width: rows shorter than a vector, than two, and of several.
const std::vector<Sizes> sizes{{1, 1, 1},  {2, 4, 5},  {0, 3, 3},   {1, 5, 17},
                               {1, 2, 32}, {2, 7, 33}, {1, 6, 130}, {1, 3, 259}};
template <class T>
using Maps = Tensor<T, N, 2, M, K>;
}  // namespace

TEST_CASE("padding never wins a max pool, and NaN always does") {
  const auto pooled = [](const Tensor<float, 1, 1, 3>& x) { return max_pool1d(x, window<2>, strides<1>, padding<1>); };
  CHECK_ELEMENTS(pooled({{{-3, -1, -2}}}), -3, -1, -1, -2);
  CHECK_ELEMENTS(pooled({{{-INFINITY, NAN, 2}}}), -INFINITY, NAN, NAN, 2);
}

TEST_CASE("max pools") {
  std::vector with_large = sizes;
  with_large.push_back({3, 130, 259});  // for threads
  check_once<Maps<float>>("3 x 3", EXPR(max_pool2d(a, window<3, 3>, strides<2, 2>, padding<1, 1>, ceil_mode)),
                          WHOLE(ref::pool(a, Pooling::largest, {3, 3}, {{2, 2}, {1, 1}}, true)),
                          {.high = 1, .sizes = with_large});
  check_once<Maps<std::int8_t>>(
      "dilated, and with a stride beyond the window",
      EXPR(max_pool2d(a, window<1, 3>, strides<3, 2>, dilation<2>, same_padding)),
      WHOLE(ref::pool(a, Pooling::largest, {1, 3}, {.strides = {3, 2}, .dilation = {2, 2}, .same = true})),
      {.low = -128, .high = 50, .sizes = sizes});
}

TEST_CASE("average pools count the padding unless told not to, and never what ceil_mode adds") {
  const Options options{.ulps = 2, .scale = 4, .sizes = sizes};
  check_once<Maps<float>>("padded", EXPR(avg_pool2d(a, window<2, 3>, strides<3, 2>, padding<1>, ceil_mode)),
                          WHOLE(ref::pool(a, Pooling::mean, {2, 3}, {{3, 2}, {1, 1}}, true)), options);
  check_once<Tensor<double, N, M, K, 3>>(
      "large", EXPR(avg_pool2d(a, window<5, 6>, strides<1>, padding<2, 3>, exclude_padding, nhwc)),
      WHOLE(ref::channels_last(ref::pool(ref::channels_first(a), Pooling::mean_inside, {5, 6}, {.before = {2, 3}}))),
      options);
  check_once<Tensor<double, N, M, K, 3>>(
      "too long to write out", EXPR(avg_pool2d(a, window<3, 28>, strides<1>, padding<2, 14>, exclude_padding, nhwc)),
      WHOLE(ref::channels_last(ref::pool(ref::channels_first(a), Pooling::mean_inside, {3, 28}, {.before = {2, 14}}))),
      options);
}

TEST_CASE("integer averages round towards zero") {
  const Tensor<std::int8_t, 1, 2, 2, 2> x{{{{-128, -128}, {-128, -127}}, {{127, 127}, {127, 126}}}};
  CHECK_ELEMENTS(global_avg_pool2d(x), -127, 126);
}

namespace {
[[maybe_unused]] void types(const Tensor<float, N, 2, 5, 6>& x) {
  static_assert(typed<decltype(max_pool2d(x, window<2>, ceil_mode)), float, N, 2, 3, 3>);
  // A fourth row of windows would start in the padding.
  static_assert(typed<decltype(max_pool2d(x, window<2>, padding<1>, ceil_mode)), float, N, 2, 3, 4>);
  static_assert(kernel_count<decltype(max_pool2d(relu(x), window<2>, padding<1>) + 1)> == 1);
}
}  // namespace

// The expected values are those of PyTorch's `interpolate`.
TEST_CASE("resize2d") {
  const Tensor<float, 1, 1, 2, 3> x{{{{0, 4, 8}, {16, 32, 0}}}};
  CHECK_ELEMENTS(resize2d(x, 3, 2_c), 0, 4, 0, 4, 16, 32);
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
