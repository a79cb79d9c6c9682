// The convolution of `float`, `double`, `int32_t` and `int64_t`: picks a method by shape.
#pragma once

#include <weft/cpu/convolution/direct.hpp>
#include <weft/cpu/convolution/staging.hpp>

namespace weft::detail::inline WEFT_ISA {

template <class Element, bool Winograd, bool Grouped>
  requires(sizeof(Element) >= 4)
struct Convolver<Element, Element, Winograd, Grouped> {
  using T = product::Wrapping<Element>;

  static void pack(const ConvolutionShape& shape, const void* weights, void* packed) {
    T* const to = static_cast<T*>(packed);
    index_t count = shape.taps() * shape.channels * shape.filters * shape.groups;
    if (count > 0) convolution::pack_direct(shape, static_cast<const T*>(weights), to);
    for (index_t i = 0; i < spare_weights; ++i) to[count + i] = 0;
  }

  static index_t workspace_bytes(const ConvolutionShape& shape) {
    Carver carver;
    const Methods measured(shape, carver, false);
    return carver.used;
  }

  static void run(const ConvolutionTile& tile) {
    Carver carver{tile.workspace};
    Methods methods(tile.shape, carver, tile.resumes);
    const T* const packed = static_cast<const T*>(tile.packed);
    const Image<T> result = tile.result.as<T>();
    methods.staging.for_each_part(
        tile.data.as<const T>(), tile.region,
        [&](const Image<const T>& data, const Region& part) { methods.direct.run(data, packed, result, part); });
  }

  static constexpr ConvolutionRoutine routine{pack, workspace_bytes, run};

 private:
  struct Methods {
    convolution::Staging<T> staging;
    convolution::Direct<T> direct;

    Methods(const ConvolutionShape& shape, Carver& carver, bool resumes)
        : staging(shape, carver, resumes), direct(shape, carver) {}
  };
};

}  // namespace weft::detail::inline WEFT_ISA
