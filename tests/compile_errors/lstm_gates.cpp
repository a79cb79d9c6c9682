#include <weft/weft.hpp>

using namespace weft;

void run(const Tensor<float, 9, 2>& x, const Tensor<float, 2>& h, const Tensor<float, 6, 2>& w) {
  const auto y = lstm(x, h, h, w, w);  // error: lstm: the weights need a row for each gate ... (6, 2)
}
