// Winograd's method for 3 x 3 filters with strides of 1. A square of Side x Side results takes (Side + 2)^2 products
// for each pair of channels, at as many points, and the sums over the channels at each point are a matrix product.
#pragma once

#include <weft/cpu/convolution/direct.hpp>
#include <weft/cpu/convolution/staging.hpp>
#include <weft/cpu/convolution/transforms.hpp>

namespace weft::detail::inline WEFT_ISA::convolution {

/// From the direct method's panels to those of this one, which have a row for each point and channel.
template <int Side, std::same_as<float> T>
WEFT_NOINLINE void pack_winograd(const ConvolutionShape& shape, const T* direct, T* packed) {
  constexpr int lanes = simd::native_lanes<T>, reach = Side + 2;
  for (index_t column = 0; column < shape.filters; column += panel_columns<T>) {
    const index_t width = smaller(panel_columns<T>, shape.filters - column), plane = shape.channels * width;
    const T* const from = direct + 9 * column * shape.channels;
    T* const to = packed + reach * reach * column * shape.channels;
    for (index_t next = 0; next < plane; next += lanes) {
      const index_t at = simd::fit(next, lanes, plane);
      transform_square<3, reach>(
          [](const auto& g, auto& u) WEFT_INLINE_LAMBDA { Transform<Side>::of_weights(g, u); },
          [&](int y, int x) WEFT_INLINE_LAMBDA { return simd::load<lanes>(from + (3 * y + x) * plane + at); },
          [&](int y, int x, auto u) WEFT_INLINE_LAMBDA { simd::store(to + (reach * y + x) * plane + at, u); });
    }
  }
}

template <std::same_as<float> T>
class Winograd {
 public:
  /// Takes its memory from `carver`. Unless it `resumes`, that memory holds nothing yet.
  Winograd(const ConvolutionShape& shape, Carver& carver, bool resumes)
      : shape_(shape),
        data_stride_(product::round_up(shape.channels, 32) + 16),
        held_(carver.take<Region>(1)),
        products_(carver.take<T>(36 * plane_of(most_squares, panel_columns<T>))),
        transformed_(carver.take<T>(36 * plane_of(most_squares, data_stride_))) {
    if (held_ != nullptr && !resumes) *held_ = {};
  }

  /// Overwrites a region of the result. The data's channels are contiguous, and fill at least one vector.
  /// A square's results mix all of its data. So that an infinity or a NaN reaches only the windows that hold it, and as
  /// what it is, `redo(region)` is called for each square whose results are not finite.
  template <int Side, std::invocable<const Region&> Redo>
  WEFT_NOINLINE void run(const Image<const T>& data, const T* packed, const Image<T>& result, const Region& region,
                         const Finish& finish, const Redo& redo) {
    const index_t across = pieces(region.size[3], Side), down = pieces(region.size[2], Side);
    const index_t all = region.size[0] * down * across, each = pieces(all, pieces(all, most_squares));
    const bool have_data = same_along(std::exchange(*held_, region), region, channel_at) && each == all;
    const Region read = region_read(shape_, region);
    index_t n = region.first[0], y = region.first[2], x = region.first[3];
    for (index_t first = 0; first < all; first += each) {
      count_ = smaller(each, all - first);
      Region squares[most_squares];
      for (index_t i = 0; i < count_; ++i) {
        squares[i] = {{n, 0, y, x, 0},
                      {1, 1, smaller<index_t>(Side, region.end(2) - y), smaller<index_t>(Side, region.end(3) - x), 0}};
        if (!have_data) transform_data<Side>(data, read, squares[i], transformed_ + i * data_stride_);
        x += Side;
        if (x >= region.end(3)) x = region.first[3], y += Side;
        if (y >= region.end(2)) y = region.first[2], ++n;
      }
      for (index_t column = region.first[channel_at]; column < region.end(channel_at); column += panel_columns<T>) {
        const index_t width = smaller(panel_columns<T>, region.end(channel_at) - column);
        multiply((Side + 2) * (Side + 2), packed + (Side + 2) * (Side + 2) * column * shape_.channels, width);
        for (index_t i = 0; i < count_; ++i) {
          squares[i].first[channel_at] = column;
          squares[i].size[channel_at] = width;
          if (!transform_products<Side>(products_ + i * panel_columns<T>, result, squares[i], finish)) redo(squares[i]);
        }
      }
    }
  }

 private:
  static constexpr int lanes = simd::native_lanes<T>;
  using V = simd::Pack<T, lanes>;
  static constexpr index_t most_squares = 32;
  /// The most terms that are added up before their sum joins the others. The transforms magnify its rounding error.
  static constexpr index_t most_terms = 128;

  static constexpr index_t pieces(index_t extent, index_t piece) { return (extent + piece - 1) / piece; }
  /// The distance from one point's rows to the next one's: an odd number of cache lines, to use all of the cache's
  /// sets.
  static constexpr index_t plane_of(index_t rows, index_t stride) { return product::round_up(rows * stride, 32) + 16; }

