#include <weft/weft.hpp>

using namespace weft;

void print(const Tensor<float, 2, 3>& a) {
  const float first = a(0);  // error: an index for each axis ... has 1: (2, 3)
}
