// Packs the constant weights of products and convolutions, and moves constant scales into those of convolutions.
#pragma once

#include <weft/ir/convolution.hpp>
#include <weft/passes/folding/constants.hpp>

namespace weft::detail::folding {

/// How a back end packs a matrix of k rows and n columns: into at least n rows of at least k elements, which a
/// contraction takes transposed. The kernel's sizes are the element type, and whether its operand is the matrix
/// transposed. `void` leaves weights as they are.
template <class T>
concept PacksWeights = std::is_void_v<T> || requires(DType dtype, Size n, Size k) {
  { T::kernel(dtype) } -> std::same_as<const OpaqueKernel&>;
  { T::packed_type(dtype, n, k) } -> std::same_as<TensorType>;
};

/// Adds the rewritten nodes to the graph; those that they replace are left without users.
template <PacksWeights Packing, std::same_as<Graph> Primitives>
class WeightRewrite {
 public:
  constexpr WeightRewrite(Primitives& graph, Constants<Primitives>& constants)
      : graph_(graph), constants_(constants), marks_(graph.nodes.size, {0, 0, -1, {-1, -1, -1, -1, -1}}) {}

  constexpr void run(List<TensorType>& results) {
    for (const TensorType& result : results) ++marks_[result.node].users;
    for (int id = marks_.size - 1; id >= 0; --id) {
      if (marks_[id].users == 0) continue;
      for (int i = 0; i < graph_.nodes[id].operand_count; ++i) ++marks_[operand(id, i)].users;
      if (const int weights = weights_of(id); weights >= 0) ++marks_[weights].products;
    }
    for (int id = 0; id < marks_.size; ++id) {
      if (marks_[id].users == 0) continue;
      if (constants_[id].constant) {
        marks_[id].now = id;
      } else if (!pack_product(id) && !start_layer(id) && !extend_layer(id)) {
        marks_[id].now = with_new_operands(id);
      }
    }
    for (TensorType& result : results) result.node = now(result.node);
  }

 private:
  /// `reshape(product(left, weights)) + bias`, as new nodes but for `product`, which is the old one.
  struct Layer {
    int product, left, weights;
    int bias, biased;  // -1, or the bias and the old node in whose shape it is added
  };
  struct Mark {
    int users, products;
    int now;      // the node that replaces it, once there is one
    Layer layer;  // that it equals, unless `product` is -1
  };

  constexpr int operand(int id, int which) const { return graph_.operand(graph_.nodes[id], which); }
  /// The extent of an axis counted from the last, which is 1.
  constexpr Ref extent(int id, int back) const {
    const Node& node = graph_.nodes[id];
    return back > node.rank ? 1 : graph_.sizes.resolve(node.extents[node.rank - back]);
  }

  constexpr bool multiplies_by_weights(int id) {
    if (graph_.nodes[id].kind != Kind::contract || is_convolution(graph_.nodes[id])) return false;
    const Constancy weights = constants_[operand(id, 1)];
    return graph_.nodes[operand(id, 1)].rank == 2 && weights.constant && weights.compact && !weights.table;
  }

  /// The constant weights of a convolution, or -1.
  constexpr int weights_of(int id) {
    if (!is_convolution(graph_.nodes[id])) return -1;
    const int weights = operand(operand(id, 1), 0);
    return constants_[weights].constant && constants_[weights].compact && !constants_[id].constant ? weights : -1;
  }

  /// Weights that serve several products take no scales, so that they are kept once.
  constexpr bool takes_scales(int product) {
    const DType dtype = graph_.nodes[product].dtype;
    const int weights = weights_of(product);
    return is_floating(dtype) && graph_.nodes[weights].dtype == dtype && marks_[weights].products == 1;
  }

  /// For a map of two operands, the position of a constant one that varies at most along the last axis, if the other
  /// has the map's shape; else -1.
  constexpr int per_channel_side(int id) {
    if (graph_.nodes[id].kind != Kind::map || graph_.nodes[id].operand_count != 2) return -1;
    const int side = constants_[operand(id, 1)].constant ? 1 : 0, given = operand(id, side);
    const bool fits = constants_[given].constant &&
                      graph_.long_axes(graph_.nodes[given]) == (extent(given, 1) == 1 ? 0 : 1) &&
                      graph_.has_shape(operand(id, 1 - side), graph_.type_of(id));
    return fits ? side : -1;
  }
  constexpr bool is_scaling(int id, int side) const {
    return side >= 0 && (graph_.is_map(id, Opcode::multiply) || (graph_.is_map(id, Opcode::divide) && side == 1));
  }
  /// Such a constant as a scalar, or as a vector with `trailing` more axes of extent 1.
  constexpr int channels(int id, int trailing = 0) {
    TensorType type = graph_.type_of(id).leading(0);
    if (extent(id, 1) == 1) return graph_.reshape(id, type);
    type.append(Size(&graph_.sizes, extent(id, 1)));
    while (type.rank <= trailing) type.append(1);
    return graph_.reshape(id, type);
  }

