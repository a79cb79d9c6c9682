#include <weft/weft.hpp>

using namespace weft;

void multiply(const Tensor<float, 2, 3>& a) {
  const Tensor y = einsum<"ij,jk->ik">(a, a);  // error: einsum: the axes of a summed ... (2, 3) ... equation<ij,jk->ik>
}
