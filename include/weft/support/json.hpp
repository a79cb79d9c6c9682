// Reads JSON (RFC 8259) in constant evaluation or at run time, and writes its strings.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <weft/support/list.hpp>
#include <weft/support/text.hpp>

namespace weft::detail {

/// What a JSON value is, judged by its first character.
enum class JsonType : std::uint8_t { none, null, boolean, number, string, array, object };

constexpr const char* name_of(JsonType type) {
  constexpr const char* names[] = {"nothing", "null", "a boolean", "a number", "a string", "a list", "an object"};
  return names[static_cast<int>(type)];
}

/// Arrays and objects may be nested this deeply.
inline constexpr int deepest_json = 32;

/// How many bytes the UTF-8 character at `at` has, or 0 if there is none.
constexpr std::size_t utf8_length(std::string_view text, std::size_t at) {
  const auto lead = static_cast<unsigned char>(text[at]);
  if (lead < 0x80) return 1;
  const std::size_t length = lead < 0xC2 || lead > 0xF4 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (length > text.size() - at) return 0;
  // The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF.
  int least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80, most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (std::size_t i = 1; i < length; ++i, least = 0x80, most = 0xBF) {
    const auto next = static_cast<unsigned char>(text[at + i]);
    if (next < least || next > most) return 0;
  }
  return length;
}

/// Walks a text once and builds no tree: the caller asks for each value in turn. It also takes a byte-order mark, and
/// Python's `True`, `False` and `None`. The first mistake is kept; after it reads give zeros and loops end.
///
///     JsonReader json(text);
///     json.object([&](std::string_view key) {
///       if (key == "shape") json.array([&] { shape.push_back(json.integer()); }); else json.skip();
///     });
///     json.finish();
///     if (json.failed()) fail<FileError>(json.mistake.chars);  // line 1, column 12: expected an integer, found a
///     string
template <class Char = char>
class JsonReader {
 public:
  Message mistake;

  constexpr explicit JsonReader(std::string_view text) : text_(text), chars_(text.data()), size_(text.size()) {
    take("\xEF\xBB\xBF");
    start_ = at_;
  }

  constexpr bool failed() const { return mistake.size > 0; }

  /// Records a mistake of the caller's own at the current position, unless there is one already.
  template <class... Pieces>
  constexpr void refuse(const Pieces&... pieces) {
    if (failed()) return;
    index_t line = 1, column = 1;
    for (std::size_t at = start_; at < at_; ++at) {
      if (chars_[at] == '\n') ++line, column = 0;
      column += (chars_[at] & 0xC0) != 0x80 ? 1 : 0;
    }
    ((mistake << "line " << line << ", column " << column << ": ") << ... << pieces);
    at_ = size_;
  }

  /// The type of the next value, which stays unread.
  constexpr JsonType peek() {
    const Char first = skip_space();
    if (first == '{') return JsonType::object;
    if (first == '[') return JsonType::array;
    if (first == '"') return JsonType::string;
    if (first == '-' || is_digit(first)) return JsonType::number;
    if (ahead("true") || ahead("false") || ahead("True") || ahead("False")) return JsonType::boolean;
    return ahead("null") || ahead("None") ? JsonType::null : JsonType::none;
  }

  /// Calls `member(key)` for each member, which must read or skip one value. Repeated keys are the caller's to find.
  template <class Member>
  constexpr void object(const Member& member) {
    List<Char> decoded;
    sequence("{", "}", "an object", [&] {
      const std::string_view key = quoted(decoded, "a key in double quotes");
      skip_space();
      if (!take(":")) expected("a colon");
      if (!failed()) member(key);
    });
  }

  /// Calls `item()` for each item, which must read or skip one value.
  template <class Item>
  constexpr void array(const Item& item) {
    sequence("[", "]", "a list", item);
  }

  /// Valid UTF-8, with escapes decoded. The view lasts until the next string value is read or skipped.
  constexpr std::string_view string() { return quoted(decoded_, "a string"); }

