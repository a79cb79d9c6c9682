#include <weft/weft.hpp>

using namespace weft;

constexpr auto slope = grad(
    fn([](auto a) { return sum(while_loop([](auto v) { return max(v) > 1; }, [](auto v) { return v / 2; }, a)); }));

void apply(const Tensor<float, 3, 3>& a) { slope(a); }  // error: grad: no gradient for while_loop
