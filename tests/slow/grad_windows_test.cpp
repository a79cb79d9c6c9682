// The gradients of convolutions, pools and recurrent layers against central differences.
#include "support/slopes.hpp"

using namespace weft;
using namespace test;

TEST_CASE("convolutions are right at the borders") {
  const auto images = [](auto x, auto w, auto b) {
    return blend(conv2d(x, w, b, padding<1, 0>, groups<2>),
                 conv2d(x, w, strides<2, 3>, padding<4, 0, 1, 2>, dilation<2, 1>, groups<2>));
  };
  for (const int side : {4, 5, 6}) {
    const int filters = side == 4 ? 44 : 6;  // many are copied in strips
    check_slopes("conv2d", images, drawn<Tensor<double, N, 4, M, K>>(1, 2, side, 11 - side),
                 drawn<Tensor<double, sym<"F">, 2, 3, 2>>(2, filters), drawn<Tensor<double, sym<"F">>>(3, filters));
  }
  const auto others = [](auto x, auto w) {
    return blend(conv3d(x, w, strides<1, 2, 2>, same_padding, nhwc),
                 conv1d(slice(x, 0, 0), slice(w, range(), range(), 0, 0), strides<2>, nhwc),
                 conv2d_transpose(slice(x, 0), slice(w, range(), range(), 0), strides<2, 1>, padding<1, 0>, nhwc));
  };
  check_slopes("conv1d, conv3d and conv2d_transpose", others, drawn<Tensor<double, 1, 2, 3, 4, 2>>(1),
               drawn<Tensor<double, 2, 2, 2, 3, 2>>(2));
}

TEST_CASE("pools") {
  const auto ops = [](auto x) {
    return blend(max_pool2d(x, window<2, 2>),
                 max_pool2d(x, window<3, 2>, strides<2, 1>, padding<1, 1>, dilation<1, 2>, ceil_mode),
                 avg_pool2d(x, window<3, 2>, strides<2, 3>, padding<1, 1>, ceil_mode, exclude_padding),
                 global_avg_pool2d(x));
  };
  for (const int side : {4, 5, 6}) check_slopes("pools", ops, drawn<Tensor<double, 1, 2, M, K>>(1, side, 11 - side));
}

TEST_CASE("a recurrent layer") {
  const auto ops = [](auto x, auto h, auto w) {
    const auto [all, last, cell] = lstm(x, h, h, w, w);
    return blend(all, last + cell);
  };
  check_slopes("lstm", ops, drawn<Tensor<double, N, 2>>(1, 3), drawn<Tensor<double, 2>>(2),
               drawn<Tensor<double, 8, 2>>(3));
}
