#include <weft/weft.hpp>

extern const weft::Dispatched<float(float)> twice;

int main() {
  const weft::Tensor<float, 2, 2> a{{1, -2}, {3, 4}};
  return twice(sum(relu(a)).item()) == 16 ? 0 : 1;
}
