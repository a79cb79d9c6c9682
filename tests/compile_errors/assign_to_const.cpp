#include <weft/weft.hpp>

using namespace weft;

void store(const Tensor<float, 2, 3>& a) {
  a = a + 1;  // error: assign: the destination is const
}
