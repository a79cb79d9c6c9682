#include <weft/weft.hpp>

using namespace weft;

struct Bare : Op<"demo.bare"> {};

void apply(const Tensor<float, 2, 3>& a) {
  const Tensor c = call<Bare>(a);  // error: demo.bare: this op has no Rel
}
