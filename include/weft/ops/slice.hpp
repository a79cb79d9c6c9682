// Views that walk their operand with other starts and strides.
#pragma once

#include <tuple>

#include <weft/ir/call.hpp>

namespace weft {
namespace op {

/// A view whose relation also says, in `walk`, how each axis of the operand is walked.
template <detail::Text Name, class... Keys>
struct Walking : Op<Name, Keys...> {
  static constexpr bool walks = true;
  static constexpr bool scalars_are_sizes = true;
  static constexpr bool writable = true;
  static constexpr int first_size = 1;
};

struct Transpose : Walking<"transpose", attr::Axis> {};
struct Flip : Walking<"flip", attr::Axis> {};
struct Slice : Walking<"slice", attr::None> {};
struct Narrow : Walking<"narrow", attr::Axis> {};
struct SplitPart : Walking<"split", attr::Axis> {};
struct BroadcastTo : Op<"broadcast_to", attr::None> {
  static constexpr detail::Role role = detail::Role::view;
  static constexpr int first_size = 1;
};

}  // namespace op

/// A view's type, and for each axis of its operand the index `start + step * position along axis from`.
struct Walk {
  struct Axis {
    int from;  // -1 if the index is fixed
    Size start, step;
  };
  TensorType type;
  Axis axes[max_rank];

  /// All of `x`, as it is.
  constexpr explicit Walk(const TensorType& x) : type(x), axes() {
    for (int at = 0; at < max_rank; ++at) axes[at] = {at, 0, 1};
  }
};

template <class Tag>
  requires Tag::walks
struct Primitive<Tag> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto attrs, const TensorType& x,
                            auto... rest) {
    const Walk walk = Rel<Tag>::walk(attrs, x, rest...);
    bool moves = !graph.has_shape(x.node, result);
    for (int at = 0; at < x.rank; ++at)
      moves = moves || walk.axes[at].from != at || !walk.axes[at].start.is(0) || !walk.axes[at].step.is(1);
    if (!moves) return x.node;
    for (int at = 0; at < x.rank; ++at) {
      graph.with_parameter(walk.axes[at].from)
          .with_parameter(walk.axes[at].start.ref)
          .with_parameter(walk.axes[at].step.ref);
    }
    return graph.with_operand(x.node).add(detail::Kind::view, result);
  }
};

template <>
struct Rel<op::Transpose> {
  static constexpr Walk walk(auto attrs, TensorType x) {
    const auto order = attrs.get(axes<>);
    const bool complete = axis_set(x, attrs) == (1U << x.rank) - 1;
    require<"the axes must name each axis once">(x, complete);
    Walk result(x);
    for (int at = 0; at < x.rank && complete; ++at) {
      const int source = order.size == 0 ? x.rank - 1 - at : x.axis(order.values[at]);
      result.type.extents[at] = x.extents[source];
      result.axes[source].from = at;
    }
    return result;
  }
  static constexpr TensorType infer(auto attrs, TensorType x) { return walk(attrs, x).type; }
};
/// Reverses the axes, or with `axes<0, 2, 1>` puts them in that order.
WEFT_FUNCTION(transpose, op::Transpose);

namespace detail {
/// `x` with its last two axes exchanged.
template <TensorLike Matrices>
constexpr auto transposed(Matrices x) {
  return [&]<index_t... Batch>(std::integer_sequence<index_t, Batch...>) {
    return transpose(x, axes<Batch..., -1, -2>);
  }(std::make_integer_sequence<index_t, Matrices::rank - 2>{});
}
}  // namespace detail

template <>
struct Rel<op::Flip> {
  static constexpr Walk walk(auto attrs, TensorType x) {
    const unsigned flipped = axis_set(x, attrs);
    Walk result(x);
    for (int at = 0; at < x.rank; ++at) {
      if (in_set(flipped, at)) result.axes[at] = {at, x.dim(at) - 1, -1};
    }
    return result;
  }
  static constexpr TensorType infer(auto attrs, TensorType x) { return walk(attrs, x).type; }
};
/// Reverses the order of elements along the named axes, or along all.
WEFT_FUNCTION(flip, op::Flip);

namespace detail {
/// Counts a negative position from the end.
constexpr Size from_front(Size position, Size extent) { return position + (position < 0).truth * extent; }
}  // namespace detail

