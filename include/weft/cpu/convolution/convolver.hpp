// The convolution of `float`, `double`, `int32_t` and `int64_t`: picks a method by shape.
#pragma once

#include <weft/cpu/convolution/depthwise.hpp>
#include <weft/cpu/convolution/winograd.hpp>

namespace weft::detail::inline WEFT_ISA {

/// The packed weights are those of the direct or the depthwise method, and then any of Winograd's points.
template <class Element, bool Winograd, bool Grouped>
  requires(sizeof(Element) >= 4)
struct Convolver<Element, Element, Winograd, Grouped> {
  using T = product::Wrapping<Element>;

  static void pack(const ConvolutionShape& shape, const void* weights, void* packed) {
    T* const to = static_cast<T*>(packed);
    if (pairs(shape) > 0) pack_plain(shape, static_cast<const T*>(weights), to);
    if constexpr (Winograd) {
      if (shape.stores_points != 0) convolution::pack_points(shape, to, to + 9 * pairs(shape));
    }
    const index_t end = (shape.taps() + 36 * shape.stores_points) * pairs(shape);
    product::fill_with_zeros<T>({to + end, 0, 1}, 1, spare_weights);
  }

  static index_t workspace_bytes(const ConvolutionShape& shape) {
    Carver carver;
    const convolution::Staging<T> staging(shape, carver, false);
    if constexpr (Winograd) const convolution::Winograd<T> winograd(shape, carver, false);
    return carver.used;
  }

  static void run(const ConvolutionTile& tile) {
    const ConvolutionShape& shape = tile.shape;
    const T* const packed = static_cast<const T*>(tile.packed);
    const Image<T> result = tile.result.as<T>();
    Carver carver{tile.workspace};
    convolution::Staging<T> staging(shape, carver, tile.resumes);
    const auto direct = [&](const Image<const T>& data, const Region& part) {
      convolution::Direct<T>(shape, data, packed, result, tile.finish).run(part);
    };
    const auto in_parts = [&](const auto& run) { staging.for_each_part(tile.data.as<const T>(), tile.region, run); };
    if constexpr (Grouped) {
      if (convolution::Depthwise<T>::suits(shape)) {
        return in_parts([&](const Image<const T>& data, const Region& part) {
          convolution::Depthwise<T>(shape, data, packed, result, tile.finish).run(part);
        });
      }
    }
    if constexpr (Winograd) {
      if (shape.side > 1) {
        convolution::Winograd<T> winograd(shape, carver, tile.resumes);
        return in_parts([&](const Image<const T>& data, const Region& part) {
          winograd.run(data, packed, result, part, tile.finish, [&](const Region& square) { direct(data, square); });
        });
      }
    }
    // Channels that lie apart are read in place, unless they would make short runs.
    const Image<const T> data = tile.data.as<const T>();
    const bool in_place = shape.channels >= 16 || convolution::AlongRows<T>::suits(shape, data);
    in_place ? direct(data, tile.region) : in_parts(direct);
  }

  static constexpr ConvolutionRoutine routine{pack, workspace_bytes, run};

 private:
  static index_t pairs(const ConvolutionShape& shape) { return shape.channels * shape.filters * shape.groups; }

  static void pack_plain(const ConvolutionShape& shape, const T* weights, T* packed) {
    if constexpr (Grouped) {
      if (convolution::Depthwise<T>::suits(shape)) return convolution::Depthwise<T>::pack(shape, weights, packed);
    }
    convolution::pack_direct(shape, weights, packed);
  }
};

}  // namespace weft::detail::inline WEFT_ISA
