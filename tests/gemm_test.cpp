// The matrix product core, against plain loops.
#include <doctest/doctest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <memory>
#include <random>
#include <vector>
#include <weft/cpu/product.hpp>
#include <weft/support/eigen.hpp>

#include "support/matrices.hpp"

using matrices::Layout;
using matrices::Operand;
using weft::index_t;
using weft::detail::gemm;
using weft::detail::gemm_workspace_bytes;
using weft::detail::Matrix;
using weft::detail::pack_weights;
using weft::detail::packed_columns;
using weft::detail::packed_gemm;
using weft::detail::packed_workspace_bytes;

namespace {

/// Exactly the workspace that was asked for, filled with NaN.
template <class T>
struct Workspace {
  Workspace(index_t m, index_t n, index_t k) : Workspace(gemm_workspace_bytes<T>(m, n, k)) {}
  explicit Workspace(index_t count) {
    const auto size = static_cast<std::size_t>(count);
    bytes.reset(static_cast<std::byte*>(std::aligned_alloc(64, size)));
    std::fill_n(bytes.get(), size, std::byte{0xff});
  }

  std::unique_ptr<std::byte, void (*)(void*)> bytes{nullptr, std::free};
  const T* packed_from = nullptr;
};

/// Floating results may be off by 8 rounding errors of the sum of the terms' sizes; integers wrap exactly.
template <class T>
bool is_dot_product(T actual, index_t k, Matrix<const T> a, Matrix<const T> b) {
  using Precise =
      std::conditional_t<std::integral<T>, std::uint64_t, std::conditional_t<sizeof(T) == 4, double, long double>>;
  Precise sum = 0;
  Precise size = 0;
  for (index_t i = 0; i < k; ++i) {
    const Precise term = static_cast<Precise>(*a.at(0, i)) * static_cast<Precise>(*b.at(i, 0));
    sum += term;
    size += term > 0 ? term : -term;
  }
  if constexpr (std::integral<T>) {
    return actual == static_cast<T>(sum);
  } else {
    // When every term is the same, the errors all point one way, and only the worst-case bound holds.
    const index_t roundings = a.column_stride == 0 && b.row_stride == 0 ? k : 8;
    return std::abs(actual - sum) <= static_cast<Precise>(roundings) * std::numeric_limits<T>::epsilon() / 2 * size;
  }
}

/// Checks the gaps between C's rows, and its elements: all of them in a small product, a spread in a large one.
template <class T, std::invocable<Matrix<T>> Multiply>
void check_product(index_t m, index_t n, index_t k, Matrix<const T> a, Matrix<const T> b, index_t gap,
                   Multiply multiply) {
  constexpr T untouched = 77;
  std::vector<T> result(static_cast<std::size_t>(m * (n + gap)), untouched);
  const Matrix<T> c = {result.data(), n + gap, n == 1 ? 9 : 1};
  multiply(c);
  const index_t every = m * n * k < 30'000 ? 1 : m * n * k < 3'000'000 ? 13 : 211;
  int faults = 0;
  for (index_t i = 0; i < m; ++i) {
    for (index_t j = 0; j < n + gap; ++j) {
      const T actual = c.data[i * c.row_stride + j];
      if (j >= n) {
        faults += actual != untouched;
      } else if (actual == untouched || actual != actual || (m * n - 1 - i * n - j) % every == 0) {
        faults += !is_dot_product(actual, k, a.from(i, 0), b.from(0, j));
      }
    }
  }
  CHECK_MESSAGE(faults == 0, m, " x ", n, " x ", k, ", A ", a.row_stride, " ", a.column_stride, ", B ", b.row_stride,
                " ", b.column_stride);
}

template <class T>
void check_product(index_t m, index_t n, index_t k, Matrix<const T> a, Matrix<const T> b, index_t gap,
                   Workspace<T>& workspace) {
  check_product(m, n, k, a, b, gap,
                [&](Matrix<T> c) { gemm<T>(m, n, k, a, b, c, workspace.bytes.get(), workspace.packed_from); });
}

template <class T>
void check_product(index_t m, index_t n, index_t k, Layout a_layout, Layout b_layout, std::mt19937_64& random) {
  const Operand<T> a(m, k, a_layout, random);
  const Operand<T> b(k, n, b_layout, random);
  Workspace<T> workspace(m, n, k);
  check_product(m, n, k, a.matrix, b.matrix, static_cast<index_t>(random() % 2), workspace);
}

/// Multiplies by packed weights, whole or in two parts, with or without a workspace. What packing skips is NaN.
template <class T>
void check_packed(index_t m, index_t n, index_t k, Layout a_layout, Layout b_layout, std::mt19937_64& random) {
  const Operand<T> a(m, k, a_layout, random);
  const Operand<T> b(k, n, b_layout, random);
  std::vector<T> packed(static_cast<std::size_t>(packed_columns(n) * k), std::numeric_limits<T>::quiet_NaN());
  pack_weights(n, k, b.matrix, packed.data());
  const Workspace<T> workspace(packed_workspace_bytes<T>(m, n, k));
  std::byte* const bytes = random() % 2 == 0 ? workspace.bytes.get() : nullptr;
  const index_t cut = random() % 2 == 0 ? n / 64 * 64 : 0;
  check_product(m, n, k, a.matrix, b.matrix, static_cast<index_t>(random() % 2), [&](Matrix<T> c) {
    if (m > 0 && cut > 0) packed_gemm<T>(m, cut, k, a.matrix, packed.data(), c, bytes);
    packed_gemm<T>(m, n - cut, k, a.matrix, packed.data() + cut * k, m > 0 ? c.from(0, cut) : c, bytes);
  });
}

}  // namespace

