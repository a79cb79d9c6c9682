// Resampling of images, one axis after the other.
#pragma once

#include <weft/ops/lookups.hpp>
#include <weft/ops/windows.hpp>

namespace weft {
namespace attr {
struct Method : AttributeKey<"method"> {};
struct AlignCorners : AttributeKey<"align_corners"> {};
}  // namespace attr

/// How `resize2d` interpolates. The value is the number of taps along an axis.
inline constexpr Attribute<attr::Method, 1> nearest{};
inline constexpr Attribute<attr::Method, 2> bilinear{};
inline constexpr Attribute<attr::Method, 4> bicubic{};
/// Maps the centres of the corner pixels onto each other, instead of the edges of the image.
inline constexpr Attribute<attr::AlignCorners> align_corners{};

namespace op {
struct Resize2d : Op<"resize2d", attr::Method, attr::AlignCorners, attr::ChannelsLast> {
  static constexpr int first_size = 1;
};
}  // namespace op

template <>
struct Rel<op::Resize2d> {
  static constexpr TensorType infer(auto attrs, TensorType x, Size height, Size width) {
    detail::require_window_attributes(Attrs<>{}, x, 2);
    const bool picks = attrs.get(nearest).value == nearest.value;
    require<"align_corners needs bilinear or bicubic">(x, !picks || !attrs.has(align_corners));
    if (!picks) detail::require_numbers(x);
    const int first = spatial_axis(attrs, 0);
    require<"a spatial axis is empty">(x.dim(first) > 0 && x.dim(first + 1) > 0);
    return x.with_dim(first, height).with_dim(first + 1, width);
  }
};

template <>
struct Lower<op::Resize2d> {
  /// PyTorch rounds the ratio to `float`, which decides the pixel where the exact position is a whole number.
  template <index_t At>
  static constexpr auto picked(auto x, auto count) {
    const auto ratio = full<float>(x.dim(Constant<At>{})) / full<float>(count);
    return call<op::GatherRows>(x, cast<index_t>(arange<float>(count) * ratio), axis<At>);
  }

  /// Where the centre of each output pixel lies among the input's.
  template <class Attributes>
  static constexpr auto sources(auto extent, auto count) {
    const auto from = full<double>(extent);
    const auto to = full<double>(count);
    if constexpr (Attributes::has(align_corners)) {
      return arange<double>(count) * (from - 1) / maximum(to - 1, 1);
    } else {
      return (arange<double>(count) + 0.5) * from / to - 0.5;
    }
  }

  template <index_t At, class Attributes, class Data>
  static constexpr auto interpolated(Attributes, Data x, auto count) {
    constexpr bool linear = decltype(Attributes{}.get(nearest))::value == bilinear.value;
    const auto centres = sources<Attributes>(x.dim(Constant<At>{}), count);
    const auto source = with_trailing_axes<3 - At>(maximum(centres, linear ? 0 : -1));
    const auto fraction = source - floor(source);
    const auto left = cast<index_t>(floor(source));
    const auto tap = [&](index_t offset, auto weight) {
      return call<op::Gather>(x, left + offset, axis<At>) * typed_like(x, weight);
    };
    if constexpr (linear) {
      return tap(0, 1 - fraction) + tap(1, fraction);
    } else {  // Keys' cubic with a = -0.75
      const auto inner = [](auto distance) { return (distance * 1.25 - 2.25) * distance * distance + 1; };
      const auto outer = [](auto distance) { return ((distance * -0.75 + 3.75) * distance - 6) * distance + 3; };
      return tap(-1, outer(fraction + 1)) + tap(0, inner(fraction)) + tap(1, inner(1 - fraction)) +
             tap(2, outer(2 - fraction));
    }
  }

  /// Along the width the lookups may go element by element, so that pass gets the fewer rows.
  template <index_t First, class Data, class Height>
  static constexpr auto both_axes(auto attrs, Data x, Height height, auto width) {
    if constexpr (Height::dim.is_constant() &&
                  (!Data::dims[First].is_constant() || Height::dim.constant < Data::dims[First].constant)) {
      return interpolated<First + 1>(attrs, interpolated<First>(attrs, x, height), width);
    } else {
      return interpolated<First>(attrs, interpolated<First + 1>(attrs, x, width), height);
    }
  }

  static constexpr auto apply(auto attrs, auto x, auto height, auto width) {
    using T = typename decltype(x)::element_type;
    constexpr index_t first = spatial_axis(decltype(attrs){}, 0);
    if constexpr (decltype(attrs.get(nearest))::value == nearest.value) {
      return picked<first>(picked<first + 1>(x, width), height);
    } else if constexpr (is_floating(dtype_of<T>)) {
      return typed_like(x, both_axes<first>(attrs, widen(x), height, width));
    } else {
      using Real = std::conditional_t<(sizeof(T) <= 2), float, double>;
      return cast<T>(round(both_axes<first>(attrs, cast<Real>(x), height, width)));
    }
  }
};

/// `resize2d(x, 224_c, 224_c, bilinear)` is PyTorch's `interpolate` to that height and width, without antialiasing.
/// The default is `nearest`. Integers are rounded once, and saturate.
WEFT_FUNCTION(resize2d, op::Resize2d);

}  // namespace weft
