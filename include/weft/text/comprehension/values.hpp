// Plans the value of an expression at all points at once. A read is a view where it can be, and else a gather.
#pragma once

#include <utility>

#include <weft/text/comprehension/steps.hpp>

namespace weft::detail::comprehension {

/// Labels for axes that belong to no index: those of a tensor that are yet to be read, and those of extent 1.
inline constexpr int unread_label = 16, unit_label = 32;

template <class Char>
class Values {
 public:
  List<int> current;      // the step that each operand is by now
  LabelSet unrolled = 0;  // indices that stand for the one value in their range, and have no axis

  constexpr Values(Algebra<Char>& definition, Steps<Char>& steps) : def_(definition), out_(steps) {}

  /// Expression `id` as type `wanted`, aligned with `frame`.
  constexpr int value(int id, DType wanted, Labels frame, int guard = -1) {
    const Expression& node = def_.nodes[id];
    const auto number = static_cast<int>(node.value);
    switch (node.form) {
      case Form::literal:
        if (!is_floating(node.dtype)) return out_.integer(wanted, node.value);
        return is_floating(wanted) ? out_.literal(wanted, node.value)
                                   : out_.cast(out_.literal(real_, node.value), real_, wanted);
      case Form::size: {
        const DType dtype = is_floating(wanted) ? wanted : DType::int64;
        return out_.cast(out_.call(Do::full, {out_.size(def_.size_names[number].value)}, {}, dtype), dtype, wanted);
      }
      case Form::index: {
        if (holds(unrolled, number)) return out_.integer(wanted, def_.index(number).start);
        int counted = out_.call(Do::index_range, {out_.size(def_.index(number).count)});
        if (const Ref start = def_.index(number).start; start != 0)
          counted = out_.call(Do::add, {counted, out_.call(Do::full, {out_.size(start)}, {}, DType::int64)});
        return out_.align(out_.cast(counted, DType::int64, wanted), out_.one(number), frame);
      }
      case Form::read: return out_.cast(read(id, frame, guard), node.dtype, wanted);
      case Form::cast: return out_.cast(value(def_.child(id, 0), node.dtype, frame, guard), node.dtype, wanted);
      case Form::parameter: return out_.cast(bound_.steps[number], real_, wanted);
      default: return operation(id, wanted, frame, guard);
    }
  }

  /// The indices of an expression, in the order in which its largest read has them.
  constexpr Labels natural_order(int id) const {
    const Expression& node = def_.nodes[id];
    Labels order = node.form == Form::index ? out_.one(static_cast<int>(node.value)) : Labels{};
    for (int i = 0; i < node.count; ++i) {
      if ((def_.nodes[def_.child(id, i)].indices & ~order.set()) == 0) continue;
      const Labels part = natural_order(def_.child(id, i));
      order = node.form != Form::read && part.size() > order.size() ? part.with(order) : order.with(part);
    }
    return order;
  }

  /// Whether the subscript of a read stays before the end of its axis, or without `upper` past the start.
  constexpr bool stays_inside(int id, int axis, bool upper, int guard) {
    Ref extent = extent_of(id, axis);
    const int affine = def_.undivided(def_.child(id, axis), extent);
    if (affine < 0) return false;
    if (upper && (def_.nodes[id].held >> axis & 1U) != 0) return true;
    const Affine margin = def_.margin(def_.affines[affine], extent, upper);
    return def_.always(margin, 1) || (guard >= 0 && def_.follows(margin, guard));
  }
  /// Checks, on sizes alone, the ends of an affine subscript that are asked for. `place` is where the axis is in `x`.
  constexpr bool check_reach(int& x, int place, int id, int axis, bool lower, bool upper) {
    const Expression& subscript = def_.nodes[def_.child(id, axis)];
    Ref lowest = 0, highest = -1;
    if (subscript.affine < 0 || (lower && !def_.extreme(def_.affines[subscript.affine], lowest)) ||
        (upper && !def_.extreme(def_.affines[subscript.affine], highest, -1)))
      return false;
    if (lower || upper)
      x = out_.with_counts(Do::check_reach, {x, out_.size(lowest), out_.size(highest)},
                           natural_order(def_.child(id, axis)), out_.one(place));
    return true;
  }

