// Incomplete types: `solved_t` gives the tensor types that a function's `Open` arguments must have.
#pragma once

#include <tuple>
#include <utility>

#include <weft/ir/open.hpp>
#include <weft/ir/regions.hpp>
#include <weft/passes/flatten.hpp>
#include <weft/passes/open_shapes.hpp>

namespace weft {
namespace detail {

/// How many `Open`s an argument's type holds.
template <class Argument, class = void>
inline constexpr int open_count = 0;
template <class T, Dim... D>
inline constexpr int open_count<Open<T, D...>> = 1;
template <Tree Root, std::size_t... Which>
inline constexpr int open_count<Root, std::index_sequence<Which...>> = (0 + ... + open_count<MemberType<Root, Which>>);
template <Tree Root>
inline constexpr int open_count<Root, void> = open_count<Root, std::make_index_sequence<member_count<Root>>>;

/// Adds an input for each leaf of the arguments, and lists those that are open.
struct TraceOpen {
  Module& unit;
  List<OpenShape>& open;

  template <class Leaf>
  constexpr auto operator()(std::type_identity<Leaf>) const {
    return trace(unit, Unknown<decltype(hold_argument(std::declval<Leaf&>()))>{});
  }
  template <class T, Dim... D>
  constexpr auto operator()(std::type_identity<Open<T, D...>>) const {
    using Type = Shaped<T, D...>;
    OpenShape shape{unit.leaves.size, Type::rank == 0 ? -1 : Type::rank, {dyn, dyn, dyn, dyn, dyn, dyn, dyn, dyn}};
    for (int axis = 0; axis < Type::rank; ++axis) shape.dims[axis] = Type::dims[axis];
    open.push(shape);
    using Traced = std::conditional_t<Type::rank == 0, Unranked<T>, typename Type::template rebind<Var>>;
    return handle_to<Traced>(unit, unit.add_input(Type::static_type, false));
  }
};

/// Writes `argument 1`, or `layers.0.w1 in argument 0`, for the input that `record` names.
template <class Traced>
constexpr void write_input_name(Message& out, const Traced& arguments, int record) {
  int position = 0;
  const auto search = [&](const auto& argument) {
    Message path;
    auto visit = [&]<class Leaf>(const Leaf& leaf) {
      if constexpr (TensorLike<Leaf>) {
        if (leaf.id == record) out << path.chars << (path.size > 0 ? " in " : "") << "argument " << position;
      }
    };
    for_each_named(argument, path, visit);
    ++position;
  };
  std::apply([&](const auto&... each) { (search(each), ...); }, arguments);
}

// Through `std::apply`, a mistake in the body would be followed by many more errors.
template <class Body, class Traced, std::size_t... Which>
constexpr void trace_body(const Traced& arguments, std::index_sequence<Which...>) {
  static_cast<void>(Body{}(std::get<Which>(arguments)...));
}

template <int Count>
struct SolvedShapes {
  OpenShape shapes[Count + 1];
  Message failure;
};

/// Solves, or given what that found, checks it. Compilers limit the steps of one constant evaluation.
template <class Function, class Arguments, bool Checks>
constexpr auto solve_arguments([[maybe_unused]] const OpenShape* found) {
  Module unit, flat;
  List<OpenShape> open;
  const auto arguments = map_types<Arguments>(TraceOpen{unit, open});
  trace_body<typename BodyOf<std::remove_const_t<Function>>::type>(
      arguments, std::make_index_sequence<std::tuple_size_v<Arguments>>{});
  const Flattening flattening(unit, flat);
  SolvedShapes<open_count<Arguments>> result{};
  for (int i = 0; Checks && i < open.size; ++i) open[i] = found[i];
  if (Unsolved why{}; !(Checks ? check_shapes(flat, open, why) : solve_shapes(flat, open, why))) {
    result.failure << "solved_t: " << why.before.chars;
    if (why.culprit >= 0) write_input_name(result.failure, arguments, unit.leaves[open[why.culprit].leaf].record);
    result.failure << why.after.chars;
  }
  if (open.size == 0) result.failure << "solved_t: no argument is Open";
  for (int i = 0; i < open.size; ++i) result.shapes[i] = open[i];
  return result;
}

template <class Function, class Arguments>
struct Solution {
  static constexpr auto found = solve_arguments<Function, Arguments, false>(nullptr);
  static constexpr Message message = found.failure.size > 0
                                         ? found.failure
                                         : solve_arguments<Function, Arguments, true>(found.shapes).failure;
};

template <class Solved, int Which, std::size_t Axis>
inline constexpr Dim solved_dim = Solved::found.shapes[Which].dims[Axis];

/// `Argument` with a Tensor for each `Open`, the first of which is number `First` of the solution.
template <class Solved, int First, class Argument, class = void>
struct Completed {
  using type = Argument;
};
template <class Solved, int First, class T, Dim... D>
struct Completed<Solved, First, Open<T, D...>> {
  template <std::size_t... Axis>
  static Shaped<T, solved_dim<Solved, First, Axis>...> with(std::index_sequence<Axis...>);
  using type =
      typename decltype(with(std::make_index_sequence<Solved::found.shapes[First].rank>{}))::template rebind<Tensor>;
};
template <class Solved, int First, Tree Root>
  requires(open_count<Root> > 0)
struct Completed<Solved, First, Root, void>
    : Completed<Solved, First, Root, std::make_index_sequence<member_count<Root>>> {};
template <class Solved, int First, Tree Root, std::size_t... Which>
struct Completed<Solved, First, Root, std::index_sequence<Which...>> {
  static constexpr int first_in(std::size_t member) {
    return (First + ... + (Which < member ? open_count<MemberType<Root, Which>> : 0));
  }
  template <std::size_t At>
  using Member = typename Completed<Solved, first_in(At), MemberType<Root, At>>::type;
  static constexpr bool regrows = !Array<Root> || (std::same_as<Member<0>, Member<Which>> && ...);
  using type = typename Regrown<std::conditional_t<regrows, Root, void>, Member<Which>...>::type;
};

template <class Function, class... Arguments>
struct SolvedArguments {
  using Opens = decltype(std::tuple_cat(
      std::declval<std::conditional_t<(open_count<Arguments> > 0), std::tuple<Arguments>, std::tuple<>>>()...));
  using All = typename Completed<Solution<Function, std::tuple<Arguments...>>, 0, Opens>::type;
  using type = std::conditional_t<std::tuple_size_v<All> == 1, std::tuple_element_t<0, All>, All>;
};

}  // namespace detail

/// The type that the argument of `Function` which is or holds an `Open` must have, given the other arguments' types; a
/// `std::tuple` of them if there are several. Each `Open` becomes a `Tensor`, and a struct one with the same field
/// names.
///
///     constexpr auto layer = fn([](auto w, auto x) { return dense(x, w, units<128>); });
///     solved_t<layer, Open<float>, Tensor<float, N, 784>> w;  // a Tensor<float, 128, 784>
template <auto Function, class... Arguments>
  requires detail::NoMistake<detail::Reason<detail::Solution<decltype(Function), std::tuple<Arguments...>>>>
using solved_t = typename detail::SolvedArguments<decltype(Function), Arguments...>::type;

}  // namespace weft
