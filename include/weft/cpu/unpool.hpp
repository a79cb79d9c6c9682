// The gradient of a max pool: each window's seed goes to its first largest element.
#pragma once

#include <cstring>

#include <weft/cpu/simd/simd.hpp>
#include <weft/cpu/threads.hpp>
#include <weft/grad/rules/pools.hpp>
#include <weft/ir/convolution.hpp>

namespace weft {
namespace detail::inline WEFT_ISA {

/// The taps of one window along an axis that lie inside the data: the first's position, and their number.
struct TapsInside {
  index_t first, count;

  WEFT_INLINE TapsInside(const WindowAxis& axis, index_t window)
      : first(window * axis.stride - axis.before), count(axis.filter) {
    for (; count > 0 && first < 0; --count) first += axis.dilation;
    while (count > 0 && first + (count - 1) * axis.dilation >= axis.input) --count;
  }
};

/// One sample, with its channels last. `Form` has the `axes`, but for their `input` and `before`, as constants.
template <class Form, class T>
void unpool_sample(const T* seed, const T* x, T* to, const WindowAxis* given, const index_t* windows,
                   index_t channels) {
  constexpr int lanes = simd::native_lanes<T>;
  using V = simd::Pack<T, lanes>;
  using Tap = simd::MaskOf<V>;
  WindowAxis axes[] = {Form::axes[0], Form::axes[1], Form::axes[2]};
  for (int at = 0; at < 3; ++at) axes[at].input = given[at].input, axes[at].before = given[at].before;
  const index_t row = axes[2].input * channels, plane = axes[1].input * row;
  std::memset(to, 0, static_cast<std::size_t>(axes[0].input * plane) * sizeof(T));

  const auto share = [&](index_t origin, index_t depth, index_t height, index_t width, index_t channel,
                         int live) __attribute__((always_inline)) {
    const auto for_each_tap = [&](const auto& visit) __attribute__((always_inline)) {
      Tap tap{};
      for (index_t i = 0; i < depth; ++i) {
        for (index_t j = 0; j < height; ++j) {
          for (index_t k = 0; k < width; ++k, tap += 1)
            visit(origin + channel + i * axes[0].dilation * plane + j * axes[1].dilation * row +
                      k * axes[2].dilation * channels,
                  tap);
        }
      }
    };
    V best = simd::splat<lanes>(identity_of<T>(Reducer::maximum));
    Tap winner{};
    for_each_tap([&](index_t at, Tap tap) __attribute__((always_inline)) {
      const V value = simd::load<lanes>(x + at, live);
      const Tap wins = ~(value <= best) & (best == best);  // NOLINT(misc-redundant-expression)
      best = simd::select(wins, value, best);
      winner = simd::select(wins, tap, winner);
    });
    const V own = simd::load<lanes>(seed + channel, live);
    for_each_tap([&](index_t at, Tap tap) __attribute__((always_inline)) {
      const V added = simd::select(winner == tap, own, V{});
      simd::store(to + at, Form::overlaps ? simd::load<lanes>(to + at, live) + added : added, live);
    });
  };
  for (index_t line = 0; line < windows[0] * windows[1]; ++line) {
    const TapsInside deep(axes[0], line / windows[1]), down(axes[1], line % windows[1]);
    for (index_t column = 0; column < windows[2]; ++column, seed += channels) {
      const TapsInside across(axes[2], column);
      const index_t origin = deep.first * plane + down.first * row + across.first * channels;
      index_t channel = 0;
      if (deep.count == axes[0].filter && down.count == axes[1].filter && across.count == axes[2].filter) {
        for (; channel + lanes <= channels; channel += lanes)
          share(origin, Form::axes[0].filter, Form::axes[1].filter, Form::axes[2].filter, channel, lanes);
      }
      for (; channel < channels; channel += lanes)
        share(origin, deep.count, down.count, across.count, channel,
              static_cast<int>(smaller<index_t>(lanes, channels - channel)));
    }
  }
}

}  // namespace detail::inline WEFT_ISA

template <class Pool>
struct Kernel<op::Unpool<Pool>, "cpu"> {
  static constexpr int absent = 3 - Pool::pooled_axes;

  template <class Attributes>
  struct Form {
    template <int At>
    using Axis = detail::PoolAxis<Pool, Attributes, At - absent>;
    template <int At>
    static constexpr detail::WindowAxis along() {
      if constexpr (At < absent) {
        return {1, 1, 1, 1, 0};
      } else {
        return {1, Axis<At>::taps, Axis<At>::Steps::stride, Axis<At>::Steps::gap, 0};
      }
    }
    static constexpr detail::WindowAxis axes[] = {along<0>(), along<1>(), along<2>()};
    static constexpr bool overlaps = axes[0].span() > axes[0].stride || axes[1].span() > axes[1].stride
                                     || axes[2].span() > axes[2].stride;
  };

  template <class Attributes>
  static void run(Attributes, [[maybe_unused]] auto result, auto seed, auto x) {
    if (x.size() == 0) return;
    detail::WindowAxis axes[] = {Form<Attributes>::axes[0], Form<Attributes>::axes[1], Form<Attributes>::axes[2]};
    index_t windows[] = {1, 1, 1};
    [&]<index_t... At>(detail::Indices<At...>) {
      ((axes[absent + At].input = x.extent(At + 1), windows[absent + At] = seed.extent(At + 1),
        axes[absent + At].before = detail::PoolAxis<Pool, Attributes, At>::place(Extent<dyn>{x.extent(At + 1)}).before),
       ...);
    }(detail::indices_below<Pool::pooled_axes>);
    [[maybe_unused]] const index_t samples = x.extent(0), inputs = x.size() / samples, outputs = seed.size() / samples;
    WEFT_ON_HOST(detail::share_out(
        detail::threads_for(static_cast<double>(x.size()) / 2), samples, [&](int, index_t first, index_t last) {
          for (index_t n = first; n < last; ++n) {
            detail::unpool_sample<Form<Attributes>>(seed.data() + n * outputs, x.data() + n * inputs,
                                                    result.data() + n * inputs, axes, windows,
                                                    x.extent(Pool::pooled_axes + 1));
          }
        }));
  }
};

}  // namespace weft
