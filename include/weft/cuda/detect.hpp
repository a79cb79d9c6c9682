// Reads a device's properties for a target such as "cuda -from_device=0".
#pragma once

#include <string>

#include <weft/cuda/status.hpp>
#include <weft/target/target.hpp>

namespace weft::detail::gpu {

template <std::same_as<TargetFields> Fields>
bool read_device(index_t number, Fields& fields) {
  int count = 0;
  check(cudaGetDeviceCount(&count), "finding a CUDA device");
  if (number < 0 || number >= count) return false;
  const auto read = [&](cudaDeviceAttr attribute) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, attribute, static_cast<int>(number)), "asking the device");
    return index_t{value};
  };
  fields
      .set("arch", "sm_" + std::to_string(10 * read(cudaDevAttrComputeCapabilityMajor) +
                                          read(cudaDevAttrComputeCapabilityMinor)))
      .set("max_threads_per_block", read(cudaDevAttrMaxThreadsPerBlock))
      .set("max_shared_memory_per_block", read(cudaDevAttrMaxSharedMemoryPerBlock))
      .set("registers_per_block", read(cudaDevAttrMaxRegistersPerBlock))
      .set("l2_cache_size_bytes", read(cudaDevAttrL2CacheSize))
      .set("thread_warp_size", read(cudaDevAttrWarpSize));
  return true;
}

inline const bool can_read_devices = (read_cuda_device = read_device<TargetFields>) != nullptr;

}  // namespace weft::detail::gpu
