// Reads the checks that relations left in a size table as equations, and solves them for the `dyn` values.
#pragma once

#include <concepts>

#include <weft/shape/sizes.hpp>

namespace weft::detail {

/// A value is known once it equals a constant or a symbolic dimension. Contradictions are not looked for: the first
/// value found stays, and running the relations again on the solution shows what is wrong.
template <std::same_as<Sizes> Table>
class Equations {
 public:
  static constexpr Ref unknown = ref_to((1 << 24) - 1);

  constexpr explicit Equations(Table& sizes) : sizes_(sizes) {}

  /// A `dyn` that is known to be `value`. Relations cannot see that, so they simplify nothing away.
  constexpr Ref disguised(Ref value) {
    const Ref ref = sizes_.fact(0, true, 1);
    state(ref).value = value;
    return ref;
  }

  /// Takes `a` to equal `b` if nothing else determines one of them.
  constexpr void suggest(Ref a, Ref b) { suggestions_.push({a, b}); }

  constexpr void solve() {
    for (int i = 0, count = sizes_.checks.size; i < count; ++i) demand(sizes_.checks[i].condition, 1);
    settle();
    // Matching an extent of 1 says least, since anything broadcasts against it.
    while (follow_suggestions(false) || follow_suggestions(true)) {
    }
  }

  /// What `ref` is known to equal, or `unknown`.
  constexpr Ref value(Ref ref) {
    if (!sizes_.is_dyn(ref)) return ref;
    if (const State known = state(ref); known.value != unknown || known.asked == discoveries_) return known.value;
    const Ref result = compute(sizes_.at(ref));
    state(ref).asked = discoveries_;
    return state(ref).value = result;
  }

 private:
  struct State {
    Ref value;
    int asked;  // `discoveries_` when it was last found unknown
    bool demanded;
  };
  struct Pair {
    Ref a, b;
  };

  constexpr State& state(Ref ref) {
    while (states_.size <= entry_of(ref)) states_.push({unknown, -1, false});
    return states_[entry_of(ref)];
  }

  constexpr Ref make(SizeOp op, Ref a, Ref b) {
    const Ref result = a == unknown || b == unknown ? unknown : sizes_.make(op, a, b);
    return result == unknown || sizes_.is_dyn(result) ? unknown : result;
  }

  constexpr Ref compute(Sizes::Entry entry) {
    if (entry.op <= SizeOp::unbound) return entry.op == SizeOp::literal && is_fixed(entry.a) ? entry.a : unknown;
    const Ref a = value(entry.a);
    if (entry.op == SizeOp::alias) return a;
    const Ref b = value(entry.b);
    if (entry.op == SizeOp::broadcast) return a != unknown && a != 1 ? a : a == 1 || b != 1 ? b : unknown;
    return entry.op == SizeOp::multiply && (a == 0 || b == 0) ? 0 : make(entry.op, a, b);
  }

  /// States that `ref` equals `wanted`, if that is known.
  constexpr void demand(Ref ref, Ref wanted) {
    if (wanted == unknown || !sizes_.is_dyn(ref) || state(ref).demanded) return;
    if (state(ref).value == unknown) state(ref).value = wanted;
    state(ref).demanded = true;
    const Sizes::Entry entry = sizes_.at(ref);
    if (entry.op < SizeOp::equal || entry.op == SizeOp::broadcast) ++discoveries_;
    if (entry.op == SizeOp::broadcast) {
      suggest(ref, entry.a);
      suggest(ref, entry.b);
    } else if (entry.op == SizeOp::maximum) {
      suggest_alternatives(ref);
    } else if (!pass_on(ref)) {
      pending_.push(ref);
    }
  }

  /// Broadcasting asks for `a == b || a == 1 || b == 1`, of which the first is the one to try.
  constexpr void suggest_alternatives(Ref ref) {
    if (is_fixed(ref)) return;
    const Sizes::Entry entry = sizes_.at(ref);
    if (entry.op == SizeOp::equal && entry.b != 1) suggest(entry.a, entry.b);
    if (entry.op != SizeOp::maximum) return;
    suggest_alternatives(entry.a);
    suggest_alternatives(entry.b);
  }

  constexpr bool is_condition(Ref ref) const {
    if (is_fixed(ref)) return false;
    const Sizes::Entry& entry = sizes_.at(ref);
    if (entry.op != SizeOp::multiply && entry.op != SizeOp::maximum)
      return entry.op == SizeOp::equal || entry.op == SizeOp::less;
    return is_condition(entry.a) && is_condition(entry.b);
  }

  /// Draws from an entry's value what follows for its operands. Returns false if more may follow later.
  constexpr bool pass_on(Ref ref) {
    const Sizes::Entry entry = sizes_.at(ref);
    const Ref result = state(ref).value;
    if (entry.op == SizeOp::alias) demand(entry.a, result);
    if (entry.op == SizeOp::multiply && result == 1 && is_condition(ref)) {
      demand(entry.a, 1);
      demand(entry.b, 1);
      return true;
    }
    const bool inverts = entry.op == SizeOp::equal ? result == 1 : entry.op >= SizeOp::add && entry.op < SizeOp::divide;
    if (!inverts) return true;
    const Ref a = value(entry.a), b = value(entry.b), known = a != unknown ? a : b;
    if (known == unknown) return false;
    const Ref other = entry.op == SizeOp::equal      ? known
                      : entry.op == SizeOp::add      ? make(SizeOp::subtract, result, known)
                      : entry.op == SizeOp::multiply ? (known == 0 ? unknown : make(SizeOp::divide, result, known))
                      : a != unknown                 ? make(SizeOp::subtract, a, result)
                                                     : make(SizeOp::add, result, b);
    if (a == unknown || b == unknown) demand(a == unknown ? entry.a : entry.b, other);
    return true;
  }

  constexpr void settle() {
    for (int before = -1; before != discoveries_;) {
      before = discoveries_;
      int kept = 0;
      for (int i = 0; i < pending_.size; ++i) {
        if (const Ref ref = pending_[i]; !pass_on(ref)) pending_[kept++] = ref;
      }
      pending_.size = kept;
    }
  }

  constexpr bool follow_suggestions(bool of_ones) {
    const int before = discoveries_;
    for (int i = 0; i < suggestions_.size && !(of_ones && discoveries_ != before); ++i) {
      const Pair pair = suggestions_[i];
      const Ref a = value(pair.a), b = value(pair.b), known = a != unknown ? a : b;
      if ((a == unknown) == (b == unknown) || (known == 1) != of_ones) continue;
      demand(a == unknown ? pair.a : pair.b, known);
      settle();
    }
    return discoveries_ != before;
  }

  Table& sizes_;
  List<State> states_;  // of each entry
  List<Ref> pending_;   // entries that are known, but whose operands are not
  List<Pair> suggestions_;
  int discoveries_ = 0;
};

}  // namespace weft::detail
