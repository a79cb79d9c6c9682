// Dimensions as template arguments: constants, symbols, canonical arithmetic on them, and `dyn`.
#pragma once

#include <concepts>
#include <cstdint>

#include <weft/support/config.hpp>
#include <weft/support/text.hpp>

namespace weft {

/// What a type knows about one extent: `(constant + terms) / divisor`, rounded down, or nothing (`dyn`).
/// Equal expressions have equal members. There are no arrays among them, because nvcc cannot respell those.
struct Dim {
  index_t constant;
  index_t divisor;                           // 0 stands for 1, and -1 marks `dyn`
  index_t term0, term1, term2;               // coefficient * 256 + two bits of exponent for each name; 0 when unused
  std::uint64_t name0, name1, name2, name3;  // ascending; 0 when unused

  template <std::integral Integer>
  constexpr Dim(Integer value)  // NOLINT(google-explicit-constructor): `Tensor<float, 2, 3>`
      : Dim(static_cast<index_t>(value), 0, 0, 0, 0, 0, 0, 0, 0) {}
  constexpr Dim(index_t c, index_t d, index_t t0 = 0, index_t t1 = 0, index_t t2 = 0, std::uint64_t n0 = 0,
                std::uint64_t n1 = 0, std::uint64_t n2 = 0, std::uint64_t n3 = 0)
      : constant(c), divisor(d), term0(t0), term1(t1), term2(t2), name0(n0), name1(n1), name2(n2), name3(n3) {}
  constexpr Dim() : Dim(0) {}

