// Operands for the tests of the product kernels.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <new>
#include <random>
#include <vector>
#include <weft/cpu/gemm/matrix.hpp>

namespace matrices {

using weft::index_t;
using weft::detail::Matrix;

enum class Layout : std::uint8_t { rows, columns, spaced, reversed, same_rows, same_columns };

/// A seeded matrix in a heap block with no slack, so that a sanitizer sees any access outside it.
template <class T>
struct Operand {
  Operand(index_t rows, index_t columns, Layout layout, std::mt19937_64& random) {
    const index_t strides[][2] = {{columns, 1}, {1, rows}, {2 * columns + 1, 2}, {-columns, -1}, {0, 1}, {1, 0}};
    const auto [down, across] = strides[static_cast<int>(layout)];
    const index_t span = rows * columns == 0 ? 0 : std::abs((rows - 1) * down + (columns - 1) * across);
    elements.resize(static_cast<std::size_t>(span + 1));
    for (T& element : elements) {
      element = static_cast<T>(static_cast<std::int64_t>(random()));
      if constexpr (std::floating_point<T>) element *= T{0x1p-63};
    }
    matrix = {elements.data() + (layout == Layout::reversed ? span : 0), down, across};
  }

  std::vector<T> elements;
  Matrix<const T> matrix;
};

/// Exactly the memory that was asked for, filled with rubbish.
struct Room {
  explicit Room(index_t count) : data(static_cast<std::byte*>(::operator new(static_cast<std::size_t>(count), line))) {
    std::fill_n(data, count, std::byte{0xa5});
  }
  Room(const Room&) = delete;
  Room& operator=(const Room&) = delete;
  ~Room() { ::operator delete(data, line); }

  static constexpr std::align_val_t line{64};
  std::byte* data;
};

}  // namespace matrices
