// Reverse-mode gradients: `grad`, `value_and_grad` and `vjp`.
#pragma once

#include <weft/grad/rules/convolutions.hpp>
#include <weft/grad/rules/linalg.hpp>
#include <weft/grad/rules/lookups.hpp>
#include <weft/grad/rules/pointwise.hpp>
#include <weft/grad/rules/pools.hpp>
#include <weft/grad/rules/products.hpp>
#include <weft/grad/rules/reductions.hpp>
#include <weft/grad/rules/views.hpp>
#include <weft/grad/steps.hpp>
#include <weft/passes/observe.hpp>

namespace weft {

/// The type of `has_aux`.
struct HasAux {};
/// Says that the function returns a tuple of the scalar to differentiate and of anything else, which is passed on.
inline constexpr HasAux has_aux{};

namespace detail {

template <class Traced>
inline constexpr int leaf_count = LeafTypes<Traced>::count;

template <class Kinds>
inline constexpr bool has_floating = false;
template <class... Leaves>
inline constexpr bool has_floating<Types<Leaves...>> =
    ((is_floating(record_type<Leaves>().dtype) && record_type<Leaves>().rank >= 0) || ...);

template <class T>
concept FloatingScalar = TensorLike<T> && T::rank == 0 && is_floating(T::static_type.dtype);

/// One argument, or a tuple of several.
template <int... Which, class... Arguments>
constexpr auto picked(const Arguments&... arguments) {
  const std::tuple<Arguments...> all{arguments...};
  if constexpr (sizeof...(Which) == 1) {
    return std::get<Which...>(all);
  } else {
    return std::make_tuple(std::get<Which>(all)...);
  }
}

/// Whether a body takes this many arguments. One that knows its parameters would not say so without an error.
template <class Body, class... Traced>
constexpr bool takes_arguments() {
  if constexpr (TypedFunction<Fn<Body>>) {
    return Body::parameters::count == sizeof...(Traced);
  } else {
    return std::is_invocable_v<Body, Traced...>;
  }
}

// A problem is a body that returns what a `Question` lists, as a tuple of five. It also has `mistake`, which checks
// the arguments, and `Answer`, which arranges the kept results and the gradients.

/// The problem of `grad` and `value_and_grad`.
template <class Body, bool KeepsValue, bool Aux, int... Which>
struct ScalarProblem {
  template <class... Traced>
  static constexpr bool takes = takes_arguments<Body, Traced...>();

  template <class... Traced>
  static constexpr const char* mistake() {
    using Value = Returns<Body, Traced...>;
    if constexpr (((Which < 0 || Which >= static_cast<int>(sizeof...(Traced))) || ...)) {
      return "grad: the function has no such argument";
    } else if constexpr (!(has_floating<LeafKinds<decltype(picked<Which>(Traced{}...))>> && ...)) {
      return "grad: the argument is not floating";
    } else if constexpr (!Aux) {
      return FloatingScalar<Value> ? "" : "grad: the result is not a floating scalar: use sum, has_aux or vjp";
    } else if constexpr (Pair<Value>) {
      return FloatingScalar<MemberType<Value, 0>> ? "" : "grad: the first result is not a floating scalar";
    } else {
      return "grad: has_aux needs a tuple of two results";
    }
  }

  constexpr auto operator()(const auto&... arguments) const {
    const auto value = Fn<Body>{}(arguments...);
    const auto pose = [&](const auto& scalar, const auto& trailing) {
      const auto one = trace(*scalar.unit, hold_number<std::remove_cvref_t<decltype(scalar)>::static_type.dtype>(1));
      return std::tuple{scalar, one, either<KeepsValue>(value, std::tuple{}), picked<Which...>(arguments...), trailing};
    };
    if constexpr (Aux) {
      return pose(std::get<0>(value), either<KeepsValue>(std::tuple{}, std::get<1>(value)));
    } else {
      return pose(value, std::tuple{});
    }
  }

