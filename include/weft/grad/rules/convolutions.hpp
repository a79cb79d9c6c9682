// Gradients of the convolution to which all others are lowered.
#pragma once

#include <weft/grad/correlate.hpp>
#include <weft/ops/conv_transpose.hpp>
#include <weft/passes/listing.hpp>

namespace weft {
namespace detail {

/// One call to `Convolve`, in the element type of its seed. `At` are its spatial axes.
template <class Attributes, class Seed, class Data, class Weight, class Sizes, index_t... At>
struct ConvolutionGrad {
  Seed seed;
  Data x;
  Weight weight;
  Sizes sizes;

  static constexpr index_t spatial = sizeof...(At);
  using Parts = decltype(Attributes{}.get(groups<1>));
  static constexpr Constant<Parts::value> parts{};
  template <index_t Axis>
  using Steps = WindowSteps<Attributes, spatial, Axis>;

  template <index_t Axis>
  constexpr auto before() const {
    return std::get<Axis>(sizes);
  }
  template <index_t Axis>
  constexpr auto taps() const {
    return weight.dim(Constant<Axis + 2>{});
  }
  template <index_t Axis>
  constexpr auto extent() const {
    return x.dim(Constant<Axis + 1>{});
  }
  template <index_t Axis>
  constexpr auto reach() const {
    return (taps<Axis>() - Constant<1>{}) * Constant<Steps<Axis>::gap>{};
  }
  constexpr auto filters() const { return weight.dim(Constant<0>{}) / parts; }
  constexpr auto channels() const { return weight.dim(Constant<1>{}); }

  /// Whether the windows of the transposed convolution can read the seed as it is, along an axis.
  template <index_t Axis>
  static constexpr bool is_plain() {
    using Margin = decltype(std::declval<ConvolutionGrad>().template reach<Axis>() - std::get<Axis>(Sizes{}));
    return Margin::dim.is_constant() && Margin::dim.constant >= 0;
  }
  template <index_t Axis>
  constexpr auto margin() const {
    if constexpr (is_plain<Axis>()) {
      return reach<Axis>() - before<Axis>();
    } else {
      return Constant<0>{};
    }
  }
  /// The seed with zeros around it.
  template <index_t Axis = 0>
  constexpr auto bordered(auto value) const {
    if constexpr (Axis == spatial) {
      return value;
    } else if constexpr (is_plain<Axis>()) {
      return bordered<Axis + 1>(value);
    } else {
      const auto offset =
          with_trailing_axes<spatial - Axis>(arange(extent<Axis>() + reach<Axis>()) + (before<Axis>() - reach<Axis>()));
      const auto exists = offset >= 0 && offset < seed.dim(Constant<Axis + 1>{});
      return bordered<Axis + 1>(where(exists, call<op::Gather>(value, offset, axis<Axis + 1>), 0));
    }
  }

  /// `Tag` on an image of the seed's type, with these weights and windows, and a result of these extents.
  template <class Tag>
  constexpr auto with_windows(auto image, auto... extents) const {
    return call<Tag>(image, weight, before<At>()..., extents..., strides<Steps<At>::stride...>,
                     dilation<Steps<At>::gap...>, Parts{});
  }
  /// The call itself.
  constexpr auto forward() const { return with_windows<op::Convolve>(x, seed.dim(Constant<At + 1>{})...); }

  constexpr auto of_data() const {
    if constexpr (((Steps<At>::stride == 1) && ...)) {
      return reversed();
    } else {
      return with_windows<op::Spread>(seed, extent<At>()...);
    }
  }

  /// The convolution of the seed with the weights back to front, for strides of 1.
  constexpr auto reversed() const {
    const auto grouped = reshape(weight, parts, filters(), channels(), taps<At>()...);
    const auto turned = flip(transpose(grouped, axes<0, 2, 1, (At + 3)...>), axes<(At + 3)...>);
    return call<op::Convolve>(bordered(seed), reshape(turned, parts * channels(), filters(), taps<At>()...),
                              margin<At>()..., extent<At>()..., dilation<Steps<At>::gap...>, Parts{});
  }

