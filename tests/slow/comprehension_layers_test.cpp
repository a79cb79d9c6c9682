// The usual layers as comprehensions, against plain loops.
#include "support/comprehensions.hpp"

using namespace weft;
using test::K;
using test::M;
using test::N;
using test::sample;

namespace {
double rectified(double x) { return x > 0 ? x : 0; }
bool runs(const auto& expression, const char* op) { return to_text(expression).find(op) != std::string::npos; }
}  // namespace

TEST_CASE("pointwise layers, copies and lookups") {
  constexpr auto layers = tc<R"(
      def layers(float(M, N) A, float(M, N) B, float s) -> (Add, Abs, Scale, Relu, Sigmoid, Tanh, Cos, Copy, Cast, Concat) {
          Add(m, n) = A(m, n) + B(m, n)
          Abs(m, n) = fabs(A(m, n))
          Scale(m, n) = s * A(m, n)
          Relu(m, n) = fmax(A(m, n), 0)
          Sigmoid(m, n) = 1 / (1 + exp(-A(m, n)))
          Tanh(m, n) = tanh(A(m, n))
          Cos(m, n) = cos(A(m, n))
          Copy(m, n) = A(m, n)
          Cast(m, n) = int32(A(m, n) + 0.5)
          Concat(n, i, m) = i == 0 ? A(m, n) : B(m, n) where i in 0:2
      })">;
  const auto a = sample<Tensor<float, M, N>>(3, 19), b = sample<Tensor<float, M, N>>(3, 19);
  const auto out = eval(layers(a, b, 2.5));
  CHECK_LOOP(get<0>(out), (3, 19), a(i[0], i[1]) + b(i[0], i[1]));
  CHECK_LOOP(get<1>(out), (3, 19), std::abs(a(i[0], i[1])));
  CHECK_LOOP(get<2>(out), (3, 19), 2.5 * a(i[0], i[1]));
  CHECK_LOOP(get<3>(out), (3, 19), rectified(a(i[0], i[1])));
  CHECK_LOOP(get<4>(out), (3, 19), 1 / (1 + std::exp(-a(i[0], i[1]))));
  CHECK_LOOP(get<5>(out), (3, 19), std::tanh(a(i[0], i[1])));
  CHECK_LOOP(get<6>(out), (3, 19), std::cos(a(i[0], i[1])));
  CHECK_LOOP(get<7>(out), (3, 19), a(i[0], i[1]));
  CHECK_LOOP(get<8>(out), (3, 19), std::trunc(a(i[0], i[1]) + 0.5));
  CHECK_LOOP(get<9>(out), (19, 2, 3), (i[1] == 0 ? a : b)(i[2], i[0]));

  constexpr auto lookups = tc<R"(
      def lookups(float(E, D) T, float(F, D) U, int32(B, L) I, int64(B, L) J, float(B, D) X, float(D, D) W, float(D) Bias,
                  float(N, C, H, V) Y) -> (Indexing, Table, Lut, Lut2, Linear, Transposed) {
          Indexing(b, d) = T(I(b, 0), d)
          Table(b, l) +=! T(I(b, l), r_d)
          Lut(b, d) +=! T(I(b, r_l), d)
          Lut2(b, d) +=! U(J(b, r_l), d)
          Linear(b, d) +=! X(b, r_k) * W(d, r_k)
          Linear(b, d) += Bias(d)
          Transposed(c, n, v, h) = Y(n, c, h, v)
      })">;
  const Tensor<std::int32_t, 2, dyn> p{{2, 0, 2}, {1, 1, 0}};
  const Tensor<std::int64_t, 2, dyn> q{{0, 0, 1}, {2, 1, 2}};
  const auto x = sample<Tensor<float, 2, N>>(19);
  const auto w = sample<Tensor<float, N, N>>(19, 19);
  const auto bias = sample<Tensor<float, N>>(19);
  const auto y = sample<Tensor<float, 2, 3, 4, 5>>();
  const auto found = eval(lookups(a, b, p, q, x, w, bias, y));
  CHECK_LOOP(get<0>(found), (2, 19), a(p(i[0], 0), i[1]));
  CHECK_LOOP(get<1>(found), (2, 3), TOTAL((19), a(p(i[0], i[1]), r[0])));
  CHECK_LOOP(get<2>(found), (2, 19), TOTAL((3), a(p(i[0], r[0]), i[1])));
  CHECK_LOOP(get<3>(found), (2, 19), TOTAL((3), b(q(i[0], r[0]), i[1])));
  CHECK_LOOP(get<4>(found), (2, 19), bias(i[1]) + TOTAL((19), x(i[0], r[0]) * w(i[1], r[0])));
  CHECK_LOOP(get<5>(found), (3, 2, 5, 4), y(i[1], i[0], i[3], i[2]));
}

