// Formulas and single layers, as a user would write them. compare.py has the same in PyTorch, and their shapes.
#include "timing.hpp"

using namespace weft;
using bench::timed;

namespace {

constexpr auto N = sym<"N">;
constexpr auto M = sym<"M">;
constexpr auto K = sym<"K">;
constexpr auto C = sym<"C">;
using Rows = Tensor<float, N, C>;
using Row = Tensor<float, C>;
using Maps = Tensor<float, N, C, M, K>;

}  // namespace

WORKLOAD(gelu) {
  return timed<Rows, Row>(request, fn([](auto x, auto b) { return gelu(x + b); }));
}

WORKLOAD(softmax) {
  return timed<Rows>(request, fn([](auto x) { return softmax(x); }));
}

WORKLOAD(layer_norm) {
  return timed<Rows, Rows, Row, Row>(
      request, fn([](auto x, auto r, auto gamma, auto beta) { return layer_norm(x + r, gamma, beta); }));
}

WORKLOAD(z_score) {
  return timed<Rows>(request, fn([](auto x) { return (x - mean(x, axis<0>)) / sqrt(var(x, axis<0>)); }));
}

WORKLOAD(blur) {
  return timed<Tensor<float, N, M, K>>(
      request, fn([](auto x) {
        const auto along = [](auto v, auto which) {
          const auto length = v.dim(Constant<decltype(which)::value>{}) - 2_c;
          return (narrow(v, 0_c, length, which) + narrow(v, 1_c, length, which) + narrow(v, 2_c, length, which)) *
                 (1.0 / 3);
        };
        return along(along(x, axis<2>), axis<1>);
      }));
}

WORKLOAD(nearest_centroid) {
  return timed<Tensor<float, N, 8>, Tensor<float, 32, 8>>(
      request, fn([](auto x, auto centroids) {
        return argmin(sum(pow(expand_dims(x, axis<1>) - centroids, 2), axis<2>), axis<1>);
      }));
}

WORKLOAD(group_norm) {
  return timed<Maps, Row, Row>(
      request, fn([](auto x, auto gamma, auto beta) { return group_norm(x, gamma, beta, groups<32>); }));
}

WORKLOAD(batched) {
  using Batch = Tensor<float, N, M, K>;
  return timed<Batch, Batch>(request, fn([](auto x, auto y) { return matmul(x, transpose(y, axes<0, 2, 1>)); }));
}

WORKLOAD(grouped_conv) {
  return timed<Tensor<float, N, 128, M, K>, Tensor<float, 128, 4, 3, 3>, Tensor<float, 128>>(
      request, fn([](auto x, auto w, auto b) { return conv2d(x, w, b, groups<32>); }));
}

WORKLOAD(lookup_tables) {
  using Picks = Tensor<std::int64_t, M, K>;
  return timed<Rows, Picks, Rows, Picks>(
      request, fn([](auto a, auto i, auto b, auto j) { return sum(take(a, i), axis<1>) + sum(take(b, j), axis<1>); }));
}

WORKLOAD(mlp3) {
  return timed<Tensor<float, N, 128>, Tensor<float, 64, 128>, Tensor<float, 64>, Tensor<float, 32, 64>,
               Tensor<float, 32>, Tensor<float, 2, 32>, Tensor<float, 2>>(
      request, fn([](auto x, auto w1, auto b1, auto w2, auto b2, auto w3, auto b3) {
        return relu(dense(relu(dense(relu(dense(x, w1, b1)), w2, b2)), w3, b3));
      }));
}

WORKLOAD(kronecker) {
  using Factor = Tensor<float, 16, 32>;
  return timed<Tensor<float, N, 32, 32, 32>, Factor, Factor, Factor>(
      request, fn([](auto x, auto a, auto b, auto c) { return einsum<"mijk,ai,bj,ck->mabc">(x, a, b, c); }));
}

WORKLOAD(wavenet) {
  using Gate = Tensor<float, 32, 32, 2>;
  return timed<Tensor<float, 1, 32, M>, Gate, Gate, Tensor<float, 32, 32>, Tensor<float, 256, 32>>(
      request, fn([](auto x, auto filter, auto gate, auto residual, auto skip) {
        const auto u = tanh(conv1d(x, filter, padding<1, 0>)) * sigmoid(conv1d(x, gate, padding<1, 0>));
        return concat(x + matmul(residual, u), matmul(skip, u), axis<1>);
      }));
}

constexpr auto product = fn([](auto a, auto b) { return matmul(a, b); });
WORKLOAD(matmul) { return timed<Tensor<float, M, K>, Tensor<float, K, N>>(request, product); }
WORKLOAD(matmul_bf16) { return timed<Tensor<bf16, M, K>, Tensor<bf16, K, N>>(request, product); }

WORKLOAD(attention) {
  using Heads = Tensor<bf16, N, C, M, 64>;
  return timed<Heads, Heads, Heads>(request, fn([](auto q, auto k, auto v) { return attention(q, k, v, causal); }));
}
