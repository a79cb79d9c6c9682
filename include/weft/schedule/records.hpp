// Writes out a finished schedule, in the order in which it runs, with only the sizes that it uses.
#pragma once

#include <weft/schedule/direct.hpp>
#include <weft/schedule/schedule.hpp>

namespace weft::detail {

class Records {
 public:
  List<SizeStep> sizes;
  List<Check> checks;
  List<Ref> numbers;
  List<Buffer> buffers;
  List<Access> accesses;
  List<Step> steps;
  List<Stage> stages;
  List<KernelPlan> kernels;
  List<ResultPlan> outputs;
  List<Limit> limits;  // under which it can run directly
  bool may_be_direct = false;
  Ref workspace_bytes = 0;
  Dim unbound_symbol = 0;  // one that is needed but that no input gives a value

  constexpr explicit Records(Scheduler& scheduler) : graph_(scheduler.graph) {
    const bool runs = scheduler.order.size > 0;
    for (const Request& request : scheduler.requests) {
      ResultPlan output = request.result;
      for (int axis = 0; axis < output.rank; ++axis) {
        output.extents[axis] = keep(graph_.sizes.resolve(output.extents[axis]));
        output.strides[axis] = runs ? 0 : keep(output.strides[axis]);
      }
      output.start = keep(output.start);
      outputs.push(output);
    }
    if (runs) keep_kernels(scheduler.draft, scheduler.order);
    graph_.sizes.check_identities();
    keep_checks();
  }

 private:
  constexpr void keep_kernels(Draft& draft, const List<int>& order) {
    plan_workspace(draft, order);
    workspace_bytes = keep(draft.workspace_bytes);
    const DirectLimits direct(draft);
    may_be_direct = direct.possible && !graph_.on_device;
    for (int i = 0; may_be_direct && i < direct.limits.size; ++i) {
      limits.push({keep(direct.limits[i].value), keep(direct.limits[i].most)});
    }
    for (const Buffer& buffer : draft.buffers) {
      const bool outside = buffer.place <= Place::table;
      buffers.push({buffer.place, buffer.element_bytes, keep(buffer.where), outside ? keep(buffer.low) : 0,
                    outside ? keep(buffer.high) : 0});
    }
    for (const int id : order) keep_stage(draft, id);
    for (int id = draft.kernels.size - 1; id >= 0; --id) {
      KernelPlan kernel = draft.kernels[id];
      keep_all(kernel.extents, kernel.tile_axes);
      keep_all(kernel.blocks, kernel.tile_axes);
      kernel.form = keep(kernel.form);
      kernel.reach = keep(kernel.reach);
      kernel.tile_bytes = keep(kernel.tile_bytes);
      kernels.push(kernel);
    }
  }

  constexpr void keep_stage(const Draft& draft, int id) {
    Stage stage = draft.stages[id];
    keep_all(stage.extents, stage.loops);
    for (int i = 0; i < stage.access_count; ++i) {
      Access& access = accesses[accesses.push(draft.accesses[stage.first_access + i])];
      access.start = keep(access.start);
      keep_all(access.strides, stage.loops);
    }
    for (int i = 0; i < stage.step_count; ++i) steps.push(draft.steps[stage.first_step + i]);
    stage.first_access = accesses.size - stage.access_count;
    stage.first_step = steps.size - stage.step_count;
    stage.first_number = numbers.size;
    const Node& root = graph_.nodes[draft.members[id].first_root];
    for (int i = -1; stage.kind == StageKind::opaque && i < root.operand_count; ++i) {
      const Node& node = i < 0 ? root : graph_.nodes[graph_.operand(root, i)];
      for (int axis = 0; axis < node.rank; ++axis) numbers.push(keep(node.extents[axis]));
      if (!graph_.on_device) continue;
      Ref count = 1;
      for (int axis = 0; axis < node.rank; ++axis) count = draft.multiply(count, node.extents[axis]);
      accesses[stage.first_access + 1 + i].strides[0] = keep(count);
    }
    for (int i = 0; (stage.kind == StageKind::opaque || stage.windowed) && i < root.parameter_count; ++i)
      numbers.push(keep(graph_.parameter(root, i)));
    stage.number_count = numbers.size - stage.first_number;
    stages.push(stage);
  }

  constexpr void keep_checks() {
    const List<Ref>& shown = graph_.sizes.shown;
    for (int i = 0; i < graph_.sizes.checks.size; ++i) {
      Check check = graph_.sizes.checks[i];
      check.condition = keep(check.condition);
      if (i > 0 && check.shown >= 0 && check.shown == graph_.sizes.checks[i - 1].shown) {
        check.shown = checks[i - 1].shown;
      } else if (check.shown < 0) {
        check.op = "evaluation";
        check.shown = numbers.push(0);
      } else {
        int at = check.shown;
        check.shown = numbers.push(shown[at]);
        for (Ref shapes = shown[at++]; shapes > 0; --shapes) {
          for (Ref left = shown[at]; left >= 0; --left) numbers.push(keep(shown[at++]));
        }
      }
      checks.push(check);
    }
  }

  constexpr void keep_all(Ref* refs, int count) {
    for (int i = 0; i < count; ++i) refs[i] = keep(refs[i]);
  }

  /// Copies a size, after what it is computed from, into the program.
  constexpr Ref keep(Ref ref) {
    if (is_fixed(ref)) return ref;
    while (kept_.size <= entry_of(ref)) kept_.push(not_kept);
    if (kept_[entry_of(ref)] != not_kept) return kept_[entry_of(ref)];
    const Sizes::Entry entry = graph_.sizes.at(ref);
    Ref result = 1;
    if (entry.op == SizeOp::unbound) {
      unbound_symbol = graph_.sizes.dim(ref);
    } else if (entry.op == SizeOp::alias || (entry.op == SizeOp::literal && is_fixed(entry.a))) {
      result = keep(entry.a);
    } else if (entry.op < SizeOp::unbound) {
      result = ref_to(sizes.push({entry.op, entry.a, 0}));
    } else {
      const Ref a = keep(entry.a), b = keep(entry.b);
      result = ref_to(sizes.push({entry.op, a, b}));
    }
    return kept_[entry_of(ref)] = result;
  }

  static constexpr Ref not_kept = ref_to((1 << 24) - 1);
  Graph& graph_;
  List<Ref> kept_;
};

}  // namespace weft::detail
