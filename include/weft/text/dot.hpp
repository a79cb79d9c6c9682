// Draws a module in Graphviz's language.
#pragma once

#include <weft/text/call_printer.hpp>

namespace weft::detail::text {

template <class Char>
class Drawing {
 public:
  /// Appends the graph to `target`.
  Drawing(List<Char>& target, const Listing& unit, Spellings table) : out_(target), unit_(unit), table_(table) {
    out_ << "digraph weft {\n  node [shape=box];\n";
    const List<int> numbers(unit.size, 0);
    for (int id = 0, functions = 0, inputs = 0; id < unit.size; ++id)
      numbers[id] = unit.is(id, RecordKind::function) ? functions++ : unit.is_input(id) ? inputs++ : 0;
    nodes(0, unit.size, numbers);
    for (int id = 0; id < unit.size; ++id) {
      if (!unit.is(id, RecordKind::function)) continue;
      out_ << "  subgraph cluster" << id << " {\n  label=\"@f" << numbers[id] << "\";\n";
      nodes(id + 1, unit.other_end(id) + 1, numbers);
      out_ << "  }\n";
    }
    out_ << "  result [shape=ellipse];\n";
    // An edge inside a cluster would pull both its ends into it.
    for (int id = 0; id < unit.size; ++id) {
      for (int i = 0; is_drawn(id) && i < unit.records[id].count; ++i) edges(unit.operand(id, i), id);
    }
    for (int i = 0; i < unit.result_count; ++i) edges(unit.results[i], -1);
    out_ << "}\n";
  }

 private:
  Writer<Char> out_;
  const Listing& unit_;
  Spellings table_;

  /// Sizes that the types show are left out, and what only passes a value on becomes an edge.
  bool is_drawn(int id) const {
    const RecordKind kind = unit_.records[id].kind;
    return !is_known_size(unit_.records[id]) && !unit_.opens(id) && kind != RecordKind::output &&
           kind != RecordKind::range && kind != RecordKind::number;
  }

  void edges(int from, int to) {
    if (from < 0 || is_known_size(unit_.records[from])) return;
    if (!is_drawn(from)) {
      for (int i = 0; i < unit_.records[from].count; ++i) edges(unit_.operand(from, i), to);
      return;
    }
    out_ << "  n" << from << " -> ";
    to < 0 ? out_ << "result" : out_ << 'n' << to;
    out_ << (unit_.is(from, RecordKind::close) ? " [style=dashed];\n" : ";\n");
  }

  void nodes(int first, int last, const List<int>& numbers) {
    for (int id = first; id < last; ++id) {
      if (unit_.is(id, RecordKind::function)) {
        id = unit_.other_end(id);
      } else if (unit_.is(id, RecordKind::region)) {
        out_ << "  subgraph cluster" << id << " {\n  label=\"" << role_of_region(unit_.other_end(id)) << "\";\n";
        nodes(id + 1, unit_.other_end(id) + 1, numbers);
        out_ << "  }\n";
        id = unit_.other_end(id);
      } else if (is_drawn(id)) {
        node(id, numbers);
      }
    }
  }

  const char* role_of_region(int close) const {
    int user = close + 1;
    while (unit_.opens(user) || unit_.records[user].kind < RecordKind::branch)
      user = unit_.opens(user) ? unit_.other_end(user) + 1 : user + 1;
    if (unit_.is(user, RecordKind::branch)) return unit_.operand(user, 1) == close ? "then" : "else";
    return unit_.is(user, RecordKind::loop) && unit_.operand(user, 0) == close ? "test" : "step";
  }

  void node(int id, const List<int>& numbers) {
    List<Char> label;
    Writer<Char> text(label);
    text.marks_symbols = false;
    title(text, id, numbers);
    if (unit_.records[id].type.rank != no_type.rank) text << '\n' << unit_.records[id].type;
    for (int result = id + 1; unit_.is(result, RecordKind::output); ++result)
      text << '\n' << unit_.records[result].type;
    out_ << "  n" << id << " [label=\"";
    for (const Char letter : label) {
      const char* const escape = letter == '\n'   ? "\\n"
                                 : letter == '"'  ? "\\\""
                                 : letter == '\\' ? "\\\\"
                                 : letter == '&'  ? "&amp;"
                                                  : nullptr;
      escape != nullptr ? out_ << escape : out_ << letter;
    }
    const RecordKind kind = unit_.records[id].kind;
    out_ << (kind <= RecordKind::size_literal || kind == RecordKind::parameter || kind == RecordKind::close
                 ? "\", shape=ellipse];\n"
                 : "\"];\n");
  }

  void title(Writer<Char>& text, int id, const List<int>& numbers) const {
    const Record& record = unit_.records[id];
    switch (record.kind) {
      case RecordKind::call:
        text.name(word_of(spelling_of(table_, record).name), true);
        if (calls(record, "tap"))
          (text << ' ').quoted(record.op->attributes[0].values, record.op->attributes[0].count, '"');
        break;
      case RecordKind::literal:
      case RecordKind::size_literal: text.element(record.bits, record.type.dtype, false); break;
      case RecordKind::table: text << "constant"; break;
      case RecordKind::extent: text << "dim " << record.bits; break;
      case RecordKind::arithmetic: text << static_cast<char>(record.bits); break;
      case RecordKind::invoke: text << "@f" << numbers[unit_.other_end(unit_.operand(id, 0))]; break;
      case RecordKind::parameter: text << "parameter " << record.bits; break;
      case RecordKind::close: text << "result"; break;
      case RecordKind::as_size: text << "as_size"; break;
      case RecordKind::packed: text << "call_packed"; break;
      case RecordKind::branch: text << "if"; break;
      case RecordKind::loop: text << "while_loop"; break;
      case RecordKind::scan: text << "scan"; break;
      default: text << "%x" << numbers[id];
    }
  }
};

}  // namespace weft::detail::text