TEST_CASE("products") {
  constexpr auto layers = tc<R"(
      def layers(float(M, K) X, float(K, K) W, float(K) B, float(N, A, C, H, V) P, float(N, C, D, H, V) Q)
              -> (Matmul, Connected, O1, O2, O3, O4, Batched, Tensordot) {
          Matmul(m, k) +=! X(m, r_k) * W(r_k, k)
          Connected(m, k) +=! X(m, r_k) * W(k, r_k)
          Connected(m, k) += B(k)
          O1(m, k) = fmax(Connected(m, k), 0)
          O2(m, k) +=! O1(m, r_k) * W(k, r_k)
          O2(m, k) = fmax(O2(m, k) + B(k), 0)
          O3(m, k) = B(k) where exists O2(m, k)
          O3(m, k) += O2(m, r_k) * W(k, r_k)
          O3(m, k) max= 0
          O4(m, k) +=! O3(m, r_k) * W(k, r_k) / 4
          O4(m, k) = fmax(O4(m, k) + B(k), 0)
          Batched(n, a, d) +=! P(n, a, r_c, 0, 1) * Q(n, r_c, d, 1, 0)
          Tensordot(n, a, d, h, v) +=! P(n, a, r_c, h, v) * Q(n, r_c, d, h, v)
      })">;
  const auto x = sample<Tensor<float, M, K>>(5, 7);
  const auto w = sample<Tensor<float, K, K>>(7, 7);
  const auto b = sample<Tensor<float, K>>(7);
  const auto p = sample<Tensor<float, dyn, 3, 4, 2, 3>>(2);
  const auto q = sample<Tensor<float, dyn, 4, 5, 2, 3>>(2);
  const auto out = eval(layers(x, w, b, p, q));
  const auto layer = [&](const auto& in, reference::Index i, double scale) {
    return b(i[1]) + scale * TOTAL((7), in(i[0], r[0]) * w(i[1], r[0]));
  };
  CHECK_LOOP(get<0>(out), (5, 7), TOTAL((7), x(i[0], r[0]) * w(r[0], i[1])));
  CHECK_LOOP(get<1>(out), (5, 7), layer(x, i, 1));
  CHECK_LOOP(get<2>(out), (5, 7), rectified(layer(x, i, 1)));
  CHECK_LOOP(get<3>(out), (5, 7), rectified(layer(get<2>(out), i, 1)));
  CHECK_LOOP(get<4>(out), (5, 7), rectified(layer(get<3>(out), i, 1)));
  CHECK_LOOP(get<5>(out), (5, 7), rectified(layer(get<4>(out), i, 0.25)));
  CHECK_LOOP(get<6>(out), (2, 3, 5), TOTAL((4), p(i[0], i[1], r[0], 0, 1) * q(i[0], r[0], i[2], 1, 0)));
  CHECK_LOOP(get<7>(out), (2, 3, 5, 2, 3),
             TOTAL((4), p(i[0], i[1], r[0], i[3], i[4]) * q(i[0], r[0], i[2], i[3], i[4])));

  constexpr auto mm = tc<"def mm(float(M, K) A, float(K, N) B) -> (C) { C(m, n) +=! A(m, r_k) * B(r_k, n) }">;
  static_assert(kernel_count<decltype(relu(mm(x, w) + b))> == kernel_count<decltype(relu(matmul(x, w) + b))>);
}

