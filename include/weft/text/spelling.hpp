// One row of the table that says how an op is written, as the parser and the printer read it.
#pragma once

#include <weft/text/syntax.hpp>

namespace weft::detail::text {

/// `terms` lists, with spaces between them, how the op's arguments differ from "operands, then the tag's attributes":
///
///     _            an operand, in its place             (_)          all operands, as one tuple
///     a_min        the next operand, as an attribute    [shape]      the other operands, as a list
///     dtype:key    the tag's attribute `key`            [axis]:key   the same, always printed as a list
///     mode?        an attribute that the row's form reads
///     exclude=False   an attribute that may have only this value
struct Spelling {
  const char* name;
  const char* terms;
  const char* tag;  // empty if the row only parses
  const char* const* keys;
  int key_count;
};

struct Term {
  enum Kind : std::uint8_t { end, positional, tuple, operand, key, optional, fixed } kind;
  bool list;
  Word name, rest;
};

/// Reads the term at `at`, and moves past it.
template <class Char>
constexpr Term next_term(const Char*& at) {
  while (*at == ' ') ++at;
  if (*at == '\0') return {Term::end, false, {at, 0}, {at, 0}};
  const bool list = *at == '[';
  const Word name = word_at(at, list ? 1 : 0);
  const int mark = name.size + (list ? 2 : 0);
  int end = mark;
  while (at[end] != ' ' && at[end] != '\0') ++end;
  const Term::Kind kind = at[mark] == ':'   ? Term::key
                          : at[mark] == '?' ? Term::optional
                          : at[mark] == '=' ? Term::fixed
                          : *at == '('      ? Term::tuple
                          : *at == '_'      ? Term::positional
                                            : Term::operand;
  const Term term{kind, list, name, {at + smaller(mark + 1, end), larger(end - mark - 1, 0)}};
  at = at + end;
  return term;
}

/// The term that has this name, or with `by_key` that renames this key.
template <class Char>
constexpr Term find_term(const Char* terms, Word name, bool by_key = false) {
  Term term = next_term(terms);
  while (term.kind != Term::end && !(by_key ? term.kind == Term::key && term.rest == name : term.name == name))
    term = next_term(terms);
  return term;
}

struct Spellings {
  const Spelling* rows;
  int count;
};

}  // namespace weft::detail::text
