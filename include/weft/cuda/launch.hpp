// Launching kernels within the limits of the device and of the current target.
#pragma once

#include <bit>
#include <cstdint>

#include <weft/cuda/stream.hpp>
#include <weft/cuda/thread.hpp>
#include <weft/support/list.hpp>
#include <weft/target/current.hpp>

namespace weft::detail::gpu {

/// The largest block that a kernel may have.
struct Limits {
  static constexpr index_t least_shared = 4096;

  int threads = most_threads;  // a power of two
  index_t shared = 48 << 10;

  Limits() {
    const TargetFacts& target = *current_target;
    if (!target.cuda) return;
    if (const index_t given = target.max_threads_per_block; given != 0 && given < threads)
      threads = given < warp_size ? 0 : static_cast<int>(std::bit_floor(static_cast<unsigned>(given)));
    if (target.max_shared_memory_per_block != 0) shared = smaller(shared, target.max_shared_memory_per_block);
    if (threads == 0 || shared < least_shared)
      fail<ValueError>("target: a block needs at least 32 threads and 4096 bytes of shared memory");
  }
};

struct Grid {
  index_t blocks;  // kernels go round again if there are fewer than this
  int threads;
  index_t shared = 0;
};

/// The exponent of the least power of two that is at least `count`.
constexpr int shift_for(index_t count) {
  return count <= 1 ? 0 : static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1)));
}

template <class Numbers>
void launch(void (*kernel)(Numbers), const Grid& grid, const Numbers& numbers) {
  if (grid.blocks == 0) return;
  cudaLaunchConfig_t configuration{};
  configuration.gridDim = dim3(static_cast<unsigned>(smaller<index_t>(grid.blocks, INT32_MAX)));
  configuration.blockDim = dim3(static_cast<unsigned>(grid.threads));
  configuration.dynamicSmemBytes = static_cast<std::size_t>(grid.shared);
  configuration.stream = current_stream;
  check(cudaLaunchKernelEx(&configuration, kernel, numbers), "launching a kernel");
}

template <class Work>
struct Each {
  index_t count;
  Work work;
};

template <class Work>
__global__ void each_kernel(const __grid_constant__ Each<Work> each) {
  for (index_t i = index_t{blockIdx.x} * blockDim.x + threadIdx.x; i < each.count; i += index_t{gridDim.x} * blockDim.x)
    each.work(i);
}

/// Calls `work(i)` on the device for each `i` below `count`, in no order.
template <class Work>
  requires std::is_trivially_copyable_v<Work>
void for_each(index_t count, const Work& work) {
  const int threads = smaller(Limits().threads, 256);
  launch(each_kernel<Work>, {groups_of(count, threads), threads}, Each<Work>{count, work});
}

}  // namespace weft::detail::gpu
