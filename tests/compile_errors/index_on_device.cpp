#include <weft/weft.hpp>
// After weft.hpp, which under nvcc includes it too.
#include <weft/cuda/cuda.hpp>

using namespace weft;

float first(const CudaTensor<float, 3>& a) {
  return a(0);  // error: the elements are on a device: ... use to_host
}
