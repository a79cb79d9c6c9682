// Stages that run one after another use memory in bursts: the first only loads, the last only stores. Prefetching
// from the stages that compute spreads that traffic over the whole tile.
#pragma once

#include <weft/schedule/draft.hpp>

namespace weft::detail {

class Prefetching {
 public:
  // A cheaper stage waits for memory itself, and has no time to hide a prefetch in.
  static constexpr int least_work = 12;

  constexpr Prefetching(Draft& draft, const KernelPlan& kernel, const List<int>& stages)
      : draft_(draft), kernel_(kernel), stages_(stages), load_(stages.size, 1) {
    List<int> seen;
    for (int at = 0; at < stages.size; ++at) {
      const Stage stage = draft.stages[stages[at]];
      for (int i = stage.first_access; streams(stage) && i < stage.first_access + stage.access_count; ++i) {
        Access access = draft.accesses[i];
        const Ref stride = access.strides[stage.tile_loop[kernel.tile_axes - 1]];
        bool wanted = (access.in_lanes & 1) != 0 && stride != 0 && draft.buffers[access.buffer].place != Place::tile;
        for (const int buffer : seen) wanted = wanted && buffer != access.buffer;
        if (!wanted) continue;
        seen.push(access.buffer);
        const int host = host_for(stage);
        if (host < 0) continue;
        if (host >= at)
          access.start = draft.add(access.start, draft.multiply(stride, kernel.blocks[kernel.tile_axes - 1]));
        append(draft.stages[stages[host]], access);
      }
    }
  }

 private:
  /// Whether a stage walks rows of its tile from end to end.
  constexpr bool streams(const Stage& stage) const {
    return stage.kind == StageKind::loops && !stage.hoisted && stage.lane[0] == stage.loops - 1 &&
           stage.loops == kernel_.tile_axes + 1 && stage.tile_loop[kernel_.tile_axes - 1] == stage.loops - 2;
  }

  /// The stage over the same loops that has the most work for each prefetch, or -1.
  constexpr int host_for(const Stage& user) {
    int best = -1;
    for (int at = 0; at < stages_.size; ++at) {
      const Stage& stage = draft_.stages[stages_[at]];
      bool alike =
          streams(stage) && stage.work >= least_work && stage.extents[stage.loops - 1] == user.extents[user.loops - 1];
      for (int axis = 0; axis < kernel_.tile_axes; ++axis)
        alike = alike && stage.tile_loop[axis] == user.tile_loop[axis];
      if (alike && (best < 0 || stage.work * load_[best] > draft_.stages[stages_[best]].work * load_[at])) best = at;
    }
    if (best >= 0) ++load_[best];
    return best;
  }

  /// A stage's records must stay together, so they move to the end of their lists.
  constexpr void append(Stage& stage, Access access) {
    for (int i = 0; i < stage.access_count; ++i) draft_.accesses.push(draft_.accesses[stage.first_access + i]);
    for (int i = 0; i < stage.step_count; ++i) draft_.steps.push(draft_.steps[stage.first_step + i]);
    stage.first_access = draft_.accesses.size - stage.access_count;
    stage.first_step = draft_.steps.size - stage.step_count++;
    draft_.steps.push(
        {Action::prefetch, 0, DType::uint8, 1, -1, -1, -1, stage.access_count++, access.element_bytes, ""});
    access.action = Action::prefetch;
    access.in_lanes = 0;
    draft_.accesses.push(access);
  }

  Draft& draft_;
  const KernelPlan& kernel_;
  const List<int>& stages_;
  List<int> load_;
};

}  // namespace weft::detail
