// The forms of `if`, `while_loop` and `scan`. They look for mistakes first, so that each is reported with its line.
#pragma once

#include <weft/text/own_forms.hpp>

namespace weft::detail::text::form {

template <class A, class B>
constexpr bool can_join() {
  if constexpr (!same_form<A, B>()) {
    return false;
  } else {
    return []<class... Left, class... Right>(Types<Left...>, Types<Right...>) {
      return ((larger(record_type<Left>().rank, 0) == larger(record_type<Right>().rank, 0) &&
               (!TensorLike<Left> || !TensorLike<Right> || record_type<Left>().dtype == record_type<Right>().dtype)) &&
              ...);
    }(LeafTypes<A>{}, LeafTypes<B>{});
  }
}

/// `Given` if it has failed, a new failure if no type holds both it and `Wanted`, and otherwise `None`.
template <class Wanted, class Given>
constexpr auto misfit() {
  if constexpr (Failed<Wanted> || Failed<Given>) {
    return first_failure(Wanted{}, Given{});
  } else if constexpr (!can_join<Wanted, Given>()) {
    return Failure<Mismatch<Wanted, Given>>{};
  } else {
    return None{};
  }
}

template <class Given>
using AsCondition =
    std::conditional_t<Failed<Given> || std::same_as<Given, Var<bool>> || std::same_as<Given, NumberVar<bool>>, Given,
                       Failure<Mismatch<Var<bool>, Given>>>;

template <class T>
concept Closure = requires { T::arity; };

/// A function as a loop calls it: with the members of each tuple, if it has that many parameters.
template <Closure Function, std::size_t Count>
struct Spreading {
  Function function;

  template <class... Arguments>
    requires(sizeof...(Arguments) == Count)
  constexpr auto operator()(const Arguments&... arguments) const {
    if constexpr (Function::arity == (std::tuple_size_v<decltype(spread(arguments))> + ...)) {
      return std::apply(function, std::tuple_cat(spread(arguments)...));
    } else if constexpr (Function::arity == sizeof...(Arguments)) {
      return function(arguments...);
    } else {
      return Refused<"the function's parameters do not match the loop's values">{};
    }
  }
};

struct Branch {
  static constexpr auto apply(Module& unit, const auto& condition, Closure auto then, Closure auto otherwise) {
    using Test = AsCondition<decltype(settle(unit, condition))>;
    using Arms = decltype(misfit<decltype(then()), decltype(otherwise())>());
    if constexpr (Failed<Test> || Failed<Arms>) {
      return first_failure(Test{}, Arms{});
    } else {
      return trace_branch(unit, settle(unit, condition), then, otherwise);
    }
  }
};

/// The widest state that `next` leads to, or the first failure on the way.
template <class State, class Next>
constexpr auto widest(const Next& next) {
  using Problem = decltype(misfit<State, decltype(next(State{}))>());
  if constexpr (Failed<Problem>) {
    return Problem{};
  } else if constexpr (std::same_as<Joined<State, decltype(next(State{}))>, State>) {
    return State{};
  } else {
    return widest<Joined<State, decltype(next(State{}))>>(next);
  }
}

template <class Value>
using Settled = decltype(settle(std::declval<Module&>(), Value{}));

struct WhileLoop {
  template <Closure Test, Closure Step, class Initial>
    requires is_data<Initial>
  static constexpr auto apply(auto site, Test test, Step step, Initial initial) {
    using State = decltype(widest<Joined<Settled<Initial>, Settled<Initial>>>(Spreading<Step, 1>{step}));
    if constexpr (Failed<State>) {
      return State{};
    } else if constexpr (Failed<AsCondition<decltype(Spreading<Test, 1>{test}(State{}))>>) {
      return AsCondition<decltype(Spreading<Test, 1>{test}(State{}))>{};
    } else {
      return trace_loop(site.unit, Spreading<Test, 1>{test}, Spreading<Step, 1>{step}, settle(site.unit, initial));
    }
  }
};

template <class Value>
inline constexpr bool are_sequences = []<class... Leaves>(Types<Leaves...>) {
  return sizeof...(Leaves) > 0 && ((TensorLike<Leaves> && record_type<Leaves>().rank > 0) && ...);
}(LeafKinds<Value>{});

/// The state that a scan's step leaves, for its type.
template <class Step, class Item>
struct StateAfter {
  template <class State>
  constexpr auto operator()(const State&) const {
    using Both = decltype(std::declval<Step>()(State{}, Item{}));
    if constexpr (Failed<Both>) {
      return Both{};
    } else if constexpr (std::tuple_size_v<decltype(spread(Both{}))> != 2) {
      return Refused<"scan: the step must return a tuple of the state and an output">{};
    } else {
      return std::tuple_element_t<0, Both>{};
    }
  }
};

struct Scan {
  template <Closure Step, class Initial, class Sequences>
    requires is_data<Initial> && are_sequences<Sequences>
  static constexpr auto apply(auto site, Step step, Initial initial, Sequences sequences) {
    using Next = StateAfter<Spreading<Step, 2>, decltype(map_leaves(ItemOf{}, sequences))>;
    using State = decltype(widest<Joined<Settled<Initial>, Settled<Initial>>>(Next{}));
    if constexpr (Failed<State>) {
      return State{};
    } else {
      return trace_scan(site.unit, Spreading<Step, 2>{step}, settle(site.unit, initial), sequences);
    }
  }
};

}  // namespace weft::detail::text::form
