#include <weft/tensor.hpp>

extern const weft::Dispatched<float(float)> twice;

WEFT_DISPATCH(twice, [](float value) { return 2 * value; });