  /// Keeps 8-bit weights as they are in `dense(x, cast<float>(bytes) * scales)`, or in the like `matmul`, where there
  /// is one scale or one for each output, or none. The kernel converts them, and the scales move to its result.
  constexpr bool keep_bytes(int id) {
    if (graph_.nodes[operand(id, 0)].dtype != DType::float32) return false;
    const int right = operand(id, 1);
    const bool transposed = is_transposition(right);
    int weights = transposed ? operand(right, 0) : right, scales = -1;
    if (graph_.is_map(weights, Opcode::multiply)) {
      const int side = extent(operand(weights, 1), transposed ? 1 : 2) == 1 ? 1 : 0;
      scales = operand(weights, side);
      if (extent(scales, transposed ? 1 : 2) != 1 ||
          !graph_.has_shape(operand(weights, 1 - side), graph_.type_of(weights)))
        return false;
      weights = operand(weights, 1 - side);
    }
    if (!graph_.is_map(weights, Opcode::cast) || !is_byte(graph_.nodes[operand(weights, 0)].dtype) ||
        !constants_[operand(weights, 0)].compact)
      return false;
    graph_.current_op = graph_.nodes[id].op;
    const TensorType type = graph_.type_of(id);
    const int left = now(operand(id, 0));
    marks_[id].now = add_packed_product(
        type, left, transposed ? transposed_as(graph_.type_of(right), operand(weights, 0)) : operand(weights, 0), true);
    if (scales < 0) return true;
    const TensorType row = type.leading(0).append(Size(&graph_.sizes, extent(scales, transposed ? 2 : 1)));
    marks_[id].now = graph_.map(Opcode::multiply, type, marks_[id].now, graph_.reshape(scales, row));
    return true;
  }

  /// Factors stay outside the weights, where they could overflow or vanish although the result does not.
  constexpr bool pack_product(int id) {
    if (!multiplies_by_weights(id)) return false;
    if (keep_bytes(id)) return true;
    const int left = now(operand(id, 0)), weights = operand(id, 1);
    graph_.current_op = graph_.nodes[id].op;
    // One column is best as it is.
    marks_[id].now = add_packed_product(graph_.type_of(id), left, weights, extent(weights, 1) != 1);
    return true;
  }

  constexpr bool start_layer(int id) {
    if (weights_of(id) < 0) return false;
    marks_[id].layer = {id, now(operand(id, 0)), weights_of(id), -1, -1};
    return true;
  }

  /// Makes a node part of the Layer that only it reads, if it can be.
  constexpr bool extend_layer(int id) {
    const bool reshapes = graph_.nodes[id].kind == Kind::reshape;
    const int side = reshapes ? 1 : per_channel_side(id);
    if (side < 0) return false;
    const int source = operand(id, 1 - side);
    Layer layer = marks_[source].layer;
    if (layer.product < 0 || marks_[source].users > 1 || extent(id, 1) != extent(source, 1) ||
        !takes_scales(layer.product))
      return false;
    graph_.current_op = graph_.nodes[id].op;
    if (graph_.is_map(id, Opcode::add) || graph_.is_map(id, Opcode::subtract)) {
      add_bias(layer, id, side);
    } else if (is_scaling(id, side)) {
      const auto code = static_cast<Opcode>(graph_.nodes[id].code);
      const int scale = channels(operand(id, side));
      // A convolution's weights have the output channels first.
      const int aligned = channels(operand(id, side), graph_.nodes[layer.weights].rank - 1);
      layer.weights = graph_.map(code, graph_.type_of(layer.weights), layer.weights, aligned);
      if (layer.bias >= 0) layer.bias = combine(layer, code, layer.bias, scale);
    } else if (!reshapes) {
      return false;
    }
    marks_[id].layer = layer;
    return true;
  }

