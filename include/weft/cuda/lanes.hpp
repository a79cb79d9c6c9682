// How a thread finds its elements, and moves a few neighbours at once.
#pragma once

#include <bit>
#include <cstdint>

#include <weft/cuda/thread.hpp>
#include <weft/support/dtype.hpp>

namespace weft::detail::gpu {

/// Division by a multiplication while the dividend is below 2^31; a GPU has no instruction for it.
struct Divider {
  index_t divisor;
  unsigned magic, shift;

  /// A divisor of 0 is taken as 1.
  static constexpr Divider by(index_t divisor) {
    if (divisor <= 1) return {1, 0, 0};
    if (divisor > INT32_MAX) return {divisor, 0, 31};
    const auto narrow = static_cast<std::uint64_t>(divisor);
    const auto bits = static_cast<unsigned>(std::bit_width(narrow - 1));
    return {divisor, static_cast<unsigned>((((std::uint64_t{1} << bits) - narrow) << 32U) / narrow + 1), bits};
  }

  /// Divides `number`, which is not negative, and returns the remainder.
  WEFT_DEVICE index_t take(index_t& number) const {
    const index_t given = number;
    const auto low = static_cast<unsigned>(given);
    number = given > INT32_MAX ? wide(given) : (__umulhi(low, magic) + low) >> shift;
    return given - number * divisor;
  }

 private:
  __device__ __attribute__((noinline)) index_t wide(index_t number) const { return number / divisor; }
};

/// What an address is counted from.
enum class Space : int {  // NOLINT(performance-enum-size): a Start has no padding
  global,
  shared,     // the part of shared memory that belongs to the thread's team
  arguments,  // the kernel's Constants
};

/// Numbers and short tables from the host, among a kernel's arguments.
struct Constants {
  static constexpr index_t capacity = 128;
  index_t words[capacity / 8];
};

/// Where an access starts.
struct Start {
  index_t address;
  Space space;
  int aligned;  // whole groups of lanes lie side by side, each at a multiple of its size

  WEFT_DEVICE index_t from(const Constants& constants, const std::byte* shared = nullptr) const {
    const void* const origin = space == Space::arguments ? static_cast<const void*>(&constants) : shared;
    return space == Space::global ? address : address + reinterpret_cast<index_t>(origin);
  }
};

/// An access. Its strides are in bytes.
template <int Loops>
struct Route {
  Start start;
  index_t strides[static_cast<std::size_t>(Loops)];
};

/// N neighbouring elements. One stands for any number that are equal.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Lanes {
  T items[static_cast<std::size_t>(N)];

  WEFT_DEVICE T operator[](int lane) const { return items[N == 1 ? 0 : lane]; }
};

/// An element in memory, without the constructors of `f16` and `bf16`.
template <class T>
using Raw = std::conditional_t<std::same_as<T, bool>, std::uint8_t, std::conditional_t<HalfFloat<T>, std::uint16_t, T>>;

template <class T>
WEFT_DEVICE compute_type<T> from_raw(Raw<T> raw) {
  if constexpr (HalfFloat<T>) {
    return static_cast<float>(from_bits<T>(raw));
  } else {
    return static_cast<T>(raw);
  }
}
template <class T>
WEFT_DEVICE Raw<T> to_raw(compute_type<T> value) {
  if constexpr (HalfFloat<T>) {
    return from_bits<Raw<T>>(T(value));
  } else {
    return static_cast<Raw<T>>(value);
  }
}

template <class T>
WEFT_DEVICE compute_type<T> load(index_t address) {
  return from_raw<T>(*pointer_to<const Raw<T>>(address));
}

/// Where the lanes of one access are.
struct Spot {
  index_t address, step;
  bool aligned;
};

/// The first `live` lanes; the others are 0.
template <class T, int N>
WEFT_DEVICE Lanes<compute_type<T>, N> load(const Spot& spot, int live) {
  Lanes<Raw<T>, N> raw;
  if (N > 1 && spot.aligned && live == N) {
    raw = *pointer_to<const Lanes<Raw<T>, N>>(spot.address);
  } else {
    WEFT_DEVICE_UNROLL
    for (int lane = 0; lane < N; ++lane)
      raw.items[lane] =
          lane == 0 || lane < live ? *pointer_to<const Raw<T>>(spot.address + lane * spot.step) : Raw<T>{};
  }
  Lanes<compute_type<T>, N> lanes;
  WEFT_DEVICE_UNROLL
  for (int lane = 0; lane < N; ++lane) lanes.items[lane] = from_raw<T>(raw[lane]);
  return lanes;
}

template <class T, int N, class Values>
WEFT_DEVICE void store(const Spot& spot, const Values& values, int live) {
  Lanes<Raw<T>, N> raw;
  WEFT_DEVICE_UNROLL
  for (int lane = 0; lane < N; ++lane) raw.items[lane] = to_raw<T>(values[lane]);
  if (N > 1 && spot.aligned && live == N) {
    *pointer_to<Lanes<Raw<T>, N>>(spot.address) = raw;
    return;
  }
  WEFT_DEVICE_UNROLL
  for (int lane = 0; lane < N; ++lane) {
    if (lane < live) *pointer_to<Raw<T>>(spot.address + lane * spot.step) = raw[lane];
  }
}

}  // namespace weft::detail::gpu
