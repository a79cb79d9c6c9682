// Ops in which the order of elements along an axis matters.
#pragma once

#include <tuple>

#include <weft/ops/lookups.hpp>

namespace weft {
namespace attr {
struct Descending : AttributeKey<"descending"> {};
}  // namespace attr

/// Sorts from the largest to the smallest.
inline constexpr Attribute<attr::Descending> descending{};

namespace op {
/// Running sums along one axis, in the operand's own type.
struct Scan : Op<"scan", attr::Axis> {};
/// The first `count` positions of the sorted order along one axis.
struct Rank : Op<"rank", attr::Axis, attr::Descending> {
  static constexpr int first_size = 1;
};
/// The elements of `Rank`'s result as a vector, followed by the room in which its kernel works.
struct RankInRoom : Op<"rank_in_room", attr::Axis, attr::Descending> {
  static constexpr int first_size = 1;
};

struct CumSum : Op<"cumsum", attr::Axis> {};
struct ArgSort : Op<"argsort", attr::Axis, attr::Descending> {};
struct Sort : Op<"sort", attr::Axis, attr::Descending> {};
struct TopK : Op<"topk", attr::Axis> {
  static constexpr int first_size = 1;
};
}  // namespace op

template <>
struct Rel<op::Scan> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    one_axis(x, attrs.get(axis<-1>));
    return x;
  }
};

template <>
struct Rel<op::CumSum> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    const TensorType result = Rel<op::Scan>::infer(attrs, attrs.has(axis<0>) ? x : Rel<op::Flatten>::infer(attrs, x));
    return result.with_dtype(is_floating(x.dtype) ? x.dtype : DType::int64);
  }
};
template <>
struct Lower<op::CumSum> {
  static constexpr auto apply(auto attrs, auto x) {
    if constexpr (!attrs.has(axis<0>)) {
      return call<op::CumSum>(flatten(x), axis<0>);
    } else if constexpr (is_floating(x.static_type.dtype)) {
      return typed_like(x, call<op::Scan>(widen(x), attrs));
    } else {
      return call<op::Scan>(as_type<index_t>(x), attrs);
    }
  }
};
/// Running sums along an axis, or through the flattened tensor. Integers and `bool` give `int64_t`.
WEFT_FUNCTION(cumsum, op::CumSum);

template <>
struct Rel<op::Rank> {
  static constexpr TensorType infer(auto attrs, TensorType x, Size count) {
    const int along = one_axis(x, attrs.get(axis<-1>));
    require<"asks for more elements than the axis has", ValueError>(count <= x.dim(along));
    return x.with_dim(along, count).with_dtype(DType::int64);
  }
};
template <>
struct Lower<op::Rank> {
  template <class Along, index_t... Axis>
  static constexpr auto front_of(auto all, auto x, Along, auto count, std::integer_sequence<index_t, Axis...>) {
    const std::tuple extents{std::get < Axis == Along{} ? 1 : 0 > (std::tuple{x.dim(Constant<Axis>{}), count})...};
    return reshape(narrow(all, Constant<0>{}, (std::get<Axis>(extents) * ...)), std::get<Axis>(extents)...);
  }

  static constexpr auto apply(auto attrs, auto x, auto count) {
    return front_of(call<op::RankInRoom>(x, count, attrs), x, Constant<axis_in<decltype(attrs), x.rank, -1>>{}, count,
                    std::make_integer_sequence<index_t, x.rank>{});
  }
};

namespace detail {
/// A row-major tensor as (outer, length, inner) around one axis.
struct AroundAxis {
  index_t outer, length, inner;
};
template <TensorLike Operand>
WEFT_INLINE AroundAxis around(const Operand& x, index_t axis) {
  AroundAxis shape{1, 1, 1};
  for (int at = 0; at < Operand::rank; ++at)
    (at < axis ? shape.outer : at == axis ? shape.length : shape.inner) *= x.extent(at);
  return shape;
}

/// The most threads that rank at once; each needs room for twice its candidates.
inline constexpr int most_rankers = 64;
/// How many candidates are held while looking for the first `count` elements of a longer line.
constexpr auto candidates_for(auto count) { return 2 * count + 16; }
}  // namespace detail

template <>
struct Rel<op::RankInRoom> {
  static constexpr TensorType infer(auto attrs, TensorType x, Size count) {
    const int along = one_axis(x, attrs.get(axis<-1>));
    const Size lines = x.with_dim(along, 1).size(), held = x.dim(along).at_most(detail::candidates_for(count));
    return x.leading(0).with_dtype(DType::int64).append(lines * count + lines.at_most(detail::most_rankers) * 2 * held);
  }
};

template <>
struct Rel<op::ArgSort> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    return Rel<op::Scan>::infer(attrs, x).with_dtype(DType::int64);
  }
};
template <>
struct Lower<op::ArgSort> {
  static constexpr auto apply(auto attrs, auto x) {
    return call<op::Rank>(widen(x), x.dim(Constant<axis_in<decltype(attrs), x.rank, -1>>{}), attrs);
  }
};
/// The positions that sort an axis, the last by default. Equal elements keep their order, and NaN is the largest.
WEFT_FUNCTION(argsort, op::ArgSort);

template <>
struct Rel<op::Sort> : Rel<op::Scan> {};
template <>
struct Lower<op::Sort> {
  static constexpr auto apply(auto attrs, auto x) { return call<op::Gather>(x, argsort(x, attrs), attrs); }
};
/// The elements of an axis, the last by default, in the order of `argsort`.
WEFT_FUNCTION(sort, op::Sort);

template <>
struct Rel<op::TopK> : Rel<op::Rank> {};
template <>
struct Lower<op::TopK> {
  static constexpr auto apply(auto attrs, auto x, auto count) {
    return call<op::Rank>(widen(x), count, descending, attrs);
  }
};
/// `topk(x, 5_c)`: a tuple of the largest elements along an axis, the last by default, largest first, and their
/// positions.
template <TensorLike Operand, class Count, class... Attributes>
  requires detail::accepts<op::TopK, Operand&, Count, Attributes...>
constexpr auto topk(Operand&& x, Count count, Attributes... attributes) {
  const auto positions = call<op::TopK>(x, count, attributes...);
  return std::tuple{call<op::Gather>(x, positions, attributes...), positions};
}
template <TensorLike Operand, class Count, class... Attributes,
          class Why = detail::Refusal<op::TopK, Operand&, Count, Attributes...>>
  requires(!detail::accepts<op::TopK, Operand&, Count, Attributes...>)
auto topk(Operand&&, Count, Attributes...) WEFT_REFUSED;

}  // namespace weft
