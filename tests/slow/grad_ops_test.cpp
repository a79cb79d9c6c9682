// The gradients of ops against central differences. Many ops share one program, which saves build time.
#include "support/slopes.hpp"

using namespace weft;
using namespace test;

using Loose = Tensor<double, dyn, dyn>;

TEST_CASE("pointwise ops") {
  const auto ops = [](auto a, auto b) {
    const auto up = abs(a) + 0.5;
    const auto cheap = -a * b + (a - b) / up + square(a) + (a * 3) % (b + 2) + clip(a, b - 0.5, b + 0.25) +
                       maximum(a, b) * minimum(a, b) + where(a < b, a, b * b) + floor(a) * a + sign(a) + round(a) +
                       ceil(a);
    const auto slow =
        sqrt(up) + rsqrt(up) + exp(a) + expm1(a) + log(up) + log1p(up) + cos(a) + tanh(a) + erf(a) + pow(up, b);
    const auto layers = relu(a) + leaky_relu(a) + leaky_relu(a, b) + sigmoid(a) + gelu(a) + gelu(a, approximate) +
                        silu(a) + softplus(a) + hardswish(a * 5);
    return blend(cheap, slow, layers);
  };
  check_slopes("pointwise", ops, drawn<Matrix<double>>(1, 3, 7), drawn<Row<double>>(2, 7));
}

TEST_CASE("a dyn extent that is 1 is summed over") {
  const auto ops = [](auto a, auto b) { return blend(a * b + broadcast_to(b, 2_c, 3_c, 4_c)); };
  for (const auto& [rows, columns] : {std::pair{3, 4}, {1, 4}, {3, 1}, {1, 1}}) {
    check_slopes("right", ops, drawn<Loose>(1, 3, 4), drawn<Loose>(2, rows, columns));
    check_slopes("both", ops, drawn<Loose>(1, 4 - rows, 5 - columns == 4 ? 4 : 1), drawn<Loose>(2, rows, columns));
  }
}

TEST_CASE("views and joins") {
  const auto ops = [](auto a, auto b) {
    const auto [left, right] = split(a, 2_c, axis<2>);
    const auto flat = reshape(transpose(a, axes<2, 0, 1>), -1_c, a.dim(1_c));
    return blend(flip(left, axis<1>) * right,
                 concat(flat, b, transpose(squeeze(slice(expand_dims(a, axis<0>), range(), 1), axis<0>))),
                 slice(a, range(none, none, -2), range(1, none, 2), -1), stack(b, b * b, axis<1>),
                 update_slice(flat, b, 1), tile(b, 2_c, 2_c), pad(b, 2, 1, pad_reflect), pad(b, 1, 2));
  };
  check_slopes("views", ops, drawn<Tensor<double, N, M, 4>>(1, 3, 5), drawn<Tensor<double, K, M>>(2, 2, 5));
}

TEST_CASE("reductions, norms and losses") {
  const auto ops = [](auto a, auto b) {
    const auto labels = argmax(a * b, axis<1>);
    const auto rows = prod(a, axis<1>) + mean(a, axis<-1>) + var(a, axis<1>) + max(a, axis<1>) + logsumexp(a, axis<1>);
    const auto image = reshape(a, 1_c, a.dim(0_c), 2_c, 3_c);
    const auto channel = sum(a, axis<1>);
    return blend(rows, min(a, axis<0>, keepdims),
                 softmax(a) + log_softmax(a, axis<0>) + layer_norm(a, b, b) + rms_norm(a, b),
                 cross_entropy(a, labels) + cross_entropy(a, a * b), cumsum(a, axis<1>),
                 batch_norm(image, channel, channel, channel, exp(channel)) + group_norm(image, channel, groups<2>));
  };
  check_slopes("reductions", ops, drawn<Tensor<double, N, 6>>(1, 4), drawn<Tensor<double, 6>>(2));
}

TEST_CASE("lookups and selections") {
  const auto ops = [](auto a, auto b) {
    const auto picks = constant<int>({2, -1, 2, 0});
    return blend(take(a, picks, axis<1>), sort(a), std::get<0>(topk(a, 2_c, axis<0>)), scatter_add(a, picks, b),
                 take_along_axis(a, expand_dims(argmin(a, axis<1>), axis<1>)), compress(a, a > 0), unique(b),
                 resize2d(expand_dims(a, axes<0, 1>), 4_c, 7_c, bilinear));
  };
  check_slopes("lookups", ops, drawn<Matrix<double>>(1, 3, 5), drawn<Tensor<double, 4, M>>(2, 5));
}

TEST_CASE("products and attention") {
  const auto ops = [](auto a, auto b, auto v) {
    return blend(matmul(a, b) + dense(a, transpose(b), v), matmul(b, v), einsum<"bij,bkj->ik">(a, a),
                 einsum<"iji->ji">(expand_dims(b, axis<2>) * expand_dims(transpose(b), axis<0>)),
                 attention(a, sin(a), a * a, causal),
                 matmul(transpose(b), expand_dims(b, axis<0>) * max(a, axes<1, 2>, keepdims)));
  };
  check_slopes("products", ops, drawn<Tensor<double, N, 3, M>>(1, 2, 4), drawn<Tensor<double, M, K>>(2, 4, 5),
               drawn<Tensor<double, K>>(3, 5));
}

TEST_CASE("linear algebra") {
  const auto ops = [](auto x, auto b) {
    const auto a = x + eye<double>(3_c) * 4;
    const auto [values, vectors] = linalg::eigh(a);
    return blend(linalg::det(a) / 64, linalg::inverse(a) + linalg::cholesky(a) + vectors * vectors,
                 linalg::solve(a, b) + values);
  };
  check_slopes("linalg", ops, drawn<Tensor<double, N, 3, 3>>(1, 2), drawn<Tensor<double, 3>>(2));
}
