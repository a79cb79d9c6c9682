#include <weft/weft.hpp>

using namespace weft;

constexpr auto net = fn([](auto x, auto) { return relu(x); });

solved_t<net, Tensor<float, 3>, Open<float>> w;  // error: nothing determines the rank of argument 1
