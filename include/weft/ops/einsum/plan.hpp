// Turns an `einsum` into products of two tensors at a time: in which order, and through which views.
#pragma once

#include <utility>

#include <weft/ops/einsum/equation.hpp>
#include <weft/shape/sizes.hpp>
#include <weft/tensor/shaped.hpp>

namespace weft::detail::summation {

/// A view with `rank` axes, of which `targets` names one for each axis of its operand.
struct Move {
  Word targets;
  int rank = 0;

  static constexpr Move between(Word from, Word to) { return {from.places_in(to), to.size()}; }
};

/// What is done to a tensor before it is multiplied. Each part may do nothing.
struct Factor {
  int source = 0;
  Move gathered;  // brings the axes that are summed together
  Word merged;    // each of these axes is joined to the one before it
  Move placed;
};

/// An operand, or the product of two earlier steps.
struct Step {
  Word ones;      // an operand's axes of constant extent 1, which are dropped
  Move diagonal;  // takes the diagonals of what is left
  Factor left, right;
  bool matrices = false;  // it is a `matmul`, and not a pointwise product
  Word columns;           // the axes of `right.source`, once gathered, that the last axis is split into
  bool has_rows = true;   // otherwise the axis before the last is dropped
  Word summed;            // axes that are summed afterwards
  Word labels;            // of the result
};

/// `steps` holds the operands and then the products. `last` turns the last step into the result.
template <int Count>
struct Plan {
  Step steps[static_cast<std::size_t>(2 * Count - 1)];
  Move last;
  bool fits;  // no product on the way has too many axes
};

template <int Count>
class Planner {
 public:
  Plan<Count> plan{};

  constexpr Planner(const index_t* text, const StaticType* types) {
    int ranks[capacity] = {};
    for (int i = 0; i < Count; ++i) ranks[i] = types[i].rank;
    const Equation equation(text, ranks, Count);
    result_ = equation.result;
    Pending pending{};
    for (Step& step : plan.steps) step = Step{};
    for (int i = 0; i < Count; ++i) pending.sets[i] = read_operand(plan.steps[i], equation.operands[i], types[i]);
    for (int i = 0; i < Count; ++i) {
      Step& step = plan.steps[pending.steps[i] = i];
      finish(step, step.labels, needed(pending, Count, i, i));
      pending.sets[i] = step.labels.set();
    }
    plan.fits = true;
    for (int count = Count; count > 1 && plan.fits; --count) {
      const Choice best = choose(pending, count);
      const LabelSet kept = needed(pending, count, best.left, best.right);
      plan.fits = best.cost < impossible;
      if (plan.fits) multiply(plan.steps[2 * Count - count], pending.steps[best.left], pending.steps[best.right], kept);
      pending = after(pending, count, best.left, best.right);
    }
    plan.last = Move::between(plan.steps[2 * Count - 2].labels, result_);
  }

 private:
  static constexpr std::size_t capacity = Count;
  static constexpr double impossible = 1e300;
  /// Every order of this many tensors is tried. Of more, the pair that shrinks most is multiplied first.
  static constexpr int searched = 5;
  /// How many multiply-adds take as long as writing an element and reading it again.
  static constexpr double element_cost = 16;

  struct Pending {
    LabelSet sets[capacity];
    int steps[capacity];
  };
  struct Choice {
    int left, right;
    double cost;
  };

  constexpr LabelSet read_operand(Step& step, Word labels, const StaticType& type) {
    Word left;
    for (int axis = 0; axis < type.rank; ++axis) {
      const index_t extent = type.dims[axis].is_constant() ? type.dims[axis].constant : Sizes::typical_extent;
      extent == 1 ? step.ones.push(axis) : left.push(labels[axis]);
      double& known = extents_[labels[axis]];
      if (extent != 1 && (known == 0 || type.dims[axis].is_constant())) known = static_cast<double>(extent);
    }
    step.labels = Word{}.with(left);
    step.diagonal = Move::between(left, step.labels);
    return step.labels.set();
  }
  static constexpr void finish(Step& step, Word labels, LabelSet kept) {
    step.summed = labels.positions(~kept);
    step.labels = Word{}.with(labels, kept);
  }

  constexpr double size_of(LabelSet set) const {
    double size = 1;
    for (; set != 0; set &= set - 1) size = smaller(size * extents_[__builtin_ctzll(set)], 1e200);
    return size;
  }
  /// The labels that the result or another tensor than these two has.
  constexpr LabelSet needed(const Pending& pending, int count, int left, int right) const {
    LabelSet set = result_.set();
    for (int i = 0; i < count; ++i) set |= i == left || i == right ? 0 : pending.sets[i];
    return set;
  }
  constexpr Pending after(Pending pending, int count, int left, int right) const {
    pending.sets[left] = (pending.sets[left] | pending.sets[right]) & needed(pending, count, left, right);
    pending.steps[left] = 2 * Count - count;
    pending.sets[right] = pending.sets[count - 1];
    pending.steps[right] = pending.steps[count - 1];
    return pending;
  }

  /// What decides between orders of equal work: a tensor is read fastest if its innermost axes are summed first.
  /// A product that is not yet planned has no labels.
  constexpr double stride_cost(const Pending& pending, int which, LabelSet kept) const {
    const Word labels = plan.steps[pending.steps[which]].labels;
    int inside = 0;
    while (inside < labels.size() && holds(kept, labels[labels.size() - 1 - inside])) ++inside;
    return size_of(labels.set()) * inside / 64;
  }

