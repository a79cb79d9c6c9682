// Copying a two-dimensional block between any two layouts.
#pragma once

#include <weft/cpu/simd/transpose.hpp>
#include <weft/support/list.hpp>

namespace weft::detail::inline WEFT_ISA::simd {

/// Copies lines of 1 to 2 * Bytes bytes, each as two pieces that may overlap.
template <int Bytes>
WEFT_INLINE void copy_short_lines(Lines<const char> from, Lines<char> to, index_t lines, index_t bytes) {
  if constexpr (Bytes > 1) {
    if (bytes < Bytes) return copy_short_lines<Bytes / 2>(from, to, lines, bytes);
  }
  using Piece = std::conditional_t<Bytes == 1, char, Pack<char, larger(Bytes, 2)>>;
  WEFT_SHORT
  for (index_t line = 0; line < lines; ++line) {
    write(to[line], read<Piece>(from[line]));
    write(to[line] + bytes - Bytes, read<Piece>(from[line] + bytes - Bytes));
  }
}

/// Copies lines of `bytes` contiguous bytes.
WEFT_NOINLINE inline void copy_lines(Lines<const char> from, Lines<char> to, index_t lines, index_t bytes) {
  using V = Pack<std::uint8_t, native_bytes>;
  if (bytes < native_bytes) return copy_short_lines<native_bytes / 2>(from, to, lines, bytes);
  for (index_t line = 0; line < lines; ++line) {
    for (index_t at = 0; at < bytes - native_bytes; at += native_bytes) write(to[line] + at, read<V>(from[line] + at));
    write(to[line] + bytes - native_bytes, read<V>(from[line] + bytes - native_bytes));
  }
}

/// Copies one row, whose elements are `from_step` and `to_step` elements apart. A later row is `later` bytes on.
template <class T>
WEFT_INLINE void copy_row(const char* from, index_t from_step, char* to, index_t to_step, index_t length,
                          index_t later) {
  constexpr index_t size = sizeof(T);
  constexpr int n = native_lanes<T>;
  using V = Pack<T, n>;
  index_t at = 0;
  if (to_step == 1 && from_step == 0) {
    const V value = splat<n>(read<T>(from));
    for (; at + n <= length; at += n) write(to + at * size, value);
  } else if constexpr (size >= 4) {
    for (; to_step == 1 && from_step == 2 && at + n < length; at += n)
      write(to + at * size, shuffle<EvenLanes>(read<V>(from + 2 * at * size), read<V>(from + (2 * at + n) * size)));
  }
  if constexpr (constexpr int turned = size >= 4 ? n : permuted_lanes<T>; turned > 1) {
    for (; to_step == 1 && from_step == -1 && length >= turned && at < length; at += turned) {
      prefetch(from - at * size, later);  // the hardware does not follow rows that go forward and are read backward
      const auto backward = read<Pack<T, turned>>(from - (fit(at, turned, length) + turned - 1) * size);
      write(to + fit(at, turned, length) * size, shuffle<Exchange<turned - 1>>(backward, backward));
    }
  }
  if constexpr (constexpr int picked = permuted_lanes<T>; picked > 2) {
    using Some = Pack<T, picked>;
    if (to_step == 1 && from_step > 1 && from_step <= picked / 3) {
      const auto sources = as<MaskOf<Some>>(iota<T, picked>() * filled<Some>(from_step));
      for (const index_t each = groups_of(index_t{picked}, from_step); at + picked <= length; at += each)
        write(to + at * size, permute(read<Some>(from + at * from_step * size), sources));
    }
  }
  for (; at < length; ++at) write(to + at * to_step * size, read<T>(from + at * from_step * size));
}

/// Declines rows whose elements do not all lie within one vector.
template <class T>
WEFT_INLINE bool try_short_rows(Lines<const char> from, index_t from_step, Lines<char> to, index_t rows,
                                index_t columns) {
  if constexpr (constexpr int n = permuted_lanes<T>; native_bytes == 64 && n == native_lanes<T>) {
    using V = Pack<T, n>;
    const index_t reach = (columns - 1) * from_step, lowest = smaller(reach, index_t{0});
    if (columns > n || absolute(reach) >= n) return false;
    const auto sources = as<MaskOf<V>>(iota<T, n>() * filled<V>(from_step) - filled<V>(lowest));
    for (index_t row = 0; row < rows; ++row) {
      prefetch_later_row(from[row], from.stride);
      prefetch_later_row(to[row], to.stride);
      const V all = read<V>(from[row] + lowest * index_t{sizeof(T)}, static_cast<int>(absolute(reach)) + 1);
      write(to[row], permute(all, sources), static_cast<int>(columns));
    }
    return true;
  } else {
    return false;
  }
}

template <class T>
WEFT_INLINE void copy_elements(Lines<const char> from, index_t from_step, Lines<char> to, index_t to_step, index_t rows,
                               index_t columns) {
  constexpr index_t size = sizeof(T);
  const bool crossed = from.stride == size && to_step == 1 && rows > 1;
  if (crossed && try_transpose<T>({from.data, from_step * size}, to, columns, rows)) return;
  if (to_step == 1 && try_short_rows<T>(from, from_step, to, rows, columns)) return;
  const index_t later = from.stride * (absolute(from.stride) < 1024 ? 8 : absolute(from.stride) < 4096 ? 2 : 1);
  for (index_t row = 0; row < rows; ++row) copy_row<T>(from[row], from_step, to[row], to_step, columns, later);
}

/// Copies rows x columns elements of 1, 2, 4 or 8 bytes. Strides count elements and may be 0 or negative. The two
/// blocks must not overlap; nothing outside them is written, and nothing read before or after them.
template <index_t Bytes>
WEFT_NOINLINE void copy_strided(const void* from, index_t from_row_stride, index_t from_column_stride, void* to,
                                index_t to_row_stride, index_t to_column_stride, index_t rows, index_t columns) {
  if (rows <= 0 || columns <= 0) return;
  // The inner loop runs along the destination's contiguous axis, and never along an extent of 1.
  if (rows > 1 && (columns == 1 || (to_row_stride == 1 && to_column_stride != 1))) {
    std::swap(rows, columns);
    std::swap(from_row_stride, from_column_stride);
    std::swap(to_row_stride, to_column_stride);
  }
  const Lines<const char> source = {static_cast<const char*>(from), from_row_stride * Bytes};
  const Lines<char> target = {static_cast<char*>(to), to_row_stride * Bytes};
  if (from_column_stride == 1 && to_column_stride == 1) return copy_lines(source, target, rows, columns * Bytes);
  copy_elements<Unsigned<Bytes>>(source, from_column_stride, target, to_column_stride, rows, columns);
}

using StridedCopy = void (*)(const void*, index_t, index_t, void*, index_t, index_t, index_t, index_t);

/// `copy_strided` for some sizes of element.
struct StridedCopies {
  StridedCopy by_size[4];

  StridedCopy operator[](int bytes) const { return by_size[__builtin_ctz(static_cast<unsigned>(bytes))]; }
};

template <index_t Bytes, bool Wanted>
constexpr StridedCopy copy_if_wanted() {
  if constexpr (Wanted) WEFT_ON_HOST(return copy_strided<Bytes>);
  return nullptr;
}

/// `Sizes` is the sum of the sizes to build.
template <int Sizes>
inline constexpr StridedCopies strided_copies{
    {copy_if_wanted<1, (Sizes & 1) != 0>(), copy_if_wanted<2, (Sizes & 2) != 0>(),
     copy_if_wanted<4, (Sizes & 4) != 0>(), copy_if_wanted<8, (Sizes & 8) != 0>()}};

}  // namespace weft::detail::inline WEFT_ISA::simd
