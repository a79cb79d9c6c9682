// Transposed convolution. The outputs whose positions are equal modulo the stride, a phase, are a plain convolution of
// the data with some of the taps, so one convolution gives all phases as channels, and no zeros are inserted.
#pragma once

#include <weft/ops/convolutions.hpp>
#include <weft/ops/lookups.hpp>

namespace weft {
namespace op {
struct Conv2dTranspose : Op<"conv2d_transpose", attr::Strides, attr::Padding, attr::OutputPadding, attr::Dilation,
                            attr::Groups, attr::ChannelsLast, attr::OutType, attr::Channels, attr::KernelSize> {};
}  // namespace op

namespace detail {

/// A transposed convolution along spatial axis `At`.
template <class Attributes, index_t At>
struct TransposedAxis {
  using Steps = WindowSteps<Attributes, 2, At>;
  static constexpr index_t stride = Steps::stride, gap = Steps::gap, along = spatial_axis(Attributes{}, At);
  static constexpr index_t extra = along_axis(decltype(Attributes{}.get(output_padding<0>)){}, At);
  /// The dilation of the plain convolution. With a stride it has zero weights instead.
  static constexpr index_t kept_gap = stride == 1 ? gap : 1;

  static constexpr auto reach(auto taps) { return (taps - Constant<1>{}) * Constant<gap>{}; }
  /// What is cut from the two ends of the full result, and the extent that is left.
  static constexpr auto place(auto extent, auto taps) {
    if constexpr (Steps::same) {
      return padded_evenly(reach(taps) + Constant<1 + extra - stride>{}, extent * Constant<stride>{});
    } else {
      constexpr Constant<1 + extra - stride - Steps::before - Steps::after> rest;
      return placement(Constant<Steps::before>{}, Constant<Steps::after>{},
                       extent * Constant<stride>{} + reach(taps) + rest);
    }
  }
};

/// How the plain convolution covers one axis.
template <class Axis, class Placement, class Taps>
struct Phases {
  static constexpr index_t stride = Axis::stride, kept_gap = Axis::kept_gap;
  Placement placed;
  Taps taps;

  constexpr auto outputs() const { return placed.count; }
  constexpr auto cut() const { return placed.before; }
  constexpr auto reach() const { return Axis::reach(taps) / Constant<Axis::stride>{}; }
  constexpr auto phase_taps() const { return reach() / Constant<Axis::kept_gap>{} + Constant<1>{}; }
  /// The leading windows that are cut entirely, and so not computed.
  constexpr auto skipped() const {
    if constexpr (IsConstant<Taps> && IsConstant<decltype(cut())>) {
      return Constant<smaller(decltype(cut())::dim.constant / Axis::stride, decltype(reach())::dim.constant)>{};
    } else {
      return Constant<0>{};
    }
  }
  constexpr auto before() const { return reach() - skipped(); }
  /// Where the result starts among the interleaved phases.
  constexpr auto start() const { return cut() - skipped() * Constant<Axis::stride>{}; }
  constexpr auto windows() const {
    return (start() + outputs() - Constant<1>{}) / Constant<Axis::stride>{} + Constant<1>{};
  }

  /// Replaces axis `At` of a weight by two: the phase, and its taps from the last to the first.
  template <index_t At, TensorLike Weight>
  constexpr auto split(Weight weight) const {
    const auto offset = with_trailing_axes<1>(arange(Constant<Axis::stride>{})) +
                        (reach() - arange(phase_taps()) * Axis::kept_gap) * Axis::stride;
    const auto exists = offset % Axis::gap == 0 && offset < taps * Constant<Axis::gap>{};
    return where(with_trailing_axes<Weight::rank - 1 - At>(exists),
                 call<op::GatherRows>(weight, offset / Axis::gap, axis<At>), 0);
  }
};

}  // namespace detail

template <>
struct Rel<op::Conv2dTranspose> {
  template <class Axis>
  static constexpr TensorType spread(const TensorType& x, Size taps) {
    require<"output_padding must be smaller than the stride or the dilation">(
        x, Axis::extra >= 0 && Axis::extra < detail::larger(Axis::stride, Axis::gap));
    require<"a spatial axis is empty">(x.dim(Axis::along) > 0);
    const auto placed = Axis::place(x.dim(Axis::along), taps);
    require<"same_padding needs a window as large as the stride">(Size(placed.before) >= 0);
    require<"the padding leaves no result">(placed.count > 0);
    return x.with_dim(Axis::along, placed.count);
  }

