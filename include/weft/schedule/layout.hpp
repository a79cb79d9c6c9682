// Turns one kernel's drafts into addresses: picks its forms, lays out its tile buffers, and merges its loops.
#pragma once

#include <weft/schedule/lanes.hpp>
#include <weft/schedule/neighbours.hpp>
#include <weft/schedule/planes.hpp>
#include <weft/schedule/prefetch.hpp>
#include <weft/schedule/tiling.hpp>

namespace weft::detail {

/// `elements` of this type, rounded up to whole cache lines.
constexpr Ref padded_bytes(const Draft& draft, Ref elements, DType dtype) {
  const index_t per_line = 64 / size_of(dtype);
  return draft.multiply(draft.make(SizeOp::divide, draft.add(elements, per_line - 1), per_line), 64);
}

class Layout {
  // Clang cannot evaluate a member template that is defined below its caller.
  template <class Visit>
  constexpr void for_each_write(int id, Visit visit) const {
    const Stage& stage = draft_.stages[id];
    for (int i = stage.first_access; i < stage.first_access + stage.access_count; ++i) {
      if (writes(draft_.accesses[i].action)) visit(draft_.touches[i]);
    }
  }

 public:
  constexpr Layout(Draft& draft, int kernel, const List<int>& stages)
      : draft_(draft), kernel_(draft.kernels[kernel]), stages_(stages) {
    for (const int id : stages) {
      for_each_write(id, [&](const Draft::Touch& touch) {
        Draft::Home& home = draft.homes[touch.node];
        home.in_tile = kernel_.tile_axes > 0 && !draft.stages[id].hoisted && home.last_reader == kernel &&
                       draft.placement.uses[touch.node].output < 0;
      });
    }
    if (draft.graph.on_device) {
      // A device chooses its tiles when it knows the extents, so here a tile is the whole.
      for (int axis = 0; axis < kernel_.tile_axes; ++axis) kernel_.blocks[axis] = kernel_.extents[axis];
    } else {
      for (const int id : stages) choose_planes(id);
      choose_forms();
      if (kernel_.tile_axes > 0) Tiling(draft, kernel_, stages);
      if (kernel_.forms == 1 && only_finishes_first()) add_crosswise_form(draft.stages[stages[0]]);
    }
    for (const int id : stages) {
      for_each_write(id, [&](const Draft::Touch& touch) { lay_out(draft.stages[id], touch); });
      finish(draft.stages[id]);
    }
    if (kernel_.tile_axes > 0 && !draft.graph.on_device && draft.members[stages[0]].piece < 0)
      Prefetching(draft, kernel_, stages);
  }

 private:
  // With fewer rows than this, transposing them costs more than the idle lanes it saves.
  static constexpr index_t fewest_across = 48;

  constexpr void choose_planes(int id) {
    if (!suits_planes(draft_, id)) return;
    draft_.stages[id].planar = true;
    const Node& node = draft_.graph.nodes[draft_.members[id].first_root];
    planar_strides(draft_, node.extents, node.rank, draft_.homes[draft_.members[id].first_root].strides);
  }

  /// Form 0 is best for typical extents. If it vectorises along a run-time extent that may turn out short, form 1
  /// takes the operands as they lie.
  constexpr void choose_forms() {
    for (const int id : stages_) {
      Stage& stage = draft_.stages[id];
      if (stage.kind != StageKind::loops) continue;
      stage.lane[1] = stage.lane[0] = LaneChoice(draft_, id, true).best();
      for_each_write(id, [&](const Draft::Touch& touch) {
        Draft::Home& home = draft_.homes[touch.node];
        for (int axis = 0; home.in_tile && !home.merged && axis + 1 < draft_.graph.nodes[touch.node].rank; ++axis) {
          if (touch.index.at[axis] == position_of_loop(stage.lane[0])) home.innermost = axis;
        }
      });
    }
    for (const int id : stages_) {
      Stage& stage = draft_.stages[id];
      if (stage.kind != StageKind::loops || (stage.lane[0] == stage.loops - 1 && kernel_.forms == 1)) continue;
      if (kernel_.forms == 1 && is_fixed(stage.extents[stage.lane[0]])) continue;
      stage.lane[1] = LaneChoice(draft_, id, false).best();
      if (kernel_.forms == 2 || stage.lane[1] == stage.lane[0]) continue;
      kernel_.forms = 2;
      kernel_.form = draft_.make(SizeOp::less, stage.extents[stage.lane[0]], fewest_across);
    }
  }

