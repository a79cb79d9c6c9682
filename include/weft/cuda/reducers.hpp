// What a thread keeps of a reduction. Short runs of `float` terms are added up in `float` and the runs in `double`, so
// the error of a sum does not grow with its length.
#pragma once

#include <weft/cuda/arithmetic.hpp>

namespace weft::detail::gpu {

/// The most bytes that a Total takes.
inline constexpr index_t total_bytes = 16;

template <Reducer How, class T>
struct Reduction {
  using Total = T;
  using Long = LongTotal<How, T>;
  static constexpr Opcode opcode = opcode_of(How);
  static constexpr T identity = identity_of<T>(How);

  WEFT_DEVICE static Total empty() { return identity; }
  WEFT_DEVICE static Total add(Total total, T term, index_t) { return compute<opcode>(total, term); }
  WEFT_DEVICE static T result(Total total) { return total; }
  /// Merges two Totals, or two Longs.
  template <class Either>
  WEFT_DEVICE Either operator()(Either a, Either b) const {
    return compute<opcode>(a, b);
  }
};

/// The first position of the largest or the smallest element. NaN beats every number.
template <Reducer How, class T>
  requires(How >= Reducer::arg_max)
struct Reduction<How, T> {
  struct Total {
    T value;
    index_t position;
  };
  using Long = Total;
  static constexpr T worst = identity_of<T>(How);

  WEFT_DEVICE static Total empty() { return {worst, INT64_MAX}; }
  WEFT_DEVICE static Total add(Total total, T term, index_t position) { return Reduction{}(total, {term, position}); }
  WEFT_DEVICE static index_t result(Total total) { return total.position; }
  WEFT_DEVICE Total operator()(Total a, Total b) const {
    return beats(b.value, a.value) || (!beats(a.value, b.value) && b.position < a.position) ? b : a;
  }

 private:
  WEFT_DEVICE static bool beats(T challenger, T holder) {
    return !(How == Reducer::arg_max ? challenger <= holder : challenger >= holder) && !is_nan(holder);
  }
};

}  // namespace weft::detail::gpu
