// The typed steps of a backward program, and the module that is made with them.
#pragma once

#include <weft/grad/backward.hpp>
#include <weft/grad/opening.hpp>
#include <weft/grad/ops.hpp>
#include <weft/passes/liveness.hpp>
#include <weft/passes/matching.hpp>

namespace weft::detail {

template <class Value>
struct GradientOf;
template <class T, Dim... D>
struct GradientOf<Var<T, D...>> {
  using type = Var<GradientElement<T>, D...>;
};
template <class Value>
using GradientVar = typename GradientOf<Value>::type;

/// The axes along which operand `which` may have been stretched to the shape of `gradient`.
constexpr unsigned stretched_axes(const StaticType& gradient, const StaticType* operands, int count, int which) {
  const StaticType& own = operands[which];
  unsigned set = 0;
  for (int back = 1; back <= own.rank && back <= gradient.rank; ++back) {
    const Dim& dim = own.dims[own.rank - back];
    bool stretched = dim == Dim(1) && !(gradient.dims[gradient.rank - back] == Dim(1));
    for (int i = 0; dim.is_dyn() && i < count; ++i)
      stretched |= i != which && operands[i].rank >= back && !(operands[i].dims[operands[i].rank - back] == Dim(1));
    if (stretched) set |= 1U << (own.rank - back);
  }
  return set;
}

template <class Source>
struct Differentiated;

/// The rule of an op that has a `Kernel` and a `Lower` but no `Grad`: the `Lower` is differentiated apart.
template <class Tag>
struct ThroughLower : ExactGrad {
  template <class Which>
  struct Problem {
    constexpr auto operator()(auto seed, auto attrs, auto... operands) const {
      return std::tuple{Lower<Tag>::apply(attrs, operands...), seed,
                        std::get<Which::dim.constant>(std::tuple{operands...})};
    }
  };
  template <class Which, class... Traced>
  using Source = Differentiated<Opened<TraceOf<Problem<Which>, Traced...>, 1, 0, 1>>;

  template <class Which, class Attributes, class Seed, class... Operands>
    requires(is_floating(Seen<std::tuple_element_t<Which::dim.constant, std::tuple<Operands...>>>::type.dtype) &&
             Source<Which, Seed, Attributes, Operands...>::ok)
  static constexpr auto apply(Which, Attributes attrs, Seed seed, Seed, Operands... operands) {
    List<int> ids, results;
    push_ids(ids, std::tuple{seed, attrs, operands...});
    splice(Built<Source<Which, Seed, Attributes, Operands...>>::listing, *seed.unit, ids, results);
    return restore<std::tuple_element_t<Which::dim.constant, std::tuple<Operands...>>>(*seed.unit, results.items);
  }
};

template <class Rule>
concept IsExact = requires { typename Rule::exact; };
template <class Rule, class... Arguments>
concept Applies = requires(Arguments... arguments) { Rule::apply(arguments...); };

template <class Valid, int Which, class Positions>
struct Pull;
template <class Tag, class Attributes, class... Operands, int Which, std::size_t... Position>
struct Pull<Signature<Tag, Attributes, Operands...>, Which, std::index_sequence<Position...>> {
  using Rule = std::conditional_t<Defined<Grad<Tag>>, Grad<Tag>, ThroughLower<Tag>>;
  using Result = typename ResultOf<Signature<Tag, Attributes, Operands...>>::type::template rebind<Var>;
  static constexpr bool exists = Which < static_cast<int>(sizeof...(Operands)) &&
                                 Applies<Rule, Constant<Which>, Attributes, GradientVar<Result>, Result, Operands...>;
  static constexpr StaticType types[] = {Seen<Operands>::type...};

  template <class Gradient, class Operand>
  static constexpr auto summed(const Gradient& gradient, const Operand& operand) {
    constexpr unsigned set =
        IsExact<Rule> ? 0 : stretched_axes(Gradient::static_type, types, sizeof...(Operands), Which);
    if constexpr (set == 0 && Gradient::rank <= Operand::rank) {
      return gradient;
    } else {
      return [&]<index_t... At>(Indices<At...>) {
        return sum_to(gradient, either<in_set(set, At)>(operand, gradient).dim(Constant<At - Operand::rank>{})...);
      }(indices_below<Operand::rank>);
    }
  }

