// For few filters to a group, whose data and results lie channel by channel, with strides of 1: each lane is a pixel. A
// group's data is copied once for each column of taps, shifted and cut to the width of the result. Then rows run on
// into one another, so that even short ones fill the vectors, and nothing is transposed.
#pragma once

#include <weft/cpu/convolution/depthwise.hpp>

namespace weft::detail::inline WEFT_ISA::convolution {

template <class T>
class Planes {
 public:
  /// A tile may read two vectors past the copy.
  static index_t workspace_bytes(const ConvolutionShape&) { return room * index_t{sizeof(T)} + 128; }

  /// The tile has whole groups. The rows of its data and results are contiguous, and the weights are as `Convolver`
  /// packs them.
  static void run(const ConvolutionTile& tile) { Planes(tile).cover(tile.region); }

 private:
  static constexpr int lanes = simd::native_lanes<T>;
  static constexpr bool many_registers = simd::register_count == 32;
  static constexpr index_t room = 64 * most_plane_terms;  // for the copy
  using V = simd::Pack<T, lanes>;

  explicit Planes(const ConvolutionTile& tile)
      : shape_(tile.shape),
        data_(tile.data.as<const T>()),
        packed_(static_cast<const T*>(tile.packed)),
        result_(tile.result.as<T>()),
        finish_(tile.finish),
        copy_(reinterpret_cast<T*>(tile.workspace)) {}

  WEFT_INLINE void cover(const Region& region) {
    const index_t copies = shape_.channels * shape_.axes[2].filter, halo = shape_.axes[1].span() - 1;
    const index_t columns = smaller(region.size[3], room / (copies * (halo + 1)));
    // Half of the room fits the first-level cache.
    const index_t fitting = larger(room / 2 / (copies * columns), smaller(room / (copies * columns), 4 * halo + 1));
    const index_t bands = (region.size[2] + fitting - halo - 1) / (fitting - halo);
    const index_t rows = result_.strides[2] == columns ? (region.size[2] + bands - 1) / bands : 1;
    index_t* const at = at_;
    for (at[0] = region.first[0]; at[0] < region.end(0); ++at[0]) {
      for (index_t first = region.first[channel_at]; first < region.end(channel_at); first += shape_.filters) {
        group_ = first / shape_.filters;
        for (at[2] = region.first[2]; at[2] < region.end(2); at[2] += rows) {
          rows_ = smaller(rows, region.end(2) - at[2]);
          for (at[3] = region.first[3]; at[3] < region.end(3); at[3] += columns) {
            columns_ = smaller(columns, region.end(3) - at[3]);
            plane_ = (rows_ + halo) * columns_;
            copy_band();
            convolve_band();
          }
        }
      }
    }
  }

  /// Some filters of the group: where their weights start, and how far apart those of taps and of channels are.
  struct Filters {
    const T* weights;
    index_t tap_step, channel_step, first, count;
  };

  /// The offset of an element in the group's first channel.
  index_t offset_of(index_t row, index_t column) const {
    const index_t at[] = {at_[0], 0, row, column};
    return data_.offset(at) + group_ * shape_.channels * data_.strides[channel_at];
  }

  WEFT_INLINE void copy_band() const {
    const WindowAxis &down = shape_.axes[1], &along = shape_.axes[2];
    const auto within = [](index_t value, index_t most) { return smaller(larger<index_t>(value, 0), most); };
    const index_t height = rows_ + down.span() - 1, top = at_[2] - down.before, channels = shape_.channels;
    const index_t first_row = within(-top, height), rows = within(down.input - top, height) - first_row;
    const index_t columns = columns_, plane = plane_, row_step = data_.strides[2], step = data_.strides[channel_at];
    for (index_t x = 0; x < along.filter; ++x) {
      const index_t left = at_[3] - along.before + x * along.dilation;
      const index_t first = within(-left, columns), count = within(along.input - left, columns) - first;
      T* const copy = copy_ + x * channels * plane;
      if (rows < height || count < columns) {
        for (index_t i = 0; i < channels * plane; i += lanes) simd::store(copy + i, V{});
      }
      if (rows == 0 || count == 0) continue;
      const T* const from = data_.data + offset_of(top + first_row, left + first);
      for (index_t channel = 0; channel < channels; ++channel)
        copy_rows(from + channel * step, row_step, copy + channel * plane + first_row * columns + first, columns, rows,
                  count);
    }
  }

  /// It may write zeros past the end of a row, so what follows must be zeros, or be written later.
  WEFT_INLINE static void copy_rows(const T* from, index_t from_step, T* to, index_t to_step, index_t rows,
                                    index_t count) {
    const auto strip = [&] WEFT_INLINE_LAMBDA(index_t at, auto... used) {
      for (index_t row = 0; row < rows; ++row)
        simd::store(to + row * to_step + at, simd::load<lanes>(from + row * from_step + at, used...));
    };
    if (count < lanes) return strip(0, static_cast<int>(count));
    for (index_t at = 0; at < count; at += lanes) strip(smaller(at, count - lanes));
  }

