// Sharing, branches and loops. Inside a `fn` their functions may capture; outside they are expressions, like any call.
#pragma once

#include <weft/ir/regions.hpp>
#include <weft/ops/integers.hpp>
#include <weft/ops/reshape.hpp>

namespace weft {
namespace detail::inline WEFT_ISA {

template <class... Values>
concept InsideFn = Composite<decltype(hold_argument(std::declval<Values>()))...>::traced;

template <class Step, class State, class Sequences>
concept GivesPair =
    Pair<StepResult<Step, TracedArgument<std::remove_cvref_t<State>>, TracedArgument<std::remove_cvref_t<Sequences>>>>;

/// A condition on constant dimensions is a plain `bool`, even inside a `fn`.
template <class Condition, class Then, class Else, class... Arguments>
concept CanBranch =
    InsideFn<Condition, Arguments...> || (Stateless<Then> && Stateless<Else>) ||
    (std::same_as<std::remove_cvref_t<Condition>, bool> && InsideFn<std::invoke_result_t<Then, Arguments&...>> &&
     InsideFn<std::invoke_result_t<Else, Arguments&...>>);

/// `value` in the type that it shares with an `Other`.
template <class Other, class Value>
constexpr auto as_joined(Module& unit, const Value& value) {
  const auto convert = [&]<class To, class From>(const To& wanted, const From& given) {
    if constexpr (TensorLike<From> && !std::same_as<To, From>) {
      return renamed_like(wanted, given);
    } else {
      List<int> ids;
      push_as<To>(unit, ids, given);
      return handle_to<To>(unit, ids[0]);
    }
  };
  return map_leaves(convert, Joined<TracedArgument<Value>, Other>{}, trace_value(unit, value));
}

/// Stands for the value of a `let` in the expression that `Use` built.
template <class Use, class Type>
struct LetValue : Type {
  template <AxisOf<Type::rank> Axis>
    requires(dim_at<Type, Axis::dim.constant>.is_constant())
  constexpr auto dim(Axis) const {
    return StaticExtent<dim_at<Type, Axis::dim.constant>>{};
  }
};

/// Marks the value, which is traced just before the expression that uses it.
template <class Use>
struct LetBinding {
  constexpr auto operator()(auto value) const {
    value.unit->bindings.push({&type_tag<Use>, value.id});
    return value;
  }
};
struct LetResult {
  constexpr auto operator()(auto, auto result) const { return result; }
};

/// Gives a body its module, which no argument of its own may hold.
struct ModuleOf {};

struct Branching {
  constexpr auto operator()(Module* unit, auto condition, auto then, auto otherwise, auto... arguments) const {
    return trace_branch(*unit, condition, then, otherwise, arguments...);
  }
};
struct Looping {
  constexpr auto operator()(Module* unit, auto test, auto step, auto state) const {
    return trace_loop(*unit, test, step, state);
  }
};
struct Scanning {
  constexpr auto operator()(Module* unit, auto step, auto state, auto sequences) const {
    return trace_scan(*unit, step, state, sequences);
  }
};

template <std::size_t From, class Block, class Layers, class Value>
constexpr auto fold_from(const Block& block, const Layers& layers, Value value) {
  if constexpr (From == member_count<Layers>) {
    return value;
  } else if constexpr (Array<Layers> && std::same_as<decltype(block(std::get<0>(members_of(layers)), value)), Value>) {
    for (std::size_t at = From; at < layers.size(); ++at) value = block(layers[at], value);
    return value;
  } else {
    return fold_from<From + 1>(block, layers, block(std::get<From>(members_of(layers)), value));
  }
}
struct FoldingLayers {
  template <class Block>
  constexpr auto operator()(Block block, auto layers, auto value) const {
    if constexpr (Stateless<Block>) {
      return fold_from<0>(Fn<typename BodyOf<Block>::type>{}, layers, value);
    } else {
      return fold_from<0>(block, layers, value);
    }
  }
};

}  // namespace detail::inline WEFT_ISA

template <class Use, class Type>
struct detail::Tracing<detail::LetValue<Use, Type>> {
  using type = typename Type::template rebind<Var>;
  static constexpr bool traced = false;
  static constexpr type input(Module& unit) {
    int at = unit.bindings.size - 1;
    while (!same_address<const void*>(unit.bindings[at].key, &type_tag<Use>)) --at;
    return handle_to<type>(unit, unit.bindings[at].record);
  }
  static constexpr type literal(Module& unit, LetValue<Use, Type>) { return input(unit); }
};

template <>
struct detail::Tracing<detail::ModuleOf> {
  using type = Module*;
  static constexpr bool traced = false;
  static constexpr type input(Module& unit) { return &unit; }
  static constexpr type literal(Module& unit, ModuleOf) { return &unit; }
};

inline namespace WEFT_ISA {

/// `use(value)`, in which `value` is computed once however often it is used.
template <class Value, class Use>
constexpr auto let(Value&& value, Use use) {
  using namespace detail;
  if constexpr (Stateless<Use>) {
    return apply_body<Use>(hold_argument(static_cast<Value&&>(value)));
  } else if constexpr (InsideFn<Value> || !TensorLike<Value>) {
    return use(value);
  } else {
    auto result = hold_argument(use(LetValue<Use, typename std::remove_cvref_t<Value>::shaped_type>{}));
    return apply_body<LetResult>(apply_body<LetBinding<Use>>(hold_argument(static_cast<Value&&>(value))),
                                 std::move(result));
  }
}

/// `then(arguments...)` if the `bool` scalar `condition` holds, else `otherwise(arguments...)`. Only that arm runs.
/// A dimension on which the arms differ is `dyn`.
template <class Condition, class Then, class Else, class... Arguments>
  requires detail::CanBranch<Condition, Then, Else, Arguments...>
constexpr auto if_else(Condition&& condition, Then then, Else otherwise, Arguments&&... arguments) {
  using namespace detail;
  if constexpr (InsideFn<Condition, Arguments...>) {
    Module& unit = module_in(condition, arguments...);
    return trace_branch(unit, condition, then, otherwise, trace_value(unit, arguments)...);
  } else if constexpr (!Stateless<Then> || !Stateless<Else>) {
    // The arm that runs shows which module this is.
    const auto widened = [](const auto& value, auto other) {
      return as_joined<TracedArgument<typename decltype(other)::type>>(module_in(value), value);
    };
    if (condition) return widened(then(arguments...), std::type_identity<decltype(otherwise(arguments...))>{});
    return widened(otherwise(arguments...), std::type_identity<decltype(then(arguments...))>{});
  } else {
    return apply_body<Branching>(ModuleOf{}, hold_argument(condition), then, otherwise, hold_argument(arguments)...);
  }
}
template <class Condition, class Then, class Else, class... Arguments, class Why = detail::Captures>
  requires(!detail::CanBranch<Condition, Then, Else, Arguments...>)
auto if_else(Condition&&, Then, Else, Arguments&&...) WEFT_REFUSED;

/// `while (test(state)) state = step(state);`, and then `state`: a tensor, a number, or a tuple or struct of them. A
/// dimension that `step` changes is `dyn`. If the functions capture, `state` must hold a value of the enclosing `fn`.
template <class Test, class Step, class State>
  requires detail::InsideFn<State> || (detail::Stateless<Test> && detail::Stateless<Step>)
constexpr auto while_loop(Test test, Step step, State&& state) {
  using namespace detail;
  if constexpr (InsideFn<State>) {
    Module& unit = module_in(state);
    return trace_loop(unit, test, step, trace_value(unit, state));
  } else {
    return apply_body<Looping>(ModuleOf{}, test, step, hold_argument(state));
  }
}
template <class Test, class Step, class State, class Why = detail::Captures>
  requires(!detail::InsideFn<State> && !(detail::Stateless<Test> && detail::Stateless<Step>))
auto while_loop(Test, Step, State&&) WEFT_REFUSED;

/// For each `x` along the first axis of `sequences`, `std::tuple{state, y} = step(state, x)`. Gives a tuple of the last
/// state and every `y`, stacked. Each of the three may be a tuple or a struct.
template <class Step, class State, class Sequences>
  requires(detail::InsideFn<State, Sequences> || detail::Stateless<Step>) && detail::GivesPair<Step, State, Sequences>
constexpr auto scan(Step step, State&& state, Sequences&& sequences) {
  using namespace detail;
  if constexpr (InsideFn<State, Sequences>) {
    Module& unit = module_in(state, sequences);
    const auto initial = trace_value(unit, state);
    return trace_scan(unit, step, initial, trace_value(unit, sequences));
  } else {
    return apply_body<Scanning>(ModuleOf{}, step, hold_argument(state), hold_argument(sequences));
  }
}
template <class Step, class State, class Sequences, class Why = detail::Captures>
  requires(!detail::InsideFn<State, Sequences> && !detail::Stateless<Step>)
auto scan(Step, State&&, Sequences&&) WEFT_REFUSED;
template <class Step, class State, class Sequences,
          class Why = Because<"scan: the step must return a tuple", "of the state and an output">>
  requires(detail::InsideFn<State, Sequences> || detail::Stateless<Step>) &&
          (!detail::GivesPair<Step, State, Sequences>)
auto scan(Step, State&&, Sequences&&) WEFT_REFUSED;

/// `for (auto layer : layers) value = block(layer, value);`, for an array or a tuple. `block` is traced and compiled
/// once for each signature.
template <class Block, detail::Tree Layers, class Value>
  requires detail::InsideFn<Layers, Value> || detail::Stateless<Block>
constexpr auto fold(Block block, Layers&& layers, Value&& value) {
  using namespace detail;
  if constexpr (InsideFn<Layers, Value>) {
    return FoldingLayers{}(block, layers, trace_value(module_in(layers, value), value));
  } else {
    return apply_body<FoldingLayers>(block, hold_argument(layers), hold_argument(value));
  }
}
template <class Block, detail::Tree Layers, class Value, class Why = detail::Captures>
  requires(!detail::InsideFn<Layers, Value> && !detail::Stateless<Block>)
auto fold(Block, Layers&&, Value&&) WEFT_REFUSED;

}  // namespace WEFT_ISA
}  // namespace weft
