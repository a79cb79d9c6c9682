// The two forms in which PyTorch saves a simple layer.
#pragma once

#include <weft/weft.hpp>

template <int... Shape>
struct Weight {
  weft::Tensor<float, Shape...> weight;
  WEFT_FIELDS(weight);
};

template <int Outputs, int... Shape>
struct WeightAndBias {
  weft::Tensor<float, Shape...> weight;
  weft::Tensor<float, Outputs> bias;
  WEFT_FIELDS(weight, bias);
};
