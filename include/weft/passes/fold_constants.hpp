// Replaces a call on constants by its value.
#pragma once

#include <weft/ops/reductions.hpp>
#include <weft/passes/cleanup.hpp>
#include <weft/passes/expansions.hpp>
#include <weft/passes/interpreter.hpp>
#include <weft/passes/lower.hpp>
#include <weft/passes/value.hpp>

namespace weft {
namespace detail {

class ConstantFolding {
 public:
  bool unfinished = false;  // calls were left for another round, to stay within the limits of constant evaluation
  int refused = 0;          // calls on constants that were looked at, and stay

  /// Copies the whole module. The first `known` calls on constants were refused in earlier rounds.
  constexpr ConstantFolding(RecordCopier& copier, int known) : copier_(copier), usage_(copier.source) {
    for (int id = 0; id < copier.source.size; ++id) {
      const int copy = copier.copy(id);
      if (unfinished || !is_candidate(copy)) continue;
      unfinished = work_ > most_work;
      if (unfinished) continue;
      const int folded = refused < known ? -1 : fold(id, copy);
      copier.place[id] = folded < 0 ? copy : folded;
      refused += folded < 0 ? 1 : 0;
    }
  }

 private:
  static constexpr int most_work = 2048, work_of_lowering = 32;  // in elements

  constexpr bool is_candidate(int call) const {
    const Record& record = copier_.target.records[call];
    if (record.kind != RecordKind::call || calls(record, op::Tap::name) || static_count(record.type) < 0) return false;
    const Listing unit = listing_of(copier_.target, {});
    bool known = !is_constant(unit, call);
    for (int i = 0; known && i < record.count; ++i) known = is_known(unit, unit.operand(call, i));
    return known;
  }
  static constexpr bool is_known(const Listing& unit, int id) {
    if (id < 0 || !unit.is(id, RecordKind::range)) return id < 0 || is_constant(unit, id);
    return is_known(unit, unit.operand(id, 0)) && is_known(unit, unit.operand(id, 1)) &&
           is_known(unit, unit.operand(id, 2));
  }

  /// Copies a call on constants, and those, to a module of its own.
  static constexpr int copy_with_operands(const Listing& unit, int id, Module& to) {
    const Record& record = unit.records[id];
    if (record.type.rank == size_rank && record.type.dims[0].is_constant())
      return to.add(RecordKind::dimension, record.type);
    List<int> ids;
    for (int i = 0; i < record.count; ++i)
      ids.push(unit.operand(id, i) < 0 ? -1 : copy_with_operands(unit, unit.operand(id, i), to));
    const index_t bits = record.kind == RecordKind::table ? append_table(unit, record, to) : record.bits;
    return to.add(record.kind, record.type, bits, ids.items, ids.size, record.op);
  }

  /// The record of the value of `call`, which is the copy of record `id`, or -1.
  constexpr int fold(int id, int call) {
    const Listing unit = listing_of(copier_.target, {});
    const StaticType type = unit.records[call].type;
    index_t largest = 1, total = 0;
    for (int i = 0; i < unit.records[call].count; ++i) {
      const StaticType& given = unit.records[unit.operand(call, i)].type;
      largest = larger(largest, static_count(given));
      total += given.rank < 0 ? 0 : static_count(given);
    }
    if (static_count(type) > larger(largest, total) || total > most_work) return -1;

    work_ += work_of_lowering;
    Module alone;
    const int root = copy_with_operands(unit, call, alone);
    if (const Expansion parts = Expansions(alone).of(root); parts.dynamic || parts.heavy) return -1;
    Graph graph;
    Lowering lowering(alone, graph);
    lowering.run(nullptr);
    const int result = lowering.values[root].node;
    // Only a join may be larger than each of its operands.
    if (graph.sizes.checks.size > 0 || (static_count(type) > largest && graph.nodes[result].kind != Kind::join))
      return -1;

    Interpreter interpreter(graph, alone.table.items);
    for (int node = 0; node <= result; ++node) {
      const index_t count = interpreter.count_of(node);
      if (count < 0 || count > most_work - interpreter.elements.size) return -1;
      work_ += static_cast<int>(count);
      if (!interpreter.step()) return -1;
    }
    if (interpreter.fusable[result] && is_summed(pattern::Value(usage_, id))) return -1;
    return add_constant(type, interpreter.elements.items + interpreter.first[result]);
  }

  /// Whether a kernel might add this product without rounding it first.
  static constexpr bool is_summed(pattern::Value product) {
    if (!product.used_once()) return false;
    const pattern::Value user = product.user();
    return user.is<op::Sum, op::Mean>() || (user.is<op::Add>() && user.has_type_of(product));
  }

  constexpr int add_constant(const StaticType& type, const index_t* elements) {
    Module& unit = copier_.target;
    if (type.rank == 0) return unit.add(RecordKind::literal, type, *elements);
    const int start = unit.start_table();
    for (const index_t* end = elements + static_count(type); elements != end; ++elements) {
      for (int byte = 0; byte < size_of(type.dtype); ++byte)
        unit.table.push(static_cast<unsigned char>(*elements >> 8 * byte));
    }
    return unit.add(RecordKind::table, type, start);
  }

  RecordCopier& copier_;
  const Usage usage_;
  int work_ = 0;
};

/// The note of its snapshot is 0 if it is the last round, and else one more than the calls refused so far.
template <class Source, int Refused>
struct FoldedConstants : MadeFrom<Source> {
  static constexpr int build(Module& out, List<int>& results) {
    Module draft;
    RecordCopier copier(MadeFrom<Source>::before, draft);
    const ConstantFolding folding(copier, Refused);
    copy_without_leftovers(copier, out, results);
    return folding.unfinished ? folding.refused + 1 : 0;
  }
};

template <class Function, class Source, int Refused>
constexpr auto fold_rounds() {
  using Round = FoldedConstants<Source, Refused>;
  if constexpr (Built<Round>::snapshot.note == 0) {
    return WithSource<Function, Round>{};
  } else {
    return fold_rounds<Function, Round, Built<Round>::snapshot.note - 1>();
  }
}

}  // namespace detail

namespace pass {

/// Replaces each call on constants by its value, where that is certain to have the bits that the kernels would give,
/// and is no larger than what it is made from.
template <TypedFunction Function>
constexpr auto fold_constants(Function) {
  return detail::fold_rounds<Function, detail::SourceOfModule<Function>, 0>();
}

}  // namespace pass
}  // namespace weft
