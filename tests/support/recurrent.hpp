// One step of a GRU and of an LSTM on one sample, in plain `double` loops, from PyTorch's definitions.
#pragma once

#include <cmath>
#include <vector>

namespace reference {

struct Recurrent {
  using Vector = std::vector<double>;
  Vector w_ih, w_hh, b_ih, b_hh;

  static Vector linear(const Vector& x, const Vector& weight, Vector sums) {
    for (std::size_t i = 0; i < weight.size(); ++i) sums[i / x.size()] += weight[i] * x[i % x.size()];
    return sums;
  }
  static double logistic(double x) { return 1 / (1 + std::exp(-x)); }

  void gru(const Vector& x, Vector& h) const {
    const Vector a = linear(x, w_ih, b_ih), b = linear(h, w_hh, b_hh);
    for (std::size_t i = 0, n = h.size(); i < n; ++i) {
      const double r = logistic(a[i] + b[i]), z = logistic(a[n + i] + b[n + i]);
      h[i] = (1 - z) * std::tanh(a[2 * n + i] + r * b[2 * n + i]) + z * h[i];
    }
  }
  void lstm(const Vector& x, Vector& h, Vector& c) const {
    const Vector gates = linear(h, w_hh, linear(x, w_ih, b_ih));
    for (std::size_t i = 0, n = h.size(); i < n; ++i) {
      const auto gate = [&](std::size_t which) { return gates[which * n + i] + b_hh[which * n + i]; };
      c[i] = logistic(gate(1)) * c[i] + logistic(gate(0)) * std::tanh(gate(2));
      h[i] = logistic(gate(3)) * std::tanh(c[i]);
    }
  }
};

}  // namespace reference
