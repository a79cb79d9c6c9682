// Layers that normalise channels, which are axis 1, or with `nhwc` the last.
#pragma once

#include <weft/ops/layers.hpp>
#include <weft/ops/reshape.hpp>
#include <weft/ops/windows.hpp>

namespace weft {
namespace op {
struct BatchNorm : Op<"batch_norm", attr::Epsilon, attr::ChannelsLast, attr::Axis> {};
struct GroupNorm : Op<"group_norm", attr::Epsilon, attr::ChannelsLast, attr::Groups> {};
}  // namespace op

namespace detail {
/// Requires floating data, and vectors with one element for each position along its axis `at`.
constexpr void require_per_channel(const TensorType& x, index_t at,
                                   const std::same_as<TensorType> auto&... parameters) {
  require_floating(x);
  require<"needs a batch axis and a channel axis">(x, x.rank >= 2);
  (require_same_dtype(x, parameters), ...);
  require<"each parameter must have one axis">(x, ((parameters.rank == 1) && ...));
  [[maybe_unused]] const Size count = x.dim(at);
  (require<"each parameter must have one element per channel">(parameters.dim(0) == count), ...);
}
}  // namespace detail

template <>
struct Rel<op::BatchNorm> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType gamma, TensorType beta, TensorType centre,
                                    TensorType variance) {
    require<"takes nhwc or an axis, not both">(x, !attrs.has(nhwc) || !attrs.has(axis<1>));
    require<"takes exactly one axis">(x, attrs.get(axis<1>).size == 1);
    detail::require_per_channel(x, attrs.has(nhwc) ? -1 : attrs.get(axis<1>).value, gamma, beta, centre, variance);
    return x;
  }
};
template <>
struct Lower<op::BatchNorm> {
  /// One scale and one shift, which `bind` computes once.
  static constexpr auto apply(auto attrs, auto x, auto gamma, auto beta, auto centre, auto variance) {
    constexpr int later = x.rank - 1 - axis_in < decltype(attrs), x.rank, decltype(attrs)::has(nhwc) ? -1 : 1 > ;
    const auto scale = widen(gamma) / sqrt(widen(variance) + attrs.get(epsilon(1e-5)).value());
    const auto shift = widen(beta) - widen(centre) * scale;
    return typed_like(x, widen(x) * with_trailing_axes<later>(scale) + with_trailing_axes<later>(shift));
  }
};
/// `batch_norm(x, gamma, beta, mean, var, epsilon(1e-5))`, with the given statistics, as at inference.
WEFT_FUNCTION(batch_norm, op::BatchNorm);

template <>
struct Rel<op::GroupNorm> {
  template <std::same_as<TensorType>... Parameters>
    requires(sizeof...(Parameters) <= 2)
  static constexpr TensorType infer(auto attrs, TensorType x, Parameters... parameters) {
    const index_t parts = attrs.get(groups<0>).value, at = attrs.has(nhwc) ? -1 : 1;
    require<"needs a positive number of groups">(x, parts > 0);
    detail::require_per_channel(x, at, parameters...);
    require<"the groups do not divide the channels">(x.dim(at) % detail::larger<index_t>(parts, 1) == 0);
    return x;
  }
};
template <>
struct Lower<op::GroupNorm> {
  /// A group's statistics are put together from those of its channels, so the data keeps its shape, and is read along
  /// whole rows in either layout.
  template <class Attributes, class Data>
  static constexpr auto apply(Attributes attrs, Data x, auto... parameters) {
    constexpr int spatial = Data::rank - 2, later = Attributes::has(nhwc) ? 0 : spatial;
    constexpr Constant<decltype(attrs.get(groups<1>))::value> parts;
    const auto count = x.dim(Constant<channel_axis(Attributes{}, spatial)>{});
    const auto value = widen(x);
    return [&]<index_t... At>(detail::Indices<At...>) {
      constexpr index_t first = spatial_axis(Attributes{}, 0);
      constexpr auto over = axes<(At + first)...>;
      const auto grouped = [&](auto each) { return reshape(each, x.dim(0_c), parts, count / parts); };
      const auto per_channel = [&](auto each) {
        return expand_dims(reshape(broadcast_to(each, x.dim(0_c), parts, count / parts), x.dim(0_c), count), over);
      };
      const auto means = grouped(mean(value, over));
      const auto centre = mean(means, axis<2>, keepdims);
      const auto variance = mean(grouped(var(value, over)) + square(means - centre), axis<2>, keepdims);
      const auto scale = rsqrt(variance + attrs.get(epsilon(1e-5)).value());
      return typed_like(x, detail::scaled((value - per_channel(centre)) * per_channel(scale),
                                          with_trailing_axes<later>(parameters)...));
    }(detail::indices_below<spatial>);
  }
};
/// `group_norm(x, gamma, beta, groups<32>, epsilon(1e-5))` normalises each sample over each group of channels and all
/// spatial axes. `gamma` and `beta` have one element per channel, and are optional.
WEFT_FUNCTION(group_norm, op::GroupNorm);

}  // namespace weft
