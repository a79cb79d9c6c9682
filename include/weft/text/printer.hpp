// Prints a module as text that parses back into an equal one.
#pragma once

#include <weft/text/call_printer.hpp>

namespace weft::detail::text {

template <class Char>
class Printer : CallPrinter<Char> {
  using Base = CallPrinter<Char>;
  using Base::names_, Base::out_, Base::unit_, Base::use, Base::use_group;

 public:
  /// Appends the text to `target`.
  constexpr Printer(List<Char>& target, const Listing& unit, Spellings table) : Base(target, unit, table) {
    out_ << "#[version = \"0.0.5\"]\n";
    for (int id = 0, count = 0; id < unit.size; ++id) {
      if (unit.records[id].kind == RecordKind::function) names_[id] = count++;
    }
    for (int id = 0; id < unit.size; ++id) {
      if (unit.records[id].kind != RecordKind::function) continue;
      out_ << "def @f" << names_[id];
      definition(body_of(unit.other_end(id)));
      out_ << '\n';
    }
    out_ << "def @main";
    definition({0, unit.size, unit.results, unit.result_count, -1});
  }

 private:
  struct Body {
    int first, last;
    const int* results;
    int result_count;
    int carried;  // how many results are the state of a scan, or -1
  };
  int depth_ = 0, value_count_ = 0, parameter_count_ = 0;

  constexpr Body body_of(int close, int carried = -1) const {
    return {unit_.other_end(close) + 1, close, unit_.operands_of(close), unit_.records[close].count, carried};
  }

  constexpr void list_parameters(const Body& body, List<int>& ids) const {
    for (int id = body.first; body.first == 0 ? id < body.last : unit_.is(id, RecordKind::parameter); ++id) {
      if (body.first > 0 || unit_.is_input(id)) ids.push(id);
    }
  }

  constexpr void definition(const Body& body) {
    List<int> ids;
    list_parameters(body, ids);
    out_.local_names.size = value_count_ = parameter_count_ = 0;
    for (const int id : ids) {
      const StaticType& type = unit_.records[id].type;
      for (int axis = 0; axis < extent_count(type.rank); ++axis) {
        if (type.dims[axis].is_symbol()) out_.local_names.push(type.dims[axis].name0);
      }
    }
    parameters(body);
    out_ << "-> ";
    out_.grouped(body.result_count, [&](int i) { out_ << unit_.records[body.results[i]].type; });
    out_ << ' ';
    block(body);
    out_ << '\n';
  }

  constexpr void parameters(const Body& body) {
    List<int> ids;
    list_parameters(body, ids);
    out_ << '(';
    out_.joined(ids.size, [&](int i) {
      out_ << "%x" << (names_[ids[i]] = parameter_count_++) << ": " << unit_.records[ids[i]].type;
    });
    out_ << ") ";
  }

  constexpr void new_line() {
    out_ << '\n';
    for (int i = 0; i < depth_; ++i) out_ << "  ";
  }

  /// Whether the results are just what record `id` gives, and nothing comes after it.
  constexpr bool ends_with(const Body& body, int id) const {
    if (body.carried >= 0 || body.result_count == 0 || unit_.is(id, RecordKind::scan)) return false;
    const int first = unit_.records[id].type.rank == no_type.rank ? id + 1 : id;
    bool same = first + body.result_count == body.last;
    for (int i = 0; same && i < body.result_count; ++i)
      same = body.results[i] == first + i && (first + i == id || unit_.is(first + i, RecordKind::output));
    return same;
  }

  constexpr void block(const Body& body) {
    out_ << '{';
    ++depth_;
    bool ended = false;
    for (int id = body.first; id < body.last; ++id) {
      if (unit_.opens(id)) {
        id = unit_.other_end(id);
      } else if (!unit_.is_input(id) && !unit_.is(id, RecordKind::parameter) && !this->is_inline(id)) {
        new_line();
        ended = ends_with(body, id);
        if (!ended) out_ << '%' << (names_[id] = value_count_++) << " = ";
        statement(id);
        if (!ended) out_ << ';';
      }
    }
    if (!ended) {
      new_line();
      const auto group = [&](int first, int last) {
        out_.grouped(last - first, [&](int i) { use(body.results[first + i]); });
      };
      body.carried < 0
          ? group(0, body.result_count)
          : out_.grouped(
                2, [&](int half) { half == 0 ? group(0, body.carried) : group(body.carried, body.result_count); });
    }
    --depth_;
    new_line();
    out_ << '}';
  }

  constexpr void function(int close, int carried = -1) {
    out_ << "fn ";
    parameters(body_of(close));
    block(body_of(close, carried));
    out_ << ", ";
  }

  constexpr void arguments(int id, int first) {
    out_ << '(';
    out_.joined(unit_.records[id].count - first, [&](int i) { use(unit_.operand(id, first + i)); });
    out_ << ')';
  }

  constexpr void statement(int id) {
    const Record& record = unit_.records[id];
    const int* const given = unit_.operands_of(id);
    const int bits = static_cast<int>(record.bits);
    index_t position = 0;
    switch (record.kind) {
      case RecordKind::call: return this->call(id);
      case RecordKind::arithmetic:
        use(given[0]);
        out_ << ' ' << static_cast<char>(bits) << ' ';
        return use(given[1], unit_.records[given[1]].type.dims[0].is_constant());
      case RecordKind::invoke: out_ << "@f" << names_[unit_.other_end(given[0])]; return arguments(id, 1);
      case RecordKind::packed: out_ << "call_packed"; return arguments(id, 0);
      case RecordKind::as_size: out_ << "as_size"; return arguments(id, 0);
      case RecordKind::branch:
        out_ << "if (";
        use(given[0]);
        out_ << ") ";
        block(body_of(given[1]));
        out_ << " else ";
        return block(body_of(given[2]));
      case RecordKind::loop:
        out_ << "while_loop(";
        function(given[0]);
        function(given[1]);
        use_group(id, 2, record.count);
        break;
      case RecordKind::scan:
        out_ << "scan(";
        function(given[0], bits);
        use_group(id, 1, 1 + bits);
        out_ << ", ";
        use_group(id, 1 + bits, record.count);
        break;
      case RecordKind::extent:
        out_ << "dim(";
        use(given[0]);
        out_ << ", axis=" << bits;
        break;
      default:
        out_ << (record.kind == RecordKind::table ? "constant(" : "number(");
        record.kind == RecordKind::table ? this->table(id, 0, position) : use(given[0]);
        out_ << ", dtype=\"" << record.type.dtype << '"';
    }
    out_ << ')';
  }
};

}  // namespace weft::detail::text
