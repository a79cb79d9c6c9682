#include <weft/weft.hpp>

using namespace weft;

void grow(const Tensor<int, 3>& a) {
  const Tensor c = exp(a);  // error: exp: needs a floating type ... int32_t
}
