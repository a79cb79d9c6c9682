// Gradients of views and joins.
#pragma once

#include <weft/grad/embed.hpp>
#include <weft/grad/ops.hpp>
#include <weft/ops/joins.hpp>

namespace weft {

template <class Tag>
  requires Tag::keeps_order
struct Grad<Tag> : detail::ExactGrad {
  static constexpr auto apply(Constant<0>, auto, auto seed, auto, auto x, auto...) {
    return detail::call_with_shape<op::Reshape>(seed, x);
  }
};

template <class Tag>
  requires Tag::walks
struct Grad<Tag> : detail::ExactGrad {
  static constexpr auto apply(Constant<0>, auto attrs, auto seed, auto, auto x, auto... rest) {
    return call<op::Embed<Tag>>(seed, detail::zeros_for(seed, x), rest..., attrs);
  }
};
template <class View>
struct Grad<op::Embed<View>> : detail::ExactGrad {
  static constexpr auto apply(Constant<0>, auto attrs, auto seed, auto, auto, auto, auto... rest) {
    return call<View>(seed, rest..., attrs);
  }
};

template <>
struct Grad<op::Flip> : detail::ExactGrad {
  static constexpr auto apply(auto, auto attrs, auto seed, auto...) { return flip(seed, attrs); }
};

template <>
struct Grad<op::Transpose> : detail::ExactGrad {
  /// Where axis `at` went.
  template <index_t... Order>
  static constexpr index_t target(Attribute<attr::Axis, Order...> order, index_t at, index_t rank) {
    index_t to = 0;
    while (to < order.size && (order.values[to] + rank) % rank != at) ++to;
    return order.size == 0 ? rank - 1 - at : to;
  }
  template <class Attributes, class Seed>
  static constexpr auto apply(auto, Attributes attrs, Seed seed, auto...) {
    using Order = decltype(attrs.get(axes<>));
    return [&]<index_t... At>(detail::Indices<At...>) {
      return transpose(seed, axes<target(Order{}, At, Seed::rank)...>);
    }(detail::indices_below<Seed::rank>);
  }
};

template <>
struct Grad<op::BroadcastTo> : detail::ExactGrad {
  static constexpr auto apply(Constant<0>, auto, auto seed, auto, auto x, auto...) {
    return detail::call_with_shape<op::SumTo>(seed, x);
  }
};
template <>
struct Grad<op::Full> : Grad<op::BroadcastTo> {};
template <>
struct Grad<op::SumTo> : detail::ExactGrad {
  static constexpr auto apply(Constant<0>, auto, auto seed, auto, auto x, auto...) {
    return detail::call_with_shape<op::BroadcastTo>(seed, x);
  }
};

template <>
struct Grad<op::Concat> : detail::ExactGrad {
  template <class Which, class Attributes, class Seed>
  static constexpr auto apply(Which, Attributes attrs, Seed seed, auto, auto... pieces) {
    constexpr Constant<axis_in<Attributes, Seed::rank, 0>> along;
    const std::tuple all{pieces...};
    return [&]<index_t... Earlier>(detail::Indices<Earlier...>) {
      return narrow(seed, (Constant<0>{} + ... + std::get<Earlier>(all).dim(along)),
                    std::get<sizeof...(Earlier)>(all).dim(along), attrs);
    }(detail::indices_below<Which::dim.constant>);
  }
};

}  // namespace weft
