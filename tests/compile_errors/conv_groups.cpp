#include <weft/weft.hpp>

using namespace weft;

void convolve(const Tensor<float, 1, 8, 5, 5>& x, const Tensor<float, 6, 2, 3, 3>& w) {
  const Tensor y = conv2d(x, w, groups<4>);  // error: conv2d: the groups do not divide the output ... groups<4>
}