TEST_CASE_TEMPLATE("gemm: small products of every shape and layout", T, float, double, std::int32_t, std::int64_t) {
  std::mt19937_64 random(1);
  const auto extent = [&] {
    return static_cast<index_t>(random() % (random() % 3 == 0 ? 6 : random() % 2 == 0 ? 20 : 90));
  };
  const auto layout = [&] { return static_cast<Layout>(random() % (random() % 2 == 0 ? 2 : 6)); };
  for (int trial = 0; trial < 2500; ++trial) {
    const index_t extents[] = {extent(), extent(), extent()};
    const Layout a_layout = layout();
    check_product<T>(extents[0], extents[1], extents[2], a_layout, layout(), random);
  }
}

TEST_CASE_TEMPLATE("gemm: a batch of tiny products, one in each lane", T, float, double) {
  using Abreast = weft::detail::product::Abreast<T>;
  std::mt19937_64 random(1);
  const auto below = [&](index_t end) { return static_cast<index_t>(random() >> 1) % end; };
  const matrices::Room room(Abreast::room_bytes);
  int suited = 0, faults = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const index_t m = 1 + below(9), n = 1 + below(9), k = 1 + below(9), count = 1 + below(150);
    // An operand's matrices may be all the same, and may have gaps between them.
    const index_t a_step = (m * k + below(2)) * std::min<index_t>(below(5), 1), b_step = k * n,
                  c_step = m * n + below(2);
    const Operand<T> as(1, (count - 1) * a_step + m * k, Layout::rows, random), bs(count, b_step, Layout::rows, random);
    const Matrix<const T> a = below(2) == 0 ? Matrix{as.matrix.data, k, 1} : Matrix{as.matrix.data, 1, m};
    const Matrix<const T> b = below(2) == 0 ? Matrix{bs.matrix.data, n, 1} : Matrix{bs.matrix.data, 1, k};
    std::vector<T> results(static_cast<std::size_t>(count * c_step), 77);
    const weft::detail::product::Product<T> first{m, n, k, a, b, {results.data(), n, 1}};
    if (!Abreast::suits(first, 64)) continue;
    ++suited;
    Abreast::run({first, a_step, b_step, c_step}, count, reinterpret_cast<T*>(room.data));
    for (index_t at = 0; at < count * c_step; ++at) {
      const index_t which = at / c_step, row = at % c_step / n, column = at % c_step % n;
      const T actual = results.data()[at];
      faults += row == m ? actual != 77
                         : !is_dot_product<T>(actual, k, {a.at(row, 0) + which * a_step, a.row_stride, a.column_stride},
                                              {b.at(0, column) + which * b_step, b.row_stride, b.column_stride});
    }
  }
  CHECK(suited > 200);
  CHECK(faults == 0);
}

TEST_CASE_TEMPLATE("gemm: products that span several blocks", T, float, double, std::int32_t) {
  std::mt19937_64 random(2);
  // Several column blocks; several blocks along k; B too large to keep; long sums; matrices times vectors.
  const index_t shapes[][3] = {{53, 531, 300}, {51, 70, 2100}, {5, 1101, 1000}, {9, 197, 8300},
                               {197, 5, 8300}, {1, 301, 2500}, {301, 1, 2500},  {3, 37, 4100},
                               {37, 3, 4100},  {70, 1, 8300},  {7, 17, 2305},   {6, 2, 2320}};
  for (const auto& [m, n, k] : shapes) {
    for (const Layout a_layout : {Layout::rows, Layout::columns}) {
      for (const Layout b_layout : {Layout::rows, Layout::columns})
        check_product<T>(m, n, k, a_layout, b_layout, random);
    }
  }
}

