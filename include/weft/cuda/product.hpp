// The kernels for matrix products and convolutions, each with the stage that follows it as an epilogue.
//
// Both are sums over terms for each row and column. A convolution's rows are its batch and positions, its columns the
// filters, and its terms each tap's channels.
#pragma once

#include <weft/cuda/steps.hpp>
#include <weft/ir/convolution.hpp>

namespace weft::detail::gpu {

/// The first strides of a product's accesses are along the loops that count its rows; then come these.
inline constexpr int column_at = max_loops - 2, term_at = max_loops - 1;
/// A thread's sums are a square with this side.
inline constexpr int side = 4;
inline constexpr int product_threads = 256;

/// The place of a window's first element, or of a term within a window.
struct Corner {
  index_t offset;
  index_t at[3];
};

struct ProductHead {
  Constants constants;
  index_t rows, columns, terms;  // of each batch and group
  index_t tiles;
  Divider row_tiles, column_tiles, groups;
  Divider counts[column_at];
  int loops;                          // that count the rows of all batches
  int row_shift, column_shift;        // of a block's threads; the rest of them share out the terms
  int depth_shift;                    // of the terms that a block holds at once
  int left_by_terms, right_by_terms;  // neighbouring threads read neighbouring terms
  index_t given;                      // the address of the finished sums, row-major, or 0
  Route<max_loops> left, right;
  // Of a convolution.
  WindowAxis axes[3];
  Divider channels, taps[3];
  Start fill, offsets;  // an `aligned` of 0 says that there is none
  index_t offset_step;
};

/// Data times Weight in Sum, and then `Epilogue` on the sums.
template <class Data, class Weight, class Sum, bool Windowed, class Epilogue>
struct Product {
  using Row = Lanes<Sum, side>;
  static constexpr int accesses = Epilogue::access_count;

  ProductHead head;
  Route<max_loops> routes[static_cast<std::size_t>(accesses)];

  /// A block takes a tile of rows and columns through shared memory.
  WEFT_DEVICE void run_tiles() const {
    const int thread = static_cast<int>(threadIdx.x), within = head.row_shift + head.column_shift;
    const int x = side * (thread & ((1 << head.column_shift) - 1));
    const int y = side * (thread >> head.column_shift & ((1 << head.row_shift) - 1));
    for (index_t number = blockIdx.x; number < head.tiles; number += gridDim.x) {
      index_t batch = number;
      Tile tile{};
      tile.column = head.column_tiles.take(batch) * side << head.column_shift;
      tile.group = head.groups.take(batch);
      const index_t row = head.row_tiles.take(batch) * side << head.row_shift;
      tile.row = batch * head.rows + row;
      tile.rows = head.rows - row;
      Row sums[side] = {};
      if (head.given == 0) multiply(tile, x, y, sums);
      const index_t live = head.columns - tile.column - x;
      WEFT_DEVICE_UNROLL
      for (int i = 0; i < side; ++i) {
        if (thread >> within == 0 && live > 0 && y + i < tile.rows)
          finish(tile.row + y + i, tile.group * head.columns + tile.column + x, live, sums[i]);
      }
    }
  }

  /// For groups of few filters: a thread takes a few columns of one row, straight from memory. With one filter in
  /// each group, those columns are of neighbouring groups.
  WEFT_DEVICE void run_directly() const {
    const bool spans = head.columns == 1;
    const index_t step = index_t{gridDim.x} * blockDim.x, channel_stride = head.left.strides[term_at];
    const index_t group_stride = head.channels.divisor * channel_stride;
    for (index_t number = index_t{blockIdx.x} * blockDim.x + threadIdx.x; number < head.tiles; number += step) {
      index_t row = number;
      const index_t first = head.column_tiles.take(row) * side, group = spans ? first : head.groups.take(row);
      const index_t column = spans ? first : group * head.columns + first;
      const index_t left = (spans ? head.groups.divisor : head.columns) - first;
      const int live = left < side ? static_cast<int>(left) : side;
      const Corner window = row_corner(row, head.left);
      const index_t data = head.left.start.from(head.constants) + window.offset + group * group_stride;
      Spot weights{head.right.start.from(head.constants) + column * index_t{sizeof(Weight)}, sizeof(Weight),
                   head.right.start.aligned != 0};
      Row sums{}, offsets{};
      WEFT_DEVICE_UNROLL
      for (int lane = 0; lane < side; ++lane) offsets.items[lane] = lane < live ? offset_of(column + lane) : Sum{};
      for (index_t term = 0; term < head.terms; term += head.channels.divisor) {
        const Corner tap = term_corner(term);
        const bool inside = is_inside(window, tap);
        Spot inputs{data + tap.offset, spans ? group_stride : 0, head.left.start.aligned != 0};
        for (index_t channel = 0; channel < head.channels.divisor; ++channel) {
          const auto b = load<Weight, side>(weights, live);
          Lanes<compute_type<Data>, side> a{};
          if (inside && spans) a = load<Data, side>(inputs, live);
          const Sum all = !inside ? filling() : spans ? Sum{} : static_cast<Sum>(load<Data>(inputs.address));
          WEFT_DEVICE_UNROLL
          for (int lane = 0; lane < side; ++lane) {
            sums.items[lane] = multiply_add(inside && spans ? static_cast<Sum>(a[lane]) : all,
                                            less_offset(b[lane], offsets[lane]), sums[lane]);
          }
          weights.address += head.right.strides[term_at];
          inputs.address += channel_stride;
        }
      }
      finish(row, column, live, sums);
    }
  }

