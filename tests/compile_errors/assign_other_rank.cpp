#include <weft/weft.hpp>

using namespace weft;

void store(Tensor<float, 6>& b, const Tensor<float, 2, 3>& a) {
  b = a + 1;  // error: destination and value differ in shape ... (6) and (2, 3)
}
