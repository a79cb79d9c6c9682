// Runs a contraction stage as matrix products.
#pragma once

#include <weft/cpu/bytes/gemm.hpp>
#include <weft/cpu/bytes/widening.hpp>
#include <weft/cpu/gemm/abreast.hpp>
#include <weft/cpu/gemm/packed.hpp>
#include <weft/cpu/gemm/pairs.hpp>
#include <weft/cpu/walk.hpp>

namespace weft::detail::inline WEFT_ISA {

/// `gemm` for one element type. The box is m, n, k; a cursor's `row` and `lane` are its matrix's strides, and
/// its `outer` is that of the batch.
struct ProductRoutine {
  void (*run)(index_t m, index_t n, index_t k, const Cursor* matrices, std::byte* workspace, const void*& packed_from);
  index_t (*workspace_bytes)(index_t m, index_t n, index_t k);
  /// Runs `count` products of a batch of `all` together, or declines. `room` is a worker's staging buffer.
  bool (*run_abreast)(index_t m, index_t n, index_t k, const Cursor* matrices, index_t count, index_t all,
                      std::byte* room) = nullptr;
};

template <class T>
WEFT_INLINE Matrix<T> matrix_at(const Cursor& cursor, bool empty = false) {
  return {empty ? nullptr : reinterpret_cast<T*>(cursor.data) + cursor.start, cursor.row, cursor.lane};
}

template <class T>
void multiply(index_t m, index_t n, index_t k, const Cursor* of, std::byte* workspace, const void*& packed_from) {
  const T* packed = static_cast<const T*>(packed_from);
  gemm<T>(m, n, k, matrix_at<const T>(of[0], k == 0), matrix_at<const T>(of[1], k == 0), matrix_at<T>(of[2]), workspace,
          packed, of[1].outer);
  packed_from = packed;
}

template <class T>
inline constexpr ProductRoutine product_routine = {multiply<T>, gemm_workspace_bytes<T>};

template <std::floating_point T>
bool multiply_abreast(index_t m, index_t n, index_t k, const Cursor* of, index_t count, index_t all, std::byte* room) {
  static_assert(product::Abreast<T>::room_bytes <= staging_bytes(0));
  const product::Product<T> first{
      m, n, k, matrix_at<const T>(of[0], k == 0), matrix_at<const T>(of[1], k == 0), matrix_at<T>(of[2])};
  if (!product::Abreast<T>::suits(first, all)) return false;
  product::Abreast<T>::run({first, of[0].outer, of[1].outer, of[2].outer}, count, reinterpret_cast<T*>(room));
  return true;
}

/// For a stage that has a loop over matrices.
template <std::floating_point T>
inline constexpr ProductRoutine batch_routine = {multiply<T>, gemm_workspace_bytes<T>, multiply_abreast<T>};

template <const ProductRoutine& Routine>
WEFT_NOINLINE void multiply_with_scratch(index_t m, index_t n, index_t k, const Cursor* of) {
  const Scratch scratch(Routine.workspace_bytes(m, n, k));
  const void* packed_from = nullptr;
  Routine.run(m, n, k, of, scratch.data(), packed_from);
}

/// Overwrites C, for a B with contiguous rows. For a few short rows, `gemm` would take longer to choose a method.
template <class T>
WEFT_INLINE void multiply_plainly(index_t m, index_t n, index_t k, Matrix<const T> a, Matrix<const T> b, Matrix<T> c) {
  constexpr int lanes = simd::native_lanes<T>;
  for (index_t column = 0; column < n; column += lanes) {
    const auto count = static_cast<int>(smaller<index_t>(lanes, n - column));
    for (index_t row = 0; row < m; ++row) {
      simd::Pack<T, lanes> total{};
      for (index_t i = 0; i < k; ++i) {
        const auto factor = simd::splat<lanes>(simd::read<T>(a.data + row * a.row_stride + i * a.column_stride));
        total = simd::fma(factor, simd::load<lanes>(b.data + i * b.row_stride + column, count), total);
      }
      simd::store(c.data + row * c.row_stride + column, total, count);
    }
  }
}

/// One whole product of positive extents.
template <class T>
WEFT_INLINE void multiply_once(index_t m, index_t n, index_t k, const Cursor* of) {
  constexpr int lanes = simd::native_lanes<T>;
  if (m * k * ((n + lanes - 1) / lanes) <= 100 && of[1].lane == 1)
    return multiply_plainly(m, n, k, matrix_at<const T>(of[0]), matrix_at<const T>(of[1]), matrix_at<T>(of[2]));
  const Cursor copies[] = {of[0], of[1], of[2]};
  multiply_with_scratch<product_routine<T>>(m, n, k, copies);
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
  } else if (n <= lanes && k <= 16 && m * k <= 64) {
    return multiply_plainly(m, n, k, a, {b.data, lanes, 1}, c);
  }
  packed_gemm<T>(m, n, k, a, b.data, c, nullptr);
}

