// Traces a syntax tree through the ops. Each step is instantiated once for each signature of its function, in order,
// so that templates nest only as deep as the text does.
#pragma once

#include <weft/text/control_forms.hpp>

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

template <class Program, int Id, class Problem>
struct Located {
  static constexpr bool located = true;
  static constexpr Message message = message_at(Program::text, Program::node(Id).at, Problem::message.chars);
};

template <class Program, int Id, class Value>
constexpr auto locate(Value value) {
  if constexpr (!Failed<Value> || requires { Value::problem::located; }) {
    return value;
  } else {
    return Failure<Located<Program, Id, typename Value::problem>>{};
  }
}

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

/// A call, as its form sees it.
template <class In, int Id>
struct Site {
  using Program = typename In::program;
  static constexpr int row = static_cast<int>(Program::node(Id).value), row_count = Program::table().count;
  using Row = std::tuple_element_t<static_cast<std::size_t>(row % row_count), typename Program::rows>;
  using Form = std::conditional_t<(row < row_count), typename Row::form_type, form::Direct<typename Row::tag_type>>;

  /// How many children there are before the first attribute, or with `keyed` before the first that has a key.
  static constexpr int count_before(bool keyed) {
    int at = 0;
    for (; at < Program::node(Id).count; ++at) {
      const Node child = Program::node(Program::child(Id, at));
      if (child.kind == Syntax::attribute && (!keyed || child.value >= 0)) break;
    }
    return at;
  }
  static constexpr int find(const char* name) {
    for (int at = count_before(false); at < Program::node(Id).count; ++at) {
      if (word_at(Program::text, Program::node(Program::child(Id, at)).at) == name)
        return Program::child(Program::child(Id, at), 0);
    }
    return -1;
  }

  Module& unit;
  Context& context;

  constexpr operator Module&() const { return unit; }  // NOLINT(google-explicit-constructor)

  template <Text Name, class Fallback>
  constexpr auto get(Fallback fallback) const {
    if constexpr (constexpr int found = find(Name.chars); found < 0) {
      return fallback;
    } else {
      return value<In, found>(context);
    }
  }

  template <class Tag, class... Arguments>
  constexpr auto call(Arguments... arguments) const {
    constexpr int first = count_before(true);
    return call_with<Tag, first>(std::make_integer_sequence<int, Program::node(Id).count - first>{}, arguments...);
  }

  template <int... Position>
  constexpr auto apply(std::integer_sequence<int, Position...>) const {
    return apply_to(value<In, Program::child(Id, Position)>(context)...);
  }

 private:
  struct Misuse {
    static constexpr Message message = Message() << Program::table().rows[row % row_count].name
                                                 << ": wrong number or kind of operands or attributes";
  };

  template <int Given>
  constexpr auto attribute() const {
    using Key = std::tuple_element_t<static_cast<std::size_t>(Program::node(Given).value), typename Row::keys::types>;
    return as_attribute<Key>(value<In, Program::child(Given, 0)>(context));
  }
  template <class Tag, int First, int... Position, class... Arguments>
  constexpr auto call_with(std::integer_sequence<int, Position...>, Arguments... arguments) const {
    return attempt<Tag>(unit, arguments..., attribute<Program::child(Id, First + Position)>()...);
  }

  template <class... Operands>
  constexpr auto apply_to(Operands... operands) const {
    constexpr char sign = Program::node(Id).kind == Syntax::infix ? Program::text[Program::node(Id).at] : ' ';
    if constexpr (is_arithmetic(sign) && (SizeLike<Operands> && ...)) {
      return size_arithmetic<sign>(unit, operands...);
    } else if constexpr (requires { Form::apply(*this, operands...); }) {
      return Form::apply(*this, operands...);
    } else {
      return Failure<Misuse>{};
    }
  }
};

template <class Program, int Id, int... Axis>
constexpr auto table_step(Module& unit, std::integer_sequence<int, Axis...>) {
  constexpr Node node = Program::node(Id);
  using T = element_for<node.dtype>;
  using Kept = Var<compute_type<T>, constant_dim<Program::node(Program::child(Id, Axis)).value>...>;
  while (unit.table.size % 8 != 0) unit.table.push(0);
  const int start = unit.table.size;
  for (int i = sizeof...(Axis); i < node.count; ++i) {
    const index_t bits = Program::node(Program::child(Id, i)).value;
    for (std::size_t byte = 0; byte < sizeof(compute_type<T>); ++byte)
      unit.table.push(static_cast<unsigned char>(bits >> 8 * byte));
  }
  return as_type<T>(handle_to<Kept>(unit, unit.add(RecordKind::table, Kept::static_type, start)));
}

template <class T>
constexpr Var<T> scalar_step(Module& unit, index_t bits) {
  const int id = unit.add(RecordKind::literal, Var<compute_type<T>>::static_type, bits);
  return handle_to<Var<T>>(unit, unit.add(RecordKind::number, Var<T>::static_type, 0, &id, 1));
}

