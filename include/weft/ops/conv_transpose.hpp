// Transposed convolution. One plain convolution gives several sets of channels, which are then picked or added up for
// each output. No zeros are inserted into the data or the weights, since an infinity times one of those would be NaN.
#pragma once

#include <numeric>

#include <weft/ops/convolutions.hpp>
#include <weft/ops/lookups.hpp>

namespace weft {
namespace op {
struct Conv2dTranspose : Op<"conv2d_transpose", attr::Strides, attr::Padding, attr::OutputPadding, attr::Dilation,
                            attr::Groups, attr::ChannelsLast, attr::OutType, attr::Channels, attr::KernelSize> {};

/// The transpose of a `Convolve`, whose sizes and attributes it takes: (N, S..., C) x (C, K / G, F...) -> (N, out...,
/// K). `before` elements are cut from the start of each axis.
struct Spread : Op<"spread", attr::Strides, attr::Dilation, attr::Groups, attr::OutType> {
  static constexpr int first_size = 2;
};
}  // namespace op

namespace detail {

/// A transposed convolution along spatial axis `At`.
template <class Attributes, index_t At>
struct TransposedAxis {
  using Steps = WindowSteps<Attributes, 2, At>;
  static constexpr index_t stride = Steps::stride, gap = Steps::gap, along = spatial_axis(Attributes{}, At);
  static constexpr index_t extra = along_axis(decltype(Attributes{}.get(output_padding<0>)){}, At);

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

/// Along one axis, where the plain convolution has a term of each output, if that `exists`.
template <class Window, class Set, class Exists>
struct TermSource {
  Window window;
  Set set;
  Exists exists;
};
template <class Window, class Set, class Exists>
TermSource(Window, Set, Exists) -> TermSource<Window, Set, Exists>;

/// Covers an axis with one set of channels for each phase, which is the outputs whose positions are equal modulo the
/// stride. All phases must have equally many taps.
template <class Axis, class Cut, class Count, class Taps>
struct ByPhase {
  static constexpr Constant<Axis::stride> stride{};
  static constexpr index_t gap = Axis::gap;
  static constexpr bool adds = false;
  Cut cut;
  Count count;
  Taps taps;

  constexpr auto sets() const { return stride; }
  constexpr auto set_taps() const { return taps / stride; }
  constexpr auto reach() const { return (set_taps() - Constant<1>{}) * Constant<gap>{}; }
  /// The leading windows that are cut entirely, and so not computed.
  constexpr auto skipped() const {
    if constexpr (IsConstant<Taps> && IsConstant<Cut>) {
      return Constant<smaller(Cut::dim.constant / Axis::stride, decltype(reach())::dim.constant)>{};
    } else {
      return Constant<0>{};
    }
  }
  constexpr auto before() const { return reach() - skipped(); }
  /// Where the result starts among the interleaved phases.
  constexpr auto start() const { return cut - skipped() * stride; }
  constexpr auto windows() const { return (start() + count - Constant<1>{}) / stride + Constant<1>{}; }

  constexpr auto terms() const { return Constant<1>{}; }
  constexpr auto first(auto output) const {
    return TermSource{(output + start()) / Axis::stride, (output + start()) % Axis::stride, true};
  }
  constexpr auto later(auto only, auto) const { return only; }
};

/// Covers an axis with one set of channels for each tap.
template <class Axis, class Cut, class Count, class Taps, class Extent>
struct ByTap {
  static constexpr index_t gap = 1;
  static constexpr bool adds = true;
  Cut cut;
  Count count;
  Taps taps;
  Extent extent;

  /// The taps that reach one output are `period` apart, and only every `common`th output is reached.
  static constexpr index_t common = std::gcd(Axis::stride, Axis::gap), period = Axis::stride / common;
  /// The first tap that reaches the output at `common`.
  static constexpr index_t turn = [] {
    index_t tap = 0;
    while ((tap * Axis::gap - common) % Axis::stride != 0) ++tap;
    return tap;
  }();

  constexpr auto sets() const { return taps; }
  constexpr auto set_taps() const { return Constant<1>{}; }
  constexpr auto before() const { return Constant<0>{}; }
  constexpr auto windows() const { return extent; }

