// Every op that lowers to loops, and fused programs of them, against the CPU.
#include <limits>

#include "cuda/agree.hpp"

using namespace weft;
using namespace test;
using std::tuple;

namespace {

// Empty, single, shorter than a thread's lanes, odd, whole vectors, longer than a warp, and longer than a block.
constexpr index_t shapes[][2] = {{0, 5}, {3, 0}, {1, 1}, {7, 3}, {5, 33}, {70, 24}, {3, 260}, {2, 4500}};

/// Every pair of some awkward values.
template <class T>
tuple<Vector<T>, Vector<T>> pairs(std::initializer_list<T> values) {
  const auto count = static_cast<index_t>(values.size());
  Vector<T> a(count * count), b(count * count);
  for (index_t i = 0; i < count * count; ++i) a(i) = values.begin()[i / count], b(i) = values.begin()[i % count];
  return {a, b};
}
template <class T>
auto awkward_integers() {
  using Limits = std::numeric_limits<T>;
  return pairs<T>({0, 1, 2, 7, 63, 100, static_cast<T>(-1), static_cast<T>(-7), Limits::min(), Limits::max()});
}
auto awkward_floats() {
  constexpr float inf = std::numeric_limits<float>::infinity();
  return pairs<float>({0, -0.0F, 0.5F, 1, -1.5F, 2, 2.5F, -3, 300, 3e9F, -1e19F, inf, -inf, std::nanf("")});
}

}  // namespace

TEST_CASE("pointwise ops") {
  const auto [x, y] = awkward_floats();
  agree("arithmetic", exactly,
        OF_AB(tuple{a + b, a - b, a * b, a / b, a % b, -a, abs(a), sign(a), sqrt(a), floor(a), ceil(a), round(a),
                    minimum(a, b), maximum(a, b), clip(a, -1, 2), relu(a), where(a < b || isnan(a), a, b),
                    (a <= b && a != b) == !(a >= b)}),
        x, y);
  agree("functions", {8, 1e-30}, OF_AB(tuple{exp(a), expm1(a), log(a), log1p(a), tanh(a), erf(a), rsqrt(a), pow(a, b)}),
        x, y);
  agree("casts", exactly,
        OF_A(tuple{cast<std::int8_t>(a), cast<std::uint32_t>(a), cast<std::int64_t>(a), cast<bool>(a), cast<f16>(a),
                   cast<bf16>(cast<double>(a) * 1.00390626), cast<bf16>(cast<std::int64_t>(a))}),
        x);
  for (const auto& [rows, columns] : shapes) {
    agree("activations", {8, 1},
          OF_AB(tuple{gelu(a + b), gelu(a, approximate), sigmoid(a) + silu(a) + softplus(a) + hardswish(a),
                      map([](auto v, auto w) { return leaky_relu(sin(v)) * cos(w); }, a, b)}),
          drawn<Matrix<float>>(-4, 4, rows, columns), drawn<Tensor<float, sym<"C">>>(-1, 1, columns));
  }
  constexpr auto halves = OF_AB(a * b + exp(a) / 3);
  agree("f16", {1, 1}, halves, drawn<Vector<f16>>(-2, 2, 77), drawn<Vector<f16>>(-2, 2, 77));
  agree("bf16", {1, 1}, halves, drawn<Vector<bf16>>(-2, 2, 77), drawn<Vector<bf16>>(-2, 2, 77));
  agree("double", {8, 1}, halves, drawn<Vector<double>>(-2, 2, 77), drawn<Vector<double>>(-2, 2, 77));
}

TEST_CASE("integer ops") {
  constexpr auto all = OF_AB(tuple{a * b - a + b, a / b, a % b, pow(a, b), a << b, a >> b, (a & b) | (a ^ -b), abs(a),
                                   sign(a) + maximum(a, b)});
  std::apply([&](const auto&... x) { agree("int8_t", exactly, all, x...); }, awkward_integers<std::int8_t>());
  std::apply([&](const auto&... x) { agree("uint16_t", exactly, all, x...); }, awkward_integers<std::uint16_t>());
  std::apply([&](const auto&... x) { agree("int64_t", exactly, all, x...); }, awkward_integers<std::int64_t>());
}

TEST_CASE("views, joins and creation") {
  for (const auto& [rows, columns] : {std::pair<index_t, index_t>{3, 4}, {6, 37}}) {
    const auto x = drawn<Matrix<float>>(-4, 4, rows, columns);
    agree("views", exactly,
          OF_A(tuple{transpose(a) + 1, slice(a, range(none, none, -2), range(1, none)), flip(a, axis<1>),
                     flatten(transpose(a)), tile(narrow(a, 1, 2_c, axis<1>), 2_c, 3_c),
                     squeeze(expand_dims(a, axis<0>), axis<0>) * constant<float>({2})}),
          x);
    agree("pads and joins", exactly,
          OF_A(tuple{pad(a, 1, 2, axes<0, 1>, pad_value(7)), pad(a, 2, 1, axes<1>, pad_reflect),
                     pad(a, 2, 1, axes<0>, pad_wrap), concat(a, a * 2, axis<1>), stack(a, -a),
                     update_slice(a, narrow(a, 0, 2_c, axis<1>) * 0, 1, axis<1>)}),
          x);
    agree("creation", {8, 1},
          OF_A(tuple{a + arange<float>(a.dim(1_c)), eye<float>(a.dim(0_c)), random_uniform<float>(3, a.dim(1_c)),
                     random_normal<float>(4, a.dim(1_c))}),
          x);
  }
}

