#include <weft/interop/eigen.hpp>

void borrow() {
  const auto v = weft::view(Eigen::MatrixXf(2, 3));  // error: this temporary owns its elements
}