  /// `value` from the start of the first window to the end of the last.
  template <index_t Axis = 0>
  constexpr auto padded(auto value) const {
    if constexpr (Axis == spatial) {
      return value;
    } else {
      const auto end = (seed.dim(Constant<Axis + 1>{}) - Constant<1>{}) * Constant<Steps<Axis>::stride>{} +
                       reach<Axis>() + Constant<1>{};
      using Spare = decltype(extent<Axis>() - end);
      if constexpr (decltype(before<Axis>())::dim == Dim(0) && Spare::dim.is_constant() && Spare::dim.constant >= 0) {
        return padded<Axis + 1>(value);
      } else {
        const auto position = with_trailing_axes<spatial - Axis>(arange(end) - before<Axis>());
        return padded<Axis + 1>(
            where(position >= 0 && position < extent<Axis>(), call<op::Gather>(value, position, axis<Axis + 1>), 0));
      }
    }
  }

  constexpr auto of_weight() const {
    // Many weights give the threads enough to share.
    constexpr index_t count = static_count(Weight::static_type);
    constexpr index_t shares = count <= 0 ? 4 : larger<index_t>(1, smaller<index_t>(32, (1 << 18) / count));
    const auto sums = call<op::Correlate>(seed, padded(x), taps<At>()..., strides<Steps<At>::stride...>,
                                          dilation<Steps<At>::gap...>, Parts{}, Attribute<attr::Parts, shares>{});
    return call_with_shape<op::Reshape>(transpose(sum(sums, axis<0>)), weight);
  }
};

template <class Attributes, class Seed, class... Sizes>
constexpr auto convolution_grad(Attributes, Seed seed, auto x, auto weight, Sizes... sizes) {
  using Data = decltype(typed_like(seed, x));
  using Weight = decltype(typed_like(seed, weight));
  return [&]<index_t... At>(Indices<At...>) {
    return ConvolutionGrad<Attributes, Seed, Data, Weight, std::tuple<Sizes...>, At...>{
        seed, typed_like(seed, x), typed_like(seed, weight), {sizes...}};
  }(indices_below<Seed::rank - 2>);
}

}  // namespace detail

template <>
struct Grad<op::Convolve> : detail::ExactGrad {
  static constexpr auto apply(Constant<0>, auto attrs, auto seed, auto, auto... operands) {
    return detail::convolution_grad(attrs, seed, operands...).of_data();
  }
  static constexpr auto apply(Constant<1>, auto attrs, auto seed, auto, auto... operands) {
    return detail::convolution_grad(attrs, seed, operands...).of_weight();
  }
};

/// In terms of the `Convolve` whose data is the seed, and whose seed is `x`.
template <>
struct Grad<op::Spread> : detail::ExactGrad {
  static constexpr auto apply(Constant<0>, auto attrs, auto seed, auto, auto x, auto... rest) {
    return detail::convolution_grad(attrs, typed_like(seed, x), seed, rest...).forward();
  }
  static constexpr auto apply(Constant<1>, auto attrs, auto seed, auto, auto x, auto... rest) {
    return detail::convolution_grad(attrs, typed_like(seed, x), seed, rest...).of_weight();
  }
};

/// What lies around the data is taken out of it, and its share added to every weight's gradient.
template <>
struct Grad<op::ConvolveFilled> : detail::ExactGrad {
  template <class Weight>
  static constexpr auto of(auto attrs, auto seed, auto x, Weight weight, auto next, auto... sizes) {
    if constexpr (TensorLike<decltype(next)>) {
      const auto offsets = with_trailing_axes<Weight::rank - 1>(cast<float>(next));
      return detail::convolution_grad(attrs, seed, x, detail::renamed_like(weight, cast<float>(weight) - offsets),
                                      sizes...);
    } else {
      return detail::convolution_grad(attrs, seed, x, weight, next, sizes...);
    }
  }
  static constexpr auto apply(Constant<0>, auto attrs, auto seed, auto, auto x, auto weight, auto, auto... rest) {
    return of(attrs, seed, x, weight, rest...).of_data();
  }
  template <class Weight>
  static constexpr auto apply(Constant<1>, auto attrs, auto seed, auto, auto x, Weight weight, auto fill,
                              auto... rest) {
    const auto totals = with_trailing_axes<Weight::rank - 1>(sum(detail::as_rows(seed), axis<0>));
    return of(attrs, seed, cast<float>(x) - cast<float>(fill), weight, rest...).of_weight() +
           totals * cast<float>(fill);
  }
};

}  // namespace weft
