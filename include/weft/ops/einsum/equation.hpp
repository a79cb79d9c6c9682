// Reads the equation of an `einsum`.
#pragma once

#include <cstdint>

#include <weft/support/config.hpp>
#include <weft/support/list.hpp>

namespace weft::detail::summation {

/// The axes that an ellipsis stands for are the labels below `max_rank`, aligned at the last. Letters follow.
inline constexpr int label_count = max_rank + 52;

/// One bit for each label.
using LabelSet = std::uint64_t;
constexpr bool holds(LabelSet set, int label) { return (set >> label & 1U) != 0; }

/// Up to `max_rank` labels or axes, packed into one integer so that nvcc takes them as a template argument.
struct Word {
  std::uint64_t bits = 0;

  constexpr int size() const { return static_cast<int>(bits & 15); }
  constexpr int operator[](int at) const { return static_cast<int>(bits >> (4 + 6 * at) & 63); }
  constexpr void push(int item) { bits += 1 + (static_cast<std::uint64_t>(item) << (4 + 6 * size())); }
  /// The first position of an item, or `size()`.
  constexpr int find(int item) const {
    int at = 0;
    while (at < size() && (*this)[at] != item) ++at;
    return at;
  }
  constexpr LabelSet set() const {
    LabelSet all = 0;
    for (int at = 0; at < size(); ++at) all |= LabelSet{1} << (*this)[at];
    return all;
  }
  /// This, followed by those items of `more` that are `among` a set and are not here yet.
  constexpr Word with(Word more, LabelSet among = ~LabelSet{0}) const {
    Word result = *this;
    for (int at = 0; at < more.size(); ++at) {
      if (holds(among & ~result.set(), more[at])) result.push(more[at]);
    }
    return result;
  }
  /// The positions of the items that are `among` a set.
  constexpr Word positions(LabelSet among) const {
    Word result;
    for (int at = 0; at < size(); ++at) {
      if (holds(among, (*this)[at])) result.push(at);
    }
    return result;
  }
  /// The position of each item in `other`.
  constexpr Word places_in(Word other) const {
    Word result;
    for (int at = 0; at < size(); ++at) result.push(other.find((*this)[at]));
    return result;
  }
};

/// The labels of the axes of each operand and of the result, or else a `mistake`.
class Equation {
 public:
  List<Word> operands;
  Word result;
  const char* mistake = "";

  constexpr Equation(const index_t* text, const int* ranks, int count) : operands(count, Word{}), at_(text) {
    LabelSet seen = 0, repeated = 0;
    int spread = 0, read = 0;  // the most axes that an ellipsis stands for
    do {
      const Term term = read_term();
      if (read >= count) continue;
      const int rest = ranks[read] - term.letters.size();
      if (rest < 0 || (rest > 0 && term.ellipsis < 0)) refuse("an operand does not have one subscript for each axis");
      spread = larger(spread, rest);
      const Word labels = operands[read] = expand(term, rest);
      for (int axis = 0; axis < labels.size(); ++axis) {
        repeated |= seen & LabelSet{1} << labels[axis];
        seen |= LabelSet{1} << labels[axis];
      }
    } while (++read, accept(","));

    Term term{{}, 0};
    if (accept("->")) {
      term = read_term();
    } else {
      for (int label = max_rank; label < label_count; ++label) {
        if (holds(seen & ~repeated, label)) add(term.letters, label);
      }
    }
    if (*at_ != 0) mistake = "an equation holds only letters, commas between operands, one ... in each, and one ->";
    if (read != count && *at_ == 0) mistake = "the equation is for another number of operands";
    if (spread > 0 && term.ellipsis < 0) refuse("the result needs a ... for the axes that it stands for");
    result = expand(term, spread);
    if ((result.set() & ~seen) != 0) refuse("a subscript of the result is in no operand");
    if (Word{}.with(result).size() != result.size()) refuse("a subscript of the result is repeated");
  }

 private:
  struct Term {
    Word letters;
    int ellipsis;  // the number of letters before it, or -1
  };

  constexpr void refuse(const char* cause) {
    if (*mistake == '\0') mistake = cause;
  }
  constexpr void add(Word& labels, int label) {
    labels.size() < max_rank ? labels.push(label) : refuse("a tensor has at most 8 axes");
  }
  constexpr bool accept(const char* token) {
    while (*at_ == ' ' || (*at_ >= '\t' && *at_ <= '\r')) ++at_;
    int length = 0;
    while (token[length] != '\0' && at_[length] == token[length]) ++length;
    if (token[length] == '\0') at_ += length;
    return token[length] == '\0';
  }

  constexpr Term read_term() {
    Term term{{}, -1};
    while (accept("")) {
      if (*at_ >= 'A' && *at_ <= 'Z') {
        add(term.letters, max_rank + static_cast<int>(*at_++ - 'A'));
      } else if (*at_ >= 'a' && *at_ <= 'z') {
        add(term.letters, max_rank + 26 + static_cast<int>(*at_++ - 'a'));
      } else if (term.ellipsis < 0 && accept("...")) {
        term.ellipsis = term.letters.size();
      } else {
        break;
      }
    }
    return term;
  }

  constexpr Word expand(Term term, int spread) {
    Word labels;
    for (int at = 0; at <= term.letters.size(); ++at) {
      for (int back = spread; at == term.ellipsis && back > 0; --back) add(labels, max_rank - back);
      if (at < term.letters.size()) add(labels, term.letters[at]);
    }
    return labels;
  }

  const index_t* at_;
};

}  // namespace weft::detail::summation