  /// A number without fraction or exponent, exactly.
  constexpr std::int64_t integer() {
    if (peek() != JsonType::number) return expected("an integer"), 0;
    const std::size_t first = at_;
    const bool whole = number(), negative = chars_[first] == '-';
    const std::uint64_t most = (std::uint64_t{1} << 63) - (negative ? 0 : 1);
    std::uint64_t size = 0;
    for (std::size_t at = first + (negative ? 1 : 0); at < at_ && !failed(); ++at) {
      const auto digit = static_cast<std::uint64_t>(chars_[at] - '0');
      if (!whole || size > (most - digit) / 10) {
        at_ = first;
        refuse(whole ? "the integer does not fit 64 bits" : "expected an integer, found a fraction or an exponent");
      }
      size = size * 10 + digit;
    }
    return failed() ? 0 : static_cast<std::int64_t>(negative ? 0 - size : size);
  }

  constexpr bool boolean() {
    skip_space();
    if (take("true") || take("True")) return true;
    if (!take("false") && !take("False")) expected("true or false");
    return false;
  }

  /// Checks the next value, whatever it is, and passes over it.
  constexpr void skip() {
    switch (peek()) {
      case JsonType::none: expected("a value"); break;
      case JsonType::null: at_ += 4; break;
      case JsonType::boolean: boolean(); break;
      case JsonType::number: number(); break;
      case JsonType::string: string(); break;
      case JsonType::array: array([&] { skip(); }); break;
      case JsonType::object: object([&](std::string_view) { skip(); }); break;
    }
  }

  /// Skips the next value, and gives its text.
  constexpr std::string_view raw() {
    skip_space();
    const std::size_t first = at_;
    skip();
    return text_.substr(first, failed() ? 0 : at_ - first);
  }

  /// Refuses anything but white space after the last value.
  constexpr void finish() {
    skip_space();
    if (at_ < size_) expected("the end");
  }

  /// Refuses the next value as not being `what`.
  constexpr void expected(const char* what) {
    const JsonType type = peek();
    if (at_ == size_) return refuse("expected ", what, ", found the end");
    if (type != JsonType::none) return refuse("expected ", what, ", found ", name_of(type));
    const std::size_t length = (chars_[at_] & 0xFF) < ' ' ? 0 : utf8_length(text_, at_);
    if (length == 0) return refuse("expected ", what, ", found the byte ", chars_[at_] & 0xFF);
    Char found[5] = {};
    for (std::size_t i = 0; i < length; ++i) found[i] = chars_[at_ + i];
    refuse("expected ", what, ", found ", +found);
  }

 private:
  static constexpr bool is_digit(Char letter) { return letter >= '0' && letter <= '9'; }
  constexpr Char next() const { return at_ < size_ ? chars_[at_] : '\0'; }

  constexpr Char skip_space() {
    for (;; ++at_) {
      const Char letter = next();
      if (letter != ' ' && letter != '\n' && letter != '\r' && letter != '\t') return letter;
    }
  }

  constexpr bool ahead(const char* word) const {
    for (std::size_t at = at_; *word != '\0'; ++at, ++word)
      if (at == size_ || chars_[at] != *word) return false;
    return true;
  }
  constexpr bool take(const char* word) {
    if (!ahead(word)) return false;
    for (; *word != '\0'; ++word) ++at_;
    return true;
  }

  template <class Item>
  constexpr void sequence(const char* open, const char* close, const char* what, const Item& item) {
    if (skip_space() != *open) return expected(what);
    if (depth_ == deepest_json) return refuse("lists and objects are nested more than ", deepest_json, " deep");
    ++at_, ++depth_;
    if (skip_space() != *close) {
      do {
        item();
        skip_space();
      } while (take(","));
    }
    if (!take(close)) expected(*close == ']' ? "a comma or ]" : "a comma or }");
    --depth_;
  }

  constexpr void digits() {
    if (!is_digit(next())) refuse("expected a digit");
    while (is_digit(next())) ++at_;
  }

