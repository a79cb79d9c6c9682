#include <weft/weft.hpp>

using namespace weft;

using X = Tensor<float, 3, 784>;
constexpr auto net = fn([](auto x, auto w) { return dense(dense(x, w, units<8>), w); });

solved_t<net, X, Open<float>> w;  // error: argument 1 conflict: dense: inner dimensions ... (3, 8) and (8, 784)
