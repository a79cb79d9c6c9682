// Whole models in 8 bits, the passes that make them, and the less common quantized ops.
#include "support/quantized.hpp"

using namespace weft;
using namespace test;
namespace ref = reference;
using ref::Int;
using std::int16_t, std::int32_t, std::int8_t, std::uint8_t;

namespace {

/// Fills every tensor with numbers from -1 to 1, times `size`.
void draw_floats(auto&& tensors, float size) {
  for_each_field(tensors, [&](const auto&, auto& tensor) {
    draw(tensor, -1000, 1000);
    for (index_t i = 0; i < tensor.size(); ++i) tensor.data()[i] *= size / 1000;
  });
}

double relative_error(const Array& actual, const Array& expected) {
  double error = 0, norm = 0;
  for (std::size_t i = 0; i < expected.values.size(); ++i) {
    error += std::pow(actual.values[i] - expected.values[i], 2);
    norm += std::pow(expected.values[i], 2);
  }
  return std::sqrt(error / norm);
}

struct Residual {
  Tensor<float, 8, 3, 3, 3> stem;
  Tensor<float, 8> gamma, beta, mean, var;
  Tensor<float, 8, 8, 3, 3> inner;
  Tensor<float, 8, 1, 1> offset;
  Tensor<float, 8, 5> head;
  WEFT_FIELDS(stem, gamma, beta, mean, var, inner, offset, head);
};
constexpr auto network = fn([](auto p, auto image) {
  const auto stem = relu(batch_norm(conv2d(image, p.stem, padding<1, 1>), p.gamma, p.beta, p.mean, p.var));
  const auto x = tap<"pooled">(max_pool2d(stem, window<2, 2>));
  const auto y = clip(x + (conv2d(x, p.inner, padding<1, 1>) + p.offset), 0, 1);
  return tanh(matmul(flatten(global_avg_pool2d(y), axis<1>), p.head));
});

constexpr auto in_floats = fn([](auto x, auto w, auto scales, auto s, auto z) {
  const auto y = dense(flatten(qnn::dequantize(x, s, z), axis<1>), qnn::dequantize(w, scales, 0, axis<0>));
  return qnn::quantize<uint8_t>(relu(y), s, z);
});
constexpr auto in_integers = fn([](auto x, auto w, auto scales, auto s, auto z) {
  const auto sums = qnn::dense(flatten(x, axis<1>), w, z, 0, out_type<int32_t>);
  return maximum(qnn::requantize<uint8_t>(sums, s * scales, 0, s, z, qnn::to_even, axis<-1>), z);
});
template <auto Function>
constexpr auto typed_layer = module_of<Function, Tensor<uint8_t, N, 2, 4>, Tensor<int8_t, 5, 8>, Tensor<float, 5>,
                                       Tensor<float>, Tensor<uint8_t>>;
static_assert(structural_equal(qnn::to_integers(typed_layer<in_floats>), typed_layer<in_integers>));

constexpr auto layer = fn([](auto w, auto bias, auto x) { return dense(x, w, bias); });

}  // namespace

TEST_CASE("quantize_model keeps a residual network in integers, and reports its true error") {
  Residual p;
  Tensor<float, N, 3, 12, 12> first(9), second(4);
  draw_floats(p, 0.25F);
  draw_floats(std::tie(first), 1);
  draw_floats(std::tie(second), 2);
  std::fill_n(p.var.data(), 8, 0.05F);
  std::fill_n(p.inner.data(), 72, 0.0F);  // a channel that is all bias

  const auto model = qnn::quantize_model(network, p, std::vector{first, second});
  std::string rounded;
  for (const qnn::LayerReport& row : model.layers()) {
    rounded += row.scale > 0 ? row.name + ' ' : "";
    CHECK(row.error > 0);
    CHECK(row.error < 0.03);
  }
  CHECK_EQ(rounded, "input conv2d.0 conv2d.1 add avg_pool ");
  CHECK_EQ(model.layers().front().high, std::ranges::max(read(second).values));

  Tensor<float, N, 3, 12, 12> both(13);
  std::copy_n(second.data(), second.size(), std::copy_n(first.data(), first.size(), both.data()));
  CHECK_EQ(explain(model(both)).find("packing"), std::string::npos);
  auto session = model.reserve(both);
  const Tensor<float, N, 5> y = session(both);
  CHECK_EQ(model.layers().back().error, doctest::Approx(relative_error(read(y), read(network(p, both)))).scale(0));

  CHECK_THROWS_AS(qnn::quantize_model(network, p, std::vector<decltype(first)>{}), ValueError);
  first(3, 1, 4, 1) = NAN;
  CHECK_THROWS_WITH(qnn::quantize_model(network, p, std::vector{first, second}),
                    "ValueError: quantize_model: input is not finite on the samples");
}