  /// Passes over a number, and tells whether it has neither fraction nor exponent.
  constexpr bool number() {
    take("-");
    if (!take("0")) digits();
    if (is_digit(next())) refuse("a number has a leading zero");
    const std::size_t whole = at_;
    if (take(".")) digits();
    if (take("e") || take("E")) {
      if (!take("+")) take("-");
      digits();
    }
    return at_ == whole;
  }

  constexpr unsigned code_unit() {
    unsigned unit = 0;
    for (int i = 0; i < 4; ++i, ++at_) {
      const int letter = next() | 0x20;
      if (!is_digit(next()) && (letter < 'a' || letter > 'f')) return refuse("\\u needs four hexadecimal digits"), 0;
      unit = unit * 16 + static_cast<unsigned>(letter <= '9' ? letter - '0' : letter - 'a' + 10);
    }
    return unit;
  }

  /// Decodes what follows a backslash.
  constexpr void escape(List<Char>& decoded) {
    for (const char* pair = "\"\"\\\\//b\bf\fn\nr\rt\t"; *pair != '\0'; pair += 2)
      if (next() == pair[0]) return ++at_, void(decoded.push(pair[1]));
    if (!take("u")) return refuse("a backslash must be followed by one of \" \\ / b f n r t u");
    unsigned point = code_unit();
    if (point >> 11 == 0xD800 >> 11) {
      const unsigned low = point < 0xDC00 && take("\\u") ? code_unit() : 0;
      if (low >> 10 != 0xDC00 >> 10) return refuse("half of a surrogate pair stands alone");
      point = 0x10000 + ((point & 0x3FF) << 10 | (low & 0x3FF));
    }
    int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    decoded.push(static_cast<Char>(more == 0 ? point : 0xFF80U >> more | point >> 6 * more));
    while (more-- > 0) decoded.push(static_cast<Char>(0x80 | (point >> 6 * more & 0x3F)));
  }

  /// A view of the text, or of `decoded` if the string has escapes.
  constexpr std::string_view quoted(List<Char>& decoded, const char* what) {
    if (skip_space() != '"') return expected(what), std::string_view();
    const std::size_t first = ++at_;
    std::size_t copied = first;
    const auto catch_up = [&] {
      if (at_ - first > longest_decoded) return refuse("a string with escapes is longer than 256 MB");
      for (; copied < at_; ++copied) decoded.push(chars_[copied]);
    };
    decoded.size = 0;
    while (next() != '"' && !failed()) {
      const auto letter = static_cast<unsigned char>(next());
      if (letter == '\\') {
        catch_up();
        if (take("\\")) escape(decoded);
        copied = at_;
      } else if (letter < ' ') {
        refuse(at_ == size_ || letter == '\n' || letter == '\r' ? "a string has no closing quote"
                                                                : "a control character in a string must be escaped");
      } else if (const std::size_t length = letter < 0x80 ? 1 : utf8_length(text_, at_); length > 0) {
        at_ += length;
      } else {
        refuse("a string is not valid UTF-8");
      }
    }
    if (copied != first && !failed()) catch_up();
    if (!take("\"")) return {};
    if (copied == first) return {chars_ + first, at_ - 1 - first};
    return {decoded.items, static_cast<std::size_t>(decoded.size)};
  }

  static constexpr std::size_t longest_decoded = std::size_t{1} << 28;  // a List counts in `int`

  std::string_view text_;
  const Char* chars_;
  std::size_t size_, start_ = 0, at_ = 0;
  int depth_ = 0;
  List<Char> decoded_;
};

/// Appends `text`, which should be UTF-8, to a `std::string` or the like as a JSON string, quotes included.
template <class String>
constexpr void append_json_string(String& out, std::string_view text) {
  out.push_back('"');
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < ' ') {
      const char escaped[] = {'\\', 'u', '0', '0', "01"[code / 16], "0123456789abcdef"[code % 16]};
      for (const char part : escaped) out.push_back(part);
    } else {
      if (letter == '"' || letter == '\\') out.push_back('\\');
      out.push_back(letter);
    }
  }
  out.push_back('"');
}

}  // namespace weft::detail