  constexpr Choice choose(const Pending& pending, int count) const {
    Choice best{0, 1, count == 1 ? 0 : impossible};
    for (int right = 1; right < count; ++right) {
      for (int left = 0; left < right; ++left) {
        const LabelSet a = pending.sets[left], b = pending.sets[right];
        const Pending rest = after(pending, count, left, right);
        if (__builtin_popcountll(rest.sets[left]) > max_rank) continue;
        const double size = size_of(rest.sets[left]);
        const double strided =
            stride_cost(pending, left, rest.sets[left]) + stride_cost(pending, right, rest.sets[left]);
        const double cost = count > searched
                                ? size - size_of(a) - size_of(b)
                                : size_of(a | b) + element_cost * size + strided + choose(rest, count - 1).cost;
        if (cost < best.cost) best = {left, right, cost};
      }
    }
    return best;
  }

  /// The neighbouring labels `among` a set that have the most elements.
  constexpr Word longest_run(Word labels, LabelSet among) const {
    Word best, run;
    for (int at = 0; at < labels.size(); ++at) {
      holds(among, labels[at]) ? run.push(labels[at]) : void(run = Word{});
      if (run.size() > 0 && (best.size() == 0 || size_of(run.set()) >= size_of(best.set()))) best = run;
    }
    return best;
  }
  /// The labels `among` a set that come last, if they fill a vector: they can be read where they lie.
  constexpr Word last_run(Word labels, LabelSet among) const {
    Word run;
    for (int at = 0; at < labels.size(); ++at) holds(among, labels[at]) ? run.push(labels[at]) : void(run = Word{});
    return size_of(run.set()) >= 16 ? run : Word{};
  }
  constexpr Word best_run(Word labels, LabelSet among) const {
    const Word run = last_run(labels, among);
    return run.size() > 0 ? run : longest_run(labels, among);
  }
  /// `labels`, with all of `inner` in the place of the last of them.
  static constexpr Word gather(Word labels, Word inner) {
    const Word places = labels.positions(inner.set());
    Word result;
    for (int at = 0; at < labels.size(); ++at) {
      if (!holds(inner.set(), labels[at])) result.push(labels[at]);
      if (at == places[places.size() - 1]) result = result.with(inner);
    }
    return result;
  }
  /// The labels of a run but the first.
  static constexpr LabelSet tail_of(Word run) { return run.set() & ~(LabelSet{1} << run[0]); }

  constexpr void multiply(Step& step, int left, int right, LabelSet kept) {
    Word a = plan.steps[left].labels, b = plan.steps[right].labels;
    const LabelSet summed = a.set() & b.set() & ~kept;
    step.matrices = summed != 0 && a.set() != b.set();
    if (!step.matrices) {
      const Word all = a.with(b);
      step.left = {left, Move::between(a, a), {}, Move::between(a, all)};
      step.right = {right, Move::between(b, b), {}, Move::between(b, all)};
      return finish(step, all, kept);
    }
    // The product is written along its columns, so the side with the result's last axis goes on the right. If neither
    // has it, the larger side goes there if its rows can be the columns.
    const auto ends_result = [&](Word own, Word other) {
      return result_.size() > 0 && holds(own.set() & ~other.set(), result_[result_.size() - 1]);
    };
    const bool streams = size_of(a.set()) > size_of(b.set()) && last_run(a, ~b.set()).size() > 0;
    const Word order = Word{}.with(result_, (a.set() | b.set()) & kept);
    if (ends_result(a, b) || (streams && !ends_result(b, a))) {
      std::swap(a, b);
      std::swap(left, right);
    }
    // Only summed axes must be merged, and those of the larger side stay in their order. Others can be batches.
    const Word inner = Word{}.with(size_of(a.set()) >= size_of(b.set()) ? a : b, summed);
    const Word near_a = gather(a, inner), near_b = gather(b, inner);
    const Word rows = best_run(near_a, ~b.set()), columns = best_run(near_b, ~a.set());
    const LabelSet others = kept & ~rows.set() & ~columns.set();
    // The matrix product takes batches that continue the rows as more rows.
    const Word leading = Word{}.with(order, others).with(a, others).with(b, others).with(rows);
    const int batches = leading.size() - (rows.size() > 0 ? 1 : 0);
    const auto factor = [&](int source, Word labels, Word near, LabelSet merged, int inner_axis) {
      const Word left_over = Word{}.with(near, ~merged);
      Move placed{{}, 2};
      for (int at = 0; at < left_over.size(); ++at)
        placed.rank = larger(placed.rank, batches + 2 - leading.find(left_over[at]));
      for (int at = 0; at < left_over.size(); ++at) {
        const int label = left_over[at];
        const int target = label == inner[0]             ? inner_axis
                           : holds(leading.set(), label) ? leading.find(label)
                                                         : batches + 1;
        placed.targets.push(target + placed.rank - batches - 2);
      }
      return Factor{source, Move::between(labels, near), near.positions(merged), placed};
    };
    step.left = factor(left, a, near_a, tail_of(inner), batches + 1);
    step.right = factor(right, b, near_b, tail_of(inner) | tail_of(columns), batches);
    step.has_rows = rows.size() > 0;
    step.columns = columns.places_in(near_b);
    step.labels = leading.with(columns);
  }

  Word result_;
  double extents_[label_count] = {};  // with a guess for those that are not constants
};

}  // namespace weft::detail::summation
