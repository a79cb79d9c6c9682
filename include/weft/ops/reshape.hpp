// Views that keep the elements in row-major order.
#pragma once

#include <weft/ir/call.hpp>

namespace weft {
namespace op {

/// An op whose relation is all there is to it: the same elements in the same order.
template <detail::Text Name, class... Keys>
struct Reshaping : Op<Name, Keys...> {
  static constexpr bool keeps_order = true;
  static constexpr bool writable = true;
  static constexpr int first_size = 1;
};

struct Reshape : Reshaping<"reshape", attr::None> {};
struct Flatten : Reshaping<"flatten", attr::Axis> {};
struct Squeeze : Reshaping<"squeeze", attr::Axis> {};
struct ExpandDims : Reshaping<"expand_dims", attr::Axis> {};
template <Dim... D>
struct MatchCast : Reshaping<"match_cast", attr::None> {
  static constexpr detail::Role role = detail::Role::cast;
};

}  // namespace op

template <class Tag>
  requires Tag::keeps_order
struct Primitive<Tag> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto, const TensorType& x, auto...) {
    return graph.reshape(x.node, result);
  }
};

template <>
struct Rel<op::Reshape> {
  static constexpr TensorType infer(auto, TensorType x, std::same_as<Size> auto... extents) {
    const Size one(x.table, 1);
    const Size open = (Size(x.table, 0) + ... + (extents == -1).truth);
    require<"only one extent may be -1", ValueError>(open <= 1);
    [[maybe_unused]] const Size missing =
        open.is(0) ? one : x.size() / (one * ... * (extents == -1).choose(1, extents));
    TensorType result = x.leading(0);
    (result.append((extents == -1).choose(missing, extents)), ...);
    require<"the number of elements differs">(result.size() == x.size());
    return result;
  }
};
/// `reshape(x, 4_c, N, -1_c)`. One extent may be -1, which stands for whatever is left.
WEFT_FUNCTION(reshape, op::Reshape);

template <>
struct Rel<op::Flatten> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    const int first = attrs.has(axis<0>) ? one_axis(x, attrs.get(axis<0>)) : 0;
    return x.leading(first).append(x.size(first));
  }
};
/// `flatten(x)` has one axis; `flatten(x, axis<1>)` merges the axes from 1 on.
WEFT_FUNCTION(flatten, op::Flatten);

template <>
struct Rel<op::Squeeze> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    const unsigned named = axis_set(x, attrs);
    TensorType result = x.leading(0);
    for (int at = 0; at < x.rank; ++at) {
      if (attrs.has(axis<0>) ? in_set(named, at) : x.dim(at).is(1)) {
        require<"the extent is not 1">(x.dim(at) == 1);
      } else {
        result.append(x.dim(at));
      }
    }
    return result;
  }
};
/// Drops the named axes, which must have extent 1, or else every axis whose dimension is the constant 1.
WEFT_FUNCTION(squeeze, op::Squeeze);

template <>
struct Rel<op::ExpandDims> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    require<"needs an axis">(x, attrs.has(axis<0>));
    const int rank = x.rank + attrs.get(axes<>).size;
    const unsigned added = axis_set(x, attrs, rank);
    TensorType result = x.leading(0);
    for (int at = 0, next = 0; at < rank; ++at) result.append(in_set(added, at) ? Size(1) : x.dim(next++));
    return result;
  }
};
/// `expand_dims(x, axis<1>)` inserts an axis of extent 1 at each named position of the result.
WEFT_FUNCTION(expand_dims, op::ExpandDims);

template <Dim... D>
struct Rel<op::MatchCast<D...>> {
  static constexpr TensorType infer(auto, TensorType x) {
    require<"the rank differs">(x, x.rank == sizeof...(D));
    const Dim wanted[] = {D..., dyn};
    for (int at = 0; at < x.rank && x.rank == sizeof...(D); ++at) {
      // Renaming is the point here, so only two constants can be refused at compile time.
      const detail::Ref given = x.dim(at).is_constant() ? x.extents[at] : x.table->forget(x.extents[at]);
      x.extents[at] = x.table->bind(wanted[at], given, "an extent differs from the one asked for");
    }
    return x;
  }
};
/// `match_cast<N, 4>(x)` is `x` with these dimensions, checked at run time. A symbol that has no value yet gets one.
template <Dim... D, TensorLike Operand>
  requires detail::accepts<op::MatchCast<D...>, Operand>
WEFT_INLINE constexpr auto match_cast(Operand&& x) {
  return call<op::MatchCast<D...>>(static_cast<Operand&&>(x));
}
template <Dim... D, TensorLike Operand, class Why = detail::Refusal<op::MatchCast<D...>, Operand>>
  requires(!detail::accepts<op::MatchCast<D...>, Operand>)
auto match_cast(Operand&&) WEFT_REFUSED;

namespace detail {
/// `value` with the dimensions of another value inside a `fn`, with no call if it has them already.
template <class T, Dim... D, TensorLike Value>
constexpr auto renamed_like(const Var<T, D...>&, const Value& value) {
  if constexpr (std::same_as<Value, typename Var<T, D...>::template rebind<Var, typename Value::element_type>>) {
    return value;
  } else {
    return match_cast<
        spelled_dim<D.constant, D.divisor, D.term0, D.term1, D.term2, D.name0, D.name1, D.name2, D.name3>...>(value);
  }
}
}  // namespace detail

/// For use in a `Lower`: `x` followed by `Count` axes of extent 1, so that it broadcasts along an earlier axis.
template <int Count>
constexpr auto with_trailing_axes(const TensorLike auto& x) {
  return [&]<index_t... Added>(std::integer_sequence<index_t, Added...>) {
    return expand_dims(x, axes<(-1 - Added)...>);
  }(std::make_integer_sequence<index_t, Count>{});
}

/// For use in a `Lower`: the axis that `attrs` names, or else `Fallback`, counted from the front of `Rank` axes.
template <class Attributes, int Rank, index_t Fallback>
  requires detail::is_attrs<std::remove_cvref_t<Attributes>>
inline constexpr index_t axis_in = (Attributes{}.get(axis<Fallback>).value + Rank) % (Rank > 0 ? Rank : 1);

}  // namespace weft
