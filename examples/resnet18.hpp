// ResNet-18. The fields have the names of timm's and torchvision's checkpoints.
#pragma once

#include <array>
#include <tuple>

#include <weft/weft.hpp>

#include "checkpoint.hpp"

namespace resnet18 {

using namespace weft;

template <int Out, int In, int Side>
using Conv = Weight<Out, In, Side, Side>;

template <int Channels>
struct Norm {
  Tensor<float, Channels> weight, bias, running_mean, running_var;
  WEFT_FIELDS(weight, bias, running_mean, running_var);
};

template <int Channels>
struct Block {
  Conv<Channels, Channels, 3> conv1, conv2;
  Norm<Channels> bn1, bn2;
  WEFT_FIELDS(conv1, bn1, conv2, bn2);
};

/// Halves the sides of the image, and doubles its channels.
template <int Channels>
struct HalvingBlock {
  Conv<Channels, Channels / 2, 3> conv1;
  Conv<Channels, Channels, 3> conv2;
  Norm<Channels> bn1, bn2;
  std::tuple<Conv<Channels, Channels / 2, 1>, Norm<Channels>> downsample;
  WEFT_FIELDS(conv1, bn1, conv2, bn2, downsample);
};

struct Params {
  Conv<64, 3, 7> conv1;
  Norm<64> bn1;
  std::array<Block<64>, 2> layer1;
  std::tuple<HalvingBlock<128>, Block<128>> layer2;
  std::tuple<HalvingBlock<256>, Block<256>> layer3;
  std::tuple<HalvingBlock<512>, Block<512>> layer4;
  WeightAndBias<1000, 1000, 512> fc;
  WEFT_FIELDS(conv1, bn1, layer1, layer2, layer3, layer4, fc);
};

constexpr auto conv_norm(auto x, auto conv, auto norm, auto... attributes) {
  return batch_norm(conv2d(x, conv.weight, attributes...), norm.weight, norm.bias, norm.running_mean, norm.running_var);
}

constexpr auto block(auto p, auto x) {
  const auto y = relu(conv_norm(x, p.conv1, p.bn1, padding<1>));
  return relu(conv_norm(y, p.conv2, p.bn2, padding<1>) + x);
}

constexpr auto halving_block(auto p, auto x) {
  const auto shortcut = conv_norm(x, std::get<0>(p.downsample), std::get<1>(p.downsample), strides<2>);
  const auto y = relu(conv_norm(x, p.conv1, p.bn1, padding<1>, strides<2>));
  return relu(conv_norm(y, p.conv2, p.bn2, padding<1>) + shortcut);
}

constexpr auto layer(auto p, auto x) { return block(std::get<1>(p), halving_block(std::get<0>(p), x)); }

/// Normalised images (N, 3, H, W) -> logits (N, 1000).
inline constexpr auto network = fn([](auto p, auto images) {
  const auto stem = relu(conv_norm(images, p.conv1, p.bn1, padding<3>, strides<2>));
  auto x = max_pool2d(stem, window<3>, strides<2>, padding<1>);
  for (auto each : p.layer1) x = block(each, x);
  const auto features = layer(p.layer4, layer(p.layer3, layer(p.layer2, x)));
  return dense(mean(features, axes<2, 3>), p.fc.weight, p.fc.bias);
});

}  // namespace resnet18
