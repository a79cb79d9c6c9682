// A fused pointwise group and a row reduction, run through the CUDA kernel body and compared with plain loops.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>
#include <weft/cuda/stage.hpp>
#include <weft/weft.hpp>

namespace stage_cases {

using namespace weft;

constexpr auto R = sym<"R">;
constexpr auto C = sym<"C">;
constexpr index_t rows = 37, columns = 75;

/// Runs the only stage of `expression` with `Machine::run<Code>(launch)`.
template <class Machine, class Expression, class Result>
void run_stage(const Expression& expression, const Result& result) {
  using Compiled = detail::Program<detail::Job<detail::Goal::evaluate, Expression, detail::OwnTarget>>;
  static_assert(Compiled::plan.stage_count == 1);
  using Code = detail::CodeOf<Compiled, 0, 0>;
  detail::Measured<Compiled> measured(expression);
  measured.inputs.point_to_numbers();
  std::vector<std::byte*> buffers;
  for (int i = 0; i < Compiled::plan.buffer_count; ++i) {
    const detail::Buffer& buffer = Compiled::plan.buffers[i];
    buffers.push_back(buffer.place == detail::Place::input ? measured.inputs.buffers[buffer.where]
                                                           : reinterpret_cast<std::byte*>(result.data()));
  }
  Machine::template run<Code>(detail::gpu::launch_of<Code::access_count>(Compiled::plan, Compiled::plan.stages[0],
                                                                         measured.sizes, buffers.data()));
}

constexpr index_t floats_needed = 2 * rows * columns + rows + columns;

/// The largest error of the two cases, which use `memory` for everything.
template <class Machine>
double largest_error(float* memory) {
  for (index_t i = 0; i < floats_needed; ++i) memory[i] = 2 * std::sin(static_cast<float>(i));
  const View<float, R, C> x(memory, rows, columns), y(x.data() + x.size(), rows, columns);
  const View<float, C> b(y.data() + y.size(), columns);
  const View<float, R> norms(b.data() + b.size(), rows);
  run_stage<Machine>(gelu(x + b), y);
  run_stage<Machine>(sum(square(x - b), axis<1>), norms);

  double error = 0;
  const auto note = [&](double difference) {
    error = std::isnan(difference) ? HUGE_VAL : std::max(error, std::abs(difference));
  };
  for (index_t i = 0; i < rows; ++i) {
    double norm = 0;
    for (index_t j = 0; j < columns; ++j) {
      const double element = x(i, j), bias = b(j);
      note(y(i, j) - (element + bias) * (1 + std::erf((element + bias) / std::sqrt(2.0))) / 2);
      norm += (element - bias) * (element - bias);
    }
    note(norms(i) / norm - 1);
  }
  return error;
}

constexpr double tolerance = 1e-6;

}  // namespace stage_cases
