// How the threads of a block work together. Kernels use little of CUDA, so that tests can supply it on the host.
#pragma once

#include <cuda_runtime.h>

#include <concepts>
#include <cstddef>
#include <cstring>

#include <weft/support/config.hpp>

#ifdef __CUDACC__
#define WEFT_DEVICE __device__ __forceinline__
#define WEFT_ANYWHERE __host__ __device__ __forceinline__
#define WEFT_DEVICE_UNROLL _Pragma("unroll")
#else
#define WEFT_DEVICE inline
#define WEFT_ANYWHERE inline
#define WEFT_DEVICE_UNROLL
#endif

namespace weft::detail::gpu {

inline constexpr int warp_size = 32, most_threads = 512;

/// The block's dynamic shared memory.
#ifdef __CUDACC__
WEFT_DEVICE std::byte* shared_memory() {
  extern __shared__ __align__(32) std::byte weft_shared_bytes[];
  return weft_shared_bytes;
}
#else
std::byte* shared_memory();
#endif

/// Kernels count in addresses, since a position may lie outside its tensor as long as it is not read.
template <class T, std::integral Address>
WEFT_ANYWHERE T* pointer_to(Address address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <class To, class From>
WEFT_DEVICE To from_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(to));
  return to;
}

/// The value of the lane whose number differs from this one's in the bits of `distance`. The whole warp calls it.
template <class T>
WEFT_DEVICE T exchanged(T value, int distance) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
  WEFT_DEVICE_UNROLL
  for (unsigned& word : words) word = __shfl_xor_sync(~0U, word, distance);
  memcpy(static_cast<void*>(&value), words, sizeof(T));
  return value;
}

/// Merges the values of the threads whose numbers differ only in the bits from `low` up to `high`, for the first of
/// them. The whole block calls it. If `high` is more than 5, it needs `room` for one value from each thread.
template <class T, class Merge>
WEFT_DEVICE T combined(T value, Merge merge, int low, int high, std::byte* room) {
  const int thread = static_cast<int>(threadIdx.x), end = 1 << high;
  int distance = 1 << low;
  for (; distance < end && distance < warp_size; distance *= 2) value = merge(value, exchanged(value, distance));
  if (distance >= end) return value;
  T* const values = reinterpret_cast<T*>(room);
  values[thread] = value;
  __syncthreads();
  if ((thread & (end - 1)) >> low == 0) {
    for (int other = distance; other < end; other += distance) value = merge(value, values[thread + other]);
  }
  __syncthreads();
  return value;
}

}  // namespace weft::detail::gpu