 private:
  static constexpr bool has_zero_points = Windowed && sizeof(Data) == 1;

  struct Tile {
    index_t row, rows;  // the first among all batches, and how many its batch has from there on
    index_t group, column;
  };
  struct AddRows {
    WEFT_DEVICE Row operator()(Row a, Row b) const {
      WEFT_DEVICE_UNROLL
      for (int lane = 0; lane < side; ++lane) a.items[lane] = compute<Opcode::add>(a[lane], b[lane]);
      return a;
    }
  };

  WEFT_DEVICE Corner row_corner(index_t row, const Route<max_loops>& route) const {
    Corner corner{};
    if constexpr (Windowed) {
      WEFT_DEVICE_UNROLL
      for (int axis = 2; axis >= 0; --axis) {
        corner.at[axis] = head.counts[axis + 1].take(row) * head.axes[axis].stride - head.axes[axis].before;
        corner.offset += corner.at[axis] * route.strides[axis + 1];
      }
    } else {
      for (int loop = head.loops - 1; loop > 0; --loop)
        corner.offset += head.counts[loop].take(row) * route.strides[loop];
    }
    corner.offset += row * route.strides[0];
    return corner;
  }
  WEFT_DEVICE Corner term_corner(index_t term) const {
    Corner corner{head.channels.take(term) * head.left.strides[term_at], {}};
    WEFT_DEVICE_UNROLL
    for (int axis = 2; axis >= 0; --axis) {
      corner.at[axis] = (axis == 0 ? term : head.taps[axis].take(term)) * head.axes[axis].dilation;
      corner.offset += corner.at[axis] * head.left.strides[axis + 1];
    }
    return corner;
  }
  WEFT_DEVICE bool is_inside(const Corner& window, const Corner& tap) const {
    bool inside = true;
    WEFT_DEVICE_UNROLL
    for (int axis = 0; axis < 3; ++axis)
      inside &= static_cast<std::uint64_t>(window.at[axis] + tap.at[axis]) <
                static_cast<std::uint64_t>(head.axes[axis].input);
    return inside;
  }

  WEFT_DEVICE Sum filling() const {
    return has_zero_points && head.fill.aligned != 0 ? static_cast<Sum>(load<Data>(head.fill.from(head.constants)))
                                                     : Sum{};
  }
  WEFT_DEVICE Sum offset_of(index_t column) const {
    if (!has_zero_points || head.offsets.aligned == 0) return Sum{};
    return load<Sum>(head.offsets.from(head.constants) + column * head.offset_step);
  }
  WEFT_DEVICE static Sum less_offset(compute_type<Weight> weight, Sum offset) {
    const auto wide = static_cast<Sum>(weight);  // NOLINT(bugprone-signed-char-misuse)
    return has_zero_points ? compute<Opcode::subtract>(wide, offset) : wide;
  }

  /// Sets `panel[term * pitch + at]` to `element(at, term)`. Several loads are under way before the first is stored.
  template <class Element>
  WEFT_DEVICE void fill_panel(Sum* panel, int width_shift, bool by_terms, const Element& element) const {
    const int count = 1 << (width_shift + head.depth_shift), pitch = (1 << width_shift) + side;
    const int threads = static_cast<int>(blockDim.x), fast = by_terms ? head.depth_shift : width_shift;
    constexpr int batch = 4;
    for (int first = static_cast<int>(threadIdx.x); first < count; first += batch * threads) {
      Sum values[batch];
      int places[batch];
      WEFT_DEVICE_UNROLL
      for (int i = 0; i < batch; ++i) {
        const int number = first + i * threads, low = number & ((1 << fast) - 1), high = number >> fast;
        const int at = by_terms ? high : low, term = by_terms ? low : high;
        places[i] = number < count ? term * pitch + at : -1;
        values[i] = number < count ? element(at, term) : Sum{};
      }
      WEFT_DEVICE_UNROLL
      for (int i = 0; i < batch; ++i) {
        if (places[i] >= 0) panel[places[i]] = values[i];
      }
    }
  }