  template <class Leading, class Gradients, class Trailing>
  using Answer = std::conditional_t<KeepsValue, std::tuple<Leading, Gradients>,
                                    std::conditional_t<Aux, std::tuple<Gradients, Trailing>, Gradients>>;
};

/// A seed in the type and the shape of its result.
template <class Result, class Seed>
constexpr auto fitted_seed(const Result& result, const Seed& seed) {
  using T = typename Result::element_type;
  if constexpr (!is_floating(dtype_of<T>)) {
    return result;
  } else if constexpr (TensorLike<Seed>) {
    return call_with_shape<op::BroadcastTo>(seed, result);
  } else {
    return fitted_seed(result, trace(*result.unit, hold_number<dtype_of<T>>(seed)));
  }
}

template <class Results, class Seeds>
inline constexpr bool seeds_fit = false;
template <class... Results, class... Seeds>
  requires(sizeof...(Results) == sizeof...(Seeds))
inline constexpr bool seeds_fit<Types<Results...>, Types<Seeds...>> =
    ((!is_floating(Results::static_type.dtype) || !TensorLike<Seeds> ||
      std::same_as<OwnType<Results>, OwnType<Seeds>>) &&
     ...);

/// The problem of `vjp`.
template <class Body, int... Which>
struct SeededProblem {
  template <class All, class Positions>
  struct Split;
  template <class... Traced, std::size_t... At>
  struct Split<std::tuple<Traced...>, std::index_sequence<At...>> {
    using All = std::tuple<Traced...>;
    static constexpr std::size_t count = sizeof...(At);
    static constexpr bool fits =
        count == sizeof...(Traced) || takes_arguments<Body, std::tuple_element_t<At, All>...>();

    static constexpr auto value(const All& all) { return Fn<Body>{}(std::get<At>(all)...); }
    static constexpr auto seeds(const All& all) {
      return [&]<std::size_t... Seed>(std::index_sequence<Seed...>) {
        return std::make_tuple(std::get<count + Seed>(all)...);
      }(std::make_index_sequence<sizeof...(Traced) - count>{});
    }
    static constexpr auto targets(const All& all) {
      if constexpr (sizeof...(Which) > 0) {
        return picked<Which...>(std::get<At>(all)...);
      } else {
        return picked<static_cast<int>(At)...>(std::get<At>(all)...);
      }
    }
  };
  /// The shortest list of arguments that the body takes.
  template <class All, std::size_t Count = 1>
  static constexpr auto split() {
    if constexpr (Split<All, std::make_index_sequence<Count>>::fits) {
      return Split<All, std::make_index_sequence<Count>>{};
    } else {
      return split<All, Count + 1>();
    }
  }

  template <class... Traced>
  static constexpr bool takes = sizeof...(Traced) > 0 &&
                                decltype(split<std::tuple<Traced...>>())::count < sizeof...(Traced);

  template <class... Traced>
  static constexpr const char* mistake() {
    using Parts = decltype(split<std::tuple<Traced...>>());
    if constexpr (((Which < 0 || Which >= static_cast<int>(Parts::count)) || ...)) {
      return "vjp: the function has no such argument";
    } else {
      return seeds_fit<LeafTypes<decltype(Parts::value({}))>, LeafTypes<decltype(Parts::seeds({}))>>
                 ? ""
                 : "vjp: needs one seed for each result, of its element type";
    }
  }

  template <class... Traced>
  constexpr auto operator()(const Traced&... arguments) const {
    using Parts = decltype(split<std::tuple<Traced...>>());
    const std::tuple<Traced...> all{arguments...};
    const auto value = Parts::value(all);
    const auto given = Parts::seeds(all);
    const auto results = tie_leaves(value);
    const auto seeds = tie_leaves(given);
    return [&]<std::size_t... At>(std::index_sequence<At...>) {
      return std::tuple{value, std::make_tuple(fitted_seed(std::get<At>(results), std::get<At>(seeds))...),
                        std::tuple{}, Parts::targets(all), std::tuple{}};
    }(std::make_index_sequence<std::tuple_size_v<decltype(results)>>{});
  }