TEST_CASE("convolutions and pools") {
  constexpr auto plain = tc<R"(
      def plain(float(N, C, H, W) X, float(M, C, KH, KW) F, float(M) B, float(C, KH, KW) Depth)
              -> (Valid, Strided, Same, Line, Mobile, Largest, Mean) {
          Valid(n, m, h, w) +=! X(n, r_c, h + r_kh, w + r_kw) * F(m, r_c, r_kh, r_kw)
          Valid(n, m, h, w) += B(m)
          Strided(n, m, h, w) +=! F(m, r_c, r_kh, r_kw) * X(n, r_c, 2 * h + r_kh + 1, 3 * w + 2 * r_kw)
          Same(n, h, w, m) +=! (y >= 0 and y < H and not x < 0 ? X(n, r_c, y, x) : 0) * F(m, r_c, r_kh, r_kw)
              where y = h + r_kh - 1, x = w - r_kw, h in 0:H, w in 0:W
          Line(m, w) +=! X(0, r_c, 1, w + r_k) * F(m, r_c, 0, r_k)
          T(n, c, h, w) +=! X(n, c, h + r_kh, w + r_kw) * Depth(c, r_kh, r_kw)
          T(n, c, h, w) = fmax(T(n, c, h, w) + B(c), 0)
          Mobile(n, m, h, w) +=! T(n, r_c, h, w) * F(m, r_c, 0, 0)
          Mobile(n, m, h, w) = fmax(Mobile(n, m, h, w) + B(m), 0)
          Largest(n, c, h, w) max=! X(n, c, 2 * h + r_kh, 2 * w + r_kw) where r_kh in 0:2, r_kw in 0:2
          Mean(n, c, h, w) +=! X(n, c, 2 * h + r_kh, 2 * w + r_kw) / (KH * KW) where r_kh in 0:KH, r_kw in 0:KW
      })">;
  const auto x = sample<Tensor<float, N, 3, M, K>>(2, 8, 9);
  const auto f = sample<Tensor<float, 5, 3, 3, 2>>();
  const auto b = sample<Tensor<float, 5>>();
  const auto depth = sample<Tensor<float, 3, 3, 2>>();
  const auto out = eval(plain(x, f, b, depth));
  const auto padded = [&](index_t n, index_t c, index_t h, index_t w) {
    return h < 0 || h >= 8 || w < 0 ? 0 : x(n, c, h, w);
  };
  const auto wise = [&](reference::Index i, index_t c) {
    return rectified(b(c) + TOTAL((3, 2), x(i[0], c, i[2] + r[0], i[3] + r[1]) * depth(c, r[0], r[1])));
  };
  const auto corner = [&](reference::Index i, int h, int w) { return x(i[0], i[1], 2 * i[2] + h, 2 * i[3] + w); };
  CHECK_LOOP(get<0>(out), (2, 5, 6, 8),
             b(i[1]) + TOTAL((3, 3, 2), x(i[0], r[0], i[2] + r[1], i[3] + r[2]) * f(i[1], r[0], r[1], r[2])));
  CHECK_LOOP(get<1>(out), (2, 5, 3, 3),
             TOTAL((3, 3, 2), x(i[0], r[0], 2 * i[2] + r[1] + 1, 3 * i[3] + 2 * r[2]) * f(i[1], r[0], r[1], r[2])));
  CHECK_LOOP(get<2>(out), (2, 8, 9, 5),
             TOTAL((3, 3, 2), padded(i[0], r[0], i[1] + r[1] - 1, i[2] - r[2]) * f(i[3], r[0], r[1], r[2])));
  CHECK_LOOP(get<3>(out), (5, 8), TOTAL((3, 2), x(0, r[0], 1, i[1] + r[1]) * f(i[0], r[0], 0, r[1])));
  CHECK_LOOP(get<4>(out), (2, 5, 6, 8), rectified(b(i[1]) + TOTAL((3), wise(i, r[0]) * f(i[1], r[0], 0, 0))));
  CHECK_LOOP(get<5>(out), (2, 3, 4, 4), std::max({corner(i, 0, 0), corner(i, 0, 1), corner(i, 1, 0), corner(i, 1, 1)}));
  CHECK_LOOP(get<6>(out), (2, 3, 3, 4), TOTAL((3, 2), x(i[0], i[1], 2 * i[2] + r[0], 2 * i[3] + r[1]) / 6.0));
  const std::string text = to_text(plain(x, f, b, depth));
  int cores = 0;
  for (auto at = text.find("convolve("); at != std::string::npos; at = text.find("convolve(", at + 1)) ++cores;
  CHECK_EQ(cores, 5);
}