  WEFT_DEVICE void multiply(const Tile& tile, int x, int y, Row (&sums)[side]) const {
    const int thread = static_cast<int>(threadIdx.x), threads = static_cast<int>(blockDim.x);
    const int height = side << head.row_shift, width = side << head.column_shift, depth = 1 << head.depth_shift;
    const int within = head.row_shift + head.column_shift;
    Corner* const windows = reinterpret_cast<Corner*>(shared_memory());
    Corner* const taps = windows + height;
    Sum* const a = reinterpret_cast<Sum*>(taps + (Windowed ? depth : 0));
    Sum* const b = a + depth * (height + side);
    const index_t first_column = tile.group * head.columns + tile.column;
    const index_t left =
        head.left.start.from(head.constants) + tile.group * head.channels.divisor * head.left.strides[term_at];
    const index_t right = head.right.start.from(head.constants) + first_column * head.right.strides[column_at] +
                          (Windowed ? 0 : row_corner(tile.row, head.right).offset);
    const auto list_taps = [&](index_t first) {
      for (int i = thread; Windowed && i < depth; i += threads) taps[i] = term_corner(first + i);
    };
    for (int i = thread; i < height && i < tile.rows; i += threads) windows[i] = row_corner(tile.row + i, head.left);
    list_taps(0);
    const Sum outside = filling();
    __syncthreads();

    for (index_t first = 0; first < head.terms;) {
      // Sums of sums round less than one long sum.
      Row run[side] = {};
      for (int turn = 0; turn < 16 && first < head.terms; ++turn, first += depth) {
        const index_t terms = head.terms - first;
        fill_panel(a, head.row_shift + 2, head.left_by_terms != 0, [&](int row, int term) {
          if (row >= tile.rows || term >= terms) return Sum{};
          if (Windowed && !is_inside(windows[row], taps[term])) return outside;
          const index_t offset = Windowed ? taps[term].offset : (first + term) * head.left.strides[term_at];
          return static_cast<Sum>(load<Data>(left + windows[row].offset + offset));
        });
        fill_panel(b, head.column_shift + 2, head.right_by_terms != 0, [&](int column, int term) {
          if (tile.column + column >= head.columns || term >= terms) return Sum{};
          const index_t offset = column * head.right.strides[column_at] + (first + term) * head.right.strides[term_at];
          return less_offset(load<Weight>(right + offset), offset_of(first_column + column));
        });
        __syncthreads();
        list_taps(first + depth);
        for (int term = thread >> within; term < depth; term += threads >> within) {
          const Row down = *reinterpret_cast<const Row*>(a + term * (height + side) + y);
          const Row across = *reinterpret_cast<const Row*>(b + term * (width + side) + x);
          WEFT_DEVICE_UNROLL
          for (int i = 0; i < side * side; ++i)
            run[i / side].items[i % side] = multiply_add(down[i / side], across[i % side], run[i / side][i % side]);
        }
        __syncthreads();
      }
      WEFT_DEVICE_UNROLL
      for (int i = 0; i < side; ++i) sums[i] = AddRows{}(sums[i], run[i]);
    }
    int all = within;
    while (1 << all < threads) ++all;
    WEFT_DEVICE_UNROLL
    for (int i = 0; i < side; ++i) sums[i] = combined(sums[i], AddRows{}, within, all, shared_memory());
  }

  /// Runs the epilogue on up to `left` sums.
  WEFT_DEVICE void finish(index_t row, index_t column, index_t left, Row sums) const {
    const int live = left < side ? static_cast<int>(left) : side;
    if (head.given != 0) {
      const index_t address = head.given + (row * head.columns + column) * index_t{sizeof(Sum)};
      sums = load<Sum, side>({address, sizeof(Sum), head.columns % side == 0}, live);
    }
    Spot spots[static_cast<std::size_t>(accesses)];
    WEFT_DEVICE_UNROLL
    for (int i = 0; i < accesses; ++i) {
      const index_t step = routes[i].strides[column_at];
      spots[i] = {multiply_add(column, step, routes[i].start.from(head.constants)), step, routes[i].start.aligned != 0};
    }
    for (int loop = head.loops - 1; loop >= 0; --loop) {
      const index_t at = loop == 0 ? row : head.counts[loop].take(row);
      WEFT_DEVICE_UNROLL
      for (int i = 0; i < accesses; ++i) spots[i].address = multiply_add(at, routes[i].strides[loop], spots[i].address);
    }
    Steps<Epilogue, side> steps;
    steps.run(spots, live, sums);
  }
};

template <class Numbers>
__global__ void __launch_bounds__(product_threads) tiles_kernel(const __grid_constant__ Numbers product) {
  product.run_tiles();
}

template <class Numbers>
__global__ void __launch_bounds__(product_threads) narrow_groups_kernel(const __grid_constant__ Numbers product) {
  product.run_directly();
}

/// Takes weights from (filter, channel, tap) to (tap, channel, filter).
template <class Word>
struct PackWeights {
  const Word* from;
  Word* to;
  Divider filters, channels;
  index_t taps;

  WEFT_DEVICE void operator()(index_t at) const {
    index_t tap = at;
    const index_t filter = filters.take(tap), channel = channels.take(tap);
    to[at] = from[(filter * channels.divisor + channel) * taps + tap];
  }
};

}  // namespace weft::detail::gpu
