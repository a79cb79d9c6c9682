// SPDX-License-Identifier: Apache-2.0
// Generated from include/weft/weft.hpp by `./run single-header`. Do not edit.
#ifndef WEFT_WEFT_HPP
#define WEFT_WEFT_HPP
// weft: fused tensor expressions whose shapes are checked at compile time.

// Eigen defines f16 and bf16. nvcc warns about the annotations on its functions.
#ifdef __NVCC__
#pragma nv_diagnostic push
#pragma nv_diag_suppress 20012
#endif
#include <Eigen/Core>
#ifdef __NVCC__
#pragma nv_diagnostic pop
#endif

#ifndef WEFT_CPU_ORDERED_HPP
#define WEFT_CPU_ORDERED_HPP
// Hand-written kernels for the ops whose elements depend on one another along an axis.

#include <cstring>

#ifndef WEFT_CPU_RANKING_HPP
#define WEFT_CPU_RANKING_HPP
// Puts the positions of one line of elements in sorted order, in room that the caller provides.

#include <bit>
#include <cstdint>
#include <limits>
#include <utility>

#ifndef WEFT_CPU_SIMD_SIMD_HPP
#define WEFT_CPU_SIMD_SIMD_HPP
// The SIMD layer: packs of lanes on GCC and Clang vector extensions, with intrinsics only where those fall short.

#ifndef WEFT_CPU_SIMD_COMPUTE_HPP
#define WEFT_CPU_SIMD_COMPUTE_HPP
// Every Opcode but `select` and `cast`, on packs.

#ifndef WEFT_CPU_SIMD_EXPONENTIAL_HPP
#define WEFT_CPU_SIMD_EXPONENTIAL_HPP
// exp, expm1, log, log1p and power. docs/accuracy.md gives their error bounds.

#ifndef WEFT_CPU_SIMD_CONVERT_HPP
#define WEFT_CPU_SIMD_CONVERT_HPP
// Conversions between lane types, and to and from the bits of 16-bit floats.

#ifndef WEFT_CPU_SIMD_FLOATING_HPP
#define WEFT_CPU_SIMD_FLOATING_HPP
// The floating-point operations that are an instruction or two on most instruction sets.

#include <limits>

#ifndef WEFT_CPU_SIMD_MASK_HPP
#define WEFT_CPU_SIMD_MASK_HPP
// Changing the width of integer lanes, and choosing between lanes by a mask of any width.

#ifndef WEFT_CPU_SIMD_INTRINSICS_HPP
#define WEFT_CPU_SIMD_INTRINSICS_HPP
// Passing packs of any size to the instruction set's intrinsics.

#ifndef WEFT_CPU_SIMD_PACK_HPP
#define WEFT_CPU_SIMD_PACK_HPP
// Packs, and the ways of building and rearranging them that need no intrinsics.

#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

#ifndef WEFT_SUPPORT_CONFIG_HPP
#define WEFT_SUPPORT_CONFIG_HPP
// What the compiler and its flags decide: the instruction set, inlining and exceptions.

#include <cstddef>
#include <cstdint>

// Code that loops over elements lives in `inline namespace WEFT_ISA`. Files built with different -m flags then name
// different functions, so the linker cannot hand an SSE2 file the AVX-512 copy of a kernel.
#if defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define WEFT_AVX512 1
#define WEFT_ISA_BASE isa_avx512
#elif defined(__AVX2__) && defined(__FMA__)
#define WEFT_AVX2 1
#define WEFT_ISA_BASE isa_avx2
#elif defined(__AVX2__)
#define WEFT_SSE2 1
#define WEFT_ISA_BASE isa_sse2_avx2
#elif defined(__AVX__)
#define WEFT_SSE2 1
#define WEFT_ISA_BASE isa_sse2_avx
#elif defined(__SSE4_1__)
#define WEFT_SSE2 1
#define WEFT_ISA_BASE isa_sse2_sse4
#elif defined(__SSE2__)
#define WEFT_SSE2 1
#define WEFT_ISA_BASE isa_sse2
#elif defined(__aarch64__)
#define WEFT_NEON 1
#define WEFT_ISA_BASE isa_neon
#else
#define WEFT_ISA_BASE isa_generic
#endif

#define WEFT_PASTE_TOKENS(a, b) a##b
#define WEFT_PASTE(a, b) WEFT_PASTE_TOKENS(a, b)
#ifdef _OPENMP
#define WEFT_ISA WEFT_PASTE(WEFT_ISA_BASE, _threads)
#else
#define WEFT_ISA WEFT_ISA_BASE
#endif

// Forced inlining in an unoptimised build only makes stack frames and build times larger.
#ifdef __OPTIMIZE__
#define WEFT_INLINE_LAMBDA __attribute__((always_inline))
#else
#define WEFT_INLINE_LAMBDA
#endif
#define WEFT_INLINE WEFT_INLINE_LAMBDA inline
#define WEFT_NOINLINE [[gnu::noinline]]
#define WEFT_COLD [[gnu::noinline, gnu::cold]]

namespace weft {

/// The type of extents, strides and positions.
using index_t = std::int64_t;

/// The most axes that a tensor may have.
inline constexpr int max_rank = 8;

}  // namespace weft
#endif  // WEFT_SUPPORT_CONFIG_HPP


// Put before a loop of at most 32 constant steps whose arrays must live in registers; -O2 does not unroll it alone.
// nvcc hands the pragma on to the host compiler, but warns that it does not know it.
#if !defined(__OPTIMIZE__)
#define WEFT_UNROLL
#elif defined(__NVCC__)
#define WEFT_UNROLL _Pragma("nv_diag_suppress 1675") _Pragma("GCC unroll 32")
#else
#define WEFT_UNROLL _Pragma("GCC unroll 32")
#endif

namespace weft::detail::inline WEFT_ISA::simd {

#if defined(WEFT_AVX512)
inline constexpr int native_bytes = 64;
inline constexpr int register_count = 32;
#elif defined(WEFT_AVX2)
inline constexpr int native_bytes = 32;
inline constexpr int register_count = 16;
#elif defined(WEFT_NEON)
inline constexpr int native_bytes = 16;
inline constexpr int register_count = 32;
#else
inline constexpr int native_bytes = 16;
inline constexpr int register_count = 16;
#endif

template <class T, int N>
struct PackFor {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};

/// N lanes of T, with the built-in operators. N is a power of two, at least 2, that fits in `native_bytes`.
template <class T, int N>
using Pack = typename PackFor<T, N>::type;

template <class V>
using lane_of = std::remove_cvref_t<decltype(std::declval<V>()[0])>;

template <class V>
inline constexpr int lanes_of = sizeof(V) / sizeof(lane_of<V>);

template <class T>
inline constexpr int native_lanes = native_bytes / sizeof(T);

template <class V>
concept FloatingPack = std::floating_point<lane_of<V>>;

template <std::size_t Bytes>
using Signed = std::conditional_t<(Bytes <= 2), std::conditional_t<Bytes == 1, std::int8_t, std::int16_t>,
                                  std::conditional_t<Bytes == 4, std::int32_t, std::int64_t>>;

template <std::size_t Bytes>
using Unsigned = std::make_unsigned_t<Signed<Bytes>>;

/// What comparing two V gives: signed lanes of the same width, each 0 or -1.
template <class V>
using MaskOf = Pack<Signed<sizeof(lane_of<V>)>, lanes_of<V>>;

/// Unsigned lanes of the same width, on which arithmetic wraps.
template <class V>
using BitsOf = Pack<Unsigned<sizeof(lane_of<V>)>, lanes_of<V>>;

/// The bytes of V, cut into lanes of T.
template <class T, class V>
using Recut = Pack<T, sizeof(V) / sizeof(T)>;

/// `std::bit_cast`, but named for the ISA like everything else here.
template <class To, class From>
WEFT_INLINE To as(From from) {
  return __builtin_bit_cast(To, from);
}

template <class V>
WEFT_INLINE BitsOf<V> bits_of(V v) {
  return as<BitsOf<V>>(v);
}

/// x in every lane.
template <int N, class T>
WEFT_INLINE Pack<T, N> splat(T x) {
  return x - Pack<T, N>{};  // Unlike adding zero, this keeps -0.0, so the compiler may drop it.
}

/// x, converted, in every lane of a V.
template <class V, class T>
WEFT_INLINE V filled(T x) {
  return splat<lanes_of<V>>(static_cast<lane_of<V>>(x));
}

template <class V, class Lane, int... I>
WEFT_INLINE V generate(Lane lane, std::integer_sequence<int, I...>) {
  return V{static_cast<lane_of<V>>(lane(I))...};
}

/// The pack whose lane i is `lane(i)`.
template <class V, class Lane>
WEFT_INLINE V generate(Lane lane) {
  return generate<V>(lane, std::make_integer_sequence<int, lanes_of<V>>{});
}

/// 0, 1, ..., N - 1.
template <class T, int N>
WEFT_INLINE Pack<T, N> iota() {
  return generate<Pack<T, N>>([](int lane) WEFT_INLINE_LAMBDA { return lane; });
}

/// Set in the lanes below `count`, which is 0 to N.
template <class V>
WEFT_INLINE MaskOf<V> first_lanes(int count) {
  using Mask = MaskOf<V>;
  return as<Mask>(iota<lane_of<Mask>, lanes_of<V>>() < filled<Mask>(count));
}

// nvcc cannot expand a parameter pack inside `__builtin_shufflevector`.
template <class Pattern, class V, int... I>
WEFT_INLINE V shuffle(V a, V b, std::integer_sequence<int, I...>) {
  constexpr int n = lanes_of<V>;
#ifdef __clang__
  return V{(Pattern::source(I, n) < n ? a : b)[Pattern::source(I, n) % n]...};
#else
  constexpr MaskOf<V> sources = {Pattern::source(I, n)...};
  return __builtin_shuffle(a, b, sources);
#endif
}

/// Lane i is lane `Pattern::source(i, N)` of a followed by b.
template <class Pattern, class V>
WEFT_INLINE V shuffle(V a, V b) {
  return shuffle<Pattern>(a, b, std::make_integer_sequence<int, lanes_of<V>>{});
}

/// Within each group of lanes, interleaves the first (Half = 0) or second halves of the two sources.
template <int Group, int Half>
struct Zip {
  static constexpr int source(int i, int n) { return i / Group * Group + Half * Group / 2 + i % Group / 2 + i % 2 * n; }
};

struct EvenLanes {
  static constexpr int source(int i, int) { return 2 * i; }
};

/// Exchanges lanes whose numbers differ in the bits of Distance.
template <int Distance>
struct Exchange {
  static constexpr int source(int i, int) { return i ^ Distance; }
};

/// The first (Half = 0) or second half of at least four lanes.
template <int Half, class V>
WEFT_INLINE auto half(V v) {
  using Result = Pack<lane_of<V>, lanes_of<V> / 2>;
  if constexpr (sizeof(V) == 64) {
    const auto words = as<Recut<std::conditional_t<FloatingPack<V>, double, std::int64_t>, V>>(v);
    return as<Result>(__builtin_shufflevector(words, words, 4 * Half, 4 * Half + 1, 4 * Half + 2, 4 * Half + 3));
  } else {
    const auto words = as<Recut<std::conditional_t<lanes_of<V> == 4, lane_of<V>, Signed<sizeof(V) / 4>>, V>>(v);
    return as<Result>(__builtin_shufflevector(words, words, 2 * Half, 2 * Half + 1));
  }
}

/// The lanes of `low`, then those of `high`.
template <class V>
WEFT_INLINE auto join(V low, V high) {
  using Result = Pack<lane_of<V>, lanes_of<V> * 2>;
  if constexpr (sizeof(V) == 32) {
    using Words = Recut<std::int64_t, V>;
    return as<Result>(__builtin_shufflevector(as<Words>(low), as<Words>(high), 0, 1, 2, 3, 4, 5, 6, 7));
  } else if constexpr (sizeof(V) == 16) {
    using Words = Recut<std::int64_t, V>;
    return as<Result>(__builtin_shufflevector(as<Words>(low), as<Words>(high), 0, 1, 2, 3));
  } else {
    using Word = std::conditional_t<FloatingPack<V>, double, Signed<sizeof(V)>>;
    return as<Result>(Pack<Word, 2>{as<Word>(low), as<Word>(high)});
  }
}

/// The first N lanes of v, or v followed by zeros.
template <int N, class V>
WEFT_INLINE Pack<lane_of<V>, N> resize(V v) {
  using Result = Pack<lane_of<V>, N>;
  if constexpr (N == lanes_of<V>) {
    return v;
  } else if constexpr (N < lanes_of<V>) {
    return resize<N>(half<0>(v));
  } else if constexpr (sizeof(V) < 8 && sizeof(Result) == 16) {
    return as<Result>(Recut<Signed<sizeof(V)>, Result>{as<Signed<sizeof(V)>>(v), 0});
  } else {
    return resize<N>(join(v, V{}));
  }
}

/// v, padded with zeros if it is smaller than the smallest register.
template <class V>
WEFT_INLINE auto padded(V v) {
  return resize<(sizeof(V) < 16 ? 16 / int{sizeof(lane_of<V>)} : lanes_of<V>)>(v);
}

/// v, in a register and hidden from the optimiser, which then cannot contract or reassociate across it.
template <class V>
WEFT_INLINE V opaque(V v) {
  auto whole = padded(v);
#if defined(__SSE2__)
  asm("" : "+v"(whole));
#elif defined(WEFT_NEON)
  asm("" : "+w"(whole));
#else
  asm("" : "+m"(whole));
#endif
  return resize<lanes_of<V>>(whole);
}

/// Combines the first half of the lanes with the second until N are left. `combine` takes packs of any size.
template <int N, class V, class Combine>
WEFT_INLINE auto fold_to(V v, Combine combine) {
  if constexpr (lanes_of<V> <= N) {
    return v;
  } else {
    return fold_to<N>(combine(half<0>(v), half<1>(v)), combine);
  }
}

/// Below 16 bytes a narrower pack saves nothing, so lanes are exchanged within the same one.
template <int Live, class V, class Combine>
WEFT_INLINE lane_of<V> fold_within(V v, Combine combine) {
  if constexpr (Live == 1) {
    return v[0];
  } else {
    return fold_within<Live / 2>(combine(v, shuffle<Exchange<Live / 2>>(v, v)), combine);
  }
}

/// `fold_to`, down to one lane.
template <class V, class Combine>
WEFT_INLINE lane_of<V> fold(V v, Combine combine) {
  auto small = fold_to<16 / sizeof(lane_of<V>)>(v, combine);
  return fold_within<lanes_of<decltype(small)>>(small, combine);
}

}  // namespace weft::detail::inline WEFT_ISA::simd
#endif  // WEFT_CPU_SIMD_PACK_HPP


// <immintrin.h> takes a fifth of a second to parse, so older instruction sets get only their own header.
#if defined(WEFT_AVX512) || defined(WEFT_AVX2) || defined(__FMA__) || defined(__F16C__)
#include <immintrin.h>
#elif defined(__SSE4_1__)
#include <smmintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#elif defined(WEFT_NEON)
#include <arm_neon.h>
#endif

namespace weft::detail::inline WEFT_ISA::simd {

/// v as the type that intrinsics take, padded with zeros to 16 bytes.
template <class V>
WEFT_INLINE auto raw(V v) {
  const auto whole = padded(v);
#ifdef __SSE2__
  return as<Recut<std::conditional_t<FloatingPack<V>, lane_of<V>, long long>, decltype(whole)>>(whole);
#else
  return whole;
#endif
}

/// The V at the start of an intrinsic's result.
template <class V, class Register>
WEFT_INLINE V from_raw(Register result) {
  return resize<lanes_of<V>>(as<Recut<lane_of<V>, Register>>(result));
}

#ifdef WEFT_AVX512
/// The mask register that selects every lane of V and of its padding.
template <class V>
inline constexpr auto every_lane = static_cast<Unsigned<(lanes_of<decltype(padded(V{}))> + 7) / 8>>(-1);

/// The mask register that selects the first `count` lanes of V, at least one.
template <class V>
WEFT_INLINE auto lane_bits(int count) {
  return static_cast<std::remove_const_t<decltype(every_lane<V>)>>(~std::uint64_t{0} >> (64 - count));
}
#endif

}  // namespace weft::detail::inline WEFT_ISA::simd

// Returns `wrap` of a call to `_mm_name`, `_mm256_name` or `_mm512_name`: whichever has V's size. The arguments must
// depend on a template parameter, since the wider intrinsics may be undeclared.
#define WEFT_RETURN_BY_SIZE(V, wrap, name, ...) \
  if constexpr (sizeof(V) == 64) {              \
    return wrap(_mm512_##name(__VA_ARGS__));    \
  } else if constexpr (sizeof(V) == 32) {       \
    return wrap(_mm256_##name(__VA_ARGS__));    \
  } else                                        \
    return wrap(_mm_##name(__VA_ARGS__))

// Returns, as a V, the result of an intrinsic. GCC 12 writes AVX-512's unmasked forms with an uninitialised variable
// and then warns about it, so they are masked with every lane, at no cost.
#ifdef WEFT_AVX512
#define WEFT_RETURN_X86(V, name, ...) WEFT_RETURN_BY_SIZE(V, from_raw<V>, maskz_##name, every_lane<V>, __VA_ARGS__)
#else
#define WEFT_RETURN_X86(V, name, ...) WEFT_RETURN_BY_SIZE(V, from_raw<V>, name, __VA_ARGS__)
#endif

// The same for a floating V, choosing between `name_ps` and `name_pd`.
#define WEFT_RETURN_FLOATING(V, name, ...)      \
  if constexpr (sizeof(lane_of<V>) == 4) {      \
    WEFT_RETURN_X86(V, name##_ps, __VA_ARGS__); \
  } else                                        \
    WEFT_RETURN_X86(V, name##_pd, __VA_ARGS__)

// Returns the bare result of the one among `name_epi8` to `name_epi64` that has V's size and lane width.
#define WEFT_RETURN_MASKED(V, name, ...)                 \
  if constexpr (sizeof(lane_of<V>) == 1) {               \
    WEFT_RETURN_BY_SIZE(V, , name##_epi8, __VA_ARGS__);  \
  } else if constexpr (sizeof(lane_of<V>) == 2) {        \
    WEFT_RETURN_BY_SIZE(V, , name##_epi16, __VA_ARGS__); \
  } else if constexpr (sizeof(lane_of<V>) == 4) {        \
    WEFT_RETURN_BY_SIZE(V, , name##_epi32, __VA_ARGS__); \
  } else                                                 \
    WEFT_RETURN_BY_SIZE(V, , name##_epi64, __VA_ARGS__)

// NEON's counterpart, choosing between `name_f32` and `name_f64`.
#define WEFT_RETURN_NEON(V, name, ...)           \
  if constexpr (sizeof(lane_of<V>) == 4) {       \
    return from_raw<V>(name##_f32(__VA_ARGS__)); \
  } else                                         \
    return from_raw<V>(name##_f64(__VA_ARGS__))
#endif  // WEFT_CPU_SIMD_INTRINSICS_HPP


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
#endif  // WEFT_CPU_SIMD_MASK_HPP


namespace weft::detail::inline WEFT_ISA::simd {

#if defined(__FMA__) || defined(WEFT_NEON)
inline constexpr bool has_fma = true;
#else
inline constexpr bool has_fma = false;
#endif

/// The layout of `float` or `double`.
template <class T>
struct Format {
  using Bits = Unsigned<sizeof(T)>;
  static constexpr int fraction_width = std::numeric_limits<T>::digits - 1;
  static constexpr Bits bias = std::numeric_limits<T>::max_exponent - 1;
  static constexpr Bits sign = Bits{1} << (8 * sizeof(T) - 1);
  static constexpr Bits infinity = (2 * bias + 1) << fraction_width;
  static constexpr Bits nan = infinity | infinity >> 1;
  /// From this value to twice it, neighbouring numbers are 1 apart.
  static constexpr T whole = static_cast<T>(Bits{1} << fraction_width);
  /// Adding this to a number of either sign rounds it to an integer, which the sum holds in its low bits.
  static constexpr T rounder = whole + whole / 2;
};

template <class V>
using FormatOf = Format<lane_of<V>>;

/// Infinity and NaN are made from their bits, since naming them is an error under `-ffast-math`.
template <class V>
WEFT_INLINE V from_bits(lane_of<BitsOf<V>> bits) {
  return as<V>(filled<BitsOf<V>>(bits));
}

template <FloatingPack V>
WEFT_INLINE V magnitude(V v) {
  return as<V>(bits_of(v) & ~FormatOf<V>::sign);
}

/// v, negated where the top bit of `signs` is set.
template <class V, class Signs>
WEFT_INLINE V flip_sign(V v, Signs signs) {
  return as<V>(bits_of(v) ^ (bits_of(signs) & FormatOf<V>::sign));
}

/// a * b + c, with one rounding where `has_fma`.
template <FloatingPack V>
WEFT_INLINE V fma(V a, V b, V c) {
#if defined(__FMA__)
  WEFT_RETURN_FLOATING(V, fmadd, raw(a), raw(b), raw(c));
#elif defined(WEFT_NEON)
  WEFT_RETURN_NEON(V, vfmaq, raw(c), raw(a), raw(b));
#else
  return a * b + c;
#endif
}

/// a / b. Under `-ffast-math` compilers multiply floats by an estimate of 1 / b instead, which gives NaN once b has
/// overflowed, as it does in the sigmoid of -100.
template <FloatingPack V>
WEFT_INLINE V divide(V a, V b) {
#if defined(__FAST_MATH__) && defined(__SSE2__)
  if constexpr (sizeof(lane_of<V>) == 4) {
    auto quotient = raw(a);
#ifdef __AVX__
    asm("vdivps {%1, %0, %0|%0, %0, %1}" : "+v"(quotient) : "v"(raw(b)));
#else
    asm("divps {%1, %0|%0, %1}" : "+x"(quotient) : "x"(raw(b)));
#endif
    return from_raw<V>(quotient);
  }
#endif
  return a / b;
}

/// The polynomial with these coefficients, constant term first.
template <class V, class T, int Count>
WEFT_INLINE V polynomial(V x, const T (&coefficients)[Count]) {
  const auto term = [&](int degree) WEFT_INLINE_LAMBDA { return filled<V>(coefficients[degree]); };
  V sum = term(Count - 1);
  if constexpr (Count >= (has_fma ? 10 : 6)) {
    // Horner's rule would be one long chain. Taking two terms a step halves it, for one more multiplication.
    if constexpr (Count % 2 == 1) sum = fma(sum, x, term(Count - 2));
    const V square = x * x;
    WEFT_UNROLL
    for (int i = Count / 2 * 2 - 3; i >= 1; i -= 2) sum = fma(sum, square, fma(term(i + 1), x, term(i)));
    return fma(sum, x, term(0));
  } else {
    WEFT_UNROLL
    for (int i = Count - 2; i >= 0; --i) sum = fma(sum, x, term(i));
    return sum;
  }
}

/// The larger of v and `bound`. NaN in v propagates; NaN in `bound` may not.
template <FloatingPack V>
WEFT_INLINE V at_least(V v, V bound) {
#if defined(__SSE2__)
  WEFT_RETURN_FLOATING(V, max, raw(bound), raw(v));
#elif defined(WEFT_NEON)
  WEFT_RETURN_NEON(V, vmaxq, raw(bound), raw(v));
#else
  return bound > v ? bound : v;
#endif
}

/// The smaller of v and `bound`. NaN in v propagates; NaN in `bound` may not.
template <FloatingPack V>
WEFT_INLINE V at_most(V v, V bound) {
#if defined(__SSE2__)
  WEFT_RETURN_FLOATING(V, min, raw(bound), raw(v));
#elif defined(WEFT_NEON)
  WEFT_RETURN_NEON(V, vminq, raw(bound), raw(v));
#else
  return bound < v ? bound : v;
#endif
}

template <class V, class T>
WEFT_INLINE V clamp(V v, T low, T high) {
  return at_most(at_least(v, filled<V>(low)), filled<V>(high));
}

/// Completes `at_least(a, b)` or `at_most(a, b)` so that NaN in b propagates too. Only b is tested: the test vanishes
/// when b is a constant, and stays off the critical path when a is a running result.
template <class V>
WEFT_INLINE V with_nan_of(V result, [[maybe_unused]] V b) {
#if defined(WEFT_NEON)
  return result;
#elif defined(WEFT_AVX512)
  return select(b == b, result, b);
#else
  return as<V>(bits_of(result) | bits_of(b != b));
#endif
}

template <FloatingPack V>
WEFT_INLINE V square_root(V v) {
#if defined(__SSE2__)
  WEFT_RETURN_FLOATING(V, sqrt, raw(v));
#elif defined(WEFT_NEON)
  WEFT_RETURN_NEON(V, vsqrtq, raw(v));
#else
  return generate<V>([&](int i) { return __builtin_sqrt(v[i]); });
#endif
}

/// Numbered as x86 numbers them.
enum class Rounding : std::uint8_t { nearest_even, down, up };

template <Rounding Mode, FloatingPack V>
WEFT_INLINE V to_whole(V v) {
#if defined(__SSE4_1__)
  constexpr int control = static_cast<int>(Mode) | _MM_FROUND_NO_EXC;
#ifdef WEFT_AVX512
  WEFT_RETURN_FLOATING(V, roundscale, raw(v), control);
#else
  WEFT_RETURN_FLOATING(V, round, raw(v), control);
#endif
#elif defined(WEFT_NEON)
  if constexpr (Mode == Rounding::nearest_even) {
    WEFT_RETURN_NEON(V, vrndnq, raw(v));
  } else if constexpr (Mode == Rounding::down) {
    WEFT_RETURN_NEON(V, vrndmq, raw(v));
  } else {
    WEFT_RETURN_NEON(V, vrndpq, raw(v));
  }
#else
  const V whole = filled<V>(FormatOf<V>::whole);
  V result = flip_sign(opaque(magnitude(v) + whole) - whole, v);
  if constexpr (Mode == Rounding::down) result -= select(result > v, filled<V>(1), V{});
  if constexpr (Mode == Rounding::up) result += select(result < v, filled<V>(1), V{});
  return select(magnitude(v) < whole, flip_sign(magnitude(result), v), v);
#endif
}

template <class T>
WEFT_NOINLINE T floating_remainder(T a, T b) {
  const T rest = static_cast<T>(__builtin_fmod(a, b));
  if (rest == 0) return static_cast<T>(__builtin_copysign(0.0, b));
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

/// `lane(a[i], b[i])` in every lane, as a loop: for rare work that has no vector form.
template <class V, class Lane>
WEFT_NOINLINE V lane_by_lane(V a, V b, Lane lane) {
  for (int i = 0; i < lanes_of<V>; ++i) a[i] = static_cast<lane_of<V>>(lane(a[i], b[i]));
  return a;
}

}  // namespace weft::detail::inline WEFT_ISA::simd
#endif  // WEFT_CPU_SIMD_FLOATING_HPP

#ifndef WEFT_SUPPORT_DTYPE_HPP
#define WEFT_SUPPORT_DTYPE_HPP
// Element types, as C++ types and as values.

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace Eigen {
struct half;
struct bfloat16;
}  // namespace Eigen

namespace weft {

using f16 = Eigen::half;
using bf16 = Eigen::bfloat16;

/// An element type as a value, which is how relations and passes see it.
enum class DType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64
};

constexpr bool is_floating(DType type) { return type >= DType::float16; }
constexpr bool is_integer(DType type) { return type != DType::boolean && !is_floating(type); }

namespace detail {

template <class T>
concept HalfFloat = std::same_as<T, f16> || std::same_as<T, bf16>;

constexpr bool is_half(DType type) { return type == DType::float16 || type == DType::bfloat16; }

constexpr int size_of(DType type) { return "\1\1\2\4\10\1\2\4\10\2\2\4\10"[static_cast<int>(type)]; }

inline constexpr const char* dtype_names[] = {"bool",    "int8_t",   "int16_t",  "int32_t",  "int64_t",
                                              "uint8_t", "uint16_t", "uint32_t", "uint64_t", "f16",
                                              "bf16",    "float",    "double"};
constexpr const char* name_of(DType type) { return dtype_names[static_cast<int>(type)]; }

template <DType Type>
struct ElementFor;
template <>
struct ElementFor<DType::boolean> {
  using type = bool;
};
template <>
struct ElementFor<DType::int8> {
  using type = std::int8_t;
};
template <>
struct ElementFor<DType::int16> {
  using type = std::int16_t;
};
template <>
struct ElementFor<DType::int32> {
  using type = std::int32_t;
};
template <>
struct ElementFor<DType::int64> {
  using type = std::int64_t;
};
template <>
struct ElementFor<DType::uint8> {
  using type = std::uint8_t;
};
template <>
struct ElementFor<DType::uint16> {
  using type = std::uint16_t;
};
template <>
struct ElementFor<DType::uint32> {
  using type = std::uint32_t;
};
template <>
struct ElementFor<DType::uint64> {
  using type = std::uint64_t;
};
template <>
struct ElementFor<DType::float16> {
  using type = f16;
};
template <>
struct ElementFor<DType::bfloat16> {
  using type = bf16;
};
template <>
struct ElementFor<DType::float32> {
  using type = float;
};
template <>
struct ElementFor<DType::float64> {
  using type = double;
};

template <class T>
consteval DType find_dtype() {
  if constexpr (std::same_as<T, bool>) {
    return DType::boolean;
  } else if constexpr (HalfFloat<T>) {
    return std::same_as<T, f16> ? DType::float16 : DType::bfloat16;
  } else if constexpr (std::floating_point<T>) {
    return sizeof(T) == 4 ? DType::float32 : DType::float64;
  } else {
    const int first = static_cast<int>(std::is_signed_v<T> ? DType::int8 : DType::uint8);
    return static_cast<DType>(first + (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4));
  }
}

}  // namespace detail

/// What a tensor can hold: `bool`, 8- to 64-bit integers, `float`, `double`, `f16` and `bf16`.
template <class T>
concept Element = (std::integral<T> && sizeof(T) <= 8) || std::same_as<std::remove_const_t<T>, float> ||
                  std::same_as<std::remove_const_t<T>, double> || detail::HalfFloat<std::remove_const_t<T>>;

template <Element T>
inline constexpr DType dtype_of = detail::find_dtype<std::remove_const_t<T>>();

template <DType Type>
using element_for = typename detail::ElementFor<Type>::type;

/// The type in which arithmetic on T is carried out: `float` for `f16` and `bf16`, otherwise T.
template <Element T>
using compute_type = std::conditional_t<detail::HalfFloat<T>, float, T>;

}  // namespace weft
#endif  // WEFT_SUPPORT_DTYPE_HPP


namespace weft::detail::inline WEFT_ISA::simd {

/// `static_cast` in every lane, between types of at least 32 bits of which one is floating.
template <class To, class V>
WEFT_INLINE Pack<To, lanes_of<V>> cast_lanes(V v) {
  using Result = Pack<To, lanes_of<V>>;
#ifdef __SSE2__
  if constexpr (std::same_as<To, double> && std::same_as<lane_of<V>, float>) {
    WEFT_RETURN_X86(Result, cvtps_pd, raw(v));
  } else if constexpr (std::same_as<To, double> && std::same_as<lane_of<V>, std::int32_t>) {
    WEFT_RETURN_X86(Result, cvtepi32_pd, raw(v));
  } else if constexpr (std::same_as<To, float> && std::same_as<V, Pack<double, 2>>) {
    return from_raw<Result>(_mm_cvtpd_ps(raw(v)));
  } else if constexpr (sizeof(V) < 16 && sizeof(Result) < 16) {
    return resize<lanes_of<V>>(cast_lanes<To>(padded(v)));
  } else
#endif
    return __builtin_convertvector(v, Result);
}

/// Every lane as a To. Floating to integer truncates and saturates, and NaN gives 0; integer to integer wraps.
template <class To, class V>
WEFT_INLINE Pack<To, lanes_of<V>> convert(V v) {
  using From = lane_of<V>;
  using Limits = std::numeric_limits<To>;
  if constexpr (std::same_as<To, From>) {
    return v;
  } else if constexpr (std::integral<To> && std::integral<From>) {
    return convert_integers<To>(v);
  } else if constexpr (sizeof(From) < 4) {
    return cast_lanes<To>(convert_integers<std::int32_t>(v));
  } else if constexpr (std::floating_point<To>) {
    return cast_lanes<To>(v);
  } else if constexpr (sizeof(To) < 4) {
    return convert_integers<To>(cast_lanes<std::int32_t>(clamp(select(v == v, v, V{}), Limits::min(), Limits::max())));
  } else {
    // From may not hold the largest To, but it holds the power of two after it.
    constexpr To top_bit = Limits::max() / 2 + 1;
    const V limit = filled<V>(From{2} * static_cast<From>(top_bit));
    const V in_range = select(v < limit, at_least(v, filled<V>(Limits::min())), V{});
    return select(v >= limit, splat<lanes_of<V>>(Limits::max()), cast_lanes<To>(in_range));
  }
}

/// Every lane as a float, with an inexact one rounded to the neighbour whose last bit is set. Rounding that again, to
/// f16 or bf16, gives what rounding the original once would.
template <class V>
WEFT_INLINE Pack<float, lanes_of<V>> to_float_for_rounding(V v) {
  const auto nearest = convert<float>(v);
  if constexpr (std::same_as<lane_of<V>, float> || sizeof(lane_of<V>) < 4) {
    return nearest;
  } else {
    const V back = convert<lane_of<V>>(nearest);
    const auto above = as<MaskOf<V>>(back > v), below = as<MaskOf<V>>(back < v);
    const auto bits = bits_of(nearest);
    const auto truncated = select(select(as<MaskOf<V>>(v > 0), above, below), bits - 1, bits);
    return as<Pack<float, lanes_of<V>>>(select(above | below, truncated | 1, bits));
  }
}

// How an f16 differs from a float: in the width of its fraction, and in the bias of its exponent.
inline constexpr int f16_dropped_bits = 13;
inline constexpr std::int32_t f16_rebias = (127 - 15) << 23;

/// The floats whose Half representations are these 16-bit lanes.
template <HalfFloat Half, class Bits>
WEFT_INLINE Pack<float, lanes_of<Bits>> decode(Bits bits) {
  using V = Pack<float, lanes_of<Bits>>;
  if constexpr (std::same_as<Half, bf16>) {
    return as<V>(widen(bits) << 16);
  } else {
#if defined(WEFT_AVX512) || defined(__F16C__)
    WEFT_RETURN_X86(V, cvtph_ps, raw(bits));
#elif defined(WEFT_NEON)
    return from_raw<V>(vcvt_f32_f16(as<float16x4_t>(resize<4>(bits))));
#else
    const auto wide = widen(bits);
    const auto size = as<MaskOf<V>>(wide & 0x7fff);
    const auto normal = (size << f16_dropped_bits) + f16_rebias + (as<MaskOf<V>>(size >= 0x7c00) & f16_rebias);
    return flip_sign(select(size < 0x400, cast_lanes<float>(size) * 0x1p-24F, as<V>(normal)), wide << 16);
#endif
  }
}

/// `bits >> Count`, rounded to nearest with ties to even.
template <int Count, class Bits>
WEFT_INLINE Bits shift_rounding(Bits bits) {
  return (bits + ((1U << (Count - 1)) - 1) + ((bits >> Count) & 1)) >> Count;
}

/// The bits of the nearest Half, ties to even.
template <HalfFloat Half, class V>
WEFT_INLINE Pack<std::uint16_t, lanes_of<V>> encode(V v) {
  const auto bits = bits_of(v);
  if constexpr (std::same_as<Half, bf16>) {
    return convert_integers<std::uint16_t>(select(v == v, shift_rounding<16>(bits), bits >> 16 | 0x40));
  } else {
    using Result [[maybe_unused]] = Pack<std::uint16_t, lanes_of<V>>;
#if defined(WEFT_AVX512)
    if constexpr (sizeof(V) == 64) {
      return from_raw<Result>(_mm512_maskz_cvtps_ph(every_lane<V>, raw(v), 0));
    } else {
      return from_raw<Result>(_mm256_maskz_cvtps_ph(0xff, raw(resize<8>(v)), 0));
    }
#elif defined(WEFT_AVX2) && defined(__F16C__)
    return from_raw<Result>(_mm256_cvtps_ph(raw(resize<8>(v)), 0));
#elif defined(WEFT_NEON)
    return from_raw<Result>(vcvt_f16_f32(raw(v)));
#else
    // Floats from 0.5 to 1 are as far apart as subnormal f16 are, so the addition does the rounding.
    const V size = at_most(magnitude(v), filled<V>(65536));
    const auto subnormal = bits_of(size + 0.5F) - bits_of(filled<V>(0.5F));
    const auto normal = shift_rounding<f16_dropped_bits>(bits_of(size) - std::uint32_t{f16_rebias});
    const auto result = select(v == v, select(size < 0x1p-14F, subnormal, normal), filled<BitsOf<V>>(0x7e00));
    return convert_integers<std::uint16_t>(result | (bits >> 16 & 0x8000));
#endif
  }
}

/// Rounds floats to the nearest Half, and keeps them as floats.
template <HalfFloat Half, class V>
WEFT_INLINE V round_to(V v) {
  return decode<Half>(encode<Half>(v));
}

}  // namespace weft::detail::inline WEFT_ISA::simd
#endif  // WEFT_CPU_SIMD_CONVERT_HPP


namespace weft::detail::inline WEFT_ISA::simd {

/// Coefficients are minimax fits for relative error. `ln2_high` times any exponent is exact.
template <class T>
struct Exponential;

template <>
struct Exponential<float> {
  static constexpr float ln2_high = 0x1.62e4p-1F;
  static constexpr float ln2_low = 0x1.7f7d1cp-20F;
  static constexpr float underflow = -104;
  static constexpr float overflow = 89;
  /// exp(r), for |r| <= ln(2) / 2.
  static constexpr float exp[] = {1.0F, 0.9999997F, 0.49999148F, 0.1666765F, 0.041898217F, 0.008289457F};
  /// (expm1(r) - r) / r^2, on the same interval.
  static constexpr float expm1[] = {0.49999997F, 0.16666546F, 0.041667435F, 0.008366264F, 0.0013870667F};
  /// (2 atanh(s) - 2 s) / s^3 in s^2, for |s| <= 0.1716.
  static constexpr float log[] = {0.66666776F, 0.39977577F, 0.29871064F};
};

template <>
struct Exponential<double> {
  static constexpr double ln2_high = 0x1.62e42fefa4p-1;
  static constexpr double ln2_low = -0x1.8432a1b0e2634p-43;
  static constexpr double underflow = -746;
  static constexpr double overflow = 710;
  static constexpr double expm1[] = {0.5000000000000006,    0.16666666666666644,    0.04166666666657592,
                                     0.00833333333336312,   0.0013888888931540893,  0.0001984126976491282,
                                     2.480150540995014e-05, 2.7557373427656673e-06, 2.7625972542757114e-07,
                                     2.506300861819147e-08};
  static constexpr double log[] = {0.6666666666666735,  0.3999999999940932, 0.2857142874369747, 0.22222198427616066,
                                   0.18183572435330345, 0.1531382989534193, 0.14798283363786413};
};

/// x = count * ln(2) + rest, with a whole count and |rest| <= ln(2) / 2.
template <class V>
struct Octaves {
  using Constants = Exponential<lane_of<V>>;
  using Layout = FormatOf<V>;

  WEFT_INLINE explicit Octaves(V x) {
    const V rounder = filled<V>(Layout::rounder + 2 * Layout::bias);
    const V sum = opaque(fma(x, filled<V>(1.4426950408889634), rounder));
    twice_biased = bits_of(sum);
    count = sum - rounder;
    rest = fma(count, filled<V>(-Constants::ln2_low), opaque(fma(count, filled<V>(-Constants::ln2_high), x)));
  }

  WEFT_INLINE V expm1_of_rest() const { return fma(rest * rest, polynomial(rest, Constants::expm1), rest); }

  /// 2^(count + offset), which must be a normal number.
  WEFT_INLINE V power_of_two(int offset) const {
    return as<V>((twice_biased + filled<BitsOf<V>>(offset) - Layout::bias) << Layout::fraction_width);
  }

  /// v * 2^count, overflowing and underflowing as one multiplication would.
  WEFT_INLINE V scale(V v) const {
#ifdef WEFT_AVX512
    WEFT_RETURN_FLOATING(V, scalef, raw(v), raw(count));
#else
    const auto first_factor = twice_biased >> 1 << Layout::fraction_width;
    return opaque(v * as<V>(first_factor)) * as<V>((twice_biased << Layout::fraction_width) - first_factor);
#endif
  }

  V count;
  V rest;
  BitsOf<V> twice_biased;  ///< Holds count + 2 * bias in its low bits.
};

template <FloatingPack V>
WEFT_INLINE V exp(V x) {
  using Constants = Exponential<lane_of<V>>;
  const Octaves<V> octaves(clamp(x, Constants::underflow, Constants::overflow));
  if constexpr (sizeof(lane_of<V>) == 4) {
    return octaves.scale(polynomial(octaves.rest, Constants::exp));
  } else {
    return octaves.scale(opaque(octaves.expm1_of_rest()) + 1.0);
  }
}

template <FloatingPack V>
WEFT_INLINE V expm1(V x) {
  using T = lane_of<V>;
  const Octaves<V> octaves(clamp(x, T{-40}, Exponential<T>::overflow));
  const V near_zero = octaves.expm1_of_rest();
  // Half the result is computed, since 2^count itself may overflow.
  const V scale = octaves.power_of_two(-1);
  const V halved = opaque(fma(scale, near_zero, opaque(scale - T{0.5})));
  return select(octaves.count == V{}, flip_sign(magnitude(near_zero), x), halved + halved);
}

/// log(x) + correction, where the correction is smaller than x's rounding error.
template <class V>
WEFT_INLINE V corrected_log(V x, V correction) {
  using T = lane_of<V>;
  using Layout = Format<T>;
  const V one = filled<V>(1);
  const V whole = filled<V>(Layout::whole);
  const auto subnormal = x < std::numeric_limits<T>::min();

  // x = 2^exponent * (1 + f), with 1 + f between the square roots of 1/2 and of 2.
  const auto start = bits_of(filled<V>(0.7071067811865476));
  const auto moved = bits_of(select(subnormal, x * whole, x)) + (bits_of(one) - start);
  const auto field = moved >> Layout::fraction_width;
  const V f = opaque(as<V>(moved - (field << Layout::fraction_width) + start) - one);
  const V bias = whole + T{Layout::bias};
  const V exponent = opaque(as<V>(field | bits_of(whole)) - select(subnormal, bias + T{Layout::fraction_width}, bias));

  // log(1 + f) = 2 atanh(s), and 2 s = f - s f leaves the exact f as the leading term.
  const V s = divide(f, f + T{2});
  const V square = s * s;
  const V low = fma(exponent, filled<V>(Exponential<T>::ln2_low), correction);
  const V tail = opaque(fma(s, fma(square, polynomial(square, Exponential<T>::log), -f), low));
  const V result = fma(exponent, filled<V>(Exponential<T>::ln2_high), opaque(f + tail));

  const V outside = select(x == V{}, from_bits<V>(Layout::infinity | Layout::sign), from_bits<V>(Layout::nan));
  return select(x > V{}, select(x <= std::numeric_limits<T>::max(), result, x), outside);
}

template <FloatingPack V>
WEFT_INLINE V log(V x) {
  return corrected_log(x, V{});
}

template <FloatingPack V>
WEFT_INLINE V log1p(V x) {
  const V one = filled<V>(1);
  const V sum = opaque(x + one);
  const V lost = x - opaque(sum - one);
  return select(x == V{}, x, corrected_log(sum, divide(lost, sum)));
}

/// size^exponent for floats with size >= 0, worked out in double so that a large exponent loses nothing.
template <class V>
WEFT_INLINE V positive_power(V size, V exponent) {
  if constexpr (sizeof(V) == native_bytes) {
    return join(positive_power(half<0>(size), half<0>(exponent)), positive_power(half<1>(size), half<1>(exponent)));
  } else {
    return convert<float>(exp(convert<double>(exponent) * log(convert<double>(size))));
  }
}

/// C's `pow`, special cases included.
template <FloatingPack V>
V power(V base, V exponent) {
  if constexpr (sizeof(lane_of<V>) == 8) {
    return lane_by_lane(base, exponent, [](double a, double b) { return __builtin_pow(a, b); });
  } else {
    const auto is_whole = [](V v) WEFT_INLINE_LAMBDA { return to_whole<Rounding::nearest_even>(v) == v; };
    const V one = filled<V>(1);
    const V size = magnitude(base);
    const V result = select((exponent == V{}) | (size == one), one, positive_power(size, exponent));
    const auto whole = is_whole(exponent);
    const auto odd = whole & ~is_whole(exponent * 0.5F);
    const auto undefined = (base < V{}) & (size <= std::numeric_limits<float>::max()) & ~whole;
    return select(undefined, from_bits<V>(Format<float>::nan), flip_sign(result, bits_of(base) & bits_of(odd)));
  }
}

}  // namespace weft::detail::inline WEFT_ISA::simd
#endif  // WEFT_CPU_SIMD_EXPONENTIAL_HPP

#ifndef WEFT_CPU_SIMD_INTEGER_HPP
#define WEFT_CPU_SIMD_INTEGER_HPP
// Integer operations, defined for every input.


namespace weft::detail::inline WEFT_ISA::simd {

template <class V>
concept IntegerPack = std::integral<lane_of<V>>;

/// v in the type whose +, - and * have no undefined overflow.
template <class V>
WEFT_INLINE auto wrapping(V v) {
  if constexpr (IntegerPack<V>) {
    return bits_of(v);
  } else {
    return v;
  }
}

/// a * b + c, wrapping.
template <IntegerPack V>
WEFT_INLINE V fma(V a, V b, V c) {
  return as<V>(bits_of(a) * bits_of(b) + bits_of(c));
}

template <class V>
struct Division {
  V quotient;
  V remainder;
};

/// Division that rounds down. A divisor of 0 gives two zeros, and the least value over -1 wraps.
template <IntegerPack V>
WEFT_INLINE Division<V> divide_down(V a, V b) {
  const V zero = {};
  const V one = filled<V>(1);
  if constexpr (std::is_unsigned_v<lane_of<V>>) {
    const V divisor = select(b == zero, one, b);
    const V quotient = a / divisor;
    return {select(b == zero, zero, quotient), a - quotient * divisor};
  } else {
    const auto would_trap = (b == zero) | (b == -one);
    const V divisor = select(would_trap, one, b);
    const V truncated = a / divisor;
    const V rest = a - truncated * divisor;
    const V too_high = as<V>((rest != zero) & ((rest ^ b) < zero));
    return {select(would_trap, fma(a, b, zero), truncated + too_high), rest + (b & too_high)};
  }
}

/// base to the power of exponent, wrapping. A negative exponent gives 0, unless the base is 1 or -1.
template <IntegerPack V>
V power(V base, V exponent) {
  const V zero = {};
  const V one = filled<V>(1);
  V result = one;
  if constexpr (std::is_signed_v<lane_of<V>>) {
    result = select((exponent >= zero) | (base == one) | (base == -one), one, zero);
    exponent = select(exponent < zero, exponent & one, exponent);
  }
  for (; any_lane(exponent != zero); exponent >>= 1) {
    result = select((exponent & one) != zero, fma(result, base, zero), result);
    base = fma(base, base, zero);
  }
  return result;
}

/// A shift in which a count that is negative, or not below the width, shifts every bit out.
template <bool Left, IntegerPack V>
WEFT_INLINE V shift(V v, V count) {
  const V last = filled<V>(8 * sizeof(lane_of<V>) - 1);
  const auto in_range = bits_of(count) <= bits_of(last);
  if constexpr (Left) {
    return select(in_range, as<V>(bits_of(v) << bits_of(count & last)), V{});
  } else if constexpr (std::is_signed_v<lane_of<V>>) {
    return v >> select(in_range, count, last);
  } else {
    return select(in_range, v >> (count & last), V{});
  }
}

}  // namespace weft::detail::inline WEFT_ISA::simd
#endif  // WEFT_CPU_SIMD_INTEGER_HPP

#ifndef WEFT_CPU_SIMD_SIGMOIDAL_HPP
#define WEFT_CPU_SIMD_SIGMOIDAL_HPP
// erf and tanh: odd functions that level off at 1. docs/accuracy.md gives their error bounds.

#ifndef WEFT_CPU_SIMD_MEMORY_HPP
#define WEFT_CPU_SIMD_MEMORY_HPP
// Loads, stores and gathers. Pointers may have any alignment; f16 and bf16 in memory are floats in a pack.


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
#ifdef WEFT_AVX512
  return from_raw<V>([&]() WEFT_INLINE_LAMBDA { WEFT_RETURN_MASKED(V, maskz_loadu, lane_bits<V>(count), from); }());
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

/// `base[offsets[i]]` in the first `count` lanes, 1 to N, and zero in the others, whose offsets are ignored.
template <int N, class T>
WEFT_INLINE Loaded<T, N> gather(const T* base, Pack<std::int64_t, N> offsets, int count) {
  using V = Stored<T, N>;
  const auto address = [base](std::int64_t offset) WEFT_INLINE_LAMBDA {
    return reinterpret_cast<const char*>(base) + offset * std::int64_t{sizeof(lane_of<V>)};
  };
  const auto element = [&](std::int64_t offset) WEFT_INLINE_LAMBDA { return read<lane_of<V>>(address(offset)); };
  const auto live = first_lanes<decltype(offsets)>(count);
  const auto first = splat<N>(std::int64_t{offsets[0]});
  if (!any_lane(live & as<decltype(offsets)>(offsets != first + iota<std::int64_t, N>()))) {
    return from_stored<T>(read<V>(address(first[0]), count));
  }
  const auto safe = select(live, offsets, first);
  const V values = any_lane(safe != first) ? generate<V>([&](int i) WEFT_INLINE_LAMBDA { return element(safe[i]); })
                                           : splat<N>(element(first[0]));
  return from_stored<T>(select(first_lanes<V>(count), values, V{}));
}

}  // namespace weft::detail::inline WEFT_ISA::simd
#endif  // WEFT_CPU_SIMD_MEMORY_HPP


namespace weft::detail::inline WEFT_ISA::simd {

/// x P(x^2) / Q(x^2), kept within [-1, 1]. The ratio is frozen at |x| = limit, so that larger x give exactly 1 or -1.
/// Q's last coefficient is 1, and costs no multiplication.
template <class V, int Above, int Below>
WEFT_INLINE V saturating_ratio(V x, float limit, const float (&numerator)[Above], const float (&denominator)[Below]) {
  const V square = at_most(x * x, filled<V>(limit * limit));
  V below = square + denominator[Below - 2];
  WEFT_UNROLL
  for (int i = Below - 3; i >= 0; --i) below = fma(below, square, filled<V>(denominator[i]));
  return clamp(x * divide(polynomial(square, numerator), below), -1, 1);
}

#if defined(WEFT_AVX512) || defined(WEFT_AVX2)

/// erf as one polynomial per lane of a register: column i is a minimax fit in x - i * step, for the x nearest to
/// i * step, and row j holds the coefficients of degree j.
struct ErfPieces {
#ifdef WEFT_AVX512
  static constexpr float step = 0.265625F;
  alignas(64) static constexpr float table[6][16] = {
      {0.0F, 0.29282323F, 0.54752845F, 0.740237F, 0.8670583F, 0.93965334F, 0.9757977F, 0.9914503F, 0.997346F,
       0.9992774F, 0.9998277F, 0.99996406F, 0.99999344F, 0.999999F, 0.9999999F, 1.0F},
      {1.1283792F, 1.0515082F, 0.850914F, 0.5979623F, 0.36490288F, 0.1933731F, 0.08898772F, 0.03556145F, 0.01234082F,
       0.0037189808F, 0.0009732381F, 0.0002211717F, 4.3647087e-05F, 7.4799086e-06F, 1.1131472e-06F, 1.4404433e-06F},
      {-1.392598e-05F, -0.27929473F, -0.4520418F, -0.47650364F, -0.38771427F, -0.2568201F, -0.14182352F, -0.066132516F,
       -0.02623F, -0.008899878F, -0.0025784848F, -0.0006443455F, -0.00013619222F, -3.9004775e-05F, -1.5699434e-05F,
       3.551059e-05F},
      {-0.3756103F, -0.30100074F, -0.1235598F, 0.053814173F, 0.15299219F, 0.16294008F, 0.12102759F, 0.07011019F,
       0.033037696F, 0.0129298F, 0.004253379F, 0.001185019F, 0.00028105857F, 5.695573e-05F, 9.8884e-06F, 0.0004758279F},
      {-0.0060842056F, 0.13167019F, 0.18232393F, 0.13715981F, 0.048425663F, -0.022399846F, -0.04892754F, -0.042465948F,
       -0.026066925F, -0.012026314F, -0.00520238F, -0.0016401728F, -0.00057372294F, 0.0006539545F, 0.00063662115F,
       0.0029610405F},
      {0.13485478F, 0.07357715F, -0.0007943437F, -0.059193738F, -0.06597121F, -0.036974132F, -0.005171838F,
       0.010947707F, 0.012447155F, 0.00807363F, 0.0038283577F, 0.0014286506F, 0.00043340868F, 0.00010881439F,
       2.2856435e-05F, 0.007090675F}};
#else
  static constexpr float step = 0.53125F;
  alignas(32) static constexpr float table[7][8] = {
      {0.0F, 0.54752845F, 0.8670583F, 0.9757977F, 0.997346F, 0.9998277F, 0.99999344F, 0.9999999F},
      {1.1283792F, 0.8509142F, 0.36490333F, 0.0889876F, 0.01234082F, 0.0009732381F, 4.3647087e-05F, 1.1245861e-06F},
      {-1.16117235e-05F, -0.4520479F, -0.3877109F, -0.14182363F, -0.026226953F, -0.002581764F, -0.00013756921F,
       -1.0606674e-05F},
      {-0.37575617F, -0.12356995F, 0.15294059F, 0.12104673F, 0.033040065F, 0.004252781F, 0.00028087304F,
       9.0181975e-06F},
      {-0.004220835F, 0.18346779F, 0.048030876F, -0.049175937F, -0.026279084F, -0.004909536F, -0.00045794883F,
       0.00022556754F},
      {0.13359644F, -0.0009971418F, -0.06475864F, -0.0056438544F, 0.012334352F, 0.0038609365F, 0.00044358813F,
       3.5740213e-05F},
      {-0.04287399F, -0.047550656F, 0.009562445F, 0.015707564F, -0.0023761224F, -0.0009984021F, 0.00015781277F,
       -0.0022987204F}};
#endif
  /// From here on erf rounds to 1.
  static constexpr float limit = 3.95F;
};

template <class V>
WEFT_INLINE V float_erf(V x) {
  using Row = Pack<float, native_lanes<float>>;
  const V size = at_most(magnitude(x), filled<V>(ErfPieces::limit));
  const V rounder = filled<V>(Format<float>::rounder);
  const V sum = opaque(fma(size, filled<V>(1 / ErfPieces::step), rounder));
  const V offset = opaque(fma(sum - rounder, filled<V>(-ErfPieces::step), size));
  const auto piece = raw(resize<lanes_of<Row>>(bits_of(sum)));
  const auto coefficient = [&](int degree) WEFT_INLINE_LAMBDA {
#ifdef WEFT_AVX512
    return from_raw<V>(_mm512_maskz_permutexvar_ps(every_lane<Row>, piece, read<Row>(ErfPieces::table[degree])));
#else
    return from_raw<V>(_mm256_permutevar8x32_ps(read<Row>(ErfPieces::table[degree]), piece));
#endif
  };
  constexpr int top = std::extent_v<decltype(ErfPieces::table)> - 1;
  V result = coefficient(top);
  WEFT_UNROLL
  for (int degree = top - 1; degree >= 0; --degree) result = fma(result, offset, coefficient(degree));
  return flip_sign(result, x);
}

#else

inline constexpr float erf_numerator[] = {29622.75F, 4981.0093F, 1382.4227F, 98.084404F, 7.458662F, 0.053922668F};
inline constexpr float erf_denominator[] = {26252.479F, 13165.122F, 2988.3257F, 391.44662F, 30.326155F, 1.0F};

template <class V>
WEFT_INLINE V float_erf(V x) {
  return saturating_ratio(x, 3.92F, erf_numerator, erf_denominator);
}

#endif

/// erf(x) / x - 1 in x^2, for |x| <= 1.
inline constexpr double erf_near_zero[] = {0.12837916709551256,     -0.3761263890318334,     0.11283791670936522,
                                           -0.026866170641862676,   0.0052239775957446345,   -0.0008548325429077857,
                                           0.00012055278600772163,  -1.4924425360334884e-05, 1.6443610257054222e-06,
                                           -1.6179548345734152e-07, 1.3596259268205341e-08,  -7.567525990553233e-10};
/// erfc(x) exp(x^2) in (x - 2) / (x + 2), for 1 <= x <= 6.
inline constexpr double scaled_erfc[] = {0.2553956763105071,     -0.42718584741394106,  0.2416581942410846,
                                         -0.0789785810366041,    0.0037328925021765354, 0.00699746451923446,
                                         -0.0008471352135918071, -0.000982055368724772, 4.304489765823356e-05,
                                         0.0001740848006362281,  3.274896619761134e-05, -1.1929492929756192e-05};

template <FloatingPack V>
WEFT_INLINE V erf(V x) {
  if constexpr (sizeof(lane_of<V>) == 4) {
    return float_erf(x);
  } else {
    const V size = at_most(magnitude(x), filled<V>(6));
    const V square = size * size;
    const V near = fma(size, polynomial(square, erf_near_zero), size);
    const V far = fma(-exp(-square), polynomial((size - 2.0) / (size + 2.0), scaled_erfc), filled<V>(1));
    return flip_sign(select(size < 1.0, near, far), x);
  }
}

inline constexpr float tanh_numerator[] = {1.2883181e+06F, 172379.05F, 4501.9688F, 26.521618F, 0.017154235F};
inline constexpr float tanh_denominator[] = {1.2883181e+06F, 601818.25F, 33332.586F, 423.03192F, 1.0F};

template <FloatingPack V>
WEFT_INLINE V tanh(V x) {
  if constexpr (sizeof(lane_of<V>) == 4) {
    return saturating_ratio(x, 9.02F, tanh_numerator, tanh_denominator);
  } else {
    const V grown = expm1(2.0 * at_most(magnitude(x), filled<V>(20)));
    return flip_sign(grown / (grown + 2.0), x);
  }
}

}  // namespace weft::detail::inline WEFT_ISA::simd
#endif  // WEFT_CPU_SIMD_SIGMOIDAL_HPP

#ifndef WEFT_CPU_SIMD_TRIGONOMETRIC_HPP
#define WEFT_CPU_SIMD_TRIGONOMETRIC_HPP
// sin and cos. docs/accuracy.md gives their error bounds.


namespace weft::detail::inline WEFT_ISA::simd {

struct Trigonometric {
  /// Terms that add up to pi / 2. Without FMA they are short, so that their multiples up to `limit` are exact.
  static constexpr float fused_quarter_turn[] = {0x1.921fb6p+0F, -0x1.777a5cp-25F, -0x1.ee59dap-50F};
  static constexpr float short_quarter_turn[] = {0x1.92p+0F, 0x1.fb4p-12F, 0x1.444p-24F, 0x1.68c234p-39F};
  static constexpr float limit = has_fma ? 131072 : 8192;
  /// Minimax fits of (sin(r) - r) / r^3 and of cos(r) in r^2, for |r| <= 0.8.
  static constexpr float sin[] = {-0.16666654F, 0.008332098F, -0.00019506023F};
  static constexpr float cos[] = {1.0F, -0.5F, 0.041666646F, -0.0013887291F, 2.4428644e-05F};
};

/// x - count * (the sum of the terms).
template <class V, int Count>
WEFT_INLINE V subtract_multiple(V x, V count, const float (&terms)[Count]) {
  WEFT_UNROLL
  for (int i = 0; i < Count; ++i) x = opaque(fma(count, filled<V>(-terms[i]), x));
  return x;
}

/// sin(x), or cos(x).
template <bool Cosine, FloatingPack V>
WEFT_INLINE V sinusoid(V x) {
  const auto by_libm = [](double angle, double) { return Cosine ? __builtin_cos(angle) : __builtin_sin(angle); };
  if constexpr (sizeof(lane_of<V>) == 8) {
    return lane_by_lane(x, x, by_libm);
  } else {
    const V size = magnitude(x);
    const V rounder = filled<V>(Format<float>::rounder);
    const V sum = opaque(fma(size, filled<V>(0.6366197723675814), rounder));
    const V rest = has_fma ? subtract_multiple(size, sum - rounder, Trigonometric::fused_quarter_turn)
                           : subtract_multiple(size, sum - rounder, Trigonometric::short_quarter_turn);
    const V square = rest * rest;
    const V sine = fma(rest * square, polynomial(square, Trigonometric::sin), rest);
    const auto quadrant = bits_of(sum) + std::uint32_t{Cosine};
    V result = flip_sign(select((quadrant & 1) == 0, sine, polynomial(square, Trigonometric::cos)), quadrant << 30);
    if constexpr (!Cosine) result = flip_sign(result, x);

    const auto huge = size > Trigonometric::limit;
    if (any_lane(huge)) [[unlikely]] {
      return select(huge, lane_by_lane(x, x, by_libm), result);
    }
    return result;
  }
}

}  // namespace weft::detail::inline WEFT_ISA::simd
#endif  // WEFT_CPU_SIMD_TRIGONOMETRIC_HPP

#ifndef WEFT_IR_OPCODE_HPP
#define WEFT_IR_OPCODE_HPP
// The scalar operations and reducers that every back end implements.

#include <cstdint>

namespace weft {

/// One operation on elements. Operands share one type, except that `select` takes a `bool` first.
enum class Opcode : std::uint8_t {
  // Any number type. Integers wrap; their `divide` and `remainder` round down, as Python's do, and give 0 for a
  // divisor of 0. A floating `remainder` takes the divisor's sign. `minimum` and `maximum` propagate NaN.
  add,
  subtract,
  multiply,
  divide,
  remainder,
  power,
  minimum,
  maximum,
  negate,
  abs,
  sign,
  // Integers and `bool`. A shift by a negative count or by the width or more shifts every bit out.
  bit_and,
  bit_or,
  bit_xor,
  bit_not,
  shift_left,
  shift_right,
  // Floating types. `round` takes ties to even.
  sqrt,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  tanh,
  erf,
  floor,
  ceil,
  round,
  // These give `bool`.
  equal,
  not_equal,
  less,
  less_equal,
  select,
  // Floating to integer truncates and saturates, and NaN gives 0. Integer to integer wraps.
  cast,
};

/// How a reduction combines elements. `arg_max` and `arg_min` give the first position, and NaN wins.
enum class Reducer : std::uint8_t { sum, product, maximum, minimum, arg_max, arg_min };

}  // namespace weft
#endif  // WEFT_IR_OPCODE_HPP


namespace weft::detail::inline WEFT_ISA::simd {

template <Opcode Op, class V>
WEFT_INLINE V compute(V a) {
  if constexpr (Op == Opcode::negate) {
    return as<V>(-wrapping(a));
  } else if constexpr (Op == Opcode::abs && FloatingPack<V>) {
    return magnitude(a);
  } else if constexpr (Op == Opcode::abs) {
    return select(a < V{}, compute<Opcode::negate>(a), a);
  } else if constexpr (Op == Opcode::sign) {
    return select(a > V{}, filled<V>(1), select(a < V{}, filled<V>(-1), select(a == V{}, V{}, a)));
  } else if constexpr (Op == Opcode::bit_not) {
    return ~a;
  } else if constexpr (Op == Opcode::sqrt) {
    return square_root(a);
  } else if constexpr (Op == Opcode::exp) {
    return exp(a);
  } else if constexpr (Op == Opcode::expm1) {
    return expm1(a);
  } else if constexpr (Op == Opcode::log) {
    return log(a);
  } else if constexpr (Op == Opcode::log1p) {
    return log1p(a);
  } else if constexpr (Op == Opcode::sin || Op == Opcode::cos) {
    return sinusoid < Op == Opcode::cos > (a);
  } else if constexpr (Op == Opcode::tanh) {
    return tanh(a);
  } else if constexpr (Op == Opcode::erf) {
    return erf(a);
  } else if constexpr (Op == Opcode::floor) {
    return to_whole<Rounding::down>(a);
  } else if constexpr (Op == Opcode::ceil) {
    return to_whole<Rounding::up>(a);
  } else {
    static_assert(Op == Opcode::round, "this opcode does not take one operand");
    return to_whole<Rounding::nearest_even>(a);
  }
}

/// Comparisons give a `MaskOf<V>`, the others a V. `minimum` and `maximum` are cheapest with a constant as b, or with
/// a running result as a.
template <Opcode Op, class V>
WEFT_INLINE auto compute(V a, V b) {
  if constexpr (Op == Opcode::add) {
    return as<V>(wrapping(a) + wrapping(b));
  } else if constexpr (Op == Opcode::subtract) {
    return as<V>(wrapping(a) - wrapping(b));
  } else if constexpr (Op == Opcode::multiply) {
    return as<V>(wrapping(a) * wrapping(b));
  } else if constexpr (Op == Opcode::divide && FloatingPack<V>) {
    return divide(a, b);
  } else if constexpr (Op == Opcode::divide) {
    return divide_down(a, b).quotient;
  } else if constexpr (Op == Opcode::remainder && FloatingPack<V>) {
    return lane_by_lane(a, b, floating_remainder<lane_of<V>>);
  } else if constexpr (Op == Opcode::remainder) {
    return divide_down(a, b).remainder;
  } else if constexpr (Op == Opcode::power) {
    return power(a, b);
  } else if constexpr (Op == Opcode::minimum && FloatingPack<V>) {
    return with_nan_of(at_most(a, b), b);
  } else if constexpr (Op == Opcode::minimum) {
    return b < a ? b : a;
  } else if constexpr (Op == Opcode::maximum && FloatingPack<V>) {
    return with_nan_of(at_least(a, b), b);
  } else if constexpr (Op == Opcode::maximum) {
    return b > a ? b : a;
  } else if constexpr (Op == Opcode::bit_and) {
    return a & b;
  } else if constexpr (Op == Opcode::bit_or) {
    return a | b;
  } else if constexpr (Op == Opcode::bit_xor) {
    return a ^ b;
  } else if constexpr (Op == Opcode::shift_left || Op == Opcode::shift_right) {
    return shift < Op == Opcode::shift_left > (a, b);
  } else if constexpr (Op == Opcode::equal) {
    return as<MaskOf<V>>(a == b);
  } else if constexpr (Op == Opcode::not_equal) {
    return as<MaskOf<V>>(a != b);
  } else if constexpr (Op == Opcode::less) {
    return as<MaskOf<V>>(a < b);
  } else {
    static_assert(Op == Opcode::less_equal, "this opcode does not take two operands");
    return as<MaskOf<V>>(a <= b);
  }
}

}  // namespace weft::detail::inline WEFT_ISA::simd
#endif  // WEFT_CPU_SIMD_COMPUTE_HPP

#ifndef WEFT_CPU_SIMD_COPY_HPP
#define WEFT_CPU_SIMD_COPY_HPP
// Copying a two-dimensional block between any two layouts.

#ifndef WEFT_CPU_SIMD_TRANSPOSE_HPP
#define WEFT_CPU_SIMD_TRANSPOSE_HPP
// Transposing 4- and 8-byte elements in registers.


namespace weft::detail::inline WEFT_ISA::simd {

/// Runs of contiguous elements, `stride` bytes apart.
template <class Byte>
struct Lines {
  Byte* data;
  index_t stride;

  WEFT_INLINE Byte* operator[](index_t line) const { return data + line * stride; }
  WEFT_INLINE Lines from(index_t line, index_t byte) const { return {(*this)[line] + byte, stride}; }
};

/// Sees Side packs as squares of Side x Side lanes, next to each other, and transposes each square.
template <class V, int Side>
WEFT_INLINE void transpose_squares(V (&packs)[Side]) {
  WEFT_UNROLL
  for (int stage = 1; stage < Side; stage *= 2) {
    V zipped[Side];
    WEFT_UNROLL
    for (int i = 0; i < Side / 2; ++i) {
      zipped[2 * i] = shuffle<Zip<Side, 0>>(packs[i], packs[i + Side / 2]);
      zipped[2 * i + 1] = shuffle<Zip<Side, 1>>(packs[i], packs[i + Side / 2]);
    }
    WEFT_UNROLL
    for (int i = 0; i < Side; ++i) packs[i] = zipped[i];
  }
}

/// A pack made of `count` elements from every Side-th line. Loads do this part of a transposition for free.
template <class V, int Side>
WEFT_INLINE V read_across(const char* from, index_t stride, int count) {
  if constexpr (lanes_of<V> == Side) {
    return read<V>(from, count);
  } else {
    using Half = Pack<lane_of<V>, lanes_of<V> / 2>;
    return join(read_across<Half, Side>(from, stride, count),
                read_across<Half, Side>(from + lanes_of<Half> * stride, stride, count));
  }
}

template <int Side, class V>
WEFT_INLINE void write_across(char* to, index_t stride, V v, int count) {
  if constexpr (lanes_of<V> == Side) {
    write(to, v, count);
  } else {
    write_across<Side>(to, stride, half<0>(v), count);
    write_across<Side>(to + lanes_of<V> / 2 * stride, stride, half<1>(v), count);
  }
}

/// Moves back a block that would pass the end, so that it repeats some work instead of needing masks.
WEFT_INLINE index_t fit(index_t start, index_t block, index_t extent) {
  return start + block > extent ? extent - block : start;
}

/// Turns at least N lines of `length` elements into `length` lines. The length is below Side exactly if Short.
template <class V, int Side, bool Short>
void transpose_many_lines(Lines<const char> from, Lines<char> to, index_t lines, index_t length) {
  constexpr index_t size = sizeof(lane_of<V>);
  const int count = Short ? static_cast<int>(length) : Side;
  // A band fills whole cache lines of the target at once: with long strides they would not survive until a second
  // visit.
  constexpr index_t band = 64 / size;
  for (index_t first = 0; first < lines; first += band) {
    for (index_t start = 0; start < length; start += Side) {
      for (index_t part = 0; part < band; part += lanes_of<V>) {
        const index_t line = fit(first + part, lanes_of<V>, lines);
        const Lines<const char> source = from.from(line, fit(start, count, length) * size);
        const Lines<char> target = to.from(fit(start, count, length), line * size);
        V packs[Side];
        WEFT_UNROLL
        for (int i = 0; i < Side; ++i) packs[i] = read_across<V, Side>(source[i], source.stride, count);
        transpose_squares(packs);
        WEFT_UNROLL
        for (int i = 0; i < Side; ++i) {
          if (i < count) write(target[i], packs[i]);
        }
      }
    }
  }
}

/// The reverse: turns `lines` lines of at least N elements into lines of `lines` elements.
template <class V, int Side>
void transpose_long_lines(Lines<const char> from, Lines<char> to, index_t lines, index_t length) {
  constexpr index_t size = sizeof(lane_of<V>);
  const int count = lines < Side ? static_cast<int>(lines) : Side;
  for (index_t start = 0; start < length; start += lanes_of<V>) {
    for (index_t line = 0; line < lines; line += Side) {
      const Lines<const char> source = from.from(fit(line, count, lines), fit(start, lanes_of<V>, length) * size);
      const Lines<char> target = to.from(fit(start, lanes_of<V>, length), fit(line, count, lines) * size);
      V packs[Side];
      WEFT_UNROLL
      for (int i = 0; i < Side; ++i) packs[i] = read<V>(source[i < count ? i : 0]);
      transpose_squares(packs);
      WEFT_UNROLL
      for (int i = 0; i < Side; ++i) write_across<Side>(target[i], target.stride, packs[i], count);
    }
  }
}

/// Element j of line i becomes element i of line j. Declines a block too small to fill a register either way.
template <class T>
bool try_transpose(Lines<const char> from, Lines<char> to, index_t lines, index_t length) {
  using V = Pack<T, native_lanes<T>>;
  constexpr int side = 16 / sizeof(T);
  constexpr int large_side = native_bytes == 64 ? 2 * side : side;
  if (lines >= lanes_of<V> && length >= large_side) {
    transpose_many_lines<V, large_side, false>(from, to, lines, length);
  } else if (lines >= lanes_of<V> && length >= side) {
    transpose_many_lines<V, side, false>(from, to, lines, length);
  } else if (lines >= lanes_of<V>) {
    transpose_many_lines<V, side, true>(from, to, lines, length);
  } else if (length >= lanes_of<V>) {
    transpose_long_lines<V, side>(from, to, lines, length);
  } else if (lines >= side && length >= side) {
    transpose_many_lines<Pack<T, side>, side, false>(from, to, lines, length);
  } else {
    return false;
  }
  return true;
}

}  // namespace weft::detail::inline WEFT_ISA::simd
#endif  // WEFT_CPU_SIMD_TRANSPOSE_HPP


namespace weft::detail::inline WEFT_ISA::simd {

/// Copies lines of `bytes` contiguous bytes.
inline void copy_lines(Lines<const char> from, Lines<char> to, index_t lines, index_t bytes) {
  using V = Pack<std::uint8_t, native_bytes>;
  for (index_t line = 0; line < lines; ++line) {
    if (bytes < native_bytes) {
      write(to[line], read<V>(from[line], static_cast<int>(bytes)), static_cast<int>(bytes));
      continue;
    }
    for (index_t at = 0; at < bytes - native_bytes; at += native_bytes) write(to[line] + at, read<V>(from[line] + at));
    write(to[line] + bytes - native_bytes, read<V>(from[line] + bytes - native_bytes));
  }
}

/// Copies one row, whose elements are `from_step` and `to_step` elements apart.
template <class T>
WEFT_INLINE void copy_row(const char* from, index_t from_step, char* to, index_t to_step, index_t length) {
  constexpr index_t size = sizeof(T);
  constexpr int n = native_lanes<T>;
  using V = Pack<T, n>;
  index_t at = 0;
  if (to_step == 1 && from_step == 0) {
    const V value = splat<n>(read<T>(from));
    for (; at + n <= length; at += n) write(to + at * size, value);
  } else if constexpr (size >= 4) {
    for (; to_step == 1 && from_step == -1 && at + n <= length; at += n) {
      const V backward = read<V>(from - (at + n - 1) * size);
      write(to + at * size, shuffle<Exchange<n - 1>>(backward, backward));
    }
  }
  for (; at < length; ++at) write(to + at * to_step * size, read<T>(from + at * from_step * size));
}

template <class T>
void copy_elements(Lines<const char> from, index_t from_step, Lines<char> to, index_t to_step, index_t rows,
                   index_t columns) {
  constexpr index_t size = sizeof(T);
  if constexpr (size >= 4) {
    const bool crossed = from.stride == size && to_step == 1 && rows > 1;
    if (crossed && try_transpose<T>({from.data, from_step * size}, to, columns, rows)) return;
  }
  for (index_t row = 0; row < rows; ++row) copy_row<T>(from[row], from_step, to[row], to_step, columns);
}

/// Copies rows x columns elements of 1, 2, 4 or 8 bytes. Strides count elements and may be 0 or negative. The two
/// blocks must not overlap; nothing outside them is read or written.
WEFT_NOINLINE inline void copy_strided(int element_bytes, const void* from, index_t from_row_stride,
                                       index_t from_column_stride, void* to, index_t to_row_stride,
                                       index_t to_column_stride, index_t rows, index_t columns) {
  if (rows <= 0 || columns <= 0) return;
  // The inner loop runs along the destination's contiguous axis, and never along an extent of 1.
  if (rows > 1 && (columns == 1 || (to_row_stride == 1 && to_column_stride != 1))) {
    std::swap(rows, columns);
    std::swap(from_row_stride, from_column_stride);
    std::swap(to_row_stride, to_column_stride);
  }
  const Lines<const char> source = {static_cast<const char*>(from), from_row_stride * element_bytes};
  const Lines<char> target = {static_cast<char*>(to), to_row_stride * element_bytes};
  if (from_column_stride == 1 && to_column_stride == 1)
    return copy_lines(source, target, rows, columns * element_bytes);
  const auto copy = element_bytes == 4   ? copy_elements<std::uint32_t>
                    : element_bytes == 8 ? copy_elements<std::uint64_t>
                    : element_bytes == 2 ? copy_elements<std::uint16_t>
                                         : copy_elements<std::uint8_t>;
  copy(source, from_column_stride, target, to_column_stride, rows, columns);
}

}  // namespace weft::detail::inline WEFT_ISA::simd
#endif  // WEFT_CPU_SIMD_COPY_HPP

#endif  // WEFT_CPU_SIMD_SIMD_HPP

#ifndef WEFT_SUPPORT_LIST_HPP
#define WEFT_SUPPORT_LIST_HPP
// A growing array for constant evaluation, where std::vector costs several times as many steps.

namespace weft::detail {

template <class T>
struct List {
  T* items = nullptr;
  int size = 0;
  int capacity = 0;

  constexpr List() = default;
  constexpr List(int count, const T& value) : items(new T[static_cast<unsigned>(count) + 1]), capacity(count + 1) {
    while (size < count) items[size++] = value;
  }
  List(const List&) = delete;
  List& operator=(const List&) = delete;
  constexpr ~List() { delete[] items; }

  constexpr void reserve(int count) {
    if (count <= capacity) return;
    T* grown = new T[static_cast<unsigned>(capacity = count)];
    for (int i = 0; i < size; ++i) grown[i] = items[i];
    delete[] items;
    items = grown;
  }

  /// Appends `item` and returns its position. References into the list do not survive this.
  constexpr int push(T item) {
    if (size == capacity) reserve(capacity * 4 + 16);
    items[size] = item;
    return size++;
  }
  constexpr T& operator[](int i) const { return items[i]; }
  constexpr T* begin() const { return items; }
  constexpr T* end() const { return items + size; }
};

// <algorithm>'s versions take references, which constant evaluation handles slowly.
template <class T>
constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}
template <class T>
constexpr T larger(T a, T b) {
  return a < b ? b : a;
}
template <class T>
constexpr T absolute(T value) {
  return value < 0 ? -value : value;
}

}  // namespace weft::detail
#endif  // WEFT_SUPPORT_LIST_HPP


namespace weft::detail::inline WEFT_ISA {

/// An unsigned key of T's width that orders like T, with both zeros equal and NaN last.
template <class T>
WEFT_INLINE auto order_key(T value) {
  using Bits = simd::Unsigned<sizeof(T)>;
  constexpr Bits sign = Bits{1} << (8 * sizeof(T) - 1);
  const auto bits = simd::as<Bits>(value);
  if constexpr (std::floating_point<T>) {
    constexpr int fraction = std::numeric_limits<T>::digits - 1;
    constexpr Bits infinite = (sign - 1) >> fraction << fraction;
    const Bits size = bits & ~sign, negative = Bits{0} - bits / sign;  // a branch on the sign would be mispredicted
    return size > infinite ? ~Bits{0} : sign + (size ^ negative) - negative;
  } else {
    return static_cast<Bits>(std::is_signed_v<T> ? bits ^ sign : bits);
  }
}

/// Sorts distinct words below 2^63 into `to`. Each goes to the place given by how many are smaller, with no branch.
template <std::unsigned_integral Word>
void sort_by_counting(const Word* words, Word* to, index_t count) {
  constexpr int lanes = simd::native_lanes<Word>;
  if (count <= 4) {  // a vector load would wait for the stores of these words
    for (index_t at = 0; at < count; ++at) {
      Word place = 0;
      for (index_t i = 0; i < count; ++i) place += (words[i] - words[at]) >> 63U;
      to[place] = words[at];
    }
    return;
  }
  for (index_t at = 0; at < count; at += lanes) {
    const auto live = static_cast<int>(smaller<index_t>(lanes, count - at));
    const auto own = simd::load<lanes>(words + at, live);
    simd::Pack<Word, lanes> places{};
    for (index_t i = 0; i < count; ++i) places += (words[i] - own) >> 63U;
    for (int lane = 0; lane < live; ++lane) to[places[lane]] = words[at + lane];
  }
}

/// A stable radix sort on the bits from `low` on, at most 32 of them. Returns which of the two arrays has the result.
template <std::unsigned_integral Word>
Word* sort_by_digits(Word* words, Word* spare, index_t count, int low) {
  index_t starts[4][256] = {};
  for (index_t i = 0; i < count; ++i) {
    WEFT_UNROLL
    for (int digit = 0; digit < 4; ++digit) ++starts[digit][words[i] >> low >> (8 * digit) & 255U];
  }
  for (int digit = 0; digit < 4 && low + 8 * digit < 64; ++digit) {
    const int shift = low + 8 * digit;
    if (starts[digit][words[0] >> shift & 255U] == count) continue;
    index_t total = 0;
    for (index_t& start : starts[digit]) total += std::exchange(start, total);
    for (index_t i = 0; i < count; ++i) spare[starts[digit][words[i] >> shift & 255U]++] = words[i];
    std::swap(words, spare);
  }
  return words;
}

/// A word holds a position in its low bits, and above them as much of that element's key as is being sorted on.
template <class T>
class Ranking {
 public:
  using Word = std::uint64_t;

  Ranking(const T* line, index_t length, index_t stride, bool largest_first)
      : line_(line),
        length_(length),
        stride_(stride),
        flip_(largest_first ? ~Word{0} >> (64 - key_bits) : 0),
        position_bits_(static_cast<int>(std::bit_width(static_cast<Word>(length)))) {}

  /// Writes the first `count` positions of the order, at least one, with the line's stride. `room` has `2 * held`
  /// words, where `held` is the line's length or more than `count`.
  void write_first(index_t count, index_t* to, Word* room, index_t held) const {
    for (index_t at = 0; at < held; ++at) room[at] = static_cast<Word>(at);
    order(room, room + held, held, key_bits);
    // Nothing can come later than all of the last `count` elements. That spares a rising line from being all collected.
    index_t cutoff = length_ - 1;
    for (index_t at = length_ - count; held < length_ && at < length_; ++at)
      cutoff = key(at) > key(cutoff) ? at : cutoff;
    for (index_t at = held; at < length_;) {
      const index_t found = collect(position(room[count - 1]), cutoff, at, room + count, held - count);
      if (found > 0) order(room, room + held, count + found, key_bits);
    }
    for (index_t i = 0; i < count; ++i) to[i * stride_] = position(room[i]);
  }

 private:
  static constexpr int key_bits = 8 * sizeof(T);
  static constexpr index_t most_counted = 16 * simd::native_lanes<Word> + 16;

  Word key(index_t at) const { return order_key(line_[at * stride_]) ^ flip_; }
  index_t position(Word word) const { return static_cast<index_t>(word & ((Word{1} << position_bits_) - 1)); }

  /// Sorts words whose keys agree in all but their last `bits` bits. Those with equal keys must be in order already.
  void order(Word* words, Word* spare, index_t count, int bits) const {
    const Ranking self = *this;  // stores to words could change the members
    const int taken = smaller(bits, smaller(32, 63 - position_bits_)), rest = bits - taken;
    for (index_t i = 0; i < count; ++i) {
      const index_t at = self.position(words[i]);
      spare[i] = (self.key(at) >> rest & ((Word{1} << taken) - 1)) << self.position_bits_ | static_cast<Word>(at);
    }
    if (count <= most_counted) {
      sort_by_counting(spare, words, count);
    } else if (sort_by_digits(spare, words, count, position_bits_) == spare) {
      __builtin_memcpy(words, spare, static_cast<std::size_t>(count) * sizeof(Word));
    }
    for (index_t first = 0, last = 1; rest > 0 && first < count; first = last++) {
      while (last < count && (words[first] ^ words[last]) >> self.position_bits_ == 0) ++last;
      if (last - first > 1) order(words + first, spare, last - first, rest);
    }
  }

  /// Moves `at` on until it has found `wanted` positions whose keys are below `rival`'s and not above
  /// `cutoff`'s, or to the end.
  index_t collect(index_t rival, index_t cutoff, index_t& at, Word* to, index_t wanted) const {
    using Lane = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;
    constexpr int lanes = simd::native_lanes<Lane>;
    const Ranking self = *this;
    const Word limit = key(cutoff) < key(rival) ? key(cutoff) + 1 : key(rival);
    const auto open = simd::splat<lanes>(static_cast<Lane>(line_[rival * stride_])),
               closed = simd::splat<lanes>(static_cast<Lane>(line_[cutoff * stride_]));
    index_t found = 0, next = at;
    while (next < self.length_ && found < wanted) {
      for (; self.stride_ == 1 && next + lanes <= self.length_; next += lanes) {
        const auto values = simd::read<simd::Pack<Lane, lanes>>(self.line_ + next);
        const auto out = self.flip_ != 0 ? (values <= open) | (values < closed) : (values >= open) | (values > closed);
        if (simd::any_lane(~out)) break;
      }
      for (const index_t end = smaller(next + lanes, self.length_); next < end && found < wanted; ++next) {
        to[found] = static_cast<Word>(next);
        found += self.key(next) < limit ? 1 : 0;
      }
    }
    at = next;
    return found;
  }

  const T* line_;
  index_t length_, stride_;
  Word flip_;  // of a key's bits, to sort the other way
  int position_bits_;
};

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_CPU_RANKING_HPP

#ifndef WEFT_CPU_THREADS_HPP
#define WEFT_CPU_THREADS_HPP
// Threads, through OpenMP when the user enables it.


#ifdef _OPENMP
#include <omp.h>
#endif

namespace weft::detail::inline WEFT_ISA {

/// The work, in simple vector operations, that pays for waking one more thread: about 1.5 microseconds.
inline constexpr index_t work_per_thread = 12288;

/// How many threads to use for this much work.
inline int threads_for([[maybe_unused]] double work) {
#ifdef _OPENMP
  if (work >= 2 * work_per_thread && omp_in_parallel() == 0) {
    const int most = omp_get_max_threads();
    return work >= static_cast<double>(most * work_per_thread) ? most : static_cast<int>(work / work_per_thread);
  }
#endif
  return 1;
}

/// Calls `run(worker, first, last)` on consecutive shares of `count` tasks. `run` must not throw.
template <class Run>
void share_out([[maybe_unused]] int workers, index_t count, const Run& run) {
#ifdef _OPENMP
  if (workers > count) workers = static_cast<int>(count);
  // Even `parallel if(false)` allocates, hence the branch.
  if (workers > 1) {
    const index_t share = count / workers, rest = count % workers;
#pragma omp parallel for num_threads(workers) schedule(static)
    for (int worker = 0; worker < workers; ++worker) {
      const index_t first = worker * share + (worker < rest ? worker : rest);
      run(worker, first, first + share + (worker < rest ? 1 : 0));
    }
    return;
  }
#endif
  run(0, index_t{0}, count);
}

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_CPU_THREADS_HPP

#ifndef WEFT_OPS_ORDERING_HPP
#define WEFT_OPS_ORDERING_HPP
// Ops in which the order of elements along an axis matters.

#include <tuple>

#ifndef WEFT_OPS_LOOKUPS_HPP
#define WEFT_OPS_LOOKUPS_HPP
// Ops that read or write at positions given by another tensor.

#ifndef WEFT_OPS_CREATION_HPP
#define WEFT_OPS_CREATION_HPP
// Tensors made from numbers. Like any expression they take no memory until they are evaluated.

#ifndef WEFT_OPS_POINTWISE_HPP
#define WEFT_OPS_POINTWISE_HPP
// Ops that work element by element, on operands that broadcast.

#ifndef WEFT_IR_CALL_HPP
#define WEFT_IR_CALL_HPP
// The expression template, and `call`, through which every op is applied.

#include <boost/hana/basic_tuple.hpp>
#include <limits>
#include <utility>

#ifndef WEFT_IR_TRACE_HPP
#define WEFT_IR_TRACE_HPP
// Replays a nested expression into a module, so that one-line expressions and `fn` bodies share one pipeline.

#include <array>
#include <bit>
#include <boost/hana/basic_tuple.hpp>

#ifndef WEFT_IR_LEAVES_HPP
#define WEFT_IR_LEAVES_HPP
// The leaves of an expression, other than views and sizes, which stand for themselves.

#include <array>
#include <boost/hana/basic_tuple.hpp>
#include <memory>

#ifndef WEFT_IR_MODULE_HPP
#define WEFT_IR_MODULE_HPP
// A traced program: each call is recorded once, in order, and named by a typed handle.

#include <cstdint>

#ifndef WEFT_IR_GRAPH_HPP
#define WEFT_IR_GRAPH_HPP
// A program in primitives, which is what the scheduler reads. Equal nodes are merged as they are added.

#include <cstdint>
#include <tuple>

#ifndef WEFT_IR_RELATION_HPP
#define WEFT_IR_RELATION_HPP
// What a type relation works with: sizes, conditions on them, tensor types and `require`.

#include <concepts>

#ifndef WEFT_SHAPE_EXTENT_HPP
#define WEFT_SHAPE_EXTENT_HPP
// Dimensions as function arguments: `4_c`, `sym<"N">`, `x.dim(0_c)` and arithmetic on them.

#include <concepts>
#include <type_traits>

#ifndef WEFT_SHAPE_DIM_HPP
#define WEFT_SHAPE_DIM_HPP
// Dimensions as template arguments: constants, symbols, canonical arithmetic on them, and `dyn`.

#include <concepts>
#include <cstdint>

#ifndef WEFT_SUPPORT_TEXT_HPP
#define WEFT_SUPPORT_TEXT_HPP
// Text that exists at compile time.

#include <cstddef>


namespace weft::detail {

/// A string literal as a template argument.
template <std::size_t Size>
struct Text {
  char chars[Size];

  constexpr Text(const char (&literal)[Size]) : chars{} {  // NOLINT(google-explicit-constructor)
    for (std::size_t i = 0; i < Size; ++i) chars[i] = literal[i];
  }
};

/// A string that can be built in constant evaluation. What does not fit is dropped.
struct Message {
  static constexpr int capacity = 511;
  char chars[capacity + 1] = {};
  int size = 0;

  constexpr Message& operator<<(char letter) {
    if (size < capacity) chars[size++] = letter;
    return *this;
  }
  constexpr Message& operator<<(const char* text) {
    while (*text != '\0') *this << *text++;
    return *this;
  }
  constexpr Message& operator<<(index_t number) {
    if (number < 0) *this << '-';
    if (number / 10 != 0) *this << (number < 0 ? -(number / 10) : number / 10);
    return *this << static_cast<char>('0' + (number < 0 ? -(number % 10) : number % 10));
  }
  constexpr Message& operator<<(int number) { return *this << index_t{number}; }

  /// Writes `(a, b, c)`, where `write(i)` writes item i.
  template <class Write>
  constexpr Message& list(int count, Write write) {
    *this << '(';
    for (int i = 0; i < count; ++i) {
      if (i > 0) *this << ", ";
      write(i);
    }
    return *this << ')';
  }
  constexpr Message& shape(const index_t* extents, int rank) {
    return list(rank, [&](int axis) { *this << extents[axis]; });
  }
};

}  // namespace weft::detail
#endif  // WEFT_SUPPORT_TEXT_HPP


namespace weft {

/// What a type knows about one extent: `(constant + terms) / divisor`, rounded down, or nothing (`dyn`).
/// Equal expressions have equal members. There are no arrays among them, because nvcc cannot respell those.
struct Dim {
  index_t constant;
  index_t divisor;                           // 0 stands for 1, and -1 marks `dyn`
  index_t term0, term1, term2;               // coefficient * 256 + two bits of exponent for each name; 0 when unused
  std::uint64_t name0, name1, name2, name3;  // ascending; 0 when unused

  template <std::integral Integer>
  constexpr Dim(Integer value)  // NOLINT(google-explicit-constructor): `Tensor<float, 2, 3>`
      : Dim(static_cast<index_t>(value), 0, 0, 0, 0, 0, 0, 0, 0) {}
  constexpr Dim(index_t c, index_t d, index_t t0 = 0, index_t t1 = 0, index_t t2 = 0, std::uint64_t n0 = 0,
                std::uint64_t n1 = 0, std::uint64_t n2 = 0, std::uint64_t n3 = 0)
      : constant(c), divisor(d), term0(t0), term1(t1), term2(t2), name0(n0), name1(n1), name2(n2), name3(n3) {}
  constexpr Dim() : Dim(0) {}

  constexpr bool is_dyn() const { return divisor < 0; }
  constexpr bool is_constant() const { return divisor == 0 && term0 == 0; }
  constexpr bool is_symbol() const { return term0 == 257 && term1 == 0 && constant == 0 && divisor == 0; }
  constexpr bool operator==(const Dim&) const = default;
};

/// An anonymous run-time dimension. It broadcasts when it is 1.
inline constexpr Dim dyn{0, -1};

namespace detail {

/// Packs up to nine ASCII letters. A longer name keeps five, and a hash of the whole.
constexpr std::uint64_t pack_name(const char* name) {
  std::uint64_t packed = 0;
  std::uint32_t hash = 2166136261U;
  bool fits = true;
  for (int i = 0; name[i] != '\0'; ++i) {
    const auto letter = static_cast<unsigned char>(name[i]);
    fits = fits && i < 9 && letter < 128;
    if (i < 9) packed |= std::uint64_t{letter < 128 ? letter : static_cast<unsigned char>('?')} << (56 - 7 * i);
    hash = (hash ^ letter) * 16777619U;
  }
  return fits ? packed : std::uint64_t{1} << 63 | packed >> 28 << 28 | hash >> 4;
}

constexpr Dim symbol_dim(std::uint64_t name) { return {0, 0, 257, 0, 0, name}; }

constexpr index_t floor_divide(index_t a, index_t b) {
  if (b == 0) return 0;
  if (b == -1) return static_cast<index_t>(0 - static_cast<std::uint64_t>(a));
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

constexpr index_t common_divisor(index_t a, index_t b) { return b == 0 ? (a < 0 ? -a : a) : common_divisor(b, a % b); }

/// A Dim unpacked for arithmetic. Anything that outgrows a Dim becomes `dyn`.
struct Polynomial {
  struct Term {
    index_t coefficient;
    unsigned powers;
  };
  Term terms[18] = {};
  int count = 0;
  std::uint64_t names[8] = {};
  int name_count = 0;
  bool too_large = false;

  /// Makes room for the names of `dim`. Call it for every operand before adding terms.
  constexpr void mention(const Dim& dim) {
    const std::uint64_t used[] = {dim.name0, dim.name1, dim.name2, dim.name3};
    for (const std::uint64_t name : used) {
      if (name == 0 || position(name) < name_count) continue;
      int at = name_count++;
      for (; at > 0 && names[at - 1] > name; --at) names[at] = names[at - 1];
      names[at] = name;
    }
  }
  constexpr int position(std::uint64_t name) const {
    int at = 0;
    while (at < name_count && names[at] != name) ++at;
    return at;
  }
  /// Term `which` of `dim` over this polynomial's names, four bits to an exponent. Term 3 is the constant.
  constexpr Term term_of(const Dim& dim, int which) const {
    if (which == 3) return {dim.constant, 0};
    const index_t packed = which == 0 ? dim.term0 : which == 1 ? dim.term1 : dim.term2;
    const std::uint64_t used[] = {dim.name0, dim.name1, dim.name2, dim.name3};
    unsigned powers = 0;
    for (int i = 0; i < 4 && packed != 0 && used[i] != 0; ++i) {
      powers |= static_cast<unsigned>(packed >> (2 * i) & 3) << (4 * position(used[i]));
    }
    return {packed >> 8, powers};
  }
  constexpr void add(Term term, index_t factor) {
    if (term.coefficient == 0 || factor == 0) return;
    constexpr index_t limit = index_t{1} << 52;
    const auto exceeds = [](index_t value, index_t bound) { return value > bound || value < -bound; };
    if (exceeds(factor, limit) || exceeds(term.coefficient, limit / (factor < 0 ? -factor : factor))) {
      too_large = true;
      return;
    }
    int at = 0;
    while (at < count && terms[at].powers != term.powers) ++at;
    if (at == count) {
      for (++count; at > 0 && terms[at - 1].powers < term.powers; --at) terms[at] = terms[at - 1];
      terms[at] = {0, term.powers};
    }
    terms[at].coefficient += term.coefficient * factor;
    too_large = too_large || exceeds(terms[at].coefficient, limit);
  }
  constexpr void add_dim(const Dim& dim, index_t factor) {
    for (int i = 0; i < 4; ++i) add(term_of(dim, i), factor);
  }

  /// This polynomial over a positive `divisor`, rounded down.
  constexpr Dim over(index_t divisor) const {
    index_t constant = 0, shared = divisor;
    unsigned used = 0;
    for (int i = 0; i < count; ++i) {
      if (terms[i].powers == 0) constant = terms[i].coefficient;
      if (terms[i].powers == 0 || terms[i].coefficient == 0) continue;
      shared = common_divisor(shared, terms[i].coefficient);
      used |= terms[i].powers;
    }
    std::uint64_t kept[8] = {};
    index_t packed[18] = {};
    int kept_count = 0, packed_count = 0;
    for (int n = 0; n < name_count; ++n) {
      if ((used >> (4 * n) & 15) != 0) kept[kept_count++] = names[n];
    }
    for (int i = 0; i < count; ++i) {
      if (terms[i].powers == 0 || terms[i].coefficient == 0) continue;
      index_t& term = packed[packed_count++] = terms[i].coefficient / shared * 256;
      for (int n = 0; n < kept_count; ++n) term += index_t{terms[i].powers >> (4 * position(kept[n])) & 3} << (2 * n);
    }
    if (too_large || kept_count > 4 || packed_count > 3 || (used & 0xCCCCCCCCU) != 0) return dyn;
    return {floor_divide(constant, shared),
            divisor == shared ? 0 : divisor / shared,
            packed[0],
            packed[1],
            packed[2],
            kept[0],
            kept[1],
            kept[2],
            kept[3]};
  }
};

constexpr Polynomial over_names_of(const Dim& a, const Dim& b) {
  Polynomial result;
  result.mention(a);
  result.mention(b);
  return result;
}

constexpr index_t divisor_of(const Dim& dim) { return dim.divisor == 0 ? 1 : dim.divisor; }

/// `a + sign * b`.
constexpr Dim dim_sum(const Dim& a, const Dim& b, index_t sign = 1) {
  if (a.is_dyn() || b.is_dyn()) return dyn;
  if (a.divisor != 0 && b.divisor != 0) return sign < 0 && a == b ? Dim(0) : dyn;
  Polynomial sum = over_names_of(a, b);
  sum.add_dim(a, divisor_of(b));
  sum.add_dim(b, sign * divisor_of(a));
  if (sign < 0) sum.add({divisor_of(b) - 1, 0}, 1);  // -floor(p / d) == floor((d - 1 - p) / d)
  return sum.over(divisor_of(a) * divisor_of(b));
}

constexpr Dim dim_product(const Dim& a, const Dim& b) {
  if (a == Dim(1)) return b;
  if (b == Dim(1)) return a;
  if (a.divisor != 0 || b.divisor != 0) return dyn;
  Polynomial product = over_names_of(a, b);
  for (int i = 0; i < 4; ++i) {
    const Polynomial::Term left = product.term_of(a, i);
    for (int j = 0; j < 4 && left.coefficient != 0; ++j) {
      const Polynomial::Term right = product.term_of(b, j);
      product.add({left.coefficient, left.powers + right.powers}, right.coefficient);
    }
  }
  return product.over(1);
}

/// `a / b`, rounded down. A symbolic divisor must be one term that divides every term of `a`.
constexpr Dim dim_quotient(const Dim& a, const Dim& b) {
  if (a.is_dyn() || b.is_dyn()) return dyn;
  if (a == b && !b.is_constant()) return 1;
  if (b.divisor != 0 || b.term1 != 0 || (b.term0 != 0 && (b.constant != 0 || a.divisor != 0))) return dyn;
  Polynomial quotient = over_names_of(a, b);
  const Polynomial::Term by = quotient.term_of(b, b.term0 != 0 ? 0 : 3);
  if (by.coefficient <= 0 || by.coefficient > (index_t{1} << 52) / divisor_of(a)) return dyn;
  for (int i = 0; i < 4; ++i) {
    const Polynomial::Term term = quotient.term_of(a, i);
    const bool borrows = (((term.powers | 0x88888888U) - by.powers) & 0x88888888U) != 0x88888888U;
    if (term.coefficient != 0 && borrows) return dyn;
    quotient.add({term.coefficient, term.powers - by.powers}, 1);
  }
  return quotient.over(by.coefficient * divisor_of(a));
}

enum class Verdict : std::uint8_t { holds, fails, unproven };

/// Whether two dimensions are equal. Two different bare symbols are taken to differ.
constexpr Verdict dims_equal(const Dim& a, const Dim& b) {
  if (a.is_dyn() || b.is_dyn()) return Verdict::unproven;
  if (a == b) return Verdict::holds;
  if (a.is_symbol() && b.is_symbol()) return Verdict::fails;
  Dim shifted = a;
  shifted.constant = b.constant;
  const index_t gap = a.constant < b.constant ? b.constant - a.constant : a.constant - b.constant;
  return shifted == b && gap >= divisor_of(a) ? Verdict::fails : Verdict::unproven;
}

constexpr void write_name(Message& out, std::uint64_t name) {
  const bool hashed = name >> 63 != 0;
  for (int i = 0; i < (hashed ? 5 : 9); ++i) {
    if (const auto letter = static_cast<char>(name >> (56 - 7 * i) & 127); letter != '\0') out << letter;
  }
  if (hashed) out << "...";
}

/// Writes `3`, `4*N` or `(H + 1)/2`, with `write_symbol(name)` for each symbol.
template <class Out, class WriteSymbol>
constexpr Out& write_dim(Out& out, const Dim& dim, WriteSymbol write_symbol) {
  const Polynomial parts = over_names_of(dim, dim);
  const bool bracket = dim.divisor != 0 && (dim.term1 != 0 || dim.constant != 0);
  if (bracket) out << '(';
  for (int i = 0; i < 4; ++i) {
    const Polynomial::Term term = parts.term_of(dim, i);
    const bool first = i == 0 || dim.term0 == 0;
    if (term.coefficient == 0 && !(i == 3 && first)) continue;
    if (!first) out << (term.coefficient < 0 ? " - " : " + ");
    const index_t shown = term.coefficient < 0 && !first ? -term.coefficient : term.coefficient;
    const char* joint = "";
    if (shown != 1 || term.powers == 0) {
      out << shown;
      joint = "*";
    }
    for (int n = 0; n < parts.name_count; ++n) {
      for (unsigned power = term.powers >> (4 * n) & 15; power > 0; --power, joint = "*") {
        out << joint;
        write_symbol(parts.names[n]);
      }
    }
  }
  if (bracket) out << ')';
  return dim.divisor == 0 ? out : out << '/' << dim.divisor;
}

constexpr Message& operator<<(Message& out, const Dim& dim) {
  return dim.is_dyn() ? out << "dyn" : write_dim(out, dim, [&](std::uint64_t name) { write_name(out, name); });
}

}  // namespace detail
}  // namespace weft
#endif  // WEFT_SHAPE_DIM_HPP


namespace weft {

/// A dimension that its type describes in full: a constant such as `4_c`, a symbol, or arithmetic on those.
template <Dim D>
struct StaticExtent {
  static constexpr Dim dim = D;

  constexpr operator Dim() const { return D; }  // NOLINT(google-explicit-constructor)
  constexpr operator index_t() const            // NOLINT(google-explicit-constructor)
    requires(D.is_constant())
  {
    return D.constant;
  }
};

/// A run-time extent whose type remembers which dimension it is, as `x.dim(0_c)` gives.
template <Dim D>
struct Extent {
  static constexpr Dim dim = D;
  index_t value;

  constexpr operator index_t() const { return value; }  // NOLINT(google-explicit-constructor)
};

namespace detail {

// nvcc wants a computed Dim named before it is used as a template argument.
template <index_t Value>
inline constexpr Dim constant_dim = Value;
template <std::uint64_t Name>
inline constexpr Dim named_dim = symbol_dim(Name);

template <char... Digits>
consteval index_t parse_literal() {
  constexpr char text[] = {Digits..., '\0'};
  const bool prefixed = text[0] == '0' && sizeof(text) > 2;
  const int kind = prefixed ? text[prefixed ? 1 : 0] | 32 : 0;
  const int base = kind == 'x' ? 16 : kind == 'b' ? 2 : prefixed ? 8 : 10;
  index_t value = 0;
  for (const char* at = text + (base == 16 || base == 2 ? 2 : 0); *at != '\0'; ++at) {
    if (*at == '.' || (base != 16 && (*at | 32) == 'e')) return -1;
    if (*at != '\'') value = value * base + (*at <= '9' ? *at - '0' : (*at | 32) - 'a' + 10);
  }
  return value;
}

}  // namespace detail

/// A compile-time integer; `4_c` is a `Constant<4>`.
template <index_t Value>
using Constant = StaticExtent<detail::constant_dim<Value>>;

inline namespace literals {
template <char... Digits>
  requires(detail::parse_literal<Digits...>() >= 0)
constexpr auto operator""_c() {
  return Constant<detail::parse_literal<Digits...>()>{};
}
}  // namespace literals

/// A named run-time dimension: `constexpr auto N = sym<"N">;`. Within one evaluation it has one value.
template <detail::Text Name>
  requires(Name.chars[0] != '\0')
inline constexpr StaticExtent<detail::named_dim<detail::pack_name(Name.chars)>> sym{};

namespace detail {

template <class T>
concept PlainInteger = std::integral<T> && !std::same_as<T, bool>;
template <class T>
concept TypedExtent = std::same_as<decltype(T::dim), const Dim>;
template <class T>
concept ExtentLike = PlainInteger<T> || TypedExtent<T>;
template <class T>
concept IsStatic = TypedExtent<T> && std::same_as<T, StaticExtent<T::dim>>;
template <class T>
concept IsConstant = IsStatic<T> && T::dim.is_constant();

template <class T>
inline constexpr Dim dim_of = dyn;
template <TypedExtent T>
inline constexpr Dim dim_of<T> = T::dim;

constexpr Dim dim_arithmetic(char sign, const Dim& a, const Dim& b) {
  if (sign == '%') return dim_sum(a, dim_product(dim_quotient(a, b), b), -1);
  return sign == '*' ? dim_product(a, b) : sign == '/' ? dim_quotient(a, b) : dim_sum(a, b, sign == '+' ? 1 : -1);
}

/// Works on integers and on a relation's sizes; `divide` rounds down.
template <class Value, class Divide>
constexpr Value arithmetic(char sign, Value a, Value b, Divide divide) {
  if (sign == '%') return a - divide(a, b) * b;
  return sign == '+' ? a + b : sign == '-' ? a - b : sign == '*' ? a * b : divide(a, b);
}

template <char Sign, class Left, class Right>
inline constexpr Dim combined_dim = dim_arithmetic(Sign, dim_of<Left>, dim_of<Right>);

template <class T>
concept HasValue = std::convertible_to<T, index_t>;

}  // namespace detail

/// Arithmetic on extents that involves a run-time value. As a template argument, where every integer is known, it
/// is still exact: `Tensor<float, N * 4>`.
template <char Sign, detail::ExtentLike Left, detail::ExtentLike Right>
struct ExtentArithmetic {
  static constexpr Dim dim = detail::combined_dim<Sign, Left, Right>;
  Left left;
  Right right;

  constexpr operator Dim() const  // NOLINT(google-explicit-constructor)
    requires std::convertible_to<Left, Dim> && std::convertible_to<Right, Dim>
  {
    const Dim a = left, b = right;
    return detail::dim_arithmetic(Sign, a, b);
  }
  constexpr operator index_t() const  // NOLINT(google-explicit-constructor)
    requires detail::HasValue<Left> && detail::HasValue<Right>
  {
    return detail::arithmetic(Sign, static_cast<index_t>(left), static_cast<index_t>(right), detail::floor_divide);
  }
};

namespace detail {

template <class Left, class Right>
concept ExtentPair = ExtentLike<Left> && ExtentLike<Right> && (TypedExtent<Left> || TypedExtent<Right>);

template <char Sign, class Left, class Right>
constexpr auto combine_extents(Left left, Right right) {
  if constexpr (IsStatic<Left> && IsStatic<Right> && !combined_dim<Sign, Left, Right>.is_dyn()) {
    return StaticExtent<combined_dim<Sign, Left, Right>>{};
  } else {
    return ExtentArithmetic<Sign, Left, Right>{left, right};
  }
}

}  // namespace detail

#define WEFT_EXTENT_OPERATOR(sign)                         \
  template <class Left, class Right>                       \
    requires detail::ExtentPair<Left, Right>               \
  constexpr auto operator sign(Left left, Right right) {   \
    return detail::combine_extents<#sign[0]>(left, right); \
  }
WEFT_EXTENT_OPERATOR(+)
WEFT_EXTENT_OPERATOR(-)
WEFT_EXTENT_OPERATOR(*)
WEFT_EXTENT_OPERATOR(/)
WEFT_EXTENT_OPERATOR(%)
#undef WEFT_EXTENT_OPERATOR

template <detail::TypedExtent Operand>
constexpr auto operator-(Operand operand) {
  return Constant<0>{} - operand;
}

}  // namespace weft
#endif  // WEFT_SHAPE_EXTENT_HPP

#ifndef WEFT_SHAPE_SIZES_HPP
#define WEFT_SHAPE_SIZES_HPP
// The integer program that computes a tensor program's extents and strides, and the checks on them.
//
// Relations run once, in constant evaluation, against this table. What they can prove costs nothing at run time; what
// they cannot becomes a few integer instructions.

#include <cstdint>
#include <tuple>
#include <type_traits>


namespace weft::detail {

/// An integer in the program: a constant stands for itself, and the lowest values name entries of the table.
using Ref = index_t;
constexpr bool is_fixed(Ref ref) { return ref >= INT64_MIN + (1 << 24); }
constexpr int entry_of(Ref ref) { return static_cast<int>(ref - INT64_MIN); }
constexpr Ref ref_to(int entry) { return INT64_MIN + entry; }
/// Its value, given those of all entries.
constexpr index_t value_of(Ref ref, const index_t* entries) { return is_fixed(ref) ? ref : entries[entry_of(ref)]; }

enum class SizeOp : std::uint8_t {
  fact,     // run-time input number `a`
  literal,  // the value `a`, which types treat as unknown
  unbound,  // a symbol that has no value yet
  alias,    // `a`
  add,
  subtract,
  multiply,
  divide,
  minimum,
  maximum,
  equal,
  less,
  broadcast,  // `b` if `a` is 1, else `a`
};

WEFT_INLINE constexpr index_t compute_size(SizeOp op, index_t a, index_t b, bool& overflow) {
#ifdef __NVCC__  // it cannot evaluate the overflow builtins at compile time
  if (std::is_constant_evaluated() && op >= SizeOp::add && op <= SizeOp::multiply) {
    const __int128_t wide = a, exact = op == SizeOp::add ? wide + b : op == SizeOp::subtract ? wide - b : wide * b;
    overflow = overflow || exact != static_cast<index_t>(exact);
    return static_cast<index_t>(exact);
  }
#endif
  index_t result = a;
  switch (op) {
    case SizeOp::add: overflow |= __builtin_add_overflow(a, b, &result); break;
    case SizeOp::subtract: overflow |= __builtin_sub_overflow(a, b, &result); break;
    case SizeOp::multiply: overflow |= __builtin_mul_overflow(a, b, &result); break;
    case SizeOp::divide: return floor_divide(a, b);
    case SizeOp::minimum: return b < a ? b : a;
    case SizeOp::maximum: return a < b ? b : a;
    case SizeOp::equal: return a == b ? 1 : 0;
    case SizeOp::less: return a < b ? 1 : 0;
    case SizeOp::broadcast: return a == 1 ? b : a;
    default: break;
  }
  return result;
}

enum class Fault : std::uint8_t { shape, value, index, type };

/// A condition that must hold before any kernel runs.
struct Check {
  Ref condition;
  Fault fault;
  const char* cause;
  const char* op;
  int shown;  // where the shapes that the message shows start: their count, then each one's rank and extents
};

/// Writes `op: cause: (2, 3) and (4, 5)`.
template <class Write>
constexpr void write_failure(Message& out, const Check& check, const Ref* shown, Write write) {
  out << check.op << ": " << check.cause;
  const index_t count = *shown++;
  for (index_t i = 0; i < count; ++i, shown += *shown + 1) {
    out << (i == 0 ? ": " : i + 1 < count ? ", " : " and ");
    out.list(static_cast<int>(*shown), [&](int axis) { write(shown[axis + 1]); });
  }
}

class Sizes {
 public:
  struct Entry {
    SizeOp op;
    bool natural;  // known not to be negative
    Ref a, b;
    Ref same;       // an equal value about which more is known, or this entry
    index_t guess;  // its value if every unknown extent were `typical_extent`
    int dim;        // position in `dims_`, or -1 for `dyn`
    int first_result = -1;
  };
  static constexpr index_t typical_extent = 256;

  List<Entry> entries;
  List<Check> checks;
  List<Ref> shown;

  /// All its state.
  static constexpr auto lists(auto& self) {
    return std::tie(self.entries, self.checks, self.shown, self.dims_, self.owners_, self.results_, self.identities_,
                    self.doubts_);
  }

  constexpr Entry& at(Ref ref) const { return entries.items[entry_of(ref)]; }
  constexpr bool is_dyn(Ref ref) const { return !is_fixed(ref) && at(ref).dim < 0; }
  constexpr Dim dim(Ref ref) const { return is_fixed(ref) ? Dim(ref) : at(ref).dim < 0 ? dyn : dims_[at(ref).dim]; }
  constexpr index_t guess(Ref ref) const { return is_fixed(ref) ? ref : at(ref).guess; }
  constexpr bool is_natural(Ref ref) const { return is_fixed(ref) ? ref >= 0 : at(ref).natural; }

  /// The best known value that equals `ref` once the checks have passed. Only scheduling may rely on this; typing
  /// must not, or a type would depend on more than its operands' types.
  constexpr Ref resolve(Ref ref) const {
    while (!is_fixed(ref) && at(ref).same != ref) ref = at(ref).same;
    return ref;
  }

  constexpr Ref fact(int position, bool natural, index_t guess) {
    return append({SizeOp::fact, natural, position, 0, 0, guess, -1});
  }
  constexpr Ref literal(index_t value) {
    const Ref ref = append({SizeOp::literal, value >= 0, value, 0, 0, value, -1});
    if (is_fixed(value)) at(ref).same = value;
    return ref;
  }
  /// The same value, as `dyn`.
  constexpr Ref forget(Ref ref) {
    if (is_dyn(ref)) return ref;
    const Ref result = append({SizeOp::alias, is_natural(ref), ref, 0, 0, guess(ref), -1});
    at(result).same = ref;
    return result;
  }

  /// A constant or symbolic dimension.
  constexpr Ref of_dim(const Dim& dim) {
    if (dim.is_constant()) return dim.constant;
    if (const int known = find(dim); known >= 0) return owners_[known];
    if (dim.is_symbol()) return name(append({SizeOp::unbound, true, 0, 0, 0, typical_extent, -1}), dim);
    const Polynomial parts = over_names_of(dim, dim);
    Ref sum = dim.constant;
    for (int i = 0; i < 3; ++i) {
      const Polynomial::Term term = parts.term_of(dim, i);
      Ref product = term.coefficient;
      for (int n = 0; n < parts.name_count; ++n) {
        for (unsigned power = term.powers >> (4 * n) & 15; power > 0; --power) {
          product = make(SizeOp::multiply, product, of_dim(symbol_dim(parts.names[n])));
        }
      }
      sum = make(SizeOp::add, sum, product);
    }
    return make(SizeOp::divide, sum, divisor_of(dim));
  }

  /// `a op b`, simplified. Equal expressions give equal references.
  constexpr Ref make(SizeOp op, Ref a, Ref b) {
    bool overflow = false;
    if (is_fixed(a) && is_fixed(b)) {
      const index_t value = compute_size(op, a, b, overflow);
      if (!overflow && is_fixed(value)) return value;
      require(0, Fault::value, "an extent overflows");
      return 1;
    }
    const bool commutes = op == SizeOp::add || op == SizeOp::multiply || op == SizeOp::equal || op == SizeOp::minimum ||
                          op == SizeOp::maximum;
    if (commutes && b < a) return make(op, b, a);
    if (Ref simple = 0; simplify(op, a, b, simple)) return simple;

    const int owner = entry_of(is_fixed(a) || (!is_fixed(b) && a < b) ? b : a);
    for (int i = entries[owner].first_result; i >= 0; i = results_[i].next) {
      if (const Result& known = results_[i]; known.a == a && known.b == b && known.op == op) return known.value;
    }
    const Ref value = create(op, a, b);
    entries[owner].first_result = results_.push({op, a, b, value, entries[owner].first_result});
    return value;
  }

  /// Records that `condition` must be 1. An equation also joins its two sides.
  constexpr void require(Ref condition, Fault fault, const char* cause) {
    if (condition == 1) return;
    if (!is_fixed(condition)) {
      if (resolve(condition) == 1) return;
      const Entry entry = at(condition);
      if (entry.op == SizeOp::equal) join(resolve(entry.a), resolve(entry.b));
      at(condition).same = 1;
    }
    checks.push({condition, fault, cause, nullptr, -1});
  }

  /// States that dimension `dim` has `value`: gives its symbol that value if it has none, and checks it otherwise.
  constexpr Ref bind(const Dim& dim, Ref value, const char* cause) {
    if (dim.is_dyn()) return forget(value);
    const Ref ref = of_dim(dim);
    if (!has_value(ref) && has_value(value)) {
      const bool linear = dim.term1 == 0 && (dim.term0 & 255) == 1 && dim.divisor == 0;
      const Ref solved = linear ? of_dim(symbol_dim(dim.name0)) : ref;
      const Ref given = forget(value);
      const Ref definition =
          linear ? make(SizeOp::divide, make(SizeOp::subtract, given, dim.constant), dim.term0 >> 8) : given;
      redefine(solved, SizeOp::alias, definition, 0);
      if (!is_natural(definition)) require(make(SizeOp::less, -1, definition), Fault::shape, cause);
      if (solved == ref) {
        join(resolve(ref), resolve(value));
        return ref;
      }
    }
    require(make(SizeOp::equal, ref, value), Fault::shape, cause);
    return ref;
  }

  /// Call last. A dimension such as `N * M` may have got its value from a tensor instead of from its symbols; then
  /// whatever was concluded by algebra has to be checked.
  constexpr void check_identities() {
    for (int i = 0; doubts_.size > 0 && i < identities_.size; ++i) {
      const Result identity = identities_[i];
      if (!has_value(identity.a) || !has_value(identity.b) || !has_value(identity.value)) continue;
      const Ref computed = append({identity.op, false, identity.a, identity.b, 0, 0, -1});
      check_equal(computed, identity.value, "tensors disagree on a symbol");
    }
  }

  /// Checks at run time that two values are equal, even if that has been concluded already.
  constexpr void check_equal(Ref a, Ref b, const char* cause) {
    checks.push({append({SizeOp::equal, true, a, b, 0, 1, -1}), Fault::shape, cause, nullptr, -1});
  }

  constexpr bool has_value(Ref ref) const {
    if (is_fixed(ref) || at(ref).op < SizeOp::unbound) return true;
    return at(ref).op != SizeOp::unbound && has_value(at(ref).a) &&
           (at(ref).op == SizeOp::alias || has_value(at(ref).b));
  }

 private:
  /// What `make` gave, chained by its newer operand.
  struct Result {
    SizeOp op;
    Ref a, b, value;
    int next;
  };

  constexpr Ref create(SizeOp op, Ref a, Ref b) {
    const Dim result = result_dim(op, a, b);
    // A symbolic divisor may be 0, so a quotient is computed from its own symbols if it can be.
    const bool cancels = op == SizeOp::divide && !is_fixed(b);
    if (result.is_constant() || (!result.is_dyn() && (cancels || find(result) >= 0))) {
      const Ref known = of_dim(result);
      if (!has_value(known) && has_value(a) && has_value(b)) {
        redefine(known, op, a, b);
      } else if (!cancels) {
        identities_.push({op, a, b, known, -1});
      }
      return known;
    }
    bool overflow = false;
    const bool natural = op == SizeOp::equal || op == SizeOp::less ||
                         (op == SizeOp::maximum && (is_natural(a) || is_natural(b))) ||
                         (op != SizeOp::subtract && is_natural(a) && is_natural(b));
    const Ref ref = append({op, natural, a, b, 0, compute_size(op, guess(a), guess(b), overflow), -1});
    if (!result.is_dyn()) name(ref, result);
    if (resolve(a) != a || resolve(b) != b) {
      const Ref better = resolve(make(op, resolve(a), resolve(b)));
      at(ref).same = better;
    }
    return ref;
  }

  /// Gives an entry that has no value another way to get one.
  constexpr void redefine(Ref ref, SizeOp op, Ref a, Ref b) {
    Entry& entry = at(ref);
    if (entry.op != SizeOp::unbound) {
      identities_.push({entry.op, entry.a, entry.b, ref, -1});
      doubts_.push(ref);
    }
    entry.op = op;
    entry.a = a;
    entry.b = b;
  }

  constexpr Ref append(Entry entry) {
    entry.first_result = -1;
    entry.same = ref_to(entries.size);
    return ref_to(entries.push(entry));
  }
  constexpr Ref name(Ref ref, const Dim& dim) {
    at(ref).dim = dims_.push(dim);
    owners_.push(ref);
    return ref;
  }
  constexpr int find(const Dim& dim) const {
    int i = dims_.size - 1;
    while (i >= 0 && !(dims_[i].name0 == dim.name0 && dims_[i].term0 == dim.term0 && dims_[i] == dim)) --i;
    return i;
  }
  /// Makes the better known of two resolved values stand for both: a constant, then a symbol, then the older.
  constexpr void join(Ref a, Ref b) {
    if (a == b || (is_fixed(a) && is_fixed(b))) return;
    const bool keep_a = is_fixed(a) || (!is_fixed(b) && (is_dyn(a) == is_dyn(b) ? a < b : is_dyn(b)));
    at(keep_a ? b : a).same = keep_a ? a : b;
  }

  constexpr Dim result_dim(SizeOp op, Ref a, Ref b) const {
    if (op > SizeOp::divide || is_dyn(a) || is_dyn(b)) return dyn;
    if (op == SizeOp::multiply) return dim_product(dim(a), dim(b));
    return op == SizeOp::divide ? dim_quotient(dim(a), dim(b)) : dim_sum(dim(a), dim(b), op == SizeOp::add ? 1 : -1);
  }

  /// Whether `a <= b + slack` is certain.
  constexpr bool at_most(Ref a, Ref b, index_t slack) {
    if (is_fixed(a) && is_natural(b) && a <= slack) return true;
    if (a == b) return slack >= 0;
    if (is_fixed(a) || is_fixed(b)) return false;
    const Dim gap = result_dim(SizeOp::subtract, a, b);
    return gap.is_constant() && make(SizeOp::subtract, a, b) <= slack;
  }

  /// Rules for when at most one operand is a constant. In an operation that commutes, that one is `b`.
  constexpr bool simplify(SizeOp op, Ref a, Ref b, Ref& result) {
    const auto give = [&](Ref value) { return result = value, true; };
    switch (op) {
      case SizeOp::add:
      case SizeOp::subtract: return b == 0 && give(a);
      case SizeOp::multiply: return (b == 1 && give(a)) || (b == 0 && give(0));
      case SizeOp::divide: return b == 1 && give(a);
      case SizeOp::minimum: return (at_most(a, b, 0) && give(a)) || (at_most(b, a, 0) && give(b));
      case SizeOp::maximum:
        if (b == 1 && (at(a).op == SizeOp::equal || at(a).op == SizeOp::less)) return give(1);
        return (at_most(a, b, 0) && give(b)) || (at_most(b, a, 0) && give(a));
      case SizeOp::less: return (at_most(a, b, -1) && give(1)) || (at_most(b, a, 0) && give(0));
      case SizeOp::equal:
        if (a == b) return give(1);
        return (at_most(b, a, -1) || (!is_dyn(a) && !is_dyn(b) && dims_equal(dim(a), dim(b)) == Verdict::fails)) &&
               give(0);
      default: return (a == 1 && give(b)) || ((is_fixed(a) || a == b || b == 1) && give(a));
    }
  }

  List<Dim> dims_;
  List<Ref> owners_;  // the entry of each of `dims_`
  List<Result> results_;
  List<Result> identities_;  // results that were found by algebra on dimensions
  List<Ref> doubts_;         // compound dimensions that did not get their values from their symbols
};

}  // namespace weft::detail
#endif  // WEFT_SHAPE_SIZES_HPP

#ifndef WEFT_SUPPORT_ERROR_HPP
#define WEFT_SUPPORT_ERROR_HPP
// The errors that weft reports at run time.

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <utility>


namespace weft {

/// The base of every weft error. `what()` starts with the name of the error's type.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Extents that do not fit together.
struct ShapeError : Error {
  explicit ShapeError(const std::string& cause) : Error("ShapeError: " + cause) {}
};

/// A value that an operation cannot take, such as a negative extent.
struct ValueError : Error {
  explicit ValueError(const std::string& cause) : Error("ValueError: " + cause) {}
};

/// An index outside its axis.
struct IndexError : Error {
  explicit IndexError(const std::string& cause) : Error("IndexError: " + cause) {}
};

/// A file that cannot be read or written, or that does not hold what was asked for.
struct FileError : Error {
  explicit FileError(const std::string& cause) : Error("FileError: " + cause) {}
};

/// A failure on an accelerator.
struct DeviceError : Error {
  explicit DeviceError(const std::string& cause) : Error("DeviceError: " + cause) {}
};

using ErrorHandler = void (*)(const Error&);

namespace detail {

inline ErrorHandler error_handler = [](const Error& error) { std::fprintf(stderr, "%s\n", error.what()); };

/// Throws `Kind(cause)`; without exceptions, hands it to the error handler and aborts.
template <class Kind, class Cause>
[[noreturn]] WEFT_COLD void fail(const Cause& cause) {
#ifdef __cpp_exceptions
  throw Kind(cause);
#else
  error_handler(Kind(cause));
  std::abort();
#endif
}

}  // namespace detail

/// Sets the function that receives errors under `-fno-exceptions` and returns the previous one. The default prints
/// the error. The program aborts if the handler returns.
inline ErrorHandler set_error_handler(ErrorHandler handler) { return std::exchange(detail::error_handler, handler); }

}  // namespace weft
#endif  // WEFT_SUPPORT_ERROR_HPP


namespace weft {

struct Condition;

/// An integer inside a relation: a constant, symbolic, or known only at run time. One body of code serves all three.
/// Division rounds down.
struct Size {
  detail::Sizes* table = nullptr;
  detail::Ref ref = 0;

  constexpr Size() = default;
  constexpr Size(detail::Sizes* sizes, detail::Ref value) : table(sizes), ref(value) {}
  template <class Integer>
    requires(detail::PlainInteger<Integer> || detail::IsConstant<Integer>)
  constexpr Size(Integer value) : ref(static_cast<index_t>(value)) {}  // NOLINT(google-explicit-constructor)

  /// Whether this is known, at compile time, to be `value`.
  constexpr bool is(index_t value) const { return ref == value; }
  constexpr bool is_constant() const { return detail::is_fixed(ref); }
  constexpr bool is_dyn() const { return !is_constant() && table->is_dyn(ref); }

  constexpr Size apply(detail::SizeOp op, Size other) const {
    detail::Sizes* sizes = table != nullptr ? table : other.table;
    bool overflow = false;
    return {sizes, sizes != nullptr ? sizes->make(op, ref, other.ref) : compute_size(op, ref, other.ref, overflow)};
  }
  friend constexpr Size operator+(Size a, Size b) { return a.apply(detail::SizeOp::add, b); }
  friend constexpr Size operator-(Size a, Size b) { return a.apply(detail::SizeOp::subtract, b); }
  friend constexpr Size operator*(Size a, Size b) { return a.apply(detail::SizeOp::multiply, b); }
  friend constexpr Size operator/(Size a, Size b) { return a.apply(detail::SizeOp::divide, b); }
  friend constexpr Size operator%(Size a, Size b) { return a - a / b * b; }
  friend constexpr Size operator-(Size a) { return Size(0) - a; }
  constexpr Size at_most(Size limit) const { return apply(detail::SizeOp::minimum, limit); }
  constexpr Size at_least(Size limit) const { return apply(detail::SizeOp::maximum, limit); }
};

/// A statement about sizes, which may be proved, refuted, or left for run time.
struct Condition {
  Size truth;  // 1 or 0

  friend constexpr Condition operator!(Condition a) { return {a.truth.apply(detail::SizeOp::less, 1)}; }
  friend constexpr Condition operator&&(Condition a, Condition b) { return {a.truth * b.truth}; }
  friend constexpr Condition operator||(Condition a, Condition b) { return {a.truth.at_least(b.truth)}; }

  /// `then` if this holds, else `otherwise`.
  constexpr Size choose(Size then, Size otherwise) const { return truth * then + (!*this).truth * otherwise; }
};

namespace detail {
template <class Left, class Right>
concept SizePair = (std::same_as<Left, Size> && std::convertible_to<Right, Size>) ||
                   (std::same_as<Right, Size> && std::convertible_to<Left, Size>);
}  // namespace detail

#define WEFT_SIZE_COMPARISON(sign, negation, op, first, second)               \
  template <class Left, class Right>                                          \
    requires detail::SizePair<Left, Right>                                    \
  constexpr Condition operator sign(Left a, Right b) {                        \
    return negation Condition{Size(first).apply(detail::SizeOp::op, second)}; \
  }
WEFT_SIZE_COMPARISON(==, , equal, a, b)
WEFT_SIZE_COMPARISON(!=, !, equal, a, b)
WEFT_SIZE_COMPARISON(<, , less, a, b)
WEFT_SIZE_COMPARISON(>, , less, b, a)
WEFT_SIZE_COMPARISON(<=, !, less, b, a)
WEFT_SIZE_COMPARISON(>=, !, less, a, b)
#undef WEFT_SIZE_COMPARISON

/// A `range(start, stop, step)` operand, as a relation sees it.
struct SizeRange {
  Size start, stop, step;
  bool has_start, has_stop;
};

/// The type of an operand or a result, as a relation sees it. A mistake, such as an axis out of range, is recorded
/// and gives a harmless value, so a relation needs no early returns.
struct TensorType {
  DType dtype = DType::float32;
  int rank = 0;
  detail::Ref extents[max_rank] = {};
  detail::Sizes* table = nullptr;
  int node = -1;  // the primitive that computes this value, once there is one

  /// `axis` counted from the front.
  constexpr int axis(index_t axis) const {
    if (axis >= -rank && axis < rank) return static_cast<int>(axis < 0 ? axis + rank : axis);
    table->require(0, detail::Fault::shape, "an axis is out of range");
    return 0;
  }
  constexpr Size dim(index_t at) const { return {table, extents[axis(at)]}; }
  /// The product of the extents from axis `first` up to, but not including, axis `last`.
  constexpr Size size(int first = 0, int last = max_rank) const {
    Size product(table, 1);
    for (int at = first; at < last && at < rank; ++at) product = product * Size(table, extents[at]);
    return product;
  }

  constexpr TensorType& append(Size extent) {
    if (table == nullptr) table = extent.table;
    if (rank < max_rank) {
      extents[rank++] = extent.ref;
    } else {
      table->require(0, detail::Fault::shape, "a tensor has at most 8 axes");
    }
    return *this;
  }
  constexpr TensorType with_dim(index_t at, Size extent) const {
    TensorType result = *this;
    result.extents[axis(at)] = extent.ref;
    return result;
  }
  constexpr TensorType with_dtype(DType type) const {
    TensorType result = *this;
    result.dtype = type;
    return result;
  }
  /// The first `count` axes; `leading(0)` is a scalar to which axes can be appended.
  constexpr TensorType leading(int count) const {
    TensorType result = *this;
    result.rank = count < 0 ? 0 : count;
    return result;
  }
};

/// The type with these dimensions, whose element type is T or `dtype`.
template <std::convertible_to<Size>... Dims>
constexpr TensorType tensor_type(DType dtype, Dims... dims) {
  TensorType result;
  result.dtype = dtype;
  (result.append(dims), ...);
  return result;
}
template <Element T, std::convertible_to<Size>... Dims>
constexpr TensorType tensor_type(Dims... dims) {
  return tensor_type(dtype_of<T>, dims...);
}

/// A compile error if `condition` is provably false, nothing if it is provably true, and otherwise a run-time check
/// that throws `Kind`. The message is `op: Cause: shapes`. An equation also tells the compiler that its sides are one.
template <detail::Text Cause, class Kind = ShapeError>
  requires(std::same_as<Kind, ShapeError> || std::same_as<Kind, ValueError> || std::same_as<Kind, IndexError>)
constexpr void require(Condition condition) {
  using detail::Fault;
  constexpr Fault fault = std::same_as<Kind, ShapeError>   ? Fault::shape
                          : std::same_as<Kind, ValueError> ? Fault::value
                                                           : Fault::index;
  if (!condition.truth.is(1)) condition.truth.table->require(condition.truth.ref, fault, Cause.chars);
}

/// A compile error unless `holds`, which is about ranks or attributes. `operand` is any of the relation's operands.
template <detail::Text Cause, class Operand>
  requires(std::same_as<Operand, TensorType> || std::same_as<Operand, Size>)
constexpr void require(const Operand& operand, bool holds) {
  if (!holds) operand.table->require(0, detail::Fault::shape, Cause.chars);
}

/// The same for element types, which the message shows instead of shapes.
template <detail::Text Cause>
constexpr void require_dtype(const TensorType& operand, bool holds) {
  if (!holds) operand.table->require(0, detail::Fault::type, Cause.chars);
}

constexpr void require_same_dtype(const TensorType& a, const TensorType& b) {
  require_dtype<"element types differ, use cast<T>">(a, a.dtype == b.dtype);
}
constexpr void require_floating(const TensorType& operand) {
  require_dtype<"needs a floating type, use cast<T>">(operand, is_floating(operand.dtype));
}

/// The extent to which two extents broadcast. Only the constant 1 and a `dyn` that is 1 stretch.
constexpr Size broadcast(Size a, Size b) {
  if (a.ref == b.ref || b.is(1)) return a;
  if (a.is(1)) return b;
  if (b.is_dyn() && !a.is_dyn()) return broadcast(b, a);
  Condition fits = a == b;
  if (a.is_dyn()) fits = fits || a == 1;
  if (b.is_dyn()) fits = fits || b == 1;
  require<"shapes do not broadcast">(fits);
  if (b.is_dyn()) return a.apply(detail::SizeOp::broadcast, b);
  return a.is_constant() ? a : b.is_constant() || a.is_dyn() ? b : a;
}

/// The shape to which two shapes broadcast, aligned at their last axes, with the element type of `a`.
constexpr TensorType broadcast(const TensorType& a, const TensorType& b) {
  TensorType result = a;
  result.rank = detail::larger(a.rank, b.rank);
  for (int back = 1; back <= result.rank; ++back) {
    const detail::Ref left = back <= a.rank ? a.extents[a.rank - back] : 1,
                      right = back <= b.rank ? b.extents[b.rank - back] : 1;
    result.extents[result.rank - back] =
        left == right ? left : broadcast(Size(a.table, left), Size(a.table, right)).ref;
  }
  return result;
}

}  // namespace weft
#endif  // WEFT_IR_RELATION_HPP


namespace weft::detail {

/// Under GCC's UBSan, comparing two different addresses is not a constant expression.
template <class Pointer>
constexpr bool same_address(Pointer a, Pointer b) {
  return __builtin_constant_p(a == b) && a == b;
}

/// Rough cost of an Opcode on one vector, in simple operations.
constexpr int work_of(Opcode code, DType dtype) {
  if (code == Opcode::divide || code == Opcode::sqrt) return is_floating(dtype) ? 4 : 20;
  const bool slow = code == Opcode::remainder || code == Opcode::power || (code >= Opcode::exp && code <= Opcode::erf);
  return slow ? 12 : 1;
}

enum class Kind : std::uint8_t {
  input,    // run-time buffer `bits`; the parameters are its strides
  table,    // elements written in the source, from byte `bits` of the table
  literal,  // a scalar with these `bits`
  size,     // parameter 0 as an int64 scalar
  iota,     // int64 values from parameter 0, in steps of parameter 1
  map,      // Opcode `code` on operands that broadcast
  view,     // for each axis of the operand: the axis of the result that walks it or -1, a start and a step
  reshape,
  gather,    // operand 0 at the positions operand 1, clamped, along axis `bits`; 0 if that axis is empty
  reduce,    // Reducer `code` over the set of axes `bits`, which are dropped
  contract,  // (..., M, K) x (..., K, N) -> (..., M, N)
  join,      // the operands one after another along axis `bits`
  opaque,    // a hand-written Kernel; the parameters are its sizes
};

/// The `code` of a contraction whose right operand is a transposed view of packed weights.
inline constexpr int packed_right = 1;

/// Calls a hand-written Kernel on the result and operand buffers, and on their extents followed by its sizes.
struct OpaqueKernel {
  void (*run)(void* const* buffers, const index_t* numbers);
  bool validates;
};

struct Node {
  Kind kind;
  std::uint8_t code;
  DType dtype;
  int rank;
  Ref extents[max_rank];
  index_t bits;
  int first_operand, operand_count, first_parameter, parameter_count;
  const OpaqueKernel* kernel;
  const char* op;             // the op, as the user wrote it, that this node comes from
  bool costly;                // it or something it reads is a reduction, a contraction or a Kernel
  int first_user, next_user;  // nodes chained by their newest operand, so that finding a duplicate is not a search
};

class Graph {
 public:
  Sizes sizes;
  List<Node> nodes;
  const char* current_op = "";
  int reductions_asked = 0;

  /// All its state.
  static constexpr auto lists(auto& self) {
    return std::tuple_cat(Sizes::lists(self.sizes),
                          std::tie(self.nodes, self.operands_, self.parameters_, self.first_leaves_));
  }

  constexpr int operand(const Node& node, int which) const { return operands_[node.first_operand + which]; }
  constexpr Ref parameter(const Node& node, int which) const {
    return sizes.resolve(parameters_[node.first_parameter + which]);
  }

  /// Operands and parameters are pushed first, and belong to the next node that is added.
  constexpr Graph& with_operand(int node) {
    operands_.push(node);
    return *this;
  }
  constexpr Graph& with_parameter(Ref value) {
    parameters_.push(sizes.resolve(value));
    return *this;
  }

  constexpr int add(Kind kind, const TensorType& type, index_t bits = 0, int code = 0,
                    const OpaqueKernel* kernel = nullptr) {
    const int used_operands =
        nodes.size == 0 ? 0 : nodes[nodes.size - 1].first_operand + nodes[nodes.size - 1].operand_count;
    const int used_parameters =
        nodes.size == 0 ? 0 : nodes[nodes.size - 1].first_parameter + nodes[nodes.size - 1].parameter_count;
    Node node{kind,
              static_cast<std::uint8_t>(code),
              type.dtype,
              type.rank,
              {},
              bits,
              used_operands,
              operands_.size - used_operands,
              used_parameters,
              parameters_.size - used_parameters,
              kernel,
              current_op,
              kind >= Kind::reduce && kind != Kind::join,
              -1,
              -1};
    for (int axis = 0; axis < type.rank; ++axis) node.extents[axis] = sizes.resolve(type.extents[axis]);
    reductions_asked += kind == Kind::reduce ? 1 : 0;
    int newest = -1;
    for (int i = 0; i < node.operand_count; ++i) {
      newest = larger(newest, operand(node, i));
      node.costly = node.costly || nodes[operand(node, i)].costly;
    }
    const auto chain = static_cast<int>(static_cast<std::uint64_t>(bits) % 251 % leaf_chains);
    node.next_user = kind == Kind::input ? -1 : newest < 0 ? first_leaves_[chain] : nodes[newest].first_user;
    for (int other = node.next_user; other >= 0; other = nodes[other].next_user) {
      if (!equal(nodes[other], node)) continue;
      operands_.size = used_operands;
      parameters_.size = used_parameters;
      return other;
    }

    const int id = nodes.push(node);
    if (kind != Kind::input) (newest < 0 ? first_leaves_[chain] : nodes[newest].first_user) = id;
    return id;
  }

  /// Adds a node like `id` on the operands that were pushed.
  constexpr int add_like(int id) {
    const Node& node = nodes[id];
    for (int i = 0; i < node.parameter_count; ++i) with_parameter(parameter(node, i));
    current_op = node.op;
    return add(node.kind, type_of(id), node.bits, node.code, node.kernel);
  }

  /// Makes a node's users read a dense run-time buffer instead.
  constexpr void replace_by_input(int id, int buffer) {
    Node& node = nodes[id];
    node.kind = Kind::input;
    node.bits = buffer;
    node.costly = false;
    // `add` finds what was pushed from where the last node's operands and parameters end.
    node.first_operand += node.operand_count;
    node.first_parameter += node.parameter_count;
    node.operand_count = node.parameter_count = 0;
  }

  /// How many of a node's extents may be other than 1.
  constexpr int long_axes(const Node& node) const {
    int count = 0;
    for (int axis = 0; axis < node.rank; ++axis) count += sizes.resolve(node.extents[axis]) != 1 ? 1 : 0;
    return count;
  }

  /// Whether a view is a run of its operand's whole rows, and so as dense as that is.
  constexpr bool takes_whole_rows(const Node& view) const {
    const Node& source = nodes[operand(view, 0)];
    const int fixed = source.rank - view.rank;
    bool whole = true;
    for (int axis = 0; whole && axis < source.rank; ++axis) {
      const bool walked = parameter(view, 3 * axis) == axis - fixed && parameter(view, 3 * axis + 2) == 1;
      whole = axis < fixed ? parameter(view, 3 * axis) < 0
                           : fixed >= 0 && walked &&
                                 (axis == fixed ||
                                  sizes.resolve(source.extents[axis]) == sizes.resolve(view.extents[axis - fixed]));
    }
    return whole;
  }

  constexpr TensorType type_of(int id) {
    TensorType type{nodes[id].dtype, nodes[id].rank, {}, &sizes, id};
    for (int axis = 0; axis < type.rank; ++axis) type.extents[axis] = nodes[id].extents[axis];
    return type;
  }

  constexpr int cast(int id, DType dtype) {
    if (nodes[id].dtype == dtype) return id;
    return with_operand(id).add(Kind::map, type_of(id).with_dtype(dtype), 0, static_cast<int>(Opcode::cast));
  }

  constexpr bool has_shape(int id, const TensorType& type) const {
    bool same = nodes[id].rank == type.rank;
    for (int axis = 0; same && axis < type.rank; ++axis)
      same = sizes.resolve(nodes[id].extents[axis]) == sizes.resolve(type.extents[axis]);
    return same;
  }

  constexpr int reshape(int id, const TensorType& type) {
    if (nodes[id].kind == Kind::reshape && has_shape(operand(nodes[id], 0), type)) return operand(nodes[id], 0);
    return has_shape(id, type) ? id : with_operand(id).add(Kind::reshape, type);
  }

  /// The step with which an axis of this extent follows the axis it is broadcast to: 0 if it is 1, else 1.
  constexpr Ref broadcast_step(Ref extent, Ref target) {
    extent = sizes.resolve(extent);
    if (extent == 1) return 0;
    return is_fixed(extent) || extent == sizes.resolve(target) ? 1 : sizes.make(SizeOp::less, 1, extent);
  }

  constexpr int broadcast(int id, const TensorType& type) {
    if (has_shape(id, type)) return id;
    for (int axis = 0; axis < nodes[id].rank; ++axis) {
      const int target = axis + type.rank - nodes[id].rank;
      with_parameter(target).with_parameter(0).with_parameter(
          broadcast_step(nodes[id].extents[axis], type.extents[target]));
    }
    return with_operand(id).add(Kind::view, type);
  }

 private:
  constexpr bool equal(const Node& a, const Node& b) const {
    bool same = a.kind == b.kind && a.bits == b.bits && a.code == b.code && a.dtype == b.dtype && a.rank == b.rank &&
                a.operand_count == b.operand_count && a.parameter_count == b.parameter_count &&
                (a.kind != Kind::opaque || same_address(a.kernel, b.kernel));
    for (int i = 0; same && i < a.operand_count; ++i) same = operand(a, i) == operand(b, i);
    for (int i = 0; same && i < a.parameter_count; ++i) same = parameter(a, i) == parameter(b, i);
    for (int i = 0; same && i < a.rank; ++i) same = sizes.resolve(a.extents[i]) == b.extents[i];
    return same;
  }

  List<int> operands_;
  List<Ref> parameters_;
  static constexpr int leaf_chains = 16;
  List<int> first_leaves_{leaf_chains, -1};  // nodes without operands are chained by a hash
};

}  // namespace weft::detail
#endif  // WEFT_IR_GRAPH_HPP

#ifndef WEFT_TENSOR_SHAPED_HPP
#define WEFT_TENSOR_SHAPED_HPP
// What tensors, views and expressions have in common: an element type and dimensions.

#include <concepts>
#include <type_traits>

#ifndef WEFT_SUPPORT_DIAGNOSTIC_HPP
#define WEFT_SUPPORT_DIAGNOSTIC_HPP
// Turns a Message built in constant evaluation into a type, so that the compiler prints it.
//
// A function reports a mistake by selecting an overload that cannot be called and has
// this type as a template argument. Compilers
// give one error for that, on the caller's line, whereas a static_assert would point into the library.

#include <utility>


// Ends the declaration of such an overload: `template <..., class Why = Reason<...>> auto f(...) WEFT_REFUSED;`.
// After a call to a deleted function Clang lists every candidate, and goes on to further errors with its result. It
// does neither for a function whose return type it cannot deduce.
#ifdef __clang__
#define WEFT_REFUSED
#else
#define WEFT_REFUSED ->void = delete
#endif

namespace weft {

template <detail::Text... Words>
struct Because {};

namespace detail {

// Clang shortens longer strings in its diagnostics.
#ifdef __clang__
inline constexpr int longest_piece = 34;
#else
inline constexpr int longest_piece = Message::capacity;
#endif

/// Where the piece that starts at `from` ends: after a colon if possible, and never inside a shape if avoidable.
constexpr int piece_end(const Message& message, int from) {
  if (message.size - from <= longest_piece) return message.size;
  int end = from + longest_piece, best = 0, depth = 0;
  for (int at = from + 1; at <= from + longest_piece; ++at) {
    const char before = message.chars[at - 1];
    depth += before == '(' ? 1 : before == ')' ? -1 : 0;
    const int merit = depth > 0 ? 1 : before == ':' && message.chars[at + 1] == '(' ? 3 : 2;
    if (message.chars[at] == ' ' && merit >= best) {
      best = merit;
      end = at;
    }
  }
  return end;
}

constexpr int piece_start(const Message& message, int piece) {
  int at = 0;
  for (; piece > 0; --piece) {
    at = piece_end(message, at);
    if (message.chars[at] == ' ') ++at;
  }
  return at;
}

constexpr int piece_count(const Message& message) {
  int count = 0;
  while (piece_start(message, count) < message.size) ++count;
  return count;
}

template <class Problem, int Piece>
inline constexpr auto piece_of = [] {
  constexpr int from = piece_start(Problem::message, Piece), length = piece_end(Problem::message, from) - from;
  char chars[static_cast<std::size_t>(length) + 1] = {};
  for (int i = 0; i < length; ++i) chars[i] = Problem::message.chars[from + i];
  return Text<sizeof(chars)>(chars);
}();

template <class Problem, class = std::make_integer_sequence<int, piece_count(Problem::message)>>
struct Spelled;
template <class Problem, int... Piece>
struct Spelled<Problem, std::integer_sequence<int, Piece...>> {
  using type = Because<piece_of<Problem, Piece>...>;
};

/// `Problem::message` as a `Because<...>`.
template <class Problem>
using Reason = typename Spelled<Problem>::type;

}  // namespace detail
}  // namespace weft
#endif  // WEFT_SUPPORT_DIAGNOSTIC_HPP


namespace weft {
namespace detail {

// nvcc writes a type for the host compiler the way it was first spelled, and cannot spell a Dim template parameter.
template <auto... Members>
inline constexpr Dim spelled_dim{Members...};

/// The compile-time type of a tensor, as a value.
struct StaticType {
  DType dtype;
  int rank;
  const Dim* dims;
};

constexpr Message& operator<<(Message& out, const StaticType& type) {
  return out.list(type.rank, [&](int axis) { out << type.dims[axis]; });
}

}  // namespace detail

/// The base of everything that has a tensor type.
template <Element T, Dim... D>
struct Shaped {
  static_assert(sizeof...(D) <= max_rank, "a tensor has at most 8 axes");
  static_assert(((!D.is_constant() || D.constant >= 0) && ...), "an extent cannot be negative");

  using shaped_type = Shaped;
  using element_type = T;
  static constexpr int rank = sizeof...(D);
  static constexpr Dim dims[sizeof...(D) + 1] = {D..., dyn};
  static constexpr detail::StaticType static_type{dtype_of<T>, rank, dims};
  /// The number of dimensions that are not constants.
  static constexpr int runtime_rank = (0 + ... + (D.is_constant() ? 0 : 1));

  template <template <class, Dim...> class Other, class U = T>
  using rebind = Other<
      U, detail::spelled_dim<D.constant, D.divisor, D.term0, D.term1, D.term2, D.name0, D.name1, D.name2, D.name3>...>;
};

/// A tensor, a view, an expression, or a value inside a `fn`.
template <class T>
concept TensorLike = requires { typename std::remove_cvref_t<T>::shaped_type; };

/// A C++ number.
template <class T>
concept Number = Element<std::remove_cvref_t<T>>;

namespace detail {

template <class Type, index_t Axis>
inline constexpr Dim dim_at = Type::dims[Axis < 0 ? Axis + Type::rank : Axis];

template <class Axis, int Rank>
concept AxisOf = IsConstant<Axis> && Axis::dim.constant >= -Rank && Axis::dim.constant < Rank;

/// `x.dim(axis)`: a constant, or the extent that `read(axis)` gives as a `Carrier<Dim>`.
template <class Type, class Axis, template <Dim> class Carrier, class Read>
constexpr auto typed_dim(Read read) {
  constexpr index_t axis = Axis::dim.constant;
  if constexpr (dim_at<Type, axis>.is_constant()) {
    return StaticExtent<dim_at<Type, axis>>{};
  } else {
    return Carrier<dim_at<Type, axis>>{read(static_cast<int>(axis < 0 ? axis + Type::rank : axis))};
  }
}

constexpr bool may_match(const StaticType& to, const StaticType& from) {
  bool fits = to.rank == from.rank;
  for (int axis = 0; fits && axis < to.rank; ++axis)
    fits = dims_equal(to.dims[axis], from.dims[axis]) != Verdict::fails;
  return fits;
}

/// Whether a `From` can be stored in a `To`, and if not, why. With `Fills`, a scalar fits any shape.
template <class To, class From, bool Fills>
struct Assignment {
  static constexpr StaticType to = To::static_type, from = From::static_type;
  static constexpr bool ok = to.dtype == from.dtype && ((Fills && from.rank == 0) || may_match(to, from));
  static constexpr Message message = [] {
    Message out;
    if (to.dtype == from.dtype)
      return out << "assign: destination and value differ in shape: " << to << " and " << from;
    return out << "assign: element types differ, use cast<T>: " << name_of(to.dtype) << " and " << name_of(from.dtype);
  }();
};

template <class To, class From, bool Fills = false>
using AssignmentOf = Assignment<typename To::shaped_type, typename From::shaped_type, Fills>;

template <class From, class To, bool Fills = false>
concept Fits = TensorLike<From> && AssignmentOf<To, From, Fills>::ok;
template <class From, class To, bool Fills = false>
concept Misfits = TensorLike<From> && !AssignmentOf<To, From, Fills>::ok;

/// A number that may take the element type T: a floating number cannot take an integer type.
template <class Value, class T>
concept NumberFor = Number<Value> && (is_floating(dtype_of<T>) || !is_floating(dtype_of<Value>));

}  // namespace detail
}  // namespace weft
#endif  // WEFT_TENSOR_SHAPED_HPP


namespace weft {
namespace detail {

struct Module;
struct PackedCall;

/// A size operand is a TensorType of this rank whose first extent is the value; a range has three.
inline constexpr int size_rank = -1, range_rank = -2;
/// The type of a record that is not a value.
inline constexpr StaticType no_type{DType::boolean, -3, nullptr};

constexpr int extent_count(int rank) { return rank == size_rank ? 1 : rank == range_rank ? 3 : larger(rank, 0); }

constexpr bool same_type(const StaticType& a, const StaticType& b) {
  bool same = a.dtype == b.dtype && a.rank == b.rank;
  for (int axis = 0; same && axis < extent_count(a.rank); ++axis) same = a.dims[axis] == b.dims[axis];
  return same;
}

/// The operands of one call, by position.
struct OperandValues {
  const TensorType* values;
  const int* ids;
  constexpr const TensorType& operator[](int position) const { return values[ids[position]]; }
};

/// An attribute of a call. The numbers of those whose `count` is -1 follow the call's operands, in order.
struct AttributeValue {
  const char* name;
  const index_t* values;
  int count;
};

/// What an op is to those who cut a program into blocks.
enum class Role : std::uint8_t {
  other,
  view,     // it costs no more to repeat than to read back
  update,   // its first operand, with a part replaced; this can be done in place
  product,  // the contraction primitive
  kernel,   // a hand-written Kernel
};

/// What passes can do with a call without knowing its C++ types. There is one for each op and operand types.
struct Descriptor {
  const char* name;
  int operand_count;
  StaticType result;
  TensorType (*infer)(OperandValues);
  bool expands;                                                  // whether `expand` or `emit` is set
  int (*expand)(Module&, const int* ids);                        // records its Lower, and returns the result's record
  int (*emit)(Graph&, const TensorType& result, OperandValues);  // adds its primitive or Kernel
  Role role;
  const AttributeValue* attributes;
  int attribute_count;
  void (*packed)(const PackedCall&);  // runs a `packed` record
};

enum class RecordKind : std::uint8_t {
  input,         // a run-time tensor: buffer `bits`
  size_input,    // a run-time integer of dimension `type.dims[0]`
  literal,       // a scalar with these `bits`
  table,         // a tensor at byte `bits` of the table
  size_literal,  // the integer `bits`
  dimension,     // the constant or symbolic dimension `type.dims[0]`
  extent,        // axis `bits` of the operand
  arithmetic,    // two sizes and the operator `bits`
  range,         // start, stop and step, each -1 if absent
  number,        // a size or a scalar, converted to `type.dtype`
  call,
  output,     // result `bits` of the operand, which is an `invoke`, a `packed`, a `branch`, a `loop` or a `scan`
  invoke,     // the `close` of a function, and its arguments
  function,   // starts a function, which uses nothing from outside but other functions; `bits` is its `close`
  parameter,  // number `bits` of the function or region that has just started
  close,      // ends the function or region that starts at record `bits`; the operands are its results
  as_size,    // an int64 scalar, as a size
  region,     // starts an arm or the body of a loop; `bits` is its `close`
  packed,     // a C++ function; unless `bits` is 0 it is callee `bits - 1` of `origin`, and is never merged
  branch,     // a condition, and the `close` of each arm
  loop,       // the `close` of the test and of the step, and the first state
  scan,       // the `close` of the step, `bits` values of the first state, and the sequences
};

struct Record {
  RecordKind kind;
  StaticType type;
  index_t bits;
  int first_operand, count;
  const Descriptor* op;
  void (*origin)(Module&);  // traces the module in which a packed call was written
};

/// A run-time input. Its facts are the extents that are not constants and then, if it is strided, all strides.
struct Leaf {
  int record;
  int buffer;  // -1 for an integer
  int first_fact, fact_count;
  bool strided;
  int value_bytes;  // of a number held by value, else 0
  bool bound;       // it is fixed by `bind`
};

/// A subtree of a nested expression.
struct Occurrence {
  const void* type;
  int record;  // -1 if it has several results
  int parent, first_leaf, leaf_count;
};

struct Module {
  List<Record> records;
  List<int> operands;
  List<Leaf> leaves;
  List<Occurrence> occurrences;
  List<unsigned char> table;
  int buffer_count = 0, fact_count = 0;
  int open_occurrence = -1;
  bool inlines = false;  // a call to a `fn` records its body instead of an `invoke`
  bool binds = false;    // the inputs that are added now are bound

  struct Function {
    const void* key;
    int close;
  };
  List<Function> functions;
  struct Binding {
    const void* key;
    int record;
  };
  List<Binding> bindings;  // of the `let`s outside any `fn`

  // A pointer to a function cannot lose its type in constant evaluation, so `origin` is run again at run time.
  void (*origin)(Module&) = nullptr;
  List<void (*)()> callees;

  constexpr int operand(int id, int position) const {
    return operands.items[records.items[id].first_operand + position];
  }

  constexpr int add(RecordKind kind, StaticType type, index_t bits = 0, const int* ids = nullptr, int count = 0,
                    const Descriptor* op = nullptr) {
    const int first = operands.size;
    for (int i = 0; i < count; ++i) operands.push(ids[i]);
    return records.push({kind, type, bits, first, count, op, nullptr});
  }

  constexpr int open(RecordKind kind) { return add(kind, no_type, -1); }
  constexpr int close(int start, const int* results, int count) {
    records[start].bits = records.size;
    return add(RecordKind::close, no_type, start, results, count);
  }

  /// Appends the Lower of call `id`, and returns the record of its result.
  constexpr int expand(int id) {
    const bool before = inlines;
    inlines = true;
    const int result = records[id].op->expand(*this, operands.items + records[id].first_operand);
    inlines = before;
    return result;
  }

  constexpr int add_input(StaticType type, bool strided, int value_bytes = 0) {
    int facts = strided ? type.rank : 0;
    for (int axis = 0; axis < type.rank; ++axis) facts += type.dims[axis].is_constant() ? 0 : 1;
    leaves.push({records.size, buffer_count, fact_count, facts, strided, value_bytes, binds});
    fact_count += facts;
    return add(RecordKind::input, type, buffer_count++);
  }

  constexpr int add_size_input(StaticType type) {
    leaves.push({records.size, -1, fact_count++, 1, false, 0, binds});
    return add(RecordKind::size_input, type);
  }
};

/// Names one record of the module being traced.
struct Handle {
  Module* unit = nullptr;
  int id = -1;
};

}  // namespace detail

/// A run-time extent or integer inside a `fn` or a `Lower`.
template <Dim D>
struct SizeVar : detail::Handle {
  static constexpr Dim dim = D;
};

/// A floating C++ number inside a `fn` or a `Lower`. Like the number, it takes the type of the tensor it meets.
template <Element T>
struct NumberVar : detail::Handle {
  using number_type = T;
};

/// A tensor inside a `fn` or a `Lower`. Its type does not grow with the program, and using it twice shares it.
template <Element T, Dim... D>
struct Var : detail::Handle, Shaped<T, D...> {
  template <detail::AxisOf<sizeof...(D)> Axis>
  constexpr auto dim(Axis) const {
    return detail::typed_dim<Shaped<T, D...>, Axis, SizeVar>([&](int at) {
      return Handle{
          unit, unit->add(detail::RecordKind::extent, {DType::int64, detail::size_rank, this->dims + at}, at, &id, 1)};
    });
  }
};

}  // namespace weft
#endif  // WEFT_IR_MODULE_HPP

#ifndef WEFT_TENSOR_TENSOR_HPP
#define WEFT_TENSOR_TENSOR_HPP
// The tensor that owns its elements.

#include <cstring>
#include <initializer_list>
#include <memory>
#include <utility>

#ifndef WEFT_TENSOR_ELEMENTS_HPP
#define WEFT_TENSOR_ELEMENTS_HPP
// Access to the extents and elements of anything that lies in memory.

#include <array>
#include <cstddef>
#include <utility>

#ifndef WEFT_TENSOR_STORAGE_HPP
#define WEFT_TENSOR_STORAGE_HPP
// The heap block that a Tensor shares with the expressions that read it. Its layout depends on no compiler flag.

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>


namespace weft::detail {

inline constexpr index_t alignment = 64;

struct FreeAligned {
  void operator()(std::byte* memory) const { ::operator delete(memory, std::align_val_t{alignment}); }
};
using Memory = std::unique_ptr<std::byte, FreeAligned>;

inline Memory allocate(index_t bytes) {
  return Memory(static_cast<std::byte*>(::operator new(static_cast<std::size_t>(bytes), std::align_val_t{alignment})));
}

[[noreturn]] WEFT_COLD inline void fail_extents(const char* cause, const index_t* extents, int rank) {
  fail<ValueError>((Message() << cause).shape(extents, rank).chars);
}

/// The bytes that a dense tensor of these extents takes. Refuses negative extents and sizes that overflow.
WEFT_INLINE index_t checked_bytes(const index_t* extents, int rank, index_t element_bytes) {
  index_t bytes = element_bytes;
  bool empty = false;
  for (int axis = 0; axis < rank; ++axis) {
    if (extents[axis] < 0) fail_extents("an extent is negative: ", extents, rank);
    empty = empty || extents[axis] == 0;
    if (extents[axis] != 0 && __builtin_mul_overflow(bytes, extents[axis], &bytes)) {
      fail_extents("the number of elements overflows: ", extents, rank);
    }
  }
  return empty ? 0 : bytes;
}

struct Storage {
  Memory memory;
  index_t capacity = 0;
  index_t extents[max_rank] = {};

  /// Takes new extents and leaves the elements unspecified. If it throws, nothing has changed.
  WEFT_NOINLINE void resize(const index_t* wanted, int rank, index_t element_bytes) {
    const index_t bytes = checked_bytes(wanted, rank, element_bytes);
    if (bytes > capacity) {
      memory = allocate(bytes);
      capacity = bytes;
    }
    for (int axis = 0; axis < rank; ++axis) extents[axis] = wanted[axis];
  }
};

}  // namespace weft::detail
#endif  // WEFT_TENSOR_STORAGE_HPP


namespace weft::detail {

template <int Rank>
using Extents = std::array<index_t, static_cast<std::size_t>(Rank)>;

[[noreturn]] WEFT_COLD inline void fail_index(const char* what, index_t index, index_t extent) {
  fail<IndexError>((Message() << what << ' ' << index << " is out of range for an extent of " << extent).chars);
}

/// Counts a negative index from the end, and refuses one outside the extent.
WEFT_INLINE index_t checked_index(const char* what, index_t index, index_t extent) {
  if (index < -extent || index >= extent) fail_index(what, index, extent);
  return index < 0 ? index + extent : index;
}

/// The first axis of `type` with the same symbolic dimension as `axis`.
constexpr std::size_t first_like(const StaticType& type, std::size_t axis) {
  std::size_t first = 0;
  while (first < axis && (type.dims[axis].is_dyn() || type.dims[first] != type.dims[axis])) ++first;
  return first;
}

/// Whether extents agree with the constants of `type`, and axes of one dimension with each other.
inline bool extents_fit(const StaticType& type, const index_t* extents) {
  bool fits = true;
  for (std::size_t axis = 0; axis != static_cast<std::size_t>(type.rank); ++axis) {
    const Dim& dim = type.dims[axis];
    fits = fits && extents[axis] == (dim.is_constant() ? dim.constant : extents[first_like(type, axis)]);
  }
  return fits;
}

template <int Rank>
[[noreturn]] WEFT_COLD void refuse_misfit(const StaticType& type, Extents<Rank> extents) {
  checked_bytes(extents.data(), Rank, size_of(type.dtype));
  fail<ShapeError>((Message() << "extents do not fit the type: " << type << " and ").shape(extents.data(), Rank).chars);
}

/// Refuses extents that are negative or overflow, that differ from `Type`'s constants, or that give one dimension two
/// values. It takes a few comparisons, since views are made in inner loops.
template <class Type, std::size_t... Axis>
WEFT_INLINE void require_fit(const Extents<Type::rank>& extents, std::index_sequence<Axis...>) {
  [[maybe_unused]] constexpr std::uint64_t most = INT64_MAX / size_of(Type::static_type.dtype);
  [[maybe_unused]] std::uint64_t count = 1;
  const bool fits =
      ((!__builtin_mul_overflow(
            count, static_cast<std::uint64_t>(Type::rank > 1 && extents[Axis] == 0 ? 1 : extents[Axis]), &count) &&
        count <= most &&
        extents[Axis] == (dim_at<Type, Axis>.is_constant() ? dim_at<Type, Axis>.constant
                                                           : std::get<first_like(Type::static_type, Axis)>(extents))) &&
       ...);
  if (!fits) refuse_misfit<Type::rank>(Type::static_type, {extents[Axis]...});
}
template <class Type>
WEFT_INLINE void require_fit(const Extents<Type::rank>& extents) {
  require_fit<Type>(extents, std::make_index_sequence<Type::rank>{});
}

/// `Self` provides `data()` and `stored_extent(axis)`, and `stride(axis)` if it is not row-major.
template <class Self, class T, Dim... D>
class Elements : public Shaped<std::remove_const_t<T>, D...> {
  using Type = Shaped<std::remove_const_t<T>, D...>;

 public:
  /// The extent of an axis; negative axes count from the end.
  WEFT_INLINE index_t extent(index_t axis) const {
    const index_t at = checked_index("axis", axis, Type::rank);
    return Type::dims[at].is_constant() ? Type::dims[at].constant : self().stored_extent(static_cast<int>(at));
  }
  WEFT_INLINE Extents<Type::rank> shape() const {
    [[maybe_unused]] int axis = 0;
    return {(++axis, D.is_constant() ? D.constant : self().stored_extent(axis - 1))...};
  }
  /// The number of elements.
  WEFT_INLINE index_t size() const { return elements_from(0); }
  /// The distance in elements between neighbours along an axis.
  WEFT_INLINE index_t stride(index_t axis) const { return elements_from(checked_index("axis", axis, Type::rank) + 1); }
  /// The typed dimension of an axis, for use in other shapes: `zeros<float>(x.dim(0_c), 4_c)`.
  template <AxisOf<Type::rank> Axis>
  auto dim(Axis) const {
    return typed_dim<Type, Axis, Extent>([&](int axis) { return extent(axis); });
  }

  /// One element. Negative indices count from the end; one out of range is an `IndexError`.
  template <std::convertible_to<index_t>... Index>
    requires(sizeof...(Index) == sizeof...(D) && (ExtentLike<Index> && ...))
  WEFT_INLINE decltype(auto) operator()(Index... index) const {
    return self().data()[offset_of(static_cast<index_t>(index)...)];
  }
  template <std::convertible_to<index_t>... Index>
    requires(sizeof...(Index) == sizeof...(D) && (ExtentLike<Index> && ...))
  WEFT_INLINE decltype(auto) operator()(Index... index) {
    return static_cast<Self&>(*this).data()[offset_of(static_cast<index_t>(index)...)];
  }
  /// The only element; a `ShapeError` if there is not exactly one.
  std::remove_const_t<T> item() const {
    if (size() != 1)
      fail<ShapeError>((Message() << "item: needs one element: ").shape(shape().data(), Type::rank).chars);
    return *self().data();
  }

 protected:
  /// All extents, given one for each dimension that is not a constant.
  template <class... Given>
  WEFT_INLINE static Extents<Type::rank> complete(Given... given) {
    [[maybe_unused]] const index_t values[] = {static_cast<index_t>(given)..., 0};
    [[maybe_unused]] int next = 0;
    const Extents<Type::rank> extents{(D.is_constant() ? D.constant : values[next++])...};
    require_fit<Type>(extents);
    return extents;
  }

 private:
  WEFT_INLINE const Self& self() const { return static_cast<const Self&>(*this); }
  WEFT_INLINE index_t elements_from(index_t first) const {
    index_t count = 1;
    for (index_t axis = first; axis < Type::rank; ++axis) count *= extent(axis);
    return count;
  }
  template <class... Index>
  WEFT_INLINE index_t offset_of(Index... index) const {
    index_t offset = 0;
    [[maybe_unused]] index_t axis = 0;
    ((offset += checked_index("index", index, extent(axis)) * self().stride(axis), ++axis), ...);
    return offset;
  }
};

/// One extent for each dimension of `Type` that is not a constant.
template <class Type, class... Given>
concept ExtentsFor = sizeof...(Given) == Type::runtime_rank && ((ExtentLike<Given> && HasValue<Given>) && ...);

}  // namespace weft::detail
#endif  // WEFT_TENSOR_ELEMENTS_HPP


namespace weft {
namespace detail {

template <class T, int Depth>
struct NestedListOf {
  using type = std::initializer_list<typename NestedListOf<T, Depth - 1>::type>;
};
template <class T>
struct NestedListOf<T, 0> {
  using type = T;
};
template <class T, int Depth>
using NestedList = typename NestedListOf<T, Depth>::type;

/// Selects the constructor that leaves the elements unspecified.
struct Uninitialized {};

/// The evaluator's way to a Tensor's storage.
struct TensorAccess {
  template <class Owner>
  WEFT_INLINE static const std::shared_ptr<Storage>& shared(const Owner& tensor) {
    if (!tensor.storage_) fail<ValueError>("this tensor has been moved from");
    return tensor.storage_;
  }
  /// Unless it is `Fresh`, that is, under construction, a tensor must stay usable if the assignment then fails.
  template <bool Fresh, class Owner>
  WEFT_INLINE static Storage& writable(Owner& tensor) {
    if (!tensor.storage_) [[unlikely]]
      Fresh ? tensor.revive() : tensor.start_over();
    return *tensor.storage_;
  }
};

}  // namespace detail

/// A row-major tensor on the heap that copies deeply.
///
///     Tensor<float, 2, 3> a{{1, 2, 3}, {4, 5, 6}};  // braces give elements
///     Tensor<float, N, 784> x(32);                  // parentheses give the run-time extents
///     Tensor y = relu(x);                           // the type is deduced
template <Element T, Dim... D>
class Tensor : public detail::Elements<Tensor<T, D...>, T, D...> {
  static_assert(!std::is_const_v<T>, "write `const Tensor<T, ...>`, or borrow with `View<const T, ...>`");
  using Base = detail::Elements<Tensor, T, D...>;
  using Type = Shaped<T, D...>;

 public:
  /// Zeros, with every run-time extent 0.
  Tensor() : Tensor(detail::Uninitialized{}, Base::complete((static_cast<void>(D), 0)...)) { clear(); }

  /// Zeros, given one extent for each dimension that is not a constant.
  template <class... Given>
    requires(sizeof...(Given) > 0 && detail::ExtentsFor<Type, Given...>)
  explicit Tensor(Given... extents) : Tensor(detail::Uninitialized{}, Base::complete(extents...)) {
    clear();
  }

  /// These elements, nested to the rank.
  Tensor(detail::NestedList<compute_type<T>, Type::rank> elements)  // NOLINT(google-explicit-constructor)
      : Tensor(detail::Uninitialized{}, extents_of(elements)) {
    detail::require_fit<Type>(extents_of(elements));
    T* next = data();
    copy_nested(elements, 0, next);
  }
  template <Number Flat>
    requires(Type::rank > 1)
  Tensor(std::initializer_list<Flat>) = delete;  // Braces must nest to the rank; extents go in parentheses.

  /// Without storage, like one that has been moved from.
  explicit Tensor(detail::Uninitialized) {}
  Tensor(detail::Uninitialized, const detail::Extents<Type::rank>& extents) {
    revive();
    storage_->resize(extents.data(), Type::rank, sizeof(T));
  }

  // Members that evaluate are always inlined, so that each file runs the kernels built with its own flags.
  template <detail::Fits<Type> Value>
  [[gnu::always_inline]] Tensor(const Value& value) {  // NOLINT(google-explicit-constructor)
    initialize(*this, value);
  }
  template <detail::Misfits<Type> Value, class Why = detail::Reason<detail::AssignmentOf<Type, Value>>>
  Tensor(const Value&) = delete;

  Tensor(const Tensor& other) { *this = other; }
  Tensor(Tensor&&) noexcept = default;
  ~Tensor() = default;

  Tensor& operator=(const Tensor& other) {
    if (this == &other) return *this;
    const detail::Storage& source = *detail::TensorAccess::shared(other);
    detail::TensorAccess::writable<true>(*this).resize(source.extents, Type::rank, sizeof(T));
    if (this->size() > 0) std::memcpy(static_cast<void*>(data()), other.data(), bytes());
    return *this;
  }
  /// An expression that reads this tensor sees the new elements.
  Tensor& operator=(Tensor&& other) noexcept {
    if (storage_.use_count() > 1 && other.storage_) {
      std::swap(*storage_, *other.storage_);
    } else {
      storage_.swap(other.storage_);
    }
    return *this;
  }
  /// Exchanges elements and extents without copying. An expression that reads `a` goes on reading `a`.
  friend void swap(Tensor& a, Tensor& b) noexcept {
    if (a.storage_ && b.storage_) {
      std::swap(*a.storage_, *b.storage_);
    } else {
      a.storage_.swap(b.storage_);
    }
  }
  /// Evaluates `value`, and takes its run-time extents. The capacity never shrinks.
  template <detail::Fits<Type> Value>
  [[gnu::always_inline]] Tensor& operator=(const Value& value) {
    assign(*this, value);
    return *this;
  }
  template <detail::Misfits<Type> Value, class Why = detail::Reason<detail::AssignmentOf<Type, Value>>>
  auto operator=(const Value&) WEFT_REFUSED;
  /// Sets every element.
  template <detail::NumberFor<T> Value>
  [[gnu::always_inline]] Tensor& operator=(Value value) {
    assign(*this, value);
    return *this;
  }

  /// After a move, a tensor with a run-time dimension is empty, and reading any other is a `ValueError`.
  WEFT_INLINE const T* data() const {
    if (Type::runtime_rank > 0 && !storage_) return nullptr;
    return reinterpret_cast<const T*>(detail::TensorAccess::shared(*this)->memory.get());
  }
  WEFT_INLINE T* data() { return const_cast<T*>(std::as_const(*this).data()); }

 private:
  friend Base;
  friend detail::TensorAccess;

  WEFT_INLINE index_t stored_extent(int axis) const { return storage_ ? storage_->extents[axis] : 0; }
  WEFT_COLD void start_over() { storage_ = Tensor().storage_; }
  void revive() { storage_ = std::make_shared<detail::Storage>(); }
  std::size_t bytes() const { return static_cast<std::size_t>(this->size()) * sizeof(T); }
  void clear() {
    if (this->size() > 0) std::memset(static_cast<void*>(data()), 0, bytes());
  }

  template <class List>
  static detail::Extents<Type::rank> extents_of(const List& list, std::size_t axis = 0) {
    if constexpr (Number<List>) {
      return Base::complete((static_cast<void>(D), 0)...);
    } else {
      auto extents = list.size() == 0 ? extents_of(0) : extents_of(*list.begin(), axis + 1);
      extents[axis] = static_cast<index_t>(list.size());
      return extents;
    }
  }
  template <class List>
  void copy_nested(const List& list, int axis, T*& next) {
    if constexpr (Number<List>) {
      *next++ = static_cast<T>(list);
    } else {
      if (const auto length = static_cast<index_t>(list.size()); length != this->extent(axis)) {
        detail::fail<ShapeError>(
            (detail::Message() << "rows differ in length: " << this->extent(axis) << " and " << length).chars);
      }
      for (const auto& inner : list) copy_nested(inner, axis + 1, next);
    }
  }

  std::shared_ptr<detail::Storage> storage_;
};

template <Element T, Dim... D>
Tensor(const Shaped<T, D...>&) -> Tensor<T, D...>;

}  // namespace weft

// The general `std::swap` would carry stored expressions along with the elements.
namespace std {  // NOLINT(cert-dcl58-cpp)
template <class T, weft::Dim... D>
void swap(weft::Tensor<T, D...>& a, weft::Tensor<T, D...>& b) noexcept {
  swap(a, b);  // the friend, which is the better match
}
}  // namespace std
#endif  // WEFT_TENSOR_TENSOR_HPP


namespace weft::detail {

/// Shares a Tensor's storage, so an expression cannot outlive what it reads. T is const if the Tensor was.
template <class T, Dim... D>
struct Shared : Shaped<std::remove_const_t<T>, D...> {
  static constexpr bool strided = false;
  std::shared_ptr<Storage> storage;

  WEFT_INLINE T* data() const { return reinterpret_cast<T*>(storage->memory.get()); }
  WEFT_INLINE Extents<sizeof...(D)> shape() const {
    [[maybe_unused]] int axis = 0;
    return {(++axis, D.is_constant() ? D.constant : storage->extents[axis - 1])...};
  }
};

/// A rank-0 operand of type T, made from a C++ number, a size or a `NumberVar`.
template <class T, class Source>
struct Scalar : Shaped<T> {
  boost::hana::basic_tuple<Source> parts;
};

/// A C++ number held as the element it stands for. An `index_t` on its own is a size.
template <class T>
struct Held {
  T value;
};

/// A tensor written in the source.
template <class T, Dim... D>
struct Table : Shaped<T, D...> {
  static constexpr bool strided = false;
  std::array<T, static_cast<std::size_t>((index_t{1} * ... * D.constant))> elements;

  constexpr const T* data() const { return elements.data(); }
  constexpr Extents<sizeof...(D)> shape() const { return {D.constant...}; }
};

/// An argument that `bind` fixed, and that outlives this.
template <class Kept>
struct Bound {
  const Kept* kept;
};

/// A leaf that lies in memory: Shared, Table or a view.
template <class T>
concept Stored = requires { T::strided; };

}  // namespace weft::detail
#endif  // WEFT_IR_LEAVES_HPP

#ifndef WEFT_IR_RECORD_HPP
#define WEFT_IR_RECORD_HPP
// Records one call on traced arguments, with a descriptor through which passes get back to its typed rules.

#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/unpack.hpp>
#include <utility>

#ifndef WEFT_IR_TYPING_HPP
#define WEFT_IR_TYPING_HPP
// Types a call: runs the op's relation on the operands' static types, and words the failure if there is one.

#include <tuple>
#include <utility>

#ifndef WEFT_IR_ATTRIBUTES_HPP
#define WEFT_IR_ATTRIBUTES_HPP
// Keyword arguments of ops.

#include <boost/hana/basic_tuple.hpp>
#include <concepts>
#include <type_traits>


namespace weft {

/// Names an attribute: `struct Groups : AttributeKey<"groups"> {};`.
template <detail::Text Name>
struct AttributeKey {
  static constexpr const char* name = Name.chars;
};

/// An attribute known at compile time: a flag, an integer or a list of them.
///
///     template <index_t Count> constexpr Attribute<Groups, Count> groups;
template <class Key, index_t... Values>
struct Attribute {
  using key = Key;
  static constexpr int size = sizeof...(Values);
  static constexpr index_t values[sizeof...(Values) + 1] = {Values..., 0};
  static constexpr index_t value = values[0];
};

/// An attribute that holds a run-time number. In `Lower`, its `value()` is an operand for other ops, and in a
/// `Kernel` it is the number. `Value` is `double` or `index_t`.
///
///     constexpr auto alpha(double value) { return number_attribute<Alpha>(value); }
template <class Key, class Value>
struct NumberAttribute {
  using key = Key;
  boost::hana::basic_tuple<Value> parts;

  constexpr Value value() const { return boost::hana::at_c<0>(parts); }
};

template <class Key, class Value>
constexpr auto number_attribute(Value value) {
  return NumberAttribute<Key, Value>{boost::hana::make_basic_tuple(value)};
}

template <class... Members>
struct Attrs;

namespace detail {

template <class T>
inline constexpr bool is_attrs = false;
template <class... Members>
inline constexpr bool is_attrs<Attrs<Members...>> = true;

template <class T>
concept Keyed = requires { typename T::key; };
template <class T>
concept AttributeLike = Keyed<T> || is_attrs<T>;

template <class Key, class Member>
inline constexpr bool holds_key = false;
template <class Key, Keyed Member>
inline constexpr bool holds_key<Key, Member> = std::same_as<Key, typename Member::key>;
template <class Key, class... Members>
inline constexpr bool holds_key<Key, Attrs<Members...>> = (holds_key<Key, Members> || ...);

}  // namespace detail

/// The attributes of one call. Passed on to another op, it acts as all of them; that op ignores those it does not
/// know, and an attribute written before it takes precedence.
template <class... Members>
struct Attrs {
  boost::hana::basic_tuple<Members...> parts;

  /// Whether an attribute of this kind was given: `attrs.has(keepdims)`, `attrs.has(axis<0>)`.
  template <detail::Keyed Like>
  static constexpr bool has(Like) {
    return detail::holds_key<typename Like::key, Attrs>;
  }

  /// The attribute of the same kind as `fallback`, or else `fallback`: `attrs.get(axis<-1>).value`.
  template <detail::Keyed Fallback>
  constexpr auto get(Fallback fallback) const {
    constexpr std::size_t position = [] {
      const bool matches[] = {detail::holds_key<typename Fallback::key, Members>..., true};
      std::size_t at = 0;
      while (!matches[at]) ++at;
      return at;
    }();
    if constexpr (position == sizeof...(Members)) {
      return fallback;
    } else if constexpr (detail::is_attrs<std::remove_cvref_t<decltype(boost::hana::at_c<position>(parts))>>) {
      return boost::hana::at_c<position>(parts).get(fallback);
    } else {
      return boost::hana::at_c<position>(parts);
    }
  }
};

namespace attr {
struct None : AttributeKey<""> {};  // lists no attribute, for an op that takes none
struct Axis : AttributeKey<"axis"> {};
struct KeepDims : AttributeKey<"keepdims"> {};
struct OutType : AttributeKey<"out_type"> {};
}  // namespace attr

/// One axis, or several. Negative ones count from the end.
template <index_t Axis>
inline constexpr Attribute<attr::Axis, Axis> axis{};
template <index_t... Axes>
inline constexpr Attribute<attr::Axis, Axes...> axes{};

/// Keeps reduced axes, with extent 1.
inline constexpr Attribute<attr::KeepDims> keepdims{};

/// The element type of the result.
template <Element T>
inline constexpr Attribute<attr::OutType, static_cast<index_t>(dtype_of<T>)> out_type{};

/// The `out_type` among `attrs`, or else `fallback`.
template <class... Members>
constexpr DType out_dtype(const Attrs<Members...>& attrs, DType fallback) {
  return attrs.has(out_type<float>) ? static_cast<DType>(attrs.get(out_type<float>).value) : fallback;
}

/// The one axis that `given` names among `rank` axes, counted from the front.
template <index_t... Axes>
constexpr int one_axis(const TensorType& operand, Attribute<attr::Axis, Axes...> given, int rank) {
  require<"takes exactly one axis">(operand, given.size == 1);
  return operand.leading(rank).axis(given.value) % max_rank;
}
template <index_t... Axes>
constexpr int one_axis(const TensorType& operand, Attribute<attr::Axis, Axes...> given) {
  return one_axis(operand, given, operand.rank);
}

/// One bit for each axis that `attrs` names among `rank` axes; all of them if it names none.
template <class... Members>
constexpr unsigned axis_set(const TensorType& operand, const Attrs<Members...>& attrs, int rank) {
  if (!attrs.has(axes<>)) return (1U << rank) - 1;
  const auto given = attrs.get(axes<>);
  unsigned set = 0;
  for (int i = 0; i < given.size; ++i) {
    const unsigned bit = 1U << operand.leading(rank).axis(given.values[i]);
    require<"an axis is repeated">(operand, (set & bit) == 0);
    set |= bit;
  }
  return set;
}
template <class... Members>
constexpr unsigned axis_set(const TensorType& operand, const Attrs<Members...>& attrs) {
  return axis_set(operand, attrs, operand.rank);
}

constexpr bool in_set(unsigned set, int axis) { return (set >> axis & 1U) != 0; }

}  // namespace weft
#endif  // WEFT_IR_ATTRIBUTES_HPP

#ifndef WEFT_IR_OP_HPP
#define WEFT_IR_OP_HPP
// The extension points through which every op, built-in or not, is defined.

#include <concepts>


namespace weft {

/// The base of an op's tag type: `struct Scale : Op<"demo.scale"> {};`.
/// `Keys` lists the attributes that it takes; without a list it takes any. A tag may hide the members below.
template <detail::Text Name, class... Keys>
struct Op {
  static constexpr const char* name = Name.chars;

  template <class Key>
  static constexpr bool takes = sizeof...(Keys) == 0 || (std::same_as<Key, Keys> || ...);
  template <template <class...> class List>
  using keys = List<Keys...>;

  /// Integers from this operand on are sizes, not elements.
  static constexpr int first_size = 1 << 30;
  /// A C++ number takes the element type of the first tensor. This operand, a condition or indices, stays out of that.
  static constexpr int own_type = -1;
  /// The result shows elements of the first operand, each at most once, and so can be assigned to.
  static constexpr bool writable = false;
  /// The op's `Kernel` only validates its operands, and may throw. It runs before the destination is touched.
  static constexpr bool validates = false;
};

template <class T>
concept OpTag = requires {
  { T::name } -> std::convertible_to<const char*>;
  T::first_size;
};

/// Types an op: `static constexpr auto infer(attrs, operands...)` takes a `TensorType` for each tensor and a `Size`
/// for each size, states its constraints with `require`, and returns the result's `TensorType`.
template <class Tag>
struct Rel;

/// Gives an op its meaning in other ops: `static constexpr auto apply(attrs, operands...)`.
template <class Tag>
struct Lower;

/// A hand-written kernel for a target key, which wins over `Lower`: `static void run(attrs, result, operands...)`
/// takes a row-major `View` for the result and for each tensor, and an `index_t` for each size.
template <class Tag, detail::Text Key>
struct Kernel;

/// Marks an op as one of the few that the scheduler knows: `emit(graph, result, attrs, operands...)` adds its node.
template <class Tag>
struct Primitive;

}  // namespace weft
#endif  // WEFT_IR_OP_HPP

#ifndef WEFT_IR_RANGE_HPP
#define WEFT_IR_RANGE_HPP
// Python's slices.

#include <boost/hana/basic_tuple.hpp>


namespace weft {

/// An omitted bound of a `range`.
struct None {};
inline constexpr None none{};

template <class Start, class Stop, class Step>
struct Range {
  boost::hana::basic_tuple<Start, Stop, Step> parts;
};

namespace detail {
template <class T>
concept RangeBound = ExtentLike<T> || std::same_as<T, None>;

template <class T>
using Widened = std::conditional_t<PlainInteger<T>, index_t, T>;
}  // namespace detail

/// `start:stop:step`. Negative bounds count from the end, and bounds past the ends are clamped.
template <detail::RangeBound Start, detail::RangeBound Stop, detail::RangeBound Step = None>
constexpr auto range(Start start, Stop stop, Step step = {}) {
  using detail::Widened;
  return Range<Widened<Start>, Widened<Stop>, Widened<Step>>{boost::hana::make_basic_tuple(
      static_cast<Widened<Start>>(start), static_cast<Widened<Stop>>(stop), static_cast<Widened<Step>>(step))};
}

/// `:stop`, and with no argument the whole axis.
template <detail::RangeBound Stop = None>
constexpr auto range(Stop stop = {}) {
  return range(none, stop);
}

}  // namespace weft
#endif  // WEFT_IR_RANGE_HPP


namespace weft::detail {

template <class T>
concept Defined = requires { sizeof(T); };

/// A range inside a `fn`; its parts are `None` or sizes.
template <class Start, class Stop, class Step>
struct RangeVar : Handle {};

/// An argument that no op takes.
struct Unusable {};

template <class Part>
inline constexpr Dim part_dim = dim_of<Part>;
template <>
inline constexpr Dim part_dim<None> = 1;

/// How a relation sees each kind of traced operand. A range keeps which parts it has in place of an element type.
template <class Operand>
struct Seen {
  using as = Unusable;
  static constexpr StaticType type{DType::int64, 0, nullptr};
};
template <TensorLike Operand>
struct Seen<Operand> {
  using as = TensorType;
  static constexpr StaticType type = Operand::static_type;
};
template <TypedExtent Operand>
struct Seen<Operand> {
  using as = Size;
  static constexpr StaticType type{DType::int64, size_rank, &Operand::dim};
};
template <class Start, class Stop, class Step>
struct Seen<RangeVar<Start, Stop, Step>> {
  using as = SizeRange;
  static constexpr Dim dims[3] = {part_dim<Start>, part_dim<Stop>, part_dim<Step>};
  static constexpr StaticType type{
      static_cast<DType>((std::same_as<Start, None> ? 0 : 1) + (std::same_as<Stop, None> ? 0 : 2)), range_rank, dims};
};

/// The type of the record that a handle names.
template <class Named>
constexpr StaticType record_type() {
  if constexpr (requires { typename Named::number_type; }) {
    return Shaped<typename Named::number_type>::static_type;
  } else {
    return Seen<Named>::type;
  }
}

template <class As>
constexpr As view_as(const TensorType& value) {
  if constexpr (std::same_as<As, Size>) {
    return {value.table, value.extents[0]};
  } else if constexpr (std::same_as<As, SizeRange>) {
    const auto parts = static_cast<int>(value.dtype);
    return {{value.table, value.extents[0]},
            {value.table, value.extents[1]},
            {value.table, value.extents[2]},
            (parts & 1) != 0,
            (parts & 2) != 0};
  } else {
    return value;
  }
}

/// An op's value-level hooks. They do not depend on shapes, so all calls of one form share them.
template <class Tag, class Attributes, class Positions, class... As>
struct Hooks;
template <class Tag, class Attributes, std::size_t... Position, class... As>
struct Hooks<Tag, Attributes, std::index_sequence<Position...>, As...> {
  static constexpr bool callable = requires { Rel<Tag>::infer(Attributes{}, As{}...); };

  static constexpr TensorType infer([[maybe_unused]] OperandValues operands) {
    return Rel<Tag>::infer(Attributes{}, view_as<As>(operands[Position])...);
  }
  static constexpr int emit(Graph& graph, const TensorType& result, [[maybe_unused]] OperandValues operands) {
    return Primitive<Tag>::emit(graph, result, Attributes{}, view_as<As>(operands[Position])...);
  }
};

/// Gives the checks from `first` on their op's name, and its operands' shapes to show; sizes are shown as one list.
constexpr void label_checks(Sizes& sizes, int first, const char* op, OperandValues operands, int count) {
  if (first == sizes.checks.size) return;
  const int start = sizes.shown.push(0);
  for (int i = 0, list = -1; i < count; ++i) {
    const TensorType& value = operands[i];
    if (value.rank == range_rank) continue;
    if (value.rank != size_rank || list < 0) {
      ++sizes.shown[start];
      list = sizes.shown.push(0);
    }
    sizes.shown[list] += extent_count(value.rank);
    for (int axis = 0; axis < extent_count(value.rank); ++axis) sizes.shown.push(value.extents[axis]);
    if (value.rank != size_rank) list = -1;
  }
  for (int i = first; i < sizes.checks.size; ++i) {
    if (sizes.checks[i].shown >= 0) continue;
    sizes.checks[i].op = op;
    sizes.checks[i].shown = start;
  }
}

/// Runs a relation, and adds what holds for every result.
constexpr TensorType run_relation(Sizes& sizes, TensorType (*infer)(OperandValues), OperandValues operands) {
  TensorType result = infer(operands);
  result.table = &sizes;
  for (int axis = 0; axis < result.rank; ++axis) {
    const Ref extent = result.extents[axis];
    if (sizes.is_natural(extent)) continue;
    sizes.require(sizes.make(SizeOp::less, -1, extent), Fault::value, "an extent is negative");
    if (!is_fixed(extent)) sizes.at(extent).natural = true;
  }
  return result;
}

struct Inferred {
  bool ok;
  DType dtype;
  int rank;
  Dim dims[max_rank];
};

/// Runs a relation on static types. If it fails, and `why` is given, says why there.
constexpr Inferred infer_statically(TensorType (*infer)(OperandValues), const StaticType* types, int count,
                                    const char* op, Message* why) {
  Sizes sizes;
  const List<TensorType> values(count, TensorType{DType::int64, 0, {}, &sizes, -1});
  const List<int> ids(count, 0);
  for (int i = 0; i < count; ++i) {
    ids[i] = i;
    values[i].dtype = types[i].dtype;
    values[i].rank = types[i].rank;
    for (int axis = 0; axis < extent_count(types[i].rank); ++axis) {
      const Dim& dim = types[i].dims[axis];
      values[i].extents[axis] = dim.is_dyn() ? sizes.fact(0, types[i].rank >= 0, 1) : sizes.of_dim(dim);
    }
  }
  const OperandValues operands{values.items, ids.items};
  const TensorType result = run_relation(sizes, infer, operands);
  int failed = 0;
  while (failed < sizes.checks.size && sizes.checks[failed].condition != 0) ++failed;
  Inferred inferred{failed == sizes.checks.size, result.dtype, result.rank, {0, 0, 0, 0, 0, 0, 0, 0}};
  for (int axis = 0; inferred.ok && axis < result.rank; ++axis) inferred.dims[axis] = sizes.dim(result.extents[axis]);
  if (inferred.ok || why == nullptr) return inferred;

  label_checks(sizes, 0, op, operands, count);
  const Check& check = sizes.checks[failed];
  if (check.fault != Fault::type) {
    write_failure(*why, check, &sizes.shown[check.shown], [&](Ref extent) { *why << sizes.dim(extent); });
    return inferred;
  }
  *why << op << ": " << check.cause << ": ";
  for (int i = 0; i < count && types[i].rank >= 0; ++i) *why << (i == 0 ? "" : " and ") << name_of(types[i].dtype);
  return inferred;
}

template <class Tag, class Member, class... All>
constexpr bool check_attribute(Message* why) {
  if constexpr (Keyed<Member>) {
    using Key = typename Member::key;
    const bool repeated = ((Keyed<All> && holds_key<Key, All> ? 1 : 0) + ...) > 1;
    if (Tag::template takes<Key> && !repeated) return true;
    if (why != nullptr)
      *why << Tag::name << (repeated ? ": repeated attribute: " : ": unknown attribute: ") << Key::name;
    return false;
  } else {
    if (!is_attrs<Member> && why != nullptr) *why << Tag::name << ": attributes must follow the operands";
    return is_attrs<Member>;
  }
}

template <class Member>
constexpr void write_attribute(Message&, const Member*) {}
template <class Key, index_t First, index_t... Rest>
constexpr void write_attribute(Message& out, const Attribute<Key, First, Rest...>*) {
  if (std::same_as<Key, attr::OutType>) return;
  out << " with " << Key::name << '<' << First;
  ((out << ", " << Rest), ...);
  out << '>';
}

template <class Signature, std::size_t Axis>
inline constexpr Dim result_dim = Signature::inferred.dims[Axis];

template <class Signature, class = std::make_index_sequence<static_cast<std::size_t>(Signature::inferred.rank)>>
struct ResultOf;
template <class Signature, std::size_t... Axis>
struct ResultOf<Signature, std::index_sequence<Axis...>> {
  using type = Shaped<element_for<Signature::inferred.dtype>, result_dim<Signature, Axis>...>;
};

/// An op with the traced types of its attributes and operands.
template <class Tag, class Attributes, class... Operands>
struct Signature;
template <class Tag, class... Members, class... Operands>
struct Signature<Tag, Attrs<Members...>, Operands...> {
  using hooks = Hooks<Tag, Attrs<Members...>, std::index_sequence_for<Operands...>, typename Seen<Operands>::as...>;

  static constexpr Inferred check(Message* why) {
    const auto refuse = [&](const char* cause) {
      if (why != nullptr) *why << Tag::name << ": " << cause;
      return Inferred{};
    };
    if constexpr (!Defined<Rel<Tag>>) {
      return refuse("this op has no Rel");
    } else if constexpr ((std::same_as<typename Seen<Operands>::as, Unusable> || ...)) {
      return refuse("an operand is not a tensor, a number or a size");
    } else if constexpr (!(check_attribute<Tag, Members, Members...>(nullptr) && ...)) {
      static_cast<void>((check_attribute<Tag, Members, Members...>(why) && ...));
      return {};
    } else if constexpr (!hooks::callable) {
      return refuse("wrong number or kind of operands");
    } else {
      const StaticType types[] = {Seen<Operands>::type..., {}};
      const Inferred result = infer_statically(hooks::infer, types, sizeof...(Operands), Tag::name, why);
      if (why != nullptr) (write_attribute(*why, static_cast<const Members*>(nullptr)), ...);
      return result;
    }
  }
  static constexpr Inferred inferred = check(nullptr);
};

/// Why a signature is not valid.
template <class Invalid>
struct Complaint {
  static constexpr bool ok = false;
  static constexpr Message message = [] {
    Message why;
    Invalid::check(&why);
    return why;
  }();
};

template <class Tag, class Arguments, class OperandPositions, class AttributePositions>
struct Split;
template <class Tag, class Arguments, std::size_t... Operand, std::size_t... Member>
struct Split<Tag, Arguments, std::index_sequence<Operand...>, std::index_sequence<Member...>> {
  using type = Signature<Tag, Attrs<std::tuple_element_t<sizeof...(Operand) + Member, Arguments>...>,
                         std::tuple_element_t<Operand, Arguments>...>;
};

template <class... Arguments>
inline constexpr std::size_t leading_operands = [] {
  const bool is_attribute[] = {AttributeLike<Arguments>..., true};
  std::size_t count = 0;
  while (!is_attribute[count]) ++count;
  return count;
}();

/// The signature of an op on traced arguments: operands, then attributes.
template <class Tag, class... Arguments>
using SignatureOf =
    typename Split<Tag, std::tuple<Arguments...>, std::make_index_sequence<leading_operands<Arguments...>>,
                   std::make_index_sequence<sizeof...(Arguments) - leading_operands<Arguments...>>>::type;

}  // namespace weft::detail
#endif  // WEFT_IR_TYPING_HPP

#ifndef WEFT_SUPPORT_FROZEN_HPP
#define WEFT_SUPPORT_FROZEN_HPP
// Lists as arrays, which can outlive the constant evaluation that filled them.

#include <array>
#include <cstddef>
#include <tuple>
#include <utility>


namespace weft::detail {

template <class T, int Count>
struct Trimmed {
  alignas(8) T items[static_cast<std::size_t>(Count) + 1];
};
template <int Count, class T>
constexpr Trimmed<T, Count> trimmed(const T* from) {
  Trimmed<T, Count> copy{};
  for (int i = 0; i < Count; ++i) copy.items[i] = from[i];
  return copy;
}

template <class... T>
constexpr auto sizes_of(std::tuple<List<T>&...> lists) {
  return std::apply([](const auto&... list) { return std::array{list.size...}; }, lists);
}

/// Copies of `lists`, whose sizes are `Sizes::value`.
template <class Sizes, class... T>
constexpr auto freeze(std::tuple<List<T>&...> lists) {
  return [&]<std::size_t... Which>(std::index_sequence<Which...>) {
    return std::tuple{trimmed<Sizes::value[Which]>(std::get<Which>(lists).items)...};
  }(std::index_sequence_for<T...>{});
}

template <class T, int Count>
constexpr void thaw(List<T>& list, const Trimmed<T, Count>& frozen) {
  list.size = 0;
  list.reserve(2 * Count);
  for (; list.size < Count; ++list.size) list.items[list.size] = frozen.items[list.size];
}
template <class... T, class... Frozen>
constexpr void thaw(std::tuple<List<T>&...> lists, const std::tuple<Frozen...>& frozen) {
  [&]<std::size_t... Which>(std::index_sequence<Which...>) {
    (thaw(std::get<Which>(lists), std::get<Which>(frozen)), ...);
  }(std::index_sequence_for<T...>{});
}

}  // namespace weft::detail
#endif  // WEFT_SUPPORT_FROZEN_HPP

#ifndef WEFT_SUPPORT_TREE_HPP
#define WEFT_SUPPORT_TREE_HPP
// Tuples, arrays and structs with `WEFT_FIELDS`, nested in any way, as trees. Whatever else they hold is a leaf.

#include <array>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>


namespace weft::detail {

template <class T>
inline constexpr bool is_tuple = false;
template <class... Members>
inline constexpr bool is_tuple<std::tuple<Members...>> = true;
template <class First, class Second>
inline constexpr bool is_tuple<std::pair<First, Second>> = true;

template <class T>
inline constexpr bool is_array = false;
template <class Item, std::size_t Count>
inline constexpr bool is_array<std::array<Item, Count>> = true;

template <class T>
concept Array = is_array<std::remove_cvref_t<T>>;
/// A user's struct, or its twin: a struct with the same field names and other types.
template <class T>
concept Struct = requires { std::remove_cvref_t<T>::weft_names(); };
template <class T>
concept Tree = is_tuple<std::remove_cvref_t<T>> || Array<T> || Struct<T>;

/// The user's struct, given it or a twin.
template <class T>
struct OriginOf {
  using type = T;
};
template <class T>
  requires requires { T::weft_origin(); }
struct OriginOf<T> : decltype(T::weft_origin()){};

/// The members of a tree's root, for `std::get`.
template <Tree Root>
WEFT_INLINE constexpr decltype(auto) members_of(Root& root) {
  if constexpr (Struct<Root>) {
    return root.weft_fields();
  } else {
    return (root);
  }
}
template <Tree Root>
using MembersOf = std::remove_cvref_t<decltype(members_of(std::declval<Root&>()))>;
template <Tree Root>
inline constexpr std::size_t member_count = std::tuple_size_v<MembersOf<Root>>;
template <Tree Root, std::size_t Which>
using MemberType = std::remove_cvref_t<std::tuple_element_t<Which, MembersOf<Root>>>;

/// A root like `Root` with other members. Construct it with braces, so that they are evaluated in order.
template <class Root, class... Members>
struct Regrown {
  using type = std::tuple<Members...>;
};
template <Array Root, class Item, class... Rest>
struct Regrown<Root, Item, Rest...> {
  using type = std::array<Item, 1 + sizeof...(Rest)>;
};
template <Struct Root, class... Members>
struct Regrown<Root, Members...> {
  using Origin = typename OriginOf<Root>::type;
  using type =
      typename decltype(Origin::weft_twin()(std::type_identity<Origin>{}, std::type_identity<Members>{}...))::type;
};

template <class Root, class Visit>
WEFT_INLINE constexpr void for_each_leaf(Root& root, Visit&& visit);

template <class Members, class Visit, std::size_t... Which>
WEFT_INLINE constexpr void for_each_member(Members&& members, Visit& visit, std::index_sequence<Which...>) {
  (for_each_leaf(std::get<Which>(members), visit), ...);
}

template <class Root, class Visit>
WEFT_INLINE constexpr void for_each_leaf(Root& root, Visit&& visit) {
  if constexpr (Array<Root>) {
    for (auto& item : root) for_each_leaf(item, visit);
  } else if constexpr (Tree<Root>) {
    for_each_member(members_of(root), visit, std::make_index_sequence<member_count<Root>>{});
  } else {
    visit(root);
  }
}

template <class Make, class Root, class... Others>
constexpr auto map_leaves(Make&& make, Root&& root, Others&&... others);

template <std::size_t Which, class Make, class... Roots>
constexpr auto map_member(Make& make, Roots&... roots) {
  return map_leaves(make, std::get<Which>(members_of(roots))...);
}
template <std::size_t... Which, class Make, class Root, class... Others>
constexpr auto map_members(std::index_sequence<Which...>, Make& make, Root& root, Others&... others) {
  if constexpr (Array<Root> && sizeof...(Which) > 0) {
    // One function for all items, however many there are.
    const auto item = [&](std::size_t at)
                          __attribute__((noinline)) { return map_leaves(make, root[at], others[at]...); };
    return std::array<decltype(item(0)), sizeof...(Which)>{item(Which)...};
  } else {
    using Result =
        typename Regrown<std::remove_cv_t<Root>, decltype(map_member<Which>(make, root, others...))...>::type;
    return Result{map_member<Which>(make, root, others...)...};
  }
}

/// A tree of the same form whose leaves are `make(leaf, the others' leaves...)`, called in order.
template <class Make, class Root, class... Others>
constexpr auto map_leaves(Make&& make, Root&& root, Others&&... others) {
  if constexpr (Tree<Root>) {
    return map_members(std::make_index_sequence<member_count<Root>>{}, make, root, others...);
  } else {
    return make(root, others...);
  }
}

template <class Root, class Make>
constexpr auto map_types(Make&& make);

template <class Root, class Make, std::size_t... Which>
constexpr auto map_member_types(Make& make, std::index_sequence<Which...>) {
  if constexpr (Array<Root> && sizeof...(Which) > 0) {
    using Item = typename Root::value_type;
    return std::array<decltype(map_types<Item>(make)), sizeof...(Which)>{
        (static_cast<void>(Which), map_types<Item>(make))...};
  } else {
    using Result = typename Regrown<Root, decltype(map_types<MemberType<Root, Which>>(make))...>::type;
    return Result{map_types<MemberType<Root, Which>>(make)...};
  }
}

/// The same from a tree's type alone: the leaves are `make(std::type_identity<Leaf>{})`.
template <class Root, class Make>
constexpr auto map_types(Make&& make) {
  if constexpr (Tree<Root>) {
    return map_member_types<Root>(make, std::make_index_sequence<member_count<Root>>{});
  } else {
    return make(std::type_identity<Root>{});
  }
}

template <class... Leaves>
struct Types {
  static constexpr int count = sizeof...(Leaves);
  template <class... More>
  Types<Leaves..., More...> operator+(Types<More...>) const;
};

/// The types of a tree's leaves, in order. Without `Repeats`, an array gives those of one item.
template <class Root, bool Repeats, class = void>
struct LeafTypesOf {
  using type = Types<Root>;
};
template <Tree Root, bool Repeats>
struct LeafTypesOf<Root, Repeats, void>
    : LeafTypesOf<
          Root, Repeats,
          std::make_index_sequence<(Array<Root> && !Repeats && member_count<Root> > 0 ? 1 : member_count<Root>)>> {};
template <Tree Root, bool Repeats, std::size_t... Which>
struct LeafTypesOf<Root, Repeats, std::index_sequence<Which...>> {
  using type = decltype((Types<>{} + ... + typename LeafTypesOf<MemberType<Root, Which>, Repeats>::type{}));
};
template <class Root>
using LeafTypes = typename LeafTypesOf<Root, true>::type;
template <class Root>
using LeafKinds = typename LeafTypesOf<Root, false>::type;

/// Whether two trees branch alike.
template <class A, class B>
constexpr bool same_form() {
  if constexpr (Tree<A> && Tree<B>) {
    if constexpr (member_count<A> == member_count<B>) {
      return []<std::size_t... Which>(std::index_sequence<Which...>) {
        return (same_form<MemberType<A, Which>, MemberType<B, Which>>() && ...);
      }(std::make_index_sequence<(Array<A> && Array<B> && member_count<A> > 0 ? 1 : member_count<A>)>{});
    }
  }
  return !Tree<A> && !Tree<B>;
}

/// A tuple of references to a tree's leaves.
template <class Root>
WEFT_INLINE constexpr auto tie_leaves(Root& root) {
  if constexpr (Tree<Root>) {
    return std::apply([](auto&... members) { return std::tuple_cat(tie_leaves(members)...); }, members_of(root));
  } else {
    return std::tie(root);
  }
}

}  // namespace weft::detail
#endif  // WEFT_SUPPORT_TREE_HPP

#ifndef WEFT_TENSOR_VIEW_HPP
#define WEFT_TENSOR_VIEW_HPP
// Tensors that borrow their elements.

#include <utility>


namespace weft {
namespace detail {

/// Something in memory whose elements a view of type `Type` may point to as `T`.
template <class Source, class T, class Type>
concept Borrowable = Fits<std::remove_cvref_t<Source>, Type> && requires(Source& source) {
  { source.data() } -> std::convertible_to<T*>;
} && (std::is_const_v<T> || std::is_lvalue_reference_v<Source> || requires { std::remove_cvref_t<Source>::strided; });

template <class T>
concept Strided = std::remove_cvref_t<T>::strided;

using NoSwap = Because<"swap: views cannot be swapped;", "rebind them with reset">;

template <class Self, class T, Dim... D>
class ViewBase : public Elements<Self, T, D...> {
 protected:
  using Type = Shaped<std::remove_const_t<T>, D...>;

 public:
  WEFT_INLINE T* data() const { return data_; }

  /// Writes the elements. The shapes must match, except that a scalar fills the view.
  template <class Value>
    requires(!std::is_const_v<T> && (Fits<Value, Type, true> || NumberFor<Value, T>))
  [[gnu::always_inline]] const Self& operator=(const Value& value) const {
    assign(static_cast<const Self&>(*this), value);
    return static_cast<const Self&>(*this);
  }
  template <Misfits<Type, true> Value, class Why = Reason<AssignmentOf<Type, Value, true>>>
  auto operator=(const Value&) const WEFT_REFUSED;

  // Declared so that the implicit one, which would rebind, does not exist.
  void operator=(const ViewBase&) const = delete;

  /// Points the view at other memory; takes what a constructor takes.
  template <class... Arguments>
    requires std::constructible_from<Self, Arguments...>
  void reset(Arguments&&... arguments) {
    const Self other(std::forward<Arguments>(arguments)...);
    std::destroy_at(static_cast<Self*>(this));
    std::construct_at(static_cast<Self*>(this), other);
  }

 protected:
  WEFT_INLINE ViewBase(T* data, const Extents<Type::rank>& extents) : data_(data), extents_(extents) {}
  ViewBase(const ViewBase&) = default;

  template <class Source>
  WEFT_INLINE static Extents<Type::rank> extents_of(const Source& source) {
    const auto extents = source.shape();
    if constexpr (!std::same_as<typename Source::shaped_type, Type>) require_fit<Type>(extents);
    return extents;
  }

 private:
  friend Elements<Self, T, D...>;
  WEFT_INLINE index_t stored_extent(int axis) const { return extents_.data()[axis]; }

  T* data_;
  Extents<Type::rank> extents_;
};

}  // namespace detail

/// A row-major tensor in memory that someone else owns, at any alignment. Copying a view copies the pointer;
/// assigning to one writes its elements.
template <Element T, Dim... D>
class View : public detail::ViewBase<View<T, D...>, T, D...> {
  using Base = detail::ViewBase<View, T, D...>;
  using Type = Shaped<std::remove_const_t<T>, D...>;

 public:
  static constexpr bool strided = false;

  /// Takes one extent for each dimension that is not a constant.
  template <class... Given>
    requires detail::ExtentsFor<Type, Given...>
  WEFT_INLINE explicit View(T* data, Given... extents) : Base(data, Base::complete(extents...)) {}
  WEFT_INLINE View(detail::Uninitialized, T* data, const detail::Extents<Type::rank>& extents) : Base(data, extents) {}

  template <detail::Borrowable<T, Type> Source>
    requires(!detail::Strided<Source>)
  WEFT_INLINE View(Source&& source)  // NOLINT(google-explicit-constructor,bugprone-forwarding-reference-overload)
      : Base(source.data(), Base::extents_of(source)) {}
  View(const View&) = default;
  ~View() = default;

  using Base::operator=;
  [[gnu::always_inline]] const View& operator=(const View& other) const
    requires(!std::is_const_v<T>)
  {
    return Base::template operator= <View>(other);
  }
};

/// A view whose elements lie any number of elements apart, zero and negative included.
///
///     StridedView<float, N, 3> columns(pointer, {count, 3}, {1, count});  // all extents, then all strides
template <Element T, Dim... D>
class StridedView : public detail::ViewBase<StridedView<T, D...>, T, D...> {
  using Base = detail::ViewBase<StridedView, T, D...>;
  using Type = Shaped<std::remove_const_t<T>, D...>;
  using Extents = detail::Extents<Type::rank>;

 public:
  static constexpr bool strided = true;

  StridedView(T* data, const Extents& extents, const Extents& strides) : Base(data, extents), strides_(strides) {
    detail::require_fit<Type>(extents);
  }
  WEFT_INLINE StridedView(detail::Uninitialized, T* data, const Extents& extents, const Extents& strides)
      : Base(data, extents), strides_(strides) {}

  template <detail::Borrowable<T, Type> Source>
  StridedView(Source&& source)  // NOLINT(google-explicit-constructor,bugprone-forwarding-reference-overload)
      : Base(source.data(), Base::extents_of(source)), strides_() {
    for (int axis = 0; axis < Type::rank; ++axis) strides_.data()[axis] = source.stride(axis);
  }
  StridedView(const StridedView&) = default;
  ~StridedView() = default;

  using Base::operator=;
  [[gnu::always_inline]] const StridedView& operator=(const StridedView& other) const
    requires(!std::is_const_v<T>)
  {
    return Base::template operator= <StridedView>(other);
  }

  WEFT_INLINE index_t stride(index_t axis) const {
    return strides_.data()[detail::checked_index("axis", axis, Type::rank)];
  }

 private:
  Extents strides_;
};

template <Element T, Dim... D>
View(Tensor<T, D...>&) -> View<T, D...>;
template <Element T, Dim... D>
View(const Tensor<T, D...>&) -> View<const T, D...>;

}  // namespace weft

// Swapping through a copy would overwrite one view's elements with the other's and lose them. Only a declaration in
// this namespace stops the qualified call.
namespace std {  // NOLINT(cert-dcl58-cpp)
template <class T, weft::Dim... D, class Why = weft::detail::NoSwap>
auto swap(weft::View<T, D...>&, weft::View<T, D...>&) WEFT_REFUSED;
template <class T, weft::Dim... D, class Why = weft::detail::NoSwap>
auto swap(weft::StridedView<T, D...>&, weft::StridedView<T, D...>&) WEFT_REFUSED;
}  // namespace std
#endif  // WEFT_TENSOR_VIEW_HPP


namespace weft::detail {

template <class T>
concept HasParts = requires { &T::parts; };

template <class Traced, class Visit>
constexpr void for_each_handle(Traced& traced, Visit& visit);

template <class Visit>
struct VisitParts {
  Visit& visit;
  template <class... Parts>
  constexpr void operator()(Parts&... parts) const {
    (for_each_handle(parts, visit), ...);
  }
};

/// Calls `visit` on each handle inside an argument, in order.
template <class Traced, class Visit>
constexpr void for_each_handle(Traced& traced, Visit& visit) {
  if constexpr (std::derived_from<std::remove_const_t<Traced>, Handle>) {
    visit(traced);
  } else if constexpr (Tree<Traced>) {
    for_each_leaf(traced, VisitParts<Visit>{visit});
  } else if constexpr (HasParts<std::remove_const_t<Traced>>) {
    boost::hana::unpack(traced.parts, VisitParts<Visit>{visit});
  } else if constexpr (requires { traced.left; }) {
    VisitParts<Visit>{visit}(traced.left, traced.right);
  }
}

/// The traced argument whose handles are the next records of `ids`.
template <class Traced>
constexpr Traced restore(Module& unit, const int* ids) {
  Traced traced{};
  if constexpr (std::derived_from<Traced, Handle>) {
    traced.unit = &unit;
    traced.id = *ids;
  } else if constexpr (!TypedExtent<Traced>) {
    auto assign = [&](Handle& handle) { handle = {&unit, *ids++}; };
    for_each_handle(traced, assign);
  }
  return traced;
}

/// Adds an expression to a module, its leaves as literals; defined with the tracing of expressions.
template <class Source>
constexpr auto trace(Module& unit, const Source& source);

template <class Traced>
constexpr int id_of(Module& unit, const Traced& traced) {
  if constexpr (std::derived_from<Traced, Handle>) {
    return traced.id;
  } else if constexpr (std::same_as<Traced, None>) {
    return -1;
  } else {
    return unit.add(RecordKind::dimension, Seen<Traced>::type);
  }
}

template <class Member>
constexpr void list_attribute(AttributeValue*& next, const Member*) {
  *next++ = {Member::key::name, nullptr, -1};
}
template <class Key, index_t... Values>
constexpr void list_attribute(AttributeValue*& next, const Attribute<Key, Values...>*) {
  *next++ = {Key::name, Attribute<Key, Values...>::values, sizeof...(Values)};
}
template <class... Members>
constexpr void list_attribute([[maybe_unused]] AttributeValue*& next, const Attrs<Members...>*) {
  (list_attribute(next, static_cast<const Members*>(nullptr)), ...);
}

template <class Member>
inline constexpr int attribute_count = 1;
template <class... Members>
inline constexpr int attribute_count<Attrs<Members...>> = (0 + ... + attribute_count<Members>);

template <class Attributes>
inline constexpr auto attribute_values = [] {
  Trimmed<AttributeValue, attribute_count<Attributes>> all{};
  AttributeValue* next = all.items;
  list_attribute(next, static_cast<const Attributes*>(nullptr));
  return all;
}();

template <class Tag>
constexpr Role role_of() {
  if constexpr (requires { Tag::role; }) {
    return Tag::role;
  } else {
    return Tag::writable ? Role::view : Role::other;
  }
}

inline namespace WEFT_ISA {

/// Hands a Kernel its operands as views. All of it is inlined here, so that it is built with this file's flags.
template <class Tag, class Attributes, class Result, class... Operands>
struct KernelCall {
  struct Reader {
    void* const* buffers;
    const index_t* extents;
    const index_t* sizes;

    template <class Operand, class T = const typename Operand::element_type>
    auto next(const typename Operand::shaped_type*) {
      Extents<Operand::rank> shape{};
      for (index_t& extent : shape) extent = *extents++;
      return typename Operand::template rebind<View, T>(Uninitialized{}, static_cast<T*>(*buffers++), shape);
    }
    template <TypedExtent Operand>
    index_t next(std::nullptr_t) {
      return *sizes++;
    }

    template <class Static>
    Static attribute(Static given) {
      return given;
    }
    template <class Key, class T>
    auto attribute(NumberAttribute<Key, NumberVar<T>>) {
      return NumberAttribute<Key, T>{boost::hana::make_basic_tuple(*static_cast<const T*>(*buffers++))};
    }
    template <class Key, Dim D>
    auto attribute(NumberAttribute<Key, SizeVar<D>>) {
      return NumberAttribute<Key, index_t>{boost::hana::make_basic_tuple(*sizes++)};
    }
    template <class... Members>
    auto attribute(Attrs<Members...>) {
      return Attrs<decltype(attribute(Members{}))...>{
          boost::hana::basic_tuple<decltype(attribute(Members{}))...>{attribute(Members{})...}};
    }
  };
  struct Invoke {
    template <class Written, class Given, class... Views>
    Invoke(const Written& result, const Given& attrs, const Views&... views) {
      Kernel<Tag, "cpu">::run(attrs, result, views...);
    }
  };

  [[gnu::flatten]] static void run(void* const* buffers, const index_t* numbers) {
    Reader reader{buffers, numbers, numbers + (Result::rank + ... + larger(Seen<Operands>::type.rank, 0))};
    // Braces evaluate from left to right.
    Invoke{reader.template next<Result, typename Result::element_type>(nullptr), reader.attribute(Attributes{}),
           reader.template next<Operands>(nullptr)...};
  }
  static constexpr OpaqueKernel kernel{run, Tag::validates};

  static constexpr int emit(Graph& graph, const TensorType& result, OperandValues operands) {
    const auto pass = [&](const TensorType& value) {
      value.rank >= 0 ? graph.with_operand(value.node) : graph.with_parameter(value.extents[0]);
    };
    constexpr int count = sizeof...(Operands);
    const Attributes attrs{};
    int next = count;  // the numbers in attributes are recorded after the operands
    auto pass_number = [&](const Handle&) { pass(operands[next++]); };
    for_each_handle(attrs, pass_number);
    for (int i = 0; i < count; ++i) pass(operands[i]);
    return graph.add(Kind::opaque, result, 0, 0, &kernel);
  }
};

template <class Valid, class Positions>
struct Described;
template <class Tag, class Attributes, class... Operands, std::size_t... Position>
struct Described<Signature<Tag, Attributes, Operands...>, std::index_sequence<Position...>> {
  using Valid = Signature<Tag, Attributes, Operands...>;
  using Result = typename ResultOf<Valid>::type;

  static constexpr int expand(Module& unit, const int* given) {
    // `given` points into the module, which grows while the rule runs; arguments are built before it starts.
    const auto result = trace(unit, Lower<Tag>::apply(restore<Attributes>(unit, given + sizeof...(Operands)),
                                                      restore<Operands>(unit, given + Position)...));
    static_assert(AssignmentOf<Result, decltype(result)>::ok, "this op's Lower and Rel give different types");
    return result.id;
  }

  static constexpr Descriptor describe() {
    Descriptor result{Tag::name,
                      sizeof...(Operands),
                      Result::static_type,
                      Valid::hooks::infer,
                      false,
                      nullptr,
                      nullptr,
                      role_of<Tag>(),
                      attribute_values<Attributes>.items,
                      attribute_count<Attributes>,
                      nullptr};
    if constexpr (Defined<Kernel<Tag, "cpu">>) {
      result.emit = KernelCall<Tag, Attributes, Result, Operands...>::emit;
      result.role = Role::kernel;
    } else if constexpr (Defined<Primitive<Tag>>) {
      result.emit = Valid::hooks::emit;
    } else {
      static_assert(Defined<Lower<Tag>>, "this op has neither a Lower nor a Kernel");
      result.expands = true;
      result.expand = expand;
    }
    return result;
  }
  static constexpr Descriptor descriptor = describe();
};

/// Records `Tag(traced...)` and returns its record.
template <class Tag, class... Traced>
constexpr int record(Module& unit, const Traced&... traced) {
  List<int> ids;
  auto add_handle = [&](const Handle& handle) { ids.push(handle.id); };
  const auto add = [&](const auto& argument) {
    if constexpr (AttributeLike<std::remove_cvref_t<decltype(argument)>>) {
      for_each_handle(argument, add_handle);
    } else {
      ids.push(id_of(unit, argument));
    }
  };
  (add(traced), ...);
  const Descriptor& op =
      Described<SignatureOf<Tag, Traced...>, std::make_index_sequence<leading_operands<Traced...>>>::descriptor;
  return unit.add(RecordKind::call, op.result, 0, ids.items, ids.size, &op);
}

}  // namespace WEFT_ISA
}  // namespace weft::detail
#endif  // WEFT_IR_RECORD_HPP


namespace weft::detail {

/// Stands for a value that exists only at run time. Tracing one turns its leaves into the module's inputs.
template <class T>
struct Unknown {};

/// How each kind of argument is traced: `type` is what it becomes, and `traced` says whether it holds a handle.
/// A leaf has `input` and `literal`; anything else has `Parts`, `parts` and `assemble`.
template <class Argument>
struct Tracing {
  using type = Argument;  // a constant, a static attribute or a handle
  static constexpr bool traced = std::derived_from<Argument, Handle>;
  static constexpr type input(Module&) { return {}; }
  static constexpr type literal(Module&, const Argument& argument) { return argument; }
};

template <class Argument>
using TracedType = typename Tracing<Argument>::type;

template <class... Parts>
struct Composite {
  static constexpr bool traced = (Tracing<Parts>::traced || ...);
  using Unknowns = boost::hana::basic_tuple<Unknown<Parts>...>;
  using Traced = boost::hana::basic_tuple<TracedType<Parts>...>;
  template <class Argument>
  static constexpr const auto& parts(const Argument& argument) {
    return argument.parts;
  }
};

template <class Stage>
constexpr Stage handle_to(Module& unit, int id) {
  return restore<Stage>(unit, &id);
}

template <class Rule, class Parts, std::size_t... Position>
constexpr auto trace_parts(Module& unit, [[maybe_unused]] const Parts& parts, std::index_sequence<Position...>) {
  // Braces evaluate from left to right, the order in which the run time lists the leaves.
  [[maybe_unused]] const typename Rule::Traced traced{trace(unit, boost::hana::at_c<Position>(parts))...};
  return Rule::assemble(unit, boost::hana::at_c<Position>(traced)...);
}

template <class Tuple>
struct PositionsOf;
template <class... Parts>
struct PositionsOf<boost::hana::basic_tuple<Parts...>> : std::index_sequence_for<Parts...> {};

template <class T>
inline constexpr char type_tag = 0;

template <class Argument>
constexpr auto trace_input(Module& unit) {
  using Rule = Tracing<Argument>;
  if constexpr (requires { typename Rule::Unknowns; }) {
    return trace_parts<Rule>(unit, typename Rule::Unknowns{}, PositionsOf<typename Rule::Unknowns>{});
  } else {
    return Rule::input(unit);
  }
}

template <class Argument>
constexpr TracedType<Argument> trace_unknown(Module& unit, Unknown<Argument>) {
  if constexpr (TensorLike<Argument> || requires { typename Argument::results_of; }) {
    const int parent = unit.open_occurrence, first_leaf = unit.leaves.size;
    const int self = unit.open_occurrence = unit.occurrences.push({&type_tag<Argument>, -1, parent, first_leaf, 0});
    const TracedType<Argument> result = trace_input<Argument>(unit);
    if constexpr (TensorLike<Argument>) unit.occurrences[self].record = result.id;
    unit.occurrences[self].leaf_count = unit.leaves.size - first_leaf;
    unit.open_occurrence = parent;
    return result;
  } else {
    return trace_input<Argument>(unit);
  }
}

template <class T>
inline constexpr bool is_unknown = false;
template <class T>
inline constexpr bool is_unknown<Unknown<T>> = true;

template <class Source>
constexpr auto trace(Module& unit, const Source& source) {
  using Rule = Tracing<Source>;
  if constexpr (is_unknown<Source>) {
    return trace_unknown(unit, source);
  } else if constexpr (requires { typename Rule::Unknowns; }) {
    return trace_parts<Rule>(unit, Rule::parts(source), PositionsOf<typename Rule::Unknowns>{});
  } else {
    return Rule::literal(unit, source);
  }
}

template <class T>
constexpr auto bytes_of(const T& value) {
  return std::bit_cast<std::array<unsigned char, sizeof(T)>>(value);
}

template <Stored Leaf>
struct Tracing<Leaf> {
  using type = typename Leaf::template rebind<Var>;
  static constexpr bool traced = false;
  static constexpr type input(Module& unit) {
    return handle_to<type>(unit, unit.add_input(Leaf::static_type, Leaf::strided));
  }
  static constexpr type literal(Module& unit, const Leaf& leaf) {
    static_assert(requires { leaf.elements; }, "a fn cannot capture a tensor; pass it as an argument");
    while (unit.table.size % 8 != 0) unit.table.push(0);
    const int start = unit.table.size;
    for (const auto& element : leaf.elements) {
      const auto bytes = bytes_of(element);
      for (const unsigned char byte : bytes) unit.table.push(byte);
    }
    return handle_to<type>(unit, unit.add(RecordKind::table, Leaf::static_type, start));
  }
};

template <class T>
struct Tracing<Held<T>> {
  using type = NumberVar<T>;
  static constexpr bool traced = false;
  static constexpr type input(Module& unit) {
    return handle_to<type>(unit, unit.add_input(Shaped<T>::static_type, false, sizeof(T)));
  }
  static constexpr type literal(Module& unit, Held<T> number) {
    index_t bits = 0;
    if constexpr (std::same_as<T, float>) {
      bits = std::bit_cast<std::uint32_t>(number.value);
    } else if constexpr (std::same_as<T, double>) {
      bits = std::bit_cast<index_t>(number.value);
    } else {
      bits = static_cast<index_t>(number.value);  // NOLINT(bugprone-signed-char-misuse)
    }
    return handle_to<type>(unit, unit.add(RecordKind::literal, Shaped<T>::static_type, bits));
  }
};
template <>
struct Tracing<double> : Tracing<Held<double>> {
  static constexpr type literal(Module& unit, double value) { return Tracing<Held<double>>::literal(unit, {value}); }
};

template <class T, class Source>
struct Tracing<Scalar<T, Source>> : Composite<Source> {
  using type = Var<T>;
  static constexpr type assemble(Module& unit, const TracedType<Source>& source) {
    const int id = id_of(unit, source);
    return handle_to<type>(unit, unit.add(RecordKind::number, type::static_type, 0, &id, 1));
  }
};

template <>
struct Tracing<index_t> {
  using type = SizeVar<dyn>;
  static constexpr bool traced = false;
  static constexpr type input(Module& unit) { return handle_to<type>(unit, unit.add_size_input(Seen<type>::type)); }
  static constexpr type literal(Module& unit, index_t value) {
    return handle_to<type>(unit, unit.add(RecordKind::size_literal, Seen<type>::type, value));
  }
};

template <Dim D>
struct Tracing<Extent<D>> {
  using type = SizeVar<D>;
  static constexpr bool traced = false;
  static constexpr type input(Module& unit) { return handle_to<type>(unit, unit.add_size_input(Seen<type>::type)); }
};

template <char Sign, class Left, class Right>
struct Tracing<ExtentArithmetic<Sign, Left, Right>> : Composite<Widened<Left>, Widened<Right>> {
  using type = SizeVar<combined_dim<Sign, Left, Right>>;
  static constexpr auto parts(const ExtentArithmetic<Sign, Left, Right>& sum) {
    return boost::hana::make_basic_tuple(static_cast<Widened<Left>>(sum.left), static_cast<Widened<Right>>(sum.right));
  }
  static constexpr type assemble(Module& unit, const auto& left, const auto& right) {
    const int ids[] = {id_of(unit, left), id_of(unit, right)};
    return handle_to<type>(unit, unit.add(RecordKind::arithmetic, Seen<type>::type, Sign, ids, 2));
  }
};

template <class... Parts>
struct Tracing<Range<Parts...>> : Composite<Parts...> {
  using type = RangeVar<TracedType<Parts>...>;
  static constexpr type assemble(Module& unit, const TracedType<Parts>&... parts) {
    const int ids[] = {id_of(unit, parts)...};
    return handle_to<type>(unit, unit.add(RecordKind::range, Seen<type>::type, 0, ids, 3));
  }
};

template <class Key, class Value>
struct Tracing<NumberAttribute<Key, Value>> : Composite<Value> {
  using type = NumberAttribute<Key, TracedType<Value>>;
  static constexpr type assemble(Module&, const TracedType<Value>& value) {
    return {boost::hana::make_basic_tuple(value)};
  }
};

template <class Kinds>
inline constexpr bool any_traced = false;
template <class... Leaves>
inline constexpr bool any_traced<Types<Leaves...>> = (Tracing<Leaves>::traced || ...);

struct TraceLeaf {
  Module& unit;
  template <class Leaf>
  constexpr TracedType<Leaf> operator()(std::type_identity<Leaf>) const {
    return trace(unit, Unknown<Leaf>{});
  }
  template <class Leaf>
  constexpr TracedType<Leaf> operator()(const Leaf& leaf) const {
    return trace(unit, leaf);
  }
};

template <Tree Kept>
struct Tracing<Kept> {
  using type = decltype(map_types<Kept>(std::declval<TraceLeaf>()));
  static constexpr bool traced = any_traced<LeafKinds<Kept>>;
  static constexpr type input(Module& unit) { return map_types<Kept>(TraceLeaf{unit}); }
  static constexpr type literal(Module& unit, const Kept& kept) { return map_leaves(TraceLeaf{unit}, kept); }
};

template <class Kept>
struct Tracing<Bound<Kept>> {
  using type = TracedType<Kept>;
  static constexpr bool traced = false;
  static constexpr type input(Module& unit) {
    unit.binds = true;
    const type result = trace(unit, Unknown<Kept>{});
    unit.binds = false;
    return result;
  }
};

template <class... Members>
struct Tracing<Attrs<Members...>> : Composite<Members...> {
  using type = Attrs<TracedType<Members>...>;
  static constexpr type assemble(Module&, const TracedType<Members>&... members) {
    return {boost::hana::make_basic_tuple(members...)};
  }
};

}  // namespace weft::detail
#endif  // WEFT_IR_TRACE_HPP


namespace weft {
namespace detail {

template <class T>
inline constexpr bool is_writable = false;
template <Stored Leaf>
inline constexpr bool is_writable<Leaf> =
    !std::is_const_v<std::remove_pointer_t<decltype(std::declval<const Leaf&>().data())>>;

template <class Tag, class First = void, class... Rest>
inline constexpr bool writes_through = Tag::writable && is_writable<First>;

/// The static type of an op's result. `fn` calls specialize it.
template <class Tag, class... Arguments>
struct CallResult : ResultOf<SignatureOf<Tag, TracedType<Arguments>...>> {};

}  // namespace detail

inline namespace WEFT_ISA {

/// An op applied to operands and attributes. Nothing is computed, or read, until it is evaluated.
template <class Tag, class... Arguments>
struct Call : detail::CallResult<Tag, Arguments...>::type {
  using Type = typename detail::CallResult<Tag, Arguments...>::type;
  boost::hana::basic_tuple<Arguments...> parts;

  WEFT_INLINE constexpr explicit Call(std::in_place_t, Arguments&&... arguments)
      : parts(static_cast<Arguments&&>(arguments)...) {}
  Call(const Call&) = default;
  Call(Call&&) noexcept = default;
  ~Call() = default;

  detail::Extents<Type::rank> shape() const { return shape_of(*this); }
  index_t extent(index_t axis) const { return shape().data()[detail::checked_index("axis", axis, Type::rank)]; }
  index_t size() const { return detail::checked_bytes(shape().data(), Type::rank, 1); }
  template <detail::AxisOf<Type::rank> Axis>
  constexpr auto dim(Axis) const {
    return detail::typed_dim<Type, Axis, Extent>([&](int at) { return extent(at); });
  }
  /// Evaluates an expression that has exactly one element.
  WEFT_INLINE typename Type::element_type item() const { return item_of(*this); }

  /// Writes through a view of writable elements: `slice(a, 0, range()) = 7`.
  template <class Value>
    requires detail::writes_through<Tag, Arguments...> &&
             (detail::Fits<Value, Type, true> || detail::NumberFor<Value, typename Type::element_type>)
  WEFT_INLINE const Call& operator=(const Value& value) const {
    assign(*this, value);
    return *this;
  }
  template <detail::Misfits<Type, true> Value, class Why = detail::Reason<detail::AssignmentOf<Type, Value, true>>>
  auto operator=(const Value&) const WEFT_REFUSED;
  WEFT_INLINE const Call& operator=(const Call& other) const
    requires detail::writes_through<Tag, Arguments...>
  {
    return operator= <Call>(other);
  }
};

}  // namespace WEFT_ISA

namespace detail {

template <class Tag, class... Arguments>
inline constexpr bool is_writable<Call<Tag, Arguments...>> = writes_through<Tag, Arguments...>;

template <class Tag, class... Arguments>
struct Tracing<Call<Tag, Arguments...>> : Composite<Arguments...> {
  using type = typename Call<Tag, Arguments...>::template rebind<Var>;
  static constexpr type assemble(Module& unit, const TracedType<Arguments>&... arguments) {
    return handle_to<type>(unit, record<Tag>(unit, arguments...));
  }
};

template <class T>
concept WeakNumber = requires { typename T::number_type; };
template <class T>
concept TracedSize = TypedExtent<T> && Tracing<T>::traced;
/// Whether these make a `NumberVar`, unless there is a tensor among them.
template <class... Arguments>
concept NumbersInFn =
    (WeakNumber<Arguments> || ...) || ((TracedSize<Arguments> || ...) && (std::floating_point<Arguments> || ...));
template <class T>
inline constexpr bool is_range = false;
template <class... Parts>
inline constexpr bool is_range<Range<Parts...>> = true;
template <class... Parts>
inline constexpr bool is_range<RangeVar<Parts...>> = true;

template <class T, Dim... D>
WEFT_INLINE Shared<T, D...> hold_tensor(Tensor<T, D...>& tensor) {
  return {{}, TensorAccess::shared(tensor)};
}
template <class T, Dim... D>
WEFT_INLINE Shared<const T, D...> hold_tensor(const Tensor<T, D...>& tensor) {
  return {{}, TensorAccess::shared(tensor)};
}

/// What an expression keeps of a tensor operand.
template <class Operand>
WEFT_INLINE constexpr auto hold_operand(Operand&& operand) {
  if constexpr (requires { hold_tensor(operand); }) {
    return hold_tensor(operand);
  } else {
    return std::remove_cvref_t<Operand>(static_cast<Operand&&>(operand));
  }
}

/// The element type that an argument has, or would have on its own; `void` if it is no kind of number.
template <class Argument>
constexpr auto own_type() {
  if constexpr (TensorLike<Argument>) {
    return std::type_identity<typename Argument::element_type>{};
  } else if constexpr (WeakNumber<Argument>) {
    return std::type_identity<typename Argument::number_type>{};
  } else if constexpr (Number<Argument>) {
    return std::type_identity<element_for<dtype_of<Argument>>>{};
  } else {
    return std::type_identity<std::conditional_t<TypedExtent<Argument>, index_t, void>>{};
  }
}
template <class Argument>
using OwnType = typename decltype(own_type<Argument>())::type;

/// An argument's say in which element type the numbers of a call take.
struct Vote {
  int weight;  // a tensor's counts most, then `out_type`, then the widest number
  DType dtype;
};
template <class Argument>
inline constexpr Vote vote_of = {0, DType::boolean};
template <class Argument>
  requires Element<OwnType<Argument>>
inline constexpr Vote vote_of<Argument> = {
    TensorLike<Argument> ? 100 : 1 + static_cast<int>(dtype_of<OwnType<Argument>>), dtype_of<OwnType<Argument>>};
template <index_t Type>
inline constexpr Vote vote_of<Attribute<attr::OutType, Type>> = {50, static_cast<DType>(Type)};

constexpr DType count_votes(const Vote* votes, int count, int abstains, int first_size) {
  Vote best{0, DType::boolean};
  for (int i = 0; i < count; ++i) {
    if (i != abstains && votes[i].weight > best.weight && (i < first_size || votes[i].weight >= 50)) best = votes[i];
  }
  return best.dtype;
}

template <class Value>
[[noreturn]] WEFT_COLD void fail_number(Value value, DType dtype) {
  fail<ValueError>("the number " + std::to_string(value) + " does not fit " + name_of(dtype));
}

template <class T, class Value>
WEFT_INLINE constexpr T checked_number(Value value) {
  const auto converted = static_cast<T>(value);
  if constexpr (std::integral<T> && PlainInteger<Value> && !std::same_as<T, Value>) {
    if (static_cast<Value>(converted) != value || (converted < T{}) != (value < Value{}))
      fail_number(value, dtype_of<T>);
  }
  return converted;
}

/// A number as a scalar of type `Wanted`. One that cannot take that type keeps its own, which the relation refuses.
template <DType Wanted, class Value>
WEFT_INLINE constexpr auto hold_number(const Value& value) {
  constexpr DType own = dtype_of<OwnType<Value>>;
  constexpr bool adopts = is_floating(Wanted) || !is_floating(own);
  using T = element_for<(adopts ? Wanted : own)>;
  if constexpr (Number<Value>) {
    return Scalar<T, Held<compute_type<T>>>{
        {}, boost::hana::make_basic_tuple(Held<compute_type<T>>{checked_number<compute_type<T>>(value)})};
  } else {
    return Scalar<T, Value>{{}, boost::hana::make_basic_tuple(value)};
  }
}

/// What an expression keeps of any argument.
template <bool IsSize, DType Numbers, class Argument>
WEFT_INLINE constexpr auto hold(Argument&& argument) {
  using Plain = std::remove_cvref_t<Argument>;
  if constexpr (TensorLike<Plain>) {
    return hold_operand(static_cast<Argument&&>(argument));
  } else if constexpr (IsSize && ExtentLike<Plain>) {
    return static_cast<Widened<Plain>>(argument);
  } else if constexpr (Element<OwnType<Plain>>) {
    return hold_number<Numbers>(argument);
  } else if constexpr (AttributeLike<Plain> || is_range<Plain>) {
    return Plain(argument);
  } else {
    return Unusable{};
  }
}

/// The module that one of the arguments is being traced into.
template <class... Arguments>
constexpr Module& module_in(const Arguments&... arguments) {
  Module* unit = nullptr;
  auto take = [&](const Handle& handle) { unit = handle.unit; };
  (for_each_handle(arguments, take), ...);
  return *unit;
}

inline namespace WEFT_ISA {

/// Inside a `fn` or a `Lower` a call is recorded at once; elsewhere it is kept as an expression.
template <class Tag, class... Kept>
WEFT_INLINE constexpr auto apply_kept(Kept... kept) {
  if constexpr (Composite<Kept...>::traced) {
    Module& unit = module_in(kept...);
    return Tracing<Call<Tag, Kept...>>::assemble(unit, trace(unit, kept)...);
  } else {
    return Call<Tag, Kept...>(std::in_place, static_cast<Kept&&>(kept)...);
  }
}

template <class Tag, class Positions, class... Arguments>
struct InvocationAt;
template <class Tag, int... Position, class... Arguments>
struct InvocationAt<Tag, std::integer_sequence<int, Position...>, Arguments...> {
  static constexpr Vote votes[] = {vote_of<std::remove_cvref_t<Arguments>>..., {}};
  static constexpr DType elected = count_votes(votes, sizeof...(Arguments), Tag::own_type, Tag::first_size);
  template <int At>
  static constexpr DType numbers = At == Tag::own_type ? votes[At].dtype : elected;
  template <int At>
  static constexpr bool is_size = At >= Tag::first_size;

  using signature =
      SignatureOf<Tag, TracedType<decltype(hold<is_size<Position>, numbers<Position>>(std::declval<Arguments>()))>...>;

  WEFT_INLINE static constexpr auto apply(Arguments&&... arguments) {
    const auto is_weak = NumbersInFn<std::remove_cvref_t<Arguments>...> && !(TensorLike<Arguments> || ...) &&
                         !(AttributeLike<std::remove_cvref_t<Arguments>> || ...);
    if constexpr (is_weak) {  // arithmetic on numbers gives a number
      const auto result = apply_kept<Tag>(hold<is_size<Position>, numbers<Position>>(arguments)...);
      return handle_to<NumberVar<typename decltype(result)::element_type>>(*result.unit, result.id);
    } else {
      return apply_kept<Tag>(hold<is_size<Position>, numbers<Position>>(static_cast<Arguments&&>(arguments))...);
    }
  }
};

// As an alias, nvcc would count a pack that is passed beside another argument as one.
template <class Tag, class... Arguments>
struct Invocation : InvocationAt<Tag, std::make_integer_sequence<int, sizeof...(Arguments)>, Arguments...> {};

}  // namespace WEFT_ISA

template <class Tag, class... Arguments>
inline constexpr bool accepts = Invocation<Tag, Arguments...>::signature::inferred.ok;

template <class Tag, class... Arguments>
using Refusal = Reason<Complaint<typename Invocation<Tag, Arguments...>::signature>>;

/// Makes a call one of weft's, so that `exp(1.0)` and `std::max` are left alone.
template <class... Arguments>
concept HasTensor = (TensorLike<Arguments> || ...) || NumbersInFn<std::remove_cvref_t<Arguments>...>;

}  // namespace detail

inline namespace WEFT_ISA {

/// Applies an op to operands, followed by attributes: `call<ScaledConv>(x, w, s, strides<2, 2>)`.
template <OpTag Tag, class... Arguments>
  requires detail::accepts<Tag, Arguments...>
WEFT_INLINE constexpr auto call(Arguments&&... arguments) {
  return detail::Invocation<Tag, Arguments...>::apply(static_cast<Arguments&&>(arguments)...);
}
template <OpTag Tag, class... Arguments, class Why = detail::Refusal<Tag, Arguments...>>
  requires(!detail::accepts<Tag, Arguments...>)
auto call(Arguments&&...) WEFT_REFUSED;

}  // namespace WEFT_ISA
}  // namespace weft

#define WEFT_UNWRAP(...) __VA_ARGS__

// Defines a function that applies an op, and its refused twin, which puts a mistake on the caller's line. `head` holds
// leading template parameters, `applies` says when the function is a candidate, and `types` and `values` are the
// arguments for the op; all but `applies` are in parentheses.
#define WEFT_FUNCTION_AS(name, Tag, head, applies, types, values)                                     \
  template <WEFT_UNWRAP head class... Arguments>                                                      \
    requires(applies) && ::weft::detail::accepts<WEFT_UNWRAP Tag, WEFT_UNWRAP types>                  \
  WEFT_INLINE constexpr auto name(Arguments&&... arguments) {                                         \
    return ::weft::detail::Invocation<WEFT_UNWRAP Tag, WEFT_UNWRAP types>::apply(WEFT_UNWRAP values); \
  }                                                                                                   \
  template <WEFT_UNWRAP head class... Arguments, class = std::enable_if_t<(applies)>,                 \
            class Why = ::weft::detail::Refusal<WEFT_UNWRAP Tag, WEFT_UNWRAP types>>                  \
    requires(!::weft::detail::accepts<WEFT_UNWRAP Tag, WEFT_UNWRAP types>)                            \
  auto name(Arguments&&...) WEFT_REFUSED

/// Defines `name(operands..., attributes...)` for an op.
#define WEFT_FUNCTION(name, ...)                                                                     \
  WEFT_FUNCTION_AS(name, (__VA_ARGS__), (), ::weft::detail::HasTensor<Arguments...>, (Arguments...), \
                   (static_cast<Arguments&&>(arguments)...))

/// Defines `name<T>(operands..., attributes...)` for an op that reads T from its `out_type`.
#define WEFT_TYPED_FUNCTION(name, Tag, Parameter)                                                                     \
  WEFT_FUNCTION_AS(name, (Tag), (::weft::Element Parameter, ), true, (Arguments..., decltype((::weft::out_type<T>))), \
                   (static_cast<Arguments&&>(arguments)..., ::weft::out_type<T>))
#endif  // WEFT_IR_CALL_HPP


namespace weft {
namespace op {

/// The element types that an elementwise op takes.
enum class Domain : std::uint8_t { any, numbers, floats, integers, bits, truth };

/// An op that is one Opcode. With `Swapped`, its two operands change places.
template <detail::Text Name, Opcode Code, int Arity, Domain Takes, bool Swapped = false>
struct Elementwise : Op<Name, attr::None> {
  static constexpr Opcode opcode = Code;
  static constexpr int arity = Arity;
  static constexpr Domain domain = Takes;
  static constexpr bool swapped = Swapped;
};

struct Cast : Op<"cast", attr::OutType> {};
struct Where : Op<"where", attr::None> {
  static constexpr int own_type = 0;
};
struct Clip : Op<"clip", attr::None> {};
struct Square : Op<"square", attr::None> {};
struct Rsqrt : Op<"rsqrt", attr::None> {};
struct IsNan : Op<"isnan", attr::None> {};

}  // namespace op

/// The relation of an op whose operands share an element type and broadcast.
template <op::Domain Takes, int Least = 1, int Most = Least>
struct ElementwiseRel {
  template <std::same_as<TensorType>... Rest>
    requires(sizeof...(Rest) + 1 >= Least && sizeof...(Rest) + 1 <= Most)
  static constexpr TensorType infer(auto, TensorType first, Rest... rest) {
    using op::Domain;
    if (Takes != Domain::truth) (require_same_dtype(first, rest), ...);
    if (Takes == Domain::floats) require_floating(first);
    if (Takes == Domain::numbers) require_dtype<"needs numbers, use cast<T>">(first, first.dtype != DType::boolean);
    if (Takes == Domain::integers) require_dtype<"needs integers">(first, is_integer(first.dtype));
    if (Takes == Domain::bits) require_dtype<"needs integers or bool">(first, !is_floating(first.dtype));
    ((first = broadcast(first, rest)), ...);
    return first;
  }
};

namespace detail {
template <class Tag>
concept IsElementwise = std::same_as<decltype(Tag::opcode), const Opcode>;

constexpr bool compares(Opcode code) { return code >= Opcode::equal && code <= Opcode::less_equal; }
}  // namespace detail

template <detail::IsElementwise Tag>
struct Rel<Tag> {
  template <std::same_as<TensorType>... Operands>
    requires(sizeof...(Operands) == Tag::arity)
  static constexpr TensorType infer(auto attrs, Operands... operands) {
    const TensorType result = ElementwiseRel<Tag::domain, Tag::arity>::infer(attrs, operands...);
    return detail::compares(Tag::opcode) || Tag::domain == op::Domain::truth ? result.with_dtype(DType::boolean)
                                                                             : result;
  }
};

template <detail::IsElementwise Tag>
struct Primitive<Tag> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto, const TensorType& first,
                            const auto&... rest) {
    // Only bit operations work on `bool` itself; it is ordered as 0 and 1.
    const bool ordered = first.dtype == DType::boolean && Tag::domain == op::Domain::any;
    const DType working = Tag::domain == op::Domain::truth ? DType::boolean : ordered ? DType::uint8 : first.dtype;
    const int operands[] = {graph.cast(first.node, working), graph.cast(rest.node, working)...};
    for (int i = 0; i < Tag::arity; ++i) graph.with_operand(operands[Tag::swapped ? Tag::arity - 1 - i : i]);
    const TensorType computed = detail::compares(Tag::opcode) ? result : result.with_dtype(working);
    return graph.cast(graph.add(detail::Kind::map, computed, 0, static_cast<int>(Tag::opcode)), result.dtype);
  }
};

#define WEFT_ELEMENTWISE(function, Tag, name, code, arity, domain, swapped)        \
  namespace op {                                                                   \
  struct Tag : Elementwise<name, Opcode::code, arity, Domain::domain, swapped> {}; \
  }                                                                                \
  WEFT_FUNCTION(function, op::Tag)
#define WEFT_FLOATING(function, Tag)      \
  template <detail::TracedSize Operand>   \
  constexpr auto function(Operand size) { \
    return function(1.0 * size);          \
  }                                       \
  WEFT_ELEMENTWISE(function, Tag, #function, function, 1, floats, false)

// An operator needs a fixed number of parameters, so it cannot use WEFT_FUNCTION.
#define WEFT_UNARY_OPERATOR(sign, Tag, name, code, domain)                               \
  namespace op {                                                                         \
  struct Tag : Elementwise<name, Opcode::code, 1, Domain::domain> {};                    \
  }                                                                                      \
  template <detail::HasTensor Operand>                                                   \
    requires detail::accepts<op::Tag, Operand>                                           \
  WEFT_INLINE constexpr auto operator sign(Operand&& operand) {                          \
    return detail::Invocation<op::Tag, Operand>::apply(static_cast<Operand&&>(operand)); \
  }                                                                                      \
  template <detail::HasTensor Operand, class Why = detail::Refusal<op::Tag, Operand>>    \
    requires(!detail::accepts<op::Tag, Operand>)                                         \
  auto operator sign(Operand&&) WEFT_REFUSED
#define WEFT_OPERATOR(sign, Tag, name, code, domain, swapped)                                                       \
  namespace op {                                                                                                    \
  struct Tag : Elementwise<name, Opcode::code, 2, Domain::domain, swapped> {};                                      \
  }                                                                                                                 \
  template <class Left, detail::OperandBeside<Left> Right>                                                          \
    requires detail::accepts<op::Tag, Left, Right>                                                                  \
  WEFT_INLINE constexpr auto operator sign(Left&& left, Right&& right) {                                            \
    return detail::Invocation<op::Tag, Left, Right>::apply(static_cast<Left&&>(left), static_cast<Right&&>(right)); \
  }                                                                                                                 \
  template <class Left, class Right, class Why = detail::OperatorRefusal<op::Tag, Left, Right>>                     \
  auto operator sign(Left&&, Right&&) WEFT_REFUSED

namespace detail {
template <class Right, class Left>
concept OperandBeside = HasTensor<Left, Right> && Element<OwnType<std::remove_cvref_t<Left>>> &&
                        Element<OwnType<std::remove_cvref_t<Right>>>;

template <class Tag, class Left, OperandBeside<Left> Right>
  requires(!accepts<Tag, Left, Right>)
using OperatorRefusal = Refusal<Tag, Left, Right>;
}  // namespace detail

/// Arithmetic. Integers wrap, and their `/` and `%` round down, as NumPy's `//` and `%` do; dividing one by 0 gives 0.
WEFT_OPERATOR(+, Add, "add", add, numbers, false);
WEFT_OPERATOR(-, Subtract, "subtract", subtract, numbers, false);
WEFT_OPERATOR(*, Multiply, "multiply", multiply, numbers, false);
WEFT_OPERATOR(/, Divide, "divide", divide, numbers, false);
WEFT_OPERATOR(%, Remainder, "remainder", remainder, numbers, false);
WEFT_UNARY_OPERATOR(-, Negate, "negate", negate, numbers);

/// Comparisons give `bool` tensors.
WEFT_OPERATOR(==, Equal, "equal", equal, any, false);
WEFT_OPERATOR(!=, NotEqual, "not_equal", not_equal, any, false);
WEFT_OPERATOR(<, Less, "less", less, any, false);
WEFT_OPERATOR(<=, LessEqual, "less_equal", less_equal, any, false);
WEFT_OPERATOR(>, Greater, "greater", less, any, true);
WEFT_OPERATOR(>=, GreaterEqual, "greater_equal", less_equal, any, true);

/// Logic takes any element type, in which all but zero is true. Both sides are always evaluated.
WEFT_OPERATOR(&&, LogicalAnd, "logical_and", bit_and, truth, false);
WEFT_OPERATOR(||, LogicalOr, "logical_or", bit_or, truth, false);
WEFT_UNARY_OPERATOR(!, LogicalNot, "logical_not", bit_not, truth);

/// Bit operations.
WEFT_OPERATOR(&, BitAnd, "bit_and", bit_and, bits, false);
WEFT_OPERATOR(|, BitOr, "bit_or", bit_or, bits, false);
WEFT_OPERATOR(^, BitXor, "bit_xor", bit_xor, bits, false);
WEFT_UNARY_OPERATOR(~, BitNot, "bit_not", bit_not, bits);
WEFT_OPERATOR(<<, ShiftLeft, "shift_left", shift_left, integers, false);
WEFT_OPERATOR(>>, ShiftRight, "shift_right", shift_right, integers, false);

/// `minimum` and `maximum` give NaN if either operand is NaN.
WEFT_ELEMENTWISE(minimum, Minimum, "minimum", minimum, 2, any, false);
WEFT_ELEMENTWISE(maximum, Maximum, "maximum", maximum, 2, any, false);
WEFT_ELEMENTWISE(pow, Power, "pow", power, 2, numbers, false);
WEFT_ELEMENTWISE(abs, Abs, "abs", abs, 1, numbers, false);
WEFT_ELEMENTWISE(sign, Sign, "sign", sign, 1, numbers, false);

/// The functions of `<cmath>`, for floating tensors, and inside a `fn` for run-time numbers and sizes. `round` takes
/// ties to even.
WEFT_FLOATING(sqrt, Sqrt);
WEFT_FLOATING(exp, Exp);
WEFT_FLOATING(expm1, Expm1);
WEFT_FLOATING(log, Log);
WEFT_FLOATING(log1p, Log1p);
WEFT_FLOATING(sin, Sin);
WEFT_FLOATING(cos, Cos);
WEFT_FLOATING(tanh, Tanh);
WEFT_FLOATING(erf, Erf);
WEFT_FLOATING(floor, Floor);
WEFT_FLOATING(ceil, Ceil);
WEFT_FLOATING(round, Round);

#undef WEFT_ELEMENTWISE
#undef WEFT_FLOATING
#undef WEFT_UNARY_OPERATOR
#undef WEFT_OPERATOR

template <>
struct Rel<op::Cast> {
  static constexpr TensorType infer(auto attrs, TensorType x) { return x.with_dtype(out_dtype(attrs, x.dtype)); }
};
template <>
struct Primitive<op::Cast> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto, const TensorType& x) {
    return graph.cast(x.node, result.dtype);
  }
};
/// `cast<T>(x)`. A floating value is truncated and saturates, with NaN giving 0; an integer wraps.
WEFT_TYPED_FUNCTION(cast, op::Cast, T);

/// For use in a `Lower`: `x` as type T, with no call if it has that type already.
template <Element T, TensorLike Value>
constexpr auto as_type(const Value& x) {
  if constexpr (dtype_of<T> == Value::static_type.dtype) {
    return x;
  } else {
    return cast<T>(x);
  }
}
/// For use in a `Lower`: `x` in the type in which formulas over it should be computed.
template <TensorLike Value>
constexpr auto widen(const Value& x) {
  return as_type<compute_type<typename Value::element_type>>(x);
}
/// For use in a `Lower`: `result` in the element type of `like`.
template <TensorLike Like>
constexpr auto typed_like(const Like&, const TensorLike auto& result) {
  return as_type<typename Like::element_type>(result);
}

template <>
struct Rel<op::Where> {
  static constexpr TensorType infer(auto, TensorType condition, TensorType a, TensorType b) {
    require_dtype<"the condition must be bool">(condition, condition.dtype == DType::boolean);
    require_same_dtype(a, b);
    return broadcast(broadcast(a, b), condition);
  }
};
template <>
struct Primitive<op::Where> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto, const auto&... operands) {
    (graph.with_operand(operands.node), ...);
    return graph.add(detail::Kind::map, result, 0, static_cast<int>(Opcode::select));
  }
};
/// `where(condition, a, b)` is `a` where the condition holds, and `b` elsewhere.
WEFT_FUNCTION(where, op::Where);

template <>
struct Rel<op::Clip> : ElementwiseRel<op::Domain::numbers, 3> {};
template <>
struct Lower<op::Clip> {
  static constexpr auto apply(auto, auto x, auto low, auto high) { return minimum(maximum(x, low), high); }
};
/// `clip(x, low, high)`.
WEFT_FUNCTION(clip, op::Clip);

template <>
struct Rel<op::Square> : ElementwiseRel<op::Domain::numbers> {};
template <>
struct Lower<op::Square> {
  static constexpr auto apply(auto, auto x) { return x * x; }
};
/// `x * x`.
WEFT_FUNCTION(square, op::Square);

template <>
struct Rel<op::Rsqrt> : ElementwiseRel<op::Domain::floats> {};
template <>
struct Lower<op::Rsqrt> {
  static constexpr auto apply(auto, auto x) { return typed_like(x, 1 / sqrt(widen(x))); }
};
/// `1 / sqrt(x)`.
WEFT_FUNCTION(rsqrt, op::Rsqrt);

template <>
struct Rel<op::IsNan> {
  static constexpr TensorType infer(auto, TensorType x) { return x.with_dtype(DType::boolean); }
};
template <>
struct Lower<op::IsNan> {
  static constexpr auto apply(auto, auto x) { return x != x; }  // NOLINT(misc-redundant-expression)
};
/// Whether each element is NaN.
WEFT_FUNCTION(isnan, op::IsNan);

}  // namespace weft
#endif  // WEFT_OPS_POINTWISE_HPP

#ifndef WEFT_OPS_RESHAPE_HPP
#define WEFT_OPS_RESHAPE_HPP
// Views that keep the elements in row-major order.


namespace weft {
namespace op {

/// An op whose relation is all there is to it: the same elements in the same order.
template <detail::Text Name, class... Keys>
struct Reshaping : Op<Name, Keys...> {
  static constexpr bool keeps_order = true;
  static constexpr bool writable = true;
  static constexpr int first_size = 1;
};

struct Reshape : Reshaping<"reshape", attr::None> {};
struct Flatten : Reshaping<"flatten", attr::Axis> {};
struct Squeeze : Reshaping<"squeeze", attr::Axis> {};
struct ExpandDims : Reshaping<"expand_dims", attr::Axis> {};
template <Dim... D>
struct MatchCast : Reshaping<"match_cast", attr::None> {};

}  // namespace op

template <class Tag>
  requires Tag::keeps_order
struct Primitive<Tag> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto, const TensorType& x, auto...) {
    return graph.reshape(x.node, result);
  }
};

template <>
struct Rel<op::Reshape> {
  static constexpr TensorType infer(auto, TensorType x, std::same_as<Size> auto... extents) {
    const Size one(x.table, 1);
    const Size open = (Size(x.table, 0) + ... + (extents == -1).truth);
    require<"only one extent may be -1", ValueError>(open <= 1);
    [[maybe_unused]] const Size missing =
        open.is(0) ? one : x.size() / (one * ... * (extents == -1).choose(1, extents));
    TensorType result = x.leading(0);
    (result.append((extents == -1).choose(missing, extents)), ...);
    require<"the number of elements differs">(result.size() == x.size());
    return result;
  }
};
/// `reshape(x, 4_c, N, -1_c)`. One extent may be -1, which stands for whatever is left.
WEFT_FUNCTION(reshape, op::Reshape);

template <>
struct Rel<op::Flatten> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    const int first = attrs.has(axis<0>) ? one_axis(x, attrs.get(axis<0>)) : 0;
    return x.leading(first).append(x.size(first));
  }
};
/// `flatten(x)` has one axis; `flatten(x, axis<1>)` merges the axes from 1 on.
WEFT_FUNCTION(flatten, op::Flatten);

template <>
struct Rel<op::Squeeze> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    const unsigned named = axis_set(x, attrs);
    TensorType result = x.leading(0);
    for (int at = 0; at < x.rank; ++at) {
      if (attrs.has(axis<0>) ? in_set(named, at) : x.dim(at).is(1)) {
        require<"the extent is not 1">(x.dim(at) == 1);
      } else {
        result.append(x.dim(at));
      }
    }
    return result;
  }
};
/// Drops the named axes, which must have extent 1, or else every axis whose dimension is the constant 1.
WEFT_FUNCTION(squeeze, op::Squeeze);

template <>
struct Rel<op::ExpandDims> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    require<"needs an axis">(x, attrs.has(axis<0>));
    const int rank = x.rank + attrs.get(axes<>).size;
    const unsigned added = axis_set(x, attrs, rank);
    TensorType result = x.leading(0);
    for (int at = 0, next = 0; at < rank; ++at) result.append(in_set(added, at) ? Size(1) : x.dim(next++));
    return result;
  }
};
/// `expand_dims(x, axis<1>)` inserts an axis of extent 1 at each named position of the result.
WEFT_FUNCTION(expand_dims, op::ExpandDims);

template <Dim... D>
struct Rel<op::MatchCast<D...>> {
  static constexpr TensorType infer(auto, TensorType x) {
    require<"the rank differs">(x, x.rank == sizeof...(D));
    const Dim wanted[] = {D..., dyn};
    for (int at = 0; at < x.rank && x.rank == sizeof...(D); ++at) {
      // Renaming is the point here, so only two constants can be refused at compile time.
      const detail::Ref given = x.dim(at).is_constant() ? x.extents[at] : x.table->forget(x.extents[at]);
      x.extents[at] = x.table->bind(wanted[at], given, "an extent differs from the one asked for");
    }
    return x;
  }
};
/// `match_cast<N, 4>(x)` is `x` with these dimensions, checked at run time. A symbol that has no value yet gets one.
template <Dim... D, TensorLike Operand>
  requires detail::accepts<op::MatchCast<D...>, Operand>
WEFT_INLINE constexpr auto match_cast(Operand&& x) {
  return call<op::MatchCast<D...>>(static_cast<Operand&&>(x));
}
template <Dim... D, TensorLike Operand, class Why = detail::Refusal<op::MatchCast<D...>, Operand>>
  requires(!detail::accepts<op::MatchCast<D...>, Operand>)
auto match_cast(Operand&&) WEFT_REFUSED;

/// For use in a `Lower`: `x` followed by `Count` axes of extent 1, so that it broadcasts along an earlier axis.
template <int Count>
constexpr auto with_trailing_axes(const TensorLike auto& x) {
  return [&]<index_t... Added>(std::integer_sequence<index_t, Added...>) {
    return expand_dims(x, axes<(-1 - Added)...>);
  }(std::make_integer_sequence<index_t, Count>{});
}

/// For use in a `Lower`: the axis that `attrs` names, or else `Fallback`, counted from the front of `Rank` axes.
template <class Attributes, int Rank, index_t Fallback>
inline constexpr index_t axis_in = (Attributes{}.get(axis<Fallback>).value + Rank) % (Rank > 0 ? Rank : 1);

}  // namespace weft
#endif  // WEFT_OPS_RESHAPE_HPP

#ifndef WEFT_OPS_SLICE_HPP
#define WEFT_OPS_SLICE_HPP
// Views that walk their operand with other starts and strides.

#include <tuple>


namespace weft {
namespace op {

/// A view whose relation also says, in `walk`, how each axis of the operand is walked.
template <detail::Text Name, class... Keys>
struct Walking : Op<Name, Keys...> {
  static constexpr bool walks = true;
  static constexpr bool writable = true;
  static constexpr int first_size = 1;
};

struct Transpose : Walking<"transpose", attr::Axis> {};
struct Flip : Walking<"flip", attr::Axis> {};
struct Slice : Walking<"slice", attr::None> {};
struct Narrow : Walking<"narrow", attr::Axis> {};
struct SplitPart : Walking<"split", attr::Axis> {};
struct BroadcastTo : Op<"broadcast_to", attr::None> {
  static constexpr detail::Role role = detail::Role::view;
  static constexpr int first_size = 1;
};

}  // namespace op

/// A view's type, and for each axis of its operand the index `start + step * position along axis from`.
struct Walk {
  struct Axis {
    int from;  // -1 if the index is fixed
    Size start, step;
  };
  TensorType type;
  Axis axes[max_rank];

  /// All of `x`, as it is.
  constexpr explicit Walk(const TensorType& x) : type(x), axes() {
    for (int at = 0; at < max_rank; ++at) axes[at] = {at, 0, 1};
  }
};

template <class Tag>
  requires Tag::walks
struct Primitive<Tag> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto attrs, const TensorType& x,
                            auto... rest) {
    const Walk walk = Rel<Tag>::walk(attrs, x, rest...);
    bool moves = !graph.has_shape(x.node, result);
    for (int at = 0; at < x.rank; ++at)
      moves = moves || walk.axes[at].from != at || !walk.axes[at].start.is(0) || !walk.axes[at].step.is(1);
    if (!moves) return x.node;
    for (int at = 0; at < x.rank; ++at) {
      graph.with_parameter(walk.axes[at].from)
          .with_parameter(walk.axes[at].start.ref)
          .with_parameter(walk.axes[at].step.ref);
    }
    return graph.with_operand(x.node).add(detail::Kind::view, result);
  }
};

template <>
struct Rel<op::Transpose> {
  static constexpr Walk walk(auto attrs, TensorType x) {
    const auto order = attrs.get(axes<>);
    const bool complete = axis_set(x, attrs) == (1U << x.rank) - 1;
    require<"the axes must name each axis once">(x, complete);
    Walk result(x);
    for (int at = 0; at < x.rank && complete; ++at) {
      const int source = order.size == 0 ? x.rank - 1 - at : x.axis(order.values[at]);
      result.type.extents[at] = x.extents[source];
      result.axes[source].from = at;
    }
    return result;
  }
  static constexpr TensorType infer(auto attrs, TensorType x) { return walk(attrs, x).type; }
};
/// Reverses the axes, or with `axes<0, 2, 1>` puts them in that order.
WEFT_FUNCTION(transpose, op::Transpose);

template <>
struct Rel<op::Flip> {
  static constexpr Walk walk(auto attrs, TensorType x) {
    const unsigned flipped = axis_set(x, attrs);
    Walk result(x);
    for (int at = 0; at < x.rank; ++at) {
      if (in_set(flipped, at)) result.axes[at] = {at, x.dim(at) - 1, -1};
    }
    return result;
  }
  static constexpr TensorType infer(auto attrs, TensorType x) { return walk(attrs, x).type; }
};
/// Reverses the order of elements along the named axes, or along all.
WEFT_FUNCTION(flip, op::Flip);

namespace detail {
/// Counts a negative position from the end.
constexpr Size from_front(Size position, Size extent) { return position + (position < 0).truth * extent; }
}  // namespace detail

template <>
struct Rel<op::Slice> {
  static constexpr Walk::Axis pick(TensorType&, Size extent, Size index) {
    const Size position = detail::from_front(index, extent);
    require<"an index is out of range", IndexError>(position >= 0 && position < extent);
    return {-1, position, 0};
  }
  static constexpr Walk::Axis pick(TensorType& result, Size extent, SizeRange range) {
    require<"the step is 0", ValueError>(range.step != 0);
    // A step past the extent takes one element whatever its size, and would overflow a stride.
    if (!range.step.is_constant() || range.step.ref > INT32_MAX || range.step.ref < INT32_MIN)
      range.step = range.step.at_most(extent + 1).at_least(-1 - extent);
    const Condition backward = range.step < 0;
    const Size low = -backward.truth, high = extent + low, direction = 1 + 2 * low;
    const auto clamped = [&](Size bound) { return detail::from_front(bound, extent).at_least(low).at_most(high); };
    const Size start = range.has_start ? clamped(range.start) : backward.choose(high, low);
    const Size stop = range.has_stop ? clamped(range.stop) : backward.choose(low, high);
    const Size span = (stop - start) * direction, stride = range.step * direction;
    result.append(!range.has_start && !range.has_stop && stride.is(1)
                      ? extent
                      : (stride.is(1) ? span : (span - 1) / stride + 1).at_least(0));
    return {result.rank - 1, start, range.step};
  }
  static constexpr Walk walk(auto, TensorType x, auto... picks) {
    require<"more indices than axes">(x, static_cast<int>(sizeof...(picks)) <= x.rank);
    Walk result(x.leading(0));
    int at = 0;
    ((at < x.rank ? (result.axes[at] = pick(result.type, x.dim(at), picks), ++at) : 0), ...);
    for (; at < x.rank; ++at) result.axes[at].from = result.type.append(x.dim(at)).rank - 1;
    return result;
  }
  template <class... Picks>
    requires(!std::same_as<Picks, TensorType> && ...)
  static constexpr TensorType infer(auto attrs, TensorType x, Picks... picks) {
    return walk(attrs, x, picks...).type;
  }
};
/// `slice(x, range(1, none, 2), 3)` is Python's `x[1::2, 3]`.
WEFT_FUNCTION(slice, op::Slice);

template <>
struct Rel<op::Narrow> {
  static constexpr Walk walk(auto attrs, TensorType x, Size start, Size length) {
    const int at = one_axis(x, attrs.get(axis<0>));
    const Size first = detail::from_front(start, x.dim(at));
    require<"the range does not fit the axis", IndexError>(first >= 0 && first + length <= x.dim(at));
    Walk result(x.with_dim(at, length));
    result.axes[at].start = first;
    return result;
  }
  static constexpr TensorType infer(auto attrs, TensorType x, Size start, Size length) {
    return walk(attrs, x, start, length).type;
  }
};
/// `narrow(x, start, length, axis<1>)`. The result's dimension is that of `length`, so it can be a constant.
WEFT_FUNCTION(narrow, op::Narrow);

template <>
struct Rel<op::SplitPart> {
  static constexpr Walk walk(auto attrs, TensorType x, Size parts, Size which) {
    const int at = one_axis(x, attrs.get(axis<0>));
    require<"the number of parts must be a positive constant, such as 3_c">(x, parts.is_constant() && parts.ref > 0);
    require<"the axis does not divide evenly">(x.dim(at) % parts == 0);
    return Rel<op::Narrow>::walk(attrs, x, x.dim(at) / parts * which, x.dim(at) / parts);
  }
  static constexpr TensorType infer(auto attrs, TensorType x, Size parts, Size which) {
    return walk(attrs, x, parts, which).type;
  }
};
/// `split(x, 3_c, axis<1>)` is a tuple of three equal views.
template <TensorLike Operand, class Parts, class... Attributes>
  requires detail::accepts<op::SplitPart, Operand&, Parts, Constant<0>, Attributes...>
constexpr auto split(Operand&& x, Parts parts, Attributes... attributes) {
  return [&]<index_t... Which>(std::integer_sequence<index_t, Which...>) {
    return std::tuple{call<op::SplitPart>(x, parts, Constant<Which>{}, attributes...)...};
  }(std::make_integer_sequence<index_t, Parts::dim.constant>{});
}
template <TensorLike Operand, class Parts, class... Attributes,
          class Why = detail::Refusal<op::SplitPart, Operand&, Parts, Constant<0>, Attributes...>>
  requires(!detail::accepts<op::SplitPart, Operand&, Parts, Constant<0>, Attributes...>)
auto split(Operand&&, Parts, Attributes...) WEFT_REFUSED;

template <>
struct Rel<op::BroadcastTo> {
  static constexpr TensorType infer(auto, TensorType x, std::same_as<Size> auto... extents) {
    TensorType result = x.leading(0);
    (result.append(extents), ...);
    require<"the shape has too few axes">(x, result.rank >= x.rank);
    for (int back = 1; back <= x.rank && back <= result.rank; ++back) {
      const Size own = x.dim(-back), wanted = result.dim(-back);
      if (!own.is(1)) require<"shapes do not broadcast">(own.is_dyn() ? own == wanted || own == 1 : own == wanted);
    }
    return result;
  }
};
template <>
struct Primitive<op::BroadcastTo> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto, const TensorType& x, auto...) {
    return graph.broadcast(x.node, result);
  }
};
/// `broadcast_to(x, N, 4_c)` repeats `x` without copying it.
WEFT_FUNCTION(broadcast_to, op::BroadcastTo);

}  // namespace weft
#endif  // WEFT_OPS_SLICE_HPP


namespace weft {
namespace op {

/// An op whose operands are all sizes.
template <detail::Text Name>
struct FromSizes : Op<Name, attr::OutType> {
  static constexpr detail::Role role = detail::Role::view;
  static constexpr int first_size = 0;
};

struct Full : Op<"full", attr::OutType> {
  static constexpr detail::Role role = detail::Role::view;
  static constexpr int first_size = 1;
};
struct Zeros : FromSizes<"zeros"> {};
struct Ones : FromSizes<"ones"> {};
struct Arange : FromSizes<"arange"> {};
struct Eye : FromSizes<"eye"> {};

}  // namespace op

/// The relation of an op that takes its result's extents.
struct ExtentsRel {
  static constexpr TensorType infer(auto attrs, std::same_as<Size> auto... extents) {
    return tensor_type(out_dtype(attrs, DType::float32), extents...);
  }
};

template <>
struct Rel<op::Full> {
  static constexpr TensorType infer(auto attrs, TensorType value, std::same_as<Size> auto... extents) {
    const TensorType result = tensor_type(out_dtype(attrs, value.dtype), extents...);
    require<"the value must be a scalar">(value, value.rank == 0);
    require_dtype<"the value does not fit the element type">(value,
                                                             is_floating(result.dtype) || !is_floating(value.dtype));
    return result;
  }
};
template <>
struct Primitive<op::Full> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto, const TensorType& value, auto...) {
    return graph.broadcast(graph.cast(value.node, result.dtype), result);
  }
};
/// `full<T>(value, n, 4_c)`.
WEFT_TYPED_FUNCTION(full, op::Full, T = float);

template <>
struct Rel<op::Zeros> : ExtentsRel {};
template <>
struct Lower<op::Zeros> {
  static constexpr auto apply(auto attrs, auto... extents) {
    return call<op::Full>(0, extents..., attrs.get(out_type<float>));
  }
};
/// `zeros<T>(n, 4_c)`.
WEFT_TYPED_FUNCTION(zeros, op::Zeros, T = float);

template <>
struct Rel<op::Ones> : ExtentsRel {};
template <>
struct Lower<op::Ones> {
  static constexpr auto apply(auto attrs, auto... extents) {
    return call<op::Full>(1, extents..., attrs.get(out_type<float>));
  }
};
/// `ones<T>(n, 4_c)`.
WEFT_TYPED_FUNCTION(ones, op::Ones, T = float);

namespace detail {

template <class... Bounds>
concept FloatingBounds =
    sizeof...(Bounds) <= 3 && (Number<Bounds> && ...) && (std::floating_point<std::remove_cvref_t<Bounds>> || ...);

constexpr index_t count_steps(double start, double stop, double step) {
  if (step == 0) fail<ValueError>("arange: the step is 0");
  const double count = (stop - start) / step;
  if (!(count < 0x1p62)) fail<ValueError>("arange: the number of elements overflows");
  const index_t whole = count > 0 ? static_cast<index_t>(count) : 0;
  return static_cast<double>(whole) < count ? whole + 1 : whole;
}

}  // namespace detail

template <>
struct Rel<op::Arange> {
  static constexpr TensorType infer(auto attrs, Size stop) {
    return tensor_type(out_dtype(attrs, DType::int64), stop.at_least(0));
  }
  static constexpr TensorType infer(auto attrs, Size start, Size stop) { return infer(attrs, stop - start); }
  static constexpr TensorType infer(auto attrs, Size start, Size stop, Size step) {
    require<"the step is 0", ValueError>(step != 0);
    return infer(attrs, step.is(1) ? stop - start : -((start - stop) / step));
  }
};
template <>
struct Primitive<op::Arange> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto attrs, Size stop) {
    return emit(graph, result, attrs, 0, stop);
  }
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto, Size start, Size, Size step = 1) {
    graph.with_parameter(start.ref).with_parameter(step.ref);
    return graph.cast(graph.add(detail::Kind::iota, result.with_dtype(DType::int64)), result.dtype);
  }
};
/// `arange<T>(stop)`, `arange<T>(start, stop)` or `arange<T>(start, stop, step)`, with integer bounds.
WEFT_FUNCTION_AS(arange, (op::Arange), (Element T = index_t, ), !detail::FloatingBounds<Arguments...>,
                 (Arguments..., decltype((out_type<T>))), (static_cast<Arguments&&>(arguments)..., out_type<T>));

/// `arange<T>(0.0, 1.0, 0.25)`: with a floating bound or step, element i is `start + i * step`, worked out in `double`.
template <Element T = float, class... Bounds>
  requires detail::FloatingBounds<Bounds...>
constexpr auto arange(Bounds... bounds) {
  constexpr int given = sizeof...(Bounds);
  const double values[3] = {static_cast<double>(bounds)...};
  const double start = given > 1 ? values[0] : 0, stop = values[given > 1 ? 1 : 0], step = given > 2 ? values[2] : 1;
  return cast<T>(arange<double>(detail::count_steps(start, stop, step)) * step + start);
}

template <>
struct Rel<op::Eye> {
  static constexpr TensorType infer(auto attrs, Size rows, Size columns) {
    return ExtentsRel::infer(attrs, rows, columns);
  }
  static constexpr TensorType infer(auto attrs, Size rows) { return infer(attrs, rows, rows); }
};
template <>
struct Lower<op::Eye> {
  static constexpr auto apply(auto attrs, auto rows, auto columns) {
    return call<op::Cast>(with_trailing_axes<1>(arange(rows)) == arange(columns), attrs.get(out_type<float>));
  }
  static constexpr auto apply(auto attrs, auto rows) { return apply(attrs, rows, rows); }
};
/// `eye<T>(n)` or `eye<T>(rows, columns)`: ones on the diagonal.
WEFT_TYPED_FUNCTION(eye, op::Eye, T = float);

namespace detail {
/// A worse match than a plain T, so that `{{1}, {2}}` is a column and not a list of braced numbers.
template <class T>
struct Item {
  T value;
  template <Number Value>
  constexpr Item(Value number) : value(static_cast<T>(number)) {}  // NOLINT(google-explicit-constructor)
};
}  // namespace detail

/// A vector or a matrix written in the source, which a `fn` can use too: `constant<float>({1, 2, 1})`.
template <Element T, std::size_t Count>
constexpr auto constant(const detail::Item<compute_type<T>> (&elements)[Count]) {
  detail::Table<compute_type<T>, detail::constant_dim<Count>> table{};
  for (std::size_t i = 0; i < Count; ++i) table.elements[i] = elements[i].value;
  return cast<T>(table);
}
template <Element T, std::size_t Rows, std::size_t Columns>
constexpr auto constant(const compute_type<T> (&elements)[Rows][Columns]) {
  detail::Table<compute_type<T>, detail::constant_dim<Rows>, detail::constant_dim<Columns>> table{};
  for (std::size_t i = 0; i < Rows * Columns; ++i) table.elements[i] = elements[i / Columns][i % Columns];
  return cast<T>(table);
}

}  // namespace weft
#endif  // WEFT_OPS_CREATION_HPP


namespace weft {
namespace op {

/// `take_along_axis` with positions clamped to the axis instead of checked. The positions may have fewer axes.
struct Gather : Op<"gather", attr::Axis> {};
/// `take` with positions clamped.
struct GatherRows : Op<"gather_rows", attr::Axis> {};
/// Indices as int64 positions from the front of an axis; one out of range is an `IndexError`.
struct CheckIndices : Op<"check_indices", attr::None> {
  static constexpr int first_size = 1;
  static constexpr bool validates = true;
};

struct Take : Op<"take", attr::Axis> {
  static constexpr int own_type = 1;
};
struct TakeAlongAxis : Op<"take_along_axis", attr::Axis> {};
struct OneHot : Op<"one_hot", attr::OutType> {
  static constexpr int own_type = 0;
  static constexpr int first_size = 1;
};
struct ScatterAdd : Op<"scatter_add", attr::Axis> {
  static constexpr int own_type = 1;
};
/// `scatter_add` on checked positions and updates of the full shape.
struct Scatter : Op<"scatter", attr::Axis> {};

}  // namespace op

namespace detail {

constexpr void require_indices(const TensorType& indices) {
  require_dtype<"indices must be integers">(indices, is_integer(indices.dtype));
}

constexpr int add_gather(Graph& graph, const TensorType& result, const TensorType& x, int positions, int axis) {
  const int wide = graph.cast(positions, DType::int64);
  return graph.with_operand(x.node).with_operand(wide).add(Kind::gather, result, axis);
}

template <index_t Axis>
constexpr auto checked_positions(auto x, auto indices) {
  return call<op::CheckIndices>(indices, x.dim(Constant<Axis>{}));
}

}  // namespace detail

template <>
struct Rel<op::CheckIndices> {
  static constexpr TensorType infer(auto, TensorType indices, Size) {
    detail::require_indices(indices);
    return indices.with_dtype(DType::int64);
  }
};

template <>
struct Rel<op::Gather> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType indices) {
    detail::require_indices(indices);
    require<"the indices have too many axes">(x, indices.rank <= x.rank);
    return broadcast(x.with_dim(one_axis(x, attrs.get(axis<-1>)), 1), indices);
  }
};
template <>
struct Primitive<op::Gather> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto attrs, const TensorType& x,
                            const TensorType& indices) {
    return detail::add_gather(graph, result, x, indices.node, one_axis(x, attrs.get(axis<-1>)));
  }
};

template <>
struct Rel<op::TakeAlongAxis> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType indices) {
    require<"the ranks differ">(x, indices.rank == x.rank);
    return Rel<op::Gather>::infer(attrs, x, indices);
  }
};
template <>
struct Lower<op::TakeAlongAxis> {
  static constexpr auto apply(auto attrs, auto x, auto indices) {
    return call<op::Gather>(x, detail::checked_positions<axis_in<decltype(attrs), x.rank, -1>>(x, indices), attrs);
  }
};
/// `take_along_axis(x, indices, axis<1>)` picks one element for each index; the last axis by default.
WEFT_FUNCTION(take_along_axis, op::TakeAlongAxis);

template <>
struct Rel<op::Take> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType indices) {
    detail::require_indices(indices);
    const int along = one_axis(x, attrs.get(axis<0>));
    TensorType result = x.leading(along);
    for (int at = 0; at < indices.rank; ++at) result.append(indices.dim(at));
    for (int at = along + 1; at < x.rank; ++at) result.append(x.dim(at));
    return result;
  }
};
template <>
struct Rel<op::GatherRows> : Rel<op::Take> {};
template <>
struct Primitive<op::GatherRows> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto attrs, const TensorType& x,
                            const TensorType& indices) {
    const int along = one_axis(x, attrs.get(axis<0>));
    TensorType aligned = indices;
    for (int at = along + 1; at < x.rank; ++at) aligned.append(1);
    return detail::add_gather(graph, result, x, graph.reshape(indices.node, aligned), along);
  }
};
template <>
struct Lower<op::Take> {
  static constexpr auto apply(auto attrs, auto x, auto indices) {
    return call<op::GatherRows>(x, detail::checked_positions<axis_in<decltype(attrs), x.rank, 0>>(x, indices), attrs);
  }
};
/// `take(x, indices, axis<0>)` replaces the axis, the first by default, by the axes of `indices`. Negative indices
/// count from the end.
WEFT_FUNCTION(take, op::Take);

template <>
struct Rel<op::OneHot> {
  static constexpr TensorType infer(auto attrs, TensorType indices, Size depth) {
    detail::require_indices(indices);
    return indices.with_dtype(out_dtype(attrs, DType::float32)).append(depth);
  }
};
template <>
struct Lower<op::OneHot> {
  static constexpr auto apply(auto attrs, auto indices, auto depth) {
    const auto positions = with_trailing_axes<1>(call<op::CheckIndices>(indices, depth));
    return call<op::Cast>(positions == arange(depth), attrs.get(out_type<float>));
  }
};
/// `one_hot<T>(indices, depth)` adds a last axis that is 1 at each index and 0 elsewhere.
WEFT_TYPED_FUNCTION(one_hot, op::OneHot, T = float);

template <>
struct Rel<op::ScatterAdd> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType indices, TensorType updates) {
    require_same_dtype(x, updates);
    require_dtype<"needs numbers, use cast<T>">(x, x.dtype != DType::boolean);
    const TensorType taken = Rel<op::Take>::infer(attrs, x, indices);
    require<"the updates must be a scalar or have the shape that take gives">(
        x, updates.rank == 0 || updates.rank == taken.rank);
    for (int at = 0; at < updates.rank && at < taken.rank; ++at) {
      require<"the updates must have the shape that take gives">(updates.dim(at) == taken.dim(at));
    }
    return x;
  }
};
template <>
struct Rel<op::Scatter> : Rel<op::ScatterAdd> {};
template <>
struct Lower<op::ScatterAdd> {
  static constexpr auto apply(auto attrs, auto x, auto indices, auto updates) {
    const auto positions = detail::checked_positions<axis_in<decltype(attrs), x.rank, 0>>(x, indices);
    return typed_like(x, call<op::Scatter>(widen(x), positions, widen(updates), attrs));
  }
};
/// `scatter_add(x, indices, updates, axis<0>)` is `x` with each update added where `take` would read; repeated
/// indices add up.
WEFT_FUNCTION(scatter_add, op::ScatterAdd);

}  // namespace weft
#endif  // WEFT_OPS_LOOKUPS_HPP


namespace weft {
namespace attr {
struct Descending : AttributeKey<"descending"> {};
}  // namespace attr

/// Sorts from the largest to the smallest.
inline constexpr Attribute<attr::Descending> descending{};

namespace op {
/// Running sums along one axis, in the operand's own type.
struct Scan : Op<"scan", attr::Axis> {};
/// The first `count` positions of the sorted order along one axis.
struct Rank : Op<"rank", attr::Axis, attr::Descending> {
  static constexpr int first_size = 1;
};
/// The elements of `Rank`'s result as a vector, followed by the room in which its kernel works.
struct RankInRoom : Op<"rank_in_room", attr::Axis, attr::Descending> {
  static constexpr int first_size = 1;
};

struct CumSum : Op<"cumsum", attr::Axis> {};
struct ArgSort : Op<"argsort", attr::Axis, attr::Descending> {};
struct Sort : Op<"sort", attr::Axis, attr::Descending> {};
struct TopK : Op<"topk", attr::Axis> {
  static constexpr int first_size = 1;
};
}  // namespace op

template <>
struct Rel<op::Scan> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    one_axis(x, attrs.get(axis<-1>));
    return x;
  }
};

template <>
struct Rel<op::CumSum> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    const TensorType result = Rel<op::Scan>::infer(attrs, attrs.has(axis<0>) ? x : Rel<op::Flatten>::infer(attrs, x));
    return result.with_dtype(is_floating(x.dtype) ? x.dtype : DType::int64);
  }
};
template <>
struct Lower<op::CumSum> {
  static constexpr auto apply(auto attrs, auto x) {
    if constexpr (!attrs.has(axis<0>)) {
      return call<op::CumSum>(flatten(x), axis<0>);
    } else if constexpr (is_floating(x.static_type.dtype)) {
      return typed_like(x, call<op::Scan>(widen(x), attrs));
    } else {
      return call<op::Scan>(as_type<index_t>(x), attrs);
    }
  }
};
/// Running sums along an axis, or through the flattened tensor. Integers and `bool` give `int64_t`.
WEFT_FUNCTION(cumsum, op::CumSum);

template <>
struct Rel<op::Rank> {
  static constexpr TensorType infer(auto attrs, TensorType x, Size count) {
    const int along = one_axis(x, attrs.get(axis<-1>));
    require<"asks for more elements than the axis has", ValueError>(count <= x.dim(along));
    return x.with_dim(along, count).with_dtype(DType::int64);
  }
};
template <>
struct Lower<op::Rank> {
  template <class Along, index_t... Axis>
  static constexpr auto front_of(auto all, auto x, Along, auto count, std::integer_sequence<index_t, Axis...>) {
    const std::tuple extents{std::get < Axis == Along{} ? 1 : 0 > (std::tuple{x.dim(Constant<Axis>{}), count})...};
    return reshape(narrow(all, Constant<0>{}, (std::get<Axis>(extents) * ...)), std::get<Axis>(extents)...);
  }

  static constexpr auto apply(auto attrs, auto x, auto count) {
    return front_of(call<op::RankInRoom>(x, count, attrs), x, Constant<axis_in<decltype(attrs), x.rank, -1>>{}, count,
                    std::make_integer_sequence<index_t, x.rank>{});
  }
};

namespace detail {
/// The most threads that rank at once; each needs room for twice its candidates.
inline constexpr int most_rankers = 64;
/// How many candidates are held while looking for the first `count` elements of a longer line.
constexpr auto candidates_for(auto count) { return 2 * count + 16; }
}  // namespace detail

template <>
struct Rel<op::RankInRoom> {
  static constexpr TensorType infer(auto attrs, TensorType x, Size count) {
    const int along = one_axis(x, attrs.get(axis<-1>));
    const Size lines = x.with_dim(along, 1).size(), held = x.dim(along).at_most(detail::candidates_for(count));
    return x.leading(0).with_dtype(DType::int64).append(lines * count + lines.at_most(detail::most_rankers) * 2 * held);
  }
};

template <>
struct Rel<op::ArgSort> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    return Rel<op::Scan>::infer(attrs, x).with_dtype(DType::int64);
  }
};
template <>
struct Lower<op::ArgSort> {
  static constexpr auto apply(auto attrs, auto x) {
    return call<op::Rank>(widen(x), x.dim(Constant<axis_in<decltype(attrs), x.rank, -1>>{}), attrs);
  }
};
/// The positions that sort an axis, the last by default. Equal elements keep their order, and NaN is the largest.
WEFT_FUNCTION(argsort, op::ArgSort);

template <>
struct Rel<op::Sort> : Rel<op::Scan> {};
template <>
struct Lower<op::Sort> {
  static constexpr auto apply(auto attrs, auto x) { return call<op::Gather>(x, argsort(x, attrs), attrs); }
};
/// The elements of an axis, the last by default, in the order of `argsort`.
WEFT_FUNCTION(sort, op::Sort);

template <>
struct Rel<op::TopK> : Rel<op::Rank> {};
template <>
struct Lower<op::TopK> {
  static constexpr auto apply(auto attrs, auto x, auto count) {
    return call<op::Rank>(widen(x), count, descending, attrs);
  }
};
/// `topk(x, 5_c)`: a tuple of the largest elements along an axis, the last by default, largest first, and their
/// positions.
template <TensorLike Operand, class Count, class... Attributes>
  requires detail::accepts<op::TopK, Operand&, Count, Attributes...>
constexpr auto topk(Operand&& x, Count count, Attributes... attributes) {
  const auto positions = call<op::TopK>(x, count, attributes...);
  return std::tuple{call<op::Gather>(x, positions, attributes...), positions};
}
template <TensorLike Operand, class Count, class... Attributes,
          class Why = detail::Refusal<op::TopK, Operand&, Count, Attributes...>>
  requires(!detail::accepts<op::TopK, Operand&, Count, Attributes...>)
auto topk(Operand&&, Count, Attributes...) WEFT_REFUSED;

}  // namespace weft
#endif  // WEFT_OPS_ORDERING_HPP


namespace weft {
namespace detail::inline WEFT_ISA {

/// A row-major tensor as (outer, length, inner) around one axis.
struct AroundAxis {
  index_t outer = 1, length = 1, inner = 1;

  template <class Operand>
  AroundAxis(const Operand& x, index_t axis) {
    for (int at = 0; at < Operand::rank; ++at) (at < axis ? outer : at == axis ? length : inner) *= x.extent(at);
  }
};

/// `to[i] += from[i * step]`, where `step` is 0 or 1. Integers wrap.
template <class T>
void add_to_row(T* to, const T* from, index_t step, index_t count) {
  constexpr int lanes = simd::native_lanes<T>;
  for (index_t at = 0; at < count; at += lanes) {
    const auto live = static_cast<int>(smaller<index_t>(lanes, count - at));
    const auto addend = step == 0 ? simd::splat<lanes>(*from) : simd::load<lanes>(from + at, live);
    simd::store(to + at, simd::compute<Opcode::add>(simd::load<lanes>(to + at, live), addend), live);
  }
}

template <class T>
void running_sums(const T* from, T* to, AroundAxis shape) {
  using Total = std::conditional_t<std::floating_point<T>, double, std::uint64_t>;
  constexpr index_t width = 256;
  const index_t strips = (shape.inner + width - 1) / width;
  const auto work = static_cast<double>(shape.outer * shape.length * shape.inner);
  share_out(threads_for(work), shape.outer * strips, [&](int, index_t first, index_t last) {
    for (index_t task = first; task < last; ++task) {
      const index_t column = task % strips * width, count = smaller(width, shape.inner - column);
      index_t at = task / strips * shape.length * shape.inner + column;
      if (shape.inner == 1) {
        Total total = 0;
        for (index_t i = at; i < at + shape.length; ++i) to[i] = static_cast<T>(total += static_cast<Total>(from[i]));
        continue;
      }
      Total totals[width] = {};
      for (index_t row = 0; row < shape.length; ++row, at += shape.inner) {
        for (index_t i = 0; i < count; i += simd::native_lanes<Total>) {
          constexpr int lanes = simd::native_lanes<Total>;
          const auto live = static_cast<int>(smaller<index_t>(lanes, count - i));
          const auto sum = simd::load<lanes>(totals + i) + simd::convert<Total>(simd::load<lanes>(from + at + i, live));
          simd::store(totals + i, sum);
          simd::store(to + at + i, simd::convert<T>(sum), live);
        }
      }
    }
  });
}

template <class T>
void rank_elements(const T* from, index_t* to, AroundAxis shape, index_t count, bool largest_first) {
  const index_t lines = count == 0 ? 0 : shape.outer * shape.inner;
  const index_t held = smaller(shape.length, candidates_for(count));
  const int threads = smaller(threads_for(static_cast<double>(lines * shape.length) * 4), most_rankers);
  share_out(threads, lines, [&](int worker, index_t first, index_t last) {
    auto* room = reinterpret_cast<std::uint64_t*>(to) + lines * count + index_t{worker} * 2 * held;
    index_t outer = first / larger<index_t>(shape.inner, 1), inner = first - outer * shape.inner;
    for (index_t line = first; line < last; ++line) {
      const Ranking<T> ranking(from + outer * shape.length * shape.inner + inner, shape.length, shape.inner,
                               largest_first);
      ranking.write_first(count, to + outer * count * shape.inner + inner, room, held);
      if (++inner == shape.inner) inner = 0, ++outer;
    }
  });
}

}  // namespace detail::inline WEFT_ISA

template <>
struct Kernel<op::CheckIndices, "cpu"> {
  static void run(auto, auto positions, auto indices, index_t extent) {
    for (index_t i = 0, count = indices.size(); i < count; ++i) {
      const auto index = static_cast<index_t>(indices.data()[i]);  // NOLINT(bugprone-signed-char-misuse)
      const bool huge = index < 0 && std::is_unsigned_v<typename decltype(indices)::element_type>;
      positions.data()[i] = detail::checked_index("index", huge ? INT64_MAX : index, extent);
    }
  }
};

template <>
struct Kernel<op::Scatter, "cpu"> {
  static void run(auto attrs, auto result, auto x, auto positions, auto updates) {
    if (x.size() == 0) return;
    std::memcpy(result.data(), x.data(), static_cast<std::size_t>(x.size()) * sizeof(*x.data()));
    const detail::AroundAxis shape(x, axis_in<decltype(attrs), x.rank, 0>);
    const index_t count = positions.size(), step = updates.rank == 0 ? 0 : 1;
    for (index_t outer = 0; outer < shape.outer; ++outer) {
      for (index_t i = 0; i < count; ++i) {
        const index_t row = outer * shape.length + detail::checked_index("index", positions.data()[i], shape.length);
        detail::add_to_row(result.data() + row * shape.inner, updates.data() + (outer * count + i) * shape.inner * step,
                           step, shape.inner);
      }
    }
  }
};

template <>
struct Kernel<op::Scan, "cpu"> {
  static void run(auto attrs, auto result, auto x) {
    detail::running_sums(x.data(), result.data(), {x, axis_in<decltype(attrs), x.rank, -1>});
  }
};

template <>
struct Kernel<op::RankInRoom, "cpu"> {
  static void run(auto attrs, auto result, auto x, index_t count) {
    detail::rank_elements(x.data(), result.data(), {x, axis_in<decltype(attrs), x.rank, -1>}, count,
                          attrs.has(descending));
  }
};

}  // namespace weft
#endif  // WEFT_CPU_ORDERED_HPP

#ifndef WEFT_IO_NPY_HPP
#define WEFT_IO_NPY_HPP
// NumPy's .npy files.

#include <cstring>

#ifndef WEFT_IO_NPY_CONVERT_HPP
#define WEFT_IO_NPY_CONVERT_HPP
// One element of a file, as the type that the caller asked for. Tests look at bits, so -ffast-math cannot drop them.

#include <bit>
#include <cstdint>
#include <cstdio>
#include <limits>

#ifndef WEFT_IO_NPY_FILE_HPP
#define WEFT_IO_NPY_FILE_HPP
// Where the bytes of a .npy file come from and go to. Every failure is a FileError that names the file.

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>


namespace weft::detail {
inline namespace WEFT_ISA {

/// A string or a `std::filesystem::path`, which is recognised by its members because its header is slow to compile.
template <class T>
concept FilePath =
    std::is_convertible_v<const T&, std::string_view> || requires(const T& path) { std::string_view(path.native()); };

/// A span, vector or array of `std::byte` or any kind of `char`. A string is a path.
template <class T>
concept ByteRange = !FilePath<T> && requires(const T& bytes) {
  requires sizeof(*std::data(bytes)) == 1;
  std::size(bytes);
};

[[noreturn]] WEFT_COLD inline void fail_file(std::string name, const char* cause) {
  fail<FileError>(name.append(": ").append(cause));
}

template <FilePath Path>
std::string file_name(const Path& path) {
  if constexpr (std::is_convertible_v<const Path&, std::string_view>) {
    const std::string_view name = path;
    if (name.find('\0') != std::string_view::npos) {
      fail<FileError>("a path cannot hold a zero byte; pass a file's contents as a span of bytes");
    }
    return std::string(name);
  } else {
    return file_name(path.native());
  }
}

/// Reads a regular file or a range of memory from front to back, and knows how much is left.
class Input {
 public:
  template <ByteRange Bytes>
  explicit Input(const Bytes& bytes)
      : name_("<memory>"),
        memory_(reinterpret_cast<const char*>(std::data(bytes))),
        remaining_(static_cast<index_t>(std::size(bytes))) {}

  template <FilePath Path>
  explicit Input(const Path& path) : name_(file_name(path)) {
    struct stat status{};
    if (::stat(name_.c_str(), &status) != 0) refuse(std::strerror(errno));
    if (!S_ISREG(status.st_mode)) refuse(S_ISDIR(status.st_mode) ? "is a directory" : "is not a regular file");
    remaining_ = status.st_size;
    file_ = std::fopen(name_.c_str(), "rb");
    if (file_ == nullptr) refuse(std::strerror(errno));
  }

  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input() {
    if (file_ != nullptr) std::fclose(file_);
  }

  [[noreturn]] void refuse(const char* cause) const { fail_file(name_, cause); }
  [[noreturn]] void refuse(const Message& cause) const { refuse(cause.chars); }

  index_t remaining() const { return remaining_; }

  /// Refuses an input that ends before `count` more bytes. Call it before allocating room for them.
  void expect(index_t count, const char* what) const {
    if (count <= remaining_) return;
    refuse(Message() << "truncated: " << what << " needs " << count << " bytes, and " << remaining_ << " are left");
  }

  void read(void* into, index_t count, const char* what) {
    expect(count, what);
    if (count == 0) return;
    const auto size = static_cast<std::size_t>(count);
    if (file_ == nullptr) {
      std::memcpy(into, memory_, size);
      memory_ += size;
    } else if (std::fread(into, 1, size, file_) != size) {
      refuse(std::ferror(file_) != 0 ? std::strerror(errno) : "truncated while it was being read");
    }
    remaining_ -= count;
  }

 private:
  std::string name_;
  std::FILE* file_ = nullptr;
  const char* memory_ = nullptr;
  index_t remaining_ = 0;
};

/// Writes beside a file and replaces it on `commit`, so that nothing short of success touches the old contents.
/// A replaced file keeps its permissions and the symbolic links to it.
class Output {
 public:
  template <FilePath Path>
  explicit Output(const Path& path) : name_(file_name(path)), target_(name_) {
    struct stat status{};
    if (::stat(name_.c_str(), &status) != 0) {
      open_temporary();
    } else if (S_ISREG(status.st_mode)) {
      check(::access(name_.c_str(), W_OK) == 0);
      char* resolved = ::realpath(name_.c_str(), nullptr);
      check(resolved != nullptr);
      target_ = resolved;
      std::free(resolved);
      open_temporary();
      ::fchmod(::fileno(file_), status.st_mode & 0777);  // Some file systems have no permissions to keep.
    } else {
      file_ = std::fopen(name_.c_str(), "wb");  // Renaming over a pipe or a device would destroy it.
      check(file_ != nullptr);
    }
  }

  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output() { discard(); }

  void write(const void* from, index_t count) {
    const auto size = static_cast<std::size_t>(count);
    check(size == 0 || std::fwrite(from, 1, size, file_) == size);
  }

  void commit() {
    check(std::fclose(std::exchange(file_, nullptr)) == 0);
    check(temporary_.empty() || std::rename(temporary_.c_str(), target_.c_str()) == 0);
    temporary_.clear();
  }

 private:
  void open_temporary() {
    for (int attempt = 0; file_ == nullptr; ++attempt) {
      std::string candidate(target_, 0, target_.rfind('/') + 1);
      candidate.append((Message() << ".weft-" << attempt << ".tmp").chars);
      file_ = std::fopen(candidate.c_str(), "wbx");
      check(file_ != nullptr || errno == EEXIST);
      if (file_ != nullptr) temporary_.swap(candidate);
    }
  }
  void discard() {
    if (file_ != nullptr) std::fclose(std::exchange(file_, nullptr));
    if (!temporary_.empty()) std::remove(temporary_.c_str());
    temporary_.clear();
  }
  // Cleans up by itself, because no destructor runs when a constructor throws or exceptions are off.
  void check(bool succeeded) {
    if (succeeded) return;
    const int cause = errno;
    discard();
    fail_file(name_, (Message() << "cannot write: " << std::strerror(cause)).chars);
  }

  std::string name_;
  std::string target_;
  std::string temporary_;
  std::FILE* file_ = nullptr;
};

}  // namespace WEFT_ISA
}  // namespace weft::detail
#endif  // WEFT_IO_NPY_FILE_HPP


namespace weft::detail {
inline namespace WEFT_ISA {

template <int Size>
using BitsOfSize = element_for<Size == 1   ? DType::uint8
                               : Size == 2 ? DType::uint16
                               : Size == 4 ? DType::uint32
                                           : DType::uint64>;

template <class T>
constexpr bool has_finite_bits(T value) {
  constexpr std::uint64_t exponent = dtype_of<T> == DType::float16    ? 0x7C00
                                     : dtype_of<T> == DType::bfloat16 ? 0x7F80
                                     : dtype_of<T> == DType::float32  ? 0x7F800000
                                                                      : 0x7FF0000000000000;
  return (std::bit_cast<BitsOfSize<sizeof(T)>>(value) & exponent) != exponent;
}

/// Decodes a float16 without Eigen, whose types only programs that use them include.
inline float decode_float16(std::uint32_t bits) {
  const std::uint32_t exponent = bits >> 10 & 31, fraction = bits & 1023;
  const std::uint32_t magnitude = exponent == 0 ? std::bit_cast<std::uint32_t>(static_cast<float>(fraction) * 0x1p-24F)
                                                : (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
  return std::bit_cast<float>(bits >> 15 << 31 | magnitude);
}

template <class T>
T rounded_to(double value) {
  if constexpr (HalfFloat<T>) {
    // These types round from float. Making an inexact float odd keeps the second rounding from seeing a false tie.
    const auto nearest = static_cast<float>(value);
    auto bits = std::bit_cast<std::uint32_t>(nearest);
    if (has_finite_bits(nearest) && bits % 2 == 0 && double{nearest} != value) {
      bits = __builtin_fabs(nearest) < __builtin_fabs(value) ? bits + 1 : bits - 1;
    }
    return T(std::bit_cast<float>(bits));
  } else {
    return static_cast<T>(value);
  }
}

[[noreturn]] WEFT_COLD inline void refuse_value(const Input& input, const char* value, DType wanted) {
  input.refuse(Message() << "holds the value " << value << ", which " << name_of(wanted) << " cannot represent");
}

/// Rounds to nearest. A finite value must stay finite.
template <class T>
T convert_floating(const Input& input, DType stored, std::uint64_t bits) {
  const double value = stored == DType::float64   ? std::bit_cast<double>(bits)
                       : stored == DType::float32 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                                                  : decode_float16(static_cast<std::uint32_t>(bits));
  const T result = rounded_to<T>(value);
  if (has_finite_bits(result) || !has_finite_bits(value)) return result;
  char text[32];
  std::snprintf(text, sizeof(text), "%g", value);
  refuse_value(input, text, dtype_of<T>);
}

template <class T>
bool holds_integer(bool negative, std::uint64_t magnitude) {
  if constexpr (is_floating(dtype_of<T>)) {
    if (dtype_of<T> == DType::float16 && magnitude > 65504) return false;
    return magnitude == 0 || magnitude >> std::countr_zero(magnitude) >> std::numeric_limits<T>::digits == 0;
  } else {
    constexpr auto largest = static_cast<std::uint64_t>(std::numeric_limits<T>::max());
    return negative ? std::is_signed_v<T> && magnitude - 1 <= largest : magnitude <= largest;
  }
}

/// Keeps the value exactly. As in NumPy, a stored bool is true for every byte but 0.
template <class T>
T convert_integer(const Input& input, DType stored, std::uint64_t bits) {
  const int width = 8 * size_of(stored);
  const bool negative = stored >= DType::int8 && stored <= DType::int64 && bits >> (width - 1) != 0;
  if (negative) bits |= ~std::uint64_t{0} << (width - 1);
  if (stored == DType::boolean) bits = bits != 0 ? 1 : 0;
  const std::uint64_t magnitude = negative ? 0 - bits : bits;
  if (!holds_integer<T>(negative, magnitude)) {
    char text[32];
    std::snprintf(text, sizeof(text), "%s%llu", negative ? "-" : "", static_cast<unsigned long long>(magnitude));
    refuse_value(input, text, dtype_of<T>);
  }
  using Wide = compute_type<T>;
  return static_cast<T>(negative ? static_cast<Wide>(static_cast<std::int64_t>(bits)) : static_cast<Wide>(bits));
}

/// The element of type `stored` whose bits these are. It may be floating only if T is.
template <class T>
T convert_element(const Input& input, DType stored, std::uint64_t bits) {
  if constexpr (is_floating(dtype_of<T>)) {
    if (stored == dtype_of<T>) return std::bit_cast<T>(static_cast<BitsOfSize<sizeof(T)>>(bits));
    if (is_floating(stored)) return convert_floating<T>(input, stored, bits);
  }
  return convert_integer<T>(input, stored, bits);
}

}  // namespace WEFT_ISA
}  // namespace weft::detail
#endif  // WEFT_IO_NPY_CONVERT_HPP

#ifndef WEFT_IO_NPY_HEADER_HPP
#define WEFT_IO_NPY_HEADER_HPP
// The header of a .npy file: a signature, a version, a length, and a Python dictionary that describes the array.

#include <cstring>
#include <string>


namespace weft::detail {
inline namespace WEFT_ISA {

inline constexpr char npy_signature[] = "\x93NUMPY";
inline constexpr bool host_is_big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;

/// NumPy's code for each DType, in DType's order. It has none for `bf16`.
inline constexpr const char* npy_codes[] = {"b1", "i1", "i2", "i4",    "i8", "u1", "u2",
                                            "u4", "u8", "f2", nullptr, "f4", "f8"};

struct NpyHeader {
  static constexpr int most_axes = 64;  // NumPy's limit

  DType dtype = DType::boolean;
  bool big_endian = host_is_big_endian;
  bool fortran_order = false;
  int rank = 0;
  index_t extents[most_axes] = {};
};

/// Parses `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
class NpyDictionary {
 public:
  NpyDictionary(const Input& input, const char* text) : input_(input), start_(text), at_(text) {}

  NpyHeader parse() {
    bool has_descr = false, has_order = false, has_shape = false;
    expect("{");
    items("}", [&] {
      const Message key = quoted();
      expect(":");
      if (is_first(key, "descr", has_descr)) {
        descr();
      } else if (is_first(key, "fortran_order", has_order)) {
        header_.fortran_order = accept("True");
        if (!header_.fortran_order && !accept("False")) malformed("True or False");
      } else if (is_first(key, "shape", has_shape)) {
        expect("(");
        items(")", [&] { extent(); });
      } else {
        input_.refuse(Message() << "malformed header: unknown or repeated key '" << key.chars << '\'');
      }
    });
    skip_spaces();
    if (*at_ != '\0') malformed("nothing after the dictionary");
    if (has_descr && has_order && has_shape) return header_;
    const char* missing = !has_descr ? "descr" : !has_order ? "fortran_order" : "shape";
    input_.refuse(Message() << "malformed header: no key '" << missing << '\'');
  }

 private:
  [[noreturn]] void malformed(const char* wanted) const {
    input_.refuse(Message() << "malformed header: expected " << wanted << " at character " << index_t{at_ - start_});
  }
  void skip_spaces() { at_ += std::strspn(at_, " \t\r\n"); }
  bool accept(const char* token) {
    skip_spaces();
    const std::size_t length = std::strlen(token);
    if (std::strncmp(at_, token, length) != 0) return false;
    at_ += length;
    return true;
  }
  void expect(const char* token) {
    if (!accept(token)) malformed((Message() << '\'' << token << '\'').chars);
  }
  static bool is_first(const Message& key, const char* name, bool& seen) {
    return std::strcmp(key.chars, name) == 0 && !std::exchange(seen, true);
  }

  template <class ParseItem>
  void items(const char* closing, ParseItem parse_item) {
    while (!accept(closing)) {
      parse_item();
      if (!accept(",")) return expect(closing);
    }
  }

  Message quoted() {
    accept("u");  // Python 2
    if (!accept("'") && !accept("\"")) malformed("a string");
    Message text;
    for (const char quote = at_[-1]; *at_ != quote; ++at_) {
      if (*at_ < ' ' || *at_ > '~') malformed("a closing quote");
      text << *at_;
    }
    ++at_;
    return text;
  }

  void descr() {
    if (accept("[") || accept("(")) input_.refuse("unsupported dtype: structured records; save each field by itself");
    const Message text = quoted();
    const char* code = text.chars;
    if (*code == '<' || *code == '>') header_.big_endian = *code == '>';
    if (*code == '<' || *code == '>' || *code == '|' || *code == '=') ++code;
    for (int type = 0; type <= static_cast<int>(DType::float64); ++type) {
      header_.dtype = static_cast<DType>(type);
      if (npy_codes[type] != nullptr && std::strcmp(code, npy_codes[type]) == 0) return;
    }
    const char* kind = *code == 'O'                   ? "pickled Python objects"
                       : *code == 'c'                 ? "complex numbers"
                       : *code == 'U' || *code == 'S' ? "strings"
                                                      : "not bool, an integer, float16, float32 or float64";
    input_.refuse(Message() << "unsupported dtype '" << text.chars << "': " << kind);
  }

  void extent() {
    if (accept("-")) input_.refuse("an extent is negative");
    if (*at_ < '0' || *at_ > '9') malformed("an extent");
    if (header_.rank == NpyHeader::most_axes) input_.refuse("the shape has too many axes");
    index_t& value = header_.extents[header_.rank++];
    for (; *at_ >= '0' && *at_ <= '9'; ++at_) {
      if (__builtin_mul_overflow(value, 10, &value) || __builtin_add_overflow(value, *at_ - '0', &value)) {
        input_.refuse("an extent overflows");
      }
    }
    accept("L");  // Python 2
  }

  const Input& input_;
  const char* start_;
  const char* at_;
  NpyHeader header_;
};

/// Reads up to the first element.
inline NpyHeader read_npy_header(Input& input) {
  if (input.remaining() == 0) input.refuse("not a .npy file: it is empty");
  char signature[sizeof(npy_signature)] = {};
  input.read(signature, input.remaining() < 6 ? input.remaining() : 6, "the signature");
  if (std::memcmp(signature, "PK\3\4", 4) == 0 || std::memcmp(signature, "PK\5\6", 4) == 0) {
    input.refuse("not a .npy file but a zip archive, such as .npz: unzip it and load one of its arrays");
  }
  if (std::strcmp(signature, npy_signature) != 0) input.refuse("not a .npy file: it does not start with \\x93NUMPY");

  unsigned char version[2] = {};
  input.read(version, 2, "the version");
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    input.refuse(Message() << "unsupported format version " << int{version[0]} << '.' << int{version[1]});
  }

  unsigned char digits[4] = {};
  input.read(digits, version[0] == 1 ? 2 : 4, "the header's length");
  const index_t length = digits[0] | digits[1] << 8 | digits[2] << 16 | index_t{digits[3]} << 24;
  if (length > 1 << 20) input.refuse(Message() << "the header is too large: " << length << " bytes, over 1 MiB");
  std::string text(static_cast<std::size_t>(length), ' ');
  input.read(text.data(), length, "the header");
  return NpyDictionary(input, text.c_str()).parse();
}

/// Writes a format 1.0 header for row-major elements in the host's byte order.
inline void write_npy_header(Output& output, DType dtype, const index_t* extents, int rank) {
  constexpr int length_at = 8, dictionary_at = 10;
  const char order = size_of(dtype) == 1 ? '|' : host_is_big_endian ? '>' : '<';
  Message text;
  text << npy_signature << '\1' << '\0' << "  {'descr': '" << order << npy_codes[static_cast<int>(dtype)];
  text << "', 'fortran_order': False, 'shape': ";
  text.list(rank, [&](int axis) { text << extents[axis] << (rank == 1 ? "," : ""); }) << ", }";
  while (text.size % 64 != 63) text << ' ';
  text << '\n';
  text.chars[length_at] = static_cast<char>((text.size - dictionary_at) & 255);
  text.chars[length_at + 1] = static_cast<char>((text.size - dictionary_at) >> 8);
  output.write(text.chars, text.size);
}

}  // namespace WEFT_ISA
}  // namespace weft::detail
#endif  // WEFT_IO_NPY_HEADER_HPP


namespace weft {
namespace detail {
inline namespace WEFT_ISA {

/// How many elements pass through the stack at a time when they cannot be copied as they lie.
inline constexpr index_t npy_block = 2048;

/// The offsets of a tensor's elements in the order that a file lists them.
class FileOrder {
 public:
  template <class Source>
  FileOrder(const Source& tensor, bool fortran_order) {
    for (int step = 0; step < Source::rank; ++step) {
      const int axis = fortran_order ? step : Source::rank - 1 - step;
      if (tensor.extent(axis) > 1) axes_[rank_++] = {tensor.extent(axis), tensor.stride(axis), 0};
    }
  }

  /// Whether the offsets are 0, 1, 2 and so on.
  bool is_dense() const {
    index_t stride = 1;
    for (int axis = 0; axis < rank_; stride *= axes_[axis++].extent) {
      if (axes_[axis].stride != stride) return false;
    }
    return true;
  }

  index_t next() {
    const index_t current = offset_;
    for (Axis* axis = axes_; axis != axes_ + rank_; ++axis) {
      offset_ += axis->stride;
      if (++axis->position < axis->extent) break;
      offset_ -= axis->stride * std::exchange(axis->position, 0);
    }
    return current;
  }

 private:
  struct Axis {
    index_t extent, stride, position;
  };
  Axis axes_[max_rank] = {};  // fastest first
  int rank_ = 0;
  index_t offset_ = 0;
};

/// Refuses a file that cannot become a tensor of this type, or that is shorter than its header says.
inline void check_npy(const Input& input, const NpyHeader& header, const StaticType& type) {
  Message shape;
  shape.shape(header.extents, header.rank);
  if (header.rank != type.rank || !extents_fit(type, header.extents)) {
    input.refuse(Message() << (header.rank != type.rank ? "wrong rank" : "wrong extents") << ": holds shape "
                           << shape.chars << ", not " << type);
  }
  if (is_floating(header.dtype) && !is_floating(type.dtype)) {
    input.refuse(Message() << "wrong dtype: holds " << name_of(header.dtype) << ", not " << name_of(type.dtype)
                           << "; load it as a floating type and use cast<T>");
  }
  // An empty tensor's strides must not overflow either, so extents of 0 do not excuse the others.
  index_t span = larger(size_of(header.dtype), size_of(type.dtype)), bytes = size_of(header.dtype);
  for (int axis = 0; axis < header.rank; ++axis) {
    if (__builtin_mul_overflow(span, larger<index_t>(header.extents[axis], 1), &span)) {
      input.refuse(Message() << "the number of elements overflows: " << shape.chars);
    }
    bytes *= header.extents[axis];
  }
  input.expect(bytes, (Message() << "shape " << shape.chars << " of " << name_of(header.dtype)).chars);
}

template <class T>
void read_npy_elements(Input& input, const NpyHeader& header, FileOrder order, T* data, index_t count) {
  const int size = size_of(header.dtype);
  if (header.dtype == dtype_of<T> && header.dtype != DType::boolean && header.big_endian == host_is_big_endian &&
      order.is_dense()) {
    return input.read(data, count * size, "the data");
  }
  unsigned char block[npy_block * sizeof(std::uint64_t)];
  for (index_t done = 0; done < count; done += npy_block) {
    const index_t bytes = smaller(npy_block, count - done) * size;
    input.read(block, bytes, "the data");
    for (const unsigned char* element = block; element != block + bytes; element += size) {
      std::uint64_t bits = 0;
      for (int byte = 0; byte < size; ++byte) bits = bits << 8 | element[header.big_endian ? byte : size - 1 - byte];
      data[order.next()] = convert_element<T>(input, header.dtype, bits);
    }
  }
}

template <class Result, class Source>
Result read_npy(const Source& source) {
  Input input(source);
  const NpyHeader header = read_npy_header(input);
  check_npy(input, header, Result::static_type);
  Extents<Result::rank> extents{};
  for (int axis = 0; axis < Result::rank; ++axis) extents.data()[axis] = header.extents[axis];
  Result result(Uninitialized{}, extents);
  read_npy_elements(input, header, FileOrder(result, header.fortran_order), result.data(), result.size());
  return result;
}

template <class Stored, class T>
void write_npy_elements(Output& output, FileOrder order, const T* data, index_t count) {
  constexpr index_t size = sizeof(Stored);
  if (std::same_as<Stored, T> && order.is_dense()) return output.write(data, count * size);
  Stored block[npy_block];
  for (index_t done = 0; done < count; done += npy_block) {
    const index_t length = smaller(npy_block, count - done);
    for (index_t i = 0; i < length; ++i) {
      T element;  // A view may be unaligned.
      std::memcpy(static_cast<void*>(&element), static_cast<const void*>(data + order.next()), sizeof(T));
      block[i] = static_cast<Stored>(element);
    }
    output.write(block, length * size);
  }
}

template <class Path, class Source>
void write_npy(const Path& path, const Source& tensor) {
  using T = typename Source::element_type;
  using Stored = std::conditional_t<std::same_as<T, bf16>, float, T>;
  Output output(path);
  write_npy_header(output, dtype_of<Stored>, tensor.shape().data(), Source::rank);
  write_npy_elements<Stored>(output, FileOrder(tensor, false), tensor.data(), tensor.size());
  output.commit();
}

template <class T>
concept OwningTensor = TensorLike<T> && std::same_as<T, typename T::template rebind<Tensor>>;

}  // namespace WEFT_ISA
}  // namespace detail

// Both are always inlined, so that each file runs the loops built with its own flags.

/// Reads a .npy file, given its path or its contents as a span of bytes.
///
///     auto points = load_npy<Tensor<float, dyn, 3>>("points.npy");
///
/// Floating elements are rounded to any floating type. Integers and bools load as any type that holds their values
/// exactly. Anything else, and any fault of the file, is a `FileError` that names the file and the cause.
template <detail::OwningTensor Result, class Source>
  requires detail::FilePath<Source> || detail::ByteRange<Source>
[[gnu::always_inline]] inline Result load_npy(const Source& source) {
  return detail::read_npy<Result>(source);
}

/// Writes a tensor, a view or the value of an expression to exactly this path. NumPy has no `bf16`, so that is
/// written as `float32`. A failure is a `FileError`, and leaves any old file as it was.
template <detail::FilePath Path, TensorLike Value>
[[gnu::always_inline]] inline void save_npy(const Path& path, const Value& value) {
  if constexpr (requires { value.data() + value.stride(0); }) {
    detail::write_npy(path, value);
  } else {
    detail::write_npy(path, typename Value::template rebind<Tensor>(value));
  }
}

}  // namespace weft
#endif  // WEFT_IO_NPY_HPP

#ifndef WEFT_IR_FN_HPP
#define WEFT_IR_FN_HPP
// Functions over tensors, traced once for each signature.

#include <tuple>
#include <type_traits>
#include <utility>

#ifndef WEFT_TENSOR_FIELDS_HPP
#define WEFT_TENSOR_FIELDS_HPP
// Structs of tensors: `WEFT_FIELDS`, and walking the fields by name.

#include <string>
#include <string_view>


// `WEFT_EACH(f, a, b)` is `f(a) f(b)`. The rescans allow 85 arguments.
#define WEFT_PARENTHESES ()
#define WEFT_RESCAN_4(...) WEFT_RESCAN_1(WEFT_RESCAN_1(WEFT_RESCAN_1(WEFT_RESCAN_1(__VA_ARGS__))))
#define WEFT_RESCAN_16(...) WEFT_RESCAN_4(WEFT_RESCAN_4(WEFT_RESCAN_4(WEFT_RESCAN_4(__VA_ARGS__))))
#define WEFT_RESCAN_64(...) WEFT_RESCAN_16(WEFT_RESCAN_16(WEFT_RESCAN_16(WEFT_RESCAN_16(__VA_ARGS__))))
#define WEFT_RESCAN_1(...) __VA_ARGS__
#define WEFT_EACH(f, ...) WEFT_RESCAN_64(WEFT_EACH_STEP(f, __VA_ARGS__, ))
#define WEFT_EACH_STEP(f, first, ...) f(first) __VA_OPT__(WEFT_EACH_AGAIN WEFT_PARENTHESES(f, __VA_ARGS__))
#define WEFT_EACH_AGAIN() WEFT_EACH_STEP

#define WEFT_TWIN_PARAMETER(name) , auto weft_type_of_##name
#define WEFT_TWIN_FIELD(name) typename decltype(weft_type_of_##name)::type name;
#define WEFT_FIELD_ACCESS(...)                                         \
  constexpr auto weft_fields() { return std::tie(__VA_ARGS__); }       \
  constexpr auto weft_fields() const { return std::tie(__VA_ARGS__); } \
  static constexpr const char* weft_names() { return #__VA_ARGS__; }

/// Lists the fields that a `fn` sees of a struct: tensors, numbers, and structs, arrays and tuples of those.
///
///     struct Layer {
///       Tensor<float, 10, 128> w;
///       Tensor<float, 10> b;
///       WEFT_FIELDS(w, b);
///     };
// A local struct cannot have a member template, so the twin is declared inside a generic lambda.
#define WEFT_FIELDS(...)                                                      \
  WEFT_FIELD_ACCESS(__VA_ARGS__)                                              \
  static constexpr auto weft_twin() {                                         \
    return [](auto weft_struct WEFT_EACH(WEFT_TWIN_PARAMETER, __VA_ARGS__)) { \
      struct Fields {                                                         \
        WEFT_EACH(WEFT_TWIN_FIELD, __VA_ARGS__)                               \
        WEFT_FIELD_ACCESS(__VA_ARGS__)                                        \
        static constexpr decltype(weft_struct) weft_origin() { return {}; }   \
      };                                                                      \
      return std::type_identity<Fields>{};                                    \
    };                                                                        \
  }                                                                           \
  static_assert(true)

namespace weft {
namespace detail {

/// Writes name `which` of a list that commas separate.
constexpr void write_field_name(Message& out, const char* names, std::size_t which) {
  for (; *names != '\0'; ++names) {
    if (*names == ',' && which-- == 0) return;
    if (which == 0 && *names != ',' && *names != ' ') out << *names;
  }
}

/// Calls `visit(leaf)` for each leaf, while `path` holds its name, such as `layers.0.w1`.
template <class Root, class Visit>
constexpr void for_each_named(Root& root, Message& path, Visit& visit) {
  if constexpr (Tree<Root>) {
    const int length = path.size;
    std::size_t which = 0;
    const auto enter = [&](auto& member) {
      if (length > 0) path << '.';
      if constexpr (Struct<Root>) {
        write_field_name(path, Root::weft_names(), which++);
      } else {
        path << static_cast<index_t>(which++);
      }
      for_each_named(member, path, visit);
      while (path.size > length) path.chars[--path.size] = '\0';
    };
    if constexpr (Array<Root>) {
      for (auto& item : root) enter(item);
    } else {
      std::apply([&](auto&... members) { (enter(members), ...); }, members_of(root));
    }
  } else {
    visit(root);
  }
}

/// A `std::string`, except for a value inside a `fn`, since constant evaluation cannot rely on having those.
template <class Leaf>
using FieldName = std::conditional_t<requires(Leaf& leaf) { leaf.unit; }, std::string_view, std::string>;

/// Whether the user's own struct can take the place of this twin.
template <class Twin>
concept LikeOrigin = Struct<Twin> && std::default_initializable<typename OriginOf<Twin>::type> &&
                     std::same_as<MembersOf<typename OriginOf<Twin>::type>, MembersOf<Twin>>;

template <class Root>
auto as_origin(Root& root);

template <class Root, std::size_t... Which>
auto members_as_origin(Root& root, std::index_sequence<Which...>) {
  using Other = typename Regrown<Root, decltype(as_origin(std::declval<MemberType<Root, Which>&>()))...>::type;
  if constexpr (LikeOrigin<Other>) {
    typename OriginOf<Other>::type own{};
    ((std::get<Which>(own.weft_fields()) = as_origin(std::get<Which>(members_of(root)))), ...);
    return own;
  } else {
    return Other{as_origin(std::get<Which>(members_of(root)))...};
  }
}

/// Moves a tree into one in which each twin is the user's own struct, if its fields have that struct's types.
template <class Root>
auto as_origin(Root& root) {
  if constexpr (Tree<Root>) {
    return members_as_origin(root, std::make_index_sequence<member_count<Root>>{});
  } else {
    return std::move(root);
  }
}

template <class Make, class... Roots>
constexpr auto map_named(Make& make, const Roots&... roots) {
  const auto& first = std::get<0>(std::tie(roots...));
  int position = 0;
  const auto named = [&]<class Leaf>(const Leaf& leaf, const auto&... others) {
    if constexpr (std::is_invocable_v<Make&, const Leaf&, decltype(others)...>) {
      return make(leaf, others...);
    } else {
      Message path, found;
      int at = 0;
      auto find = [&](const auto&) { at++ == position ? static_cast<void>(found = path) : void(); };
      for_each_named(first, path, find);
      return make(FieldName<Leaf>(found.chars), leaf, others...);
    }
  };
  const auto field = [&]<class Leaf>(const Leaf& leaf, const auto&... others) {
    if constexpr (!TensorLike<Leaf>) {
      return ++position, leaf;
    } else {
      auto made = named(leaf, others...);
      ++position;
      if constexpr (requires { leaf.unit; }) {
        return made;
      } else {
        return typename decltype(made)::template rebind<Tensor>(std::move(made));
      }
    }
  };
  auto result = map_leaves(field, roots...);
  if constexpr (std::is_trivially_destructible_v<decltype(result)>) {
    return result;
  } else {
    return as_origin(result);
  }
}

}  // namespace detail

/// Calls `visit(name, tensor)` for every tensor in a struct, array or tuple. Names read `layers.0.w1`.
template <detail::Tree Root, class Visit>
constexpr void for_each_field(Root&& root, Visit&& visit) {
  detail::Message path;
  auto named = [&]<class Leaf>(Leaf& leaf) {
    if constexpr (TensorLike<Leaf>) visit(detail::FieldName<Leaf>(path.chars), leaf);
  };
  detail::for_each_named(root, path, named);
}

/// A new struct whose tensors are `make(tensor)` or `make(name, tensor)`, evaluated; numbers are copied. It has the
/// type of `root` if the tensors keep their types, and else the same field names.
template <detail::Tree Root, class Make>
constexpr auto map_fields(const Root& root, Make&& make) {
  return detail::map_named(make, root);
}
/// The same on two structs of one form: `map_fields(p, g, [](auto w, auto d) { return w - 0.1 * d; })`.
template <detail::Tree Root, detail::Tree Other, class Make>
  requires(detail::same_form<Root, Other>())
constexpr auto map_fields(const Root& root, const Other& other, Make&& make) {
  return detail::map_named(make, root, other);
}

}  // namespace weft
#endif  // WEFT_TENSOR_FIELDS_HPP


namespace weft {

inline namespace WEFT_ISA {
template <class Body>
struct Fn;
}

namespace detail {

/// A `Results`, which stands for a tuple or a struct.
template <class T>
concept IsResults = requires { typename T::results_of; };

/// What a call to a `fn` keeps of an argument. Integers are sizes, which also serve as numbers.
struct HoldArgument {
  template <class Argument>
  WEFT_INLINE constexpr auto operator()(Argument&& argument) const {
    using Plain = std::remove_cvref_t<Argument>;
    if constexpr (Tree<Plain>) {
      return map_leaves(*this, argument);
    } else if constexpr (std::floating_point<Plain>) {
      return Held<Plain>{argument};
    } else if constexpr (PlainInteger<Plain>) {
      return checked_number<index_t>(argument);
    } else if constexpr (WeakNumber<Plain> || IsResults<Plain> || (std::is_empty_v<Plain> && !TensorLike<Plain>)) {
      return Plain(static_cast<Argument&&>(argument));
    } else {
      return hold<true, DType::boolean>(static_cast<Argument&&>(argument));
    }
  }
};
inline constexpr HoldArgument hold_argument;

/// Traces what a body returns: tensors and numbers, which become scalars, in any tree.
struct TraceReturned {
  Module& unit;
  template <class Leaf>
  constexpr auto operator()(const Leaf& leaf) const {
    if constexpr (IsResults<Leaf>) {
      return trace(unit, leaf);
    } else {
      return trace(unit, hold<false, dtype_of<OwnType<Leaf>>>(leaf));
    }
  }
};
template <class Returned>
constexpr auto trace_returned(Module& unit, const Returned& returned) {
  return map_leaves(TraceReturned{unit}, returned);
}

template <class Body, class... Arguments>
using Returns = decltype(trace_returned(std::declval<Module&>(), Body{}(std::declval<TracedType<Arguments>>()...)));

/// The op of a call to a `fn`.
template <class Body>
struct Apply : Op<"fn"> {};

template <class Body, class... Arguments>
struct CallResult<Apply<Body>, Arguments...> {
  using type = typename Returns<Body, Arguments...>::shaped_type;
};

template <class Body, class... Arguments>
struct Application : Composite<Arguments...> {
  using type = Returns<Body, Arguments...>;
  static constexpr type assemble(Module& unit, const TracedType<Arguments>&... arguments) {
    return trace_returned(unit, Body{}(arguments...));
  }
};
template <class Body, class... Arguments>
struct Tracing<Call<Apply<Body>, Arguments...>> : Application<Body, Arguments...> {};

/// Appends the records that the handles inside `traced` name.
template <class Traced>
constexpr void push_ids(List<int>& ids, const Traced& traced) {
  auto push = [&](const Handle& handle) { ids.push(handle.id); };
  for_each_handle(traced, push);
}

/// A traced value each of whose handles names a new record of this kind: a `parameter`, or an `output` of `source`.
template <class Traced>
constexpr Traced fresh(Module& unit, RecordKind kind, int source = -1) {
  Traced traced{};
  index_t position = 0;
  auto add = [&]<class Named>(Named& handle) {
    handle.unit = &unit;
    handle.id = unit.add(kind, record_type<Named>(), position++, &source, source < 0 ? 0 : 1);
  };
  for_each_handle(traced, add);
  return traced;
}

/// Ends the function or region that starts at record `open`, and returns its `close`.
template <class Traced>
constexpr int close_with(Module& unit, int open, const Traced& results) {
  List<int> ids;
  push_ids(ids, results);
  return unit.close(open, ids.items, ids.size);
}

/// A call from one `fn` to another is one record. The callee is traced the first time that it has these types.
template <class Body, class... Traced>
constexpr auto invoke(Module& unit, const Traced&... arguments) {
  using Returned = Returns<Body, Traced...>;
  if (unit.inlines) return trace_returned(unit, Body{}(arguments...));
  const void* const key = &type_tag<Types<Body, Traced...>>;
  int known = 0;
  while (known < unit.functions.size && !same_address(unit.functions[known].key, key)) ++known;
  if (known == unit.functions.size) {
    unit.functions.push({key, -1});
    const int open = unit.open(RecordKind::function);
    const auto parameters = fresh<std::tuple<Traced...>>(unit, RecordKind::parameter);
    const int close = close_with(unit, open, trace_returned(unit, std::apply(Body{}, parameters)));
    unit.functions[known].close = close;
  }
  List<int> ids;
  ids.push(unit.functions[known].close);
  (push_ids(ids, arguments), ...);
  return fresh<Returned>(unit, RecordKind::output, unit.add(RecordKind::invoke, no_type, 0, ids.items, ids.size));
}

template <std::size_t Which>
struct PickMember {
  constexpr auto operator()(auto results) const { return std::get<Which>(members_of(results)); }
};

template <class Function>
concept Stateless = std::is_empty_v<Function> && std::default_initializable<Function>;

using Captures = Because<"fn: the body captures something;", "pass it as an argument">;

}  // namespace detail

inline namespace WEFT_ISA {

/// A call to a `fn` that returns a tuple, an array or a struct. `eval` and `assign` compute its tensors together; a
/// structured binding gives an expression for each member.
template <class Body, class... Arguments>
struct Results {
  using results_of = Body;
  boost::hana::basic_tuple<Arguments...> parts;

  WEFT_INLINE constexpr explicit Results(std::in_place_t, Arguments&&... arguments)
      : parts(static_cast<Arguments&&>(arguments)...) {}

  template <std::size_t Which>
  constexpr auto get() const {
    return Fn<detail::PickMember<Which>>{}(*this);
  }
  /// Evaluates them: `State next = step(state, x);`.
  template <detail::Tree Values>
    requires std::constructible_from<Values,
                                     decltype(eval(std::declval<const std::conditional_t<true, Results, Values>&>()))>
  operator Values() const {  // NOLINT(google-explicit-constructor)
    return Values(eval(*this));
  }
};

}  // namespace WEFT_ISA

namespace detail::inline WEFT_ISA {

/// A call as an expression. One alias, so that GCC says nothing more after an error in the body.
template <class Body, class... Kept>
using Applied = std::conditional_t<Tree<Returns<Body, Kept...>>, Results<Body, Kept...>, Call<Apply<Body>, Kept...>>;

/// `Body` on kept arguments: an expression outside a `fn`, and inside one its records, with no function of their own.
template <class Body, class... Kept>
WEFT_INLINE constexpr auto apply_body(Kept... kept) {
  if constexpr (Composite<Kept...>::traced) {
    Module& unit = module_in(kept...);
    return trace(unit, Applied<Body, Kept...>(std::in_place, std::move(kept)...));
  } else {
    return Applied<Body, Kept...>(std::in_place, std::move(kept)...);
  }
}

// Defined with the run time.
template <class Body, class... Arguments>
auto bind_body(Arguments&&... arguments);

}  // namespace detail::inline WEFT_ISA

inline namespace WEFT_ISA {

/// A function over tensors; see `fn`.
template <class Body>
struct Fn {
  using body_type = Body;

  template <class... Arguments>
  WEFT_INLINE constexpr auto operator()(Arguments&&... arguments) const {
    return apply(detail::hold_argument(static_cast<Arguments&&>(arguments))...);
  }

  /// A `Model`: this function with its leading arguments fixed. They are copied, or moved if they are rvalues.
  template <class... Arguments>
  auto bind(Arguments&&... arguments) const {
    return detail::bind_body<Body>(static_cast<Arguments&&>(arguments)...);
  }
  /// A session with no bound arguments; see `Model::reserve`.
  template <class... Arguments>
  auto reserve(const Arguments&... largest) const {
    return detail::bind_body<std::conditional_t<true, Body, detail::Types<Arguments...>>>().reserve(largest...);
  }

 private:
  template <class... Kept>
  WEFT_INLINE static constexpr auto apply(Kept... kept) {
    if constexpr (detail::Composite<Kept...>::traced) {
      detail::Module& unit = detail::module_in(kept...);
      const std::tuple<detail::TracedType<Kept>...> traced{detail::trace(unit, kept)...};
      return std::apply([&](const auto&... arguments) { return detail::invoke<Body>(unit, arguments...); }, traced);
    } else {
      return detail::Applied<Body, Kept...>(std::in_place, std::move(kept)...);
    }
  }
};

/// Makes a function over tensors from a generic lambda that captures nothing. The body runs in constant evaluation,
/// so it may loop, and a value that it uses twice is computed once.
///
///     constexpr auto centre = fn([](auto x) { return x - mean(x, axis<0>); });
template <detail::Stateless Body>
constexpr Fn<Body> fn(Body) {
  return {};
}
template <class Body, class Why = detail::Captures>
  requires(!detail::Stateless<Body>)
auto fn(Body) WEFT_REFUSED;

/// Applies `f`, a generic lambda over elements that is written with pointwise ops and `where`.
template <class Function, class... Operands>
  requires std::is_class_v<Function> && (!TensorLike<Function>) && detail::HasTensor<Operands...>
constexpr auto map(Function f, Operands&&... operands) {
  if constexpr (detail::Stateless<Function>) {
    return detail::apply_body<Function>(detail::hold_argument(static_cast<Operands&&>(operands))...);
  } else {
    return f(static_cast<Operands&&>(operands)...);
  }
}

}  // namespace WEFT_ISA

template <class Body, class... Arguments>
struct detail::Tracing<Results<Body, Arguments...>> : Application<Body, Arguments...> {};

}  // namespace weft

template <class Body, class... Arguments>
struct std::tuple_size<weft::Results<Body, Arguments...>>
    : std::tuple_size<weft::detail::MembersOf<weft::detail::Returns<Body, Arguments...>>> {};
template <std::size_t Which, class Body, class... Arguments>
struct std::tuple_element<Which, weft::Results<Body, Arguments...>> {
  using type = weft::detail::Applied<weft::detail::PickMember<Which>, weft::Results<Body, Arguments...>>;
};
#endif  // WEFT_IR_FN_HPP

#ifndef WEFT_OPS_ACTIVATIONS_HPP
#define WEFT_OPS_ACTIVATIONS_HPP
// Activation functions, as formulas.


namespace weft {
namespace attr {
struct Approximate : AttributeKey<"approximate"> {};
}  // namespace attr

/// Selects the tanh form of `gelu`.
inline constexpr Attribute<attr::Approximate> approximate{};

namespace op {
struct Relu : Op<"relu", attr::None> {};
struct LeakyRelu : Op<"leaky_relu", attr::None> {};
struct Sigmoid : Op<"sigmoid", attr::None> {};
struct Gelu : Op<"gelu", attr::Approximate> {};
struct Silu : Op<"silu", attr::None> {};
struct Softplus : Op<"softplus", attr::None> {};
struct Hardswish : Op<"hardswish", attr::None> {};
}  // namespace op

template <>
struct Rel<op::Relu> : ElementwiseRel<op::Domain::numbers> {};
template <>
struct Lower<op::Relu> {
  static constexpr auto apply(auto, auto x) { return maximum(x, 0); }
};
/// `max(x, 0)`; NaN stays NaN.
WEFT_FUNCTION(relu, op::Relu);

template <>
struct Rel<op::LeakyRelu> : ElementwiseRel<op::Domain::floats, 1, 2> {};
template <>
struct Lower<op::LeakyRelu> {
  static constexpr auto apply(auto, auto x, auto slope) { return where(x < 0, x * slope, x); }
  static constexpr auto apply(auto attrs, auto x) { return apply(attrs, x, 0.01); }
};
/// `leaky_relu(x, slope)` scales negative elements by `slope`, which is 0.01 if omitted.
WEFT_FUNCTION(leaky_relu, op::LeakyRelu);

template <>
struct Rel<op::Sigmoid> : ElementwiseRel<op::Domain::floats> {};
template <>
struct Lower<op::Sigmoid> {
  static constexpr auto apply(auto, auto x) {
    const auto small = exp(-abs(widen(x)));  // cannot overflow
    return typed_like(x, where(x < 0, small, 1) / (small + 1));
  }
};
/// `1 / (1 + exp(-x))`.
WEFT_FUNCTION(sigmoid, op::Sigmoid);

template <>
struct Rel<op::Gelu> : ElementwiseRel<op::Domain::floats> {};
template <>
struct Lower<op::Gelu> {
  static constexpr auto apply(auto attrs, auto x) {
    const auto v = widen(x);
    if constexpr (attrs.has(approximate)) {
      constexpr double scale = 1.5957691216057308;  // 2 sqrt(2 / pi), since (1 + tanh(u)) / 2 == sigmoid(2 u)
      return typed_like(x, v * sigmoid(v * (v * v * (0.044715 * scale) + scale)));
    } else {
      const auto half = v * 0.5;
      return typed_like(x, half * erf(v * 0.7071067811865476) + half);
    }
  }
};
/// `x` times the normal distribution function of `x`; `gelu(x, approximate)` is the tanh form.
WEFT_FUNCTION(gelu, op::Gelu);

template <>
struct Rel<op::Silu> : ElementwiseRel<op::Domain::floats> {};
template <>
struct Lower<op::Silu> {
  static constexpr auto apply(auto, auto x) { return typed_like(x, widen(x) * sigmoid(widen(x))); }
};
/// `x * sigmoid(x)`.
WEFT_FUNCTION(silu, op::Silu);

template <>
struct Rel<op::Softplus> : ElementwiseRel<op::Domain::floats> {};
template <>
struct Lower<op::Softplus> {
  static constexpr auto apply(auto, auto x) { return typed_like(x, relu(widen(x)) + log1p(exp(-abs(widen(x))))); }
};
/// `log(1 + exp(x))`, without overflow.
WEFT_FUNCTION(softplus, op::Softplus);

template <>
struct Rel<op::Hardswish> : ElementwiseRel<op::Domain::floats> {};
template <>
struct Lower<op::Hardswish> {
  static constexpr auto apply(auto, auto x) { return typed_like(x, widen(x) * (clip(widen(x) + 3, 0, 6) * (1.0 / 6))); }
};
/// `x * clip(x + 3, 0, 6) / 6`.
WEFT_FUNCTION(hardswish, op::Hardswish);

}  // namespace weft
#endif  // WEFT_OPS_ACTIVATIONS_HPP

#ifndef WEFT_OPS_CONTRACTIONS_HPP
#define WEFT_OPS_CONTRACTIONS_HPP
// Matrix products.

#ifndef WEFT_OPS_REDUCTIONS_HPP
#define WEFT_OPS_REDUCTIONS_HPP
// Ops that combine the elements along axes: the named ones, or all.

#include <limits>


namespace weft {
namespace attr {
struct AllowEmpty : AttributeKey<"allow_empty"> {};
}  // namespace attr

/// Makes `max` of no elements the lowest value, and `min` the highest, instead of a `ValueError`.
inline constexpr Attribute<attr::AllowEmpty> allow_empty{};

namespace op {

template <detail::Text Name, class... Keys>
struct Reducing : Op<Name, attr::Axis, attr::KeepDims, Keys...> {};

/// A reduction that is one Reducer.
template <detail::Text Name, Reducer How, class... Keys>
struct Reduce : Reducing<Name, Keys...> {
  static constexpr Reducer reducer = How;
};

struct Sum : Reduce<"sum", Reducer::sum> {};
struct Prod : Reduce<"prod", Reducer::product> {};
struct Max : Reduce<"max", Reducer::maximum, attr::AllowEmpty> {};
struct Min : Reduce<"min", Reducer::minimum, attr::AllowEmpty> {};
struct ArgMax : Reduce<"argmax", Reducer::arg_max> {};
struct ArgMin : Reduce<"argmin", Reducer::arg_min> {};
/// The number of elements that a reduction with the same attributes combines, as an int64 scalar.
struct Count : Reducing<"count"> {};
struct Mean : Reducing<"mean"> {};
struct Variance : Reducing<"var"> {};
struct Any : Reducing<"any"> {};
struct All : Reducing<"all"> {};
struct LogSumExp : Reducing<"logsumexp"> {};

}  // namespace op

/// The shape that reducing `x` leaves.
constexpr TensorType reduced_type(const TensorType& x, unsigned reduced, bool keep) {
  TensorType result = x.leading(0);
  for (int at = 0; at < x.rank; ++at) {
    if (!in_set(reduced, at) || keep) result.append(in_set(reduced, at) ? Size(1) : x.dim(at));
  }
  return result;
}
template <class... Members>
constexpr TensorType reduced_type(const TensorType& x, const Attrs<Members...>& attrs) {
  return reduced_type(x, axis_set(x, attrs), attrs.has(keepdims));
}

namespace detail {

template <class Tag>
concept IsReduce = std::same_as<decltype(Tag::reducer), const Reducer>;

constexpr Size reduced_count(const TensorType& x, unsigned reduced) {
  Size count(x.table, 1);
  for (int at = 0; at < x.rank; ++at) count = in_set(reduced, at) ? count * x.dim(at) : count;
  return count;
}

constexpr int add_reduce(Graph& graph, const TensorType& result, TensorType x, unsigned reduced, Reducer reducer) {
  const bool finds = reducer >= Reducer::arg_max;
  DType working = reducer <= Reducer::product ? result.dtype : x.dtype;
  if (is_half(working)) working = DType::float32;
  if (working == DType::boolean) working = DType::uint8;
  if (finds && size_of(working) == 1) working = DType::int16;  // positions are tracked in lanes of the same width
  if (reduced == 0 && !finds) return graph.cast(x.node, result.dtype);
  int source = graph.cast(x.node, working);
  if (finds && x.rank != 1 && reduced == (1U << x.rank) - 1) {  // positions count through all the elements
    x = x.leading(0).append(x.size());
    source = graph.reshape(source, x.with_dtype(working));
    reduced = 1;
  }
  const TensorType dropped = reduced_type(x, reduced, false).with_dtype(finds ? DType::int64 : working);
  const int node = graph.with_operand(source).add(Kind::reduce, dropped, reduced, static_cast<int>(reducer));
  return graph.reshape(graph.cast(node, result.dtype), result);
}

/// The type in which means are computed: `double` for integers.
template <class T>
using MeanType = std::conditional_t<is_floating(dtype_of<T>), compute_type<T>, double>;

struct MeanRel {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    return reduced_type(x, attrs).with_dtype(is_floating(x.dtype) ? x.dtype : DType::float64);
  }
};
template <TensorLike Operand>
constexpr auto as_mean_of(const Operand&, auto result) {
  using T = typename Operand::element_type;
  return as_type<std::conditional_t<is_floating(dtype_of<T>), T, double>>(result);
}

struct TruthRel {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    return reduced_type(x, attrs).with_dtype(DType::boolean);
  }
};

}  // namespace detail

template <detail::IsReduce Tag>
struct Rel<Tag> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    const bool finds = Tag::reducer >= Reducer::arg_max, accumulates = Tag::reducer <= Reducer::product;
    if (finds && attrs.has(axis<0>)) one_axis(x, attrs.get(axis<0>));
    if (!accumulates && !attrs.has(allow_empty)) {
      require<"there are no elements to choose from", ValueError>(detail::reduced_count(x, axis_set(x, attrs)) > 0);
    }
    return reduced_type(x, attrs).with_dtype(finds || (accumulates && !is_floating(x.dtype)) ? DType::int64 : x.dtype);
  }
};
template <detail::IsReduce Tag>
struct Primitive<Tag> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto attrs, const TensorType& x) {
    return detail::add_reduce(graph, result, x, axis_set(x, attrs), Tag::reducer);
  }
};
/// `sum(x)`, `sum(x, axis<1>)`, `sum(x, axes<0, 2>, keepdims)`. Integers and `bool` give `int64_t`.
WEFT_FUNCTION(sum, op::Sum);
/// The product; integers and `bool` give `int64_t`.
WEFT_FUNCTION(prod, op::Prod);
/// The largest and the smallest element, or NaN if there is one.
WEFT_FUNCTION(max, op::Max);
WEFT_FUNCTION(min, op::Min);
/// The first position of the largest and of the smallest element, or of a NaN; in the flattened tensor if no axis is
/// named.
WEFT_FUNCTION(argmax, op::ArgMax);
WEFT_FUNCTION(argmin, op::ArgMin);

template <>
struct Rel<op::Count> {
  static constexpr TensorType infer(auto, TensorType) { return tensor_type<index_t>(); }
};
template <>
struct Primitive<op::Count> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto attrs, const TensorType& x) {
    return graph.with_parameter(detail::reduced_count(x, axis_set(x, attrs)).ref).add(detail::Kind::size, result);
  }
};

template <>
struct Rel<op::Mean> : detail::MeanRel {};
template <>
struct Lower<op::Mean> {
  static constexpr auto apply(auto attrs, auto x) {
    using T = detail::MeanType<typename decltype(x)::element_type>;
    return detail::as_mean_of(x, sum(as_type<T>(x), attrs) / cast<T>(call<op::Count>(x, attrs)));
  }
};
/// The mean; `double` for integers, and NaN for no elements.
WEFT_FUNCTION(mean, op::Mean);

template <>
struct Rel<op::Variance> : detail::MeanRel {};
template <>
struct Lower<op::Variance> {
  /// A value near the mean. Down long columns, which do not stay in cache, a sample gives one at less cost. Whatever
  /// the data, it lies within about three deviations of the mean, which the formula below can correct for.
  static constexpr auto centre(auto attrs, auto x) {
    constexpr bool down_columns = []<index_t... Axes>(Attribute<attr::Axis, Axes...>) {
      return decltype(x)::rank > 0 && ((Axes == 0 || Axes == -decltype(x)::rank) || ...);
    }(decltype(attrs.get(axis<0>)){});
    if constexpr (down_columns && (!x.dims[0].is_constant() || x.dims[0].constant > 256)) {
      return mean(slice(x, range(none, none, Constant<11>{})), keepdims, attrs);
    } else {
      return mean(x, keepdims, attrs);
    }
  }

  static constexpr auto apply(auto attrs, auto x) {
    const auto value = as_type<detail::MeanType<typename decltype(x)::element_type>>(x);
    const auto deviation = value - centre(attrs, value);
    const auto drift = mean(deviation, attrs);  // of the centre from the exact mean
    return detail::as_mean_of(x, maximum(mean(deviation * deviation, attrs) - drift * drift, 0));
  }
};
/// The variance, divided by n.
WEFT_FUNCTION(var, op::Variance);

template <>
struct Rel<op::Any> : detail::TruthRel {};
template <>
struct Lower<op::Any> {
  static constexpr auto apply(auto attrs, auto x) { return max(as_type<bool>(x), allow_empty, attrs); }
};
/// Whether any element is not zero.
WEFT_FUNCTION(any, op::Any);

template <>
struct Rel<op::All> : detail::TruthRel {};
template <>
struct Lower<op::All> {
  static constexpr auto apply(auto attrs, auto x) { return min(as_type<bool>(x), allow_empty, attrs); }
};
/// Whether no element is zero.
WEFT_FUNCTION(all, op::All);

template <>
struct Rel<op::LogSumExp> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    require_floating(x);
    return reduced_type(x, attrs);
  }
};
template <>
struct Lower<op::LogSumExp> {
  static constexpr auto apply(auto attrs, auto x) {
    const auto value = widen(x);
    constexpr auto huge = std::numeric_limits<typename decltype(value)::element_type>::max();
    // A finite shift keeps infinite elements from turning into NaN.
    const auto shift = [&](auto... keep) { return clip(max(value, allow_empty, keep..., attrs), -huge, huge); };
    return typed_like(x, log(sum(exp(value - shift(keepdims)), attrs)) + shift());
  }
};
/// `log(sum(exp(x)))`, without overflow.
WEFT_FUNCTION(logsumexp, op::LogSumExp);

}  // namespace weft
#endif  // WEFT_OPS_REDUCTIONS_HPP


namespace weft {
namespace op {
/// `matmul` on `float`, `double`, `int32_t` or `int64_t` operands of at least two axes.
struct Contract : Op<"contract", attr::None> {
  static constexpr detail::Role role = detail::Role::product;
};
struct Matmul : Op<"matmul", attr::OutType> {};
struct Dense : Op<"dense", attr::OutType> {};
}  // namespace op

/// The element type of a product: the operands', or `out_type`, with which integer operands may differ.
template <class... Members>
constexpr DType product_dtype(const Attrs<Members...>& attrs, const TensorType& a, const TensorType& b) {
  const DType result = out_dtype(attrs, a.dtype);
  if (!attrs.has(out_type<float>) || !is_integer(a.dtype) || !is_integer(b.dtype)) require_same_dtype(a, b);
  require_dtype<"needs numbers, use cast<T>">(a, a.dtype != DType::boolean && result != DType::boolean);
  require_dtype<"out_type must be floating for these operands">(a, is_floating(result) || !is_floating(a.dtype));
  return result;
}

namespace detail {
/// The type in which a product of `operand` into `result` is summed.
constexpr DType accumulator_dtype(DType operand, DType result) {
  if (is_floating(result))
    return operand == DType::float64 || result == DType::float64 ? DType::float64 : DType::float32;
  return size_of(result) == 8 ? DType::int64 : DType::int32;
}
}  // namespace detail

template <>
struct Rel<op::Matmul> {
  static constexpr TensorType infer(auto attrs, TensorType a, TensorType b) {
    require<"needs at least one axis">(a, a.rank > 0 && b.rank > 0);
    const DType dtype = product_dtype(attrs, a, b);
    require<"inner dimensions differ">(a.dim(-1) == b.dim(b.rank > 1 ? -2 : 0));
    TensorType result = broadcast(a.leading(a.rank - 2), b.leading(b.rank - 2));
    if (a.rank > 1) result.append(a.dim(-2));
    if (b.rank > 1) result.append(b.dim(-1));
    return result.with_dtype(dtype);
  }
};

template <>
struct Rel<op::Contract> {
  static constexpr TensorType infer(auto attrs, TensorType a, TensorType b) {
    require<"needs at least two axes">(a, a.rank > 1 && b.rank > 1);
    require_dtype<"needs float, double, int32_t or int64_t">(a, a.dtype == detail::accumulator_dtype(a.dtype, a.dtype));
    return Rel<op::Matmul>::infer(attrs, a, b);
  }
};
template <>
struct Primitive<op::Contract> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto, const TensorType& a,
                            const TensorType& b) {
    return graph.with_operand(a.node).with_operand(b.node).add(detail::Kind::contract, result);
  }
};

template <>
struct Lower<op::Matmul> {
  /// Whether a product is so small, for certain, that plain loops beat the set-up of the tiled kernel.
  static constexpr bool is_tiny(const detail::StaticType& a, const detail::StaticType& b) {
    constexpr index_t limit = 4096;
    index_t work = b.rank == 2 && b.dims[1].is_constant() && a.rank < max_rank ? b.dims[1].constant : limit + 1;
    for (int at = 0; at < a.rank && work <= limit; ++at)
      work = a.dims[at].is_constant() ? work * detail::smaller(a.dims[at].constant, limit + 1) : limit + 1;
    return work <= limit;
  }

  static constexpr auto multiply(auto a, auto b) {
    if constexpr (b.rank == 1) {
      return squeeze(multiply(a, expand_dims(b, axis<1>)), axis<-1>);
    } else if constexpr (a.rank == 1) {
      return squeeze(multiply(expand_dims(a, axis<0>), b), axis<-2>);
    } else if constexpr (is_tiny(a.static_type, b.static_type)) {
      return sum(expand_dims(a, axis<-1>) * b, axis<-2>);
    } else {
      return call<op::Contract>(a, b);
    }
  }

  static constexpr auto apply(auto attrs, auto a, auto b) {
    constexpr DType result = out_dtype(decltype(attrs){}, a.static_type.dtype);
    using Sum = element_for<detail::accumulator_dtype(a.static_type.dtype, result)>;
    return as_type<element_for<result>>(multiply(as_type<Sum>(a), as_type<Sum>(b)));
  }
};
/// NumPy's `matmul`: leading axes broadcast, and a vector acts as a row on the left or a column on the right.
WEFT_FUNCTION(matmul, op::Matmul);

template <>
struct Rel<op::Dense> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType weight) {
    require<"the weight must have two axes">(x, weight.rank == 2);
    require<"needs at least one axis">(x, x.rank > 0);
    const DType dtype = product_dtype(attrs, x, weight);
    require<"inner dimensions differ">(x.dim(-1) == weight.dim(1));
    return x.with_dim(-1, weight.dim(0)).with_dtype(dtype);
  }
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType weight, TensorType bias) {
    const TensorType result = infer(attrs, x, weight);
    require_same_dtype(result, bias);
    require<"the bias must have one axis">(x, bias.rank == 1);
    require<"one bias per output">(bias.dim(0) == weight.dim(0));
    return result;
  }
};
template <>
struct Lower<op::Dense> {
  static constexpr auto apply(auto attrs, auto x, auto weight, auto... bias) {
    return (matmul(x, transpose(weight), attrs) + ... + bias);
  }
};
/// `dense(x, weight)` or `dense(x, weight, bias)`: (..., K) x (N, K) -> (..., N).
WEFT_FUNCTION(dense, op::Dense);

}  // namespace weft
#endif  // WEFT_OPS_CONTRACTIONS_HPP

#ifndef WEFT_OPS_CONTROL_HPP
#define WEFT_OPS_CONTROL_HPP
// Sharing, branches and loops. Inside a `fn` their functions may capture; outside they are expressions, like any call.

#ifndef WEFT_IR_REGIONS_HPP
#define WEFT_IR_REGIONS_HPP
// Records branches and loops. Their bodies are regions of the module, and may use any value from around them.


namespace weft::detail {

template <class A, class B, std::size_t Axis>
inline constexpr Dim shared_dim = A::dims[Axis] == B::dims[Axis] ? A::dims[Axis] : dyn;

template <class A, class B, std::size_t... Axis>
constexpr auto join_tensors(std::index_sequence<Axis...>) {
  return Var<typename A::element_type, shared_dim<A, B, Axis>...>{};
}

/// The type that can hold either of two values: what their dimensions share, and a tensor rather than a number.
struct Join {
  template <class A, class B>
  constexpr auto operator()(const A&, const B&) const {
    if constexpr (TensorLike<A> && TensorLike<B>) {
      static_assert(std::same_as<typename A::element_type, typename B::element_type>,
                    "the arms of a branch, or a loop's state before and after, differ in element type");
      static_assert(A::rank == B::rank, "the arms of a branch, or a loop's state before and after, differ in rank");
      return join_tensors<A, B>(std::make_index_sequence<smaller(A::rank, B::rank)>{});
    } else if constexpr (TensorLike<B> || (WeakNumber<B> && TypedExtent<A>)) {
      return (*this)(B{}, A{});
    } else if constexpr (TensorLike<A>) {
      static_assert(A::rank == 0, "the arms of a branch, or a loop's state before and after, differ in rank");
      static_assert(NumberFor<OwnType<B>, typename A::element_type>, "a floating number meets an integer tensor");
      return A{};
    } else if constexpr (WeakNumber<A>) {
      return std::conditional_t<(dtype_of<OwnType<A>> < dtype_of<OwnType<B>>) && WeakNumber<B>, B, A>{};
    } else {
      return SizeVar<dyn>{};
    }
  }
};

template <class A, class B>
constexpr auto joined() {
  static_assert(same_form<A, B>(), "the arms of a branch, or a loop's state before and after, differ in their members");
  return map_leaves(Join{}, A{}, B{});
}
template <class A, class B>
using Joined = decltype(joined<A, B>());

/// Traces a value as an argument would be, so that integers stay sizes.
template <class Value>
constexpr auto trace_value(Module& unit, const Value& value) {
  return trace(unit, hold_argument(value));
}
template <class Value>
using TracedValue = decltype(trace_value(std::declval<Module&>(), std::declval<const Value&>()));

/// Appends the records of `value`, with its numbers converted to fit `Wanted`, a join of its type.
template <class Wanted, class Value>
constexpr void push_as(Module& unit, List<int>& ids, const Value& value) {
  const auto convert = [&]<class To, class From>(const To&, const From& from) {
    int id = id_of(unit, from);
    if constexpr (!TensorLike<From> && !TypedExtent<To> && !std::same_as<To, From>)
      id = unit.add(RecordKind::number, record_type<To>(), 0, &id, 1);
    return ids.push(id);
  };
  map_leaves(convert, Wanted{}, value);
}
template <class Wanted, class Value>
constexpr int close_as(Module& unit, int open, const Value& value) {
  List<int> ids;
  push_as<Wanted>(unit, ids, trace_value(unit, value));
  return unit.close(open, ids.items, ids.size);
}

template <class Value>
constexpr int condition_id(Module& unit, const Value& value) {
  static_assert(std::same_as<OwnType<Value>, bool> && record_type<TracedValue<Value>>().rank == 0,
                "a condition must be a bool scalar; use any or all");
  return trace_value(unit, value).id;
}

template <class Function>
struct BodyOf {
  using type = Function;
};
template <class Body>
struct BodyOf<Fn<Body>> : BodyOf<Body> {};

/// `f(state, more...)`; if `f` does not take a tuple whole, it gets the members.
template <class Function, class State, class... More>
constexpr auto with_state(const Function& f, const State& state, const More&... more) {
  if constexpr (is_tuple<State> && !std::is_invocable_v<const typename BodyOf<Function>::type&, State, More...>) {
    return std::apply([&](const auto&... members) { return f(members..., more...); }, state);
  } else {
    return f(state, more...);
  }
}

/// The type of a loop's state: `State`, widened until `next(state)` fits it.
template <class State, class Next>
constexpr auto settled(const Next& next) {
  using Wider = Joined<State, TracedValue<decltype(next(State{}))>>;
  if constexpr (std::same_as<Wider, State>) {
    return State{};
  } else {
    return settled<Wider>(next);
  }
}

template <class Condition, class Then, class Else, class... Arguments>
constexpr auto trace_branch(Module& unit, const Condition& condition, const Then& then, const Else& otherwise,
                            const Arguments&... arguments) {
  using Result = Joined<TracedValue<decltype(then(arguments...))>, TracedValue<decltype(otherwise(arguments...))>>;
  int ids[3] = {condition_id(unit, condition), unit.open(RecordKind::region)};
  ids[1] = close_as<Result>(unit, ids[1], then(arguments...));
  ids[2] = unit.open(RecordKind::region);
  ids[2] = close_as<Result>(unit, ids[2], otherwise(arguments...));
  return fresh<Result>(unit, RecordKind::output, unit.add(RecordKind::branch, no_type, 0, ids, 3));
}

template <class Test, class Step, class Initial>
constexpr auto trace_loop(Module& unit, const Test& test, const Step& step, const Initial& initial) {
  const auto next = [&](const auto& state) { return with_state(step, state); };
  using State = decltype(settled<Joined<Initial, Initial>>(next));
  List<int> ids(2, 0);
  push_as<State>(unit, ids, initial);
  const int tests = unit.open(RecordKind::region);
  const int goes_on = condition_id(unit, with_state(test, fresh<State>(unit, RecordKind::parameter)));
  ids[0] = unit.close(tests, &goes_on, 1);
  const int steps = unit.open(RecordKind::region);
  ids[1] = close_as<State>(unit, steps, next(fresh<State>(unit, RecordKind::parameter)));
  return fresh<State>(unit, RecordKind::output, unit.add(RecordKind::loop, no_type, 0, ids.items, ids.size));
}

template <class Sequence, std::size_t Axis>
inline constexpr Dim item_dim = Sequence::dims[Axis + 1];

struct ItemOf {
  template <class Sequence, std::size_t... Axis>
  static constexpr auto without_first(std::index_sequence<Axis...>) {
    return Var<typename Sequence::element_type, item_dim<Sequence, Axis>...>{};
  }
  template <class Sequence>
  constexpr auto operator()(const Sequence&) const {
    static_assert(record_type<Sequence>().rank > 0, "scan: a sequence needs at least one axis");
    return without_first<Sequence>(std::make_index_sequence<Sequence::rank - 1>{});
  }
};

template <class First, class... Rest>
inline constexpr Dim length_dim = First::dims[0];

template <class Kinds>
struct StackOf;
template <class... Sequences>
struct StackOf<Types<Sequences...>> {
  static_assert(sizeof...(Sequences) > 0, "scan: needs at least one sequence");
  template <class T, Dim... D>
  constexpr auto operator()(const Var<T, D...>&) const {
    return Var<T, length_dim<Sequences...>,
               spelled_dim<D.constant, D.divisor, D.term0, D.term1, D.term2, D.name0, D.name1, D.name2, D.name3>...>{};
  }
};

template <class Step, class Initial, class Sequences>
constexpr auto trace_scan(Module& unit, const Step& step, const Initial& initial, const Sequences& sequences) {
  using Item = decltype(map_leaves(ItemOf{}, sequences));
  const auto next = [&](const auto& state) {
    const auto both = with_state(step, state, Item{});
    static_assert(member_count<decltype(both)> == 2, "scan: the step must return a tuple of the state and an output");
    return std::get<0>(both);
  };
  using State = decltype(settled<Joined<Initial, Initial>>(next));
  List<int> ids(1, 0), results;
  push_as<State>(unit, ids, initial);
  const int carried = ids.size - 1;
  push_ids(ids, sequences);
  const int open = unit.open(RecordKind::region);
  const auto parameters = fresh<std::tuple<State, Item>>(unit, RecordKind::parameter);
  const auto both = with_state(step, std::get<0>(parameters), std::get<1>(parameters));
  push_as<State>(unit, results, trace_value(unit, std::get<0>(both)));
  const auto output = trace_returned(unit, std::get<1>(both));
  push_ids(results, output);
  ids[0] = unit.close(open, results.items, results.size);
  using Stacked = decltype(map_leaves(StackOf<LeafKinds<Sequences>>{}, output));
  return fresh<std::tuple<State, Stacked>>(unit, RecordKind::output,
                                           unit.add(RecordKind::scan, no_type, carried, ids.items, ids.size));
}

}  // namespace weft::detail
#endif  // WEFT_IR_REGIONS_HPP


namespace weft {
namespace detail::inline WEFT_ISA {

template <class... Values>
concept InsideFn = Composite<decltype(hold_argument(std::declval<Values>()))...>::traced;

/// Stands for the value of a `let` in the expression that `Use` built.
template <class Use, class Type>
struct LetValue : Type {
  template <AxisOf<Type::rank> Axis>
    requires(dim_at<Type, Axis::dim.constant>.is_constant())
  constexpr auto dim(Axis) const {
    return StaticExtent<dim_at<Type, Axis::dim.constant>>{};
  }
};

/// Marks the value, which is traced just before the expression that uses it.
template <class Use>
struct LetBinding {
  constexpr auto operator()(auto value) const {
    value.unit->bindings.push({&type_tag<Use>, value.id});
    return value;
  }
};
struct LetResult {
  constexpr auto operator()(auto, auto result) const { return result; }
};

/// Gives a body its module, which no argument of its own may hold.
struct ModuleOf {};

struct Branching {
  constexpr auto operator()(Module* unit, auto condition, auto then, auto otherwise, auto... arguments) const {
    return trace_branch(*unit, condition, then, otherwise, arguments...);
  }
};
struct Looping {
  constexpr auto operator()(Module* unit, auto test, auto step, auto state) const {
    return trace_loop(*unit, test, step, state);
  }
};
struct Scanning {
  constexpr auto operator()(Module* unit, auto step, auto state, auto sequences) const {
    return trace_scan(*unit, step, state, sequences);
  }
};

template <std::size_t From, class Block, class Layers, class Value>
constexpr auto fold_from(const Block& block, const Layers& layers, Value value) {
  if constexpr (From == member_count<Layers>) {
    return value;
  } else if constexpr (Array<Layers> && std::same_as<decltype(block(std::get<0>(members_of(layers)), value)), Value>) {
    for (std::size_t at = From; at < layers.size(); ++at) value = block(layers[at], value);
    return value;
  } else {
    return fold_from<From + 1>(block, layers, block(std::get<From>(members_of(layers)), value));
  }
}
struct FoldingLayers {
  template <class Block>
  constexpr auto operator()(Block block, auto layers, auto value) const {
    if constexpr (Stateless<Block>) {
      return fold_from<0>(Fn<typename BodyOf<Block>::type>{}, layers, value);
    } else {
      return fold_from<0>(block, layers, value);
    }
  }
};

}  // namespace detail::inline WEFT_ISA

template <class Use, class Type>
struct detail::Tracing<detail::LetValue<Use, Type>> {
  using type = typename Type::template rebind<Var>;
  static constexpr bool traced = false;
  static constexpr type input(Module& unit) {
    int at = unit.bindings.size - 1;
    while (!same_address<const void*>(unit.bindings[at].key, &type_tag<Use>)) --at;
    return handle_to<type>(unit, unit.bindings[at].record);
  }
  static constexpr type literal(Module& unit, LetValue<Use, Type>) { return input(unit); }
};

template <>
struct detail::Tracing<detail::ModuleOf> {
  using type = Module*;
  static constexpr bool traced = false;
  static constexpr type input(Module& unit) { return &unit; }
  static constexpr type literal(Module& unit, ModuleOf) { return &unit; }
};

inline namespace WEFT_ISA {

/// `use(value)`, in which `value` is computed once however often it is used.
template <class Value, class Use>
constexpr auto let(Value&& value, Use use) {
  using namespace detail;
  if constexpr (Stateless<Use>) {
    return apply_body<Use>(hold_argument(static_cast<Value&&>(value)));
  } else if constexpr (InsideFn<Value> || !TensorLike<Value>) {
    return use(value);
  } else {
    auto result = hold_argument(use(LetValue<Use, typename std::remove_cvref_t<Value>::shaped_type>{}));
    return apply_body<LetResult>(apply_body<LetBinding<Use>>(hold_argument(static_cast<Value&&>(value))),
                                 std::move(result));
  }
}

/// `then(arguments...)` if the `bool` scalar `condition` holds, else `otherwise(arguments...)`. Only that arm runs.
/// A dimension on which the arms differ is `dyn`.
template <class Condition, class Then, class Else, class... Arguments>
  requires detail::InsideFn<Condition, Arguments...> || (detail::Stateless<Then> && detail::Stateless<Else>)
constexpr auto if_else(Condition&& condition, Then then, Else otherwise, Arguments&&... arguments) {
  using namespace detail;
  if constexpr (InsideFn<Condition, Arguments...>) {
    Module& unit = module_in(condition, arguments...);
    return trace_branch(unit, condition, then, otherwise, trace_value(unit, arguments)...);
  } else {
    return apply_body<Branching>(ModuleOf{}, hold_argument(condition), then, otherwise, hold_argument(arguments)...);
  }
}
template <class Condition, class Then, class Else, class... Arguments, class Why = detail::Captures>
  requires(!detail::InsideFn<Condition, Arguments...> && !(detail::Stateless<Then> && detail::Stateless<Else>))
auto if_else(Condition&&, Then, Else, Arguments&&...) WEFT_REFUSED;

/// `while (test(state)) state = step(state);`, and then `state`: a tensor, a number, or a tuple or struct of them. A
/// dimension that `step` changes is `dyn`. If the functions capture, `state` must hold a value of the enclosing `fn`.
template <class Test, class Step, class State>
  requires detail::InsideFn<State> || (detail::Stateless<Test> && detail::Stateless<Step>)
constexpr auto while_loop(Test test, Step step, State&& state) {
  using namespace detail;
  if constexpr (InsideFn<State>) {
    Module& unit = module_in(state);
    return trace_loop(unit, test, step, trace_value(unit, state));
  } else {
    return apply_body<Looping>(ModuleOf{}, test, step, hold_argument(state));
  }
}
template <class Test, class Step, class State, class Why = detail::Captures>
  requires(!detail::InsideFn<State> && !(detail::Stateless<Test> && detail::Stateless<Step>))
auto while_loop(Test, Step, State&&) WEFT_REFUSED;

/// For each `x` along the first axis of `sequences`, `std::tuple{state, y} = step(state, x)`. Gives a tuple of the last
/// state and every `y`, stacked. Each of the three may be a tuple or a struct.
template <class Step, class State, class Sequences>
  requires detail::InsideFn<State, Sequences> || detail::Stateless<Step>
constexpr auto scan(Step step, State&& state, Sequences&& sequences) {
  using namespace detail;
  if constexpr (InsideFn<State, Sequences>) {
    Module& unit = module_in(state, sequences);
    const auto initial = trace_value(unit, state);
    return trace_scan(unit, step, initial, trace_value(unit, sequences));
  } else {
    return apply_body<Scanning>(ModuleOf{}, step, hold_argument(state), hold_argument(sequences));
  }
}
template <class Step, class State, class Sequences, class Why = detail::Captures>
  requires(!detail::InsideFn<State, Sequences> && !detail::Stateless<Step>)
auto scan(Step, State&&, Sequences&&) WEFT_REFUSED;

/// `for (auto layer : layers) value = block(layer, value);`, for an array or a tuple. `block` is traced and compiled
/// once for each signature.
template <class Block, detail::Tree Layers, class Value>
  requires detail::InsideFn<Layers, Value> || detail::Stateless<Block>
constexpr auto fold(Block block, Layers&& layers, Value&& value) {
  using namespace detail;
  if constexpr (InsideFn<Layers, Value>) {
    return FoldingLayers{}(block, layers, trace_value(module_in(layers, value), value));
  } else {
    return apply_body<FoldingLayers>(block, hold_argument(layers), hold_argument(value));
  }
}
template <class Block, detail::Tree Layers, class Value, class Why = detail::Captures>
  requires(!detail::InsideFn<Layers, Value> && !detail::Stateless<Block>)
auto fold(Block, Layers&&, Value&&) WEFT_REFUSED;

/// Inside a `fn` or a `Lower`, an integer scalar as a size: `narrow(x, 0, as_size(sum(mask)))`.
template <Element T>
  requires(is_integer(dtype_of<T>))
constexpr SizeVar<dyn> as_size(const Var<T>& scalar) {
  const int wide = as_type<index_t>(scalar).id;
  return detail::handle_to<SizeVar<dyn>>(
      *scalar.unit, scalar.unit->add(detail::RecordKind::as_size, detail::Seen<SizeVar<dyn>>::type, 0, &wide, 1));
}

}  // namespace WEFT_ISA

// Inside a fn, comparing run-time integers gives a `bool` scalar.
#define WEFT_TRACED_COMPARISON(sign, Tag)                              \
  template <detail::ExtentLike Left, detail::ExtentLike Right>         \
    requires detail::TracedSize<Left> || detail::TracedSize<Right>     \
  constexpr auto operator sign(const Left& left, const Right& right) { \
    return call<op::Tag>(left, right);                                 \
  }
WEFT_TRACED_COMPARISON(==, Equal)
WEFT_TRACED_COMPARISON(!=, NotEqual)
WEFT_TRACED_COMPARISON(<, Less)
WEFT_TRACED_COMPARISON(<=, LessEqual)
WEFT_TRACED_COMPARISON(>, Greater)
WEFT_TRACED_COMPARISON(>=, GreaterEqual)
#undef WEFT_TRACED_COMPARISON

}  // namespace weft
#endif  // WEFT_OPS_CONTROL_HPP

#ifndef WEFT_OPS_JOINS_HPP
#define WEFT_OPS_JOINS_HPP
// Ops that put tensors side by side.


namespace weft {
namespace op {
struct Concat : Op<"concat", attr::Axis> {};
struct Stack : Op<"stack", attr::Axis> {};
struct UpdateSlice : Op<"update_slice", attr::Axis> {
  static constexpr int first_size = 2;
  static constexpr detail::Role role = detail::Role::update;
};
}  // namespace op

namespace detail {
/// Requires two tensors to agree in type and on every axis but `except`, and gives the better known dimensions.
constexpr TensorType agree(TensorType a, const TensorType& b, int except) {
  require_same_dtype(a, b);
  require<"the ranks differ">(a, a.rank == b.rank);
  for (int at = 0; at < a.rank && a.rank == b.rank; ++at) {
    if (at == except) continue;
    require<"extents differ">(a.dim(at) == b.dim(at));
    if (a.dim(at).is_dyn() || b.dim(at).is_constant()) a.extents[at] = b.extents[at];
  }
  return a;
}
}  // namespace detail

template <>
struct Rel<op::Concat> {
  static constexpr TensorType infer(auto attrs, TensorType first, std::same_as<TensorType> auto... rest) {
    const int along = one_axis(first, attrs.get(axis<0>));
    ((first = detail::agree(first, rest, along)), ...);
    return first.with_dim(along, (first.dim(along) + ... + rest.dim(along)));
  }
};
template <>
struct Primitive<op::Concat> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto attrs, const auto&... pieces) {
    (graph.with_operand(pieces.node), ...);
    return graph.add(detail::Kind::join, result, one_axis(result, attrs.get(axis<0>)));
  }
};
/// `concat(a, b, ..., axis<1>)`; the first axis by default.
WEFT_FUNCTION(concat, op::Concat);

template <>
struct Rel<op::Stack> {
  static constexpr TensorType infer(auto attrs, TensorType first, std::same_as<TensorType> auto... rest) {
    ((first = detail::agree(first, rest, -1)), ...);
    const auto along = attrs.get(axis<0>);
    const TensorType piece = Rel<op::ExpandDims>::infer(Attrs<decltype(attrs.get(axis<0>))>{}, first);
    return piece.with_dim(one_axis(piece, along), 1 + sizeof...(rest));
  }
};
template <>
struct Lower<op::Stack> {
  static constexpr auto apply(auto attrs, auto... pieces) {
    return concat(expand_dims(pieces, attrs.get(axis<0>))..., attrs);
  }
};
/// `stack(a, b, ..., axis<1>)` joins tensors of one shape along a new axis, the first by default.
WEFT_FUNCTION(stack, op::Stack);

template <>
struct Rel<op::UpdateSlice> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType value, Size start) {
    const int along = one_axis(x, attrs.get(axis<0>));
    detail::agree(x, value, along);
    require<"the value does not fit at this start", IndexError>(start >= 0 && start + value.dim(along) <= x.dim(along));
    return x;
  }
};
template <>
struct Lower<op::UpdateSlice> {
  static constexpr auto apply(auto attrs, auto x, auto value, auto start) {
    constexpr Constant<axis_in<decltype(attrs), x.rank, 0>> along;
    const auto end = start + value.dim(along);
    return concat(narrow(x, Constant<0>{}, start, attrs), value, narrow(x, end, x.dim(along) - end, attrs), attrs);
  }
};
/// `update_slice(x, value, start, axis<1>)` is `x` with `value` in place of its elements from `start` on.
WEFT_FUNCTION(update_slice, op::UpdateSlice);

}  // namespace weft
#endif  // WEFT_OPS_JOINS_HPP

#ifndef WEFT_OPS_LAYERS_HPP
#define WEFT_OPS_LAYERS_HPP
// Normalising layers. They are formulas like a user's own, and owe their speed to the scheduler.

#include <limits>
#include <utility>


namespace weft {
namespace attr {
struct Epsilon : AttributeKey<"epsilon"> {};
}  // namespace attr

/// What a normalising layer adds to the variance.
constexpr auto epsilon(double value) { return number_attribute<attr::Epsilon>(value); }
template <Element T>
constexpr auto epsilon(NumberVar<T> value) {
  return number_attribute<attr::Epsilon>(value);
}

namespace op {
struct Softmax : Op<"softmax", attr::Axis> {};
struct LogSoftmax : Op<"log_softmax", attr::Axis> {};
struct LayerNorm : Op<"layer_norm", attr::Epsilon> {};
struct RmsNorm : Op<"rms_norm", attr::Epsilon> {};
}  // namespace op

template <>
struct Rel<op::Softmax> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    require_floating(x);
    require<"needs at least one axis">(x, x.rank > 0);
    axis_set(x, attrs);
    return x;
  }
};
template <>
struct Lower<op::Softmax> {
  static constexpr auto apply(auto attrs, auto x) {
    const auto along = attrs.get(axis<-1>);
    const auto weights = exp(widen(x) - max(widen(x), along, keepdims, allow_empty));
    return typed_like(x, weights / sum(weights, along, keepdims));
  }
};
/// `exp(x) / sum(exp(x))` along an axis, the last by default.
WEFT_FUNCTION(softmax, op::Softmax);

template <>
struct Rel<op::LogSoftmax> : Rel<op::Softmax> {};
template <>
struct Lower<op::LogSoftmax> {
  static constexpr auto apply(auto attrs, auto x) {
    const auto along = attrs.get(axis<-1>);
    const auto shifted = widen(x) - max(widen(x), along, keepdims, allow_empty);
    return typed_like(x, shifted - log(sum(exp(shifted), along, keepdims)));
  }
};
/// `log(softmax(x))`, without underflow.
WEFT_FUNCTION(log_softmax, op::LogSoftmax);

namespace detail {

/// The relation of a layer that normalises over the last axes, and takes up to `Most` parameters of their shape.
template <std::size_t Most>
struct NormRel {
  template <std::same_as<TensorType>... Parameters>
    requires(sizeof...(Parameters) <= Most)
  static constexpr TensorType infer(auto, TensorType x, Parameters... parameters) {
    require_floating(x);
    require<"needs at least one axis">(x, x.rank > 0);
    const TensorType all[] = {parameters..., x};
    for (const TensorType* parameter = all; parameter != all + sizeof...(Parameters); ++parameter) {
      require_same_dtype(x, *parameter);
      require<"the parameters must match the last axes">(
          x, parameter->rank == all[0].rank && parameter->rank > 0 && parameter->rank <= x.rank);
      for (int back = 1; back <= parameter->rank; ++back) {
        require<"the parameters must match the last axes">(parameter->dim(-back) == x.dim(-back));
      }
    }
    return x;
  }
};

/// The axes that a layer with these parameters normalises over.
template <class... Parameters>
constexpr auto normalised_axes(Parameters...) {
  constexpr index_t ranks[] = {Parameters::rank..., 1};
  return []<index_t... Back>(std::integer_sequence<index_t, Back...>) {
    return axes<(-1 - Back)...>;
  }(std::make_integer_sequence<index_t, ranks[0]>{});
}

constexpr auto scaled(auto x) { return x; }
constexpr auto scaled(auto x, auto scale, auto... shift) { return ((x * widen(scale)) + ... + widen(shift)); }

}  // namespace detail

template <>
struct Rel<op::LayerNorm> : detail::NormRel<2> {};
template <>
struct Lower<op::LayerNorm> {
  static constexpr auto apply(auto attrs, auto x, auto... parameters) {
    const auto over = detail::normalised_axes(parameters...);
    const auto value = widen(x);
    const auto scale = rsqrt(var(value, over, keepdims) + attrs.get(epsilon(1e-5)).value());
    return typed_like(x, detail::scaled((value - mean(value, over, keepdims)) * scale, parameters...));
  }
};
/// `layer_norm(x, gamma, beta, epsilon(1e-5))`, over the axes that `gamma` has. Without `gamma`, over the last axis.
WEFT_FUNCTION(layer_norm, op::LayerNorm);

template <>
struct Rel<op::RmsNorm> : detail::NormRel<1> {};
template <>
struct Lower<op::RmsNorm> {
  static constexpr auto apply(auto attrs, auto x, auto... parameters) {
    const auto value = widen(x);
    const auto added =
        attrs.get(epsilon(std::numeric_limits<typename decltype(value)::element_type>::epsilon())).value();
    const auto scale = rsqrt(mean(value * value, detail::normalised_axes(parameters...), keepdims) + added);
    return typed_like(x, detail::scaled(value * scale, parameters...));
  }
};
/// `rms_norm(x, gamma)`. As in PyTorch, `epsilon` defaults to the machine epsilon: `double`'s, or else `float`'s.
WEFT_FUNCTION(rms_norm, op::RmsNorm);

}  // namespace weft
#endif  // WEFT_OPS_LAYERS_HPP

#ifndef WEFT_OPS_PAD_HPP
#define WEFT_OPS_PAD_HPP
// Views that reach past their operand's ends.


namespace weft {
namespace attr {
struct PadValue : AttributeKey<"pad_value"> {};
struct PadMode : AttributeKey<"pad_mode"> {};
}  // namespace attr

/// How `pad` fills: by repeating the end element, by mirroring about it, or from the other end.
inline constexpr Attribute<attr::PadMode, 1> pad_edge{};
inline constexpr Attribute<attr::PadMode, 2> pad_reflect{};
inline constexpr Attribute<attr::PadMode, 3> pad_wrap{};

/// Makes `pad` fill with this number instead of 0.
template <Number Value>
constexpr auto pad_value(Value value) {
  using Kept = std::conditional_t<is_floating(dtype_of<Value>), double, index_t>;
  return number_attribute<attr::PadValue>(static_cast<Kept>(value));
}
template <std::derived_from<detail::Handle> Value>
  requires(!TensorLike<Value>)
constexpr auto pad_value(Value value) {
  return number_attribute<attr::PadValue>(value);
}

namespace op {
struct Pad : Op<"pad", attr::Axis, attr::PadValue, attr::PadMode> {
  static constexpr int first_size = 1;
};
struct Tile : Op<"tile", attr::None> {
  static constexpr int first_size = 1;
};
}  // namespace op

template <>
struct Rel<op::Pad> {
  static constexpr TensorType infer(auto attrs, TensorType x, Size before, Size after) {
    require<"the amount is negative", ValueError>(before >= 0 && after >= 0);
    require<"takes a value or a mode, not both">(x, !attrs.has(pad_edge) || !attrs.has(pad_value(0)));
    const bool fraction = detail::WeakNumber<decltype(attrs.get(pad_value(0)).value())>;
    require_dtype<"the value does not fit the element type">(x, is_floating(x.dtype) || !fraction);
    const unsigned padded = axis_set(x, attrs);
    TensorType result = x;
    for (int at = 0; at < x.rank; ++at) {
      if (!in_set(padded, at)) continue;
      if (attrs.has(pad_edge))
        require<"an empty axis has nothing to repeat", ValueError>(x.dim(at) > 0 || before + after == 0);
      result = result.with_dim(at, x.dim(at) + before + after);
    }
    return result;
  }
};
template <>
struct Lower<op::Pad> {
  /// Positions `first` to `last` along an axis, which may lie outside it.
  template <index_t At>
  static constexpr auto window(auto attrs, auto x, auto first, auto last) {
    constexpr index_t mode = decltype(attrs.get(Attribute<attr::PadMode, 0>{}))::value;
    const auto extent = x.dim(Constant<At>{});
    const auto position = with_trailing_axes<x.rank - 1 - At>(arange(first, last));
    const auto read = [&](auto at) { return call<op::Gather>(x, at, axis<At>); };
    if constexpr (mode == pad_edge.value) {
      return read(position);
    } else if constexpr (mode == pad_wrap.value) {
      return read(position % extent);
    } else if constexpr (mode == pad_reflect.value) {
      const auto period = (extent - 1) * 2;
      return read(minimum(position % period, period - position % period));
    } else {
      const auto value = full<typename decltype(x)::element_type>(attrs.get(pad_value(0)).value());
      return where(position >= 0 && position < extent, read(position), value);
    }
  }

  /// Along the last axis a lookup would go element by element, so there only the margins take one.
  template <index_t At>
  static constexpr auto along(auto attrs, auto x, auto before, auto after) {
    const auto extent = x.dim(Constant<At>{});
    if constexpr (At + 1 < x.rank) {
      return window<At>(attrs, x, -before, extent + after);
    } else {
      return concat(window<At>(attrs, x, -before, Constant<0>{}), x, window<At>(attrs, x, extent, extent + after),
                    axis<At>);
    }
  }

  template <index_t... Axes>
  static constexpr bool names(Attribute<attr::Axis, Axes...>, index_t at, index_t rank) {
    return ((Axes == at || Axes + rank == at) || ...);
  }

  template <index_t At = 0>
  static constexpr auto apply(auto attrs, auto x, auto before, auto after) {
    if constexpr (At == x.rank) {
      return x;
    } else if constexpr (attrs.has(axes<>) && !names(decltype(attrs.get(axes<>)){}, At, x.rank)) {
      return apply<At + 1>(attrs, x, before, after);
    } else {
      return apply<At + 1>(attrs, along<At>(attrs, x, before, after), before, after);
    }
  }
};
/// `pad(x, before, after, axes<0, 1>, pad_reflect)` extends the named axes, or all of them, at both ends.
WEFT_FUNCTION(pad, op::Pad);

template <>
struct Rel<op::Tile> {
  static constexpr TensorType infer(auto, TensorType x, std::same_as<Size> auto... counts) {
    TensorType repeats = x.leading(0), result = x.leading(0);
    (require<"a count is negative", ValueError>(counts >= 0), ...);
    (repeats.append(counts), ...);
    for (int back = detail::larger(x.rank, repeats.rank); back > 0; --back) {
      result.append((back <= x.rank ? x.dim(-back) : 1) * (back <= repeats.rank ? repeats.dim(-back) : 1));
    }
    return result;
  }
};
template <>
struct Lower<op::Tile> {
  static constexpr auto apply(auto, auto x) { return x; }
  static constexpr auto apply(auto attrs, auto x, auto count, auto... rest) {
    constexpr int later = sizeof...(rest);
    if constexpr (x.rank <= later) {
      return apply(attrs, expand_dims(x, axis<0>), count, rest...);
    } else if constexpr (std::same_as<decltype(count), Constant<1>>) {
      return apply(attrs, x, rest...);
    } else {
      const auto extent = x.dim(Constant<-1 - later>{});
      return apply(attrs,
                   call<op::Gather>(x, with_trailing_axes<later>(arange(extent * count) % extent), axis<-1 - later>),
                   rest...);
    }
  }
};
/// `tile(x, 2_c, 3_c)` repeats `x` that many times along its last axes.
WEFT_FUNCTION(tile, op::Tile);

}  // namespace weft
#endif  // WEFT_OPS_PAD_HPP

#ifndef WEFT_OPS_RANDOM_HPP
#define WEFT_OPS_RANDOM_HPP
// Random tensors. Each element is a hash of the seed and its position, so it depends on no state, thread or device.


namespace weft {
namespace op {
struct RandomUniform : FromSizes<"random_uniform"> {};
struct RandomNormal : FromSizes<"random_normal"> {};
}  // namespace op

namespace detail {

struct RandomRel {
  static constexpr TensorType infer(auto attrs, Size seed, std::same_as<Size> auto... extents) {
    const TensorType result = ExtentsRel::infer(attrs, extents...);
    require<"needs a floating type">(seed, is_floating(result.dtype));
    return result;
  }
};

/// The output function of the SplitMix64 generator.
constexpr auto scramble(auto state) {
  const auto first = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9U;
  const auto second = (first ^ (first >> 27)) * 0x94D049BB133111EBU;
  return second ^ (second >> 31);
}

constexpr auto random_bits(auto seed, auto... extents) {
  const auto count = (Constant<1>{} * ... * extents);
  const auto stream = scramble(cast<std::uint64_t>(full<index_t>(seed)) + 0x9E3779B97F4A7C15U);
  return scramble(reshape(arange<std::uint64_t>(count), extents...) * 0x9E3779B97F4A7C15U + stream);
}

/// A multiple of 2^-digits in [0, 1), which T holds exactly.
template <class T>
constexpr auto unit_interval(auto bits) {
  constexpr int digits = std::same_as<T, bf16>  ? 8
                         : std::same_as<T, f16> ? 11
                                                : std::numeric_limits<compute_type<T>>::digits;
  using Whole = std::conditional_t<(digits > 31), std::int64_t, std::int32_t>;
  return cast<compute_type<T>>(cast<Whole>(bits >> (64 - digits))) * (1.0 / static_cast<double>(index_t{1} << digits));
}

}  // namespace detail

template <>
struct Rel<op::RandomUniform> : detail::RandomRel {};
template <>
struct Lower<op::RandomUniform> {
  static constexpr auto apply(auto attrs, auto seed, auto... extents) {
    using T = element_for<out_dtype(decltype(attrs){}, DType::float32)>;
    return as_type<T>(detail::unit_interval<T>(detail::random_bits(seed, extents...)));
  }
};
/// `random_uniform<T>(seed, dims...)`: uniform in [0, 1).
WEFT_TYPED_FUNCTION(random_uniform, op::RandomUniform, T = float);

template <>
struct Rel<op::RandomNormal> : detail::RandomRel {};
template <>
struct Lower<op::RandomNormal> {
  static constexpr auto apply(auto attrs, auto seed, auto... extents) {  // the Box-Muller transform
    using T = element_for<out_dtype(decltype(attrs){}, DType::float32)>;
    const auto bits = detail::random_bits(seed, extents...);
    const auto radius = sqrt(-2 * log(1 - detail::unit_interval<compute_type<T>>(bits)));
    return as_type<T>(radius * cos(6.283185307179586 * detail::unit_interval<compute_type<T>>(detail::scramble(bits))));
  }
};
/// `random_normal<T>(seed, dims...)`: mean 0 and variance 1.
WEFT_TYPED_FUNCTION(random_normal, op::RandomNormal, T = float);

}  // namespace weft
#endif  // WEFT_OPS_RANDOM_HPP

#ifndef WEFT_OPS_TAP_HPP
#define WEFT_OPS_TAP_HPP
// Names a value for `observe`.

#include <utility>


namespace weft {
namespace attr {
/// Text, as one value for each character.
struct Name : AttributeKey<"name"> {};
}  // namespace attr

namespace op {
struct Tap : Reshaping<"tap", attr::Name> {};
}  // namespace op

template <>
struct Rel<op::Tap> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    const auto name = attrs.get(Attribute<attr::Name>{});
    bool plain = name.size > 0;
    for (int i = 0; i < name.size; ++i) plain = plain && name.values[i] != ' ' && name.values[i] != ',';
    require<"needs a name without spaces or commas">(x, plain);
    return x;
  }
};

namespace detail {
template <Text Name, std::size_t... Position>
constexpr auto spell_name(std::index_sequence<Position...>) {
  return Attribute<attr::Name, static_cast<unsigned char>(Name.chars[Position])...>{};
}
template <Text Name>
using NameAttribute = decltype(spell_name<Name>(std::make_index_sequence<sizeof(Name.chars) - 1>{}));
}  // namespace detail

/// `tap<"hidden">(x)` is `x`, at no cost. `observe` finds it by that name.
WEFT_FUNCTION_AS(tap, (op::Tap), (detail::Text Name, ), detail::HasTensor<Arguments...>,
                 (Arguments..., detail::NameAttribute<Name>),
                 (static_cast<Arguments&&>(arguments)..., detail::NameAttribute<Name>{}));

}  // namespace weft
#endif  // WEFT_OPS_TAP_HPP

#ifndef WEFT_PASSES_CLEANUP_HPP
#define WEFT_PASSES_CLEANUP_HPP
// The passes that need to know nothing about an op: merging, dropping and inlining.

#ifndef WEFT_PASSES_MODULE_OF_HPP
#define WEFT_PASSES_MODULE_OF_HPP
// A module as a value: a `fn` that is typed for its arguments, and whose records are constants.

#include <tuple>

#ifndef WEFT_PASSES_COPIER_HPP
#define WEFT_PASSES_COPIER_HPP
// Copies records from one module to another, which is the frame of every pass.

#ifndef WEFT_PASSES_FLATTEN_HPP
#define WEFT_PASSES_FLATTEN_HPP
// Copies a module with every call to a function replaced by its body, and equal records merged.


namespace weft::detail {

/// Adds records to a module. One that equals an earlier record which is still in scope is not added again.
class Merger {
 public:
  constexpr explicit Merger(Module& target) : unit_(target) {}

  /// `record` with the operands `ids`; its own operands are ignored. Closing a region needs `bits` to be its start.
  constexpr int add(const Record& record, const int* ids) {
    int newest = -1;
    for (int i = 0; i < record.count; ++i) newest = larger(newest, ids[i]);
    const bool merges = is_pure(record);
    int& first = newest < 0 ? first_leaves_[static_cast<int>(absolute(record.bits % 61))] : links_[newest].first_user;
    for (int other = merges ? first : -1; other >= 0; other = links_[other].next_user) {
      const int scope = links_[other].scope;
      if ((scope < 0 || (unit_.records[scope].bits < 0 && scope >= function_)) && (scope >= 0 || function_ < 0) &&
          equal(unit_.records[other], record, ids))
        return other;
    }
    const int id = unit_.records.size, next = first;
    if (merges) first = id;
    links_.push({-1, next, scope_, function_});
    unit_.add(record.kind, record.type, record.bits, ids, record.count, record.op);
    unit_.records[id].origin = record.origin;
    if (record.kind == RecordKind::function || record.kind == RecordKind::region) {
      unit_.records[scope_ = id].bits = -1;
      if (record.kind == RecordKind::function) function_ = id;
    } else if (record.kind == RecordKind::close) {
      unit_.records[id].bits = scope_;
      unit_.records[scope_].bits = id;
      function_ = links_[scope_].function;
      scope_ = links_[scope_].scope;
    }
    return id;
  }

 private:
  struct Link {
    int first_user, next_user;  // records are chained by their newest operand
    int scope, function;        // the region and the function that it lies in, or -1
  };

  static constexpr bool is_pure(const Record& record) {
    return (record.kind >= RecordKind::literal && record.kind <= RecordKind::invoke) ||
           (record.kind == RecordKind::packed && record.bits == 0);
  }
  constexpr bool equal(const Record& known, const Record& record, const int* ids) const {
    if (known.kind != record.kind || known.bits != record.bits || known.count != record.count) return false;
    for (int i = 0; i < record.count; ++i) {
      if (unit_.operands.items[known.first_operand + i] != ids[i]) return false;
    }
    return record.op != nullptr ? same_address(known.op, record.op) : same_type(known.type, record.type);
  }

  Module& unit_;
  List<Link> links_;
  List<int> first_leaves_{61, -1};
  int scope_ = -1, function_ = -1;
};

/// What a call turns into when it is lowered.
struct Expansion {
  const Descriptor* op;
  int weight;    // how many records
  bool heavy;    // one is a contraction or a Kernel
  bool kernel;   // one is a Kernel
  bool dynamic;  // one is a branch, a loop, a packed call or a size that depends on data
};

/// Finds out by lowering one call of each signature, and taking the records back.
class Expansions {
 public:
  constexpr explicit Expansions(Module& unit) : unit_(unit) {}

  constexpr Expansion of(int id) {
    const Record record = unit_.records[id];
    if (record.kind != RecordKind::call) return {nullptr, 1, false, false, record.kind >= RecordKind::as_size};
    if (!record.op->expands)
      return {record.op, 1, record.op->role >= Role::product, record.op->role == Role::kernel, false};
    for (int i = known_.size - 1; i >= 0; --i) {
      if (same_address(known_.items[i].op, record.op)) return known_.items[i];
    }
    const int first = unit_.records.size, operands = unit_.operands.size, table = unit_.table.size;
    unit_.expand(id);
    Expansion all{record.op, 1, false, false, false};
    for (int part = first, last = unit_.records.size; part < last; ++part) {
      const Expansion one = of(part);
      all = {record.op, all.weight + one.weight, all.heavy || one.heavy, all.kernel || one.kernel,
             all.dynamic || one.dynamic};
    }
    unit_.records.size = first;
    unit_.operands.size = operands;
    unit_.table.size = table;
    return known_[known_.push(all)];
  }

 private:
  Module& unit_;
  List<Expansion> known_;
};

/// Leaves in `target` no `function` or `invoke`, and no call whose Lower is dynamic. `source` grows by those Lowers.
class Flattening {
 public:
  List<int> place;  // in `target`, of each record of `source`
  List<int> seams;  // the records of `target` at which the body of a long function starts or ends

  /// Leaf i is replaced by leaf `stands_for[i]`, if that is given.
  constexpr Flattening(Module& source, Module& target, const int* stands_for = nullptr)
      : place(source.records.size, -1), source_(source), merger_(target), expansions_(source) {
    for (int i = 0; i < source.leaves.size; ++i) {
      Leaf leaf = source.leaves[i];
      const int own = merger_.add(source.records[leaf.record], nullptr);
      place[leaf.record] = stands_for == nullptr ? own : stands_for[i];
      leaf.record = own;
      target.leaves.push(leaf);
    }
    target.buffer_count = source.buffer_count;
    target.fact_count = source.fact_count;
    copy(0, source.records.size, target);
    for (const unsigned char byte : source.table) target.table.push(byte);
  }

 private:
  static constexpr int long_function = 32;

  constexpr void copy(int first, int last, Module& target) {
    List<int> ids;
    for (int id = first; id < last; ++id) {
      const Record record = source_.records.items[id];
      const int* given = source_.operands.items + record.first_operand;
      if (record.kind <= RecordKind::size_input) continue;
      if (record.kind == RecordKind::function) {
        id = static_cast<int>(record.bits);
      } else if (record.kind == RecordKind::invoke) {
        inline_call(id, target);
      } else if (record.kind == RecordKind::output && source_.records[given[0]].kind == RecordKind::invoke) {
        place[id] = results_[place[given[0]] + static_cast<int>(record.bits)];
      } else if (record.kind == RecordKind::call && expansions_.of(id).dynamic) {
        const int start = source_.records.size, result = source_.expand(id), end = source_.records.size;
        while (place.size < end) place.push(-1);
        copy(start, end, target);
        place[id] = place[result];
      } else {
        ids.size = 0;
        for (int i = 0; i < record.count; ++i) ids.push(given[i] < 0 ? -1 : place.items[given[i]]);
        place.items[id] = merger_.add(record, ids.items);
      }
    }
  }

  constexpr void inline_call(int id, Module& target) {
    const int close = source_.operand(id, 0), open = static_cast<int>(source_.records[close].bits);
    const int count = source_.records[id].count - 1;
    for (int i = 0; i < count; ++i) place[open + 1 + i] = place[source_.operand(id, 1 + i)];
    const bool is_long = close - open - count > long_function;
    if (is_long) seams.push(target.records.size);
    copy(open + 1 + count, close, target);
    if (is_long) seams.push(target.records.size);
    place[id] = results_.size;
    for (int i = 0; i < source_.records[close].count; ++i) results_.push(place[source_.operand(close, i)]);
  }

  Module& source_;
  Merger merger_;
  Expansions expansions_;
  List<int> results_;
};

}  // namespace weft::detail
#endif  // WEFT_PASSES_FLATTEN_HPP

#ifndef WEFT_PASSES_LISTING_HPP
#define WEFT_PASSES_LISTING_HPP
// A finished module, read-only, and how one is kept as a constant between passes.


namespace weft::detail {

/// The records of a module and its results. Its inputs come first, and each `output` directly follows its source.
struct Listing {
  const Record* records;
  const int* operands;
  const unsigned char* table;
  const int* results;
  int size, result_count;

  constexpr const int* operands_of(int id) const { return operands + records[id].first_operand; }
  constexpr int operand(int id, int position) const { return operands[records[id].first_operand + position]; }
  constexpr bool is(int id, RecordKind kind) const { return id < size && records[id].kind == kind; }
  constexpr bool is_input(int id) const { return id < size && records[id].kind <= RecordKind::size_input; }
  constexpr bool opens(int id) const { return is(id, RecordKind::function) || is(id, RecordKind::region); }
  /// The `close` of a function or a region, or the record that a `close` ends.
  constexpr int other_end(int id) const { return static_cast<int>(records[id].bits); }
};

/// Valid until `unit` grows.
constexpr Listing listing_of(const Module& unit, const List<int>& results) {
  return {unit.records.items, unit.operands.items, unit.table.items, results.items, unit.records.size, results.size};
}

constexpr bool same_name(const char* a, const char* b) {
  while (*a == *b && *a != '\0') ++a, ++b;
  return *a == *b;
}

constexpr bool calls(const Record& record, const char* op) {
  return record.kind == RecordKind::call && same_name(record.op->name, op);
}

/// Whether a record only writes a constant, a size or a number, so that it may be repeated freely.
constexpr bool is_spelling(const Record& record) {
  return record.kind >= RecordKind::literal && record.kind <= RecordKind::number;
}

/// The number of elements, or -1 if an extent is not a constant.
constexpr index_t static_count(const StaticType& type) {
  index_t count = 1;
  for (int axis = 0; axis < type.rank; ++axis) {
    if (!type.dims[axis].is_constant()) return -1;
    count *= type.dims[axis].constant;
  }
  return count;
}

/// Appends, for each record, the start of the innermost function or region around it, or -1. A `close` lies inside.
constexpr void find_scopes(const Listing& unit, List<int>& scopes) {
  scopes.reserve(unit.size);
  for (int id = 0, scope = -1; id < unit.size; ++id) {
    scopes.push(scope);
    if (unit.records[id].kind < RecordKind::function) continue;
    if (unit.opens(id)) scope = id;
    if (unit.is(id, RecordKind::close)) scope = scopes[scope];
  }
}

/// Extends `marks` to the `close` of each body that holds a marked record, and to each record that runs such a body.
constexpr void mark_callers(const Listing& unit, const List<int>& scopes, const List<bool>& marks) {
  for (int id = 0; id < unit.size; ++id) {
    const Record& record = unit.records[id];
    if (record.kind == RecordKind::close) continue;
    for (int i = 0; record.kind >= RecordKind::invoke && i < record.count; ++i) {
      const int body = unit.operand(id, i);
      if (body >= 0 && unit.is(body, RecordKind::close) && marks[body]) marks[id] = true;
    }
    if (marks.items[id] && scopes[id] >= 0) marks[unit.other_end(scopes[id])] = true;
  }
}

/// Marks packed calls and their callers.
constexpr void find_effects(const Listing& unit, const List<int>& scopes, const List<bool>& marks) {
  for (int id = 0; id < unit.size; ++id) marks.items[id] = unit.records[id].kind == RecordKind::packed;
  mark_callers(unit, scopes, marks);
}

/// The first attribute of this name, which is the one that counts, or `op.attribute_count`.
constexpr int find_attribute(const Descriptor& op, const char* name) {
  int which = 0;
  while (which < op.attribute_count && !same_name(op.attributes[which].name, name)) ++which;
  return which;
}

/// The operand that holds the number of attribute `which`.
constexpr int attribute_operand(const Descriptor& op, int which) {
  int position = op.operand_count;
  for (int i = 0; i < which; ++i) position += op.attributes[i].count < 0 ? 1 : 0;
  return position;
}

constexpr bool same_values(const AttributeValue& a, const AttributeValue& b) {
  bool same = a.count == b.count;
  for (int i = 0; same && i < a.count; ++i) same = a.values[i] == b.values[i];
  return same;
}

template <int Room>
struct Snapshot {
  Record records[Room];
  int operands[2 * Room], results[Room];
  unsigned char table[8 * Room];
  int size, result_count, room_needed;
};

/// Holds nothing but `room_needed` if that is more than `Room`.
template <int Room>
constexpr Snapshot<Room> take_snapshot(void (*build)(Module&, List<int>&)) {
  Module unit;
  List<int> results;
  build(unit, results);
  Snapshot<Room> out{};
  out.room_needed =
      larger(larger(unit.records.size, results.size), larger((unit.operands.size + 1) / 2, (unit.table.size + 7) / 8));
  if (out.room_needed > Room) return out;
  for (; out.size < unit.records.size; ++out.size) out.records[out.size] = unit.records.items[out.size];
  for (; out.result_count < results.size; ++out.result_count) out.results[out.result_count] = results[out.result_count];
  for (int i = 0; i < unit.operands.size; ++i) out.operands[i] = unit.operands.items[i];
  for (int i = 0; i < unit.table.size; ++i) out.table[i] = unit.table.items[i];
  return out;
}

template <class Source, int Room>
inline constexpr Snapshot<Room> snapshot_of = take_snapshot<Room>(Source::build);

/// What `Source::build(unit, results)` makes, in a constant evaluation of its own. `Source::room` is a guess at the
/// number of records; if it is too low, the module is built twice.
template <class Source>
struct Built {
  static constexpr int room = larger(Source::room, snapshot_of<Source, Source::room>.room_needed);
  static constexpr const auto& snapshot = snapshot_of<Source, room>;
  static constexpr Listing listing{snapshot.records, snapshot.operands, snapshot.table,
                                   snapshot.results, snapshot.size,     snapshot.result_count};
};

/// The base of a source that is made from another.
template <class Source>
struct MadeFrom {
  static constexpr const Listing& before = Built<Source>::listing;
  static constexpr int room = (Built<Source>::snapshot.room_needed / 128 + 1) * 256;
};

}  // namespace weft::detail
#endif  // WEFT_PASSES_LISTING_HPP


namespace weft::detail {

class Copier {
 public:
  const Listing& source;
  Module& target;
  List<int> place;  // in `target`, of each record of `source`

  /// With a `merger`, which must write to `to`, equal records are merged.
  constexpr Copier(const Listing& from, Module& to, Merger* merger = nullptr)
      : source(from), target(to), place(from.size, -1), merger_(merger) {
    to.records.reserve(from.size + from.size / 2);
    to.operands.reserve(2 * from.size);
  }

  /// Copies one record, whose operands have their places, and returns its own.
  constexpr int copy(int id) { return copy(id, source.records[id]); }
  constexpr int copy(int id, Record record) {
    const int* given = source.operands + record.first_operand;
    ids_.reserve(record.count);
    for (int i = 0; i < record.count; ++i) ids_.items[i] = given[i] < 0 ? -1 : place.items[given[i]];
    if (record.kind == RecordKind::table) record.bits = copy_table(record);
    if (merger_ != nullptr) return place.items[id] = merger_->add(record, ids_.items);
    if (record.kind == RecordKind::close)
      return place.items[id] = target.close(place[source.other_end(id)], ids_.items, record.count);
    place.items[id] = target.add(record.kind, record.type, record.bits, ids_.items, record.count, record.op);
    target.records.items[place.items[id]].origin = record.origin;
    return place.items[id];
  }

  /// Copies the records in [first, last). If the target `inlines`, each call to a function becomes its body.
  constexpr void copy_range(int first, int last) {
    for (int id = first; id < last; ++id) {
      const RecordKind kind = source.records[id].kind;
      if (target.inlines && kind == RecordKind::function) {
        id = source.other_end(id);
      } else if (target.inlines && kind == RecordKind::invoke) {
        id = inline_call(id);
      } else {
        copy(id);
      }
    }
  }

  constexpr void push_results(List<int>& results) const {
    for (int i = 0; i < source.result_count; ++i) results.push(place[source.results[i]]);
  }

 private:
  /// Returns the last `output` of the call.
  constexpr int inline_call(int call) {
    const int close = source.operand(call, 0), open = source.other_end(close), count = source.records[call].count;
    for (int i = 1; i < count; ++i) place[open + i] = place[source.operand(call, i)];
    copy_range(open + count, close);
    int id = call + 1;
    for (; source.is(id, RecordKind::output); ++id)
      place[id] = place[source.operand(close, static_cast<int>(source.records[id].bits))];
    return id - 1;
  }

  /// Equal tables get one address, by which a `Merger` knows them.
  constexpr index_t copy_table(const Record& record) {
    const unsigned char* bytes = source.table + record.bits;
    const index_t count = static_count(record.type) * size_of(record.type.dtype);
    for (const int start : tables_) {
      int same = 0;
      while (same < count && start + same < target.table.size && target.table.items[start + same] == bytes[same])
        ++same;
      if (same == count) return start;
    }
    while (target.table.size % 8 != 0) target.table.push(0);
    const int start = tables_[tables_.push(target.table.size)];
    target.table.reserve(start + static_cast<int>(count));
    for (int i = 0; i < count; ++i) target.table.items[target.table.size++] = bytes[i];
    return start;
  }

  Merger* merger_;
  List<int> ids_, tables_;
};

/// Adds a module to `unit`, with the records `arguments` in place of its inputs.
constexpr void splice(const Listing& source, Module& unit, const List<int>& arguments, List<int>& results) {
  Copier copier(source, unit);
  for (int i = 0; i < arguments.size; ++i) copier.place[i] = arguments[i];
  copier.copy_range(arguments.size, source.size);
  copier.push_results(results);
}

/// Adds an input of a tensor's or a size's type.
constexpr int add_input_like(Module& unit, const StaticType& type) {
  return type.rank == size_rank ? unit.add_size_input(type) : unit.add_input(type, false);
}

}  // namespace weft::detail
#endif  // WEFT_PASSES_COPIER_HPP


namespace weft {
namespace detail {

/// The source of a module that is `Body`, traced on these traced types.
template <class Body, class... Traced>
struct TraceOf {
  using Parameters = std::tuple<Traced...>;
  using Returned = Returns<Body, Traced...>;
  static constexpr int room = 256;

  static constexpr void build(Module& unit, List<int>& results) {
    unit.origin = repeat;
    Parameters parameters{};
    auto add = [&]<class Named>(Named& handle) {
      handle.unit = &unit;
      handle.id = add_input_like(unit, record_type<Named>());
    };
    for_each_handle(parameters, add);
    push_ids(results, trace_returned(unit, std::apply(Body{}, parameters)));
  }
  static constexpr void repeat(Module& unit) {
    List<int> results;
    build(unit, results);
  }
};

template <class T, Dim... D>
constexpr auto cast_like(const Var<T, D...>&, const TensorLike auto& value) {
  return match_cast<
      spelled_dim<D.constant, D.divisor, D.term0, D.term1, D.term2, D.name0, D.name1, D.name2, D.name3>...>(value);
}

/// Gives the record of an argument, converted to its parameter's type.
struct FitArgument {
  Module& unit;
  List<int>& ids;

  template <class Wanted, class Given>
  constexpr int operator()(const Wanted& wanted, const Given& given) const {
    if constexpr (!std::derived_from<Wanted, Handle>) {
      static_assert(std::same_as<Wanted, Given>, "module: a constant argument differs from the one it is typed for");
      return 0;
    } else if constexpr (std::same_as<Wanted, Given>) {
      return ids.push(given.id);
    } else if constexpr (TypedExtent<Wanted>) {
      static_assert(TypedExtent<Given> && (Wanted::dim.is_dyn() || Wanted::dim == dim_of<Given>),
                    "module: an argument is not the integer or dimension that it is typed for");
      return ids.push(id_of(unit, given));
    } else if constexpr (TensorLike<Given>) {
      static_assert(std::same_as<OwnType<Wanted>, OwnType<Given>>, "module: an argument's element type differs");
      static_assert(record_type<Wanted>().rank == Given::rank, "module: an argument's rank differs");
      if constexpr (Given::rank > 0) return ids.push(cast_like(wanted, given).id);
      return ids.push(given.id);
    } else {
      static_assert(record_type<Wanted>().rank == 0, "module: a number is given for a tensor");
      static_assert(NumberFor<OwnType<Given>, OwnType<Wanted>>, "module: a floating number is given for an integer");
      const int id = id_of(unit, given);
      return ids.push(unit.add(RecordKind::number, record_type<Wanted>(), 0, &id, 1));
    }
  }
};

/// A call to a module. It is recorded when it is returned, since there may be no argument that names the caller's.
template <class Source, class Parameters, class Returned, class... Given>
struct Spliced {
  using results_of = Source;
  std::tuple<Given...> arguments;
};

template <class Source, class Parameters, class Returned, class... Given>
struct Tracing<Spliced<Source, Parameters, Returned, Given...>> {
  using type = Returned;
  static constexpr bool traced = true;
  static_assert(same_form<Parameters, std::tuple<Given...>>(), "module: the arguments differ in number or in members");

  static constexpr type literal(Module& unit, const Spliced<Source, Parameters, Returned, Given...>& call) {
    List<int> ids, results;
    map_leaves(FitArgument{unit, ids}, Parameters{}, call.arguments);
    splice(Built<Source>::listing, unit, ids, results);
    return restore<Returned>(unit, results.items);
  }
};

/// The body of a module. `Typed` is the `TraceOf` that it began as, and `Source` gives its records now.
template <class Declared, class Typed, class Source>
struct ModuleBody {
  using parameters = Declared;
  using source = Source;
  using traced_parameters = typename Typed::Parameters;
  using returned = typename Typed::Returned;
  template <class Next>
  using with = ModuleBody<Declared, Typed, Next>;

  template <class... Given>
  constexpr auto operator()(const Given&... arguments) const {
    return Spliced<Source, traced_parameters, returned, Given...>{{arguments...}};
  }

  /// Fills an empty module, whose leaves become the parameters in order, and lists its results.
  static constexpr void trace_into(Module& unit, List<int>& results) {
    const Listing& listing = Built<Source>::listing;
    List<int> inputs;
    while (listing.is_input(inputs.size)) inputs.push(add_input_like(unit, listing.records[inputs.size].type));
    splice(listing, unit, inputs, results);
  }
};

template <class Argument>
using TracedArgument = TracedType<decltype(hold_argument(std::declval<const Argument&>()))>;

template <class Body, class Declared>
struct TypedFor;
template <class Body, class... Arguments>
struct TypedFor<Body, Types<Arguments...>> {
  using Typed = TraceOf<Body, TracedArgument<Arguments>...>;
  using type = ModuleBody<Types<Arguments...>, Typed, Typed>;
};
template <class Typed, class Source, class... Arguments>
struct TypedFor<ModuleBody<Types<Arguments...>, Typed, Source>, Types<Arguments...>> {
  using type = ModuleBody<Types<Arguments...>, Typed, Source>;
};

template <class Body, class... Arguments>
struct DeclaredFor {
  using type = Types<Arguments...>;
};
template <class Body>
  requires requires { typename Body::parameters; }
struct DeclaredFor<Body> {
  using type = typename Body::parameters;
};

template <class Function, class... Arguments>
using ModuleBodyOf = typename TypedFor<typename Function::body_type,
                                       typename DeclaredFor<typename Function::body_type, Arguments...>::type>::type;

template <class Function>
using SourceOfModule = typename ModuleBodyOf<Function>::source;

/// A module with the signature of `Function` and the records of `Source`.
template <class Function, class Source>
using WithSource = Fn<typename ModuleBodyOf<Function>::template with<Source>>;

}  // namespace detail

/// A module, or another `fn` that knows its parameters' types, as one in Relay's text form may.
template <class Function>
concept TypedFunction = requires { typename Function::body_type::parameters; };

inline namespace WEFT_ISA {

/// The `fn` `Function`, traced for arguments of these types. The result is a `fn` too, and is what passes work on.
///
///     constexpr auto m = module_of<layer, Tensor<float, N, 8>, Tensor<float, 4, 8>>;
template <auto Function, class... Arguments>
inline constexpr Fn<detail::ModuleBodyOf<std::remove_const_t<decltype(Function)>, Arguments...>> module_of{};

}  // namespace WEFT_ISA
}  // namespace weft
#endif  // WEFT_PASSES_MODULE_OF_HPP


namespace weft {
namespace detail {

/// Sets `live` for the inputs, for what the results need, and for what those `roots` need whose bodies are live.
constexpr void find_live(const Listing& unit, const List<int>& scopes, const List<bool>& roots,
                         const List<bool>& live) {
  for (int i = 0; i < unit.result_count; ++i) live[unit.results[i]] = true;
  for (int id = unit.size - 1; id >= 0; --id) {
    const Record& record = unit.records[id];
    const bool is_root = record.kind <= RecordKind::size_input || record.kind == RecordKind::parameter ||
                         (roots.items[id] && record.kind != RecordKind::close);
    if (is_root && (scopes[id] < 0 || live[unit.other_end(scopes[id])])) live.items[id] = true;
    if (!live.items[id]) continue;
    if (record.kind == RecordKind::close) live[unit.other_end(id)] = true;
    for (const int *at = unit.operands + record.first_operand, *end = at + record.count; at != end; ++at) {
      if (*at >= 0) live.items[*at] = true;
    }
  }
}

constexpr void copy_live(const Listing& unit, const List<bool>& live, Module& out, List<int>& results) {
  Copier copier(unit, out);
  for (int id = 0; id < unit.size; ++id) {
    if (live.items[id] || (unit.records[id].kind == RecordKind::output && live[unit.operand(id, 0)])) copier.copy(id);
  }
  copier.push_results(results);
}

/// Whether a symbol of `type` satisfies `test`.
template <class Test>
constexpr bool any_symbol(const StaticType& type, const Test& test) {
  for (int axis = 0; axis < extent_count(type.rank); ++axis) {
    const Dim& dim = type.dims[axis];
    if (dim.name0 == 0) continue;
    const std::uint64_t names[] = {dim.name0, dim.name1, dim.name2, dim.name3};
    for (const std::uint64_t name : names) {
      if (name != 0 && test(name)) return true;
    }
  }
  return false;
}

/// Whether the `match_cast` at `id` may be what gives a value to a symbol that a live record has.
constexpr bool defines_live_symbol(const Listing& unit, int id, const List<bool>& live) {
  return any_symbol(unit.records[id].type, [&](std::uint64_t name) {
    for (int other = 0; other < unit.size; ++other) {
      const StaticType& type = unit.records[other].type;
      for (int axis = 0; unit.is_input(other) && axis < extent_count(type.rank); ++axis) {
        if (type.dims[axis] == symbol_dim(name)) return false;
      }
      if (!unit.is_input(other) && live[other] && any_symbol(type, [&](std::uint64_t used) { return used == name; }))
        return true;
    }
    return false;
  });
}

template <class Source>
struct WithoutDeadCode : MadeFrom<Source> {
  static constexpr void build(Module& out, List<int>& results) {
    const Listing& unit = MadeFrom<Source>::before;
    List<int> scopes;
    find_scopes(unit, scopes);
    const List<bool> roots(unit.size, false), live(unit.size, false);
    for (int id = 0; id < unit.size; ++id)
      roots[id] = unit.is(id, RecordKind::packed) || calls(unit.records[id], op::Tap::name);
    for (bool grew = true; std::exchange(grew, false);) {
      mark_callers(unit, scopes, roots);
      find_live(unit, scopes, roots, live);
      for (int id = 0; id < unit.size; ++id) {
        if (!live[id] && !roots[id] && calls(unit.records[id], "match_cast") && defines_live_symbol(unit, id, live))
          grew = roots[id] = true;
      }
    }
    copy_live(unit, live, out, results);
  }
};

template <class Source>
struct Merged : MadeFrom<Source> {
  static constexpr void build(Module& out, List<int>& results) {
    const Listing& unit = MadeFrom<Source>::before;
    List<int> scopes;
    find_scopes(unit, scopes);
    const List<bool> acts(unit.size, false);
    find_effects(unit, scopes, acts);
    Merger merger(out);
    Copier copier(unit, out, &merger);
    for (int id = 0; id < unit.size; ++id) {
      Record record = unit.records[id];
      // A `Merger` does not look into functions, so a call with effects is made to differ from every other.
      const bool apart = acts.items[id] && record.kind == RecordKind::invoke;
      if (apart) record.bits = id;
      const int copy = copier.copy(id, record);
      if (apart) out.records[copy].bits = unit.records[id].bits;
    }
    copier.push_results(results);
  }
};

template <class Source>
struct Inlined : MadeFrom<Source> {
  static constexpr void build(Module& out, List<int>& results) {
    out.inlines = true;
    splice(MadeFrom<Source>::before, out, {}, results);
  }
};

}  // namespace detail

/// Functions from a module to a module with the same signature and, up to rounding, the same results.
namespace pass {

/// Merges equal calls on equal operands, where the first is in scope at the second.
template <TypedFunction Function>
constexpr auto cse(Function) {
  return detail::WithSource<Function, detail::Merged<detail::SourceOfModule<Function>>>{};
}

/// Drops what no result needs, except packed calls, taps, and a `match_cast` that defines a symbol in use.
template <TypedFunction Function>
constexpr auto dead_code(Function) {
  return detail::WithSource<Function, detail::WithoutDeadCode<detail::SourceOfModule<Function>>>{};
}

/// Replaces every call to a function by its body.
template <TypedFunction Function>
constexpr auto inline_calls(Function) {
  return detail::WithSource<Function, detail::Inlined<detail::SourceOfModule<Function>>>{};
}

}  // namespace pass
}  // namespace weft
#endif  // WEFT_PASSES_CLEANUP_HPP

#ifndef WEFT_PASSES_STRUCTURAL_EQUAL_HPP
#define WEFT_PASSES_STRUCTURAL_EQUAL_HPP
// Whether two modules are the same program.

#ifndef WEFT_PASSES_CONSTANTS_HPP
#define WEFT_PASSES_CONSTANTS_HPP
// Reads the constants of a module, however they are written. An element is held as a `literal` record holds it, and
// an `f16` or `bf16` as a `float`.

#include <bit>
#include <cstdint>


namespace weft::detail {

/// An element, if it is certain to be what a kernel would give.
struct Exact {
  bool ok;
  index_t bits;
};
inline constexpr Exact inexact{false, 0};

constexpr bool is_unsigned(DType dtype) { return dtype >= DType::uint8 && dtype <= DType::uint64; }

/// The low bits of `value`, as an integer of this type.
constexpr index_t wrapped(std::uint64_t value, DType dtype) {
  const int spare = 64 - 8 * size_of(dtype);
  return is_unsigned(dtype) ? static_cast<index_t>(value << spare >> spare)
                            : static_cast<index_t>(value << spare) >> spare;
}

constexpr double as_double(index_t bits, DType dtype) {
  if (dtype == DType::float64) return std::bit_cast<double>(bits);
  if (is_floating(dtype)) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  return dtype == DType::uint64 ? static_cast<double>(static_cast<std::uint64_t>(bits)) : static_cast<double>(bits);
}

/// Whether a floating element is 0 or so far from the limits of its type that arithmetic on it is a constant
/// expression, and does not depend on how denormals are treated.
constexpr bool is_ordinary(index_t bits, DType dtype) {
  const index_t exponent = dtype == DType::float64 ? (bits >> 52 & 2047) - 1023 : (bits >> 23 & 255) - 127;
  return (bits & (dtype == DType::float64 ? INT64_MAX : INT32_MAX)) == 0 ||
         absolute(exponent) < (dtype == DType::float64 ? 500 : 127);
}

/// How many bits of precision a finite number needs.
constexpr int significant_bits(double value) {
  return 53 - std::countr_zero(std::bit_cast<std::uint64_t>(value) | std::uint64_t{1} << 52);
}

/// A finite `value` in a floating type. An `f16` or a `bf16` is never rounded.
constexpr Exact rounded(double value, DType dtype) {
  if (dtype == DType::float64) return {true, std::bit_cast<index_t>(value)};
  const double size = absolute(value), most = dtype == DType::float16 ? 0x1p14 : 0x1p126;
  if (size != 0 && (size > most || size * most < 1)) return inexact;
  if (is_half(dtype) && significant_bits(value) > (dtype == DType::float16 ? 11 : 8)) return inexact;
  return {true, std::bit_cast<std::uint32_t>(static_cast<float>(value))};
}

/// `cast`, short of saturating, and of rounding an integer.
constexpr Exact converted(Exact value, DType from, DType to) {
  if (!value.ok || from == to) return value;
  if (is_floating(from) && !is_ordinary(value.bits, from)) return inexact;
  const double number = as_double(value.bits, from);
  if (to == DType::boolean) return {true, number != 0 ? 1 : 0};
  if (!is_floating(from) && !is_floating(to)) return {true, wrapped(static_cast<std::uint64_t>(value.bits), to)};
  if (!is_floating(from) && absolute(number) > (to == DType::float64 ? 0x1p52 : 0x1p24)) return inexact;
  if (is_floating(to)) return rounded(number, to);
  if (absolute(number) > 0x1p62 || (is_unsigned(to) && number < 0)) return inexact;
  const auto whole = static_cast<index_t>(number);
  return {wrapped(static_cast<std::uint64_t>(whole), to) == whole, whole};
}

constexpr Exact table_element(const unsigned char* table, DType dtype, index_t position) {
  std::uint64_t bits = 0;
  for (int size = size_of(dtype), byte = size - 1; byte >= 0; --byte) bits = bits << 8 | table[position * size + byte];
  return {!is_half(dtype), is_integer(dtype) ? wrapped(bits, dtype) : static_cast<index_t>(bits)};
}

/// Element `position` of a record that is a number, a size or a table written in the source.
constexpr Exact constant_element(const Listing& unit, int id, index_t position = 0) {
  const Record& record = unit.records[id];
  if (record.kind == RecordKind::literal || record.kind == RecordKind::size_literal) return {true, record.bits};
  if (record.kind == RecordKind::table) return table_element(unit.table + record.bits, record.type.dtype, position);
  if (record.type.rank == size_rank && record.type.dims[0].is_constant()) return {true, record.type.dims[0].constant};
  if (record.kind == RecordKind::arithmetic) {
    const Exact a = constant_element(unit, unit.operand(id, 0)), b = constant_element(unit, unit.operand(id, 1));
    if (!a.ok || !b.ok || a.bits != static_cast<int>(a.bits) || b.bits != static_cast<int>(b.bits)) return inexact;
    return {true, arithmetic(static_cast<char>(record.bits), a.bits, b.bits, floor_divide)};
  }
  if (record.kind != RecordKind::number && !calls(record, "cast")) return inexact;
  const Record& operand = unit.records[unit.operand(id, 0)];
  const DType from = operand.type.dtype, to = record.type.dtype;
  // `constant<T>` writes a table, and a cast of it from the type in which T is computed.
  if (record.kind == RecordKind::call &&
      (operand.kind != RecordKind::table || from != (is_half(to) ? DType::float32 : to)))
    return inexact;
  const Exact given = constant_element(unit, unit.operand(id, 0), position), result = converted(given, from, to);
  // A size that does not fit its element type is an error.
  const bool overflows = operand.type.rank == size_rank && !is_floating(to) &&
                         (result.bits != given.bits || (is_unsigned(to) && given.bits < 0));
  return overflows ? inexact : result;
}

constexpr bool is_constant(const Listing& unit, int id) {
  const Record& record = unit.records[id];
  if (record.kind == RecordKind::table) return !is_half(record.type.dtype);
  if (!is_spelling(record) && !(calls(record, "cast") && unit.is(unit.operand(id, 0), RecordKind::table))) return false;
  const index_t count = static_count(record.type);
  for (index_t position = 0; position < count; ++position) {
    if (!constant_element(unit, id, position).ok) return false;
  }
  return true;
}

}  // namespace weft::detail
#endif  // WEFT_PASSES_CONSTANTS_HPP


namespace weft {
namespace detail {

/// Finds a one-to-one renaming of symbols under which pairs of dimensions are equal.
class Renaming {
 public:
  struct Pair {
    const Dim *a, *b;
  };

  constexpr bool fits(const List<Pair>& pairs) {
    // A dimension lists its symbols by name, so one with several says little about which is which.
    for (int symbols = 1; symbols <= 4; ++symbols) {
      for (const Pair& pair : pairs) {
        const Polynomial a = over_names_of(*pair.a, *pair.a), b = over_names_of(*pair.b, *pair.b);
        if (a.name_count == symbols && !extend(*pair.a, a, *pair.b, b, 0)) return false;
      }
    }
    return true;
  }

 private:
  static constexpr int find(const List<std::uint64_t>& names, std::uint64_t name) {
    int at = 0;
    while (at < names.size && names[at] != name) ++at;
    return at;
  }

  /// Pairs the symbols of `a` from number `next` on with those of `b`, so that the two are equal.
  constexpr bool extend(const Dim& a, const Polynomial& in_a, const Dim& b, const Polynomial& in_b, int next) {
    if (next == in_a.name_count) return renamed(a, in_a) == b;
    if (find(from_, in_a.names[next]) < from_.size) return extend(a, in_a, b, in_b, next + 1);
    for (int i = 0; i < in_b.name_count; ++i) {
      if (find(to_, in_b.names[i]) < to_.size) continue;
      from_.push(in_a.names[next]);
      to_.push(in_b.names[i]);
      if (extend(a, in_a, b, in_b, next + 1)) return true;
      to_.size = --from_.size;
    }
    return false;
  }

  constexpr Dim renamed(const Dim& dim, const Polynomial& parts) const {
    Dim sum = dim.constant;
    for (int i = 0; i < 3; ++i) {
      const Polynomial::Term term = parts.term_of(dim, i);
      Dim product = term.coefficient;
      for (int n = 0; n < parts.name_count; ++n) {
        for (unsigned power = term.powers >> (4 * n) & 15; power > 0; --power)
          product = dim_product(product, symbol_dim(to_[find(from_, parts.names[n])]));
      }
      sum = dim_sum(sum, product);
    }
    return dim_quotient(sum, divisor_of(dim));
  }

  List<std::uint64_t> from_, to_;
};

/// Pairs the records of two modules, from the results back.
class Comparison {
 public:
  constexpr Comparison(const Listing& a, const Listing& b) : a_(a), b_(b), in_b_(a.size, -1), in_a_(b.size, -1) {
    find_scopes(a, scopes_a_);
    find_scopes(b, scopes_b_);
  }

  constexpr bool equal() {
    if (a_.result_count != b_.result_count) return false;
    for (int id = 0; a_.is_input(id) || b_.is_input(id); ++id) {
      if (!a_.is_input(id) || !b_.is_input(id)) return false;
      todo_.push({id, id});
    }
    for (int i = 0; i < a_.result_count; ++i) todo_.push({a_.results[i], b_.results[i]});
    return drain() && pair_unused(a_.size - 1);
  }

 private:
  struct Pair {
    int a, b;
  };

  static constexpr bool is_work(const Listing& unit, int id) {
    const RecordKind kind = unit.records[id].kind;
    return kind == RecordKind::call
               ? !is_constant(unit, id)
               : kind == RecordKind::invoke || kind == RecordKind::as_size || kind >= RecordKind::packed;
  }
  static constexpr int beneath_copies(const Listing& unit, int id) {
    while (unit.is(id, RecordKind::number) && same_type(unit.records[id].type, unit.records[unit.operand(id, 0)].type))
      id = unit.operand(id, 0);
    return id;
  }

  constexpr bool drain() {
    while (todo_.size > 0) {
      const Pair next = todo_[--todo_.size];
      if (next.a < 0 || next.b < 0 ? next.a != next.b
                                   : !compare(beneath_copies(a_, next.a), beneath_copies(b_, next.b)))
        return false;
    }
    return true;
  }

  /// Tries every partner for each record, from `id` down, that no result depends on.
  constexpr bool pair_unused(int id) {
    while (id >= 0 && (in_b_.items[id] >= 0 || !is_work(a_, id))) --id;
    for (int other = b_.size - 1; other >= 0; --other) {
      if (in_a_.items[other] >= 0 || !is_work(b_, other)) continue;
      if (id < 0) return false;
      const int paired = paired_.size, dims = dims_.size;
      todo_.size = 0;
      if (compare(id, other) && drain() && pair_unused(id - 1)) return true;
      for (dims_.size = dims; paired_.size > paired;) {
        const int undone = paired_[--paired_.size];
        in_b_[undone] = in_a_[in_b_[undone]] = -1;
      }
    }
    return id < 0 && effects_in_order() && Renaming().fits(dims_);
  }

  constexpr bool effects_in_order() const {
    const List<int> latest(a_.size + 1, -1);  // for each scope
    const List<bool> acts(a_.size, false);
    find_effects(a_, scopes_a_, acts);
    for (int id = 0; id < a_.size; ++id) {
      if (!acts.items[id] || a_.is(id, RecordKind::close)) continue;
      if (in_b_[id] < latest[scopes_a_[id] + 1]) return false;
      latest[scopes_a_[id] + 1] = in_b_[id];
    }
    return true;
  }

  constexpr bool compare(int a, int b) {
    if (in_b_.items[a] >= 0 && in_b_.items[a] == b) return true;
    const Record &left = a_.records[a], &right = b_.records[b];
    if (is_constant(a_, a) || is_constant(b_, b)) return same_constant(a, b);
    if (!same_types(left.type, right.type)) return false;
    if (left.type.rank == size_rank && !left.type.dims[0].is_dyn() && !a_.is_input(a)) return true;
    if (left.kind != right.kind || left.count != right.count) return false;
    if (!is_spelling(left) && left.kind != RecordKind::output) {
      if (in_b_.items[a] >= 0 || in_a_.items[b] >= 0) return false;
      in_a_.items[in_b_.items[a] = b] = a;
      paired_.push(a);
      // A function stands wherever it was first called.
      if (left.kind != RecordKind::function) todo_.push({scopes_a_.items[a], scopes_b_.items[b]});
    }
    if (a_.opens(a)) {
      todo_.push({a_.other_end(a), b_.other_end(b)});
      for (int i = 1; a_.is(a + i, RecordKind::parameter) || b_.is(b + i, RecordKind::parameter); ++i)
        todo_.push({a + i, b + i});
      return true;
    }
    const int operands = left.kind == RecordKind::call ? left.op->operand_count : left.count;
    for (int i = 0; i < operands; ++i) todo_.push({a_.operand(a, i), b_.operand(b, i)});
    if (left.kind == RecordKind::call) return same_op(a, *left.op, b, *right.op);
    if (left.kind == RecordKind::packed)
      return left.bits == right.bits && same_address(left.op, right.op) &&
             (left.bits == 0 || same_address(left.origin, right.origin));
    return left.kind == RecordKind::close || a_.is_input(a) || left.bits == right.bits;
  }

  constexpr bool same_op(int a, const Descriptor& left, int b, const Descriptor& right) {
    if (!same_name(left.name, right.name) || left.operand_count != right.operand_count) return false;
    for (int i = 0; i < right.attribute_count; ++i) {
      if (find_attribute(left, right.attributes[i].name) == left.attribute_count) return false;
    }
    for (int i = 0; i < left.attribute_count; ++i) {
      const AttributeValue& attribute = left.attributes[i];
      if (find_attribute(left, attribute.name) != i) continue;
      const int j = find_attribute(right, attribute.name);
      if (j == right.attribute_count || !same_values(attribute, right.attributes[j])) return false;
      if (attribute.count < 0)
        todo_.push({a_.operand(a, attribute_operand(left, i)), b_.operand(b, attribute_operand(right, j))});
    }
    return true;
  }

  constexpr bool same_constant(int a, int b) {
    const StaticType &left = a_.records[a].type, &right = b_.records[b].type;
    if (left.rank == size_rank ? right.rank != size_rank : !same_type(left, right)) return false;
    for (index_t position = 0, count = static_count(left); position < count; ++position) {
      const Exact mine = constant_element(a_, a, position), theirs = constant_element(b_, b, position);
      if (!mine.ok || !theirs.ok || mine.bits != theirs.bits) return false;
    }
    return true;
  }

  /// Symbolic dimensions are noted, and compared last.
  constexpr bool same_types(const StaticType& a, const StaticType& b) {
    if (a.dtype != b.dtype || a.rank != b.rank) return false;
    for (int axis = 0; axis < (a.rank == size_rank ? 1 : a.rank); ++axis) {
      const Dim &left = a.dims[axis], &right = b.dims[axis];
      if (left.name0 == 0 || right.name0 == 0) {
        if (left.name0 != right.name0 || left.constant != right.constant || left.divisor != right.divisor) return false;
        continue;
      }
      int known = 0;
      while (known < dims_.size && !(*dims_[known].a == left && *dims_[known].b == right)) ++known;
      if (known == dims_.size) dims_.push({&left, &right});
    }
    return true;
  }

  const Listing &a_, &b_;
  List<int> scopes_a_, scopes_b_, in_b_, in_a_;
  List<int> paired_;  // records of `a_`, in the order in which they got partners
  List<Pair> todo_;
  List<Renaming::Pair> dims_;
};

}  // namespace detail

/// Whether two modules are equal up to the names of their symbols, the order of independent calls, and the way that
/// constants are written. One value used twice differs from two equal values, and unused calls count.
template <TypedFunction A, TypedFunction B>
constexpr bool structural_equal(A, B) {
  using namespace detail;
  // At run time `same_address` cannot tell.
  constexpr bool equal = Comparison(Built<SourceOfModule<A>>::listing, Built<SourceOfModule<B>>::listing).equal();
  return equal;
}

}  // namespace weft
#endif  // WEFT_PASSES_STRUCTURAL_EQUAL_HPP

#ifndef WEFT_RUNTIME_ASSIGN_HPP
#define WEFT_RUNTIME_ASSIGN_HPP
// `eval`, `assign`, and the assignment operators.

#include <tuple>
#include <utility>

#ifndef WEFT_RUNTIME_EVALUATE_HPP
#define WEFT_RUNTIME_EVALUATE_HPP
// Evaluates an expression into destinations: picks the program for its leaves, and the way to run it.

#ifndef WEFT_RUNTIME_DIRECT_HPP
#define WEFT_RUNTIME_DIRECT_HPP
// The direct way to run a small program: sizes, checks and stages as straight-line code at the call site, where the
// C++ compiler folds whatever is constant. It declines anything unusual, errors included.

#include <utility>

#ifndef WEFT_CPU_BLOCK_HPP
#define WEFT_CPU_BLOCK_HPP
// The three loops around a stage's steps. This is the only code that is compiled for each distinct stage.

#include <utility>

#ifndef WEFT_CPU_STEPS_HPP
#define WEFT_CPU_STEPS_HPP
// Runs a stage's steps on one vector of elements.

#include <bit>
#include <utility>

#ifndef WEFT_CPU_REDUCERS_HPP
#define WEFT_CPU_REDUCERS_HPP
// Reductions in two levels: short runs are combined in vector registers, and runs into totals, which for `float`
// sums and products are `double`. So the error of a sum does not grow with its length.

#include <limits>
#include <type_traits>


namespace weft::detail::inline WEFT_ISA {

/// Arrays of totals, for reductions that take more than one call of a block.
struct TotalsKit {
  index_t bytes;
  void (*start)(void* totals, index_t count);
  void (*merge)(void* into, const void* from, index_t count);
  void (*finish)(const void* totals, void* results, index_t first, index_t stride, index_t count);
};

/// Calls `use(offset, pack of To, count)` on the first `count` lanes of v, in as many pieces as To needs.
template <class To, class V, class Use>
WEFT_INLINE void in_pieces(V v, int count, Use use, int offset = 0) {
  constexpr int lanes = simd::lanes_of<V>;
  if constexpr (lanes <= simd::native_lanes<To>) {
    use(offset, simd::convert<To>(v), count);
  } else {
    in_pieces<To>(simd::half<0>(v), count < lanes / 2 ? count : lanes / 2, use, offset);
    if (count > lanes / 2) in_pieces<To>(simd::half<1>(v), count - lanes / 2, use, offset + lanes / 2);
  }
}

/// Combines the lanes of v. Looking for NaN once is quicker than propagating it at each step.
template <Opcode Operation, class V>
WEFT_INLINE simd::lane_of<V> fold_lanes(V v) {
  if constexpr (simd::FloatingPack<V> && (Operation == Opcode::maximum || Operation == Opcode::minimum)) {
    if (simd::any_lane(simd::compute<Opcode::not_equal>(v, v))) [[unlikely]]
      return simd::as<simd::lane_of<V>>(simd::FormatOf<V>::nan);
    return simd::fold(v, [](auto a, auto b) WEFT_INLINE_LAMBDA {
      return Operation == Opcode::maximum ? simd::at_least(a, b) : simd::at_most(a, b);
    });
  } else {
    return simd::fold(v, [](auto a, auto b) WEFT_INLINE_LAMBDA { return simd::compute<Operation>(a, b); });
  }
}

template <class T, bool Largest>
constexpr T worst_value() {
  using Limits = std::numeric_limits<T>;
#if !__FINITE_MATH_ONLY__
  if constexpr (Limits::has_infinity) return Largest ? -Limits::infinity() : Limits::infinity();
#endif
  return Largest ? Limits::lowest() : Limits::max();
}

/// Sums, products, maxima and minima.
template <Reducer How, class T>
struct Reduction {
  using Total = std::conditional_t<How <= Reducer::product && std::same_as<T, float>, double, T>;
  using Result = T;
  static constexpr Opcode opcode = How == Reducer::sum       ? Opcode::add
                                   : How == Reducer::product ? Opcode::multiply
                                   : How == Reducer::maximum ? Opcode::maximum
                                                             : Opcode::minimum;
  static constexpr T identity = How == Reducer::sum       ? T{0}
                                : How == Reducer::product ? T{1}
                                                          : worst_value<T, How == Reducer::maximum>();
  static constexpr Total empty = identity;

  WEFT_INLINE static Total merge(Total a, Total b) {
    constexpr int lanes = 16 / sizeof(Total);
    if constexpr (std::floating_point<T> && How <= Reducer::product) return How == Reducer::sum ? a + b : a * b;
    return simd::compute<opcode>(simd::splat<lanes>(a), simd::splat<lanes>(b))[0];
  }
  WEFT_INLINE static Result result(Total total) { return static_cast<Result>(total); }

  template <int N>
  struct Run {
    using V = simd::Pack<T, N>;
    V value;

    WEFT_INLINE void start() { value = simd::splat<N>(identity); }
    WEFT_INLINE void add(V v, index_t) { value = simd::compute<opcode>(value, v); }
    WEFT_INLINE void add_product(V a, V b) { value = simd::fma(a, b, value); }
    /// Takes in another run over the same row.
    WEFT_INLINE void absorb(const Run& other, Total&, index_t) { add(other.value, 0); }
    WEFT_INLINE Total fold(index_t) const { return fold_lanes<opcode>(value); }
    WEFT_INLINE void store(Result* to, int count) const { simd::store(to, value, count); }
    WEFT_INLINE void merge_into(Total* totals, int count, index_t) const {
      in_pieces<Total>(value, count, [&](int at, auto v, int live) WEFT_INLINE_LAMBDA {
        simd::store(totals + at, simd::compute<opcode>(simd::load<simd::lanes_of<decltype(v)>>(totals + at, live), v),
                    live);
      });
    }
  };
};

/// The first position of the largest or the smallest element.
template <Reducer How, class T>
  requires(How >= Reducer::arg_max)
struct Reduction<How, T> {
  struct Total {
    T value;
    index_t position;
  };
  using Result = index_t;
  static constexpr bool largest = How == Reducer::arg_max;
  static constexpr Opcode opcode = largest ? Opcode::maximum : Opcode::minimum;
  static constexpr T identity = worst_value<T, largest>();
  static constexpr Total empty = {identity, std::numeric_limits<index_t>::max()};

  /// On scalars and on packs. NaN beats every number, and no other NaN.
  WEFT_INLINE static auto beats(auto challenger, auto holder) {
    if constexpr (!std::floating_point<T>) {
      return largest ? challenger > holder : challenger < holder;
    } else {
      return ((largest ? challenger <= holder : challenger >= holder) == 0) &
             (holder == holder);  // NOLINT(misc-redundant-expression)
    }
  }
  WEFT_INLINE static Total merge(Total a, Total b) {
    return beats(b.value, a.value) || (!beats(a.value, b.value) && b.position < a.position) ? b : a;
  }
  WEFT_INLINE static Result result(Total total) { return total.position; }

  template <int N>
  struct Run {
    using V = simd::Pack<T, N>;
    using Steps = simd::MaskOf<V>;
    V value;
    Steps step;  // at which each lane found its value

    WEFT_INLINE void start() {
      value = simd::splat<N>(identity);
      step = Steps{};
    }
    WEFT_INLINE void add(V v, index_t now) {
      const auto better = simd::as<Steps>(beats(v, value));
      value = simd::select(better, v, value);
      step = simd::select(better, simd::filled<Steps>(now), step);
    }
    WEFT_INLINE void absorb(const Run& other, Total& total, index_t first) const {
      total = merge(total, other.fold(first));
    }
    WEFT_INLINE Total fold(index_t first) const {
      const T best = fold_lanes<opcode>(value);
      using Position = simd::lane_of<Steps>;
      const Steps found = simd::select(simd::as<Steps>(beats(simd::splat<N>(best), value)),
                                       simd::filled<Steps>(std::numeric_limits<Position>::max()),
                                       Steps(step * Position{N} + simd::iota<Position, N>()));
      return {best, first + fold_lanes<Opcode::minimum>(found)};
    }
    WEFT_INLINE void store(Result* to, int count) const {
      in_pieces<Result>(step, count,
                        [&](int at, auto v, int live) WEFT_INLINE_LAMBDA { simd::store(to + at, v, live); });
    }
    WEFT_NOINLINE static void merge_lanes(Run run, Total* totals, int count, index_t first) {
      for (int lane = 0; lane < count; ++lane)
        totals[lane] = merge(totals[lane], {run.value[lane], first + run.step[lane]});
    }
    WEFT_INLINE void merge_into(Total* totals, int count, index_t first) const {
      merge_lanes(*this, totals, count, first);
    }
  };
};

template <class Rule>
inline constexpr TotalsKit totals_kit = {
    sizeof(typename Rule::Total),
    [](void* totals, index_t count) {
      // Arrays of totals have room for whole groups, which the compiler can fill with vectors.
      for (auto* group = static_cast<typename Rule::Total*>(totals); count > 0; count -= 16, group += 16) {
        for (int i = 0; i < 16; ++i) group[i] = Rule::empty;
      }
    },
    [](void* into, const void* from, index_t count) {
      auto* totals = static_cast<typename Rule::Total*>(into);
      const auto* others = static_cast<const typename Rule::Total*>(from);
      index_t i = 0;
      if constexpr (std::is_arithmetic_v<typename Rule::Total>) {
        for (constexpr int lanes = simd::native_lanes<typename Rule::Total>; i + lanes <= count; i += lanes) {
          simd::store(totals + i,
                      simd::compute<Rule::opcode>(simd::load<lanes>(totals + i), simd::load<lanes>(others + i)));
        }
      }
      for (; i < count; ++i) totals[i] = Rule::merge(totals[i], others[i]);
    },
    [](const void* totals, void* results, index_t first, index_t stride, index_t count) {
      for (index_t i = 0; i < count; ++i) {
        simd::write(static_cast<typename Rule::Result*>(results) + (first + i * stride),
                    Rule::result(static_cast<const typename Rule::Total*>(totals)[i]));
      }
    }};

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_CPU_REDUCERS_HPP

#ifndef WEFT_SCHEDULE_CODE_HPP
#define WEFT_SCHEDULE_CODE_HPP
// A stage's steps as a type. Back ends instantiate kernels on this alone, so stages that compute the same thing
// share code, whatever their shapes. Its arguments are all integers, which nvcc can put in a kernel's name.

#include <utility>

#ifndef WEFT_SCHEDULE_PLAN_HPP
#define WEFT_SCHEDULE_PLAN_HPP
// What the scheduler hands to a back end: plain records, with every number a Ref into the size program.
//
// A program is a list of kernels. A kernel is a list of stages that run one after another on each tile of the axes
// they share, so that what one stage writes for the next stays in cache. A stage is one loop nest: straight-line code
// on elements, whose results are stored or reduced; or a contraction; or a hand-written Kernel.

#include <cstdint>


namespace weft::detail {

inline constexpr int max_loops = max_rank + 1;

enum class Action : std::uint8_t {
  literal,   // the element with these `bits`
  load,      // the element at `access`; with `code` 1, its lanes may lie any distance apart
  index,     // the position that `access` computes, as int64
  gather,    // the element at `access` plus offset `a`; 0 if `b` is given and is 0
  prefetch,  // a hint that `access`, of elements of `bits` bytes, will be used soon; it may be out of bounds
  map,       // Opcode `code` on `a`, `b` and `c`
  fma,       // a * b + c
  store,     // writes `a` to `access`; `code` is as for `load`
  reduce,    // combines `a`, times `b` if given, into `access` with Reducer `code`
};

/// One instruction of a stage. `a`, `b` and `c` are earlier steps of the stage, or -1.
struct Step {
  Action action;
  std::uint8_t code;
  DType dtype;          // of the result; for `reduce`, of the operand
  std::uint8_t varies;  // bit f: it differs between the lanes of form f
  int a, b, c, access;
  index_t bits;
  const char* op;
};

constexpr int work_of(const Step& step) {
  return step.action == Action::map      ? work_of(static_cast<Opcode>(step.code), step.dtype)
         : step.action == Action::gather ? 12
                                         : 1;
}

/// Where a stage reads or writes: element `start + sum of position * stride` of a buffer.
struct Access {
  Action action;
  std::uint8_t element_bytes;
  std::uint8_t in_lanes;  // bit f: in form f the stage needs its lanes side by side in memory
  bool scattered;         // a direct run reaches its lanes one by one instead
  int buffer;             // -1 for `index`
  Ref start;
  Ref strides[max_loops];
};

constexpr bool writes(Action action) { return action >= Action::store; }

enum class StageKind : std::uint8_t {
  loops,
  contract,  // the loops are batch..., m, n, k, and the accesses A, B, C
  opaque,    // the accesses are the result, then the operands
};

struct Stage {
  StageKind kind;
  bool hoisted;  // runs once, whole, before the tiles
  DType dtype;
  int loops, parallel;  // the loops from `parallel` on are reduced
  Ref extents[max_loops];
  int lane[2];              // the loop along which each form is vectorised
  int tile_loop[max_rank];  // the loop for each of the kernel's tile axes
  int work;                 // rough cost of one pass through the steps, in simple operations
  int first_access, access_count, first_step, step_count, first_number;
  int number_count;
  const OpaqueKernel* kernel;
  const char* op;
  int forms;    // as in its kernel
  bool packed;  // it is a contraction whose B was packed ahead
};

struct KernelPlan {
  int first_stage, stage_count;
  int tile_axes;
  Ref extents[max_rank], blocks[max_rank];
  int forms;         // 2 if the best vector axis depends on run-time extents
  Ref form;          // which one to run
  Ref tile_bytes;    // of one thread's tile buffers
  bool validates;    // it only checks indices
  const char* stop;  // why it is not fused into the kernel that reads its result
};

enum class Place : std::uint8_t { input, output, table, workspace, tile };

struct Buffer {
  Place place;
  std::uint8_t element_bytes;
  Ref where;      // which input or output, or the offset in bytes
  Ref low, high;  // the offsets of its lowest element and past its highest
};

struct SizeStep {
  SizeOp op;
  Ref a, b;
};

struct ResultPlan {
  int rank, buffer;
  Ref extents[max_rank];
  Ref start, strides[max_rank];  // when a view is located instead of evaluated
};

/// A read-only view of a program's records.
struct Plan {
  const SizeStep* sizes;
  const Check* checks;
  const Ref* numbers;  // shapes for the checks' messages, and arguments for hand-written kernels
  const Buffer* buffers;
  const Access* accesses;
  const Stage* stages;
  const KernelPlan* kernels;
  const ResultPlan* outputs;
  const unsigned char* table;
  int size_count, check_count, buffer_count, stage_count, kernel_count, output_count;
  Ref workspace_bytes;
};

}  // namespace weft::detail
#endif  // WEFT_SCHEDULE_PLAN_HPP


namespace weft::detail {

template <Action What, int Operation, DType Type, bool Varies, int A, int B, int C, int Where, index_t Bits>
struct Instruction {
  static constexpr Step step{What, Operation, Type, Varies, A, B, C, Where, Bits, nullptr};
};

template <class... Instructions>
struct Code {
  static constexpr int size = sizeof...(Instructions);
  static constexpr Step steps[sizeof...(Instructions)] = {Instructions::step...};
  static constexpr int access_count = (0 + ... + (Instructions::step.access >= 0 ? 1 : 0));
  static constexpr bool scatters =
      (((Instructions::step.action == Action::load || Instructions::step.action == Action::store) &&
        Instructions::step.code == 1) ||
       ...);
};

/// The form that a direct run uses: the last one, with scattered operands read and written lane by lane.
inline constexpr int direct_form = 2;

/// Step `at` of a stage, as one form runs it.
template <class Tables>
constexpr Step step_in_form(const Tables& tables, int id, int form, int at) {
  const Stage& stage = tables.stages[id];
  Step step = tables.steps[stage.first_step + at];
  step.varies = step.varies >> smaller(form, stage.forms - 1) & 1;
  if (form == direct_form && step.access >= 0 && tables.accesses[stage.first_access + step.access].scattered)
    step.code = 1;
  return step;
}

template <class Program, int Id, int Form,
          class = std::make_integer_sequence<int, Program::tables.stages[Id].step_count>>
struct CodeAt;
template <class Program, int Id, int Form, int... At>
struct CodeAt<Program, Id, Form, std::integer_sequence<int, At...>> {
  static constexpr Step steps[sizeof...(At)] = {step_in_form(Program::tables, Id, Form, At)...};
  using type = Code<Instruction<steps[At].action, steps[At].code, steps[At].dtype, steps[At].varies != 0, steps[At].a,
                                steps[At].b, steps[At].c, steps[At].access, steps[At].bits>...>;
};

/// The code of one form of a program's stage.
template <class Program, int Id, int Form>
using CodeOf = typename CodeAt<Program, Id, Form>::type;

}  // namespace weft::detail
#endif  // WEFT_SCHEDULE_CODE_HPP


namespace weft::detail::inline WEFT_ISA {

/// Where an access starts, and its strides along a block's three loops, all in elements.
struct Cursor {
  std::byte* data;
  index_t start, outer, row, lane;
};

/// What the steps of a stage ask of its vectors. A step that is the same in every lane is computed once, on a
/// vector of 16 bytes, and then spread.
struct VectorNeeds {
  int widest = 1;           // element among the steps that vary, in bytes
  int widest_constant = 1;  // and among the others
  int work = 0;

  constexpr VectorNeeds(const Step* steps, int count) {
    for (int i = 0; i < count; ++i) {
      const Step& step = steps[i];
      int bytes = lane_bytes(step.dtype);
      if (step.a >= 0 && (step.action != Action::gather || steps[step.a].varies != 0))
        bytes = larger(bytes, lane_bytes(steps[step.a].dtype));
      int& width = step.varies != 0 ? widest : widest_constant;
      width = larger(width, bytes);
      const bool raises =
          step.action == Action::map && static_cast<Opcode>(step.code) == Opcode::power && steps[step.b].varies == 0;
      work += step.varies == 0 ? 0 : raises ? 1 : work_of(step);
    }
  }
  static constexpr int lane_bytes(DType dtype) { return is_half(dtype) ? 4 : size_of(dtype); }
};

/// A `bool` is a mask as wide as the widest element beside it; `f16` and `bf16` are `float`.
template <DType Type, int Widest>
using LaneFor = std::conditional_t<Type == DType::boolean, simd::Signed<static_cast<std::size_t>(Widest)>,
                                   compute_type<element_for<Type>>>;

template <DType Type>
using MemoryFor = std::conditional_t<Type == DType::boolean, std::uint8_t, element_for<Type>>;

template <DType Type, class Lane, class V>
WEFT_INLINE auto from_memory(V v) {
  if constexpr (Type == DType::boolean) {
    const auto wide = simd::convert<Lane>(v);
    return simd::compute<Opcode::not_equal>(wide, decltype(wide){});
  } else {
    return v;
  }
}

/// One Opcode on vectors, giving lanes of `Lane`. `From` is the element type of `a`.
template <Opcode Operation, DType Type, DType From, class Lane, class A, class... Rest>
WEFT_INLINE auto compute_step(A a, Rest... rest) {
  const auto rounded = [](auto v) WEFT_INLINE_LAMBDA {
    if constexpr (is_half(Type)) {
      return simd::round_to<element_for<Type>>(v);
    } else {
      return v;
    }
  };
  if constexpr (Operation == Opcode::select) {
    return simd::select(a, rest...);
  } else if constexpr (Operation == Opcode::cast && Type == From) {
    return a;
  } else if constexpr (Operation == Opcode::cast && Type == DType::boolean) {
    return simd::convert<Lane>(simd::compute<Opcode::not_equal>(a, A{}));
  } else if constexpr (Operation == Opcode::cast && From == DType::boolean) {
    return simd::select(a, simd::splat<simd::lanes_of<A>>(Lane{1}), simd::Pack<Lane, simd::lanes_of<A>>{});
  } else if constexpr (Operation == Opcode::cast && is_half(Type)) {
    return rounded(simd::to_float_for_rounding(a));
  } else if constexpr (Operation == Opcode::cast) {
    return simd::convert<Lane>(a);
  } else if constexpr (Operation == Opcode::multiply && is_floating(Type)) {
    return rounded(simd::opaque((a * ... * rest)));  // the scheduler has decided which products fuse
  } else {
    return rounded(simd::convert<Lane>(simd::compute<Operation>(a, rest...)));
  }
}

/// A power whose exponent is one number. That is usually 2, so the general case is kept out of the loop's way.
template <DType Type, class V>
WEFT_NOINLINE V power_apart(V base, V exponent) {
  return compute_step<Opcode::power, Type, Type, simd::lane_of<V>>(base, exponent);
}

template <class Code, int N, class = std::make_integer_sequence<int, Code::size>>
struct Steps;

/// The values of one pass through `Code` on N lanes, and where it reads and writes.
template <class Code, int N, int... All>
struct Steps<Code, N, std::integer_sequence<int, All...>> {
  static constexpr VectorNeeds needs{Code::steps, Code::size};
  static constexpr int narrow_lanes = 16 / needs.widest_constant;

  /// Whether a step's value is wanted in all N lanes.
  static constexpr bool is_wide(int id) {
    bool wide = Code::steps[id].varies != 0;
    for (const Step& user : Code::steps) {
      wide =
          wide || (user.varies != 0 && user.action != Action::gather && (user.a == id || user.b == id || user.c == id));
    }
    return wide;
  }

  template <int Id>
  struct Slot {
    static constexpr Step step = Code::steps[Id];
    using Lane = LaneFor<step.dtype, needs.widest>;
    using NarrowLane = LaneFor<step.dtype, needs.widest_constant>;
    simd::Pack<Lane, is_wide(Id) ? N : 2> wide;
    simd::Pack<NarrowLane, step.varies != 0 ? 2 : narrow_lanes> narrow;
  };
  struct Slots : Slot<All>... {};

  Slots slots;
  Cursor cursors[Code::access_count];
  index_t row_start[Code::access_count];

  WEFT_INLINE explicit Steps(const Cursor* given) { (take<All>(given), ...); }

  /// Moves to a row, and computes what is the same all along it.
  WEFT_INLINE void enter_row(index_t outer, index_t row) { (enter<All>(outer, row), ...); }

  /// Computes `count` elements from position `at` of the row, and stores those that are stored.
  template <bool Full>
  WEFT_INLINE void run(index_t at, int count) {
    (run_step<All, Full>(at, count), ...);
  }

  template <int Id>
  WEFT_INLINE auto value() const {
    return static_cast<const Slot<Id>&>(slots).wide;
  }

  template <class T, int Access>
  WEFT_INLINE T* address(index_t offset) const {
    return reinterpret_cast<T*>(cursors[Access].data) + offset;
  }

 private:
  template <int Id>
  WEFT_INLINE void take(const Cursor* given) {
    if constexpr (constexpr int at = Code::steps[Id].access; at >= 0)
      cursors[at] = {given[at].data, given[at].start, given[at].outer, given[at].row, given[at].lane};
  }

  template <int Id, bool Wide>
  WEFT_INLINE auto operand() const {
    if constexpr (Wide) {
      return static_cast<const Slot<Id>&>(slots).wide;
    } else {
      return static_cast<const Slot<Id>&>(slots).narrow;
    }
  }

  template <int Id, bool Wide, class Lane>
  WEFT_INLINE auto arithmetic() const {
    constexpr Step step = Code::steps[Id];
    constexpr auto operation = static_cast<Opcode>(step.code);
    constexpr DType from = Code::steps[step.a].dtype;
    const auto a = operand<step.a, Wide>();
    if constexpr (step.action == Action::fma) {
      return simd::fma(a, operand<step.b, Wide>(), operand<step.c, Wide>());
    } else if constexpr (step.c >= 0) {
      return compute_step<operation, step.dtype, from, Lane>(a, operand<step.b, Wide>(), operand<step.c, Wide>());
    } else if constexpr (step.b >= 0) {
      if constexpr (operation == Opcode::power && Code::steps[step.b].varies == 0) {
        if (operand<step.b, false>()[0] == 2) [[likely]]
          return compute_step<Opcode::multiply, step.dtype, from, Lane>(a, a);
        return power_apart<step.dtype>(a, operand<step.b, Wide>());
      } else {
        return compute_step<operation, step.dtype, from, Lane>(a, operand<step.b, Wide>());
      }
    } else {
      return compute_step<operation, step.dtype, from, Lane>(a);
    }
  }

  template <int Id>
  WEFT_INLINE bool has_source() const {
    if constexpr (Code::steps[Id].b >= 0) {
      return operand<Code::steps[Id].b, false>()[0] != 0;
    } else {
      return true;
    }
  }

  template <int Id>
  WEFT_INLINE void enter([[maybe_unused]] index_t outer, [[maybe_unused]] index_t row) {
    constexpr Step step = Code::steps[Id];
    using Lane = typename Slot<Id>::NarrowLane;
    if constexpr (step.access >= 0)
      row_start[step.access] =
          cursors[step.access].start + outer * cursors[step.access].outer + row * cursors[step.access].row;
    if constexpr (step.varies == 0 && step.action != Action::prefetch) {
      Slot<Id>& slot = slots;
      if constexpr (step.action == Action::literal) {
        using Bits = simd::Unsigned<sizeof(Lane)>;
        slot.narrow = simd::splat<narrow_lanes>(
            simd::as<Lane>(static_cast<Bits>(step.dtype == DType::boolean ? -step.bits : step.bits)));
      } else if constexpr (step.action == Action::index) {
        slot.narrow = simd::splat<narrow_lanes>(row_start[step.access]);
      } else if constexpr (step.access >= 0) {
        using T = MemoryFor<step.dtype>;
        index_t offset = row_start[step.access];
        if constexpr (step.a >= 0) offset += operand<step.a, false>()[0];
        using Raw = simd::lane_of<simd::Stored<T, 2>>;
        const Raw element = has_source<Id>() ? simd::read<Raw>(address<Raw, step.access>(offset)) : Raw{};
        slot.narrow = from_memory<step.dtype, Lane>(simd::from_stored<T>(simd::splat<narrow_lanes>(element)));
      } else {
        slot.narrow = arithmetic<Id, false, Lane>();
      }
      if constexpr (is_wide(Id)) slot.wide = simd::splat<N>(static_cast<typename Slot<Id>::Lane>(slot.narrow[0]));
    }
  }

  /// Lanes past `count` repeat the last element.
  template <class T, int Access>
  WEFT_INLINE auto load_apart(index_t start, index_t at, int count) const {
    using Raw = simd::lane_of<simd::Stored<T, N>>;
    const index_t stride = cursors[Access].lane;
    const Raw* first = address<Raw, Access>(start + at * stride);
    return simd::from_stored<T>(simd::generate<simd::Stored<T, N>>(
        [&](int lane) WEFT_INLINE_LAMBDA { return simd::read<Raw>(first + smaller(lane, count - 1) * stride); }));
  }

  template <int Id>
  WEFT_INLINE auto gathered(index_t at, int count) const {
    constexpr Step step = Code::steps[Id];
    using T = MemoryFor<step.dtype>;
    const index_t stride = cursors[step.access].lane, start = row_start[step.access] + at * stride;
    if (!has_source<Id>()) return simd::Loaded<T, N>{};
    if constexpr (Code::steps[step.a].varies != 0) {
      return simd::gather<N>(address<const T, step.access>(0),
                             value<step.a>() + (start + simd::iota<index_t, N>() * stride), count);
    } else {
      const index_t first = start + operand<step.a, false>()[0];
      return stride == 1 ? simd::load<N>(address<const T, step.access>(first), count)
                         : load_apart<T, step.access>(first, 0, count);
    }
  }

  template <int Id, bool Full>
  WEFT_INLINE void run_step([[maybe_unused]] index_t at, [[maybe_unused]] int count) {
    constexpr Step step = Code::steps[Id];
    using Lane = typename Slot<Id>::Lane;
    using T = MemoryFor<step.dtype>;
    [[maybe_unused]] Slot<Id>& slot = slots;
    if constexpr (step.varies == 0 || step.action == Action::reduce) {
      return;
    } else if constexpr (step.action == Action::load && step.code == 1) {
      slot.wide = from_memory<step.dtype, Lane>(load_apart<T, step.access>(row_start[step.access], at, count));
    } else if constexpr (step.action == Action::load && Full) {
      slot.wide =
          from_memory<step.dtype, Lane>(simd::load<N>(address<const T, step.access>(row_start[step.access] + at)));
    } else if constexpr (step.action == Action::load) {
      slot.wide = from_memory<step.dtype, Lane>(
          simd::load<N>(address<const T, step.access>(row_start[step.access] + at), count));
    } else if constexpr (step.action == Action::prefetch) {
      const auto ahead =
          reinterpret_cast<std::uintptr_t>(cursors[step.access].data) +
          static_cast<std::uintptr_t>(row_start[step.access] + at) * static_cast<std::uintptr_t>(step.bits);
      __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);  // NOLINT(performance-no-int-to-ptr)
    } else if constexpr (step.action == Action::index) {
      const index_t stride = cursors[step.access].lane;
      slot.wide = simd::iota<index_t, N>() * stride + (row_start[step.access] + at * stride);
    } else if constexpr (step.action == Action::gather) {
      slot.wide = from_memory<step.dtype, Lane>(gathered<Id>(at, count));
    } else if constexpr (step.action == Action::store) {
      const index_t stride = step.code == 1 ? cursors[step.access].lane : 1;
      T* to = address<T, step.access>(row_start[step.access] + at * stride);
      const auto stored = [&]() WEFT_INLINE_LAMBDA {
        if constexpr (Code::steps[Id].dtype == DType::boolean) {
          return simd::convert<T>(value<Code::steps[Id].a>() & 1);
        } else {
          return value<Code::steps[Id].a>();
        }
      }();
      if constexpr (step.code == 1) {
        const auto raw = simd::to_stored<T>(stored);
        for (int lane = 0; lane < count; ++lane) simd::write(to + lane * stride, raw[lane]);
      } else {
        Full ? simd::store(to, stored) : simd::store(to, stored, count);
      }
    } else {
      slot.wide = arithmetic<Id, true, Lane>();
    }
  }
};

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_CPU_STEPS_HPP


namespace weft::detail::inline WEFT_ISA {

/// The extents of one call.
struct Box {
  index_t outer, rows, lanes;
  bool partial;   // reductions go into totals instead of their results
  index_t first;  // position of the first reduced element
};

enum class Sweep : std::uint8_t {
  map,     // nothing is reduced
  along,   // the lanes are reduced, into one result for each row
  across,  // the rows are reduced, into one result for each lane
};

/// What the run time needs to know of a compiled stage.
struct Routine {
  void (*run)(const Box&, const Cursor*);
  Sweep sweep;
  int lanes;
  bool finds;                    // it reduces to positions
  const TotalsKit* const* kits;  // for each reduction, in the order of their accesses
};

template <class Code, Sweep How, int N, class Reductions>
struct BlockOf;

/// `Reduced` are the reduction steps, which with the stores come last.
template <class Code, Sweep How, int N, int... Reduced>
struct BlockOf<Code, How, N, std::integer_sequence<int, Reduced...>> {
  using State = Steps<Code, N>;

  template <int Id>
  using Rule = Reduction<static_cast<Reducer>(Code::steps[Id].code), element_for<Code::steps[Id].dtype>>;
  template <int Id>
  struct RunOf {
    typename Rule<Id>::template Run<N> run;
  };
  struct Runs : RunOf<Reduced>... {
    WEFT_INLINE void start() { (RunOf<Reduced>::run.start(), ...); }
  };
  template <int Id>
  struct TotalOf {
    typename Rule<Id>::Total total = Rule<Id>::empty;
  };
  struct Totals : TotalOf<Reduced>... {};

  /// Independent accumulators hide the latency of a cheap reduction; a costly body hides it on its own.
  static constexpr int unroll = State::needs.work <= 9 ? 4 : State::needs.work <= 14 ? 2 : 1;
  /// The vectors that an accumulator takes in before it is added to the totals.
  static constexpr index_t run_steps = 32, run_length = run_steps * unroll * N;

  WEFT_INLINE static int lanes_left(index_t at, index_t end) { return static_cast<int>(end - at < N ? end - at : N); }

  template <int Id, bool Masked>
  WEFT_INLINE static void add_one(const State& state, RunOf<Id>& into, [[maybe_unused]] int count,
                                  [[maybe_unused]] index_t step) {
    const auto live = [&](auto v) WEFT_INLINE_LAMBDA {
      if constexpr (Masked)
        v = simd::select(simd::first_lanes<decltype(v)>(count), v, simd::splat<N>(Rule<Id>::identity));
      return v;
    };
    if constexpr (Code::steps[Id].b >= 0) {
      into.run.add_product(live(state.template value<Code::steps[Id].a>()),
                           live(state.template value<Code::steps[Id].b>()));
    } else {
      into.run.add(live(state.template value<Code::steps[Id].a>()), step);
    }
  }
  template <bool Full>
  WEFT_INLINE static void add(State& state, Runs& runs, index_t at, int count, index_t step) {
    state.template run<Full>(at, count);
    (add_one < Reduced, !Full && How == Sweep::along > (state, runs, count, step), ...);
  }

  WEFT_INLINE static void map_row(State& state, index_t lanes) {
    constexpr index_t stride = State::needs.work <= 4 && !Code::scatters ? 2 * N : N;
    const index_t whole = lanes & -stride, last = lanes & -N;
    for (index_t at = 0; at != whole; at += stride) {
      state.template run<true>(at, N);
      if constexpr (stride > N) state.template run<true>(at + N, N);
    }
    if constexpr (stride > N) {
      if (whole != last) state.template run<true>(whole, N);
    }
    if constexpr (Code::scatters) {  // preparing a partial vector lane by lane would cost more than it saves
      for (index_t at = last; at != lanes; ++at) state.template run<false>(at, 1);
    } else {
      if (last != lanes) state.template run<false>(last, static_cast<int>(lanes - last));
    }
  }

  template <int Id>
  WEFT_INLINE static void put_total(const State& state, const TotalOf<Id>& of, bool partial) {
    constexpr int access = Code::steps[Id].access;
    if (partial) {
      auto* total = state.template address<typename Rule<Id>::Total, access>(state.row_start[access]);
      *total = Rule<Id>::merge(*total, of.total);
    } else {
      simd::write(state.template address<typename Rule<Id>::Result, access>(state.row_start[access]),
                  Rule<Id>::result(of.total));
    }
  }

  template <int Id>
  WEFT_INLINE static void absorb(RunOf<Id>& into, const RunOf<Id>& other, TotalOf<Id>& of, index_t first) {
    into.run.absorb(other.run, of.total, first);
  }
  template <int Id>
  WEFT_INLINE static void fold(const RunOf<Id>& from, TotalOf<Id>& of, index_t first, bool is_first) {
    const auto total = from.run.fold(first);
    of.total = is_first ? total : Rule<Id>::merge(of.total, total);
  }

  /// With `Short`, the row is at most one run long.
  template <bool Short, int... Copy>
  WEFT_INLINE static void reduce_row(State& state, const Box& box, std::integer_sequence<int, Copy...>) {
    Totals totals;
    index_t begin = 0;
    do {
      const index_t end = Short ? box.lanes : smaller(box.lanes, begin + run_length), first = box.first + begin;
      const index_t whole = end & -(unroll * N), last = end & -N;
      Runs runs[unroll];
      (runs[Copy].start(), ...);
      if (whole != begin) {
        for (index_t at = begin, step = 0; at != whole; at += unroll * N, step += unroll) {
          (add<true>(state, runs[Copy], at + Copy * N, N, step + Copy), ...);
        }
        const auto take = [&](Runs& into, const Runs& other)
                              WEFT_INLINE_LAMBDA { (absorb<Reduced>(into, other, totals, first), ...); };
        if constexpr (unroll == 4) take(runs[2], runs[3]);
        if constexpr (unroll >= 2) take(runs[0], runs[1]);
        if constexpr (unroll == 4) take(runs[0], runs[2]);
      }
      if constexpr (unroll > 1) {
        for (index_t at = whole; at != last; at += N) add<true>(state, runs[0], at, N, (at - begin) / N);
      }
      if (last != end) add<false>(state, runs[0], last, static_cast<int>(end - last), (last - begin) / N);
      (fold<Reduced>(runs[0], totals, first, begin == 0 && (!finds || whole == 0)), ...);
      // On this path the compiler drops the round trip through the totals' type.
      if (Short || (box.lanes <= run_length && begin == 0 && !box.partial)) [[likely]]
        return (put_total<Reduced>(state, totals, false), ...);
      begin = end;
    } while (begin < box.lanes);
    (put_total<Reduced>(state, totals, box.partial), ...);
  }

  template <int Id>
  WEFT_INLINE static void put_lanes(const State& state, const RunOf<Id>& from, bool partial, index_t first, index_t at,
                                    int count) {
    constexpr int access = Code::steps[Id].access;
    if (partial) {
      from.run.merge_into(state.template address<typename Rule<Id>::Total, access>(state.row_start[access] + at), count,
                          first);
    } else {
      from.run.store(state.template address<typename Rule<Id>::Result, access>(state.row_start[access] + at), count);
    }
  }

  template <bool Full, int... Copy>
  WEFT_INLINE static void reduce_columns(State& state, const Box& box, index_t outer, index_t begin, index_t end,
                                         index_t at, int count, std::integer_sequence<int, Copy...>) {
    Runs runs[sizeof...(Copy)];
    (runs[Copy].start(), ...);
    index_t row = begin;
    do {
      state.enter_row(outer, row);
      (add<Full>(state, runs[Copy], at + Copy * N, count, row - begin), ...);
    } while (++row < end);
    const auto put = [&](const Runs& from, index_t start) WEFT_INLINE_LAMBDA {
      (put_lanes<Reduced>(state, from, box.partial, box.first + begin, start, count), ...);
    };
    (put(runs[Copy], at + Copy * N), ...);
  }

  WEFT_INLINE static void reduce_rows(State& state, const Box& box, index_t outer) {
    index_t begin = 0;
    do {
      const index_t end = box.partial ? smaller(box.rows, begin + run_steps) : box.rows;
      index_t at = 0;
      for (; at + unroll * N <= box.lanes; at += unroll * N)
        reduce_columns<true>(state, box, outer, begin, end, at, N, std::make_integer_sequence<int, unroll>{});
      for (; at < box.lanes; at += N)
        reduce_columns<false>(state, box, outer, begin, end, at, lanes_left(at, box.lanes),
                              std::integer_sequence<int, 0>{});
      begin = end;
    } while (begin < box.rows);
  }

  /// Every extent of the box must be positive.
  template <bool Short>
  WEFT_INLINE static void sweep(const Box& given, const Cursor* cursors) {
    const Box box{given.outer, given.rows, given.lanes, given.partial, given.first};

    State state(cursors);
    index_t outer = 0;
    do {
      if constexpr (How == Sweep::across) {
        reduce_rows(state, box, outer);
      } else {
        index_t row = 0;
        do {
          state.enter_row(outer, row);
          if constexpr (How == Sweep::map) {
            map_row(state, box.lanes);
          } else {
            reduce_row<Short>(state, box, std::make_integer_sequence<int, unroll>{});
          }
        } while (++row < box.rows);
      }
    } while (++outer < box.outer);
  }

  WEFT_NOINLINE static void run(const Box& box, const Cursor* cursors) { sweep<false>(box, cursors); }

  /// `run` at the call site, for a box that is not partial.
  template <class... Cursors>
  WEFT_INLINE static void run_inline(Box box, Cursors... given) {
    if (How == Sweep::along && box.lanes > run_length) [[unlikely]]
      return run_apart(box, given...);
    const Cursor cursors[] = {given...};
    sweep<true>(box, cursors);
  }
  template <class... Cursors>
  WEFT_INLINE static void run_apart(Box box, Cursors... given) {
    const Cursor cursors[] = {given...};
    run(box, cursors);
  }

  static constexpr bool finds = ((static_cast<Reducer>(Code::steps[Reduced].code) >= Reducer::arg_max) || ...);
  static constexpr const TotalsKit* kits[] = {&totals_kit<Rule<Reduced>>..., nullptr};
  static constexpr Routine routine{run, How, N, finds, kits};
};

/// The position of reduction step number `which`, or with -1 how many there are.
template <class Code>
constexpr int reduction_step(int which) {
  int count = 0;
  for (int id = 0; id < Code::size; ++id) {
    if (Code::steps[id].action == Action::reduce && count++ == which) return id;
  }
  return count;
}

template <class Code, class = std::make_integer_sequence<int, reduction_step<Code>(-1)>>
struct ReductionSteps;
template <class Code, int... Which>
struct ReductionSteps<Code, std::integer_sequence<int, Which...>> {
  using type = std::integer_sequence<int, reduction_step<Code>(Which)...>;
};

/// The compiled form of a program's stage.
template <class Program, int Id, int Form>
struct CompiledStage {
  static constexpr Stage stage = Program::tables.stages[Id];
  static constexpr int lane = stage.lane[smaller(Form, stage.forms - 1)];
  using StageCode = CodeOf<Program, Id, Form>;
  static constexpr Sweep sweep = stage.parallel == stage.loops ? Sweep::map
                                 : lane >= stage.parallel      ? Sweep::along
                                                               : Sweep::across;

  /// A full vector, unless it is filled lane by lane, or rows are known to be shorter and will not be run together.
  static constexpr int lanes = [] {
    const int widest = VectorNeeds(StageCode::steps, StageCode::size).widest;
    const Ref extent = stage.extents[lane];
    int count = (StageCode::scatters ? 16 : simd::native_bytes) / widest;
    const bool alone = sweep == Sweep::along || (Program::is_fixed && Program::tables.may_be_direct);
    while (alone && is_fixed(extent) && count * widest > 16 && extent <= count / 2) count /= 2;
    return count;
  }();

  using Block = BlockOf<StageCode, sweep, lanes, typename ReductionSteps<StageCode>::type>;
};

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_CPU_BLOCK_HPP

#ifndef WEFT_CPU_PRODUCT_HPP
#define WEFT_CPU_PRODUCT_HPP
// Runs a contraction stage as matrix products.

#ifndef WEFT_CPU_GEMM_PACKED_HPP
#define WEFT_CPU_GEMM_PACKED_HPP
// The product with a B that was packed ahead, for many calls.
//
// Packed weights are the panels of `packing.hpp`, each with all k rows. So column c starts at element c * k if c is a
// multiple of 64, and the columns from there on are packed weights too.

#ifndef WEFT_CPU_GEMM_GEMM_HPP
#define WEFT_CPU_GEMM_GEMM_HPP
// The single-threaded matrix product for `float`, `double`, `int32_t` and `int64_t`: picks a method by shape and
// strides.

#ifndef WEFT_CPU_GEMM_BLOCKED_HPP
#define WEFT_CPU_GEMM_BLOCKED_HPP
// The general product: cuts the operands into blocks that stay in cache, and decides which of them to pack.

#ifndef WEFT_CPU_GEMM_PACKING_HPP
#define WEFT_CPU_GEMM_PACKING_HPP
// Copies of the operands in the order in which the micro-kernels read them.

#ifndef WEFT_CPU_GEMM_TILE_HPP
#define WEFT_CPU_GEMM_TILE_HPP
// The micro-kernels: a tile of C held in registers, A broadcast from where it lies, B read a row of packs at a time.

#ifndef WEFT_CPU_GEMM_MATRIX_HPP
#define WEFT_CPU_GEMM_MATRIX_HPP
// A strided matrix, as the product's kernels see their operands.


namespace weft::detail::inline WEFT_ISA {

/// Element (i, j) is `data[i * row_stride + j * column_stride]`.
template <class T>
struct Matrix {
  T* data;
  index_t row_stride;
  index_t column_stride;

  WEFT_INLINE T* at(index_t row, index_t column) const { return data + row * row_stride + column * column_stride; }
  WEFT_INLINE Matrix from(index_t row, index_t column) const { return {at(row, column), row_stride, column_stride}; }
  WEFT_INLINE Matrix transposed() const { return {data, column_stride, row_stride}; }
};

namespace product {

constexpr index_t smaller(index_t a, index_t b) { return a < b ? a : b; }
constexpr index_t round_up(index_t value, index_t unit) { return (value + unit - 1) / unit * unit; }

/// C (m x n) = A (m x k) B (k x n).
template <class T>
struct Product {
  index_t m;
  index_t n;
  index_t k;
  Matrix<const T> a;
  Matrix<const T> b;
  Matrix<T> c;

  /// The same product, written as C^T = B^T A^T.
  WEFT_INLINE Product transposed() const { return {n, m, k, b.transposed(), a.transposed(), c.transposed()}; }

  /// The part that starts at a position and has at most an extent. Members are rebuilt with `from(0, 0)` because
  /// copying one whole loads two fields at once, which stalls when they were just stored apart.
  WEFT_INLINE Product rows(index_t first, index_t most) const {
    return {smaller(most, m - first), n, k, a.from(first, 0), b.from(0, 0), c.from(first, 0)};
  }
  WEFT_INLINE Product columns(index_t first, index_t most) const {
    return {m, smaller(most, n - first), k, a.from(0, 0), b.from(0, first), c.from(0, first)};
  }
  WEFT_INLINE Product terms(index_t first, index_t most) const {
    return {m, n, smaller(most, k - first), a.from(0, first), b.from(first, 0), c.from(0, 0)};
  }
};

/// The type in which the kernels work on T, so that integers wrap.
template <class T>
using Wrapping = std::conditional_t<std::integral<T>, simd::Unsigned<sizeof(T)>, T>;

template <class T, class W = Wrapping<T>>
WEFT_INLINE Product<W> wrapping(index_t m, index_t n, index_t k, Matrix<const T> a, Matrix<const T> b, Matrix<T> c) {
  return {m,
          n,
          k,
          {reinterpret_cast<const W*>(a.data), a.row_stride, a.column_stride},
          {reinterpret_cast<const W*>(b.data), b.row_stride, b.column_stride},
          {reinterpret_cast<W*>(c.data), c.row_stride, c.column_stride}};
}

template <class T>
WEFT_INLINE void fill_with_zeros(Matrix<T> c, index_t rows, index_t columns) {
  const T zero = 0;
  simd::copy_strided(sizeof(T), &zero, 0, 0, c.data, c.row_stride, c.column_stride, rows, columns);
}

/// Copies a matrix into `space`, with contiguous rows `row_stride` apart.
template <class T>
WEFT_INLINE Matrix<const T> copy_to_rows(Matrix<const T> from, index_t rows, index_t columns, T* space,
                                         index_t row_stride) {
  simd::copy_strided(sizeof(T), from.data, from.row_stride, from.column_stride, space, row_stride, 1, rows, columns);
  return {space, row_stride, 1};
}

/// The type in which partial sums of a long product are added up.
template <class T>
using Total = std::conditional_t<std::same_as<T, float>, double, T>;

/// The terms that are added up in T before their sum joins such a total.
inline constexpr index_t short_chunk = 64;

}  // namespace product
}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_CPU_GEMM_MATRIX_HPP


namespace weft::detail::inline WEFT_ISA::product {

/// The width of a full tile, in packs. Integer multiplies are too slow for a wide tile to repay its build time.
template <class T>
inline constexpr int tile_packs = std::integral<T>             ? 2
                                  : simd::register_count == 32 ? 4
                                                               : 2;

/// The width of the tile that serves a product with one row.
inline constexpr int row_packs = 8;

/// The height of the tallest tile of a width. Each even height up to it has a kernel.
template <class T>
constexpr int tile_height(int packs) {
  const int fitting = (simd::register_count - packs - (simd::has_fma ? 1 : 2)) / packs / 2 * 2;
  return static_cast<int>(smaller(fitting, std::integral<T> ? 4 : 8));
}

/// SSE has no load that broadcasts, and its shuffles compete with the arithmetic. Where A is used often enough, it is
/// first spread: copied with every element repeated to fill a pack.
#if defined(WEFT_SSE2) && !defined(__AVX__)
template <class T>
inline constexpr bool gains_by_spreading = std::floating_point<T>;
#else
template <class T>
inline constexpr bool gains_by_spreading = false;
#endif

/// Sets or adds to `count` columns of C. One copy serves every kernel, since partial stores take a lot of code.
template <class T, class V>
WEFT_NOINLINE void finish_edge(const V* sums, T* c, index_t row_stride, index_t rows, int count, bool add) {
  for (index_t i = 0; i < rows; ++i) {
    T* const to = c + i * row_stride;
    simd::store(to, add ? sums[i] + simd::load<simd::lanes_of<V>>(to, count) : sums[i], count);
  }
}

/// Memory that is needed next. A tile that is given it prefetches `step` bytes for each term, at most two cache lines.
struct Upcoming {
  std::uintptr_t address;  // it may be out of bounds
  std::uintptr_t step;

  WEFT_INLINE void fetch() {
    // NOLINTBEGIN(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
    __builtin_prefetch(reinterpret_cast<const void*>(address + step / 2), 0, 2);
    // NOLINTEND(performance-no-int-to-ptr)
    address += step;
  }
};

/// Sets or adds to Rows or Rows - 1 rows of C, from `first` on, for an n that ends in the last pack. B's rows must be
/// contiguous and readable to the end of that pack.
template <class T, int Rows, int Packs, bool Spread = false, std::same_as<Upcoming>... Next>
WEFT_NOINLINE void multiply_tile(const Product<T>& panel, index_t first, bool add, Next... upcoming) {
  constexpr int lanes = simd::native_lanes<T>;
  using V = simd::Pack<T, lanes>;
  V sums[Rows][Packs];
  WEFT_UNROLL
  for (int i = 0; i < Rows * Packs; ++i) sums[i / Packs][i % Packs] = V{};

  // Where a row is missing, the one before it is worked out twice.
  const index_t rows = smaller(Rows, panel.m - first);
  const Matrix<const T> a = panel.a.from(first, 0);
  const T* const b = panel.b.data;
  const index_t b_stride = panel.b.row_stride;
  index_t a_offset = 0;
  index_t b_offset = 0;
  for (index_t left = panel.k; left != 0; --left, a_offset += a.column_stride, b_offset += b_stride) {
    (upcoming.fetch(), ...);
    V across[Packs];
    WEFT_UNROLL
    for (int j = 0; j < Packs; ++j) {
      across[j] = simd::load<lanes>(b + b_offset + j * lanes);
      // Without the barrier GCC loads a pack again for every row of a short tile.
      if constexpr (Rows > 1) across[j] = simd::opaque(across[j]);
    }
    WEFT_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const T* const element = a.at(i == Rows - 1 ? rows - 1 : i, 0) + a_offset;
      const V factor = Spread ? simd::load<lanes>(element) : simd::splat<lanes>(*element);
      WEFT_UNROLL
      for (int j = 0; j < Packs; ++j) sums[i][j] = simd::fma(factor, across[j], sums[i][j]);
    }
  }

  T* const c = panel.c.data + first * panel.c.row_stride;
  const index_t c_stride = panel.c.row_stride;
  const int count = static_cast<int>(panel.n) - (Packs - 1) * lanes;
  V edge[Rows];
  T* line = c;
  WEFT_UNROLL
  for (int i = 0; i < Rows; ++i) {
    if (i == Rows - 1 && rows < Rows) break;
    if (i != 0) line += c_stride;
    edge[i] = sums[i][Packs - 1];
    WEFT_UNROLL
    for (int j = 0; j < Packs; ++j) {
      if (j == Packs - 1 && count != lanes) break;
      simd::store(line + j * lanes, add ? sums[i][j] + simd::load<lanes>(line + j * lanes) : sums[i][j]);
    }
  }
  if (count != lanes) finish_edge(edge, c + (Packs - 1) * lanes, c_stride, rows, count, add);
}

/// `multiply_tile` for the rows from `first` on, which are at most Rows.
template <class T, int Rows, int Packs>
WEFT_INLINE void multiply_rest(const Product<T>& panel, index_t first, bool add) {
  if constexpr (Rows > 2) {
    if (panel.m - first <= Rows - 2) return multiply_rest<T, Rows - 2, Packs>(panel, first, add);
  }
  multiply_tile<T, Rows, Packs>(panel, first, add);
}

/// `multiply_tile` for any m, and an n of at most Packs packs. `spread` says whether A is a spread copy.
template <class T, int Packs = tile_packs<T>>
WEFT_INLINE void multiply_panel(const Product<T>& panel, bool spread, bool add) {
  if constexpr (Packs > 1) {
    if (panel.n <= (Packs - 1) * simd::native_lanes<T>) return multiply_panel<T, Packs - 1>(panel, spread, add);
  }
  constexpr int height = tile_height<T>(Packs);
  constexpr bool can_spread = gains_by_spreading<T> && Packs == tile_packs<T>;
  void (*const tallest)(const Product<T>&, index_t, bool) =
      spread ? multiply_tile<T, height, Packs, can_spread> : multiply_tile<T, height, Packs>;
  for (index_t first = 0; first < panel.m;) {
    const index_t left = panel.m - first;
    if (left < height - 1) return multiply_rest<T, height - 2, Packs>(panel, first, add);
    // Two rows have too few sums to hide the FMA's latency, so the tile before them gives up two of its own.
    const bool shorten = height > 4 && left > height && left <= height + 2;
    shorten ? multiply_tile<T, height - 2, Packs>(panel, first, add) : tallest(panel, first, add);
    first += shorten ? height - 2 : height;
  }
}

}  // namespace weft::detail::inline WEFT_ISA::product
#endif  // WEFT_CPU_GEMM_TILE_HPP


namespace weft::detail::inline WEFT_ISA::product {

/// B is packed as panels of this many columns, each with contiguous rows; the last is as few packs wide as it can be.
template <class T>
inline constexpr index_t panel_columns = tile_packs<T> * simd::native_lanes<T>;

/// A wide row-major matrix is swept: read this many rows at a time, from end to end, which is an order that the
/// hardware prefetcher can follow.
inline constexpr index_t sweep_rows = 16;

/// The most bytes of packed B that are kept from one call to the next.
inline constexpr index_t kept_bytes = 4 << 20;

/// The size of packed B, or some size above `kept_bytes`.
template <class T>
constexpr index_t packed_bytes(index_t n, index_t k) {
  return smaller(round_up(n, simd::native_lanes<T>), kept_bytes) * smaller(k, kept_bytes) * index_t{sizeof(T)};
}

/// Packed rows of A are a cache line longer than they need be, so that they do not compete for the same cache sets.
template <class T>
constexpr index_t packed_row_stride(index_t k) {
  return round_up(k + 1, 64 / sizeof(T));
}

/// Where packed operands go, and what is already there.
template <class T>
struct Packing {
  T* a;
  T* spread;
  T* b;
  bool keep_b;  ///< Every block of B has a place of its own, instead of all sharing the first.
  bool have_b;  ///< An earlier call has filled those places.
};

/// Copies a panel of B into rows of `width` elements, padded with zeros.
template <class T>
WEFT_INLINE void pack_panel(Matrix<const T> b, index_t rows, index_t columns, T* to, index_t width) {
  constexpr int lanes = simd::native_lanes<T>;
  const index_t last = width - lanes;
  const int count = static_cast<int>(columns - last);
  if (b.column_stride == 1) {
    for (index_t row = 0; row < rows; ++row, to += width) {
      const T* const from = b.at(row, 0);
      for (index_t j = 0; j < last; j += lanes) simd::store(to + j, simd::load<lanes>(from + j));
      simd::store(to + last, simd::load<lanes>(from + last, count));
    }
    return;
  }
  for (index_t row = 0; count < lanes && row < rows; ++row) {
    simd::store(to + row * width + last, simd::Pack<T, lanes>{});
  }
  copy_to_rows(b, rows, columns, to, width);
}

/// Where the panel that starts at `column` lies, among the packed columns of a block with k rows and n columns.
template <class T>
WEFT_INLINE Matrix<T> packed_panel(T* space, index_t k, index_t n, index_t column) {
  return {space + column * k, round_up(smaller(panel_columns<T>, n - column), simd::native_lanes<T>), 1};
}

/// Packs k rows and n columns of B.
template <class T>
WEFT_INLINE void pack_b(Matrix<const T> b, index_t k, index_t n, T* space) {
  const index_t rows = b.column_stride == 1 && n > panel_columns<T> ? sweep_rows : k;
  for (index_t row = 0; row < k; row += rows) {
    for (index_t column = 0; column < n; column += panel_columns<T>) {
      const Matrix<T> to = packed_panel(space, k, n, column);
      pack_panel(b.from(row, column), smaller(rows, k - row), smaller(panel_columns<T>, n - column), to.at(row, 0),
                 to.row_stride);
    }
  }
}

/// Copies A with every element repeated to fill a pack. As a matrix, the copy still reads as A.
template <class T>
Matrix<const T> spread_a(const Product<T>& chunk, T* space) {
  constexpr int lanes = simd::native_lanes<T>;
  const Matrix<T> to = {space, packed_row_stride<T>(chunk.k * lanes), lanes};
  const Matrix<const T> from = chunk.a;
  for (index_t i = 0, m = chunk.m, k = chunk.k; i < m; ++i) {
    for (index_t j = 0; j < k; ++j) simd::store(to.at(i, j), simd::splat<lanes>(*from.at(i, j)));
  }
  return {space, to.row_stride, lanes};
}

}  // namespace weft::detail::inline WEFT_ISA::product
#endif  // WEFT_CPU_GEMM_PACKING_HPP


namespace weft::detail::inline WEFT_ISA::product {

/// A block of B has at most this many rows and bytes, and so stays in the L2 cache while A passes by.
inline constexpr index_t block_terms = 2048;
inline constexpr index_t block_bytes = 512 << 10;
/// The rows of A that meet a whole block of B before the next ones do.
inline constexpr index_t group_rows = 48;
/// The terms that a kernel usually adds up before its sums join C.
inline constexpr index_t usual_chunk = 256;
/// Rows of B that are longer than this have to be swept.
inline constexpr index_t swept_row_bytes = 1024;

/// Whether the kernels read B where it lies: when its rows are contiguous, and too little used to repay packing.
template <class T>
WEFT_INLINE bool reads_b_in_place(const Product<T>& whole) {
  if (whole.b.column_stride != 1) return false;
  const index_t row_bytes = absolute(whole.b.row_stride) * index_t{sizeof(T)};
  return whole.m <= (row_bytes > swept_row_bytes ? 12 : group_rows) || whole.k * row_bytes <= 16 << 10;
}

/// Sets or adds to C for a few rows and terms. B's columns from `first_packed` on are read from `packed`, where they
/// start at row `term` of a block of `block_k` rows.
template <class T>
WEFT_INLINE void multiply_chunk(const Product<T>& chunk, index_t first_packed, const T* packed, index_t block_k,
                                index_t term, bool spread, bool add) {
  index_t column = 0;
  // One row has no use for a tall tile's registers, and needs a wide one to hide the FMA's latency.
  constexpr index_t wide = row_packs * simd::native_lanes<T>;
  for (; chunk.m == 1 && column + wide <= first_packed; column += wide) {
    multiply_tile<T, 1, row_packs>(chunk.columns(column, wide), 0, add);
  }
  for (; column < chunk.n; column += panel_columns<T>) {
    Product<T> panel = chunk.columns(column, panel_columns<T>);
    if (column >= first_packed)
      panel.b = packed_panel(packed, block_k, chunk.n - first_packed, column - first_packed).from(term, 0);
    multiply_panel(panel, spread, add);
  }
}

/// Calls `multiply(chunk, term, spread)` on each chunk of a block. A is copied where that pays, if `packing` has room.
template <class T, class Multiply>
WEFT_INLINE void for_each_chunk(const Product<T>& block, index_t chunk_terms, const Packing<T>& packing,
                                Multiply multiply) {
  const bool may_copy = packing.a != nullptr;
  // With long steps between terms, a kernel would use a few bytes of each cache line and lose the rest.
  const bool pack_a =
      may_copy && block.m > 2 && absolute(block.a.column_stride) * block.k * index_t{sizeof(T)} > 32 << 10;
  const bool spread = gains_by_spreading<T> && may_copy && block.m >= 6 && block.n >= 48;

  for (index_t row = 0; row < block.m; row += group_rows) {
    Product<T> group = block.rows(row, group_rows);
    if (pack_a) group.a = copy_to_rows(group.a, group.m, group.k, packing.a, packed_row_stride<T>(group.k));
    for (index_t term = 0; term < block.k; term += chunk_terms) {
      Product<T> chunk = group.terms(term, chunk_terms);
      if (spread) chunk.a = spread_a(chunk, packing.spread);
      multiply(chunk, term, spread);
    }
  }
}

/// Calls `multiply(block, term)` on each block of B. `in_place` says that B is read where it lies, row by row.
template <class T, class Multiply>
WEFT_INLINE void for_each_block(const Product<T>& whole, bool in_place, Multiply multiply) {
  constexpr index_t panel = panel_columns<T>;
  index_t terms = whole.k;
  index_t columns = whole.n;
  if (packed_bytes<T>(columns, terms) > block_bytes || terms >= block_terms) {
    // Shallow blocks are wide, so that each part of A is fetched, and perhaps packed, less often.
    terms = smaller(terms, usual_chunk);
    // What has to stay in cache is the packed block, or the rows of C when B is read in place.
    columns = block_bytes / ((in_place ? 32 : terms) * index_t{sizeof(T)}) / panel * panel;
  }
  for (index_t column = 0; column < whole.n; column += columns) {
    for (index_t term = 0; term < whole.k; term += terms)
      multiply(whole.columns(column, columns).terms(term, terms), term);
  }
}

/// Sets or adds to C for one block of B.
template <class T>
WEFT_INLINE void multiply_block(const Product<T>& block, bool in_place, index_t chunk_terms, const Packing<T>& packing,
                                bool add) {
  // A kernel reads whole packs, so a panel that ends inside one is always packed.
  const bool ragged = block.n % simd::native_lanes<T> != 0;
  const index_t first_packed = !in_place ? 0 : ragged ? block.n / panel_columns<T> * panel_columns<T> : block.n;
  if (first_packed < block.n && !packing.have_b)
    pack_b(block.b.from(0, first_packed), block.k, block.n - first_packed, packing.b);
  for_each_chunk(block, chunk_terms, packing,
                 [&](const Product<T>& chunk, index_t term, bool spread) WEFT_INLINE_LAMBDA {
                   multiply_chunk<T>(chunk, first_packed, packing.b, block.k, term, spread, add || term > 0);
                 });
}

/// Overwrites C. The kernels add up at most `chunk_terms` terms before their sums join C. Moves `packing.b` past what
/// it keeps.
template <class T>
WEFT_NOINLINE void multiply_blocks(const Product<T>& whole, index_t chunk_terms, Packing<T>& packing) {
  const bool in_place = reads_b_in_place(whole);
  const index_t unswept_bytes = whole.m == 1 ? row_packs * simd::native_bytes : swept_row_bytes;
  if (in_place && whole.n * index_t{sizeof(T)} > unswept_bytes) chunk_terms = sweep_rows;
  for_each_block(whole, in_place, [&](const Product<T>& block, index_t term) WEFT_INLINE_LAMBDA {
    multiply_block(block, in_place, chunk_terms, packing, term > 0);
    if (packing.keep_b) packing.b += round_up(block.n, simd::native_lanes<T>) * block.k;
  });
}

/// Overwrites C, adding up the blocks' sums in a wider type, so that the error does not grow with k. `totals` has room
/// for a part of C that is `height` by `width`, and `multiply(block, term)` overwrites such a part.
template <class T, class Multiply>
void multiply_long(const Product<T>& whole, Total<T>* totals, index_t height, index_t width, Multiply multiply) {
  for (index_t column = 0; column < whole.n; column += width) {
    for (index_t row = 0; row < whole.m; row += height) {
      const Product<T> part = whole.columns(column, width).rows(row, height);
      for (index_t term = 0; term < whole.k; term += block_terms) {
        multiply(part.terms(term, block_terms), term);
        for (index_t i = 0; i < part.m; ++i) {
          T* const sums = part.c.at(i, 0);
          Total<T>* const line = totals + i * part.n;
          for (index_t j = 0; j < part.n; ++j) {
            line[j] = term == 0 ? sums[j] : line[j] + sums[j];
            sums[j] = static_cast<T>(line[j]);
          }
        }
      }
    }
  }
}

}  // namespace weft::detail::inline WEFT_ISA::product
#endif  // WEFT_CPU_GEMM_BLOCKED_HPP

#ifndef WEFT_CPU_GEMM_DOT_HPP
#define WEFT_CPU_GEMM_DOT_HPP
// Products with very few rows, as dot products along k: nothing is packed and no lane is wasted.


namespace weft::detail::inline WEFT_ISA::product {

/// The most rows for which dot products beat packing B.
inline constexpr index_t dot_rows = 4;

/// The sum of the lanes of each of Count packs, which fill 16 bytes. Transposing shares the shuffles among them.
template <class V, int Count>
WEFT_INLINE auto sum_each(const V* packs) {
  V square[Count];
  WEFT_UNROLL
  for (int i = 0; i < Count; ++i) square[i] = packs[i];
  simd::transpose_squares(square);
  WEFT_UNROLL
  for (int i = 1; i < Count; ++i) square[0] += square[i];
  return simd::fold_to<Count>(square[0], [](auto a, auto b) WEFT_INLINE_LAMBDA { return a + b; });
}

/// Adds 16 bytes of sums to as many totals.
template <class T, class V>
WEFT_INLINE void add_to(Total<T>* totals, V sums) {
  if constexpr (simd::lanes_of<V> * sizeof(Total<T>) > simd::native_bytes) {
    add_to<T>(totals, simd::half<0>(sums));
    add_to<T>(totals + simd::lanes_of<V> / 2, simd::half<1>(sums));
  } else {
    simd::store(totals, simd::load<simd::lanes_of<V>>(totals) + simd::convert<Total<T>>(sums));
  }
}

/// Overwrites C, for m <= Rows, where A and B are contiguous along k, Columns columns at a time. A single dot product
/// is spread over Chains sums, so that there are enough of them to hide the FMA's latency.
template <class T, int Rows, int Columns, int Chains = 1>
WEFT_NOINLINE void multiply_dots(const Product<T>& whole, index_t first_column, index_t end_column) {
  constexpr int lanes = simd::native_lanes<T>;
  constexpr int side = 16 / sizeof(T);
  constexpr int sum_count = Rows * Columns * Chains;
  using V = simd::Pack<T, lanes>;
  const index_t k = whole.k;
  const T* a[Rows];
  WEFT_UNROLL
  for (int i = 0; i < Rows; ++i) a[i] = whole.a.at(smaller(i, whole.m - 1), 0);

  // Columns taken together lie far apart, so that each pointer walks one long run that the prefetcher can follow.
  const index_t spacing = (end_column - first_column + Columns - 1) / Columns;
  for (index_t column = first_column; column < first_column + spacing; ++column) {
    const T* b[Columns];
    WEFT_UNROLL
    for (int j = 0; j < Columns; ++j) b[j] = whole.b.at(0, smaller(column + j * spacing, end_column - 1));

    Total<T> totals[sum_count] = {};
    for (index_t term = 0; term < k;) {
      V sums[sum_count];
      WEFT_UNROLL
      for (int i = 0; i < sum_count; ++i) sums[i] = V{};
      const auto step = [&](int chain, auto... count) WEFT_INLINE_LAMBDA {
        V left[Rows];
        WEFT_UNROLL
        for (int i = 0; i < Rows; ++i) left[i] = simd::opaque(simd::load<lanes>(a[i] + term + chain * lanes, count...));
        WEFT_UNROLL
        for (int j = 0; j < Columns; ++j) {
          V right = simd::load<lanes>(b[j] + term + chain * lanes, count...);
          if constexpr (Rows > 1) right = simd::opaque(right);
          WEFT_UNROLL
          for (int i = 0; i < Rows; ++i)
            sums[i * Columns + j + chain] = simd::fma(left[i], right, sums[i * Columns + j + chain]);
        }
      };
      // No lane adds up more than `short_chunk` terms before its sum joins the wider total.
      const index_t end = smaller(k, term + short_chunk * lanes * Chains);
      for (; term + lanes * Chains <= end; term += lanes * Chains) {
        WEFT_UNROLL
        for (int chain = 0; chain < Chains; ++chain) step(chain);
      }
      for (; Chains > 1 && term + lanes <= end; term += lanes) step(0);
      if (term < end) step(0, static_cast<int>(end - term));
      term = end;

      WEFT_UNROLL
      for (int i = 0; i < sum_count; i += side) add_to<T>(totals + i, sum_each<V, side>(sums + i));
    }

    WEFT_UNROLL
    for (int chain = 1; chain < Chains; ++chain) totals[0] += totals[chain];
    for (index_t i = 0; i < Rows && i < whole.m; ++i) {
      for (index_t j = 0; j < Columns && column + j * spacing < end_column; ++j) {
        *whole.c.at(i, column + j * spacing) = static_cast<T>(totals[i * Columns + j]);
      }
    }
  }
}

/// Overwrites C, which may have any strides, where A and B are contiguous along k.
template <class T>
WEFT_INLINE void multiply_by_dots(const Product<T>& whole) {
  if (whole.m == 1) {
    // Four sums of 64 bytes already keep up with the L2 cache, and fewer streams are prefetched better.
    constexpr int columns = simd::native_bytes == 64 ? 4 : 8;
    const index_t grouped = whole.n % columns == 1 ? whole.n - 1 : whole.n;
    if (grouped > 0) multiply_dots<T, 1, columns>(whole, 0, grouped);
    if (grouped < whole.n) multiply_dots<T, 1, 1, 4>(whole, grouped, whole.n);
    return;
  }
  if constexpr (simd::register_count == 32 && std::floating_point<T>) {
    if (whole.m > 2) return multiply_dots<T, 4, 4>(whole, 0, whole.n);
  }
  for (index_t row = 0; row < whole.m; row += 2) multiply_dots<T, 2, 4>(whole.rows(row, 2), 0, whole.n);
}

}  // namespace weft::detail::inline WEFT_ISA::product
#endif  // WEFT_CPU_GEMM_DOT_HPP


namespace weft::detail::inline WEFT_ISA {
namespace product {

/// Above this k, a `float` product keeps its totals in `double`.
inline constexpr index_t long_terms = 8192;
/// The side of the square of C whose totals the workspace then holds.
inline constexpr index_t totals_side = 192;

/// The workspace holds packed A, spread A, the totals of a long product, then packed B. All offsets are in bytes, and
/// grow with every extent. Where B is kept depends on k alone, so that a call with another m finds it.
template <class T>
struct WorkspaceLayout {
  constexpr WorkspaceLayout(index_t n, index_t k)
      : spread(group_bytes(smaller(k, block_terms))),
        totals(spread + (gains_by_spreading<T> ? group_bytes(smaller(k, usual_chunk) * simd::native_lanes<T>) : 0)),
        b(totals + (is_long(k) ? totals_side * totals_side * index_t{sizeof(Total<T>)} : 0)),
        end(b + smaller(packed_bytes<T>(n, k), kept_bytes)) {}

  static constexpr index_t group_bytes(index_t k) { return group_rows * packed_row_stride<T>(k) * index_t{sizeof(T)}; }
  static constexpr bool is_long(index_t k) { return !std::same_as<Total<T>, T> && k > long_terms; }

  index_t spread;
  index_t totals;
  index_t b;
  index_t end;
};

/// Whether a product has few enough rows, and long enough contiguous columns in B, for dot products.
template <class T>
WEFT_INLINE bool suits_dots(const Product<T>& whole, index_t workspace_bytes) {
  return whole.m <= dot_rows && whole.b.row_stride == 1 && whole.k >= 8 * whole.m &&
         (whole.a.column_stride == 1 || whole.m * whole.k * index_t{sizeof(T)} <= workspace_bytes);
}

/// Overwrites C and says whether the workspace now holds B. `have_b` says whether it did before.
template <class T>
WEFT_INLINE bool multiply(Product<T> whole, std::byte* workspace, bool have_b) {
  const auto space = [workspace](index_t offset) { return reinterpret_cast<T*>(workspace + offset); };
  const WorkspaceLayout<T> layout(whole.n, whole.k);
  const bool dots_across = whole.n < whole.m && suits_dots(whole.transposed(), layout.end);
  if (dots_across || suits_dots(whole, layout.end)) {
    if (dots_across) whole = whole.transposed();
    if (whole.a.column_stride != 1) whole.a = copy_to_rows(whole.a, whole.m, whole.k, space(0), whole.k);
    multiply_by_dots(whole);
    return false;
  }

  // A column-major matrix times a vector fills the lanes only as a vector times a row-major matrix.
  const bool flip = whole.n == 1 && whole.a.row_stride == 1 && whole.c.row_stride == 1 && whole.m > 1;
  if (flip) whole = whole.transposed();
  Packing<T> packing = {space(0), space(layout.spread), space(layout.b), false, false};
  if constexpr (!std::same_as<Total<T>, T>) {
    if (layout.is_long(whole.k)) {
      multiply_long(whole, reinterpret_cast<Total<T>*>(workspace + layout.totals), totals_side, totals_side,
                    [&](const Product<T>& block, index_t) { multiply_blocks(block, short_chunk, packing); });
      return false;
    }
  }
  packing.keep_b = !reads_b_in_place(whole) && !flip && packed_bytes<T>(whole.n, whole.k) <= kept_bytes;
  packing.have_b = packing.keep_b && have_b;
  multiply_blocks(whole, usual_chunk, packing);
  return packing.keep_b;
}

}  // namespace product

/// The workspace that `gemm` needs for any product up to these extents: a multiple of 64, and at most 5 MB.
template <class T>
constexpr index_t gemm_workspace_bytes(index_t m, index_t n, index_t k) {
  // A product with one column may run transposed, with m in the place of n.
  const index_t flipped = product::smaller(m, product::panel_columns<T>);
  return product::round_up(product::WorkspaceLayout<T>(n > flipped ? n : flipped, k).end, 64);
}

/// Overwrites C (m x n) with A (m x k) times B (k x n). Integers wrap. A and B may have any strides; C's column stride
/// is 1 unless n is 1. Nothing is allocated: `workspace` is aligned to 64 bytes and sized by `gemm_workspace_bytes`.
///
/// `packed_from` starts as null and belongs with the workspace. While it equals `b.data`, the workspace holds that B
/// and it is not packed again: reset it when B's elements, strides or extents change. It never changes the result.
template <class T>
WEFT_NOINLINE void gemm(index_t m, index_t n, index_t k, Matrix<const T> a, Matrix<const T> b, Matrix<T> c,
                        std::byte* workspace, const T*& packed_from) {
  const bool have_b = std::exchange(packed_from, nullptr) == b.data;
  if (m == 0 || n == 0) return;
  if (k == 0) return product::fill_with_zeros(c, m, n);
  if (product::multiply(product::wrapping(m, n, k, a, b, c), workspace, have_b)) packed_from = b.data;
}

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_CPU_GEMM_GEMM_HPP

#ifndef WEFT_CPU_GEMM_STREAM_HPP
#define WEFT_CPU_GEMM_STREAM_HPP
// The micro-kernel for one or two rows of A, which use each pack of B so little that it only streams past.


namespace weft::detail::inline WEFT_ISA::product {

/// How many separate sums hide the FMA's latency.
inline constexpr int busy_sums = 8;

/// Sets or adds to Rows rows of C, for an n that ends in the last of Panels panels, each Packs packs wide. B's rows are
/// those of the first panel, and the others follow `panel_stride` apart. Each of Chains sums takes every Chains-th
/// term.
template <class T, int Rows, int Panels, int Packs, int Chains>
WEFT_INLINE void multiply_stream(const Product<T>& part, index_t panel_stride, bool add) {
  constexpr int lanes = simd::native_lanes<T>, across = Panels * Packs, count = Rows * across;
  using V = simd::Pack<T, lanes>;
  V sums[Chains * count];
  WEFT_UNROLL
  for (int i = 0; i < Chains * count; ++i) sums[i] = V{};

  const Matrix<const T> a = part.a.from(0, 0);
  const T* const b = part.b.data;
  const auto step = [&](int chain, index_t term) WEFT_INLINE_LAMBDA {
    V factors[Rows];
    WEFT_UNROLL
    for (int i = 0; i < Rows; ++i) factors[i] = simd::splat<lanes>(simd::read<T>(a.at(i, term)));
    WEFT_UNROLL
    for (int j = 0; j < across; ++j) {
      V right = simd::load<lanes>(b + j / Packs * panel_stride + (term * Packs + j % Packs) * lanes);
      if constexpr (Rows > 1) right = simd::opaque(right);
      WEFT_UNROLL
      for (int i = 0; i < Rows; ++i) {
        V& sum = sums[chain * count + i * across + j];
        sum = simd::fma(factors[i], right, sum);
      }
    }
  };
  const index_t k = part.k, grouped = k - k % Chains;
  for (index_t term = 0; term < grouped; term += Chains) {
    WEFT_UNROLL
    for (int chain = 0; chain < Chains; ++chain) step(chain, term + chain);
  }
  for (index_t term = grouped; term < k; ++term) step(0, term);
  WEFT_UNROLL
  for (int i = Chains * count - 1; i >= count; --i) sums[(i / count - 1) / 2 * count + i % count] += sums[i];

  const Matrix<T> c = part.c.from(0, 0);
  const int last = static_cast<int>(part.n) - (across - 1) * lanes;
  WEFT_UNROLL
  for (int i = 0; i < count; ++i) {
    T* const to = c.data + i / across * c.row_stride + i % across * lanes;
    const int used = i % across == across - 1 ? last : lanes;
    simd::store(to, add ? sums[i] + simd::load<lanes>(to, used) : sums[i], used);
  }
}

/// Overwrites C for such panels, which are the packed columns of a B with `depth` rows. No sum takes more than
/// `chunk_terms` terms before it joins C.
template <class T, int Rows, int Panels, int Packs>
WEFT_NOINLINE void multiply_streams(const Product<T>& part, index_t depth, index_t chunk_terms) {
  constexpr int chains = larger(busy_sums / (Rows * Panels * Packs), 1);
  for (index_t term = 0; term < part.k; term += chunk_terms * chains) {
    multiply_stream<T, Rows, Panels, Packs, chains>(part.terms(term, chunk_terms * chains), depth * panel_columns<T>,
                                                    term > 0);
  }
}

/// `multiply_streams` for one row and one panel of at most Packs packs.
template <class T, int Packs = tile_packs<T>>
WEFT_INLINE void multiply_row(const Product<T>& panel, index_t chunk_terms) {
  if constexpr (Packs > 1) {
    if (panel.n <= (Packs - 1) * simd::native_lanes<T>) return multiply_row<T, Packs - 1>(panel, chunk_terms);
  }
  multiply_streams<T, 1, 1, Packs>(panel, 0, chunk_terms);
}

/// Overwrites one row of N columns, in line. `whole.b.data` is all of a packed B, whose k is short.
template <index_t N, class T>
WEFT_INLINE void multiply_short_row(Product<T> whole) {
  constexpr int lanes = simd::native_lanes<T>, panels = N / panel_columns<T>;
  constexpr index_t full = panels * panel_columns<T>;
  constexpr int packs = (N - full + lanes - 1) / lanes;
  if constexpr (panels > 0)
    multiply_stream<T, 1, panels, tile_packs<T>, 1>(whole.columns(0, full), whole.k * panel_columns<T>, false);
  if constexpr (packs > 0) {
    whole.b.column_stride = whole.k;
    multiply_stream<T, 1, 1, packs, larger(4 / packs, 1)>(whole.columns(full, N), 0, false);
  }
}

}  // namespace weft::detail::inline WEFT_ISA::product
#endif  // WEFT_CPU_GEMM_STREAM_HPP


namespace weft::detail::inline WEFT_ISA {
namespace product {

/// Packed weights can be cut at multiples of `cut_columns`, and are padded to at most a multiple of `padded_columns`.
inline constexpr index_t cut_columns = 64, padded_columns = 16;
/// So few columns after the last cut are also kept as columns, after their panels, for dot products.
inline constexpr index_t narrow_columns = 32;
/// Smaller weights are taken to be in cache.
inline constexpr index_t least_fetched_bytes = 64 << 10;

/// The rows from `term` on of the panel at `column`. B's strides are 0 and the number of rows that were packed.
template <class T>
WEFT_INLINE Product<T> panel_ahead(const Product<T>& whole, index_t column, index_t most, index_t term) {
  Product<T> panel = whole.columns(column, most);
  panel.b = packed_panel(whole.b.data, whole.b.column_stride, whole.n, column).from(term, 0);
  return panel;
}

/// Overwrites C for m <= 2.
template <class T>
WEFT_NOINLINE void multiply_rows_ahead(const Product<T>& whole, index_t first_term, index_t chunk_terms) {
  constexpr int packs = tile_packs<T>, panels = busy_sums / packs;
  const auto run = whole.m == 1 ? multiply_streams<T, 1, panels, packs> : multiply_streams<T, 2, panels / 2, packs>;
  const index_t width = (whole.m == 1 ? panels : panels / 2) * panel_columns<T>;
  index_t column = 0;
  for (; whole.n - column > width - simd::native_lanes<T>; column += width)
    run(panel_ahead(whole, column, width, first_term), whole.b.column_stride, chunk_terms);
  for (; column < whole.n; column += panel_columns<T>) {
    for (index_t row = 0; row < whole.m; ++row)
      multiply_row(panel_ahead(whole, column, panel_columns<T>, first_term).rows(row, 1), chunk_terms);
  }
}

/// Sets or adds to the first rows of a full panel of C, and returns how many. Meanwhile it prefetches as much of B
/// again, from `distance` elements on: a large model's weights come from memory, and one tile would wait for them all.
template <class T>
WEFT_INLINE index_t multiply_fetching(const Product<T>& panel, index_t distance, bool add) {
  constexpr int packs = tile_packs<T>, height = tile_height<T>(packs);
  const index_t tiles = smaller((panel.m - 3) / height, 4);
  for (index_t tile = 0; tile < tiles; ++tile) {
    const index_t step = smaller(packs * simd::native_bytes / tiles, 128);
    const auto offset = static_cast<std::uintptr_t>(distance * index_t{sizeof(T)} + tile * step * panel.k);
    const Upcoming upcoming{reinterpret_cast<std::uintptr_t>(panel.b.data) + offset, static_cast<std::uintptr_t>(step)};
    multiply_tile<T, height, packs, false>(panel, tile * height, add, upcoming);
  }
  return tiles * height;
}

/// Sets or adds to C for B's rows from `term` on. `fetches` says that they are read for the first time.
template <class T>
WEFT_INLINE void multiply_chunk_ahead(const Product<T>& chunk, index_t term, bool fetches, bool spread, bool add) {
  constexpr index_t width = panel_columns<T>;
  const index_t depth = chunk.b.column_stride;
  for (index_t column = 0; column < chunk.n; column += width) {
    const Product<T> panel = panel_ahead(chunk, column, width, term);
    // Next comes the panel beside this one, or the first one's next rows, or what follows the last.
    const bool wraps = column + width >= chunk.n;
    const index_t distance = !wraps ? depth * width : chunk.k * width - (term + chunk.k < depth ? column * depth : 0);
    const index_t done = fetches && panel.n == width ? multiply_fetching(panel, distance, add) : 0;
    multiply_panel(panel.rows(done, panel.m), spread, add);
  }
}

/// Overwrites C for any m. `large` says whether to prefetch B.
template <class T>
WEFT_NOINLINE void multiply_blocks_ahead(const Product<T>& whole, index_t first_term, index_t chunk_terms, bool large,
                                         const Packing<T>& packing) {
  for_each_block(whole, false, [&](const Product<T>& block, index_t block_term) WEFT_INLINE_LAMBDA {
    const auto multiply = [&](const Product<T>& chunk, index_t term, bool spread) WEFT_INLINE_LAMBDA {
      const bool fetches = large && !spread && chunk.c.data == block.c.data;
      multiply_chunk_ahead(chunk, first_term + block_term + term, fetches, spread, block_term + term > 0);
    };
    for_each_chunk(block, chunk_terms, packing, multiply);
  });
}

/// Overwrites C with the products of A and B's rows from `first_term` on.
template <class T>
WEFT_INLINE void multiply_ahead(const Product<T>& whole, index_t first_term, index_t chunk_terms,
                                const Packing<T>& packing) {
  if (whole.m <= 2) return multiply_rows_ahead(whole, first_term, chunk_terms);
  // With few rows the time goes into reading B, which is fastest from end to end. Narrow tiles of four rows are slower
  // than two passes of two.
  const bool in_pairs = tile_packs<T> < 4 && whole.m <= 4 && whole.k >= 64;
  const bool large = packed_bytes<T>(whole.n, whole.k) >= least_fetched_bytes;
  const index_t width = in_pairs || (large && whole.m <= (gains_by_spreading<T> ? 5 : 8)) ? cut_columns : whole.n;
  for (index_t column = 0; column < whole.n; column += width) {
    const Product<T> part = whole.columns(column, width);
    if (!in_pairs) multiply_blocks_ahead(part, first_term, chunk_terms, large, packing);
    for (index_t row = 0; in_pairs && row < part.m; row += 2)
      multiply_rows_ahead(part.rows(row, 2), first_term, chunk_terms);
  }
}

template <class T>
WEFT_NOINLINE void multiply_long_ahead(const Product<T>& whole, const Packing<T>& packing) {
  constexpr index_t height = 24;
  Total<T> totals[height * cut_columns];
  multiply_long(whole, totals, height, cut_columns,
                [&](const Product<T>& block, index_t term) { multiply_ahead(block, term, short_chunk, packing); });
}

/// Overwrites C and returns true if B is so narrow that dot products beat its panels, which have padding and few sums.
template <class T>
WEFT_INLINE bool multiply_narrow_ahead(Product<T> whole) {
  if (whole.n > narrow_columns || whole.k < 12 * whole.n || whole.a.column_stride != 1) return false;
  whole.b = {whole.b.at(0, round_up(whole.n, padded_columns)), 1, whole.k};
  if (whole.n < whole.m) whole = whole.transposed();
  if (!suits_dots(whole, 0)) return false;
  multiply_by_dots(whole);
  return true;
}

}  // namespace product

/// Packed weights of k rows and n columns take k times this many elements.
template <class Integer>
constexpr Integer packed_columns(Integer n) {
  constexpr index_t unit = product::padded_columns;
  return (n + (unit - 1)) / unit * unit + n % product::cut_columns;
}

/// Packs B (k x n), which may have any strides, for `packed_gemm`. Some of the room may be left unwritten.
template <class T>
void pack_weights(index_t n, index_t k, Matrix<const T> b, T* packed) {
  if (n == 0 || k == 0) return;
  product::pack_b(b, k, n, packed);
  const index_t rest = n % product::cut_columns;
  if (rest == 0 || rest > product::narrow_columns) return;
  T* const columns = packed + product::round_up(n, product::padded_columns) * k;
  product::copy_to_rows(b.from(0, n - rest).transposed(), rest, k, columns, k);
}

/// The workspace that `packed_gemm` can use for any product up to these extents: a multiple of 64.
template <class T>
constexpr index_t packed_workspace_bytes(index_t, index_t n, index_t k) {
  return product::WorkspaceLayout<T>(n, k).totals;
}

/// `gemm` with B from `pack_weights`, or with its columns from one multiple of 64 to another or to the end.
/// `workspace` is sized by `packed_workspace_bytes`, or null, which slows only large products.
template <class T>
WEFT_INLINE void packed_gemm(index_t m, index_t n, index_t k, Matrix<const T> a, const T* packed, Matrix<T> c,
                             std::byte* workspace) {
  using W = product::Wrapping<T>;
  if (m == 0 || n == 0) return;
  if (k == 0) return product::fill_with_zeros(c, m, n);
  const product::Product<W> whole = product::wrapping<T>(m, n, k, a, {packed, 0, k}, c);
  if (product::multiply_narrow_ahead(whole)) return;
  const product::WorkspaceLayout<W> layout(n, k);
  const auto space = [workspace](index_t offset) {
    return workspace == nullptr ? nullptr : reinterpret_cast<W*>(workspace + offset);
  };
  const product::Packing<W> packing = {space(0), space(layout.spread), nullptr, false, false};
  if constexpr (!std::same_as<product::Total<W>, W>) {
    if (layout.is_long(k)) return product::multiply_long_ahead(whole, packing);
  }
  product::multiply_ahead(whole, 0, product::usual_chunk, packing);
}

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_CPU_GEMM_PACKED_HPP

#ifndef WEFT_CPU_WALK_HPP
#define WEFT_CPU_WALK_HPP
// Runs a stage's loop nest as its Cut says: box by box, staging strided operands and keeping totals.

#ifndef WEFT_CPU_CUT_HPP
#define WEFT_CPU_CUT_HPP
// Decides at run time how to cut a stage's loop nest into calls of its block, whatever its extents and strides.
// The decision never depends on the number of threads.

#include <bit>

#ifndef WEFT_SCHEDULE_DIRECT_HPP
#define WEFT_SCHEDULE_DIRECT_HPP
// When a program is small and regular enough to skip tiles, threads and staging, and call each stage directly.

#ifndef WEFT_SCHEDULE_DRAFT_HPP
#define WEFT_SCHEDULE_DRAFT_HPP
// The scheduler's working records, which its steps fill in one after another.

#include <tuple>

#ifndef WEFT_SCHEDULE_PLACEMENT_HPP
#define WEFT_SCHEDULE_PLACEMENT_HPP
// Decides which nodes are written to memory. Every other node is computed inside the stages that use it.


namespace weft::detail {

constexpr int work_of(const Node& node) {
  return node.kind == Kind::map      ? work_of(static_cast<Opcode>(node.code), node.dtype)
         : node.kind == Kind::gather ? 4
                                     : 0;
}

/// If a reshape only splits axes, or adds or drops axes of extent 1, sets `source[axis]` to the operand's axis that
/// each of its axes is part of, or -1.
constexpr bool splits_axes(Graph& graph, const Node& from, const Node& to, int* source) {
  int first = 0;
  while (first < from.rank && from.extents[first] == 1) ++first;
  int part = to.rank - 1;
  for (int axis = from.rank - 1; axis >= first; --axis) {
    for (Ref product = 1; axis == first ? part >= 0 : product != from.extents[axis]; --part) {
      if (part < 0) return false;
      source[part] = axis;
      if (axis != first) product = graph.sizes.resolve(graph.sizes.make(SizeOp::multiply, product, to.extents[part]));
    }
  }
  for (; part >= 0; --part) source[part] = -1;
  return true;
}

class Placement {
 public:
  struct Use {
    int users;
    bool stored;
    bool spread;             // every user broadcasts it
    bool shared;             // it is needed by several stages, or at several positions
    bool via_views;          // and one of those is through a view
    bool dense;              // it can be read at a row-major position, whatever shape that position was counted in
    bool ahead;              // it is stored so that a broadcast does not compute it over and over
    int context;             // the stored node or view on whose behalf it is computed
    int work, reads, depth;  // of computing it in place
    int output;              // which result it is, or -1
    const char* why;         // it is stored
  };

  // A stage much deeper than this is slow to compile, and spills registers anyway.
  static constexpr int deepest = 48;

  Graph& graph;
  List<Use> uses;

  constexpr explicit Placement(Graph& source) : graph(source) {}

  constexpr void decide(const List<int>& outputs) {
    while (uses.size < graph.nodes.size) uses.push({0, false, true, false, false, false, false, -1, 0, 0, 0, -1, ""});
    for (int i = 0; i < outputs.size; ++i) {
      uses[outputs[i]].output = i;
      store(outputs[i], "it is a result");
    }
    for (int id = graph.nodes.size - 1; id >= 0; --id) {
      if (is_live(id)) note_users(id);
    }
    for (int id = 0; id < graph.nodes.size; ++id) {
      if (is_live(id)) place(id);
    }
  }

  constexpr bool is_live(int id) const { return uses[id].users > 0 || uses[id].stored; }
  constexpr bool in_memory(int id) const { return uses[id].stored || graph.nodes[id].kind <= Kind::table; }

  constexpr bool same_shape(const Node& a, const Node& b) const {
    if (a.rank != b.rank) return false;
    for (int axis = 0; axis < a.rank; ++axis) {
      if (a.extents[axis] != b.extents[axis]) return false;
    }
    return true;
  }

 private:
  constexpr void store(int id, const char* why) {
    if (!uses[id].stored) uses[id].why = why;
    uses[id].stored = uses[id].dense = true;
  }
  constexpr double guess_size(const Node& node) const {
    double size = 1;
    for (int axis = 0; axis < node.rank; ++axis) size *= static_cast<double>(graph.sizes.guess(node.extents[axis]));
    return size;
  }
  constexpr bool is_single(const Node& node) const { return graph.long_axes(node) == 0; }

  constexpr void note_users(int id) {
    const Node& node = graph.nodes[id];
    if (node.kind >= Kind::reduce) store(id, node.kind == Kind::reduce ? "its readers do not share its rows" : "");
    const bool moves = node.kind >= Kind::view && node.kind <= Kind::gather;
    const bool own_context = moves || uses[id].stored || uses[id].shared;
    const double size = node.operand_count > 0 ? guess_size(node) : 0;
    for (int i = 0; i < node.operand_count; ++i) {
      const int source = graph.operand(node, i);
      Use& use = uses[source];
      const int context = own_context ? id : uses[id].context;
      use.shared = use.shared || (use.users > 0 && use.context != context);
      use.via_views =
          use.via_views || (graph.nodes[context].kind >= Kind::view && graph.nodes[context].kind <= Kind::gather);
      use.spread = use.spread && node.kind < Kind::reduce && guess_size(graph.nodes[source]) < size;
      use.context = context;
      ++use.users;
    }
  }

  constexpr bool is_dense(const Node& node) const {
    if (node.kind < Kind::map) return node.kind != Kind::input || node.parameter_count == 0;
    if (node.kind == Kind::gather) return false;
    bool dense = true;
    for (int i = 0; i < node.operand_count; ++i) {
      const Node& source = graph.nodes[graph.operand(node, i)];
      const bool aligned = node.kind != Kind::map || same_shape(source, node);
      dense = dense && (is_single(source) || (aligned && uses[graph.operand(node, i)].dense));
    }
    return dense && (node.kind != Kind::view || graph.takes_whole_rows(node));
  }

  /// Makes sure that an operand can be reached with strides, or with `contiguous` as one row-major block.
  constexpr void require_memory(int id, bool contiguous, const char* why) {
    int base = id;
    while (!in_memory(base) &&
           (graph.nodes[base].kind == Kind::reshape || (!contiguous && graph.nodes[base].kind == Kind::view))) {
      base = graph.operand(graph.nodes[base], 0);
    }
    if (in_memory(base) && (!contiguous || uses[base].dense)) return;
    store(in_memory(base) || guess_size(graph.nodes[id]) < guess_size(graph.nodes[base]) ? id : base, why);
  }

  constexpr void place(int id) {
    const Node& node = graph.nodes[id];
    Use& use = uses[id];
    use.work = work_of(node);
    for (int i = 0; i < node.operand_count; ++i) {
      const int source = graph.operand(node, i);
      if (node.kind == Kind::contract) require_memory(source, false, "a matrix product reads it from memory");
      if (node.kind == Kind::opaque) require_memory(source, true, "a hand-written kernel reads it from memory");
      if (int parts[max_rank] = {};
          node.kind == Kind::reshape && !uses[source].dense && !splits_axes(graph, graph.nodes[source], node, parts)) {
        store(source, "a reshape merges axes that are not contiguous");
      }
      if (node.kind >= Kind::reduce || (i > 0 && source == graph.operand(node, 0))) continue;
      const bool broadcast = node.kind != Kind::reshape && guess_size(graph.nodes[source]) < guess_size(node);
      if (broadcast && !in_memory(source)) consider_ahead(source);
      if (!broadcast) use.reads = smaller(use.reads + (in_memory(source) ? 1 : uses[source].reads), 1000);
      if (in_memory(source)) continue;
      if (!broadcast) use.work = smaller(use.work + uses[source].work, 1000);
      use.depth = larger(use.depth, uses[source].depth + 1);
    }
    if (in_memory(id) && node.kind != Kind::input) use.dense = true;
    if (!use.stored) use.dense = is_dense(node);
    if (in_memory(id)) return;
    // Between stages of one kernel a stored value stays in cache; read through views it goes to memory.
    const bool worth_keeping = use.work + 2 * use.reads >= (use.via_views ? 14 : 5);
    if (use.shared && !use.spread && worth_keeping && !is_single(node)) store(id, "it is used several times");
    if (use.depth >= deepest) store(id, "the chain of operations is long");
  }

  /// A value that is constant along the last axis is computed once a row anyway, so it needs more to be worth a stage.
  constexpr void consider_ahead(int id) {
    const Node& node = graph.nodes[id];
    if (is_single(node) || uses[id].work < (node.extents[node.rank - 1] == 1 ? 8 : 4)) return;
    store(id, "a broadcast would compute it many times");
    uses[id].ahead = true;
  }
};

}  // namespace weft::detail
#endif  // WEFT_SCHEDULE_PLACEMENT_HPP


namespace weft::detail {

/// A position along one axis: `offset + sum of factor * loop position`, plus the value of step `looked_up` if any.
struct Position {
  Ref offset;
  Ref factors[max_loops];
  int looked_up;
  Ref guard;  // 0 if the lookup was into an empty axis, and there is nothing to read
};

/// A position for each axis of a node, by number: 0 is the first element, and 1 + v is loop v.
struct Index {
  int at[max_rank];
};
constexpr int position_of_loop(int loop) { return 1 + loop; }

struct Draft {
  /// What an Access touches, before layouts are known.
  struct Touch {
    int node;  // -1 for `index`
    Index index;
  };
  struct Member {
    int domain;                 // the node whose axes the loops run over
    unsigned reduced;           // those of them that are reduced
    std::uint64_t sources;      // a hash set of the nodes that it reads
    int piece;                  // which operand of a join it copies, or -1
    int first_root, last_root;  // the stored nodes that it computes, chained by `Home::next_root`
    int kernel;                 // counted from the last
  };
  struct Home {
    int stage, next_root;
    int first_reader, last_reader;  // kernels, counted from the last
    int buffer;
    bool in_tile;
    int innermost;  // the axis that form 0 wants innermost in a tile buffer, or -1 for row-major
    Ref strides[max_rank];
  };

  Graph& graph;
  Sizes& sizes;
  Placement placement;
  List<Home> homes;  // for each node
  List<Stage> stages;
  List<Member> members;  // for each stage
  List<Step> steps;
  List<Access> accesses;
  List<Touch> touches;  // for each access
  List<Position> positions;
  List<KernelPlan> kernels;  // the last to run comes first
  List<Buffer> buffers;
  Ref workspace_bytes = 0;

  /// All its state but `workspace_bytes`, which is decided last.
  static constexpr auto lists(auto& self) {
    return std::tie(self.placement.uses, self.homes, self.stages, self.members, self.steps, self.accesses, self.touches,
                    self.positions, self.kernels, self.buffers);
  }

  constexpr explicit Draft(Graph& source) : graph(source), sizes(source.sizes), placement(source) {}

  /// Decides what is stored, given the nodes that are results.
  constexpr void start(const List<int>& outputs) {
    placement.decide(outputs);
    while (homes.size < graph.nodes.size) homes.push({-1, -1, -1, -1, -1, false, -1, {}});
    for (int loop = -1; loop < max_loops; ++loop) {
      Position position{0, {}, -1, 1};
      if (loop >= 0) position.factors[loop] = 1;
      positions.push(position);
    }
  }

  constexpr Ref make(SizeOp op, Ref a, Ref b) const { return sizes.resolve(sizes.make(op, a, b)); }
  constexpr Ref add(Ref a, Ref b) const { return a == 0 ? b : b == 0 ? a : make(SizeOp::add, a, b); }
  constexpr Ref multiply(Ref a, Ref b) const {
    return a == 1 ? b : b == 1 ? a : a == 0 || b == 0 ? 0 : make(SizeOp::multiply, a, b);
  }
  /// `then` if `flag` is 1, and `otherwise` if it is 0.
  constexpr Ref choose(Ref flag, Ref then, Ref otherwise) const {
    return then == otherwise ? then : add(multiply(flag, then), multiply(make(SizeOp::less, flag, 1), otherwise));
  }

  /// Row-major strides for these extents, with axis `innermost` moved last; returns the number of elements.
  constexpr Ref dense_strides(const Ref* extents, int rank, Ref* strides, int innermost = -1) const {
    Ref size = innermost < 0 ? 1 : extents[innermost];
    for (int axis = rank - 1; axis >= 0; --axis) {
      strides[axis] = axis == innermost ? 1 : size;
      if (axis != innermost) size = multiply(size, extents[axis]);
    }
    return size;
  }

  /// Adds to an access the address of `index` in a buffer with these strides.
  constexpr void address(Access& access, const Index& index, const Ref* strides, int rank, int loops) const {
    for (int axis = 0; axis < rank; ++axis) {
      const int at = index.at[axis];
      if (at > 0 && at <= max_loops) access.strides[at - 1] = add(access.strides[at - 1], strides[axis]);
      if (at <= max_loops) continue;
      access.start = add(access.start, multiply(positions[at].offset, strides[axis]));
      for (int loop = 0; loop < loops; ++loop) {
        access.strides[loop] = add(access.strides[loop], multiply(positions[at].factors[loop], strides[axis]));
      }
    }
  }
};

}  // namespace weft::detail
#endif  // WEFT_SCHEDULE_DRAFT_HPP


namespace weft::detail {

/// Holds if `0 <= value <= most`.
struct Limit {
  Ref value, most;
};

/// The most stack that a direct run uses for its buffers.
inline constexpr index_t direct_bytes = index_t{16} << 10;
/// The most rows that one call may reduce across lanes; longer sums must be blocked to stay accurate.
inline constexpr index_t most_rows_across = 64;

/// Which loops of a stage are the outer loop and the rows of a direct call; `max_loops` stands for a single pass.
struct DirectLoops {
  int outer, rows;
};
constexpr DirectLoops direct_loops(const Stage& stage, int lane) {
  int others[max_loops + 2] = {max_loops, max_loops};
  int count = 2;
  for (int loop = 0; loop < stage.loops; ++loop) {
    if (loop != lane) others[count++] = loop;
  }
  return {others[count - 2], others[count - 1]};
}

class DirectLimits {
 public:
  List<Limit> limits;
  bool possible;

  constexpr explicit DirectLimits(Draft& draft) : possible(draft.stages.size <= 12), draft_(draft) {
    Ref tile_bytes = 0;
    for (const KernelPlan& kernel : draft.kernels) {
      for (int axis = 0; possible && axis < kernel.tile_axes; ++axis) {
        if (kernel.tile_bytes != 0) limit(kernel.extents[axis], kernel.blocks[axis]);
      }
      if (kernel.forms == 2) exactly_one(kernel.form);
      tile_bytes = draft.make(SizeOp::maximum, tile_bytes, kernel.tile_bytes);
    }
    if (possible) limit(draft.add(tile_bytes, draft.workspace_bytes), direct_bytes);
    for (int id = 0; possible && id < draft.stages.size; ++id) add_stage(draft.stages[id]);
  }

 private:
  // Beyond this many elements, transposing a strided operand in blocks repays the general way's set-up.
  static constexpr index_t most_scattered = 600;

  constexpr void limit(Ref value, Ref most) {
    if (is_fixed(value) && is_fixed(most)) {
      possible = possible && value >= 0 && value <= most;
      return;
    }
    for (const Limit& known : limits) {
      if (known.value == value && known.most == most) return;
    }
    limits.push({value, most});
  }
  constexpr void exactly_one(Ref value) { limit(draft_.add(value, -1), 0); }

  constexpr void add_stage(const Stage& stage) {
    possible = stage.kind != StageKind::opaque && stage.loops <= 3 && stage.loops - stage.parallel <= 1;
    Ref total = 1;
    for (int loop = 0; loop < stage.loops; ++loop) total = draft_.multiply(total, stage.extents[loop]);
    // Below the size at which threads pay. Empty loops go the general way.
    limit(draft_.add(total, -1),
          stage.kind == StageKind::contract ? index_t{1} << 17 : (index_t{1} << 18) / larger(stage.work, 4));
    if (!possible || stage.kind == StageKind::contract) return;

    const int form = stage.forms - 1, lane = stage.lane[form];
    const bool across = stage.parallel < stage.loops && lane < stage.parallel;
    if (across) limit(stage.extents[stage.parallel], most_rows_across);
    if (stage.loops > 1 && lane < stage.parallel) {  // many short rows are better run together
      const DirectLoops others = direct_loops(stage, lane);
      limit(stage.extents[others.rows], draft_.add(draft_.multiply(stage.extents[lane], 8), 96));
    }
    for (int i = stage.first_access; i < stage.first_access + stage.access_count; ++i) {
      Access& access = draft_.accesses[i];
      const bool side_by_side = (access.in_lanes >> form & 1) != 0 || (across && access.action == Action::reduce);
      access.scattered =
          side_by_side && access.action != Action::reduce && draft_.sizes.guess(access.strides[lane]) != 1;
      if (access.scattered) limit(total, most_scattered);
      if (side_by_side && !access.scattered) exactly_one(access.strides[lane]);
    }
  }

  Draft& draft_;
};

}  // namespace weft::detail
#endif  // WEFT_SCHEDULE_DIRECT_HPP


namespace weft::detail::inline WEFT_ISA {

/// An Access with its numbers filled in. The stride after the stage's last loop is 0.
struct Operand {
  Action action;
  bool in_lanes;
  bool in_tile;  // it lies in the worker's tile memory, at byte `place`
  int element_bytes;
  std::byte* data;
  index_t place;
  index_t start;
  index_t strides[max_loops + 1];
};

/// A Stage with its numbers filled in.
struct Nest {
  const Stage* stage;
  const void* routine;  // a Routine, or a ProductRoutine
  int lane;
  Operand* operands;
  index_t extents[max_loops + 1];

  const Operand* begin() const { return operands; }
  const Operand* end() const { return operands + stage->access_count; }
};

constexpr index_t pieces_of(index_t extent, index_t piece) {
  return extent <= piece ? 1 : (extent + piece - 1) / piece;
}

/// Bytes in which a worker brings together the lanes of operands that are strided or repeated.
constexpr index_t staging_bytes(int operands) { return (index_t{24} << 10) + 256 * operands; }
/// The most totals that one task keeps for each reduction.
inline constexpr index_t most_totals = 2048;

struct Cut {
  index_t extents[max_loops + 1];  // loops that continue one another are merged, leaving a 1
  index_t blocks[max_loops + 1];
  int outer, rows, lane;  // the loops of the box
  index_t fold;           // short rows are run this many at a time, as one long row
  index_t tasks, steps;   // the number of blocks along the parallel loops, and along the reduced ones
  bool stages, partial;
  bool plain;  // it is one call of the block on the operands as they are; then only the box's extents are set

  WEFT_NOINLINE void plan(const Nest& nest, const index_t* given) {
    const int loops = nest.stage->loops;
    const auto& routine = *static_cast<const Routine*>(nest.routine);
    for (int loop = 0; loop <= loops; ++loop) {
      extents[loop] = loop < loops ? given[loop] : 1;
      blocks[loop] = 1;
    }
    lane = nest.lane;
    fold = 1;
    merge_loops(nest);
    choose_box(nest, routine);
    if (is_small_and_plain(nest)) return;
    choose_fold(nest, routine);
    choose_blocks(nest, routine);
    tasks = steps = 1;
    for (int loop = 0; loop < loops; ++loop) {
      (is_reduced(nest, loop) ? steps : tasks) *= extents[loop] == 0 ? 0 : pieces_of(extents[loop], blocks[loop]);
    }
    partial = partial || steps != 1;
    plain = tasks == 1 && !partial && !stages && fold == 1;
  }

  static bool is_reduced(const Nest& nest, int loop) {
    return loop >= nest.stage->parallel && loop < nest.stage->loops;
  }
  bool is_staged(const Operand& operand) const {
    return operand.in_lanes &&
           ((operand.strides[lane] != 1 && extents[lane] > 1) || (fold > 1 && operand.strides[rows] == 0));
  }

 private:
  static constexpr index_t task_elements = 16384;

  void merge_loops(const Nest& nest) {
    for (int loop = nest.stage->loops - 2, inner = loop + 1; loop >= 0; --loop) {
      if (extents[loop] == 1) continue;
      bool merges = is_reduced(nest, loop) == is_reduced(nest, inner) && loop != lane;
      for (const Operand& operand : nest)
        merges = merges && operand.strides[loop] == operand.strides[inner] * extents[inner];
      if (merges) {
        extents[inner] *= extents[loop];
        extents[loop] = 1;
      } else {
        inner = loop;
      }
    }
  }

  /// The free loop that best continues the lanes in memory, preferring a parallel one unless `reduced`.
  int next_loop(const Nest& nest, int taken, bool reduced) const {
    const Operand* apart = nullptr;
    for (const Operand& operand : nest) {
      if (apart == nullptr && operand.in_lanes && absolute(operand.strides[lane]) > 1) apart = &operand;
    }
    int best = nest.stage->loops;
    for (int loop = 0, merit = 0; loop < nest.stage->loops; ++loop) {
      if (loop == lane || loop == taken || extents[loop] == 1) continue;
      const int own =
          1 + (is_reduced(nest, loop) == reduced ? 2 : 0) + (apart != nullptr && apart->strides[loop] == 1 ? 1 : 0);
      if (own >= merit) {
        merit = own;
        best = loop;
      }
    }
    return best;
  }

  void choose_box(const Nest& nest, const Routine& routine) {
    const bool across = routine.sweep == Sweep::across;
    rows = next_loop(nest, -1, across);
    if (across && !is_reduced(nest, rows)) rows = nest.stage->loops - 1;
    outer = next_loop(nest, rows, false);
    partial = is_reduced(nest, outer) || (!across && is_reduced(nest, rows));
    // With nothing to reduce the block is never called, and the results come from fresh totals.
    for (int loop = nest.stage->parallel; loop < nest.stage->loops; ++loop) partial = partial || extents[loop] == 0;
    for (const Operand& operand : nest)
      partial = partial || (across && operand.action == Action::reduce && operand.strides[lane] != 1);
  }

  /// Spares a stage of a few elements the rest of the planning, which would take longer than the stage.
  bool is_small_and_plain(const Nest& nest) {
    plain = !partial && nest.stage->loops <= 2 && extents[outer] == 1 && extents[rows] <= 16 && extents[lane] <= 1024 &&
            extents[rows] * extents[lane] > 0;
    for (const Operand& operand : nest) plain = plain && !is_staged(operand);
    return plain;
  }

  /// Rows can run together if every operand either continues from one to the next or is the same in all.
  void choose_fold(const Nest& nest, const Routine& routine) {
    const index_t length = extents[lane], group = 4 * index_t{routine.lanes};
    if (routine.sweep == Sweep::along || routine.finds || length == 0 || length >= 2 * group || length % group == 0)
      return;
    // The fewest rows that fill whole groups, or else whole vectors; both sizes are powers of two.
    const int twos = std::countr_zero(static_cast<std::uint64_t>(length));
    index_t count = larger(group >> twos, index_t{1});
    if (count * length > 1024) count = larger(count / 4, index_t{1});
    if (count == 1 || extents[rows] < 8 * count || count * length > most_totals) return;
    index_t repeated_bytes = 0;
    for (const Operand& operand : nest) {
      const bool addressed = operand.in_lanes || operand.action == Action::reduce;
      const bool repeats = operand.strides[rows] == 0 && (addressed || operand.strides[lane] == 0);
      if (!repeats && !(operand.in_lanes && operand.strides[lane] == 1 && operand.strides[rows] == length)) return;
      if (repeats && operand.action == Action::store) return;
      if (repeats && operand.in_lanes) repeated_bytes += count * length * operand.element_bytes;
    }
    if (repeated_bytes > staging_bytes(0)) return;
    fold = count;
    partial = routine.sweep == Sweep::across;
  }

  void choose_blocks(const Nest& nest, const Routine& routine) {
    const bool across = routine.sweep == Sweep::across;
    index_t staged_bytes = 0;
    bool by_rows = false, by_outer = false;
    for (const Operand& operand : nest) {
      if (!is_staged(operand)) continue;
      staged_bytes += operand.element_bytes;
      by_rows = by_rows || operand.strides[rows] != 0;
      by_outer = by_outer || operand.strides[outer] != 0;
    }
    stages = staged_bytes > 0;
    const index_t room = stages ? larger(staging_bytes(0) / staged_bytes, index_t{16}) : task_elements;
    const auto take = [&](int loop, index_t most) {
      return blocks[loop] = larger(smaller(extents[loop], most), index_t{1});
    };

    index_t most_rows = most_totals;
    if (across) {
      partial = partial || extents[rows] > most_rows_across;
      most_rows =
          by_rows ? most_rows_across
                  : larger(4 * task_elements / (32 * fold * larger(extents[lane], index_t{1})), index_t{2}) * 32 * fold;
    }
    index_t most_lanes = across ? most_totals : task_elements;
    if (stages && fold == 1) {
      const index_t beside = (by_rows ? smaller(extents[rows], smaller(most_rows, index_t{64})) : 1) *
                             (by_outer ? smaller(extents[outer], index_t{16}) : 1);
      most_lanes = smaller(smaller(most_lanes, room), larger(room / larger(beside, index_t{1}) / 64 * 64, index_t{64}));
    }
    const index_t width = take(lane, most_lanes);
    if (!across)
      most_rows = larger(smaller(routine.sweep == Sweep::map ? task_elements : most_rows, task_elements / width) / fold,
                         index_t{1}) *
                  fold;
    if (!across && by_rows) most_rows = larger(most_rows, index_t{64});
    const index_t height = take(rows, by_rows ? smaller(most_rows, room / width) : most_rows);

    index_t most_outer = 4 * task_elements / (width * height);
    if (by_outer) most_outer = smaller(most_outer, room / (width * (by_rows ? height : fold)));
    const bool whole = !partial && height >= extents[rows] && (across || width >= extents[lane]) &&
                       nest.stage->loops - nest.stage->parallel <= 1;
    if (routine.sweep != Sweep::map && !whole)
      most_outer = smaller(most_outer, most_totals / (across ? width * fold : height));
    take(outer, most_outer);
  }
};

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_CPU_CUT_HPP

#ifndef WEFT_CPU_SCRATCH_HPP
#define WEFT_CPU_SCRATCH_HPP
// Working memory for one evaluation.

#include <utility>


namespace weft::detail::inline WEFT_ISA {

constexpr index_t whole_lines(index_t bytes) { return (bytes + alignment - 1) / alignment * alignment; }

/// Borrows this thread's spare block, so that repeated evaluations neither allocate nor fault pages in again.
class Scratch {
 public:
  WEFT_NOINLINE explicit Scratch(index_t bytes)
      : memory_(std::exchange(spare.data, nullptr)), bytes_(std::exchange(spare.bytes, 0)) {
    if (bytes_ >= bytes) return;
    memory_.reset();
    memory_ = allocate(bytes);
    bytes_ = bytes;
    thread_local const Release at_thread_exit;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  WEFT_NOINLINE ~Scratch() {
    if (bytes_ <= most_kept && spare.data == nullptr && !spare.closed) spare = {memory_.release(), bytes_, false};
  }

  std::byte* data() const { return memory_.get(); }

 private:
  // It has no destructor, so that a static object's destructor can still evaluate after Release has run.
  struct Spare {
    std::byte* data;
    index_t bytes;
    bool closed;
  };
  struct Release {
    ~Release() { FreeAligned{}(std::exchange(spare, {nullptr, 0, true}).data); }
  };

  static constexpr index_t most_kept = index_t{32} << 20;
  static inline thread_local Spare spare{nullptr, 0, false};
  Memory memory_;
  index_t bytes_;
};

/// Hands out consecutive pieces of a block, each on its own cache lines. Over no memory, it only measures.
struct Carver {
  std::byte* memory = nullptr;
  index_t used = 0;

  template <class T>
  T* take(index_t count) {
    void* piece = memory == nullptr ? nullptr : memory + used;
    used += whole_lines(count * index_t{sizeof(T)});
    return static_cast<T*>(piece);
  }
};

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_CPU_SCRATCH_HPP


namespace weft::detail::inline WEFT_ISA {

/// Where an operand starts for the current tile.
struct Origin {
  std::byte* data;
  index_t start;
};

/// The bytes that one task's totals take, for this many reductions.
constexpr index_t totals_bytes(int reductions) { return reductions * most_totals * 16; }

/// One thread's working memory.
struct Worker {
  std::byte* tile;
  std::byte* staging;
  std::byte* totals;
  std::byte* product;
  const void* packed_from;
  index_t packed_columns;
  Origin* origins;
  Cursor* cursors;
  Cursor* plain_cursors;  // of every stage whose Cut is plain, as of the last tile
  Origin* staged;         // for each operand, the start and the size of what is in its staging buffer
  Cut* cuts;              // for each stage
  index_t tile_size[max_rank];
};

class Walk {
 public:
  Walk(const Nest& nest, const Cut& cut, const Origin* origins, Worker& worker)
      : nest_(nest),
        cut_(cut),
        routine_(*static_cast<const Routine*>(nest.routine)),
        origins_(origins),
        worker_(worker),
        count_(nest.stage->access_count) {}

  /// Runs whole tasks.
  WEFT_NOINLINE void run(index_t first, index_t last) {
    for (index_t task = first; task < last; ++task) {
      accumulate(task, 0, cut_.steps, worker_.totals);
      if (cut_.partial) finish(task, worker_.totals);
    }
  }

  /// Runs some of a task's steps, into fresh totals.
  WEFT_NOINLINE void accumulate(index_t task, index_t first, index_t last, std::byte* totals) {
    move_to(task, false);
    if (cut_.partial)
      for_each_reduction(
          [&](const Operand&, int, const TotalsKit& kit, index_t at) { kit.start(totals + at, totals_count()); });
    for (index_t step = first; step < last; ++step) {
      move_to(step, true);
      run_box(totals);
    }
  }

  void merge(std::byte* into, const std::byte* from) const {
    for_each_reduction([&](const Operand&, int, const TotalsKit& kit, index_t at) {
      kit.merge(into + at, from + at, totals_count());
    });
  }

  /// Writes a task's results from its totals.
  WEFT_NOINLINE void finish(index_t task, std::byte* totals) {
    move_to(task, false);
    const int inner = totals_loop();
    const index_t length = Cut::is_reduced(nest_, inner) ? 1 : size_[inner],
                  lines = Cut::is_reduced(nest_, cut_.outer) ? 1 : size_[cut_.outer];
    for_each_reduction([&](const Operand& operand, int i, const TotalsKit& kit, index_t at) {
      for (index_t line = 0; line < lines; ++line) {
        std::byte* own = totals + at + line * totals_line() * kit.bytes;
        for (index_t copy = 1; copy < cut_.fold; ++copy) kit.merge(own, own + copy * length * kit.bytes, length);
        kit.finish(own, origins_[i].data, start_of(i, nest_.stage->parallel) + line * operand.strides[cut_.outer],
                   operand.strides[inner], length);
      }
    });
  }

 private:
  template <class Visit>
  void for_each_reduction(Visit visit) const {
    for (int i = 0, which = 0; i < count_; ++i) {
      if (nest_.operands[i].action != Action::reduce) continue;
      visit(nest_.operands[i], i, *routine_.kits[which], totals_bytes(which));
      ++which;
    }
  }

  /// Totals are laid out as lines along the outer loop, of items along this loop.
  int totals_loop() const { return routine_.sweep == Sweep::across ? cut_.lane : cut_.rows; }
  index_t totals_line() const {
    return Cut::is_reduced(nest_, totals_loop()) ? 1 : cut_.blocks[totals_loop()] * cut_.fold;
  }
  index_t totals_count() const {
    return totals_line() * (Cut::is_reduced(nest_, cut_.outer) ? 1 : cut_.blocks[cut_.outer]);
  }

  /// Goes to block `number` along the reduced loops, or along the others.
  void move_to(index_t number, bool reduced) {
    for (int loop = nest_.stage->loops; loop >= 0; --loop) {
      if (Cut::is_reduced(nest_, loop) != reduced) continue;
      at_[loop] = 0;
      if (number > 0 && cut_.blocks[loop] < cut_.extents[loop]) {
        const index_t pieces = pieces_of(cut_.extents[loop], cut_.blocks[loop]);
        at_[loop] = number % pieces * cut_.blocks[loop];
        number /= pieces;
      }
      size_[loop] = smaller(cut_.blocks[loop], cut_.extents[loop] - at_[loop]);
    }
  }

  index_t start_of(int i, int loops) const {
    index_t start = origins_[i].start;
    for (int loop = 0; loop < loops; ++loop) start += at_[loop] * nest_.operands[i].strides[loop];
    return start;
  }

  void run_box(std::byte* totals) {
    const int loops = nest_.stage->loops;
    Box box{size_[cut_.outer], size_[cut_.rows], size_[cut_.lane], cut_.partial, at_[loops - 1]};
    for (int i = 0; i < count_; ++i) {
      const index_t* strides = nest_.operands[i].strides;
      worker_.cursors[i] = {origins_[i].data, start_of(i, loops), strides[cut_.outer], strides[cut_.rows],
                            strides[cut_.lane]};
    }
    if (cut_.partial) {
      const index_t line = Cut::is_reduced(nest_, cut_.outer) ? 0 : totals_line(),
                    row = Cut::is_reduced(nest_, cut_.rows) ? 0 : 1;
      for_each_reduction([&](const Operand&, int i, const TotalsKit&, index_t at) {
        worker_.cursors[i] = {totals + at, 0, line, row, 1};
      });
    }
    if (cut_.stages) stage(Action::load);
    if (cut_.fold == 1) {
      routine_.run(box, worker_.cursors);
    } else {
      run_folded(box);
    }
    if (cut_.stages) stage(Action::store);
  }

  void run_folded(Box box) const {
    const index_t whole = box.rows / cut_.fold, left = box.rows % cut_.fold, length = box.lanes;
    for (int i = 0; i < count_; ++i) worker_.cursors[i].row *= cut_.fold;
    box.rows = whole;
    box.lanes = length * cut_.fold;
    if (whole > 0) routine_.run(box, worker_.cursors);
    if (left == 0) return;
    for (int i = 0; i < count_; ++i) worker_.cursors[i].start += whole * worker_.cursors[i].row;
    box.rows = 1;
    box.lanes = length * left;
    routine_.run(box, worker_.cursors);
  }

  /// Before the block runs, copies operands in and points the cursors at the copies; after it, copies results out.
  WEFT_NOINLINE void stage(Action phase) {
    std::byte* buffer = worker_.staging;
    for (int i = 0; i < count_; ++i) {
      const Operand& operand = nest_.operands[i];
      if (!cut_.is_staged(operand)) continue;
      // Of the box's outer loop and rows: how far each goes, and its stride in the operand and in the copy.
      index_t counts[2], far[2], near[2];
      index_t size = size_[cut_.lane], capacity = cut_.blocks[cut_.lane];
      for (int level = 1; level >= 0; --level) {
        const int loop = level == 0 ? cut_.outer : cut_.rows;
        const index_t copies = level == 1 ? cut_.fold : 1;
        far[level] = operand.strides[loop];
        counts[level] = far[level] == 0 ? copies : size_[loop];
        near[level] = size;
        size *= counts[level];
        capacity *= far[level] == 0 ? copies : cut_.blocks[loop];
      }
      const index_t start = start_of(i, nest_.stage->loops);
      if (phase == Action::load)
        worker_.cursors[i] = {buffer, 0, far[0] == 0 ? 0 : near[0], far[1] == 0 ? 0 : near[1], 1};
      std::byte* const source = origins_[i].data + start * operand.element_bytes;
      Origin& held = worker_.staged[i];
      if (operand.action == phase &&
          (phase == Action::store || !has_staged_ || held.data != source || held.start != size)) {
        copy(operand, source, buffer, counts, far, near);
        held = {source, size};
      }
      buffer += whole_lines(capacity * operand.element_bytes);
    }
    has_staged_ = true;
  }

  void copy(const Operand& operand, std::byte* source, std::byte* buffer, const index_t* counts, const index_t* far,
            const index_t* near) const {
    const int plane = counts[1] == 1 || (counts[0] > 1 && far[1] != 0 && absolute(far[0]) < absolute(far[1])) ? 0 : 1,
              other = 1 - plane;
    const int bytes = operand.element_bytes;
    const index_t stride = operand.strides[cut_.lane], lanes = size_[cut_.lane];
    for (index_t at = 0; at < counts[other]; ++at) {
      std::byte *outside = source + at * far[other] * bytes, *inside = buffer + at * near[other] * bytes;
      if (operand.action == Action::load) {
        simd::copy_strided(bytes, outside, far[plane], stride, inside, near[plane], 1, counts[plane], lanes);
      } else {
        simd::copy_strided(bytes, inside, near[plane], 1, outside, far[plane], stride, counts[plane], lanes);
      }
    }
  }

  const Nest& nest_;
  const Cut& cut_;
  const Routine& routine_;
  const Origin* origins_;
  Worker& worker_;
  int count_;
  bool has_staged_ = false;
  index_t at_[max_loops + 1], size_[max_loops + 1];
};

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_CPU_WALK_HPP


namespace weft::detail::inline WEFT_ISA {

/// `gemm` for one element type. The box is m, n, k; a cursor's `row` and `lane` are its matrix's strides.
struct ProductRoutine {
  void (*run)(index_t m, index_t n, index_t k, const Cursor* matrices, std::byte* workspace, const void*& packed_from);
  index_t (*workspace_bytes)(index_t m, index_t n, index_t k);
};

template <class T>
WEFT_INLINE Matrix<T> matrix_at(const Cursor& cursor, bool empty = false) {
  return {empty ? nullptr : reinterpret_cast<T*>(cursor.data) + cursor.start, cursor.row, cursor.lane};
}

template <class T>
void multiply(index_t m, index_t n, index_t k, const Cursor* of, std::byte* workspace, const void*& packed_from) {
  const T* packed = static_cast<const T*>(packed_from);
  gemm<T>(m, n, k, matrix_at<const T>(of[0], k == 0), matrix_at<const T>(of[1], k == 0), matrix_at<T>(of[2]), workspace,
          packed);
  packed_from = packed;
}

template <class T>
inline constexpr ProductRoutine product_routine = {multiply<T>, gemm_workspace_bytes<T>};

template <class T>
WEFT_NOINLINE void multiply_with_scratch(index_t m, index_t n, index_t k, const Cursor* of) {
  const Scratch scratch(gemm_workspace_bytes<T>(m, n, k));
  const void* packed_from = nullptr;
  multiply<T>(m, n, k, of, scratch.data(), packed_from);
}

/// One whole product of positive extents. For a few short rows, `gemm` would take longer to choose a method.
template <class T>
WEFT_INLINE void multiply_once(index_t m, index_t n, index_t k, const Cursor* of) {
  constexpr int lanes = simd::native_lanes<T>;
  if (m * k > 100 || n > lanes || of[1].lane != 1) {
    const Cursor copies[] = {of[0], of[1], of[2]};
    return multiply_with_scratch<T>(m, n, k, copies);
  }
  const Matrix<T> a = matrix_at<T>(of[0]), b = matrix_at<T>(of[1]), c = matrix_at<T>(of[2]);
  for (index_t row = 0; row < m; ++row) {
    simd::Pack<T, lanes> total{};
    for (index_t i = 0; i < k; ++i) {
      const auto factor = simd::splat<lanes>(simd::read<T>(a.data + row * a.row_stride + i * a.column_stride));
      total = simd::fma(factor, simd::load<lanes>(b.data + i * b.row_stride, static_cast<int>(n)), total);
    }
    simd::store(c.data + row * c.row_stride, total, static_cast<int>(n));
  }
}

template <class T>
void multiply_packed(index_t m, index_t n, index_t k, const Cursor* of, std::byte* workspace, const void*&) {
  packed_gemm<T>(m, n, k, matrix_at<const T>(of[0], k == 0), matrix_at<const T>(of[1], k == 0).data,
                 matrix_at<T>(of[2]), workspace);
}

template <class T>
inline constexpr ProductRoutine packed_routine = {multiply_packed<T>, packed_workspace_bytes<T>};

/// One whole, small product of positive extents on packed weights. N and K are n and k, if those are constants.
template <class T, Ref N, Ref K>
WEFT_INLINE void multiply_packed_once(index_t m, index_t n, index_t k, const Cursor* of) {
  const Matrix<const T> a = matrix_at<const T>(of[0]), b = matrix_at<const T>(of[1]);
  const Matrix<T> c = matrix_at<T>(of[2]);
  constexpr index_t lanes = simd::native_lanes<T>, packs = (N + lanes - 1) / lanes;
  if constexpr (N > 0 && K > 0 && K <= 64 && packs <= product::row_packs) {
    // A call would take as long as the work.
    if (m <= 1 + 32 / K) {
      for (index_t row = 0; row < m; ++row)
        product::multiply_short_row<N>(product::wrapping(1, N, K, a.from(row, 0), b, c.from(row, 0)));
      return;
    }
  }
  packed_gemm<T>(m, n, k, a, b.data, c, nullptr);
}

/// A box of a contraction's loops, as a number of products.
class ProductWalk {
 public:
  ProductWalk(const Nest& nest, const index_t* extents, const Origin* origins)
      : nest_(nest), origins_(origins), m_(nest.stage->parallel - 2), rows_(m_) {
    for (int loop = 0; loop < nest.stage->loops; ++loop) extents_[loop] = extents[loop];
    // Batches that share B and continue the rows of A and C are only more rows.
    for (int loop = m_ - 1; loop >= 0; --loop) {
      const auto continues = [&](int i) {
        return nest.operands[i].strides[loop] == nest.operands[i].strides[rows_] * extents_[m_];
      };
      if (nest.operands[1].strides[loop] != 0 || (extents_[m_] != 1 && !(continues(0) && continues(2)))) continue;
      if (extents_[m_] == 1) rows_ = loop;
      extents_[m_] *= std::exchange(extents_[loop], 1);
    }
  }

  index_t batches() const {
    index_t count = 1;
    for (int loop = 0; loop < m_; ++loop) count *= extents_[loop];
    return count;
  }
  index_t rows() const { return extents_[m_]; }
  index_t columns() const { return extents_[m_ + 1]; }

  /// Computes `height` rows from `row` and `width` columns from `column` of one batch.
  WEFT_NOINLINE void run(index_t batch, index_t row, index_t height, index_t column, index_t width,
                         Worker& worker) const {
    const int n = m_ + 1, k = m_ + 2;
    Cursor matrices[3];
    for (int i = 0; i < 3; ++i) {
      const index_t* strides = nest_.operands[i].strides;
      matrices[i] = {origins_[i].data, origins_[i].start + row * strides[rows_] + column * strides[n], 0,
                     strides[i == 1 ? k : rows_], strides[i == 0 ? k : n]};
    }
    for (int loop = m_ - 1; loop >= 0 && batch > 0; batch /= extents_[loop--]) {
      for (int i = 0; i < 3; ++i) matrices[i].start += batch % extents_[loop] * nest_.operands[i].strides[loop];
    }
    if (std::exchange(worker.packed_columns, width) != width) worker.packed_from = nullptr;
    static_cast<const ProductRoutine*>(nest_.routine)
        ->run(height, width, extents_[k], matrices, worker.product, worker.packed_from);
  }

 private:
  const Nest& nest_;
  const Origin* origins_;
  int m_, rows_;  // the loop of m, and the loop whose strides the rows have
  index_t extents_[max_loops];
};

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_CPU_PRODUCT_HPP

#ifndef WEFT_RUNTIME_INPUTS_HPP
#define WEFT_RUNTIME_INPUTS_HPP
// Reads an expression's leaves at run time, in the order in which tracing numbered them.

#include <boost/hana/basic_tuple.hpp>
#include <cstring>
#include <utility>

#ifndef WEFT_RUNTIME_PROGRAM_HPP
#define WEFT_RUNTIME_PROGRAM_HPP
// A compiled expression: its tables, as constants.

#ifndef WEFT_CPU_PACKER_HPP
#define WEFT_CPU_PACKER_HPP
// Packing weights as a kernel of a program.


namespace weft::detail::inline WEFT_ISA {

template <class... Elements>
struct PackerOf {
  template <class T>
  static void pack(void* const* buffers, const index_t* numbers) {
    const bool transposed = numbers[5] != 0;
    const Matrix<const T> given{static_cast<const T*>(buffers[1]), numbers[3], 1};
    pack_weights(numbers[transposed ? 2 : 3], numbers[1], transposed ? given.transposed() : given,
                 static_cast<T*>(buffers[0]));
  }
  static void run(void* const* buffers, const index_t* numbers) {
    ((numbers[4] == static_cast<index_t>(dtype_of<Elements>) ? pack<Elements>(buffers, numbers) : void()), ...);
  }

  /// Its numbers are the extents of the result and of the operand, the element type, and whether the operand is the
  /// weights transposed.
  static constexpr OpaqueKernel kernel{run, false};
  static constexpr Size columns(Size n) { return packed_columns(n); }
};
using Packer = PackerOf<float, double, std::int32_t, std::int64_t>;

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_CPU_PACKER_HPP

#ifndef WEFT_RUNTIME_COMPILATION_HPP
#define WEFT_RUNTIME_COMPILATION_HPP
// Takes an expression and its destinations through the pipeline, in phases that can run in separate constant
// evaluations.

#include <tuple>

#ifndef WEFT_PASSES_FOLDING_HPP
#define WEFT_PASSES_FOLDING_HPP
// Splits off what depends only on bound inputs, so that it is computed once.

#ifndef WEFT_PASSES_FOLDING_WEIGHTS_HPP
#define WEFT_PASSES_FOLDING_WEIGHTS_HPP
// Moves constant scales into the constant weights of products, and packs those weights.

#ifndef WEFT_PASSES_FOLDING_CONSTANTS_HPP
#define WEFT_PASSES_FOLDING_CONSTANTS_HPP
// Finds the nodes that can be computed as soon as the bound inputs exist.

#ifndef WEFT_PASSES_FOLDING_SIZES_HPP
#define WEFT_PASSES_FOLDING_SIZES_HPP
// Finds the sizes that follow from bound inputs alone.

#include <concepts>


namespace weft::detail::folding {

/// A size is known if it is computed from bound facts, or if the checks make it equal to one that is.
template <std::same_as<Sizes> Table>
class KnownSizes {
 public:
  constexpr KnownSizes(Table& sizes, const List<Leaf>& leaves)
      : sizes_(sizes), marks_(sizes.entries.size, {false, false, false, false, 0}) {
    List<bool> is_bound;
    for (const Leaf& leaf : leaves) {
      while (is_bound.size < leaf.first_fact + leaf.fact_count) is_bound.push(leaf.bound);
    }
    for (const Check& check : sizes.checks) {
      if (!is_fixed(check.condition)) marks_[entry_of(check.condition)].checked = true;
    }
    for (bool more = true; more;) {
      more = false;
      for (int id = 0; id < marks_.size; ++id) more = (!marks_[id].known && learn(id, is_bound)) || more;
    }
  }

  /// Entries that are newer than this object count as known.
  constexpr bool has(Ref ref) const {
    return is_fixed(ref) || entry_of(ref) >= marks_.size || marks_[entry_of(ref)].known;
  }

  /// Rewrites the table so that it reads no other facts. It keeps every check that the known sizes rely on.
  constexpr void isolate() {
    int kept = 0;
    for (int i = 0; i < sizes_.checks.size; ++i) {
      Check check = sizes_.checks[i];
      if (!has(check.condition)) continue;
      if (check.shown >= 0) check.shown = known_shapes(check.shown);
      sizes_.checks[kept++] = check;
    }
    sizes_.checks.size = kept;

    for (int id = 0; id < marks_.size; ++id) {
      const Ref ref = ref_to(id), best = sizes_.resolve(ref);
      auto& entry = sizes_.at(ref);
      if (!marks_[id].known) {
        entry.op = SizeOp::unbound;
      } else if (marks_[id].borrows) {
        entry.op = SizeOp::alias;
        entry.a = source_of(best);
      } else if (best != ref && !marks_[id].checked && entry.op != SizeOp::alias && entry.op != SizeOp::literal) {
        // The checks that made these equal may have gone through sizes that are not known.
        sizes_.check_equal(ref, best, "bound tensors disagree on a size");
      }
    }
  }

 private:
  struct Mark {
    bool known;
    bool borrows;     // it is known only by being equal to a known size
    bool checked;     // it is the condition of a check, so its value must not be assumed
    bool has_source;  // a size that resolves to this one is known,
    Ref source;       // and this is the first
  };

  constexpr Ref source_of(Ref best) const { return is_fixed(best) ? best : marks_[entry_of(best)].source; }

  constexpr bool learn(int id, const List<bool>& is_bound) {
    const auto& entry = sizes_.entries[id];
    Mark& mark = marks_[id];
    const Ref best = sizes_.resolve(ref_to(id));
    if (entry.op == SizeOp::fact) {
      mark.known = is_bound[static_cast<int>(entry.a)];
    } else {
      mark.known = entry.op == SizeOp::literal || (entry.op != SizeOp::unbound && has(entry.a) && has(entry.b));
    }
    if (is_fixed(best) || marks_[entry_of(best)].has_source) {
      mark.borrows = !mark.known && !mark.checked;
    } else if (mark.known) {
      marks_[entry_of(best)].has_source = true;
      marks_[entry_of(best)].source = ref_to(id);
    }
    return mark.known = mark.known || mark.borrows;
  }

  /// Copies the shapes of a check's message, leaving out those that are not known.
  constexpr int known_shapes(int at) {
    List<Ref>& shown = sizes_.shown;
    const int start = shown.push(0);
    for (Ref left = shown[at++]; left > 0; --left) {
      const int end = at + 1 + static_cast<int>(shown[at]);
      bool known = true;
      for (int i = at; i < end; ++i) known = known && has(shown[i]);
      for (int i = at; known && i < end; ++i) shown.push(shown[i]);
      shown[start] += known ? 1 : 0;
      at = end;
    }
    return start;
  }

  Table& sizes_;
  List<Mark> marks_;
};

}  // namespace weft::detail::folding
#endif  // WEFT_PASSES_FOLDING_SIZES_HPP


namespace weft::detail::folding {

/// How a value can be read without computing or copying anything.
enum class Lies : std::uint8_t { nowhere, in_rows, densely };

struct Constancy {
  bool constant;  // it depends only on bound inputs, literals and tables; else the rest means nothing
  bool compact;   // storing it expands no broadcast
  bool reads;     // it depends on a bound input or a table
  bool slow;      // it takes more than a few operations for each element
  Lies lies;
};

/// The Constancy of each node, also of those that are added later.
template <std::same_as<Graph> Primitives>
class Constants {
 public:
  constexpr Constants(Primitives& graph, const List<Leaf>& leaves) : graph_(graph), sizes_(graph.sizes, leaves) {
    for (const Leaf& leaf : leaves) {
      if (leaf.buffer >= 0) is_bound_.push(leaf.bound);
    }
  }

  constexpr Constancy operator[](int id) {
    while (marks_.size <= id) marks_.push(classify(marks_.size));
    return marks_[id];
  }

 private:
  constexpr Constancy classify(int id) {
    const Node& node = graph_.nodes[id];
    if (node.kind == Kind::input) {
      return {is_bound_[static_cast<int>(node.bits)], true, true, false,
              node.parameter_count == 0 ? Lies::densely : Lies::nowhere};
    }
    Constancy mark{true, false, node.kind == Kind::table, node.costly, Lies::nowhere};
    for (int i = 0; mark.constant && i < node.operand_count; ++i) {
      const Constancy& part = marks_[graph_.operand(node, i)];
      mark = {part.constant, false, mark.reads || part.reads, mark.slow || part.slow, Lies::nowhere};
    }
    for (int i = 0; mark.constant && i < node.parameter_count; ++i)
      mark.constant = sizes_.has(graph_.parameter(node, i));
    for (int axis = 0; mark.constant && axis < node.rank; ++axis) mark.constant = sizes_.has(extent(node, axis));
    if (!mark.constant) return mark;
    mark.compact = is_compact(id);
    mark.slow = mark.slow || (node.kind == Kind::map && work_of(static_cast<Opcode>(node.code), node.dtype) > 1);
    mark.lies = lies(node);
    return mark;
  }

  constexpr Ref extent(const Node& node, int axis) const { return graph_.sizes.resolve(node.extents[axis]); }

  constexpr bool is_compact(int id) const {
    const Node& node = graph_.nodes[id];
    if (node.kind == Kind::map) {
      for (int i = 0; i < node.operand_count; ++i) {
        if (marks_[graph_.operand(node, i)].compact && is_as_large(graph_.nodes[graph_.operand(node, i)], node))
          return true;
      }
      return is_vector_of_vectors(node);
    }
    // The scheduler stores these in any case.
    if (node.kind == Kind::reduce || node.kind == Kind::contract || node.kind == Kind::opaque) return true;
    bool compact = node.kind != Kind::view || !repeats(node);
    for (int i = 0; i < node.operand_count; ++i) {
      const Constancy& part = marks_[graph_.operand(node, i)];
      compact = compact && (part.compact || (node.kind == Kind::join && !part.reads));  // padding is no broadcast
    }
    return compact;
  }

  constexpr bool is_as_large(const Node& operand, const Node& node) const {
    for (int back = 1; back <= node.rank; ++back) {
      if (extent(node, node.rank - back) != (back <= operand.rank ? extent(operand, operand.rank - back) : 1))
        return false;
    }
    return true;
  }

  /// With only one axis to broadcast along, a map is as large as one of its operands, whichever that turns out to be.
  constexpr bool is_vector_of_vectors(const Node& node) const {
    bool compact = graph_.long_axes(node) <= 1;
    for (int i = 0; i < node.operand_count; ++i) compact = compact && marks_[graph_.operand(node, i)].compact;
    return compact;
  }

  /// Whether a view may show an element twice.
  constexpr bool repeats(const Node& view) const {
    unsigned walked = 0;
    for (int i = 0; i < view.parameter_count; i += 3) {
      const Ref from = graph_.parameter(view, i), step = graph_.parameter(view, i + 2);
      const bool may_stand = is_fixed(step) ? step == 0 : graph_.sizes.at(step).op == SizeOp::less;
      if (from >= 0 && !may_stand) walked |= 1U << from;
    }
    for (int axis = 0; axis < view.rank; ++axis) {
      if ((walked >> axis & 1U) == 0 && extent(view, axis) != 1) return true;
    }
    return false;
  }

  constexpr Lies lies(const Node& node) const {
    if (node.kind == Kind::table) return Lies::densely;
    if (node.kind != Kind::view && node.kind != Kind::reshape) return Lies::nowhere;
    const Lies below = marks_[graph_.operand(node, 0)].lies;
    if (node.kind == Kind::reshape) return below == Lies::densely ? below : Lies::nowhere;
    if (graph_.long_axes(node) == 0 || graph_.takes_whole_rows(node)) return below;
    const int last = node.parameter_count - 3;
    const bool in_rows =
        last >= 0 && graph_.parameter(node, last) == node.rank - 1 && graph_.parameter(node, last + 2) == 1;
    return in_rows ? smaller(below, Lies::in_rows) : Lies::nowhere;
  }

  Primitives& graph_;
  KnownSizes<decltype(Primitives::sizes)> sizes_;
  List<bool> is_bound_;  // for each input buffer
  List<Constancy> marks_;
};

}  // namespace weft::detail::folding
#endif  // WEFT_PASSES_FOLDING_CONSTANTS_HPP


namespace weft::detail::folding {

/// How a back end packs a matrix of k rows and n columns: into `columns(n)` rows of k elements, which a contraction
/// takes transposed. The kernel's sizes are the element type, and whether its operand is the matrix transposed.
template <class T>
concept PacksWeights = requires(Size n) {
  { T::kernel } -> std::same_as<const OpaqueKernel&>;
  { T::columns(n) } -> std::same_as<Size>;
};

/// Adds the rewritten nodes to the graph; those that they replace are left without users.
template <PacksWeights Packing, std::same_as<Graph> Primitives>
class WeightRewrite {
 public:
  constexpr WeightRewrite(Primitives& graph, Constants<Primitives>& constants)
      : graph_(graph), constants_(constants), marks_(graph.nodes.size, {0, 0, -1, {-1, -1, -1, -1, -1}}) {}

  constexpr void run(List<TensorType>& results) {
    for (const TensorType& result : results) ++marks_[result.node].users;
    for (int id = marks_.size - 1; id >= 0; --id) {
      if (marks_[id].users == 0) continue;
      for (int i = 0; i < graph_.nodes[id].operand_count; ++i) ++marks_[operand(id, i)].users;
      if (const int factors = factors_of(id); factors >= 0) ++marks_[operand(factors, 1)].products;
    }
    for (int id = 0; id < marks_.size; ++id) {
      if (marks_[id].users == 0) continue;
      if (constants_[id].constant) {
        marks_[id].now = id;
      } else if (!start_layer(id) && !extend_layer(id)) {
        marks_[id].now = with_new_operands(id);
      }
    }
    for (TensorType& result : results) result.node = now(result.node);
  }

 private:
  /// `reshape(product(left, weights)) + bias`, as new nodes but for `product`, which is the old one.
  struct Layer {
    int product, left, weights;
    int bias, biased;  // -1, or the bias and the old node in whose shape it is added
  };
  struct Mark {
    int users, products;
    int now;      // the node that replaces it, once there is one
    Layer layer;  // that it equals, unless `product` is -1
  };

  constexpr int operand(int id, int which) const { return graph_.operand(graph_.nodes[id], which); }
  constexpr bool is_map(int id, Opcode code) const {
    return graph_.nodes[id].kind == Kind::map && static_cast<Opcode>(graph_.nodes[id].code) == code;
  }
  /// The extent of an axis counted from the last, which is 1.
  constexpr Ref extent(int id, int back) const {
    const Node& node = graph_.nodes[id];
    return back > node.rank ? 1 : graph_.sizes.resolve(node.extents[node.rank - back]);
  }
  constexpr int add_map(Opcode code, const TensorType& type, int a, int b = -1) {
    graph_.with_operand(a);
    if (b >= 0) graph_.with_operand(b);
    return graph_.add(Kind::map, type, 0, static_cast<int>(code));
  }

  /// If a node multiplies by a constant matrix, the node whose operands are the two factors; else -1. A tiny product
  /// is not a contraction but `sum(expand_dims(a, -1) * b, -2)`.
  constexpr int factors_of(int id) {
    const Node& node = graph_.nodes[id];
    int factors = id;
    if (node.kind == Kind::reduce && static_cast<Reducer>(node.code) == Reducer::sum && node.rank > 0) {
      factors = operand(id, 0);
      if (node.bits != 1 << (node.rank - 1) || !is_map(factors, Opcode::multiply) || marks_[factors].users > 1 ||
          extent(operand(factors, 0), 1) != 1 || extent(operand(factors, 0), 2) != extent(factors, 2) ||
          extent(operand(factors, 1), 2) != extent(factors, 2))
        return -1;
    } else if (node.kind != Kind::contract) {
      return -1;
    }
    const int right = operand(factors, 1);
    const bool fits = graph_.nodes[right].rank == 2 && constants_[right].constant && constants_[right].compact;
    return fits && !constants_[id].constant ? factors : -1;
  }

  /// Weights that serve several products take no scales, so that they are kept once.
  constexpr bool takes_scales(int product) {
    return is_floating(graph_.nodes[product].dtype) && marks_[operand(factors_of(product), 1)].products == 1;
  }

  /// For a map of two operands, the position of a constant one that varies at most along the last axis, if the other
  /// has the map's shape; else -1.
  constexpr int per_channel_side(int id) {
    if (graph_.nodes[id].kind != Kind::map || graph_.nodes[id].operand_count != 2) return -1;
    const int side = constants_[operand(id, 1)].constant ? 1 : 0, given = operand(id, side);
    const bool fits = constants_[given].constant &&
                      graph_.long_axes(graph_.nodes[given]) == (extent(given, 1) == 1 ? 0 : 1) &&
                      graph_.has_shape(operand(id, 1 - side), graph_.type_of(id));
    return fits ? side : -1;
  }
  constexpr bool is_scaling(int id, int side) const {
    return side >= 0 && (is_map(id, Opcode::multiply) || (is_map(id, Opcode::divide) && side == 1));
  }
  /// Such a constant as a scalar, a vector or a column.
  constexpr int channels(int id, bool as_column = false) {
    TensorType type = graph_.type_of(id).leading(0);
    if (extent(id, 1) == 1) return graph_.reshape(id, type);
    type.append(Size(&graph_.sizes, extent(id, 1)));
    return graph_.reshape(id, as_column ? type.append(1) : type);
  }

  /// Starts a Layer at a product, and takes in the scales on its left operand.
  constexpr bool start_layer(int id) {
    const int factors = factors_of(id);
    if (factors < 0) return false;
    graph_.current_op = graph_.nodes[id].op;
    const int left = operand(factors, 0);
    int weights = operand(factors, 1), unscaled = left;
    const Ref terms = extent(weights, 2);
    for (int at = left; takes_scales(id) && marks_[at].users == 1 && marks_[at].layer.product < 0;) {
      if (graph_.nodes[at].kind == Kind::reshape && extent(operand(at, 0), 1) == terms) {
        at = operand(at, 0);
      } else if (const int side = per_channel_side(at); is_scaling(at, side) && extent(at, 1) == terms) {
        const int scale = channels(operand(at, side), true);
        weights = add_map(static_cast<Opcode>(graph_.nodes[at].code), graph_.type_of(weights), weights, scale);
        unscaled = at = operand(at, 1 - side);
      } else {
        break;
      }
    }
    marks_[id].layer = {id, graph_.reshape(now(unscaled), graph_.type_of(left)), weights, -1, -1};
    return true;
  }

  /// Makes a node part of the Layer that only it reads, if it can be.
  constexpr bool extend_layer(int id) {
    const bool reshapes = graph_.nodes[id].kind == Kind::reshape;
    const int side = reshapes ? 1 : per_channel_side(id);
    if (side < 0) return false;
    const int source = operand(id, 1 - side);
    Layer layer = marks_[source].layer;
    if (layer.product < 0 || marks_[source].users > 1 || extent(id, 1) != extent(source, 1) ||
        !takes_scales(layer.product))
      return false;
    graph_.current_op = graph_.nodes[id].op;
    if (is_map(id, Opcode::add) || is_map(id, Opcode::subtract)) {
      add_bias(layer, id, side);
    } else if (is_scaling(id, side)) {
      const auto code = static_cast<Opcode>(graph_.nodes[id].code);
      const int scale = channels(operand(id, side));
      layer.weights = add_map(code, graph_.type_of(layer.weights), layer.weights, scale);
      if (layer.bias >= 0) layer.bias = combine(layer, code, layer.bias, scale);
    } else if (!reshapes) {
      return false;
    }
    marks_[id].layer = layer;
    return true;
  }

  constexpr void add_bias(Layer& layer, int id, int side) {
    const auto code = static_cast<Opcode>(graph_.nodes[id].code);
    const int bias = channels(operand(id, side));
    const bool subtracts = code == Opcode::subtract;
    if (subtracts && side == 0) layer.weights = negated(layer.weights);
    if (layer.bias < 0) {
      layer.bias = subtracts && side == 1 ? negated(bias) : bias;
      layer.biased = id;
    } else {
      layer.bias = side == 1 ? combine(layer, code, layer.bias, bias) : combine(layer, code, bias, layer.bias);
    }
  }
  constexpr int negated(int id) { return add_map(Opcode::negate, graph_.type_of(id), id); }
  /// `a code b` for two constants that broadcast to a layer's channels.
  constexpr int combine(const Layer& layer, Opcode code, int a, int b) {
    TensorType type = graph_.type_of(extent(a, 1) == 1 ? b : a);
    if (extent(b, 1) != 1 && extent(b, 1) != extent(type.node, 1)) type.extents[0] = extent(layer.product, 1);
    return add_map(code, type, a, b);
  }

  constexpr int now(int id) {
    if (marks_[id].now >= 0) return marks_[id].now;
    const Layer layer = marks_[id].layer;
    graph_.current_op = graph_.nodes[layer.product].op;
    int value = add_product(layer);
    if (layer.bias >= 0) {
      const TensorType type = graph_.type_of(layer.biased);
      graph_.current_op = graph_.nodes[layer.biased].op;
      value = add_map(Opcode::add, type, graph_.reshape(value, type), layer.bias);
    }
    return marks_[id].now = graph_.reshape(value, graph_.type_of(id));
  }

  constexpr int add_product(const Layer& layer) {
    const TensorType type = graph_.type_of(layer.product);
    if (graph_.nodes[layer.product].kind == Kind::reduce) {
      const int terms = add_map(Opcode::multiply, graph_.type_of(operand(layer.product, 0)), layer.left, layer.weights);
      return graph_.with_operand(terms).add_like(layer.product);
    }
    const bool packs = extent(layer.weights, 1) != 1;  // one column is best as it is
    const int right = packs ? packed(layer.weights) : layer.weights;
    return graph_.with_operand(layer.left).with_operand(right).add(Kind::contract, type, 0, packs ? packed_right : 0);
  }

  constexpr int packed(int weights) {
    const TensorType type = graph_.type_of(weights);
    const bool transposed = is_transposition(weights);
    const Size columns = Packing::columns(Size(&graph_.sizes, graph_.sizes.forget(type.extents[1])));
    const int panels = graph_.with_operand(transposed ? operand(weights, 0) : weights)
                           .with_parameter(static_cast<Ref>(type.dtype))
                           .with_parameter(transposed ? 1 : 0)
                           .add(Kind::opaque, tensor_type(type.dtype, columns, type.dim(0)), 0, 0, &Packing::kernel);
    for (const Ref parameter : transposition) graph_.with_parameter(parameter);
    return graph_.with_operand(panels).add(Kind::view, type);
  }
  static constexpr Ref transposition[6] = {1, 0, 1, 0, 0, 1};
  constexpr bool is_transposition(int id) const {
    const Node& node = graph_.nodes[id];
    bool same = node.kind == Kind::view && node.parameter_count == 6;
    for (int i = 0; same && i < 6; ++i) same = graph_.parameter(node, i) == transposition[i];
    return same && extent(id, 1) == extent(operand(id, 0), 2) && extent(id, 2) == extent(operand(id, 0), 1);
  }

  constexpr int with_new_operands(int id) {
    const int count = graph_.nodes[id].operand_count;
    bool changed = false;
    for (int i = 0; i < count; ++i) changed = now(operand(id, i)) != operand(id, i) || changed;
    if (!changed) return id;
    for (int i = 0; i < count; ++i) graph_.with_operand(marks_[operand(id, i)].now);
    return graph_.add_like(id);
  }

  Primitives& graph_;
  Constants<Primitives>& constants_;
  List<Mark> marks_;  // for each old node
};

}  // namespace weft::detail::folding
#endif  // WEFT_PASSES_FOLDING_WEIGHTS_HPP

#ifndef WEFT_PASSES_LOWER_HPP
#define WEFT_PASSES_LOWER_HPP
// Lowers a module to primitives: runs each call's relation, then replaces the call by its Lower until none is left.

#ifndef WEFT_PASSES_SIMPLIFY_HPP
#define WEFT_PASSES_SIMPLIFY_HPP
// Rewrites a primitive, as it is added, into cheaper ones.

#include <bit>
#include <cstdint>


namespace weft::detail {

class Simplifier {
 public:
  constexpr explicit Simplifier(Graph& graph) : graph_(graph) {}

  /// A node with the value of node `id`.
  constexpr int operator()(int id) {
    if (is_map(id, Opcode::power) && is_two(operand(id, 1)))
      return add_map(Opcode::multiply, graph_.type_of(id), operand(id, 0), operand(id, 0));
    if (!is_map(id, Opcode::divide) || graph_.nodes[id].dtype < DType::float32) return id;
    const int divisor = operand(id, 1);
    const TensorType type = graph_.type_of(id);
    if (!is_normaliser(beneath_reshapes(divisor)) || graph_.has_shape(divisor, type)) return id;
    // One division for each row instead of each element.
    const int one = graph_.add(Kind::literal, type.leading(0), bits_of(1, type.dtype));
    const int reciprocal = add_map(Opcode::divide, graph_.type_of(divisor), one, divisor);
    return add_map(Opcode::multiply, type, operand(id, 0), reciprocal);
  }

 private:
  constexpr int operand(int id, int which) const { return graph_.operand(graph_.nodes[id], which); }
  constexpr bool is_map(int id, Opcode code) const {
    return graph_.nodes[id].kind == Kind::map && static_cast<Opcode>(graph_.nodes[id].code) == code;
  }
  constexpr bool is_reduce(int id, Reducer code) const {
    return graph_.nodes[id].kind == Kind::reduce && static_cast<Reducer>(graph_.nodes[id].code) == code;
  }
  constexpr int beneath_reshapes(int id) const {
    return graph_.nodes[id].kind == Kind::reshape ? beneath_reshapes(operand(id, 0)) : id;
  }
  constexpr int add_map(Opcode code, const TensorType& type, int a, int b) {
    return graph_.with_operand(a).with_operand(b).add(Kind::map, type, 0, static_cast<int>(code));
  }

  static constexpr index_t bits_of(int value, DType dtype) {
    if (dtype == DType::float32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
    return dtype == DType::float64 ? std::bit_cast<index_t>(static_cast<double>(value)) : value;
  }
  constexpr bool is_two(int id) const {
    const Node& node = graph_.nodes[id];
    if (is_map(id, Opcode::cast)) return node.dtype != DType::boolean && is_two(operand(id, 0));
    return node.kind == Kind::size ? graph_.parameter(node, 0) == 2
                                   : node.kind == Kind::literal && node.bits == bits_of(2, node.dtype);
  }

  /// Whether a value is already rounded by a reduction, and its reciprocal can neither overflow nor underflow.
  constexpr bool is_normaliser(int id) const {
    if (is_map(id, Opcode::sqrt)) return graph_.nodes[id].costly;
    if (!is_reduce(id, Reducer::sum) || !is_map(operand(id, 0), Opcode::exp)) return false;
    // The sum of exp(x - max(x)) lies between 1 and the number of terms.
    const int shifted = operand(operand(id, 0), 0);
    if (!is_map(shifted, Opcode::subtract)) return false;
    const int shift = operand(shifted, 1), largest = beneath_reshapes(shift);
    const auto axes = static_cast<unsigned>(graph_.nodes[id].bits);
    if (!is_reduce(largest, Reducer::maximum) || operand(largest, 0) != operand(shifted, 0) ||
        graph_.nodes[largest].bits != axes)
      return false;
    TensorType aligned = graph_.type_of(shifted);
    for (int axis = 0; axis < aligned.rank; ++axis)
      aligned.extents[axis] = (axes >> axis & 1U) != 0 ? 1 : aligned.extents[axis];
    return graph_.has_shape(shift, aligned);
  }

  Graph& graph_;
};

}  // namespace weft::detail
#endif  // WEFT_PASSES_SIMPLIFY_HPP


namespace weft::detail {

class Lowering {
 public:
  Module& unit;
  Graph& graph;
  List<TensorType> values;  // of each record
  List<bool> reduces;       // whether a record's own op is a reduction

  constexpr Lowering(Module& source, Graph& target) : unit(source), graph(target) {}

  /// `stands_for[i]` is the earlier leaf that leaf i is known to equal, or i.
  constexpr void run(const int* stands_for) {
    const int traced = unit.records.size;
    make_room();
    // Bare symbols take their values first, so that `N * 2` is checked against N rather than solved for it.
    // Of equal sizes the older stands for both, and that should be one which `bind` knows.
    for (int turn = 0; turn < 2 * unit.leaves.size; ++turn) {
      const int i = turn % unit.leaves.size;
      const Leaf& leaf = unit.leaves[i];
      if (leaf.bound != (turn == i)) continue;
      values[leaf.record] = stands_for[i] == i ? read_facts(leaf) : values[unit.leaves[stands_for[i]].record];
      bind_dims(leaf, true);
    }
    for (int i = 0; i < unit.leaves.size; ++i) {
      const Leaf& leaf = unit.leaves[i];
      bind_dims(leaf, false);
      if (leaf.buffer >= 0)
        values[leaf.record].node =
            stands_for[i] == i ? add_input(leaf) : values[unit.leaves[stands_for[i]].record].node;
    }
    for (int id = 0; id < traced; ++id) {
      const int before = graph.reductions_asked;
      if (unit.records[id].kind == RecordKind::call) graph.current_op = unit.records[id].op->name;
      lower(id);
      reduces[id] = graph.reductions_asked > before && !graph.has_shape(values[operand(id, 0)].node, values[id]);
    }
  }

  constexpr void label(int first_check, const char* op, const TensorType& a, const TensorType& b) {
    const TensorType both[] = {a, b};
    const int ids[] = {0, 1};
    label_checks(graph.sizes, first_check, op, {both, ids}, 2);
  }

 private:
  constexpr int operand(int id, int position) const { return unit.operand(id, position); }
  constexpr TensorType blank(DType dtype, int rank) const { return {dtype, rank, {}, &graph.sizes, -1}; }
  constexpr TensorType size_value(Ref value) const { return {DType::int64, size_rank, {value}, &graph.sizes, -1}; }
  constexpr void make_room() {
    while (values.size < unit.records.size) {
      values.push(blank(DType::int64, 0));
      reduces.push(false);
    }
  }

  constexpr TensorType read_facts(const Leaf& leaf) {
    const StaticType& type = unit.records[leaf.record].type;
    TensorType value = blank(type.dtype, type.rank);
    const bool is_extent = leaf.buffer >= 0 || !type.dims[0].is_dyn();
    for (int axis = 0, fact = leaf.first_fact; axis < extent_count(type.rank); ++axis) {
      const Dim& dim = type.dims[axis];
      value.extents[axis] =
          dim.is_constant() ? dim.constant : graph.sizes.fact(fact++, is_extent, is_extent ? Sizes::typical_extent : 1);
    }
    return value;
  }

  constexpr void bind_dims(const Leaf& leaf, bool symbols) {
    const StaticType& type = unit.records[leaf.record].type;
    const TensorType given = values[leaf.record];
    for (int axis = 0; axis < extent_count(type.rank); ++axis) {
      const Dim& dim = type.dims[axis];
      if (dim.is_constant() || dim.is_dyn() || dim.is_symbol() != symbols) continue;
      const int first_check = graph.sizes.checks.size;
      const Ref ref = graph.sizes.bind(dim, given.extents[axis], "tensors disagree on a symbol");
      values[leaf.record].extents[axis] = ref;
      graph.sizes.at(ref).natural = true;
      if (graph.sizes.checks.size > first_check) label(first_check, "evaluation", first_with(dim, given), given);
    }
  }

  /// The first input that has the first symbol of `dim` as a dimension.
  constexpr TensorType first_with(const Dim& dim, const TensorType& otherwise) const {
    for (const Leaf& leaf : unit.leaves) {
      const StaticType& type = unit.records[leaf.record].type;
      for (int axis = 0; axis < extent_count(type.rank); ++axis) {
        if (type.dims[axis] == symbol_dim(dim.name0)) return values[leaf.record];
      }
    }
    return otherwise;
  }

  constexpr int add_input(const Leaf& leaf) {
    const TensorType& value = values[leaf.record];
    for (int axis = 0; leaf.strided && axis < value.rank; ++axis) {
      const index_t dense = graph.sizes.guess(value.size(axis + 1).ref);
      graph.with_parameter(graph.sizes.fact(leaf.first_fact + leaf.fact_count - value.rank + axis, false, dense));
    }
    const int input = graph.add(Kind::input, value, leaf.buffer);
    if (!leaf.strided || value.rank == 0) return input;
    // An input cannot be stored again, so this view is what gets stored when a reader needs row-major elements.
    for (int axis = 0; axis < value.rank; ++axis) graph.with_parameter(axis).with_parameter(0).with_parameter(1);
    return graph.with_operand(input).add(Kind::view, value);
  }

  /// A size that serves as a number must fit its element type, as a C++ number must.
  constexpr void require_in_range(int id, DType dtype) {
    if (is_floating(dtype) || dtype == DType::int64) return;
    const bool is_signed = is_integer(dtype) && dtype < DType::uint8;
    const int bits = dtype == DType::boolean ? 1 : smaller(8 * size_of(dtype) - (is_signed ? 1 : 0), 63);
    const auto most = static_cast<index_t>((std::uint64_t{1} << bits) - 1);
    const Size number(&graph.sizes, values[id].extents[0]);
    const int first_check = graph.sizes.checks.size;
    require<"a number does not fit the element type", ValueError>(number >= (is_signed ? -most - 1 : 0) &&
                                                                  number <= most);
    label_checks(graph.sizes, first_check, "evaluation", {values.items, &id}, 1);
  }

  constexpr void lower(int id) {
    const Record record = unit.records[id];
    Sizes& sizes = graph.sizes;
    const auto size_at = [&](int position) {
      return operand(id, position) < 0 ? 1 : values[operand(id, position)].extents[0];
    };
    TensorType value = blank(record.type.dtype, record.type.rank);
    switch (record.kind) {
      case RecordKind::literal:
      case RecordKind::table:
        for (int axis = 0; axis < value.rank; ++axis) value.extents[axis] = record.type.dims[axis].constant;
        value.node = graph.add(record.kind == RecordKind::table ? Kind::table : Kind::literal, value, record.bits);
        break;
      case RecordKind::size_literal: value = size_value(sizes.literal(record.bits)); break;
      case RecordKind::dimension: value = size_value(sizes.of_dim(record.type.dims[0])); break;
      case RecordKind::extent: value = size_value(values[operand(id, 0)].extents[record.bits]); break;
      case RecordKind::arithmetic: {
        const Size result = arithmetic(static_cast<char>(record.bits), Size(&sizes, size_at(0)),
                                       Size(&sizes, size_at(1)), [](Size a, Size b) { return a / b; });
        value = size_value(record.type.dims[0].is_dyn() ? sizes.forget(result.ref) : result.ref);
        break;
      }
      case RecordKind::range:
        for (int part = 0; part < 3; ++part) value.extents[part] = size_at(part);
        break;
      case RecordKind::number: {
        const bool is_size = values[operand(id, 0)].rank == size_rank;
        if (is_size) require_in_range(operand(id, 0), value.dtype);
        value.node = graph.cast(is_size ? graph.with_parameter(size_at(0)).add(Kind::size, blank(DType::int64, 0))
                                        : values[operand(id, 0)].node,
                                value.dtype);
        break;
      }
      case RecordKind::call: value = lower_call(id); break;
      default: return;
    }
    values[id] = value;
  }

  constexpr TensorType lower_call(int call) {
    const Record record = unit.records[call];
    const Descriptor& op = *record.op;
    Sizes& sizes = graph.sizes;
    const OperandValues operands{values.items, unit.operands.items + record.first_operand};
    int first_check = sizes.checks.size;
    TensorType result = run_relation(sizes, op.infer, operands);
    // Here more may be known than the operands' types said; later calls must see what the result's type says.
    for (int axis = 0; axis < result.rank; ++axis) {
      if (op.result.dims[axis].is_dyn()) result.extents[axis] = sizes.forget(result.extents[axis]);
    }
    if (!op.expands) result.node = Simplifier(graph)(op.emit(graph, result, operands));
    label_checks(sizes, first_check, op.name, operands, op.operand_count);
    if (!op.expands) return result;

    const int first = unit.records.size;
    const int lowered = unit.expand(call);
    const int last = unit.records.size;
    make_room();
    for (int id = first; id < last; ++id) lower(id);
    first_check = sizes.checks.size;
    for (int axis = 0; axis < result.rank; ++axis) {
      if (sizes.resolve(result.extents[axis]) == sizes.resolve(values[lowered].extents[axis])) continue;
      require<"its Lower and Rel give different shapes">(values[lowered].dim(axis) == result.dim(axis));
    }
    if (sizes.checks.size > first_check) label(first_check, op.name, values[lowered], result);
    result.node = values[lowered].node;
    return result;
  }
};

}  // namespace weft::detail
#endif  // WEFT_PASSES_LOWER_HPP


namespace weft::detail {
namespace folding {

/// Whether to store a constant node for readers that need it to lie at least as well as `needed`.
template <std::same_as<Graph> Primitives>
constexpr bool is_worth_storing(const Primitives& graph, const Node& node, Constancy mark, Lies needed) {
  if (!mark.constant || !mark.compact || node.kind < Kind::map || node.kind == Kind::reshape) return false;
  // The C++ compiler folds scalars, and a little arithmetic on positions costs less than a load.
  return mark.lies < needed && (mark.reads || (mark.slow && graph.long_axes(node) > 0));
}

/// Lists the constant nodes to store: the last ones on each path to the results that are worth it.
template <std::same_as<Graph> Primitives>
constexpr void choose_stored(Primitives& graph, Constants<Primitives>& constants, const List<TensorType>& results,
                             List<int>& stored) {
  struct Need {
    bool live;
    Lies lies;
  };
  const List<Need> needs(graph.nodes.size, {false, Lies::nowhere});
  const auto need = [&](int id, Lies lies) { needs[id] = {true, larger(needs[id].lies, lies)}; };
  for (const TensorType& result : results) need(result.node, Lies::in_rows);
  for (int id = graph.nodes.size - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (!needs[id].live) continue;
    if (is_worth_storing(graph, node, constants[id], needs[id].lies)) {
      stored.push(id);
      continue;
    }
    const Lies lies = node.kind == Kind::reshape || node.kind == Kind::opaque ? Lies::densely : Lies::in_rows;
    for (int i = 0; i < node.operand_count; ++i) {
      const bool is_packed = node.kind == Kind::contract && node.code == packed_right && i == 1;
      need(graph.operand(node, i), is_packed ? Lies::nowhere : lies);
    }
  }
}

}  // namespace folding

/// Fills `folded` with the nodes to compute ahead, which do not depend on `prepares` or on any destination. If it
/// `prepares` them, the graph's sizes then read only bound facts. If not, the nodes of `results` read them from the
/// input buffers that follow the leaves'.
template <folding::PacksWeights Packing, std::same_as<Lowering> Lowered>
constexpr void fold_bound(Lowered& lowered, List<TensorType>& results, List<int>& folded, bool prepares) {
  auto& graph = lowered.graph;
  folding::Constants constants(graph, lowered.unit.leaves);
  folding::WeightRewrite<Packing, std::remove_reference_t<decltype(graph)>>(graph, constants).run(results);
  folding::choose_stored(graph, constants, results, folded);
  if (prepares) return folding::KnownSizes(graph.sizes, lowered.unit.leaves).isolate();
  for (int i = 0; i < folded.size; ++i) graph.replace_by_input(folded[i], lowered.unit.buffer_count + i);
}

}  // namespace weft::detail
#endif  // WEFT_PASSES_FOLDING_HPP

#ifndef WEFT_PASSES_SHARING_HPP
#define WEFT_PASSES_SHARING_HPP
// Guesses which leaves of a nested expression are the same tensor.
//
// `e / sum(e)` holds two copies of `e`, and types cannot tell that from two values that only look alike. Where merging
// them would save a reduction or a pass, the program is also compiled with them merged, and the leaves are compared at
// run time to choose.


namespace weft::detail {

/// Sets `stands_for[i]` to the first leaf that leaf i is guessed to equal. Returns whether there is any guess.
constexpr bool guess_sharing(const Lowering& lowered, int* stands_for) {
  const List<Occurrence>& all = lowered.unit.occurrences;
  const auto is_reduced = [&](const Occurrence& tree) {
    return tree.parent >= 0 && all[tree.parent].first_leaf == tree.first_leaf && all[tree.parent].record >= 0 &&
           lowered.reduces[all[tree.parent].record];
  };
  const auto contains = [](const Occurrence& outer, const Occurrence& inner) {
    return outer.first_leaf <= inner.first_leaf && inner.first_leaf < outer.first_leaf + outer.leaf_count;
  };
  // `x + r` is taken to be the `x + r` that is reduced elsewhere; a bare `x` only in `x - max(x)` and its like.
  const auto mirrors = [&](const Occurrence& tree, const Occurrence& reduced) {
    if (!is_reduced(reduced)) return false;
    const bool is_leaf = tree.record >= 0 && lowered.unit.records[tree.record].kind == RecordKind::input;
    return !is_leaf || is_reduced(tree) || (tree.parent >= 0 && contains(all[tree.parent], reduced));
  };
  const auto root = [&](int leaf) {
    while (stands_for[leaf] != leaf) leaf = stands_for[leaf];
    return leaf;
  };

  bool any = false;
  for (int later = 0; later < all.size; ++later) {
    for (int earlier = 0; earlier < later; ++earlier) {
      const Occurrence &a = all[earlier], &b = all[later];
      if (a.leaf_count != b.leaf_count || !same_address(a.type, b.type)) continue;
      const bool costly = a.record < 0 || lowered.graph.nodes[lowered.values[a.record].node].costly;
      const bool squared = a.parent == b.parent && a.leaf_count > 1 && a.parent >= 0 && is_reduced(all[a.parent]);
      if (!costly && !squared && !mirrors(a, b) && !mirrors(b, a)) continue;
      for (int i = 0; i < a.leaf_count; ++i) {
        const int first = root(a.first_leaf + i), second = root(b.first_leaf + i);
        stands_for[larger(first, second)] = smaller(first, second);
        any = true;
      }
    }
  }
  for (int leaf = 0; leaf < lowered.unit.leaves.size; ++leaf) stands_for[leaf] = root(leaf);
  return any;
}

}  // namespace weft::detail
#endif  // WEFT_PASSES_SHARING_HPP

#ifndef WEFT_SCHEDULE_SCHEDULE_HPP
#define WEFT_SCHEDULE_SCHEDULE_HPP
// Runs the scheduler's steps in order.

#include <tuple>
#include <utility>

#ifndef WEFT_SCHEDULE_BODY_HPP
#define WEFT_SCHEDULE_BODY_HPP
// Builds a stage: its loops, and the steps that compute its nodes from what is in memory.

#ifndef WEFT_SCHEDULE_INDEXING_HPP
#define WEFT_SCHEDULE_INDEXING_HPP
// Carries an index from a view's result to its operand. This is all there is to fusing a view.


namespace weft::detail {

/// Adds steps and accesses to one stage, and does arithmetic on its positions.
class Indexer {
 public:
  constexpr Indexer(Draft& draft, Stage& stage) : draft_(draft), graph_(draft.graph), stage_(stage) {
    stage.first_step = draft.steps.size;
    stage.first_access = draft.accesses.size;
  }

  /// Follows views from node `id` down to memory, and returns the node that is there.
  constexpr int follow(int id, Index& index) {
    while (!draft_.placement.in_memory(id)) {
      index = through(graph_.nodes[id], index);
      id = graph_.operand(graph_.nodes[id], 0);
    }
    return id;
  }

 protected:
  constexpr int add_step(Action action, DType dtype, int a = -1, int b = -1, int c = -1, int access = -1, int code = 0,
                         index_t bits = 0) {
    draft_.steps.push({action, static_cast<std::uint8_t>(code), dtype, 0, a, b, c, access, bits, op_});
    return stage_.step_count++;
  }
  constexpr int add_access(Action action, int node, const Index& index) {
    const int bytes = node < 0 ? 1 : size_of(graph_.nodes[node].dtype);
    draft_.accesses.push({action, static_cast<std::uint8_t>(bytes), 0, false, -1, 0, {}});
    draft_.touches.push({node, index});
    return stage_.access_count++;
  }
  constexpr int integer_step(Opcode code, int a, int b) {
    return add_step(Action::map, DType::int64, a, b, -1, -1, static_cast<int>(code));
  }

  /// A position as an int64 value.
  constexpr int value_of(int position) {
    const int looked_up = draft_.positions[position].looked_up;
    const int counted = add_step(Action::index, DType::int64, -1, -1, -1, add_access(Action::index, -1, {{position}}));
    return looked_up < 0 ? counted : integer_step(Opcode::add, counted, looked_up);
  }
  constexpr int size_step(Ref size) {
    return is_fixed(size) ? add_step(Action::literal, DType::int64, -1, -1, -1, -1, 0, size)
                          : value_of(scaled(0, 0, size));
  }

  constexpr int intern(const Position& position) {
    for (int id = 0; id < draft_.positions.size; id = id == max_loops ? own_positions_ : id + 1) {
      const Position& other = draft_.positions[id];
      bool same =
          other.offset == position.offset && other.looked_up == position.looked_up && other.guard == position.guard;
      for (int loop = 0; same && loop < max_loops; ++loop) same = other.factors[loop] == position.factors[loop];
      if (same) return id;
    }
    return draft_.positions.push(position);
  }

  /// `start + factor * position`.
  constexpr int scaled(int position, Ref factor, Ref start = 0) {
    if (start == 0 && (factor == 1 || position == 0)) return position;
    Position result = draft_.positions[position];
    result.offset = draft_.add(draft_.multiply(result.offset, factor), start);
    for (int loop = 0; loop < stage_.loops; ++loop)
      result.factors[loop] = draft_.multiply(result.factors[loop], factor);
    if (result.looked_up >= 0 && factor != 1) {
      result.looked_up = factor == 0 ? -1 : integer_step(Opcode::multiply, result.looked_up, size_step(factor));
    }
    return intern(result);
  }

  constexpr int sum(int first, int second) {
    if (first == 0 || second == 0) return first + second;
    Position result = draft_.positions[first];
    const Position other = draft_.positions[second];
    result.offset = draft_.add(result.offset, other.offset);
    for (int loop = 0; loop < stage_.loops; ++loop)
      result.factors[loop] = draft_.add(result.factors[loop], other.factors[loop]);
    const bool both = result.looked_up >= 0 && other.looked_up >= 0;
    result.looked_up =
        both ? integer_step(Opcode::add, result.looked_up, other.looked_up) : larger(result.looked_up, other.looked_up);
    result.guard = draft_.multiply(result.guard, other.guard);
    return intern(result);
  }

  /// The position along `axis` of an operand that is broadcast along axis `target` of `node`.
  constexpr int stretched(const Node& source, int axis, const Node& node, int target, const Index& index) {
    if (source.extents[axis] == 1) return 0;
    if (source.extents[axis] == node.extents[target]) return index.at[target];
    return scaled(index.at[target],
                  graph_.sizes.resolve(graph_.broadcast_step(source.extents[axis], node.extents[target])));
  }

  /// The index of an operand that is aligned with `node` at the last axis, for all but its last `except` axes.
  constexpr Index broadcast(const Node& source, const Node& node, const Index& index, int except = 0) {
    Index result{};
    for (int axis = 0; axis < source.rank - except; ++axis)
      result.at[axis] = stretched(source, axis, node, axis + node.rank - source.rank, index);
    return result;
  }

  /// The index of the operand of a view or a reshape.
  constexpr Index through(const Node& node, const Index& index) {
    const Node& source = graph_.nodes[graph_.operand(node, 0)];
    Index result{};
    if (node.kind == Kind::view) {
      for (int axis = 0; axis < source.rank; ++axis) {
        const Ref from = graph_.parameter(node, 3 * axis);
        result.at[axis] = scaled(from < 0 ? 0 : index.at[from], graph_.parameter(node, 3 * axis + 2),
                                 graph_.parameter(node, 3 * axis + 1));
      }
      return result;
    }
    int parts[max_rank] = {};
    if (!splits_axes(graph_, source, node, parts)) {
      // The operand is dense, so a position past the end of its last axis runs on into the following rows.
      int last = source.rank - 1;
      while (source.extents[last] == 1) --last;
      for (int axis = 0; axis < node.rank; ++axis) parts[axis] = last;
    }
    for (int axis = 0; axis < node.rank; ++axis) {
      if (parts[axis] >= 0)
        result.at[parts[axis]] = sum(scaled(result.at[parts[axis]], node.extents[axis]), index.at[axis]);
    }
    return result;
  }

  Draft& draft_;
  Graph& graph_;
  Stage& stage_;
  const char* op_ = "";

 private:
  int own_positions_ = draft_.positions.size;
};

}  // namespace weft::detail
#endif  // WEFT_SCHEDULE_INDEXING_HPP


namespace weft::detail {

class BodyBuilder : Indexer {
 public:
  constexpr BodyBuilder(Draft& draft, int stage)
      : Indexer(draft, draft.stages[stage]), id_(stage), member_(draft.members[stage]) {
    const Node& root = graph_.nodes[member_.first_root];
    if (stage_.kind == StageKind::opaque) {
      build_opaque(root);
    } else if (stage_.kind == StageKind::contract) {
      build_contraction(root);
    } else {
      build_loops();
    }
  }

 private:
  struct Known {
    int node;
    Index index;
    int step;
  };

  constexpr int add_loop(Ref extent) {
    stage_.extents[stage_.loops] = extent;
    return position_of_loop(stage_.loops++);
  }

  constexpr void build_opaque(const Node& root) {
    add_access(Action::store, member_.first_root, {});
    for (int i = 0; i < root.operand_count; ++i) {
      Index index{};
      const int base = follow(graph_.operand(root, i), index);
      add_access(Action::gather, base, index);
    }
  }

  constexpr void build_contraction(const Node& root) {
    Index index{};
    for (int axis = 0; axis < root.rank; ++axis) {
      if (root.extents[axis] != 1 || axis >= root.rank - 2) index.at[axis] = add_loop(root.extents[axis]);
    }
    stage_.parallel = stage_.loops;
    const Node& left = graph_.nodes[graph_.operand(root, 0)];
    const int inner = add_loop(left.extents[left.rank - 1]);
    for (int side = 0; side < 2; ++side) {
      const Node& source = graph_.nodes[graph_.operand(root, side)];
      Index at = broadcast(source, root, index, 2);
      at.at[source.rank - 2 + side] = index.at[root.rank - 2 + side];
      at.at[source.rank - 1 - side] = inner;
      const int base = follow(graph_.operand(root, side), at);
      add_access(Action::load, base, at);
    }
    add_access(Action::store, member_.first_root, index);
  }

  constexpr void build_loops() {
    const Node& domain = graph_.nodes[member_.domain];
    Index index{}, kept{};
    for (int axis = 0, next = 0; axis < domain.rank; ++axis) {
      if ((member_.reduced >> axis & 1U) != 0) continue;
      kept.at[next++] = index.at[axis] = domain.extents[axis] == 1 ? 0 : add_loop(domain.extents[axis]);
    }
    stage_.parallel = stage_.loops;
    for (int axis = 0; axis < domain.rank; ++axis) {
      if ((member_.reduced >> axis & 1U) != 0 && domain.extents[axis] != 1)
        index.at[axis] = add_loop(domain.extents[axis]);
    }
    bool reduces = false;
    for (int root = member_.first_root; root >= 0; root = draft_.homes[root].next_root)
      reduces = reduces || graph_.nodes[root].kind == Kind::reduce;
    if (stage_.loops == (reduces ? stage_.parallel : 0)) add_loop(1);
    if (!reduces) stage_.parallel = stage_.loops;

    // Every load comes before every store, which is what lets a stage write over its own operand.
    List<Step> results;
    for (int root = member_.first_root; root >= 0; root = draft_.homes[root].next_root)
      results.push(result_of(root, index, kept));
    for (const Step& step : results) {
      op_ = step.op;
      add_step(step.action, step.dtype, step.a, step.b, -1, step.access, step.code);
      ++stage_.work;
    }
  }

  constexpr Step result_of(int root, const Index& index, const Index& kept) {
    const Node& node = graph_.nodes[root];
    Step step{Action::store, 0, node.dtype, 0, -1, -1, -1, -1, 0, node.op};
    Index target = index;
    if (node.kind == Kind::reduce) {
      const int source = graph_.operand(node, 0);
      step = {Action::reduce, node.code, graph_.nodes[source].dtype, 0, -1, -1, -1, -1, 0, node.op};
      target = kept;
      const bool fuses = static_cast<Reducer>(node.code) == Reducer::sum && is_lone_product(source);
      step.a = fuses ? operand_value(graph_.nodes[source], 0, index) : value(source, index);
      step.b = fuses ? operand_value(graph_.nodes[source], 1, index) : -1;
    } else if (node.kind == Kind::join) {
      Ref start = 0;
      for (int piece = 0; piece < member_.piece; ++piece)
        start = draft_.add(start, graph_.nodes[graph_.operand(node, piece)].extents[node.bits]);
      target.at[node.bits] = scaled(index.at[node.bits], 1, start);
      step.a = value(graph_.operand(node, member_.piece), index);
    } else {
      step.a = value(root, index);
    }
    step.access = add_access(step.action, root, target);
    return step;
  }

  /// Only a product that nothing else uses is fused into its sum, so one value is never rounded in two ways.
  constexpr bool is_lone_product(int id) const {
    const Node& node = graph_.nodes[id];
    return node.kind == Kind::map && static_cast<Opcode>(node.code) == Opcode::multiply &&
           node.dtype >= DType::float32 && draft_.placement.uses[id].users == 1 && !draft_.placement.uses[id].stored;
  }

  constexpr int operand_value(const Node& node, int which, const Index& index) {
    const int source = graph_.operand(node, which);
    return value(source, broadcast(graph_.nodes[source], node, index));
  }

  /// The step that gives node `id` at `index`.
  constexpr int value(int id, const Index& index) {
    const Node& node = graph_.nodes[id];
    for (const Known& known : known_) {
      bool same = known.node == id;
      for (int axis = 0; same && axis < node.rank; ++axis) same = known.index.at[axis] == index.at[axis];
      if (same) return known.step;
    }
    const bool reads = draft_.placement.in_memory(id) && draft_.homes[id].stage != id_;
    const int step = reads ? read(id, index) : compute(node, index);
    stage_.work += reads ? 1 : work_of(node);
    known_.push({id, index, step});
    return step;
  }

  constexpr int compute(const Node& node, const Index& index) {
    switch (node.kind) {
      case Kind::literal: return add_step(Action::literal, node.dtype, -1, -1, -1, -1, 0, node.bits);
      case Kind::size: return size_step(graph_.parameter(node, 0));
      case Kind::iota: return value_of(scaled(index.at[0], graph_.parameter(node, 1), graph_.parameter(node, 0)));
      case Kind::gather: return value(graph_.operand(node, 0), looked_up(node, index));
      case Kind::map: return compute_map(node, index);
      default: return value(graph_.operand(node, 0), through(node, index));
    }
  }

  constexpr int compute_map(const Node& node, const Index& index) {
    int operands[3] = {-1, -1, -1};
    int product = -1;
    for (int i = 0; i < 2 && static_cast<Opcode>(node.code) == Opcode::add; ++i) {
      const int source = graph_.operand(node, i);
      if (is_lone_product(source) && draft_.placement.same_shape(graph_.nodes[source], node)) product = i;
    }
    for (int i = 0; i < (product < 0 ? node.operand_count : 2); ++i) {
      operands[i] = operand_value(product < 0 ? node : graph_.nodes[graph_.operand(node, product)], i, index);
    }
    if (product >= 0) operands[2] = operand_value(node, 1 - product, index);
    op_ = node.op;
    return add_step(product < 0 ? Action::map : Action::fma, node.dtype, operands[0], operands[1], operands[2], -1,
                    node.code);
  }

  /// The index of a gather's source. Clamping makes a stray read impossible, whatever the positions hold.
  constexpr Index looked_up(const Node& node, const Index& index) {
    const Node& source = graph_.nodes[graph_.operand(node, 0)];
    const auto along = static_cast<int>(node.bits);
    const int given = operand_value(node, 1, index);
    op_ = node.op;
    const int last = size_step(draft_.add(source.extents[along], -1));
    const int below = integer_step(Opcode::minimum, given, last);
    const int position = integer_step(Opcode::maximum, below, size_step(0));
    Index result{};
    for (int axis = 0; axis < source.rank; ++axis) {
      result.at[axis] =
          axis == along ? intern({0, {}, position, draft_.make(SizeOp::less, 0, source.extents[along])})
                        : stretched(source, axis, node, axis < along ? axis : axis + node.rank - source.rank, index);
    }
    return result;
  }

  constexpr int read(int id, const Index& index) {
    const Node& node = graph_.nodes[id];
    int offset = -1;
    Ref guard = 1;
    for (int axis = 0; axis < node.rank; ++axis) {
      const Position position = draft_.positions[index.at[axis]];
      if (position.looked_up < 0) continue;
      const Ref stride = draft_.homes[id].strides[axis];
      const int term =
          stride == 1 ? position.looked_up : integer_step(Opcode::multiply, position.looked_up, size_step(stride));
      offset = offset < 0 ? term : integer_step(Opcode::add, offset, term);
      guard = draft_.multiply(guard, position.guard);
    }
    const Action action = offset < 0 ? Action::load : Action::gather;
    const int alive = guard == 1 ? -1 : size_step(guard);
    return add_step(action, node.dtype, offset, alive, -1, add_access(action, id, index));
  }

  int id_;
  const Draft::Member& member_;
  List<Known> known_;
};

}  // namespace weft::detail
#endif  // WEFT_SCHEDULE_BODY_HPP

#ifndef WEFT_SCHEDULE_FUSION_HPP
#define WEFT_SCHEDULE_FUSION_HPP
// Groups stages into kernels. Working back from the results, a stage joins the first kernel that reads it if both can
// run on the same tiles: along some axis, each reader must use only what the stage computes at the same position.


namespace weft::detail {

class Fusion {
 public:
  constexpr explicit Fusion(Draft& draft) : draft_(draft) {
    for (int stage = draft.stages.size - 1; stage >= 0; --stage) place(stage);
    for (int kernel = 0; kernel < draft.kernels.size; ++kernel) {
      if (groups_[kernel].tiled == 1 && groups_[kernel].contraction < 0) draft.kernels[kernel].tile_axes = 0;
    }
  }

 private:
  struct Group {
    int last;         // the stage that opened it
    int tiled;        // how many of its stages run tile by tile
    int contraction;  // the stage, or -1
  };

  constexpr void place(int id) {
    Draft::Member& member = draft_.members[id];
    int reader = -1;
    for (int root = member.first_root; root >= 0; root = draft_.homes[root].next_root)
      reader = larger(reader, draft_.homes[root].first_reader);
    if (member.piece >= 0 && id != draft_.homes[member.first_root].stage) {
      member.kernel = draft_.members[id + 1].kernel;
      draft_.stages[id].hoisted = true;
    } else if (const char* stop = reader < 0 ? "" : join(id, reader); stop == nullptr) {
      member.kernel = reader;
    } else {
      member.kernel = open(id, stop);
    }
    Group& group = groups_[member.kernel];
    const Stage& stage = draft_.stages[id];
    group.tiled += stage.hoisted ? 0 : 1;
    if (stage.kind == StageKind::contract) group.contraction = id;
    for (int i = stage.first_access; i < stage.first_access + stage.access_count; ++i) {
      if (draft_.touches[i].node < 0 || writes(draft_.accesses[i].action)) continue;
      Draft::Home& home = draft_.homes[draft_.touches[i].node];
      home.first_reader = larger(home.first_reader, member.kernel);
      home.last_reader = home.last_reader < 0 ? member.kernel : smaller(home.last_reader, member.kernel);
    }
  }

  constexpr int open(int id, const char* stop) {
    Stage& stage = draft_.stages[id];
    KernelPlan kernel{0, 0, 0, {}, {}, 1, 0, 0, stage.kind == StageKind::opaque && stage.kernel->validates, stop};
    for (int loop = 0; loop < stage.parallel && draft_.members[id].piece < 0; ++loop) {
      if (stage.extents[loop] == 1) continue;
      stage.tile_loop[kernel.tile_axes] = loop;
      kernel.extents[kernel.tile_axes++] = stage.extents[loop];
    }
    groups_.push({id, 0, -1});
    return draft_.kernels.push(kernel);
  }

  /// Puts a stage into a kernel, or says why it cannot go there.
  constexpr const char* join(int id, int into) {
    Stage& stage = draft_.stages[id];
    const Draft::Member& member = draft_.members[id];
    const Group& group = groups_[into];
    const Placement::Use& use = draft_.placement.uses[member.first_root];
    if (stage.kind == StageKind::opaque) return "it is a hand-written kernel";
    if (member.piece >= 0 || draft_.members[group.last].piece >= 0)
      return "the pieces of a join are written one by one";
    if (draft_.stages[group.last].kind == StageKind::opaque) return "a hand-written kernel reads it from memory";
    if (stage.kind == StageKind::contract && group.contraction >= 0) return "a kernel holds one matrix product";

    KernelPlan& kernel = draft_.kernels[into];
    int loops[max_rank] = {};
    bool feeds_product = false;
    const int shared = shared_axes(id, into, loops, feeds_product);
    if (feeds_product) return "a matrix product reads it from memory";
    const bool small = use.ahead && !draft_.graph.nodes[member.first_root].costly && shared < kernel.tile_axes;
    if (shared > 0 && !small) {
      keep_axes(id, into, loops);
      return nullptr;
    }
    // What has no rows of its own, or is small, is computed once ahead of the tiles.
    const int own_axes = stage.parallel - (stage.kind == StageKind::contract ? 1 : 0);
    stage.hoisted = use.ahead || own_axes == 0 || (own_axes == 1 && stage.extents[0] == 1);
    if (stage.hoisted) return nullptr;
    return stage.kind == StageKind::loops ? use.why : "its readers do not share its rows";
  }

  /// For each tile axis of a kernel, finds the loop of stage `id` that it corresponds to, or -1; counts those found.
  constexpr int shared_axes(int id, int into, int* loops, bool& feeds_product) const {
    const KernelPlan& kernel = draft_.kernels[into];
    const Stage& stage = draft_.stages[id];
    constexpr int undecided = -2;
    for (int axis = 0; axis < kernel.tile_axes; ++axis) loops[axis] = undecided;
    for (int other = id + 1; other <= groups_[into].last; ++other) {
      const Stage& reader = draft_.stages[other];
      if (draft_.members[other].kernel != into) continue;
      for (int read = reader.first_access; read < reader.first_access + reader.access_count; ++read) {
        const int node = draft_.touches[read].node;
        if (node < 0 || draft_.homes[node].stage != id) continue;
        feeds_product = feeds_product || reader.kind == StageKind::contract;
        int write = stage.first_access;
        while (draft_.touches[write].node != node) ++write;
        for (int axis = 0; axis < kernel.tile_axes; ++axis) {
          const bool plain = !reader.hoisted && draft_.accesses[read].action == Action::load;
          int loop = plain ? matching_loop(draft_.touches[read], reader.tile_loop[axis], draft_.touches[write]) : -1;
          if (loop >= stage.parallel || (loop >= 0 && stage.extents[loop] != kernel.extents[axis])) loop = -1;
          loops[axis] = loops[axis] == undecided || loops[axis] == loop ? loop : -1;
        }
      }
    }
    int shared = 0;
    for (int axis = 0; axis < kernel.tile_axes; ++axis) shared += loops[axis] >= 0 ? 1 : 0;
    return shared;
  }

  /// The writer's loop that runs along the axis which the reader walks with exactly `loop`, or -1.
  constexpr int matching_loop(const Draft::Touch& read, int loop, const Draft::Touch& write) const {
    for (int axis = 0; axis < draft_.graph.nodes[read.node].rank; ++axis) {
      if (read.index.at[axis] == position_of_loop(loop)) return write.index.at[axis] - position_of_loop(0);
    }
    return -1;
  }

  constexpr void keep_axes(int id, int into, const int* loops) {
    KernelPlan& kernel = draft_.kernels[into];
    int kept = 0;
    for (int axis = 0; axis < kernel.tile_axes; ++axis) {
      if (loops[axis] < 0) continue;
      for (int other = id + 1; other <= groups_[into].last; ++other) {
        if (draft_.members[other].kernel == into)
          draft_.stages[other].tile_loop[kept] = draft_.stages[other].tile_loop[axis];
      }
      draft_.stages[id].tile_loop[kept] = loops[axis];
      kernel.extents[kept++] = kernel.extents[axis];
    }
    kernel.tile_axes = kept;
  }

  Draft& draft_;
  List<Group> groups_;
};

}  // namespace weft::detail
#endif  // WEFT_SCHEDULE_FUSION_HPP

#ifndef WEFT_SCHEDULE_MEMORY_HPP
#define WEFT_SCHEDULE_MEMORY_HPP
// The memory plan: a buffer for each node in memory, and a workspace in which dead buffers' room is used again.

#ifndef WEFT_SCHEDULE_LAYOUT_HPP
#define WEFT_SCHEDULE_LAYOUT_HPP
// Turns one kernel's drafts into addresses: picks its forms, lays out its tile buffers, and merges its loops.

#ifndef WEFT_SCHEDULE_LANES_HPP
#define WEFT_SCHEDULE_LANES_HPP
// Chooses the loop along which a stage is vectorised, from its strides and extents.


namespace weft::detail {

class LaneChoice {
 public:
  /// With `may_transpose`, tile buffers are laid out to suit, and the back end may copy operands to bring their lanes
  /// together. Without, operands are used as they lie if at all possible, which suits small inputs.
  constexpr LaneChoice(Draft& draft, int id, bool may_transpose)
      : draft_(draft),
        stage_(draft.stages[id]),
        kernel_(draft.kernels[draft.members[id].kernel]),
        may_transpose_(may_transpose) {}

  constexpr int best() {
    if (stage_.loops == 1) return 0;
    for (int loop = 0; loop < stage_.loops; ++loop)
      total_ *= extents_[loop] = static_cast<double>(larger(draft_.sizes.guess(stage_.extents[loop]), index_t{1}));
    for (int i = stage_.first_access; i < stage_.first_access + stage_.access_count; ++i) {
      if (draft_.touches[i].node >= 0) operands_.push(guess_operand(i));
    }
    int best = stage_.loops - 1;
    double lowest = cost(best);
    for (int loop = best - 1; loop >= 0; --loop) {
      if (const double candidate = cost(loop); candidate < lowest) {
        lowest = candidate;
        best = loop;
      }
    }
    return best;
  }

 private:
  struct Operand {
    Action action;
    bool adapts;  // it is a tile buffer that this stage writes, so any layout will do
    double strides[max_loops];
  };
  static constexpr double width = 16;

  constexpr Operand guess_operand(int access) const {
    const Draft::Touch& touch = draft_.touches[access];
    const Draft::Home& home = draft_.homes[touch.node];
    const Node& node = draft_.graph.nodes[touch.node];
    const Action action = draft_.accesses[access].action;
    Operand operand{action, may_transpose_ && home.in_tile && writes(action), {}};
    Ref strides[max_rank] = {};
    const bool moved = may_transpose_ && home.innermost >= 0;
    if (moved) draft_.dense_strides(node.extents, node.rank, strides, home.innermost);
    for (int axis = 0; axis < node.rank; ++axis) {
      const auto stride = static_cast<double>(draft_.sizes.guess(moved ? strides[axis] : home.strides[axis]));
      const Position& position = draft_.positions[touch.index.at[axis]];
      for (int loop = 0; loop < stage_.loops; ++loop) {
        if (position.factors[loop] != 0)
          operand.strides[loop] += stride * static_cast<double>(draft_.sizes.guess(position.factors[loop]));
      }
    }
    return operand;
  }

  /// Whether short rows along `lane` can be run together as long ones.
  constexpr bool rows_join(int lane) const {
    for (int rows = 0; rows < stage_.loops; ++rows) {
      bool joins = rows != lane && (rows >= stage_.parallel || stage_.parallel == stage_.loops);
      for (const Operand& operand : operands_) {
        joins = joins && operand.action != Action::gather &&
                (operand.strides[rows] == 0 || operand.strides[rows] == operand.strides[lane] * extents_[lane]);
      }
      if (joins) return true;
    }
    return false;
  }

  /// Roughly, in cycles.
  constexpr double cost(int lane) const {
    const double rows = total_ / extents_[lane];
    const double per_row = extents_[lane] > 4 * width
                               ? extents_[lane] / width
                               : static_cast<double>(static_cast<int>((extents_[lane] + width - 1) / width));
    const bool joined = extents_[lane] < 4 * width && rows_join(lane);
    double cost = (joined ? total_ / width : rows * per_row) * stage_.work / 2 + (joined ? 0 : rows);
    bool is_tile_axis = false;
    for (int axis = 0; axis < kernel_.tile_axes; ++axis) is_tile_axis = is_tile_axis || stage_.tile_loop[axis] == lane;
    for (const Operand& operand : operands_) {
      double elements = 1;
      for (int loop = 0; loop < stage_.loops; ++loop) elements *= operand.strides[loop] != 0 ? extents_[loop] : 1;
      const bool apart = operand.strides[lane] != 0 && operand.strides[lane] != 1 && !operand.adapts;
      if (operand.action == Action::gather) {
        cost += operand.strides[lane] == 1 ? 0 : lane == stage_.loops - 1 && !apart ? total_ / 4 : total_;
      } else if (apart) {
        cost += may_transpose_ ? 400 + elements * 0.3 : 1000 * total_;
      } else if (operand.action == Action::reduce && lane >= stage_.parallel) {
        cost += 6 * elements;  // combining the lanes
      } else if (operand.action == Action::reduce && operand.adapts && !is_tile_axis) {
        cost += 30 * elements / extents_[lane];  // a later stage will have to combine them
      }
    }
    return cost;
  }

  Draft& draft_;
  const Stage& stage_;
  const KernelPlan& kernel_;
  bool may_transpose_;
  double extents_[max_loops] = {};
  double total_ = 1;
  List<Operand> operands_;
};

}  // namespace weft::detail
#endif  // WEFT_SCHEDULE_LANES_HPP

#ifndef WEFT_SCHEDULE_PREFETCH_HPP
#define WEFT_SCHEDULE_PREFETCH_HPP
// Stages that run one after another use memory in bursts: the first only loads, the last only stores. Prefetching
// from the stages that compute spreads that traffic over the whole tile.


namespace weft::detail {

class Prefetching {
 public:
  constexpr Prefetching(Draft& draft, const KernelPlan& kernel, const List<int>& stages)
      : draft_(draft), kernel_(kernel), stages_(stages), load_(stages.size, 1) {
    List<int> seen;
    for (int at = 0; at < stages.size; ++at) {
      const Stage stage = draft.stages[stages[at]];
      for (int i = stage.first_access; streams(stage) && i < stage.first_access + stage.access_count; ++i) {
        Access access = draft.accesses[i];
        const Ref stride = access.strides[stage.tile_loop[kernel.tile_axes - 1]];
        bool wanted = (access.in_lanes & 1) != 0 && stride != 0 && draft.buffers[access.buffer].place != Place::tile;
        for (const int buffer : seen) wanted = wanted && buffer != access.buffer;
        if (!wanted) continue;
        seen.push(access.buffer);
        const int host = host_for(stage);
        if (host < 0) continue;
        if (host >= at)
          access.start = draft.add(access.start, draft.multiply(stride, kernel.blocks[kernel.tile_axes - 1]));
        append(draft.stages[stages[host]], access);
      }
    }
  }

 private:
  // A cheaper stage waits for memory itself, and has no time to hide a prefetch in.
  static constexpr int least_work = 12;

  /// Whether a stage walks rows of its tile from end to end.
  constexpr bool streams(const Stage& stage) const {
    return stage.kind == StageKind::loops && !stage.hoisted && stage.lane[0] == stage.loops - 1 &&
           stage.loops == kernel_.tile_axes + 1 && stage.tile_loop[kernel_.tile_axes - 1] == stage.loops - 2;
  }

  /// The stage over the same loops that has the most work for each prefetch, or -1.
  constexpr int host_for(const Stage& user) {
    int best = -1;
    for (int at = 0; at < stages_.size; ++at) {
      const Stage& stage = draft_.stages[stages_[at]];
      bool alike =
          streams(stage) && stage.work >= least_work && stage.extents[stage.loops - 1] == user.extents[user.loops - 1];
      for (int axis = 0; axis < kernel_.tile_axes; ++axis)
        alike = alike && stage.tile_loop[axis] == user.tile_loop[axis];
      if (alike && (best < 0 || stage.work * load_[best] > draft_.stages[stages_[best]].work * load_[at])) best = at;
    }
    if (best >= 0) ++load_[best];
    return best;
  }

  /// A stage's records must stay together, so they move to the end of their lists.
  constexpr void append(Stage& stage, Access access) {
    for (int i = 0; i < stage.access_count; ++i) draft_.accesses.push(draft_.accesses[stage.first_access + i]);
    for (int i = 0; i < stage.step_count; ++i) draft_.steps.push(draft_.steps[stage.first_step + i]);
    stage.first_access = draft_.accesses.size - stage.access_count;
    stage.first_step = draft_.steps.size - stage.step_count++;
    draft_.steps.push(
        {Action::prefetch, 0, DType::uint8, 1, -1, -1, -1, stage.access_count++, access.element_bytes, ""});
    access.action = Action::prefetch;
    access.in_lanes = 0;
    draft_.accesses.push(access);
  }

  Draft& draft_;
  const KernelPlan& kernel_;
  const List<int>& stages_;
  List<int> load_;
};

}  // namespace weft::detail
#endif  // WEFT_SCHEDULE_PREFETCH_HPP

#ifndef WEFT_SCHEDULE_TILING_HPP
#define WEFT_SCHEDULE_TILING_HPP
// Sizes a kernel's tiles. They depend on extents alone, so results are the same on any number of threads.


namespace weft::detail {

class Tiling {
 public:
  constexpr Tiling(Draft& draft, KernelPlan& kernel, const List<int>& stages) : draft_(draft), kernel_(kernel) {
    for (const int id : stages) {
      const Stage& stage = draft.stages[id];
      if (stage.hoisted) continue;
      if (stage.kind == StageKind::contract) {
        tile_product(stage);
        return;
      }
    }
    tile_rows(stages);
  }

 private:
  // Four buffers of this size fit a 48 KB first-level cache.
  static constexpr index_t row_tile_bytes = index_t{12} << 10;
  // The packed right operand of a product stays in the second-level cache.
  static constexpr index_t panel_bytes = index_t{512} << 10;

  constexpr Ref at_most(Ref a, Ref b) const { return draft_.make(SizeOp::minimum, a, b); }
  constexpr Ref at_least(Ref a, Ref b) const { return draft_.make(SizeOp::maximum, a, b); }
  /// How many times `b` fits into `a`, but at least once.
  constexpr Ref times(Ref a, Ref b) const { return at_least(draft_.make(SizeOp::divide, a, b), 1); }

  constexpr int axis_of(const Stage& stage, int loop) const {
    int axis = kernel_.tile_axes - 1;
    while (axis >= 0 && stage.tile_loop[axis] != loop) --axis;
    return axis;
  }

  /// Gives an axis as much of `room` as it can use, and returns the room left for the axes outside it.
  constexpr Ref take(int axis, Ref room) {
    kernel_.blocks[axis] = at_most(kernel_.extents[axis], room);
    return times(room, kernel_.blocks[axis]);
  }

  constexpr void tile_rows(const List<int>& stages) {
    Ref row_bytes = 1;
    unsigned in_lanes = 0;
    for (const int id : stages) {
      const Stage& stage = draft_.stages[id];
      if (stage.hoisted) continue;
      Ref bytes = smaller(size_of(stage.dtype), 4);
      for (int loop = 0; loop < stage.loops; ++loop)
        bytes = axis_of(stage, loop) < 0 ? draft_.multiply(bytes, stage.extents[loop]) : bytes;
      row_bytes = row_bytes == 1 ? bytes : at_least(row_bytes, bytes);
      // A stage that has only tile axes is too small to matter.
      if (const int axis = axis_of(stage, stage.lane[0]); axis >= 0 && stage.loops > kernel_.tile_axes)
        in_lanes |= 1U << axis;
    }
    Ref room = times(row_tile_bytes, row_bytes);
    for (int axis = kernel_.tile_axes - 1; axis >= 0; --axis) {
      // Whole vectors; and if the tile is too large for any cache anyway, runs long enough to stream from memory.
      const Ref least =
          (in_lanes >> axis & 1U) == 0 ? 0 : draft_.choose(draft_.make(SizeOp::less, 4096, row_bytes), 2048, 256);
      room = take(axis, least == 0 ? room : at_least(draft_.multiply(times(room, 64), 64), least));
    }
  }

  constexpr void tile_product(const Stage& stage) {
    const int m = stage.parallel - 2, n = stage.parallel - 1;
    const Ref column_bytes = draft_.multiply(stage.extents[stage.parallel], size_of(stage.dtype));
    const Ref few_rows = draft_.make(SizeOp::less, stage.extents[m], 5);
    const Ref columns =
        at_least(draft_.multiply(times(panel_bytes / 64, column_bytes), 64), draft_.multiply(few_rows, 512));
    const int column_axis = axis_of(stage, n);
    if (column_axis >= 0) take(column_axis, at_most(columns, 1024));
    const Ref width = column_axis >= 0 ? kernel_.blocks[column_axis] : stage.extents[n];
    // A right operand that is too large to stay packed is packed again for each tile, which needs more rows to pay.
    const Ref fitting = draft_.multiply(at_most(at_least(times(256, width), 2), 16), 24);
    Ref room = draft_.choose(draft_.make(SizeOp::less, columns, width), 384, fitting);
    for (int loop = m; loop >= 0; --loop) {
      if (axis_of(stage, loop) >= 0) room = take(axis_of(stage, loop), room);
    }
  }

  Draft& draft_;
  KernelPlan& kernel_;
};

}  // namespace weft::detail
#endif  // WEFT_SCHEDULE_TILING_HPP


namespace weft::detail {

/// `elements` of this type, rounded up to whole cache lines.
constexpr Ref padded_bytes(const Draft& draft, Ref elements, DType dtype) {
  const index_t per_line = 64 / size_of(dtype);
  return draft.multiply(draft.make(SizeOp::divide, draft.add(elements, per_line - 1), per_line), 64);
}

class Layout {
  // Clang cannot evaluate a member template that is defined below its caller.
  template <class Visit>
  constexpr void for_each_write(int id, Visit visit) const {
    const Stage& stage = draft_.stages[id];
    for (int i = stage.first_access; i < stage.first_access + stage.access_count; ++i) {
      if (writes(draft_.accesses[i].action)) visit(draft_.touches[i]);
    }
  }

 public:
  constexpr Layout(Draft& draft, int kernel, const List<int>& stages)
      : draft_(draft), kernel_(draft.kernels[kernel]), stages_(stages) {
    for (const int id : stages) {
      for_each_write(id, [&](const Draft::Touch& touch) {
        Draft::Home& home = draft.homes[touch.node];
        home.in_tile = kernel_.tile_axes > 0 && !draft.stages[id].hoisted && home.last_reader == kernel &&
                       draft.placement.uses[touch.node].output < 0;
      });
    }
    choose_forms();
    if (kernel_.tile_axes > 0) Tiling(draft, kernel_, stages);
    for (const int id : stages) {
      for_each_write(id, [&](const Draft::Touch& touch) { lay_out(draft.stages[id], touch); });
      finish(draft.stages[id]);
    }
    if (kernel_.tile_axes > 0) Prefetching(draft, kernel_, stages);
  }

 private:
  // With fewer rows than this, transposing them costs more than the idle lanes it saves.
  static constexpr index_t fewest_across = 48;

  /// Form 0 is best for typical extents. If it vectorises along a run-time extent that may turn out short, form 1
  /// takes the operands as they lie.
  constexpr void choose_forms() {
    for (const int id : stages_) {
      Stage& stage = draft_.stages[id];
      if (stage.kind != StageKind::loops) continue;
      stage.lane[1] = stage.lane[0] = LaneChoice(draft_, id, true).best();
      for_each_write(id, [&](const Draft::Touch& touch) {
        Draft::Home& home = draft_.homes[touch.node];
        for (int axis = 0; home.in_tile && axis + 1 < draft_.graph.nodes[touch.node].rank; ++axis) {
          if (touch.index.at[axis] == position_of_loop(stage.lane[0])) home.innermost = axis;
        }
      });
    }
    for (const int id : stages_) {
      Stage& stage = draft_.stages[id];
      if (stage.kind != StageKind::loops || (stage.lane[0] == stage.loops - 1 && kernel_.forms == 1)) continue;
      if (kernel_.forms == 1 && is_fixed(stage.extents[stage.lane[0]])) continue;
      stage.lane[1] = LaneChoice(draft_, id, false).best();
      if (kernel_.forms == 2 || stage.lane[1] == stage.lane[0]) continue;
      kernel_.forms = 2;
      kernel_.form = draft_.make(SizeOp::less, stage.extents[stage.lane[0]], fewest_across);
    }
  }

  constexpr void lay_out(const Stage& stage, const Draft::Touch& touch) {
    Draft::Home& home = draft_.homes[touch.node];
    if (!home.in_tile) return;
    const Node& node = draft_.graph.nodes[touch.node];
    Ref extents[max_rank] = {}, natural[max_rank] = {};
    for (int axis = 0; axis < node.rank; ++axis) {
      extents[axis] = node.extents[axis];
      for (int tile = 0; tile < kernel_.tile_axes; ++tile) {
        if (touch.index.at[axis] == position_of_loop(stage.tile_loop[tile])) extents[axis] = kernel_.blocks[tile];
      }
    }
    // Long rows start on cache lines; short ones stay together, so that they can be run as one.
    if (Ref& row = extents[node.rank - 1]; node.rank > 1 && home.innermost < 0) {
      const Ref padded = draft_.multiply(draft_.make(SizeOp::divide, draft_.add(row, 15), 16), 16);
      row = draft_.choose(draft_.make(SizeOp::less, row, 128), row, padded);
    }
    const Ref elements = draft_.dense_strides(extents, node.rank, natural);
    draft_.dense_strides(extents, node.rank, home.strides, home.innermost);
    for (int axis = 0; axis < node.rank; ++axis)
      home.strides[axis] = draft_.choose(kernel_.form, natural[axis], home.strides[axis]);
    draft_.buffers[home.buffer] = {Place::tile, static_cast<std::uint8_t>(size_of(node.dtype)), kernel_.tile_bytes, 0,
                                   0};
    kernel_.tile_bytes = draft_.add(kernel_.tile_bytes, padded_bytes(draft_, elements, node.dtype));
  }

  constexpr void finish(Stage& stage) {
    Access* accesses = &draft_.accesses[stage.first_access];
    for (int i = 0; i < stage.access_count; ++i) {
      const Draft::Touch& touch = draft_.touches[stage.first_access + i];
      const Ref unit = 1;
      if (touch.node < 0) {
        draft_.address(accesses[i], touch.index, &unit, 1, stage.loops);
      } else {
        accesses[i].buffer = draft_.homes[touch.node].buffer;
        draft_.address(accesses[i], touch.index, draft_.homes[touch.node].strides, draft_.graph.nodes[touch.node].rank,
                       stage.loops);
      }
    }
    if (stage.kind != StageKind::loops) return;
    stage.forms = kernel_.forms;
    for (int loop = stage.loops - 2; loop >= 0; --loop) {
      if (can_merge(stage, loop)) merge(stage, loop);
    }
    for (int form = 0; form < kernel_.forms; ++form) mark_lanes(stage, form);
    stage.work = 0;
    for (int i = stage.first_step; i < stage.first_step + stage.step_count; ++i)
      stage.work += (draft_.steps[i].varies & 1) != 0 ? work_of(draft_.steps[i]) : 0;
  }

  constexpr bool can_merge(const Stage& stage, int outer) const {
    bool merges = outer + 1 != stage.parallel;
    for (int axis = 0; axis < kernel_.tile_axes && !stage.hoisted; ++axis) {
      merges = merges && stage.tile_loop[axis] != outer && stage.tile_loop[axis] != outer + 1;
    }
    for (int i = stage.first_access; merges && i < stage.first_access + stage.access_count; ++i) {
      const Ref* strides = draft_.accesses[i].strides;
      merges = strides[outer] == draft_.multiply(strides[outer + 1], stage.extents[outer + 1]);
    }
    return merges;
  }

  constexpr void merge(Stage& stage, int outer) {
    stage.extents[outer + 1] = draft_.multiply(stage.extents[outer], stage.extents[outer + 1]);
    --stage.loops;
    for (int loop = outer; loop < stage.loops; ++loop) {
      stage.extents[loop] = stage.extents[loop + 1];
      for (int i = stage.first_access; i < stage.first_access + stage.access_count; ++i) {
        draft_.accesses[i].strides[loop] = draft_.accesses[i].strides[loop + 1];
      }
    }
    const auto shift = [&](int& loop) { loop -= loop > outer ? 1 : 0; };
    shift(stage.parallel);
    shift(stage.lane[0]);
    shift(stage.lane[1]);
    for (int axis = 0; axis < kernel_.tile_axes; ++axis) shift(stage.tile_loop[axis]);
  }

  constexpr void mark_lanes(const Stage& stage, int form) {
    const auto bit = static_cast<std::uint8_t>(1 << form);
    const int lane = stage.lane[form];
    Step* steps = &draft_.steps[stage.first_step];
    for (int i = 0; i < stage.step_count; ++i) {
      Step& step = steps[i];
      bool varies = writes(step.action) || (step.a >= 0 && (steps[step.a].varies & bit) != 0) ||
                    (step.b >= 0 && (steps[step.b].varies & bit) != 0) ||
                    (step.c >= 0 && (steps[step.c].varies & bit) != 0);
      if (step.access >= 0) {
        Access& access = draft_.accesses[stage.first_access + step.access];
        if (step.action == Action::store && stage.extents[lane] == 1) access.strides[lane] = 1;
        varies = varies || access.strides[lane] != 0;
        if (varies && (step.action == Action::load || step.action == Action::store)) access.in_lanes |= bit;
      }
      if (varies) step.varies |= bit;
    }
  }

  Draft& draft_;
  KernelPlan& kernel_;
  const List<int>& stages_;
};

}  // namespace weft::detail
#endif  // WEFT_SCHEDULE_LAYOUT_HPP


namespace weft::detail {

/// Gives each node in memory a buffer and strides. `strides_of(node, strides)` fills in those that are not row-major,
/// and says whether it did.
template <class StridesOf>
constexpr void assign_buffers(Draft& draft, StridesOf strides_of) {
  for (int id = 0; id < draft.graph.nodes.size; ++id) {
    if (!draft.placement.is_live(id) || !draft.placement.in_memory(id)) continue;
    const Node& node = draft.graph.nodes[id];
    Draft::Home& home = draft.homes[id];
    const int output = draft.placement.uses[id].output;
    const Place place = output >= 0                ? Place::output
                        : node.kind == Kind::input ? Place::input
                        : node.kind == Kind::table ? Place::table
                                                   : Place::workspace;
    Buffer buffer{place, static_cast<std::uint8_t>(size_of(node.dtype)), output >= 0 ? output : node.bits, 0, 1};
    if (strides_of(id, home.strides)) {
      for (int axis = 0; axis < node.rank; ++axis) {
        const Ref reach = draft.multiply(home.strides[axis], draft.add(node.extents[axis], -1));
        buffer.low = draft.add(buffer.low, draft.make(SizeOp::minimum, reach, 0));
        buffer.high = draft.add(buffer.high, draft.make(SizeOp::maximum, reach, 0));
      }
    } else {
      buffer.high = draft.dense_strides(node.extents, node.rank, home.strides);
    }
    home.buffer = draft.buffers.push(buffer);
  }
}

/// Places the buffers that pass values between kernels. Each takes the first slot that is free while it lives.
constexpr void plan_workspace(Draft& draft, const List<int>& stage_order) {
  struct Slot {
    Ref bytes, offset;
    int last_reader;
  };
  List<Slot> slots;
  for (const int stage : stage_order) {
    const Draft::Member& member = draft.members[stage];
    for (int id = member.first_root; id >= 0 && member.piece <= 0; id = draft.homes[id].next_root) {
      Buffer& buffer = draft.buffers[draft.homes[id].buffer];
      if (buffer.place != Place::workspace) continue;
      int slot = 0;
      while (slot < slots.size && slots[slot].last_reader <= member.kernel) ++slot;  // kernels count from the last
      if (slot == slots.size) slots.push({0, 0, 0});
      const Ref bytes = padded_bytes(draft, buffer.high, draft.graph.nodes[id].dtype);
      slots[slot] = {draft.make(SizeOp::maximum, slots[slot].bytes, bytes), 0, draft.homes[id].last_reader};
      buffer.where = slot;
    }
  }
  for (Slot& slot : slots) {
    slot.offset = draft.workspace_bytes;
    draft.workspace_bytes = draft.add(draft.workspace_bytes, slot.bytes);
  }
  for (Buffer& buffer : draft.buffers) {
    if (buffer.place == Place::workspace) buffer.where = slots[static_cast<int>(buffer.where)].offset;
  }
}

}  // namespace weft::detail
#endif  // WEFT_SCHEDULE_MEMORY_HPP

#ifndef WEFT_SCHEDULE_STAGES_HPP
#define WEFT_SCHEDULE_STAGES_HPP
// Assigns each stored node to a stage. Nodes over one domain share a stage when nothing forces them apart: sibling
// reductions, a value and its own reduction, several results.

#include <utility>

#ifndef WEFT_SCHEDULE_PASSES_HPP
#define WEFT_SCHEDULE_PASSES_HPP
// Orders nodes so that a reduction waits for a later one over the same elements, when nothing that the later one
// needs depends on it. The two can then share a stage, which saves a pass over memory.


namespace weft::detail {

class Passes {
 public:
  int last = 0;

  constexpr explicit Passes(const Placement& placement)
      : graph_(placement.graph), marks_(graph_.nodes.size, {0, -1, 0, 0}) {
    List<int> reductions;
    bool any_waits = false;
    for (int id = 0; id < graph_.nodes.size; ++id) {
      if (!placement.is_live(id)) continue;
      const Node& node = graph_.nodes[id];
      Mark& mark = marks_[id];
      for (int i = 0; i < node.operand_count; ++i) {
        const int source = graph_.operand(node, i);
        mark.ancestors |= marks_[source].ancestors;
        mark.sources |= placement.in_memory(source) ? bit(source) : marks_[source].sources;
      }
      if (node.kind != Kind::reduce) continue;
      for (int i = larger(reductions.size - 8, 0); i < reductions.size; ++i) {
        const Node& earlier = graph_.nodes[reductions[i]];
        Mark& waiting = marks_[reductions[i]];
        const bool alike = earlier.bits == node.bits && placement.same_shape(graph_.nodes[graph_.operand(earlier, 0)],
                                                                             graph_.nodes[graph_.operand(node, 0)]);
        const bool later = (mark.ancestors & ~waiting.ancestors) != 0 && (mark.ancestors & bit(reductions[i])) == 0;
        if (alike && later && waiting.partner < 0 && (waiting.sources & mark.sources) != 0) {
          waiting.partner = id;
          any_waits = true;
        }
      }
      mark.ancestors |= bit(id);
      reductions.push(id);
    }
    for (int round = 0; any_waits && round < 2; ++round) number(placement);
  }

  /// No node comes in an earlier pass than its operands.
  constexpr int of(int id) const { return marks_[id].pass; }

 private:
  struct Mark {
    int pass, partner;
    std::uint64_t ancestors, sources;  // hash sets of the reductions that it depends on, and of the nodes that it reads
  };
  static constexpr std::uint64_t bit(int id) { return std::uint64_t{1} << id % 64; }

  constexpr void number(const Placement& placement) {
    for (int id = 0; id < graph_.nodes.size; ++id) {
      const Node& node = graph_.nodes[id];
      int pass = marks_[id].partner < 0 ? 0 : marks_[marks_[id].partner].pass;
      for (int i = 0; i < node.operand_count && placement.is_live(id); ++i) {
        const int source = graph_.operand(node, i);
        pass = larger(pass, marks_[source].pass +
                                (graph_.nodes[source].kind == Kind::reduce || placement.uses[source].ahead ? 1 : 0));
      }
      last = larger(last, marks_[id].pass = pass);
    }
  }

  Graph& graph_;
  List<Mark> marks_;
};

}  // namespace weft::detail
#endif  // WEFT_SCHEDULE_PASSES_HPP


namespace weft::detail {

class StageAssignment {
 public:
  constexpr explicit StageAssignment(Draft& draft)
      : draft_(draft), graph_(draft.graph), needs_(draft.graph.nodes.size, {-1, -1, 0}) {
    const Passes passes(draft.placement);
    const List<int> first(passes.last + 1, -1), next(graph_.nodes.size, -1);
    for (int id = graph_.nodes.size - 1; id >= 0; --id) {
      if (draft.placement.is_live(id)) next[id] = std::exchange(first[passes.of(id)], id);
    }
    for (const int head : first) {
      for (int id = head; id >= 0; id = next[id]) visit(id);
    }
  }

 private:
  /// What reading a node depends on.
  struct Needs {
    int latest;     // stage
    int elsewhere;  // the latest stage whose results are read at another position than they are computed at
    std::uint64_t sources;
  };

  constexpr void visit(int id) {
    const Node& node = graph_.nodes[id];
    Needs needs{-1, -1, 0};
    for (int i = 0; i < node.operand_count; ++i) {
      const Needs& part = needs_[graph_.operand(node, i)];
      const bool in_step =
          node.kind == Kind::reduce ||
          (node.kind == Kind::map && draft_.placement.same_shape(node, graph_.nodes[graph_.operand(node, i)]));
      needs = {larger(needs.latest, part.latest), larger(needs.elsewhere, in_step ? part.elsewhere : part.latest),
               needs.sources | part.sources};
    }
    if (draft_.placement.uses[id].stored) {
      const int stage = draft_.homes[id].stage = assign(id, needs);
      needs = {stage, node.kind >= Kind::reduce ? stage : -1, 0};
    }
    if (draft_.placement.in_memory(id) && node.rank > 0) needs.sources = std::uint64_t{1} << id % 64;
    needs_[id] = needs;
  }

  constexpr int open(StageKind kind, int root, int domain, int piece) {
    const Node& node = graph_.nodes[root];
    draft_.stages.push({kind,
                        false,
                        node.dtype,
                        0,
                        0,
                        {},
                        {},
                        {},
                        0,
                        0,
                        0,
                        0,
                        0,
                        0,
                        0,
                        node.kernel,
                        node.op,
                        1,
                        kind == StageKind::contract && node.code == packed_right});
    return draft_.members.push({domain, 0, 0, piece, root, root, -1});
  }

  constexpr int assign(int id, const Needs& needs) {
    const Node& node = graph_.nodes[id];
    if (node.kind == Kind::contract || node.kind == Kind::opaque) {
      return open(node.kind == Kind::contract ? StageKind::contract : StageKind::opaque, id, id, -1);
    }
    if (node.kind == Kind::join) {
      for (int piece = 0; piece < node.operand_count; ++piece)
        open(StageKind::loops, id, graph_.operand(node, piece), piece);
      return draft_.stages.size - 1;
    }
    const int domain = node.kind == Kind::reduce ? graph_.operand(node, 0) : id;
    const auto reduced = static_cast<unsigned>(node.kind == Kind::reduce ? node.bits : 0);
    int stage = larger(needs.latest, needs.elsewhere + 1);
    while (stage < draft_.stages.size && !can_share(stage, domain, reduced, needs)) ++stage;
    if (stage == draft_.stages.size) {
      open(StageKind::loops, id, domain, -1);
    } else {
      draft_.homes[draft_.members[stage].last_root].next_root = id;
      draft_.members[stage].last_root = id;
    }
    draft_.members[stage].reduced |= reduced;
    draft_.members[stage].sources |= needs.sources;
    return stage;
  }

  constexpr bool can_share(int stage, int domain, unsigned reduced, const Needs& needs) const {
    const Draft::Member& member = draft_.members[stage];
    return draft_.stages[stage].kind == StageKind::loops && member.piece < 0 &&
           (stage == needs.latest || (member.sources & needs.sources) != 0) &&
           (reduced == 0 || member.reduced == 0 || reduced == member.reduced) &&
           draft_.placement.same_shape(graph_.nodes[member.domain], graph_.nodes[domain]) && has_room(member);
  }

  /// Keeps a stage small enough to compile quickly and to hold its values in registers.
  constexpr bool has_room(const Draft::Member& member) const {
    int size = 0;
    for (int root = member.first_root; root >= 0; root = draft_.homes[root].next_root)
      size += 5 + draft_.placement.uses[root].depth;
    return size < Placement::deepest;
  }

  Draft& draft_;
  Graph& graph_;
  List<Needs> needs_;
};

}  // namespace weft::detail
#endif  // WEFT_SCHEDULE_STAGES_HPP


namespace weft::detail {

/// A result, and what is known of the memory that will take it.
struct Request {
  int node;
  bool strided;
  ResultPlan result;  // its extents, and if it is strided its strides
};

class Scheduler {
 public:
  Graph& graph;
  Draft draft;
  List<Request> requests;
  List<int> order;  // of the stages, as they run

  /// All its state.
  static constexpr auto lists(auto& self) {
    return std::tuple_cat(Draft::lists(self.draft), std::tie(self.requests, self.order));
  }

  constexpr explicit Scheduler(Graph& source) : graph(source), draft(source) {}

  /// Finds the stages, and the steps of each.
  constexpr void build_stages() {
    List<int> written;
    for (const Request& request : requests) written.push(written_node(request, written));
    start(written);
    for (int i = 0; i < written.size; ++i) requests[i].result.buffer = draft.homes[written[i]].buffer;
    const StageAssignment assignment(draft);
    for (int stage = 0; stage < draft.stages.size; ++stage) BodyBuilder(draft, stage);
  }

  /// Groups the stages into kernels, and lays each out.
  constexpr void build_kernels() {
    const Fusion fusion(draft);
    // Within a kernel come the hoisted stages, then a product, then the rest.
    const List<int> first(3 * draft.kernels.size, -1), next(draft.stages.size, -1);
    for (int id = draft.stages.size - 1; id >= 0; --id) {
      const Stage& stage = draft.stages[id];
      const int turn = stage.hoisted ? 0 : stage.kind == StageKind::contract ? 1 : 2;
      next[id] = std::exchange(first[3 * draft.members[id].kernel + turn], id);
    }
    for (int kernel = draft.kernels.size - 1; kernel >= 0; --kernel) {
      List<int> members;
      for (int turn = 0; turn < 3; ++turn) {
        for (int id = first[3 * kernel + turn]; id >= 0; id = next[id]) members.push(id);
      }
      Layout(draft, kernel, members);
      draft.kernels[kernel].first_stage = order.size;
      draft.kernels[kernel].stage_count = members.size;
      for (const int id : members) order.push(id);
    }
  }

  /// Finds the start and strides of a result that is a view of an input. Returns false if it has none.
  constexpr bool locate() {
    List<int> root;
    root.push(copy_of(requests[0].node, 0));
    start(root);
    ResultPlan& result = requests[0].result;
    Stage stage{};
    Index index{};
    for (; stage.loops < result.rank; ++stage.loops) index.at[stage.loops] = position_of_loop(stage.loops);
    const int base = Indexer(draft, stage).follow(requests[0].node, index);
    Access access{};
    draft.address(access, index, draft.homes[base].strides, graph.nodes[base].rank, stage.loops);
    result.start = access.start;
    for (int axis = 0; axis < result.rank; ++axis) result.strides[axis] = access.strides[axis];
    return graph.nodes[base].kind == Kind::input;
  }

 private:
  constexpr int copy_of(int id, int output) {
    graph.current_op = "copy";
    return graph.with_operand(id).add(Kind::map, graph.type_of(id), 1 + output, static_cast<int>(Opcode::cast));
  }

  /// The node that is written to a result's memory. A reshape on top costs nothing, and anything else gets a copy.
  constexpr int written_node(const Request& request, const List<int>& taken) {
    int id = request.node;
    while (!request.strided && graph.nodes[id].kind == Kind::reshape) id = graph.operand(graph.nodes[id], 0);
    bool direct = graph.nodes[id].kind > Kind::table && !request.strided;
    for (const int other : taken) direct = direct && other != id;
    return direct ? id : copy_of(id, taken.size);
  }

  constexpr void start(const List<int>& outputs) {
    for (Node& node : graph.nodes) {
      for (int axis = 0; axis < node.rank; ++axis) node.extents[axis] = graph.sizes.resolve(node.extents[axis]);
    }
    draft.start(outputs);
    assign_buffers(draft, [&](int id, Ref* strides) {
      const Node& node = graph.nodes[id];
      const int output = draft.placement.uses[id].output;
      const bool given = output >= 0 ? requests[output].strided : node.kind == Kind::input && node.parameter_count > 0;
      for (int axis = 0; given && axis < node.rank; ++axis) {
        strides[axis] = output >= 0 ? requests[output].result.strides[axis] : graph.parameter(node, axis);
      }
      return given;
    });
  }
};

}  // namespace weft::detail
#endif  // WEFT_SCHEDULE_SCHEDULE_HPP


namespace weft::detail {

enum class Goal : std::uint8_t {
  evaluate,
  prepare,  // computes what depends only on bound inputs
  locate,   // finds the start and strides of a view in its tensor
  measure,  // finds only the extents
};

enum class Receives : std::uint8_t {
  resizing,  // a Tensor
  dense,     // a View: its extents are facts, after those of the inputs
  strided,   // a StridedView: so are its strides
};

struct TargetType {
  StaticType type;
  Receives how;
};

template <class Type, Receives How>
struct Target {
  static constexpr TargetType value{Type::static_type, How};
};
/// A Tensor of the result's own type.
struct OwnTarget {
  static constexpr TargetType value{{DType::boolean, -1, nullptr}, Receives::resizing};
};

/// What to compile. With `Goal::evaluate` there is a target for each result.
template <Goal Aim, class Source, class... Targets>
struct Job {
  static constexpr Goal goal = Aim;
  static constexpr TargetType targets[] = {Targets::value..., OwnTarget::value};
  static constexpr int target_count = sizeof...(Targets);

  static constexpr void trace_into(Module& unit, List<int>& results) {
    push_ids(results, trace(unit, Unknown<Source>{}));
  }
};

/// Fits a result to its destination, whose facts start at `fact`.
constexpr Request request_for(Lowering& lowering, TensorType value, const TargetType& target, int& fact) {
  Graph& graph = lowering.graph;
  Sizes& sizes = graph.sizes;
  Request request{value.node, target.how == Receives::strided, {value.rank, -1, {}, 0, {}}};
  for (int axis = 0; axis < value.rank; ++axis) request.result.extents[axis] = value.extents[axis];
  if (target.type.rank < 0) return request;
  const int first_check = sizes.checks.size;
  TensorType given{value.dtype, target.type.rank, {}, &sizes, -1};
  for (int axis = 0; axis < given.rank; ++axis) {
    const Dim& dim = target.type.dims[axis];
    Ref extent = dim.is_constant()                  ? dim.constant
                 : target.how == Receives::resizing ? value.extents[axis]
                                                    : sizes.fact(fact++, true, Sizes::typical_extent);
    const Ref named =
        sizes.bind(dim, dim.is_constant() ? extent : sizes.forget(extent), "destination and value differ in shape");
    given.extents[axis] = target.how == Receives::resizing && !dim.is_dyn() ? named : extent;
    if (value.rank > 0)
      require<"destination and value differ in shape">(given.dim(axis) ==
                                                       Size(&sizes, sizes.forget(value.extents[axis])));
  }
  lowering.label(first_check, "assign", given, value);
  for (int axis = 0; request.strided && axis < given.rank; ++axis)
    request.result.strides[axis] = sizes.fact(fact++, false, sizes.guess(given.size(axis + 1).ref));
  if (value.rank == given.rank) return request;
  request.node = graph.broadcast(value.node, given);
  for (; request.result.rank < given.rank; ++request.result.rank)
    request.result.extents[request.result.rank] = given.extents[request.result.rank];
  return request;
}

/// A Job as a value.
struct Task {
  void (*trace_into)(Module&, List<int>&);
  Goal goal;
  const TargetType* targets;
  int target_count;
  bool merges;       // whether some leaves are known to be equal; if not, that is guessed for another compilation
  const int* known;  // and then which
  bool folds;        // whether it has bound leaves and computes something; then this is `fold_bound`
  void (*fold)(Lowering&, List<TensorType>&, List<int>&, bool);
};

struct Compilation {
  struct Summary {
    int input_count, fact_count, folded_count;
    bool may_share, located;
  };
  static constexpr int phases = 3;

  Graph graph;
  Scheduler scheduler{graph};
  List<Leaf> leaves;
  List<int> stands_for;
  List<unsigned char> table;
  List<Summary> summary;

  /// All its state between two phases. As templates, these cost nothing to build unless a program is long.
  static constexpr auto lists(auto& self) {
    return std::tuple_cat(Graph::lists(self.graph), Scheduler::lists(self.scheduler),
                          std::tie(self.leaves, self.stands_for, self.table, self.summary));
  }

  constexpr void run(int phase, const Task& task) {
    if (phase == 0) lower(task);
    if (phase == 1 && task.goal == Goal::locate) summary[0].located = scheduler.locate();
    if (phase == 1 && task.goal <= Goal::prepare) scheduler.build_stages();
    if (phase == 2 && task.goal <= Goal::prepare) scheduler.build_kernels();
  }

  constexpr void lower(const Task& task) {
    Module unit;
    unit.inlines = true;
    List<int> results;
    task.trace_into(unit, results);
    for (int i = 0; i < unit.leaves.size; ++i) stands_for.push(task.merges ? task.known[i] : i);
    Lowering lowering(unit, graph);
    lowering.run(stands_for.items);
    // Merging leaves would change what is folded.
    const bool may_share =
        !task.merges && task.goal == Goal::evaluate && !task.folds && guess_sharing(lowering, stands_for.items);
    int facts = unit.fact_count;
    List<TensorType> values;
    for (const int id : results) values.push(lowering.values[id]);
    List<int> folded;
    const bool prepares = task.goal == Goal::prepare;
    if (task.folds) task.fold(lowering, values, folded, prepares);
    if (prepares) values.size = 0;
    for (int i = 0; prepares && i < folded.size; ++i) values.push(graph.type_of(folded[i]));
    for (int i = 0; i < values.size; ++i) {
      const TargetType& target = prepares ? OwnTarget::value : task.targets[smaller(i, task.target_count)];
      scheduler.requests.push(request_for(lowering, values[i], target, facts));
    }
    summary.push({unit.buffer_count + (prepares ? 0 : folded.size), facts, folded.size, may_share, false});
    for (const Leaf& leaf : unit.leaves) leaves.push(leaf);
    for (const unsigned char byte : unit.table) table.push(byte);
  }
};

}  // namespace weft::detail
#endif  // WEFT_RUNTIME_COMPILATION_HPP

#ifndef WEFT_SCHEDULE_RECORDS_HPP
#define WEFT_SCHEDULE_RECORDS_HPP
// Writes out a finished schedule, in the order in which it runs, with only the sizes that it uses.


namespace weft::detail {

class Records {
 public:
  List<SizeStep> sizes;
  List<Check> checks;
  List<Ref> numbers;
  List<Buffer> buffers;
  List<Access> accesses;
  List<Step> steps;
  List<Stage> stages;
  List<KernelPlan> kernels;
  List<ResultPlan> outputs;
  List<Limit> limits;  // under which it can run directly
  bool may_be_direct = false;
  Ref workspace_bytes = 0;
  Dim unbound_symbol = 0;  // one that is needed but that no input gives a value

  constexpr explicit Records(Scheduler& scheduler) : graph_(scheduler.graph) {
    const bool runs = scheduler.order.size > 0;
    for (const Request& request : scheduler.requests) {
      ResultPlan output = request.result;
      for (int axis = 0; axis < output.rank; ++axis) {
        output.extents[axis] = keep(graph_.sizes.resolve(output.extents[axis]));
        output.strides[axis] = runs ? 0 : keep(output.strides[axis]);
      }
      output.start = keep(output.start);
      outputs.push(output);
    }
    if (runs) keep_kernels(scheduler.draft, scheduler.order);
    graph_.sizes.check_identities();
    keep_checks();
  }

 private:
  constexpr void keep_kernels(Draft& draft, const List<int>& order) {
    plan_workspace(draft, order);
    workspace_bytes = keep(draft.workspace_bytes);
    const DirectLimits direct(draft);
    may_be_direct = direct.possible;
    for (int i = 0; may_be_direct && i < direct.limits.size; ++i) {
      limits.push({keep(direct.limits[i].value), keep(direct.limits[i].most)});
    }
    for (const Buffer& buffer : draft.buffers) {
      const bool outside = buffer.place <= Place::output;
      buffers.push({buffer.place, buffer.element_bytes, keep(buffer.where), outside ? keep(buffer.low) : 0,
                    outside ? keep(buffer.high) : 0});
    }
    for (const int id : order) keep_stage(draft, id);
    for (int id = draft.kernels.size - 1; id >= 0; --id) {
      KernelPlan kernel = draft.kernels[id];
      keep_all(kernel.extents, kernel.tile_axes);
      keep_all(kernel.blocks, kernel.tile_axes);
      kernel.form = keep(kernel.form);
      kernel.tile_bytes = keep(kernel.tile_bytes);
      kernels.push(kernel);
    }
  }

  constexpr void keep_stage(const Draft& draft, int id) {
    Stage stage = draft.stages[id];
    keep_all(stage.extents, stage.loops);
    for (int i = 0; i < stage.access_count; ++i) {
      Access& access = accesses[accesses.push(draft.accesses[stage.first_access + i])];
      access.start = keep(access.start);
      keep_all(access.strides, stage.loops);
    }
    for (int i = 0; i < stage.step_count; ++i) steps.push(draft.steps[stage.first_step + i]);
    stage.first_access = accesses.size - stage.access_count;
    stage.first_step = steps.size - stage.step_count;
    stage.first_number = numbers.size;
    const Node& root = graph_.nodes[draft.members[id].first_root];
    for (int i = -1; stage.kind == StageKind::opaque && i < root.operand_count; ++i) {
      const Node& node = i < 0 ? root : graph_.nodes[graph_.operand(root, i)];
      for (int axis = 0; axis < node.rank; ++axis) numbers.push(keep(node.extents[axis]));
    }
    for (int i = 0; stage.kind == StageKind::opaque && i < root.parameter_count; ++i)
      numbers.push(keep(graph_.parameter(root, i)));
    stage.number_count = numbers.size - stage.first_number;
    stages.push(stage);
  }

  constexpr void keep_checks() {
    const List<Ref>& shown = graph_.sizes.shown;
    for (int i = 0; i < graph_.sizes.checks.size; ++i) {
      Check check = graph_.sizes.checks[i];
      check.condition = keep(check.condition);
      if (i > 0 && check.shown >= 0 && check.shown == graph_.sizes.checks[i - 1].shown) {
        check.shown = checks[i - 1].shown;
      } else if (check.shown < 0) {
        check.op = "evaluation";
        check.shown = numbers.push(0);
      } else {
        int at = check.shown;
        check.shown = numbers.push(shown[at]);
        for (Ref shapes = shown[at++]; shapes > 0; --shapes) {
          for (Ref left = shown[at]; left >= 0; --left) numbers.push(keep(shown[at++]));
        }
      }
      checks.push(check);
    }
  }

  constexpr void keep_all(Ref* refs, int count) {
    for (int i = 0; i < count; ++i) refs[i] = keep(refs[i]);
  }

  /// Copies a size, after what it is computed from, into the program.
  constexpr Ref keep(Ref ref) {
    if (is_fixed(ref)) return ref;
    while (kept_.size <= entry_of(ref)) kept_.push(not_kept);
    if (kept_[entry_of(ref)] != not_kept) return kept_[entry_of(ref)];
    const Sizes::Entry entry = graph_.sizes.at(ref);
    Ref result = 1;
    if (entry.op == SizeOp::unbound) {
      unbound_symbol = graph_.sizes.dim(ref);
    } else if (entry.op == SizeOp::alias || (entry.op == SizeOp::literal && is_fixed(entry.a))) {
      result = keep(entry.a);
    } else if (entry.op < SizeOp::unbound) {
      result = ref_to(sizes.push({entry.op, entry.a, 0}));
    } else {
      const Ref a = keep(entry.a), b = keep(entry.b);
      result = ref_to(sizes.push({entry.op, a, b}));
    }
    return kept_[entry_of(ref)] = result;
  }

  static constexpr Ref not_kept = ref_to((1 << 24) - 1);
  Graph& graph_;
  List<Ref> kept_;
};

}  // namespace weft::detail
#endif  // WEFT_SCHEDULE_RECORDS_HPP


namespace weft::detail {

/// A schedule in arrays, which can outlive constant evaluation. `Scale` sets their sizes.
template <int Scale>
struct Tables {
  SizeStep sizes[64 * Scale];
  Check checks[12 * Scale];
  Ref numbers[64 * Scale];
  Buffer buffers[12 * Scale];
  Access accesses[24 * Scale];
  Step steps[64 * Scale];
  Stage stages[6 * Scale];
  KernelPlan kernels[3 * Scale];
  ResultPlan outputs[2 * Scale];
  Limit limits[16 * Scale];
  Leaf leaves[12 * Scale];
  int stands_for[12 * Scale];
  unsigned char table[64 * Scale];
  int size_count, check_count, number_count, buffer_count, access_count, step_count, stage_count, kernel_count,
      output_count, limit_count, leaf_count, table_bytes;
  int input_count, fact_count, folded_count;
  int scale_needed;
  Ref workspace_bytes;
  bool may_be_direct, may_share, located;
  Dim unbound_symbol;

  template <class T, std::size_t Capacity>
  constexpr int fill(T (&array)[Capacity], const List<T>& list) {
    constexpr int each = static_cast<int>(Capacity) / Scale;
    scale_needed = larger(scale_needed, (list.size + each - 1) / each);
    for (int i = 0; i < list.size && list.size <= each * Scale; ++i) array[i] = list[i];
    return list.size;
  }
};

template <int Scale>
constexpr Tables<Scale> tables_of(Compilation& done) {
  const Records records(done.scheduler);
  Tables<Scale> out{};
  out.size_count = out.fill(out.sizes, records.sizes);
  out.check_count = out.fill(out.checks, records.checks);
  out.number_count = out.fill(out.numbers, records.numbers);
  out.buffer_count = out.fill(out.buffers, records.buffers);
  out.access_count = out.fill(out.accesses, records.accesses);
  out.step_count = out.fill(out.steps, records.steps);
  out.stage_count = out.fill(out.stages, records.stages);
  out.kernel_count = out.fill(out.kernels, records.kernels);
  out.output_count = out.fill(out.outputs, records.outputs);
  out.limit_count = out.fill(out.limits, records.limits);
  out.leaf_count = out.fill(out.leaves, done.leaves);
  out.table_bytes = out.fill(out.table, done.table);
  out.fill(out.stands_for, done.stands_for);
  out.input_count = done.summary[0].input_count;
  out.fact_count = done.summary[0].fact_count;
  out.folded_count = done.summary[0].folded_count;
  out.may_share = done.summary[0].may_share;
  out.located = done.summary[0].located;
  out.workspace_bytes = records.workspace_bytes;
  out.may_be_direct = records.may_be_direct;
  out.unbound_symbol = records.unbound_symbol;
  return out;
}

template <class Work, bool Merged>
struct Program;

/// What has to be known of a Job before it is compiled.
struct Outline {
  bool is_long, has_bound;
};
template <class Work>
inline constexpr Outline outline = [] {
  Module unit;
  unit.inlines = true;
  List<int> results;
  Work::trace_into(unit, results);
  bool has_bound = false;
  for (const Leaf& leaf : unit.leaves) has_bound = has_bound || leaf.bound;
  return Outline{unit.records.size > 64, has_bound};
}();

template <class Work, bool Merged>
constexpr Task task_of() {
  constexpr bool folds = Work::goal <= Goal::prepare && outline<Work>.has_bound;
  Task task{Work::trace_into, Work::goal, Work::targets, Work::target_count, Merged, nullptr, folds, nullptr};
  // Named through Work, so that only programs which fold build any of it.
  if constexpr (folds) task.fold = fold_bound<std::conditional_t<folds, Packer, Work>, Lowering>;
  if constexpr (Merged) task.known = Program<Work, false>::tables.stands_for;
  return task;
}

template <class Work>
constexpr auto lists_of(std::conditional_t<true, Compilation, Work>& compilation) {
  return Compilation::lists(compilation);
}

/// The state of a compilation after one phase. Compilers limit the steps of each constant evaluation, so a long
/// program takes one for each phase.
template <class Work, bool Merged, int Phase>
struct Checkpoint {
  static constexpr void reach(Compilation& compilation) {
    if constexpr (Phase > 0) thaw(lists_of<Work>(compilation), Checkpoint<Work, Merged, Phase - 1>::state);
    compilation.run(Phase, task_of<Work, Merged>());
  }
  struct Sizes {
    static constexpr auto value = [] {
      Compilation compilation;
      reach(compilation);
      return sizes_of(lists_of<Work>(compilation));
    }();
  };
  static constexpr auto state = [] {
    Compilation compilation;
    reach(compilation);
    return freeze<Sizes>(lists_of<Work>(compilation));
  }();
};

template <class Work, bool Merged, int Scale>
inline constexpr Tables<Scale> tables_at = [] {
  Compilation compilation;
  if constexpr (outline<Work>.is_long) {
    thaw(lists_of<Work>(compilation), Checkpoint<Work, Merged, Compilation::phases - 1>::state);
  } else {
    for (int phase = 0; phase < Compilation::phases; ++phase) compilation.run(phase, task_of<Work, Merged>());
  }
  return tables_of<Scale>(compilation);
}();

/// A compiled Job; with `Merged`, for when the leaves that are guessed to be equal are.
template <class Work, bool Merged = false>
struct Program {
  static constexpr int first_scale = 2;
  static constexpr const auto& tables =
      tables_at<Work, Merged, larger(first_scale, tables_at<Work, Merged, first_scale>.scale_needed)>;
  static_assert(tables.unbound_symbol == 0, "a symbol is used, but no tensor in the expression gives it a value");
  static constexpr bool is_fixed = tables.size_count == 0;

  // Only these copies, which have no spare room, end up in the program.
  static constexpr auto sizes = trimmed<tables.size_count>(tables.sizes);
  static constexpr auto checks = trimmed<tables.check_count>(tables.checks);
  static constexpr auto numbers = trimmed<tables.number_count>(tables.numbers);
  static constexpr auto buffers = trimmed<tables.buffer_count>(tables.buffers);
  static constexpr auto accesses = trimmed<tables.access_count>(tables.accesses);
  static constexpr auto stages = trimmed<tables.stage_count>(tables.stages);
  static constexpr auto kernels = trimmed<tables.kernel_count>(tables.kernels);
  static constexpr auto outputs = trimmed<tables.output_count>(tables.outputs);
  static constexpr auto table = trimmed<tables.table_bytes>(tables.table);
  static constexpr Plan plan{sizes.items,        checks.items,        numbers.items,       buffers.items,
                             accesses.items,     stages.items,        kernels.items,       outputs.items,
                             table.items,        tables.size_count,   tables.check_count,  tables.buffer_count,
                             tables.stage_count, tables.kernel_count, tables.output_count, tables.workspace_bytes};
};

}  // namespace weft::detail
#endif  // WEFT_RUNTIME_PROGRAM_HPP


namespace weft::detail::inline WEFT_ISA {

/// Where one result goes.
struct Destination {
  std::byte* data;
  Storage* storage;  // of a Tensor, which takes the result's extents
  int first_stride;  // the fact at which its strides start, or -1 if it is row-major
};

/// Everything that a run takes from its caller. When it is all inlined, none of it exists in memory.
template <int Buffers, int Facts, int Results>
struct Inputs {
  std::byte* buffers[Buffers + 1];  // null for a C++ number: a pointer into this object would force it into memory
  index_t numbers[Buffers + 1];     // the value of a buffer that is a C++ number
  index_t facts[Facts + 1];
  Destination destinations[Results + 1];
  int buffer_count = 0, fact_count = 0, result_count = 0;

  template <class Leaf>
  WEFT_INLINE void read(const Leaf& leaf) {
    if constexpr (Tree<Leaf>) {
      for_each_leaf(leaf, [this](const auto& member) WEFT_INLINE_LAMBDA { this->read(member); });
    } else if constexpr (Stored<Leaf>) {
      numbers[buffer_count] = 0;
      buffers[buffer_count++] = bytes_at(leaf.data());
      read_shape(leaf, std::make_index_sequence<Leaf::rank>{});
    } else if constexpr (HasParts<Leaf>) {
      read_parts(leaf.parts, PositionsOf<decltype(leaf.parts)>{});
    } else if constexpr (requires { leaf.left; }) {
      read(leaf.left);
      read(leaf.right);
    } else if constexpr (std::floating_point<Leaf>) {
      read(Held<Leaf>{leaf});
    } else if constexpr (ExtentLike<Leaf> && !IsStatic<Leaf>) {
      facts[fact_count++] = static_cast<index_t>(leaf);
    }
  }
  template <class Kept>
  WEFT_INLINE void read(const Bound<Kept>& bound) {
    read(*bound.kept);
  }
  template <class T>
  WEFT_INLINE void read(const Held<T>& number) {
    numbers[buffer_count] = 0;
    __builtin_memcpy(&numbers[buffer_count], &number.value, sizeof(T));
    buffers[buffer_count++] = nullptr;
  }

  template <bool Fresh, class T, Dim... D>
  WEFT_INLINE void write_to(Tensor<T, D...>& tensor) {
    Storage& storage = TensorAccess::writable<Fresh>(tensor);
    destinations[result_count++] = {storage.memory.get(), &storage, -1};
  }
  template <bool Fresh, Stored Leaf>
  WEFT_INLINE void write_to(const Leaf& view) {
    read_shape(view, std::make_index_sequence<Leaf::rank>{});
    destinations[result_count++] = {bytes_at(view.data()), nullptr, Leaf::strided ? fact_count - Leaf::rank : -1};
  }

  /// Where input `id` is, for a run that reads it from memory.
  std::byte* address(index_t id) { return buffers[id] != nullptr ? buffers[id] : bytes_at(&numbers[id]); }

  /// Whether the leaves that a program guessed to be equal are.
  template <class Guessed, int... Id>
  WEFT_INLINE bool match(std::integer_sequence<int, Id...>) const {
    return (matches < Guessed::tables.leaves[Id].buffer, Guessed::tables.leaves[Guessed::tables.stands_for[Id]].buffer,
            Guessed::tables.leaves[Id].value_bytes !=
                    0 > (Guessed::tables.leaves[Id].first_fact,
                         Guessed::tables.leaves[Guessed::tables.stands_for[Id]].first_fact,
                         Guessed::tables.leaves[Id].fact_count) &&
                ...);
  }

 private:
  WEFT_INLINE static std::byte* bytes_at(const void* data) { return static_cast<std::byte*>(const_cast<void*>(data)); }

  template <class Parts, std::size_t... Position>
  WEFT_INLINE void read_parts([[maybe_unused]] const Parts& parts, std::index_sequence<Position...>) {
    (read(boost::hana::at_c<Position>(parts)), ...);
  }
  template <class Leaf, std::size_t... Axis>
  WEFT_INLINE void read_shape(const Leaf& leaf, std::index_sequence<Axis...>) {
    [[maybe_unused]] const auto shape = leaf.shape();
    ((facts[fact_count] = shape[Axis], fact_count += dim_at<Leaf, Axis>.is_constant() ? 0 : 1), ...);
    if constexpr (Leaf::strided) ((facts[fact_count++] = leaf.stride(Axis)), ...);
  }
  template <int Own, int Other, bool ByValue>
  WEFT_INLINE bool matches(int own_facts, int other_facts, int count) const {
    bool same = true;
    if constexpr (Own != Other) same = ByValue ? numbers[Own] == numbers[Other] : buffers[Own] == buffers[Other];
    for (int i = 0; i < count; ++i) same = same && facts[own_facts + i] == facts[other_facts + i];
    return same;
  }
};

template <class Compiled>
using InputsOf = Inputs<Compiled::tables.input_count, Compiled::tables.fact_count, Compiled::tables.output_count>;

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_RUNTIME_INPUTS_HPP

#ifndef WEFT_RUNTIME_OVERLAP_HPP
#define WEFT_RUNTIME_OVERLAP_HPP
// Decides whether a program can write its results in place, when they share memory with what it reads.

#include <cstdint>

#ifndef WEFT_CPU_KERNEL_HPP
#define WEFT_CPU_KERNEL_HPP
// Runs one kernel: its hoisted stages, then the others tile by tile. Threads share out the tiles or, if there are
// only a few, the work inside each stage. This code is compiled once, whatever the programs.


namespace weft::detail::inline WEFT_ISA {

/// The compiled forms of a stage.
struct StageRoutines {
  const void* forms[2];
};

/// A plan, with this run's sizes and memory.
struct Run {
  const Plan& plan;
  const StageRoutines* routines;
  const index_t* sizes;
  std::byte* const* buffers;
  int most_threads = threads_for(1e18);  // read once, since working memory is measured for it

  index_t operator()(Ref ref) const { return value_of(ref, sizes); }
};

class KernelRun {
 public:
  WEFT_NOINLINE KernelRun(const Run& run, const KernelPlan& kernel)
      : run_(run), kernel_(kernel), stages_(run.plan.stages + kernel.first_stage) {
    double work = 0;
    for (int id = 0; id < kernel.stage_count; ++id) {
      const Stage& stage = stages_[id];
      most_accesses_ = larger(most_accesses_, stage.access_count);
      all_accesses_ += stage.access_count;
      int reductions = 0;
      for (int i = 0; i < stage.access_count; ++i)
        reductions += run.plan.accesses[stage.first_access + i].action == Action::reduce ? 1 : 0;
      most_reductions_ = larger(most_reductions_, reductions);
      index_t extents[max_loops];
      for (int loop = 0; loop < stage.loops; ++loop) extents[loop] = run(stage.extents[loop]);
      work += work_in(stage, extents);
      if (stage.kind != StageKind::contract) continue;
      const auto* routine = static_cast<const ProductRoutine*>(run.routines[kernel.first_stage + id].forms[0]);
      product_bytes_ = routine->workspace_bytes(INT32_MAX, extents[stage.parallel - 1], extents[stage.parallel]);
    }
    threads_ = smaller(threads_for(work), run.most_threads);
    large_ = work >= 2 * work_per_thread;
    for (int axis = 0; axis < kernel_.tile_axes; ++axis) {
      extents_[axis] = run_(kernel_.extents[axis]);
      blocks_[axis] = run_(kernel_.blocks[axis]);
      tiles_ *= pieces_[axis] = extents_[axis] == 0 ? 0 : pieces_of(extents_[axis], blocks_[axis]);
    }
    inside_ = large_ && tiles_ < fewest_shared;
  }

  index_t bytes_needed() {
    Carver carver;
    carve(carver);
    return carver.used;
  }

  WEFT_NOINLINE void run(std::byte* memory) {
    if (stages_[0].kind == StageKind::opaque) return run_opaque(memory);
    Carver carver{memory};
    carve(carver);
    fill_nests();
    for (int id = 0; id < kernel_.stage_count; ++id) {
      if (stages_[id].hoisted) run_stage(id, nullptr, workers_[0], true, true);
    }
    if (tiles_ == 0) return;
    share_out(inside_ ? 1 : threads_, tiles_,
              [&](int worker, index_t first, index_t last) { run_tiles(workers_[worker], first, last, inside_); });
  }

 private:
  // With fewer pieces than this, threads would be idle, so the pieces are cut further.
  static constexpr index_t fewest_shared = 8, most_parts = 32;

  static double work_in(const Stage& stage, const index_t* extents) {
    double work = stage.kind == StageKind::contract ? 1 : stage.work;
    for (int loop = 0; loop < stage.loops; ++loop) work *= static_cast<double>(extents[loop]);
    return work * size_of(stage.dtype) / simd::native_bytes;
  }

  void carve(Carver& carver) {
    nests_ = carver.take<Nest>(kernel_.stage_count);
    operands_ = carver.take<Operand>(all_accesses_);
    workers_ = carver.take<Worker>(threads_);
    parts_ = carver.take<std::byte>(large_ ? most_parts * totals_bytes(most_reductions_) : 0);
    for (int i = 0; i < threads_; ++i) {
      Worker measured;
      Worker& worker = workers_ == nullptr ? measured : workers_[i];
      worker.origins = carver.take<Origin>(2 * index_t{most_accesses_});
      worker.staged = workers_ == nullptr ? nullptr : worker.origins + most_accesses_;
      worker.cursors = carver.take<Cursor>(most_accesses_);
      worker.plain_cursors = carver.take<Cursor>(all_accesses_);
      worker.cuts = carver.take<Cut>(kernel_.stage_count);
      worker.tile = carver.take<std::byte>(i < (inside_ ? 1 : tiles_) ? run_(kernel_.tile_bytes) : 0);
      worker.staging = carver.take<std::byte>(staging_bytes(most_accesses_));
      worker.totals = carver.take<std::byte>(totals_bytes(most_reductions_));
      worker.product = carver.take<std::byte>(product_bytes_);
      worker.packed_from = nullptr;
      worker.packed_columns = 0;
    }
  }

  void fill_nests() {
    const index_t form = run_(kernel_.form);
    Operand* operand = operands_;
    for (int id = 0; id < kernel_.stage_count; ++id) {
      const Stage& stage = stages_[id];
      Nest& nest = nests_[id];
      nest.stage = &stage;
      nest.routine = run_.routines[kernel_.first_stage + id].forms[form];
      nest.lane = stage.lane[form];
      nest.operands = operand;
      for (int loop = 0; loop < stage.loops; ++loop) nest.extents[loop] = run_(stage.extents[loop]);
      for (int i = 0; i < stage.access_count; ++i, ++operand) {
        const Access& access = run_.plan.accesses[stage.first_access + i];
        operand->action = access.action;
        operand->in_lanes = (access.in_lanes >> form & 1) != 0;
        operand->in_tile = access.buffer >= 0 && run_.plan.buffers[access.buffer].place == Place::tile;
        operand->element_bytes = access.element_bytes;
        operand->data = access.buffer >= 0 ? run_.buffers[access.buffer] : nullptr;
        operand->place = operand->in_tile ? run_(run_.plan.buffers[access.buffer].where) : 0;
        operand->start = run_(access.start);
        for (int loop = 0; loop < stage.loops; ++loop) operand->strides[loop] = run_(access.strides[loop]);
        operand->strides[stage.loops] = 0;
      }
    }
  }

  void run_opaque(std::byte* memory) const {
    const Stage& stage = stages_[0];
    Carver carver{memory};  // the room of a worker's staging buffer is enough
    void** buffers = carver.take<void*>(stage.access_count);
    index_t* numbers = carver.take<index_t>(stage.number_count);
    for (int i = 0; i < stage.access_count; ++i) {
      const Access& access = run_.plan.accesses[stage.first_access + i];
      std::byte* data = run_.buffers[access.buffer];
      buffers[i] = data == nullptr ? nullptr : data + run_(access.start) * access.element_bytes;
    }
    for (int i = 0; i < stage.number_count; ++i) numbers[i] = run_(run_.plan.numbers[stage.first_number + i]);
    stage.kernel->run(buffers, numbers);
  }

  WEFT_NOINLINE void run_tiles(Worker& worker, index_t first, index_t last, bool inside) const {
    // A product's tiles go down the columns, so that a packed block of B is used for all rows before the next.
    const int axes = kernel_.tile_axes;
    int order[max_rank], columns = -1;
    for (int id = 0; id < kernel_.stage_count; ++id) {
      const Stage& stage = stages_[id];
      for (int axis = 0; axis < axes && stage.kind == StageKind::contract && !stage.hoisted; ++axis) {
        if (stage.tile_loop[axis] == stage.parallel - 1) columns = axis;
      }
    }
    for (int axis = axes - 1, next = 0; axis >= 0; --axis) order[axis == columns ? axes - 1 : next++] = axis;

    index_t at[max_rank];
    for (index_t i = 0, number = first; i < axes; number /= pieces_[order[i++]])
      at[order[i]] = number % pieces_[order[i]] * blocks_[order[i]];
    for (index_t tile = first; tile < last; ++tile) {
      bool resized = tile == first;
      for (int axis = 0; axis < axes; ++axis) {
        const index_t size = smaller(blocks_[axis], extents_[axis] - at[axis]);
        resized = resized || worker.tile_size[axis] != size;
        worker.tile_size[axis] = size;
      }
      bool plain = axes > 0;
      for (int id = 0; id < kernel_.stage_count; ++id) {
        if (stages_[id].hoisted) continue;
        run_stage(id, at, worker, resized, inside);
        plain = plain && stages_[id].kind == StageKind::loops && worker.cuts[id].plain;
      }
      for (const int axis = plain ? order[0] : 0;
           plain && tile + 1 < last && at[axis] + 2 * blocks_[axis] <= extents_[axis]; ++tile) {
        at[axis] += blocks_[axis];
        repeat_plain(worker, axis);
      }
      for (int i = 0; i < axes && (at[order[i]] += blocks_[order[i]]) >= extents_[order[i]]; ++i) at[order[i]] = 0;
    }
  }

  static void run_plain(const Nest& nest, const Cut& cut, const Cursor* cursors) {
    static_cast<const Routine*>(nest.routine)
        ->run({cut.extents[cut.outer], cut.extents[cut.rows], cut.extents[cut.lane], false, 0}, cursors);
  }

  /// Runs the same calls as for the last tile, one tile further along `axis`.
  void repeat_plain(Worker& worker, int axis) const {
    for (int id = 0; id < kernel_.stage_count; ++id) {
      if (stages_[id].hoisted) continue;
      const Nest& nest = nests_[id];
      Cursor* const cursors = worker.plain_cursors + (nest.operands - operands_);
      const int loop = nest.stage->tile_loop[axis];
      Cursor* cursor = cursors;
      for (const Operand& operand : nest)
        (cursor++)->start += operand.in_tile ? 0 : blocks_[axis] * operand.strides[loop];
      run_plain(nest, worker.cuts[id], cursors);
    }
  }

  /// Runs a stage on the tile at `at`, or whole. With `inside`, it may use the other workers.
  WEFT_NOINLINE void run_stage(int id, const index_t* at, Worker& worker, bool resized, bool inside) const {
    const Nest& nest = nests_[id];
    const Stage& stage = *nest.stage;
    const int axes = at == nullptr ? 0 : kernel_.tile_axes;
    for (int i = 0; i < stage.access_count; ++i) {
      const Operand& operand = nest.operands[i];
      Origin origin{operand.in_tile ? worker.tile + operand.place : operand.data, operand.start};
      for (int axis = 0; axis < axes && !operand.in_tile; ++axis)
        origin.start += at[axis] * operand.strides[stage.tile_loop[axis]];
      worker.origins[i] = origin;
    }
    Cut& cut = worker.cuts[id];
    int threads = 1;
    bool divides = false;
    if (resized || inside || stage.kind == StageKind::contract) {
      index_t extents[max_loops];
      for (int loop = 0; loop < stage.loops; ++loop) extents[loop] = nest.extents[loop];
      for (int axis = 0; axis < axes; ++axis) extents[stage.tile_loop[axis]] = worker.tile_size[axis];
      const double work = inside && large_ ? work_in(stage, extents) : 0;
      divides = work >= 2 * work_per_thread;
      if (divides) threads = smaller(threads_, threads_for(work));
      if (stage.kind == StageKind::contract)
        return run_product(ProductWalk(nest, extents, worker.origins), worker, divides, threads);
      if (resized) cut.plan(nest, extents);
    }
    if (cut.plain) {
      Cursor* cursors = worker.plain_cursors + (nest.operands - operands_);
      for (int i = 0; i < stage.access_count; ++i) {
        const index_t* strides = nest.operands[i].strides;
        cursors[i] = {worker.origins[i].data, worker.origins[i].start, strides[cut.outer], strides[cut.rows],
                      strides[cut.lane]};
      }
      return run_plain(nest, cut, cursors);
    }
    if (divides) return share_stage(nest, cut, worker.origins, threads);
    Walk(nest, cut, worker.origins, worker).run(0, cut.tasks);
  }

  WEFT_NOINLINE void share_stage(const Nest& nest, const Cut& cut, const Origin* origins, int threads) const {
    // A long reduction into few results is cut into parts, whose totals are then merged in order.
    const index_t parts = cut.tasks < fewest_shared
                              ? larger(smaller(cut.steps, most_parts / larger(cut.tasks, index_t{1})), index_t{1})
                              : 1;
    const auto totals = [&](index_t piece) { return parts_ + piece * totals_bytes(most_reductions_); };
    share_out(threads, cut.tasks * parts, [&](int worker, index_t first, index_t last) {
      Walk walk(nest, cut, origins, workers_[worker]);
      if (parts == 1) return walk.run(first, last);
      for (index_t piece = first; piece < last; ++piece) {
        walk.accumulate(piece / parts, cut.steps * (piece % parts) / parts, cut.steps * (piece % parts + 1) / parts,
                        totals(piece));
      }
    });
    Walk walk(nest, cut, origins, workers_[0]);
    for (index_t task = 0; parts > 1 && task < cut.tasks; ++task) {
      for (index_t part = 1; part < parts; ++part) walk.merge(totals(task * parts), totals(task * parts + part));
      walk.finish(task, totals(task * parts));
    }
  }

  WEFT_NOINLINE void run_product(const ProductWalk& walk, Worker& own, bool divides, int threads) const {
    const index_t rows = walk.rows(), columns = walk.columns(), batches = walk.batches();
    if (rows == 0 || columns == 0) return;
    const bool tall = rows >= columns;
    const index_t extent = tall ? rows : columns, granule = tall ? 24 : 64;
    const index_t piece =
        divides && batches < fewest_shared ? pieces_of(pieces_of(extent, fewest_shared), granule) * granule : extent;
    const index_t pieces = pieces_of(extent, piece);
    share_out(threads, batches * pieces, [&](int worker, index_t first, index_t last) {
      for (index_t task = first; task < last; ++task) {
        const index_t start = task % pieces * piece, size = smaller(piece, extent - start);
        walk.run(task / pieces, tall ? start : 0, tall ? size : rows, tall ? 0 : start, tall ? columns : size,
                 threads > 1 ? workers_[worker] : own);
      }
    });
  }

  const Run& run_;
  const KernelPlan& kernel_;
  const Stage* stages_;
  int threads_ = 1, most_accesses_ = 0, all_accesses_ = 0, most_reductions_ = 0;
  bool large_ = false;
  bool inside_ = false;  // threads share the work inside each stage, not the tiles
  index_t tiles_ = 1;
  index_t product_bytes_ = 0;
  index_t extents_[max_rank], blocks_[max_rank], pieces_[max_rank];
  Nest* nests_ = nullptr;
  Operand* operands_ = nullptr;
  Worker* workers_ = nullptr;
  std::byte* parts_ = nullptr;
};

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_CPU_KERNEL_HPP


namespace weft::detail::inline WEFT_ISA {

/// Some consecutive bytes.
struct Span {
  std::uintptr_t low, size;

  WEFT_INLINE Span(const std::byte* data, index_t first, index_t end, int element_bytes)
      : low(reinterpret_cast<std::uintptr_t>(data) +
            static_cast<std::uintptr_t>(first) * static_cast<unsigned>(element_bytes)),
        size(static_cast<std::uintptr_t>(end - first) * static_cast<unsigned>(element_bytes)) {}
  /// One comparison, since a difference below zero wraps. Empty spans may be said to meet.
  WEFT_INLINE bool meets(const Span& other) const { return low - other.low + (size - 1) < other.size + (size - 1); }
};

class Overlap {
 public:
  explicit Overlap(const Run& run) : run_(run), plan_(run.plan) {}

  /// Whether some element could be overwritten before it is read.
  WEFT_NOINLINE bool is_harmful() const {
    for (int output = 0; output < plan_.output_count; ++output) {
      const int written = plan_.outputs[output].buffer;
      for (int read = 0; read < plan_.buffer_count; ++read) {
        if (plan_.buffers[read].place == Place::input && whole(read).meets(whole(written)) && clashes(read, written))
          return true;
      }
    }
    return false;
  }

 private:
  Span whole(int id) const {
    const Buffer& buffer = plan_.buffers[id];
    return {run_.buffers[id], run_(buffer.low), run_(buffer.high), buffer.element_bytes};
  }

  Span touched(const Stage& stage, const Access& access) const {
    if (stage.kind == StageKind::opaque || access.action == Action::gather) return whole(access.buffer);
    index_t low = run_(access.start), high = low + 1;
    for (int loop = 0; loop < stage.loops; ++loop) {
      const index_t reach = run_(access.strides[loop]) * larger<index_t>(run_(stage.extents[loop]) - 1, 0);
      (reach < 0 ? low : high) += reach;
    }
    return {run_.buffers[access.buffer], low, high, access.element_bytes};
  }

  /// A stage loads before it stores, so it may store each element over the one it has just loaded.
  bool in_step(const Stage& stage, const Access& read, const Access& write) const {
    bool same = stage.kind == StageKind::loops && read.action == Action::load && write.action == Action::store &&
                read.element_bytes == write.element_bytes && touched(stage, read).low == touched(stage, write).low;
    for (int loop = 0; loop < stage.loops; ++loop) {
      const index_t stride = run_(write.strides[loop]);
      same = same && (run_(stage.extents[loop]) == 1 || (stride != 0 && stride == run_(read.strides[loop])));
    }
    return same;
  }

  template <class Test>
  bool any_access(int first_kernel, int buffer, Test test) const {
    for (int kernel = first_kernel; kernel < plan_.kernel_count; ++kernel) {
      const Stage* stages = plan_.stages + plan_.kernels[kernel].first_stage;
      for (const Stage* stage = stages; stage != stages + plan_.kernels[kernel].stage_count; ++stage) {
        for (int i = stage->first_access; i < stage->first_access + stage->access_count; ++i) {
          if (plan_.accesses[i].buffer == buffer && plan_.accesses[i].action != Action::prefetch &&
              test(kernel, *stage, plan_.accesses[i]))
            return true;
        }
      }
    }
    return false;
  }

  WEFT_NOINLINE bool clashes(int input, int output) const {
    return any_access(0, output, [&](int kernel, const Stage& writer, const Access& write) {
      return writes(write.action) && any_access(kernel, input, [&](int, const Stage& reader, const Access& read) {
               return touched(reader, read).meets(touched(writer, write)) &&
                      !(&reader == &writer && in_step(reader, read, write));
             });
    });
  }

  const Run& run_;
  const Plan& plan_;
};

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_RUNTIME_OVERLAP_HPP

#ifndef WEFT_RUNTIME_SIZES_HPP
#define WEFT_RUNTIME_SIZES_HPP
// Runs a size program and its checks: from tables, or as straight-line code.

#include <utility>


namespace weft::detail::inline WEFT_ISA {

[[noreturn]] WEFT_COLD inline void fail_check(const Plan& plan, const Check& check, const index_t* sizes) {
  Message message;
  write_failure(message, check, plan.numbers + check.shown, [&](Ref ref) { message << value_of(ref, sizes); });
  if (check.fault == Fault::value) fail<ValueError>(message.chars);
  if (check.fault == Fault::index) fail<IndexError>(message.chars);
  fail<ShapeError>(message.chars);
}

/// Fills `sizes` from the facts, and throws the error of the first check that fails.
WEFT_NOINLINE inline void compute_sizes(const Plan& plan, const index_t* facts, index_t* sizes) {
  bool overflow = false;
  for (int i = 0; i < plan.size_count; ++i) {
    const SizeStep& step = plan.sizes[i];
    if (step.op <= SizeOp::literal) {
      sizes[i] = step.op == SizeOp::fact ? facts[step.a] : step.a;
    } else {
      sizes[i] = compute_size(step.op, value_of(step.a, sizes), value_of(step.b, sizes), overflow);
    }
  }
  for (int i = 0; i < plan.check_count; ++i) {
    if (value_of(plan.checks[i].condition, sizes) == 0) fail_check(plan, plan.checks[i], sizes);
  }
  if (overflow) fail<ValueError>("the number of elements overflows");
}

template <int Count>
using Upto = std::make_integer_sequence<int, Count>;

/// A program's sizes, which once inlined are plain variables that the compiler can fold or drop.
template <class Compiled>
class InlineSizes {
  static constexpr const auto& tables = Compiled::tables;

 public:
  /// Returns false if `compute_sizes` would throw.
  WEFT_INLINE bool compute(const index_t* facts) {
    return run(facts, Upto<tables.size_count>{}, Upto<tables.check_count>{});
  }

  template <Ref Value>
  WEFT_INLINE index_t get() const {
    if constexpr (is_fixed(Value)) {
      return Value;
    } else {
      return values_[entry_of(Value)];
    }
  }

 private:
  template <int Id>
  WEFT_INLINE bool run_step([[maybe_unused]] const index_t* facts) {
    constexpr SizeStep step = tables.sizes[Id];
    bool overflow = false;
    if constexpr (step.op == SizeOp::fact) {
      values_[Id] = facts[step.a];
    } else if constexpr (step.op == SizeOp::literal) {
      values_[Id] = step.a;
    } else {
      values_[Id] = compute_size(step.op, get<step.a>(), get<step.b>(), overflow);
    }
    return !overflow;
  }
  template <int... Id, int... Checked>
  WEFT_INLINE bool run([[maybe_unused]] const index_t* facts, std::integer_sequence<int, Id...>,
                       std::integer_sequence<int, Checked...>) {
    return (run_step<Id>(facts) && ...) && ((get<tables.checks[Checked].condition>() != 0) && ...);
  }

  index_t values_[tables.size_count + 1];
};

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_RUNTIME_SIZES_HPP


namespace weft::detail::inline WEFT_ISA {

/// The one access to an input, if it is a load in the stage that stores `output`, and that store; else -1 twice.
struct InPlace {
  int stage, read, write;
};
constexpr InPlace in_place_pair(const Plan& plan, int input, int output) {
  InPlace pair{-1, -1, -1};
  int touches = 0, reader = -1;
  for (int id = 0; id < plan.stage_count; ++id) {
    for (int i = plan.stages[id].first_access; i < plan.stages[id].first_access + plan.stages[id].access_count; ++i) {
      const Access& access = plan.accesses[i];
      if (access.action == Action::prefetch) continue;
      if (access.buffer == input && access.action == Action::load) pair.read = i, reader = id;
      if (access.buffer == output && access.action == Action::store) pair.write = i, pair.stage = id;
      touches += access.buffer == input || (access.buffer == output && writes(access.action)) ? 1 : 0;
    }
  }
  const bool fits = touches == 2 && reader >= 0 && reader == pair.stage &&
                    plan.stages[reader].kind == StageKind::loops &&
                    plan.buffers[input].element_bytes == plan.buffers[output].element_bytes;
  return fits ? pair : InPlace{-1, -1, -1};
}

/// Whether a direct run has read all of an input before it writes any of an output. `lanes` gives each stage's vector
/// length: a stage of one vector, like a reduction to one value, writes only after its last load.
constexpr bool read_in_time(const Plan& plan, const int* lanes, int input, int output) {
  bool written = false;
  for (int id = 0; id < plan.stage_count; ++id) {
    const Stage& stage = plan.stages[id];
    const bool one_vector = stage.loops == 1 && is_fixed(stage.extents[0]) && stage.extents[0] <= lanes[id];
    bool reads = false, writes_early = written;
    for (int i = stage.first_access; i < stage.first_access + stage.access_count; ++i) {
      const Access& access = plan.accesses[i];
      reads = reads || (access.buffer == input && access.action != Action::prefetch);
      if (access.buffer != output || !writes(access.action)) continue;
      written = true;
      writes_early = writes_early || !(one_vector || (access.action == Action::reduce && stage.parallel == 0));
    }
    if (reads && writes_early) return false;
  }
  return true;
}

template <class Compiled>
class Direct {
  static constexpr const auto& tables = Compiled::tables;

 public:
  WEFT_INLINE explicit Direct(InputsOf<Compiled>& inputs) : inputs_(inputs) {}

  /// Returns false, having changed nothing, if the program must run the general way. A `Fresh` Tensor is unallocated.
  template <bool Fresh>
  WEFT_INLINE bool run() {
    if (!sizes_.compute(inputs_.facts) || !limited(Upto<tables.limit_count>{})) [[unlikely]] {
      return false;
    }
    if (!prepare<Fresh>(Upto<tables.output_count>{})) [[unlikely]]
      return false;
    alignas(alignment) std::byte stack[stack_bytes];
    index_t numbers[tables.input_count + 1];
    copy_numbers(numbers, Upto<tables.input_count>{});
    run_stages({stack, numbers}, Upto<tables.stage_count>{});
    return true;
  }

 private:
  struct Locals {
    std::byte* stack;
    index_t* numbers;
  };
  template <int... Id>
  WEFT_INLINE void copy_numbers([[maybe_unused]] index_t* to, std::integer_sequence<int, Id...>) const {
    ((to[Id] = inputs_.numbers[Id]), ...);
  }

  static constexpr std::size_t stack_bytes = [] {
    index_t tile = 0;
    for (int i = 0; i < tables.kernel_count; ++i)
      tile = is_fixed(tables.kernels[i].tile_bytes) ? larger(tile, tables.kernels[i].tile_bytes) : direct_bytes;
    return static_cast<std::size_t>(is_fixed(tables.workspace_bytes)
                                        ? larger<index_t>(smaller(tile + tables.workspace_bytes, direct_bytes), 1)
                                        : direct_bytes);
  }();

  template <Ref Value>
  WEFT_INLINE index_t size() const {
    return sizes_.template get<Value>();
  }

  template <int... Id>
  WEFT_INLINE bool limited(std::integer_sequence<int, Id...>) const {
    return ((static_cast<std::uint64_t>(size<tables.limits[Id].value>()) <=
             static_cast<std::uint64_t>(size<tables.limits[Id].most>())) &&
            ...);
  }

  template <int Id>
  WEFT_INLINE std::byte* data([[maybe_unused]] Locals locals) const {
    if constexpr (Id < 0) {
      return nullptr;
    } else if constexpr (constexpr Buffer buffer = tables.buffers[Id]; buffer.place == Place::input) {
      return is_number(buffer.where) ? reinterpret_cast<std::byte*>(locals.numbers + buffer.where)
                                     : inputs_.buffers[buffer.where];
    } else if constexpr (buffer.place == Place::output) {
      return inputs_.destinations[buffer.where].data;
    } else if constexpr (buffer.place == Place::table) {
      return reinterpret_cast<std::byte*>(const_cast<unsigned char*>(Compiled::table.items)) + buffer.where;
    } else {
      return locals.stack + size<buffer.where>() + (buffer.place == Place::tile ? size<tables.workspace_bytes>() : 0);
    }
  }

  template <int Id>
  WEFT_INLINE Span span() const {
    return {data<Id>({}), size<tables.buffers[Id].low>(), size<tables.buffers[Id].high>(),
            tables.buffers[Id].element_bytes};
  }

  template <int Id>
  static constexpr int lanes_in() {
    if constexpr (tables.stages[Id].kind == StageKind::loops) {
      return CompiledStage<Compiled, Id, direct_form>::lanes;
    } else {
      return 0;
    }
  }
  template <int... Id>
  static constexpr bool is_read_in_time(int input, int output, std::integer_sequence<int, Id...>) {
    const int lanes[] = {lanes_in<Id>()...};
    return read_in_time(Compiled::plan, lanes, input, output);
  }
  static consteval bool is_number(Ref input) {
    for (int i = 0; i < tables.leaf_count; ++i) {
      if (tables.leaves[i].buffer == input) return tables.leaves[i].value_bytes != 0;
    }
    return false;
  }

  template <int Input, int Output, int... Loop>
  WEFT_INLINE bool harmless(std::integer_sequence<int, Loop...>) const {
    if constexpr (tables.buffers[Input].place != Place::input || is_number(tables.buffers[Input].where) ||
                  is_read_in_time(Input, Output, Upto<tables.stage_count>{})) {
      return true;
    } else {
      if (__builtin_expect_with_probability(!span<Input>().meets(span<Output>()), 1, 0.999)) return true;
      if constexpr (constexpr InPlace pair = in_place_pair(Compiled::plan, Input, Output); pair.stage >= 0) {
        constexpr Access read = tables.accesses[pair.read], write = tables.accesses[pair.write];
        return data<Input>({}) == data<Output>({}) && size<read.start>() == size<write.start>() &&
               ((Loop >= tables.stages[pair.stage].loops ||
                 (size<read.strides[Loop]>() == size<write.strides[Loop]>() && size<write.strides[Loop]>() != 0)) &&
                ...);
      }
      return false;
    }
  }

  template <bool Fresh, int Id, int... Axis, int... Input>
  WEFT_INLINE bool prepare_one(std::integer_sequence<int, Axis...>, std::integer_sequence<int, Input...>) {
    constexpr ResultPlan output = tables.outputs[Id];
    Destination& destination = inputs_.destinations[Id];
    Storage* storage = destination.storage;
    if constexpr (Fresh) {
      const index_t extents[] = {size<output.extents[Axis]>()..., 0};
      storage->resize(extents, output.rank, tables.buffers[output.buffer].element_bytes);
      destination.data = storage->memory.get();
      return true;
    } else {
      const bool fits = storage == nullptr || (destination.data != nullptr &&
                                               ((storage->extents[Axis] == size<output.extents[Axis]>()) && ...));
      return fits && (harmless<Input, output.buffer>(Upto<3>{}) && ...);
    }
  }
  template <bool Fresh, int... Id>
  WEFT_INLINE bool prepare(std::integer_sequence<int, Id...>) {
    return (prepare_one<Fresh, Id>(Upto<tables.outputs[Id].rank>{}, Upto<tables.buffer_count>{}) && ...);
  }

  /// `max_loops` stands for a loop that is not there.
  template <int Id, int Loop>
  WEFT_INLINE index_t extent() const {
    return size<(Loop < max_loops ? tables.stages[Id].extents[Loop % max_loops] : 1)>();
  }
  template <int Id, int Outer, int Row, int Lane>
  WEFT_INLINE Cursor cursor(Locals locals) const {
    constexpr Access access = tables.accesses[Id];
    return {data<access.buffer>(locals), size<access.start>(),
            size<(Outer < max_loops ? access.strides[Outer % max_loops] : 0)>(),
            size<(Row < max_loops ? access.strides[Row % max_loops] : 0)>(), size<access.strides[Lane]>()};
  }

  template <int Id, int... At>
  WEFT_INLINE void run_stage(Locals locals, std::integer_sequence<int, At...>) const {
    constexpr Stage stage = tables.stages[Id];
    if constexpr (stage.kind == StageKind::contract) {
      const Cursor matrices[] = {cursor<stage.first_access, max_loops, 0, 2>(locals),
                                 cursor<stage.first_access + 1, max_loops, 2, 1>(locals),
                                 cursor<stage.first_access + 2, max_loops, 0, 1>(locals)};
      using T = element_for<stage.dtype>;
      if constexpr (stage.packed) {
        multiply_packed_once<T, stage.extents[1], stage.extents[2]>(extent<Id, 0>(), extent<Id, 1>(), extent<Id, 2>(),
                                                                    matrices);
      } else {
        multiply_once<T>(extent<Id, 0>(), extent<Id, 1>(), extent<Id, 2>(), matrices);
      }
    } else {
      constexpr int lane = CompiledStage<Compiled, Id, direct_form>::lane;
      constexpr DirectLoops loops = direct_loops(stage, lane);
      using Block = typename CompiledStage<Compiled, Id, direct_form>::Block;
      const Box box{extent<Id, loops.outer>(), extent<Id, loops.rows>(), extent<Id, lane>(), false, 0};

      // A second copy of the loops is worth its build time only where the call would cost as much as the work.
      if constexpr (Compiled::is_fixed ? stage.work * elements_in(stage) <= 16384
                                       : (tables.stage_count <= 2 && stage.work <= 12) ||
                                             (stage.loops == 1 && tables.stage_count <= 4 && stage.work <= 24)) {
        Block::run_inline(box, cursor<stage.first_access + At, loops.outer, loops.rows, lane>(locals)...);
      } else {
        Block::run_apart(box, cursor<stage.first_access + At, loops.outer, loops.rows, lane>(locals)...);
      }
    }
  }
  static constexpr index_t elements_in(const Stage& stage) {
    index_t count = 1;
    for (int loop = 0; loop < stage.loops; ++loop) count *= stage.extents[loop];
    return count;
  }
  template <int... Id>
  WEFT_INLINE void run_stages(Locals locals, std::integer_sequence<int, Id...>) const {
    (run_stage<Id>(locals, Upto<tables.stages[Id].access_count>{}), ...);
  }

  InputsOf<Compiled>& inputs_;
  InlineSizes<Compiled> sizes_;
};

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_RUNTIME_DIRECT_HPP

#ifndef WEFT_RUNTIME_GENERAL_HPP
#define WEFT_RUNTIME_GENERAL_HPP
// The general way to run a program: from its tables, with tiles and threads, whatever its operands' layout.
// A destination is not touched until every check has passed and all memory is allocated.


namespace weft::detail::inline WEFT_ISA {

/// Copies a row-major tensor to one with these strides.
inline void copy_out(const std::byte* from, std::byte* to, const index_t* extents, const index_t* strides, int rank,
                     int bytes) {
  if (rank <= 2) {
    const index_t columns = rank > 0 ? extents[rank - 1] : 1;
    return simd::copy_strided(bytes, from, columns, 1, to, rank == 2 ? strides[0] : 0, rank > 0 ? strides[rank - 1] : 1,
                              rank == 2 ? extents[0] : 1, columns);
  }
  const index_t step = checked_bytes(extents + 1, rank - 1, bytes);
  for (index_t i = 0; i < extents[0]; ++i)
    copy_out(from + i * step, to + i * strides[0] * bytes, extents + 1, strides + 1, rank - 1, bytes);
}

class Evaluation {
 public:
  /// What is kept for each result while the program runs.
  struct Result {
    index_t extents[max_rank], strides[max_rank];
    index_t bytes;
    Memory grown;      // for a Tensor that needs more; afterwards its old memory, which may still be read
    Memory temporary;  // if it cannot be written in place
  };

  Evaluation(const Plan& plan, const StageRoutines* routines, index_t* facts, Destination* destinations, index_t* sizes,
             std::byte** buffers, Result* results)
      : plan_(plan),
        run_{plan, routines, sizes, buffers},
        facts_(facts),
        sizes_(sizes),
        buffers_(buffers),
        destinations_(destinations),
        results_(results) {}

  WEFT_NOINLINE void run(std::byte* const* inputs) {
    compute_sizes(plan_, facts_, sizes_);
    for (int i = 0; i < plan_.output_count; ++i) measure(i);
    KernelRun first(run_, plan_.kernels[0]);
    index_t kernel_bytes = first.bytes_needed();
    for (int i = 1; i < plan_.kernel_count; ++i)
      kernel_bytes = larger(kernel_bytes, KernelRun(run_, plan_.kernels[i]).bytes_needed());
    const index_t workspace_bytes = run_(plan_.workspace_bytes);
    const Scratch scratch(workspace_bytes + kernel_bytes);
    for (int i = 0; i < plan_.buffer_count; ++i) {
      const Buffer& buffer = plan_.buffers[i];
      const index_t where = run_(buffer.where);
      if (buffer.place == Place::input) buffers_[i] = inputs[where];
      if (buffer.place == Place::output) buffers_[i] = destinations_[where].data;
      if (buffer.place == Place::table)
        buffers_[i] = reinterpret_cast<std::byte*>(const_cast<unsigned char*>(plan_.table)) + where;
      if (buffer.place == Place::workspace) buffers_[i] = scratch.data() + where;
      if (buffer.place == Place::tile) buffers_[i] = nullptr;
    }

    const bool detour = may_fail_after_writing() || Overlap(run_).is_harmful();
    if (detour) use_temporaries();
    first.run(scratch.data() + workspace_bytes);
    for (int i = 1; i < plan_.kernel_count; ++i)
      KernelRun(run_, plan_.kernels[i]).run(scratch.data() + workspace_bytes);
    for (int i = 0; i < plan_.output_count; ++i) deliver(i, detour);
  }

 private:
  int element_bytes(int output) const { return plan_.buffers[plan_.outputs[output].buffer].element_bytes; }

  void measure(int i) {
    const ResultPlan& output = plan_.outputs[i];
    Result& result = results_[i];
    for (int axis = 0; axis < output.rank; ++axis) result.extents[axis] = run_(output.extents[axis]);
    result.bytes = checked_bytes(result.extents, output.rank, element_bytes(i));
    if (const Storage* storage = destinations_[i].storage; storage != nullptr && storage->capacity < result.bytes) {
      result.grown = allocate(result.bytes);
      destinations_[i].data = result.grown.get();
    }
  }

  bool may_fail_after_writing() const {
    bool written = false;
    for (int id = 0; id < plan_.stage_count; ++id) {
      const Stage& stage = plan_.stages[id];
      if (written && stage.kind == StageKind::opaque) return true;  // only a hand-written kernel can throw
      for (int i = stage.first_access; i < stage.first_access + stage.access_count; ++i) {
        const int buffer = plan_.accesses[i].buffer;
        // New memory reaches its Tensor only at the end.
        written = written || (buffer >= 0 && plan_.buffers[buffer].place == Place::output &&
                              !results_[plan_.buffers[buffer].where].grown);
      }
    }
    return false;
  }

  WEFT_NOINLINE void use_temporaries() {
    for (int i = 0; i < plan_.output_count; ++i) {
      Result& result = results_[i];
      result.temporary = allocate(result.bytes);
      buffers_[plan_.outputs[i].buffer] = result.temporary.get();
      index_t dense = 1;
      for (int axis = plan_.outputs[i].rank - 1; axis >= 0; dense *= result.extents[axis--]) {
        const int first = destinations_[i].first_stride;
        result.strides[axis] = first < 0 ? dense : std::exchange(facts_[first + axis], dense);
      }
    }
    compute_sizes(plan_, facts_, sizes_);
  }

  void deliver(int i, bool detour) {
    Result& result = results_[i];
    const int rank = plan_.outputs[i].rank;
    if (detour && result.bytes > 0) {
      const index_t flat[] = {result.bytes / element_bytes(i), 1};
      const bool dense = destinations_[i].first_stride < 0;
      copy_out(result.temporary.get(), destinations_[i].data, dense ? flat : result.extents,
               dense ? flat + 1 : result.strides, dense ? 1 : rank, element_bytes(i));
    }
    Storage* storage = destinations_[i].storage;
    if (storage == nullptr) return;
    if (result.grown) {
      storage->memory.swap(result.grown);
      storage->capacity = result.bytes;
    }
    for (int axis = 0; axis < rank; ++axis) storage->extents[axis] = result.extents[axis];
  }

  const Plan& plan_;
  const Run run_;
  index_t *facts_, *sizes_;
  std::byte** buffers_;
  Destination* destinations_;
  Result* results_;
};

template <class Compiled, int Id, int Form>
constexpr const void* routine_of() {
  constexpr Stage stage = Compiled::tables.stages[Id];
  if constexpr (stage.packed) {
    return &packed_routine<element_for<stage.dtype>>;
  } else if constexpr (stage.kind == StageKind::contract) {
    return &product_routine<element_for<stage.dtype>>;
  } else if constexpr (stage.kind == StageKind::opaque) {
    return nullptr;
  } else {
    return &CompiledStage<Compiled, Id, smaller(Form, stage.forms - 1)>::Block::routine;
  }
}

template <class Compiled, class = std::make_integer_sequence<int, Compiled::tables.stage_count>>
struct Routines;
template <class Compiled, int... Id>
struct Routines<Compiled, std::integer_sequence<int, Id...>> {
  static constexpr StageRoutines all[] = {{{routine_of<Compiled, Id, 0>(), routine_of<Compiled, Id, 1>()}}...};
};

template <class Compiled>
WEFT_NOINLINE void run_generally(InputsOf<Compiled>& inputs) {
  for (int id = 0; id < Compiled::tables.input_count; ++id) inputs.buffers[id] = inputs.address(id);
  index_t sizes[Compiled::tables.size_count + 1];
  std::byte* buffers[Compiled::tables.buffer_count];
  Evaluation::Result results[Compiled::tables.output_count];
  Evaluation(Compiled::plan, Routines<Compiled>::all, inputs.facts, inputs.destinations, sizes, buffers, results)
      .run(inputs.buffers);
}

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_RUNTIME_GENERAL_HPP


namespace weft::detail::inline WEFT_ISA {

template <class Result, class Place>
struct TargetFor {
  using type = Target<typename Place::shaped_type, Place::strided ? Receives::strided : Receives::dense>;
};
template <class Result, class T, Dim... D>
struct TargetFor<Result, Tensor<T, D...>> {
  using type = std::conditional_t<std::same_as<typename Result::shaped_type, Shaped<T, D...>>, OwnTarget,
                                  Target<Shaped<T, D...>, Receives::resizing>>;
};

template <class Source, class Results, class... Places>
struct JobFor;
template <class Source, class... Results, class... Places>
struct JobFor<Source, Types<Results...>, Places...> {
  using type = Job<Goal::evaluate, Source, typename TargetFor<Results, Places>::type...>;
};

template <class Compiled, bool Fresh, class Source, class... Places>
WEFT_INLINE void read_inputs(InputsOf<Compiled>& inputs, const Source& source, Places&... places) {
  inputs.read(source);
  (inputs.template write_to<Fresh>(places), ...);
}

/// Whether the leaves of `source` that its program guessed to be equal are.
template <class Guessed, class Source>
WEFT_INLINE bool shares_leaves(const Source& source) {
  InputsOf<Guessed> inputs;
  inputs.read(source);
  return inputs.template match<Guessed>(Upto<Guessed::tables.leaf_count>{});
}

template <class Compiled, bool Fresh, class Source, class... Places>
WEFT_INLINE void run_program(const Source& source, Places&... places) {
  if constexpr (Compiled::tables.may_be_direct) {
    InputsOf<Compiled> inputs;
    read_inputs<Compiled, Fresh>(inputs, source, places...);
    if (Direct<Compiled>(inputs).template run<Fresh>()) [[likely]]
      return;
  }
  // Read again, so that the direct way's copy never has to exist in memory.
  InputsOf<Compiled> inputs;
  read_inputs<Compiled, Fresh>(inputs, source, places...);
  run_generally<Compiled>(inputs);
}

/// `places` are Tensors and views, one for each result. `Fresh` says that they are all Tensors without memory yet.
template <bool Fresh = false, class Source, class... Places>
WEFT_INLINE void evaluate(const Source& source, Places&... places) {
  using Work = typename JobFor<Source, LeafTypes<TracedType<Source>>, std::remove_const_t<Places>...>::type;
  if constexpr (Program<Work>::tables.may_share) {
    if (shares_leaves<Program<Work>>(source)) return run_program<Program<Work, true>, Fresh>(source, places...);
  }
  run_program<Program<Work>, Fresh>(source, places...);
}

/// A program's sizes for one expression, after its checks.
template <class Compiled>
struct Measured {
  InputsOf<Compiled> inputs;
  index_t sizes[Compiled::tables.size_count + 1];

  template <class Source>
  explicit Measured(const Source& source) {
    inputs.read(source);
    compute_sizes(Compiled::plan, inputs.facts, sizes);
  }
  template <int Rank>
  Extents<Rank> values(const Ref* refs) const {
    Extents<Rank> result{};
    for (index_t& value : result) value = value_of(*refs++, sizes);
    return result;
  }
};

/// Throws the error of an expression whose checks fail.
template <class Compiled, class Expression>
[[noreturn]] WEFT_COLD void refuse(const Expression& expression) {
  const Measured<Compiled> measured(expression);
  __builtin_unreachable();
}

/// The elements that a view expression shows, in its tensor's memory.
template <class Expression, int... Axis>
WEFT_INLINE auto locate(const Expression& view, std::integer_sequence<int, Axis...>) {
  using Compiled = Program<Job<Goal::locate, Expression>>;
  static_assert(Compiled::tables.located, "cannot assign through a reshape that merges axes which are not contiguous");
  InputsOf<Compiled> inputs;
  inputs.read(view);
  InlineSizes<Compiled> sizes;
  if (!sizes.compute(inputs.facts)) refuse<Compiled>(view);
  constexpr ResultPlan found = Compiled::tables.outputs[0];
  auto* data = reinterpret_cast<typename Expression::element_type*>(inputs.buffers[0]);
  if (((sizes.template get<found.extents[Axis]>() != 0) && ...)) data += sizes.template get<found.start>();
  return typename Expression::template rebind<StridedView>(Uninitialized{}, data,
                                                           {sizes.template get<found.extents[Axis]>()...},
                                                           {sizes.template get<found.strides[Axis]>()...});
}
template <class Expression>
WEFT_INLINE auto locate(const Expression& view) {
  return locate(view, Upto<Expression::rank>{});
}

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_RUNTIME_EVALUATE_HPP


namespace weft {
namespace detail::inline WEFT_ISA {

template <class T>
inline constexpr bool is_tensor = false;
template <class T, Dim... D>
inline constexpr bool is_tensor<Tensor<T, D...>> = true;

/// A Tensor, a view or a view expression whose elements can be written.
template <class T>
concept Assignable = is_tensor<std::remove_reference_t<T>> || is_writable<std::remove_cvref_t<T>>;

/// An expression with one result that exists outside a `fn`.
template <class T>
concept Evaluable = TensorLike<T> && !Tracing<std::remove_cvref_t<T>>::traced;

template <class T>
concept SeveralResults = Tree<T> || IsResults<T>;

/// What is evaluated for a value: an expression itself, without a copy.
template <class Value>
WEFT_INLINE decltype(auto) source_of(const Value& value) {
  if constexpr (Tree<Value>) {
    return hold_argument(value);
  } else if constexpr (is_tensor<Value>) {
    return hold_tensor(value);
  } else {
    return (value);
  }
}
template <class Value>
using SourceOf = std::remove_cvref_t<decltype(source_of(std::declval<const Value&>()))>;

/// What is written for a destination. With `Keeps`, a Tensor keeps its extents.
template <bool Keeps, class Place>
WEFT_INLINE decltype(auto) place_of(Place& place) {
  if constexpr (is_tensor<Place> && Keeps) {
    TensorAccess::shared(place);
    return typename Place::template rebind<View>(Uninitialized{}, place.data(), place.shape());
  } else if constexpr (is_tensor<Place> || Stored<Place>) {
    return (place);
  } else {
    return locate(place);
  }
}

template <class Source, class... Places>
WEFT_INLINE void evaluate_into(const Source& source, Places&&... places) {
  evaluate(source, places...);
}

template <class Places, class Results, bool Alike>
struct TreeAssignment {
  static constexpr bool ok = false;
  static constexpr Message message = Message() << "assign: the numbers of destinations and results differ";
};
template <class... Places, class... Results>
struct TreeAssignment<Types<Places...>, Types<Results...>, true> {
  template <class Place, class Result>
  using One = AssignmentOf<std::remove_cvref_t<Place>, Result, !is_tensor<std::remove_cvref_t<Place>>>;
  static constexpr bool ok = (One<Places, Results>::ok && ...);
  static constexpr Message message = [] {
    Message first;
    static_cast<void>(((One<Places, Results>::ok || (first = One<Places, Results>::message, false)) && ...));
    return first;
  }();
};
template <class Places, class Values, class Traced = TracedType<SourceOf<Values>>,
          class Plain = std::remove_cvref_t<Places>>
using TreeAssignmentOf = TreeAssignment<LeafTypes<Plain>, LeafTypes<Traced>, same_form<Plain, Traced>()>;

struct EmptyTensor {
  template <class Traced>
  auto operator()(std::type_identity<Traced>) const {
    return typename Traced::template rebind<Tensor>(Uninitialized{});
  }
};

}  // namespace detail::inline WEFT_ISA

inline namespace WEFT_ISA {

/// `destination = value`. A Tensor takes the value's run-time extents; a view must have them, or be given a scalar.
/// The destination may overlap what the value reads. If a check fails, it is left as it was.
template <detail::Assignable Place, class Value>
  requires(detail::Fits<Value, std::remove_cvref_t<Place>, !detail::is_tensor<std::remove_cvref_t<Place>>> ||
           detail::NumberFor<Value, typename std::remove_cvref_t<Place>::element_type>)
WEFT_INLINE void assign(Place&& destination, const Value& value) {
  if constexpr (Number<Value>) {
    detail::evaluate_into(detail::hold_number<std::remove_cvref_t<Place>::static_type.dtype>(value),
                          detail::place_of<true>(destination));
  } else {
    static_assert(detail::Evaluable<Value>, "a value inside a fn cannot be stored outside it");
    detail::evaluate_into(detail::source_of(value), detail::place_of<false>(destination));
  }
}
template <detail::Assignable Place, class Value, bool Fills = !detail::is_tensor<std::remove_cvref_t<Place>>,
          class Why = detail::Reason<detail::AssignmentOf<std::remove_cvref_t<Place>, Value, Fills>>>
  requires detail::Misfits<Value, std::remove_cvref_t<Place>, Fills>
auto assign(Place&&, const Value&) WEFT_REFUSED;

/// `assign(std::tie(p, q), two_results)` computes several results together, from the old values of all destinations.
/// The destinations may also be a struct, or nest.
template <detail::Tree Places, detail::SeveralResults Values>
  requires detail::TreeAssignmentOf<Places, Values>::ok
WEFT_INLINE void assign(Places&& destinations, const Values& values) {
  std::apply(
      [&](auto&... places) { detail::evaluate_into(detail::source_of(values), detail::place_of<false>(places)...); },
      detail::tie_leaves(destinations));
}
template <class Places, class Values, class = std::enable_if_t<detail::Tree<Places> && detail::SeveralResults<Values>>,
          class Problem = detail::TreeAssignmentOf<Places, Values>, class Why = detail::Reason<Problem>>
  requires(!Problem::ok)
auto assign(Places&&, const Values&) WEFT_REFUSED;

/// What a Tensor's constructor calls.
template <class T, Dim... D, detail::Evaluable Value>
WEFT_INLINE void initialize(Tensor<T, D...>& tensor, const Value& value) {
  detail::evaluate<true>(detail::source_of(value), tensor);
}

/// The value of an expression as a Tensor, or of several results as a tuple or struct of them.
template <detail::Evaluable Value>
WEFT_INLINE auto eval(const Value& value) {
  return typename Value::template rebind<Tensor>(value);
}
template <detail::SeveralResults Values>
auto eval(const Values& values) {
  auto results = detail::map_types<detail::TracedType<detail::SourceOf<Values>>>(detail::EmptyTensor{});
  std::apply([&](auto&... places) { detail::evaluate<true>(detail::source_of(values), places...); },
             detail::tie_leaves(results));
  return detail::as_origin(results);
}

/// What an expression's `shape()` calls.
template <class Tag, class... Arguments>
auto shape_of(const Call<Tag, Arguments...>& expression) {
  using Compiled = detail::Program<detail::Job<detail::Goal::measure, Call<Tag, Arguments...>>>;
  return detail::Measured<Compiled>(expression)
      .template values<Call<Tag, Arguments...>::rank>(Compiled::plan.outputs[0].extents);
}

/// What an expression's `item()` calls.
template <class Tag, class... Arguments>
WEFT_INLINE auto item_of(const Call<Tag, Arguments...>& expression) {
  if constexpr (Call<Tag, Arguments...>::rank == 0) {
    typename Call<Tag, Arguments...>::element_type value;
    detail::evaluate_into(expression, View<decltype(value)>(&value));
    return value;
  } else {
    return eval(expression).item();
  }
}

}  // namespace WEFT_ISA

namespace detail::inline WEFT_ISA {

/// `place op= value`: an op followed by an assignment that keeps the extents.
template <class Tag, class Place, class Value>
struct Update {
  using Plain = std::remove_cvref_t<Place>;
  using Operation = Invocation<Tag, Plain&, Value>;

  static constexpr auto problem() {
    if constexpr (accepts<Tag, Plain&, Value>) {
      return std::type_identity<
          Assignment<typename Plain::shaped_type, typename ResultOf<typename Operation::signature>::type, false>>{};
    } else {
      return std::type_identity<Complaint<typename Operation::signature>>{};
    }
  }
  using Problem = typename decltype(problem())::type;
  static constexpr bool ok = Problem::ok;

  WEFT_INLINE static constexpr void apply(Place& place, Value&& value) {
    const auto result = call<Tag>(place, static_cast<Value&&>(value));
    if constexpr (Tracing<Plain>::traced) {
      static_assert(std::same_as<const Plain, decltype(result)>,
                    "inside a fn, a compound assignment must keep the dimensions");
      place = result;
    } else {
      evaluate_into(result, place_of<true>(place));
    }
  }
};

template <class Place>
concept Updatable =
    Assignable<Place> || (TensorLike<Place> && std::derived_from<std::remove_reference_t<Place>, Handle> &&
                          !std::is_const_v<std::remove_reference_t<Place>>);

}  // namespace detail::inline WEFT_ISA

#define WEFT_COMPOUND_ASSIGNMENT(sign, Tag)                                                      \
  template <detail::Updatable Place, class Value>                                                \
    requires detail::Update<op::Tag, Place, Value>::ok                                           \
  [[gnu::always_inline]] constexpr Place&& operator sign(Place && place, Value && value) {       \
    detail::Update<op::Tag, Place, Value>::apply(place, static_cast<Value&&>(value));            \
    return static_cast<Place&&>(place);                                                          \
  }                                                                                              \
  template <detail::Updatable Place, class Value,                                                \
            class Why = detail::Reason<typename detail::Update<op::Tag, Place, Value>::Problem>> \
    requires(!detail::Update<op::Tag, Place, Value>::ok)                                         \
  auto operator sign(Place&&, Value&&) WEFT_REFUSED

/// `y += x` and its kin. The left side keeps its extents.
WEFT_COMPOUND_ASSIGNMENT(+=, Add);
WEFT_COMPOUND_ASSIGNMENT(-=, Subtract);
WEFT_COMPOUND_ASSIGNMENT(*=, Multiply);
WEFT_COMPOUND_ASSIGNMENT(/=, Divide);
WEFT_COMPOUND_ASSIGNMENT(%=, Remainder);
WEFT_COMPOUND_ASSIGNMENT(&=, BitAnd);
WEFT_COMPOUND_ASSIGNMENT(|=, BitOr);
WEFT_COMPOUND_ASSIGNMENT(^=, BitXor);
WEFT_COMPOUND_ASSIGNMENT(<<=, ShiftLeft);
WEFT_COMPOUND_ASSIGNMENT(>>=, ShiftRight);
#undef WEFT_COMPOUND_ASSIGNMENT

}  // namespace weft
#endif  // WEFT_RUNTIME_ASSIGN_HPP

#ifndef WEFT_RUNTIME_BOUNDS_HPP
#define WEFT_RUNTIME_BOUNDS_HPP
// Bounds a program's sizes over a range of inputs. Running the size program on the largest input is not enough: a
// shorter row gives a taller tile, and a smaller start a longer slice.

#include <cmath>
#include <concepts>

#ifndef WEFT_RUNTIME_INTERVAL_HPP
#define WEFT_RUNTIME_INTERVAL_HPP
// Ranges of integers, and what each operation of a size program does to them.

#include <cstdint>


namespace weft::detail {
namespace intervals {  // so that its operators hide none of weft's

/// The integers from `low` to `high`, both included. INT64_MIN and INT64_MAX stand for no bound, and arithmetic
/// saturates to them.
struct Interval {
  index_t low, high;
};

inline constexpr Interval any_integer{INT64_MIN, INT64_MAX}, no_integer{INT64_MAX, INT64_MIN};

inline namespace WEFT_ISA {

constexpr bool is_empty(Interval a) { return a.low > a.high; }
constexpr bool contains(Interval a, index_t value) { return a.low <= value && value <= a.high; }
constexpr bool is_unbounded(index_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

/// Keeps INT64_MAX out of `low` and INT64_MIN out of `high`, where they would be taken for infinities.
constexpr Interval between(index_t low, index_t high) {
  return {smaller(low, INT64_MAX - 1), larger(high, INT64_MIN + 1)};
}
constexpr Interval common(Interval a, Interval b) { return {larger(a.low, b.low), smaller(a.high, b.high)}; }
constexpr Interval hull(Interval a, Interval b) {
  return is_empty(a) ? b : is_empty(b) ? a : Interval{smaller(a.low, b.low), larger(a.high, b.high)};
}
/// Drops `value` if it is at an end.
constexpr Interval without(Interval a, index_t value) {
  if (is_unbounded(value)) return a;
  return {a.low + (a.low == value ? 1 : 0), a.high - (a.high == value ? 1 : 0)};
}

/// `a op b` for two bounds. A sum's must be of the same side.
inline index_t combine_bounds(SizeOp op, index_t a, index_t b) {
  bool beyond = is_unbounded(a) || (op != SizeOp::divide && is_unbounded(b));
  const index_t exact = compute_size(op, a, b, beyond);
  if (!beyond || (op == SizeOp::multiply && (a == 0 || b == 0))) return exact;
  if (op == SizeOp::add) return (is_unbounded(b) ? b : a) < 0 ? INT64_MIN : INT64_MAX;
  return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

inline Interval over_corners(SizeOp op, Interval a, Interval b) {
  if (is_empty(a) || is_empty(b)) return no_integer;
  const index_t corners[] = {combine_bounds(op, a.low, b.low), combine_bounds(op, a.low, b.high),
                             combine_bounds(op, a.high, b.low), combine_bounds(op, a.high, b.high)};
  Interval result = no_integer;
  for (const index_t corner : corners) result = hull(result, between(corner, corner));
  return result;
}

inline Interval operator+(Interval a, Interval b) {
  return between(combine_bounds(SizeOp::add, a.low, b.low), combine_bounds(SizeOp::add, a.high, b.high));
}
inline Interval operator*(Interval a, Interval b) { return over_corners(SizeOp::multiply, a, b); }
inline Interval operator-(Interval a) { return a * Interval{-1, -1}; }
inline Interval operator-(Interval a, Interval b) { return a + -b; }
/// Rounds down, and leaves out a divisor of 0.
inline Interval operator/(Interval a, Interval b) {
  return hull(over_corners(SizeOp::divide, a, common(b, {INT64_MIN, -1})),
              over_corners(SizeOp::divide, a, common(b, {1, INT64_MAX})));
}

/// Holds every value that `compute_size` gives, without overflow, on members of `a` and `b`.
inline Interval result_range(SizeOp op, Interval a, Interval b) {
  if (is_empty(a) || is_empty(b)) return no_integer;
  switch (op) {
    case SizeOp::add: return a + b;
    case SizeOp::subtract: return a - b;
    case SizeOp::multiply: return a * b;
    case SizeOp::divide:
      if (a.low == INT64_MIN && contains(b, -1)) return any_integer;  // that quotient wraps
      return hull(a / b, contains(b, 0) ? Interval{0, 0} : no_integer);
    case SizeOp::minimum: return {smaller(a.low, b.low), smaller(a.high, b.high)};
    case SizeOp::maximum: return {larger(a.low, b.low), larger(a.high, b.high)};
    case SizeOp::equal: return {a.low == b.high && a.high == b.low ? 1 : 0, is_empty(common(a, b)) ? 0 : 1};
    case SizeOp::less: return {a.high < b.low ? 1 : 0, a.low < b.high ? 1 : 0};
    default: return hull(without(a, 1), contains(a, 1) ? b : no_integer);
  }
}

/// Holds every value of one operand, the left one if `left`, that gives a member of `result` with a member of `other`.
inline Interval operand_range(SizeOp op, bool left, Interval result, Interval other) {
  const Interval one{1, 1}, upward{0, INT64_MAX};
  switch (op) {
    case SizeOp::add: return result - other;
    case SizeOp::subtract: return left ? result + other : other - result;
    case SizeOp::multiply:
      if (contains(result, 0) && contains(other, 0)) return any_integer;
      return common(result / other, -(-result / other));  // the quotient is exact, so it may be rounded either way
    case SizeOp::divide:
      return left && other.low > 0 ? hull(result * other, (result + one) * other - one) : any_integer;
    case SizeOp::minimum: return other.low > result.high ? result : result + upward;
    case SizeOp::maximum: return other.high < result.low ? result : result - upward;
    case SizeOp::equal: return result.low == 1 ? other : any_integer;
    case SizeOp::less:
      if (result.low == 1) return left ? other - upward - one : other + upward + one;
      return result.high == 1 ? any_integer : left ? other + upward : other - upward;
    default: return left ? hull(result, one) : other.low == 1 && other.high == 1 ? result : any_integer;
  }
}

}  // namespace WEFT_ISA
}  // namespace intervals

using intervals::any_integer, intervals::Interval, intervals::no_integer;

}  // namespace weft::detail
#endif  // WEFT_RUNTIME_INTERVAL_HPP


namespace weft::detail::inline WEFT_ISA {

/// An interval for each entry of a size program. As a template it costs nothing to build unless it is used.
template <std::same_as<Plan> SizeProgram>
struct SizeBox {
  const SizeProgram& plan;
  Interval* sizes;

  Interval operator[](Ref ref) const { return is_fixed(ref) ? intervals::between(ref, ref) : sizes[entry_of(ref)]; }

  /// Drops values that no run which passes its checks can have. Returns false if an entry has none left.
  bool contract() const {
    bool changed = true;
    const auto keep = [&](Ref ref, Interval allowed) {
      const Interval before = (*this)[ref], after = common(before, allowed);
      if (!is_fixed(ref)) sizes[entry_of(ref)] = after;
      changed = changed || after.low != before.low || after.high != before.high;
      return !is_empty(after);
    };
    for (int round = 0; round < most_rounds && changed; ++round) {
      changed = false;
      for (int id = 0; id < plan.size_count; ++id) {
        if (is_computed(ref_to(id)) && !keep(ref_to(id), forward(ref_to(id)))) return false;
      }
      for (int i = 0; i < plan.check_count; ++i) {
        if (!keep(plan.checks[i].condition, without((*this)[plan.checks[i].condition], 0))) return false;
      }
      for (int id = plan.size_count - 1; id >= 0; --id) {
        const SizeStep& step = plan.sizes[id];
        if (!is_computed(ref_to(id))) continue;
        if (!keep(step.a, backward(step, true, sizes[id])) || !keep(step.b, backward(step, false, sizes[id])))
          return false;
      }
    }
    return true;
  }

  bool is_computed(Ref ref) const { return !is_fixed(ref) && step_of(ref).op > SizeOp::alias; }

 private:
  static constexpr int most_rounds = 6;

  const SizeStep& step_of(Ref ref) const { return plan.sizes[entry_of(ref)]; }
  bool is_flag(Ref ref) const {
    return is_computed(ref) && (step_of(ref).op == SizeOp::equal || step_of(ref).op == SizeOp::less);
  }

  Interval backward(const SizeStep& step, bool left, Interval result) const {
    const Interval other = (*this)[left ? step.b : step.a];
    const Interval own = common((*this)[left ? step.a : step.b], operand_range(step.op, left, result, other));
    if (step.op == SizeOp::equal && result.high == 0 && other.low == other.high) return without(own, other.low);
    return step.op == SizeOp::multiply && !contains(result, 0) ? without(own, 0) : own;
  }

  /// A sum with a term `flag * value` is a choice, which is bounded one case at a time.
  Interval forward(Ref ref) const {
    const SizeStep& step = step_of(ref);
    Interval result = result_range(step.op, (*this)[step.a], (*this)[step.b]);
    for (int side = 0; side < 2 && step.op == SizeOp::add; ++side) {
      Ref flag = side == 0 ? step.a : step.b;
      if (is_computed(flag) && step_of(flag).op == SizeOp::multiply)
        flag = is_flag(step_of(flag).a) ? step_of(flag).a : step_of(flag).b;
      if (is_flag(flag)) result = common(result, hull(supposing(flag, 0, ref, 3), supposing(flag, 1, ref, 3)));
    }
    return result;
  }

  /// The range of `ref` in the runs where `flag` is `value`, looking `depth` steps back.
  Interval supposing(Ref flag, index_t value, Ref ref, int depth) const {
    const SizeStep& test = step_of(flag);
    if (ref == flag) return common((*this)[ref], {value, value});
    if (!is_fixed(ref) && (ref == test.a || ref == test.b)) return backward(test, ref == test.a, {value, value});
    if (depth == 0 || !is_computed(ref)) return (*this)[ref];
    const SizeStep& step = step_of(ref);
    return common((*this)[ref], result_range(step.op, supposing(flag, value, step.a, depth - 1),
                                             supposing(flag, value, step.b, depth - 1)));
  }
};

/// Branch and bound. Intervals forget that `12288 / row * row` is small, but not by much when `row` varies little, so
/// the box of inputs in which a size may be largest is cut in two, until that size is nearly reached.
template <std::same_as<Plan> SizeProgram>
class SizeSearch {
 public:
  explicit SizeSearch(const SizeProgram& plan)
      : plan_(plan),
        capacity_(larger(32, smaller(1024, (1 << 18) / (plan.size_count + 1)))),
        memory_(allocate(index_t{capacity_} * plan.size_count * index_t{sizeof(Interval)})),
        marks_(allocate(2 * index_t{plan.size_count})) {}

  bool run(const Interval* facts, Interval* sizes) {
    for (int id = 0; id < plan_.size_count; ++id) {
      const SizeStep& step = plan_.sizes[id];
      const Interval given = step.op == SizeOp::fact      ? facts[step.a]
                             : step.op == SizeOp::literal ? Interval{step.a, step.a}
                                                          : any_integer;
      if (is_empty(given)) return false;
      box(0).sizes[id] = intervals::between(given.low, given.high);
      is_goal()[id] = false;
    }
    count_ = box(0).contract() ? 1 : 0;
    mark_goals();
    int cuts_left = capacity_ - 1;
    for (int before = 0; cuts_left != before;) {
      before = cuts_left;
      for (int id = 0; id < plan_.size_count && cuts_left > 0 && count_ > 0; ++id) {
        is_goal()[id] = is_goal()[id] && cut_for(id);
        cuts_left -= is_goal()[id] ? 1 : 0;
      }
    }
    for (int id = 0; id < plan_.size_count; ++id) {
      sizes[id] = no_integer;
      for (int i = 0; i < count_; ++i) sizes[id] = hull(sizes[id], box(i).sizes[id]);
    }
    return count_ > 0;
  }

 private:
  SizeBox<SizeProgram> box(int i) const {
    return {plan_, reinterpret_cast<Interval*>(memory_.get()) + index_t{i} * plan_.size_count};
  }
  bool* is_goal() const { return reinterpret_cast<bool*>(marks_.get()); }

  /// The sizes from which amounts of memory follow.
  void mark_goals() const {
    const auto mark = [&](const Ref* refs, int count) {
      for (int i = 0; i < count; ++i) {
        if (!is_fixed(refs[i])) is_goal()[entry_of(refs[i])] = true;
      }
    };
    mark(&plan_.workspace_bytes, 1);
    for (int i = 0; i < plan_.kernel_count; ++i) mark(&plan_.kernels[i].tile_bytes, 1);
    for (int i = 0; i < plan_.stage_count; ++i) mark(plan_.stages[i].extents, plan_.stages[i].loops);
    for (int i = 0; i < plan_.output_count; ++i) mark(plan_.outputs[i].extents, plan_.outputs[i].rank);
    for (int i = 0; i < plan_.buffer_count; ++i)
      mark(&plan_.buffers[i].high, plan_.buffers[i].place == Place::output ? 1 : 0);
  }

  /// Cuts the box that has the highest bound on entry `goal`. Returns false if that would gain little.
  bool cut_for(int goal) {
    int top = 0;
    index_t reached = 0;
    for (int i = 0; i < count_; ++i) {
      if (box(i).sizes[goal].high > box(top).sizes[goal].high) top = i;
      reached = larger(reached, box(i).sizes[goal].low);
    }
    const index_t high = box(top).sizes[goal].high;
    const int fact = high <= reached || high - reached <= reached / 2 ? -1 : widest_fact(goal, box(top));
    if (fact < 0) return false;
    const int added = count_++;
    copy(top, added);
    box(top).sizes[fact].high = middle(box(top).sizes[fact]);
    box(added).sizes[fact].low = box(top).sizes[fact].high + 1;
    for (const int half : {added, top}) {
      box(half).sizes[fact] = intervals::between(box(half).sizes[fact].low, box(half).sizes[fact].high);
      if (!box(half).contract()) copy(--count_, half);
    }
    return true;
  }

  void copy(int from, int to) const {
    for (int id = 0; id < plan_.size_count; ++id) box(to).sizes[id] = box(from).sizes[id];
  }

  /// Of the facts that `goal` is computed from, the one that varies by the largest factor; -1 if none varies.
  int widest_fact(int goal, SizeBox<SizeProgram> within) const {
    bool* needed = is_goal() + plan_.size_count;
    for (int id = 0; id <= goal; ++id) needed[id] = id == goal;
    int widest = -1;
    double most = 0;
    for (int id = goal; id >= 0; --id) {
      const SizeStep& step = plan_.sizes[id];
      if (!needed[id]) continue;
      if (within.is_computed(ref_to(id))) {
        if (!is_fixed(step.a)) needed[entry_of(step.a)] = true;
        if (!is_fixed(step.b)) needed[entry_of(step.b)] = true;
        continue;
      }
      const auto low = static_cast<double>(within.sizes[id].low), high = static_cast<double>(within.sizes[id].high);
      const double spread = (high - low) / (low >= 0 ? low + 1 : high < 0 ? -high : 1);
      if (spread > most) most = spread, widest = id;
    }
    return widest;
  }

  /// The last value of the lower half: -1 if the signs differ, and otherwise the geometric mean.
  static index_t middle(Interval range) {
    if (range.low < 0 && range.high >= 0) return -1;
    const double mean = std::sqrt((static_cast<double>(range.low) + 0.5) * (static_cast<double>(range.high) + 0.5));
    const auto size = static_cast<index_t>(smaller(mean, 0x1p62));
    return larger(range.low, smaller(range.low < 0 ? -size : size, range.high - 1));
  }

  const SizeProgram& plan_;
  int capacity_, count_ = 0;  // of the boxes, which together hold every run
  Memory memory_, marks_;
};

/// Fills `sizes` with an interval for each entry of the size program, which holds its value in every run whose facts
/// lie in `facts` and whose checks pass. Returns false if it finds that there is no such run.
template <std::same_as<Plan> SizeProgram>
bool bound_sizes(const SizeProgram& plan, const Interval* facts, Interval* sizes) {
  return SizeSearch<SizeProgram>(plan).run(facts, sizes);
}

/// The interval of a constant or an entry, given what `bound_sizes` filled.
constexpr Interval bounds_of(Ref ref, const Interval* sizes) {
  return is_fixed(ref) ? Interval{ref, ref} : sizes[entry_of(ref)];
}

}  // namespace weft::detail::inline WEFT_ISA
#endif  // WEFT_RUNTIME_BOUNDS_HPP

#ifndef WEFT_RUNTIME_EXPLAIN_HPP
#define WEFT_RUNTIME_EXPLAIN_HPP
// Looking inside: how many kernels an expression takes, and what each one does.

#include <cstring>
#include <string>


namespace weft {
namespace detail::inline WEFT_ISA {

/// The same job as evaluating the value into new Tensors.
template <class Source, class Results = LeafTypes<TracedType<Source>>>
struct OwnJob;
template <class Source, class... Results>
struct OwnJob<Source, Types<Results...>> {
  using type = Job<Goal::evaluate, Source, std::conditional_t<true, OwnTarget, Results>...>;
};

constexpr int count_kernels(const Plan& plan) {
  int count = 0;
  for (int i = 0; i < plan.kernel_count; ++i) count += plan.kernels[i].validates ? 0 : 1;
  return count;
}

class Explanation {
 public:
  std::string text;

  Explanation(const Plan& plan, const Step* steps, const index_t* sizes) : plan_(plan), steps_(steps), sizes_(sizes) {
    const int count = count_kernels(plan);
    add(Message() << count << (count == 1 ? " kernel, " : " kernels, ") << value_of(plan.workspace_bytes, sizes)
                  << " bytes of workspace\n");
    for (int id = 0, number = 0; id < plan.kernel_count; ++id) {
      if (plan.kernels[id].validates) {
        add(Message() << "check: the indices of " << plan.stages[plan.kernels[id].first_stage].op << '\n');
      } else {
        add_kernel(plan.kernels[id], ++number);
      }
    }
  }

 private:
  void add(const Message& message) { text += message.chars; }
  void add_sizes(const char* before, const Ref* refs, int count) {
    Message message;
    add((message << before).list(count, [&](int i) { message << value_of(refs[i], sizes_); }));
  }

  void add_kernel(const KernelPlan& kernel, int number) {
    add(Message() << "kernel " << number);
    if (kernel.tile_axes > 0) {
      add_sizes(": tiles of ", kernel.blocks, kernel.tile_axes);
      add_sizes(" over ", kernel.extents, kernel.tile_axes);
      add(Message() << ", " << value_of(kernel.tile_bytes, sizes_) << " bytes kept in cache");
    }
    text += '\n';
    for (int id = kernel.first_stage; id < kernel.first_stage + kernel.stage_count; ++id)
      add_stage(plan_.stages[id], value_of(kernel.form, sizes_));
    if (kernel.stop[0] != '\0') add(Message() << "  fusion stops: " << kernel.stop << '\n');
  }

  void add_stage(const Stage& stage, index_t form) {
    text += stage.hoisted ? "  once: " : "  ";
    const Step* first = steps_ + stage.first_step;
    const auto named = [](const Step& step) {
      return step.action == Action::map || step.action == Action::fma || step.action == Action::reduce;
    };
    const char* joint = "";
    for (const Step* step = first; step != first + stage.step_count; ++step) {
      bool fresh = named(*step);
      for (const Step* earlier = first; fresh && earlier != step; ++earlier)
        fresh = !named(*earlier) || std::strcmp(earlier->op, step->op) != 0;
      if (fresh) (text += std::exchange(joint, ", ")) += step->op;
    }
    if (joint[0] == '\0') text += stage.op;
    if (stage.kind == StageKind::opaque) return add(Message() << ": a hand-written kernel\n");
    add_sizes(stage.kind == StageKind::contract ? ": matrix product " : ": loops ", stage.extents, stage.parallel);
    if (stage.parallel < stage.loops)
      add_sizes(" reducing ", stage.extents + stage.parallel, stage.loops - stage.parallel);
    if (stage.packed) text += ", on packed weights";
    if (stage.kind == StageKind::loops)
      add(Message() << ", vectors along the " << value_of(stage.extents[stage.lane[form]], sizes_));
    text += '\n';
  }

  const Plan& plan_;
  const Step* steps_;
  const index_t* sizes_;
};

template <class Compiled, class Source>
std::string explain_program(const Source& source) {
  static constexpr auto steps = trimmed<Compiled::tables.step_count>(Compiled::tables.steps);
  return Explanation(Compiled::plan, steps.items, Measured<Compiled>(source).sizes).text;
}

}  // namespace detail::inline WEFT_ISA

inline namespace WEFT_ISA {

/// The number of kernels that evaluating an expression of this type takes; fewer may run if parts of it turn out to
/// be the same value. Checking indices is not counted.
template <class Expression>
inline constexpr int kernel_count = detail::count_kernels(
    detail::Program<typename detail::OwnJob<detail::SourceOf<std::remove_cvref_t<Expression>>>::type>::plan);

/// Describes how an expression would be evaluated now: its kernels, what each fuses, why fusion stops, and the
/// workspace between them.
template <class Expression>
  requires detail::Evaluable<Expression> || detail::SeveralResults<Expression>
std::string explain(const Expression& expression) {
  using Work = typename detail::OwnJob<detail::SourceOf<Expression>>::type;
  const auto& source = detail::source_of(expression);
  if constexpr (detail::Program<Work>::tables.may_share) {
    if (detail::shares_leaves<detail::Program<Work>>(source))
      return detail::explain_program<detail::Program<Work, true>>(source);
  }
  return detail::explain_program<detail::Program<Work>>(source);
}

}  // namespace WEFT_ISA
}  // namespace weft
#endif  // WEFT_RUNTIME_EXPLAIN_HPP

#ifndef WEFT_TENSOR_HPP
#define WEFT_TENSOR_HPP
// The light header: the tensor types alone, for a program's own interfaces.

#ifndef WEFT_TENSOR_PRINT_HPP
#define WEFT_TENSOR_PRINT_HPP
// Prints tensors as nested lists.

#include <iosfwd>


namespace weft {
namespace detail {

/// With `brief`, only three items at each end of an axis are shown.
template <class Stream, class Source>
void print_from(Stream& out, const Source& x, int axis, index_t offset, bool brief) {
  using T = typename Source::element_type;
  if (axis == Source::rank) {
    const auto element = static_cast<compute_type<T>>(x.data()[offset]);
    if constexpr (std::same_as<T, bool>) {
      out << (element ? "true" : "false");
    } else {
      out << +element;
    }
    return;
  }
  out << '[';
  const index_t extent = x.extent(axis);
  for (index_t i = 0; i < extent; ++i) {
    if (i > 0) out << (axis + 1 == Source::rank ? ", " : ",\n");
    for (int column = 0; i > 0 && axis + 1 < Source::rank && column <= axis; ++column) out << ' ';
    if (brief && i == 3 && extent > 6) {
      out << "...";
      i = extent - 4;
    } else {
      print_from(out, x, axis + 1, offset + i * x.stride(axis), brief);
    }
  }
  out << ']';
}

}  // namespace detail

/// Prints a tensor, a view or an expression; one of more than 1,000 elements is shortened.
template <class Char, class Traits, TensorLike Value>
std::basic_ostream<Char, Traits>& operator<<(std::basic_ostream<Char, Traits>& out, const Value& value) {
  if constexpr (requires { value.stride(0); }) {
    detail::print_from(out, value, 0, 0, value.size() > 1000 || value.size() == 0);
    return out;
  } else {
    return out << typename Value::template rebind<Tensor>(value);
  }
}

}  // namespace weft
#endif  // WEFT_TENSOR_PRINT_HPP

#endif  // WEFT_TENSOR_HPP

#ifndef WEFT_TEXT_PRINT_HPP
#define WEFT_TEXT_PRINT_HPP
// An expression or a module as Relay text, or as a Graphviz graph.

#include <string>

#ifndef WEFT_TEXT_DOT_HPP
#define WEFT_TEXT_DOT_HPP
// Draws a module in Graphviz's language.

#ifndef WEFT_TEXT_CALL_PRINTER_HPP
#define WEFT_TEXT_CALL_PRINTER_HPP
// Prints the operands of a module's records, and its calls as the spellings say.

#ifndef WEFT_TEXT_SPELLING_HPP
#define WEFT_TEXT_SPELLING_HPP
// One row of the table that says how an op is written, as the parser and the printer read it.

#ifndef WEFT_TEXT_SYNTAX_HPP
#define WEFT_TEXT_SYNTAX_HPP
// The tree that the parser builds: flat, with every name resolved, and each node after those that it uses.


namespace weft::detail::text {

inline constexpr int most_bytes = 1 << 15;
inline constexpr int most_nesting = 24;

/// Relay's names of the element types, and the suffixes of their literals, in the order of `DType`.
inline constexpr const char* type_names[] = {"bool",   "int8",   "int16",   "int32",    "int64",   "uint8",  "uint16",
                                             "uint32", "uint64", "float16", "bfloat16", "float32", "float64"};
inline constexpr const char* suffixes[] = {"b",   "i8",  "i16", "i32",  "i64", "u8", "u16",
                                           "u32", "u64", "f16", "bf16", "f",   "f64"};
inline constexpr const char* pad_modes[] = {"constant", "edge", "reflect", "wrap"};

/// A piece of some text.
struct Word {
  const char* chars;
  int size;

  constexpr bool operator==(const char* other) const {
    int i = 0;
    while (i < size && other[i] == chars[i] && other[i] != '\0') ++i;
    return i == size && other[i] == '\0';
  }
  constexpr bool operator==(const Word& other) const {
    int i = size == other.size ? 0 : size + 1;
    while (i < size && other.chars[i] == chars[i]) ++i;
    return i == size;
  }
  /// Its position among `names`, or -1.
  constexpr int among(const char* const* names, int count) const {
    while (--count >= 0 && !(*this == names[count])) {
    }
    return count;
  }
};

constexpr Word word_of(const char* text) {
  int size = 0;
  while (text[size] != '\0') ++size;
  return {text, size};
}

constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
constexpr bool is_letter(char letter) { return ((letter | 32) >= 'a' && (letter | 32) <= 'z') || letter == '_'; }
constexpr bool is_arithmetic(char sign) {
  return sign == '+' || sign == '-' || sign == '*' || sign == '/' || sign == '%';
}

/// The letters and digits at `at`.
constexpr Word word_at(const char* text, int at) {
  int end = at;
  while (is_letter(text[end]) || is_digit(text[end])) ++end;
  return {text + at, end - at};
}

/// `inf` or `nan`, with or without a suffix.
constexpr bool names_number(Word word) {
  const Word head{word.chars, smaller(word.size, 3)}, tail{word.chars + head.size, word.size - head.size};
  return (head == "inf" || head == "nan") && (tail.size == 0 || tail == "f32" || tail.among(suffixes + 9, 4) >= 0);
}

/// The words that the name of an op or a size can only be in backquotes.
inline constexpr const char* keywords[] = {"fn",       "if",        "let",  "None",  "nullptr",    "True",
                                           "False",    "constant",  "type", "match", "extern",     "ref",
                                           "ref_read", "ref_write", "Ref",  "meta",  "call_packed"};
constexpr bool is_reserved(Word word) {
  return word.among(keywords, sizeof(keywords) / sizeof(*keywords)) >= 0 || names_number(word);
}

enum class Syntax : std::uint8_t {
  // These record nothing, and are worked out where they are used.
  none,
  any,          // `?`
  whole,        // the integer `value`, which has no type yet
  real,         // the same for the `double` with the bits `value`
  truth,        // `True` or `False` in an attribute
  string,       // its children are its bytes, not nodes
  dtype,        // a string that names `dtype`
  symbol,       // weft's symbol with the packed name `value`
  name,         // a size name, packed in `value`, in a type
  list,         // `[...]`, or a tuple type
  attribute,    // the child, for key number `value` of the op, or -1; its name is at `at`
  function,     // block `value`
  tensor_type,  // `dtype`, and the children as dimensions
  size_type,    // with its dimension as a child, if it has one
  // These are the steps of a block.
  parameter,  // number `value`
  scalar,     // a tensor of `dtype` whose literal has the bits `value`
  table,      // a tensor of `dtype` and rank `value`; the children are its extents and then its elements
  tuple,
  projection,  // member `value` of the child
  extent,      // what a size name stands for: axis `value` of the child
  check,       // the first child, which must have the type of the second, with the rest for its dimensions
  call,        // of row `value` of the spellings, on operands, then attributes without a key, then those with one
  infix,       // the same, or arithmetic on sizes
  apply,       // of the first child, a function, to the rest
  branch,      // a condition and two functions
};

struct Node {
  Syntax kind;
  DType dtype;
  int at;     // in the text
  int block;  // whose step it is, or -1
  int first, count;
  index_t value;
  int previous = -1;  // step of the same block
};

/// The body of a `def` or a `fn`, or an arm of an `if`.
struct Block {
  int parent;  // -1 for a `def`
  int arity, result;
  int last_step, step_count;
  int signature;  // a list of the parameters' types, with `none` for those that have none
};

struct Place {
  int line, column;
};

/// Counts from 1, and in characters rather than bytes.
constexpr Place place_of(const char* text, int offset) {
  Place place{1, 1};
  for (int at = text[0] == '\xEF' && text[1] == '\xBB' ? 3 : 0; at < offset; ++at)
    place = text[at] == '\n' || (text[at] == '\r' && text[at + 1] != '\n')
                ? Place{place.line + 1, 1}
                : Place{place.line, place.column + ((text[at] & 0xC0) == 0x80 ? 0 : 1)};
  return place;
}

constexpr Message message_at(const char* text, int offset, const char* cause) {
  const Place place = place_of(text, offset);
  return Message() << "relay: line " << place.line << ", column " << place.column << ": " << cause;
}

}  // namespace weft::detail::text
#endif  // WEFT_TEXT_SYNTAX_HPP


namespace weft::detail::text {

/// `terms` lists, with spaces between them, how the op's arguments differ from "operands, then the tag's attributes":
///
///     _            an operand, in its place             (_)          all operands, as one tuple
///     a_min        the next operand, as an attribute    [shape]      the other operands, as a list
///     dtype:key    the tag's attribute `key`            [axis]:key   the same, always printed as a list
///     mode?        an attribute that the row's form reads
///     exclude=False   an attribute that may have only this value
struct Spelling {
  const char* name;
  const char* terms;
  const char* tag;  // empty if the row only parses
  const char* const* keys;
  int key_count;
};

struct Term {
  enum Kind : std::uint8_t { end, positional, tuple, operand, key, optional, fixed } kind;
  bool list;
  Word name, rest;
};

/// Reads the term at `at`, and moves past it.
template <class Char>
constexpr Term next_term(const Char*& at) {
  while (*at == ' ') ++at;
  if (*at == '\0') return {Term::end, false, {at, 0}, {at, 0}};
  const Char first = *at;
  Term term{Term::operand, first == '[', {at += first == '[' ? 1 : 0, 0}, {at, 0}};
  for (; is_letter(*at); ++at) ++term.name.size;
  if (term.list) ++at;
  term.kind = *at == ':'     ? Term::key
              : *at == '?'   ? Term::optional
              : *at == '='   ? Term::fixed
              : first == '(' ? Term::tuple
              : first == '_' ? Term::positional
                             : Term::operand;
  if (*at != ' ' && *at != '\0') term.rest.chars = ++at;
  for (; *at != ' ' && *at != '\0'; ++at) ++term.rest.size;
  return term;
}

/// The term that has this name, or with `by_key` that renames this key.
template <class Char>
constexpr Term find_term(const Char* terms, Word name, bool by_key = false) {
  Term term = next_term(terms);
  while (term.kind != Term::end && !(by_key ? term.kind == Term::key && term.rest == name : term.name == name))
    term = next_term(terms);
  return term;
}

struct Spellings {
  const Spelling* rows;
  int count;
};

}  // namespace weft::detail::text
#endif  // WEFT_TEXT_SPELLING_HPP

#ifndef WEFT_TEXT_WRITER_HPP
#define WEFT_TEXT_WRITER_HPP
// Writes the tokens of the text form: numbers, names and types.

#ifndef WEFT_TEXT_DECIMAL_HPP
#define WEFT_TEXT_DECIMAL_HPP
// Conversions between decimal digits and floating numbers, for constant evaluation, which <charconv> cannot do.
// They use only integers, so the floating-point environment has no say.

#include <bit>
#include <cstdint>


namespace weft::detail::text {

/// `digits * 10^exponent`.
struct Decimal {
  std::uint64_t digits;
  int exponent;
};

/// `mantissa * 2^exponent`, or with `inexact` a little more.
struct Binary {
  std::uint64_t mantissa;
  int exponent;
  bool inexact;
};

constexpr int bit_count(std::uint64_t value) { return 64 - std::countl_zero(value); }

/// `value * 2^twos * 10^tens`, rounded down, as a mantissa, which must fit 64 bits.
template <class Limb = std::uint32_t>
constexpr Binary scale_exactly(std::uint64_t value, int twos, int tens) {
  Limb limbs[48] = {static_cast<Limb>(value), static_cast<Limb>(value >> 32)};
  int count = 2;
  bool inexact = false;
  const int powers[] = {tens, twos + tens, -tens, -twos - tens};  // to multiply by 5 and 2, then to divide by them
  for (int turn = 0; turn < 4; ++turn) {
    const int most = turn % 2 == 0 ? 13 : 31;
    for (int left = powers[turn]; left > 0; left -= most) {
      std::uint64_t factor = turn % 2 == 0 ? 1 : std::uint64_t{1} << smaller(left, most), carry = 0;
      for (int i = turn % 2 == 0 ? smaller(left, most) : 0; i > 0; --i) factor *= 5;
      if (turn < 2) {
        for (int i = 0; i < count; ++i, carry >>= 32) limbs[i] = static_cast<Limb>(carry += limbs[i] * factor);
        if (carry != 0) limbs[count++] = static_cast<Limb>(carry);
      } else {
        for (int i = count - 1; i >= 0; --i, carry %= factor)
          limbs[i] = static_cast<Limb>((carry = carry << 32 | limbs[i]) / factor);
        inexact = inexact || carry != 0;
      }
    }
  }
  return {std::uint64_t{limbs[1]} << 32 | limbs[0], -twos, inexact};
}

/// The bits of a `float` or a `double`. Only `narrow` and `magnitude` take a sign.
template <class Real>
struct Bits {
  static constexpr int fraction = sizeof(Real) == 8 ? 52 : 23, least_exponent = sizeof(Real) == 8 ? -1074 : -149;
  static constexpr std::uint64_t one = 1, sign = one << (8 * sizeof(Real) - 1), infinity = sign - (one << fraction),
                                 nan = infinity | one << (fraction - 1);

  static constexpr std::uint64_t magnitude(std::uint64_t bits) { return bits & (sign - 1); }

  static constexpr Binary unpack(std::uint64_t bits) {
    const int field = static_cast<int>(bits >> fraction);
    return {(bits & ((one << fraction) - 1)) | (field > 0 ? one << fraction : 0), larger(field, 1) - 1 + least_exponent,
            false};
  }

  /// Ties go to even, and what is too large is `infinity`.
  static constexpr std::uint64_t nearest(Binary number) {
    const int dropped = larger(bit_count(number.mantissa) - fraction - 1, least_exponent - number.exponent);
    if (number.mantissa == 0 || dropped > 63) return 0;
    std::uint64_t kept = dropped > 0 ? number.mantissa >> dropped : number.mantissa << -dropped;
    if (dropped > 0) {
      const std::uint64_t half = one << (dropped - 1), rest = number.mantissa & (2 * half - 1);
      kept += rest > half || (rest == half && (number.inexact || kept % 2 != 0)) ? 1 : 0;
    }
    return smaller((static_cast<std::uint64_t>(dropped + number.exponent - least_exponent) << fraction) + kept,
                   infinity);
  }

  /// From the bits of a `double`.
  static constexpr std::uint64_t narrow(std::uint64_t bits) {
    using Wide = Bits<decltype(Real{} + 0.0)>;
    const std::uint64_t size = Wide::magnitude(bits);
    return (size == bits ? 0 : sign) | (size > Wide::infinity ? nan : nearest(Wide::unpack(size)));
  }

  /// A `float` is read by way of `double`, as Relay and Python read it.
  static constexpr std::uint64_t read(Decimal number) {
    if (number.digits == 0 || number.exponent < -345) return 0;
    if (number.exponent > 309) return infinity;
    // 1741647 / 2^19 is log2(10), so this leaves between 60 and 63 bits.
    const int twos = 61 - bit_count(number.digits) - (number.exponent * 1741647 >> 19);
    return narrow(Bits<decltype(Real{} + 0.0)>::nearest(scale_exactly(number.digits, twos, number.exponent)));
  }

  /// The fewest digits that `read` turns into these bits, which are finite; of two such, the nearer.
  static constexpr Decimal shortest(std::uint64_t bits) {
    if (bits == 0) return {0, 0};
    const Binary exact = unpack(bits);
    // 78913 / 2^18 is log10(2), so this leaves 18 or 19 digits.
    const int tens = 17 - ((bit_count(exact.mantissa) + exact.exponent - 1) * 78913 >> 18);
    const Binary all = scale_exactly(exact.mantissa, exact.exponent, tens);
    const std::uint64_t last_place = all.mantissa / exact.mantissa + 2;  // what is further away cannot read back
    std::uint64_t unit = 1'000'000'000'000'000'000U;
    for (int exponent = 18 - tens;; --exponent, unit /= 10) {
      const std::uint64_t low = all.mantissa / unit, rest = all.mantissa % unit;
      const bool up = 2 * rest > unit || (2 * rest == unit && (all.inexact || low % 2 != 0));
      for (int turn = 0; turn < 2; ++turn) {
        const bool above = up == (turn == 0);
        Decimal tried{low + (above ? 1 : 0), exponent};
        if ((above ? unit - rest : rest) > last_place || read(tried) != bits) continue;
        for (; tried.digits % 10 == 0; tried.digits /= 10) ++tried.exponent;
        return tried;
      }
    }
  }
};

}  // namespace weft::detail::text
#endif  // WEFT_TEXT_DECIMAL_HPP


namespace weft::detail::text {

/// Like the parser, it is a template so that a file which prints nothing does not build it.
template <class Char>
class Writer {
 public:
  List<Char>& out;
  List<std::uint64_t> local_names;  // the symbols that need no `$`
  bool marks_symbols = true;

  constexpr explicit Writer(List<Char>& target) : out(target) {}

  constexpr Writer& operator<<(char letter) { return out.push(letter), *this; }
  constexpr Writer& operator<<(const char* text) {
    while (*text != '\0') out.push(*text++);
    return *this;
  }
  constexpr Writer& operator<<(Word word) {
    for (int i = 0; i < word.size; ++i) out.push(word.chars[i]);
    return *this;
  }
  constexpr Writer& operator<<(std::uint64_t number) {
    if (number >= 10) *this << number / 10;
    return *this << static_cast<char>('0' + number % 10);
  }
  constexpr Writer& operator<<(index_t number) {
    const auto bits = static_cast<std::uint64_t>(number);
    return number < 0 ? *this << '-' << 0 - bits : *this << bits;
  }
  constexpr Writer& operator<<(int number) { return *this << index_t{number}; }
  constexpr Writer& operator<<(DType dtype) { return *this << type_names[static_cast<int>(dtype)]; }

  constexpr Writer& operator<<(const Dim& dim) {
    return dim.is_dyn() ? *this << '?' : write_dim(*this, dim, [this](std::uint64_t name) { symbol(name); });
  }
  constexpr Writer& operator<<(const StaticType& type) {
    if (type.rank == size_rank)
      return type.dims[0].is_dyn() ? *this << "size" : *this << "size[" << type.dims[0] << ']';
    if (type.rank == 0) return *this << type.dtype;
    *this << "Tensor[(";
    joined(type.rank, [&](int axis) { *this << type.dims[axis]; });
    return *this << "), " << type.dtype << ']';
  }

  /// `write(i)` for each of `count` items, with commas between them.
  template <class Write>
  constexpr void joined(int count, const Write& write) {
    for (int i = 0; i < count; ++i) {
      if (i > 0) *this << ", ";
      write(i);
    }
  }
  /// The same as a tuple, unless there is exactly one.
  template <class Write>
  constexpr void grouped(int count, const Write& write) {
    if (count != 1) *this << '(';
    joined(count, write);
    if (count != 1) *this << ')';
  }

  template <class Byte>
  constexpr void quoted(const Byte* bytes, int count, char quote) {
    *this << quote;
    for (int i = 0; i < count; ++i) {
      const auto byte = static_cast<unsigned char>(bytes[i]);
      if (byte < ' ' || byte > '~') {
        hex("\\x", byte, 2);
      } else {
        *this << (byte == quote || byte == '\\' ? "\\" : "") << static_cast<char>(byte);
      }
    }
    *this << quote;
  }

  /// A name that a user chose, in backquotes unless it reads back as it is.
  constexpr void name(Word word, bool with_dots) {
    bool plain = word.size > 0 && !is_reserved(word);
    for (int i = 0; plain && i < word.size; ++i) {
      const char letter = word.chars[i];
      const bool starts = i == 0 || word.chars[i - 1] == '.';
      plain = is_letter(letter) || (!starts && (is_digit(letter) || (with_dots && letter == '.' && i + 1 < word.size)));
    }
    plain ? void(*this << word) : quoted(word.chars, word.size, '`');
  }

  /// An element with the bits of a `literal` record.
  constexpr void element(index_t bits, DType dtype, bool with_suffix) {
    const auto raw = static_cast<std::uint64_t>(bits);
    if (dtype == DType::boolean) return void(*this << (bits != 0 ? "True" : "False"));
    if (dtype == DType::float64) {
      floating<double>(raw, with_suffix);
    } else if (is_floating(dtype)) {
      floating<float>(raw & 0xFFFFFFFFU, with_suffix);
    } else {
      dtype == DType::uint64 ? *this << raw : *this << bits;
    }
    if (with_suffix || (dtype == DType::uint64 && bits < 0)) *this << suffixes[static_cast<int>(dtype)];
  }

 private:
  constexpr void hex(const char* before, std::uint64_t value, int digits) {
    *this << before;
    while (digits-- > 0) *this << "0123456789abcdef"[value >> 4 * digits & 15];
  }

  constexpr void symbol(std::uint64_t packed) {
    bool local = !marks_symbols;
    for (const std::uint64_t known : local_names) local = local || known == packed;
    if (!local) *this << '$';
    Message letters;
    write_name(letters, packed);
    const bool hashed = packed >> 63 != 0;
    name({letters.chars, letters.size - (hashed ? 3 : 0)}, false);
    if (hashed) hex("#", packed, 7);
  }

  /// Without a suffix it must still read as floating.
  template <class Real>
  constexpr void floating(std::uint64_t bits, bool with_suffix) {
    const std::uint64_t size = Bits<Real>::magnitude(bits);
    if (size != bits) *this << '-';
    if (size >= Bits<Real>::infinity) return void(*this << (size == Bits<Real>::infinity ? "inf" : "nan"));
    const Decimal decimal = Bits<Real>::shortest(size);
    List<Char> digits;
    Writer(digits) << decimal.digits;
    const int whole = digits.size + decimal.exponent;  // digits before the point
    const bool scientific = whole > 16 || whole < -3;
    const int point = scientific ? 1 : whole;
    for (int at = smaller(point - 1, 0); at < larger(digits.size, point); ++at)
      *this << (at == point ? "." : "") << (at >= 0 && at < digits.size ? digits[at] : '0');
    if (scientific) *this << (whole > 0 ? "e+" : "e-") << (absolute(whole - 1) < 10 ? "0" : "") << absolute(whole - 1);
    if (!scientific && !with_suffix && point >= digits.size) *this << ".0";
  }
};

/// Whether a record is a literal, or its copy as a scalar of the type that it was written for.
constexpr bool is_plain_scalar(const Listing& unit, int id) {
  if (!unit.is(id, RecordKind::number)) return unit.is(id, RecordKind::literal);
  const Record& source = unit.records[unit.operand(id, 0)];
  const DType dtype = unit.records[id].type.dtype;
  return source.kind == RecordKind::literal && source.type.dtype == (is_half(dtype) ? DType::float32 : dtype);
}

/// The bits of such a record.
constexpr index_t scalar_bits(const Listing& unit, int id) {
  return unit.records[unit.is(id, RecordKind::number) ? unit.operand(id, 0) : id].bits;
}

/// Whether a record is a size that its type describes in full.
constexpr bool is_known_size(const Record& record) {
  return record.type.rank == size_rank && !record.type.dims[0].is_dyn() && record.kind != RecordKind::parameter &&
         record.kind != RecordKind::size_input;
}

}  // namespace weft::detail::text
#endif  // WEFT_TEXT_WRITER_HPP


namespace weft::detail::text {

/// The row by which a call is printed. It has no keys if the op is a user's.
template <class Table>
constexpr Spelling spelling_of(const Table& table, const Record& record) {
  const Descriptor& op = *record.op;
  if (calls(record, "divide") && is_integer(record.type.dtype)) return {"floor_divide", "", op.name, nullptr, 0};
  if (calls(record, "arange") && op.attribute_count == 0) return {"weft.arange", "", op.name, nullptr, 0};
  for (int i = 0; i < table.count; ++i) {
    if (table.rows[i].tag[0] == op.name[0] && same_name(table.rows[i].tag, op.name)) return table.rows[i];
  }
  return {op.name, "", op.name, nullptr, 0};
}

template <class Char>
class CallPrinter {
 protected:
  Writer<Char> out_;
  const Listing& unit_;
  List<int> names_;  // the number in the name of each record that has one

  constexpr CallPrinter(List<Char>& target, const Listing& unit, Spellings table)
      : out_(target), unit_(unit), names_(unit.size, -1), table_(table) {}

  /// Whether a record is written wherever it is used, instead of being given a name.
  constexpr bool is_inline(int id) const {
    const Record& record = unit_.records[id];
    return is_plain_scalar(unit_, id) || is_known_size(record) || record.kind == RecordKind::size_literal ||
           record.kind == RecordKind::range || record.kind == RecordKind::output || is_copy(id);
  }

  /// With `as_size`, a bare integer is known to be read as a size.
  constexpr void use(int id, bool as_size = false) {
    if (id < 0) return void(out_ << "None");
    const Record& record = unit_.records[id];
    if (is_plain_scalar(unit_, id)) {
      out_.element(scalar_bits(unit_, id), record.type.dtype, true);
    } else if (is_copy(id)) {
      use(unit_.operand(id, 0));
    } else if (is_known_size(record)) {
      as_size ? out_ << record.type.dims[0] : out_ << "size(" << record.type.dims[0] << ')';
    } else if (record.kind == RecordKind::size_literal) {
      out_ << "dyn(" << record.bits << ')';
    } else if (record.kind == RecordKind::range) {
      out_ << "range(";
      out_.joined(unit_.operand(id, 2) < 0 ? 2 : 3, [&](int i) { use(unit_.operand(id, i), true); });
      out_ << ')';
    } else if (record.kind == RecordKind::output) {
      output(unit_.operand(id, 0), static_cast<int>(record.bits));
    } else {
      out_ << (unit_.is_input(id) || record.kind == RecordKind::parameter ? "%x" : "%") << names_[id];
    }
  }
  /// Operands `first` to `last` of record `id`, as one value.
  constexpr void use_group(int id, int first, int last) {
    out_.grouped(last - first, [&](int i) { use(unit_.operand(id, first + i)); });
  }

  constexpr void call(int id) {
    const Record& record = unit_.records[id];
    const Spelling spelling = spelling_of(table_, record);
    out_.name(word_of(spelling.name), true);
    out_ << '(';
    joint_ = "";
    operands(id, spelling.terms);
    for (int which = 0; which < record.op->attribute_count; ++which) attribute(id, which, spelling);
    if (calls(record, "match_cast") && record.count == 1) {
      out_ << ", shape=[";
      out_.joined(record.type.rank, [&](int axis) { out_ << record.type.dims[axis]; });
      out_ << ']';
    }
    bool zero = false;
    for (int i = 1; calls(record, "reshape") && i < record.count; ++i)
      zero = zero || unit_.records[unit_.operand(id, i)].type.dims[0] == Dim(0);
    out_ << (zero ? ", allowzero=True)" : ")");
  }

  constexpr void table(int id, int axis, index_t& position) {
    const StaticType& type = unit_.records[id].type;
    if (axis == type.rank) return out_.element(constant_element(unit_, id, position++).bits, type.dtype, false);
    out_ << '[';
    out_.joined(static_cast<int>(type.dims[axis].constant), [&](int) { table(id, axis + 1, position); });
    out_ << ']';
  }

 private:
  Spellings table_;
  const char* joint_ = "";

  constexpr Writer<Char>& next_argument() { return out_ << std::exchange(joint_, ", "); }

  /// A scalar that a `number` record only renames.
  constexpr bool is_copy(int id) const {
    return unit_.is(id, RecordKind::number) &&
           same_type(unit_.records[id].type, unit_.records[unit_.operand(id, 0)].type);
  }

  constexpr void output(int source, int position) {
    int count = 0;
    while (unit_.is(source + 1 + count, RecordKind::output)) ++count;
    out_ << '%' << names_[source];
    if (unit_.is(source, RecordKind::scan)) {
      const int carried = static_cast<int>(unit_.records[source].bits);
      out_ << (position < carried ? ".0" : ".1");
      count = position < carried ? carried : count - carried;
      position -= position < carried ? 0 : carried;
    }
    if (count != 1) out_ << '.' << position;
  }

  constexpr void operands(int id, const char* terms) {
    const int count = unit_.records[id].op->operand_count;
    int next = 0;
    const auto rest = [&](const char* open, const char* close) {
      out_ << open;
      out_.joined(count - next, [&](int i) { use(unit_.operand(id, next + i), true); });
      out_ << close;
      next = count;
    };
    for (Term term = next_term(terms); term.kind != Term::end; term = next_term(terms)) {
      if (term.kind > Term::operand || (next == count && !term.list)) continue;
      next_argument();
      if (term.kind == Term::operand) out_ << term.name << '=';
      if (term.kind == Term::tuple || term.list) {
        rest(term.list ? "[" : "(", term.list ? "]" : count == 1 ? ",)" : ")");
      } else {
        use(unit_.operand(id, next++), true);
      }
    }
    if (next < count) rest(std::exchange(joint_, ", "), "");
  }

  constexpr void attribute(int id, int which, const Spelling& spelling) {
    const Descriptor& op = *unit_.records[id].op;
    const AttributeValue& given = op.attributes[which];
    const Word key = word_of(given.name);
    // An op ignores those that a Lower has handed on to it and that it does not know.
    if (find_attribute(op, given.name) != which ||
        (spelling.keys != nullptr && key.among(spelling.keys, spelling.key_count) < 0))
      return;
    const Term term = find_term(spelling.terms, key, true);
    next_argument().name(term.kind == Term::key ? term.name : key, false);
    out_ << '=';
    if (given.count < 0) {
      number_attribute(unit_.operand(id, attribute_operand(op, which)));
    } else if (key == "name") {
      out_.quoted(given.values, given.count, '"');
    } else if (given.count == 1 && (key == "out_type" || key == "pad_mode")) {
      out_ << '"' << (key == "out_type" ? type_names[given.values[0]] : pad_modes[given.values[0]]) << '"';
    } else if (given.count == 0 && !(key == "axis")) {
      out_ << "True";
    } else if (given.count == 1 && !term.list) {
      out_ << given.values[0];
    } else {
      out_ << '[';
      out_.joined(given.count, [&](int i) { out_ << given.values[i]; });
      out_ << ']';
    }
  }

  /// In an attribute a bare number is a `double`, whatever its suffix.
  constexpr void number_attribute(int id) {
    const DType dtype = unit_.records[id].type.dtype;
    if (!is_plain_scalar(unit_, id)) return use(id);
    if (dtype == DType::float64) return out_.element(scalar_bits(unit_, id), dtype, false);
    out_ << "copy(";
    use(id);
    out_ << ')';
  }
};

}  // namespace weft::detail::text
#endif  // WEFT_TEXT_CALL_PRINTER_HPP


namespace weft::detail::text {

template <class Char>
class Drawing {
 public:
  /// Appends the graph to `target`.
  Drawing(List<Char>& target, const Listing& unit, Spellings table) : out_(target), unit_(unit), table_(table) {
    out_ << "digraph weft {\n  node [shape=box];\n";
    const List<int> numbers(unit.size, 0);
    for (int id = 0, functions = 0, inputs = 0; id < unit.size; ++id)
      numbers[id] = unit.is(id, RecordKind::function) ? functions++ : unit.is_input(id) ? inputs++ : 0;
    nodes(0, unit.size, numbers);
    for (int id = 0; id < unit.size; ++id) {
      if (!unit.is(id, RecordKind::function)) continue;
      out_ << "  subgraph cluster" << id << " {\n  label=\"@f" << numbers[id] << "\";\n";
      nodes(id + 1, unit.other_end(id) + 1, numbers);
      out_ << "  }\n";
    }
    out_ << "  result [shape=ellipse];\n";
    // An edge inside a cluster would pull both its ends into it.
    for (int id = 0; id < unit.size; ++id) {
      for (int i = 0; is_drawn(id) && i < unit.records[id].count; ++i) edges(unit.operand(id, i), id);
    }
    for (int i = 0; i < unit.result_count; ++i) edges(unit.results[i], -1);
    out_ << "}\n";
  }

 private:
  Writer<Char> out_;
  const Listing& unit_;
  Spellings table_;

  /// Sizes that the types show are left out, and what only passes a value on becomes an edge.
  bool is_drawn(int id) const {
    const RecordKind kind = unit_.records[id].kind;
    return !is_known_size(unit_.records[id]) && !unit_.opens(id) && kind != RecordKind::output &&
           kind != RecordKind::range && kind != RecordKind::number;
  }

  void edges(int from, int to) {
    if (from < 0 || is_known_size(unit_.records[from])) return;
    if (!is_drawn(from)) {
      for (int i = 0; i < unit_.records[from].count; ++i) edges(unit_.operand(from, i), to);
      return;
    }
    out_ << "  n" << from << " -> ";
    to < 0 ? out_ << "result" : out_ << 'n' << to;
    out_ << (unit_.is(from, RecordKind::close) ? " [style=dashed];\n" : ";\n");
  }

  void nodes(int first, int last, const List<int>& numbers) {
    for (int id = first; id < last; ++id) {
      if (unit_.is(id, RecordKind::function)) {
        id = unit_.other_end(id);
      } else if (unit_.is(id, RecordKind::region)) {
        out_ << "  subgraph cluster" << id << " {\n  label=\"" << role_of_region(unit_.other_end(id)) << "\";\n";
        nodes(id + 1, unit_.other_end(id) + 1, numbers);
        out_ << "  }\n";
        id = unit_.other_end(id);
      } else if (is_drawn(id)) {
        node(id, numbers);
      }
    }
  }

  const char* role_of_region(int close) const {
    int user = close + 1;
    while (unit_.opens(user) || unit_.records[user].kind < RecordKind::branch)
      user = unit_.opens(user) ? unit_.other_end(user) + 1 : user + 1;
    if (unit_.is(user, RecordKind::branch)) return unit_.operand(user, 1) == close ? "then" : "else";
    return unit_.is(user, RecordKind::loop) && unit_.operand(user, 0) == close ? "test" : "step";
  }

  void node(int id, const List<int>& numbers) {
    List<Char> label;
    Writer<Char> text(label);
    text.marks_symbols = false;
    title(text, id, numbers);
    if (unit_.records[id].type.rank != no_type.rank) text << '\n' << unit_.records[id].type;
    for (int result = id + 1; unit_.is(result, RecordKind::output); ++result)
      text << '\n' << unit_.records[result].type;
    out_ << "  n" << id << " [label=\"";
    for (const Char letter : label) {
      const char* const escape = letter == '\n'   ? "\\n"
                                 : letter == '"'  ? "\\\""
                                 : letter == '\\' ? "\\\\"
                                 : letter == '&'  ? "&amp;"
                                                  : nullptr;
      escape != nullptr ? out_ << escape : out_ << letter;
    }
    const RecordKind kind = unit_.records[id].kind;
    out_ << (kind <= RecordKind::size_literal || kind == RecordKind::parameter || kind == RecordKind::close
                 ? "\", shape=ellipse];\n"
                 : "\"];\n");
  }

  void title(Writer<Char>& text, int id, const List<int>& numbers) const {
    const Record& record = unit_.records[id];
    switch (record.kind) {
      case RecordKind::call:
        text.name(word_of(spelling_of(table_, record).name), true);
        if (calls(record, "tap"))
          (text << ' ').quoted(record.op->attributes[0].values, record.op->attributes[0].count, '"');
        break;
      case RecordKind::literal:
      case RecordKind::size_literal: text.element(record.bits, record.type.dtype, false); break;
      case RecordKind::table: text << "constant"; break;
      case RecordKind::extent: text << "dim " << record.bits; break;
      case RecordKind::arithmetic: text << static_cast<char>(record.bits); break;
      case RecordKind::invoke: text << "@f" << numbers[unit_.other_end(unit_.operand(id, 0))]; break;
      case RecordKind::parameter: text << "parameter " << record.bits; break;
      case RecordKind::close: text << "result"; break;
      case RecordKind::as_size: text << "as_size"; break;
      case RecordKind::packed: text << "call_packed"; break;
      case RecordKind::branch: text << "if"; break;
      case RecordKind::loop: text << "while_loop"; break;
      case RecordKind::scan: text << "scan"; break;
      default: text << "%x" << numbers[id];
    }
  }
};

}  // namespace weft::detail::text
#endif  // WEFT_TEXT_DOT_HPP

#ifndef WEFT_TEXT_PRINTER_HPP
#define WEFT_TEXT_PRINTER_HPP
// Prints a module as text that parses back into an equal one.


namespace weft::detail::text {

template <class Char>
class Printer : CallPrinter<Char> {
  using Base = CallPrinter<Char>;
  using Base::names_, Base::out_, Base::unit_, Base::use, Base::use_group;

 public:
  /// Appends the text to `target`.
  constexpr Printer(List<Char>& target, const Listing& unit, Spellings table) : Base(target, unit, table) {
    out_ << "#[version = \"0.0.5\"]\n";
    for (int id = 0, count = 0; id < unit.size; ++id) {
      if (unit.records[id].kind == RecordKind::function) names_[id] = count++;
    }
    for (int id = 0; id < unit.size; ++id) {
      if (unit.records[id].kind != RecordKind::function) continue;
      out_ << "def @f" << names_[id];
      definition(body_of(unit.other_end(id)));
      out_ << '\n';
    }
    out_ << "def @main";
    definition({0, unit.size, unit.results, unit.result_count, -1});
  }

 private:
  struct Body {
    int first, last;
    const int* results;
    int result_count;
    int carried;  // how many results are the state of a scan, or -1
  };
  int depth_ = 0, value_count_ = 0, parameter_count_ = 0;

  constexpr Body body_of(int close, int carried = -1) const {
    return {unit_.other_end(close) + 1, close, unit_.operands_of(close), unit_.records[close].count, carried};
  }

  constexpr void list_parameters(const Body& body, List<int>& ids) const {
    for (int id = body.first; body.first == 0 ? id < body.last : unit_.is(id, RecordKind::parameter); ++id) {
      if (body.first > 0 || unit_.is_input(id)) ids.push(id);
    }
  }

  constexpr void definition(const Body& body) {
    List<int> ids;
    list_parameters(body, ids);
    out_.local_names.size = value_count_ = parameter_count_ = 0;
    for (const int id : ids) {
      const StaticType& type = unit_.records[id].type;
      for (int axis = 0; axis < extent_count(type.rank); ++axis) {
        if (type.dims[axis].is_symbol()) out_.local_names.push(type.dims[axis].name0);
      }
    }
    parameters(body);
    out_ << "-> ";
    out_.grouped(body.result_count, [&](int i) { out_ << unit_.records[body.results[i]].type; });
    out_ << ' ';
    block(body);
    out_ << '\n';
  }

  constexpr void parameters(const Body& body) {
    List<int> ids;
    list_parameters(body, ids);
    out_ << '(';
    out_.joined(ids.size, [&](int i) {
      out_ << "%x" << (names_[ids[i]] = parameter_count_++) << ": " << unit_.records[ids[i]].type;
    });
    out_ << ") ";
  }

  constexpr void new_line() {
    out_ << '\n';
    for (int i = 0; i < depth_; ++i) out_ << "  ";
  }

  /// Whether the results are just what record `id` gives, and nothing comes after it.
  constexpr bool ends_with(const Body& body, int id) const {
    if (body.carried >= 0 || body.result_count == 0 || unit_.is(id, RecordKind::scan)) return false;
    const int first = unit_.records[id].type.rank == no_type.rank ? id + 1 : id;
    bool same = first + body.result_count == body.last;
    for (int i = 0; same && i < body.result_count; ++i)
      same = body.results[i] == first + i && (first + i == id || unit_.is(first + i, RecordKind::output));
    return same;
  }

  constexpr void block(const Body& body) {
    out_ << '{';
    ++depth_;
    bool ended = false;
    for (int id = body.first; id < body.last; ++id) {
      if (unit_.opens(id)) {
        id = unit_.other_end(id);
      } else if (!unit_.is_input(id) && !unit_.is(id, RecordKind::parameter) && !this->is_inline(id)) {
        new_line();
        ended = ends_with(body, id);
        if (!ended) out_ << '%' << (names_[id] = value_count_++) << " = ";
        statement(id);
        if (!ended) out_ << ';';
      }
    }
    if (!ended) {
      new_line();
      const auto group = [&](int first, int last) {
        out_.grouped(last - first, [&](int i) { use(body.results[first + i]); });
      };
      body.carried < 0
          ? group(0, body.result_count)
          : out_.grouped(
                2, [&](int half) { half == 0 ? group(0, body.carried) : group(body.carried, body.result_count); });
    }
    --depth_;
    new_line();
    out_ << '}';
  }

  constexpr void function(int close, int carried = -1) {
    out_ << "fn ";
    parameters(body_of(close));
    block(body_of(close, carried));
    out_ << ", ";
  }

  constexpr void arguments(int id, int first) {
    out_ << '(';
    out_.joined(unit_.records[id].count - first, [&](int i) { use(unit_.operand(id, first + i)); });
    out_ << ')';
  }

  constexpr void statement(int id) {
    const Record& record = unit_.records[id];
    const int* const given = unit_.operands_of(id);
    const int bits = static_cast<int>(record.bits);
    index_t position = 0;
    switch (record.kind) {
      case RecordKind::call: return this->call(id);
      case RecordKind::arithmetic:
        use(given[0]);
        out_ << ' ' << static_cast<char>(bits) << ' ';
        return use(given[1], unit_.records[given[1]].type.dims[0].is_constant());
      case RecordKind::invoke: out_ << "@f" << names_[unit_.other_end(given[0])]; return arguments(id, 1);
      case RecordKind::packed: out_ << "call_packed"; return arguments(id, 0);
      case RecordKind::as_size: out_ << "as_size"; return arguments(id, 0);
      case RecordKind::branch:
        out_ << "if (";
        use(given[0]);
        out_ << ") ";
        block(body_of(given[1]));
        out_ << " else ";
        return block(body_of(given[2]));
      case RecordKind::loop:
        out_ << "while_loop(";
        function(given[0]);
        function(given[1]);
        use_group(id, 2, record.count);
        break;
      case RecordKind::scan:
        out_ << "scan(";
        function(given[0], bits);
        use_group(id, 1, 1 + bits);
        out_ << ", ";
        use_group(id, 1 + bits, record.count);
        break;
      case RecordKind::extent:
        out_ << "dim(";
        use(given[0]);
        out_ << ", axis=" << bits;
        break;
      default:
        out_ << (record.kind == RecordKind::table ? "constant(" : "number(");
        record.kind == RecordKind::table ? this->table(id, 0, position) : use(given[0]);
        out_ << ", dtype=\"" << record.type.dtype << '"';
    }
    out_ << ')';
  }
};

}  // namespace weft::detail::text
#endif  // WEFT_TEXT_PRINTER_HPP

#ifndef WEFT_TEXT_SPELLINGS_HPP
#define WEFT_TEXT_SPELLINGS_HPP
// How each op is written, for the parser and for the printer. An op without a row has its tag's name.

#ifndef WEFT_TEXT_CONTROL_FORMS_HPP
#define WEFT_TEXT_CONTROL_FORMS_HPP
// The forms of `if`, `while_loop` and `scan`. They look for mistakes first, so that each is reported with its line.

#ifndef WEFT_TEXT_OWN_FORMS_HPP
#define WEFT_TEXT_OWN_FORMS_HPP
// The calls that Relay lacks: those that handle sizes and numbers.
//
// A form gives a call its meaning: `apply(site, operands...)`. `site.get<"name">(fallback)` is an attribute,
// `attempt<Tag>(site, arguments...)` records an op, and `forward_to` does so with the site's other attributes.

#ifndef WEFT_TEXT_ANNOTATIONS_HPP
#define WEFT_TEXT_ANNOTATIONS_HPP
// Checks values against the types that the text gives them, and names those types in C++.

#ifndef WEFT_TEXT_VALUES_HPP
#define WEFT_TEXT_VALUES_HPP
// What a piece of Relay text stands for while it is traced, and how that becomes an op's argument.

#include <tuple>


namespace weft::detail::text {

/// Numbers without a suffix. Like C++ numbers they take the type of the tensor that they meet.
template <index_t Value>
struct Whole {
  static constexpr index_t value = Value;
  static constexpr std::conditional_t<Value == static_cast<int>(Value), int, index_t> number = Value;
};
template <index_t Bits>
struct Real {
  static constexpr double number = std::bit_cast<double>(Bits);
};
template <bool Value>
struct Truth {
  static constexpr index_t value = Value ? 1 : 0;
  static constexpr bool number = Value;
};
/// `?`.
struct AnySize {};
template <DType Type>
struct TypeName {
  using type = element_for<Type>;
};
template <char... Letters>
struct Quoted {
  static constexpr char chars[] = {Letters..., '\0'};
};

template <class T>
concept Untyped = requires { T::number; };
template <class T>
inline constexpr bool is_whole = false;
template <index_t Value>
inline constexpr bool is_whole<Whole<Value>> = true;
template <class T>
concept SizeLike = is_whole<T> || TypedExtent<T>;

/// Takes the place of a result, and of all that follows it. `Problem::message` says why.
template <class Problem>
struct Failure {
  using problem = Problem;
};
template <class T>
concept Failed = requires { typename T::problem; };

template <Text Cause>
struct Stated {
  static constexpr Message message = Message() << Cause.chars;
};
template <Text Cause>
using Refused = Failure<Stated<Cause>>;

template <class First, class... Rest>
constexpr auto first_failure(First first, Rest... rest) {
  if constexpr (Failed<First>) {
    return first;
  } else {
    return first_failure(rest...);
  }
}

/// A tuple of these, or the first that has failed.
template <class... Members>
constexpr auto all_of(Members... members) {
  if constexpr ((Failed<Members> || ...)) {
    return first_failure(members...);
  } else {
    return std::tuple<Members...>{members...};
  }
}

template <class Value>
constexpr auto as_extent(Value value) {
  if constexpr (is_whole<Value>) {
    return Constant<Value::value>{};
  } else {
    return value;
  }
}

/// With `Alone` there is no tensor whose type a number could take, so it has Relay's: `int32` or `float32`.
template <bool IsSize, bool Alone, class Value>
constexpr auto as_operand(Value value) {
  if constexpr (!Untyped<Value> || (IsSize && is_whole<Value>)) {
    return as_extent(value);
  } else if constexpr (Alone && std::floating_point<decltype(Value::number)>) {
    return static_cast<float>(Value::number);
  } else {
    return Value::number;
  }
}

template <class Tag, class... Arguments>
constexpr auto record_call(Module& unit, Arguments... arguments) {
  if constexpr (accepts<Tag, Arguments&...>) {
    return trace(unit, Invocation<Tag, Arguments&...>::apply(arguments...));
  } else {
    return Failure<Complaint<typename Invocation<Tag, Arguments&...>::signature>>{};
  }
}

template <class Tag, int... Position, class... Arguments>
constexpr auto attempt_at(Module& unit, std::integer_sequence<int, Position...>, Arguments... arguments) {
  constexpr bool alone = ((vote_of<Arguments>.weight < 50 || Position == Tag::own_type) && ...);
  return record_call<Tag>(unit, as_operand<(Position >= Tag::first_size), alone>(arguments)...);
}

template <class Value>
constexpr auto spread(Value value) {
  if constexpr (is_tuple<Value>) {
    return value;
  } else {
    return std::tuple{value};
  }
}

/// Records a call, or gives the `Failure` of the call or of an argument. A tuple stands for its members.
template <class Tag, class... Arguments>
constexpr auto attempt(Module& unit, Arguments... arguments) {
  if constexpr ((Failed<Arguments> || ...)) {
    return first_failure(arguments...);
  } else if constexpr ((is_tuple<Arguments> || ...)) {
    return std::apply([&](auto... flat) { return attempt<Tag>(unit, flat...); }, std::tuple_cat(spread(arguments)...));
  } else {
    return attempt_at<Tag>(unit, std::make_integer_sequence<int, sizeof...(Arguments)>{}, arguments...);
  }
}

template <char Sign, class Left, class Right>
constexpr auto size_arithmetic([[maybe_unused]] Module& unit, Left left, Right right) {
  const auto result = combine_extents<Sign>(as_extent(left), as_extent(right));
  if constexpr (!is_whole<Left> || !is_whole<Right>) {
    return trace(unit, result);
  } else if constexpr (IsConstant<std::remove_const_t<decltype(result)>>) {
    return Whole<decltype(result)::dim.constant>{};
  } else {
    return Refused<"integers without a suffix must stay below 2^52, and be divided by positive ones">{};
  }
}

template <class Key, class Value>
constexpr auto as_attribute([[maybe_unused]] Value value) {
  if constexpr (is_whole<Value> && word_of(Key::name) == "pad_value") {
    return number_attribute<Key>(Value::value);
  } else if constexpr (is_whole<Value>) {
    return Attribute<Key, Value::value>{};
  } else if constexpr (std::same_as<Value, Truth<true>>) {
    return Attribute<Key>{};
  } else if constexpr (Untyped<Value>) {
    return number_attribute<Key>(Value::number);
  } else if constexpr (requires { typename Value::type; }) {
    return Attribute<Key, static_cast<index_t>(dtype_of<typename Value::type>)>{};
  } else if constexpr (IsConstant<Value>) {
    return Attribute<Key, Value::dim.constant>{};
  } else if constexpr (TracedSize<Value> || WeakNumber<Value>) {
    return number_attribute<Key>(value);
  } else if constexpr (TensorLike<Value> && record_type<Value>().rank == 0) {
    return number_attribute<Key>(handle_to<NumberVar<typename Value::element_type>>(*value.unit, value.id));
  } else {
    return Refused<"an attribute must be a number, True, a string, or a list of integers">{};
  }
}
template <class Key, index_t... Values>
constexpr Attribute<Key, Values...> as_attribute(std::tuple<Whole<Values>...>) {
  return {};
}
template <class Key, char... Letters>
constexpr Attribute<Key, static_cast<unsigned char>(Letters)...> as_attribute(Quoted<Letters...>) {
  return {};
}

/// What a function can take and give: tensors, numbers and sizes, in any tree.
template <class Value>
inline constexpr bool is_data = []<class... Leaves>(Types<Leaves...>) {
  return ((Untyped<Leaves> || Element<OwnType<Leaves>>) && ...);
}(LeafKinds<Value>{});

using NotData = Refused<"only tensors, numbers, sizes and tuples of them can be passed and returned">;

/// Gives the numbers in a value their own types. With `AsArgument`, each size gets a record, to be a parameter.
template <bool AsArgument>
struct Settle {
  Module& unit;
  template <class Leaf>
  constexpr auto operator()(const Leaf& leaf) const {
    if constexpr (Untyped<Leaf>) {
      return TraceReturned{unit}(as_operand<false, true>(leaf));
    } else if constexpr (AsArgument && IsStatic<Leaf>) {
      return handle_to<SizeVar<dim_of<Leaf>>>(unit, id_of(unit, leaf));
    } else {
      return leaf;
    }
  }
};
template <bool AsArgument = false, class Value>
constexpr auto settle([[maybe_unused]] Module& unit, const Value& value) {
  if constexpr (Failed<Value>) {
    return value;
  } else if constexpr (!is_data<Value>) {
    return NotData{};
  } else {
    return map_leaves(Settle<AsArgument>{unit}, value);
  }
}

}  // namespace weft::detail::text
#endif  // WEFT_TEXT_VALUES_HPP


namespace weft {
namespace op {
/// Its operand, whose extents must be these sizes.
struct CheckShape : Reshaping<"check_shape", attr::None> {};
}  // namespace op

template <>
struct Rel<op::CheckShape> {
  static constexpr TensorType infer(auto, TensorType x, std::same_as<Size> auto... extents) {
    require<"the rank differs">(x, x.rank == sizeof...(extents));
    const Size wanted[] = {extents..., 0};
    for (int at = 0; at < x.rank && x.rank == sizeof...(extents); ++at) {
      require<"a value differs from its annotation">(x.dim(at) == wanted[at]);
      if (x.dim(at).is_dyn() || wanted[at].is_constant()) x.extents[at] = wanted[at].ref;
    }
    return x;
  }
};

namespace detail::text {

template <class Size>
inline constexpr Dim wanted_dim = dim_of<decltype(as_extent(Size{}))>;

/// `Tensor[(2, ?), float32]`.
constexpr void describe(Message& out, const StaticType& type) {
  (out << "Tensor[").list(type.rank, [&](int axis) { type.dims[axis].is_dyn() ? out << '?' : out << type.dims[axis]; });
  out << ", " << type_names[static_cast<int>(type.dtype)] << ']';
}

template <class Given>
constexpr void describe(Message& out) {
  if constexpr (TensorLike<Given>) {
    describe(out, Given::static_type);
  } else if constexpr (Tree<Given>) {
    out << "a tuple of " << static_cast<int>(member_count<Given>);
  } else {
    out << (TypedExtent<Given>                    ? "a size"
            : is_whole<Given>                     ? "an integer"
            : WeakNumber<Given> || Untyped<Given> ? "a number"
                                                  : "no value");
  }
}

template <class Wanted, class Given>
struct Mismatch {
  static constexpr Message message = [] {
    Message out;
    describe<Wanted>(out << "expected ");
    describe<Given>(out << ", got ");
    return out;
  }();
};

/// What a size name stands for, when it is written for axis `Axis` of `value`, or for `value` itself.
template <index_t Axis, class Value>
constexpr auto extent_of(const Value& value) {
  if constexpr (SizeLike<Value>) {
    return as_extent(value);
  } else if constexpr (!TensorLike<Value> || Axis >= record_type<Value>().rank) {
    return Constant<0>{};  // the check that follows refuses this value
  } else if constexpr (dim_at<Value, Axis>.is_dyn()) {
    return value.dim(Constant<Axis>{});
  } else {
    return StaticExtent<dim_at<Value, Axis>>{};
  }
}

template <index_t Axis, class Value, class Size>
constexpr auto or_own_extent(const Value& value, Size size) {
  if constexpr (std::same_as<Size, AnySize>) {
    return extent_of<Axis>(value);
  } else {
    return size;
  }
}

/// `value` as a tensor of type T with these sizes. What is certain records nothing.
template <class T, class Value, index_t... Axis, class... Sizes>
constexpr auto check_tensor(Module& unit, const Value& value, std::integer_sequence<index_t, Axis...> axes,
                            Sizes... sizes) {
  using Wanted = Shaped<T, wanted_dim<Sizes>...>;
  if constexpr (Untyped<Value> && sizeof...(Sizes) == 0) {
    if constexpr (NumberFor<decltype(Value::number), T>) {
      return trace(unit, hold<false, dtype_of<T>>(Value::number));
    } else {
      return Failure<Mismatch<Wanted, Value>>{};
    }
  } else if constexpr ((WeakNumber<Value> || TypedExtent<Value>) && sizeof...(Sizes) == 0) {
    return check_tensor<T>(unit, trace(unit, hold<false, dtype_of<T>>(value)), axes);
  } else if constexpr (!Fits<Value, Wanted>) {
    return Failure<Mismatch<Wanted, Value>>{};
  } else if constexpr (((std::same_as<Sizes, AnySize> ||
                         dims_equal(wanted_dim<Sizes>, Value::dims[Axis]) == Verdict::holds) &&
                        ...)) {
    return value;
  } else {
    return attempt<op::CheckShape>(unit, value, or_own_extent<Axis>(value, sizes)...);
  }
}

/// `value` as a size, which must be `sizes`, if there is one.
template <class Value, class... Sizes>
constexpr auto check_size([[maybe_unused]] Module& unit, const Value& value, [[maybe_unused]] Sizes... sizes) {
  if constexpr (!SizeLike<Value>) {
    return Failure<Mismatch<SizeVar<dyn>, Value>>{};
  } else if constexpr (((std::same_as<Sizes, AnySize> ||
                         dims_equal(wanted_dim<Sizes>, wanted_dim<Value>) == Verdict::holds) &&
                        ...)) {
    return as_extent(value);
  } else {
    const auto checked = attempt<op::CheckShape>(unit, attempt<op::Zeros>(unit, value), sizes...);
    return std::get<Failed<decltype(checked)> ? 0 : 1>(std::tuple{checked, as_extent(value)});
  }
}

/// A dimension of a type, with each size name as the symbol of that name.
template <class Program>
constexpr Dim symbolic_dim(int id) {
  const Node node = Program::node(id);
  if (node.kind == Syntax::infix)
    return dim_arithmetic(Program::text[node.at], symbolic_dim<Program>(Program::child(id, 0)),
                          symbolic_dim<Program>(Program::child(id, 1)));
  return node.kind == Syntax::any     ? dyn
         : node.kind == Syntax::whole ? Dim(node.value)
                                      : symbol_dim(static_cast<std::uint64_t>(node.value));
}
template <class Program, int Id>
inline constexpr Dim declared_dim = symbolic_dim<Program>(Id);

template <class Program, int Id>
using Children = std::make_integer_sequence<int, Program::node(Id).count>;

/// The C++ type of an argument that has exactly the type at `Id`.
template <class Program, int Id, int... Child>
constexpr auto declared(std::integer_sequence<int, Child...>) {
  constexpr Node node = Program::node(Id);
  if constexpr (node.kind == Syntax::list) {
    return std::type_identity<std::tuple<typename decltype(declared<Program, Program::child(Id, Child)>(
        Children<Program, Program::child(Id, Child)>{}))::type...>>{};
  } else if constexpr (node.kind == Syntax::tensor_type) {
    return std::type_identity<Tensor<element_for<node.dtype>, declared_dim<Program, Program::child(Id, Child)>...>>{};
  } else if constexpr ((declared_dim<Program, Program::child(Id, Child)>.is_dyn() && ...)) {
    return std::type_identity<index_t>{};
  } else {
    return std::type_identity<Extent<declared_dim<Program, Program::child(Id, 0)>>>{};
  }
}

}  // namespace detail::text
}  // namespace weft
#endif  // WEFT_TEXT_ANNOTATIONS_HPP


namespace weft::detail::text::form {

template <class Tag, class Site, class... Arguments>
constexpr auto forward_to(Site site, Arguments... arguments) {
  return site.template call<Tag>(arguments...);
}

template <class Tag>
struct Direct {
  static constexpr auto apply(auto site, auto... operands) { return forward_to<Tag>(site, operands...); }
};

/// `size(4)` is `4_c`.
struct StaticSize {
  static constexpr auto apply(auto, SizeLike auto size) { return as_extent(size); }
};

/// `dyn(4)` is a plain `4`.
struct DynSize {
  template <index_t Value>
  static constexpr auto apply(auto site, Whole<Value>) {
    return trace(site.unit, index_t{Value});
  }
};

struct Dimension {
  template <TensorLike Operand, index_t Axis>
    requires AxisOf<Constant<Axis>, Operand::rank>
  static constexpr auto apply(auto, Operand x, Whole<Axis>) {
    return x.dim(Constant<Axis>{});
  }
};

struct AsSize {
  template <PlainInteger T>
  static constexpr auto apply(auto, Var<T> scalar) {
    return as_size(scalar);
  }
};

/// A size or a scalar as a scalar of another type; unlike `cast`, it checks that a size fits.
struct AsNumber {
  template <class Value, DType Type>
    requires(TypedExtent<Value> || WeakNumber<Value> || (TensorLike<Value> && record_type<Value>().rank == 0))
  static constexpr auto apply(auto site, Value value, TypeName<Type>) {
    using Result = Var<element_for<Type>>;
    const int id = id_of(site.unit, value);
    return handle_to<Result>(site.unit, site.unit.add(RecordKind::number, Result::static_type, 0, &id, 1));
  }
};

struct SliceRange {
  template <class... Parts>
    requires(sizeof...(Parts) <= 3 && ((SizeLike<Parts> || std::same_as<Parts, None>) && ...))
  static constexpr auto apply(auto site, Parts... parts) {
    return trace(site.unit, range(as_extent(parts)...));
  }
};

struct MatchCast {
  template <TensorLike Operand, class... Sizes>
    requires((SizeLike<Sizes> || std::same_as<Sizes, AnySize>) && ...)
  static constexpr auto apply(auto site, Operand x, std::tuple<Sizes...> sizes) {
    if constexpr (((std::same_as<Sizes, AnySize> || !wanted_dim<Sizes>.is_dyn()) && ...)) {
      return attempt<op::MatchCast<wanted_dim<Sizes>...>>(site, x);
    } else {
      const auto axes = std::make_integer_sequence<index_t, sizeof...(Sizes)>{};
      return std::apply(
          [&](auto... each) { return check_tensor<typename Operand::element_type>(site.unit, x, axes, each...); },
          sizes);
    }
  }
};

}  // namespace weft::detail::text::form
#endif  // WEFT_TEXT_OWN_FORMS_HPP


namespace weft::detail::text::form {

template <class A, class B>
constexpr bool can_join() {
  if constexpr (!same_form<A, B>()) {
    return false;
  } else {
    return []<class... Left, class... Right>(Types<Left...>, Types<Right...>) {
      return ((larger(record_type<Left>().rank, 0) == larger(record_type<Right>().rank, 0) &&
               (!TensorLike<Left> || !TensorLike<Right> || record_type<Left>().dtype == record_type<Right>().dtype)) &&
              ...);
    }(LeafTypes<A>{}, LeafTypes<B>{});
  }
}

/// `Given` if it has failed, a new failure if no type holds both it and `Wanted`, and otherwise `None`.
template <class Wanted, class Given>
constexpr auto misfit() {
  if constexpr (Failed<Wanted> || Failed<Given>) {
    return first_failure(Wanted{}, Given{});
  } else if constexpr (!can_join<Wanted, Given>()) {
    return Failure<Mismatch<Wanted, Given>>{};
  } else {
    return None{};
  }
}

template <class Given>
using AsCondition =
    std::conditional_t<Failed<Given> || std::same_as<Given, Var<bool>> || std::same_as<Given, NumberVar<bool>>, Given,
                       Failure<Mismatch<Var<bool>, Given>>>;

template <class T>
concept Closure = requires { T::arity; };

/// A function as a loop calls it: with the members of each tuple, if it has that many parameters.
template <Closure Function, std::size_t Count>
struct Spreading {
  Function function;

  template <class... Arguments>
    requires(sizeof...(Arguments) == Count)
  constexpr auto operator()(const Arguments&... arguments) const {
    if constexpr (Function::arity == (std::tuple_size_v<decltype(spread(arguments))> + ...)) {
      return std::apply(function, std::tuple_cat(spread(arguments)...));
    } else if constexpr (Function::arity == sizeof...(Arguments)) {
      return function(arguments...);
    } else {
      return Refused<"the function's parameters do not match the loop's values">{};
    }
  }
};

struct Branch {
  static constexpr auto apply(Module& unit, auto condition, Closure auto then, Closure auto otherwise) {
    using Test = AsCondition<decltype(settle(unit, condition))>;
    using Arms = decltype(misfit<decltype(then()), decltype(otherwise())>());
    if constexpr (Failed<Test> || Failed<Arms>) {
      return first_failure(Test{}, Arms{});
    } else {
      return trace_branch(unit, settle(unit, condition), then, otherwise);
    }
  }
};

/// The widest state that `next` leads to, or the first failure on the way.
template <class State, class Next>
constexpr auto widest(const Next& next) {
  using Problem = decltype(misfit<State, decltype(next(State{}))>());
  if constexpr (Failed<Problem>) {
    return Problem{};
  } else if constexpr (std::same_as<Joined<State, decltype(next(State{}))>, State>) {
    return State{};
  } else {
    return widest<Joined<State, decltype(next(State{}))>>(next);
  }
}

template <class Value>
using Settled = decltype(settle(std::declval<Module&>(), Value{}));

struct WhileLoop {
  template <Closure Test, Closure Step, class Initial>
    requires is_data<Initial>
  static constexpr auto apply(auto site, Test test, Step step, Initial initial) {
    using State = decltype(widest<Joined<Settled<Initial>, Settled<Initial>>>(Spreading<Step, 1>{step}));
    if constexpr (Failed<State>) {
      return State{};
    } else if constexpr (Failed<AsCondition<decltype(Spreading<Test, 1>{test}(State{}))>>) {
      return AsCondition<decltype(Spreading<Test, 1>{test}(State{}))>{};
    } else {
      return trace_loop(site.unit, Spreading<Test, 1>{test}, Spreading<Step, 1>{step}, settle(site.unit, initial));
    }
  }
};

template <class Value>
inline constexpr bool are_sequences = []<class... Leaves>(Types<Leaves...>) {
  return sizeof...(Leaves) > 0 && ((TensorLike<Leaves> && record_type<Leaves>().rank > 0) && ...);
}(LeafKinds<Value>{});

/// The state that a scan's step leaves, for its type.
template <class Step, class Item>
struct StateAfter {
  template <class State>
  constexpr auto operator()(const State&) const {
    using Both = decltype(std::declval<Step>()(State{}, Item{}));
    if constexpr (Failed<Both>) {
      return Both{};
    } else if constexpr (std::tuple_size_v<decltype(spread(Both{}))> != 2) {
      return Refused<"scan: the step must return a tuple of the state and an output">{};
    } else {
      return std::tuple_element_t<0, Both>{};
    }
  }
};

struct Scan {
  template <Closure Step, class Initial, class Sequences>
    requires is_data<Initial> && are_sequences<Sequences>
  static constexpr auto apply(auto site, Step step, Initial initial, Sequences sequences) {
    using Next = StateAfter<Spreading<Step, 2>, decltype(map_leaves(ItemOf{}, sequences))>;
    using State = decltype(widest<Joined<Settled<Initial>, Settled<Initial>>>(Next{}));
    if constexpr (Failed<State>) {
      return State{};
    } else {
      return trace_scan(site.unit, Spreading<Step, 2>{step}, settle(site.unit, initial), sequences);
    }
  }
};

}  // namespace weft::detail::text::form
#endif  // WEFT_TEXT_CONTROL_FORMS_HPP

#ifndef WEFT_TEXT_RELAY_FORMS_HPP
#define WEFT_TEXT_RELAY_FORMS_HPP
// Relay's ops where they are not one of weft's under another name.


namespace weft::detail::text::form {

template <index_t Count>
using Indices = std::make_integer_sequence<index_t, Count>;

template <class Site, Text Name, class Fallback>
using Given = decltype(std::declval<Site>().template get<Name>(Fallback{}));

/// The integer or the truth that an attribute holds.
template <class Site, Text Name, index_t Fallback>
inline constexpr index_t integer = Given<Site, Name, Whole<Fallback>>::value;

/// Whether an attribute is this string; one that is absent is the empty one.
template <class Site, Text Name, Text Wanted>
inline constexpr bool says = requires { requires word_of(Given<Site, Name, Quoted<>>::chars) == Wanted.chars; };

template <class Site, Text... Names>
concept Integers = (requires { Given<Site, Names, Whole<0>>::value; } && ...);

template <class Site, class Value>
concept HasAxis = TensorLike<Value> && Integers<Site, "axis">;

/// The `axis` attribute, counted from the front.
template <class Site, int Rank, index_t Fallback>
inline constexpr index_t front_axis =
    integer<Site, "axis", Fallback> + (integer<Site, "axis", Fallback> < 0 ? Rank : 0);

using BadAxis = Refused<"an axis is out of range">;

template <TensorLike Value>
constexpr auto extents_of(const Value& x) {
  return [&]<index_t... Axis>(std::integer_sequence<index_t, Axis...>) {
    return std::tuple{x.dim(Constant<Axis>{})...};
  }(Indices<Value::rank>{});
}

/// `value` as the type that the `dtype` attribute names, if there is one.
template <class Site, class Value>
constexpr auto as_dtype(Site site, Value value) {
  using Named = Given<Site, "dtype", None>;
  if constexpr (Failed<Value> || std::same_as<Named, None> || std::same_as<Named, Quoted<>>) {
    return value;
  } else if constexpr (std::same_as<Named, TypeName<Value::static_type.dtype>>) {
    return value;
  } else {
    return attempt<op::Cast>(site, value, as_attribute<attr::OutType>(Named{}));
  }
}

struct Copy {
  static constexpr auto apply(auto, TensorLike auto x) { return x; }
};

/// At inference it changes nothing. Relay's gives a tuple, whose second member, the mask, is left out here.
struct Dropout {
  static constexpr auto apply(auto, TensorLike auto x) { return std::tuple{x}; }
};

/// `Tag(x, like's extents...)`.
template <class Tag>
struct ShapedLike {
  static constexpr auto apply(auto site, auto x, TensorLike auto like) {
    return attempt<Tag>(site, x, extents_of(like));
  }
};

template <index_t... Value>
struct FilledLike {
  template <TensorLike Like>
  static constexpr auto apply(auto site, Like like, auto... fill)
    requires(sizeof...(fill) + sizeof...(Value) == 1)
  {
    return attempt<op::Full>(site, Whole<Value>{}..., fill..., extents_of(like), out_type<typename Like::element_type>);
  }
};

struct CastLike {
  template <TensorLike Like>
  static constexpr auto apply(auto site, auto x, Like) {
    return attempt<op::Cast>(site, x, out_type<typename Like::element_type>);
  }
};

template <class Value>
concept IntegerValued = is_whole<Value> || (Element<OwnType<Value>> && is_integer(dtype_of<OwnType<Value>>));

/// On integers Relay's `divide` and `mod` round towards zero, and its `floor_` ops down, as weft's do.
struct Mod {
  static constexpr auto apply(auto site, auto a, auto b) {
    const auto rest = attempt<op::Remainder>(site, a, b);
    const auto crossed =
        attempt<op::NotEqual>(site, attempt<op::Less>(site, a, Whole<0>{}), attempt<op::Less>(site, b, Whole<0>{}));
    const auto moves = attempt<op::LogicalAnd>(site, crossed, attempt<op::NotEqual>(site, rest, Whole<0>{}));
    return attempt<op::Where>(site, moves, attempt<op::Subtract>(site, rest, b), rest);
  }
};
struct Divide {
  template <class A, class B>
  static constexpr auto apply(auto site, A a, B b) {
    if constexpr (IntegerValued<A> && IntegerValued<B>) {
      return attempt<op::Divide>(site, attempt<op::Subtract>(site, a, Mod::apply(site, a, b)), b);
    } else {
      return attempt<op::Divide>(site, a, b);
    }
  }
};
struct FloorDivide {
  template <class A, class B>
  static constexpr auto apply(auto site, A a, B b) {
    if constexpr (IntegerValued<A> && IntegerValued<B>) {
      return attempt<op::Divide>(site, a, b);
    } else {
      return attempt<op::Floor>(site, attempt<op::Divide>(site, a, b));
    }
  }
};

/// A 0 in `newshape` keeps that axis's extent, unless `allowzero` is set.
struct Reshape {
  template <index_t Axis, bool Keeps, class Value, class Size>
  static constexpr auto extent(const Value& x, Size size) {
    if constexpr (Keeps && std::same_as<Size, Whole<0>> && Axis < Value::rank) {
      return x.dim(Constant<Axis>{});
    } else {
      return size;
    }
  }
  template <Integers<"allowzero"> Site>
  static constexpr auto apply(Site site, TensorLike auto x, auto... given) {
    const auto sizes = std::tuple_cat(spread(given)...);
    return [&]<index_t... Axis>(std::integer_sequence<index_t, Axis...>) {
      return attempt<op::Reshape>(site, x, extent < Axis,
                                  integer<Site, "allowzero", 0> == 0 > (x, std::get<Axis>(sizes))...);
    }(Indices<std::tuple_size_v<decltype(sizes)>>{});
  }
};

struct BatchFlatten {
  static constexpr auto apply(auto site, auto x) { return attempt<op::Flatten>(site, x, axis<1>); }
};

struct ExpandDims {
  template <Integers<"num_newaxis"> Site>
  static constexpr auto apply(Site site, auto x) {
    if constexpr (integer<Site, "num_newaxis", 1> <= 0) {
      return x;
    } else {
      return repeat<integer<Site, "num_newaxis", 1>>(site, x);
    }
  }
  template <index_t Times>
  static constexpr auto repeat(auto site, auto x) {
    if constexpr (Times == 0 || Failed<decltype(x)>) {
      return x;
    } else {
      return repeat<Times - 1>(site, forward_to<op::ExpandDims>(site, x));
    }
  }
};

struct StridedSlice {
  /// The pick for an axis, which is entry `Entry` of the lists if there is one.
  template <index_t Entry, class Site, class Begin, class End>
  static constexpr auto pick(Site site, const Begin& begin, const End& end) {
    const auto entry = []<class List>(const List& list) {
      if constexpr (Entry >= 0 && Entry < static_cast<index_t>(std::tuple_size_v<List>)) {
        using Item = std::tuple_element_t<Entry, List>;
        // Relay's front ends write the largest or the smallest integer for "to the end".
        if constexpr (is_whole<Item>) {
          return Whole<smaller(larger(Item::value, -(index_t{1} << 48)), index_t{1} << 48)>{};
        } else {
          return std::get<Entry>(list);
        }
      } else {
        return None{};
      }
    };
    return SliceRange::apply(site, entry(begin), entry(end), entry(spread(site.template get<"strides">(std::tuple{}))));
  }
  template <index_t... Axes>
  static constexpr index_t entry_for(index_t axis, index_t rank, std::tuple<Whole<Axes>...>) {
    index_t at = 0, found = sizeof...(Axes) == 0 ? axis : -1;
    ((found = Axes == axis || Axes + rank == axis ? at : found, ++at), ...);
    return found;
  }
  template <class Site, TensorLike Value, SizeLike... Begin, SizeLike... End>
  static constexpr auto apply(Site site, Value x, std::tuple<Begin...> begin, std::tuple<End...> end) {
    using Axes = Given<Site, "axes", std::tuple<>>;
    return [&]<index_t... Axis>(std::integer_sequence<index_t, Axis...>) {
      constexpr std::size_t used = (0U + ... + (entry_for(Axis, Value::rank, Axes{}) >= 0 ? 1U : 0U));
      if constexpr (used < std::tuple_size_v<Axes> || used < sizeof...(Begin) || used < sizeof...(End)) {
        return Refused<"strided_slice: begin, end and axes do not fit the operand's axes">{};
      } else {
        return attempt<op::Slice>(site, x, std::tuple{pick<entry_for(Axis, Value::rank, Axes{})>(site, begin, end)...});
      }
    }(Indices<Value::rank>{});
  }
};

struct Split {
  template <index_t Parts>
    requires(Parts > 0 && Parts <= 256)
  static constexpr auto apply(auto site, auto x, Whole<Parts> parts) {
    return [&]<index_t... Which>(std::integer_sequence<index_t, Which...>) {
      return all_of(forward_to<op::SplitPart>(site, x, parts, Whole<Which>{})...);
    }(Indices<Parts>{});
  }
  template <class Site, class Value, index_t... Cuts>
    requires HasAxis<Site, Value>
  static constexpr auto apply(Site site, Value x, std::tuple<Whole<Cuts>...>) {
    constexpr index_t along = front_axis<Site, Value::rank, 0>;
    if constexpr (along < 0 || along >= Value::rank) {
      return BadAxis{};
    } else {
      const std::tuple cuts{Constant<0>{}, Constant<Cuts>{}..., x.dim(Constant<along>{})};
      return [&]<index_t... Which>(std::integer_sequence<index_t, Which...>) {
        return all_of(forward_to<op::Narrow>(site, x, std::get<Which>(cuts),
                                             std::get<Which + 1>(cuts) - std::get<Which>(cuts))...);
      }(Indices<sizeof...(Cuts) + 1>{});
    }
  }
};

/// One pair of amounts for each axis.
struct Pad {
  template <index_t Axis = 0, class Site, class Value, class Fill, class... Pairs>
  static constexpr auto along(Site site, Value x, Fill fill, const std::tuple<Pairs...>& widths) {
    if constexpr (Axis == sizeof...(Pairs) || Failed<Value>) {
      return x;
    } else if constexpr (std::same_as<std::tuple_element_t<Axis, std::tuple<Pairs...>>,
                                      std::tuple<Whole<0>, Whole<0>>>) {
      return along<Axis + 1>(site, x, fill, widths);
    } else if constexpr (std::same_as<Given<Site, "pad_mode", None>, None>) {
      return along<Axis + 1>(
          site, attempt<op::Pad>(site, x, std::get<Axis>(widths), axis<Axis>, as_attribute<attr::PadValue>(fill)), fill,
          widths);
    } else {
      return along<Axis + 1>(site, forward_to<op::Pad>(site, x, std::get<Axis>(widths), axis<Axis>), fill, widths);
    }
  }
  template <TensorLike Value, class... Pairs>
    requires(sizeof...(Pairs) == Value::rank)
  static constexpr auto apply(auto site, Value x, auto fill, std::tuple<Pairs...> widths) {
    return along(site, x, fill, widths);
  }
  template <class... Pairs>
  static constexpr auto apply(auto site, auto x, std::tuple<Pairs...> widths)
      -> decltype(apply(site, x, Whole<0>{}, widths)) {
    return apply(site, x, Whole<0>{}, widths);
  }
};

/// Without an axis it reads the flattened tensor, and unless `mode` says otherwise it clamps the indices.
struct Take {
  template <class Site, class Value>
    requires HasAxis<Site, Value>
  static constexpr auto apply(Site site, Value x, auto indices) {
    constexpr index_t along = front_axis<Site, Value::rank, 0>;
    if constexpr (std::same_as<Given<Site, "axis", None>, None> && Value::rank != 1) {
      return apply(site, flatten(x), indices);
    } else if constexpr (along < 0 || along >= Value::rank) {
      return BadAxis{};
    } else if constexpr (says<Site, "mode", "fast">) {
      return forward_to<op::Take>(site, x, indices);
    } else if constexpr (says<Site, "mode", "wrap">) {
      return forward_to<op::Take>(site, x, attempt<op::Remainder>(site, indices, x.dim(Constant<along>{})));
    } else if constexpr (says<Site, "mode", "clip"> || says<Site, "mode", "">) {
      const auto last = x.dim(Constant<along>{}) - Constant<1>{};
      return forward_to<op::Take>(
          site, x, attempt<op::Clip>(site, attempt<op::Cast>(site, indices, out_type<index_t>), Whole<0>{}, last));
    } else {
      return Refused<"take: mode is clip, wrap or fast">{};
    }
  }
};

struct OneHot {
  static constexpr auto apply(auto site, auto indices, auto on, auto off, auto depth) {
    const auto chosen = attempt<op::Equal>(
        site, attempt<op::ExpandDims>(site, attempt<op::Cast>(site, indices, out_type<index_t>), axis<-1>),
        attempt<op::Arange>(site, depth));
    return as_dtype(site, attempt<op::Where>(site, chosen, on, off));
  }
};

/// Relay's `arange` gives `float32` unless told otherwise.
struct Arange {
  template <class Site, class... Bounds>
  static constexpr auto apply(Site site, Bounds... bounds) {
    using Named = Given<Site, "dtype", TypeName<DType::float32>>;
    if constexpr ((Untyped<Bounds> && ...) && !(is_whole<Bounds> && ...) && sizeof...(Bounds) <= 3) {
      return trace(site.unit, arange<typename Named::type>(Bounds::number...));
    } else {
      return attempt<op::Arange>(site, bounds..., out_type<typename Named::type>);
    }
  }
};

/// `is_ascend` instead of `descending`, and a `dtype` for the result.
template <class Tag>
struct Ordered {
  template <Integers<"is_ascend"> Site>
  static constexpr auto apply(Site site, auto x) {
    if constexpr (integer<Site, "is_ascend", 1> != 0) {
      return as_dtype(site, forward_to<Tag>(site, x));
    } else {
      return as_dtype(site, forward_to<Tag>(site, x, descending));
    }
  }
};

struct TopK {
  template <Integers<"is_ascend"> Site>
  static constexpr auto apply(Site site, auto x, auto count) {
    using Tag = std::conditional_t<integer<Site, "is_ascend", 0> != 0, op::Rank, op::TopK>;
    const auto positions = forward_to<Tag>(site, x, count);
    if constexpr (says<Site, "ret_type", "indices">) {
      return as_dtype(site, positions);
    } else if constexpr (says<Site, "ret_type", "values">) {
      return forward_to<op::Gather>(site, x, positions);
    } else if constexpr (says<Site, "ret_type", "both"> || says<Site, "ret_type", "">) {
      const auto values = forward_to<op::Gather>(site, x, positions);
      return all_of(values, as_dtype(site, positions));
    } else {
      return Refused<"topk: ret_type is both, values or indices">{};
    }
  }
  static constexpr auto apply(auto site, auto x) -> decltype(apply(site, x, Whole<1>{})) {
    return apply(site, x, Whole<1>{});
  }
};

/// Takes the mean as its second operand.
struct Variance {
  static constexpr auto apply(auto site, auto x, auto centre) {
    return forward_to<op::Mean>(site, attempt<op::Square>(site, attempt<op::Subtract>(site, x, centre)));
  }
};

struct BiasAdd {
  template <class Site, class Value, TensorLike Bias>
    requires HasAxis<Site, Value> && (Bias::rank == 1)
  static constexpr auto apply(Site site, Value x, Bias bias) {
    constexpr index_t along = front_axis<Site, Value::rank, 1>;
    if constexpr (along < 0 || along >= Value::rank) {
      return BadAxis{};
    } else if constexpr (along == Value::rank - 1) {
      return attempt<op::Add>(site, x, bias);
    } else {
      return attempt<op::Add>(site, x, with_trailing_axes<Value::rank - 1 - along>(bias));
    }
  }
};

/// A product whose operands may be transposed; `nn.batch_matmul` does that to its second by default.
template <bool TransposesB>
struct Matmul {
  template <bool Swaps, TensorLike Value>
  static constexpr auto oriented(Value x) {
    if constexpr (!Swaps || Value::rank < 2) {
      return x;
    } else {
      return [&]<index_t... Lead>(std::integer_sequence<index_t, Lead...>) {
        return transpose(x, axes<Lead..., Value::rank - 1, Value::rank - 2>);
      }(Indices<Value::rank - 2>{});
    }
  }
  template <Integers<"transpose_a", "transpose_b"> Site>
  static constexpr auto apply(Site site, TensorLike auto a, TensorLike auto b) {
    const auto left = oriented < integer<Site, "transpose_a", 0> != 0 > (a);
    return forward_to<op::Matmul>(site, left, oriented < integer<Site, "transpose_b", TransposesB> != 0 > (b));
  }
};

/// Over any one axis, which is moved to the end and back.
struct LayerNorm {
  template <class Site, class Value>
    requires HasAxis<Site, Value>
  static constexpr auto apply(Site site, Value x, auto... parameters) {
    constexpr index_t last = Value::rank - 1, along = front_axis<Site, Value::rank, -1>;
    if constexpr (along == last) {
      return forward_to<op::LayerNorm>(site, x, parameters...);
    } else if constexpr (along < 0 || along > last) {
      return BadAxis{};
    } else {
      const auto swap = []<index_t... Axis>(std::integer_sequence<index_t, Axis...>) {
        return axes<(Axis == along ? last : Axis == last ? along : Axis)...>;
      }(Indices<Value::rank>{});
      return attempt<op::Transpose>(site, forward_to<op::LayerNorm>(site, transpose(x, swap), parameters...), swap);
    }
  }
};

}  // namespace weft::detail::text::form
#endif  // WEFT_TEXT_RELAY_FORMS_HPP


namespace weft::detail::text {

template <class... Keys>
struct KeyNames {
  using types = std::tuple<Keys...>;
  static constexpr const char* names[] = {Keys::name..., ""};
  static constexpr int count = sizeof...(Keys);
};
/// An op that lists no attributes takes any, which in text means those of the built-in ops.
template <>
struct KeyNames<> : KeyNames<attr::Axis, attr::KeepDims, attr::OutType, attr::Epsilon, attr::Approximate,
                             attr::AllowEmpty, attr::Descending, attr::PadValue, attr::PadMode> {};

/// Stands for the tag of a row that only parses, and lists the attributes that its form passes on.
template <class... Keys>
struct Takes : Op<"", attr::None, Keys...> {};

/// See `Spelling`. The tag's own name, alone or after `weft.`, means `Tag` with no terms and no form.
template <class Tag, class Form = form::Direct<Tag>>
struct Row {
  using tag_type = Tag;
  using form_type = Form;
  using keys = typename Tag::template keys<KeyNames>;
  const char* name = Tag::name;
  const char* terms = "";
};

template <class... Rows>
struct RowTable {
  using rows = std::tuple<Rows...>;
  Spelling items[sizeof...(Rows)];

  constexpr explicit RowTable(Rows... each)
      : items{{each.name, each.terms, Rows::tag_type::name, Rows::keys::names, Rows::keys::count}...} {}
  constexpr Spellings all() const { return {items, sizeof...(Rows)}; }
};

// `Row` is a parameter so that the table costs nothing to build until it is used.
template <template <class...> class Row, class... ExtraOps>
constexpr auto make_spellings() {
  const char* const reducing = "[axis]:axis exclude=False";
  const char* const finding = "[axis]:axis exclude=False select_last_index=False";
  const char* const shaping = "[shape] dtype:out_type";
  const char* const multiplying = "out_dtype:out_type transpose_a? transpose_b? units?";
  return RowTable{
      // Pointwise.
      Row<op::Add>{}, Row<op::Subtract>{}, Row<op::Multiply>{}, Row<op::Divide, form::Divide>{},
      Row<op::Remainder>{"floor_mod"}, Row<Takes<>, form::FloorDivide>{"floor_divide"}, Row<Takes<>, form::Mod>{"mod"},
      Row<op::Negate>{"negative"}, Row<op::Equal>{}, Row<op::NotEqual>{}, Row<op::Less>{}, Row<op::LessEqual>{},
      Row<op::Greater>{}, Row<op::GreaterEqual>{}, Row<op::LogicalAnd>{}, Row<op::LogicalOr>{}, Row<op::LogicalNot>{},
      Row<op::BitAnd>{"bitwise_and"}, Row<op::BitOr>{"bitwise_or"}, Row<op::BitXor>{"bitwise_xor"},
      Row<op::BitNot>{"bitwise_not"}, Row<op::ShiftLeft>{"left_shift"}, Row<op::ShiftRight>{"right_shift"},
      Row<op::Where>{}, Row<op::Cast>{"cast", "dtype:out_type"}, Row<op::Abs>{}, Row<op::Sign>{}, Row<op::Square>{},
      Row<op::Power>{"power"}, Row<op::Sqrt>{}, Row<op::Rsqrt>{}, Row<op::Exp>{}, Row<op::Expm1>{}, Row<op::Log>{},
      Row<op::Log1p>{}, Row<op::Sin>{}, Row<op::Cos>{}, Row<op::Tanh>{}, Row<op::Erf>{}, Row<op::Floor>{},
      Row<op::Ceil>{}, Row<op::Round>{}, Row<op::Minimum>{}, Row<op::Maximum>{}, Row<op::Clip>{"clip", "_ a_min a_max"},
      Row<op::IsNan>{}, Row<Takes<>, form::Copy>{"copy"}, Row<Takes<>, form::CastLike>{"cast_like"},
      // Activations.
      Row<op::Relu>{"nn.relu"}, Row<op::LeakyRelu>{"nn.leaky_relu", "_ alpha"}, Row<op::Sigmoid>{},
      Row<op::Gelu>{"nn.gelu"}, Row<op::Silu>{"nn.silu"}, Row<op::Softplus>{"nn.softplus"},
      Row<op::Hardswish>{"nn.hardswish"},
      // Views.
      Row<op::Reshape, form::Reshape>{"reshape", "_ [newshape] allowzero?"}, Row<op::Flatten>{}, Row<op::Tap>{},
      Row<op::Squeeze>{"squeeze", "[axis]:axis"}, Row<op::ExpandDims, form::ExpandDims>{"expand_dims", "num_newaxis?"},
      Row<Takes<>, form::MatchCast>{"match_cast", "_ [shape]"}, Row<op::CheckShape>{"check_shape", "_ [shape]"},
      Row<op::Transpose>{"transpose", "[axes]:axis"}, Row<op::Flip>{"reverse"}, Row<op::Slice>{},
      Row<op::Narrow>{"narrow", "_ start length"}, Row<op::SplitPart>{"weft.split"},
      Row<op::BroadcastTo>{"broadcast_to", "_ [shape]"}, Row<op::Tile>{"tile", "_ [reps]"},
      Row<op::Pad>{"pad", "_ before after"}, Row<Takes<>, form::ShapedLike<op::Reshape>>{"reshape_like"},
      Row<Takes<>, form::ShapedLike<op::BroadcastTo>>{"broadcast_to_like"},
      Row<Takes<>, form::BatchFlatten>{"nn.batch_flatten"},
      Row<Takes<>, form::StridedSlice>{"strided_slice", "_ begin end strides? axes? slice_mode=end"},
      Row<Takes<attr::Axis>, form::Split>{"split", "_ indices_or_sections"},
      Row<Takes<attr::PadMode>, form::Pad>{"nn.pad", "_ pad_width"},
      // Joins and lookups.
      Row<op::Concat>{"concatenate", "(_)"}, Row<op::Stack>{"stack", "(_)"},
      Row<op::UpdateSlice>{"update_slice", "_ _ start"}, Row<op::Take>{"weft.take"}, Row<op::TakeAlongAxis>{},
      Row<op::ScatterAdd>{}, Row<op::OneHot>{"weft.one_hot"},
      Row<Takes<attr::Axis>, form::Take>{"take", "mode? batch_dims=0"},
      Row<Takes<>, form::OneHot>{"one_hot", "_ _ _ depth dtype? axis=-1"},
      // Creation.
      Row<op::Zeros>{"zeros", shaping}, Row<op::Ones>{"ones", shaping},
      Row<op::Full>{"full", "_ [shape] dtype:out_type"}, Row<op::Arange, form::Arange>{"arange", "dtype:out_type"},
      Row<op::Eye>{"eye", "dtype:out_type"}, Row<op::RandomUniform>{"random_uniform", "_ [shape] dtype:out_type"},
      Row<op::RandomNormal>{"random_normal", "_ [shape] dtype:out_type"},
      Row<Takes<>, form::FilledLike<0>>{"zeros_like"}, Row<Takes<>, form::FilledLike<1>>{"ones_like"},
      Row<Takes<>, form::FilledLike<>>{"full_like"},
      // Reductions, and order along an axis.
      Row<op::Sum>{"sum", reducing}, Row<op::Prod>{"prod", reducing}, Row<op::Mean>{"mean", reducing},
      Row<op::Variance>{"var", reducing}, Row<op::Max>{"max", reducing}, Row<op::Min>{"min", reducing},
      Row<op::ArgMax>{"argmax", finding}, Row<op::ArgMin>{"argmin", finding}, Row<op::Any>{"any", reducing},
      Row<op::All>{"all", reducing}, Row<op::LogSumExp>{"logsumexp", reducing},
      Row<Takes<attr::Axis, attr::KeepDims>, form::Variance>{"variance", "exclude=False unbiased=False"},
      Row<op::CumSum, form::Ordered<op::CumSum>>{"cumsum", "dtype? exclusive=False"},
      Row<op::Sort, form::Ordered<op::Sort>>{"sort", "is_ascend?"},
      Row<op::ArgSort, form::Ordered<op::ArgSort>>{"argsort", "is_ascend? dtype?"}, Row<op::TopK>{"weft.topk"},
      Row<Takes<attr::Axis>, form::TopK>{"topk", "_ k ret_type? is_ascend? dtype?"},
      // Products and layers.
      Row<op::Matmul, form::Matmul<false>>{"nn.matmul", multiplying},
      Row<Takes<attr::OutType>, form::Matmul<true>>{"nn.batch_matmul", multiplying},
      Row<op::Dense>{"nn.dense", "out_dtype:out_type units?"}, Row<Takes<>, form::BiasAdd>{"nn.bias_add", "axis?"},
      Row<op::Softmax>{"nn.softmax"}, Row<op::LogSoftmax>{"nn.log_softmax"},
      Row<op::LayerNorm, form::LayerNorm>{"nn.layer_norm", "axis? center=True scale=True"},
      Row<op::RmsNorm>{"nn.rms_norm"}, Row<Takes<>, form::Dropout>{"nn.dropout", "rate?"},
      // What the ops above lower to.
      Row<op::Gather>{}, Row<op::GatherRows>{}, Row<op::CheckIndices>{}, Row<op::Scatter>{"weft.scatter"},
      Row<op::Scan>{"weft.scan"}, Row<op::Rank>{}, Row<op::Count>{}, Row<op::Contract>{},
      // Sizes, numbers and loops.
      Row<Takes<>, form::StaticSize>{"size"}, Row<Takes<>, form::DynSize>{"dyn"},
      Row<Takes<>, form::Dimension>{"dim", "_ axis"}, Row<Takes<>, form::AsSize>{"as_size"},
      Row<Takes<>, form::AsNumber>{"number", "_ dtype"}, Row<Takes<>, form::SliceRange>{"range"},
      Row<Takes<>, form::WhileLoop>{"while_loop"}, Row<Takes<>, form::Scan>{"scan"}, Row<ExtraOps>{}...};
}

template <class... ExtraOps>
inline constexpr auto spellings = make_spellings<Row, ExtraOps...>();

}  // namespace weft::detail::text
#endif  // WEFT_TEXT_SPELLINGS_HPP


namespace weft {
namespace detail::text {

/// The built-in spellings, which a template names through one of its parameters so as to build them only when used.
template <class, class... NoOps>
constexpr Spellings built_in() {
  return spellings<NoOps...>.all();
}

/// The module of an expression. An input that is a C++ number has `-1 - bits` as its place among the `Inputs`.
template <class Source>
struct ExpressionModule {
  static constexpr int room = 256;

  static constexpr void build(Module& unit, List<int>& results) {
    push_ids(results, trace(unit, Unknown<Source>{}));
    for (const Leaf& leaf : unit.leaves) {
      Record& record = unit.records[leaf.record];
      if (leaf.value_bytes > 0) record.bits = -1 - leaf.buffer;
      if (leaf.buffer < 0 && record.type.dims[0].is_dyn()) record.bits = -1 - leaf.first_fact;
    }
  }
};

/// A record without its op's rules. If the program could reach those at run time, all would have to be compiled.
struct Inert {
  Record record;
  Descriptor op;
};

template <class Source>
inline constexpr auto inert_records = [] {
  const Listing& unit = Built<Source>::listing;
  Trimmed<Inert, Built<Source>::listing.size> all{};
  for (int id = 0; id < unit.size; ++id) {
    Inert& copy = all.items[id];
    copy.record = unit.records[id];
    copy.record.origin = nullptr;
    if (const Descriptor* op = std::exchange(copy.record.op, nullptr); copy.record.kind == RecordKind::call) {
      copy.op.name = op->name;
      copy.op.operand_count = op->operand_count;
      copy.op.attributes = op->attributes;
      copy.op.attribute_count = op->attribute_count;
    }
  }
  return all;
}();

/// What `Output` writes for the module, with the values of the numbers among its inputs.
template <class Output>
WEFT_NOINLINE std::string render_records(Listing unit, const Inert* inert, const index_t* numbers,
                                         const index_t* facts) {
  List<Record> records;
  for (int id = 0; id < unit.size; ++id) {
    Record record = inert[id].record;
    record.op = &inert[id].op;
    if (record.kind == RecordKind::size_input && record.bits < 0) {
      record.kind = RecordKind::size_literal;
      record.bits = facts[-1 - record.bits];
    } else if (record.kind == RecordKind::input && record.bits < 0) {
      record.kind = RecordKind::literal;
      const index_t bits = numbers[-1 - record.bits];
      record.bits = is_integer(record.type.dtype) ? wrapped(static_cast<std::uint64_t>(bits), record.type.dtype) : bits;
    }
    records.push(record);
  }
  unit.records = records.items;
  List<char> text;
  const Output output(text, unit, built_in<Output>());
  return {text.items, static_cast<std::size_t>(text.size)};
}

template <class Output, class Source>
std::string render_module(const index_t* numbers = nullptr, const index_t* facts = nullptr) {
  using Whole = Built<Source>;
  constexpr int size = Whole::listing.size, result_count = Whole::listing.result_count;
  static constexpr auto operands = trimmed<2 * Whole::snapshot.room_needed>(Whole::listing.operands);
  static constexpr auto table = trimmed<8 * Whole::snapshot.room_needed>(Whole::listing.table);
  static constexpr auto results = trimmed<result_count>(Whole::listing.results);
  return render_records<Output>({nullptr, operands.items, table.items, results.items, size, result_count},
                                inert_records<Source>.items, numbers, facts);
}

constexpr int input_count(const Listing& unit) {
  int count = 0;
  for (int id = 0; id < unit.size; ++id) count += unit.is_input(id) ? 1 : 0;
  return count;
}

template <class T>
concept Printable = Evaluable<T> || SeveralResults<T> || TypedFunction<T>;

template <template <class> class Output, class Value>
std::string render([[maybe_unused]] const Value& value) {
  if constexpr (TypedFunction<Value>) {
    return render_module<Output<char>, SourceOfModule<Value>>();
  } else {
    using Source = ExpressionModule<SourceOf<Value>>;
    constexpr int count = input_count(Built<Source>::listing);
    Inputs<count, 2 * max_rank * count, 0> inputs{};
    inputs.read(source_of(value));
    return render_module<Output<char>, Source>(inputs.numbers, inputs.facts);
  }
}

/// Writes the text to `chars`, if given, and returns its length.
template <class Source>
constexpr int print_constant(char* chars) {
  List<char> text;
  text.reserve(48 * Built<Source>::listing.size);
  const Printer<char> printer(text, Built<Source>::listing, built_in<Source>());
  for (int at = 0; chars != nullptr && at < text.size; ++at) chars[at] = text.items[at];
  return text.size;
}

template <class Source>
constexpr auto constant_text() {
  constexpr int size = print_constant<Source>(nullptr);
  char chars[size + 1] = {};
  print_constant<Source>(chars);
  return Text<sizeof(chars)>(chars);
}

}  // namespace detail::text

inline namespace WEFT_ISA {

/// A module, an expression or a call with several results, in Relay's text form. Each tensor that an expression reads
/// is a parameter of `@main`, and each C++ number is printed as its value.
template <detail::text::Printable Value>
std::string to_text(const Value& value) {
  return detail::text::render<detail::text::Printer>(value);
}

/// The same as a Graphviz graph, with a cluster for each function, arm and loop body.
template <detail::text::Printable Value>
std::string to_dot(const Value& value) {
  return detail::text::render<detail::text::Drawing>(value);
}

}  // namespace WEFT_ISA

/// `to_text(module)` as a constant, which `relay` takes: `structural_equal(relay<text_of<m>>, m)`.
template <TypedFunction auto Function>
inline constexpr auto text_of =
    detail::text::constant_text<detail::SourceOfModule<std::remove_const_t<decltype(Function)>>>();

}  // namespace weft
#endif  // WEFT_TEXT_PRINT_HPP

#ifndef WEFT_TEXT_RELAY_HPP
#define WEFT_TEXT_RELAY_HPP
// Relay's text form as a `fn`.

#include <string>
#include <string_view>

#ifndef WEFT_TEXT_PARSER_HPP
#define WEFT_TEXT_PARSER_HPP
// The grammar of Relay's text form. It runs in constant evaluation and at run time alike.

#ifndef WEFT_TEXT_CALLS_HPP
#define WEFT_TEXT_CALLS_HPP
// Turns a call as it is written into the operands and attributes of a row of the spellings.

#ifndef WEFT_TEXT_BUILDER_HPP
#define WEFT_TEXT_BUILDER_HPP
// Adds nodes to the syntax tree, and knows what each name stands for.

#ifndef WEFT_TEXT_SCANNER_HPP
#define WEFT_TEXT_SCANNER_HPP
// Reads the tokens of Relay's text form, and keeps the first mistake.


namespace weft::detail::text {

/// Always rests on the start of a token. After a mistake it rests on the end, so that callers need no early returns.
/// Like the other classes of the parser, it is a template so that a file which parses nothing does not build it.
template <class Char>
class Scanner {
 public:
  Message mistake;

  /// `text[size]` must be 0.
  constexpr Scanner(const Char* text, std::size_t size)
      : text_(text), size_(static_cast<int>(smaller<std::size_t>(size, most_bytes))) {
    if (size > most_bytes) {
      text_ = "";
      size_ = 0;
      fail(0, "the text is longer than ", most_bytes, " bytes");
    }
    skip();
  }

 protected:
  using Double = Bits<decltype(Char{} + 0.0)>;
  using Single = Bits<decltype(Char{} + 0.0F)>;

  const Char* text_;
  int size_, at_ = 0;

  constexpr bool failed() const { return mistake.size > 0; }
  constexpr Char next() const { return text_[at_]; }

  template <class... Parts>
  constexpr int fail(int at, const Parts&... parts) {
    if (!failed()) {
      mistake = message_at(text_, at, "");
      (say(parts), ...);
    }
    at_ = size_;
    return 0;
  }

  constexpr int expected(const char* what) {
    const auto byte = [&](int ahead) { return static_cast<unsigned char>(text_[smaller(at_ + ahead, size_)]); };
    const int general = byte(0) == 0xE2 && byte(1) == 0x80 ? byte(2) : 0;  // U+2000 to U+203F
    if (at_ == size_) return fail(at_, "expected ", what, ", but the text ends");
    if (byte(0) >= 0xFE || byte(0) == 0) return fail(at_, "this is not UTF-8 text; UTF-16 must be converted");
    if (general >= 0x98 && general <= 0x9F) return fail(at_, "a typographic quote; write a straight one");
    if ((general >= 0x90 && general <= 0x95) || (byte(0) == 0xE2 && byte(1) == 0x88 && byte(2) == 0x92))
      return fail(at_, "a typographic dash or minus; write -");
    if (byte(0) < ' ' || byte(0) > '~')
      return fail(at_, "expected ", what, ", found a character that is not plain ASCII");
    if (next() == '#') return fail(at_, "expected ", what, ", found #; a comment starts with //");
    return fail(at_, "expected ", what, ", found ",
                Word{text_ + at_, larger(word_end(at_ + (next() == '%' ? 1 : 0)) - at_, 1)});
  }

  /// Moves to `to`, and on past blanks and comments.
  constexpr void move(int to) {
    at_ = to;
    if (text_[to] <= ' ' || text_[to] == '/' || text_[to] > '~') skip();
  }
  constexpr bool take(Char sign) { return text_[at_] == sign && (move(at_ + 1), true); }
  constexpr bool take(Char first, Char second) {
    return text_[at_] == first && text_[at_ + 1] == second && (move(at_ + 2), true);
  }
  constexpr void expect(Char sign) {
    const Char spelled[] = {sign, '\0'};
    if (!take(sign)) expected(spelled);
  }
  /// Drives a list whose items are separated by commas, with one allowed at the end.
  constexpr bool more(Char close, bool first) {
    if (!first && !take(',') && text_[at_] != close) expected(close == ')' ? "a comma or )" : "a comma or ]");
    return !take(close) && !failed();
  }

  constexpr int word_end(int from) const {
    while (is_letter(text_[from]) || is_digit(text_[from])) ++from;
    return from;
  }
  /// The name at `start`, after a sigil of `sigil` bytes. It may be empty or hold dots, but a last `.0` is a
  /// projection.
  constexpr Word name_at(int start, int sigil) const {
    int end = word_end(start + sigil);
    for (int part = end; end > start + sigil && text_[part] == '.' && word_end(part + 1) > part + 1;) {
      const bool numbered = is_digit(text_[part + 1]);
      part = word_end(part + 1);
      if (!numbered) end = part;
    }
    return {text_ + start, end - start};
  }
  constexpr Word peek(int sigil = 0) const { return name_at(at_, sigil); }
  constexpr Word pass(Word word) { return move(at_ + word.size), word; }
  constexpr bool take(const char* keyword) { return next() == keyword[0] && peek() == keyword && (pass(peek()), true); }

  /// Whether `word`, the next token, is followed by a single `=`.
  constexpr bool assigns(Word word) {
    const int start = at_;
    pass(word);
    const bool found = next() == '=' && text_[at_ + 1] != '=';
    if (!failed()) at_ = start;
    return found;
  }

  /// Hands `add` the bytes between quotes, and stops right after the closing one.
  template <class Add>
  constexpr void quoted(Add add) {
    const int start = at_;
    for (++at_; next() != text_[start] && !failed(); ++at_) {
      if (at_ == size_ || next() == '\n' || next() == '\0') return void(fail(start, "the quotes are not closed"));
      if (next() != '\\') {
        add(next());
      } else if (const Char code = text_[++at_]; code == 'x' && hex(at_ + 1) >= 0 && hex(at_ + 2) >= 0) {
        add(static_cast<Char>(hex(at_ + 1) * 16 + hex(at_ + 2)));
        at_ += 2;
      } else if (code == '\\' || code == '"' || code == '\'' || code == '`' || code == 'n' || code == 't') {
        add(code == 'n' ? '\n' : code == 't' ? '\t' : code);
      } else {
        return void(fail(at_ - 1, "unknown escape"));
      }
    }
    if (!failed()) ++at_;
  }

  /// A size name, packed as in a `Dim`. One that a `Dim` keeps only five letters of may be written with its hash.
  constexpr index_t size_name() {
    const int start = at_;
    List<Char> name;
    if (next() == '`') {
      quoted([&](Char letter) { name.push(letter); });
    } else {
      for (const int end = word_end(at_); at_ < end; ++at_) name.push(next());
    }
    name.push('\0');
    if (name[0] == '\0') return fail(start, "expected a size name");
    std::uint64_t packed = pack_name(name.items), hash = 0;
    if (next() == '#') {
      for (++at_; hex(at_) >= 0; ++at_) hash = hash << 4 | static_cast<unsigned>(hex(at_));
      packed = std::uint64_t{1} << 63 | packed >> 28 << 28 | (hash & 0xFFFFFFFU);
    }
    move(at_);
    return static_cast<index_t>(packed);
  }

  /// A `whole` or a `real`, or with a suffix a `scalar` whose `value` is that of either.
  constexpr Node read_number(bool negative) {
    Node node{Syntax::whole, DType::int64, at_, -1, 0, 0, 0};
    Decimal decimal{0, 0};
    const bool named = is_letter(next());
    bool real = named, fits = true;
    if (named) at_ += 3;
    for (; !named && (is_digit(next()) || (next() == '.' && !real)); ++at_) {
      if (next() == '.') {
        real = true;
      } else if (!fits || decimal.digits > (~std::uint64_t{0} - static_cast<unsigned>(next() - '0')) / 10) {
        fits = false;
        decimal.exponent += real ? 0 : 1;
      } else {
        decimal = {decimal.digits * 10 + static_cast<unsigned>(next() - '0'), decimal.exponent - (real ? 1 : 0)};
      }
    }
    const int sign = (next() | 32) == 'e' && (text_[at_ + 1] == '-' || text_[at_ + 1] == '+') ? 1 : 0;
    if (!named && (next() | 32) == 'e' && is_digit(text_[at_ + 1 + sign])) {
      const int direction = text_[at_ + 1] == '-' ? -1 : 1;
      int power = 0;
      for (at_ += 1 + sign; is_digit(next()); ++at_) power = smaller(power * 10 + (next() - '0'), 10 * most_bytes);
      decimal.exponent += direction * power;
      real = true;
    }
    const Word suffix{text_ + at_, word_end(at_) - at_};
    const int type = suffix.size == 0                   ? -1
                     : suffix == "f" || suffix == "f32" ? static_cast<int>(DType::float32)
                                                        : suffix.among(suffixes, 13);
    if (suffix.size > 0 && type <= 0) fail(at_, "unknown suffix of a number: ", suffix);
    node.dtype = type > 0 ? static_cast<DType>(type) : real ? DType::float64 : DType::int64;
    node.kind = type > 0 ? Syntax::scalar : real ? Syntax::real : Syntax::whole;
    if (is_floating(node.dtype)) {
      const std::uint64_t bits = !named                  ? Double::read(decimal)
                                 : text_[node.at] == 'i' ? Double::infinity
                                                         : Double::nan;
      if (!named && bits == Double::infinity) fail(node.at, "the number is too large");
      node.value = static_cast<index_t>(bits | std::uint64_t{negative} << 63);
    } else {
      if (real || !fits || !holds(node.dtype, decimal.digits, negative))
        fail(node.at, "the number does not fit ", type_names[static_cast<int>(node.dtype)]);
      node.value = static_cast<index_t>(negative ? 0 - decimal.digits : decimal.digits);
    }
    if (!failed()) pass(suffix);
    return node;
  }

  /// Whether a number is next: digits, `inf` or `nan`.
  constexpr bool at_number() const {
    if (next() != 'i' && next() != 'n') return is_digit(next()) || (next() == '.' && is_digit(text_[at_ + 1]));
    return names_number(peek());
  }

  static constexpr bool holds(DType type, std::uint64_t magnitude, bool negative) {
    const std::uint64_t most = type == DType::boolean ? 1 : ~std::uint64_t{0} >> (64 - 8 * size_of(type));
    if (type == DType::boolean || type >= DType::uint8) return magnitude <= (negative ? 0 : most);
    return magnitude <= most / 2 + (negative ? 1 : 0);
  }

 private:
  constexpr void say(Word word) {
    for (int i = 0; i < smaller(word.size, 64); ++i) mistake << word.chars[i];
  }
  constexpr void say(const auto& part) { mistake << part; }

  constexpr int hex(int at) const {
    const int lower = text_[at] | 32;
    return is_digit(text_[at]) ? text_[at] - '0' : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
  }

  /// The bytes of a space outside ASCII or a byte order mark, which text pasted from elsewhere often holds, or 0.
  constexpr int wide_blank() const {
    if (next() == '\xC2') return text_[at_ + 1] == '\xA0' ? 2 : 0;
    if (size_ - at_ < 3) return 0;
    const Word three{text_ + at_, 3};
    const auto last = static_cast<unsigned char>(text_[at_ + 2]);
    const bool general = Word{three.chars, 2} == "\xE2\x80" && last >= 0x80 && (last <= 0x8B || last == 0xAF);
    return general || three == "\xEF\xBB\xBF" || three == "\xE3\x80\x80" ? 3 : 0;
  }

  constexpr void skip() {
    for (;;) {
      while (text_[at_] == ' ' || (text_[at_] >= '\t' && text_[at_] <= '\r')) ++at_;
      if ((text_[at_] & 0x80) != 0 && wide_blank() > 0) {
        at_ += wide_blank();
      } else if (text_[at_] == '/' && text_[at_ + 1] == '/') {
        while (at_ < size_ && text_[at_] != '\n' && text_[at_] != '\r') ++at_;
      } else if (text_[at_] == '/' && text_[at_ + 1] == '*') {
        skip_comment();
      } else {
        return;
      }
    }
  }

  constexpr void skip_comment() {
    const int start = at_;
    int depth = 0;
    do {
      while (at_ < size_ && text_[at_] != '/' && text_[at_] != '*') ++at_;
      if (at_ == size_) return void(fail(start, "the comment is not closed"));
      const int change = text_[at_ + 1] != ('/' + '*' - text_[at_]) ? 0 : text_[at_] == '/' ? 1 : -1;
      depth += change;
      at_ += change == 0 ? 1 : 2;
    } while (depth > 0);
  }
};

}  // namespace weft::detail::text
#endif  // WEFT_TEXT_SCANNER_HPP


namespace weft::detail::text {

template <class Char>
class Builder : public Scanner<Char> {
 public:
  List<Node> nodes;  // the first is `None`, and stands in for whatever failed to parse
  List<int> children;
  List<Block> blocks;
  int main = 0;  // the block of `@main`, or of the only `def`

  constexpr Builder(const Char* text, std::size_t size) : Scanner<Char>(text, size) { add(Syntax::none, 0); }

 protected:
  using Scanner<Char>::fail;

  static constexpr int unknown = -1, being_defined = -2;

  int block_ = -1;     // that takes the steps; none does those inside a type
  List<int> pending_;  // the children of the nodes that are being read
  bool in_type_ = false;

  constexpr int child(int id, int position) const { return children.items[nodes.items[id].first + position]; }

  /// Adds a node whose children are what is pending from `mark` on.
  constexpr int gather(Syntax kind, int at, int mark, index_t value = 0, DType dtype = DType::boolean) {
    const int first = children.size;
    for (int i = mark; i < pending_.size; ++i) children.push(pending_.items[i]);
    pending_.size = mark;
    if (kind < Syntax::parameter || in_type_)
      return nodes.push({kind, dtype, at, -1, first, children.size - first, value, -1});
    Block& block = blocks.items[block_];
    ++block.step_count;
    return block.last_step =
               nodes.push({kind, dtype, at, block_, first, children.size - first, value, block.last_step});
  }
  template <class... Ids>
  constexpr int add(Syntax kind, int at, index_t value = 0, Ids... ids) {
    const int mark = pending_.size;
    (pending_.push(ids), ...);
    return gather(kind, at, mark, value);
  }

  /// `id`, which is about to be used as data.
  constexpr int data(int id) {
    if (nodes.items[id].kind != Syntax::function) return id;
    return fail(nodes[id].at, "a function can only be called, or given to while_loop or scan");
  }

  /// Variables and functions are named by `word`, and sizes by `packed`.
  constexpr void define(Word word, int node, index_t packed = 0) {
    const int bucket = bucket_of(word, packed);
    heads_[bucket] = names_.push({word, packed, node, bucket, heads_[bucket]});
  }
  constexpr int look_up(Word word, index_t packed = 0) const {
    int at = heads_[bucket_of(word, packed)];
    while (at >= 0 && !(names_.items[at].packed == packed && names_.items[at].word == word)) at = names_.items[at].next;
    return at < 0 ? unknown : names_.items[at].node;
  }
  constexpr int scope() const { return names_.size; }
  constexpr void leave(int scope) {
    for (; names_.size > scope; --names_.size) heads_[names_[names_.size - 1].bucket] = names_[names_.size - 1].next;
  }

  /// What the size name at `at` stands for.
  constexpr int size_named(index_t packed, int at) {
    const int node = look_up({}, packed);
    if (node != unknown) return node;
    return fail(at, "unknown size name ", word_at(this->text_, at),
                "; it must first stand alone in the type of a variable");
  }

  /// Gives each new size name that stands alone in `type` its extent in `value`.
  constexpr void name_sizes(int value, int type) {
    const Node node = nodes[type];
    for (int i = 0; i < node.count; ++i) {
      const Node part = nodes[child(type, i)];
      if (node.kind == Syntax::list) {
        name_sizes(add(Syntax::projection, part.at, i, value), child(type, i));
      } else if (part.kind == Syntax::name && look_up({}, part.value) == unknown) {
        define({}, add(Syntax::extent, part.at, i, value), part.value);
        nodes[child(type, i)].block = being_defined;
      }
    }
  }

  /// `value`, checked against `type`, whose sizes have been named.
  constexpr int checked(int value, int type) {
    const Node node = nodes[type];
    if (node.kind == Syntax::none) return value;
    const int mark = pending_.size;
    if (node.kind == Syntax::list) {
      const int whole = add(Syntax::check, node.at, 0, data(value), type);
      for (int i = 0; i < node.count; ++i)
        pending_.push(checked(add(Syntax::projection, node.at, i, whole), child(type, i)));
      return gather(Syntax::tuple, node.at, mark);
    }
    pending_.push(data(value));
    pending_.push(type);
    for (int i = 0; i < node.count; ++i) pending_.push(dimension(child(type, i), 0));
    return gather(Syntax::check, node.at, mark);
  }
  constexpr int annotated(int value, int type) {
    name_sizes(value, type);
    return checked(value, type);
  }

  /// Call last. Resolves each `@name`, and refuses recursion.
  constexpr void link() {
    for (int id = 0; id < nodes.size && !this->failed(); ++id) {
      if (nodes.items[id].kind != Syntax::function || nodes[id].value != unknown) continue;
      nodes[id].value = look_up(global_name(id));
      if (nodes[id].value == unknown) fail(nodes[id].at, "unknown function ", global_name(id));
    }
    for (int id = 0; id < nodes.size && !this->failed(); ++id) {
      if (nodes.items[id].kind != Syntax::apply) continue;
      const int arity = blocks[static_cast<int>(nodes[child(id, 0)].value)].arity;
      if (arity != nodes[id].count - 1)
        fail(nodes[id].at, "the function takes ", arity, " arguments, not ", nodes[id].count - 1);
    }
    if (this->failed()) return;
    main = names_.size == 1 ? 0 : look_up(word_of("@main"));
    if (main == unknown) fail(this->size_, "there is no def @main");
    const List<int> heights(blocks.size, 0);
    for (int block = 0; block < blocks.size && !this->failed(); ++block) measure(block, heights, 0, 0);
  }

 private:
  struct Name {
    Word word;
    index_t packed;
    int node, bucket, next;
  };
  static constexpr int buckets = 509;
  List<Name> names_;
  List<int> heads_{buckets, -1};

  static constexpr int bucket_of(Word word, index_t packed) {
    auto hash = static_cast<std::uint64_t>(packed);
    for (int i = 0; i < word.size; ++i) hash = hash * 31 + static_cast<unsigned char>(word.chars[i]);
    return static_cast<int>(hash % buckets);
  }

  constexpr Word global_name(int id) const { return this->name_at(nodes[id].at, 1); }

  /// How deep calls and arms nest from `block` on, which is reached `depth` deep by the function `from`.
  constexpr int measure(int block, const List<int>& heights, int depth, int from) {
    if (heights[block] == being_defined)
      return fail(nodes[from].at, "recursion is not supported: ", global_name(from), " calls itself");
    if (depth + larger(heights[block], 1) > most_nesting)
      return fail(nodes[from].at, "calls nest more than ", most_nesting, " deep");
    if (heights[block] > 0) return heights[block];
    heights[block] = being_defined;
    int below = 0;
    const auto reach = [&](int id) {
      if (nodes[id].kind == Syntax::function)
        below = larger(below, measure(static_cast<int>(nodes[id].value), heights, depth + 1, id));
    };
    for (int id = blocks[block].last_step; id >= 0 && !this->failed(); id = nodes.items[id].previous) {
      const Node& node = nodes.items[id];
      for (int i = 0; i < node.count && node.kind >= Syntax::call; ++i) reach(children.items[node.first + i]);
    }
    return heights[block] = below + 1;
  }

  /// The steps that work out a dimension of a type.
  constexpr int dimension(int id, int depth) {
    const Node node = nodes[id];
    if (depth > most_nesting) return fail(node.at, "a dimension has more than ", most_nesting, " operators in a row");
    if (node.kind == Syntax::name)
      return node.block == being_defined ? add(Syntax::any, node.at) : size_named(node.value, node.at);
    if (node.kind == Syntax::whole && node.value < 0 && depth == 0)
      return fail(node.at, "an extent is negative; write ? for any");
    if (node.kind == Syntax::whole || node.kind == Syntax::symbol || (node.kind == Syntax::any && depth == 0))
      return id;
    if (node.kind != Syntax::infix || !is_arithmetic(this->text_[node.at]))
      return fail(node.at, "a dimension is ?, or arithmetic on integers and size names");
    const int left = dimension(child(id, 0), depth + 1);
    return add(Syntax::infix, node.at, node.value, left, dimension(child(id, 1), depth + 1));
  }
};

}  // namespace weft::detail::text
#endif  // WEFT_TEXT_BUILDER_HPP


namespace weft::detail::text {

template <class Char>
class CallBuilder : public Builder<Char> {
  using Base = Builder<Char>;

 public:
  using Base::nodes;

  constexpr CallBuilder(const Char* text, std::size_t size, Spellings table) : Base(text, size), table_(table) {}

 protected:
  using Base::add;
  using Base::child;
  using Base::fail;
  using Base::pending_;
  using Base::text_;
  using typename Base::Double, typename Base::Single;

  /// The row with this name. Failing that, or after `weft.`, the op whose tag has it: its row plus the number of rows.
  constexpr int find_row(Word name) const {
    const bool own = name.size > 5 && Word{name.chars, 5} == "weft.";
    const Word bare = own ? Word{name.chars + 5, name.size - 5} : name;
    const Spelling* const rows = table_.rows;
    if (bare.size == 0) return -1;
    for (int i = table_.count - 1; i >= 0 && !own; --i)
      if (rows[i].name[0] == name.chars[0] && name == rows[i].name) return i;
    for (int i = table_.count - 1; i >= 0; --i)
      if (rows[i].tag[0] == bare.chars[0] && bare == rows[i].tag) return i + table_.count;
    return -1;
  }

  /// The call whose arguments are pending from `mark` on.
  constexpr int call(Word name, int at, int row, int mark) {
    const Spelling& spelling = table_.rows[row % table_.count];
    const char* const terms = row < table_.count ? spelling.terms : "";
    List<int> given;
    int operands = pending_.size;
    while (operands > mark && nodes[pending_[operands - 1]].kind == Syntax::attribute) --operands;
    for (int i = operands; i < pending_.size; ++i) given.push(pending_[i]);
    pending_.size = operands;
    if (given.size > 0) add_attributes(name, spelling, terms, given);
    return this->gather(Syntax::call, at, mark, row);
  }

  /// `constant([[1, 2], [3, 4]], dtype="float32")`, whose arguments are pending from `mark` on.
  constexpr int table(int at, int mark) {
    const int count = pending_.size - mark, last = count == 2 ? pending_[mark + 1] : 0;
    if (nodes[last].kind != Syntax::attribute || !(name_of(last) == "dtype") ||
        nodes[child(last, 0)].kind != Syntax::dtype)
      return fail(at, "constant takes a list and a dtype");
    const int list = pending_[mark];
    const DType dtype = nodes[child(last, 0)].dtype;
    pending_.size = mark;
    for (int id = list; nodes[id].kind == Syntax::list; id = nodes[id].count > 0 ? child(id, 0) : 0)
      pending_.push(add(Syntax::whole, at, nodes[id].count));
    const int rank = pending_.size - mark;
    if (rank > max_rank) return fail(at, "a tensor has at most 8 axes");
    add_elements(list, dtype, mark, mark + rank);
    return this->gather(Syntax::table, at, mark, rank, dtype);
  }

  /// The bits that a record keeps for a `whole`, `real` or `truth` of this type.
  constexpr index_t bits_as(const Node& number, DType dtype) {
    const bool real = is_floating(number.dtype), negative = number.value < 0 && number.dtype != DType::uint64;
    const auto raw = static_cast<std::uint64_t>(number.value);
    const std::uint64_t magnitude = negative ? 0 - raw : raw;
    bool fits = !real && Base::holds(dtype, magnitude, negative);
    std::uint64_t bits = raw;
    if (is_floating(dtype)) {
      const std::uint64_t wide = real ? raw : Double::nearest({magnitude, 0, false}) | (negative ? Double::sign : 0);
      bits = dtype == DType::float64 ? wide : Single::narrow(wide);
      fits = dtype == DType::float64 || Single::magnitude(bits) != Single::infinity ||
             Double::magnitude(wide) == Double::infinity;
    }
    if (!fits) fail(number.at, "the number does not fit ", type_names[static_cast<int>(dtype)]);
    return static_cast<index_t>(bits);
  }

 private:
  Spellings table_;

  constexpr Word name_of(int attribute) const { return word_at(text_, nodes[attribute].at); }

  constexpr void add_attributes(Word op, const Spelling& spelling, const char* terms, const List<int>& given) {
    bool skipped = false;
    const char* rest = terms;
    for (Term term = next_term(rest); term.kind != Term::end; term = next_term(rest)) {
      if (term.kind != Term::operand) continue;
      int found = 0;
      for (const int id : given) found = name_of(id) == term.name ? child(id, 0) : found;
      if (nodes[found].kind == Syntax::none) {
        skipped = true;
      } else {
        if (skipped) fail(nodes[found].at, op, ": an attribute that comes before ", term.name, " is missing");
        pending_.push(as_whole(found));
      }
    }
    for (int i = 0; i < given.size && !this->failed(); ++i) {
      const int id = given[i], at = nodes[id].at;
      const Word name = name_of(id);
      for (int j = 0; j < i; ++j)
        if (name_of(given[j]) == name) fail(at, op, ": repeated attribute: ", name);
      const Term term = find_term(terms, name);
      const int key = term.kind == Term::end || term.kind == Term::key
                          ? (term.kind == Term::key ? term.rest : name).among(spelling.keys, spelling.key_count)
                          : -1;
      if (key < 0 && term.kind < Term::operand) fail(at, op, ": unknown attribute: ", name);
      if (term.kind == Term::fixed && !is_spelled(child(id, 0), term.rest))
        fail(at, op, ": only ", name, "=", term.rest, " is supported");
      nodes[id].value = key;
      if (term.kind == Term::optional && nodes[child(id, 0)].kind != Syntax::none) pending_.push(id);
    }
    for (int i = 0; i < given.size && !this->failed(); ++i) {
      const index_t key = nodes[given[i]].value;
      if (key >= 0 && fit_to_key(word_of(spelling.keys[key]), given[i])) pending_.push(given[i]);
    }
  }

  constexpr bool is_spelled(int id, Word wanted) const {
    const Node& node = nodes[id];
    if (node.kind == Syntax::string) return string_is(id, wanted);
    if (node.kind != Syntax::truth && node.kind != Syntax::whole) return node.kind == Syntax::none;
    return wanted == (Message() << node.value).chars || (node.value == 0 && wanted == "False") ||
           (node.value == 1 && wanted == "True");
  }
  constexpr bool string_is(int id, Word wanted) const {
    int same = 0;
    while (same < nodes[id].count && same < wanted.size && child(id, same) == wanted.chars[same]) ++same;
    return same == wanted.size && same == nodes[id].count;
  }

  /// Relay writes the bounds of `clip` as floating numbers, for integer tensors too.
  constexpr int as_whole(int id) {
    const auto bits = static_cast<std::uint64_t>(nodes[id].value);
    if (nodes[id].kind != Syntax::real || (bits << 1 >> 53) > 1023 + 52 || bits == std::uint64_t{1} << 63) return id;
    const auto whole = static_cast<index_t>(std::bit_cast<double>(bits));
    return std::bit_cast<std::uint64_t>(static_cast<double>(whole)) == bits ? add(Syntax::whole, nodes[id].at, whole)
                                                                            : id;
  }

  /// Gives the value of a built-in attribute the kind that its key needs. False if it says the same as leaving it out.
  constexpr bool fit_to_key(Word key, int attribute) {
    const int id = child(attribute, 0);
    Node value = nodes[id];
    const auto refuse = [&](const char* wanted) { fail(nodes[attribute].at, name_of(attribute), " takes ", wanted); };
    if (value.kind == Syntax::none) return false;
    if (key == "keepdims" || key == "descending" || key == "approximate" || key == "allow_empty") {
      if (!is_spelled(id, word_of("True")) && !is_spelled(id, word_of("False"))) refuse("True or False");
      value.kind = Syntax::truth;
    } else if (key == "out_type") {
      if (value.kind == Syntax::string && (value.count == 0 || string_is(id, word_of("void")))) return false;
      if (value.kind != Syntax::dtype) refuse("the name of an element type in quotes, such as float32");
    } else if (key == "pad_mode") {
      value = {Syntax::whole, DType::int64, value.at, -1, 0, 0, 3};
      while (value.value >= 0 && !(nodes[id].kind == Syntax::string && string_is(id, word_of(pad_modes[value.value]))))
        --value.value;
      if (value.value < 0) refuse("constant, edge, reflect or wrap, in quotes");
      if (value.value == 0) return false;
    } else if (key == "name" && value.kind == Syntax::dtype) {
      value.kind = Syntax::string;
    } else if (key == "epsilon" && value.kind == Syntax::whole) {
      value = {Syntax::real, DType::float64, value.at, -1, 0, 0, bits_as(value, DType::float64)};
    } else if (key == "axis" && (value.kind == Syntax::truth || value.kind == Syntax::real)) {
      refuse("an integer or a list of them");
    }
    if (value.kind < Syntax::parameter) this->children[nodes[attribute].first] = nodes.push(value);
    return value.kind != Syntax::truth || value.value != 0;
  }

  /// Adds the elements of `id`, whose extents must be those that are pending from `axis` up to `last`.
  constexpr void add_elements(int id, DType dtype, int axis, int last) {
    const Node node = nodes[id];
    if (axis == last && node.kind >= Syntax::whole && node.kind <= Syntax::truth) {
      pending_.push(add(Syntax::whole, node.at, bits_as(node, dtype)));
    } else if (axis == last || node.kind != Syntax::list || node.count != nodes[pending_[axis]].value) {
      fail(node.at, "constant takes numbers, in lists of equal length");
    } else {
      for (int i = 0; i < node.count && !this->failed(); ++i) add_elements(child(id, i), dtype, axis + 1, last);
    }
  }
};

}  // namespace weft::detail::text
#endif  // WEFT_TEXT_CALLS_HPP


namespace weft::detail::text {

template <class Char>
class Parser : public CallBuilder<Char> {
  using Base = CallBuilder<Char>;
  using Base::add, Base::at_, Base::block_, Base::data, Base::expect, Base::expected, Base::fail, Base::failed,
      Base::gather, Base::in_type_, Base::more, Base::next, Base::pass, Base::peek, Base::pending_, Base::take,
      Base::text_;

 public:
  using Base::blocks, Base::nodes;

  constexpr Parser(const Char* text, std::size_t size, Spellings table) : Base(text, size, table) {
    if (take('#', '[')) version();
    while (at_ < this->size_) definition();
    this->link();
  }

 private:
  int depth_ = 0;
  bool in_attribute_ = false;  // numbers are plain there, whatever their suffix

  constexpr void version() {
    if (!take("version")) expected("version");
    expect('=');
    next() == '"' || next() == '\'' ? string() : expected("a version in quotes");
    expect(']');
  }

  constexpr void definition() {
    const int at = at_;
    if (take('#', '[')) fail(at, "a metadata section is not supported; pass constants as parameters");
    refuse_keyword(peek());
    if (!take("def")) expected("def");
    const Word name = sigil_name('@');
    if (this->look_up(name) != Base::unknown) fail(at, name, " is defined twice");
    this->define(name, blocks.size);
    function(at);
  }

  constexpr void refuse_keyword(Word word) {
    if (word == "type" || word == "match" || word == "extern") fail(at_, "algebraic types are not supported: ", word);
    if (word == "ref" || word == "ref_read" || word == "ref_write" || word == "Ref")
      fail(at_, "references are not supported: ", word);
    if (word == "meta") fail(at_, "meta is not supported; pass constants as parameters");
    if (word == "call_packed") fail(at_, "an opaque call does not parse: call_packed");
  }

  constexpr Word sigil_name(Char sigil) {
    if (next() != sigil || peek(1).size == 1) expected(sigil == '%' ? "a variable such as %x" : "a name such as @main");
    return failed() ? Word{} : pass(peek(1));
  }

  constexpr bool enter() {
    if (++depth_ > most_nesting) fail(at_, "nested more than ", most_nesting, " deep");
    return !failed();
  }

  /// Reads the parameters, if `with_head`, and the body.
  constexpr int function(int at, bool with_head = true) {
    const int outer = block_, scope = this->scope(), mark = pending_.size;
    const bool was_in_attribute = std::exchange(in_attribute_, false);
    const int self = block_ = blocks.push({outer, 0, 0, -1, 0, 0});
    int returns = 0;
    if (with_head) {
      parameters();
      if (take('-', '>')) returns = type();
    }
    blocks[self].signature = gather(Syntax::list, at, mark);
    const int result = this->annotated(data(with_head || !(peek() == "if") ? braces() : expression()), returns);
    blocks[self].result = result;
    this->leave(scope);
    block_ = outer;
    in_attribute_ = was_in_attribute;
    return add(Syntax::function, at, self);
  }

  /// Leaves their types pending.
  constexpr void parameters() {
    if (next() == '[' || next() == '<') fail(at_, "type parameters are not supported; leave the annotation out");
    const int mark = pending_.size;
    List<Word> names;
    List<int> values;
    expect('(');
    for (bool first = true; more(')', first); first = false) {
      if (is_letter(next()) && this->assigns(peek())) {  // such as Primitive=1, which only Relay's own passes read
        attribute();
        continue;
      }
      const int at = at_, position = names.push(sigil_name('%'));
      values.push(add(Syntax::parameter, at, position));
      if (!failed() && this->look_up(names[position]) >= values[0])
        fail(at, "two parameters are named ", names[position]);
      this->define(names[position], values[position]);
      pending_.push(take(':') ? type() : 0);
    }
    blocks[block_].arity = names.size;
    for (int i = 0; i < names.size; ++i) this->name_sizes(values[i], pending_[mark + i]);
    for (int i = 0; i < names.size; ++i) this->define(names[i], this->checked(values[i], pending_[mark + i]));
  }

  constexpr int type() {
    const int at = at_, mark = pending_.size;
    const bool was_in_type = std::exchange(in_type_, true);
    int result = 0;
    if (!enter() || take('(')) {
      for (bool first = true; more(')', first); first = false) pending_.push(type());
      result = gather(Syntax::list, at, mark);
    } else if (take("size")) {
      if (take('[')) (pending_.push(expression()), expect(']'));
      result = gather(Syntax::size_type, at, mark);
    } else {
      const bool shaped = take("Tensor");
      if (shaped) {
        (expect('['), expect('('));
        for (bool first = true; more(')', first); first = false) pending_.push(expression());
        if (pending_.size - mark > max_rank) fail(at, "a tensor has at most 8 axes");
        expect(',');
      }
      result = gather(Syntax::tensor_type, at, mark, 0, element_type(shaped));
      if (shaped) (take(','), expect(']'));
    }
    --depth_;
    in_type_ = was_in_type;
    return result;
  }

  constexpr DType element_type(bool shaped) {
    const Word name = peek();
    const int found = name.among(type_names, 13);
    if (found >= 0) return pass(name), static_cast<DType>(found);
    refuse_keyword(name);
    if (name == "fn") fail(at_, "function types are not supported; leave the annotation out");
    if (!shaped && next() >= 'A' && next() <= 'Z') fail(at_, "algebraic types are not supported: ", name);
    expected(shaped ? "an element type such as float32" : "a type");
    return DType::boolean;
  }

  constexpr int braces() {
    expect('{');
    const int result = sequence();
    if (!take('}')) expected("; or }");
    return result;
  }

  /// Bindings, and then the expression that they serve.
  constexpr int sequence() {
    const int scope = this->scope();
    int result = 0;
    while (!failed()) {
      if (!take("let") && !(next() == '%' && this->assigns(peek(1)))) {
        result = expression();
        if (!take(';') || next() == '}') break;
        continue;
      }
      const Word name = sigil_name('%');
      const int wanted = take(':') ? type() : 0;
      expect('=');
      if (next() == 'f' && peek() == "fn") this->define(name, Base::being_defined);
      const int value = expression();
      this->define(name, this->annotated(value, wanted));
      expect(';');
    }
    this->leave(scope);
    return result;
  }

  struct Infix {
    int level, size;
    const char* op;
  };
  constexpr Infix infix() const {
    const bool equals = next() != '\0' && text_[at_ + 1] == '=';
    switch (next()) {
      case '|': return {text_[at_ + 1] == '|' ? 1 : 0, 2, "logical_or"};
      case '&': return {text_[at_ + 1] == '&' ? 2 : 0, 2, "logical_and"};
      case '=': return {equals ? 3 : 0, 2, "equal"};
      case '!': return {equals ? 3 : 0, 2, "not_equal"};
      case '<': return {4, equals ? 2 : 1, equals ? "less_equal" : "less"};
      case '>': return {4, equals ? 2 : 1, equals ? "greater_equal" : "greater"};
      case '+': return {5, 1, "add"};
      case '-': return {5, 1, "subtract"};
      case '*': return {6, 1, "multiply"};
      case '/': return {6, 1, "divide"};
      case '%': return {peek(1).size == 1 ? 6 : 0, 1, "floor_mod"};
      default: return {0, 0, ""};
    }
  }

  constexpr int expression(int least_level = 1) {
    int left = enter() ? unary() : 0;
    for (Infix sign = infix(); sign.level >= least_level; sign = infix()) {
      const int at = at_;
      this->move(at + sign.size);
      const int right = data(expression(sign.level + 1));
      left = add(Syntax::infix, at, this->find_row(word_of(sign.op)), data(left), right);
    }
    --depth_;
    return left;
  }

  constexpr int unary() {
    const int at = at_;
    const bool minus = take('-');
    if (this->at_number()) return number(this->read_number(minus));
    if (minus || take('!')) {
      const int operand = data(expression(7));
      if (minus && (in_type_ || in_attribute_))
        return add(Syntax::infix, at, this->find_row(word_of("subtract")), add(Syntax::whole, at), operand);
      return add(Syntax::call, at, this->find_row(word_of(minus ? "negative" : "logical_not")), operand);
    }
    int value = primary();
    while (next() == '.' || next() == '(') {
      const int mark = pending_.size, postfix = at_;
      if (take('(')) {
        if (nodes[value].kind != Syntax::function) fail(at, "this is not a function");
        pending_.push(value);
        for (bool first = true; more(')', first); first = false) pending_.push(data(expression()));
        value = gather(Syntax::apply, at, mark);
      } else {
        index_t member = 0;
        if (!is_digit(text_[++at_])) expected("the number of a member");
        for (; is_digit(next()); ++at_) member = smaller<index_t>(member * 10 + (next() - '0'), most_bytes);
        this->move(at_);
        value = add(Syntax::projection, postfix, member, data(value));
      }
    }
    return value;
  }

  constexpr int number(Node node) {
    if (node.kind == Syntax::scalar || node.kind == Syntax::truth) {
      if (!in_type_ && !in_attribute_)
        return gather(Syntax::scalar, node.at, pending_.size, this->bits_as(node, node.dtype), node.dtype);
      if (node.kind == Syntax::scalar) node.kind = is_floating(node.dtype) ? Syntax::real : Syntax::whole;
    }
    return nodes.push(node);
  }

  constexpr int string() {
    const int at = at_, mark = pending_.size;
    this->quoted([&](Char letter) { pending_.push(letter); });
    const int dtype = failed() ? -1 : Word{text_ + at + 1, at_ - at - 2}.among(type_names, 13);
    this->move(at_);
    return gather(dtype < 0 ? Syntax::string : Syntax::dtype, at, mark, 0, static_cast<DType>(larger(dtype, 0)));
  }

  constexpr int primary() {
    const int at = at_, mark = pending_.size;
    if (is_letter(next()) || next() == '`') return named();
    if (in_type_ && next() != '(' && next() != '?' && next() != '$') return expected("a dimension");
    if (next() == '%') {
      const Word name = sigil_name('%');
      const int node = this->look_up(name);
      if (node == Base::being_defined) return fail(at, "recursion is not supported: ", name, " calls itself");
      return node != Base::unknown ? node : fail(at, "unknown variable ", name);
    }
    if (next() == '@') return sigil_name('@'), add(Syntax::function, at, Base::unknown);
    if (next() == '"' || next() == '\'') return string();
    if (next() == '{') return braces();
    if (take('?')) return add(Syntax::any, at);
    if (take('$')) return add(Syntax::symbol, at, this->size_name());
    if (take('[')) {
      for (bool first = true; more(']', first); first = false) pending_.push(data(expression()));
      return gather(Syntax::list, at, mark);
    }
    if (!take('(')) return expected("an expression");
    for (bool first = true; more(')', first); first = false) {
      const int member = in_type_ ? expression() : sequence();
      if (first && take(')')) return member;
      pending_.push(data(member));
    }
    return gather(Syntax::tuple, at, mark);
  }

  constexpr int named() {
    const int at = at_;
    Message spelled;
    if (next() == '`') this->quoted([&](Char letter) { spelled << letter; });
    const Word word = spelled.size > 0 ? Word{spelled.chars, spelled.size} : peek();
    if (!in_type_ && spelled.size == 0) refuse_keyword(word);
    spelled.size > 0 || failed() ? this->move(at_) : void(pass(word));
    if (!in_type_ && spelled.size == 0) {
      if (word == "fn") return function(at);
      if (word == "if") return branch(at);
      if (word == "None" || word == "nullptr") return add(Syntax::none, at);
      if (word == "True" || word == "False")
        return number({Syntax::truth, DType::boolean, at, -1, 0, 0, word == "True" ? 1 : 0});
    }
    if (!in_type_ && take('(')) return op_call(word, at);
    if (failed()) return 0;
    at_ = at;
    const index_t packed = this->size_name();
    if (in_type_) return add(Syntax::name, at, packed);
    if (names_symbols_ && this->look_up({}, packed) == Base::unknown)
      this->define({}, add(Syntax::symbol, at, packed), packed);
    if (!in_attribute_ && this->look_up({}, packed) == Base::unknown)
      return fail(at, "unknown name ", word, "; variables start with %, and constructors are not supported");
    return this->size_named(packed, at);
  }
  bool names_symbols_ = false;  // inside match_cast, a new size name is weft's symbol

  constexpr int branch(int at) {
    expect('(');
    const int condition = data(expression());
    expect(')');
    const int then = function(at_, false);
    if (!take("else")) expected("else");
    return add(Syntax::branch, at, 0, condition, then, function(at_, false));
  }

  constexpr int attribute() {
    const int at = at_;
    pass(peek());
    expect('=');
    const bool was_in_attribute = std::exchange(in_attribute_, true);
    const int value = data(expression());
    in_attribute_ = was_in_attribute;
    return add(Syntax::attribute, at, -1, value);
  }

  constexpr int op_call(Word name, int at) {
    const bool is_table = name == "constant" && text_[at] != '`';
    const int row = is_table ? 0 : this->find_row(name), mark = pending_.size;
    if (row < 0 && name.chars[0] >= 'A' && name.chars[0] <= 'Z')
      return fail(at, "unknown op ", name, "; constructors of algebraic types are not supported");
    if (row < 0) return fail(at, "unknown op ", name);
    const bool loops = name == "while_loop" || name == "scan";
    const bool was_in_attribute = std::exchange(in_attribute_, is_table);
    const bool named_symbols = std::exchange(names_symbols_, name == "match_cast");
    bool keyed = false;
    for (bool first = true; more(')', first); first = false) {
      const bool has_key = is_letter(next()) && this->assigns(peek());
      if (keyed && !has_key) expected("an attribute, since operands come first");
      keyed = has_key;
      pending_.push(keyed ? attribute() : loops ? expression() : data(expression()));
    }
    in_attribute_ = was_in_attribute;
    names_symbols_ = named_symbols;
    if (failed()) return 0;
    return is_table ? this->table(at, mark) : this->call(name, at, row, mark);
  }
};

}  // namespace weft::detail::text
#endif  // WEFT_TEXT_PARSER_HPP

#ifndef WEFT_TEXT_REPLAY_HPP
#define WEFT_TEXT_REPLAY_HPP
// Traces a syntax tree through the ops. Each step is instantiated once for each signature of its function, in order,
// so that templates nest only as deep as the text does.


namespace weft::detail::text {

/// The records that the steps of one call to a `def` have given.
struct Context {
  Module& unit;
  List<int> starts;     // in `ids`, for each node
  List<int> arguments;  // in `ids`, of the starts of each block's arguments
  List<int> ids;

  template <class Value>
  constexpr int keep(const Value& value) {
    const int start = ids.size;
    push_ids(ids, value);
    return start;
  }
  template <class Value>
  constexpr Value load(int start) const {
    return restore<Value>(unit, ids.items + start);
  }
};

/// A block with the types of its arguments. `Outer` is the frame in which it was written, or `void` for a `def`.
template <class Program, int Number, class Outer, class... Arguments>
struct Frame {
  using program = Program;
  using outer = Outer;
  using arguments = std::tuple<Arguments...>;
  static constexpr int block = Number;
};

template <class In, int Block>
constexpr auto enclosing() {
  if constexpr (Block < 0) {
    return std::type_identity<void>{};
  } else if constexpr (In::block == Block) {
    return std::type_identity<In>{};
  } else {
    return enclosing<typename In::outer, Block>();
  }
}
template <class In, int Block>
using Enclosing = typename decltype(enclosing<In, Block>())::type;

template <class Program, int Id, class Problem>
struct Located {
  static constexpr bool located = true;
  static constexpr Message message = message_at(Program::text, Program::node(Id).at, Problem::message.chars);
};

template <class Program, int Id, class Value>
constexpr auto locate(Value value) {
  if constexpr (!Failed<Value> || requires { Value::problem::located; }) {
    return value;
  } else {
    return Failure<Located<Program, Id, typename Value::problem>>{};
  }
}

template <class In, int Id>
constexpr auto step(Context& context);
template <class In, int Id>
using StepType = decltype(step<In, Id>(std::declval<Context&>()));

template <class In, class... Arguments>
constexpr auto run_block(Context& context, const Arguments&... arguments);
template <class In, class... Arguments>
using Outcome = decltype(run_block<In>(std::declval<Context&>(), std::declval<const Arguments&>()...));

template <class Program, int Block>
struct Definition;

/// A `fn`, an arm or a `def`. Calling a `def` records an `invoke`, and the others record their steps in place.
template <class Program, int Block, class Outer>
struct Callable {
  static constexpr std::size_t arity = Program::block(Block).arity;
  Context* context;

  template <class... Arguments>
  constexpr auto operator()(const Arguments&... arguments) const {
    if constexpr (std::is_void_v<Outer>) {
      return call_definition(settle<true>(context->unit, arguments)...);
    } else {
      return run_block<Frame<Program, Block, Outer, Arguments...>>(*context, arguments...);
    }
  }

 private:
  template <class... Arguments>
  constexpr auto call_definition(const Arguments&... arguments) const {
    if constexpr ((Failed<Arguments> || ...)) {
      return NotData{};
    } else if constexpr (Failed<Outcome<Frame<Program, Block, void, Arguments...>, Arguments...>>) {
      return Outcome<Frame<Program, Block, void, Arguments...>, Arguments...>{};
    } else {
      return invoke<Definition<Program, Block>>(context->unit, arguments...);
    }
  }
};

template <class In, int Id>
constexpr auto value(Context& context);

template <class In, int Id, int... Child>
constexpr auto constant_value([[maybe_unused]] Context& context, std::integer_sequence<int, Child...>) {
  using Program = typename In::program;
  constexpr Node node = Program::node(Id);
  if constexpr (node.kind == Syntax::whole) {
    return Whole<node.value>{};
  } else if constexpr (node.kind == Syntax::real) {
    return Real<node.value>{};
  } else if constexpr (node.kind == Syntax::truth) {
    return Truth<node.value != 0>{};
  } else if constexpr (node.kind == Syntax::any) {
    return AnySize{};
  } else if constexpr (node.kind == Syntax::string) {
    return Quoted<static_cast<char>(Program::child(Id, Child))...>{};
  } else if constexpr (node.kind == Syntax::dtype) {
    return TypeName<node.dtype>{};
  } else if constexpr (node.kind == Syntax::symbol) {
    return StaticExtent<named_dim<static_cast<std::uint64_t>(node.value)>>{};
  } else if constexpr (node.kind == Syntax::list) {
    return all_of(value<In, Program::child(Id, Child)>(context)...);
  } else if constexpr (node.kind == Syntax::function) {
    constexpr int block = static_cast<int>(node.value);
    return Callable<Program, block, Enclosing<In, Program::block(block).parent>>{&context};
  } else {
    return None{};
  }
}

/// What node `Id` stands for, seen from the frame `In`. It records nothing.
template <class In, int Id>
constexpr auto value(Context& context) {
  constexpr int block = In::program::node(Id).block;
  if constexpr (block >= 0) {
    return context.load<StepType<Enclosing<In, block>, Id>>(context.starts.items[Id]);
  } else {
    return constant_value<In, Id>(context, Children<typename In::program, Id>{});
  }
}

/// A call, as its form sees it.
template <class In, int Id>
struct Site {
  using Program = typename In::program;
  static constexpr int row = static_cast<int>(Program::node(Id).value), row_count = Program::table().count;
  using Row = std::tuple_element_t<static_cast<std::size_t>(row % row_count), typename Program::rows>;
  using Form = std::conditional_t<(row < row_count), typename Row::form_type, form::Direct<typename Row::tag_type>>;

  /// How many children there are before the first attribute, or with `keyed` before the first that has a key.
  static constexpr int count_before(bool keyed) {
    int at = 0;
    for (; at < Program::node(Id).count; ++at) {
      const Node child = Program::node(Program::child(Id, at));
      if (child.kind == Syntax::attribute && (!keyed || child.value >= 0)) break;
    }
    return at;
  }
  static constexpr int find(const char* name) {
    for (int at = count_before(false); at < Program::node(Id).count; ++at) {
      if (word_at(Program::text, Program::node(Program::child(Id, at)).at) == name)
        return Program::child(Program::child(Id, at), 0);
    }
    return -1;
  }

  Module& unit;
  Context& context;

  constexpr operator Module&() const { return unit; }  // NOLINT(google-explicit-constructor)

  template <Text Name, class Fallback>
  constexpr auto get(Fallback fallback) const {
    if constexpr (constexpr int found = find(Name.chars); found < 0) {
      return fallback;
    } else {
      return value<In, found>(context);
    }
  }

  template <class Tag, class... Arguments>
  constexpr auto call(Arguments... arguments) const {
    constexpr int first = count_before(true);
    return call_with<Tag, first>(std::make_integer_sequence<int, Program::node(Id).count - first>{}, arguments...);
  }

  template <int... Position>
  constexpr auto apply(std::integer_sequence<int, Position...>) const {
    return apply_to(value<In, Program::child(Id, Position)>(context)...);
  }

 private:
  struct Misuse {
    static constexpr Message message = Message() << Program::table().rows[row % row_count].name
                                                 << ": wrong number or kind of operands or attributes";
  };

  template <int Given>
  constexpr auto attribute() const {
    using Key = std::tuple_element_t<static_cast<std::size_t>(Program::node(Given).value), typename Row::keys::types>;
    return as_attribute<Key>(value<In, Program::child(Given, 0)>(context));
  }
  template <class Tag, int First, int... Position, class... Arguments>
  constexpr auto call_with(std::integer_sequence<int, Position...>, Arguments... arguments) const {
    return attempt<Tag>(unit, arguments..., attribute<Program::child(Id, First + Position)>()...);
  }

  template <class... Operands>
  constexpr auto apply_to(Operands... operands) const {
    constexpr char sign = Program::node(Id).kind == Syntax::infix ? Program::text[Program::node(Id).at] : ' ';
    if constexpr (is_arithmetic(sign) && (SizeLike<Operands> && ...)) {
      return size_arithmetic<sign>(unit, operands...);
    } else if constexpr (requires { Form::apply(*this, operands...); }) {
      return Form::apply(*this, operands...);
    } else {
      return Failure<Misuse>{};
    }
  }
};

template <class Program, int Id, int... Axis>
constexpr auto table_step(Module& unit, std::integer_sequence<int, Axis...>) {
  constexpr Node node = Program::node(Id);
  using T = element_for<node.dtype>;
  using Kept = Var<compute_type<T>, constant_dim<Program::node(Program::child(Id, Axis)).value>...>;
  while (unit.table.size % 8 != 0) unit.table.push(0);
  const int start = unit.table.size;
  for (int i = sizeof...(Axis); i < node.count; ++i) {
    const index_t bits = Program::node(Program::child(Id, i)).value;
    for (std::size_t byte = 0; byte < sizeof(compute_type<T>); ++byte)
      unit.table.push(static_cast<unsigned char>(bits >> 8 * byte));
  }
  return as_type<T>(handle_to<Kept>(unit, unit.add(RecordKind::table, Kept::static_type, start)));
}

template <class T>
constexpr Var<T> scalar_step(Module& unit, index_t bits) {
  const int id = unit.add(RecordKind::literal, Var<compute_type<T>>::static_type, bits);
  return handle_to<Var<T>>(unit, unit.add(RecordKind::number, Var<T>::static_type, 0, &id, 1));
}

template <std::size_t Member, class Value>
constexpr auto projection_step(const Value& whole) {
  if constexpr (!Tree<Value>) {
    return Refused<"only a tuple has members">{};
  } else if constexpr (Member >= member_count<Value>) {
    return Refused<"the tuple has no such member">{};
  } else {
    return std::get<Member>(members_of(whole));
  }
}

template <Syntax Kind, DType Type, int Count, class Value, class... Sizes>
constexpr auto check_step([[maybe_unused]] Module& unit, const Value& given, auto /*type*/,
                          [[maybe_unused]] Sizes... sizes) {
  if constexpr (Kind == Syntax::tensor_type) {
    return check_tensor<element_for<Type>>(unit, given, std::make_integer_sequence<index_t, Count>{}, sizes...);
  } else if constexpr (Kind == Syntax::size_type) {
    return check_size(unit, given, sizes...);
  } else if constexpr (requires { requires member_count<Value> == Count; }) {
    return given;
  } else {
    return Failure<Mismatch<std::array<None, Count>, Value>>{};
  }
}

constexpr auto apply_step(const auto& function, const auto&... arguments) { return function(arguments...); }

template <class In, int Id, int... Child>
constexpr auto compound_step(Context& context, std::integer_sequence<int, Child...>) {
  using Program = typename In::program;
  constexpr Node node = Program::node(Id);
  if constexpr (node.kind == Syntax::tuple) {
    return all_of(value<In, Program::child(Id, Child)>(context)...);
  } else if constexpr (node.kind == Syntax::projection) {
    return projection_step<node.value>(value<In, Program::child(Id, 0)>(context));
  } else if constexpr (node.kind == Syntax::extent) {
    return extent_of<node.value>(value<In, Program::child(Id, 0)>(context));
  } else if constexpr (node.kind == Syntax::check) {
    constexpr Node type = Program::node(Program::child(Id, 1));
    return check_step<type.kind, type.dtype, type.count>(context.unit,
                                                         value<In, Program::child(Id, Child)>(context)...);
  } else if constexpr (node.kind == Syntax::apply) {
    return apply_step(value<In, Program::child(Id, Child)>(context)...);
  } else {
    return form::Branch::apply(context.unit, value<In, Program::child(Id, Child)>(context)...);
  }
}

template <class In, int Id>
constexpr bool has_failed() {
  if constexpr (Id < 0) {
    return false;
  } else {
    return Failed<StepType<In, Id>>;
  }
}

template <class In, int Id>
constexpr auto step([[maybe_unused]] Context& context) {
  using Program = typename In::program;
  constexpr Node node = Program::node(Id);
  if constexpr (has_failed<In, node.previous>()) {
    return StepType<In, node.previous>{};
  } else if constexpr (node.kind == Syntax::parameter) {
    using Argument = std::tuple_element_t<node.value, typename In::arguments>;
    return context.load<Argument>(context.ids[context.arguments[In::block] + static_cast<int>(node.value)]);
  } else if constexpr (node.kind == Syntax::scalar) {
    return scalar_step<element_for<node.dtype>>(context.unit, node.value);
  } else if constexpr (node.kind == Syntax::table) {
    return table_step<Program, Id>(context.unit, std::make_integer_sequence<int, node.value>{});
  } else if constexpr (node.kind == Syntax::call || node.kind == Syntax::infix) {
    using Call = Site<In, Id>;
    return locate<Program, Id>(
        Call{context.unit, context}.apply(std::make_integer_sequence<int, Call::count_before(false)>{}));
  } else {
    return locate<Program, Id>(compound_step<In, Id>(context, Children<Program, Id>{}));
  }
}

template <class In, int Id>
constexpr void take_step(Context& context) {
  context.starts.items[Id] = context.keep(step<In, Id>(context));
}

template <class Program, int Block>
inline constexpr auto steps_of = [] {
  Trimmed<int, Program::block(Block).step_count> ids{};
  for (int at = Program::block(Block).step_count, id = Program::block(Block).last_step; id >= 0;
       id = Program::node(id).previous)
    ids.items[--at] = id;
  return ids;
}();

template <class In, int... Position>
constexpr auto run_steps(Context& context, std::integer_sequence<int, Position...>) {
  using Program = typename In::program;
  constexpr Block block = Program::block(In::block);
  // Deducing these one after the other means that none has to wait for another.
  constexpr bool failed[] = {false, has_failed<In, steps_of<Program, In::block>.items[Position]>()...};
  if constexpr (failed[sizeof...(Position)]) {
    return StepType<In, block.last_step>{};
  } else {
    void (*const steps[])(Context&) = {take_step<In, steps_of<Program, In::block>.items[Position]>..., nullptr};
    for (int at = 0; at < block.step_count; ++at) steps[at](context);
    return locate<Program, block.result>(settle(context.unit, value<In, block.result>(context)));
  }
}

template <class In, class... Arguments>
constexpr auto run_block(Context& context, const Arguments&... arguments) {
  const int starts[] = {context.keep(arguments)..., 0};
  context.arguments[In::block] = context.ids.size;
  for (const int start : starts) context.ids.push(start);
  return run_steps<In>(context, std::make_integer_sequence<int, In::program::block(In::block).step_count>{});
}

}  // namespace weft::detail::text
#endif  // WEFT_TEXT_REPLAY_HPP


namespace weft {
namespace detail::text {

/// A text, parsed.
template <Text Source, class... ExtraOps>
struct Parsed {
  using rows = typename decltype(spellings<ExtraOps...>)::rows;
  static constexpr const char* text = Source.chars;
  static constexpr Spellings table() { return spellings<ExtraOps...>.all(); }

  struct Summary {
    int nodes, children, blocks, main;
    Message mistake;
  };
  static constexpr Summary summary = [] {
    const Parser<char> parser(Source.chars, sizeof(Source.chars) - 1, table());
    return Summary{parser.nodes.size, parser.children.size, parser.blocks.size, parser.main, parser.mistake};
  }();
  static constexpr Message message = summary.mistake;

  struct Tree {
    Trimmed<Node, summary.nodes> nodes;
    Trimmed<int, summary.children> children;
    Trimmed<Block, summary.blocks> blocks;
  };
  static constexpr Tree tree = [] {
    const Parser<char> parser(Source.chars, sizeof(Source.chars) - 1, table());
    return Tree{trimmed<summary.nodes>(parser.nodes.items), trimmed<summary.children>(parser.children.items),
                trimmed<summary.blocks>(parser.blocks.items)};
  }();

  static constexpr Node node(int id) { return tree.nodes.items[id]; }
  static constexpr int child(int id, int position) {
    return tree.children.items[tree.nodes.items[id].first + position];
  }
  static constexpr Block block(int number) { return tree.blocks.items[number]; }
};

template <int Arity, std::size_t Count>
struct WrongArity {
  static constexpr Message message = Message() << "relay: the function takes " << Arity << " arguments, not "
                                               << static_cast<int>(Count);
};

/// A `def`, given its module.
template <class Program, int Number>
struct Entry {
  template <class... Arguments>
  constexpr auto operator()([[maybe_unused]] Module* unit, [[maybe_unused]] const Arguments&... arguments) const {
    if constexpr (sizeof...(Arguments) != Program::block(Number).arity) {
      return Failure<WrongArity<Program::block(Number).arity, sizeof...(Arguments)>>{};
    } else {
      Context context{*unit, {Program::summary.nodes, 0}, {Program::summary.blocks, 0}, {}};
      return run_block<Frame<Program, Number, void, Arguments...>>(context, arguments...);
    }
  }
};

/// A `def` as the body of a `fn`.
template <class Program, int Number>
struct Definition {
  template <class... Arguments>
  using Result = decltype(Entry<Program, Number>{}(nullptr, std::declval<const Arguments&>()...));

  template <class... Arguments>
    requires(!Failed<Result<Arguments...>>)
  constexpr auto operator()(const Arguments&... arguments) const {
    if constexpr (Composite<Arguments...>::traced) {
      return Entry<Program, Number>{}(&module_in(arguments...), arguments...);
    } else {
      return apply_body<Entry<Program, Number>>(ModuleOf{}, arguments...);
    }
  }
  template <class... Arguments, class Why = Reason<typename Result<Arguments...>::problem>>
  auto operator()(const Arguments&...) const WEFT_REFUSED;
};

template <class Program>
inline constexpr int main_signature = Program::block(Program::summary.main).signature;

template <class Program>
constexpr bool is_annotated() {
  for (int at = 0; at < Program::node(main_signature<Program>).count; ++at) {
    if (Program::node(Program::child(main_signature<Program>, at)).kind == Syntax::none) return false;
  }
  return true;
}

template <class Program, bool Annotated = is_annotated<Program>()>
struct Main : Definition<Program, Program::summary.main> {};
template <class Program>
struct Main<Program, true> : Main<Program, false> {
  template <class... Members>
  static Types<Members...> unwrap(std::type_identity<std::tuple<Members...>>);
  /// The types of the arguments that the annotations describe.
  using parameters =
      decltype(unwrap(declared<Program, main_signature<Program>>(Children<Program, main_signature<Program>>{})));
};

/// Fails in such a way that the compiler prints `Why`.
template <class Why>
concept NoMistake = std::is_same_v<Why, Because<>>;

}  // namespace detail::text

/// The `fn` that `def @main` defines in this Relay text. `ExtraOps` are found by their tags' names. A mistake in the
/// text is a compile error that gives its line and column.
///
///     constexpr auto layer = relay<R"(def @main(%x, %w: Tensor[(8, K), float32]) { nn.relu(nn.dense(%x, %w)) })">;
template <detail::Text Source, OpTag... ExtraOps>
  requires detail::text::NoMistake<detail::Reason<detail::text::Parsed<Source, ExtraOps...>>>
inline constexpr Fn<detail::text::Main<detail::text::Parsed<Source, ExtraOps...>>> relay{};

/// Parses Relay text at run time, and throws as a `ValueError` what `relay` would report before it is given arguments.
template <OpTag... ExtraOps, std::convertible_to<std::string_view> String>
void check_relay(const String& text) {
  using Char = std::conditional_t<true, char, String>;
  // One byte past the limit is enough for the parser to refuse the text.
  const std::string ended(std::string_view(text).substr(0, detail::text::most_bytes + 1));
  const detail::text::Parser<Char> parser(ended.c_str(), ended.size(), detail::text::spellings<ExtraOps...>.all());
  if (parser.mistake.size > 0) detail::fail<ValueError>(parser.mistake.chars);
}

}  // namespace weft
#endif  // WEFT_TEXT_RELAY_HPP

#endif  // WEFT_WEFT_HPP
