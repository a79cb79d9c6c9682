#include <weft/weft.hpp>

using namespace weft;

struct Layer {
  Open<float> w1;
  WEFT_FIELDS(w1);
};
struct Net {
  std::array<Layer, 2> layers;
  WEFT_FIELDS(layers);
};
using X = Tensor<float, 3, 784>;
constexpr auto net = fn([](auto p, auto x) { return dense(dense(x, p.layers[0].w1), p.layers[1].w1, units<10>); });

solved_t<net, Net, X> p;  // error: cannot determine the shape of layers.0.w1 in argument 0: ... (dyn, 784)
