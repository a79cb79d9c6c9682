// Runs a size program and its checks: from tables, or as straight-line code.
#pragma once

#include <utility>

#include <weft/schedule/plan.hpp>
#include <weft/support/error.hpp>

namespace weft::detail::inline WEFT_ISA {

[[noreturn]] WEFT_COLD inline void fail_check(const Plan& plan, const Check& check, const index_t* sizes) {
  Message message;
  write_failure(message, check, plan.numbers + check.shown, [&](Ref ref) { message << value_of(ref, sizes); });
  if (check.fault == Fault::value) fail<ValueError>(message.chars);
  if (check.fault == Fault::index) fail<IndexError>(message.chars);
  fail<ShapeError>(message.chars);
}

/// Fills `sizes` from the facts. Returns the first check that fails, else `check_count` on overflow, else -1.
WEFT_INLINE int run_sizes(const Plan& plan, const index_t* facts, index_t* sizes) {
  bool overflow = false;
  for (int i = 0; i < plan.size_count; ++i) {
    const SizeStep& step = plan.sizes[i];
    if (step.op <= SizeOp::literal) {
      sizes[i] = step.op == SizeOp::fact ? facts[step.a] : step.a;
    } else {
      sizes[i] = compute_size(step.op, value_of(step.a, sizes), value_of(step.b, sizes), overflow);
    }
  }
  for (int i = 0; i < plan.check_count; ++i) {
    if (value_of(plan.checks[i].condition, sizes) == 0) return i;
  }
  return overflow ? plan.check_count : -1;
}

/// The same, and throws that error.
WEFT_NOINLINE inline void compute_sizes(const Plan& plan, const index_t* facts, index_t* sizes) {
  const int failed = run_sizes(plan, facts, sizes);
  if (failed == plan.check_count) fail<ValueError>("the number of elements overflows");
  if (failed >= 0) fail_check(plan, plan.checks[failed], sizes);
}

template <int Count>
using Upto = std::make_integer_sequence<int, Count>;

/// A program's sizes, which once inlined are plain variables that the compiler can fold or drop.
template <class Compiled>
class InlineSizes {
  static constexpr const auto& tables = Compiled::tables;

 public:
  /// Returns false if `compute_sizes` would throw.
  WEFT_INLINE bool compute(const index_t* facts) {
    return run(facts, Upto<tables.size_count>{}, Upto<tables.check_count>{});
  }

  template <Ref Value>
  WEFT_INLINE index_t get() const {
    if constexpr (is_fixed(Value)) {
      return Value;
    } else {
      return values_[entry_of(Value)];
    }
  }

 private:
  template <int Id>
  WEFT_INLINE bool run_step([[maybe_unused]] const index_t* facts) {
    constexpr SizeStep step = tables.sizes[Id];
    bool overflow = false;
    if constexpr (step.op == SizeOp::fact) {
      values_[Id] = facts[step.a];
    } else if constexpr (step.op == SizeOp::literal) {
      values_[Id] = step.a;
    } else {
      values_[Id] = compute_size(step.op, get<step.a>(), get<step.b>(), overflow);
    }
    return !overflow;
  }
  template <int... Id, int... Checked>
  WEFT_INLINE bool run([[maybe_unused]] const index_t* facts, std::integer_sequence<int, Id...>,
                       std::integer_sequence<int, Checked...>) {
    return (run_step<Id>(facts) && ...) && ((get<tables.checks[Checked].condition>() != 0) && ...);
  }

  index_t values_[tables.size_count + 1];
};

}  // namespace weft::detail::inline WEFT_ISA
