// Tensors whose shapes are left open, and how a call picks the rank of one.
#pragma once

#include <weft/ir/call.hpp>

namespace weft {

/// Stands for a tensor in the arguments of `solved_t`, which finds each dimension that is `dyn`: `Open<float, 10,
/// dyn>`. With no dimensions, the rank is open too.
template <Element T, Dim... D>
struct Open {};

namespace detail {

/// An `Open<T>` inside a `fn`. It can only be passed on: each op that gets it sees a `Var` of some rank.
template <Element T>
struct Unranked : Handle, Shaped<T> {
  using unranked = T;
  static void rank() = delete;  // to ask for the rank, give it: `Open<T, dyn, dyn>`
};

template <class T>
concept IsUnranked = requires { typename std::remove_cvref_t<T>::unranked; };

template <int Count>
struct Ranks {
  int of[Count];
};

/// The lowest ranks that a relation accepts for the operands marked `open`. One that could as well be a matrix is,
/// unless its rank does not show in the result's, as with a bias.
template <int Count>
constexpr Ranks<Count> choose_ranks(TensorType (*infer)(OperandValues), const StaticType* given, int count,
                                    const bool (&open)[Count]) {
  const Dim unknown[max_rank] = {dyn, dyn, dyn, dyn, dyn, dyn, dyn, dyn};
  Ranks<Count> ranks{};
  const auto result_rank = [&](int changed, int to) {
    StaticType types[Count] = {};
    for (int i = 0; i < count; ++i)
      types[i] = open[i] ? StaticType{given[i].dtype, i == changed ? to : ranks.of[i], unknown} : given[i];
    const Inferred result = infer_statically(infer, types, count, "", nullptr);
    return result.ok ? result.rank : -1;
  };
  constexpr int highest = 5;  // the weight of a convolution in three dimensions
  for (int most = 1; most <= highest && count > 0; ++most) {
    for (int& rank : ranks.of) rank = 1;
    for (int carry = 0; carry < count;) {
      if (const int result = result_rank(-1, 0); result >= 0) {
        for (int i = 0; i < count; ++i) {
          const int as_matrix = open[i] && ranks.of[i] == 1 ? result_rank(i, 2) : -1;
          if (as_matrix >= 0 && as_matrix != result && result_rank(i, 0) != result) ranks.of[i] = 2;
        }
        return ranks;
      }
      for (carry = 0; carry < count && (!open[carry] || ++ranks.of[carry] > most); ++carry) ranks.of[carry] = 1;
    }
  }
  for (int& rank : ranks.of) rank = 2;  // and the relation will say what it has against that
  return ranks;
}

template <class Tag, class Attributes, class... Operands, int Count>
constexpr Ranks<Count> ranks_for(const Signature<Tag, Attributes, Operands...>*, const bool (&open)[Count]) {
  const StaticType types[] = {Seen<Operands>::type..., {}};
  using Hooked = typename Signature<Tag, Attributes, Operands...>::hooks;
  if constexpr (Hooked::callable) {
    return choose_ranks(Hooked::infer, types, sizeof...(Operands), open);
  } else {
    return choose_ranks(nullptr, types, 0, open);
  }
}

template <std::size_t>
inline constexpr Dim open_dim = dyn;

template <class T, std::size_t... Axis>
constexpr auto ranked(const Unranked<T>& open, std::index_sequence<Axis...>) {
  using Ranked = Var<T, open_dim<Axis>...>;
  return handle_to<Ranked>(*open.unit, open.unit->add(RecordKind::number, Ranked::static_type, 0, &open.id, 1));
}

template <int Rank, class Argument>
constexpr decltype(auto) with_rank(Argument&& argument) {
  if constexpr (IsUnranked<Argument>) {
    return ranked(argument, std::make_index_sequence<Rank>{});
  } else {
    return static_cast<Argument&&>(argument);
  }
}

inline namespace WEFT_ISA {

template <class Tag, class Positions, class... Arguments>
struct RankingInvocation;
template <class Tag, int... Position, class... Arguments>
struct RankingInvocation<Tag, std::integer_sequence<int, Position...>, Arguments...> {
  using Positions = std::integer_sequence<int, Position...>;
  static constexpr bool open[] = {IsUnranked<Arguments>...};
  static constexpr auto ranks =
      ranks_for(static_cast<const typename InvocationAt<Tag, Positions, Arguments...>::signature*>(nullptr), open);
  using Ranked = InvocationAt<Tag, Positions, decltype(with_rank<ranks.of[Position]>(std::declval<Arguments>()))...>;
  using signature = typename Ranked::signature;

  static constexpr auto apply(Arguments&&... arguments) {
    return Ranked::apply(with_rank<ranks.of[Position]>(static_cast<Arguments&&>(arguments))...);
  }
};

template <class Tag, class... Arguments>
  requires(IsUnranked<Arguments> || ...)
struct Invocation<Tag, Arguments...>
    : RankingInvocation<Tag, std::make_integer_sequence<int, sizeof...(Arguments)>, Arguments...> {};

}  // namespace WEFT_ISA
}  // namespace detail
}  // namespace weft
