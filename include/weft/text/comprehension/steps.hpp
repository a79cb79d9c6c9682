// The plan of a comprehension: a list of calls to ordinary ops, in which equal ones are merged.
#pragma once

#include <bit>
#include <initializer_list>

#include <weft/text/comprehension/algebra.hpp>

namespace weft::detail::comprehension {

/// Its items are `count` earlier steps, which are the operands, and then the values of its attributes.
struct Step {
  Do op;
  DType dtype;
  int at;  // in the text
  int first, count, values;
  index_t bits;
  int next;  // with the same hash
};

template <class Char>
class Steps {
 public:
  List<Step> steps;
  List<index_t> items;
  int at = 0;  // what the next steps are reported at

  constexpr explicit Steps(Algebra<Char>& definition) : def_(definition) {}

  /// Adds a call. Operands must be worked out before the first is pushed.
  constexpr Steps& with(index_t item) { return items.push(item), *this; }
  constexpr int finish(Do op, int count, DType dtype = DType::boolean, index_t bits = 0) {
    const int first =
        steps.size == 0 ? 0 : steps[steps.size - 1].first + steps[steps.size - 1].count + steps[steps.size - 1].values;
    const int size = items.size - first;
    int& head = heads_[static_cast<int>(static_cast<std::uint64_t>(size > 0 ? items[first] : bits) % 61)];
    for (int id = head; id >= 0; id = steps.items[id].next) {
      const Step& other = steps.items[id];
      bool same = other.op == op && other.dtype == dtype && other.bits == bits && other.count == count &&
                  other.values == size - count;
      for (int i = 0; same && i < size; ++i) same = items.items[other.first + i] == items.items[first + i];
      if (same) return items.size = first, id;
    }
    return head = steps.push({op, dtype, at, first, count, size - count, bits, head});
  }
  constexpr int call(Do op, std::initializer_list<int> operands, Labels axes = {}, DType dtype = DType::boolean,
                     index_t bits = 0) {
    for (const int operand : operands) with(operand);
    for (int i = 0; i < axes.size(); ++i) with(axes[i]);
    return finish(op, static_cast<int>(operands.size()), dtype, bits);
  }
  static constexpr Labels one(int item) {
    Labels list;
    return list.push(item), list;
  }

  constexpr int cast(int value, DType from, DType to) { return from == to ? value : call(Do::cast, {value}, {}, to); }
  /// `bits` are an integer, or for a floating type those of a `double`.
  constexpr int literal(DType dtype, index_t bits) {
    return is_half(dtype) ? cast(literal(DType::float32, bits), DType::float32, dtype)
                          : call(Do::literal, {}, {}, dtype, bits);
  }
  constexpr int integer(DType dtype, index_t value) {
    if (is_floating(dtype)) return literal(dtype, std::bit_cast<index_t>(static_cast<double>(value)));
    const bool fits = text::type_holds(dtype, static_cast<std::uint64_t>(absolute(value)), value < 0);
    return fits ? literal(dtype, value) : cast(literal(DType::int64, value), DType::int64, dtype);
  }

  /// A size, worked out from the arguments, which are the first steps.
  constexpr int size(Ref ref) {
    if (is_fixed(ref)) return call(Do::constant, {}, {}, DType::int64, ref);
    while (sized_.size <= entry_of(ref)) sized_.push(-1);
    if (sized_[entry_of(ref)] < 0) {
      const int step = compute(ref);
      sized_[entry_of(ref)] = step;
    }
    return sized_[entry_of(ref)];
  }
  /// The number of values of an index, which is checked if it might be negative.
  constexpr int count(int index) {
    const Ref ref = def_.index(index).count;
    return def_.at_least(ref, 0) ? size(ref) : extent(call(Do::index_range, {size(ref)}), 0);
  }

  /// Calls an op on these operands and then the counts of some indices.
  constexpr int with_counts(Do op, std::initializer_list<int> operands, Labels indices, Labels axes = {}) {
    int counts[most_indices] = {};
    for (int i = 0; i < indices.size(); ++i) counts[i] = count(indices[i]);
    for (const int operand : operands) with(operand);
    for (int i = 0; i < indices.size(); ++i) with(counts[i]);
    for (int i = 0; i < axes.size(); ++i) with(axes[i]);
    return finish(op, static_cast<int>(operands.size()) + indices.size());
  }
  /// Calls an op on a value and the extents of a tensor.
  constexpr int with_extents(Do op, int value, const Operand& shaped) {
    int extents[max_rank] = {};
    for (int axis = 0; axis < shaped.rank; ++axis) extents[axis] = size(shaped.extents[axis]);
    with(value);
    for (int axis = 0; axis < shaped.rank; ++axis) with(extents[axis]);
    return finish(op, shaped.rank + 1);
  }

  constexpr bool fits(int rank) {
    if (rank > max_rank) def_.fail(at, "a value here would have more than ", max_rank, " indices; split the statement");
    return rank <= max_rank;
  }

  /// A view of a value whose axes have `labels`, which broadcasts against the axes of `frame`. Unless it is to be
  /// `whole`, it lacks the leading ones that it does not have.
  constexpr int align(int value, Labels labels, Labels frame, bool whole = false) {
    int first = whole ? 0 : frame.size();
    for (int i = 0; i < labels.size(); ++i) first = smaller(first, frame.find(labels[i]));
    const int rank = frame.size() - first;
    if (!fits(rank)) return value;
    Labels targets, added;
    bool ordered = true;
    for (int i = 0; i < labels.size(); ++i) {
      targets.push(frame.find(labels[i]) - first);
      ordered = ordered && (i == 0 || targets[i] > targets[i - 1]);
    }
    if (!ordered) return call(Do::rearrange, {value, size(rank)}, targets);
    for (int axis = 0; axis < rank && labels.size() < rank; ++axis) {
      if (targets.find(axis) == targets.size()) added.push(axis);
    }
    return added.size() == 0 ? value : call(Do::expand_dims, {value}, added);
  }
  /// Repeats a value, which is aligned with `frame`, along the indices that it lacks.
  constexpr int complete(int value, LabelSet has, Labels frame) {
    return (frame.set() & ~has) == 0 || !fits(frame.size()) ? value : with_counts(Do::broadcast_to, {value}, frame);
  }

 private:
  Algebra<Char>& def_;
  List<int> heads_{61, -1};
  List<int> sized_;  // the step of each entry of the sizes

  constexpr int extent(int value, int axis) { return call(Do::extent, {value}, {}, DType::int64, axis); }
  constexpr int arithmetic(char sign, int a, int b) { return call(Do::arithmetic, {a, b}, {}, DType::int64, sign); }

  constexpr int compute(Ref ref) {
    const Sizes::Entry entry = def_.sizes.at(ref);
    if (entry.op == SizeOp::unbound) {
      const SizeName& name = def_.size_names[static_cast<int>(def_.sizes.dim(ref).name0) - 1];
      return extent(name.operand, name.axis);
    }
    const int a = size(entry.a), b = size(entry.b);
    if (entry.op <= SizeOp::divide)
      return arithmetic("+-*/"[static_cast<int>(entry.op) - static_cast<int>(SizeOp::add)], a, b);
    if (entry.op == SizeOp::minimum && def_.at_least(entry.a, 0) && def_.at_least(entry.b, 0))
      return extent(call(Do::index_range, {a, b}), 0);
    const int excess = extent(call(Do::arange, {arithmetic('-', b, a)}), 0);
    return entry.op == SizeOp::minimum ? arithmetic('-', b, excess) : arithmetic('+', a, excess);
  }
};

}  // namespace weft::detail::comprehension
