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
template <Dim... D>
using Floats = Tensor<float, D...>;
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

WORKLOAD(tc_tmm) { return timed<Floats<N, K>, Floats<M, K>>(request, comprehended::tmm); }
WORKLOAD(tc_tbmm) { return timed<Floats<N, M, K>, Floats<N, M, K>>(request, comprehended::tbmm); }
WORKLOAD(tc_group_conv) {
  return timed<Floats<32, 4, 4, 3, 3>, Floats<32, 4>, Floats<N, 32, 4, M, K>>(request, comprehended::group_conv);
}
WORKLOAD(tc_lut2) { return timed<Floats<N, C>, Picks, Floats<N, C>, Picks>(request, lookups); }
WORKLOAD(tc_mlp1) { return timed<Floats<K, N>, Floats<N>, Floats<M, K>>(request, comprehended::mlp1); }
WORKLOAD(tc_mlp3) {
  return timed<Floats<64, 128>, Floats<64>, Floats<32, 64>, Floats<32>, Floats<2, 32>, Floats<2>, Floats<N, 128>>(
      request, comprehended::mlp3);
}
WORKLOAD(tc_kronecker) {
  return timed<Floats<16, 32>, Floats<16, 32>, Floats<16, 32>, Floats<N, 32, 32, 32>>(request, comprehended::kronecker);
}
WORKLOAD(tc_wavenet) {
  using Gate = Floats<32, 32, 2>;
  return timed<Gate, Floats<32>, Gate, Floats<32>, Floats<32, 32>, Floats<32>, Floats<256, 32>, Floats<256>,
               Floats<1, 32, M>>(request, wavenet);
}
WORKLOAD(tc_group_norm) {
  return timed<Floats<32, C>, Floats<32, C>, Floats<N, 32, C, M, K>>(request, comprehended::group_norm);
}
WORKLOAD(tc_moments) { return timed<Floats<N, C>>(request, moments); }
