#include <weft/weft.hpp>

using namespace weft;

void convolve(const Tensor<float, 2, 3>& a) {
  const Tensor c = conv2d(a, a);  // error: conv2d: the data must have a batch axis ... (2, 3)
}
