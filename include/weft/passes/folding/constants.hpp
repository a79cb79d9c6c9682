// Finds the nodes that can be computed as soon as the bound inputs exist.
#pragma once

#include <weft/passes/folding/sizes.hpp>

namespace weft::detail::folding {

/// How a value can be read without computing or copying anything.
enum class Lies : std::uint8_t { nowhere, in_rows, densely };

struct Constancy {
  bool constant;  // it depends only on bound inputs, literals and tables; else the rest means nothing
  bool compact;   // storing it expands no broadcast
  bool reads;     // it depends on a bound input or a table
  bool slow;      // it takes more than a few operations for each element
  Lies lies;
  bool table = false;  // it is a view of a leaf that is looked up, and is not to be copied
};

/// The Constancy of each node, also of those that are added later.
template <std::same_as<Graph> Primitives>
class Constants {
 public:
  constexpr Constants(Primitives& graph, const List<Leaf>& leaves) : graph_(graph), sizes_(graph.sizes, leaves) {
    for (const Leaf& leaf : leaves) {
      if (leaf.buffer >= 0) inputs_.push(leaf);
    }
  }

  constexpr Constancy operator[](int id) {
    while (marks_.size <= id) marks_.push(classify(marks_.size));
    return marks_[id];
  }

 private:
  constexpr Constancy classify(int id) {
    const Node& node = graph_.nodes[id];
    if (node.kind == Kind::input) {
      const bool dense = node.parameter_count == 0;  // strides are known only at run time, and may be 0
      const Leaf& leaf = inputs_[static_cast<int>(node.bits)];
      return {leaf.bound, dense, true, false, dense ? Lies::densely : Lies::nowhere, leaf.looked_up};
    }
    Constancy mark{true, false, node.kind == Kind::table, node.costly, Lies::nowhere};
    for (int i = 0; mark.constant && i < node.operand_count; ++i) {
      const Constancy& part = marks_[graph_.operand(node, i)];
      mark = {part.constant, false, mark.reads || part.reads, mark.slow || part.slow, Lies::nowhere};
    }
    for (int i = 0; mark.constant && i < node.parameter_count; ++i)
      mark.constant = sizes_.has(graph_.parameter(node, i));
    for (int axis = 0; mark.constant && axis < node.rank; ++axis) mark.constant = sizes_.has(extent(node, axis));
    if (!mark.constant) return mark;
    mark.compact = is_compact(id);
    mark.slow = mark.slow || (node.kind == Kind::map && work_of(static_cast<Opcode>(node.code), node.dtype) > 1);
    mark.lies = lies(node);
    mark.table = node.kind == Kind::view && marks_[graph_.operand(node, 0)].table;
    return mark;
  }

  constexpr Ref extent(const Node& node, int axis) const { return graph_.sizes.resolve(node.extents[axis]); }

  constexpr bool is_compact(int id) const {
    const Node& node = graph_.nodes[id];
    if (node.kind == Kind::map) {
      for (int i = 0; i < node.operand_count; ++i) {
        if (marks_[graph_.operand(node, i)].compact && is_as_large(graph_.nodes[graph_.operand(node, i)], node))
          return true;
      }
      return is_vector_of_vectors(node);
    }
    // The scheduler stores these in any case.
    if (node.kind == Kind::reduce || node.kind == Kind::contract || node.kind == Kind::opaque) return true;
    bool compact = node.kind != Kind::view || !repeats(node);
    for (int i = 0; i < node.operand_count; ++i) {
      const Constancy& part = marks_[graph_.operand(node, i)];
      compact = compact && (part.compact || (node.kind == Kind::join && !part.reads));  // padding is no broadcast
    }
    return compact;
  }

  constexpr bool is_as_large(const Node& operand, const Node& node) const {
    for (int back = 1; back <= node.rank; ++back) {
      if (extent(node, node.rank - back) != (back <= operand.rank ? extent(operand, operand.rank - back) : 1))
        return false;
    }
    return true;
  }

  /// With only one axis to broadcast along, a map is as large as one of its operands, whichever that turns out to be.
  constexpr bool is_vector_of_vectors(const Node& node) const {
    bool compact = graph_.long_axes(node) <= 1;
    for (int i = 0; i < node.operand_count; ++i) compact = compact && marks_[graph_.operand(node, i)].compact;
    return compact;
  }

  /// Whether a view may show an element twice.
  constexpr bool repeats(const Node& view) const {
    unsigned walked = 0;
    for (int i = 0; i < view.parameter_count; i += 3) {
      const Ref from = graph_.parameter(view, i), step = graph_.parameter(view, i + 2);
      const bool may_stand = is_fixed(step) ? step == 0 : graph_.sizes.at(step).op == SizeOp::less;
      if (from >= 0 && !may_stand) walked |= 1U << from;
    }
    for (int axis = 0; axis < view.rank; ++axis) {
      if ((walked >> axis & 1U) == 0 && extent(view, axis) != 1) return true;
    }
    return false;
  }

  constexpr Lies lies(const Node& node) const {
    if (node.kind == Kind::table) return Lies::densely;
    if (node.kind != Kind::view && node.kind != Kind::reshape) return Lies::nowhere;
    const Lies below = marks_[graph_.operand(node, 0)].lies;
    if (node.kind == Kind::reshape) return below == Lies::densely ? below : Lies::nowhere;
    if (graph_.long_axes(node) == 0 || graph_.takes_whole_rows(node)) return below;
    const int last = node.parameter_count - 3;
    const bool in_rows =
        last >= 0 && graph_.parameter(node, last) == node.rank - 1 && graph_.parameter(node, last + 2) == 1;
    return in_rows ? smaller(below, Lies::in_rows) : Lies::nowhere;
  }

  Primitives& graph_;
  KnownSizes<decltype(Primitives::sizes)> sizes_;
  List<Leaf> inputs_;  // for each input buffer
  List<Constancy> marks_;
};

}  // namespace weft::detail::folding
