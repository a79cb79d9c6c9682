// Turns a call as it is written into the operands and attributes of a row of the spellings.
#pragma once

#include <weft/text/builder.hpp>
#include <weft/text/spelling.hpp>

namespace weft::detail::text {

template <class Char>
class CallBuilder : public Builder<Char> {
  using Base = Builder<Char>;

 public:
  using Base::nodes;

  constexpr CallBuilder(const Char* text, std::size_t size, Spellings table) : Base(text, size), table_(table) {}

 protected:
  using Base::add;
  using Base::child;
  using Base::fail;
  using Base::pending_;
  using Base::text_;
  using typename Base::Double, typename Base::Single;

  /// The row with this name. Failing that, or after `weft.`, the op whose tag has it: its row plus the number of rows.
  constexpr int find_row(Word name) {
    if (name.size == 0) return -1;
    Found& recent = recent_[(name.size * 5 + name.chars[name.size - 1] * 3 + name.chars[name.size / 2]) & 63];
    if (!(recent.name == name)) recent = {name, search_rows(name)};
    return recent.row;
  }
  constexpr int search_rows(Word name) const {
    const bool own = name.size > 5 && Word{name.chars, 5} == "weft.";
    const Word bare = own ? Word{name.chars + 5, name.size - 5} : name;
    const Spelling* const rows = table_.rows;
    if (bare.size == 0) return -1;
    for (int i = table_.count - 1; i >= 0 && !own; --i)
      if (rows[i].name[0] == name.chars[0] && name == rows[i].name) return i;
    for (int i = table_.count - 1; i >= 0; --i)
      if (rows[i].tag[0] == bare.chars[0] && bare == rows[i].tag) return i + table_.count;
    return -1;
  }

  /// The call whose arguments are pending from `mark` on.
  constexpr int call(Word name, int at, int row, int mark) {
    const Spelling& spelling = table_.rows[row % table_.count];
    const char* const terms = row < table_.count ? spelling.terms : "";
    if (pending_.size == mark || nodes.items[pending_.items[pending_.size - 1]].kind != Syntax::attribute)
      return this->gather(Syntax::call, at, mark, row);
    List<int> given;
    int operands = pending_.size;
    while (operands > mark && nodes[pending_[operands - 1]].kind == Syntax::attribute) --operands;
    for (int i = operands; i < pending_.size; ++i) given.push(pending_[i]);
    pending_.size = operands;
    add_attributes(name, spelling, terms, given);
    return this->gather(Syntax::call, at, mark, row);
  }

  /// `constant([[1, 2], [3, 4]], dtype="float32")`, whose arguments are pending from `mark` on.
  constexpr int table(int at, int mark) {
    const int count = pending_.size - mark, last = count == 2 ? pending_[mark + 1] : 0;
    if (nodes[last].kind != Syntax::attribute || !(name_of(last) == "dtype") ||
        nodes[child(last, 0)].kind != Syntax::dtype)
      return fail(at, "constant takes a list and a dtype");
    const int list = pending_[mark];
    const DType dtype = nodes[child(last, 0)].dtype;
    pending_.size = mark;
    for (int id = list; nodes[id].kind == Syntax::list; id = nodes[id].count > 0 ? child(id, 0) : 0)
      pending_.push(add(Syntax::whole, at, nodes[id].count));
    const int rank = pending_.size - mark;
    if (rank > max_rank) return fail(at, "a tensor has at most 8 axes");
    add_elements(list, dtype, mark, mark + rank);
    return this->gather(Syntax::table, at, mark, rank, dtype);
  }

  /// The bits that a record keeps for a `whole`, `real` or `truth` of this type.
  constexpr index_t bits_as(const Node& number, DType dtype) {
    const bool real = is_floating(number.dtype), negative = number.value < 0 && number.dtype != DType::uint64;
    const auto raw = static_cast<std::uint64_t>(number.value);
    const std::uint64_t magnitude = negative ? 0 - raw : raw;
    bool fits = !real && type_holds(dtype, magnitude, negative);
    std::uint64_t bits = raw;
    if (is_floating(dtype)) {
      const std::uint64_t wide = real ? raw : Double::nearest({magnitude, 0, false}) | (negative ? Double::sign : 0);
      bits = dtype == DType::float64 ? wide : Single::narrow(wide);
      fits = dtype == DType::float64 || Single::magnitude(bits) != Single::infinity ||
             Double::magnitude(wide) == Double::infinity;
    }
    if (!fits) fail(number.at, "the number does not fit ", type_names[static_cast<int>(dtype)]);
    return static_cast<index_t>(bits);
  }

 private:
  struct Found {
    Word name;
    int row;
  };
  Spellings table_;
  List<Found> recent_{64, {{}, -1}};

  constexpr Word name_of(int attribute) const { return word_at(text_, nodes[attribute].at); }

