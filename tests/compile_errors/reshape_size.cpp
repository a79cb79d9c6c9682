#include <weft/weft.hpp>

using namespace weft;

void shape(const Tensor<float, 2, 3>& a) {
  const Tensor c = reshape(a, 4_c, 2_c);  // error: number of elements differs ... (2, 3) and (4, 2)
}
