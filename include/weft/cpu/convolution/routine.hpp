// What the driver asks of the code that convolves one combination of element types.
#pragma once

#include <weft/cpu/scratch.hpp>
#include <weft/ir/convolution.hpp>

namespace weft::detail::inline WEFT_ISA {

/// Data and results always have five axes here: the batch, three spatial ones, and the channel.
inline constexpr int image_axes = 5, channel_at = 4;

/// Some consecutive positions along each axis.
struct Region {
  index_t first[image_axes], size[image_axes];

  index_t end(int axis) const { return first[axis] + size[axis]; }
};

/// The element at a position is `data[start + sum of position * stride]`.
template <class T>
struct Image {
  T* data;
  index_t start;
  index_t strides[image_axes];

  template <class Element>
  WEFT_INLINE Image<Element> as() const {
    return {static_cast<Element*>(data), start, {strides[0], strides[1], strides[2], strides[3], strides[4]}};
  }
  WEFT_INLINE index_t offset(const index_t* at) const {
    return start + at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2] + at[3] * strides[3];
  }
};

/// What becomes of a `float` sum: the bias is added, and the total is scaled, shifted and clamped. NaN stays NaN.
struct Finish {
  const float* bias = nullptr;                     // for each filter, if there is one
  const float *scale = nullptr, *shift = nullptr;  // both or neither
  float low = -__builtin_inff(), high = __builtin_inff();
};

/// A region of the result to overwrite. It is not empty, but the data may be, even of channels. Along a spatial
/// axis it starts at a multiple of `shape.side`. Its channels are cut at a multiple of 16 groups or, if there is only
/// one group, of 64 channels.
struct ConvolutionTile {
  const ConvolutionShape& shape;
  Region region;
  Image<const void> data;  // with any strides
  const void* packed;
  Image<void> result;    // its channels are contiguous
  std::byte* workspace;  // aligned to 64 bytes
  bool resumes;          // the workspace is as the last tile of this convolution left it
  const void* fill;      // for 8-bit data, the element that lies all around it; null for 0
  Finish finish = {};
  const std::int32_t* offsets = nullptr;  // that 8-bit weights are less; one for each filter, or for all
  index_t offset_step = 0;                // 1 or 0
};

struct ConvolutionRoutine {
  /// From row-major (K, C / G, F...) to at most `packed_weight_count` elements, which are aligned to 64 bytes.
  void (*pack)(const ConvolutionShape& shape, const void* weights, void* packed);
  /// For any tile. It is also given upper bounds of a shape's numbers, of up to 2^46, and must grow with each.
  index_t (*workspace_bytes)(const ConvolutionShape& shape);
  /// The bits of a result must not depend on the region that it is computed in.
  void (*run)(const ConvolutionTile& tile);
};

/// Its `routine` convolves Data with Weight. `Winograd` and `Grouped` say whether the shape may ask for those, so that
/// no other code is built.
template <class Data, class Weight, bool Winograd, bool Grouped>
struct Convolver;

/// A product of upper bounds, which cannot overflow.
template <std::integral... Factors>
constexpr index_t bounded_product(Factors... factors) {
  const double product = (1.0 * ... * static_cast<double>(factors));
  return static_cast<index_t>(smaller(product, 0x1p50));
}

}  // namespace weft::detail::inline WEFT_ISA
