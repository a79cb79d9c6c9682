// Whether two modules are the same program.
#pragma once

#include <weft/passes/constants.hpp>
#include <weft/passes/module_of.hpp>

namespace weft {
namespace detail {

/// Finds a one-to-one renaming of symbols under which pairs of dimensions are equal.
class Renaming {
 public:
  struct Pair {
    const Dim *a, *b;
  };

  constexpr bool fits(const List<Pair>& pairs) {
    // A dimension lists its symbols by name, so one with several says little about which is which.
    for (int symbols = 1; symbols <= 4; ++symbols) {
      for (const Pair& pair : pairs) {
        const Polynomial a = over_names_of(*pair.a, *pair.a), b = over_names_of(*pair.b, *pair.b);
        if (a.name_count == symbols && !extend(*pair.a, a, *pair.b, b, 0)) return false;
      }
    }
    return true;
  }

 private:
  static constexpr int find(const List<std::uint64_t>& names, std::uint64_t name) {
    int at = 0;
    while (at < names.size && names[at] != name) ++at;
    return at;
  }

  /// Pairs the symbols of `a` from number `next` on with those of `b`, so that the two are equal.
  constexpr bool extend(const Dim& a, const Polynomial& in_a, const Dim& b, const Polynomial& in_b, int next) {
    if (next == in_a.name_count) return renamed(a, in_a) == b;
    if (find(from_, in_a.names[next]) < from_.size) return extend(a, in_a, b, in_b, next + 1);
    for (int i = 0; i < in_b.name_count; ++i) {
      if (find(to_, in_b.names[i]) < to_.size) continue;
      from_.push(in_a.names[next]);
      to_.push(in_b.names[i]);
      if (extend(a, in_a, b, in_b, next + 1)) return true;
      to_.size = --from_.size;
    }
    return false;
  }

  constexpr Dim renamed(const Dim& dim, const Polynomial& parts) const {
    Dim sum = dim.constant;
    for (int i = 0; i < 3; ++i) {
      const Polynomial::Term term = parts.term_of(dim, i);
      Dim product = term.coefficient;
      for (int n = 0; n < parts.name_count; ++n) {
        for (unsigned power = term.powers >> (4 * n) & 15; power > 0; --power)
          product = dim_product(product, symbol_dim(to_[find(from_, parts.names[n])]));
      }
      sum = dim_sum(sum, product);
    }
    return dim_quotient(sum, divisor_of(dim));
  }

  List<std::uint64_t> from_, to_;
};

/// Pairs the records of two modules, from the results back.
class Comparison {
 public:
  constexpr Comparison(const Listing& a, const Listing& b) : a_(a), b_(b), in_b_(a.size, -1), in_a_(b.size, -1) {
    find_scopes(a, scopes_a_);
    find_scopes(b, scopes_b_);
  }

  constexpr bool equal() {
    if (a_.result_count != b_.result_count) return false;
    for (int id = 0; a_.is_input(id) || b_.is_input(id); ++id) {
      if (!a_.is_input(id) || !b_.is_input(id)) return false;
      todo_.push({id, id});
    }
    for (int i = 0; i < a_.result_count; ++i) todo_.push({a_.results[i], b_.results[i]});
    return drain() && pair_unused(a_.size - 1);
  }

 private:
  struct Pair {
    int a, b;
  };

  static constexpr bool is_work(const Listing& unit, int id) {
    const RecordKind kind = unit.records[id].kind;
    return kind == RecordKind::call
               ? !is_constant(unit, id)
               : kind == RecordKind::invoke || kind == RecordKind::as_size || kind >= RecordKind::packed;
  }
  static constexpr int beneath_copies(const Listing& unit, int id) {
    while (unit.is(id, RecordKind::number) && same_type(unit.records[id].type, unit.records[unit.operand(id, 0)].type))
      id = unit.operand(id, 0);
    return id;
  }

  constexpr bool drain() {
    while (todo_.size > 0) {
      const Pair next = todo_[--todo_.size];
      if (next.a < 0 || next.b < 0 ? next.a != next.b
                                   : !compare(beneath_copies(a_, next.a), beneath_copies(b_, next.b)))
        return false;
    }
    return true;
  }

  /// Tries every partner for each record, from `id` down, that no result depends on.
  constexpr bool pair_unused(int id) {
    while (id >= 0 && (in_b_.items[id] >= 0 || !is_work(a_, id))) --id;
    for (int other = b_.size - 1; other >= 0; --other) {
      if (in_a_.items[other] >= 0 || !is_work(b_, other)) continue;
      if (id < 0) return false;
      const int paired = paired_.size, dims = dims_.size;
      todo_.size = 0;
      if (compare(id, other) && drain() && pair_unused(id - 1)) return true;
      for (dims_.size = dims; paired_.size > paired;) {
        const int undone = paired_[--paired_.size];
        in_b_[undone] = in_a_[in_b_[undone]] = -1;
      }
    }
    return id < 0 && effects_in_order() && Renaming().fits(dims_);
  }