TEST_CASE("weight_only and dynamic round the weights of each output, and dynamic each row of the data") {
  Tensor<float, 70, 131> w;
  Tensor<float, 70> bias;
  Tensor<float, N, 131> x(5);
  draw_floats(std::tie(w, bias, x), 1);
  for (index_t k = 0; k < 131; ++k) w(1, k) = 0, w(2, k) *= 0.001F, x(1, k) = 0, x(2, k) *= 50;

  const auto rounded = [](Array rows) {
    for (auto row = rows.values.begin(); row != rows.values.end(); row += 131) {
      const double step =
          std::abs(*std::max_element(row, row + 131, [](double a, double b) { return a * a < b * b; })) / 127;
      std::for_each(row, row + 131, [&](double& value) { value = step > 0 ? std::nearbyint(value / step) * step : 0; });
    }
    return rows;
  };
  const auto expected = [&](const Array& data) {
    Array y = reference::matmul(data, reference::transpose(rounded(read(w)), {1, 0}));
    for (std::size_t i = 0; i < y.values.size(); ++i) y.values[i] += bias.data()[i % 70];
    return y;
  };
  CHECK_LT(relative_error(read(qnn::weight_only(layer).bind(w, bias)(x)), expected(read(x))), 1e-5);
  CHECK_LT(relative_error(read(qnn::dynamic(layer).bind(w, bias)(x)), expected(rounded(read(x)))), 1e-5);
}

TEST_CASE("patch replaces taps in the order of observe") {
  static constexpr auto f = fn([](auto x) { return tap<"a">(x + 1) + tap<"b">(x) * 10 + tap<"a">(x + 2) * 100 + x; });
  const Tensor<int, 1> one{1}, two{2}, three{3}, x{4000};
  CHECK_ELEMENTS(patch(f)(std::tuple{one, two, three}, x), 4231);
}

TEST_CASE("conv2d_transpose has a zero point for each output channel of each group") {
  const Tensor<uint8_t, 1, 2, 1, 2> x{{{{11, 12}}, {{13, 10}}}};
  const Tensor<int8_t, 2, 1, 1, 2> w{{{{3, 4}}}, {{{0, 5}}}};
  const Tensor<int8_t, 2> zeros{2, -1};
  CHECK_ELEMENTS(qnn::conv2d_transpose(x, w, 10, zeros, groups<2>), 1, 4, 4, 3, 18, 0);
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

TEST_CASE("the simulated ops take their type at run time") {
  const Tensor<float, 3> x{-100, 0.8F, 100};
  const auto simulated = [&](int code) {
    return eval(qnn::simulated_dequantize(qnn::simulated_quantize(x, code, 0.5, 2), code, 0.5, 2));
  };
  CHECK_ELEMENTS(simulated(qnn::type_code<int8_t>), -65, 1, 62.5);
  CHECK_ELEMENTS(simulated(qnn::type_code<uint8_t>), -1, 1, 100);
  CHECK_ELEMENTS(simulated(qnn::type_code<float>), -100, 0.8F, 100);
  CHECK_THROWS_AS(simulated(9), ValueError);
}

TEST_CASE("a model with several results, and a layer after a branch") {
  constexpr auto heads = fn([](auto w, auto x) {
    const auto h = dense(if_else(sum(x) > 0, [](auto v) { return v * 2; }, [](auto v) { return -v; }, x), w);
    return std::tuple{h, sum(x)};
  });
  const Tensor<float, 2, 2> w{{1, 2}, {3, 4}}, x{{1, -1}, {0.5, 2}};
  const auto model = qnn::quantize_model(heads, w, x);
  CHECK_EQ(model.layers().front().name, "input");
  const auto [h, total] = eval(model(x));
  CHECK_EQ(h(1, 1), doctest::Approx(19).epsilon(0.01));
  CHECK_ELEMENTS(total, 2.5);
}
