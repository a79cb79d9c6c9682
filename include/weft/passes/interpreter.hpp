// Evaluates a graph of primitives on constants, if the result is certain to have the bits that kernels would give.
#pragma once

#include <weft/passes/constants.hpp>

namespace weft::detail {

/// The square root of a positive normal number, correctly rounded.
constexpr double exact_root(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const std::uint64_t exponent = bits >> 52;
  std::uint64_t digits = (bits << 12 >> 2 | std::uint64_t{1} << 62) << (~exponent & 1), root = 0, rest = 0;
  for (int place = 0; place < 54; ++place, digits <<= 2) {
    rest = rest << 2 | digits >> 62;
    root <<= 1;
    if (rest > 2 * root) rest -= 2 * root++ + 1;
  }
  // The leading bit of the root adds one to the exponent. No root lies halfway between two numbers.
  return std::bit_cast<double>((((exponent + 1023) / 2 - 1) << 52) + (root + 1) / 2);
}

/// The ops that IEEE 754 rounds exactly. For `float` it is harmless to round to `double` first.
constexpr Exact apply_to_floats(Opcode code, DType dtype, index_t left, index_t right) {
  if (!is_ordinary(left, dtype) || !is_ordinary(right, dtype)) return inexact;
  const double a = as_double(left, dtype), b = as_double(right, dtype);
  const index_t sign_bit = dtype == DType::float64 ? INT64_MIN : index_t{1} << 31;
  switch (code) {
    case Opcode::add: return rounded(a + b, dtype);
    case Opcode::subtract: return rounded(a - b, dtype);
    case Opcode::multiply: return rounded(a * b, dtype);
    case Opcode::divide: return b == 0 ? inexact : rounded(a / b, dtype);
    case Opcode::sqrt: return a > 0 ? rounded(exact_root(a), dtype) : Exact{a == 0, left};
    // Which of 0 and -0 wins depends on the instruction set.
    case Opcode::minimum: return {a != b || left == right, a < b ? left : right};
    case Opcode::maximum: return {a != b || left == right, a < b ? right : left};
    case Opcode::negate: return {true, left ^ sign_bit};
    case Opcode::abs: return {true, left & ~sign_bit};
    case Opcode::equal: return {true, a == b ? 1 : 0};
    case Opcode::not_equal: return {true, a != b ? 1 : 0};
    case Opcode::less: return {true, a < b ? 1 : 0};
    case Opcode::less_equal: return {true, a <= b ? 1 : 0};
    default: return inexact;
  }
}

constexpr Exact apply_to_integers(Opcode code, DType dtype, index_t a, index_t b) {
  if (dtype == DType::uint64 && (a < 0 || b < 0)) return inexact;
  const auto x = static_cast<std::uint64_t>(a), y = static_cast<std::uint64_t>(b);
  const auto wrap = [&](std::uint64_t value) { return Exact{true, wrapped(value, dtype)}; };
  const bool shifts = b >= 0 && b < 8 * size_of(dtype);
  switch (code) {
    case Opcode::add: return wrap(x + y);
    case Opcode::subtract: return wrap(x - y);
    case Opcode::multiply: return wrap(x * y);
    case Opcode::divide: return wrap(static_cast<std::uint64_t>(floor_divide(a, b)));
    case Opcode::remainder: return wrap(b == 0 ? 0 : x - static_cast<std::uint64_t>(floor_divide(a, b)) * y);
    case Opcode::minimum: return {true, smaller(a, b)};
    case Opcode::maximum: return {true, larger(a, b)};
    case Opcode::negate: return wrap(0 - x);
    case Opcode::abs: return wrap(a < 0 ? 0 - x : x);
    case Opcode::bit_and: return {true, a & b};
    case Opcode::bit_or: return {true, a | b};
    case Opcode::bit_xor: return {true, a ^ b};
    case Opcode::bit_not: return wrap(dtype == DType::boolean ? x ^ 1 : ~x);
    case Opcode::shift_left: return shifts ? wrap(x << y) : inexact;
    case Opcode::shift_right: return shifts ? Exact{true, a >> b} : inexact;
    case Opcode::equal: return {true, a == b ? 1 : 0};
    case Opcode::not_equal: return {true, a != b ? 1 : 0};
    case Opcode::less: return {true, a < b ? 1 : 0};
    case Opcode::less_equal: return {true, a <= b ? 1 : 0};
    default: return inexact;
  }
}

class Interpreter {
 public:
  List<index_t> elements;  // of all nodes
  List<int> first;         // for each node, its first element
  List<bool> fusable;      // whether it is a rounded product, which a kernel might fuse into an addition

  constexpr Interpreter(const Graph& graph, const unsigned char* table) : graph_(graph), table_(table) {}

  /// The number of elements, or -1 if that is not a constant.
  constexpr index_t count_of(int id) const {
    index_t count = 1;
    for (int axis = 0; axis < graph_.nodes[id].rank; ++axis) {
      if (!is_fixed(graph_.nodes[id].extents[axis])) return -1;
      count *= graph_.nodes[id].extents[axis];
    }
    return count;
  }

