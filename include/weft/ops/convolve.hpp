// The one convolution to which all others are lowered.
#pragma once

#include <weft/ir/convolution.hpp>
#include <weft/ops/contractions.hpp>
#include <weft/ops/windows.hpp>

namespace weft {
namespace op {

/// `call<Convolve>(x, w, before..., out..., strides<...>, dilation<...>, groups<G>, out_type<Sum>)`:
/// (N, S..., C) x (K, C / G, F...) -> (N, out..., K), over one to three spatial axes. The first window starts `before`
/// elements ahead of each axis, and anything outside `x` reads as 0. `Sum` is `float`, `double`, `int32_t` or
/// `int64_t`, and the operands have that type too, except that 8-bit integers may be summed in `int32_t`.
struct Convolve : Op<"convolve", attr::Strides, attr::Dilation, attr::Groups, attr::OutType> {
  static constexpr int first_size = 2;
  static constexpr detail::Role role = detail::Role::convolution;
};

/// `call<ConvolveFilled>(x, w, fill, before..., out..., ...)` is the same for 8-bit operands, but anything outside `x`
/// reads as `fill`, a scalar of its type. `int32_t` offsets may follow it, one or one for each filter, which are
/// subtracted from the weights. They cost nothing while they are 0.
struct ConvolveFilled : Op<"convolve_filled", attr::Strides, attr::Dilation, attr::Groups, attr::OutType> {
  static constexpr int first_size = 3;
  static constexpr detail::Role role = detail::Role::convolution;
};

}  // namespace op

namespace detail {
/// (N, out..., channels), where `sizes` are `before..., out...`.
constexpr TensorType convolved_type(const TensorType& x, Size channels, std::same_as<Size> auto... sizes) {
  constexpr int spatial = sizeof...(sizes) / 2;
  const Size given[] = {sizes..., 0};
  TensorType result = x.leading(1);
  for (int at = 0; at < spatial; ++at) result.append(given[spatial + at]);
  return result.append(channels);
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
        x, (sum == DType::int32 && detail::multiplies_bytes(x.dtype, weight.dtype, sum)) ||
               (x.dtype == sum && weight.dtype == sum && sum == detail::accumulator_dtype(sum, sum)));
    const index_t parts = attrs.get(groups<1>).value;
    require<"the channels do not fit the groups">(x.dim(-1) == weight.dim(1) * parts && weight.dim(0) % parts == 0);
    return detail::convolved_type(x, weight.dim(0), sizes...).with_dtype(sum);
  }
};

template <>
struct Primitive<op::Convolve> {
  template <class Attributes>
  static constexpr int emit(detail::Graph& graph, const TensorType& result, Attributes attrs, const TensorType& x,
                            const TensorType& weight, std::same_as<Size> auto... sizes) {
    return emit_filled(graph, result, attrs, x, weight, -1, -1, sizes...);
  }

  template <class Attributes>
  static constexpr int emit_filled(detail::Graph& graph, const TensorType& result, Attributes attrs,
                                   const TensorType& x, const TensorType& weight, int fill, int offsets,
                                   std::same_as<Size> auto... sizes) {
    constexpr int spatial = sizeof...(sizes) / 2;
    constexpr detail::WindowAxis absent{1, 1, 1, 1, 0};
    const index_t parts = attrs.get(groups<1>).value;
    detail::ConvolutionShape shape{
        1, 0, 0, x.extents[0], parts, weight.extents[1], (weight.dim(0) / parts).ref, {absent, absent, absent}};
    const Size before[] = {sizes...};
    for (int at = 0; at < spatial; ++at) {
      shape.axes[3 - spatial + at] = {x.extents[at + 1], weight.extents[at + 2], along_axis(attrs.get(strides<1>), at),
                                      along_axis(attrs.get(dilation<1>), at), before[at].ref};
    }
    return detail::add_convolution(graph, result, x.node, weight.node, shape, false, fill, offsets);
  }
};

template <>
struct Rel<op::ConvolveFilled> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType weight, TensorType fill,
                                    std::same_as<Size> auto... sizes) {
    require_dtype<"needs 8-bit integers">(x, detail::is_byte(x.dtype));
    require_same_dtype(x, fill);
    require<"the fill must be a scalar">(fill, fill.rank == 0);
    return Rel<op::Convolve>::infer(attrs, x, weight, sizes...);
  }
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType weight, TensorType fill, TensorType offsets,
                                    std::same_as<Size> auto... sizes) {
    require_dtype<"the offsets must be int32_t">(x, offsets.dtype == DType::int32);
    require<"the offsets must be a scalar or a vector">(x, offsets.rank <= 1);
    if (offsets.rank == 1 && !offsets.dim(0).is(1)) require<"one offset per filter">(offsets.dim(0) == weight.dim(0));
    return infer(attrs, x, weight, fill, sizes...);
  }
};

template <>
struct Primitive<op::ConvolveFilled> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto attrs, const TensorType& x,
                            const TensorType& weight, const TensorType& fill, std::same_as<Size> auto... sizes) {
    return Primitive<op::Convolve>::emit_filled(graph, result, attrs, x, weight,
                                                is_zero(graph, fill) ? -1 : stored(graph, fill), -1, sizes...);
  }
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto attrs, const TensorType& x,
                            const TensorType& weight, const TensorType& fill, const TensorType& offsets,
                            std::same_as<Size> auto... sizes) {
    if (is_zero(graph, offsets)) return emit(graph, result, attrs, x, weight, fill, sizes...);
    const int given = graph.reshape(stored(graph, offsets), offsets.size().is(1) ? offsets.leading(0) : offsets);
    return Primitive<op::Convolve>::emit_filled(graph, result, attrs, x, weight, stored(graph, fill), given, sizes...);
  }

  static constexpr bool is_zero(const detail::Graph& graph, const TensorType& value) {
    return graph.nodes[value.node].kind == detail::Kind::literal && graph.nodes[value.node].bits == 0;
  }
  /// The kernel reads its scalars from memory. A copy of a literal gives the stage that puts it there this op's name.
  static constexpr int stored(detail::Graph& graph, const TensorType& value) {
    if (graph.nodes[value.node].kind != detail::Kind::literal) return value.node;
    return graph.map(Opcode::cast, value, value.node);
  }
};

}  // namespace weft