TEST_CASE("grouped convolutions, with a constant and a run-time number of groups") {
  constexpr auto grouped = tc<R"(
      def grouped(float(N, G, C, H, W) X, float(G, F, C, KH, KW) K, float(G, F) B) -> (O, Strided) {
          O(n, g, f, h, w) +=! X(n, g, r_c, h + r_kh, w + r_kw) * K(g, f, r_c, r_kh, r_kw)
          O(n, g, f, h, w) += B(g, f)
          Strided(n, g, f, h, w) +=! X(n, g, r_c, 2 * h + r_kh, 2 * w + r_kw) * K(g, f, r_c, r_kh, r_kw)
      })">;
  const auto x = sample<Tensor<float, N, 3, 2, dyn, 7>>(2, 6);
  const auto k = sample<Tensor<float, 3, 4, 2, 3, 2>>();
  const auto b = sample<Tensor<float, 3, 4>>();
  const auto sum_at = [&](reference::Index i, index_t step) {
    return TOTAL((2, 3, 2),
                 x(i[0], i[1], r[0], step * i[3] + r[1], step * i[4] + r[2]) * k(i[1], i[2], r[0], r[1], r[2]));
  };
  const auto check = [&](const auto& out) {
    CHECK_LOOP(get<0>(out), (2, 3, 4, 4, 6), b(i[1], i[2]) + sum_at(i, 1));
    CHECK_LOOP(get<1>(out), (2, 3, 4, 2, 3), sum_at(i, 2));
  };
  check(eval(grouped(x, k, b)));
  CHECK(runs(grouped(x, k, b), "convolve("));
  check(eval(grouped(match_cast<N, M, 2, dyn, 7>(x), match_cast<M, 4, 2, 3, 2>(k), match_cast<M, 4>(b))));
}

TEST_CASE("the gradients of a strided convolution, borders included") {
  constexpr auto backward = tc<R"(
      def strided_bw(float(N, C, H, W) X, float(M, C, KH, KW) F, float(N, M, OH, OW) d_O) -> (d_X, d_F) {
          d_X(n, c, h, w) +=! y >= 0 && y < 2 * OH && y % 2 == 0 && x >= 0 && x < 2 * OW && x % 2 == 0
              ? d_O(n, r_m, y / 2, x / 2) * F(r_m, c, r_kh, r_kw) : 0
              where y = h - r_kh, x = w - r_kw, h in 0:H, w in 0:W
          d_F(m, c, kh, kw) +=! d_O(r_n, m, r_h, r_w) * X(r_n, c, 2 * r_h + kh, 2 * r_w + kw) where kh in 0:KH, kw in 0:KW
      })">;
  const auto x = sample<Tensor<float, 2, 3, M, K>>(8, 7);
  const auto f = sample<Tensor<float, 4, 3, 3, 2>>();
  const auto seed = sample<Tensor<float, 2, 4, dyn, dyn>>(3, 3);
  const auto out = eval(backward(x, f, seed));
  CHECK_LOOP(get<0>(out), (2, 3, 8, 7),
             TOTAL((4, 3, 3, 3, 2), 2 * r[1] + r[3] == i[2] && 2 * r[2] + r[4] == i[3]
                                        ? seed(i[0], r[0], r[1], r[2]) * f(r[0], i[1], r[3], r[4])
                                        : 0));
  CHECK_LOOP(get<1>(out), (4, 3, 3, 2),
             TOTAL((2, 3, 3), seed(r[0], i[0], r[1], r[2]) * x(r[0], i[1], 2 * r[1] + i[2], 2 * r[2] + i[3])));
}