  /// The tensor of a read, through the subscripts that a view can follow. The others' axes are left unread.
  constexpr int viewed(int id, int guard, Labels& labels) {
    const Expression& node = def_.nodes[id];
    int x = current[static_cast<int>(node.value)];
    Labels fixed;
    out_.at = node.at;
    for (int axis = 0; axis < node.count; ++axis) {
      const Expression& subscript = def_.nodes[def_.child(id, axis)];
      const LabelSet open = subscript.indices & ~unrolled;
      const int which = open == 0 ? -1 : __builtin_ctzll(open);
      if (subscript.form == Form::index && open != 0 && def_.index(which).start == 0 &&
          def_.index(which).count == extent_of(id, axis)) {
        labels.push(which);
      } else if (subscript.affine < 0 || (open & (open - 1)) != 0 ||
                 (which >= 0 && !suits_view(def_.affines[subscript.affine].factors[which], axis + 1 == node.count)) ||
                 (guard >= 0 && !(stays_inside(id, axis, false, -1) && stays_inside(id, axis, true, -1)))) {
        labels.push(unread_label + axis);
      } else {
        const Affine form = def_.from_zero(def_.affines[subscript.affine]);
        x = out_.call(Do::strided,
                      {x, out_.size(form.offset), out_.size(which < 0 ? 1 : form.factors[which]),
                       which < 0 ? out_.size(1) : out_.count(which)},
                      out_.one(axis));
        which < 0 ? fixed.push(axis) : labels.push(which);
      }
    }
    return fixed.size() == 0 ? x : out_.call(Do::squeeze, {x}, fixed);
  }

  constexpr Ref extent_of(int read, int axis) const {
    return def_.operands[static_cast<int>(def_.nodes[read].value)].extents[axis];
  }

 private:
  struct Arguments {
    int steps[most_arguments];
  };

  /// An arm of `?:`, with the step of its condition.
  struct Arm {
    int truth;
    bool first;
    int outer;  // -1 if there is none
  };

  Algebra<Char>& def_;
  Steps<Char>& out_;
  DType real_ = DType::float32;  // of floating expressions that no tensor gives a type
  Arguments bound_{};            // of the builtin whose formula is being planned
  List<Arm> arms_;
  int arm_ = -1;  // the innermost that a gradient would pass on its way to the current node

  constexpr bool varies(int id) const {
    return def_.nodes[id].form != Form::literal && def_.nodes[id].form != Form::size;
  }
  /// Whether the value or the slope of an operation can be infinite or NaN for finite operands.
  constexpr bool is_singular(int id) const {
    const Do op = def_.nodes[id].op;
    return op == Do::divide ? varies(def_.child(id, 1)) : op == Do::power || (op >= Do::sqrt && op <= Do::log1p);
  }
  /// An operand of such an operation is 1 where its arm is not chosen. Otherwise gradients would be 0 times infinity.
  constexpr int harmless(int step, DType dtype) {
    for (int at = arm_; at >= 0; at = arms_[at].outer) {
      const Arm arm = arms_[at];
      const int one = out_.integer(dtype, 1);
      step = out_.call(Do::where, {arm.truth, arm.first ? step : one, arm.first ? one : step});
    }
    return step;
  }

  /// The taps of a pool skip along a row faster as gathers.
  constexpr bool suits_view(Ref step, bool last) const {
    return def_.moves(step) && (step == 1 || !last || unrolled == 0);
  }

