// Runs a size program and its checks: from tables, or as straight-line code.
#pragma once

#include <utility>

#include <weft/schedule/direct.hpp>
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

// These two do not name the program, so that programs share their instantiations.
template <Ref Value>
WEFT_INLINE index_t size_in([[maybe_unused]] const index_t* sizes) {
  if constexpr (is_fixed(Value)) {
    return Value;
  } else {
    return sizes[entry_of(Value)];
  }
}
template <int Id, SizeOp Op, Ref A, Ref B>
WEFT_INLINE bool run_size_step([[maybe_unused]] const index_t* facts, index_t* sizes) {
  bool overflow = false;
  if constexpr (Op == SizeOp::fact) {
    sizes[Id] = facts[A];
  } else if constexpr (Op == SizeOp::literal) {
    sizes[Id] = A;
  } else {
    sizes[Id] = compute_size(Op, size_in<A>(sizes), size_in<B>(sizes), overflow);
  }
  return !overflow;
}

template <class Compiled, int... Id, int... Checked>
WEFT_INLINE bool inline_sizes([[maybe_unused]] const index_t* facts, [[maybe_unused]] index_t* sizes,
                              std::integer_sequence<int, Id...>, std::integer_sequence<int, Checked...>) {
  return (run_size_step<Id, Compiled::tables.sizes[Id].op, Compiled::tables.sizes[Id].a, Compiled::tables.sizes[Id].b>(
              facts, sizes) &&
          ...) &&
         ((size_in<Compiled::tables.checks[Checked].condition>(sizes) != 0) && ...);
}
/// Fills `sizes`, which once inlined are plain variables that the compiler can fold or drop. Returns false if
/// `compute_sizes` would throw.
template <class Compiled>
WEFT_INLINE bool inline_sizes(const index_t* facts, index_t* sizes) {
  if constexpr (larger(Compiled::tables.size_count, Compiled::tables.check_count) > longest_fold) {
    return run_sizes(Compiled::plan, facts, sizes) < 0;
  } else {
    return inline_sizes<Compiled>(facts, sizes, Upto<Compiled::tables.size_count>{},
                                  Upto<Compiled::tables.check_count>{});
  }
}

}  // namespace weft::detail::inline WEFT_ISA
