// Prints the five likeliest classes of an image: resnet18 FOLDER IMAGE [LOGITS.npy]
#include "resnet18.hpp"

#include <stb_image.h>

#include <cstdio>
#include <fstream>
#include <memory>
#include <string>
#include <vector>

using namespace weft;

namespace {

constexpr auto side = 224_c;
constexpr double kept = 0.95;  // of the shorter side

/// The matrix (224, extent) that resizes an axis to `resized` with an antialiased cubic filter, and keeps its middle.
constexpr auto resampling(auto extent, auto resized) {
  const auto step = full<double>(extent) / full<double>(resized);
  const auto centres = (arange<double>(side) + round(full<double>(resized - side) / 2) + 0.5) * step;
  const auto t = abs(arange<double>(extent) + 0.5 - expand_dims(centres, axis<1>)) / maximum(step, 1);
  const auto weights = where(t < 1, (1.5 * t - 2.5) * t * t + 1, where(t < 2, ((2.5 - 0.5 * t) * t - 4) * t + 2, 0));
  return cast<float>(weights / sum(weights, axis<1>, keepdims));
}

constexpr auto preprocess = fn([](auto pixels, auto height, auto width) {
  const auto planes = cast<float>(transpose(pixels, axes<2, 0, 1>)) / 255;
  const auto rows = matmul(resampling(pixels.dim(0_c), height), planes);
  const auto square = matmul(rows, transpose(resampling(pixels.dim(1_c), width)));
  const auto per_channel = [](auto values) { return reshape(values, 1_c, 3_c, 1_c, 1_c); };
  return (square - per_channel(constant<float>({0.485F, 0.456F, 0.406F}))) /
         per_channel(constant<float>({0.229F, 0.224F, 0.225F}));
});

Tensor<float, 1, 3, 224, 224> load_image(const std::string& path) {
  int width = 0;
  int height = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(stbi_load(path.c_str(), &width, &height, nullptr, 3),
                                                         stbi_image_free);
  if (!pixels) throw std::runtime_error(path + ": " + stbi_failure_reason());
  const auto resized = [&](index_t extent) {
    return static_cast<index_t>(224 / kept) * extent / std::min(width, height);
  };
  return preprocess(View<const stbi_uc, sym<"H">, sym<"W">, 3>(pixels.get(), height, width), resized(height),
                    resized(width));
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 3 || count > 4) throw std::runtime_error("usage: resnet18 FOLDER IMAGE [LOGITS.npy]");
  const std::string folder = arguments[1];
  const Tensor image = load_image(arguments[2]);
  resnet18::Params params;
  load_safetensors(folder + "/model.safetensors", params);

#if IN_INT8
  const auto model = qnn::quantize_model(resnet18::network, params, image);  // an application gives many samples
  std::puts(model.report().c_str());
#else
  const auto model = resnet18::network.bind(std::move(params));
#endif
  const Tensor logits = model(image);
  if (count == 4) save_npy(arguments[3], logits);

  std::vector<std::string> labels(1000);
  std::ifstream lines(folder + "/labels.txt");  // which may be missing
  for (std::string& label : labels) std::getline(lines, label);
  const auto [chances, classes] = eval(topk(softmax(logits), 5_c));
  for (int i = 0; i < 5; ++i) {
    const auto which = static_cast<std::size_t>(classes(0, i));
    std::printf("%5.1f%%  %3zu  %s\n", 100.0 * chances(0, i), which, labels[which].c_str());
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
