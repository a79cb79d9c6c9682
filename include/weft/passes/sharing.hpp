// Guesses which leaves of a nested expression are the same tensor.
//
// `e / sum(e)` holds two copies of `e`, and types cannot tell that from two values that only look alike. Where merging
// them would save a reduction or a pass, the program is also compiled with them merged, and the leaves are compared at
// run time to choose.
#pragma once

#include <weft/passes/expansions.hpp>

namespace weft::detail {

/// Sets `stands_for[i]` to the first leaf that leaf i is guessed to equal. Returns whether there is any guess. For each
/// record, `costly` says whether it or what it reads is worth sharing, and `reduces` whether it is a reduction.
constexpr bool guess_sharing(const Module& unit, const List<bool>& costly, const List<bool>& reduces, int* stands_for) {
  const List<Occurrence>& all = unit.occurrences;
  const auto is_reduced = [&](const Occurrence& tree) {
    return tree.parent >= 0 && all[tree.parent].first_leaf == tree.first_leaf && all[tree.parent].record >= 0 &&
           reduces[all[tree.parent].record];
  };
  bool any_reduced = false;
  for (const Occurrence& tree : all) any_reduced = any_reduced || is_reduced(tree);
  const auto contains = [](const Occurrence& outer, const Occurrence& inner) {
    return outer.first_leaf <= inner.first_leaf && inner.first_leaf < outer.first_leaf + outer.leaf_count;
  };
  // `x + r` is taken to be the `x + r` that is reduced elsewhere; a bare `x` only in `x - max(x)` and its like.
  const auto mirrors = [&](const Occurrence& tree, const Occurrence& reduced) {
    if (!is_reduced(reduced)) return false;
    const bool is_leaf = tree.record >= 0 && unit.records[tree.record].kind == RecordKind::input;
    return !is_leaf || is_reduced(tree) || (tree.parent >= 0 && contains(all[tree.parent], reduced));
  };
  const auto root = [&](int leaf) {
    while (stands_for[leaf] != leaf) leaf = stands_for[leaf];
    return leaf;
  };

  bool any = false;
  for (int later = 0; later < all.size; ++later) {
    const bool is_costly = all[later].record < 0 || costly[all[later].record];
    for (int earlier = 0; earlier < later && (is_costly || any_reduced); ++earlier) {
      const Occurrence &a = all[earlier], &b = all[later];
      if (a.leaf_count != b.leaf_count || !same_address(a.type, b.type)) continue;
      const bool squared = a.parent == b.parent && a.leaf_count > 1 && a.parent >= 0 && is_reduced(all[a.parent]);
      if (!is_costly && !squared && !mirrors(a, b) && !mirrors(b, a)) continue;
      for (int i = 0; i < a.leaf_count; ++i) {
        const int first = root(a.first_leaf + i), second = root(b.first_leaf + i);
        stands_for[larger(first, second)] = smaller(first, second);
        any = true;
      }
    }
  }
  for (int leaf = 0; leaf < unit.leaves.size; ++leaf) stands_for[leaf] = root(leaf);
  return any;
}

/// A guess fails as a whole, and a Kernel or a loop should not run twice because two other values differ. Gives the
/// smallest type of subtree that holds one and is repeated, unless its two copies are all that `stands_for` merges.
constexpr const void* find_repeated(Module& unit, const int* stands_for) {
  int merged = 0;
  for (int leaf = 0; leaf < unit.leaves.size; ++leaf) merged += stands_for[leaf] != leaf ? 1 : 0;
  Expansions expansions(unit);
  const void* found = nullptr;
  int smallest = INT32_MAX, leaves = 0;
  for (int id = 0; id < unit.occurrences.size && unit.bindings.size == 0; ++id) {
    const Occurrence tree = unit.occurrences[id];
    int twin = id + 1;
    while (twin < unit.occurrences.size && !same_address(unit.occurrences[twin].type, tree.type)) ++twin;
    if (twin == unit.occurrences.size || tree.end_record - tree.first_record >= smallest) continue;
    bool worthy = false, apart = true;  // it cannot be evaluated apart if it has effects, or may need a symbol
    for (int at = tree.first_record; at < tree.end_record; ++at) {
      const Expansion own = expansions.of(at);
      const Record& record = unit.records[at];
      worthy = worthy || own.kernel || own.dynamic;
      apart = apart && (record.kind != RecordKind::packed || record.bits == 0) &&
              (record.kind != RecordKind::dimension || record.type.dims[0].is_constant());
    }
    if (!worthy || !apart) continue;
    found = tree.type;
    smallest = tree.end_record - tree.first_record;
    leaves = tree.leaf_count;
  }
  return merged > leaves ? found : nullptr;
}

}  // namespace weft::detail
