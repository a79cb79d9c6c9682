// Sums of products in Einstein's notation.
#pragma once

#include <tuple>

#include <weft/ops/contractions.hpp>
#include <weft/ops/einsum/plan.hpp>

namespace weft {
namespace attr {
struct Equation : TextKey<"equation"> {};
}  // namespace attr

namespace op {
struct Einsum : Op<"einsum", attr::Equation, attr::OutType> {};
/// A view of the given rank, of whose axes `axes` names one for each axis of the operand. An axis that is named twice
/// is a diagonal, and one that is not named has extent 1.
struct Rearrange : Walking<"rearrange", attr::Axis> {};
/// Joins each of the named axes to the one before it.
struct MergeAxes : Reshaping<"merge_axes", attr::Axis> {};
}  // namespace op

template <>
struct Rel<op::Rearrange> {
  static constexpr Walk walk(auto attrs, TensorType x, Size rank) {
    const auto targets = attrs.get(axes<>);
    const bool valid = targets.size == x.rank && rank.is_constant() && rank.ref >= 0 && rank.ref <= max_rank;
    require<"needs a constant rank, and a target for each axis">(x, valid);
    Walk result(x.leading(0));
    while (valid && result.type.rank < rank.ref) result.type.append(1);
    for (unsigned named = 0, at = 0; valid && at != static_cast<unsigned>(x.rank); ++at) {
      const int target = result.axes[at].from = result.type.axis(targets.values[at]);
      if (!in_set(named, target)) result.type.extents[target] = x.extents[at];
      require<"the axes of a diagonal differ">(x.dim(at) == result.type.dim(target));
      named |= 1U << target;
    }
    return result;
  }
  static constexpr TensorType infer(auto attrs, TensorType x, Size rank) { return walk(attrs, x, rank).type; }
};

template <>
struct Rel<op::MergeAxes> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    const unsigned joined = axis_set(x, attrs) & ~1U;
    TensorType result = x.leading(0);
    for (int at = 0; at < x.rank; ++at)
      result = in_set(joined, at) ? result.with_dim(-1, result.dim(-1) * x.dim(at)) : result.append(x.dim(at));
    return result;
  }
};

template <>
struct Rel<op::Einsum> {
  static constexpr TensorType infer(auto attrs, TensorType first, std::same_as<TensorType> auto... rest) {
    using namespace detail::summation;
    const TensorType operands[] = {first, rest...};
    const int ranks[] = {first.rank, rest.rank...};
    TensorType result = first.leading(0).with_dtype(out_dtype(attrs, first.dtype));
    for (const TensorType& operand : operands) product_dtype(attrs, first, operand);
    const Equation equation(attrs.get(Attribute<attr::Equation>{}).values, ranks, 1 + sizeof...(rest));
    if (*equation.mistake != '\0') return first.table->require(0, detail::Fault::shape, equation.mistake), result;

    const detail::List<Size> extents(label_count, Size(first.table, 1));
    for (int i = 0; i < equation.operands.size; ++i) {
      const Word labels = equation.operands[i];
      for (int axis = 0; axis < labels.size(); ++axis) {
        const Size own = operands[i].dim(axis);
        Size& known = extents[labels[axis]];
        if (labels.find(labels[axis]) < axis) {
          require<"the axes of a diagonal differ">(own == operands[i].dim(labels.find(labels[axis])));
        } else if (holds(equation.result.set(), labels[axis]) || own.is(1) || known.is(1)) {
          known = broadcast(known, own);
        } else {
          require<"the axes of a summed subscript differ">(own == known);
        }
      }
    }
    for (int axis = 0; axis < equation.result.size(); ++axis) result.append(extents[equation.result[axis]]);
    return result;
  }
};

