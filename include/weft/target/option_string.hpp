// The quoting of option strings, such as `llvm -mattr=+avx2,+fma -model='a b'`, in both directions.
#pragma once

#include <string_view>

#include <weft/support/json.hpp>
#include <weft/target/words.hpp>

namespace weft::detail {

/// Where the first `stop` outside quotes and escapes is, a space standing for any blank; else the size, and one more if
/// a quote or an escape is left open.
constexpr std::size_t find_unquoted(std::string_view text, char stop) {
  bool quoted = false;
  std::size_t at = 0;
  for (; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (!quoted && (stop == ' ' ? is_blank(text[at]) : text[at] == stop)) return at;
    quoted = quoted != (text[at] == '\'');
  }
  return quoted ? text.size() + 1 : at;
}

/// Takes one level of quoting off a value: quotes around all of it, then blanks at its ends, then the escapes that are
/// not inside further quotes.
template <class Char>
constexpr void unquote(std::string_view text, Chars<Char>& out) {
  if (text.starts_with('\'') && find_unquoted(text.substr(1), '\'') + 2 == text.size())
    text = text.substr(1, text.size() - 2);
  while (!text.empty() && is_blank(text[0])) text.remove_prefix(1);
  bool quoted = false;
  int kept = out.list.size;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    const bool escapes = letter == '\\' && at + 1 < text.size();
    if (!escapes || quoted) out.push_back(letter);
    if (escapes) out.push_back(text[++at]);
    quoted = quoted != (letter == '\'');
    if (!is_blank(letter)) kept = out.list.size;
  }
  out.list.size = kept;
}

/// What `unquote` turns back into `text`, and no split cuts.
template <class String>
String quote(const String& text) {
  if (!text.empty() && text.find_first_of(" \t\n\v\f\r,'\"\\") == String::npos) return text;
  String out = "'";
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool outermost = at == 0 || at + 1 == text.size();
    if (text[at] == '\'' || text[at] == '\\' || (outermost && is_blank(text[at]))) out += '\\';
    out += text[at];
  }
  return out + '\'';
}

/// The next JSON value as an option's value. Maps and targets stay JSON.
template <class String, class Char>
String option_value(JsonReader<Char>& json, bool nested = false) {
  const JsonType type = json.peek();
  if (type == JsonType::boolean) return json.boolean() ? "1" : "0";
  if (type != JsonType::array) return quote(String(type == JsonType::string ? json.string() : json.raw()));
  String items;
  json.array([&] {
    if (!items.empty()) items += ',';
    items += option_value<String>(json, true);
  });
  return nested || items.empty() || items[0] == '\'' ? quote(items) : items;
}

}  // namespace weft::detail
