#include <weft/weft.hpp>

using namespace weft;

constexpr auto f = relay<"def @main(%x: Tensor[(N, N), float32]) { %x }">;

void apply(const Tensor<float, 2, 3>& x) {
  const Tensor y = f(x);  // error: column 15: expected Tensor[(?, 2), float32], got Tensor[(2, 3), float32]
}
