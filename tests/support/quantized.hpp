// Quantized arithmetic on single numbers, as TVM, ONNX and TensorFlow Lite define it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "support/harness.hpp"
#include "support/windows.hpp"

namespace reference {

enum class Rounding : std::uint8_t { to_even, upward, to_nearest, tflite };

/// `x * factor` by a 31-bit multiplier.
inline Int fixed_product(Int x, double factor, Rounding mode) {
  int exponent = 0;
  Int multiplier = std::llround(std::ldexp(std::frexp(factor, &exponent), 31));
  if (multiplier == Int{1} << 31) multiplier /= 2, ++exponent;
  const int right = std::max(-exponent, 0), total = 31 + right;
  const Int product = x * (Int{1} << std::max(exponent, 0)) * multiplier;
  if (mode == Rounding::upward) return (product + (Int{1} << (total - 1))) >> total;
  if (mode == Rounding::to_nearest) return (product + (Int{1} << (total - 1)) - (product < 0 ? 1 : 0)) >> total;
  const Int high = (product + (product >= 0 ? 1 << 30 : 1 - (1 << 30))) / (Int{1} << 31);
  const Int mask = (Int{1} << right) - 1;
  return (high >> right) + ((high & mask) > (mask >> 1) + (high < 0 ? 1 : 0) ? 1 : 0);
}

inline Int rescale(Int x, float scale, float out_scale, Rounding mode = Rounding::to_even) {
  if (mode == Rounding::to_even) return std::llrint(static_cast<float>(x) * (scale / out_scale));
  return fixed_product(x, static_cast<double>(scale) / static_cast<double>(out_scale), mode);
}

template <class T>
Int saturate(Int x) {
  return std::clamp<Int>(x, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
}

template <class T>
Int quantize(float x, float scale, Int zero) {
  return saturate<T>(std::llrint(x / scale) + zero);
}

}  // namespace reference

namespace test {

/// Fills a tensor with integers from `low` to `high`.
template <class T, Dim... D>
void draw(weft::Tensor<T, D...>& tensor,
          index_t low = std::numeric_limits<T>::min(),     // NOLINT(bugprone-signed-char-misuse)
          index_t high = std::numeric_limits<T>::max()) {  // NOLINT(bugprone-signed-char-misuse)
  static std::mt19937_64 random(7);                        // NOLINT(cert-msc51-cpp)
  for (index_t i = 0; i < tensor.size(); ++i)
    tensor.data()[i] = static_cast<T>(low + static_cast<index_t>(random() >> 1) % (high - low + 1));
}

/// A tensor less a zero point, or less one for each index along its first axis.
inline Array centred(Array x, const Array& zeros) {
  for (std::size_t i = 0; i < x.values.size(); ++i)
    x.values[i] -= zeros.values[i * zeros.values.size() / x.values.size()];
  return x;
}
inline Array scalar(double value) { return {{}, {value}}; }

/// The first row-major position at which a tensor is not `expected(position)`, or -1.
template <class T, Dim... D, class Expected>
index_t first_difference(const weft::Tensor<T, D...>& actual, const Expected& expected) {
  for (index_t i = 0; i < actual.size(); ++i) {
    if (static_cast<double>(actual.data()[i]) != static_cast<double>(expected(i))) return i;
  }
  return -1;
}
/// `CHECK_EACH(expression, value at position i)`.
#define CHECK_EACH(value, ...) \
  CHECK_EQ(::test::first_difference(::weft::eval(value), [&](::weft::index_t i) { return __VA_ARGS__; }), -1)

}  // namespace test
