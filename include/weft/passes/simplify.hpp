// Rewrites a primitive, as it is added, into cheaper ones.
#pragma once

#include <bit>
#include <cstdint>

#include <weft/ir/graph.hpp>

namespace weft::detail {

class Simplifier {
 public:
  constexpr explicit Simplifier(Graph& graph) : graph_(graph) {}

  /// A node with the value of node `id`.
  constexpr int operator()(int id) {
    if (is_integer(graph_.nodes[id].dtype) && graph_.nodes[id].kind == Kind::map)
      id = without_idle_bound(without_zeros(id));
    if (graph_.is_map(id, Opcode::power) && is_number(operand(id, 1), 2))
      return graph_.map(Opcode::multiply, graph_.type_of(id), operand(id, 0), operand(id, 0));
    if (!graph_.is_map(id, Opcode::divide) || graph_.nodes[id].dtype < DType::float32) return id;
    const int divisor = operand(id, 1);
    const TensorType type = graph_.type_of(id);
    if (!is_normaliser(beneath_reshapes(divisor)) || graph_.has_shape(divisor, type)) return id;
    // One division for each row instead of each element.
    const int one = graph_.add(Kind::literal, type.leading(0), bits_of(1, type.dtype));
    const int reciprocal = graph_.map(Opcode::divide, graph_.type_of(divisor), one, divisor);
    return graph_.map(Opcode::multiply, type, operand(id, 0), reciprocal);
  }

 private:
  constexpr int operand(int id, int which) const { return graph_.operand(graph_.nodes[id], which); }
  constexpr bool is_reduce(int id, Reducer code) const {
    return graph_.nodes[id].kind == Kind::reduce && static_cast<Reducer>(graph_.nodes[id].code) == code;
  }
  constexpr int beneath_reshapes(int id) const {
    return graph_.nodes[id].kind == Kind::reshape ? beneath_reshapes(operand(id, 0)) : id;
  }

  static constexpr index_t bits_of(int value, DType dtype) {
    if (dtype == DType::float32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
    return dtype == DType::float64 ? std::bit_cast<index_t>(static_cast<double>(value)) : value;
  }
  constexpr bool is_number(int id, int value) const {
    const Node& node = graph_.nodes[id];
    if (graph_.is_map(id, Opcode::cast) || node.kind == Kind::view || node.kind == Kind::reshape)
      return node.dtype != DType::boolean && (value == static_cast<std::int8_t>(value) || node.kind != Kind::map) &&
             is_number(operand(id, 0), value);
    return node.kind == Kind::size ? graph_.parameter(node, 0) == value
                                   : node.kind == Kind::literal && node.bits == bits_of(value, node.dtype);
  }

  /// An integer `x * 0` does not need `x`, and an integer `x + 0` is `x`.
  constexpr int without_zeros(int id) {
    const bool multiplies = graph_.is_map(id, Opcode::multiply), adds = graph_.is_map(id, Opcode::add);
    for (int side = multiplies || adds ? 0 : graph_.is_map(id, Opcode::subtract) ? 1 : 2; side < 2; ++side) {
      if (!is_number(operand(id, side), 0)) continue;
      const int kept = operand(id, multiplies ? side : 1 - side);
      if (multiplies || graph_.has_shape(kept, graph_.type_of(id))) return graph_.broadcast(kept, graph_.type_of(id));
    }
    return id;
  }

  /// A bound changes nothing if the value is that same 0, or if it is the end of `int32_t`'s range. So a saturating
  /// subtraction of a literal 0 costs nothing.
  constexpr int without_idle_bound(int id) const {
    if (!graph_.is_map(id, Opcode::minimum) && !graph_.is_map(id, Opcode::maximum)) return id;
    const int value = operand(id, 0), bound = operand(id, 1);
    const bool idle = (is_number(value, 0) && is_number(bound, 0)) ||
                      (graph_.nodes[id].dtype == DType::int32 &&
                       is_number(bound, graph_.is_map(id, Opcode::minimum) ? INT32_MAX : INT32_MIN));
    return idle && graph_.has_shape(value, graph_.type_of(id)) ? value : id;
  }

  /// Whether a value is already rounded by a reduction, and its reciprocal can neither overflow nor underflow.
  constexpr bool is_normaliser(int id) const {
    if (graph_.is_map(id, Opcode::sqrt)) return graph_.nodes[id].costly;
    if (!is_reduce(id, Reducer::sum) || !graph_.is_map(operand(id, 0), Opcode::exp)) return false;
    // The sum of exp(x - max(x)) lies between 1 and the number of terms.
    const int shifted = operand(operand(id, 0), 0);
    if (!graph_.is_map(shifted, Opcode::subtract)) return false;
    const int shift = operand(shifted, 1), largest = beneath_reshapes(shift);
    const auto axes = static_cast<unsigned>(graph_.nodes[id].bits);
    if (!is_reduce(largest, Reducer::maximum) || operand(largest, 0) != operand(shifted, 0) ||
        graph_.nodes[largest].bits != axes)
      return false;
    TensorType aligned = graph_.type_of(shifted);
    for (int axis = 0; axis < aligned.rank; ++axis)
      aligned.extents[axis] = (axes >> axis & 1U) != 0 ? 1 : aligned.extents[axis];
    return graph_.has_shape(shift, aligned);
  }

  Graph& graph_;
};

}  // namespace weft::detail
