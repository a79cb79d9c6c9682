// Gradients of pools, one axis after the other. Each element looks up the windows that hold it, so nothing is
// scattered.
#pragma once

#include <weft/grad/ops.hpp>
#include <weft/ops/pools.hpp>

namespace weft {

namespace op {
/// `Unpool<Pool>(seed, x, ...)` is the gradient of a max pool of `x`, whose channels are last.
template <class Pool>
struct Unpool : Op<"unpool"> {};
}  // namespace op

namespace detail {

template <class Tag>
struct PoolGrad {
  template <class Axis, class Data>
  static constexpr auto line(Data, auto values) {
    return with_trailing_axes<Data::rank - 1 - Axis::along>(values);
  }

  /// For each element along an axis, the sum of `share(window, tap)` over the windows that reach it. `tap` is -1 if the
  /// window does not exist.
  template <class Axis>
  static constexpr auto spread(auto seed, auto extent, auto share) {
    constexpr index_t stride = Axis::Steps::stride;
    const auto position = line<Axis>(seed, arange(extent) + Axis::place(extent).before);
    const auto from = [&](index_t back) {
      const auto window = position / stride - back;
      const auto exists = window >= 0 && window < seed.dim(Constant<Axis::along>{});
      return share(window, typed_like(seed, where(exists, position - window * stride, -1)));
    };
    auto total = from(0);
    for (index_t back = 1; back <= Axis::reach / stride; ++back) total = total + from(back);
    return total;
  }

  static constexpr auto averaged(auto seed, auto) { return seed; }
  template <class Axis>
  static constexpr auto averaged(auto seed, auto x, Axis, auto... later) {
    const auto share = [&](auto window, auto tap) {
      return where(tap >= 0 && tap <= Axis::reach, call<op::Gather>(seed, window, axis<Axis::along>), 0);
    };
    return averaged(spread<Axis>(seed, x.dim(Constant<Axis::along>{}), share), x, later...);
  }

  /// The later axes are pooled first, so that of equal elements the first in row-major order wins, as in PyTorch.
  static constexpr auto largest(auto x) { return x; }
  template <class Axis>
  static constexpr auto largest(auto x, Axis own, auto... later) {
    return Lower<Tag>::unrolled(largest(x, later...), own);
  }

  static constexpr auto chosen(auto seed, auto) { return seed; }
  template <class Axis>
  static constexpr auto chosen(auto seed, auto x, Axis own, auto... later) {
    constexpr auto along = axis<Axis::along>;
    const auto candidates = largest(x, later...);
    const auto best = largest(x, own, later...);
    const auto extent = x.dim(Constant<Axis::along>{});
    const auto starts = line<Axis>(x, Axis::starts(extent));
    const auto first_of = [&](index_t tap, auto otherwise) {
      const auto position = starts + tap * Axis::Steps::gap;
      const auto value = call<op::Gather>(candidates, position, along);
      auto wins = value == best || isnan(value);
      if (Axis::may_be_ahead(tap) || Axis::may_be_past(tap)) wins = wins && position >= 0 && position < extent;
      return where(wins, typed_like(seed, full<float>(trace(*x.unit, tap * Axis::Steps::gap))), otherwise);
    };
    auto winner = first_of(Axis::taps - 1, -2);
    for (index_t tap = Axis::taps - 2; tap >= 0; --tap) winner = first_of(tap, winner);
    const auto share = [&](auto window, auto tap) {
      return where(call<op::Gather>(winner, window, along) == tap, call<op::Gather>(seed, window, along), 0);
    };
    return chosen(spread<Axis>(seed, extent, share), x, later...);
  }

  template <class Attributes, class... Axes>
  static constexpr auto pooled(Attributes, auto seed, auto x, Axes... each) {
    if constexpr (Tag::averages) {
      const auto count = (Lower<Tag>::template counted<Axes, Attributes::has(exclude_padding)>(x) * ...);
      return averaged(seed / count, x, each...);
    } else {
      return chosen(seed, call<op::Settle>(x), each...);
    }
  }

  template <class Attributes>
  static constexpr auto of(Attributes attrs, auto seed, auto x) {
    return [&]<index_t... At>(Indices<At...>) {
      return pooled(attrs, seed, x, PoolAxis<Tag, Attributes, At>{}...);
    }(indices_below<Tag::pooled_axes>);
  }
};

}  // namespace detail

template <class Pool>
struct Rel<op::Unpool<Pool>> {
  static constexpr TensorType infer(auto attrs, TensorType seed, TensorType x) {
    const TensorType pooled = Rel<Pool>::infer(attrs, x);
    for (int at = 0; at < x.rank; ++at) require<"extents differ">(seed.dim(at) == pooled.dim(at));
    return x;
  }
};
template <class Pool>
struct Lower<op::Unpool<Pool>> {
  static constexpr auto apply(auto attrs, auto seed, auto x) { return detail::PoolGrad<Pool>::of(attrs, seed, x); }
};

template <detail::IsPool Tag>
struct Grad<Tag> : detail::ExactGrad {
  static constexpr auto apply(auto, auto attrs, auto seed, auto, auto x) {
    const auto wide = widen(seed);
    if constexpr (Tag::averages) {
      return detail::PoolGrad<Tag>::of(attrs, wide, typed_like(wide, x));
    } else {
      return from_channels_last(
          attrs, call<op::Unpool<Tag>>(to_channels_last(attrs, wide), to_channels_last(attrs, typed_like(wide, x)),
                                       nhwc, attrs));
    }
  }
};

}  // namespace weft
