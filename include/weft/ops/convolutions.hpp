// Convolutions over one, two and three spatial axes.
#pragma once

#include <weft/ops/convolve.hpp>

namespace weft {
namespace op {

template <detail::Text Name, int Spatial>
struct Convolution : Op<Name, attr::Strides, attr::Padding, attr::Dilation, attr::Groups, attr::ChannelsLast,
                        attr::OutType, attr::Channels, attr::KernelSize> {
  static constexpr int convolved_axes = Spatial;
};

struct Conv1d : Convolution<"conv1d", 1> {};
struct Conv2d : Convolution<"conv2d", 2> {};
struct Conv3d : Convolution<"conv3d", 3> {};

}  // namespace op

/// For use in a `Lower`: the pads and the number of windows that a convolution with `attrs` has along spatial axis
/// `At`. An op that pads by itself then convolves with `padding<0>` written before `attrs`.
template <index_t At, class... Members, TensorLike Data>
constexpr auto convolution_windows(const Attrs<Members...>& attrs, const Data& x, const TensorLike auto& weight) {
  constexpr index_t along = spatial_axis(Attrs<Members...>{}, At);
  return place_windows<Data::rank - 2, At>(attrs, x.dim(Constant<along>{}), weight.dim(Constant<At + 2>{}));
}

namespace detail {

template <class Tag>
concept IsConvolution = Tag::convolved_axes > 0;

/// Requires what a convolution and its transpose ask alike of their operands and attributes. Gives the result's type
/// as far as that goes.
constexpr TensorType require_convolution(auto attrs, const TensorType& x, const TensorType& weight, int spatial) {
  require_window_attributes(attrs, x, spatial);
  require<"the weight must have as many axes as the data">(x, weight.rank == x.rank);
  require<"groups must be positive">(x, attrs.get(groups<1>).value > 0);
  require<"kernel_size takes one value, or one per spatial axis">(x,
                                                                  has_one_per_axis(attrs.get(kernel_size<1>), spatial));
  return x.with_dtype(product_dtype(attrs, x, weight));
}

/// The number of taps of a weight along spatial axis `at`.
constexpr Size kernel_taps(auto attrs, const TensorType& weight, int at) {
  const Size own = weight.dim(at + 2);
  const Size taps = attrs.has(kernel_size<>) ? Size(weight.table, along_axis(attrs.get(kernel_size<>), at)) : own;
  require<"the weight does not match kernel_size">(own == taps);
  require<"the kernel is empty">(taps > 0);
  return taps;
}

/// The number of output channels, of which the weight has `own`.
constexpr Size output_channels(auto attrs, Size own) {
  const Size outputs = attrs.has(channels<0>) ? Size(own.table, attrs.get(channels<0>).value) : own;
  require<"the weight does not match channels">(own == outputs);
  return outputs;
}

constexpr TensorType require_bias(auto attrs, const TensorType& result, const TensorType& bias) {
  require_same_dtype(result, bias);
  require<"the bias must have one axis">(bias, bias.rank == 1);
  require<"one bias per output channel">(bias.dim(0) == result.dim(channel_axis(attrs, result.rank - 2)));
  return result;
}

/// The element types in which a convolution is worked out.
template <class Attributes, TensorLike Data, TensorLike Weight>
struct ConvolutionTypes {
  static constexpr DType data = Data::static_type.dtype, result = out_dtype(Attributes{}, data);
  static constexpr DType sum = accumulator_dtype(data, result);
  using Sum = element_for<sum>;

  /// The data or the weight, as `Convolve` takes it.
  static constexpr auto operand(auto value) {
    if constexpr (multiplies_bytes(data, Weight::static_type.dtype, sum)) {
      return value;
    } else {
      return as_type<Sum>(value);
    }
  }
  /// The result, from sums with their channels last.
  static constexpr auto finish(Attributes attrs, auto sums, auto... bias) {
    return from_channels_last(attrs, as_type<element_for<result>>((sums + ... + as_type<Sum>(bias))));
  }
};

}  // namespace detail

template <detail::IsConvolution Tag>
struct Rel<Tag> {
  static constexpr int spatial = Tag::convolved_axes;

  static constexpr TensorType infer(auto attrs, TensorType x, TensorType weight) {
    TensorType result = detail::require_convolution(attrs, x, weight, spatial);
    const index_t parts = detail::larger<index_t>(attrs.get(groups<1>).value, 1);
    const Size inputs = x.dim(channel_axis(attrs, spatial)), outputs = detail::output_channels(attrs, weight.dim(0));
    if (parts > 1) {
      require<"the groups do not divide the input channels">(inputs % parts == 0);
      require<"the groups do not divide the output channels">(outputs % parts == 0);
    }
    require<"the data and the weight have different input channels">(inputs == weight.dim(1) * parts);
    const auto place = [&](int at, Size count) {
      result = detail::with_windows(result, spatial_axis(attrs, at), count);
    };
    [&]<index_t... At>(detail::Indices<At...>) {
      (place(At,
             place_windows<spatial, At>(attrs, x.dim(spatial_axis(attrs, At)), detail::kernel_taps(attrs, weight, At))
                 .count),
       ...);
    }(detail::indices_below<spatial>);
    return result.with_dim(channel_axis(attrs, spatial), outputs);
  }
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType weight, TensorType bias) {
    return detail::require_bias(attrs, infer(attrs, x, weight), bias);
  }
};

template <detail::IsConvolution Tag>
struct Lower<Tag> {
  static constexpr int spatial = Tag::convolved_axes;

  template <class Attributes>
  static constexpr auto apply(Attributes attrs, auto x, auto weight, auto... bias) {
    using Types = detail::ConvolutionTypes<Attributes, decltype(x), decltype(weight)>;
    return [&]<index_t... At>(detail::Indices<At...>) {
      const auto sums = call<op::Convolve>(to_channels_last(attrs, Types::operand(x)), Types::operand(weight),
                                           convolution_windows<At>(attrs, x, weight).before...,
                                           convolution_windows<At>(attrs, x, weight).count...,
                                           strides<detail::WindowSteps<Attributes, spatial, At>::stride...>,
                                           dilation<detail::WindowSteps<Attributes, spatial, At>::gap...>,
                                           attrs.get(groups<1>), out_type<typename Types::Sum>);
      return Types::finish(attrs, sums, bias...);
    }(detail::indices_below<spatial>);
  }
};

/// `conv2d(x, weight, bias, strides<2, 2>, padding<1, 1>, dilation<1, 1>, groups<4>)`, where the bias is optional:
/// (N, C, H, W) x (K, C / groups, R, S) -> (N, K, H', W'). As in PyTorch, the kernel is not flipped.
WEFT_FUNCTION(conv2d, op::Conv2d);
/// The same over one and over three spatial axes.
WEFT_FUNCTION(conv1d, op::Conv1d);
WEFT_FUNCTION(conv3d, op::Conv3d);

}  // namespace weft
