#include <weft/weft.hpp>

using namespace weft;

struct Layer {
  Tensor<float, 3> scale, bias;
  WEFT_FIELDS(scale);
};
constexpr auto shift = fn([](auto layer) {
  return layer.scale + layer.bias;  // error: no member named 'bias'
});

void apply(const Layer& layer) { const Tensor c = shift(layer); }
