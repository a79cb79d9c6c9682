// Lets a `float` convolution add its own bias, scale, shift and clamp its own results, while they are in registers. As
// a stage of their own these would take half as long as a depthwise convolution. Whatever else follows stays such a
// stage.
#pragma once

#include <bit>

#include <weft/ir/convolution.hpp>

namespace weft::detail {

/// Such a convolution has as further operands the bias, or the scale and the shift, or all three. After its shape come
/// the bits of the lower and the upper bound.
template <std::same_as<Graph> Primitives>
class Finishing {
 public:
  constexpr Finishing(Primitives& graph, const List<int>& results) : graph_(graph) {
    bool any = false;
    for (const Node& node : graph.nodes) any = any || is_convolution(node);
    if (!any) return;
    const List<int> users(graph.nodes.size, 0);
    for (const int id : results) ++users[id];
    for (int id = users.size - 1; id >= 0; --id) {
      for (int i = 0; users[id] > 0 && i < graph.nodes[id].operand_count; ++i) ++users[operand(id, i)];
    }
    for (int id = 0; id < users.size; ++id) {
      for (int side = 0; side < 2 && users[id] > 0 && graph.nodes[id].kind == Kind::map; ++side) {
        if (graph.nodes[id].operand_count != 2 || users[operand(id, side)] != 1) continue;
        const int source = operand(id, side), other = operand(id, 1 - side);
        absorb(id, source, other);
        for (int at = 0; at < 2 && graph.is_map(id, Opcode::add) && graph.is_map(source, Opcode::multiply); ++at) {
          if (users[operand(source, at)] == 1) absorb(id, operand(source, at), other, operand(source, 1 - at));
        }
      }
    }
  }

 private:
  static constexpr Ref no_lower = 0xff800000, no_upper = 0x7f800000;

  constexpr int operand(int id, int which) const { return graph_.operand(graph_.nodes[id], which); }

  /// Makes the map `id` of `source` and `other` a convolution, if `source` is one that can also do this. With a
  /// `scale`, the map reads `source` times that.
  constexpr void absorb(int id, int source, int other, int scale = -1) {
    const Node node = graph_.nodes[source];
    if (!is_convolution(node) || node.dtype != DType::float32 || !graph_.has_shape(id, graph_.type_of(source))) return;
    const bool clamps = node.parameter_count > ConvolutionShape::numbers;
    Ref low = clamps ? graph_.parameter(node, ConvolutionShape::numbers) : no_lower;
    Ref high = clamps ? graph_.parameter(node, ConvolutionShape::numbers + 1) : no_upper;
    const auto code = static_cast<Opcode>(graph_.nodes[id].code);
    if (code == Opcode::add) {
      const bool has_room = scale < 0 ? node.operand_count == 2 : node.operand_count <= 3 && is_bias(scale, node);
      if (clamps || !has_room || !is_bias(other, node)) return;
    } else if (code == Opcode::maximum && !clamps && bound_of(other) >= 0) {
      low = bound_of(other);
    } else if (code == Opcode::minimum && high == no_upper && bound_of(other) >= 0) {
      high = bound_of(other);
    } else {
      return;
    }
    for (int i = 0; i < node.operand_count; ++i) graph_.with_operand(operand(source, i));
    if (scale >= 0) graph_.with_operand(scale);
    if (code == Opcode::add) graph_.with_operand(other);
    for (int i = 0; i < ConvolutionShape::numbers; ++i) graph_.with_parameter(graph_.parameter(node, i));
    if (code != Opcode::add) graph_.with_parameter(low).with_parameter(high);
    graph_.current_op = node.op;
    graph_.replace(id, graph_.add(Kind::contract, graph_.type_of(id), 0, over_windows));
  }

  /// Whether a node is one element for each filter, side by side in memory.
  constexpr bool is_bias(int id, const Node& convolution) const {
    const Node* node = &graph_.nodes[id];
    const Ref filters = graph_.sizes.resolve(convolution.extents[convolution.rank - 1]);
    if (node->rank == 0 || graph_.sizes.resolve(node->extents[node->rank - 1]) != filters ||
        graph_.long_axes(*node) > (filters == 1 ? 0 : 1))
      return false;
    while (node->kind == Kind::reshape) node = &graph_.nodes[graph_.operand(*node, 0)];
    return node->kind <= Kind::table && node->parameter_count == 0;
  }

  /// The bits of a constant that is not NaN, or -1.
  constexpr Ref bound_of(int id) const {
    const Node& node = graph_.nodes[id];
    if (node.kind == Kind::literal) return (node.bits & 0x7fffffff) <= no_upper ? node.bits & 0xffffffff : -1;
    if (node.kind != Kind::map || static_cast<Opcode>(node.code) != Opcode::cast) return -1;
    const Node& number = graph_.nodes[operand(id, 0)];
    if (number.kind != Kind::size || !is_fixed(graph_.parameter(number, 0))) return -1;
    return std::bit_cast<std::uint32_t>(static_cast<float>(graph_.parameter(number, 0)));
  }

  Primitives& graph_;
};

}  // namespace weft::detail
