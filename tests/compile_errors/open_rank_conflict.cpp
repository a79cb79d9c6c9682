#include <weft/weft.hpp>

using namespace weft;

using X = Tensor<float, 3, 784>;
constexpr auto net = fn([](auto x, auto w) { return dense(x, w, w, units<8>); });

solved_t<net, X, Open<float>> w;  // error: the uses of argument 1 need different ranks
