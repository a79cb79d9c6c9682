// The comprehensions that are timed on the CPU too. Two results are added or joined, as in rows.cpp.
#include "../comprehensions.hpp"

#include "timing.hpp"

using namespace weft;
using bench::timed;

namespace {

constexpr auto N = sym<"N">;
constexpr auto M = sym<"M">;
constexpr auto K = sym<"K">;
constexpr auto C = sym<"C">;
using Picks = Tensor<std::int64_t, M, K>;

constexpr auto lookups = fn([](auto a, auto i, auto b, auto j) {
  const auto [first, second] = comprehended::lut2(a, i, b, j);
  return first + second;
});
constexpr auto wavenet = fn([](auto wf, auto bf, auto wg, auto bg, auto wr, auto br, auto ws, auto bs, auto x) {
  const auto [residual, skip] = comprehended::wavenet(wf, bf, wg, bg, wr, br, ws, bs, zeros(1_c), x);
  return concat(residual, skip, axis<1>);
});
constexpr auto moments = fn([](auto x) {
  const auto [centre, spread] = comprehended::moments(x);
  return centre + spread;
});

}  // namespace

WORKLOAD(tc_tmm) { return timed<Tensor<float, N, K>, Tensor<float, M, K>>(request, comprehended::tmm); }
WORKLOAD(tc_tbmm) { return timed<Tensor<float, N, M, K>, Tensor<float, N, M, K>>(request, comprehended::tbmm); }
WORKLOAD(tc_group_conv) {
  return timed<Tensor<float, 32, 4, 4, 3, 3>, Tensor<float, 32, 4>, Tensor<float, N, 32, 4, M, K>>(
      request, comprehended::group_conv);
}
WORKLOAD(tc_lut2) { return timed<Tensor<float, N, C>, Picks, Tensor<float, N, C>, Picks>(request, lookups); }
WORKLOAD(tc_mlp1) {
  return timed<Tensor<float, K, N>, Tensor<float, N>, Tensor<float, M, K>>(request, comprehended::mlp1);
}
WORKLOAD(tc_mlp3) {
  return timed<Tensor<float, 64, 128>, Tensor<float, 64>, Tensor<float, 32, 64>, Tensor<float, 32>,
               Tensor<float, 2, 32>, Tensor<float, 2>, Tensor<float, N, 128>>(request, comprehended::mlp3);
}
WORKLOAD(tc_kronecker) {
  return timed<Tensor<float, 16, 32>, Tensor<float, 16, 32>, Tensor<float, 16, 32>, Tensor<float, N, 32, 32, 32>>(
      request, comprehended::kronecker);
}
WORKLOAD(tc_wavenet) {
  using Gate = Tensor<float, 32, 32, 2>;
  return timed<Gate, Tensor<float, 32>, Gate, Tensor<float, 32>, Tensor<float, 32, 32>, Tensor<float, 32>,
               Tensor<float, 256, 32>, Tensor<float, 256>, Tensor<float, 1, 32, M>>(request, wavenet);
}
WORKLOAD(tc_group_norm) {
  return timed<Tensor<float, 32, C>, Tensor<float, 32, C>, Tensor<float, N, 32, C, M, K>>(request,
                                                                                          comprehended::group_norm);
}
WORKLOAD(tc_moments) { return timed<Tensor<float, N, C>>(request, moments); }
