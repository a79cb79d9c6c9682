// What the workloads share: compare.py gives each its operands on the host, and takes its result and its time.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <weft/weft.hpp>
// After weft.hpp, which under nvcc includes it too.
#include <weft/cuda/cuda.hpp>

namespace bench {

struct Array {
  void* data;
  weft::index_t extents[weft::max_rank];
};

struct Request {
  const Array* operands;
  void* result;
  const char* weights;  // a safetensors file
  int calls;            // in each of several timed loops
};

/// Operand `at` as a CudaTensor.
template <class Type>
auto operand(const Request& request, std::size_t at) {
  std::array<weft::index_t, Type::rank> extents{};
  std::copy_n(request.operands[at].extents, Type::rank, extents.begin());
  weft::detail::require_fit<Type>(extents);
  using T = const typename Type::element_type;
  return weft::to_cuda(typename Type::template rebind<weft::View, T>(
      weft::detail::Uninitialized{}, static_cast<T*>(request.operands[at].data), extents));
}

/// The median microseconds of a session's call in a loop, waiting for the device only at its end.
template <class Model, class... Inputs>
double time_session(const Request& request, const Model& model, const Inputs&... inputs) {
  const auto session = model.reserve(inputs...);
  auto result = eval(session(inputs...));
  std::array<double, 7> times{};
  for (double& time : times) {
    weft::cuda_synchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < request.calls; ++call) result = session(inputs...);
    weft::cuda_synchronize();
    time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / request.calls;
  }
  const auto values = weft::to_host(result);
  std::memcpy(request.result, values.data(), static_cast<std::size_t>(values.size()) * sizeof(*values.data()));
  std::ranges::sort(times);
  return times[times.size() / 2];
}

template <class... Types, class Model, std::size_t... At>
double time_with(const Request& request, const Model& model, std::index_sequence<At...>) {
  return time_session(request, model, operand<Types>(request, At)...);
}
template <class... Types, class Model>
double timed(const Request& request, const Model& model) {
  return time_with<Types...>(request, model, std::index_sequence_for<Types...>{});
}

/// An error cannot cross into Python, so it is printed, and the time is negative.
inline double guarded(double (*workload)(const Request&), const Request& request) {
  try {
    return workload(request);
  } catch (const weft::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return -1;
  }
}

}  // namespace bench

#define WORKLOAD(name)                                                                                           \
  static double name##_workload(const bench::Request&);                                                          \
  extern "C" double time_##name(const bench::Request* given) { return bench::guarded(name##_workload, *given); } \
  static double name##_workload(const bench::Request& request)
