// Gradients of lookups and selections.
#pragma once

#include <weft/grad/ops.hpp>
#include <weft/ops/selections.hpp>

namespace weft {
namespace detail {

constexpr auto clamped_to(auto positions, auto extent) {
  return clip(as_type<index_t>(positions), 0, extent - Constant<1>{});
}

/// The gradient of `pick(x)`, which only moves elements: it is applied to their positions, to find where each came
/// from.
constexpr auto scattered_back(auto seed, auto x, auto pick) {
  const auto zeros = flatten(zeros_for(seed, x));
  const auto origins = pick(call_with_shape<op::Reshape>(arange(zeros.dim(Constant<0>{})), x));
  return call_with_shape<op::Reshape>(call<op::Scatter>(widen(zeros), flatten(origins), flatten(widen(seed))), x);
}

}  // namespace detail

template <>
struct Grad<op::GatherRows> : detail::ExactGrad {
  template <class Attributes, class Data>
  static constexpr auto apply(Constant<0>, Attributes attrs, auto seed, auto, Data x, auto positions) {
    const auto extent = x.dim(Constant<axis_in<Attributes, Data::rank, 0>>{});
    return call<op::Scatter>(detail::zeros_for(widen(seed), x), detail::clamped_to(positions, extent), widen(seed),
                             attrs);
  }
};

template <>
struct Grad<op::Gather> {
  /// Whether the positions have extent 1 on every axis but `along`, which they have.
  static constexpr bool is_line(const detail::StaticType& positions, int along) {
    bool line = along >= 0;
    for (int at = 0; at < positions.rank; ++at) line = line && (at == along || positions.dims[at] == Dim(1));
    return line;
  }

  template <class Attributes, class Seed, class Data, class Positions>
  static constexpr auto apply(Constant<0>, Attributes attrs, Seed seed, auto y, Data x, Positions positions) {
    constexpr index_t along = axis_in<Attributes, Data::rank, -1>;
    if constexpr (Seed::dims[along] == Dim(1)) {
      const auto extent = x.dim(Constant<along>{});
      return where(with_trailing_axes<Data::rank - 1 - along>(arange(extent)) == detail::clamped_to(positions, extent),
                   seed, 0);
    } else if constexpr (is_line(Positions::static_type, along + Positions::rank - Data::rank)) {
      return Grad<op::GatherRows>::apply(Constant<0>{}, Attrs<Attribute<attr::Axis, along>>{}, seed, y, x,
                                         flatten(positions));
    } else {
      return detail::scattered_back(seed, x, [&](auto origins) { return call<op::Gather>(origins, positions, attrs); });
    }
  }
};

template <>
struct Grad<op::Scatter> : detail::ExactGrad {
  static constexpr auto apply(Constant<0>, auto, auto seed, auto...) { return seed; }
  static constexpr auto apply(Constant<2>, auto attrs, auto seed, auto, auto, auto positions, auto) {
    return call<op::GatherRows>(seed, positions, attrs);
  }
};

template <>
struct Grad<op::Compact> : detail::ExactGrad {
  static constexpr auto apply(Constant<0>, auto attrs, auto seed, auto, auto x, auto mask, auto count) {
    return detail::scattered_back(seed, x,
                                  [&](auto origins) { return call<op::Compact>(origins, mask, count, attrs); });
  }
};

}  // namespace weft
