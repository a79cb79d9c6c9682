// Copies a module with every call to a function replaced by its body, and equal records merged.
#pragma once

#include <weft/passes/expansions.hpp>
#include <weft/passes/merger.hpp>

namespace weft::detail {

/// Leaves in `target` no `function` or `invoke`, and no call whose Lower is dynamic. `source` grows by those Lowers.
class Flattening {
 public:
  List<int> place;  // in `target`, of each record of `source`
  List<int> seams;  // the records of `target` at which the body of a long function starts or ends

  /// Leaf i is replaced by leaf `stands_for[i]`, if that is given.
  constexpr Flattening(Module& source, Module& target, const int* stands_for = nullptr)
      : place(source.records.size, -1), source_(source), merger_(target), expansions_(source) {
    for (int i = 0; i < source.leaves.size; ++i) {
      Leaf leaf = source.leaves[i];
      const int own = merger_.add(source.records[leaf.record], nullptr);
      place[leaf.record] = stands_for == nullptr ? own : stands_for[i];
      leaf.record = own;
      target.leaves.push(leaf);
    }
    target.buffer_count = source.buffer_count;
    target.fact_count = source.fact_count;
    const int count = source.records.size;
    int next = 0;
    for (int id = 0; stands_for != nullptr && id < source.occurrences.size; ++id) {
      const Occurrence& tree = source.occurrences[id];
      const int earlier = tree.first_record < next ? -1 : find_twin(id, stands_for);
      if (earlier < 0) continue;
      copy(next, tree.first_record, target);
      for (int i = 0; i < tree.result_count; ++i)
        place[source.operands[tree.first_result + i]] =
            place[source.operands[source.occurrences[earlier].first_result + i]];
      next = tree.end_record;
    }
    copy(next, count, target);
    for (const unsigned char byte : source.table) target.table.push(byte);
  }

 private:
  static constexpr int long_function = 32;

  /// An earlier subtree with the same type and leaves. Merging records would not find that, if it holds a region.
  constexpr int find_twin(int id, const int* stands_for) const {
    const Occurrence& tree = source_.occurrences.items[id];
    // The same lambda may have been given different values by two `let`s.
    if (tree.end_record - tree.first_record <= tree.leaf_count || source_.bindings.size > 0) return -1;
    for (int earlier = 0; earlier < id; ++earlier) {
      const Occurrence& other = source_.occurrences.items[earlier];
      bool same = other.leaf_count == tree.leaf_count && same_address(other.type, tree.type);
      for (int i = 0; same && i < tree.leaf_count; ++i)
        same = stands_for[other.first_leaf + i] == stands_for[tree.first_leaf + i];
      if (same) return has_effects() ? -1 : earlier;
    }
    return -1;
  }
  constexpr bool has_effects() const {
    bool found = false;
    for (const Record& record : source_.records)
      found = found || (record.kind == RecordKind::packed && record.bits != 0);
    return found;
  }

  constexpr void copy(int first, int last, Module& target) {
    List<int> ids;
    for (int id = first; id < last; ++id) {
      const Record record = source_.records.items[id];

      if (record.kind <= RecordKind::size_input) continue;
      if (record.kind == RecordKind::function) {
        id = static_cast<int>(record.bits);
      } else if (record.kind == RecordKind::invoke) {
        inline_call(id, target);
      } else if (record.kind == RecordKind::output &&
                 source_.records[source_.operand(id, 0)].kind == RecordKind::invoke) {
        place[id] = results_[place[source_.operand(id, 0)] + static_cast<int>(record.bits)];
      } else if (record.kind == RecordKind::call && expansions_.of(id).dynamic) {
        const int start = source_.records.size, result = source_.expand(id), end = source_.records.size;
        while (place.size < end) place.push(-1);
        copy(start, end, target);
        place[id] = place[result];
      } else {
        const int* given = source_.operands.items + record.first_operand;
        ids.size = 0;
        for (int i = 0; i < record.count; ++i) ids.push(given[i] < 0 ? -1 : place.items[given[i]]);
        place.items[id] = merger_.add(record, ids.items);
      }
    }
  }

  constexpr void inline_call(int id, Module& target) {
    const int close = source_.operand(id, 0), open = static_cast<int>(source_.records[close].bits);
    const int count = source_.records[id].count - 1;
    for (int i = 0; i < count; ++i) place[open + 1 + i] = place[source_.operand(id, 1 + i)];
    const bool is_long = close - open - count > long_function;
    if (is_long) seams.push(target.records.size);
    copy(open + 1 + count, close, target);
    if (is_long) seams.push(target.records.size);
    place[id] = results_.size;
    for (int i = 0; i < source_.records[close].count; ++i) results_.push(place[source_.operand(close, i)]);
  }

  Module& source_;
  Merger merger_;
  Expansions expansions_;
  List<int> results_;
};

}  // namespace weft::detail
