#include <weft/weft.hpp>

using namespace weft;

constexpr auto f = tc<"def f(float a) -> (b) {\n  b += a }">;  // error: line 2, column 3: ... b is updated, ... add !

void apply(const Tensor<float>& x) { const Tensor y = f(x); }
