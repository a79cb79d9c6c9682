// The interface of a file that is built for several instruction sets.
#pragma once

#include <string>
#include <weft/tensor.hpp>

namespace dispatch {

inline constexpr auto N = weft::sym<"N">;
using Rows = weft::View<const float, N, 40>;
using Column = weft::Tensor<float, N>;

/// Each row's sum of squares.
extern const weft::Dispatched<Column(Rows)> squares;
/// A model that scales each row's maximum by a copy of `factor`.
extern const weft::Dispatched<weft::Function<Column(Rows)>(const weft::Tensor<float>& factor)> make_model;

struct Report {
  std::string kernels;  // the namespace that they are in
  int cores;            // of the current target
  double initialised;   // by a static initialiser: `halve(3)`
  const void* model;    // an inline variable whose type is the build's own
};
/// Adds 1 to `calls`. Throws `ValueError` if asked to.
extern const weft::Dispatched<Report(bool throws)> report;

// Each build has a copy of these, in its own instructions, and so has the caller.
inline double halve(double value) { return value / 2; }
inline double (*halver)(double) = halve;
inline int calls = 0;

}  // namespace dispatch