TEST_CASE("reductions") {
  const auto check = [](index_t rows, index_t columns) {
    auto x = drawn<Matrix<float>>(0.5, 1.5, rows, columns);
    agree("sums", {8}, OF_A(tuple{sum(a, axis<1>), mean(a, axis<0>), sum(a * a), sum(a > 1, axis<0>)}), x);
    if (x.size() == 0) return;
    agree("moments", {16, 0.1},
          OF_A(tuple{var(a, axis<0>), logsumexp(a, axis<1>), prod(slice(a, range(none, 3)), axis<0>)}), x);
    // Ties go to the first, and NaN wins.
    for (index_t i = 0; i < x.size(); ++i)
      x.data()[i] = i % 101 == 50 && i < 200 ? std::nanf("") : std::round(x.data()[i] * 8);
    agree("extremes", exactly,
          OF_A(tuple{max(a, axis<1>), argmax(a, axis<1>), min(a, axis<0>), argmin(a, axis<0>), argmin(transpose(a)),
                     any(a > 11, axis<1>), all(a > 4, axis<0>)}),
          x);
  };
  for (const auto& [rows, columns] : shapes) check(rows, columns);
  check(1, 40000);
  check(9000, 6);
  agree("several axes", {8}, OF_A(tuple{sum(a, axes<0, 2>, keepdims), max(a, axis<1>)}),
        drawn<Tensor<bf16, dyn, 9, dyn>>(0, 1, 5, 21));
}

TEST_CASE("reductions with their consumers") {
  const auto check = [](index_t rows, index_t columns) {
    const auto x = drawn<Matrix<float>>(-4, 4, rows, columns);
    const auto scale = drawn<Tensor<float, sym<"C">>>(1, 2, columns);
    agree("softmax", {16}, OF_A(softmax(a)), x);
    agree("down the columns", {16, 1},
          OF_A(tuple{softmax(a, axis<0>), (a - mean(a, axis<0>)) * rsqrt(var(a, axis<0>) + 1)}), x);
    agree("norms", {16, 1}, OF_AB(tuple{layer_norm(a + 1, b, b), rms_norm(a, b), log_softmax(a)}), x, scale);
  };
  for (const auto& [rows, columns] : shapes) check(rows, columns);
  check(2, 20000);
  check(2, 66000);
  using Image = Tensor<float, dyn, 6, dyn, dyn>;
  agree("channel norms", {16, 1}, OF_AB(tuple{group_norm(a, b, b, groups<3>), batch_norm(a, b, b, b, b)}),
        drawn<Image>(-1, 1, 2, 5, 7), drawn<Tensor<float, 6>>(1, 2));
  agree("nearest centroid", exactly, OF_AB(argmin(sum(pow(expand_dims(a, axis<1>) - b, 2), axis<2>), axis<1>)),
        drawn<Tensor<std::int32_t, dyn, 8>>(-9, 9, 45), drawn<Tensor<std::int32_t, 32, 8>>(-9, 9));
}

TEST_CASE("pools and resizing") {
  agree("pools", {8, 1},
        OF_A(tuple{max_pool2d(a, window<3, 3>, strides<2, 2>, padding<1, 1>, ceil_mode),
                   avg_pool2d(a, window<2, 2>, nhwc), global_avg_pool2d(a), resize2d(a, 5_c, 13_c, bilinear),
                   resize2d(a, 20_c, 4_c, nearest)}),
        drawn<Tensor<float, dyn, 4, 9, 8>>(-1, 1, 2));
}

TEST_CASE("lookups, scans and sorts") {
  for (const auto& [rows, columns] : {std::pair<index_t, index_t>{1, 1}, {5, 33}, {40, 8}, {2, 1100}}) {
    auto x = drawn<Matrix<float>>(-40, 40, rows, columns);
    for (index_t i = 0; i < x.size(); ++i) x.data()[i] = std::round(x.data()[i]);
    const auto picks = drawn<Vector<std::int32_t>>(-static_cast<double>(rows), static_cast<double>(rows), 9);
    agree("lookups", exactly,
          OF_AB(tuple{take(a, b) + 1, take(transpose(a), b, axis<1>), one_hot(b, a.dim(0_c)),
                      scatter_add(a, b, take(a, b)), scatter_add(cast<std::int8_t>(a), b, 100)}),
          x, picks);
    agree("scans", exactly, OF_A(tuple{cumsum(a, axis<0>), cumsum(a > 0)}), x);
    agree("selections", exactly, OF_A(tuple{nonzero(a > 9), compress(a, slice(a, range(), 0) > 0, axis<0>), unique(a)}),
          x);
    x.data()[x.size() / 2] = std::nanf("");
    agree("sorts", exactly, OF_A(tuple{argsort(a), sort(a, axis<0>, descending), argsort(a, descending), topk(a, 1_c)}),
          x);
  }
}
