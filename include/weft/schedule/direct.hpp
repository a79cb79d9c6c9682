// When a program is small and regular enough to skip tiles, threads and staging, and call each stage directly.
#pragma once

#include <weft/schedule/draft.hpp>

namespace weft::detail {

/// Holds if `0 <= value <= most`.
struct Limit {
  Ref value, most;
};

/// The most operands that Clang allows a fold expression.
inline constexpr int longest_fold = 256;
/// The most stack that a direct run uses for its buffers.
inline constexpr index_t direct_bytes = index_t{16} << 10;
inline constexpr int most_direct_loops = 4;
/// The most rows that one call may reduce across lanes; longer sums must be blocked to stay accurate.
inline constexpr index_t most_rows_across = 64;

/// Which loop of a stage is around its direct call, and which are the call's outer loop and rows; `max_loops` stands
/// for a single pass.
struct DirectLoops {
  int around, outer, rows;
};
constexpr DirectLoops direct_loops(const Stage& stage, int lane) {
  int others[max_loops + 3] = {max_loops, max_loops, max_loops};
  int count = 3;
  for (int loop = 0; loop < stage.loops; ++loop) {
    if (loop != lane) others[count++] = loop;
  }
  return {others[count - 3], others[count - 2], others[count - 1]};
}

class DirectLimits {
 public:
  List<Limit> limits;
  bool possible;

  constexpr explicit DirectLimits(Draft& draft) : possible(draft.stages.size <= 12), draft_(draft) {
    Ref tile_bytes = 0;
    for (const KernelPlan& kernel : draft.kernels) {
      for (int axis = 0; possible && axis < kernel.tile_axes; ++axis) {
        if (kernel.tile_bytes != 0) limit(kernel.extents[axis], kernel.blocks[axis]);
      }
      if (kernel.forms == 2) exactly_one(kernel.form);
      tile_bytes = draft.make(SizeOp::maximum, tile_bytes, kernel.tile_bytes);
    }
    if (possible) limit(draft.add(tile_bytes, draft.workspace_bytes), direct_bytes);
    for (int id = 0; possible && id < draft.stages.size; ++id) {
      if (!checks_in_time(id)) add_stage(draft.stages[id]);
    }
  }

 private:
  // Beyond this many elements, transposing a strided operand in blocks repays the general way's set-up.
  static constexpr index_t most_scattered = 1400;

  constexpr void limit(Ref value, Ref most) {
    if (is_fixed(value) && is_fixed(most)) {
      possible = possible && value >= 0 && value <= most;
      return;
    }
    for (const Limit& known : limits) {
      if (known.value == value && known.most == most) return;
    }
    limits.push({value, most});
    possible = possible && limits.size <= longest_fold;
  }
  constexpr void exactly_one(Ref value) { limit(draft_.add(value, -1), 0); }

  /// Whether a stage only checks operands, and does so before any result is written.
  constexpr bool checks_in_time(int id) const {
    const int kernel = draft_.members[id].kernel;
    bool does = draft_.stages[id].kind == StageKind::opaque && draft_.kernels[kernel].validates;
    for (int node = 0; does && node < draft_.graph.nodes.size; ++node)
      does = draft_.placement.uses[node].output < 0 || first_kernel_writing(node) < kernel;
    return does;
  }
  constexpr int first_kernel_writing(int node) const {
    int kernel = draft_.members[draft_.homes[node].stage].kernel;
    for (const Draft::Member& member : draft_.members)
      kernel = member.first_root == node ? larger(kernel, member.kernel) : kernel;
    return kernel;
  }

  constexpr void add_stage(const Stage& stage) {
    possible = stage.kind != StageKind::opaque && !stage.windowed && stage.loops - stage.parallel <= 1 &&
               stage.loops <= (stage.kind == StageKind::contract ? 3 : most_direct_loops);
    Ref total = 1;
    for (int loop = 0; loop < stage.loops; ++loop) total = draft_.multiply(total, stage.extents[loop]);
    // Below the size at which threads pay. Empty loops go the general way.
    limit(draft_.add(total, -1),
          stage.kind == StageKind::contract ? index_t{1} << 17 : (index_t{1} << 18) / larger(stage.work, 4));
    if (!possible || stage.kind == StageKind::contract) return;

    const int form = stage.forms - 1, lane = stage.lane[form];
    const bool across = stage.parallel < stage.loops && lane < stage.parallel;
    if (across) limit(stage.extents[stage.parallel], most_rows_across);
    bool scatters = false;
    for (int i = stage.first_access; i < stage.first_access + stage.access_count; ++i) {
      Access& access = draft_.accesses[i];
      const bool side_by_side = (access.in_lanes >> form & 1) != 0 || (across && access.action == Action::reduce);
      access.scattered =
          side_by_side && access.action != Action::reduce && draft_.sizes.guess(access.strides[lane]) != 1;
      scatters = scatters || access.scattered;
      if (side_by_side && !access.scattered) exactly_one(access.strides[lane]);
    }
    if (scatters) {
      limit(total, most_scattered);
    } else if (stage.loops > 1 && lane < stage.parallel) {  // many short rows are better run together
      const DirectLoops others = direct_loops(stage, lane);
      limit(stage.extents[others.rows], draft_.add(draft_.multiply(stage.extents[lane], 8), 96));
    }
  }

  Draft& draft_;
};

}  // namespace weft::detail
