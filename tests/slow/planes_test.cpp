// A convolution with few filters in a group, from NCHW data to an NCHW result.
#include "support/harness.hpp"
#include "support/windows.hpp"

using namespace weft;
using namespace test;
namespace ref = reference;

TEST_CASE("small groups run channel by channel") {
  using Data = Tensor<float, N, 4, M, K>;
  using Weights = Tensor<float, 6, 2, 3, 2>;
  const auto layer = EXPR(conv2d(a, b, c, padding<1, 0, 2, 3>, dilation<2, 1>, groups<2>));
  CHECK(explain(layer(Data(1, 9, 9), Weights(), Tensor<float, 6>())).find("channel by channel") != std::string::npos);
  check_once<Data, Weights, Tensor<float, 6>>(
      "planes", layer, WHOLE(ref::convolution(a, b, c, {{1, 1}, {1, 0}, {2, 3}, {2, 1}, 2})),
      {.ulps = 4, .scale = 64, .sizes = {{2, 5, 19}, {0, 6, 5}, {1, 2, 1}, {2, 70, 301}}});
}

TEST_CASE("so does one group with few filters") {
  const Options images{.ulps = 4, .scale = 256, .sizes = {{2, 5, 19}, {0, 6, 5}, {1, 1, 1}, {1, 70, 301}}};
  const auto layer = EXPR(conv2d(a, b, c, padding<1>));
  const auto plainly = WHOLE(ref::convolution(a, b, c, {{1, 1}, {1, 1}, {1, 1}}));
  using Grey = Tensor<float, N, 1, M, K>;
  using Weights = Tensor<float, 11, 1, 3, 3>;
  CHECK(explain(layer(Grey(1, 9, 9), Weights(), Tensor<float, 11>())).find("channel by channel") != std::string::npos);
  check_once<Grey, Weights, Tensor<float, 11>>("one channel", layer, plainly, images);
  check_once<Tensor<float, N, 28, M, K>, Tensor<float, 2, 28, 3, 3>, Tensor<float, 2>>("the most channels", layer,
                                                                                       plainly, images);
}
