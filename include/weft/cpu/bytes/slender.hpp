// The 8-bit convolutions with one filter for each group, which would leave most of a tile's lanes idle.
#pragma once

#include <weft/cpu/bytes/tile.hpp>

namespace weft::detail::inline WEFT_ISA::bytes {

/// Some windows along a line, and their sums.
struct Line {
  const std::uint8_t* windows;
  std::int32_t* sums;
  index_t count, window_step, sum_step;
  const index_t *taps, *taps_end;  ///< Offsets in a window.
};

/// Works out Pixels windows from `first` on, for at most one pack of channels, each in a lane.
template <Byte A, Byte W, int Pixels>
WEFT_INLINE void depthwise_tile(const Line& line, index_t first, index_t channel, int count, const W* weights,
                                index_t weight_step) {
  Quads sums[Pixels] = {};
  const std::uint8_t* const windows = line.windows + first * line.window_step + channel;
  const index_t step = line.window_step, sum_step = line.sum_step;
  for (const index_t* tap = line.taps; tap != line.taps_end; ++tap, weights += weight_step) {
    const Quads factor = simd::small_factor(simd::convert<std::int32_t>(simd::load<lanes>(weights)));
    const A* const from = reinterpret_cast<const A*>(windows + *tap);
    WEFT_UNROLL
    for (int i = 0; i < Pixels; ++i)
      sums[i] =
          simd::add_small_products(sums[i], simd::convert<std::int32_t>(simd::load<lanes>(from + i * step)), factor);
  }
  std::int32_t* const to = line.sums + first * sum_step + channel;
  if (count != lanes) {
    Quads edge[Pixels];
    WEFT_UNROLL
    for (int i = 0; i < Pixels; ++i) edge[i] = sums[i];
    return product::finish_edge(edge, to, sum_step, Pixels, count, false);
  }
  WEFT_UNROLL
  for (int i = 0; i < Pixels; ++i) simd::store(to + i * sum_step, sums[i]);
}

/// Convolves each channel of windows that are not staged with its own filter. The weights have a row for each tap, and
/// a whole pack can be read from any of them.
template <Byte A, Byte W, int Pixels = 8>
WEFT_NOINLINE void convolve_depthwise(const Line& line, index_t channels, const W* weights, index_t weight_step) {
  if constexpr (Pixels > 1) {
    if (line.count < Pixels)
      return convolve_depthwise < A, W, Pixels == 8 ? 4 : 1 > (line, channels, weights, weight_step);
  }
  for (index_t first = 0; first < line.count; first += Pixels) {
    for (index_t channel = 0; channel < channels; channel += lanes) {
      depthwise_tile<A, W, Pixels>(line, simd::fit(first, Pixels, line.count), channel,
                                   static_cast<int>(product::smaller(channels - channel, lanes)), weights + channel,
                                   weight_step);
    }
  }
}

/// Convolves staged windows with one filter, by dot products along the channels. For each tap the filter has `depth`
/// weights, which fill whole packs and end with zeros. The sums start from `first`.
template <Byte W>
WEFT_NOINLINE void convolve_by_dots(const Line& line, index_t part_stride, const W* filter, index_t depth,
                                    std::uint32_t start) {
  constexpr int pixels = 8;
  for (index_t first = 0; first < line.count; first += pixels) {
    Quads sums[pixels] = {};
    const std::uint8_t* windows[pixels];
    WEFT_UNROLL
    for (int i = 0; i < pixels; ++i)
      windows[i] = line.windows + product::smaller(first + i, line.count - 1) * line.window_step;
    const W* weights = filter;
    for (const index_t* tap = line.taps; tap != line.taps_end; ++tap) {
      for (index_t at = *tap, end = at + depth; at != end; at += simd::native_bytes, weights += simd::native_bytes) {
        WEFT_UNROLL
        for (int i = 0; i < pixels * simd::quad_parts; ++i) {
          const auto terms = simd::read<Quads>(windows[i % pixels] + at + i / pixels * part_stride);
          sums[i % pixels] = simd::add_products<W>(sums[i % pixels], terms,
                                                   simd::quad_part<W>(simd::read<Quads>(weights), i / pixels));
        }
      }
    }
    std::uint32_t totals[pixels];
    WEFT_UNROLL
    for (int i = 0; i < pixels; i += 4) simd::store(totals + i, sum_four(sums + i) + start);
    for (index_t i = 0; i < pixels && first + i < line.count; ++i)
      line.sums[(first + i) * line.sum_step] = static_cast<std::int32_t>(totals[i]);
  }
}

}  // namespace weft::detail::inline WEFT_ISA::bytes
