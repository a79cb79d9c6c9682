#include <weft/weft.hpp>

using namespace weft;

void convolve(const Tensor<float, 1, 3, 8, 8>& x, const Tensor<float, 6, 4, 3, 3>& w) {
  const Tensor y = conv2d(x, w);  // error: conv2d: ... different input channels ... (1, 3, 8, 8) and (6, 4, 3, 3)
}