  constexpr void add_attributes(Word op, const Spelling& spelling, const char* terms, const List<int>& given) {
    bool skipped = false;
    const char* rest = terms;
    for (Term term = next_term(rest); term.kind != Term::end; term = next_term(rest)) {
      if (term.kind != Term::operand) continue;
      int found = 0;
      for (const int id : given) found = name_of(id) == term.name ? child(id, 0) : found;
      if (nodes[found].kind == Syntax::none) {
        skipped = true;
      } else {
        if (skipped) fail(nodes[found].at, op, ": an attribute that comes before ", term.name, " is missing");
        pending_.push(as_whole(found));
      }
    }
    for (int i = 0; i < given.size && !this->failed(); ++i) {
      const int id = given[i], at = nodes[id].at;
      const Word name = name_of(id);
      for (int j = 0; j < i; ++j)
        if (name_of(given[j]) == name) fail(at, op, ": repeated attribute: ", name);
      const Term term = find_term(terms, name);
      const int key = term.kind == Term::end || term.kind == Term::key
                          ? (term.kind == Term::key ? term.rest : name).among(spelling.keys, spelling.key_count)
                          : -1;
      if (key < 0 && term.kind < Term::operand) fail(at, op, ": unknown attribute: ", name);
      if (term.kind == Term::fixed && !is_spelled(child(id, 0), term.rest))
        fail(at, op, ": only ", name, "=", term.rest, " is supported");
      nodes[id].value = key;
      if (term.kind == Term::optional && nodes[child(id, 0)].kind != Syntax::none) pending_.push(id);
    }
    for (int i = 0; i < given.size && !this->failed(); ++i) {
      const index_t key = nodes[given[i]].value;
      if (key >= 0 && fit_to_key(word_of(spelling.keys[key]), given[i])) pending_.push(given[i]);
    }
  }

  constexpr bool is_spelled(int id, Word wanted) const {
    const Node& node = nodes[id];
    if (node.kind == Syntax::string) return string_is(id, wanted);
    if (node.kind != Syntax::truth && node.kind != Syntax::whole) return node.kind == Syntax::none;
    return wanted == (Message() << node.value).chars || (node.value == 0 && wanted == "False") ||
           (node.value == 1 && wanted == "True");
  }
  constexpr bool string_is(int id, Word wanted) const {
    int same = 0;
    while (same < nodes[id].count && same < wanted.size && child(id, same) == wanted.chars[same]) ++same;
    return same == wanted.size && same == nodes[id].count;
  }

  /// Relay writes the bounds of `clip` as floating numbers, for integer tensors too.
  constexpr int as_whole(int id) {
    const auto bits = static_cast<std::uint64_t>(nodes[id].value);
    if (nodes[id].kind != Syntax::real || (bits << 1 >> 53) > 1023 + 52 || bits == std::uint64_t{1} << 63) return id;
    const auto whole = static_cast<index_t>(std::bit_cast<double>(bits));
    return std::bit_cast<std::uint64_t>(static_cast<double>(whole)) == bits ? add(Syntax::whole, nodes[id].at, whole)
                                                                            : id;
  }

  /// Gives the value of a built-in attribute the kind that its key needs. False if it says the same as leaving it out.
  constexpr bool fit_to_key(Word key, int attribute) {
    const int id = child(attribute, 0);
    Node value = nodes[id];
    const auto refuse = [&](const char* wanted) { fail(nodes[attribute].at, name_of(attribute), " takes ", wanted); };
    if (value.kind == Syntax::none) return false;
    if (key == "keepdims" || key == "descending" || key == "approximate" || key == "allow_empty" ||
        key == "from_front" || key == "reduced") {
      if (!is_spelled(id, word_of("True")) && !is_spelled(id, word_of("False"))) refuse("True or False");
      value.kind = Syntax::truth;
    } else if (key == "out_type") {
      if (value.kind == Syntax::string && (value.count == 0 || string_is(id, word_of("void")))) return false;
      if (value.kind != Syntax::dtype) refuse("the name of an element type in quotes, such as float32");
    } else if (key == "pad_mode") {
      value = {Syntax::whole, DType::int64, value.at, -1, 0, 0, 3, -1};
      while (value.value >= 0 && !(nodes[id].kind == Syntax::string && string_is(id, word_of(pad_modes[value.value]))))
        --value.value;
      if (value.value < 0) refuse("constant, edge, reflect or wrap, in quotes");
      if (value.value == 0) return false;
    } else if ((key == "name" || key == "equation") && value.kind == Syntax::dtype) {
      value.kind = Syntax::string;
    } else if (key == "epsilon" && value.kind == Syntax::whole) {
      value = {Syntax::real, DType::float64, value.at, -1, 0, 0, bits_as(value, DType::float64), -1};
    } else if (key == "axis" && (value.kind == Syntax::truth || value.kind == Syntax::real)) {
      refuse("an integer or a list of them");
    }
    if (value.kind < Syntax::parameter) this->children[nodes[attribute].first] = nodes.push(value);
    return value.kind != Syntax::truth || value.value != 0;
  }

  /// Adds the elements of `id`, whose extents must be those that are pending from `axis` up to `last`.
  constexpr void add_elements(int id, DType dtype, int axis, int last) {
    const Node node = nodes[id];
    if (axis == last && node.kind >= Syntax::whole && node.kind <= Syntax::truth) {
      pending_.push(add(Syntax::whole, node.at, bits_as(node, dtype)));
    } else if (axis == last || node.kind != Syntax::list || node.count != nodes[pending_[axis]].value) {
      fail(node.at, "constant takes numbers, in lists of equal length");
    } else {
      for (int i = 0; i < node.count && !this->failed(); ++i) add_elements(child(id, i), dtype, axis + 1, last);
    }
  }
};

}  // namespace weft::detail::text
