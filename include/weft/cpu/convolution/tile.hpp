// The micro-kernel: the matrix product's tile of registers, for rows that lie anywhere and come in several runs.
#pragma once

#include <weft/cpu/convolution/routine.hpp>
#include <weft/cpu/gemm/packing.hpp>

namespace weft::detail::inline WEFT_ISA::convolution {

using product::panel_columns, product::Upcoming;

/// Consecutive terms, counted from where a row starts.
struct TermRun {
  index_t first, end;
};

/// Some rows times one panel of weights.
template <class T>
struct Panel {
  const TermRun *runs, *runs_end;
  const T* weights;  // for each term of the runs, `width` of them; whole vectors are read
  index_t width;     // at most `panel_columns`
  index_t column;    // where the results go in each row
  bool add;          // to the results, in place of overwriting them
  Upcoming upcoming;
};

/// Works out Rows or Rows - 1 rows, for a width that ends in the last pack.
template <class T, int Rows, int Packs>
WEFT_NOINLINE void multiply_tile(Panel<T>& panel, const T* const* from, T* const* to, index_t rows) {
  constexpr int lanes = simd::native_lanes<T>;
  using V = simd::Pack<T, lanes>;
  V sums[Rows][Packs];
  WEFT_UNROLL
  for (int i = 0; i < Rows * Packs; ++i) sums[i / Packs][i % Packs] = V{};
  const T* lines[Rows];
  WEFT_UNROLL
  for (int i = 0; i < Rows; ++i) lines[i] = from[i == Rows - 1 ? rows - 1 : i];

  const T* weights = panel.weights;
  const index_t width = panel.width;
  Upcoming upcoming = panel.upcoming;
  const TermRun* run = panel.runs;
  do {
    index_t term = run->first;
    const index_t end = run->end;
    do {
      if constexpr (Packs == product::tile_packs<T>) upcoming.fetch();
      V across[Packs];
      WEFT_UNROLL
      for (int j = 0; j < Packs; ++j) across[j] = simd::opaque(simd::load<lanes>(weights + j * lanes));
      WEFT_UNROLL
      for (int i = 0; i < Rows; ++i) {
        const V factor = simd::splat<lanes>(simd::read<T>(lines[i] + term));
        WEFT_UNROLL
        for (int j = 0; j < Packs; ++j) sums[i][j] = simd::fma(factor, across[j], sums[i][j]);
      }
      weights += width;
    } while (++term != end);
  } while (++run != panel.runs_end);
  panel.upcoming.address = upcoming.address;

  const int count = static_cast<int>(width) - (Packs - 1) * lanes;
  const index_t column = panel.column;
  const bool add = panel.add;
  V edge[Rows];
  WEFT_UNROLL
  for (int i = 0; i < Rows; ++i) {
    if (i == Rows - 1 && rows < Rows) break;
    T* const line = to[i] + column;
    WEFT_UNROLL
    for (int j = 0; j < Packs; ++j) {
      if (j == Packs - 1 && count != lanes) {
        edge[i] = sums[i][j];
      } else {
        simd::store(line + j * lanes, add ? sums[i][j] + simd::load<lanes>(line + j * lanes) : sums[i][j]);
      }
    }
  }
  for (index_t i = 0; count != lanes && i < rows; ++i)
    product::finish_edge(edge + i, to[i] + column + (Packs - 1) * lanes, 0, 1, count, add);
}

/// `multiply_tile` for 1 to Rows rows.
template <class T, int Rows, int Packs>
WEFT_INLINE void multiply_few(Panel<T>& panel, const T* const* from, T* const* to, index_t rows) {
  if constexpr (Rows > 2) {
    if (rows <= Rows - 2) return multiply_few<T, Rows - 2, Packs>(panel, from, to, rows);
  }
  multiply_tile<T, Rows, Packs>(panel, from, to, rows);
}

/// `multiply_tile` for any number of rows and any width.
template <class T, int Packs = product::tile_packs<T>>
void multiply_rows(Panel<T>& panel, const T* const* from, T* const* to, index_t rows) {
  if constexpr (Packs > 1) {
    if (panel.width <= (Packs - 1) * simd::native_lanes<T>) return multiply_rows<T, Packs - 1>(panel, from, to, rows);
  }
  constexpr int height = product::tile_height<T>(Packs);
  for (index_t first = 0, taken = 0; first < rows; first += taken) {
    // Two rows have too few sums to hide the FMA's latency, so the tile before them gives up two of its own.
    const index_t left = rows - first;
    taken = height > 4 && left > height && left <= height + 2 ? height - 2 : smaller<index_t>(left, height);
    multiply_few<T, height, Packs>(panel, from + first, to + first, taken);
  }
}

/// Fetches as many weights as a full panel has from `next` on, over the time that the panel takes for `rows` rows.
template <class T>
WEFT_INLINE Upcoming fetch_over(const T* weights, index_t next, index_t rows) {
  constexpr index_t height = product::tile_height<T>(product::tile_packs<T>), bytes = panel_columns<T> * sizeof(T);
  const index_t tiles = (rows + height - 1) / height;
  return {reinterpret_cast<std::uintptr_t>(weights) + static_cast<std::uintptr_t>(next * index_t{sizeof(T)}),
          static_cast<std::uintptr_t>(smaller<index_t>((bytes + tiles - 1) / tiles, 128))};
}

}  // namespace weft::detail::inline WEFT_ISA::convolution
