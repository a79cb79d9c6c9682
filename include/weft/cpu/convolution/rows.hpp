// For so few filters that they would leave most lanes idle, as in a blur: each lane is a pixel of a row.
#pragma once

#include <weft/cpu/convolution/finish.hpp>
#include <weft/cpu/simd/integer.hpp>

namespace weft::detail::inline WEFT_ISA::convolution {

/// Along one axis, the windows up to `end` have the taps from `low` to below `high` inside the data.
struct Stretch {
  index_t end, low, high;
};

template <class T>
class AlongRows {
 public:
  static bool suits(const ConvolutionShape& shape, const Image<const T>& data) {
    return shape.groups == 1 && 4 * shape.filters <= lanes && shape.axes[2].stride == 1 && data.strides[3] == 1;
  }

  /// The weights are packed for the direct method.
  AlongRows(const ConvolutionShape& shape, const Image<const T>& data, const T* packed, const Stretch* along,
            const Finish& finish)
      : shape_(shape), data_(data), packed_(packed), along_(along), finish_(finish) {}

  /// Works out `count` windows, which all have the taps of `along`. `from` is the first of those in the first window.
  WEFT_NOINLINE void run(const T* from, T* to, index_t to_step, index_t count) const {
    for (index_t filter = 0; filter < shape_.filters; ++filter) {
      index_t done = 0;
      for (; done + 8 * lanes <= count; done += 8 * lanes)
        run<8>(from + done, to + done * to_step, to_step, filter, lanes);
      for (; done < count; done += lanes)
        run<1>(from + done, to + done * to_step, to_step, filter,
               static_cast<int>(smaller<index_t>(lanes, count - done)));
    }
  }

 private:
  static constexpr int lanes = simd::native_lanes<T>;
  using V = simd::Pack<T, lanes>;

  template <int Packs>
  WEFT_INLINE void run(const T* from, T* to, index_t to_step, index_t filter, int count) const {
    const auto [depth, height, width] = shape_.axes;
    const index_t channels = shape_.channels, filters = shape_.filters, step = data_.strides[channel_at];
    V sums[Packs];
    WEFT_UNROLL
    for (V& sum : sums) sum = V{};
    for (index_t z = along_[0].low; z < along_[0].high; ++z) {
      for (index_t y = along_[1].low; y < along_[1].high; ++y) {
        const T* const row = from + ((z - along_[0].low) * depth.dilation * data_.strides[1] +
                                     (y - along_[1].low) * height.dilation * data_.strides[2]);
        const T* const weights = packed_ + (z * height.filter + y) * width.filter * channels * filters + filter;
        for (index_t channel = 0; channel < channels; ++channel) {
          for (index_t x = 0; x < width.filter; ++x) {
            const V weight = simd::splat<lanes>(weights[(x * channels + channel) * filters]);
            const T* const values = row + (channel * step + x * width.dilation);
            WEFT_UNROLL
            for (int i = 0; i < Packs; ++i)
              sums[i] = simd::fma(simd::load<lanes>(values + i * lanes, count), weight, sums[i]);
          }
        }
      }
    }
    const auto finish = Finisher<T>::of_filter(finish_, filter);
    WEFT_UNROLL
    for (int i = 0; i < Packs; ++i) put(finish(sums[i]), to + i * lanes * to_step + filter, to_step, count);
  }

  WEFT_INLINE static void put(V values, T* to, index_t step, int count) {
    step == 1 ? simd::store(to, values, count) : scatter(values, to, step, count);
  }
  WEFT_NOINLINE static void scatter(V values, T* to, index_t step, int count) {
    for (int i = 0; i < count; ++i) simd::write(to + i * step, T{values[i]});
  }

  const ConvolutionShape& shape_;
  const Image<const T>& data_;
  const T* packed_;
  const Stretch* along_;
  const Finish& finish_;
};

}  // namespace weft::detail::inline WEFT_ISA::convolution