template <std::size_t Member, class Value>
constexpr auto projection_step(const Value& whole) {
  if constexpr (!Tree<Value>) {
    return Refused<"only a tuple has members">{};
  } else if constexpr (Member >= member_count<Value>) {
    return Refused<"the tuple has no such member">{};
  } else {
    return std::get<Member>(members_of(whole));
  }
}

template <Syntax Kind, DType Type, int Count, class Value, class... Sizes>
constexpr auto check_step([[maybe_unused]] Module& unit, const Value& given, auto /*type*/,
                          [[maybe_unused]] Sizes... sizes) {
  if constexpr (Kind == Syntax::tensor_type) {
    return check_tensor<element_for<Type>>(unit, given, std::make_integer_sequence<index_t, Count>{}, sizes...);
  } else if constexpr (Kind == Syntax::size_type) {
    return check_size(unit, given, sizes...);
  } else if constexpr (requires { requires member_count<Value> == Count; }) {
    return given;
  } else {
    return Failure<Mismatch<std::array<None, Count>, Value>>{};
  }
}

constexpr auto apply_step(const auto& function, const auto&... arguments) { return function(arguments...); }

template <class In, int Id, int... Child>
constexpr auto compound_step(Context& context, std::integer_sequence<int, Child...>) {
  using Program = typename In::program;
  constexpr Node node = Program::node(Id);
  if constexpr (node.kind == Syntax::tuple) {
    return all_of(value<In, Program::child(Id, Child)>(context)...);
  } else if constexpr (node.kind == Syntax::projection) {
    return projection_step<node.value>(value<In, Program::child(Id, 0)>(context));
  } else if constexpr (node.kind == Syntax::extent) {
    return extent_of<node.value>(value<In, Program::child(Id, 0)>(context));
  } else if constexpr (node.kind == Syntax::check) {
    constexpr Node type = Program::node(Program::child(Id, 1));
    return check_step<type.kind, type.dtype, type.count>(context.unit,
                                                         value<In, Program::child(Id, Child)>(context)...);
  } else if constexpr (node.kind == Syntax::apply) {
    return apply_step(value<In, Program::child(Id, Child)>(context)...);
  } else {
    return form::Branch::apply(context.unit, value<In, Program::child(Id, Child)>(context)...);
  }
}

template <class In, int Id>
constexpr bool has_failed() {
  if constexpr (Id < 0) {
    return false;
  } else {
    return Failed<StepType<In, Id>>;
  }
}

template <class In, int Id>
constexpr auto step([[maybe_unused]] Context& context) {
  using Program = typename In::program;
  constexpr Node node = Program::node(Id);
  if constexpr (has_failed<In, node.previous>()) {
    return StepType<In, node.previous>{};
  } else if constexpr (node.kind == Syntax::parameter) {
    using Argument = std::tuple_element_t<node.value, typename In::arguments>;
    return context.load<Argument>(context.ids[context.arguments[In::block] + static_cast<int>(node.value)]);
  } else if constexpr (node.kind == Syntax::scalar) {
    return scalar_step<element_for<node.dtype>>(context.unit, node.value);
  } else if constexpr (node.kind == Syntax::table) {
    return table_step<Program, Id>(context.unit, std::make_integer_sequence<int, node.value>{});
  } else if constexpr (node.kind == Syntax::call || node.kind == Syntax::infix) {
    using Call = Site<In, Id>;
    return locate<Program, Id>(
        Call{context.unit, context}.apply(std::make_integer_sequence<int, Call::count_before(false)>{}));
  } else {
    return locate<Program, Id>(compound_step<In, Id>(context, Children<Program, Id>{}));
  }
}

template <class In, int Id>
constexpr void take_step(Context& context) {
  context.starts.items[Id] = context.keep(step<In, Id>(context));
}

template <class Program, int Block>
inline constexpr auto steps_of = [] {
  Trimmed<int, Program::block(Block).step_count> ids{};
  for (int at = Program::block(Block).step_count, id = Program::block(Block).last_step; id >= 0;
       id = Program::node(id).previous)
    ids.items[--at] = id;
  return ids;
}();

template <class In, int... Position>
constexpr auto run_steps(Context& context, std::integer_sequence<int, Position...>) {
  using Program = typename In::program;
  constexpr Block block = Program::block(In::block);
  // Deducing these one after the other means that none has to wait for another.
  constexpr bool failed[] = {false, has_failed<In, steps_of<Program, In::block>.items[Position]>()...};
  if constexpr (failed[sizeof...(Position)]) {
    return StepType<In, block.last_step>{};
  } else {
    void (*const steps[])(Context&) = {take_step<In, steps_of<Program, In::block>.items[Position]>..., nullptr};
    for (int at = 0; at < block.step_count; ++at) steps[at](context);
    return locate<Program, block.result>(settle(context.unit, value<In, block.result>(context)));
  }
}

template <class In, class... Arguments>
constexpr auto run_block(Context& context, const Arguments&... arguments) {
  const int starts[] = {context.keep(arguments)..., 0};
  context.arguments[In::block] = context.ids.size;
  for (const int start : starts) context.ids.push(start);
  return run_steps<In>(context, std::make_integer_sequence<int, In::program::block(In::block).step_count>{});
}

}  // namespace weft::detail::text
