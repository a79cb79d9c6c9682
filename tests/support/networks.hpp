// A stack of dense layers, and the same in plain loops.
#pragma once

#include <array>
#include <vector>

#include "support/harness.hpp"

namespace test {

template <weft::Dim Width>
struct Layer {
  weft::Tensor<float, Width, Width> w;
  weft::Tensor<float, Width> b;
  WEFT_FIELDS(w, b);
};

inline void randomise(auto& tensors, unsigned seed = 1) {
  std::mt19937 random(seed);
  weft::for_each_field(tensors, [&](const auto&, auto& tensor) {
    // Values then neither grow nor fade much from layer to layer.
    const float most = 1.7F / std::sqrt(static_cast<float>(tensor.extent(-1)));
    std::uniform_real_distribution spread(-most, most);
    for (index_t i = 0; i < tensor.size(); ++i) tensor.data()[i] = spread(random);
  });
}

inline constexpr auto layer = weft::fn([](auto p, auto x) { return relu(dense(x, p.w, p.b)); });
inline constexpr auto chain = weft::fn([](auto layers, auto x) { return fold(layer, layers, x); });

/// The largest difference between `y` and the layers applied to `x` in `double`.
double chain_error(const auto& layers, const auto& x, const auto& y) {
  const index_t width = x.extent(1);
  double worst = y.shape() == x.shape() ? 0 : 1e9;
  for (index_t row = 0; row < x.extent(0) && worst < 1e9; ++row) {
    std::vector<double> now, next;
    for (index_t i = 0; i < width; ++i) now.push_back(x(row, i));
    for (const auto& p : layers) {
      for (index_t out = 0; out < width; ++out) {
        double total = p.b(out);
        for (index_t i = 0; i < width; ++i) total += now.data()[i] * p.w(out, i);
        next.push_back(std::max(total, 0.0));
      }
      now = std::exchange(next, {});
    }
    for (index_t i = 0; i < width; ++i) {
      const double gap = std::abs(now.data()[i] - y(row, i));
      worst = gap <= worst ? worst : gap;
    }
  }
  return worst;
}

}  // namespace test