TEST_CASE_TEMPLATE("gemm: thin products of every small width", T, float, double, std::int32_t) {
  std::mt19937_64 random(6);
  for (index_t side = 1; side <= 140; ++side) {
    // A matrix times a vector, a vector times a matrix, and a tall result whose rows have no gaps half the time.
    check_product<T>(37, 1, side, Layout::rows, Layout::rows, random);
    check_product<T>(1, side, 21, Layout::rows, Layout::rows, random);
    check_product<T>(side, 1 + side % 19, 9, Layout::rows, Layout::columns, random);
  }
  check_product<T>(1, 4200, 19, Layout::rows, Layout::rows, random);
}

TEST_CASE_TEMPLATE("gemm: a few long columns or rows, as dot products", T, float, double, std::int32_t) {
  std::mt19937_64 random(7);
  for (index_t few = 1; few <= 9; ++few) {
    for (const index_t k : {14 * few, index_t{171}, index_t{1100}, index_t{4200}}) {
      const index_t many = k < 200 ? 131 : 14;
      check_product<T>(many, few, k, Layout::rows, Layout::rows, random);
      check_product<T>(few, many, k, Layout::spaced, Layout::columns, random);
      check_packed<T>(many, few, k, Layout::rows, Layout::rows, random);
      check_packed<T>(few, 11, k, Layout::rows, Layout::rows, random);
    }
  }
}

TEST_CASE_TEMPLATE("gemm: a vector times a matrix of which a pack holds several rows", T, float, double, std::int64_t) {
  std::mt19937_64 random(8);
  for (index_t n = 1; n <= 9; ++n) {
    for (index_t k = 7; k <= 41; ++k) check_product<T>(1, n, k, Layout::rows, Layout::rows, random);
    for (const index_t k : {2101, 8300}) check_product<T>(1, n, k, Layout::rows, Layout::rows, random);
  }
}

TEST_CASE("gemm: bf16 with a few columns or rows") {
  namespace pairs = weft::detail::pairs;
  std::mt19937_64 random(9);
  const auto check = [&](index_t m, index_t n, index_t k, Layout b_layout) {
    Operand<float> a(m, k, Layout::rows, random), b(k, n, b_layout, random);
    // The numbers are cut to eighths, so that every sum is exact.
    const auto narrow = [](Operand<float>& wide) {
      std::vector<std::uint16_t> bits(wide.elements.size());
      for (std::size_t i = 0; i < bits.size(); ++i) {
        wide.elements[i] = std::round(8 * wide.elements[i]) / 8;
        bits[i] = static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(wide.elements[i]) >> 16);
      }
      return bits;
    };
    const std::vector<std::uint16_t> left = narrow(a), right = narrow(b);
    const matrices::Room room(pairs::gemm_workspace_bytes(m, n, k));
    const void* kept = nullptr;
    for (int call = 0; call < 2; ++call) {  // the second may find B packed
      check_product(m, n, k, a.matrix, b.matrix, 0, [&](Matrix<float> c) {
        pairs::gemm<std::uint16_t>(m, n, k, {left.data(), k, 1},
                                   {right.data(), b.matrix.row_stride, b.matrix.column_stride}, c, room.data, kept);
      });
    }
  };
  check(1, 0, 9, Layout::rows);
  for (index_t few = 1; few <= 9; ++few) {
    for (const index_t k : {15, 17, 64, 129, 301, 2100, 5501, 8200}) {
      check(k < 400 ? 61 : 13, few, k, Layout::rows);
      check(few, k < 400 ? 61 : 13, k, Layout::columns);
    }
  }
}

TEST_CASE_TEMPLATE("gemm: tiny products on packed weights, in line", T, float, double, std::int32_t) {
  std::mt19937_64 random(10);
  const auto cursor = [](const T* data, index_t row_stride, index_t column_stride) {
    return weft::detail::Cursor{reinterpret_cast<std::byte*>(const_cast<T*>(data)), 0, 0, row_stride, column_stride};
  };
  for (index_t trial = 0; trial < 5 * 17 * 17; ++trial) {
    const index_t m = 1 + trial % 5, n = 1 + trial / 5 % 17, k = 1 + trial / 85;
    const Operand<T> a(m, k, static_cast<Layout>(random() % 4), random), b(k, n, Layout::rows, random);
    std::vector<T> packed(static_cast<std::size_t>(packed_columns(n) * k));
    pack_weights(n, k, b.matrix, packed.data());
    check_product(m, n, k, a.matrix, b.matrix, 1, [&](Matrix<T> c) {
      const weft::detail::Cursor of[] = {cursor(a.matrix.data, a.matrix.row_stride, a.matrix.column_stride),
                                         cursor(packed.data(), 0, k), cursor(c.data, c.row_stride, c.column_stride)};
      weft::detail::multiply_packed_once<T, -1, -1>(m, n, k, of);
    });
  }
}

