#include <weft/weft.hpp>

using namespace weft;

constexpr auto f = tc<"def f(float(N, OH) d_O, float(KH) W) -> (d_X) {\n  d_X(n, h) +=! d_O(n, h - r_k) * W(r_k) }">;

void apply(const Tensor<float, 2, 5>& seed, const Tensor<float, 3>& w) {
  const Tensor y = f(seed, w);  // error: line 2, column 17: ... out of range at h = 0; ... where h in
}
