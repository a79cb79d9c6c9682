// Finds the sizes that follow from bound inputs alone.
#pragma once

#include <concepts>

#include <weft/ir/module.hpp>

namespace weft::detail::folding {

/// A size is known if it is computed from bound facts, or if the checks make it equal to one that is.
template <std::same_as<Sizes> Table>
class KnownSizes {
 public:
  constexpr KnownSizes(Table& sizes, const List<Leaf>& leaves)
      : sizes_(sizes), marks_(sizes.entries.size, {false, false, false, false, 0}) {
    List<bool> is_bound;
    for (const Leaf& leaf : leaves) {
      while (is_bound.size < leaf.first_fact + leaf.fact_count) is_bound.push(leaf.bound);
    }
    for (const Check& check : sizes.checks) {
      if (!is_fixed(check.condition)) marks_[entry_of(check.condition)].checked = true;
    }
    for (bool more = true; more;) {
      more = false;
      for (int id = 0; id < marks_.size; ++id) more = (!marks_[id].known && learn(id, is_bound)) || more;
    }
  }

  /// Entries that are newer than this object count as known.
  constexpr bool has(Ref ref) const {
    return is_fixed(ref) || entry_of(ref) >= marks_.size || marks_[entry_of(ref)].known;
  }

  /// Rewrites the table so that it reads no other facts. It keeps every check that the known sizes rely on.
  constexpr void isolate() {
    int kept = 0;
    for (int i = 0; i < sizes_.checks.size; ++i) {
      Check check = sizes_.checks[i];
      if (!has(check.condition)) continue;
      if (check.shown >= 0) check.shown = known_shapes(check.shown);
      sizes_.checks[kept++] = check;
    }
    sizes_.checks.size = kept;

    for (int id = 0; id < marks_.size; ++id) {
      const Ref ref = ref_to(id), best = sizes_.resolve(ref);
      auto& entry = sizes_.at(ref);
      if (!marks_[id].known) {
        entry.op = SizeOp::unbound;
      } else if (marks_[id].borrows) {
        entry.op = SizeOp::alias;
        entry.a = source_of(best);
      } else if (best != ref && !marks_[id].checked && entry.op != SizeOp::alias && entry.op != SizeOp::literal) {
        // The checks that made these equal may have gone through sizes that are not known.
        sizes_.check_equal(ref, best, "bound tensors disagree on a size");
      }
    }
  }

 private:
  struct Mark {
    bool known;
    bool borrows;     // it is known only by being equal to a known size
    bool checked;     // it is the condition of a check, so its value must not be assumed
    bool has_source;  // a size that resolves to this one is known,
    Ref source;       // and this is the first
  };

  constexpr Ref source_of(Ref best) const { return is_fixed(best) ? best : marks_[entry_of(best)].source; }

  constexpr bool learn(int id, const List<bool>& is_bound) {
    const auto& entry = sizes_.entries[id];
    Mark& mark = marks_[id];
    const Ref best = sizes_.resolve(ref_to(id));
    if (entry.op == SizeOp::fact) {
      mark.known = is_bound[static_cast<int>(entry.a)];
    } else {
      mark.known = entry.op == SizeOp::literal || (entry.op != SizeOp::unbound && has(entry.a) && has(entry.b));
    }
    if (is_fixed(best) || marks_[entry_of(best)].has_source) {
      mark.borrows = !mark.known && !mark.checked;
    } else if (mark.known) {
      marks_[entry_of(best)].has_source = true;
      marks_[entry_of(best)].source = ref_to(id);
    }
    return mark.known = mark.known || mark.borrows;
  }

  /// Copies the shapes of a check's message, leaving out those that are not known.
  constexpr int known_shapes(int at) {
    List<Ref>& shown = sizes_.shown;
    const int start = shown.push(0);
    for (Ref left = shown[at++]; left > 0; --left) {
      const int end = at + 1 + static_cast<int>(shown[at]);
      bool known = true;
      for (int i = at; i < end; ++i) known = known && has(shown[i]);
      for (int i = at; known && i < end; ++i) shown.push(shown[i]);
      shown[start] += known ? 1 : 0;
      at = end;
    }
    return start;
  }

  Table& sizes_;
  List<Mark> marks_;
};

}  // namespace weft::detail::folding