  WEFT_INLINE void convolve_band() {
    const index_t filters = shape_.filters, channels = shape_.channels, all = shape_.groups * filters;
    // The same band of the next group is fetched meanwhile, a few lines of each channel ahead of each tile.
    ahead_ = offset_of(at_[2] - shape_.axes[1].before, at_[3]) + channels * data_.strides[channel_at];
    ahead_end_ = ahead_ + (rows_ + shape_.axes[1].span() - 2) * data_.strides[2] + columns_ + lanes;
    for (index_t first = 0; first < filters;) {
      const index_t column = first / panel_columns<T> * panel_columns<T>, own = group_ * filters + first;
      const index_t width = smaller(panel_columns<T>, filters - column);
      const index_t count = smaller<index_t>(filters - first, many_registers ? 8 : 4);
      const T* const panel = packed_ + (own - first + column) * shape_.taps() * channels + (first - column);
      const Filters some = Depthwise<T>::suits(shape_) ? Filters{packed_ + own, all, shape_.taps() * all, own, count}
                                                       : Filters{panel, channels * width, width, own, count};
      if constexpr (many_registers) {
        count > 4 ? sweep<8, 1>(some) : sweep<4, 2>(some);
      } else {
        sweep<4, 1>(some);
      }
      first += count;
    }
  }

  /// Tiles of `3 * Packs` vectors, and then of `Packs`.
  template <int Count, int Packs>
  WEFT_INLINE void sweep(const Filters& filters) {
    const index_t pixels = rows_ * columns_;
    index_t at = 0;
    for (; pixels - at > 2 * Packs * lanes; at += 3 * Packs * lanes) {
      fetch_lines(3 * Packs * lanes * index_t{sizeof(T)} / 64 * 3 / 2 + 1);
      tile<Count, 3 * Packs>(filters, at, pixels - at);
    }
    for (; at < pixels; at += Packs * lanes) tile<Count, Packs>(filters, at, pixels - at);
  }

  WEFT_INLINE void fetch_lines(index_t lines) {
    for (; lines > 0 && ahead_ < ahead_end_; --lines, ahead_ += 64 / index_t{sizeof(T)}) {
      Walker<const T> line(data_.data, ahead_);
      for (index_t channel = 0; channel < shape_.channels; ++channel)
        __builtin_prefetch(line.next(data_.strides[channel_at]), 0, 2);
    }
  }

  /// Works out up to Count filters on Packs vectors of pixels from `at` on, of which `left` exist.
  template <int Count, int Packs>
  WEFT_NOINLINE void tile(const Filters& filters, index_t at, index_t left) const {
    V sums[Count][Packs];
    WEFT_UNROLL
    for (int i = 0; i < Count * Packs; ++i) sums[i / Packs][i % Packs] = V{};
    const index_t channels = shape_.channels, plane = plane_, channel_step = filters.channel_step;
    const index_t width = shape_.axes[2].filter, row_step = shape_.axes[1].dilation * columns_;
    for (index_t y = 0; y < shape_.axes[1].filter; ++y) {
      index_t from = at + y * row_step;
      for (index_t x = 0; x < width; ++x) {
        index_t weight = (y * width + x) * filters.tap_step;
        for (index_t channel = channels; channel != 0; --channel, from += plane, weight += channel_step) {
          V values[Packs];
          WEFT_UNROLL
          for (int j = 0; j < Packs; ++j) values[j] = simd::opaque(simd::load<lanes>(copy_ + from + j * lanes));
          WEFT_UNROLL
          for (int i = 0; i < Count; ++i) {
            const V factor = simd::splat<lanes>(simd::read<T>(filters.weights + weight + i));
            WEFT_UNROLL
            for (int j = 0; j < Packs; ++j) sums[i][j] = simd::fma(factor, values[j], sums[i][j]);
          }
        }
      }
    }
    V totals[Count][Packs];
    WEFT_UNROLL
    for (int i = 0; i < Count * Packs; ++i) totals[i / Packs][i % Packs] = sums[i / Packs][i % Packs];
    const index_t step = result_.strides[channel_at], start = result_.offset(at_) + filters.first * step + at;
    for (index_t i = 0, count = filters.count; i < count; ++i) {
      const auto finish = Finisher<T>::of_filter(finish_, filters.first + i);
      T* const to = result_.data + (start + i * step);
      WEFT_UNROLL
      for (int j = 0; j < Packs; ++j) {
        if (left <= j * lanes) break;
        simd::store(to + j * lanes, finish(totals[i][j]), static_cast<int>(smaller<index_t>(left - j * lanes, lanes)));
      }
    }
  }

  const ConvolutionShape& shape_;
  const Image<const T> data_;
  const T* packed_;
  const Image<T> result_;
  const Finish& finish_;
  T* copy_;
  index_t at_[channel_at] = {}, group_ = 0, rows_ = 0, columns_ = 0;  // the band of the result that is worked out
  index_t plane_ = 0;                                                 // the size of one copy of a channel
  index_t ahead_ = 0, ahead_end_ = 0;                                 // offsets in the data that are to be fetched
};

template <class T>
inline constexpr ConvolutionRoutine planes_routine{nullptr, Planes<T>::workspace_bytes, Planes<T>::run};

}  // namespace weft::detail::inline WEFT_ISA::convolution