template <>
struct Rel<op::Slice> {
  static constexpr Walk::Axis pick(TensorType&, Size extent, Size index) {
    const Size position = detail::from_front(index, extent);
    require<"an index is out of range", IndexError>(position >= 0 && position < extent);
    return {-1, position, 0};
  }
  static constexpr Walk::Axis pick(TensorType& result, Size extent, SizeRange range) {
    require<"the step is 0", ValueError>(range.step != 0);
    // A step past the extent takes one element whatever its size, and would overflow a stride.
    if (!range.step.is_constant() || range.step.ref > INT32_MAX || range.step.ref < INT32_MIN)
      range.step = range.step.at_most(extent + 1).at_least(-1 - extent);
    const Condition backward = range.step < 0;
    const Size low = -backward.truth, high = extent + low, direction = 1 + 2 * low;
    const auto clamped = [&](Size bound) { return detail::from_front(bound, extent).at_least(low).at_most(high); };
    const Size start = range.has_start ? clamped(range.start) : backward.choose(high, low);
    const Size stop = range.has_stop ? clamped(range.stop) : backward.choose(low, high);
    const Size span = (stop - start) * direction, stride = range.step * direction;
    result.append(!range.has_start && !range.has_stop && stride.is(1)
                      ? extent
                      : (stride.is(1) ? span : (span - 1) / stride + 1).at_least(0));
    return {result.rank - 1, start, range.step};
  }
  static constexpr Walk walk(auto, TensorType x, auto... picks) {
    require<"more indices than axes">(x, static_cast<int>(sizeof...(picks)) <= x.rank);
    Walk result(x.leading(0));
    int at = 0;
    ((at < x.rank ? (result.axes[at] = pick(result.type, x.dim(at), picks), ++at) : 0), ...);
    for (; at < x.rank; ++at) result.axes[at].from = result.type.append(x.dim(at)).rank - 1;
    return result;
  }
  template <class... Picks>
    requires(!std::same_as<Picks, TensorType> && ...)
  static constexpr TensorType infer(auto attrs, TensorType x, Picks... picks) {
    return walk(attrs, x, picks...).type;
  }
};
/// `slice(x, range(1, none, 2), 3)` is Python's `x[1::2, 3]`.
WEFT_FUNCTION(slice, op::Slice);

template <>
struct Rel<op::Narrow> {
  static constexpr Walk walk(auto attrs, TensorType x, Size start, Size length) {
    const int at = one_axis(x, attrs.get(axis<0>));
    const Size first = detail::from_front(start, x.dim(at));
    require<"the range does not fit the axis", IndexError>(first >= 0 && first + length <= x.dim(at));
    Walk result(x.with_dim(at, length));
    result.axes[at].start = first;
    return result;
  }
  static constexpr TensorType infer(auto attrs, TensorType x, Size start, Size length) {
    return walk(attrs, x, start, length).type;
  }
};
/// `narrow(x, start, length, axis<1>)`. The result's dimension is that of `length`, so it can be a constant.
WEFT_FUNCTION(narrow, op::Narrow);

template <>
struct Rel<op::SplitPart> {
  static constexpr Walk walk(auto attrs, TensorType x, Size parts, Size which) {
    const int at = one_axis(x, attrs.get(axis<0>));
    require<"the number of parts must be a positive constant, such as 3_c">(x, parts.is_constant() && parts.ref > 0);
    require<"the axis does not divide evenly">(x.dim(at) % parts == 0);
    return Rel<op::Narrow>::walk(attrs, x, x.dim(at) / parts * which, x.dim(at) / parts);
  }
  static constexpr TensorType infer(auto attrs, TensorType x, Size parts, Size which) {
    return walk(attrs, x, parts, which).type;
  }
};
/// `split(x, 3_c, axis<1>)` is a tuple of three equal views.
template <TensorLike Operand, class Parts, class... Attributes>
  requires detail::accepts<op::SplitPart, Operand&, Parts, Constant<0>, Attributes...>
constexpr auto split(Operand&& x, Parts parts, Attributes... attributes) {
  return [&]<index_t... Which>(std::integer_sequence<index_t, Which...>) {
    return std::tuple{call<op::SplitPart>(x, parts, Constant<Which>{}, attributes...)...};
  }(std::make_integer_sequence<index_t, Parts::dim.constant>{});
}
template <TensorLike Operand, class Parts, class... Attributes,
          class Why = detail::Refusal<op::SplitPart, Operand&, Parts, Constant<0>, Attributes...>>
  requires(!detail::accepts<op::SplitPart, Operand&, Parts, Constant<0>, Attributes...>)
auto split(Operand&&, Parts, Attributes...) WEFT_REFUSED;

template <>
struct Rel<op::BroadcastTo> {
  static constexpr TensorType infer(auto, TensorType x, std::same_as<Size> auto... extents) {
    TensorType result = x.leading(0);
    (result.append(extents), ...);
    require<"the shape has too few axes">(x, result.rank >= x.rank);
    for (int back = 1; back <= x.rank && back <= result.rank; ++back)
      require<"shapes do not broadcast">(detail::stretches_to(x.dim(-back), result.dim(-back)));
    return result;
  }
};
template <>
struct Primitive<op::BroadcastTo> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto, const TensorType& x, auto...) {
    return graph.broadcast(x.node, result);
  }
};
/// `broadcast_to(x, N, 4_c)` repeats `x` without copying it.
WEFT_FUNCTION(broadcast_to, op::BroadcastTo);

}  // namespace weft
