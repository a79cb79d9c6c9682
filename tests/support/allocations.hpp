// Counts calls to operator new. Include it in one file of a program.
#pragma once

#include <atomic>
#include <cstdlib>
#include <new>

namespace test {

inline std::atomic<long> allocation_count, allocated_bytes;
/// The allocation that brings `allocation_count` to this number fails.
inline std::atomic<long> failing_allocation;
/// Becomes null when the aligned block that it points to is freed.
inline std::atomic<void*> watched_block;

struct Allocations {
  long count, bytes;
};
Allocations allocations_of(const auto& work) {
  const Allocations before{allocation_count, allocated_bytes};
  work();
  return {allocation_count - before.count, allocated_bytes - before.bytes};
}

}  // namespace test

// NOLINTBEGIN(misc-definitions-in-headers)
[[gnu::noinline]] void* operator new(std::size_t bytes, std::align_val_t alignment) {
  if (++test::allocation_count == test::failing_allocation) throw std::bad_alloc();
  test::allocated_bytes += static_cast<long>(bytes);
  void* memory = nullptr;
  if (posix_memalign(&memory, static_cast<std::size_t>(alignment), bytes) != 0) throw std::bad_alloc();
  return memory;
}
[[gnu::noinline]] void* operator new(std::size_t bytes) { return operator new(bytes, std::align_val_t{16}); }
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t) noexcept {
  if (test::watched_block == memory) test::watched_block = nullptr;
  std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { std::free(memory); }
// NOLINTEND(misc-definitions-in-headers)
