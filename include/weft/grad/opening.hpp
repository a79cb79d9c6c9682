// Prepares a module for differentiation: inlines its functions, and lowers the ops that need a `Grad` and have none.
#pragma once

#include <weft/grad/flow.hpp>
#include <weft/passes/built.hpp>
#include <weft/passes/record_copier.hpp>

namespace weft::detail {

/// Copies a module without functions, lowering each call that may need a gradient and has no rule for it.
template <Deferred = Deferred{}>
class Opening {
 public:
  /// `draft` grows by the Lowers.
  constexpr Opening(const Listing& unit, Question question, Module& draft, Module& out, List<int>& results)
      : draft_(draft), out_(out), merger_(out) {
    List<int> given;
    draft.inlines = true;
    splice(unit, draft, {}, given);
    int id = 0;
    for (; unit.is_input(id); ++id) add(id);
    for (int result = 0; result < unit.result_count; ++result) {
      if (question.is_target(result) && target_input(unit, result) >= 0) varies_[target_input(unit, result)] = true;
    }
    copy(id, draft.records.size);
    for (const int result : given) results.push(place_[result]);
    for (const unsigned char byte : draft.table) out.table.push(byte);
  }

 private:
  /// Gives false if the gradient would be lost or refused on the way.
  constexpr bool copy(int first, int last) {
    bool whole = true;
    for (int id = first; id < last; ++id) {
      const Record record = draft_.records.items[id];
      bool reached = false, varies = false, quantized = false;
      for (int i = 0; record.kind <= RecordKind::call && i < record.count; ++i) {
        const int source = draft_.operand(id, i);
        if (source < 0 || !varies_.items[place_.items[source]]) continue;
        reached = true;
        varies |= follows(record, draft_.records.items[source]);
        quantized |= !is_floating(draft_.records.items[source].type.dtype);
      }
      const bool lacks_rule = varies && record.kind == RecordKind::call && record.op->derivative == Derivative::absent;
      if (lacks_rule && record.op->expands) {
        const int start = draft_.records.size, result = draft_.expand(id);
        const bool passed = copy(start, draft_.records.size);
        whole &= passed;
        // The rounding inside an op on quantized values must not quietly make their gradient 0.
        if (passed || !quantized) {
          set_place(id, place_[result]);
          continue;
        }
      }
      whole &= !lacks_rule && (varies || !reached || !holds_numbers(record));
      const bool may_vary = record.kind == RecordKind::output || record.kind == RecordKind::parameter;
      const int own = add(id);
      varies_.items[own] = varies || (may_vary && is_floating(record.type.dtype));
    }
    return whole;
  }

  constexpr int add(int id) {
    const Record& record = draft_.records.items[id];
    ids_.reserve(record.count);
    for (int i = 0; i < record.count; ++i) {
      const int source = draft_.operands.items[record.first_operand + i];
      ids_.items[i] = source < 0 ? -1 : place_.items[source];
    }
    const int own = merger_.add(record, ids_.items);
    if (own == varies_.size) varies_.push(false);
    set_place(id, own);
    return own;
  }
  constexpr void set_place(int id, int own) {
    while (place_.size <= id) place_.push(-1);
    place_.items[id] = own;
  }

  Module &draft_, &out_;
  Merger merger_;
  List<int> place_, ids_;
  List<bool> varies_;  // of each record of `out_`; what a branch or a loop gives is taken to
};

template <class Source, int Outputs, int Leading, int Targets>
struct Opened {
  static constexpr Question question{Outputs, Leading, Targets};
  static constexpr int room = 2 * MadeFrom<Source>::room;

  static constexpr void open(Module& draft, Module& out, List<int>& results) {
    draft.origin = repeat;
    const Opening<> opening(Built<Source>::listing, question, draft, out, results);
  }
  static constexpr void repeat(Module& draft) {
    Module out;
    List<int> results;
    open(draft, out, results);
  }
  static constexpr void build(Module& out, List<int>& results) {
    Module draft;
    open(draft, out, results);
  }
};

}  // namespace weft::detail
