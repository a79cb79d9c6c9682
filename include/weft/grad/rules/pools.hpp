// Gradients of pools, one axis after the other. Each element looks up the windows that hold it, so nothing is
// scattered.
#pragma once

#include <weft/grad/ops.hpp>
#include <weft/ops/pools.hpp>

namespace weft {

template <detail::IsPool Tag>
struct Grad<Tag> : detail::ExactGrad {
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
      return where(wins, typed_like(seed, full<float>(detail::trace(*x.unit, tap * Axis::Steps::gap))), otherwise);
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
      return chosen(seed, x, each...);
    }
  }

  template <class Attributes>
  static constexpr auto apply(auto, Attributes attrs, auto seed, auto, auto x) {
    return [&]<index_t... At>(detail::Indices<At...>) {
      return pooled(attrs, widen(seed), typed_like(widen(seed), x), detail::PoolAxis<Tag, Attributes, At>{}...);
    }(detail::indices_below<Tag::pooled_axes>);
  }
};

}  // namespace weft
