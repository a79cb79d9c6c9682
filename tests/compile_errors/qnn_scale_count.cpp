#include <weft/weft.hpp>

using namespace weft;

void store(const Tensor<float, 2, 3>& x, const Tensor<float, 4>& scales) {
  const Tensor q =
      qnn::quantize<std::int8_t>(x, scales, 0);  // error: qnn.quantize: one scale per channel: ... (2, 3) and (4)
}
