// Bounds a program's sizes over a range of inputs. Running the size program on the largest input is not enough: a
// shorter row gives a taller tile, and a smaller start a longer slice.
#pragma once

#include <cmath>
#include <concepts>

#include <weft/runtime/interval.hpp>
#include <weft/schedule/plan.hpp>
#include <weft/tensor/storage.hpp>

namespace weft::detail::inline WEFT_ISA {

/// An interval for each entry of a size program. As a template it costs nothing to build unless it is used.
template <std::same_as<Plan> SizeProgram>
struct SizeBox {
  const SizeProgram& plan;
  Interval* sizes;

  Interval operator[](Ref ref) const { return is_fixed(ref) ? intervals::between(ref, ref) : sizes[entry_of(ref)]; }

  /// Drops values that no run which passes its checks can have. Returns false if an entry has none left.
  bool contract() const {
    bool changed = true;
    const auto keep = [&](Ref ref, Interval allowed) {
      const Interval before = (*this)[ref], after = common(before, allowed);
      if (!is_fixed(ref)) sizes[entry_of(ref)] = after;
      changed = changed || after.low != before.low || after.high != before.high;
      return !is_empty(after);
    };
    for (int round = 0; round < most_rounds && changed; ++round) {
      changed = false;
      for (int id = 0; id < plan.size_count; ++id) {
        if (is_computed(ref_to(id)) && !keep(ref_to(id), forward(ref_to(id)))) return false;
      }
      for (int i = 0; i < plan.check_count; ++i) {
        if (!keep(plan.checks[i].condition, without((*this)[plan.checks[i].condition], 0))) return false;
      }
      for (int id = plan.size_count - 1; id >= 0; --id) {
        const SizeStep& step = plan.sizes[id];
        if (!is_computed(ref_to(id))) continue;
        for (const bool left : {true, false}) {
          // An operand with one value cannot narrow, and the way forward finds out if that value is wrong.
          const Ref operand = left ? step.a : step.b;
          if ((*this)[operand].low != (*this)[operand].high && !keep(operand, backward(step, left, sizes[id])))
            return false;
        }
      }
    }
    return true;
  }

  bool is_computed(Ref ref) const { return !is_fixed(ref) && step_of(ref).op > SizeOp::alias; }

 private:
  static constexpr int most_rounds = 6;

  const SizeStep& step_of(Ref ref) const { return plan.sizes[entry_of(ref)]; }
  bool is_flag(Ref ref) const {
    return is_computed(ref) && (step_of(ref).op == SizeOp::equal || step_of(ref).op == SizeOp::less);
  }

  Interval backward(const SizeStep& step, bool left, Interval result) const {
    const Interval other = (*this)[left ? step.b : step.a];
    const Interval own = common((*this)[left ? step.a : step.b], operand_range(step.op, left, result, other));
    if (step.op == SizeOp::equal && result.high == 0 && other.low == other.high) return without(own, other.low);
    return step.op == SizeOp::multiply && !contains(result, 0) ? without(own, 0) : own;
  }

  /// A sum with a term `flag * value` is a choice, which is bounded one case at a time.
  Interval forward(Ref ref) const {
    const SizeStep& step = step_of(ref);
    Interval result = result_range(step.op, (*this)[step.a], (*this)[step.b]);
    for (int side = 0; side < 2 && step.op == SizeOp::add; ++side) {
      Ref flag = side == 0 ? step.a : step.b;
      if (is_computed(flag) && step_of(flag).op == SizeOp::multiply)
        flag = is_flag(step_of(flag).a) ? step_of(flag).a : step_of(flag).b;
      if (is_flag(flag)) result = common(result, hull(supposing(flag, 0, ref, 3), supposing(flag, 1, ref, 3)));
    }
    return result;
  }

