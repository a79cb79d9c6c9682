// NCHW programs keep their channels last between convolutions, and give the same numbers.
#include "support/harness.hpp"

using namespace weft;
using namespace test;

namespace {

constexpr auto H = sym<"H">;
constexpr auto W = sym<"W">;
using Images = Tensor<float, N, 4, H, W>;

/// Small integers, so that every order of summation is exact.
template <class Result>
Result integers(int seed, auto... extents) {
  return floor(random_uniform<float>(seed, extents...) * 3) - 1;
}

/// The same convolution from ops that the layout pass does not start from.
constexpr auto by_hand = [](auto x, auto w) {
  const auto padded = pad(x, 1_c, 1_c, axes<2, 3>);
  const auto tap = [&](int i) {
    const auto shifted = narrow(narrow(padded, i / 3, x.dim(2_c), axis<2>), i % 3, x.dim(3_c), axis<3>);
    return sum(expand_dims(shifted, axis<1>) * expand_dims(slice(w, range(), range(), i / 3, i % 3), axes<2, 3>),
               axis<2>);
  };
  auto total = tap(0);
  for (int i = 1; i < 9; ++i) total = total + tap(i);
  return total;
};

}  // namespace

TEST_CASE("every kind of reader follows the channels") {
  constexpr auto readers = fn([](auto y, auto x) {
    const auto gated = relu(y + x) * sum(y, axes<2, 3>, keepdims) + arange<float>(y.dim(3_c));
    return std::tuple{concat(flip(gated, axes<1, 3>), x, axis<1>),
                      argmax(y, axis<1>),
                      argmax(y),
                      max(y, axis<0>),
                      sum(flatten(y, axis<2>), axis<2>),
                      flatten(y, axis<1>),
                      slice(pad(y, 1_c, 2_c, axis<2>, pad_edge), range(), 2),
                      take(y, constant<int>({{0, 2}, {1, 1}}), axis<2>),
                      transpose(y, axes<3, 1, 0, 2>)};
  });
  const auto x = integers<Images>(1, 2, 4_c, 5, 7);
  const auto w = integers<Tensor<float, 4, 4, 3, 3>>(2, 4_c, 4_c, 3_c, 3_c);
  const auto expected = eval(readers(eval(fn(by_hand)(x, w)), x));
  const auto got = eval(readers(conv2d(x, w, padding<1, 1>), x));
  [&]<std::size_t... Which>(std::index_sequence<Which...>) {
    const auto same = [](const auto& a, const auto& b) {
      return a.shape() == b.shape() && std::equal(a.data(), a.data() + a.size(), b.data());
    };
    for (const bool equal : {same(std::get<Which>(got), std::get<Which>(expected))...}) CHECK(equal);
  }(std::make_index_sequence<9>{});
}

TEST_CASE("a long network transposes only at its ends") {
  static constexpr auto block =
      fn([](auto x, auto w) { return clip(conv2d(relu(conv2d(x, w, padding<1, 1>)), w, padding<1, 1>) - x, -2, 2); });
  constexpr auto network = fn([](auto x, auto w) {
    for (int i = 0; i < 8; ++i) x = block(x, w);
    return x;
  });
  const auto x = integers<Images>(3, 1, 4_c, 9, 11);
  const auto w = integers<Tensor<float, 4, 4, 3, 3>>(4, 4_c, 4_c, 3_c, 3_c);
  Images expected = x;
  for (int i = 0; i < 8; ++i) {
    const Images hidden = relu(eval(fn(by_hand)(std::as_const(expected), w)));
    expected = clip(eval(fn(by_hand)(hidden, w)) - expected, -2, 2);
  }
  CHECK(all(eval(network(x, w)) == expected).item());
  const std::string kernels = explain(network(x, w));
  CHECK_EQ(kernels.find("(1, 4, 9, 11)"), kernels.find('(', kernels.find("kernel 16")));
}
