// Recognises a convolution in a sum of products: a read at `stride * output + dilation * tap`, times weights.
#pragma once

#include <weft/ops/contractions.hpp>
#include <weft/text/comprehension/values.hpp>

namespace weft::detail::comprehension {

template <class Char>
class Windows {
 public:
  /// `facts` are the conditions outside which the product is 0.
  constexpr Windows(Algebra<Char>& definition, int data, int weights, LabelSet reduced, const List<Affine>& facts)
      : def_(definition), data_(data), weights_(weights), reduced_(reduced), matches_(classify() && absorb(facts)) {}

  constexpr bool matches() const { return matches_; }

  /// The sums as type `dtype`, aligned with `frame`. With `bytes` the operands keep their types.
  constexpr int plan(Steps<Char>& out, Values<Char>& values, DType dtype, bool bytes, Labels frame) {
    const DType sum = accumulator_dtype(dtype, dtype);
    Labels labels, spatial, taps, outputs, flipped;
    int x = values.viewed(data_, -1, labels), sizes[6] = {};
    const Labels order = values.natural_order(weights_);
    for (int i = 0; i < count_; ++i) {
      const Axis& own = axes_[i];
      spatial.push(own.tap < 0 ? own.output : unread_label + own.axis);
      taps.push(own.tap < 0 ? unit_label + 3 + i : own.tap);
      outputs.push(own.output);
      if (own.flipped) flipped.push(order.find(own.tap));
      if (own.tap >= 0) x = reach(out, values, x, labels.find(spatial[i]), own);
      sizes[i] = out.size(own.skips ? 0 : def_.minus(0, own.offset));
      sizes[count_ + i] = out.count(own.output);
    }
    int w = values.value(weights_, bytes ? def_.nodes[weights_].dtype : sum, order);
    if (flipped.size() > 0) w = out.call(Do::flip, {w}, flipped);
    if (!bytes) x = out.cast(x, def_.nodes[data_].dtype, sum);

    // Axes are merged in the order in which they lie, which takes no copy.
    const Labels filters = groups_.with(order, filters_), inputs = groups_.with(channels_);
    const bool last = !holds(spatial.set(), labels[labels.size() - 1]);
    x = last ? merged(out, x, labels, {batch_, spatial, inputs}, 1)
             : merged(out, x, labels, {batch_, inputs, spatial}, 2);
    if (!last) x = out.call(Do::rearrange, {x, out.size(count_ + 2)}, turned(true));
    w = merged(out, w, order, {filters, channels_, taps}, 2);
    out.with(x).with(w);
    for (int i = 0; i < 2 * count_; ++i) out.with(sizes[i]);
    for (int i = 0; i < 2 * count_; ++i) out.with(i < count_ ? axes_[i].stride : axes_[i - count_].dilation);
    int sums = out.with(group_count_).finish(Do::convolve, 2 + 2 * count_, sum);

    const Labels kept = Labels{}.with(frame, batch_.set() | filters.set() | outputs.set());
    const bool first = holds(outputs.set(), kept[kept.size() - 1]);
    const Labels result = first ? batch_.with(filters).with(outputs) : batch_.with(outputs).with(filters);
    if (first) sums = out.call(Do::rearrange, {sums, out.size(count_ + 2)}, turned(false));
    if (batch_.size() != 1 || filters.size() != 1) sums = out.with_counts(Do::reshape, {sums}, result);
    return out.align(out.cast(sums, sum, dtype), result, frame);
  }

 private:
  /// A spatial axis. One without a tap has a window of one element.
  struct Axis {
    int axis, output, tap;
    index_t stride, dilation;
    Ref offset;  // of the first tap of the first window
    bool flipped, skips, guarded[2];
  };

  Algebra<Char>& def_;
  int data_, weights_;
  LabelSet reduced_, filters_ = 0;
  Labels batch_, groups_, channels_;
  Axis axes_[3] = {};
  int count_ = 0;
  index_t group_count_ = 1;
  bool matches_;

