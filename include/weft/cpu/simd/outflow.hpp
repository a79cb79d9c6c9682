// Writing a result that is too large to stay in cache. An ordinary store first reads its line from memory; these do
// not.
#pragma once

#include <cstddef>
#include <cstring>

#include <weft/cpu/simd/memory.hpp>
#include <weft/support/list.hpp>

namespace weft::detail::inline WEFT_ISA::simd {

/// Arm's cores stop reading such lines by themselves.
#ifdef __SSE2__
inline constexpr bool writes_past_caches = true;
#else
inline constexpr bool writes_past_caches = false;
#endif

/// `to` must be aligned to V.
template <class V>
WEFT_INLINE void write_past_caches(void* to, V v) {
#ifdef __SSE2__
  WEFT_RETURN_BY_SIZE(V, , stream_ps, static_cast<float*>(to), raw(v));
#else
  write(to, v);
#endif
}

/// A small buffer, each filling of which is sent on to memory. Other threads may read that once this is destroyed.
class Outflow {
 public:
  /// Larger pieces would leave memory idle while they are computed.
  static constexpr index_t piece_bytes = 2048;

  Outflow() { std::memset(room_, 0, line); }
  Outflow(const Outflow&) = delete;
  Outflow& operator=(const Outflow&) = delete;
  ~Outflow() {
    flush();
#ifdef __SSE2__
    _mm_sfence();
#endif
  }

  std::byte* piece() { return room_ + line; }

  /// Only whole lines can pass the caches, so the end of a piece waits for the next, which may continue it.
  void send(std::byte* to, index_t bytes) {
    if (to != end_) flush();
    end_ = to + bytes;
    const std::byte* from = piece() - held_;
    to -= held_;
    if (const auto head = static_cast<index_t>(-reinterpret_cast<std::uintptr_t>(to) % line); head != 0) {
      const index_t some = smaller(head, end_ - to);
      std::memcpy(to, from, static_cast<std::size_t>(some));
      to += some, from += some;
    }
    for (; end_ - to >= line; to += line, from += line) {
      WEFT_UNROLL
      for (int at = 0; at < line; at += native_bytes)
        write_past_caches(to + at, read<Pack<float, native_lanes<float>>>(from + at));
    }
    held_ = end_ - to;
    std::memmove(room_, room_ + bytes, line);
  }

 private:
  static constexpr index_t line = 64;

  void flush() {
    if (held_ != 0) std::memcpy(end_ - held_, piece() - held_, static_cast<std::size_t>(held_));
    held_ = 0;
  }

  alignas(line) std::byte room_[line + piece_bytes];
  std::byte* end_ = nullptr;  // of what was sent
  index_t held_ = 0;          // how many of those bytes are still here, just before the piece
};

}  // namespace weft::detail::inline WEFT_ISA::simd
