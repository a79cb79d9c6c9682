// Pools. Each tap is a lookup at evenly spaced, clamped positions, so padding is never copied and a pool fuses like a
// pointwise op.
#pragma once

#include <weft/ops/lookups.hpp>
#include <weft/ops/reductions.hpp>
#include <weft/ops/windows.hpp>

namespace weft {
namespace attr {
struct ExcludePadding : AttributeKey<"exclude_padding"> {};
}  // namespace attr

/// Makes an average pool divide by the number of taps that lie inside the data: `count_include_pad=False`.
inline constexpr Attribute<attr::ExcludePadding> exclude_padding{};

namespace op {

template <detail::Text Name, int Spatial, Reducer How, class OwnKey>
struct Pool : Op<Name, attr::Window, attr::Strides, attr::Padding, attr::CeilMode, attr::ChannelsLast, OwnKey> {
  static constexpr int pooled_axes = Spatial;
  static constexpr bool averages = How == Reducer::sum;
};

struct MaxPool1d : Pool<"max_pool1d", 1, Reducer::maximum, attr::Dilation> {};
struct MaxPool2d : Pool<"max_pool2d", 2, Reducer::maximum, attr::Dilation> {};
struct MaxPool3d : Pool<"max_pool3d", 3, Reducer::maximum, attr::Dilation> {};
struct AvgPool1d : Pool<"avg_pool1d", 1, Reducer::sum, attr::ExcludePadding> {};
struct AvgPool2d : Pool<"avg_pool2d", 2, Reducer::sum, attr::ExcludePadding> {};
struct AvgPool3d : Pool<"avg_pool3d", 3, Reducer::sum, attr::ExcludePadding> {};
struct GlobalAvgPool2d : Op<"global_avg_pool2d", attr::ChannelsLast> {};

}  // namespace op

namespace detail {

template <class Tag>
concept IsPool = Tag::pooled_axes > 0;

/// A pool's windows along spatial axis `At`.
template <class Tag, class Attributes, index_t At>
struct PoolAxis {
  static constexpr index_t taps = along_axis(decltype(Attributes{}.get(window<1>)){}, At);
  using WithStrides = Attrs<Attributes, Attribute<attr::Strides, taps>>;
  using Steps = WindowSteps<WithStrides, Tag::pooled_axes, At>;

  static constexpr index_t along = spatial_axis(Attributes{}, At), reach = (taps - 1) * Steps::gap;
  /// How far `ceil_mode` lets the last window reach past the padding.
  static constexpr index_t overhang =
      Attributes::has(ceil_mode) && !Steps::same ? smaller(Steps::stride - 1, reach - Steps::after) : 0;

  static constexpr auto place(auto extent) {
    return place_windows<Tag::pooled_axes, At>(WithStrides{}, extent + Constant<overhang>{}, Constant<taps>{});
  }
  /// Where each window starts.
  static constexpr auto starts(auto extent) {
    return arange(place(extent).count) * Steps::stride - place(extent).before;
  }
  static constexpr bool may_be_ahead(index_t tap) {
    return tap * Steps::gap < (Steps::same ? reach / 2 : Steps::before);
  }
  static constexpr bool may_be_past(index_t tap) {
    return reach - tap * Steps::gap < (Steps::same ? reach - reach / 2 : Steps::after + overhang);
  }
};

/// A mean in the element type of `like`. As in PyTorch, integers round towards zero.
template <TensorLike Like>
constexpr auto mean_like(const Like& like, auto total, auto count) {
  if constexpr (is_floating(Like::static_type.dtype)) {
    return typed_like(like, total / count);
  } else {
    return typed_like(like, where(total < 0, total + count - 1, total) / count);
  }
}

}  // namespace detail

template <detail::IsPool Tag>
struct Rel<Tag> {
  template <class Axis>
  static constexpr TensorType pooled(const TensorType& x) {
    require<"the padding must be smaller than the window">(
        x, Axis::Steps::before <= Axis::reach && Axis::Steps::after <= Axis::reach);
    require<"a spatial axis is empty">(x.dim(Axis::along) > 0);
    return detail::with_windows(x, Axis::along, Axis::place(x.dim(Axis::along)).count);
  }

  template <class Attributes>
  static constexpr TensorType infer(Attributes attrs, TensorType x) {
    require<"needs a window, with one value or one per spatial axis">(
        x, detail::has_one_per_axis(attrs.get(window<>), Tag::pooled_axes));
    require<"the window is empty">(x, detail::all_at_least(attrs.get(window<>), 1));
    detail::require_window_attributes(attrs, x, Tag::pooled_axes);
    detail::require_numbers(x);
    return [&]<index_t... At>(detail::Indices<At...>) {
      return ((x = pooled<detail::PoolAxis<Tag, Attributes, At>>(x)), ...);
    }(detail::indices_below<Tag::pooled_axes>);
  }
};

template <detail::IsPool Tag>
struct Lower<Tag> {
  /// Up to this many taps are combined in one stage. Larger windows go axis by axis, as reductions if they are longer
  /// than `longest_unrolled`.
  static constexpr index_t most_together = 9, longest_unrolled = 27;

  /// What a tap in the padding counts as.
  template <class T>
  static constexpr T neutral = detail::identity_of<T>(Tag::averages ? Reducer::sum : Reducer::maximum);
  /// Without dilation a clamped tap repeats an element of its own window, which leaves a maximum as it is.
  template <class Axis>
  static constexpr bool needs_mask = Tag::averages || Axis::Steps::gap > 1;