  constexpr bool is_dyn() const { return divisor < 0; }
  constexpr bool is_constant() const { return divisor == 0 && term0 == 0; }
  constexpr bool is_symbol() const { return term0 == 257 && term1 == 0 && constant == 0 && divisor == 0; }
  constexpr bool operator==(const Dim&) const = default;
};

/// An anonymous run-time dimension. It broadcasts when it is 1.
inline constexpr Dim dyn{0, -1};

namespace detail {

/// Packs up to nine ASCII letters. A longer name keeps five, and a hash of the whole.
constexpr std::uint64_t pack_name(const char* name) {
  std::uint64_t packed = 0;
  std::uint32_t hash = 2166136261U;
  bool fits = true;
  for (int i = 0; name[i] != '\0'; ++i) {
    const auto letter = static_cast<unsigned char>(name[i]);
    fits = fits && i < 9 && letter < 128;
    if (i < 9) packed |= std::uint64_t{letter < 128 ? letter : static_cast<unsigned char>('?')} << (56 - 7 * i);
    hash = (hash ^ letter) * 16777619U;
  }
  return fits ? packed : std::uint64_t{1} << 63 | packed >> 28 << 28 | hash >> 4;
}

constexpr Dim symbol_dim(std::uint64_t name) { return {0, 0, 257, 0, 0, name}; }

constexpr index_t floor_divide(index_t a, index_t b) {
  if (b == 0) return 0;
  if (b == -1) return static_cast<index_t>(0 - static_cast<std::uint64_t>(a));
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

constexpr index_t common_divisor(index_t a, index_t b) { return b == 0 ? (a < 0 ? -a : a) : common_divisor(b, a % b); }

/// A Dim unpacked for arithmetic. Anything that outgrows a Dim becomes `dyn`.
struct Polynomial {
  struct Term {
    index_t coefficient;
    unsigned powers;
  };
  Term terms[18] = {};
  int count = 0;
  std::uint64_t names[8] = {};
  int name_count = 0;
  bool too_large = false;

  /// Makes room for the names of `dim`. Call it for every operand before adding terms.
  constexpr void mention(const Dim& dim) {
    const std::uint64_t used[] = {dim.name0, dim.name1, dim.name2, dim.name3};
    for (const std::uint64_t name : used) {
      if (name == 0 || position(name) < name_count) continue;
      int at = name_count++;
      for (; at > 0 && names[at - 1] > name; --at) names[at] = names[at - 1];
      names[at] = name;
    }
  }
  constexpr int position(std::uint64_t name) const {
    int at = 0;
    while (at < name_count && names[at] != name) ++at;
    return at;
  }
  /// Term `which` of `dim` over this polynomial's names, four bits to an exponent. Term 3 is the constant.
  constexpr Term term_of(const Dim& dim, int which) const {
    if (which == 3) return {dim.constant, 0};
    const index_t packed = which == 0 ? dim.term0 : which == 1 ? dim.term1 : dim.term2;
    const std::uint64_t used[] = {dim.name0, dim.name1, dim.name2, dim.name3};
    unsigned powers = 0;
    for (int i = 0; i < 4 && packed != 0 && used[i] != 0; ++i) {
      powers |= static_cast<unsigned>(packed >> (2 * i) & 3) << (4 * position(used[i]));
    }
    return {packed >> 8, powers};
  }
  constexpr void add(Term term, index_t factor) {
    if (term.coefficient == 0 || factor == 0) return;
    constexpr index_t limit = index_t{1} << 52;
    const auto exceeds = [](index_t value, index_t bound) { return value > bound || value < -bound; };
    if (exceeds(factor, limit) || exceeds(term.coefficient, limit / (factor < 0 ? -factor : factor))) {
      too_large = true;
      return;
    }
    int at = 0;
    while (at < count && terms[at].powers != term.powers) ++at;
    if (at == count) {
      for (++count; at > 0 && terms[at - 1].powers < term.powers; --at) terms[at] = terms[at - 1];
      terms[at] = {0, term.powers};
    }
    terms[at].coefficient += term.coefficient * factor;
    too_large = too_large || exceeds(terms[at].coefficient, limit);
  }
  constexpr void add_dim(const Dim& dim, index_t factor) {
    for (int i = 0; i < 4; ++i) add(term_of(dim, i), factor);
  }

  /// This polynomial over a positive `divisor`, rounded down.
  constexpr Dim over(index_t divisor) const {
    index_t constant = 0, shared = divisor;
    unsigned used = 0;
    for (int i = 0; i < count; ++i) {
      if (terms[i].powers == 0) constant = terms[i].coefficient;
      if (terms[i].powers == 0 || terms[i].coefficient == 0) continue;
      shared = common_divisor(shared, terms[i].coefficient);
      used |= terms[i].powers;
    }
    std::uint64_t kept[8] = {};
    index_t packed[18] = {};
    int kept_count = 0, packed_count = 0;
    for (int n = 0; n < name_count; ++n) {
      if ((used >> (4 * n) & 15) != 0) kept[kept_count++] = names[n];
    }
    for (int i = 0; i < count; ++i) {
      if (terms[i].powers == 0 || terms[i].coefficient == 0) continue;
      index_t& term = packed[packed_count++] = terms[i].coefficient / shared * 256;
      for (int n = 0; n < kept_count; ++n) term += index_t{terms[i].powers >> (4 * position(kept[n])) & 3} << (2 * n);
    }
    if (too_large || kept_count > 4 || packed_count > 3 || (used & 0xCCCCCCCCU) != 0) return dyn;
    return {floor_divide(constant, shared),
            divisor == shared ? 0 : divisor / shared,
            packed[0],
            packed[1],
            packed[2],
            kept[0],
            kept[1],
            kept[2],
            kept[3]};
  }
};

constexpr Polynomial over_names_of(const Dim& a, const Dim& b) {
  Polynomial result;
  result.mention(a);
  result.mention(b);
  return result;
}

constexpr index_t divisor_of(const Dim& dim) { return dim.divisor == 0 ? 1 : dim.divisor; }

/// `a + sign * b`.
constexpr Dim dim_sum(const Dim& a, const Dim& b, index_t sign = 1) {
  if (a.is_dyn() || b.is_dyn()) return dyn;
  if (a.divisor != 0 && b.divisor != 0) return sign < 0 && a == b ? Dim(0) : dyn;
  Polynomial sum = over_names_of(a, b);
  sum.add_dim(a, divisor_of(b));
  sum.add_dim(b, sign * divisor_of(a));
  if (sign < 0) sum.add({divisor_of(b) - 1, 0}, 1);  // -floor(p / d) == floor((d - 1 - p) / d)
  return sum.over(divisor_of(a) * divisor_of(b));
}

constexpr Dim dim_product(const Dim& a, const Dim& b) {
  if (a == Dim(1)) return b;
  if (b == Dim(1)) return a;
  if (a.divisor != 0 || b.divisor != 0) return dyn;
  Polynomial product = over_names_of(a, b);
  for (int i = 0; i < 4; ++i) {
    const Polynomial::Term left = product.term_of(a, i);
    for (int j = 0; j < 4 && left.coefficient != 0; ++j) {
      const Polynomial::Term right = product.term_of(b, j);
      product.add({left.coefficient, left.powers + right.powers}, right.coefficient);
    }
  }
  return product.over(1);
}

/// `a / b`, rounded down. A symbolic divisor must be one term that divides every term of `a`.
constexpr Dim dim_quotient(const Dim& a, const Dim& b) {
  if (a.is_dyn() || b.is_dyn()) return dyn;
  if (a == b && !b.is_constant()) return 1;
  if (b.divisor != 0 || b.term1 != 0 || (b.term0 != 0 && (b.constant != 0 || a.divisor != 0))) return dyn;
  Polynomial quotient = over_names_of(a, b);
  const Polynomial::Term by = quotient.term_of(b, b.term0 != 0 ? 0 : 3);
  if (by.coefficient <= 0 || by.coefficient > (index_t{1} << 52) / divisor_of(a)) return dyn;
  for (int i = 0; i < 4; ++i) {
    const Polynomial::Term term = quotient.term_of(a, i);
    const bool borrows = (((term.powers | 0x88888888U) - by.powers) & 0x88888888U) != 0x88888888U;
    if (term.coefficient != 0 && borrows) return dyn;
    quotient.add({term.coefficient, term.powers - by.powers}, 1);
  }
  return quotient.over(by.coefficient * divisor_of(a));
}

enum class Verdict : std::uint8_t { holds, fails, unproven };

/// Whether two dimensions are equal. Two different bare symbols are taken to differ.
constexpr Verdict dims_equal(const Dim& a, const Dim& b) {
  if (a.is_dyn() || b.is_dyn()) return Verdict::unproven;
  if (a == b) return Verdict::holds;
  if (a.is_symbol() && b.is_symbol()) return Verdict::fails;
  Dim shifted = a;
  shifted.constant = b.constant;
  const index_t gap = a.constant < b.constant ? b.constant - a.constant : a.constant - b.constant;
  return shifted == b && gap >= divisor_of(a) ? Verdict::fails : Verdict::unproven;
}

constexpr void write_name(Message& out, std::uint64_t name) {
  const bool hashed = name >> 63 != 0;
  for (int i = 0; i < (hashed ? 5 : 9); ++i) {
    if (const auto letter = static_cast<char>(name >> (56 - 7 * i) & 127); letter != '\0') out << letter;
  }
  if (hashed) out << "...";
}

/// Writes `3`, `4*N` or `(H + 1)/2`, with `write_symbol(name)` for each symbol.
template <class Out, class WriteSymbol>
constexpr Out& write_dim(Out& out, const Dim& dim, WriteSymbol write_symbol) {
  const Polynomial parts = over_names_of(dim, dim);
  const bool bracket = dim.divisor != 0 && (dim.term1 != 0 || dim.constant != 0);
  if (bracket) out << '(';
  for (int i = 0; i < 4; ++i) {
    const Polynomial::Term term = parts.term_of(dim, i);
    const bool first = i == 0 || dim.term0 == 0;
    if (term.coefficient == 0 && !(i == 3 && first)) continue;
    if (!first) out << (term.coefficient < 0 ? " - " : " + ");
    const index_t shown = term.coefficient < 0 && !first ? -term.coefficient : term.coefficient;
    const char* joint = "";
    if (shown != 1 || term.powers == 0) {
      out << shown;
      joint = "*";
    }
    for (int n = 0; n < parts.name_count; ++n) {
      for (unsigned power = term.powers >> (4 * n) & 15; power > 0; --power, joint = "*") {
        out << joint;
        write_symbol(parts.names[n]);
      }
    }
  }
  if (bracket) out << ')';
  return dim.divisor == 0 ? out : out << '/' << dim.divisor;
}

constexpr Message& operator<<(Message& out, const Dim& dim) {
  return dim.is_dyn() ? out << "dyn" : write_dim(out, dim, [&](std::uint64_t name) { write_name(out, name); });
}

}  // namespace detail
}  // namespace weft
