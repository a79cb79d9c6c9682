#include <weft/weft.hpp>

using namespace weft;

void make() {
  const Tensor<float, dyn, dyn> a(3);  // error: an extent for each run-time dimension ... has 1: (dyn, dyn)
}
