// Depthwise convolution, and any other whose groups are so small that several fit in a vector. Each lane is a filter,
// the registers hold a few pixels of a row, and the data is read where it lies.
#pragma once

#include <weft/cpu/convolution/routine.hpp>
#include <weft/cpu/simd/simd.hpp>

namespace weft::detail::inline WEFT_ISA::convolution {

template <class T>
class Depthwise {
 public:
  static constexpr bool suits(const ConvolutionShape& shape) {
    return shape.groups > 1 && shape.channels > 0 && 2 * larger(shape.channels, shape.filters) <= lanes;
  }

  /// The packed weights are the transpose: a row of all filters for each channel and tap.
  static void pack(const ConvolutionShape& shape, const T* weights, T* packed) {
    const index_t terms = shape.channels * shape.taps(), filters = shape.groups * shape.filters;
    simd::copy_strided(sizeof(T), weights, 1, terms, packed, filters, 1, terms, filters);
  }

  /// The data's channels are contiguous.
  Depthwise(const ConvolutionShape& shape, const Image<const T>& data, const T* packed, const Image<T>& result)
      : shape_(shape), data_(data), packed_(packed), result_(result) {}

  /// Overwrites a region of the result.
  WEFT_NOINLINE void run(const Region& region) {
    const WindowAxis& along = shape_.axes[2];
    const auto is = [&](index_t taps, index_t stride) {
      return along.filter == taps && along.stride == stride && along.dilation == 1;
    };
    const index_t first = region.first[channel_at] / shape_.filters, end = region.end(channel_at) / shape_.filters;
    const index_t middle = shape_.channels * shape_.filters == 1 ? end - (end - first) % lanes : first;
    const auto plain = is(3, 1)   ? &Depthwise::sweep<3, 1, true>
                       : is(3, 2) ? &Depthwise::sweep<3, 2, true>
                       : is(5, 1) ? &Depthwise::sweep<5, 1, true>
                       : is(7, 1) ? &Depthwise::sweep<7, 1, true>
                                  : &Depthwise::sweep<1, 1, true>;
    const auto mixed = is(3, 1) ? &Depthwise::sweep<3, 1, false> : &Depthwise::sweep<1, 1, false>;
    sources_ = simd::generate<Sources>([&](int lane) { return lane / shape_.filters * shape_.channels; });
    index_t at[channel_at];
    for (at[0] = region.first[0]; at[0] < region.end(0); ++at[0]) {
      for (at[1] = region.first[1]; at[1] < region.end(1); ++at[1]) {
        for (at[3] = region.first[3]; at[3] < region.end(3); at[3] += pixels) {
          const auto count = static_cast<int>(smaller<index_t>(pixels, region.end(3) - at[3]));
          for (at[2] = region.first[2]; at[2] < region.end(2); ++at[2]) {
            if (first < middle) (this->*plain)(at, count, first, middle);
            if (middle < end) (this->*mixed)(at, count, middle, end);
          }
        }
      }
    }
  }

 private:
  static constexpr int lanes = simd::native_lanes<T>, pixels = 8;
  using V = simd::Pack<T, lanes>;
  using Sources = simd::MaskOf<V>;

  /// Bit i says whether position `first + i * step` of a row is inside the data, for i below `count`.
  WEFT_INLINE unsigned inside(index_t first, index_t step, int count) const {
    const index_t extent = shape_.axes[2].input;
    unsigned bits = (1U << count) - 1;
    for (int i = 0; i < count && first + i * step < 0; ++i) bits &= ~(1U << i);
    for (int i = count - 1; i >= 0 && first + i * step >= extent; --i) bits &= ~(1U << i);
    return bits;
  }

