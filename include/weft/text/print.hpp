// An expression or a module as Relay text, or as a Graphviz graph.
#pragma once

#include <string>

#include <weft/passes/module_of.hpp>
#include <weft/runtime/assign.hpp>
#include <weft/text/dot.hpp>
#include <weft/text/printer.hpp>
#include <weft/text/spellings.hpp>

namespace weft {
namespace detail::text {

/// The built-in spellings, which a template names through one of its parameters so as to build them only when used.
template <class, class... NoOps>
constexpr Spellings built_in() {
  return spellings<NoOps...>.all();
}

/// The module of an expression. An input that is a C++ number has `-1 - bits` as its place among the `Inputs`.
template <class Source>
struct ExpressionModule {
  static constexpr int room = 256;

  static constexpr void build(Module& unit, List<int>& results) {
    push_ids(results, trace(unit, Unknown<Source>{}));
    for (const Leaf& leaf : unit.leaves) {
      Record& record = unit.records[leaf.record];
      if (leaf.value_bytes > 0) record.bits = -1 - leaf.buffer;
      if (leaf.buffer < 0 && record.type.dims[0].is_dyn()) record.bits = -1 - leaf.first_fact;
    }
  }
};

/// A record without its op's rules. If the program could reach those at run time, all would have to be compiled.
struct Inert {
  Record record;
  Descriptor op;
};

template <class Source>
inline constexpr auto inert_records = [] {
  const Listing& unit = Built<Source>::listing;
  Trimmed<Inert, Built<Source>::listing.size> all{};
  for (int id = 0; id < unit.size; ++id) {
    Inert& copy = all.items[id];
    copy.record = unit.records[id];
    copy.record.origin = nullptr;
    if (const Descriptor* op = std::exchange(copy.record.op, nullptr); copy.record.kind == RecordKind::call) {
      copy.op.name = op->name;
      copy.op.operand_count = op->operand_count;
      copy.op.attributes = op->attributes;
      copy.op.attribute_count = op->attribute_count;
    }
  }
  return all;
}();

/// What `Output` writes for the module, with the values of the numbers among its inputs.
template <class Output>
WEFT_NOINLINE std::string render_records(Listing unit, const Inert* inert, const index_t* numbers,
                                         const index_t* facts) {
  List<Record> records;
  for (int id = 0; id < unit.size; ++id) {
    Record record = inert[id].record;
    record.op = &inert[id].op;
    if (record.kind == RecordKind::size_input && record.bits < 0) {
      record.kind = RecordKind::size_literal;
      record.bits = facts[-1 - record.bits];
    } else if (record.kind == RecordKind::input && record.bits < 0) {
      record.kind = RecordKind::literal;
      const index_t bits = numbers[-1 - record.bits];
      record.bits = is_integer(record.type.dtype) ? wrapped(static_cast<std::uint64_t>(bits), record.type.dtype) : bits;
    }
    records.push(record);
  }
  unit.records = records.items;
  List<char> text;
  const Output output(text, unit, built_in<Output>());
  return {text.items, static_cast<std::size_t>(text.size)};
}

template <class Output, class Source>
std::string render_module(const index_t* numbers = nullptr, const index_t* facts = nullptr) {
  using Whole = Built<Source>;
  constexpr int size = Whole::listing.size, result_count = Whole::listing.result_count;
  static constexpr auto operands = trimmed<2 * Whole::snapshot.room_needed>(Whole::listing.operands);
  static constexpr auto table = trimmed<8 * Whole::snapshot.room_needed>(Whole::listing.table);
  static constexpr auto results = trimmed<result_count>(Whole::listing.results);
  return render_records<Output>({nullptr, operands.items, table.items, results.items, size, result_count},
                                inert_records<Source>.items, numbers, facts);
}

constexpr int input_count(const Listing& unit) {
  int count = 0;
  for (int id = 0; id < unit.size; ++id) count += unit.is_input(id) ? 1 : 0;
  return count;
}

template <class T>
concept Printable = Evaluable<T> || SeveralResults<T> || TypedFunction<T>;

template <template <class> class Output, class Value>
std::string render([[maybe_unused]] const Value& value) {
  if constexpr (TypedFunction<Value>) {
    return render_module<Output<char>, SourceOfModule<Value>>();
  } else {
    using Source = ExpressionModule<SourceOf<Value>>;
    constexpr int count = input_count(Built<Source>::listing);
    Inputs<count, 2 * max_rank * count, 0> inputs{};
    inputs.read(source_of(value));
    return render_module<Output<char>, Source>(inputs.numbers, inputs.facts);
  }
}

/// Writes the text to `chars`, if given, and returns its length.
template <class Source>
constexpr int print_constant(char* chars) {
  List<char> text;
  text.reserve(48 * Built<Source>::listing.size);
  const Printer<char> printer(text, Built<Source>::listing, built_in<Source>());
  for (int at = 0; chars != nullptr && at < text.size; ++at) chars[at] = text.items[at];
  return text.size;
}

template <class Source>
constexpr auto constant_text() {
  constexpr int size = print_constant<Source>(nullptr);
  char chars[size + 1] = {};
  print_constant<Source>(chars);
  return Text<sizeof(chars)>(chars);
}

}  // namespace detail::text

inline namespace WEFT_ISA {

/// A module, an expression or a call with several results, in Relay's text form. Each tensor that an expression reads
/// is a parameter of `@main`, and each C++ number is printed as its value.
template <detail::text::Printable Value>
std::string to_text(const Value& value) {
  return detail::text::render<detail::text::Printer>(value);
}

/// The same as a Graphviz graph, with a cluster for each function, arm and loop body.
template <detail::text::Printable Value>
std::string to_dot(const Value& value) {
  return detail::text::render<detail::text::Drawing>(value);
}

}  // namespace WEFT_ISA

/// `to_text(module)` as a constant, which `relay` takes: `structural_equal(relay<text_of<m>>, m)`.
template <TypedFunction auto Function>
inline constexpr auto text_of =
    detail::text::constant_text<detail::SourceOfModule<std::remove_cvref_t<decltype(Function)>>>();

}  // namespace weft
