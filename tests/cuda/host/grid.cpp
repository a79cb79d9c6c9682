// Each thread of a block is a fiber, which runs until it has to wait for others. To TSan they are unordered threads,
// which only barriers order, so a missing barrier is a reported race. This file itself is built without sanitizers.
#include "grid.hpp"

#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

// NOLINTBEGIN: the sanitizer's own names, which are null without it.
extern "C" {
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned);
[[gnu::weak]] void __tsan_switch_to_fiber(void*, unsigned);
[[gnu::weak]] void __tsan_acquire(void*);
[[gnu::weak]] void __tsan_release(void*);
}
dim3 threadIdx, blockIdx, blockDim, gridDim;
// NOLINTEND

namespace host_device {
namespace {

constexpr unsigned warp = 32, most_threads = 1024, without_order = 1;
constexpr std::size_t stack_bytes = 1 << 20;

struct Fiber {
  void* jump[5];
  void* sanitizer;
  void* stack;
  const unsigned* turn;  // of the barrier at which it waits, or null
  unsigned seen;
  bool done;
};
struct Barrier {
  unsigned arrived, turn;
  char order[2];  // addresses for TSan. With only one, a quick thread's next barrier would count for the slow ones too.
};
struct Block {
  Fiber fibers[most_threads];
  Barrier whole, warps[most_threads / warp];
  unsigned lanes[2][most_threads];
};

// Blocks take turns on two sets of fibers, so that TSan sees no order between neighbours.
Block blocks[2];
Block* block;
Fiber host;
Fiber* running;
std::byte* shared;
char started, finished;
struct {
  void (*call)(void (*)(), const void*);
  void (*kernel)();
  const void* argument;
} job;

void release(void* at) {
  if (__tsan_release != nullptr) __tsan_release(at);
}
void acquire(void* at) {
  if (__tsan_acquire != nullptr) __tsan_acquire(at);
}

[[gnu::noinline]] void jump_to(Fiber& to) { __builtin_longjmp(to.jump, 1); }

void work();

[[gnu::noinline]] void start(Fiber& fiber) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fiber.stack = std::malloc(stack_bytes), 0, stack_bytes};
  makecontext(&context, work, 0);
  release(&started);
  if (__tsan_create_fiber != nullptr) __tsan_switch_to_fiber(fiber.sanitizer = __tsan_create_fiber(0), without_order);
  setcontext(&context);
}

[[gnu::noinline]] void switch_to(Fiber& to) {
  if (__builtin_setjmp(running->jump) != 0) return;
  running = &to;
  if (to.stack == nullptr && &to != &host) start(to);
  if (__tsan_switch_to_fiber != nullptr) __tsan_switch_to_fiber(to.sanitizer, without_order);
  jump_to(to);
}

void work() {
  for (;;) {
    acquire(&started);
    job.call(job.kernel, job.argument);
    release(&finished);
    running->done = true;
    switch_to(host);
  }
}

void meet(Barrier& barrier, unsigned members, bool orders_memory) {
  void* const order = barrier.order + barrier.turn % 2;
  if (orders_memory) release(order);
  running->turn = &barrier.turn;
  running->seen = barrier.turn;
  if (++barrier.arrived == members) barrier.arrived = 0, ++barrier.turn;
  switch_to(host);
  if (orders_memory) acquire(order);
}

void run_block(bool backwards) {
  for (unsigned i = 0; i < blockDim.x; ++i) block->fibers[i].done = false;
  for (unsigned left = blockDim.x; left > 0;) {
    bool moved = false;
    for (unsigned i = 0; i < blockDim.x; ++i) {
      Fiber& fiber = block->fibers[threadIdx.x = backwards ? blockDim.x - 1 - i : i];
      if (fiber.done || (fiber.turn != nullptr && *fiber.turn == fiber.seen)) continue;
      fiber.turn = nullptr;
      switch_to(fiber);
      moved = true;
      left -= fiber.done ? 1 : 0;
    }
    if (moved) continue;
    std::fputs("some threads wait at a barrier that the others never reach\n", stderr);
    std::abort();
  }
}

}  // namespace

void run_grid(const cudaLaunchConfig_t& configuration, void (*call)(void (*)(), const void*), void (*kernel)(),
              const void* argument) {
  static unsigned count = 0;
  job = {call, kernel, argument};
  gridDim = configuration.gridDim;
  blockDim = configuration.blockDim;
  running = &host;
  if (__tsan_get_current_fiber != nullptr) host.sanitizer = __tsan_get_current_fiber();
  std::vector<std::unique_ptr<void, decltype(&std::free)>> memories;
  for (unsigned i = 0; i < gridDim.x; ++i, ++count) {
    blockIdx.x = gridDim.x - 1 - i;
    block = blocks + count % 2;
    void* memory = nullptr;
    if (posix_memalign(&memory, 32, configuration.dynamicSmemBytes) != 0) std::abort();
    shared = static_cast<std::byte*>(std::memset(memory, 0xff, configuration.dynamicSmemBytes));
    memories.emplace_back(memory, std::free);
    release(&started);
    run_block(count % 3 == 0);
  }
  acquire(&finished);
}

}  // namespace host_device

// NOLINTBEGIN: CUDA's names.
void __syncthreads() { host_device::meet(host_device::block->whole, blockDim.x, true); }
void __syncwarp() {
  host_device::meet(host_device::block->warps[threadIdx.x / host_device::warp], host_device::warp, true);
}

unsigned __shfl_xor_sync(unsigned, unsigned value, int distance) {
  using namespace host_device;
  Barrier& barrier = block->warps[threadIdx.x / warp];
  unsigned* const lanes = block->lanes[barrier.turn % 2];
  lanes[threadIdx.x] = value;
  meet(barrier, warp, false);
  return lanes[threadIdx.x ^ static_cast<unsigned>(distance) % warp];
}
// NOLINTEND

namespace weft::detail::gpu {
std::byte* shared_memory() { return host_device::shared; }
}  // namespace weft::detail::gpu