  /// Works out `count` pixels from `at` on, for some groups. Each value that it loads serves up to Taps taps, which
  /// is all of a row, with this Stride, unless it is 1. If it is Plain, each group is one lane of a whole vector.
  template <int Taps, int Stride, bool Plain>
  WEFT_NOINLINE void sweep(const index_t* at, int count, index_t first_group, index_t end_group) const {
    const WindowAxis &depth = shape_.axes[0], &height = shape_.axes[1], &along = shape_.axes[2];
    const index_t channels = Plain ? 1 : shape_.channels, filters = Plain ? 1 : shape_.filters;
    const index_t row = shape_.groups * filters, each = lanes / larger(channels, filters);
    const index_t corner[] = {at[0], at[1] * depth.stride - depth.before, at[2] * height.stride - height.before,
                              at[3] * along.stride - along.before};
    const index_t gap = Taps == 1 ? along.stride : 1, step = gap * data_.strides[3], to_step = result_.strides[3];
    const int loads = (count - 1) * Stride + Taps;
    const unsigned first_inside = inside(corner[3], gap, loads);
    const index_t start = data_.offset(corner);
    T* const results = result_.data + result_.offset(at);
    for (index_t group = first_group; group < end_group; group += each) {
      const index_t groups = Plain ? lanes : smaller(each, end_group - group);
      V sums[pixels];
      WEFT_UNROLL
      for (V& sum : sums) sum = V{};
      const T* weights = packed_ + group * filters;
      for (index_t channel = 0; channel < channels; ++channel) {
        const Sources sources = sources_ + static_cast<simd::lane_of<Sources>>(channel);
        const auto load = [&](index_t offset) WEFT_INLINE_LAMBDA {
          if constexpr (Plain) {
            return simd::load<lanes>(data_.data + offset);
          } else {
            return simd::permute(simd::load<lanes>(data_.data + offset, static_cast<int>(groups * channels)), sources);
          }
        };
        for (index_t z = 0; z < depth.span(); z += depth.dilation) {
          for (index_t y = 0; y < height.span(); y += height.dilation) {
            const bool in_data = static_cast<std::uint64_t>(corner[1] + z) < static_cast<std::uint64_t>(depth.input) &&
                                 static_cast<std::uint64_t>(corner[2] + y) < static_cast<std::uint64_t>(height.input);
            const index_t line = start + z * data_.strides[1] + y * data_.strides[2] + group * channels;
            for (index_t x = 0; x < (Taps == 1 ? along.span() : 1); x += Taps == 1 ? along.dilation : 1) {
              const unsigned bits = !in_data ? 0 : x == 0 ? first_inside : inside(corner[3] + x, gap, loads);
              add_taps<Taps, Stride>(sums, weights, row, line + x * data_.strides[3], step, bits, load);
              weights += Taps * row;
            }
          }
        }
      }
      T* to = results + group * filters;
      WEFT_UNROLL
      for (int i = 0; i < pixels; ++i) {
        if (i == count) break;
        if (i != 0) to += to_step;
        Plain ? simd::store(to, sums[i]) : simd::store(to, sums[i], static_cast<int>(groups * filters));
      }
    }
  }

  /// Adds the products with Taps rows of weights. Value i is at `offset + i * step` if its bit is set, and else 0.
  template <int Taps, int Stride, class Load>
  WEFT_INLINE static void add_taps(V (&sums)[pixels], const T* weights, index_t row, index_t offset, index_t step,
                                   unsigned bits, Load load) {
    constexpr int loads = (pixels - 1) * Stride + Taps;
    V taps[Taps];
    WEFT_UNROLL
    for (int tap = 0; tap < Taps; ++tap) taps[tap] = simd::opaque(simd::load<lanes>(weights + tap * row));
    const auto add_all = [&](auto whole) WEFT_INLINE_LAMBDA {
      WEFT_UNROLL
      for (int i = 0; i < loads; ++i, offset += step) {
        V value{};
        if (whole || __builtin_expect((bits >> i & 1U) != 0, 1)) value = simd::opaque(load(offset));
        WEFT_UNROLL
        for (int tap = 0; tap < Taps; ++tap) {
          if (i >= tap && (i - tap) % Stride == 0 && (i - tap) / Stride < pixels)
            sums[(i - tap) / Stride] = simd::fma(value, taps[tap], sums[(i - tap) / Stride]);
        }
      }
    };
    bits == (1U << loads) - 1 ? add_all(std::true_type{}) : add_all(std::false_type{});
  }

  const ConvolutionShape& shape_;
  const Image<const T> data_;
  const T* packed_;
  const Image<T> result_;
  Sources sources_{};  // for each filter of a vector, the lane that has the first channel of its group
};

}  // namespace weft::detail::inline WEFT_ISA::convolution
