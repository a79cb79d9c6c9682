// The gradient of a convolution's weights. Sums stay in registers while the windows go by, so no window is copied.
#pragma once

#include <cstring>

#include <weft/cpu/simd/simd.hpp>
#include <weft/cpu/threads.hpp>
#include <weft/grad/correlate.hpp>
#include <weft/ir/convolution.hpp>

namespace weft {
namespace detail::inline WEFT_ISA {

template <class T>
struct Correlator {
  const T *seed, *data;
  T* sums;
  index_t parts, batch, groups, channels, filters;  // the last two of each group
  WindowAxis axes[3];
  index_t windows[3];

  void run() const {
    const index_t each = rows() * filters * groups;
    if (each == 0) return;
    std::memset(sums, 0, static_cast<std::size_t>(parts * each) * sizeof(T));
    // A depthwise convolution has its vectors across the groups.
    const index_t width = depthwise() ? groups : filters, strips = (width + 2 * lanes - 1) / (2 * lanes);
    const index_t columns = depthwise() ? strips : strips * groups,
                  positions = batch * windows[0] * windows[1] * windows[2];
    const index_t share = (positions + parts - 1) / parts;
    const double work = static_cast<double>(positions) * static_cast<double>(each) / lanes;
    share_out(threads_for(work), parts * columns, [&](int, index_t first, index_t last) {
      for (index_t task = first; task < last; ++task) {
        const index_t part = task / columns, group = task % columns / strips, start = task % strips * 2 * lanes;
        const Strip strip{group * filters + start, depthwise() ? start : group * channels,
                          static_cast<int>(smaller<index_t>(2 * lanes, width - start)), sums + part * each};
        for (index_t at = part * share, end = smaller(at + share, positions); at < end;) at = add_block(strip, at, end);
      }
    });
  }

 private:
  static constexpr int lanes = simd::native_lanes<T>, height = simd::register_count >= 32 ? 9 : 5;
  static constexpr int most_runs = 48;
  static constexpr index_t block = 192;  // positions, whose seeds stay in the first cache

  /// Up to two vectors of filters.
  struct Strip {
    index_t filter, channel;
    int count;
    T* sums;
  };
  /// Windows that follow one another along the last axis.
  struct Run {
    const T* seed;
    index_t seed_step;
    const T* data;
    index_t count;
  };

  bool depthwise() const { return channels == 1 && filters == 1; }
  index_t rows() const { return axes[0].filter * axes[1].filter * axes[2].filter * channels; }
  index_t offset(index_t image, index_t depth, index_t row, index_t column) const {
    return (((image * axes[0].input + depth) * axes[1].input + row) * axes[2].input + column) * channels * groups;
  }

  /// Adds the products at some positions from `at` on, and returns the next.
  index_t add_block(const Strip& strip, index_t at, index_t end) const {
    Run runs[most_runs];
    int count = 0;
    const index_t first = at, width = filters * groups;
    // Long rows of seeds would compete for a few sets of the cache, so their strip is copied.
    const bool copies = width > 4 * lanes && !depthwise();
    alignas(simd::native_bytes) T copy[block * 2 * lanes];
    for (end = smaller(end, at + block); at < end && count < most_runs; at += runs[count++].count) {
      const index_t line = at / windows[2], column = at % windows[2], plane = line / windows[1];
      const index_t origin = offset(plane / windows[0], plane % windows[0] * axes[0].stride,
                                    line % windows[1] * axes[1].stride, column * axes[2].stride);
      runs[count] = {copies ? copy + (at - first) * 2 * lanes : seed + at * width + strip.filter,
                     copies ? 2 * lanes : width, data + origin + strip.channel, smaller(windows[2] - column, end - at)};
    }
    for (index_t i = 0; copies && i < at - first; ++i) {
      for (int lane = 0; lane < strip.count; lane += lanes) {
        const T* const from = seed + (first + i) * width + strip.filter + lane;
        simd::store(copy + i * 2 * lanes + lane, simd::load<lanes>(from, smaller(lanes, strip.count - lane)));
      }
    }
    index_t taps[height] = {};
    for (index_t tap = 0, row = 0, all = rows(); row < all; ++tap) {
      const index_t line = tap / axes[2].filter;
      const index_t origin = offset(0, line / axes[1].filter * axes[0].dilation,
                                    line % axes[1].filter * axes[1].dilation, tap % axes[2].filter * axes[2].dilation);
      for (index_t channel = 0; channel < channels; ++channel) {
        const auto live = static_cast<int>(row++ % height) + 1;
        taps[live - 1] = origin + channel;
        if (live < height && row < all) continue;
        T* const to = strip.sums + (row - live) * width + strip.filter;
        (this->*tile_for(strip.count))(runs, count, taps, to, live, strip.count);
      }
    }
    return at;
  }

