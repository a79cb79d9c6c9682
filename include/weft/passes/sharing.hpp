// Guesses which leaves of a nested expression are the same tensor.
//
// `e / sum(e)` holds two copies of `e`, and types cannot tell that from two values that only look alike. Where merging
// them would save a reduction or a pass, the program is also compiled with them merged, and the leaves are compared at
// run time to choose.
#pragma once

#include <weft/passes/lower.hpp>

namespace weft::detail {

/// Sets `stands_for[i]` to the first leaf that leaf i is guessed to equal. Returns whether there is any guess.
constexpr bool guess_sharing(const Lowering& lowered, int* stands_for) {
  const List<Occurrence>& all = lowered.unit.occurrences;
  const auto is_reduced = [&](const Occurrence& tree) {
    return tree.parent >= 0 && all[tree.parent].first_leaf == tree.first_leaf && all[tree.parent].record >= 0 &&
           lowered.reduces[all[tree.parent].record];
  };
  const auto contains = [](const Occurrence& outer, const Occurrence& inner) {
    return outer.first_leaf <= inner.first_leaf && inner.first_leaf < outer.first_leaf + outer.leaf_count;
  };
  // `x + r` is taken to be the `x + r` that is reduced elsewhere; a bare `x` only in `x - max(x)` and its like.
  const auto mirrors = [&](const Occurrence& tree, const Occurrence& reduced) {
    if (!is_reduced(reduced)) return false;
    const bool is_leaf = tree.record >= 0 && lowered.unit.records[tree.record].kind == RecordKind::input;
    return !is_leaf || is_reduced(tree) || (tree.parent >= 0 && contains(all[tree.parent], reduced));
  };
  const auto root = [&](int leaf) {
    while (stands_for[leaf] != leaf) leaf = stands_for[leaf];
    return leaf;
  };

  bool any = false;
  for (int later = 0; later < all.size; ++later) {
    for (int earlier = 0; earlier < later; ++earlier) {
      const Occurrence &a = all[earlier], &b = all[later];
      if (a.leaf_count != b.leaf_count || !same_address(a.type, b.type)) continue;
      const bool costly = a.record < 0 || lowered.graph.nodes[lowered.values[a.record].node].costly;
      const bool squared = a.parent == b.parent && a.leaf_count > 1 && a.parent >= 0 && is_reduced(all[a.parent]);
      if (!costly && !squared && !mirrors(a, b) && !mirrors(b, a)) continue;
      for (int i = 0; i < a.leaf_count; ++i) {
        const int first = root(a.first_leaf + i), second = root(b.first_leaf + i);
        stands_for[larger(first, second)] = smaller(first, second);
        any = true;
      }
    }
  }
  for (int leaf = 0; leaf < lowered.unit.leaves.size; ++leaf) stands_for[leaf] = root(leaf);
  return any;
}

}  // namespace weft::detail