  static constexpr int run(Module& unit, const int* ids) {
    using Operand = std::tuple_element_t<Which, std::tuple<Operands...>>;
    const auto operand = restore<Operand>(unit, ids + 2 + Which);
    const auto gradient =
        trace(unit, Rule::apply(Constant<Which>{}, restore<Attributes>(unit, ids + 2 + sizeof...(Operands)),
                                restore<GradientVar<Result>>(unit, ids), restore<Result>(unit, ids + 1),
                                restore<Operands>(unit, ids + 2 + Position)...));
    return renamed_like(operand, as_type<GradientElement<typename Operand::element_type>>(summed(gradient, operand)))
        .id;
  }
};

template <const Descriptor* Op, int Which>
using PullOf = Pull<std::remove_pointer_t<decltype(signature_at(Address<Op>{}))>, Which,
                    std::make_index_sequence<static_cast<std::size_t>(Op->operand_count)>>;
template <class Source, int Id>
inline constexpr const Descriptor* op_at = record_at<Source, Id>.op;

template <class Value>
constexpr int add_gradients(Module& unit, const int* ids) {
  return (restore<GradientVar<Value>>(unit, ids) + restore<GradientVar<Value>>(unit, ids + 1)).id;
}
template <class Value>
constexpr int add_zeros(Module& unit, const int* ids) {
  return zeros_as<typename Value::element_type>(restore<Value>(unit, ids)).id;
}
template <class To, class From>
constexpr int add_renaming(Module& unit, const int* ids) {
  return renamed_like(To{}, restore<From>(unit, ids)).id;
}
template <class Stack>
constexpr int add_stack(Module& unit, const int* ids) {
  return unit.add(RecordKind::output, Stack::static_type, ids[1], ids, 1);
}
template <class Sequence>
constexpr int add_reversal(Module& unit, const int* ids) {
  return flip(restore<Sequence>(unit, ids), axis<0>).id;
}

/// The source of a module that answers the question of `Source`, which is `Opened`.
template <class Source>
struct Differentiated {
  using Does = GradientStep::Does;
  static constexpr int room = 2 * MadeFrom<Source>::room;

  struct Lister {
    using Item = GradientStep;
    static constexpr int room = 256;
    static constexpr void fill(List<Item>& list) {
      Module out;
      List<int> results;
      const Backward<> dry(Built<Source>::listing, Source::question, out, results, true, nullptr);
      for (const GradientStep& step : dry.steps) list.push(step);
    }
  };
  static constexpr const auto& steps = list_from<Lister>;
  using Each = std::make_integer_sequence<int, steps.size>;

  template <int At>
  static constexpr bool exists() {
    if constexpr (steps.items[At].does == Does::pull) {
      return PullOf<op_at<Source, steps.items[At].record>, steps.items[At].other>::exists;
    } else {
      return steps.items[At].does != Does::refuse;
    }
  }
  template <int... At>
  static constexpr int first_missing(std::integer_sequence<int, At...>) {
    return static_cast<int>(first_true({!exists<At>()..., true}));
  }
  static constexpr bool ok = first_missing(Each{}) == steps.size;

  static constexpr Message explain() {
    Message why;
    if (ok) return why;
    const GradientStep& step = steps.items[first_missing(Each{})];
    const Record& record = Built<Source>::listing.records[step.record];
    why << "grad: no gradient for ";
    if (step.does == Does::pull) return why << "operand " << step.other << " of " << record.op->name;
    if (record.kind == RecordKind::call) return why << record.op->name;
    if (record.kind == RecordKind::packed) return why << "call_packed";
    if (record.kind == RecordKind::loop) return why << "while_loop: use scan";
    return why << "integers in " << (record.kind == RecordKind::scan ? "scan" : "if_else");
  }

  template <int At>
  static constexpr GradientCode code_of() {
    constexpr GradientStep step = steps.items[At];
    using Value = TracedAt<Source, step.record>;
    if constexpr (step.does == Does::pull) {
      return PullOf<op_at<Source, step.record>, step.other>::run;
    } else if constexpr (step.does == Does::add) {
      return add_gradients<Value>;
    } else if constexpr (step.does == Does::zeros) {
      return add_zeros<Value>;
    } else if constexpr (step.does == Does::rename) {
      return add_renaming<Value, TracedAt<Source, step.other>>;
    } else if constexpr (step.other < 0) {
      return add_reversal<Value>;
    } else {
      using Item = std::conditional_t<TensorLike<Value>, Value, Var<index_t>>;
      using Stack = decltype(StackOf<Types<TracedAt<Source, step.other>>>{}(Item{}));
      return step.does == Does::stack ? add_stack<Stack> : add_reversal<Stack>;
    }
  }
  template <int... At>
  static constexpr void write(Module& draft, List<int>& results, std::integer_sequence<int, At...>) {
    constexpr GradientCode code[] = {code_of<At>()..., nullptr};
    draft.origin = repeat;
    const Backward<> backward(Built<Source>::listing, Source::question, draft, results, false, code);
  }
  static constexpr void repeat(Module& draft) {
    List<int> results;
    write(draft, results, Each{});
  }
  static constexpr void build(Module& out, List<int>& results) {
    Module draft;
    List<int> all;
    write(draft, all, Each{});
    copy_needed(listing_of(draft, all), {draft.records.size, false}, out, results);
  }
};

}  // namespace weft::detail
