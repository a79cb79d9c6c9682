// Loads of evenly spaced elements of a row, where a position outside the row stands for its nearest end.
#pragma once

#include <weft/cpu/simd/memory.hpp>
#include <weft/support/list.hpp>

namespace weft::detail::inline WEFT_ISA::simd {

/// Lane i is `row[clamp(first + i * step, 0, last) + i * drift]`. Lanes past `count` repeat the one before them.
template <class V>
WEFT_NOINLINE V read_clamped_apart(const lane_of<V>* row, index_t first, index_t step, index_t last, index_t drift,
                                   int count) {
  return generate<V>([&](int lane) WEFT_INLINE_LAMBDA {
    const index_t i = smaller(lane, count - 1);
    return read<lane_of<V>>(row + larger(smaller(first + i * step, last), index_t{0}) + i * drift);
  });
}

#ifdef WEFT_AVX512
/// Lane i is `row[clamp(first + i, 0, last)]`.
template <class V>
WEFT_INLINE V read_over_ends(const lane_of<V>* row, index_t first, index_t last) {
  using T = lane_of<V>;
  constexpr index_t n = lanes_of<V>;
  const auto lanes_below = [&](index_t position) WEFT_INLINE_LAMBDA {
    return position > first ? lane_bits<V>(static_cast<int>(smaller(position - first, n))) : decltype(lane_bits<V>(1)){};
  };
  const auto ahead = lanes_below(0), inside = static_cast<decltype(ahead)>(lanes_below(last + 1) & ~ahead);
  const auto low = raw(bits_of(splat<n>(read<T>(row)))), high = raw(bits_of(splat<n>(read<T>(row + last))));
  const auto ends = [&]() WEFT_INLINE_LAMBDA { WEFT_RETURN_MASKED(V, mask_mov, high, ahead, low); }();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it may point outside the allocation
  const auto* from = reinterpret_cast<const void*>(reinterpret_cast<std::intptr_t>(row) + first * index_t{sizeof(T)});
  return from_raw<V>([&]() WEFT_INLINE_LAMBDA { WEFT_RETURN_MASKED(V, mask_loadu, ends, inside, from); }());
}
#endif

/// `read_clamped_apart`, by whole vectors if there is no drift and the step is `Expected`, which is 1 or 2.
template <class V, index_t Expected>
WEFT_INLINE V read_clamped(const lane_of<V>* row, index_t first, index_t step, index_t last, index_t drift, int count) {
  if constexpr (Expected == 1 || Expected == 2) {
    constexpr index_t n = lanes_of<V>;
    const auto pick = [&](auto vector_at) WEFT_INLINE_LAMBDA {
      if constexpr (Expected == 1) {
        return vector_at(first);
      } else {
        return shuffle<EvenLanes>(vector_at(first), vector_at(first + n));
      }
    };
    if (step == Expected && drift == 0) [[likely]] {
      if (first >= 0 && first + Expected * n - 1 <= last)
        return pick([&](index_t at) WEFT_INLINE_LAMBDA { return read<V>(row + at); });
#ifdef WEFT_AVX512
      return pick([&](index_t at) WEFT_INLINE_LAMBDA { return read_over_ends<V>(row, at, last); });
#endif
    }
  }
  return read_clamped_apart<V>(row, first, step, last, drift, count);
}

}  // namespace weft::detail::inline WEFT_ISA::simd
