// Transposing blocks of elements in registers.
#pragma once

#include <utility>

#include <weft/cpu/simd/memory.hpp>
#include <weft/support/list.hpp>

namespace weft::detail::inline WEFT_ISA::simd {

/// Runs of contiguous elements, `stride` bytes apart.
template <class Byte>
struct Lines {
  Byte* data;
  index_t stride;

  WEFT_INLINE Byte* operator[](index_t line) const { return data + line * stride; }
  WEFT_INLINE Lines from(index_t line, index_t byte) const { return {(*this)[line] + byte, stride}; }
};

/// Interleaves the even (Half = 0) or odd runs of Width lanes of the two sources.
template <int Width, int Half>
struct ZipRuns {
  static constexpr int source(int i, int n) {
    return (i / Width / 2 * 2 + Half) * Width + i % Width + i / Width % 2 * n;
  }
};

/// The side of the squares in which long lines are best transposed.
template <class T>
inline constexpr int large_side = (native_bytes == 64 ? 32 : 16) / sizeof(T);

/// Sees Side packs as squares of Side x Side lanes, next to each other, and transposes each square.
template <class V, int Side>
WEFT_INLINE void transpose_squares(V (&packs)[Side]) {
  // Shuffles within 16 bytes are the cheapest.
  if constexpr (constexpr int half = Side / 2; Side * sizeof(lane_of<V>) > 16) {
    V upper[half], lower[half];
    WEFT_UNROLL
    for (int i = 0; i < half; ++i) upper[i] = packs[i], lower[i] = packs[half + i];
    transpose_squares(upper);
    transpose_squares(lower);
    WEFT_UNROLL
    for (int i = 0; i < half; ++i) {
      packs[i] = shuffle<ZipRuns<half, 0>>(upper[i], lower[i]);
      packs[half + i] = shuffle<ZipRuns<half, 1>>(upper[i], lower[i]);
    }
  } else {
    WEFT_UNROLL
    for (int stage = 1; stage < Side; stage *= 2) {
      V zipped[Side];
      WEFT_UNROLL
      for (int i = 0; i < half; ++i) {
        zipped[2 * i] = shuffle<Zip<Side, 0>>(packs[i], packs[i + half]);
        zipped[2 * i + 1] = shuffle<Zip<Side, 1>>(packs[i], packs[i + half]);
      }
      WEFT_UNROLL
      for (int i = 0; i < Side; ++i) packs[i] = zipped[i];
    }
  }
}

/// A pack made of `count` elements from `line` and every Side-th line after it. Loads do this part of a transposition
/// for free.
template <class V, int Side, class From>
WEFT_INLINE V read_across(const From& lines, int line, int count) {
  if constexpr (lanes_of<V> == Side) {
    return read<V>(lines[line], count);
  } else {
    using Half = Pack<lane_of<V>, lanes_of<V> / 2>;
    return join(read_across<Half, Side>(lines, line, count),
                read_across<Half, Side>(lines, line + lanes_of<Half>, count));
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

/// Turns at least N lines of `length` elements into `length` lines. Only if Short may the length be below Side.
template <class V, int Side, bool Short>
void transpose_many_lines(Lines<const char> from, Lines<char> to, index_t lines, index_t length) {
  constexpr index_t size = sizeof(lane_of<V>);
  const int count = Short && length < Side ? static_cast<int>(length) : Side;
  // A band fills whole cache lines of the target at once: with long strides they would not survive until a second
  // visit.
  constexpr index_t band = 64 / size;
  for (index_t first = 0; first < lines; first += band) {
    for (index_t start = 0; start < length; start += Side) {
      for (index_t part = 0; part < band && first + part < lines; part += lanes_of<V>) {
        const index_t line = fit(first + part, lanes_of<V>, lines);
        const Lines<const char> source = from.from(line, fit(start, count, length) * size);
        const Lines<char> target = to.from(fit(start, count, length), line * size);
        // The hardware does not follow this order.
        for (int i = 0; start == 0 && from.stride <= 128 && i < lanes_of<V> * from.stride; i += 64)
          prefetch(source.data, 4096 + i);
        V packs[Side];
        const auto read_lines = [&] WEFT_INLINE_LAMBDA(int elements) {
          WEFT_UNROLL
          for (int i = 0; i < Side; ++i) packs[i] = read_across<V, Side>(source, i, elements);
        };
        // Reading on into the next lines spares the masks.
        count == Side || (from.stride == length * size && line + lanes_of<V> + Side <= lines) ? read_lines(Side)
                                                                                              : read_lines(count);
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
      for (int i = 0; i < Side; ++i) {
        if (line == 0) prefetch_later_row(target[i * lanes_of<V> / Side], target.stride);
        write_across<Side>(target[i], target.stride, packs[i], count);
      }
    }
  }
}

/// Among M elements in `2 * pairs` packs, moves element i to 2i modulo M - 1, or if not `zips` back.
template <class V>
WEFT_INLINE void riffle(const V* from, V* to, index_t pairs, bool zips) {
  for (index_t i = 0; zips && i < pairs; ++i) {
    const V low = from[i], high = from[pairs + i];
    to[2 * i] = shuffle<Zip<lanes_of<V>, 0>>(low, high);
    to[2 * i + 1] = shuffle<Zip<lanes_of<V>, 1>>(low, high);
  }
  for (index_t i = 0; !zips && i < pairs; ++i) {
    const V low = from[2 * i], high = from[2 * i + 1];
    to[i] = shuffle<GroupHalves<1, 0>>(low, high);
    to[pairs + i] = shuffle<GroupHalves<1, 1>>(low, high);
  }
}

/// Interleaves `few` lines of at least two packs into one, or if not `weaves` parts one into that many. A block is
/// transposed by as many riffles as one of its sides has factors of 2, if it has no others.
template <class V, int Most>
void weave_lines(Lines<const char> from, Lines<char> to, index_t few, index_t length, bool weaves) {
  constexpr index_t size = sizeof(lane_of<V>), pack = sizeof(V), block = 2 * lanes_of<V>;
  const bool by_few = (few & (few - 1)) == 0;
  const index_t from_step = weaves ? from.stride : 2 * pack, to_step = weaves ? 2 * pack : to.stride;
  for (index_t start = 0; start < length; start += block) {
    const index_t at = fit(start, block, length) * size;
    const Lines<const char> source{from.data + (weaves ? at : at * few), from_step};
    const Lines<char> target{to.data + (weaves ? at * few : at), to_step};
    for (index_t i = 0; i < few; ++i) prefetch(source[i], 2048), prefetch(source[i], 2048 + pack);
    V room[2][2 * Most];
    V *packs = room[0], *spare = room[1];
    for (index_t i = 0; i < few; ++i) packs[2 * i] = read<V>(source[i]), packs[2 * i + 1] = read<V>(source[i] + pack);
    for (index_t side = by_few ? few : block; side > 1; side /= 2) {
      riffle(packs, spare, few, by_few == weaves);
      std::swap(packs, spare);
    }
    for (index_t i = 0; i < few; ++i) write(target[i], packs[2 * i]), write(target[i] + pack, packs[2 * i + 1]);
  }
}

/// Element j of line i becomes element i of line j. Declines a block too small to fill a register either way.
template <class T>
bool try_transpose(Lines<const char> from, Lines<char> to, index_t lines, index_t length) {
  using V = Pack<T, native_lanes<T>>;
  constexpr int side = 16 / sizeof(T);
  if constexpr (sizeof(T) < 4) {
    using Woven = Pack<T, larger(permuted_lanes<T>, side)>;
    const index_t few = smaller(lines, length), many = larger(lines, length);
    // `copy_row` is quicker at parting very few lines.
    const bool suits = few == lines || few > 5 || permuted_lanes<T> == 1;
    if (few >= side && lines >= lanes_of<V>) {
      transpose_many_lines<V, side, false>(from, to, lines, length);
    } else if (few >= side) {
      transpose_many_lines<Pack<T, side>, side, false>(from, to, lines, length);
    } else if (suits && many >= 2 * lanes_of<Woven> &&
               (few == lines ? to.stride : from.stride) == few * index_t{sizeof(T)}) {
      weave_lines<Woven, side>(from, to, few, many, few == lines);
    } else {
      return false;
    }
  } else if (lines >= lanes_of<V> && length >= large_side<T>) {
    transpose_many_lines<V, large_side<T>, false>(from, to, lines, length);
  } else if (lines >= lanes_of<V>) {
    transpose_many_lines<V, side, true>(from, to, lines, length);
  } else if (length >= lanes_of<V> && lines >= large_side<T>) {
    transpose_long_lines<V, large_side<T>>(from, to, lines, length);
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
