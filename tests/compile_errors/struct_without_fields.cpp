#include <weft/weft.hpp>

using namespace weft;

struct Layer {
  Tensor<float, 3> bias;
};
constexpr auto shift = fn([](auto layer) { return layer.bias + 1; });

void apply(const Layer& layer) {
  const Tensor c = shift(layer);  // error: fn: a struct among the arguments ... needs WEFT_FIELDS
}
