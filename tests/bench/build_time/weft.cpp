#include <weft/weft.hpp>

using namespace weft;

constexpr auto N = sym<"N">;

Tensor<float, N, 128> layer(const Tensor<float, N, 784>& x, const Tensor<float, 128, 784>& w,
                            const Tensor<float, 128>& b) {
  return softmax(relu(dense(x, w) + b));
}
