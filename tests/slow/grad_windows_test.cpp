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

TEST_CASE("an infinite seed or weight of a strided convolution reaches only the data that it met") {
  constexpr auto slope = grad(fn([](auto x, auto w, auto seed) { return sum(conv1d(x, w, strides<2>) * seed); }));
  for (const bool in_seed : {true, false}) {
    auto w = drawn<Tensor<double, 2, 1, 3>>(1);
    auto seed = drawn<Tensor<double, 1, 2, 4>>(2);
    (in_seed ? seed(0, 1, 1) : w(1, 0, 2)) = reference::infinity;
    Array expected{{1, 1, 10}, Values(10)};
    for (index_t filter = 0; filter < 2; ++filter) {
      for (index_t at = 0; at < 4; ++at) {
        for (index_t tap = 0; tap < 3; ++tap)
          expected.values.data()[2 * at + tap] += seed(0, filter, at) * w(filter, 0, tap);
      }
    }
    const Array actual = read(slope(drawn<Tensor<double, 1, 1, 10>>(3), w, seed));
    CHECK_EQ(difference(actual, expected, DType::float64, {.ulps = 4, .scale = 1}), "");
  }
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
