// The one convolution to which all others are lowered.
#pragma once

#include <weft/ops/contractions.hpp>
#include <weft/ops/lookups.hpp>
#include <weft/ops/windows.hpp>

namespace weft {
namespace op {

/// `call<Convolve>(x, w, before..., out..., strides<...>, dilation<...>, groups<G>, out_type<Sum>)`:
/// (N, S..., C) x (K, C / G, F...) -> (N, out..., K), over one to three spatial axes. The first window starts `before`
/// elements ahead of each axis, and anything outside `x` reads as 0. `Sum` is `float`, `double`, `int32_t` or
/// `int64_t`, and the operands have that type too, except that 8-bit integers may be summed in `int32_t`.
struct Convolve : Op<"convolve", attr::Strides, attr::Dilation, attr::Groups, attr::OutType> {
  static constexpr int first_size = 2;
};

}  // namespace op

namespace detail {
constexpr bool is_byte_product(DType a, DType b, DType sum) {
  return sum == DType::int32 && is_integer(a) && is_integer(b) && size_of(a) == 1 && size_of(b) == 1;
}
}  // namespace detail

template <>
struct Rel<op::Convolve> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType weight, std::same_as<Size> auto... sizes) {
    constexpr int spatial = sizeof...(sizes) / 2;
    require<"takes a pad and an extent for each of one to three spatial axes">(
        x, spatial >= 1 && spatial <= 3 && sizeof...(sizes) % 2 == 0 && weight.rank == x.rank);
    detail::require_window_attributes(attrs, x, spatial);
    const DType sum = out_dtype(attrs, x.dtype);
    require_dtype<"needs float, double, int32_t or int64_t, or 8-bit integers with out_type<int32_t>">(
        x, detail::is_byte_product(x.dtype, weight.dtype, sum) ||
               (x.dtype == sum && weight.dtype == sum && sum == detail::accumulator_dtype(sum, sum)));
    const index_t parts = attrs.get(groups<1>).value;
    require<"the channels do not fit the groups">(x.dim(-1) == weight.dim(1) * parts && weight.dim(0) % parts == 0);
    const Size given[] = {sizes..., 0};
    TensorType result = x.leading(1);
    for (int at = 0; at < spatial; ++at) result.append(given[spatial + at]);
    return result.append(weight.dim(0)).with_dtype(sum);
  }
};

template <>
struct Lower<op::Convolve> {
  /// Replaces each spatial axis from `At` on by two: the window, and the tap.
  template <int Spatial, index_t At = 0>
  static constexpr auto patches(auto attrs, auto x, auto weight, auto sizes) {
    if constexpr (At == Spatial) {
      return x;
    } else {
      using Steps = detail::WindowSteps<decltype(attrs), Spatial, At>;
      constexpr index_t along = 1 + 2 * At;
      const auto starts = arange(std::get<Spatial + At>(sizes)) * Steps::stride - std::get<At>(sizes);
      const auto position = with_trailing_axes<1>(starts) + arange(weight.dim(Constant<At + 2>{})) * Steps::gap;
      const auto inside = with_trailing_axes<Spatial - At>(position >= 0 && position < x.dim(Constant<along>{}));
      return patches<Spatial, At + 1>(attrs, where(inside, call<op::GatherRows>(x, position, axis<along>), 0), weight,
                                      sizes);
    }
  }

  static constexpr auto apply(auto attrs, auto x, auto weight, auto... given) {
    constexpr int spatial = x.rank - 2;
    using Sum = element_for<out_dtype(decltype(attrs){}, x.static_type.dtype)>;
    const std::tuple sizes{given...};
    return [&]<index_t... At>(detail::Indices<At...>) {
      constexpr Constant<decltype(attrs.get(groups<1>))::value> parts;
      const auto outputs = weight.dim(0_c);
      const auto pixels = (x.dim(0_c) * ... * std::get<spatial + At>(sizes));
      const auto depth = (weight.dim(1_c) * ... * weight.dim(Constant<At + 2>{}));
      const auto rows = transpose(patches<spatial>(attrs, as_type<Sum>(x), weight, sizes),
                                  axes<0, (1 + 2 * At)..., -1, (2 + 2 * At)...>);
      const auto left = transpose(reshape(rows, pixels, parts, depth), axes<1, 0, 2>);
      const auto right = transpose(reshape(as_type<Sum>(weight), parts, outputs / parts, depth), axes<0, 2, 1>);
      return reshape(transpose(call<op::Contract>(left, right), axes<1, 0, 2>), x.dim(0_c),
                     std::get<spatial + At>(sizes)..., outputs);
    }(detail::indices_below<spatial>);
  }
};

}  // namespace weft
