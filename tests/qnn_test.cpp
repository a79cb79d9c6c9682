// The quantized ops against scalar loops. Odd extents reach vector bodies and tails.
#include "support/quantized.hpp"

using namespace weft;
using namespace test;
namespace ref = reference;
using ref::Int;
using ref::Rounding;
using std::int16_t, std::int32_t, std::int8_t, std::uint8_t;

TEST_CASE("quantize saturates, and takes ties to even before it adds the zero point") {
  const auto levels = [](const Tensor<float, N>& x, float scale, int zero) {
    return eval(qnn::quantize<int8_t>(x, scale, zero));
  };
  CHECK_ELEMENTS(levels({-300, -128, 127, 3e9F}, 1, 0), -128, -128, 127, 127);
  Tensor<float, N> far(4 * 100'003), ties(5 * 100'003);
  for (index_t i = 0; i < far.size(); ++i) far(i) = std::array{-300.0F, -128.0F, 127.0F, 3e9F}[std::size_t(i % 4)];
  CHECK_EACH(levels(far, 1, 0), i % 4 < 2 ? -128 : 127);
  for (index_t i = 0; i < ties.size(); ++i) ties(i) = std::array{0.5F, 1.5F, 2.5F, -0.5F, -1.5F}[std::size_t(i % 5)];
  CHECK_EACH(levels(ties, 1, 1), std::array{1, 3, 3, 1, -1}[std::size_t(i % 5)]);
  CHECK_EACH(qnn::quantize<int16_t>(ties, 1, 1, qnn::to_nearest), std::array{2, 3, 4, 0, -1}[std::size_t(i % 5)]);
  CHECK_EACH(qnn::quantize<int32_t>(ties, 1, 1, qnn::upward), std::array{2, 3, 4, 1, 0}[std::size_t(i % 5)]);

  for (const float scale : {0.0F, -1.0F, NAN, INFINITY}) {
    Tensor<int8_t, N> kept{1, 2, 3};
    CHECK_THROWS_WITH(kept = qnn::quantize<int8_t>(ties, scale, 0),
                      "ValueError: qnn: a scale must be positive and finite");
    CHECK_ELEMENTS(kept, 1, 2, 3);
  }
}

TEST_CASE("parameters per channel") {
  Tensor<float, 3, N> x(67);
  draw(x, -90, 90);
  Tensor<float, M> scales{0.3F, 0.7F, 2};
  const Tensor<uint8_t, 3> zeros{0, 131, 255};
  const auto round_trip =
      qnn::dequantize(qnn::quantize<uint8_t>(x, scales, zeros, axis<0>), scales, zeros, axis<0>) + x;
  CHECK_EACH(round_trip, [&] {
    const Int level = ref::quantize<uint8_t>(x.data()[i], scales(i / 67), zeros(i / 67));
    const volatile float real = static_cast<float>(level - zeros(i / 67)) * scales(i / 67);  // not fused into the sum
    return real + x.data()[i];
  }());
  scales = Tensor<float, M>{1, 1};
  CHECK_THROWS_WITH(eval(round_trip), "ShapeError: qnn.quantize: one scale per channel: (3, 67), (2) and (3)");
}

TEST_CASE("requantize in each of the four modes") {
  const auto check_mode = [](auto mode, auto element, Rounding rounding, const Elements& quarters) {
    using T = decltype(element);
    Tensor<int32_t, N, M> x(1, 6);
    Tensor<float, M> scales{0.25F, 0.25F, 0.25F, 0.25F, 0.25F, 0.5F};
    const auto run = [&](int zero, float out_scale, int out_zero) {
      return eval(qnn::requantize<T>(x, scales, zero, out_scale, out_zero, mode));
    };
    std::ranges::copy(std::array{1, 5, 10, -6, -10, -1}, x.data());
    CHECK_EQ(Elements(run(0, 1, 20)), quarters);

    x = Tensor<int32_t, N, M>(300, 37);
    scales = Tensor<float, M>(37);
    for (index_t i = 0; i < 37; ++i) scales(i) = std::ldexp(i % 2 == 0 ? 1 : 1.37F, static_cast<int>(3 - i / 2));
    for (const index_t most : {300, 1 << 22}) {
      draw(x, -most, most);
      CHECK_EACH(run(-3, 2, 5), ref::saturate<T>(ref::rescale(x.data()[i] + 3, scales(i % 37), 2, rounding) + 5));
    }

    // Neither the difference from the zero point nor the product wraps.
    x = Tensor<int32_t, N, M>{{INT32_MIN, INT32_MAX, 1, INT32_MAX}};
    scales = Tensor<float, M>{1, 1e30F, 1e30F, 1e-30F};
    CHECK_EACH(run(1, 1, 9), ref::saturate<T>(std::array{INT32_MIN, INT32_MAX, 9, 9}[std::size_t(i)]));
    CHECK_THROWS_AS(run(0, 0, 0), ValueError);
  };
  check_mode(qnn::to_even, uint8_t{}, Rounding::to_even, {20, 21, 22, 18, 18, 20});
  check_mode(qnn::upward, int8_t{}, Rounding::upward, {20, 21, 23, 19, 18, 20});
  check_mode(qnn::to_nearest, int16_t{}, Rounding::to_nearest, {20, 21, 23, 18, 17, 19});
  check_mode(qnn::tflite, int8_t{}, Rounding::tflite, {21, 22, 23, 18, 17, 20});

  const Tensor<int32_t, 2> large{(1 << 30) + 1, -16777217};
  CHECK_ELEMENTS(qnn::requantize<int32_t>(large, 0.1, 0, 0.1, 1), (1 << 30) + 2, -16777216);
}

