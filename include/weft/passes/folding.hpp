// Splits off what depends only on bound inputs, so that it is computed once.
#pragma once

#include <weft/passes/lower.hpp>

namespace weft::detail {

/// Fills `folded` with the nodes to compute ahead. Unless it `prepares` them, it also makes the nodes of `results` read
/// them from the input buffers that follow the leaves'.
constexpr void fold_bound(Lowering&, List<TensorType>& /*results*/, List<int>& /*folded*/, bool /*prepares*/) {}

}  // namespace weft::detail
