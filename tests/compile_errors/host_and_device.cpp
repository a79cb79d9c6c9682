#include <weft/weft.hpp>
// After weft.hpp, which under nvcc includes it too.
#include <weft/cuda/cuda.hpp>

using namespace weft;

void add(CudaTensor<float, 3>& a, const Tensor<float, 3>& b) {
  a = relu(a + b);  // error: host and device tensors are mixed: use to_cuda or to_host
}