  /// The range of `ref` in the runs where `flag` is `value`, looking `depth` steps back.
  Interval supposing(Ref flag, index_t value, Ref ref, int depth) const {
    const SizeStep& test = step_of(flag);
    if (ref == flag) return common((*this)[ref], {value, value});
    if (!is_fixed(ref) && (ref == test.a || ref == test.b)) return backward(test, ref == test.a, {value, value});
    if (depth == 0 || !is_computed(ref)) return (*this)[ref];
    const SizeStep& step = step_of(ref);
    return common((*this)[ref], result_range(step.op, supposing(flag, value, step.a, depth - 1),
                                             supposing(flag, value, step.b, depth - 1)));
  }
};

/// Branch and bound. Intervals forget that `12288 / row * row` is small, but not by much when `row` varies little, so
/// the box of inputs in which a size may be largest is cut in two, until that size is nearly reached.
template <std::same_as<Plan> SizeProgram>
class SizeSearch {
 public:
  explicit SizeSearch(const SizeProgram& plan)
      : plan_(plan),
        capacity_(larger(32, smaller(1024, (1 << 18) / (plan.size_count + 1)))),
        memory_(allocate(index_t{capacity_} * plan.size_count * index_t{sizeof(Interval)})),
        marks_(allocate(2 * index_t{plan.size_count})) {}

  bool run(const Interval* facts, Interval* sizes) {
    for (int id = 0; id < plan_.size_count; ++id) {
      const SizeStep& step = plan_.sizes[id];
      const Interval given = step.op == SizeOp::fact      ? facts[step.a]
                             : step.op == SizeOp::literal ? Interval{step.a, step.a}
                                                          : any_integer;
      if (is_empty(given)) return false;
      box(0).sizes[id] = intervals::between(given.low, given.high);
      is_goal()[id] = false;
    }
    count_ = box(0).contract() ? 1 : 0;
    // Tiles need most of the cuts, so they start alone.
    for (int i = 0; i < plan_.kernel_count; ++i) mark(&plan_.kernels[i].tile_bytes, 1);
    const int spent = refine(capacity_ * 3 / 4);
    mark_other_goals();
    refine(capacity_ - 1 - spent);
    for (int id = 0; id < plan_.size_count; ++id) {
      sizes[id] = no_integer;
      for (int i = 0; i < count_; ++i) sizes[id] = hull(sizes[id], box(i).sizes[id]);
    }
    return count_ > 0;
  }

 private:
  SizeBox<SizeProgram> box(int i) const {
    return {plan_, reinterpret_cast<Interval*>(memory_.get()) + index_t{i} * plan_.size_count};
  }
  bool* is_goal() const { return reinterpret_cast<bool*>(marks_.get()); }

  void mark(const Ref* goals, int count) const {
    for (int i = 0; i < count; ++i) {
      if (!is_fixed(goals[i])) is_goal()[entry_of(goals[i])] = true;
    }
  }
  /// The other sizes from which amounts of memory follow.
  void mark_other_goals() const {
    mark(&plan_.workspace_bytes, 1);
    for (int i = 0; i < plan_.stage_count; ++i) mark(plan_.stages[i].extents, plan_.stages[i].loops);
    for (int i = 0; i < plan_.output_count; ++i) mark(plan_.outputs[i].extents, plan_.outputs[i].rank);
    for (int i = 0; i < plan_.buffer_count; ++i)
      mark(&plan_.buffers[i].high, plan_.buffers[i].place == Place::output ? 1 : 0);
  }

  /// Cuts for each goal in turn, at most `most` times in all, and returns how often it did.
  int refine(int most) {
    int cuts = 0;
    for (int before = -1; cuts != before;) {
      before = cuts;
      for (int id = 0; id < plan_.size_count && cuts < most && count_ > 0; ++id) {
        is_goal()[id] = is_goal()[id] && cut_for(id);
        cuts += is_goal()[id] ? 1 : 0;
      }
    }
    return cuts;
  }

