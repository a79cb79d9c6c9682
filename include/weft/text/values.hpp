// What a piece of Relay text stands for while it is traced, and how that becomes an op's argument.
#pragma once

#include <tuple>

#include <weft/ir/fn.hpp>
#include <weft/text/syntax.hpp>

namespace weft::detail::text {

/// Numbers without a suffix. Like C++ numbers they take the type of the tensor that they meet.
template <index_t Value>
struct Whole {
  static constexpr index_t value = Value;
  static constexpr std::conditional_t<Value == static_cast<int>(Value), int, index_t> number = Value;
};
template <index_t Bits>
struct Real {
  static constexpr double number = std::bit_cast<double>(Bits);
};
template <bool Value>
struct Truth {
  static constexpr index_t value = Value ? 1 : 0;
  static constexpr bool number = Value;
};
/// `?`.
struct AnySize {};
template <DType Type>
struct TypeName {
  using type = element_for<Type>;
};
template <char... Letters>
struct Quoted {
  static constexpr char chars[] = {Letters..., '\0'};
};

template <class T>
concept Untyped = requires { T::number; };
template <class T>
concept NamesType = requires { typename T::type; };
template <class T>
concept Integral = requires { T::value; };
template <class T>
inline constexpr bool is_whole = false;
template <index_t Value>
inline constexpr bool is_whole<Whole<Value>> = true;
template <class T>
concept SizeLike = is_whole<T> || TypedExtent<T>;

/// Takes the place of a result, and of all that follows it. `Problem::message` says why.
template <class Problem>
struct Failure {
  using problem = Problem;
};
template <class T>
concept Failed = requires { typename T::problem; };

template <Text Cause>
struct Stated {
  static constexpr Message message = Message() << Cause.chars;
};
template <Text Cause>
using Refused = Failure<Stated<Cause>>;

template <class First, class... Rest>
constexpr auto first_failure(First first, Rest... rest) {
  if constexpr (Failed<First>) {
    return first;
  } else {
    return first_failure(rest...);
  }
}

/// A tuple of these, or the first that has failed.
template <class... Members>
constexpr auto all_of(Members... members) {
  if constexpr ((Failed<Members> || ...)) {
    return first_failure(members...);
  } else {
    return std::tuple<Members...>{members...};
  }
}

template <class Value>
constexpr auto as_extent(Value value) {
  if constexpr (is_whole<Value>) {
    return Constant<Value::value>{};
  } else {
    return value;
  }
}

/// With `Alone` there is no tensor whose type a number could take, so it has Relay's: `int32` or `float32`.
template <bool IsSize, bool Alone, class Value>
constexpr auto as_operand(Value value) {
  if constexpr (!Untyped<Value> || (IsSize && is_whole<Value>)) {
    return as_extent(value);
  } else if constexpr (Alone && std::floating_point<decltype(Value::number)>) {
    return static_cast<float>(Value::number);
  } else {
    return Value::number;
  }
}

template <class Value>
constexpr bool overflows([[maybe_unused]] DType type) {
  if constexpr (is_whole<Value>) {
    const auto bits = static_cast<std::uint64_t>(Value::value);
    return !is_floating(type) && !type_holds(type, Value::value < 0 ? 0 - bits : bits, Value::value < 0);
  } else {
    return false;
  }
}
using Overflow = Refused<"a number does not fit the element type">;

template <class Tag, class... Arguments>
constexpr auto record_call(Module& unit, Arguments... arguments) {
  if constexpr (accepts<Tag, Arguments&...>) {
    return trace(unit, Invocation<Tag, Arguments&...>::apply(arguments...));
  } else {
    return Failure<Complaint<typename Invocation<Tag, Arguments&...>::signature>>{};
  }
}

/// While the rank of an open operand is being found, numbers have no type yet.
template <class Voted>
concept HasVoted = requires { Voted::elected; };

template <class Tag, class Voted, class... Arguments, int... Position>
constexpr bool any_overflows(std::integer_sequence<int, Position...>) {
  if constexpr (HasVoted<Voted>) {
    return ((Position < Tag::first_size && overflows<Arguments>(Voted::template numbers<Position>)) || ...);
  } else {
    return false;
  }
}

template <class Tag, int... Position, class... Arguments>
constexpr auto attempt_at(Module& unit, std::integer_sequence<int, Position...>, Arguments... arguments) {
  constexpr bool alone = ((vote_of<Arguments>.weight < 50 || Position == Tag::own_type) && ...);
  using Voted = Invocation<Tag, decltype(as_operand<(Position >= Tag::first_size), alone>(arguments))...>;
  if constexpr (any_overflows<Tag, Voted, Arguments...>(std::integer_sequence<int, Position...>{})) {
    return Overflow{};
  } else {
    return record_call<Tag>(unit, as_operand<(Position >= Tag::first_size), alone>(arguments)...);
  }
}

template <class Value>
constexpr auto spread(Value value) {
  if constexpr (is_tuple<Value>) {
    return value;
  } else {
    return std::tuple{value};
  }
}

/// Records a call, or gives the `Failure` of the call or of an argument. A tuple stands for its members.
template <class Tag, class... Arguments>
constexpr auto attempt(Module& unit, Arguments... arguments) {
  if constexpr ((Failed<Arguments> || ...)) {
    return first_failure(arguments...);
  } else if constexpr ((is_tuple<Arguments> || ...)) {
    return std::apply([&](auto... flat) { return attempt<Tag>(unit, flat...); }, std::tuple_cat(spread(arguments)...));
  } else {
    return attempt_at<Tag>(unit, std::make_integer_sequence<int, sizeof...(Arguments)>{}, arguments...);
  }
}

template <char Sign, class Left, class Right>
constexpr auto size_arithmetic([[maybe_unused]] Module& unit, Left left, Right right) {
  const auto result = combine_extents<Sign>(as_extent(left), as_extent(right));
  if constexpr (!is_whole<Left> || !is_whole<Right>) {
    return trace(unit, result);
  } else if constexpr (IsConstant<std::remove_const_t<decltype(result)>>) {
    return Whole<decltype(result)::dim.constant>{};
  } else {
    return Refused<"integers without a suffix must stay below 2^52, and be divided by positive ones">{};
  }
}

template <char Sign, class Operand>
constexpr auto size_arithmetic(Module& unit, Operand negated) {
  return size_arithmetic<Sign>(unit, Whole<0>{}, negated);
}

template <class Key, class Value>
constexpr auto as_attribute([[maybe_unused]] Value value) {
  if constexpr (is_whole<Value> && word_of(Key::name) == "pad_value") {
    return number_attribute<Key>(Value::value);
  } else if constexpr (is_whole<Value>) {
    return Attribute<Key, Value::value>{};
  } else if constexpr (std::same_as<Value, Truth<true>>) {
    return Attribute<Key>{};
  } else if constexpr (Untyped<Value>) {
    return number_attribute<Key>(Value::number);
  } else if constexpr (NamesType<Value>) {
    return Attribute<Key, static_cast<index_t>(dtype_of<typename Value::type>)>{};
  } else if constexpr (IsConstant<Value>) {
    return Attribute<Key, Value::dim.constant>{};
  } else if constexpr (TracedSize<Value> || WeakNumber<Value>) {
    return number_attribute<Key>(value);
  } else if constexpr (TensorLike<Value> && record_type<Value>().rank == 0) {
    return number_attribute<Key>(handle_to<NumberVar<typename Value::element_type>>(*value.unit, value.id));
  } else {
    return Refused<"an attribute must be a number, True, a string, or a list of integers">{};
  }
}
template <class Key, index_t... Values>
constexpr Attribute<Key, Values...> as_attribute(std::tuple<Whole<Values>...>) {
  return {};
}
template <class Key, char... Letters>
constexpr Attribute<Key, static_cast<unsigned char>(Letters)...> as_attribute(Quoted<Letters...>) {
  return {};
}

/// What a function can take and give: tensors, numbers and sizes, in any tree.
template <class Value>
inline constexpr bool is_data = []<class... Leaves>(Types<Leaves...>) {
  return ((Untyped<Leaves> || Element<OwnType<Leaves>>) && ...);
}(LeafKinds<Value>{});

using NotData = Refused<"only tensors, numbers, sizes and tuples of them can be passed and returned">;

/// Gives the numbers in a value their own types. With `AsArgument`, each size gets a record, to be a parameter.
template <bool AsArgument>
struct Settle {
  Module& unit;
  template <class Leaf>
  constexpr auto operator()(const Leaf& leaf) const {
    if constexpr (Untyped<Leaf>) {
      return TraceReturned{unit}(as_operand<false, true>(leaf));
    } else if constexpr (AsArgument && IsStatic<Leaf>) {
      return handle_to<SizeVar<dim_of<Leaf>>>(unit, id_of(unit, leaf));
    } else {
      return leaf;
    }
  }
};
template <bool AsArgument = false, class Value>
constexpr auto settle([[maybe_unused]] Module& unit, const Value& value) {
  if constexpr (Failed<Value>) {
    return value;
  } else if constexpr (!is_data<Value>) {
    return NotData{};
  } else {
    return map_leaves(Settle<AsArgument>{unit}, value);
  }
}

}  // namespace weft::detail::text