TEST_CASE("normalisations") {
  constexpr auto layers = tc<R"(
      def layers(float(N, D) X, float(N, D) Y, float(D) Gamma, float(D) Beta, float(D) Running, float momentum, float eps)
              -> (Softmax, LayerNorm, BatchNorm, Updated, Similarity) {
          Max(n) max=! X(n, r_d)
          Exp(n, d) = exp(X(n, d) - Max(n))
          Sum(n) +=! Exp(n, r_d)
          Softmax(n, d) = Exp(n, d) / Sum(n)

          Mean(n) +=! X(n, r_d) / D
          Var(n) +=! pow(X(n, r_d) - Mean(n), 2) / D
          LayerNorm(n, d) = (X(n, d) - Mean(n)) * rsqrt(Var(n) + eps)

          Centre(d) +=! X(r_n, d) / N
          Spread(d) +=! gap * gap / N where gap = X(r_n, d) - Centre(d)
          BatchNorm(n, d) = Gamma(d) * (X(n, d) - Centre(d)) * rsqrt(Spread(d) + eps) + Beta(d)
          Updated(d) = (1 - momentum) * Running(d) + momentum * Centre(d)

          XY(n) +=! X(n, r_d) * Y(n, r_d)
          XX(n) +=! X(n, r_d) * X(n, r_d)
          YY(n) +=! Y(n, r_d) * Y(n, r_d)
          Similarity(n) = XY(n) / fmax(sqrt(XX(n)) * sqrt(YY(n)), eps)
      })">;
  const auto x = sample<Tensor<float, N, M>>(6, 21), y = sample<Tensor<float, N, M>>(6, 21);
  const auto gamma = sample<Tensor<float, M>>(21), beta = sample<Tensor<float, M>>(21),
             running = sample<Tensor<float, M>>(21);
  const auto out = eval(layers(x, y, gamma, beta, running, 0.125, 0.01F));
  const auto row = [&](index_t n) { return TOTAL((21), x(n, r[0]) / 21.0); };
  const auto column = [&](index_t d) { return TOTAL((6), x(r[0], d) / 6.0); };
  const auto dot = [&](const auto& a, const auto& b, index_t n) { return TOTAL((21), a(n, r[0]) * b(n, r[0])); };
  CHECK_LOOP(get<0>(out), (6, 21), std::exp(x(i[0], i[1])) / TOTAL((21), std::exp(x(i[0], r[0]))));
  CHECK_LOOP(get<1>(out), (6, 21),
             (x(i[0], i[1]) - row(i[0])) / std::sqrt(0.01 + TOTAL((21), std::pow(x(i[0], r[0]) - row(i[0]), 2) / 21)));
  CHECK_LOOP(get<2>(out), (6, 21),
             beta(i[1]) + gamma(i[1]) * (x(i[0], i[1]) - column(i[1])) /
                              std::sqrt(0.01 + TOTAL((6), std::pow(x(r[0], i[1]) - column(i[1]), 2) / 6)));
  CHECK_LOOP(get<3>(out), (21), 0.875 * running(i[0]) + 0.125 * column(i[0]));
  CHECK_LOOP(get<4>(out), (6), dot(x, y, i[0]) / std::sqrt(dot(x, x, i[0]) * dot(y, y, i[0])));
}