TEST_CASE("add, subtract and mul") {
  Tensor<uint8_t, 40, 67> a;
  Tensor<int8_t, 67> b;
  Tensor<int16_t, 40, 67> c;
  draw(a), draw(b), draw(c);
  const auto at = [](const auto& tensor, index_t i) { return Int{tensor.data()[i % tensor.size()]}; };
  CHECK_EACH(
      qnn::add(a, b, 0.25, 120, 0.3, -7, 0.5, 129),
      ref::saturate<uint8_t>(ref::rescale(at(a, i) - 120, 0.25F, 0.5F) + ref::rescale(at(b, i) + 7, 0.3F, 0.5F) + 129));
  CHECK_EACH(qnn::subtract(b, a, 0.3, -7, 0.25, 120, 0.5, 3, qnn::upward),
             ref::saturate<int8_t>(ref::rescale(at(b, i) + 7, 0.3F, 0.5F, Rounding::upward) -
                                   ref::rescale(at(a, i) - 120, 0.25F, 0.5F, Rounding::upward) + 3));
  CHECK_EACH(
      qnn::mul(c, c, 0.001, -30000, 0.003, -20000, 0.2, -100, qnn::to_nearest),
      ref::saturate<int16_t>(
          ref::rescale((at(c, i) + 30000) * (at(c, i) + 20000), 0.001F * 0.003F, 0.2F, Rounding::to_nearest) - 100));
}

TEST_CASE("tables and leaky_relu, on every 8-bit value") {
  Tensor<int8_t, 259> q;
  for (index_t i = 0; i < 259; ++i) q(i) = static_cast<int8_t>(i);
  CHECK_EACH(qnn::tanh(q, 0.02, 5, 1.0 / 127, -1),
             ref::quantize<int8_t>(std::tanh(static_cast<float>(q(i) - 5) * 0.02F), 1.0F / 127, -1));
  CHECK_EACH(qnn::leaky_relu(q, 0.1, 0.5, 10, 0.3, -40), [&] {
    const Int kept = ref::rescale(q(i) - 10, 0.5F, 0.3F) - 40;
    return ref::saturate<int8_t>(q(i) < 10 ? ref::fixed_product(kept, 0.1, Rounding::upward) +
                                                 ref::fixed_product(-40, 1 - 0.1, Rounding::upward)
                                           : kept);
  }());
}

TEST_CASE("softmax") {
  Tensor<int8_t, 3, 37> q;
  draw(q);
  const auto shares = [&](float scale) { return eval(qnn::softmax(q, scale, 3, 1.0 / 256, -128)); };
  for (const float scale : {0.06F, 0.5F}) {
    CHECK_EACH(shares(scale), [&] {
      const int8_t* row = &q(i / 37, 0);
      const auto one = static_cast<int>(std::lround(1 / scale));
      int power[37], halvings[37], terms[37], total = 0;
      for (int j = 0; j < 37; ++j) {
        const int below = row[j] - *std::max_element(row, row + 37);
        power[j] = below + (below >> 1) - (below >> 4);
        halvings[j] = std::clamp(power[j] / -one, 0, 20);
      }
      for (int j = 0; j < 37; ++j)
        total += terms[j] = (((power[j] + halvings[j] * one) >> 1) + one) << (std::ranges::max(halvings) - halvings[j]);
      return ref::saturate<int8_t>(2 * (((1 << 30) / total * terms[i % 37]) >> 23) - 128);
    }());
  }
  CHECK_THROWS_AS(shares(1.5F), ValueError);

  // The real numbers are 7, 6, 6 and -8, so the shares are 0.57612, 0.21194, 0.21194 and 2e-7.
  const Tensor<int16_t, 4> wide{28672, 24576, 24576, -32768};
  CHECK_ELEMENTS(qnn::softmax(wide, 1.0 / 4096, 0, 1e-4, 0), 5761, 2119, 2119, 0);
}

TEST_CASE("concatenate and avg_pool2d") {
  const Tensor<uint8_t, 3> a{0, 10, 255}, b{3, 4, 200};
  CHECK_ELEMENTS(qnn::concatenate(std::tuple{a, b}, std::tuple{0.5, 1}, std::tuple{10, 4}, 0.5, 10), 0, 10, 255, 8, 10,
                 255);

  // The mean is truncated, and padding counts as the zero point.
  const Tensor<int8_t, 1, 1, 1, 4> q{{{{-7, -4, 9, 2}}}};
  CHECK_ELEMENTS(qnn::avg_pool2d(q, 1, 1, 1, 2, window<1, 2>, strides<1, 1>, padding<0, 1>), -2, -4, 3, 6, 2);
}

namespace {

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

  const Tensor<uint8_t, 1, 1, 1, 3> row{{{{12, 12, 12}}}};
  CHECK_ELEMENTS(qnn::conv2d(row, Tensor<int8_t, 1, 1, 1, 3>{{{{1, 1, 1}}}}, 10, 0, padding<0, 1>), 4, 6, 4);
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

TEST_CASE("conv2d and qnn::conv2d refuse a shape with one message") {
  const Tensor<uint8_t, 1, N, 4, 4> x(3);
  const Tensor<int8_t, 2, 5, 3, 3> w;
  const std::string why =
      "conv2d: the data and the weight have different input channels: (1, 3, 4, 4) and (2, 5, 3, 3)";
  CHECK_THROWS_WITH(conv2d(x, w, out_type<int32_t>).shape(), ("ShapeError: " + why).c_str());
  CHECK_THROWS_WITH(qnn::conv2d(x, w, 1, 2).shape(), ("ShapeError: qnn." + why).c_str());
}
