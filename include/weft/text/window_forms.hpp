// Relay's convolutions, pools and norms of channels. Their layouts are strings, and some defaults are not weft's.
#pragma once

#include <weft/ops/channel_norms.hpp>
#include <weft/ops/conv_transpose.hpp>
#include <weft/ops/pools.hpp>
#include <weft/ops/resize.hpp>
#include <weft/text/site.hpp>

namespace weft::detail::text::form {

template <class Site, Text Name, Text... Choices>
inline constexpr bool says_any = (says<Site, Name, Choices> || ...);

/// Records an op with the site's attributes, and with `nhwc` if its attribute `Layout` puts the channels last.
template <class Tag, Text Layout, class Site>
constexpr auto in_layout(Site site, auto... arguments) {
  if constexpr (says_any<Site, Layout, "", "NCW", "NCHW", "NCDHW">) {
    return forward_to<Tag>(site, arguments...);
  } else if constexpr (says_any<Site, Layout, "NWC", "NHWC", "NDHWC">) {
    return forward_to<Tag>(site, arguments..., nhwc);
  } else {
    return Refused<"the layout must have its channels second or last, as NCHW and NHWC do">{};
  }
}

template <class Tag>
struct Convolution {
  template <class Site>
  static constexpr auto oriented([[maybe_unused]] Site site, auto weight) {
    constexpr bool transposes = std::same_as<Tag, op::Conv2dTranspose>;
    if constexpr (transposes ? says_any<Site, "kernel_layout", "", "IOHW">
                             : says_any<Site, "kernel_layout", "", "OIW", "OIHW", "OIDHW">) {
      return weight;
    } else if constexpr (transposes ? says<Site, "kernel_layout", "HWOI"> : says<Site, "kernel_layout", "HWIO">) {
      return attempt<op::Transpose>(site, weight, axes<3, 2, 0, 1>);
    } else {
      return Refused<"kernel_layout is OIHW or HWIO, and for a transposed convolution IOHW or HWOI">{};
    }
  }
  static constexpr auto apply(auto site, auto x, auto weight, auto... bias) {
    return in_layout<Tag, "data_layout">(site, x, oriented(site, weight), bias...);
  }
};

/// In Relay the strides default to 1, and an average leaves out the padding.
template <class Tag>
struct Pool {
  template <class Site>
    requires Integers<Site, "count_include_pad">
  static constexpr auto apply(Site site, auto x) {
    const auto steps = of_its_kind(as_attribute<attr::Strides>(site.template get<"strides">(Whole<1>{})));
    if constexpr (Tag::averages && integer<Site, "count_include_pad", 0> == 0) {
      return in_layout<Tag, "layout">(site, x, steps, exclude_padding);
    } else {
      return in_layout<Tag, "layout">(site, x, steps);
    }
  }
};

struct GlobalAvgPool {
  static constexpr auto apply(auto site, auto x) { return in_layout<op::GlobalAvgPool2d, "layout">(site, x); }
};

/// Relay's cubic kernel is another than weft's, so it is refused.
struct Resize {
  template <class Site>
  static constexpr auto apply(Site site, auto x, auto size) {
    constexpr bool linear = says_any<Site, "method", "", "linear">;
    if constexpr (linear && says_any<Site, "coordinate_transformation_mode", "", "half_pixel">) {
      return in_layout<op::Resize2d, "layout">(site, x, size, bilinear);
    } else if constexpr (linear && says<Site, "coordinate_transformation_mode", "align_corners">) {
      return in_layout<op::Resize2d, "layout">(site, x, size, bilinear, align_corners);
    } else if constexpr (says<Site, "method", "nearest_neighbor"> &&
                         says<Site, "coordinate_transformation_mode", "asymmetric">) {
      return in_layout<op::Resize2d, "layout">(site, x, size);
    } else {
      return Refused<
          "image.resize2d is linear with half_pixel or align_corners, or nearest_neighbor with asymmetric">{};
    }
  }
};

/// Relay's also gives back the statistics.
struct BatchNorm {
  static constexpr auto apply(auto site, auto x, auto gamma, auto beta, auto centre, auto variance) {
    return all_of(forward_to<op::BatchNorm>(site, x, gamma, beta, centre, variance), centre, variance);
  }
};

struct GroupNorm {
  template <class Site, class Value>
    requires HasAxis<Site, Value>
  static constexpr auto apply(Site site, Value x, auto... parameters) {
    if constexpr (front_axis<Site, Value::rank, 1> == 1) {
      return forward_to<op::GroupNorm>(site, x, parameters...);
    } else if constexpr (front_axis<Site, Value::rank, 1> == Value::rank - 1) {
      return forward_to<op::GroupNorm>(site, x, parameters..., nhwc);
    } else {
      return Refused<"nn.group_norm: the channels must be axis 1 or the last">{};
    }
  }
};

}  // namespace weft::detail::text::form
