// Finds the convolutions that are best left channel by channel, as their data is.
#pragma once

#include <weft/ir/convolution.hpp>
#include <weft/schedule/draft.hpp>

namespace weft::detail {

/// Strides for a convolution's result of these extents, with its last axis moved to second place.
constexpr void planar_strides(const Draft& draft, const Ref* extents, int rank, Ref* strides) {
  strides[rank - 1] = draft.dense_strides(extents + 1, rank - 2, strides + 1);
  strides[0] = draft.multiply(strides[rank - 1], extents[rank - 1]);
}

/// Whether a stage is a `float` convolution with few filters in a group, whose results stay in the tile and whose data
/// has contiguous rows. A group's filters would fill at most one vector, and two transpositions would take as long as
/// it.
template <std::same_as<Draft> Drafted>
constexpr bool suits_planes(const Drafted& draft, int id) {
  const Stage& stage = draft.stages[id];
  const int root = draft.members[id].first_root, last = stage.parallel - 2;
  if (stage.kind != StageKind::contract || !stage.windowed || stage.data != DType::float32 || last > 2 ||
      !draft.homes[root].in_tile)
    return false;
  const ConvolutionShape shape = convolution_shape(draft.graph, draft.graph.nodes[root]);
  const auto in_range = [&](Ref count, index_t least, index_t most) {
    return is_fixed(count) && count >= least && count <= most;
  };
  bool suits = shape.side == 1 && in_range(shape.filters, shape.groups == 1 ? 2 : 3, 16) &&
               in_range(shape.channels, 1, shape.groups == 1 ? most_plane_terms : 16);
  for (const WindowAxis& axis : shape.axes)
    suits = suits && axis.stride == 1 && in_range(axis.filter, 1, most_plane_terms);
  if (!suits || shape.channels * shape.axes[1].span() * shape.axes[2].filter > most_plane_terms) return false;
  const Draft::Touch& data = draft.touches[stage.first_access];
  Access access{};
  draft.address(access, data.index, draft.homes[data.node].strides, draft.graph.nodes[data.node].rank, stage.loops);
  const index_t rows = last == 2 ? smaller<index_t>(draft.sizes.guess(stage.extents[1]), 64) : 1;
  return access.strides[last] == 1 && rows * smaller<index_t>(draft.sizes.guess(stage.extents[last]), 64) >= 64;
}

}  // namespace weft::detail
