// Quantized products and convolutions, against loops over the operands less their zero points.
#include "support/quantized.hpp"
#include "support/windows.hpp"

using namespace weft;
using namespace test;
namespace ref = reference;
using ref::Int;
using std::int16_t, std::int32_t, std::int8_t, std::uint8_t;

namespace {

/// A tensor less a zero point, or less one for each index along its first axis.
Array centred(Array x, const Array& zeros) {
  for (std::size_t i = 0; i < x.values.size(); ++i)
    x.values[i] -= zeros.values[i * zeros.values.size() / x.values.size()];
  return x;
}
Array scalar(double value) { return {{}, {value}}; }

constexpr auto layer = fn([](auto w, auto bias, auto scales, auto x) {
  return clip(qnn::requantize<uint8_t>(qnn::conv2d(x, w, bias, 117, 0, padding<1, 1>, nhwc), scales, 0, 40, 9), 9, 200);
});

}  // namespace

TEST_CASE("dense has a zero point for each output, and no sum saturates") {
  Tensor<uint8_t, N, K> x(5, 131);
  Tensor<int8_t, M, K> w(37, 131);
  Tensor<int32_t, M> bias(37), zeros(37);
  draw(x), draw(w), draw(bias, -9999, 9999), draw(zeros, -128, 127);
  std::fill_n(x.data(), 131, uint8_t{255});
  std::fill_n(w.data(), 131, int8_t{127});
  CHECK_EACH(qnn::dense(x, w, bias, 3, zeros), [&] {
    Int total = bias(i % 37);
    for (index_t k = 0; k < 131; ++k) total += (x(i / 37, k) - 3) * (w(i % 37, k) - zeros(i % 37));
    return total;
  }());
}

TEST_CASE("batch_matmul, and 16-bit operands with 64-bit sums") {
  Tensor<int8_t, 2, 3, 19> a;
  Tensor<uint8_t, 2, 5, 19> b;
  draw(a), draw(b);
  CHECK_EACH(qnn::batch_matmul(a, b, -5, 200), [&] {
    Int total = 0;
    for (index_t k = 0; k < 19; ++k) total += (a(i / 15, i / 5 % 3, k) + 5) * (b(i / 15, i % 5, k) - 200);
    return total;
  }());
  const Tensor<int16_t, 3> large{32767, 32767, -32768};
  CHECK_ELEMENTS(qnn::matmul(large, large, -1, -32768, out_type<std::int64_t>), 2.0 * 32768 * 65535);
}

TEST_CASE("conv2d pads with the zero point") {
  Tensor<uint8_t, N, 6, M, K> x(2, 9, 21);
  Tensor<int8_t, 10, 3, 3, 2> w;
  Tensor<int32_t, 10> zeros;
  Tensor<int32_t> zero;
  draw(x), draw(w), draw(zeros, -128, 127);
  zero() = 201;
  const auto sums = qnn::conv2d(x, w, zero, zeros, strides<2, 1>, padding<1, 0, 2, 3>, dilation<1, 2>, groups<2>);
  const Array expected = ref::convolution(centred(read(x), scalar(201)), centred(read(w), read(zeros)),
                                          {{2, 1}, {1, 0}, {2, 3}, {1, 2}, 2});
  CHECK((read(sums).values == expected.values));
  using Plain = decltype(clip(qnn::requantize<int8_t>(qnn::conv2d(x, w, zeros, 9, 0, groups<2>), 0.5, 0, 2, 1), 1, 99));
  static_assert(kernel_count<Plain> == 1);

  zero() = 256;
  CHECK_THROWS_AS(eval(sums), ValueError);
}

TEST_CASE("a depthwise conv2d has a zero point for each channel") {
  Tensor<uint8_t, 1, 19, 5, 9> x;
  Tensor<int8_t, 19, 1, 3, 3> w;
  Tensor<int32_t, 19> zeros;
  draw(x), draw(w), draw(zeros, -128, 127);
  const Array expected =
      ref::convolution(centred(read(x), scalar(7)), centred(read(w), read(zeros)), {.before = {1, 1}, .groups = 19});
  CHECK((read(qnn::conv2d(x, w, 7, zeros, padding<1>, groups<19>)).values == expected.values));
}

TEST_CASE("conv2d with a bias, requantize and a clamp") {
  Tensor<uint8_t, N, M, K, 19> x(1, 7, 12);
  Tensor<int8_t, 21, 19, 3, 3> w;
  Tensor<int32_t, 21> bias;
  Tensor<float, 21> scales;
  draw(x), draw(w), draw(bias, -50000, 50000);
  for (index_t i = 0; i < 21; ++i) scales(i) = 0.01F + 0.003F * static_cast<float>(i);
  const Array sums = ref::channels_last(
      ref::convolution(centred(ref::channels_first(read(x)), scalar(117)), read(w), read(bias), {.before = {1, 1}}));
  CHECK_EACH(layer.bind(w, bias, scales)(x),
             std::clamp<Int>(ref::rescale(static_cast<Int>(sums.values.data()[i]), scales(i % 21), 40) + 9, 9, 200));
}

TEST_CASE("conv2d_transpose has a zero point for each output channel of each group") {
  const Tensor<uint8_t, 1, 2, 1, 2> x{{{{11, 12}}, {{13, 10}}}};
  const Tensor<int8_t, 2, 1, 1, 2> w{{{{3, 4}}}, {{{0, 5}}}};
  const Tensor<int8_t, 2> zeros{2, -1};
  CHECK_ELEMENTS(qnn::conv2d_transpose(x, w, 10, zeros, groups<2>), 1, 4, 4, 3, 18, 0);
}

TEST_CASE("conv2d and qnn::conv2d refuse a shape with one message") {
  const Tensor<int16_t, 1, N, 4, 4> x(3);
  const Tensor<int16_t, 2, 5, 3, 3> w;
  const std::string why =
      "conv2d: the data and the weight have different input channels: (1, 3, 4, 4) and (2, 5, 3, 3)";
  CHECK_THROWS_WITH(conv2d(x, w).shape(), ("ShapeError: " + why).c_str());
  CHECK_THROWS_WITH(qnn::conv2d(x, w, 1, 2).shape(), ("ShapeError: qnn." + why).c_str());
}