  auto tile_for(int count) const {
    using Self = Correlator;
    if (depthwise())
      return count == 2 * lanes ? &Self::tile<2, true, true>
             : count > lanes    ? &Self::tile<2, false, true>
                                : &Self::tile<1, false, true>;
    if (count > lanes) return count == 2 * lanes ? &Self::tile<2, true, false> : &Self::tile<2, false, false>;
    return count == lanes ? &Self::tile<1, true, false> : &Self::tile<1, false, false>;
  }

  /// Adds to `live` rows of sums. The other `taps` are valid offsets too.
  template <int Packs, bool Whole, bool Depthwise>
  WEFT_NOINLINE void tile(const Run* runs, int count, const index_t* taps, T* to, int live, int width) const {
    using V = simd::Pack<T, lanes>;
    const int last = width - (Packs - 1) * lanes;
    const auto load = [last](const T* from, int pack) __attribute__((always_inline)) {
      return Whole || pack + 1 < Packs ? simd::load<lanes>(from + pack * lanes)
                                       : simd::load<lanes>(from + pack * lanes, last);
    };
    const index_t row_step = filters * groups, data_step = axes[2].stride * channels * groups;
    V totals[height * Packs] = {};
    for (const Run* run = runs; run != runs + count; ++run) {
      for (index_t i = 0; i < run->count; ++i) {
        const T* const window = run->data + i * data_step;
        const V seeds[] = {load(run->seed + i * run->seed_step, 0), load(run->seed + i * run->seed_step, Packs - 1)};
        WEFT_UNROLL
        for (int at = 0; at < height * Packs; ++at) {
          const T* const from = window + taps[at / Packs];
          totals[at] =
              simd::fma(Depthwise ? load(from, at % Packs) : simd::splat<lanes>(*from), seeds[at % Packs], totals[at]);
        }
      }
    }
    WEFT_UNROLL
    for (int at = 0; at < height * Packs; ++at) {
      if (at / Packs >= live) break;
      T* const row = to + at / Packs * row_step;
      simd::store(row + at % Packs * lanes, load(row, at % Packs) + totals[at], at % Packs + 1 < Packs ? lanes : last);
    }
  }
};

}  // namespace detail::inline WEFT_ISA

template <>
struct Kernel<op::Correlate, "cpu"> {
  static void run(auto attrs, auto result, auto seed, auto x, auto... taps) {
    constexpr int spatial = sizeof...(taps);
    constexpr detail::WindowAxis absent{1, 1, 1, 1, 0};
    const index_t parts = attrs.get(groups<1>).value, filter[] = {taps...};
    detail::Correlator<typename decltype(result)::element_type> job{seed.data(),
                                                                    x.data(),
                                                                    result.data(),
                                                                    result.extent(0),
                                                                    x.extent(0),
                                                                    parts,
                                                                    result.extent(2),
                                                                    result.extent(3) / parts,
                                                                    {absent, absent, absent},
                                                                    {1, 1, 1}};
    for (int at = 0; at < spatial; ++at) {
      job.axes[3 - spatial + at] = {x.extent(at + 1), filter[at], along_axis(attrs.get(strides<1>), at),
                                    along_axis(attrs.get(dilation<1>), at), 0};
      job.windows[3 - spatial + at] = seed.extent(at + 1);
    }
    job.run();
  }
};

}  // namespace weft
