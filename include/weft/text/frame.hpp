// The values of a syntax tree's nodes while it is traced: their types in frames, and their records in a context.
#pragma once

#include <weft/text/annotations.hpp>

namespace weft::detail::text {

/// The records that the steps of one call to a `def` have given.
struct Context {
  Module& unit;
  List<int> starts;     // in `ids`, for each node
  List<int> arguments;  // in `ids`, of the starts of each block's arguments
  List<int> ids;

  template <class Value>
  constexpr int keep(const Value& value) {
    const int start = ids.size;
    push_ids(ids, value);
    return start;
  }
  template <class Value>
  constexpr Value load(int start) const {
    return restore<Value>(unit, ids.items + start);
  }
};

/// A block with the types of its arguments. `Outer` is the frame in which it was written, or `void` for a `def`.
template <class Program, int Number, class Outer, class... Arguments>
struct Frame {
  using program = Program;
  using outer = Outer;
  using arguments = std::tuple<Arguments...>;
  static constexpr int block = Number;
};

template <class In, int Block>
constexpr auto enclosing() {
  if constexpr (Block < 0) {
    return std::type_identity<void>{};
  } else if constexpr (In::block == Block) {
    return std::type_identity<In>{};
  } else {
    return enclosing<typename In::outer, Block>();
  }
}
template <class In, int Block>
using Enclosing = typename decltype(enclosing<In, Block>())::type;

template <class In, int Id>
constexpr auto step(Context& context);
template <class In, int Id>
using StepType = decltype(step<In, Id>(std::declval<Context&>()));

template <class In, class... Arguments>
constexpr auto run_block(Context& context, const Arguments&... arguments);
template <class In, class... Arguments>
using Outcome = decltype(run_block<In>(std::declval<Context&>(), std::declval<const Arguments&>()...));

template <class Program, int Block>
struct Definition;

/// A `fn`, an arm or a `def`. Calling a `def` records an `invoke`, and the others record their steps in place.
template <class Program, int Block, class Outer>
struct Callable {
  static constexpr std::size_t arity = Program::block(Block).arity;
  Context* context;

  template <class... Arguments>
  constexpr auto operator()(const Arguments&... arguments) const {
    if constexpr (std::is_void_v<Outer>) {
      return call_definition(settle<true>(context->unit, arguments)...);
    } else {
      return run_block<Frame<Program, Block, Outer, Arguments...>>(*context, arguments...);
    }
  }

 private:
  template <class... Arguments>
  constexpr auto call_definition(const Arguments&... arguments) const {
    if constexpr ((Failed<Arguments> || ...)) {
      return NotData{};
    } else if constexpr (Failed<Outcome<Frame<Program, Block, void, Arguments...>, Arguments...>>) {
      return Outcome<Frame<Program, Block, void, Arguments...>, Arguments...>{};
    } else {
      return invoke<Definition<Program, Block>>(context->unit, arguments...);
    }
  }
};

template <class In, int Id>
constexpr auto value(Context& context);

template <class In, int Id, int... Child>
constexpr auto constant_value([[maybe_unused]] Context& context, std::integer_sequence<int, Child...>) {
  using Program = typename In::program;
  constexpr Node node = Program::node(Id);
  if constexpr (node.kind == Syntax::whole) {
    return Whole<node.value>{};
  } else if constexpr (node.kind == Syntax::real) {
    return Real<node.value>{};
  } else if constexpr (node.kind == Syntax::truth) {
    return Truth<node.value != 0>{};
  } else if constexpr (node.kind == Syntax::any) {
    return AnySize{};
  } else if constexpr (node.kind == Syntax::string) {
    return Quoted<static_cast<char>(Program::child(Id, Child))...>{};
  } else if constexpr (node.kind == Syntax::dtype) {
    return TypeName<node.dtype>{};
  } else if constexpr (node.kind == Syntax::symbol) {
    return StaticExtent<named_dim<static_cast<std::uint64_t>(node.value)>>{};
  } else if constexpr (node.kind == Syntax::list) {
    return all_of(value<In, Program::child(Id, Child)>(context)...);
  } else if constexpr (node.kind == Syntax::function) {
    constexpr int block = static_cast<int>(node.value);
    return Callable<Program, block, Enclosing<In, Program::block(block).parent>>{&context};
  } else {
    return None{};
  }
}

/// What node `Id` stands for, seen from the frame `In`. It records nothing.
template <class In, int Id>
constexpr auto value(Context& context) {
  constexpr int block = In::program::node(Id).block;
  if constexpr (block >= 0) {
    return context.load<StepType<Enclosing<In, block>, Id>>(context.starts.items[Id]);
  } else {
    return constant_value<In, Id>(context, Children<typename In::program, Id>{});
  }
}

}  // namespace weft::detail::text