  /// Whether the later stages, if any, only work on the results of the first, as the division of a mean does. A costly
  /// first stage is left as it is, since it prefetches for the next tile.
  constexpr bool only_finishes_first() const {
    const Stage& first = draft_.stages[stages_[0]];
    for (int at = 1; at < stages_.size; ++at) {
      const Stage& later = draft_.stages[stages_[at]];
      if (later.kind != StageKind::loops || later.loops != 1 || later.parallel != 1 || first.parallel != 1 ||
          first.work >= Prefetching::least_work)
        return false;
    }
    return true;
  }

  /// Gives a lone reduction a form 0 with its lanes the other way, if that may turn out better.
  constexpr void add_crosswise_form(Stage& stage) {
    if (stage.kind != StageKind::loops || stage.parallel == 0 || stage.loops != stage.parallel + 1) return;
    const Ref usual = draft_.make(SizeOp::minimum, lies_as_usual(stage), has_wide_rows(stage));
    if (usual == 1) return;
    kernel_.forms = 2;
    kernel_.form = usual;
    stage.lane[0] = stage.lane[1] == stage.parallel ? stage.parallel - 1 : stage.parallel;
  }

  /// Many short rows are better transposed than combined lane with lane, which is slowest for bytes and for positions.
  constexpr Ref has_wide_rows(const Stage& stage) const {
    const Step& last = draft_.steps[stage.first_step + stage.step_count - 1];
    const bool finds = static_cast<Reducer>(last.code) >= Reducer::arg_max, slow = finds || size_of(last.dtype) < 4;
    const Ref length = stage.extents[stage.parallel];
    if (last.action != Action::reduce || stage.lane[1] != stage.parallel || is_fixed(length)) return 1;
    for (int i = stage.first_access; i < stage.first_access + stage.access_count; ++i) {
      if (draft_.accesses[i].action == Action::gather) return 1;
    }
    return draft_.make(SizeOp::maximum, draft_.make(SizeOp::less, slow ? 24 : 8, length),
                       draft_.make(SizeOp::less, stage.extents[stage.parallel - 1],
                                   finds  ? 96
                                   : slow ? 256
                                          : 512));
  }

  /// A matrix whose strides are unknown may lie column by column.
  constexpr Ref lies_as_usual(const Stage& stage) const {
    const Draft::Touch& first = draft_.touches[stage.first_access];
    if (stage.loops != 2 || first.node < 0 || draft_.accesses[stage.first_access].action != Action::load) return 1;
    const Node& node = draft_.graph.nodes[first.node];
    if (node.kind != Kind::input || node.parameter_count == 0) return 1;
    Access access{};
    draft_.address(access, first.index, draft_.homes[first.node].strides, node.rank, stage.loops);
    const Ref usual = access.strides[stage.lane[1]], other = access.strides[1 - stage.lane[1]];
    if (is_fixed(usual) || is_fixed(other)) return 1;
    return draft_.choose(draft_.make(SizeOp::equal, other, 1), draft_.make(SizeOp::equal, usual, 1), 1);
  }

  constexpr void lay_out(const Stage& stage, const Draft::Touch& touch) {
    Draft::Home& home = draft_.homes[touch.node];
    if (!home.in_tile) return;
    const Node& node = draft_.graph.nodes[touch.node];
    Ref extents[max_rank] = {}, natural[max_rank] = {};
    for (int axis = 0; axis < node.rank; ++axis) {
      extents[axis] = node.extents[axis];
      for (int tile = 0; tile < kernel_.tile_axes; ++tile) {
        if (touch.index.at[axis] == position_of_loop(stage.tile_loop[tile])) extents[axis] = kernel_.blocks[tile];
      }
    }
    // Long rows start on cache lines; short ones stay together, so that they can be run as one.
    if (Ref& row = extents[node.rank - 1];
        node.rank > 1 && home.innermost < 0 && !home.merged && !stage.planar && !draft_.graph.on_device) {
      const Ref padded = draft_.multiply(draft_.make(SizeOp::divide, draft_.add(row, 15), 16), 16);
      row = draft_.choose(draft_.make(SizeOp::less, row, 128), row, padded);
    }
    const Ref elements = draft_.dense_strides(extents, node.rank, natural);
    draft_.dense_strides(extents, node.rank, home.strides, home.innermost);
    for (int axis = 0; axis < node.rank; ++axis)
      home.strides[axis] = draft_.choose(kernel_.form, natural[axis], home.strides[axis]);
    if (stage.planar) planar_strides(draft_, extents, node.rank, home.strides);
    draft_.buffers[home.buffer] = {Place::tile, static_cast<std::uint8_t>(size_of(node.dtype)), kernel_.tile_bytes, 0,
                                   0};
    kernel_.tile_bytes = draft_.add(kernel_.tile_bytes, padded_bytes(draft_, elements, node.dtype));
  }