TEST_CASE_TEMPLATE("gemm: packed weights of every small shape", T, float, double, std::int32_t, std::int64_t) {
  std::mt19937_64 random(4);
  const auto extent = [&](std::uint64_t most) { return static_cast<index_t>(random() % most); };
  for (index_t n = 0; n <= 200; ++n) {
    for (const index_t m : {index_t{1}, index_t{2}, index_t{3}, extent(6), extent(60)}) {
      for (const index_t k : {extent(10), extent(90)}) {
        const auto a_layout = static_cast<Layout>(extent(2) * extent(6));
        check_packed<T>(m, n, k, a_layout, static_cast<Layout>(extent(6)), random);
      }
    }
  }
}

TEST_CASE_TEMPLATE("gemm: packed weights that span several blocks", T, float, double, std::int32_t) {
  std::mt19937_64 random(5);
  const index_t shapes[][3] = {{53, 531, 300}, {51, 70, 2100}, {5, 1101, 1000}, {27, 197, 8300}, {1, 301, 2500},
                               {2, 301, 2500}, {1, 10, 4100},  {2, 141, 8300},  {1, 135, 8300},  {37, 3, 4100},
                               {70, 1, 8300},  {1, 1, 8300},   {3, 200, 8300},  {4, 197, 600},   {7, 300, 300}};
  for (const auto& [m, n, k] : shapes) {
    for (const Layout layout : {Layout::rows, Layout::columns}) check_packed<T>(m, n, k, layout, layout, random);
  }
}

TEST_CASE("gemm: a packed B serves the next call, whatever its height") {
  std::mt19937_64 random(3);
  constexpr index_t n = 531;
  constexpr index_t k = 300;
  const Operand<float> a(100, k, Layout::columns, random);
  Operand<float> b(k, n, Layout::columns, random);
  Workspace<float> workspace(100, n, k);
  for (const index_t m : {100, 7, 2, 60}) check_product(m, n, k, a.matrix, b.matrix, 0, workspace);
  REQUIRE(workspace.packed_from == b.matrix.data);

  std::vector<float> before(20 * n);
  std::vector<float> after(20 * n);
  gemm<float>(20, n, k, a.matrix, b.matrix, {before.data(), n, 1}, workspace.bytes.get(), workspace.packed_from);
  std::ranges::fill(b.elements, 0.0F);
  gemm<float>(20, n, k, a.matrix, b.matrix, {after.data(), n, 1}, workspace.bytes.get(), workspace.packed_from);
  CHECK(before == after);
}

TEST_CASE("gemm: a B whose rows end inside a pack is packed once for all groups of rows") {
  std::mt19937_64 random(11);
  const index_t shapes[][3] = {{24, 31, 700}, {24, 119, 300}, {48, 55, 2100}};
  for (const auto& [m, n, k] : shapes) {
    const Operand<float> a(m, k, Layout::rows, random), b(k, n, Layout::rows, random);
    Workspace<float> workspace(m, n, k);
    for (const index_t rows : {m, m, index_t{13}, m}) check_product(rows, n, k, a.matrix, b.matrix, 0, workspace);
    CHECK(workspace.packed_from == b.matrix.data);
  }
}

TEST_CASE("gemm: the workspace is bounded") {
  constexpr index_t huge = index_t{1} << 40;
  static_assert(gemm_workspace_bytes<float>(huge, huge, huge) < 5 << 20);
  static_assert(gemm_workspace_bytes<double>(huge, huge, huge) < 5 << 20);
}

TEST_CASE("gemm: millions of positive terms add up to within 1e-6") {
  constexpr index_t k = 3'000'000;
  const std::vector<float> tenths(k, 0.1F);
  const std::vector<float> ones(k, 1.0F);
  for (const index_t side : {1, 3, 6}) {
    Workspace<float> workspace(side, side, k);
    std::vector<float> result(static_cast<std::size_t>(side * side));
    gemm<float>(side, side, k, {tenths.data(), 0, 1}, {ones.data(), 1, 0}, {result.data(), side, 1},
                workspace.bytes.get(), workspace.packed_from);
    for (const float sum : result) CHECK(std::abs(sum / (k * double{0.1F}) - 1) < 1e-6);
  }
}

TEST_CASE("gemm: so do millions of terms with packed weights") {
  constexpr index_t k = 1'000'000;
  const std::vector<float> tenths(k, 0.1F);
  const std::vector<float> ones(k, 1.0F);
  for (const index_t side : {1, 2, 6}) {
    const index_t n = side == 2 ? 5 : side;
    std::vector<float> packed(static_cast<std::size_t>(packed_columns(n) * k));
    pack_weights<float>(n, k, {ones.data(), 1, 0}, packed.data());
    std::vector<float> result(static_cast<std::size_t>(side * n));
    packed_gemm<float>(side, n, k, {tenths.data(), 0, 1}, packed.data(), {result.data(), n, 1}, nullptr);
    for (const float sum : result) CHECK(std::abs(sum / (k * double{0.1F}) - 1) < 1e-6);
  }
}
