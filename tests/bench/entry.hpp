// What Python and the C++ that it writes for a benchmark have in common.
#pragma once

#include <omp.h>

#include <array>
#include <cstdint>
#include <functional>

namespace bench {

struct Operand {
  void* data;
  std::array<std::int64_t, 4> extents, strides;
};

using Loop = std::function<void(std::int64_t calls)>;

/// Each call reads its operands' addresses and extents anew, so it knows no more than their types.
template <class Call>
Loop* looped(Call call) {
  return new Loop([call](std::int64_t calls) mutable {
    for (; calls > 0; --calls) {
      asm volatile("" : : "r"(&call) : "memory");
      call();
    }
  });
}

}  // namespace bench

extern "C" void repeat(bench::Loop* loop, std::int64_t calls) { (*loop)(calls); }
extern "C" void release(bench::Loop* loop) { delete loop; }
