// Runs a cheap stage whose result is too large for the caches, and writes the whole lines of that straight to memory.
#pragma once

#include <cstdint>
#include <utility>

#include <weft/cpu/steps.hpp>

namespace weft::detail::inline WEFT_ISA {

/// Whether a stage that reduces nothing ends with its only store, and would wait for memory more than for arithmetic.
template <class Code, int N>
constexpr bool can_flow() {
  constexpr Step last = Code::steps[Code::size - 1];
  return simd::stores_past_caches && last.action == Action::store && !Code::scatters && !Code::gathers &&
         Code::steps[Code::size - 2].action != Action::store && N * size_of(last.dtype) >= 16 &&
         Steps<Code, N>::needs.work <= 16;
}

template <class Code, int N, class = std::make_integer_sequence<int, Code::size - 1>>
struct Flow;

template <class Code, int N, int... Computed>
struct Flow<Code, N, std::integer_sequence<int, Computed...>> {
  using State = Steps<Code, N>;
  static constexpr Step last = Code::steps[Code::size - 1];
  using T = MemoryFor<last.dtype>;

  /// A partial line costs as much as a few dozen whole ones.
  WEFT_INLINE static bool suits(const Cursor* cursors, index_t lanes) {
    const Cursor& to = cursors[last.access];
    const auto address = reinterpret_cast<std::uintptr_t>(address_in<T>(to, to.start));
    return lanes >= 64 * line ? address % sizeof(T) == 0 : address % 64 == 0 && (lanes | to.row | to.outer) % line == 0;
  }

  WEFT_INLINE static void run(const Cursor* cursors, index_t outers, index_t rows, index_t lanes) {
    State state(cursors);
    for (index_t outer = 0; outer < outers; ++outer) {
      for (index_t row = 0; row < rows; ++row) {
        state.enter_row(outer, row);
        run_row(state, lanes);
      }
    }
    simd::finish_stores_past_caches();
  }

 private:
  static constexpr index_t line = 64 / sizeof(T);

  WEFT_INLINE static void run_row(State& state, index_t lanes) {
    T* const to = state.template address<T, last.access>(state.row_start[last.access]);
    const auto first = static_cast<index_t>(-reinterpret_cast<std::uintptr_t>(to) % 64 / sizeof(T));
    const index_t end = first + ((lanes - first) & -line);
    for (index_t at = first; at != end; at += N) {
      (state.template run_step<State::if_per_lane(Computed), true>(at, N), ...);
      simd::store_past_caches(to + at, as_stored<last.dtype>(state.template value<last.a>()));
    }
    // The partial lines at the two ends.
    for (index_t at = first == 0 ? end : 0; at != lanes; at = at == first ? end : at) {
      const auto count = static_cast<int>(smaller<index_t>(N, (at < first ? first : lanes) - at));
      state.template run<false>(at, count);
      at += count;
    }
  }
};

}  // namespace weft::detail::inline WEFT_ISA