  /// Cuts the box that has the highest bound on entry `goal`. Returns false if that would gain little.
  bool cut_for(int goal) {
    int top = 0;
    index_t reached = 0;
    for (int i = 0; i < count_; ++i) {
      if (box(i).sizes[goal].high > box(top).sizes[goal].high) top = i;
      reached = larger(reached, box(i).sizes[goal].low);
    }
    const index_t high = box(top).sizes[goal].high;
    const int source = high <= reached || high - reached <= reached / 2 ? -1 : widest_source(goal, box(top));
    if (source < 0) return false;
    const int added = count_++;
    copy(top, added);
    box(top).sizes[source].high = middle(box(top).sizes[source]);
    box(added).sizes[source].low = box(top).sizes[source].high + 1;
    for (const int half : {added, top}) {
      box(half).sizes[source] = intervals::between(box(half).sizes[source].low, box(half).sizes[source].high);
      if (!box(half).contract()) copy(--count_, half);
    }
    return true;
  }

  void copy(int from, int to) const {
    for (int id = 0; id < plan_.size_count; ++id) box(to).sizes[id] = box(from).sizes[id];
  }

  /// Of the facts and divisors that `goal` is computed from, the one that varies by the largest factor; -1 if none
  /// varies. Divisors go first, from the last, until they are within a factor of 2: many facts may lie behind one.
  int widest_source(int goal, SizeBox<SizeProgram> within) const {
    bool* needed = is_goal() + plan_.size_count;
    for (int id = 0; id <= goal; ++id) needed[id] = id == goal;
    int widest = -1;
    double most = 0;
    const auto consider = [&](int id, bool is_divisor) {
      const auto low = static_cast<double>(within.sizes[id].low), high = static_cast<double>(within.sizes[id].high);
      const double spread = (high - low) / (low >= 0 ? low + 0.5 : high < 0 ? -high : 1);
      const double merit = !is_divisor ? spread : spread > 0.6 ? (id + 1) * 0x1p80 : 0;
      if (merit > most) most = merit, widest = id;
    };
    for (int id = goal; id >= 0; --id) {
      const SizeStep& step = plan_.sizes[id];
      if (needed[id] && step.op == SizeOp::fact) consider(id, false);
      if (!needed[id] || !within.is_computed(ref_to(id))) continue;
      if (!is_fixed(step.a)) needed[entry_of(step.a)] = true;
      if (!is_fixed(step.b)) needed[entry_of(step.b)] = true;
      if (!is_fixed(step.b) && step.op == SizeOp::divide) consider(entry_of(step.b), true);
    }
    return widest;
  }

  /// The last value of the lower half: -1 if the signs differ, and otherwise the geometric mean.
  static index_t middle(Interval range) {
    if (range.low < 0 && range.high >= 0) return -1;
    const double mean = std::sqrt((static_cast<double>(range.low) + 0.5) * (static_cast<double>(range.high) + 0.5));
    const auto size = static_cast<index_t>(smaller(mean, 0x1p62));
    return larger(range.low, smaller(range.low < 0 ? -size : size, range.high - 1));
  }

  const SizeProgram& plan_;
  int capacity_, count_ = 0;  // of the boxes, which together hold every run
  Memory memory_, marks_;
};

/// Fills `sizes` with an interval for each entry of the size program, which holds its value in every run whose facts
/// lie in `facts` and whose checks pass. Returns false if it finds that there is no such run.
template <std::same_as<Plan> SizeProgram>
bool bound_sizes(const SizeProgram& plan, const Interval* facts, Interval* sizes) {
  return SizeSearch<SizeProgram>(plan).run(facts, sizes);
}

/// The interval of a constant or an entry, given what `bound_sizes` filled.
constexpr Interval bounds_of(Ref ref, const Interval* sizes) {
  return is_fixed(ref) ? Interval{ref, ref} : sizes[entry_of(ref)];
}

}  // namespace weft::detail::inline WEFT_ISA
