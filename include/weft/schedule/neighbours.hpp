// Finds the loads of a stencil that read now what another of its loads will read in the next row.
#pragma once

#include <weft/schedule/draft.hpp>

namespace weft::detail {

/// Whether, on typical extents, `ahead` touches in each position what `behind` touches one step further along `loop`.
constexpr bool is_one_ahead(const Draft& draft, const Draft::Touch& ahead, const Draft::Touch& behind, int loop) {
  bool is = ahead.node == behind.node;
  for (int axis = 0; is && axis < draft.graph.nodes[ahead.node].rank; ++axis) {
    const Position &own = draft.positions[ahead.index.at[axis]], &other = draft.positions[behind.index.at[axis]];
    const Sizes& sizes = draft.sizes;
    is = sizes.guess(own.offset) - sizes.guess(other.offset) == sizes.guess(other.factors[loop]);
    for (int each = 0; is && each < max_loops; ++each)
      is = sizes.guess(own.factors[each]) == sizes.guess(other.factors[each]);
  }
  return is;
}

/// In a stage that reduces nothing and has its lanes along the last loop, sets the `bits` of each such load to 1 + the
/// step that is ahead of it along the loop before. It is a hint: a block checks the addresses.
constexpr void mark_neighbours(Draft& draft, const Stage& stage) {
  Step* steps = &draft.steps[stage.first_step];
  const Draft::Touch* touches = &draft.touches[stage.first_access];
  for (int behind = 0; behind < stage.step_count; ++behind) {
    for (int ahead = 0; steps[behind].action == Action::load && ahead < stage.step_count; ++ahead) {
      if (ahead != behind && steps[ahead].action == Action::load &&
          is_one_ahead(draft, touches[steps[ahead].access], touches[steps[behind].access], stage.loops - 2))
        steps[behind].bits = 1 + ahead;
    }
  }
}

}  // namespace weft::detail
