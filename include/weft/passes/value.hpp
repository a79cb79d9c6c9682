// What the condition of a rewrite rule sees of a module.
#pragma once

#include <weft/passes/constants.hpp>

namespace weft {
namespace detail {

/// Who uses each record's elements.
struct Usage {
  static constexpr int nobody = -1, several = -2;

  const Listing& unit;
  List<int> scopes;
  List<int> user;  // being a result, or being used from another body, counts as `several`

  constexpr explicit Usage(const Listing& source) : unit(source), user(source.size, nobody) {
    find_scopes(unit, scopes);
    for (int id = 0; id < unit.size; ++id) {
      const Record& record = unit.records[id];
      for (int i = 0; i < record.count && record.kind != RecordKind::extent; ++i) {
        const int used = unit.operands[record.first_operand + i];
        if (used < 0) continue;
        const bool alone =
            user.items[used] == nobody && record.kind != RecordKind::close && scopes.items[used] == scopes.items[id];
        user.items[used] = alone ? id : several;
      }
    }
    for (int i = 0; i < unit.result_count; ++i) user[unit.results[i]] = several;
  }
};

}  // namespace detail

namespace pattern {

/// One value of the module that is being rewritten.
class Value {
 public:
  constexpr Value(const detail::Usage& usage, int id) : usage_(&usage), id_(id) {}
  constexpr bool operator==(const Value& other) const { return id_ == other.id_; }

  constexpr DType dtype() const { return record().type.dtype; }
  /// Negative for a size or a range.
  constexpr int rank() const { return record().type.rank; }
  /// A negative axis counts from the end.
  constexpr Dim dim(int axis) const { return record().type.dims[axis < 0 ? axis + rank() : axis]; }
  /// Two `dyn` dimensions count as the same, though their extents may differ.
  constexpr bool has_type_of(Value other) const { return detail::same_type(record().type, other.record().type); }

  constexpr bool is_call() const { return record().kind == detail::RecordKind::call; }
  /// Whether it is a result of a function, a branch, a loop or a packed call.
  constexpr bool is_opaque() const { return record().kind == detail::RecordKind::output; }
  /// Whether it is a call to one of these ops.
  template <OpTag... Tags>
  constexpr bool is() const {
    return (detail::calls(record(), Tags::name) || ...);
  }
  /// These two are for a call.
  constexpr int operand_count() const { return record().op->operand_count; }
  constexpr Value operand(int position) const { return {*usage_, usage_->unit.operand(id_, position)}; }

  /// Whether its only use is as one operand of `user()`, in the same function, arm or loop body.
  constexpr bool used_once() const { return usage_->user[id_] >= 0; }
  constexpr Value user() const { return {*usage_, usage_->user[id_]}; }

  /// Whether it is a number or a tensor written in the source.
  constexpr bool is_constant() const { return detail::is_constant(usage_->unit, id_); }
  /// Whether it is a constant, and `test` holds for each element, which it gets as a `double`.
  template <std::predicate<double> Test>
  constexpr bool all(const Test& test) const {
    bool holds = is_constant();
    for (index_t at = 0, count = holds ? detail::static_count(record().type) : 0; holds && at < count; ++at)
      holds = test(detail::as_double(detail::constant_element(usage_->unit, id_, at).bits, dtype()));
    return holds;
  }

  /// Whether it is a call whose relation leaves a check for run time, which dropping the call would lose.
  constexpr bool checks_shapes() const {
    if (!is_call()) return false;
    detail::List<detail::StaticType> types;
    for (int i = 0; i < operand_count(); ++i) types.push(operand(i).record().type);
    return detail::infer_statically(record().op->infer, types.items, types.size, "", nullptr).checked;
  }

 private:
  constexpr const detail::Record& record() const { return usage_->unit.records[id_]; }

  const detail::Usage* usage_;
  int id_;
};

}  // namespace pattern
}  // namespace weft