  constexpr bool effects_in_order() const {
    const List<int> latest(a_.size + 1, -1);  // for each scope
    const List<bool> acts(a_.size, false);
    find_effects(a_, scopes_a_, acts);
    for (int id = 0; id < a_.size; ++id) {
      if (!acts.items[id] || a_.is(id, RecordKind::close)) continue;
      if (in_b_[id] < latest[scopes_a_[id] + 1]) return false;
      latest[scopes_a_[id] + 1] = in_b_[id];
    }
    return true;
  }

  constexpr bool compare(int a, int b) {
    if (in_b_.items[a] >= 0 && in_b_.items[a] == b) return true;
    const Record &left = a_.records[a], &right = b_.records[b];
    if (is_constant(a_, a) || is_constant(b_, b)) return same_constant(a, b);
    if (!same_types(left.type, right.type)) return false;
    if (left.type.rank == size_rank && !left.type.dims[0].is_dyn() && !a_.is_input(a)) return true;
    if (left.kind != right.kind || left.count != right.count) return false;
    if (!is_spelling(left) && left.kind != RecordKind::output) {
      if (in_b_.items[a] >= 0 || in_a_.items[b] >= 0) return false;
      in_a_.items[in_b_.items[a] = b] = a;
      paired_.push(a);
      // A function stands wherever it was first called.
      if (left.kind != RecordKind::function) todo_.push({scopes_a_.items[a], scopes_b_.items[b]});
    }
    if (a_.opens(a)) {
      todo_.push({a_.other_end(a), b_.other_end(b)});
      for (int i = 1; a_.is(a + i, RecordKind::parameter) || b_.is(b + i, RecordKind::parameter); ++i)
        todo_.push({a + i, b + i});
      return true;
    }
    const int operands = left.kind == RecordKind::call ? left.op->operand_count : left.count;
    for (int i = 0; i < operands; ++i) todo_.push({a_.operand(a, i), b_.operand(b, i)});
    if (left.kind == RecordKind::call) return same_op(a, *left.op, b, *right.op);
    if (left.kind == RecordKind::packed)
      return left.bits == right.bits && same_address(left.op, right.op) &&
             (left.bits == 0 || same_address(left.origin, right.origin));
    return left.kind == RecordKind::close || a_.is_input(a) || left.bits == right.bits;
  }

  constexpr bool same_op(int a, const Descriptor& left, int b, const Descriptor& right) {
    if (!same_name(left.name, right.name) || left.operand_count != right.operand_count) return false;
    for (int i = 0; i < right.attribute_count; ++i) {
      if (find_attribute(left, right.attributes[i].name) == left.attribute_count) return false;
    }
    for (int i = 0; i < left.attribute_count; ++i) {
      const AttributeValue& attribute = left.attributes[i];
      if (find_attribute(left, attribute.name) != i) continue;
      const int j = find_attribute(right, attribute.name);
      if (j == right.attribute_count || !same_values(attribute, right.attributes[j])) return false;
      if (attribute.count < 0)
        todo_.push({a_.operand(a, attribute_operand(left, i)), b_.operand(b, attribute_operand(right, j))});
    }
    return true;
  }

  constexpr bool same_constant(int a, int b) {
    const StaticType &left = a_.records[a].type, &right = b_.records[b].type;
    if (left.rank == size_rank ? right.rank != size_rank : !same_type(left, right)) return false;
    for (index_t position = 0, count = static_count(left); position < count; ++position) {
      const Exact mine = constant_element(a_, a, position), theirs = constant_element(b_, b, position);
      if (!mine.ok || !theirs.ok || mine.bits != theirs.bits) return false;
    }
    return true;
  }

  /// Symbolic dimensions are noted, and compared last.
  constexpr bool same_types(const StaticType& a, const StaticType& b) {
    if (a.dtype != b.dtype || a.rank != b.rank) return false;
    for (int axis = 0; axis < (a.rank == size_rank ? 1 : a.rank); ++axis) {
      const Dim &left = a.dims[axis], &right = b.dims[axis];
      if (left.name0 == 0 || right.name0 == 0) {
        if (left.name0 != right.name0 || left.constant != right.constant || left.divisor != right.divisor) return false;
        continue;
      }
      int known = 0;
      while (known < dims_.size && !(*dims_[known].a == left && *dims_[known].b == right)) ++known;
      if (known == dims_.size) dims_.push({&left, &right});
    }
    return true;
  }

  const Listing &a_, &b_;
  List<int> scopes_a_, scopes_b_, in_b_, in_a_;
  List<int> paired_;  // records of `a_`, in the order in which they got partners
  List<Pair> todo_;
  List<Renaming::Pair> dims_;
};

}  // namespace detail

/// Whether two modules are equal up to the names of their symbols, the order of independent calls, and the way that
/// constants are written. One value used twice differs from two equal values, and unused calls count.
template <TypedFunction A, TypedFunction B>
constexpr bool structural_equal(A, B) {
  using namespace detail;
  constexpr bool equal = Comparison(Built<SourceOfModule<A>>::listing, Built<SourceOfModule<B>>::listing).equal();
  return equal;
}

}  // namespace weft
