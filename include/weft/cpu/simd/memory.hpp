// Loads, stores and gathers. Pointers may have any alignment; f16 and bf16 in memory are floats in a pack.
#pragma once

#include <weft/cpu/simd/convert.hpp>

namespace weft::detail::inline WEFT_ISA::simd {

/// What N elements of T are in memory, and what they are once loaded.
template <class T, int N>
using Stored = Pack<std::conditional_t<HalfFloat<T>, std::uint16_t, T>, N>;
template <class T, int N>
using Loaded = Pack<std::conditional_t<HalfFloat<T>, float, T>, N>;

template <class T, class V>
WEFT_INLINE Loaded<T, lanes_of<V>> from_stored(V v) {
  if constexpr (HalfFloat<T>) {
    return decode<T>(v);
  } else {
    return v;
  }
}

template <class T, class V>
WEFT_INLINE Stored<T, lanes_of<V>> to_stored(V v) {
  if constexpr (HalfFloat<T>) {
    return encode<T>(v);
  } else {
    return v;
  }
}

// Given a view of a short array, GCC warns about the whole-vector loop, which such a view never enters.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#pragma GCC diagnostic ignored "-Wstringop-overread"
#endif

/// The scalar or pack at an address, whatever type was stored there.
template <class V>
WEFT_INLINE V read(const void* from) {
  V v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
WEFT_INLINE void write(void* to, V v) {
  __builtin_memcpy(to, &v, sizeof v);
}

#pragma GCC diagnostic pop

/// Asks for the memory `bytes` on from an address, which may be out of bounds. `Locality` is that of
/// `__builtin_prefetch`.
template <int Locality = 3>
WEFT_INLINE void prefetch(const void* from, index_t bytes) {
  const auto ahead = reinterpret_cast<std::uintptr_t>(from) + static_cast<std::uintptr_t>(bytes);
  __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, Locality);  // NOLINT(performance-no-int-to-ptr)
}

/// Masked loads and stores do not set off AMD's prefetcher, and from memory then take three times as long. So a loop
/// over short rows calls this for each.
WEFT_INLINE void prefetch_later_row(const void* row, index_t stride_bytes) {
  prefetch(row, static_cast<index_t>(static_cast<std::uint64_t>(stride_bytes) * (stride_bytes < 128 ? 64 : 32)));
}

/// Reads fewer lanes than V has, possibly none, with one plain load for each bit set in the count.
template <class V>
WEFT_INLINE V read_pieces(const char* from, int count) {
  using T = lane_of<V>;
  constexpr int middle = lanes_of<V> / 2;
  if constexpr (middle == 1) {
    return V{count != 0 ? read<T>(from) : T{}, T{}};
  } else {
    using Half = Pack<T, middle>;
    const Half rest = read_pieces<Half>(from + (count & middle) * int{sizeof(T)}, count & (middle - 1));
    return count >= middle ? join(read<Half>(from), rest) : join(rest, Half{});
  }
}

template <class V>
WEFT_INLINE void write_pieces(char* to, V v, int count) {
  constexpr int middle = lanes_of<V> / 2;
  if constexpr (middle == 1) {
    if (count != 0) write(to, v[0]);
  } else {
    auto rest = half<0>(v);
    if (count >= middle) {
      write(to, rest);
      to += sizeof rest;
      rest = half<1>(v);
    }
    write_pieces(to, rest, count & (middle - 1));
  }
}

/// Reads 1 to N lanes and zeroes the others.
template <class V>
WEFT_INLINE V read(const void* from, int count) {
  if (__builtin_constant_p(count) && count == lanes_of<V>) return read<V>(from);
  if (__builtin_constant_p(count) && count == 1) return V{read<lane_of<V>>(from), 0};
#ifdef WEFT_AVX512
  return from_raw<V>([&] WEFT_INLINE_LAMBDA() { WEFT_RETURN_MASKED(V, maskz_loadu, lane_bits<V>(count), from); }());
#else
#ifdef WEFT_AVX2
  if constexpr (sizeof(lane_of<V>) >= 4) {
    WEFT_RETURN_X86(V, maskload_ps, static_cast<const float*>(from), raw(first_lanes<V>(count)));
  } else
#endif
    return count == lanes_of<V> ? read<V>(from) : read_pieces<V>(static_cast<const char*>(from), count);
#endif
}

/// Writes the first 1 to N lanes.
template <class V>
WEFT_INLINE void write(void* to, V v, int count) {
  if (__builtin_constant_p(count) && count == lanes_of<V>) return write(to, v);
  if (__builtin_constant_p(count) && count == 1) return write(to, v[0]);
#ifdef WEFT_AVX512
  const auto lanes = raw(bits_of(v));
  WEFT_RETURN_MASKED(V, mask_storeu, to, lane_bits<V>(count), lanes);
#else
  // AVX2 has a masked store, but AMD's processors run it several times slower than this.
  if (count == lanes_of<V>) return write(to, v);
  write_pieces(static_cast<char*>(to), v, count);
#endif
}

template <int N, class T>
WEFT_INLINE Loaded<T, N> load(const T* from) {
  return from_stored<T>(read<Stored<T, N>>(from));
}

/// Loads `count` elements, 1 to N, and zeroes the other lanes. Memory past them is not touched.
template <int N, class T>
WEFT_INLINE Loaded<T, N> load(const T* from, int count) {
  return from_stored<T>(read<Stored<T, N>>(from, count));
}

template <class T, class V>
WEFT_INLINE void store(T* to, V v) {
  write(to, to_stored<T>(v));
}

/// Stores the first `count` lanes, 1 to N. Memory past them is not touched.
template <class T, class V>
WEFT_INLINE void store(T* to, V v, int count) {
  write(to, to_stored<T>(v), count);
}

/// An ordinary store first reads its line from memory. Arm's cores stop doing so by themselves.
#ifdef __SSE2__
inline constexpr bool stores_past_caches = true;

/// For a result that is too large to stay in cache. It takes at least 16 bytes, at a multiple of their size, and is
/// quick only if whole lines are written so. Other threads may read them after `finish_stores_past_caches`.
template <class T, class V>
WEFT_INLINE void store_past_caches(T* to, V v) {
  using Floats = Recut<float, Stored<T, lanes_of<V>>>;
  WEFT_RETURN_BY_SIZE(Floats, , stream_ps, reinterpret_cast<float*>(to), raw(as<Floats>(to_stored<T>(v))));
}
WEFT_INLINE void finish_stores_past_caches() { _mm_sfence(); }
#else
inline constexpr bool stores_past_caches = false;
template <class T, class V>
void store_past_caches(T* to, V v);
inline void finish_stores_past_caches() {}
#endif

/// `base[offsets[i]]` in the first `count` lanes, 1 to N, and zero in the others, whose offsets are ignored.
template <int N, class T>
WEFT_INLINE Loaded<T, N> gather(const T* base, Pack<std::int64_t, N> offsets, int count) {
  using V = Stored<T, N>;
  const auto address = [base] WEFT_INLINE_LAMBDA(std::int64_t offset) {
    return reinterpret_cast<const char*>(base) + offset * std::int64_t{sizeof(lane_of<V>)};
  };
  const auto element = [&] WEFT_INLINE_LAMBDA(std::int64_t offset) { return read<lane_of<V>>(address(offset)); };
  const auto live = first_lanes<decltype(offsets)>(count);
  const auto first = splat<N>(std::int64_t{offsets[0]});
  if (!any_lane(live & as<decltype(offsets)>(offsets != first + iota<std::int64_t, N>()))) {
    return from_stored<T>(read<V>(address(first[0]), count));
  }
  const auto safe = select(live, offsets, first);
  // Lanes are quicker to reload than to extract.
  std::int64_t stored[N];
  write(stored, safe);
  asm("" : "+m"(stored));
  const V values = generate<V>([&] WEFT_INLINE_LAMBDA(int i) { return element(stored[i]); });
  return from_stored<T>(select(first_lanes<V>(count), values, V{}));
}

}  // namespace weft::detail::inline WEFT_ISA::simd
