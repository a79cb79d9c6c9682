// The interface of a library of models, which needs only the light header.
#pragma once

#include <tuple>
#include <weft/tensor.hpp>

namespace erased {

inline constexpr auto N = weft::sym<"N">;
using Rows = weft::View<const float, N, 2>;
using Column = weft::Tensor<float, N>;

struct Extremes {
  Column low, high;
  WEFT_FIELDS(low, high);
};

/// Each row's sum, times a number.
weft::Function<Column(Rows, double)> scaled_sums();
/// Each row's minimum and maximum.
weft::Function<std::tuple<Column, Column>(Rows)> extremes();
/// Moves both ends outward by 1.
weft::Function<Extremes(const Extremes&)> widened();
/// Each row's product with `weights`, of which it keeps a copy.
weft::Function<Column(const weft::Tensor<float, weft::dyn, weft::dyn>&)> weighted(
    const weft::Tensor<float, 2>& weights);

}  // namespace erased