  template <class, class Gradients, class>
  using Answer = Gradients;
};

/// A problem on arguments that pass its own checks.
template <class Problem, class... Traced>
struct Posed {
  template <std::size_t Which>
  using Part = MemberType<Returns<Problem, Traced...>, Which>;
  using Source = Differentiated<
      Opened<TraceOf<Problem, Traced...>, leaf_count<Part<0>>, leaf_count<Part<2>>, leaf_count<Part<3>>>>;
  using type =
      Spliced<Source, std::tuple<Traced...>, typename Problem::template Answer<Part<2>, Part<3>, Part<4>>, Traced...>;
};

template <class Problem, class... Traced>
struct GradientCheck {
  static constexpr Message message = [] {
    if constexpr (!Problem::template takes<Traced...>) {
      return Message() << "grad: wrong number of arguments";
    } else if constexpr (*Problem::template mistake<Traced...>() != '\0') {
      return Message() << Problem::template mistake<Traced...>();
    } else {
      return Posed<Problem, Traced...>::Source::explain();
    }
  }();
  static constexpr bool ok = message.size == 0;
};

/// The body of a gradient.
template <class Problem, class Base>
struct Solving : Base {
  template <class... Traced>
    requires(GradientCheck<Problem, Traced...>::ok)
  constexpr auto operator()(const Traced&... arguments) const {
    return typename Posed<Problem, Traced...>::type{{arguments...}};
  }
  template <class... Traced, class Why = Reason<GradientCheck<Problem, Traced...>>>
    requires(!GradientCheck<Problem, Traced...>::ok)
  auto operator()(const Traced&...) const WEFT_REFUSED;
};

template <class Problem, class Base>
struct Gradient : Solving<Problem, Base> {};

template <class Body, bool KeepsValue, bool Aux, int... Which>
using ScalarGradient = Gradient<std::conditional_t<sizeof...(Which) == 0, ScalarProblem<Body, KeepsValue, Aux, 0>,
                                                   ScalarProblem<Body, KeepsValue, Aux, Which...>>,
                                KeepsParameters<Body>>;

}  // namespace detail

inline namespace WEFT_ISA {

/// Like any `fn`, except that a gradient which does not exist is refused on the caller's line.
template <class Problem, class Base>
struct Fn<detail::Gradient<Problem, Base>> : Fn<detail::Solving<Problem, Base>> {
  using body_type = detail::Gradient<Problem, Base>;
  template <class... Arguments>
  using Check = detail::GradientCheck<Problem, detail::TracedArgument<std::remove_cvref_t<Arguments>>...>;

  template <class... Arguments>
    requires(Check<Arguments...>::ok)
  WEFT_INLINE constexpr auto operator()(Arguments&&... arguments) const {
    return Fn<detail::Solving<Problem, Base>>{}(static_cast<Arguments&&>(arguments)...);
  }
  template <class... Arguments, class Why = detail::Reason<Check<Arguments...>>>
    requires(!Check<Arguments...>::ok)
  auto operator()(Arguments&&...) const WEFT_REFUSED;
};

/// A `fn` that gives the gradient of `f`, which returns a floating scalar, for its first argument: a tensor, a number,
/// or a struct or tuple of them. `grad<0, 1>(f)` gives a tuple, for those arguments. With `has_aux` the result is a
/// tuple of that and the second result of `f`.
///
///     Mlp slopes = grad(loss)(params, x, labels);
template <int... Which, class Body, std::same_as<HasAux>... Aux>
  requires(sizeof...(Aux) <= 1)
constexpr auto grad(Fn<Body>, Aux...) {
  return Fn<detail::ScalarGradient<Body, false, sizeof...(Aux) == 1, Which...>>{};
}

/// The same, but the result is a tuple of all that `f` returns and of the gradient.
template <int... Which, class Body, std::same_as<HasAux>... Aux>
  requires(sizeof...(Aux) <= 1)
constexpr auto value_and_grad(Fn<Body>, Aux...) {
  return Fn<detail::ScalarGradient<Body, true, sizeof...(Aux) == 1, Which...>>{};
}

/// A `fn` that takes the arguments of `f` and then a seed for each of its results, and gives the gradient of the sum of
/// all results times their seeds. That is a tuple with a member for each argument, unless there is only one.
/// `vjp<0, 2>(f)` picks arguments.
template <int... Which, class Body>
constexpr auto vjp(Fn<Body>) {
  return Fn<detail::Gradient<detail::SeededProblem<Body, Which...>, detail::KeepsParameters<void>>>{};
}

}  // namespace WEFT_ISA
}  // namespace weft
