// Small text tools for targets, which work in constant evaluation.
#pragma once

#include <cstddef>
#include <string_view>

#include <weft/support/list.hpp>
#include <weft/support/text.hpp>

namespace weft::detail {

constexpr bool is_blank(char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); }

/// Removes the first of some words, which spaces separate, and returns it.
constexpr std::string_view take_word(std::string_view& words) {
  std::size_t size = 0;
  while (size < words.size() && words[size] != ' ') ++size;
  const std::string_view word = words.substr(0, size);
  words.remove_prefix(smaller(size + 1, words.size()));
  return word;
}

constexpr bool has_word(std::string_view words, std::string_view word) {
  while (!words.empty())
    if (take_word(words) == word) return true;
  return false;
}

/// Writes the start of a user's text, cut between characters.
constexpr Message& operator<<(Message& message, std::string_view text) {
  constexpr std::size_t most = 60;
  std::size_t size = smaller(text.size(), most);
  while (size > 0 && size < text.size() && (text[size] & 0xC0) == 0x80) --size;
  for (const char letter : text.substr(0, size)) message << (letter == '\0' ? '?' : letter);
  return message << (size < text.size() ? "..." : "");
}

/// A string that grows.
template <class Char = char>
struct Chars {
  List<Char> list{0, Char{}};

  constexpr void push_back(char letter) { list.push(letter); }
  constexpr Chars& operator<<(std::string_view text) {
    for (const char letter : text) list.push(letter);
    return *this;
  }
  constexpr std::string_view view() const { return {list.items, static_cast<std::size_t>(list.size)}; }
};

/// Copies of texts, which stay where they are for as long as this lives.
template <class Char = char>
class Copies {
 public:
  constexpr Copies() = default;
  Copies(const Copies&) = delete;
  Copies& operator=(const Copies&) = delete;
  constexpr ~Copies() {
    for (int i = 0; i < blocks_.size; ++i) delete[] blocks_[i];
  }

  constexpr std::string_view keep(std::string_view text) {
    const int at = blocks_.push(nullptr);
    Char* const copy = blocks_[at] = new Char[text.size() + 1];
    for (std::size_t i = 0; i < text.size(); ++i) copy[i] = text[i];
    return {copy, text.size()};
  }

 private:
  List<Char*> blocks_;
};

}  // namespace weft::detail
