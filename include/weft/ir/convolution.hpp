// A convolution in the graph: a contraction over windows, and the node that packs its weights.
#pragma once

#include <weft/ir/graph.hpp>

namespace weft::detail {

/// Output `i` reads the inputs `i * stride - before + tap * dilation`, for each tap below `filter`.
struct WindowAxis {
  index_t input, filter, stride, dilation, before;

  constexpr index_t span() const { return (filter - 1) * dilation + 1; }
};

/// The parameters of both nodes: Refs in a graph, and their values in a run. For packing, the
/// `side`, the `batch`, and each `input` and `before` are 0.
struct ConvolutionShape {
  index_t side;  // of Winograd's output squares, 4; 1 for the direct method
  // Whether the packed weights serve Winograd's method too: transformed as they are used, or stored both ways.
  index_t derives_points, stores_points;
  index_t batch, groups;
  index_t channels, filters;          // that each group reads, and writes
  WindowAxis axes[3];                 // with fewer spatial axes, the first ones have an input and a filter of 1
  static constexpr int numbers = 22;  // in all

  template <std::invocable<index_t&> Visit>
  constexpr void for_each_number(Visit visit) {
    index_t* const own[] = {&side, &derives_points, &stores_points, &batch, &groups, &channels, &filters};
    for (index_t* number : own) visit(*number);
    for (WindowAxis& axis : axes) {
      index_t* const along[] = {&axis.input, &axis.filter, &axis.stride, &axis.dilation, &axis.before};
      for (index_t* number : along) visit(*number);
    }
  }
  constexpr index_t taps() const { return axes[0].filter * axes[1].filter * axes[2].filter; }
};

/// Packed weights end with this many spare elements, so that a whole vector can be read from any of the others.
inline constexpr index_t spare_weights = 16;

/// The most channels times rows spanned times columns of taps, for a convolution that runs channel by channel.
inline constexpr index_t most_plane_terms = 256;

/// The Kernel of a packing node, whose `bits` are the element type of the data. The back end supplies the code.
inline constexpr OpaqueKernel weight_packing{nullptr, false};

template <std::same_as<Graph> Primitives>
constexpr ConvolutionShape convolution_shape(const Primitives& graph, const Node& node) {
  ConvolutionShape shape{};
  int next = 0;
  shape.for_each_number([&](Ref& number) { number = graph.parameter(node, next++); });
  return shape;
}

/// Larger weights are stored for Winograd's points only if the data's extents are known to make that pay.
inline constexpr index_t most_stored_pairs = 100'000;

/// Chooses between the direct method and Winograd's. `ahead` says that the weights are packed once for many calls, and
/// then what is packed depends on no run-time extent of the data.
template <std::same_as<TensorType> Type>
constexpr void choose_method(ConvolutionShape& shape, const Type& result, bool ahead) {
  const auto size = [&](Ref ref) { return Size(result.table, result.table->resolve(ref)); };
  shape.side = 1;
  shape.derives_points = shape.stores_points = 0;
  bool possible = result.dtype == DType::float32 && result.rank == 4 && shape.groups == 1;
  for (const WindowAxis& axis : shape.axes) possible = possible && axis.stride == 1 && axis.dilation == 1;
  if (!possible) return;
  const Size channels = size(shape.channels), filters = size(shape.filters), pairs = channels * filters;
  // With few channels, transforming the data takes longer than the products that it saves.
  const Condition fits =
      size(shape.axes[1].filter) == 3 && size(shape.axes[2].filter) == 3 && channels >= 16 && filters >= 16;
  if (fits.truth.is(0)) return;
  const Size height = size(result.extents[1]), width = size(result.extents[2]);
  const Size transforms = size(256) / channels.at_least(16) + size(256) / filters.at_least(16);
  const Size taps = (height * 2 - 1).at_most(3) * (width * 2 - 1).at_most(3);  // that ever meet the data
  struct Costs {
    Size direct, derived, stored;
    constexpr Size stores() const { return (stored < derived.at_most(direct)).truth; }
  };
  // In products for each pair of channels, less what Winograd's method spends on transforming data and results. Reading
  // a weight from beyond the cache takes as long as fifteen.
  const auto costs_of = [&](Size batch) -> Costs {
    const Size squares = batch * ((height + 3) / 4) * ((width + 3) / 4), least = (pairs > 8192).truth * 12 + 3;
    return {(batch * height * width).at_least(least) * taps - squares * transforms,
            ((squares + 3) / 4 * 80 + squares * 35).at_most(squares * 36 + 400),
            squares.at_least(least) * 36 + (ahead ? Size(0) : pairs / 64 + 512)};
  };
  const Costs one = costs_of(1), costs = one.stores().is(1) ? one : costs_of(size(shape.batch));
  const bool known = !ahead || costs.stores().is_constant();
  const Size stores = known ? costs.stores() : (pairs <= most_stored_pairs).truth;
  // The direct method takes twice as long on weights that are laid out for deriving.
  const Size direct = known ? costs.direct : costs.direct * (2 - stores);
  const Size winograd = fits.truth * ((stores == 1).choose(costs.stored, costs.derived) < direct).truth;
  const Size serves = ahead && !winograd.is_constant() ? fits.truth : winograd;
  shape.side = (winograd * 3 + 1).ref;
  shape.stores_points = (serves * stores).ref;
  shape.derives_points = (serves * (1 - stores)).ref;
}

/// The number of packed weights, on any instruction set.
template <std::same_as<Sizes> Table>
constexpr Size packed_weight_count(Table& sizes, const ConvolutionShape& shape) {
  const auto size = [&](Ref ref) { return Size(&sizes, sizes.resolve(ref)); };
  const Size taps = size(shape.axes[0].filter) * size(shape.axes[1].filter) * size(shape.axes[2].filter);
  const Size each = taps + size(shape.stores_points) * 36;
  return each * size(shape.channels) * size(shape.filters) * shape.groups + spare_weights;
}

/// The same for 8-bit weights, which are padded to whole vectors of four channels, and in narrow groups take as much
/// room as if a whole vector's groups were one. A depthwise convolution's take four bytes each.
template <std::same_as<Sizes> Table>
constexpr Size packed_byte_count(Table& sizes, const ConvolutionShape& shape) {
  const auto size = [&](Ref ref) { return Size(&sizes, sizes.forget(sizes.resolve(ref))); };
  const Size taps = size(shape.axes[0].filter) * size(shape.axes[1].filter) * size(shape.axes[2].filter);
  const Size channels = size(shape.channels), filters = size(shape.filters);
  const Size group = (filters + 15) / 16 * 16 * (taps * ((channels + 3) / 4 * 4) + 4);
  if (shape.groups == 1) return group;
  const Size groups = (filters <= 8).truth * smaller<index_t>(shape.groups - 1, 15) + shape.groups;
  return (channels == 1 && filters == 1).choose((taps * shape.groups + spare_weights) * 4, group * groups);
}

/// Adds the convolution of node `data`, (N, S..., C), with node `weights`, (K, C / G, F...). Around 8-bit data there
/// may lie the scalar node `fill`, in place of zeros, and then the weights may be less `offsets`, a scalar or one for
/// each filter.
template <std::same_as<Graph> Primitives>
constexpr int add_convolution(Primitives& graph, const TensorType& result, int data, int weights,
                              ConvolutionShape shape, bool ahead, int fill = -1, int offsets = -1) {
  const auto pass = [&](Ref number) { graph.with_parameter(number); };
  if (!graph.on_device) choose_method(shape, result, ahead);
  ConvolutionShape packing = shape;
  packing.side = packing.batch = 0;
  for (WindowAxis& axis : packing.axes) axis.input = axis.before = 0;
  const DType dtype = graph.nodes[weights].dtype;
  const TensorType type = tensor_type(
      dtype, is_byte(dtype) ? packed_byte_count(graph.sizes, shape) : packed_weight_count(graph.sizes, shape));
  packing.for_each_number(pass);
  const int packed = graph.with_operand(weights).add(Kind::opaque, type, static_cast<index_t>(graph.nodes[data].dtype),
                                                     over_windows, &weight_packing);
  shape.for_each_number(pass);
  graph.with_operand(data).with_operand(packed);
  if (fill >= 0) graph.with_operand(fill);
  if (offsets >= 0) graph.with_operand(offsets);
  return graph.add(Kind::contract, result, 0, over_windows);
}

}  // namespace weft::detail
