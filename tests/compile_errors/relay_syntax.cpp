#include <weft/weft.hpp>

using namespace weft;

constexpr auto f =
    relay<"def @main(%x) {\n  exp(%x }">;  // error: line 2, column 10: ... expected a comma or ), found }

void apply(const Tensor<float, 2>& x) { const Tensor y = f(x); }