/// A product whose B has 8-bit elements. Its A has them too or, if B is packed, may be `float`.
template <class A, simd::Byte B, bool Packed>
void multiply_bytes(index_t m, index_t n, index_t k, const Cursor* of, std::byte* workspace, const void*& packed_from) {
  const Matrix<const A> a = matrix_at<const A>(of[0], k == 0);
  const Matrix<const B> b = matrix_at<const B>(of[1], k == 0);
  if constexpr (std::same_as<A, float>) {
    bytes::widening_gemm(m, n, k, a, b.data, matrix_at<float>(of[2]), workspace);
  } else if constexpr (Packed) {
    bytes::packed_gemm(m, n, k, a, b.data, matrix_at<std::int32_t>(of[2]), workspace);
  } else {
    bytes::gemm(m, n, k, a, b, matrix_at<std::int32_t>(of[2]), workspace, packed_from);
  }
}

template <class A, simd::Byte B, bool Packed>
inline constexpr ProductRoutine byte_routine = {multiply_bytes<A, B, Packed>, std::same_as<A, float>
                                                                                  ? bytes::widening_workspace_bytes
                                                                              : Packed ? bytes::packed_workspace_bytes
                                                                                       : bytes::gemm_workspace_bytes};

/// A product of two `bf16` matrices.
template <bool Packed>
void multiply_pairs(index_t m, index_t n, index_t k, const Cursor* of, std::byte* workspace, const void*& packed_from) {
  const auto a = matrix_at<const std::uint16_t>(of[0], k == 0), b = matrix_at<const std::uint16_t>(of[1], k == 0);
  if constexpr (Packed) {
    pairs::packed_gemm(m, n, k, a, b.data, matrix_at<float>(of[2]), workspace, false, true);
  } else {
    pairs::gemm(m, n, k, a, b, matrix_at<float>(of[2]), workspace, packed_from);
  }
}

template <bool Packed>
inline constexpr ProductRoutine pair_routine = {multiply_pairs<Packed>,
                                                Packed ? pairs::packed_workspace_bytes : pairs::gemm_workspace_bytes};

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
    // Those that continue the last loop over matrices make that longer.
    for (int last = m_ - 1, loop = last - 1; loop >= 0; --loop) {
      for (const Operand& operand : nest) {
        if (extents_[loop] != 1 && operand.strides[loop] != operand.strides[last] * extents_[last]) return;
      }
      extents_[last] *= std::exchange(extents_[loop], 1);
    }
  }

  index_t batches() const {
    index_t count = 1;
    WEFT_SHORT
    for (int loop = 0; loop < m_; ++loop) count *= extents_[loop];
    return count;
  }
  index_t rows() const { return extents_[m_]; }
  index_t columns() const { return extents_[m_ + 1]; }
  /// Threads cut the columns at multiples of this. A few rows wait for B, and short runs of its rows come slowly.
  index_t column_granule() const {
    const bool by_rows = !nest_.stage->packed && nest_.operands[1].strides[m_ + 1] == 1;
    return by_rows && rows() <= product::dot_rows ? 256 : product::cut_columns;
  }

  /// Computes `height` rows from `row` and `width` columns from `column` of the batches from `first` to `end`.
  WEFT_NOINLINE void run(index_t first, index_t end, index_t row, index_t height, index_t column, index_t width,
                         Worker& worker) const {
    const int n = m_ + 1, k = m_ + 2;
    Cursor matrices[3];
    for (int i = 0; i < 3; ++i) {
      const index_t* strides = nest_.operands[i].strides;
      matrices[i] = {origins_[i].data, origins_[i].start + row * strides[rows_] + column * strides[n],
                     m_ > 0 ? strides[m_ - 1] : 0, strides[i == 1 ? k : rows_], strides[i == 0 ? k : n]};
    }
    const auto move = [&](int loop, index_t steps) {
      for (int i = 0; i < 3; ++i) matrices[i].start += steps * nest_.operands[i].strides[loop];
    };
    index_t at[max_loops] = {};
    index_t batch = first;
    for (int loop = m_ - 1; loop >= 0 && batch > 0; batch /= extents_[loop--])
      move(loop, at[loop] = batch % extents_[loop]);
    ProductRoom& room = worker.products[nest_.product];
    // A tile's buffer holds another B for each tile.
    if (nest_.operands[1].in_tile || room.columns != width || room.terms != extents_[k])
      room = {room.memory, nullptr, width, extents_[k]};
    const auto& routine = *static_cast<const ProductRoutine*>(nest_.routine);
    bool abreast = routine.run_abreast != nullptr;
    for (batch = first;;) {
      if (abreast) {
        const index_t all = extents_[m_ - 1], count = smaller(end - batch, all - at[m_ - 1]);
        abreast = routine.run_abreast(height, width, extents_[k], matrices, count, all, worker.staging);
        if (abreast) batch += count - 1, at[m_ - 1] += count - 1, move(m_ - 1, count - 1);
      }
      if (!abreast) routine.run(height, width, extents_[k], matrices, room.memory, room.packed_from);
      if (++batch == end) return;
      int loop = m_ - 1;
      for (; at[loop] + 1 == extents_[loop]; --loop) move(loop, -std::exchange(at[loop], 0));
      ++at[loop];
      move(loop, 1);
    }
  }

 private:
  const Nest& nest_;
  const Origin* origins_;
  int m_, rows_;  // the loop of m, and the loop whose strides the rows have
  index_t extents_[max_loops];
};

}  // namespace weft::detail::inline WEFT_ISA