  static constexpr auto unrolled(auto x) { return x; }
  template <class Axis, class Data>
  static constexpr auto unrolled(Data x, Axis, auto... later) {
    constexpr auto nothing = neutral<typename Data::element_type>;
    const auto extent = x.dim(Constant<Axis::along>{});
    const auto starts = with_trailing_axes<Data::rank - 1 - Axis::along>(Axis::starts(extent));
    const auto read = [&](index_t tap) {
      const auto position = starts + tap * Axis::Steps::gap;
      auto value = unrolled(call<op::Gather>(x, position, axis<Axis::along>), later...);
      if constexpr (needs_mask<Axis>) {
        if (Axis::may_be_ahead(tap)) value = where(position < 0, nothing, value);
        if (Axis::may_be_past(tap)) value = where(position < extent, value, nothing);
      }
      return value;
    };
    auto result = read(0);
    for (index_t tap = 1; tap < Axis::taps; ++tap)
      result = call<std::conditional_t<Tag::averages, op::Add, op::Maximum>>(result, read(tap));
    return result;
  }

  template <class Axis, class Data>
  static constexpr auto reduced(Data x, Axis) {
    const auto extent = x.dim(Constant<Axis::along>{});
    const auto position =
        arange(Constant<Axis::taps>{}) * Axis::Steps::gap + with_trailing_axes<1>(Axis::starts(extent));
    auto taps = call<op::GatherRows>(x, position, axis<Axis::along>);
    if constexpr (needs_mask<Axis> && (Axis::may_be_ahead(0) || Axis::may_be_past(Axis::taps - 1))) {
      constexpr auto nothing = neutral<typename Data::element_type>;
      const auto aligned = with_trailing_axes<Data::rank - 1 - Axis::along>(position);
      taps = where(aligned < 0, nothing, where(aligned < extent, taps, nothing));
    }
    return typed_like(x, call<std::conditional_t<Tag::averages, op::Sum, op::Max>>(taps, axis<Axis::along + 1>));
  }

  static constexpr auto combined(auto x) { return x; }
  template <class Axis, class... Later>
  static constexpr auto combined(auto x, Axis first, Later... later) {
    if constexpr ((Axis::taps * ... * Later::taps) <= most_together) {
      return unrolled(x, first, later...);
    } else if constexpr (Axis::taps <= longest_unrolled) {
      return combined(unrolled(x, first), later...);
    } else {
      return combined(reduced(x, first), later...);
    }
  }

  /// The taps that each window counts along one axis.
  template <class Axis, bool ExcludesPadding, class Data>
  static constexpr auto counted(Data x) {
    if constexpr (!ExcludesPadding && Axis::overhang == 0) {
      return Constant<Axis::taps>{};
    } else {
      const auto extent = x.dim(Constant<Axis::along>{});
      const auto starts = with_trailing_axes<Data::rank - 1 - Axis::along>(Axis::starts(extent));
      const auto first = maximum(starts, ExcludesPadding ? 0 : -Axis::Steps::before);
      return typed_like(
          x, minimum(starts + Axis::taps, extent + Constant<(ExcludesPadding ? 0 : Axis::Steps::after)>{}) - first);
    }
  }

  template <class... Axes>
  static constexpr auto pool(auto attrs, auto x, Axes... each) {
    using T = typename decltype(x)::element_type;
    if constexpr (Tag::averages) {
      using Whole = std::conditional_t<sizeof(T) <= 2 && (Axes::taps * ...) < (1 << 15), std::int32_t, std::int64_t>;
      const auto terms = as_type<std::conditional_t<is_floating(dtype_of<T>), compute_type<T>, Whole>>(x);
      return detail::mean_like(x, combined(terms, each...),
                               (counted<Axes, decltype(attrs)::has(exclude_padding)>(terms) * ...));
    } else {
      return typed_like(x, combined(widen(x), each...));
    }
  }

  static constexpr auto apply(auto attrs, auto x) {
    return [&]<index_t... At>(detail::Indices<At...>) {
      return pool(attrs, x, detail::PoolAxis<Tag, decltype(attrs), At>{}...);
    }(detail::indices_below<Tag::pooled_axes>);
  }
};

/// `max_pool2d(x, window<3, 3>, strides<2, 2>, padding<1, 1>, dilation<1, 1>, ceil_mode)`. The strides default to the
/// window, padding never wins, and NaN always does.
WEFT_FUNCTION(max_pool2d, op::MaxPool2d);
WEFT_FUNCTION(max_pool1d, op::MaxPool1d);
WEFT_FUNCTION(max_pool3d, op::MaxPool3d);
/// `avg_pool2d(x, window<3, 3>, strides<2, 2>, padding<1, 1>, ceil_mode, exclude_padding)`. Padding counts as zeros
/// unless it is excluded; what `ceil_mode` adds beyond it never counts.
WEFT_FUNCTION(avg_pool2d, op::AvgPool2d);
WEFT_FUNCTION(avg_pool1d, op::AvgPool1d);
WEFT_FUNCTION(avg_pool3d, op::AvgPool3d);

template <>
struct Rel<op::GlobalAvgPool2d> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    detail::require_window_attributes(Attrs<>{}, x, 2);
    detail::require_numbers(x);
    return x.with_dim(spatial_axis(attrs, 0), 1).with_dim(spatial_axis(attrs, 1), 1);
  }
};
template <>
struct Lower<op::GlobalAvgPool2d> {
  static constexpr auto apply(auto attrs, auto x) {
    constexpr index_t first = spatial_axis(decltype(attrs){}, 0);
    const auto total = sum(widen(x), axes<first, first + 1>, keepdims);
    return detail::mean_like(x, total, typed_like(total, call<op::Count>(x, axes<first, first + 1>)));
  }
};
/// The mean of each channel: (N, C, H, W) -> (N, C, 1, 1).
WEFT_FUNCTION(global_avg_pool2d, op::GlobalAvgPool2d);

}  // namespace weft