  constexpr auto terms() const { return (taps + Constant<period - 1>{}) / Constant<period>{}; }
  /// The first term of each output, if the kernel and the data had no ends.
  constexpr auto first(auto output) const {
    const auto uncut = output + cut;
    if constexpr (Axis::gap == 1) {
      return TermSource{uncut / Axis::stride, uncut % Axis::stride, true};
    } else {
      const auto tap = uncut / common * turn % period;
      return TermSource{(uncut - tap * Axis::gap) / Axis::stride, tap, uncut % common == 0};
    }
  }
  constexpr auto later(auto start, auto term) const {
    const auto tap = start.set + term * Constant<period>{};
    const auto window = start.window - term * Constant<Axis::gap / common>{};
    return TermSource{window, tap, tap < taps && window >= 0 && window < extent && start.exists};
  }
};

template <class Axis, class Cut, class Count, class Taps, class Extent>
constexpr auto cover(Cut cut, Count count, Taps taps, Extent extent) {
  if constexpr (Axis::stride == 1 || (Axis::gap == 1 && IsConstant<Taps> && Taps::dim.constant % Axis::stride == 0)) {
    return ByPhase<Axis, Cut, Count, Taps>{cut, count, taps};
  } else {
    return ByTap<Axis, Cut, Count, Taps, Extent>{cut, count, taps, extent};
  }
}

/// The weights of the plain convolution: (C, K / G, F...) -> (G * sets * K / G, C / G, each set's taps, last first).
template <index_t... At>
constexpr auto weights_by_set(Indices<At...>, auto weight, auto parts, auto... covers) {
  const auto along = [&]<index_t Axis>(Indices<Axis>, auto own) {
    const auto backwards = (own.set_taps() - Constant<1>{} - arange(own.set_taps())) * own.sets();
    return flat_share<Axis>(arange(own.sets()), backwards, covers.taps...);
  };
  const auto inputs = weight.dim(0_c) / parts;
  const auto outputs = weight.dim(1_c);
  const auto sets = (covers.sets() * ...);
  const auto taps = reshape((along(Indices<At>{}, covers) + ...), sets, (covers.set_taps() * ...));
  const auto picked = call<op::GatherRows>(reshape(weight, parts, inputs, outputs, (covers.taps * ...)), taps, axis<3>);
  return reshape(transpose(picked, axes<0, 3, 2, 1, 4>), parts * sets * outputs, inputs, covers.set_taps()...);
}

/// The sum of `term(i)` below `count`, where `i` broadcasts against `Rank` axes that follow the batch. A few terms are
/// written out, which is several times as fast as a reduction.
template <int Rank, class Count>
constexpr auto sum_of_terms(Count count, auto term) {
  if constexpr (IsConstant<Count> && Count::dim.constant >= 1 && Count::dim.constant <= 9) {
    return [&]<index_t... Term>(Indices<Term...>) {
      return (term(Constant<Term>{}) + ...);
    }(indices_below<Count::dim.constant>);
  } else {
    const auto terms = term(with_trailing_axes<Rank>(arange(count)));
    return typed_like(terms, sum(terms, axis<1>));
  }
}

template <class Groups, class... Covers>
constexpr auto plain_convolution(auto x, auto weights, Groups, auto sum_type, Covers... covers) {
  return call<op::Convolve>(x, weights, covers.before()..., covers.windows()..., dilation<Covers::gap...>, Groups{},
                            sum_type);
}

/// Gives a function that reads the plain convolution at some windows and sets, each counted over all axes, as
/// (N, positions..., G, K / G).
template <class Groups, class... Covers>
constexpr auto plain_reader(auto x, auto weight, Groups, auto sum_type, Covers... covers) {
  constexpr Constant<Groups::value> parts;
  const auto outputs = weight.dim(1_c);
  const auto sets = (covers.sets() * ...);
  const auto windows = (covers.windows() * ...);
  const auto weights = weights_by_set(indices_below<sizeof...(Covers)>, weight, parts, covers...);
  if constexpr ((Covers::adds && ...) && decltype(weight.dim(0_c))::dim == Dim(Groups::value)) {
    // With one channel in each group, the products need not be stored.
    const auto by_set = call<op::Cast>(transpose(reshape(weights, parts, sets, outputs), axes<1, 0, 2>), sum_type);
    const auto pixels = call<op::Cast>(reshape(x, x.dim(0_c), windows, parts, 1_c), sum_type);
    return [=](auto window, auto set) {
      return call<op::GatherRows>(pixels, window, axis<1>) * call<op::GatherRows>(by_set, set, axis<0>);
    };
  } else {
    const auto sums = plain_convolution(x, weights, Groups{}, sum_type, covers...);
    const auto step = parts * sets;
    const auto runs = reshape(sums, x.dim(0_c), windows * step, outputs);
    const auto by_group = arange(parts) * sets;
    return [=](auto window, auto set) {
      return call<op::GatherRows>(runs, with_trailing_axes<1>(window * step + set) + by_group, axis<1>);
    };
  }
}

/// The sums of a transposed convolution, from data with its channels last and a `cover` of each spatial axis.
template <index_t... At, class Groups, class... Covers>
constexpr auto spread(Indices<At...>, auto x, auto weight, Groups, auto sum_type, Covers... covers) {
  constexpr int spatial = sizeof...(At);
  const auto read = plain_reader(x, weight, Groups{}, sum_type, covers...);
  const std::tuple firsts{covers.first(with_trailing_axes<spatial - 1 - At>(arange(covers.count)))...};
  const auto term = [&](auto which) {
    const std::tuple sources{
        covers.later(std::get<At>(firsts), which / product_after<At>(covers.terms()...) % covers.terms())...};
    const auto value = read(((std::get<At>(sources).window * product_after<At>(covers.windows()...)) + ...),
                            ((std::get<At>(sources).set * product_after<At>(covers.sets()...)) + ...));
    if constexpr ((Covers::adds || ...)) {
      return where(with_trailing_axes<2>((std::get<At>(sources).exists && ...)), value, 0);
    } else {
      return value;
    }
  };
  return reshape(sum_of_terms<spatial>((covers.terms() * ...), term), x.dim(0_c), covers.count...,
                 weight.dim(1_c) * Constant<Groups::value>{});
}

/// The same for an image that is covered by phase, with views, which are much quicker than lookups.
template <class Groups, class Down, class Across>
  requires(!Down::adds && !Across::adds)
constexpr auto spread(Indices<0, 1> both, auto x, auto weight, Groups, auto sum_type, Down down, Across across) {
  constexpr Constant<Groups::value> parts;
  const auto weights = weights_by_set(both, weight, parts, down, across);
  const auto sums = plain_convolution(x, weights, Groups{}, sum_type, down, across);
  const auto uncut = [&] {
    if constexpr (decltype(down.sets() * across.sets())::dim.constant == 1) {
      return sums;
    } else {
      const auto phases = reshape(sums, x.dim(0_c), down.windows(), across.windows(), parts, down.sets(), across.sets(),
                                  weight.dim(1_c));
      return reshape(transpose(phases, axes<0, 1, 4, 2, 5, 3, 6>), x.dim(0_c), down.windows() * down.sets(),
                     across.windows() * across.sets(), weight.dim(1_c) * parts);
    }
  }();
  return narrow(narrow(uncut, down.start(), down.count, axis<1>), across.start(), across.count, axis<2>);
}

}  // namespace detail

template <>
struct Rel<op::Spread> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType weight, std::same_as<Size> auto... sizes) {
    require<"the data and the weight have different input channels">(x.dim(-1) == weight.dim(0));
    return detail::convolved_type(x, weight.dim(1) * attrs.get(groups<1>).value, sizes...)
        .with_dtype(out_dtype(attrs, x.dtype));
  }
};
template <>
struct Lower<op::Spread> {
  template <class Attributes>
  static constexpr auto apply(Attributes attrs, auto x, auto weight, auto... sizes) {
    constexpr int spatial = sizeof...(sizes) / 2;
    const std::tuple given{sizes...};
    return [&]<index_t... At>(detail::Indices<At...> all) {
      return detail::spread(all, x, weight, attrs.get(groups<1>),
                            attrs.get(out_type<typename decltype(x)::element_type>),
                            detail::cover<detail::WindowSteps<Attributes, spatial, At>>(
                                std::get<At>(given), std::get<spatial + At>(given), weight.dim(Constant<At + 2>{}),
                                x.dim(Constant<At + 1>{}))...);
    }(detail::indices_below<spatial>);
  }
};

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
  template <class Attributes>
  static constexpr auto apply(Attributes attrs, auto x, auto weight, auto... bias) {
    using Types = detail::ConvolutionTypes<Attributes, decltype(x), decltype(weight)>;
    using Down = detail::TransposedAxis<Attributes, 0>;
    using Across = detail::TransposedAxis<Attributes, 1>;
    const auto rows = Down::place(x.dim(Constant<Down::along>{}), weight.dim(2_c));
    const auto columns = Across::place(x.dim(Constant<Across::along>{}), weight.dim(3_c));
    const auto sums =
        call<op::Spread>(to_channels_last(attrs, Types::operand(x)), Types::operand(weight), rows.before,
                         columns.before, rows.count, columns.count, strides<Down::stride, Across::stride>,
                         dilation<Down::gap, Across::gap>, attrs.get(groups<1>), out_type<typename Types::Sum>);
    return Types::finish(attrs, sums, bias...);
  }
};

/// PyTorch's `conv_transpose2d`: (N, C, H, W) x (C, K / groups, R, S) -> (N, K, H', W'), with an optional bias.
/// `padding` is cut from the result; with `same_padding` that is `strides` times the data.
WEFT_FUNCTION(conv2d_transpose, op::Conv2dTranspose);

}  // namespace weft
