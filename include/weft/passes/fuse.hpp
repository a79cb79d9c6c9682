// Shows fusion as functions. It has no rules of its own: it schedules the module, and sees where each call went.
#pragma once

#include <utility>

#include <weft/passes/cleanup.hpp>
#include <weft/passes/expansions.hpp>
#include <weft/passes/lower.hpp>
#include <weft/passes/outlining.hpp>
#include <weft/procedure/instructions.hpp>
#include <weft/schedule/schedule.hpp>

namespace weft {
namespace detail {

/// Appends for each record the part that is scheduled with it, or -1. No part spans a branch, a loop, a packed call, a
/// size that depends on data or a new symbol, and none is too long for one constant evaluation.
constexpr void find_parts(const Listing& unit, List<int>& parts) {
  Module copy;
  RecordCopier(unit, copy).copy_range(0, unit.size);
  Expansions expansions(copy);
  List<int> weights, stretches;  // of each part, its length and the first part since the last record of none
  for (int id = 0, first = 0; id < unit.size; ++id) {
    const Record& record = unit.records[id];
    parts.push(-1);
    if (is_spelling(record)) continue;
    const Expansion own = expansions.of(id);
    const auto is_new = [&](std::uint64_t name) { return !is_given(unit, name); };
    if (record.kind != RecordKind::call || own.dynamic ||
        (calls(record, op::MatchCast<>::name) && any_symbol(record.type, is_new))) {
      first = weights.size;
      continue;
    }
    // A call stays with its latest operand, so a product keeps its epilogue, and a long stretch is cut at a product.
    int part = -1;
    for_each_source(unit, id, [&](int source) { part = larger(part, parts[source]); });
    if (part < first || own.heavy) part = weights.size - 1;
    if (part < first || weights[part] > heaviest_block + (own.heavy ? 0 : heaviest_block / 4)) {
      part = weights.push(0);
      stretches.push(first);
    }
    weights[parts[id] = part] += own.weight;
  }
  // A view goes with its first reader, to which it is only strides.
  const List<int> readers(unit.size, INT32_MAX);
  for (int id = unit.size - 1; id >= 0; --id) {
    if (is_spelling(unit.records[id])) continue;
    if (parts[id] >= 0 && unit.records[id].op->role == Role::view && readers[id] != INT32_MAX &&
        stretches[readers[id]] == stretches[parts[id]])
      parts[id] = readers[id];
    for_each_source(unit, id, [&](int source) {
      if (parts[id] >= 0) readers[source] = smaller(readers[source], parts[id]);
    });
  }
}

/// Appends for each call of a part the kernel that computes it, counted from the first.
class KernelsOfPart {
 public:
  constexpr KernelsOfPart(const Listing& unit, const int* parts, int part, List<int>& kernels)
      : copier_(unit, alone_), lowering_(alone_, graph_) {
    for (int id = 0; id < unit.size; ++id) {
      if (parts[id] == part) members_.push(id);
    }
    List<int> leaves;
    copy_group(copier_, parts, members_, [&](int source) {
      leaves.push(leaves.size);
      return add_input_like(alone_, unit.records[source].type);
    });
    lowering_.run(leaves.items);
    const List<bool> leaving(unit.size, false);
    find_leaving(unit, parts, leaving);
    for (const int id : members_) {
      if (leaving[id]) scheduler_.requests.push({node_of(id), false, {}});
    }
    scheduler_.build_stages();
    const Fusion fusion(scheduler_.draft);

    const List<int> found(unit.size, none);
    find_own(found);
    follow_neighbours(found, parts);
    for (const int id : members_) kernels.push(found[id]);
  }

 private:
  static constexpr int none = INT32_MAX;

  constexpr int node_of(int id) const { return lowering_.values[copier_.place[id]].node; }

  /// A call that stores something belongs to the last kernel in which it does.
  constexpr void find_own(const List<int>& found) const {
    const Draft& draft = scheduler_.draft;
    int node = 0;
    for (const int id : members_) {
      for (int last = -1; node <= node_of(id); ++node) {
        if (draft.homes[node].stage < 0) continue;
        const int kernel = draft.members[draft.homes[node].stage].kernel;
        if (!draft.kernels[kernel].validates) found[id] = last = larger(last, draft.kernels.size - 1 - kernel);
      }
    }
  }

  /// Any other goes with its first reader, or else with its latest operand.
  constexpr void follow_neighbours(const List<int>& found, const int* parts) const {
    for (int i = members_.size - 1; i >= 0; --i) {
      for_each_source(copier_.source, members_[i],
                      [&](int source) { found[source] = smaller(found[source], found[members_[i]]); });
    }
    for (const int id : members_) {
      if (found[id] != none) continue;
      int latest = -1;
      for_each_source(copier_.source, id, [&](int source) {
        if (parts[source] == parts[id]) latest = larger(latest, found[source]);
      });
      found[id] = latest < 0 ? scheduler_.draft.kernels.size : latest;
    }
  }

  Module alone_;
  Graph graph_;
  RecordCopier copier_;
  Lowering lowering_;
  Scheduler scheduler_{graph_};
  List<int> members_;
};

template <class Source>
struct PartsIn {
  using Item = int;
  static constexpr int room = Built<Source>::listing.size + 1;
  static constexpr void fill(List<int>& parts) { find_parts(Built<Source>::listing, parts); }
};

template <class Source, int Part>
struct KernelsIn {
  using Item = int;
  static constexpr int room = PartsIn<Source>::room;
  static constexpr void fill(List<int>& kernels) {
    KernelsOfPart(Built<Source>::listing, list_from<PartsIn<Source>>.items, Part, kernels);
  }
};

template <class Source>
struct Fused : MadeFrom<Source> {
  static constexpr const auto& parts = list_from<PartsIn<Source>>;
  static constexpr int part_count = [] {
    int count = 0;
    for (int id = 0; id < parts.size; ++id) count = larger(count, parts.items[id] + 1);
    return count;
  }();

  template <int... Part>
  static constexpr void outline(Module& out, List<int>& results, std::integer_sequence<int, Part...>) {
    const int* kernels[] = {list_from<KernelsIn<Source, Part>>.items..., nullptr};
    const int counts[] = {list_from<KernelsIn<Source, Part>>.size..., 0};
    int starts[sizeof...(Part) + 1] = {};
    for (int part = 0; part < part_count; ++part) {
      for (int i = 0; i < counts[part]; ++i) starts[part + 1] = larger(starts[part + 1], kernels[part][i] + 1);
      starts[part + 1] += starts[part];
    }
    List<int> groups;
    for (const int* part = parts.items; groups.size < parts.size; ++part)
      groups.push(*part < 0 ? -1 : starts[*part] + *kernels[*part]++);
    Outlining(MadeFrom<Source>::before, groups.items, out, results);
  }
  static constexpr void build(Module& out, List<int>& results) {
    outline(out, results, std::make_integer_sequence<int, part_count>{});
  }
};

}  // namespace detail

namespace pass {

/// Inlines, drops dead code, and then puts the calls of each kernel into a function. Evaluation fuses with or without
/// this pass; it is for looking at the groups, and for passes that work on them.
template <TypedFunction Function>
constexpr auto fuse(Function) {
  using namespace detail;
  return WithSource<Function, Fused<WithoutDeadCode<Inlined<SourceOfModule<Function>>>>>{};
}

}  // namespace pass
}  // namespace weft
