#include <weft/weft.hpp>

using namespace weft;

void total(const Tensor<float, 2, 3>& a) {
  const Tensor c = sum(a, 0);  // error: sum: ... an axis is written as axis<0>
}
