// Replays a nested expression into a module, so that one-line expressions and `fn` bodies share one pipeline.
#pragma once

#include <array>
#include <bit>
#include <boost/hana/basic_tuple.hpp>

#include <weft/ir/leaves.hpp>
#include <weft/ir/record.hpp>

namespace weft::detail {

/// Stands for a value that exists only at run time. Tracing one turns its leaves into the module's inputs.
template <class T>
struct Unknown {};

/// How each kind of argument is traced: `type` is what it becomes, and `traced` says whether it holds a handle.
/// A leaf has `input` and `literal`; anything else has `Parts`, `parts` and `assemble`.
template <class Argument>
struct Tracing {
  using type = Argument;  // a constant, a static attribute or a handle
  static constexpr bool traced = std::derived_from<Argument, Handle>;
  static constexpr type input(Module&) { return {}; }
  static constexpr type literal(Module&, const Argument& argument) { return argument; }
};

template <class Argument>
using TracedType = typename Tracing<Argument>::type;

template <class... Parts>
struct Composite {
  static constexpr bool traced = (Tracing<Parts>::traced || ...);
  using Unknowns = boost::hana::basic_tuple<Unknown<Parts>...>;
  using Traced = boost::hana::basic_tuple<TracedType<Parts>...>;
  template <class Argument>
  static constexpr const auto& parts(const Argument& argument) {
    return argument.parts;
  }
};

template <class Rule, class Parts, std::size_t... Position>
constexpr auto trace_parts(Module& unit, [[maybe_unused]] const Parts& parts, std::index_sequence<Position...>) {
  // Braces evaluate from left to right, the order in which the run time lists the leaves.
  [[maybe_unused]] const typename Rule::Traced traced{trace(unit, boost::hana::at_c<Position>(parts))...};
  return Rule::assemble(unit, boost::hana::at_c<Position>(traced)...);
}

template <class Tuple>
struct PositionsOf;
template <class... Parts>
struct PositionsOf<boost::hana::basic_tuple<Parts...>> : std::index_sequence_for<Parts...> {};

template <class T>
inline constexpr char type_tag = 0;

template <class Argument>
constexpr auto trace_input(Module& unit) {
  using Rule = Tracing<Argument>;
  if constexpr (requires { typename Rule::Unknowns; }) {
    return trace_parts<Rule>(unit, typename Rule::Unknowns{}, PositionsOf<typename Rule::Unknowns>{});
  } else {
    return Rule::input(unit);
  }
}

template <class Argument>
constexpr TracedType<Argument> trace_unknown(Module& unit, Unknown<Argument>) {
  if constexpr (TensorLike<Argument> || requires { typename Argument::results_of; }) {
    const int parent = unit.open_occurrence, first_leaf = unit.leaves.size;
    const int self = unit.open_occurrence =
        unit.occurrences.push({&type_tag<Argument>, -1, parent, first_leaf, 0, unit.records.size, 0, 0, 0});
    const TracedType<Argument> result = trace_input<Argument>(unit);
    Occurrence& own = unit.occurrences.items[self];
    if constexpr (TensorLike<Argument>) own.record = result.id;
    own.leaf_count = unit.leaves.size - first_leaf;
    own.end_record = unit.records.size;
    own.first_result = unit.operands.size;
    push_ids(unit.operands, result);
    own.result_count = unit.operands.size - own.first_result;
    unit.open_occurrence = parent;
    return result;
  } else {
    return trace_input<Argument>(unit);
  }
}

template <class T>
inline constexpr bool is_unknown = false;
template <class T>
inline constexpr bool is_unknown<Unknown<T>> = true;

template <class Source>
constexpr auto trace(Module& unit, const Source& source) {
  using Rule = Tracing<Source>;
  if constexpr (is_unknown<Source>) {
    return trace_unknown(unit, source);
  } else if constexpr (requires { typename Rule::Unknowns; }) {
    return trace_parts<Rule>(unit, Rule::parts(source), PositionsOf<typename Rule::Unknowns>{});
  } else {
    return Rule::literal(unit, source);
  }
}

template <class T>
constexpr auto bytes_of(const T& value) {
  return std::bit_cast<std::array<unsigned char, sizeof(T)>>(value);
}

template <Stored Leaf>
struct Tracing<Leaf> {
  using type = typename Leaf::template rebind<Var>;
  static constexpr bool traced = false;
  static constexpr type input(Module& unit) {
    return handle_to<type>(unit, unit.add_input(Leaf::static_type, Leaf::strided));
  }
  static constexpr type literal(Module& unit, const Leaf& leaf) {
    static_assert(requires { leaf.elements; }, "a fn cannot capture a tensor; pass it as an argument");
    const int start = unit.start_table();
    for (const auto& element : leaf.elements) {
      const auto bytes = bytes_of(element);
      for (const unsigned char byte : bytes) unit.table.push(byte);
    }
    return handle_to<type>(unit, unit.add(RecordKind::table, Leaf::static_type, start));
  }
};

template <class T>
struct Tracing<Held<T>> {
  using type = NumberVar<T>;
  static constexpr bool traced = false;
  static constexpr type input(Module& unit) {
    return handle_to<type>(unit, unit.add_input(Shaped<T>::static_type, false, sizeof(T)));
  }
  static constexpr type literal(Module& unit, Held<T> number) {
    index_t bits = 0;
    if constexpr (std::same_as<T, float>) {
      bits = std::bit_cast<std::uint32_t>(number.value);
    } else if constexpr (std::same_as<T, double>) {
      bits = std::bit_cast<index_t>(number.value);
    } else {
      bits = static_cast<index_t>(number.value);  // NOLINT(bugprone-signed-char-misuse)
    }
    return handle_to<type>(unit, unit.add(RecordKind::literal, Shaped<T>::static_type, bits));
  }
};
template <>
struct Tracing<double> : Tracing<Held<double>> {
  static constexpr type literal(Module& unit, double value) { return Tracing<Held<double>>::literal(unit, {value}); }
};

template <class T, class Source>
struct Tracing<Scalar<T, Source>> : Composite<Source> {
  using type = Var<T>;
  static constexpr type assemble(Module& unit, const TracedType<Source>& source) {
    const int id = id_of(unit, source);
    return handle_to<type>(unit, unit.add(RecordKind::number, type::static_type, 0, &id, 1));
  }
};

template <class Source>
struct Tracing<ScalarSize<Source>> : Composite<Source> {
  using type = SizeVar<dyn>;
  static constexpr type assemble(Module& unit, const TracedType<Source>& source) {
    return handle_to<type>(unit, unit.add(RecordKind::as_size, Seen<type>::type, 0, &source.id, 1));
  }
};

template <>
struct Tracing<index_t> {
  using type = SizeVar<dyn>;
  static constexpr bool traced = false;
  static constexpr type input(Module& unit) { return handle_to<type>(unit, unit.add_size_input(Seen<type>::type)); }
  static constexpr type literal(Module& unit, index_t value) {
    return handle_to<type>(unit, unit.add(RecordKind::size_literal, Seen<type>::type, value));
  }
};

template <Dim D>
struct Tracing<Extent<D>> {
  using type = SizeVar<D>;
  static constexpr bool traced = false;
  static constexpr type input(Module& unit) { return handle_to<type>(unit, unit.add_size_input(Seen<type>::type)); }
};

template <char Sign, class Left, class Right>
struct Tracing<ExtentArithmetic<Sign, Left, Right>> : Composite<Widened<Left>, Widened<Right>> {
  using type = SizeVar<combined_dim<Sign, Left, Right>>;
  static constexpr auto parts(const ExtentArithmetic<Sign, Left, Right>& sum) {
    return boost::hana::make_basic_tuple(static_cast<Widened<Left>>(sum.left), static_cast<Widened<Right>>(sum.right));
  }
  static constexpr type assemble(Module& unit, const auto& left, const auto& right) {
    const int ids[] = {id_of(unit, left), id_of(unit, right)};
    return handle_to<type>(unit, unit.add(RecordKind::arithmetic, Seen<type>::type, Sign, ids, 2));
  }
};

template <class... Parts>
struct Tracing<Range<Parts...>> : Composite<Parts...> {
  using type = RangeVar<TracedType<Parts>...>;
  static constexpr type assemble(Module& unit, const TracedType<Parts>&... parts) {
    const int ids[] = {id_of(unit, parts)...};
    return handle_to<type>(unit, unit.add(RecordKind::range, Seen<type>::type, 0, ids, 3));
  }
};

template <class Key, class Value>
struct Tracing<NumberAttribute<Key, Value>> : Composite<Value> {
  using type = NumberAttribute<Key, TracedType<Value>>;
  static constexpr type assemble(Module&, const TracedType<Value>& value) {
    return {boost::hana::make_basic_tuple(value)};
  }
};

template <class Kinds>
inline constexpr bool any_traced = false;
template <class... Leaves>
inline constexpr bool any_traced<Types<Leaves...>> = (Tracing<Leaves>::traced || ...);

struct TraceLeaf {
  Module& unit;
  template <class Leaf>
  constexpr TracedType<Leaf> operator()(std::type_identity<Leaf>) const {
    return trace(unit, Unknown<Leaf>{});
  }
  template <class Leaf>
  constexpr TracedType<Leaf> operator()(const Leaf& leaf) const {
    return trace(unit, leaf);
  }
};

template <Tree Kept>
struct Tracing<Kept> {
  using type = decltype(map_types<Kept>(std::declval<TraceLeaf>()));
  static constexpr bool traced = any_traced<LeafKinds<Kept>>;
  static constexpr type input(Module& unit) { return map_types<Kept>(TraceLeaf{unit}); }
  static constexpr type literal(Module& unit, const Kept& kept) { return map_leaves(TraceLeaf{unit}, kept); }
};

template <class Kept>
struct Tracing<Bound<Kept>> {
  using type = TracedType<Kept>;
  static constexpr bool traced = false;
  static constexpr type input(Module& unit) {
    unit.binds = true;
    const type result = trace(unit, Unknown<Kept>{});
    unit.binds = false;
    return result;
  }
};

template <class... Members>
struct Tracing<Attrs<Members...>> : Composite<Members...> {
  using type = Attrs<TracedType<Members>...>;
  static constexpr type assemble(Module&, const TracedType<Members>&... members) {
    return {boost::hana::make_basic_tuple(members...)};
  }
};

}  // namespace weft::detail
