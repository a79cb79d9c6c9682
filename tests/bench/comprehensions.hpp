// The benchmarks of Tensor Comprehensions, as comprehensions and in built-in ops. Weights come first, to be bound.
#pragma once

#include <weft/weft.hpp>

namespace comprehended {

using weft::tc;

constexpr auto tmm = tc<R"(
    def tmm(float(N, K) B, float(M, K) A) -> (C) {
        C(m, n) +=! A(m, r_k) * B(n, r_k)
    })">;

constexpr auto tbmm = tc<R"(
    def tbmm(float(B, N, M) X, float(B, K, M) Y) -> (Z) {
        Z(b, n, k) +=! X(b, n, r_m) * Y(b, k, r_m)
    })">;

constexpr auto group_conv = tc<R"(
    def group_conv(float(G, F, C, KH, KW) K, float(G, F) B, float(N, G, C, H, W) X) -> (O) {
        O(n, g, f, h, w) +=! X(n, g, r_c, h + r_kh, w + r_kw) * K(g, f, r_c, r_kh, r_kw)
        O(n, g, f, h, w) += B(g, f)
    })">;

constexpr auto lut1 = tc<R"(
    def lut1(float(E, D) T, int64(B, L) I) -> (O) {
        O(b, d) +=! T(I(b, r_l), d)
    })">;

constexpr auto lut2 = tc<R"(
    def lut2(float(E1, D) T1, int64(B, L1) I1, float(E2, D) T2, int64(B, L2) I2) -> (O1, O2) {
        O1(b, d) +=! T1(I1(b, r_l), d)
        O2(b, d) +=! T2(I2(b, r_l), d)
    })">;

constexpr auto mlp1 = tc<R"(
    def mlp1(float(M, N) W, float(N) Bias, float(B, M) X) -> (O) {
        O(b, n) +=! X(b, r_m) * W(r_m, n)
        O(b, n) = max(O(b, n) + Bias(n), 0)
    })">;

constexpr auto mlp3 = tc<R"(
    def mlp3(float(O, N) W1, float(O) B1, float(P, O) W2, float(P) B2, float(Q, P) W3, float(Q) B3, float(B, N) X) -> (O3) {
        O1(b, o) +=! X(b, r_n) * W1(o, r_n)
        O1(b, o) = max(O1(b, o) + B1(o), 0)
        O2(b, p) +=! O1(b, r_o) * W2(p, r_o)
        O2(b, p) = max(O2(b, p) + B2(p), 0)
        O3(b, q) +=! O2(b, r_p) * W3(q, r_p)
        O3(b, q) = max(O3(b, q) + B3(q), 0)
    })">;

constexpr auto kronecker = tc<R"(
    def kronecker(float(D0, N0) W0, float(D1, N1) W1, float(D2, N2) W2, float(M, N0, N1, N2) X) -> (Y) {
        XW2(m, n0, n1, d2) +=! X(m, n0, n1, r_n2) * W2(d2, r_n2)
        XW1(m, n0, d1, d2) +=! XW2(m, n0, r_n1, d2) * W1(d1, r_n1)
        Y(m, d0, d1, d2) +=! XW1(m, r_n0, d1, d2) * W0(d0, r_n0)
    })">;

/// The extent of `Gap` is the dilation.
constexpr auto wavenet = tc<R"(
    def wavenet(float(D, R, 2) WF, float(D) BF, float(D, R, 2) WG, float(D) BG, float(R, D) WR, float(R) BR,
                float(S, D) WS, float(S) BS, float(GAP) Gap, float(B, R, T) X) -> (Res, Skip) {
        F(b, d, t) +=! (p >= 0 ? X(b, r_r, p) : 0) * WF(d, r_r, r_k) where p = t + (r_k - 1) * GAP, t in 0:T, r_k in 0:2
        G(b, d, t) +=! (p >= 0 ? X(b, r_r, p) : 0) * WG(d, r_r, r_k) where p = t + (r_k - 1) * GAP, t in 0:T, r_k in 0:2
        U(b, d, t) = tanh(F(b, d, t) + BF(d)) / (1 + exp(-G(b, d, t) - BG(d)))
        Res(b, r, t) +=! WR(r, r_d) * U(b, r_d, t)
        Res(b, r, t) += X(b, r, t) + BR(r)
        Skip(b, s, t) +=! WS(s, r_d) * U(b, r_d, t)
        Skip(b, s, t) += BS(s)
    })">;

