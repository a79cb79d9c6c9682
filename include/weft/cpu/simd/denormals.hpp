// Switches the calling thread to treating denormal numbers as zero, which is faster on most CPUs.
#pragma once

#include <cstdint>

#include <weft/support/config.hpp>

namespace weft::detail::inline WEFT_ISA::simd {

class FlushDenormals {
 public:
  /// Without `on`, it switches flushing off instead.
  WEFT_INLINE explicit FlushDenormals(bool wanted, bool on = true) : wanted_(wanted) {
    if (wanted) set(((saved_ = get()) & ~flush_bits) | (on ? flush_bits : 0));
  }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  WEFT_INLINE ~FlushDenormals() {
    if (wanted_) set((get() & ~flush_bits) | (saved_ & flush_bits));
  }

 private:
  // The clobbers keep loads and stores, and so the arithmetic between them, on their side of the switch.
#if defined(__SSE2__)
  using Word = std::uint32_t;
  static constexpr Word flush_bits = 0x8040;  // FTZ and DAZ in MXCSR
  WEFT_INLINE static Word get() {
    Word word = 0;
    asm volatile("stmxcsr %0" : "=m"(word) : : "memory");
    return word;
  }
  WEFT_INLINE static void set(Word word) { asm volatile("ldmxcsr %0" : : "m"(word) : "memory"); }
#elif defined(__aarch64__)
  using Word = std::uint64_t;
  static constexpr Word flush_bits = 1U << 24;  // FZ in FPCR
  WEFT_INLINE static Word get() {
    Word word = 0;
    asm volatile("mrs %0, fpcr" : "=r"(word) : : "memory");
    return word;
  }
  WEFT_INLINE static void set(Word word) { asm volatile("msr fpcr, %0" : : "r"(word) : "memory"); }
#else
  using Word = std::uint32_t;
  static constexpr Word flush_bits = 0;
  static Word get() { return 0; }
  static void set(Word) {}
#endif

  bool wanted_;
  Word saved_ = 0;
};

}  // namespace weft::detail::inline WEFT_ISA::simd
