#include <weft/weft.hpp>

using namespace weft;

constexpr auto slope = grad(fn([](auto a) { return sum(std::get<1>(linalg::qr(a))); }));

void apply(const Tensor<float, 3, 3>& a) { slope(a); }  // error: grad: no gradient for linalg.qr
