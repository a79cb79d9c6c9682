// A batch of tiny products, one in each lane. One at a time they would leave most lanes idle, and take longer to set up
// than to compute.
#pragma once

#include <weft/cpu/gemm/matrix.hpp>

namespace weft::detail::inline WEFT_ISA::product {

/// Products of one shape, and the elements from each of their three matrices to the next.
template <class T>
struct Batch {
  Product<T> first;
  index_t a_step, b_step, c_step;
};

template <std::floating_point T>
class Abreast {
 public:
  static constexpr index_t room_bytes = 24 << 10;

  /// Whether this is the faster way for a batch of `count`. Each matrix must be free of gaps.
  static bool suits(const Product<T>& one, index_t count) {
    const index_t m = one.m, n = one.n, k = one.k;
    if (2 * count < lanes || k == 0 || larger(larger(m, n), k) > most_elements || elements(one) > most_elements)
      return false;
    // The time goes on transposing. One at a time, it would go on the start and on the rows, or on packing a thin B.
    const bool pays = elements(one) * (lanes >= 16 ? 2 : 3) <= 300 + 60 * smaller(m, n) ||
                      (n > 1 && 4 * n <= lanes && one.b.column_stride == 1);
    return pays && is_whole(one.a, m, k) && is_whole(one.b, k, n) && is_whole(one.c, m, n);
  }

  /// Overwrites the first `count` of the Cs. `room` is aligned.
  WEFT_NOINLINE static void run(const Batch<T>& batch, index_t count, T* room) {
    const Product<T>& one = batch.first;
    const index_t width = smaller(most_elements / elements(one), smaller<index_t>(groups_of(count, lanes), 4)) * lanes;
    T *const a = room, *const b = a + one.m * one.k * width, *const c = b + one.k * one.n * width;
    const auto spread = [width](auto* data, const auto& like) {
      return Matrix<std::remove_pointer_t<decltype(data)>>{data, like.row_stride * width, like.column_stride * width};
    };
    // Spare lanes must not hold numbers that are slow to compute with.
    if (count < width) fill_with_zeros<T>({room, 0, 1}, 1, c - room);
    for (index_t first = 0; first < count; first += width) {
      const index_t live = smaller(width, count - first);
      copy_to_rows<T>({one.a.data + first * batch.a_step, 1, batch.a_step}, one.m * one.k, live, a, width);
      copy_to_rows<T>({one.b.data + first * batch.b_step, 1, batch.b_step}, one.k * one.n, live, b, width);
      for (index_t lane = 0; lane < live; lane += lanes) {
        multiply({one.m, one.n, one.k, spread(static_cast<const T*>(a + lane), one.a),
                  spread(static_cast<const T*>(b + lane), one.b), spread(c + lane, one.c)});
      }
      copy_to_rows<T>({c, 1, width}, live, one.m * one.n, one.c.data + first * batch.c_step, batch.c_step);
    }
  }

 private:
  static constexpr int lanes = simd::native_lanes<T>, rows = simd::register_count / 8, columns = 4;
  static constexpr index_t most_elements = room_bytes / simd::native_bytes;
  using V = simd::Pack<T, lanes>;

  static index_t elements(const Product<T>& one) { return (one.m + one.n) * one.k + one.m * one.n; }

  template <class Element>
  static bool is_whole(const Matrix<Element>& matrix, index_t height, index_t width) {
    const auto nests = [](index_t inner, index_t inner_stride, index_t outer, index_t outer_stride) {
      return (inner == 1 || inner_stride == 1) && (outer == 1 || outer_stride == inner);
    };
    return nests(width, matrix.column_stride, height, matrix.row_stride) ||
           nests(height, matrix.row_stride, width, matrix.column_stride);
  }

  /// Each element is a pack. The last row and column stand in for those that a tile lacks.
  WEFT_INLINE static void multiply(const Product<T>& packs) {
    for (index_t row = 0; row < packs.m; row += rows) {
      for (index_t column = 0; column < packs.n; column += columns) {
        const auto row_at = [&] WEFT_INLINE_LAMBDA(int i) { return smaller(row + i, packs.m - 1); };
        const auto column_at = [&] WEFT_INLINE_LAMBDA(int j) { return smaller(column + j, packs.n - 1); };
        V sums[rows][columns];
        WEFT_UNROLL
        for (int i = 0; i < rows * columns; ++i) sums[i / columns][i % columns] = V{};
        index_t term = 0;
        do {
          V right[columns];
          WEFT_UNROLL
          for (int j = 0; j < columns; ++j) right[j] = simd::opaque(simd::load<lanes>(packs.b.at(term, column_at(j))));
          WEFT_UNROLL
          for (int i = 0; i < rows; ++i) {
            const V left = simd::opaque(simd::load<lanes>(packs.a.at(row_at(i), term)));
            WEFT_UNROLL
            for (int j = 0; j < columns; ++j) sums[i][j] = simd::fma(left, right[j], sums[i][j]);
          }
        } while (++term < packs.k);
        WEFT_UNROLL
        for (int i = 0; i < rows * columns; ++i)
          simd::store(packs.c.at(row_at(i / columns), column_at(i % columns)), sums[i / columns][i % columns]);
      }
    }
  }
};

}  // namespace weft::detail::inline WEFT_ISA::product
