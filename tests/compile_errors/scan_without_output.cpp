#include <weft/weft.hpp>

int main() {
  const weft::Tensor<float, 3> xs;
  weft::scan([](auto total, auto x) { return total + x; }, 0.0, xs);  // error: scan: the step must return a tuple
}
