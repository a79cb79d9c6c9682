// Changing the width of integer lanes, and choosing between lanes by a mask of any width.
#pragma once

#include <weft/cpu/simd/intrinsics.hpp>

namespace weft::detail::inline WEFT_ISA::simd {

// On x86, GCC 12 turns `__builtin_convertvector` between widths into several instructions, or into one per lane.

/// Integer lanes at twice the width, with the same values.
template <class V>
WEFT_INLINE auto widen(V v) {
  using T = lane_of<V>;
  using Wide = std::conditional_t<std::is_signed_v<T>, Signed<2 * sizeof(T)>, Unsigned<2 * sizeof(T)>>;
  using Result = Pack<Wide, lanes_of<V>>;
#if defined(__SSE4_1__)
  if constexpr (std::same_as<Wide, std::int16_t>) {
    WEFT_RETURN_X86(Result, cvtepi8_epi16, raw(v));
  } else if constexpr (std::same_as<Wide, std::uint16_t>) {
    WEFT_RETURN_X86(Result, cvtepu8_epi16, raw(v));
  } else if constexpr (std::same_as<Wide, std::int32_t>) {
    WEFT_RETURN_X86(Result, cvtepi16_epi32, raw(v));
  } else if constexpr (std::same_as<Wide, std::uint32_t>) {
    WEFT_RETURN_X86(Result, cvtepu16_epi32, raw(v));
  } else if constexpr (std::same_as<Wide, std::int64_t>) {
    WEFT_RETURN_X86(Result, cvtepi32_epi64, raw(v));
  } else {
    WEFT_RETURN_X86(Result, cvtepu32_epi64, raw(v));
  }
#elif defined(__SSE2__)
  using Whole = Pack<T, 16 / sizeof(T)>;
  const Whole low = padded(v);
  const Whole high = std::is_signed_v<T> ? as<Whole>(low < Whole{}) : Whole{};
  return from_raw<Result>(shuffle<Zip<lanes_of<Whole>, 0>>(low, high));
#else
  return __builtin_convertvector(v, Result);
#endif
}

/// The low half of each integer lane.
template <class V>
WEFT_INLINE auto narrow(V v) {
  using Narrow = Signed<sizeof(lane_of<V>) / 2>;
  using Result = Pack<Narrow, lanes_of<V>>;
#ifdef __SSE2__
  if constexpr (sizeof(V) == 32 && native_bytes == 32) {
    return shuffle<EvenLanes>(as<Result>(half<0>(v)), as<Result>(half<1>(v)));
  } else if constexpr (sizeof(V) <= 16) {
    const auto pieces = as<Pack<Narrow, 16 / sizeof(Narrow)>>(padded(v));
    return resize<lanes_of<V>>(shuffle<EvenLanes>(pieces, pieces));
  } else
#endif
    return __builtin_convertvector(v, Result);
}

/// Integer lanes as another integer type, wrapping.
template <std::integral To, class V>
WEFT_INLINE Pack<To, lanes_of<V>> convert_integers(V v) {
#ifdef __SSE4_1__
  using Result [[maybe_unused]] = Pack<To, lanes_of<V>>;
  if constexpr (sizeof(To) == 4 && std::same_as<lane_of<V>, std::int8_t>) {
    WEFT_RETURN_X86(Result, cvtepi8_epi32, raw(v));
  } else if constexpr (sizeof(To) == 4 && std::same_as<lane_of<V>, std::uint8_t>) {
    WEFT_RETURN_X86(Result, cvtepu8_epi32, raw(v));
  } else
#endif
#ifdef WEFT_AVX512
      if constexpr (sizeof(To) == 1 && sizeof(V) == 64 && sizeof(lane_of<V>) == 4) {
    return from_raw<Result>(_mm512_maskz_cvtepi32_epi8(every_lane<V>, raw(v)));
  } else if constexpr (sizeof(To) == 1 && sizeof(V) == 64 && sizeof(lane_of<V>) == 8) {
    return from_raw<Result>(_mm512_maskz_cvtepi64_epi8(every_lane<V>, raw(v)));
  } else
#endif
      if constexpr (sizeof(To) > sizeof(lane_of<V>)) {
    return convert_integers<To>(widen(v));
  } else if constexpr (sizeof(To) < sizeof(lane_of<V>)) {
    return convert_integers<To>(narrow(v));
  } else {
    return as<Pack<To, lanes_of<V>>>(v);
  }
}

/// a where the mask is -1, b where it is 0. The mask's lanes may have any width.
template <class Mask, class V>
WEFT_INLINE V select(Mask mask, V a, V b) {
  const MaskOf<V> chosen = convert_integers<lane_of<MaskOf<V>>>(mask);
#if defined(__SSE2__) && !defined(__SSE4_1__)
  // There is no blend instruction to find, and `?:` would compare the mask again, 64-bit lanes one at a time.
  return as<V>((chosen & as<MaskOf<V>>(a)) | (~chosen & as<MaskOf<V>>(b)));
#else
  return chosen ? a : b;
#endif
}

/// Whether any lane of a mask is set.
template <class Mask>
WEFT_INLINE bool any_lane(Mask mask) {
#ifdef __SSE2__
  if constexpr (sizeof(Mask) == 64) {
    return _mm512_test_epi32_mask(raw(mask), raw(mask)) != 0;
  } else if constexpr (sizeof(Mask) == 32) {
    return _mm256_movemask_epi8(raw(mask)) != 0;
  } else {
    return _mm_movemask_epi8(raw(mask)) != 0;
  }
#else
  const auto words = as<Pack<std::uint64_t, 2>>(padded(mask));
  return (words[0] | words[1]) != 0;
#endif
}

}  // namespace weft::detail::inline WEFT_ISA::simd