  template <int Side>
  WEFT_NOINLINE void transform_data(const Image<const T>& data, const Region& read, const Region& square, T* to) const {
    constexpr int reach = Side + 2;
    const index_t corner[] = {square.first[0], 0, square.first[2] - shape_.axes[1].before,
                              square.first[3] - shape_.axes[2].before};
    const index_t start = data.offset(corner), channels = shape_.channels, plane = plane_of(count_, data_stride_);
    const auto inside = [&](int axis, int i) {
      return static_cast<std::uint64_t>(corner[axis] + i - read.first[axis]) <
             static_cast<std::uint64_t>(read.size[axis]);
    };
    unsigned rows = 0, columns = 0;
    WEFT_UNROLL
    for (int i = 0; i < reach; ++i) rows |= unsigned{inside(2, i)} << i, columns |= unsigned{inside(3, i)} << i;
    const index_t row_stride = data.strides[2], pixel_stride = data.strides[3];
    const auto transform = [&](auto whole) WEFT_INLINE_LAMBDA {
      for (index_t next = 0; next < channels; next += lanes) {
        const index_t at = simd::fit(next, lanes, channels);
        Walker<const T> column(data.data, start + at), pixel = column;
        Walker<T> point(to, at);
        transform_square<reach, reach>(
            [](const auto& d, auto& v) WEFT_INLINE_LAMBDA { Transform<Side>::of_data(d, v); },
            [&](int y, int x) WEFT_INLINE_LAMBDA {
              if (y == 0) pixel = column, column.next(pixel_stride);
              const T* const from = pixel.next(row_stride);
              return whole || (rows >> y & columns >> x & 1U) != 0 ? simd::load<lanes>(from) : V{};
            },
            [&](int, int, V v) WEFT_INLINE_LAMBDA { simd::store(point.next(plane), v); });
      }
    };
    (rows & columns) == (1U << reach) - 1 ? transform(std::true_type{}) : transform(std::false_type{});
  }

  WEFT_NOINLINE void multiply(index_t points, const T* weights, index_t width) const {
    const T* from[most_squares];
    T* to[most_squares];
    for (index_t i = 0; i < count_; ++i) {
      from[i] = transformed_ + i * data_stride_;
      to[i] = products_ + i * panel_columns<T>;
    }
    const index_t channels = shape_.channels, chunk = pieces(channels, pieces(channels, most_terms));
    const index_t data_plane = plane_of(count_, data_stride_), product_plane = plane_of(count_, panel_columns<T>);
    const std::uintptr_t step = fetch_over(weights, 0, count_).step;
    for (index_t point = 0; point < points; ++point) {
      for (index_t done = 0; done < channels; done += chunk) {
        const index_t terms = smaller(chunk, channels - done);
        const TermRun run{point * data_plane + done, terms, 0};
        Panel<T> panel{&run, &run + 1, 1, weights, width, point * product_plane, done > 0, {}, nullptr};
        weights += terms * width;
        panel.upcoming = {reinterpret_cast<std::uintptr_t>(weights), step};
        multiply_rows(panel, from, to, count_);
      }
    }
  }

  /// Says whether the results are finite. Every datum and every weight is a term of one of the corners.
  template <int Side>
  WEFT_NOINLINE bool transform_products(const T* from, const Image<T>& result, const Region& square,
                                        const Finish& finish) const {
    constexpr int reach = Side + 2;
    const index_t plane = plane_of(count_, panel_columns<T>), width = square.size[channel_at];
    const index_t row_stride = result.strides[2], pixel_stride = result.strides[3];
    T* const to = result.data + (result.offset(square.first) + square.first[channel_at]);
    const index_t height = square.size[2], length = square.size[3];
    simd::MaskOf<V> bad{};
    for (index_t at = 0; at < width; at += lanes) {
      const auto count = static_cast<int>(smaller<index_t>(lanes, width - at));
      const Finisher<T> finisher(finish, square.first[channel_at] + at, count);
      V values[Side][Side];
      Walker<const T> column(from, at), point = column;
      transform_square<reach, Side>([](const auto& m, auto& y)
                                        WEFT_INLINE_LAMBDA { Transform<Side>::of_products(m, y); },
                                    [&](int y, int) WEFT_INLINE_LAMBDA {
                                      if (y == 0) point = column, column.next(plane);
                                      return simd::load<lanes>(point.next(reach * plane));
                                    },
                                    [&](int y, int x, V value) WEFT_INLINE_LAMBDA { values[y][x] = value; });
      const V corners = values[0][0] + values[0][Side - 1] + values[Side - 1][0] + values[Side - 1][Side - 1];
      bad |= simd::first_lanes<V>(count) & simd::as<simd::MaskOf<V>>(corners * 0 != 0);
      Walker<T> row(to, at);
      WEFT_UNROLL
      for (int y = 0; y < Side; ++y) {
        Walker<T> pixel(row.next(row_stride), 0);
        WEFT_UNROLL
        for (int x = 0; x < Side; ++x) {
          T* const place = pixel.next(pixel_stride);
          __builtin_prefetch(place + lanes, 1);
          if (y < height && x < length) simd::store(place, finisher(values[y][x]), count);
        }
      }
    }
    return !simd::any_lane(bad);
  }

  const ConvolutionShape& shape_;
  index_t data_stride_;  // from one square's transformed data to the next one's
  Region* held_;         // whose data was transformed last
  T *products_, *transformed_;
  index_t count_ = 0;  // of the squares in hand
};

}  // namespace weft::detail::inline WEFT_ISA::convolution
