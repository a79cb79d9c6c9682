#include <weft/weft.hpp>
// After weft.hpp, which under nvcc includes it too.
#include <weft/cuda/cuda.hpp>

using namespace weft;

void fetch(Tensor<float, 3>& a, const CudaTensor<float, 3>& b) {
  a = b * 2;  // error: host and device tensors are mixed: use to_cuda or to_host
}