namespace detail::summation {

template <std::uint64_t Axes, int... At>
Attribute<attr::Axis, Word{Axes}[At]...> unpack(std::integer_sequence<int, At...>);
/// The `axes` that a `Word` lists.
template <std::uint64_t Axes>
using AxesOf = decltype(unpack<Axes>(Upto<Word{Axes}.size()>{}));

/// `Tag` over these axes, if there are any.
template <class Tag, std::uint64_t Axes>
constexpr auto over(auto x) {
  if constexpr (Axes == 0) {
    return x;
  } else {
    return call<Tag>(x, AxesOf<Axes>{});
  }
}

template <std::uint64_t Targets, int Rank>
constexpr auto moved(auto x) {
  constexpr Word targets{Targets};
  if constexpr (targets.size() == Rank && targets.positions(~LabelSet{0}).bits == Targets) {
    return x;
  } else {
    return call<op::Rearrange>(x, Constant<Rank>{}, AxesOf<Targets>{});
  }
}

template <class Sum, std::uint64_t Axes>
constexpr auto summed(auto x) {
  if constexpr (Axes == 0) {
    return x;
  } else {
    return as_type<Sum>(over<op::Sum, Axes>(as_type<Sum>(x)));
  }
}

/// Splits the last axis of `product` into these axes of `factor`, and keeps only the axes `Row` before it.
template <std::uint64_t Columns, int... Row, int... At>
constexpr auto with_columns(auto product, auto factor, std::integer_sequence<int, Row...>,
                            std::integer_sequence<int, At...>) {
  if constexpr (sizeof...(At) == 1 && sizeof...(Row) + 1 == product.rank) {
    return product;
  } else {
    return reshape(product, product.dim(Constant<Row>{})..., factor.dim(Constant<Word{Columns}[At]>{})...);
  }
}

/// Carries out the plan for an equation, given as its attribute, on operands of these types. Sums are of type `Sum`.
template <class Sum, class Text, class... Operands>
struct Evaluation {
  static constexpr int count = sizeof...(Operands);
  static constexpr StaticType types[] = {Operands::static_type...};
  static constexpr Plan<count> plan = Planner<count>(Text::values, types).plan;
  static_assert(plan.fits, "einsum: a product on the way has more than 8 axes");

  static constexpr auto product(auto a, auto b) {
    constexpr DType left = a.static_type.dtype, right = b.static_type.dtype;
    if constexpr (left == right || is_integer(dtype_of<Sum>)) {
      return matmul(a, b, out_type<Sum>);
    } else {
      return matmul(as_type<Sum>(a), as_type<Sum>(b));
    }
  }

  template <int Id>
  static constexpr auto value(const std::tuple<Operands...>& operands) {
    constexpr Step step = plan.steps[Id];
    if constexpr (Id < count) {
      const auto x = over<op::Squeeze, step.ones.bits>(std::get<Id>(operands));
      return summed<Sum, step.summed.bits>(moved<step.diagonal.targets.bits, step.diagonal.rank>(x));
    } else {
      constexpr Factor left = step.left, right = step.right;
      const auto near_a = moved<left.gathered.targets.bits, left.gathered.rank>(value<left.source>(operands));
      const auto near_b = moved<right.gathered.targets.bits, right.gathered.rank>(value<right.source>(operands));
      const auto a = moved<left.placed.targets.bits, left.placed.rank>(over<op::MergeAxes, left.merged.bits>(near_a));
      const auto b =
          moved<right.placed.targets.bits, right.placed.rank>(over<op::MergeAxes, right.merged.bits>(near_b));
      if constexpr (step.matrices) {
        const auto c = product(a, b);
        return with_columns<step.columns.bits>(c, near_b, Upto<c.rank - (step.has_rows ? 1 : 2)>{},
                                               Upto<step.columns.size()>{});
      } else {
        return summed<Sum, step.summed.bits>(as_type<Sum>(a) * as_type<Sum>(b));
      }
    }
  }

  static constexpr auto result(Operands... operands) {
    return moved<plan.last.targets.bits, plan.last.rank>(value<2 * count - 2>({operands...}));
  }
};

}  // namespace detail::summation

template <>
struct Lower<op::Einsum> {
  template <class Attributes, class First, class... Rest>
  static constexpr auto apply(Attributes, First first, Rest... rest) {
    constexpr DType result = out_dtype(Attributes{}, First::static_type.dtype);
    using Sum = element_for<detail::accumulator_dtype(First::static_type.dtype, result)>;
    using Text = decltype(Attributes{}.get(Attribute<attr::Equation>{}));
    return as_type<element_for<result>>(
        detail::summation::Evaluation<Sum, Text, First, Rest...>::result(first, rest...));
  }
};
/// NumPy's `einsum`, on any number of operands: `einsum<"bij,bkj->bik">(a, b)`.
WEFT_FUNCTION_AS(einsum, (op::Einsum), (detail::Text Equation, ), detail::HasTensor<Arguments...>,
                 (Arguments..., TextAttribute<attr::Equation, Equation>),
                 (static_cast<Arguments&&>(arguments)..., TextAttribute<attr::Equation, Equation>{}));

}  // namespace weft
