// Packs the constant weights of products and convolutions. Factors stay outside the weights, where they could overflow
// or vanish although the result does not.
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
      : graph_(graph), constants_(constants), now_(graph.nodes.size, -1) {}

  constexpr void run(List<TensorType>& results) {
    const List<bool> live(now_.size, false);
    for (const TensorType& result : results) live[result.node] = true;
    for (int id = live.size - 1; id >= 0; --id) {
      for (int i = 0; live[id] && i < graph_.nodes[id].operand_count; ++i) live[operand(id, i)] = true;
    }
    for (int id = 0; id < live.size; ++id) {
      if (live[id]) now_[id] = rewritten(id);
    }
    for (TensorType& result : results) result.node = now_[result.node];
  }

 private:
  constexpr int operand(int id, int which) const { return graph_.operand(graph_.nodes[id], which); }
  /// The extent of an axis counted from the last, which is 1.
  constexpr Ref extent(int id, int back) const {
    const Node& node = graph_.nodes[id];
    return back > node.rank ? 1 : graph_.sizes.resolve(node.extents[node.rank - back]);
  }

  constexpr int rewritten(int id) {
    if (constants_[id].constant) return id;
    if (graph_.nodes[id].kind != Kind::contract) return with_new_operands(id);
    const bool convolves = is_convolution(graph_.nodes[id]);
    const int weights = convolves ? operand(operand(id, 1), 0) : operand(id, 1);
    const Constancy mark = constants_[weights];
    if (!mark.constant || !mark.compact || (!convolves && (mark.table || graph_.nodes[weights].rank != 2)))
      return with_new_operands(id);
    graph_.current_op = graph_.nodes[id].op;
    if (convolves) return add_packed_convolution(id, weights);
    if (const int kept = keep_bytes(id); kept >= 0) return kept;
    // One column is best as it is.
    return add_packed_product(graph_.type_of(id), now_[operand(id, 0)], weights, extent(weights, 1) != 1);
  }

  /// Keeps 8-bit weights as they are in `dense(x, cast<float>(bytes) * scales)`, or in the like `matmul`, where there
  /// is one scale or one for each output, or none. The kernel converts them, and the scales move to its result.
  /// Gives -1 for any other product.
  constexpr int keep_bytes(int id) {
    if (graph_.nodes[operand(id, 0)].dtype != DType::float32) return -1;
    const int right = operand(id, 1);
    const bool transposed = is_transposition(right);
    int weights = transposed ? operand(right, 0) : right, scales = -1;
    if (graph_.is_map(weights, Opcode::multiply)) {
      const int side = extent(operand(weights, 1), transposed ? 1 : 2) == 1 ? 1 : 0;
      scales = operand(weights, side);
      if (extent(scales, transposed ? 1 : 2) != 1 ||
          !graph_.has_shape(operand(weights, 1 - side), graph_.type_of(weights)))
        return -1;
      weights = operand(weights, 1 - side);
    }
    if (!graph_.is_map(weights, Opcode::cast) || !is_byte(graph_.nodes[operand(weights, 0)].dtype) ||
        !constants_[operand(weights, 0)].compact)
      return -1;
    const TensorType type = graph_.type_of(id);
    const int left = now_[operand(id, 0)];
    const int sums = add_packed_product(
        type, left, transposed ? transposed_as(graph_.type_of(right), operand(weights, 0)) : operand(weights, 0), true);
    if (scales < 0) return sums;
    const TensorType row = type.leading(0).append(Size(&graph_.sizes, extent(scales, transposed ? 2 : 1)));
    return graph_.map(Opcode::multiply, type, sums, graph_.reshape(scales, row));
  }

  constexpr int add_packed_convolution(int id, int weights) {
    const int count = graph_.nodes[id].operand_count;
    const int fill = count > 2 ? now_[operand(id, 2)] : -1, offsets = count > 3 ? now_[operand(id, 3)] : -1;
    return add_convolution(graph_, graph_.type_of(id), now_[operand(id, 0)], weights,
                           convolution_shape(graph_, graph_.nodes[id]), true, fill, offsets);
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
    for (int i = 0; i < count; ++i) changed = now_[operand(id, i)] != operand(id, i) || changed;
    if (!changed) return id;
    for (int i = 0; i < count; ++i) graph_.with_operand(now_[operand(id, i)]);
    return graph_.add_like(id);
  }

  Primitives& graph_;
  Constants<Primitives>& constants_;
  List<int> now_;  // for each old node, the one that replaces it
};

}  // namespace weft::detail::folding
