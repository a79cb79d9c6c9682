#include <weft/weft.hpp>

using namespace weft;

void store(Tensor<double, 2, 3>& b, const Tensor<float, 2, 3>& a) {
  b = a + 1;  // error: element types differ, use ... double and float
}
