// Traces a syntax tree through the ops. Each step is instantiated once for each signature of its function, in order,
// so that templates nest only as deep as the text does.
#pragma once

#include <weft/text/control_forms.hpp>
#include <weft/text/site.hpp>

namespace weft::detail::text {

template <class Program, int Id, class Problem>
struct Located {
  static constexpr bool located = true;
  static constexpr Message message =
      message_at(Program::language, Program::text, Program::node(Id).at, Problem::message.chars);
};

template <class Value>
concept IsLocated = Value::problem::located;

template <class Program, int Id, class Value>
constexpr auto locate(Value value) {
  if constexpr (!Failed<Value> || IsLocated<Value>) {
    return value;
  } else {
    return Failure<Located<Program, Id, typename Value::problem>>{};
  }
}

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

template <class Value, std::size_t Count>
concept HasMembers = Tree<Value> && member_count<Value> == Count;

template <Syntax Kind, DType Type, int Count, class Value, class... Sizes>
constexpr auto check_step([[maybe_unused]] Module& unit, const Value& given, auto /*type*/,
                          [[maybe_unused]] Sizes... sizes) {
  if constexpr (any_negative<Sizes...>) {
    return Refused<"an extent is negative">{};
  } else if constexpr (Kind == Syntax::tensor_type) {
    return check_tensor<element_for<Type>>(unit, given, std::make_integer_sequence<index_t, Count>{}, sizes...);
  } else if constexpr (Kind == Syntax::size_type) {
    return check_size(unit, given, sizes...);
  } else if constexpr (HasMembers<Value, Count>) {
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
