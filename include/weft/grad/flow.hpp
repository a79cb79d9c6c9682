// Finds the values of a module through which a gradient flows.
#pragma once

#include <utility>

#include <weft/passes/listing.hpp>

namespace weft::detail {

/// The results of a module that is to be differentiated: `outputs` values, a seed for each, `leading` results that
/// are kept, the `targets` that the gradients belong to, and more that are kept.
struct Question {
  int outputs, leading, targets;

  constexpr int first_target() const { return 2 * outputs + leading; }
  constexpr bool is_target(int result) const { return result >= first_target() && result < first_target() + targets; }
};

/// The input behind a target, or -1 if it is not floating. A number was made a tensor in order to be returned.
constexpr int target_input(const Listing& unit, int result) {
  const int id = unit.results[result], input = unit.is(id, RecordKind::number) ? unit.operand(id, 0) : id;
  return unit.is(input, RecordKind::input) && is_floating(unit.records[input].type.dtype) ? input : -1;
}

constexpr bool holds_numbers(const Record& record) {
  return record.type.rank >= 0 && record.type.dtype != DType::boolean;
}

/// Whether a record varies with `source`. Integers do only once a quantizing op has made them.
constexpr bool follows(const Record& record, const Record& source) {
  const Derivative derivative = record.kind == RecordKind::call ? record.op->derivative : Derivative::rule;
  return holds_numbers(record) && derivative != Derivative::zero &&
         (is_floating(record.type.dtype) || !is_floating(source.type.dtype) || derivative == Derivative::straight);
}

/// The records of an opened module that lie between a target and an output.
template <Deferred = Deferred{}>
class Flow {
 public:
  List<bool> needed;
  List<int> scopes;
  List<int> owners;  // of each region: the branch or the loop that runs it

  constexpr Flow(const Listing& unit, Question question)
      : needed(unit.size, false), owners(unit.size, -1), unit_(unit) {
    find_scopes(unit, scopes);
    bool loops = false;
    for (int id = 0; id < unit.size; ++id) {
      if (unit.records[id].kind < RecordKind::branch) continue;
      loops = true;
      for (int i = 0; i < unit.records[id].count; ++i) {
        if (unit.is(unit.operand(id, i), RecordKind::close)) owners[unit.other_end(unit.operand(id, i))] = id;
      }
    }
    const List<bool> varies(unit.size, false);
    for (int result = 0; result < unit.result_count; ++result) {
      if (question.is_target(result) && target_input(unit, result) >= 0) varies[target_input(unit, result)] = true;
    }
    for (bool grew = true; std::exchange(grew, false);) {
      for (int id = 0; id < unit.size; ++id) {
        for (const int source : sources(id)) {
          if (varies.items[id] || !varies.items[source] || !follows(unit.records[id], unit.records[source])) continue;
          varies.items[id] = true;
          grew = loops;
        }
      }
    }
    for (int result = 0; result < question.outputs; ++result) {
      const int id = unit.results[result];
      needed[id] = varies[id] && is_floating(unit.records[id].type.dtype);
    }
    for (bool grew = true; std::exchange(grew, false);) {
      for (int id = unit.size - 1; id >= 0; --id) {
        if (!needed.items[id]) continue;
        for (const int source : sources(id)) {
          if (needed.items[source] || !varies.items[source] || !follows(unit.records[id], unit.records[source]))
            continue;
          needed.items[source] = true;
          grew = loops;
        }
      }
    }
  }

 private:
  /// The records that the elements of a value come from. Valid until the next call.
  constexpr const List<int>& sources(int id) {
    const Record& record = unit_.records[id];
    sources_.size = 0;
    const bool is_output = record.kind == RecordKind::output;
    if (record.kind == RecordKind::call || record.kind == RecordKind::number) add_operands(id);
    if (!is_output && record.kind != RecordKind::parameter) return sources_;

    const int owner = is_output ? unit_.operand(id, 0) : owners[scopes[id]], which = static_cast<int>(record.bits);
    const auto add_result = [&](int region) { sources_.push(unit_.operand(unit_.operand(owner, region), which)); };
    if (unit_.is(owner, RecordKind::packed)) {
      add_operands(owner);
    } else if (unit_.is(owner, RecordKind::branch)) {
      add_result(1);
      add_result(2);
    } else {
      const int step = unit_.is(owner, RecordKind::loop) ? 1 : 0;
      const bool is_state = step == 1 || which < unit_.records[owner].bits;
      if (is_state || is_output) add_result(step);
      if (is_state || !is_output) sources_.push(unit_.operand(owner, step + 1 + which));
    }
    return sources_;
  }
  constexpr void add_operands(int id) {
    for (const int *at = unit_.operands_of(id), *end = at + unit_.records[id].count; at != end; ++at) {
      if (*at >= 0) sources_.push(*at);
    }
  }

  const Listing& unit_;
  List<int> sources_;
};

}  // namespace weft::detail
