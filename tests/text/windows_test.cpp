// Convolutions, pools and norms in the text form, and under the passes that know them.
#include "support/harness.hpp"

using namespace weft;
using test::N;

namespace {

using Images = Tensor<float, N, 4, 8, 8>;
using Weight = Tensor<float, 4, 2, 3, 3>;
using Channels = Tensor<float, 4>;

constexpr auto written = relay<R"(
  def @main(%x, %w, %c) {
    %0 = nn.conv2d(%x, %w, channels=4, kernel_size=[3, 3], padding=[1, 1, 1, 1], groups=2, data_layout="NCHW");
    %1 = nn.batch_norm(%0, %c, %c, %c, %c, epsilon=0.001).0;
    %2 = nn.max_pool2d(%1, pool_size=[3, 3], strides=[2, 2], ceil_mode=False);
    %3 = nn.avg_pool2d(nn.group_norm(%2, %c, %c, num_groups=2), pool_size=[2, 2], layout="NHWC");
    nn.global_avg_pool2d(image.resize2d(%3, size=[5, 6], coordinate_transformation_mode="align_corners"))
  })">;
constexpr auto meant = fn([](auto x, auto w, auto c) {
  const auto y = conv2d(x, w, channels<4>, kernel_size<3, 3>, padding<1, 1, 1, 1>, groups<2>);
  const auto pooled = max_pool2d(batch_norm(y, c, c, c, c, epsilon(0.001)), window<3, 3>, strides<2, 2>);
  const auto means = avg_pool2d(group_norm(pooled, c, c, groups<2>), window<2, 2>, strides<1>, exclude_padding, nhwc);
  return global_avg_pool2d(resize2d(means, 5_c, 6_c, bilinear, align_corners));
});
constexpr auto expected = module_of<meant, Images, Weight, Channels>;
static_assert(structural_equal(module_of<written, Images, Weight, Channels>, expected));
static_assert(structural_equal(relay<text_of<expected>>, expected));

/// The second factor is as long as the channels, but lies along the width.
constexpr auto scaled = fn([](auto x, auto w, auto c) {
  return conv2d(conv2d(x, w, c, groups<2>) * with_trailing_axes<2>(c), w, groups<2>) * c;
});
constexpr auto folded = fn([](auto x, auto w, auto c) {
  const auto factors = flatten(with_trailing_axes<2>(c));
  const auto weight = w * with_trailing_axes<3>(factors);
  return conv2d(conv2d(x, weight, c * factors, groups<2>), w, groups<2>) * c;
});
static_assert(structural_equal(pass::fold_scales(module_of<scaled, Images, Weight, Channels>),
                               module_of<folded, Images, Weight, Channels>));

constexpr auto wide = fn([](auto x, auto w) { return conv2d(x, w, groups<2>); });
constexpr auto narrowed =
    fn([](auto x, auto w) { return conv2d(cast<bf16>(x), cast<bf16>(w), out_type<float>, groups<2>); });
static_assert(structural_equal(pass::mixed_precision(module_of<wide, Images, Weight>),
                               module_of<narrowed, Images, Weight>));

}  // namespace

TEST_CASE("a convolution prints as Relay's") {
  const std::string text = to_text(conv2d(Images(1), Weight(), strides<2>, same_padding, groups<2>));
  CHECK_MESSAGE(text.find("nn.conv2d(%x0, %x1, strides=[2], padding=True, groups=2)") != std::string::npos, text);
}
