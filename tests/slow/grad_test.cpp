// Gradients of gradients, through control flow and quantization, and at kinks.
#include "support/slopes.hpp"

using namespace weft;
using namespace test;

TEST_CASE("gradients of gradients") {
  const auto ops = [](auto x, auto w) {
    const auto inner = [](auto a, auto k) {
      const auto image = conv1d(a, k, strides<2>, padding<1>);
      return sum(softmax(slice(image, 0, range(), range(1, none))) * take(slice(a, 0), constant<int>({1, 1}), axis<1>));
    };
    const auto [dx, dw] = grad<0, 1>(fn(inner))(x, w);
    return blend(dx, dw);
  };
  check_slopes("second", ops, drawn<Tensor<double, 1, 2, 5>>(1), drawn<Tensor<double, 2, 2, 3>>(2));
}

TEST_CASE("a branch inside a scan, with a counter and values from around both") {
  const auto ops = [](auto xs, auto h, auto w) {
    const auto step = [&](auto state, auto count, auto x) {
      const auto next =
          if_else(count % 2 == 0, [&](auto s) { return tanh(s * w + x); }, [&](auto s) { return s * x; }, state);
      return std::tuple{std::tuple{next, count + 1}, sum(next * w)};
    };
    const auto [state, ys] = scan(step, std::tuple{h, 0}, xs);
    return blend(std::get<0>(state) * w, ys);
  };
  for (const int steps : {0, 1, 4})
    check_slopes("scan", ops, drawn<Matrix<double>>(1, steps, 3), drawn<Row<double>>(2, 3), drawn<Row<double>>(3, 3));
}

TEST_CASE("ties and kinks go as in PyTorch") {
  constexpr auto kinks = fn([](auto a, auto b, auto c, auto d, auto e) {
    return sum(relu(a) + abs(a) * 10 + clip(a, 0, 1) * 100) + sum(maximum(b, 0) + pow(b, 0)) + max(c) + prod(d) +
           sum(max_pool2d(reshape(e, 1_c, 1_c, 2_c, 2_c), window<2, 2>));
  });
  const Tensor<float, 4> x{0, 1, 1, -2};
  const auto [a, b, c, d, e] = eval(grad<0, 1, 2, 3, 4>(kinks)(x, x, x, x, x));
  CHECK_ELEMENTS(a, 100, 111, 111, -10);
  CHECK_ELEMENTS(b, 0.5, 1, 1, 0);
  CHECK_ELEMENTS(c, 0, 0.5, 0.5, 0);
  CHECK_ELEMENTS(d, -2, 0, 0, 0);
  CHECK_ELEMENTS(e, 0, 1, 0, 0);
}

TEST_CASE("masked and huge logits give no NaN") {
  constexpr float inf = std::numeric_limits<float>::infinity();
  constexpr auto f = fn([](auto a, auto b, auto c) {
    return logsumexp(a) + slice(softmax(b), 0) * 4 + cross_entropy(c, full<int>(c.dim(0_c)) - 2);
  });
  const Tensor<float, 4> x{64, 64, -inf, -1e30F};
  const auto [a, b, c] = eval(grad<0, 1, 2>(f)(x, x, x));
  CHECK_LT(max(abs(a - constant<float>({0.5, 0.5, 0, 0}))).item(), 1e-5);
  CHECK_ELEMENTS(b, 1, -1, 0, 0);
  CHECK_ELEMENTS(c, 0.5, 0.5, -1, 0);
}

TEST_CASE("quantization is straight through, until it saturates") {
  constexpr auto f = fn([](auto x, auto y, auto scale) {
    const auto q = flip(qnn::quantize<std::int8_t>(x, scale, 1));
    const auto simulated = qnn::simulated_quantize(y, qnn::type_code<std::int8_t>, 0.5F, 0);
    const auto again = qnn::requantize<std::uint8_t>(qnn::quantize<std::int8_t>(y, 1.0F, 0), 1.0F, 0, 0.25F, 0);
    return sum(qnn::dequantize(q, scale, 1) * constant<float>({3, 2, 1})) + sum(simulated + cast<float>(again));
  });
  const Tensor<float, 3> x{0.375F, -1.125F, 100};
  const auto [dx, dy, scale] = eval(grad<0, 1, 2>(f)(x, x, 0.5F));
  CHECK_ELEMENTS(dx, 1, 2, 0);
  CHECK_ELEMENTS(dy, 6, 2, 0);
  CHECK_ELEMENTS(scale, (1 - 0.75) + 2 * (-2 + 2.25) + 3 * 126);
}

TEST_CASE("a quantized convolution has the gradient of the real one") {
  constexpr auto f = fn([](auto x, auto w) {
    const auto sums = qnn::conv2d(qnn::quantize<std::uint8_t>(x, 1.0F, 5), qnn::quantize<std::int8_t>(w, 1.0F, 2), 5, 2,
                                  padding<0, 1>);
    return sum(cast<float>(sums) * constant<float>({1, 10, 100}));
  });
  const Tensor<float, 1, 1, 1, 2> x{{{{1, 2}}}}, w{{{{3, 4}}}};
  const auto [dx, dw] = eval(grad<0, 1>(f)(x, w));
  CHECK_ELEMENTS(dx, 34, 340);
  CHECK_ELEMENTS(dw, 210, 21);
}
