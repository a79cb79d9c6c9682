#include <weft/weft.hpp>

using namespace weft;

constexpr auto f = relay<R"(def @main(%x) { while_loop(fn (%y) { any(%y) }, @step, %x) }
def @step(%y) { if (all(%y)) { %y } else { nn.matmul(%y, %y) } })">;

void apply(const Tensor<float, 2, 3>& x) {
  const Tensor y = f(x);  // error: line 2, column 44: matmul: inner dimensions differ: ... (2, 3) and (2, 3)
}