  constexpr void add_bias(Layer& layer, int id, int side) {
    const auto code = static_cast<Opcode>(graph_.nodes[id].code);
    const int bias = channels(operand(id, side));
    const bool subtracts = code == Opcode::subtract;
    if (subtracts && side == 0) layer.weights = negated(layer.weights);
    if (layer.bias < 0) {
      layer.bias = subtracts && side == 1 ? negated(bias) : bias;
      layer.biased = id;
    } else {
      layer.bias = side == 1 ? combine(layer, code, layer.bias, bias) : combine(layer, code, bias, layer.bias);
    }
  }
  constexpr int negated(int id) { return graph_.map(Opcode::negate, graph_.type_of(id), id); }
  /// `a code b` for two constants that broadcast to a layer's channels.
  constexpr int combine(const Layer& layer, Opcode code, int a, int b) {
    TensorType type = graph_.type_of(extent(a, 1) == 1 ? b : a);
    if (extent(b, 1) != 1 && extent(b, 1) != extent(type.node, 1)) type.extents[0] = extent(layer.product, 1);
    return graph_.map(code, type, a, b);
  }

  constexpr int now(int id) {
    if (marks_[id].now >= 0) return marks_[id].now;
    const Layer layer = marks_[id].layer;
    graph_.current_op = graph_.nodes[layer.product].op;
    int value = add_product(layer);
    if (layer.bias >= 0) {
      const TensorType type = graph_.type_of(layer.biased);
      graph_.current_op = graph_.nodes[layer.biased].op;
      value = graph_.map(Opcode::add, type, graph_.reshape(value, type), layer.bias);
    }
    return marks_[id].now = graph_.reshape(value, graph_.type_of(id));
  }

  constexpr int add_product(const Layer& layer) {
    const int count = graph_.nodes[layer.product].operand_count;
    const int fill = count > 2 ? now(operand(layer.product, 2)) : -1;
    const int offsets = count > 3 ? now(operand(layer.product, 3)) : -1;
    return add_convolution(graph_, graph_.type_of(layer.product), layer.left, layer.weights,
                           convolution_shape(graph_, graph_.nodes[layer.product]), true, fill, offsets);
  }

  constexpr int add_packed_product(const TensorType& type, int left, int right, bool packs) {
    packs = packs && !std::is_void_v<Packing>;
    if constexpr (!std::is_void_v<Packing>) right = packs ? packed(right) : right;
    return graph_.with_operand(left).with_operand(right).add(Kind::contract, type, 0, packs ? packed_right : 0);
  }

  constexpr int packed(int weights) {
    const TensorType type = graph_.type_of(weights);
    const bool transposed = is_transposition(weights);
    const Size columns(&graph_.sizes, graph_.sizes.forget(type.extents[1]));
    const Size terms =
        size_of(type.dtype) < 4 ? Size(&graph_.sizes, graph_.sizes.forget(type.extents[0])) : type.dim(0);
    const TensorType room = Packing::packed_type(type.dtype, columns, terms);
    const int panels = graph_.with_operand(transposed ? operand(weights, 0) : weights)
                           .with_parameter(static_cast<Ref>(type.dtype))
                           .with_parameter(transposed ? 1 : 0)
                           .add(Kind::opaque, room, 0, 0, &Packing::kernel(type.dtype));
    return transposed_as(type, panels);
  }
  constexpr int transposed_as(const TensorType& shape, int id) {
    for (const Ref parameter : transposition) graph_.with_parameter(parameter);
    return graph_.with_operand(id).add(Kind::view, shape.with_dtype(graph_.nodes[id].dtype));
  }
  static constexpr Ref transposition[6] = {1, 0, 1, 0, 0, 1};
  constexpr bool is_transposition(int id) const {
    const Node& node = graph_.nodes[id];
    bool same = node.kind == Kind::view && node.parameter_count == 6;
    for (int i = 0; same && i < 6; ++i) same = graph_.parameter(node, i) == transposition[i];
    return same && extent(id, 1) == extent(operand(id, 0), 2) && extent(id, 2) == extent(operand(id, 0), 1);
  }

  constexpr int with_new_operands(int id) {
    const int count = graph_.nodes[id].operand_count;
    bool changed = false;
    for (int i = 0; i < count; ++i) changed = now(operand(id, i)) != operand(id, i) || changed;
    if (!changed) return id;
    for (int i = 0; i < count; ++i) graph_.with_operand(marks_[operand(id, i)].now);
    return graph_.add_like(id);
  }

  Primitives& graph_;
  Constants<Primitives>& constants_;
  List<Mark> marks_;  // for each old node
};

}  // namespace weft::detail::folding