  template <class Attributes>
  static constexpr TensorType infer(Attributes attrs, TensorType x, TensorType weight) {
    TensorType result = detail::require_convolution(attrs, x, weight, 2);
    require<"output_padding takes one value, or one per spatial axis">(
        x, detail::has_one_per_axis(attrs.get(output_padding<0>), 2));
    const index_t parts = detail::larger<index_t>(attrs.get(groups<1>).value, 1);
    const Size inputs = x.dim(channel_axis(attrs, 2));
    require<"the data and the weight have different input channels">(inputs == weight.dim(0));
    if (parts > 1) require<"the groups do not divide the input channels">(inputs % parts == 0);
    result = result.with_dim(channel_axis(attrs, 2), detail::output_channels(attrs, weight.dim(1) * parts));
    result = spread<detail::TransposedAxis<Attributes, 0>>(result, detail::kernel_taps(attrs, weight, 0));
    return spread<detail::TransposedAxis<Attributes, 1>>(result, detail::kernel_taps(attrs, weight, 1));
  }
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType weight, TensorType bias) {
    return detail::require_bias(attrs, infer(attrs, x, weight), bias);
  }
};

template <>
struct Lower<op::Conv2dTranspose> {
  template <class Axis, class Placement, class Taps>
  static constexpr auto phases(Placement placed, Taps taps) {
    return detail::Phases<Axis, Placement, Taps>{placed, taps};
  }

  template <class Attributes>
  static constexpr auto apply(Attributes attrs, auto x, auto weight, auto... bias) {
    using Types = detail::ConvolutionTypes<Attributes, decltype(x), decltype(weight)>;
    const auto along = [&]<class Axis>(Axis, auto taps) {
      return phases<Axis>(Axis::place(x.dim(Constant<Axis::along>{}), taps), taps);
    };
    const auto sums = spread(to_channels_last(attrs, Types::operand(x)), Types::operand(weight),
                             along(detail::TransposedAxis<Attributes, 0>{}, weight.dim(2_c)),
                             along(detail::TransposedAxis<Attributes, 1>{}, weight.dim(3_c)), attrs.get(groups<1>),
                             out_type<typename Types::Sum>);
    return Types::finish(attrs, sums, bias...);
  }

  /// The sums, from data with its channels last and the `Phases` of the two axes.
  template <class Down, class Across, class Groups>
  static constexpr auto spread(auto x, auto weight, Down down, Across across, Groups, auto sum_type) {
    constexpr Constant<Groups::value> parts;
    constexpr Constant<Down::stride * Across::stride> count;
    const auto inputs = weight.dim(0_c) / parts;
    const auto outputs = weight.dim(1_c);

    // (G, C / G, K / G, R, S) -> (G, phase, phase, K / G, C / G, R', S')
    const auto grouped = reshape(weight, parts, inputs, outputs, down.taps, across.taps);
    const auto taps = transpose(down.template split<3>(across.template split<4>(grouped)), axes<0, 3, 5, 2, 1, 4, 6>);
    const auto sums =
        call<op::Convolve>(x, reshape(taps, parts * count * outputs, inputs, down.phase_taps(), across.phase_taps()),
                           down.before(), across.before(), down.windows(), across.windows(), strides<1, 1>,
                           dilation<Down::kept_gap, Across::kept_gap>, Groups{}, sum_type);

    // Each output pixel and group is one run of `sums`.
    const auto row = with_trailing_axes<2>(arange(down.outputs()) + down.start());
    const auto column = with_trailing_axes<1>(arange(across.outputs()) + across.start());
    const auto by_row = row / Down::stride * (across.windows() * parts * count) + row % Down::stride * Across::stride;
    const auto by_column = column / Across::stride * (parts * count) + column % Across::stride;
    const auto runs = reshape(sums, x.dim(0_c), down.windows() * across.windows() * parts * count, outputs);
    const auto pixels = call<op::GatherRows>(runs, by_row + by_column + arange(parts) * count, axis<1>);
    return reshape(pixels, x.dim(0_c), down.outputs(), across.outputs(), outputs * parts);
  }
};

/// PyTorch's `conv_transpose2d`: (N, C, H, W) x (C, K / groups, R, S) -> (N, K, H', W'), with an optional bias.
/// `padding` is cut from the result; with `same_padding` that is `strides` times the data.
WEFT_FUNCTION(conv2d_transpose, op::Conv2dTranspose);

}  // namespace weft