  constexpr bool classify() {
    const Expression& data = def_.nodes[data_];
    const LabelSet weights = def_.nodes[weights_].indices;
    int windows = 0;
    LabelSet seen = 0;
    for (int axis = 0; data.form == Form::read && axis < data.count; ++axis) {
      const Expression& subscript = def_.nodes[def_.child(data_, axis)];
      const int which = __builtin_ctzll(subscript.indices | only(most_indices));
      if (subscript.affine >= 0 && which < most_indices && !def_.moves(def_.affines[subscript.affine].factors[which]))
        return false;
      if (subscript.affine < 0 || (seen & subscript.indices) != 0) return false;
      seen |= subscript.indices;
      windows += __builtin_popcountll(subscript.indices) > 1 ? 1 : 0;
    }
    if (windows == 0 || windows > 3 || (reduced_ & ~(seen & weights)) != 0) return false;
    filters_ = weights & ~seen;
    for (int axis = 0; axis < data.count; ++axis) {
      const LabelSet own = def_.nodes[def_.child(data_, axis)].indices;
      if (own == 0) continue;
      const int which = __builtin_ctzll(own);
      if (own != only(which)) {
        --windows;
        if (!add_window(axis, own & ~reduced_, own & reduced_, weights)) return false;
      } else if (holds(reduced_, which)) {
        channels_.push(which);
      } else if (holds(weights, which)) {
        const Ref count = def_.index(which).count;
        if (!is_fixed(count) || count < 1 || count > INT32_MAX / group_count_) return false;
        groups_.push(which);
        group_count_ *= count;
      } else if (count_ > 0 && count_ + windows < 3) {
        axes_[count_++] = {axis, which, -1, 1, 1, 0, false, false, {false, false}};
      } else {
        batch_.push(which);
      }
    }
    const int filters = groups_.size() + __builtin_popcountll(filters_), inputs = groups_.size() + channels_.size();
    return count_ +
               larger(larger(batch_.size(), 1) + larger(inputs, 1), larger(filters, 1) + larger(channels_.size(), 1)) <=
           max_rank;
  }

  constexpr bool add_window(int axis, LabelSet output, LabelSet tap, LabelSet weights) {
    if (__builtin_popcountll(output) != 1 || __builtin_popcountll(tap) != 1 || (output & weights) != 0) return false;
    const Affine form = def_.from_zero(def_.affines[def_.nodes[def_.child(data_, axis)].affine]);
    const int along = __builtin_ctzll(output), across = __builtin_ctzll(tap);
    const Ref stride = form.factors[along], gap = form.factors[across];
    if (!is_fixed(stride) || !is_fixed(gap) || stride < 1 || gap == 0) return false;
    const Ref offset =
        def_.plus(form.offset, def_.times(smaller<Ref>(gap, 0), def_.minus(def_.index(across).count, 1)));
    const bool skips = !def_.at_least(form.offset, 0, -1) && !def_.at_least(offset, 0, -1);
    axes_[count_++] = {axis, along, across, stride, absolute(gap), offset, gap < 0, skips, {false, false}};
    return true;
  }

  /// Outside its data a convolution reads 0, so each fact must say just that of one end of an axis.
  constexpr bool absorb(const List<Affine>& facts) {
    for (const Affine& fact : facts) {
      bool used = def_.always(fact, 1);
      for (int end = 0; end < 2 * count_; ++end) {
        Axis& own = axes_[end / 2];
        const Ref extent = def_.operands[static_cast<int>(def_.nodes[data_].value)].extents[own.axis];
        const Affine& subscript = def_.affines[def_.nodes[def_.child(data_, own.axis)].affine];
        const Affine gap = def_.combined(def_.margin(subscript, extent, end % 2 == 1), fact, -1);
        bool same = own.tap >= 0 && !own.skips && gap.offset == 0;
        for (const Ref factor : gap.factors) same = same && factor == 0;
        if (same) used = own.guarded[end % 2] = true;
      }
      if (!used) return false;
    }
    return true;
  }

  /// Checks the ends of an axis that no guard sees to, and drops what comes before the first window.
  constexpr int reach(Steps<Char>& out, Values<Char>& values, int x, int place, const Axis& own) {
    values.check_reach(x, place, data_, own.axis, !own.guarded[0] && !values.stays_inside(data_, own.axis, false, -1),
                       !own.guarded[1] && !values.stays_inside(data_, own.axis, true, -1));
    if (!own.skips) return x;
    const Ref rest = def_.minus(values.extent_of(data_, own.axis), own.offset);
    return out.call(Do::strided, {x, out.size(own.offset), out.size(1), out.size(rest)}, out.one(place));
  }

  /// A value with one axis for each of `parts`, except that the part at `spread` keeps its own.
  static constexpr int merged(Steps<Char>& out, int value, Labels labels, std::initializer_list<Labels> parts,
                              int spread) {
    Labels frame, joined;
    int number = 0;
    for (const Labels part : parts) {
      if (part.size() == 0) frame.push(unit_label + number);
      for (int i = 0; i < part.size(); ++i) {
        if (i > 0 && number != spread) joined.push(frame.size());
        frame.push(part[i]);
      }
      ++number;
    }
    value = out.align(value, labels, frame, true);
    return joined.size() == 0 ? value : out.call(Do::merge_axes, {value}, joined);
  }

  /// Where each axis goes when the channels become the last, or else the second.
  constexpr Labels turned(bool to_last) const {
    Labels targets;
    targets.push(0);
    for (int axis = 1; axis <= count_ + 1; ++axis)
      targets.push(to_last ? (axis == 1 ? count_ + 1 : axis - 1) : (axis == count_ + 1 ? 1 : axis + 1));
    return targets;
  }
};

}  // namespace weft::detail::comprehension