  constexpr int operation(int id, DType wanted, Labels frame, int guard) {
    const Expression& node = def_.nodes[id];
    DType working = compares(node.op) ? static_cast<DType>(node.value) : node.dtype;
    if (!node.pinned && is_integer(working)) working = DType::int64;
    if (!node.pinned && is_floating(working)) working = wanted == DType::float64 ? wanted : real_;
    if (!node.pinned && node.form == Form::choice) working = wanted;
    Arguments given{};
    const int arm = arm_;
    for (int i = 0; i < node.count; ++i) {
      const bool chooses = node.form == Form::choice;
      if (compares(node.op)) arm_ = -1;
      if (chooses && i > 0) arm_ = arms_.push({given.steps[0], i == 1, arm});
      given.steps[i] =
          value(def_.child(id, i), chooses && i == 0 ? DType::boolean : working, frame, def_.guard_of(id, i, guard));
      arm_ = arm;
      if (is_floating(working) && is_singular(id) && varies(def_.child(id, i)))
        given.steps[i] = harmless(given.steps[i], working);
    }
    out_.at = node.at;
    if (node.formula >= 0) {
      const Arguments outer = std::exchange(bound_, given);
      const DType real = std::exchange(real_, working);
      const int result = value(node.formula, working, frame);
      bound_ = outer;
      real_ = real;
      return out_.cast(result, working, wanted);
    }
    for (int i = 0; i < node.count; ++i) out_.with(given.steps[i]);
    return out_.cast(out_.finish(node.op, node.count), compares(node.op) ? DType::boolean : working, wanted);
  }

  constexpr int read(int id, Labels frame, int guard) {
    Labels labels;
    int x = viewed(id, guard, labels);
    const int arm = std::exchange(arm_, -1);
    for (int axis = 0; axis < def_.nodes[id].count && !def_.failed(); ++axis) {
      if (labels.find(unread_label + axis) < labels.size()) x = gather(x, labels, id, axis, frame, guard);
    }
    arm_ = arm;
    return def_.failed() ? x : out_.align(x, labels, frame);
  }

  /// Whether all the conditions of a guard hold.
  constexpr int passes(int guard, Labels frame) {
    const Guard own = def_.guards[guard];
    int truth = value(own.condition, DType::boolean, frame, own.outer);
    if (!own.holds) truth = out_.call(Do::invert, {truth});
    return own.outer < 0 ? truth : out_.call(Do::both, {passes(own.outer, frame), truth});
  }

  /// A gather clamps its positions. Those that cannot be proved or checked by their sizes are checked one by one.
  constexpr int gather(int x, Labels& labels, int id, int axis, Labels frame, int guard) {
    const int subscript = def_.child(id, axis), place = labels.find(unread_label + axis);
    const bool lower = !stays_inside(id, axis, false, guard), upper = !stays_inside(id, axis, true, guard);
    const bool checked = (lower || upper) && (guard >= 0 || !check_reach(x, place, id, axis, lower, upper));
    LabelSet used = def_.nodes[subscript].indices;
    for (int own = guard; checked && own >= 0; own = def_.guards[own].outer)
      used |= def_.nodes[def_.guards[own].condition].indices;
    const Labels own = Labels{}.with(frame, used), added = Labels{}.with(own, ~labels.set());
    const DType dtype = def_.nodes[subscript].pinned ? def_.nodes[subscript].dtype : DType::int64;
    int positions = value(subscript, dtype, own, guard);
    if (checked && guard >= 0)
      positions = out_.call(Do::where, {passes(guard, own), positions, out_.integer(dtype, 0)});
    out_.at = def_.nodes[id].at;
    if (checked) positions = out_.call(Do::check_indices, {positions, out_.size(extent_of(id, axis))});
    if (!out_.fits(labels.size() + added.size() - 1)) return x;

    const bool apart = added.size() == own.size();
    Labels result, room;
    for (int i = 0; i < labels.size(); ++i) {
      if (i != place || (!apart && added.size() == 0)) result.push(labels[i]);
      for (int k = 0; i == place && k < added.size(); ++k) result.push(added[k]);
    }
    for (int k = 1; k < added.size(); ++k) room.push(place + k);
    labels = result;
    if (apart) return out_.call(Do::gather_rows, {x, positions}, out_.one(place));
    if (room.size() > 0) x = out_.call(Do::expand_dims, {x}, room);
    x = out_.call(Do::gather, {x, out_.align(positions, own, result)}, out_.one(place));
    if (added.size() > 0) return x;
    labels = Labels{};
    for (int i = 0; i < result.size(); ++i) {
      if (i != place) labels.push(result[i]);
    }
    return out_.call(Do::squeeze, {x}, out_.one(place));
  }
};

}  // namespace weft::detail::comprehension