constexpr auto group_norm = tc<R"(
    def group_norm(float(G, D) Gamma, float(G, D) Beta, float(N, G, D, H, W) X) -> (O) {
        Sum(n, g) +=! X(n, g, r_d, r_h, r_w)
        Squares(n, g) +=! X(n, g, r_d, r_h, r_w) * X(n, g, r_d, r_h, r_w)
        Mean(n, g) = Sum(n, g) / (D * H * W)
        Scale(n, g) = rsqrt(Squares(n, g) / (D * H * W) - Mean(n, g) * Mean(n, g) + 1e-5)
        O(n, g, d, h, w) = (X(n, g, d, h, w) - Mean(n, g)) * (Scale(n, g) * Gamma(g, d)) + Beta(g, d)
    })">;

constexpr auto moments = tc<R"(
    def moments(float(N, K) X) -> (Mean, Var) {
        Mean(n) +=! X(n, r_k)
        Var(n) +=! X(n, r_k) * X(n, r_k)
        Mean(n) = Mean(n) / K
        Var(n) = Var(n) / K - Mean(n) * Mean(n)
    })">;

}  // namespace comprehended

namespace built_in {

using namespace weft;

constexpr auto tmm = fn([](auto b, auto a) { return dense(a, b); });
constexpr auto tbmm = fn([](auto x, auto y) { return matmul(x, transpose(y, axes<0, 2, 1>)); });
constexpr auto group_conv = fn([](auto k, auto b, auto x) {
  const auto data = reshape(x, x.dim(0_c), -1_c, x.dim(3_c), x.dim(4_c));
  return conv2d(data, reshape(k, -1_c, k.dim(2_c), k.dim(3_c), k.dim(4_c)), flatten(b),
                groups<decltype(k)::dims[0].constant>);
});
constexpr auto lut1 = fn([](auto table, auto ids) { return sum(take(table, ids), axis<1>); });
constexpr auto lut2 = fn([](auto a, auto i, auto b, auto j) { return std::tuple{lut1(a, i), lut1(b, j)}; });
constexpr auto mlp1 = fn([](auto w, auto b, auto x) { return relu(matmul(x, w) + b); });
constexpr auto mlp3 = fn([](auto w1, auto b1, auto w2, auto b2, auto w3, auto b3, auto x) {
  return relu(dense(relu(dense(relu(dense(x, w1, b1)), w2, b2)), w3, b3));
});
constexpr auto kronecker = fn([](auto a, auto b, auto c, auto x) { return einsum<"mijk,ai,bj,ck->mabc">(x, a, b, c); });
constexpr auto wavenet =
    fn([](auto wf, auto bf, auto wg, auto bg, auto wr, auto br, auto ws, auto bs, auto gap, auto x) {
      constexpr index_t step = decltype(gap)::dims[0].constant;
      const auto u = tanh(conv1d(x, wf, bf, dilation<step>, padding<step, 0>)) *
                     sigmoid(conv1d(x, wg, bg, dilation<step>, padding<step, 0>));
      return std::tuple{matmul(wr, u) + (x + expand_dims(br, axis<1>)), matmul(ws, u) + expand_dims(bs, axis<1>)};
    });
constexpr auto group_norm = fn([](auto gamma, auto beta, auto x) {
  const auto data = reshape(x, x.dim(0_c), -1_c, x.dim(3_c), x.dim(4_c));
  return weft::group_norm(data, flatten(gamma), flatten(beta), groups<decltype(x)::dims[1].constant>);
});
constexpr auto moments = fn([](auto x) {
  const auto centre = mean(x, axis<1>);
  return std::tuple{centre, mean(x * x, axis<1>) - centre * centre};
});

}  // namespace built_in
