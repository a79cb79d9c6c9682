// As much of CUDA as weft uses, for the host compiler: the runtime's functions, and what a kernel's thread sees.
// device.cpp runs it all on the CPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <type_traits>

// NOLINTBEGIN: the names and types are CUDA's.
#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(threads)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned given_x = 1, unsigned given_y = 1, unsigned given_z = 1) : x(given_x), y(given_y), z(given_z) {}
};
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();
void __syncwarp();
unsigned __shfl_xor_sync(unsigned mask, unsigned value, int distance);
inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned>(std::uint64_t{a} * b >> 32U); }
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dmul_rn(double a, double b) { return a * b; }

// Threads take turns, so an access only has to look atomic to TSan.
template <class T, class Change>
T change_atomically(T* at, Change change) {
  T before;
  __atomic_load(at, &before, __ATOMIC_RELAXED);
  T after = change(before);
  __atomic_store(at, &after, __ATOMIC_RELAXED);
  return before;
}
template <class T>
T atomicAdd(T* at, T value) {
  return change_atomically(at, [&](T before) { return before + value; });
}
inline unsigned long long atomicMin(unsigned long long* at, unsigned long long value) {
  return change_atomically(at, [&](auto before) { return before < value ? before : value; });
}

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorInvalidConfiguration,
  cudaErrorNoDevice,
  cudaErrorStreamCaptureUnsupported
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaStreamCaptureMode { cudaStreamCaptureModeRelaxed };
enum cudaMemAllocationType { cudaMemAllocationTypePinned = 1 };
enum cudaMemLocationType { cudaMemLocationTypeDevice = 1 };
enum cudaMemoryType { cudaMemoryTypeUnregistered, cudaMemoryTypeDevice };
enum cudaMemPoolAttr { cudaMemPoolAttrReleaseThreshold };
enum cudaDeviceAttr {
  cudaDevAttrComputeCapabilityMajor,
  cudaDevAttrComputeCapabilityMinor,
  cudaDevAttrMaxThreadsPerBlock,
  cudaDevAttrMaxSharedMemoryPerBlock,
  cudaDevAttrMaxRegistersPerBlock,
  cudaDevAttrL2CacheSize,
  cudaDevAttrWarpSize
};
#define cudaEventDisableTiming 2
#define cudaStreamNonBlocking 1

using cudaStream_t = struct HostStream*;
using cudaEvent_t = struct HostEvent*;
using cudaGraph_t = struct HostGraph*;
using cudaGraphExec_t = struct HostGraphExec*;
using cudaGraphNode_t = struct HostGraphNode*;
using cudaMemPool_t = struct HostPool*;

struct cudaMemPoolProps {
  cudaMemAllocationType allocType;
  struct {
    cudaMemLocationType type;
    int id;
  } location;
};
struct cudaPointerAttributes {
  cudaMemoryType type;
  int device;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  std::size_t dynamicSmemBytes;
  cudaStream_t stream;
};

cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t);
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaGetDevice(int*);
cudaError_t cudaSetDevice(int);
cudaError_t cudaGetDeviceCount(int*);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes*, const void*);
cudaError_t cudaDeviceGetAttribute(int*, cudaDeviceAttr, int device);
cudaError_t cudaMemPoolCreate(cudaMemPool_t*, const cudaMemPoolProps*);
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*);
cudaError_t cudaMallocFromPoolAsync(void**, std::size_t, cudaMemPool_t, cudaStream_t);
cudaError_t cudaFreeAsync(void*, cudaStream_t);
cudaError_t cudaMemsetAsync(void*, int, std::size_t, cudaStream_t);
cudaError_t cudaMemcpyAsync(void*, const void*, std::size_t, cudaMemcpyKind, cudaStream_t);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t*, unsigned);
cudaError_t cudaStreamDestroy(cudaStream_t);
cudaError_t cudaStreamSynchronize(cudaStream_t);
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned);
cudaError_t cudaStreamBeginCapture(cudaStream_t, cudaStreamCaptureMode);
cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t*);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t*, unsigned);
cudaError_t cudaEventDestroy(cudaEvent_t);
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t);
cudaError_t cudaGraphGetNodes(cudaGraph_t, cudaGraphNode_t*, std::size_t*);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t*, cudaGraph_t, unsigned long long);
cudaError_t cudaGraphLaunch(cudaGraphExec_t, cudaStream_t);
cudaError_t cudaGraphDestroy(cudaGraph_t);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t);
// NOLINTEND

namespace host_device {

/// What tests may look at, and change.
struct State {
  std::int64_t launches, graph_launches, cublas_products, allocations, waits;  // that the host asked for
  unsigned most_threads;
  std::size_t most_shared;
  std::size_t bytes_in_use, most_bytes;
  bool absent;
};
extern State state;

/// Work runs only when the host waits for its stream, or for one that waits for it.
cudaError_t queue(cudaStream_t stream, std::function<void()> work);
cudaError_t launch(const cudaLaunchConfig_t& configuration, void (*call)(void (*)(), const void*), void (*kernel)(),
                   const void* argument, std::size_t bytes);

}  // namespace host_device

template <class Argument>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* configuration, void (*kernel)(Argument),  // NOLINT(readability-identifier-naming)
                               const Argument& argument) {
  static_assert(sizeof(Argument) <= 32764 && std::is_trivially_copyable_v<Argument>);
  const auto call = [](void (*erased)(), const void* copy) {
    reinterpret_cast<void (*)(Argument)>(erased)(*static_cast<const Argument*>(copy));
  };
  return host_device::launch(*configuration, call, reinterpret_cast<void (*)()>(kernel), &argument, sizeof(argument));
}