  constexpr void finish(Stage& stage) {
    Access* accesses = &draft_.accesses[stage.first_access];
    for (int i = 0; i < stage.access_count; ++i) {
      const Draft::Touch& touch = draft_.touches[stage.first_access + i];
      const Ref unit = 1;
      if (touch.node < 0) {
        draft_.address(accesses[i], touch.index, &unit, 1, stage.loops);
      } else {
        accesses[i].buffer = draft_.homes[touch.node].buffer;
        draft_.address(accesses[i], touch.index, draft_.homes[touch.node].strides, draft_.graph.nodes[touch.node].rank,
                       stage.loops);
      }
    }
    if (stage.kind != StageKind::loops) return;
    stage.forms = kernel_.forms;
    if (const int last = stage.loops - 1; last > 0 && stage.parallel > last && stage.lane[0] == last &&
                                          !draft_.graph.on_device && !can_merge(stage, last - 1))
      mark_neighbours(draft_, stage);
    for (int loop = stage.loops - 2; loop >= 0; --loop) {
      if (can_merge(stage, loop)) merge(stage, loop);
    }

    for (int form = 0; form < kernel_.forms; ++form) mark_lanes(stage, form);
    stage.work = 0;
    for (int i = stage.first_step; i < stage.first_step + stage.step_count; ++i)
      stage.work += (draft_.steps[i].varies & 1) != 0 ? work_of(draft_.steps[i]) : 0;
  }

  constexpr bool can_merge(const Stage& stage, int outer) const {
    bool merges = outer + 1 != stage.parallel;
    for (int axis = 0; axis < kernel_.tile_axes && !stage.hoisted; ++axis) {
      merges = merges && stage.tile_loop[axis] != outer && stage.tile_loop[axis] != outer + 1;
    }
    for (int i = stage.first_access; merges && i < stage.first_access + stage.access_count; ++i) {
      const Ref* strides = draft_.accesses[i].strides;
      merges = strides[outer] == draft_.multiply(strides[outer + 1], stage.extents[outer + 1]);
    }
    return merges;
  }

  constexpr void merge(Stage& stage, int outer) {
    stage.extents[outer + 1] = draft_.multiply(stage.extents[outer], stage.extents[outer + 1]);
    --stage.loops;
    for (int loop = outer; loop < stage.loops; ++loop) {
      stage.extents[loop] = stage.extents[loop + 1];
      for (int i = stage.first_access; i < stage.first_access + stage.access_count; ++i) {
        draft_.accesses[i].strides[loop] = draft_.accesses[i].strides[loop + 1];
      }
    }
    const auto shift = [&](int& loop) { loop -= loop > outer ? 1 : 0; };
    shift(stage.parallel);
    shift(stage.lane[0]);
    shift(stage.lane[1]);
    for (int axis = 0; axis < kernel_.tile_axes; ++axis) shift(stage.tile_loop[axis]);
  }

  constexpr void mark_lanes(const Stage& stage, int form) {
    const auto bit = static_cast<std::uint8_t>(1 << form);
    const int lane = stage.lane[form];
    Step* steps = &draft_.steps[stage.first_step];
    for (int i = 0; i < stage.step_count; ++i) {
      Step& step = steps[i];
      bool varies = writes(step.action) || (step.a >= 0 && (steps[step.a].varies & bit) != 0) ||
                    (step.b >= 0 && (steps[step.b].varies & bit) != 0) ||
                    (step.c >= 0 && (steps[step.c].varies & bit) != 0);
      if (step.access >= 0) {
        Access& access = draft_.accesses[stage.first_access + step.access];
        if (step.action == Action::store && stage.extents[lane] == 1) access.strides[lane] = 1;
        varies = varies || access.strides[lane] != 0;
        if (varies && (step.action == Action::load || step.action == Action::store)) access.in_lanes |= bit;
      }
      if (varies) step.varies |= bit;
    }
  }

  Draft& draft_;
  KernelPlan& kernel_;
  const List<int>& stages_;
};

}  // namespace weft::detail