  /// Evaluates the next node. Returns false if it cannot.
  constexpr bool step() {
    const int id = first.push(elements.size);
    const Node& node = graph_.nodes[id];
    fusable.push(false);
    for (int i = 0; i < node.parameter_count; ++i) {
      if (!is_fixed(graph_.parameter(node, i))) return false;
    }
    for (index_t position = 0, count = count_of(id); position < count; ++position) {
      const Exact value = element(node, position);
      if (!value.ok) return false;
      elements.push(value.bits);
    }
    return !is_half(node.dtype);
  }

 private:
  constexpr const Node& operand(const Node& node, int which) const { return graph_.nodes[graph_.operand(node, which)]; }
  constexpr index_t read(const Node& node, int which, index_t position) const {
    return elements.items[first[graph_.operand(node, which)] + position];
  }
  /// The product of the extents after `axis`.
  static constexpr index_t stride(const Node& node, int axis) {
    index_t product = 1;
    while (++axis < node.rank) product *= node.extents[axis];
    return product;
  }
  static constexpr index_t index_along(const Node& node, int axis, index_t position) {
    return position / stride(node, axis) % node.extents[axis];
  }
  constexpr index_t read_broadcast(const Node& node, int which, index_t position) const {
    const Node& source = operand(node, which);
    index_t at = 0;
    for (int axis = 0; axis < source.rank; ++axis) {
      if (source.extents[axis] != 1)
        at = at * source.extents[axis] + index_along(node, axis + node.rank - source.rank, position);
    }
    return read(node, which, at);
  }

  constexpr Exact element(const Node& node, index_t position) {
    switch (node.kind) {
      case Kind::literal: return {true, node.bits};
      case Kind::table: return table_element(table_ + node.bits, node.dtype, position);
      case Kind::size: return {true, graph_.parameter(node, 0)};
      case Kind::iota: return {true, graph_.parameter(node, 0) + position * graph_.parameter(node, 1)};
      case Kind::reshape: return {true, read(node, 0, position)};
      case Kind::map: return mapped(node, position);
      case Kind::view: return viewed(node, position);
      case Kind::join: return joined(node, position);
      case Kind::reduce: return reduced(node, position);
      default: return inexact;
    }
  }

  constexpr Exact mapped(const Node& node, index_t position) {
    const auto code = static_cast<Opcode>(node.code);
    const DType dtype = operand(node, 0).dtype;
    const index_t a = read_broadcast(node, 0, position);
    if (code == Opcode::cast) return converted({true, a}, dtype, node.dtype);
    if (code == Opcode::select) return {true, read_broadcast(node, a != 0 ? 1 : 2, position)};
    const index_t b = node.operand_count > 1 ? read_broadcast(node, 1, position) : 0;
    if (!is_floating(dtype)) return apply_to_integers(code, dtype, a, b);
    if (code == Opcode::add && (fusable[graph_.operand(node, 0)] || fusable[graph_.operand(node, 1)])) return inexact;
    if (code == Opcode::multiply) {
      const int left = significant_bits(as_double(a, dtype)), right = significant_bits(as_double(b, dtype));
      if (smaller(left, right) > 1 && left + right > (dtype == DType::float64 ? 53 : 24))
        fusable[first.size - 1] = true;
    }
    return apply_to_floats(code, dtype, a, b);
  }

  constexpr Exact viewed(const Node& node, index_t position) const {
    const Node& source = operand(node, 0);
    index_t at = 0;
    for (int axis = 0; axis < source.rank; ++axis) {
      const auto walker = static_cast<int>(graph_.parameter(node, 3 * axis));
      at = at * source.extents[axis] + graph_.parameter(node, 3 * axis + 1) +
           (walker < 0 ? 0 : graph_.parameter(node, 3 * axis + 2) * index_along(node, walker, position));
    }
    return {true, read(node, 0, at)};
  }

  constexpr Exact joined(const Node& node, index_t position) const {
    const auto axis = static_cast<int>(node.bits);
    const index_t inner = stride(node, axis), outer = position / inner / node.extents[axis];
    index_t along = index_along(node, axis, position);
    int piece = 0;
    while (along >= operand(node, piece).extents[axis]) along -= operand(node, piece++).extents[axis];
    return {true, read(node, piece, (outer * operand(node, piece).extents[axis] + along) * inner + position % inner)};
  }

  /// A floating sum or product depends on the order, which the schedule decides.
  constexpr Exact reduced(const Node& node, index_t position) const {
    const Node& source = operand(node, 0);
    const auto reducer = static_cast<Reducer>(node.code);
    const index_t terms = count_of(graph_.operand(node, 0)) / count_of(first.size - 1);
    if (reducer >= Reducer::arg_max || (is_floating(source.dtype) && reducer <= Reducer::product)) return inexact;
    Exact total{terms > 0, 0};
    for (index_t term = 0; total.ok && term < terms; ++term) {
      index_t at = 0, rest[] = {position, term};
      for (int axis = source.rank - 1; axis >= 0; --axis) {
        index_t& index = rest[node.bits >> axis & 1];
        at += index % source.extents[axis] * stride(source, axis);
        index /= source.extents[axis];
      }
      const auto apply = is_floating(node.dtype) ? apply_to_floats : apply_to_integers;
      total = term == 0 ? Exact{true, read(node, 0, at)}
                        : apply(opcode_of(reducer), node.dtype, total.bits, read(node, 0, at));
    }
    return total;
  }

  const Graph& graph_;
  const unsigned char* table_;
};

}  // namespace weft::detail
