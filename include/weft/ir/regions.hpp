// Records branches and loops. Their bodies are regions of the module, and may use any value from around them.
#pragma once

#include <weft/ir/fn.hpp>

namespace weft::detail {

template <class A, class B, std::size_t Axis>
inline constexpr Dim shared_dim = A::dims[Axis] == B::dims[Axis] ? A::dims[Axis] : dyn;

template <class A, class B, std::size_t... Axis>
constexpr auto join_tensors(std::index_sequence<Axis...>) {
  return Var<typename A::element_type, shared_dim<A, B, Axis>...>{};
}

/// The type that can hold either of two values: what their dimensions share, and a tensor rather than a number.
struct Join {
  template <class A, class B>
  constexpr auto operator()(const A&, const B&) const {
    if constexpr (TensorLike<A> && TensorLike<B>) {
      static_assert(std::same_as<typename A::element_type, typename B::element_type>,
                    "the arms of a branch, or a loop's state before and after, differ in element type");
      static_assert(A::rank == B::rank, "the arms of a branch, or a loop's state before and after, differ in rank");
      return join_tensors<A, B>(std::make_index_sequence<smaller(A::rank, B::rank)>{});
    } else if constexpr (TensorLike<B> || (WeakNumber<B> && TypedExtent<A>)) {
      return (*this)(B{}, A{});
    } else if constexpr (TensorLike<A>) {
      static_assert(A::rank == 0, "the arms of a branch, or a loop's state before and after, differ in rank");
      static_assert(NumberFor<OwnType<B>, typename A::element_type>, "a floating number meets an integer tensor");
      return A{};
    } else if constexpr (WeakNumber<A>) {
      return std::conditional_t<(dtype_of<OwnType<A>> < dtype_of<OwnType<B>>) && WeakNumber<B>, B, A>{};
    } else {
      return SizeVar<dyn>{};
    }
  }
};

template <class A, class B>
constexpr auto joined() {
  static_assert(same_form<A, B>(), "the arms of a branch, or a loop's state before and after, differ in their members");
  return map_leaves(Join{}, A{}, B{});
}
template <class A, class B>
using Joined = decltype(joined<A, B>());

/// Traces a value as an argument would be, so that integers stay sizes.
template <class Value>
constexpr auto trace_value(Module& unit, const Value& value) {
  return trace(unit, hold_argument(value));
}

/// Appends the records of `value`, with its numbers converted to fit `Wanted`, a join of its type.
template <class Wanted, class Value>
constexpr void push_as(Module& unit, List<int>& ids, const Value& value) {
  const auto convert = [&]<class To, class From>(const To&, const From& from) {
    int id = id_of(unit, from);
    if constexpr (!TensorLike<From> && !TypedExtent<To> && !std::same_as<To, From>)
      id = unit.add(RecordKind::number, record_type<To>(), 0, &id, 1);
    return ids.push(id);
  };
  map_leaves(convert, Wanted{}, value);
}
template <class Wanted, class Value>
constexpr int close_as(Module& unit, int open, const Value& value) {
  List<int> ids;
  push_as<Wanted>(unit, ids, trace_value(unit, value));
  return unit.close(open, ids.items, ids.size);
}

template <class Value>
constexpr int condition_id(Module& unit, const Value& value) {
  static_assert(std::same_as<OwnType<Value>, bool> && record_type<TracedArgument<Value>>().rank == 0,
                "a condition must be a bool scalar; use any or all");
  return trace_value(unit, value).id;
}

template <class Function>
struct BodyOf {
  using type = Function;
};
template <class Body>
struct BodyOf<Fn<Body>> : BodyOf<Body> {};

template <class Function, class State, class... More>
inline constexpr bool takes_members = false;
template <class Function, class First, class Second, class... Rest, class... More>
inline constexpr bool takes_members<Function, std::tuple<First, Second, Rest...>, More...> =
    std::is_invocable_v<const typename BodyOf<Function>::type&, First, Second, Rest..., More...>;

/// `f(state, more...)`, or with the members of a tuple in its place if `f` takes that many.
template <class Function, class State, class... More>
constexpr auto with_state(const Function& f, const State& state, const More&... more) {
  if constexpr (takes_members<Function, State, More...>) {
    return std::apply([&](const auto&... members) { return f(members..., more...); }, state);
  } else {
    return f(state, more...);
  }
}

/// The type of a loop's state: `State`, widened until `next(state)` fits it.
template <class State, class Next>
constexpr auto settled(const Next& next) {
  using Wider = Joined<State, TracedArgument<decltype(next(State{}))>>;
  if constexpr (std::same_as<Wider, State>) {
    return State{};
  } else {
    return settled<Wider>(next);
  }
}

template <class Condition, class Then, class Else, class... Arguments>
constexpr auto trace_branch(Module& unit, const Condition& condition, const Then& then, const Else& otherwise,
                            const Arguments&... arguments) {
  using Result =
      Joined<TracedArgument<decltype(then(arguments...))>, TracedArgument<decltype(otherwise(arguments...))>>;
  int ids[3] = {condition_id(unit, condition), unit.open(RecordKind::region)};
  ids[1] = close_as<Result>(unit, ids[1], then(arguments...));
  ids[2] = unit.open(RecordKind::region);
  ids[2] = close_as<Result>(unit, ids[2], otherwise(arguments...));
  return fresh<Result>(unit, RecordKind::output, unit.add(RecordKind::branch, no_type, 0, ids, 3));
}

template <class Test, class Step, class Initial>
constexpr auto trace_loop(Module& unit, const Test& test, const Step& step, const Initial& initial) {
  const auto next = [&](const auto& state) { return with_state(step, state); };
  using State = decltype(settled<Joined<Initial, Initial>>(next));
  List<int> ids(2, 0);
  push_as<State>(unit, ids, initial);
  const int tests = unit.open(RecordKind::region);
  const int goes_on = condition_id(unit, with_state(test, fresh<State>(unit, RecordKind::parameter)));
  ids[0] = unit.close(tests, &goes_on, 1);
  const int steps = unit.open(RecordKind::region);
  ids[1] = close_as<State>(unit, steps, next(fresh<State>(unit, RecordKind::parameter)));
  return fresh<State>(unit, RecordKind::output, unit.add(RecordKind::loop, no_type, 0, ids.items, ids.size));
}

template <class Sequence, std::size_t Axis>
inline constexpr Dim item_dim = Sequence::dims[Axis + 1];

struct ItemOf {
  template <class Sequence, std::size_t... Axis>
  static constexpr auto without_first(std::index_sequence<Axis...>) {
    return Var<typename Sequence::element_type, item_dim<Sequence, Axis>...>{};
  }
  template <class Sequence>
  constexpr auto operator()(const Sequence&) const {
    static_assert(record_type<Sequence>().rank > 0, "scan: a sequence needs at least one axis");
    return without_first<Sequence>(std::make_index_sequence<Sequence::rank - 1>{});
  }
};

template <class First, class... Rest>
inline constexpr Dim length_dim = First::dims[0];

template <class Kinds>
struct StackOf;
template <class... Sequences>
struct StackOf<Types<Sequences...>> {
  static_assert(sizeof...(Sequences) > 0, "scan: needs at least one sequence");
  template <class T, Dim... D>
  constexpr auto operator()(const Var<T, D...>&) const {
    return Var<T, length_dim<Sequences...>,
               spelled_dim<D.constant, D.divisor, D.term0, D.term1, D.term2, D.name0, D.name1, D.name2, D.name3>...>{};
  }
};

template <class Step, class Initial, class Sequences>
using StepResult =
    decltype(with_state(std::declval<const Step&>(), Joined<Initial, Initial>{}, map_leaves(ItemOf{}, Sequences{})));
template <class Returned>
concept Pair = is_tuple<Returned> && member_count<Returned> == 2;

template <class Step, class Initial, class Sequences>
constexpr auto trace_scan(Module& unit, const Step& step, const Initial& initial, const Sequences& sequences) {
  using Item = decltype(map_leaves(ItemOf{}, sequences));
  const auto next = [&](const auto& state) { return std::get<0>(with_state(step, state, Item{})); };
  using State = decltype(settled<Joined<Initial, Initial>>(next));
  List<int> ids(1, 0), results;
  push_as<State>(unit, ids, initial);
  const int carried = ids.size - 1;
  push_ids(ids, sequences);
  const int open = unit.open(RecordKind::region);
  const auto parameters = fresh<std::tuple<State, Item>>(unit, RecordKind::parameter);
  const auto both = with_state(step, std::get<0>(parameters), std::get<1>(parameters));
  push_as<State>(unit, results, trace_value(unit, std::get<0>(both)));
  const auto output = trace_returned(unit, std::get<1>(both));
  push_ids(results, output);
  ids[0] = unit.close(open, results.items, results.size);
  using Stacked = decltype(map_leaves(StackOf<LeafKinds<Sequences>>{}, output));
  return fresh<std::tuple<State, Stacked>>(unit, RecordKind::output,
                                           unit.add(RecordKind::scan, no_type, carried, ids.items, ids.size));
}

}  // namespace weft::detail
