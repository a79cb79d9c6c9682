// Writing only the elements that a mask selects.
#pragma once

#include <weft/cpu/simd/memory.hpp>

namespace weft::detail::inline WEFT_ISA::simd {

/// For each true `mask[i]` in turn, writes element i of `from`, or if that is null i itself, to `to`. Stops once it has
/// written `room` elements, and returns how many it wrote. The rest of the room is left unspecified.
template <std::unsigned_integral Word>
index_t compact(const void* from, const bool* mask, index_t length, void* to, index_t room) {
  constexpr index_t bytes = sizeof(Word);
  index_t at = 0, written = 0;
#ifdef WEFT_AVX512
  if constexpr (bytes >= 4) {
    constexpr int lanes = native_lanes<Word>;
    using V = Pack<Word, lanes>;
    for (; at + lanes <= length && written + lanes <= room; at += lanes) {
      const auto flags = raw(read<Pack<std::uint8_t, lanes>>(mask + at));
      const auto chosen = static_cast<Unsigned<lanes / 8>>(_mm_test_epi8_mask(flags, flags));
      const auto all = raw(from != nullptr ? read<V>(static_cast<const char*>(from) + at * bytes)
                                           : filled<V>(at) + iota<Word, lanes>());
      if constexpr (bytes == 4) {
        write(static_cast<char*>(to) + written * bytes, _mm512_maskz_compress_epi32(chosen, all));
      } else {
        write(static_cast<char*>(to) + written * bytes, _mm512_maskz_compress_epi64(chosen, all));
      }
      written += __builtin_popcount(chosen);
    }
  }
#endif
  // Every element is written, and the next overwrites it unless it was selected; a branch would be mispredicted.
  while (at < length && written < room) {
    using Flags = Pack<std::int8_t, 16>;
    while (at + 32 <= length && !any_lane((read<Flags>(mask + at) | read<Flags>(mask + at + 16)) != Flags{})) at += 32;
    for (const index_t end = at + 32 < length ? at + 32 : length; at < end && written < room; ++at) {
      write(static_cast<char*>(to) + written * bytes,
            from != nullptr ? read<Word>(static_cast<const char*>(from) + at * bytes) : static_cast<Word>(at));
      written += mask[at] ? 1 : 0;
    }
  }
  return written;
}

}  // namespace weft::detail::inline WEFT_ISA::simd
