// Builds a stage: its loops, and the steps that compute its nodes from what is in memory.
#pragma once

#include <weft/ir/convolution.hpp>
#include <weft/schedule/indexing.hpp>

namespace weft::detail {

class BodyBuilder : Indexer {
 public:
  constexpr BodyBuilder(Draft& draft, int stage)
      : Indexer(draft, draft.stages[stage]), id_(stage), member_(draft.members[stage]) {
    const Node& root = graph_.nodes[member_.first_root];
    if (stage_.kind == StageKind::opaque) {
      build_opaque(root);
    } else if (stage_.windowed) {
      build_convolution(root);
    } else if (stage_.kind == StageKind::contract) {
      build_contraction(root);
    } else {
      build_loops();
    }
  }

 private:
  struct Known {
    int node;
    Index index;
    int step;
  };

  constexpr int add_loop(Ref extent) {
    stage_.extents[stage_.loops] = extent;
    return position_of_loop(stage_.loops++);
  }

  constexpr void build_opaque(const Node& root) {
    if (stage_.windowed) stage_.data = static_cast<DType>(root.bits);
    add_access(Action::store, member_.first_root, {});
    for (int i = 0; i < root.operand_count; ++i) {
      Index index{};
      const int base = follow(graph_.operand(root, i), index);
      add_access(Action::gather, base, index);
    }
  }

  constexpr void build_convolution(const Node& root) {
    const int data = graph_.operand(root, 0), packed = graph_.operand(root, 1);
    stage_.data = graph_.nodes[data].dtype;
    stage_.weights = graph_.nodes[packed].dtype;
    Index index{};
    for (int axis = 0; axis < root.rank; ++axis) index.at[axis] = add_loop(root.extents[axis]);
    stage_.parallel = stage_.loops;
    const ConvolutionShape shape = convolution_shape(graph_, root);
    Ref terms = shape.channels;
    for (const WindowAxis& axis : shape.axes) terms = draft_.multiply(terms, axis.filter);
    Index at = index;
    at.at[root.rank - 1] = add_loop(terms);
    const int base = follow(data, at);
    add_access(Action::gather, base, at);
    add_access(Action::gather, packed, {});
    add_access(Action::store, member_.first_root, index);
    // What finishes `float` sums, or the fill and the offsets of bytes.
    for (int i = 2; i < root.operand_count; ++i) {
      Index first{};
      if (i == 3 && root.dtype != DType::float32) first.at[0] = index.at[root.rank - 1];
      const int source = follow(graph_.operand(root, i), first);
      add_access(Action::gather, source, first);
    }
  }

  constexpr void build_contraction(const Node& root) {
    Index index{};
    for (int axis = 0; axis < root.rank; ++axis) {
      if (root.extents[axis] != 1 || axis >= root.rank - 2) index.at[axis] = add_loop(root.extents[axis]);
    }
    stage_.parallel = stage_.loops;
    const Node& left = graph_.nodes[graph_.operand(root, 0)];
    const int inner = add_loop(left.extents[left.rank - 1]);
    for (int side = 0; side < 2; ++side) {
      const Node& source = graph_.nodes[graph_.operand(root, side)];
      (side == 0 ? stage_.data : stage_.weights) = source.dtype;
      Index at = broadcast(source, root, index, 2);
      at.at[source.rank - 2 + side] = index.at[root.rank - 2 + side];
      at.at[source.rank - 1 - side] = inner;
      const int base = follow(graph_.operand(root, side), at);
      add_access(Action::load, base, at);
    }
    add_access(Action::store, member_.first_root, index);
  }

  constexpr void build_loops() {
    const Node& domain = graph_.nodes[member_.domain];
    Index index{}, kept{};
    for (int axis = 0, next = 0; axis < domain.rank; ++axis) {
      if ((member_.reduced >> axis & 1U) != 0) continue;
      kept.at[next++] = index.at[axis] = domain.extents[axis] == 1 ? 0 : add_loop(domain.extents[axis]);
    }
    stage_.parallel = stage_.loops;
    for (int axis = 0; axis < domain.rank; ++axis) {
      if ((member_.reduced >> axis & 1U) != 0 && domain.extents[axis] != 1)
        index.at[axis] = add_loop(domain.extents[axis]);
    }
    bool reduces = false;
    for (int root = member_.first_root; root >= 0; root = draft_.homes[root].next_root)
      reduces = reduces || graph_.nodes[root].kind == Kind::reduce;
    if (stage_.loops == (reduces ? stage_.parallel : 0)) add_loop(1);
    if (!reduces) stage_.parallel = stage_.loops;

    // Every load comes before every store, which is what lets a stage write over its own operand.
    List<Step> results;
    for (int root = member_.first_root; root >= 0; root = draft_.homes[root].next_root)
      results.push(result_of(root, index, kept));
    for (const Step& step : results) {
      op_ = step.op;
      add_step(step.action, step.dtype, step.a, step.b, -1, step.access, step.code);
      ++stage_.work;
    }
  }

  constexpr Step result_of(int root, const Index& index, const Index& kept) {
    const Node& node = graph_.nodes[root];
    Step step{Action::store, 0, node.dtype, 0, -1, -1, -1, -1, 0, node.op};
    Index target = index;
    if (node.kind == Kind::reduce) {
      const int source = graph_.operand(node, 0);
      step = {Action::reduce, node.code, graph_.nodes[source].dtype, 0, -1, -1, -1, -1, 0, node.op};
      target = kept;
      const bool fuses = static_cast<Reducer>(node.code) == Reducer::sum && is_lone_product(source);
      step.a = fuses ? operand_value(graph_.nodes[source], 0, index) : value(source, index);
      step.b = fuses ? operand_value(graph_.nodes[source], 1, index) : -1;
    } else if (node.kind == Kind::join) {
      Ref start = 0;
      for (int piece = 0; piece < member_.piece; ++piece)
        start = draft_.add(start, graph_.nodes[graph_.operand(node, piece)].extents[node.bits]);
      target.at[node.bits] = scaled(index.at[node.bits], 1, start);
      step.a = value(graph_.operand(node, member_.piece), index);
    } else {
      step.a = value(root, index);
    }
    step.access = add_access(step.action, root, target);
    return step;
  }

  /// Only a product that nothing else uses is fused into its sum, so one value is never rounded in two ways.
  constexpr bool is_lone_product(int id) const {
    const Node& node = graph_.nodes[id];
    return node.kind == Kind::map && static_cast<Opcode>(node.code) == Opcode::multiply &&
           node.dtype >= DType::float32 && draft_.placement.uses[id].users == 1 && !draft_.placement.uses[id].stored;
  }

  constexpr int operand_value(const Node& node, int which, const Index& index) {
    const int source = graph_.operand(node, which);
    return value(source, broadcast(graph_.nodes[source], node, index));
  }

  /// The step that gives node `id` at `index`.
  constexpr int value(int id, const Index& index) {
    const Node& node = graph_.nodes[id];
    for (const Known& known : known_) {
      bool same = known.node == id;
      for (int axis = 0; same && axis < node.rank; ++axis) same = known.index.at[axis] == index.at[axis];
      if (same) return known.step;
    }
    const bool reads = draft_.placement.in_memory(id) && draft_.homes[id].stage != id_;
    const int step = reads ? read(id, index) : compute(node, index);
    stage_.work += reads ? 1 : work_of(node);
    known_.push({id, index, step});
    return step;
  }

  constexpr int compute(const Node& node, const Index& index) {
    switch (node.kind) {
      case Kind::literal: return add_step(Action::literal, node.dtype, -1, -1, -1, -1, 0, node.bits);
      case Kind::size: return size_step(graph_.parameter(node, 0));
      case Kind::iota: return value_of(scaled(index.at[0], graph_.parameter(node, 1), graph_.parameter(node, 0)));
      case Kind::gather: return value(graph_.operand(node, 0), looked_up(node, index));
      case Kind::map: return compute_map(node, index);
      default: return value(graph_.operand(node, 0), through(node, index));
    }
  }

  constexpr int compute_map(const Node& node, const Index& index) {
    int operands[3] = {-1, -1, -1};
    int product = -1;
    for (int i = 0; i < 2 && static_cast<Opcode>(node.code) == Opcode::add; ++i) {
      const int source = graph_.operand(node, i);
      if (is_lone_product(source) && draft_.placement.same_shape(graph_.nodes[source], node)) product = i;
    }
    for (int i = 0; i < (product < 0 ? node.operand_count : 2); ++i) {
      operands[i] = operand_value(product < 0 ? node : graph_.nodes[graph_.operand(node, product)], i, index);
    }
    if (product >= 0) operands[2] = operand_value(node, 1 - product, index);
    op_ = node.op;
    return add_step(product < 0 ? Action::map : Action::fma, node.dtype, operands[0], operands[1], operands[2], -1,
                    node.code);
  }

  /// The index of a gather's source. Clamping makes a stray read impossible, whatever the positions hold.
  constexpr Index looked_up(const Node& node, const Index& index) {
    const Node& source = graph_.nodes[graph_.operand(node, 0)];
    const auto along = static_cast<int>(node.bits);
    const int given = operand_value(node, 1, index);
    op_ = node.op;
    const int last = size_step(draft_.add(source.extents[along], -1));
    const int below = integer_step(Opcode::minimum, given, last);
    const int position = integer_step(Opcode::maximum, below, size_step(0));
    Index result{};
    for (int axis = 0; axis < source.rank; ++axis) {
      result.at[axis] =
          axis == along ? intern({0, {}, position, draft_.make(SizeOp::less, 0, source.extents[along])})
                        : stretched(source, axis, node, axis < along ? axis : axis + node.rank - source.rank, index);
    }
    return result;
  }

  constexpr int read(int id, const Index& index) {
    const Node& node = graph_.nodes[id];
    int offset = -1;
    Ref guard = 1;
    for (int axis = 0; axis < node.rank; ++axis) {
      const Position position = draft_.positions[index.at[axis]];
      if (position.looked_up < 0) continue;
      const Ref stride = draft_.homes[id].strides[axis];
      const int term =
          stride == 1 ? position.looked_up : integer_step(Opcode::multiply, position.looked_up, size_step(stride));
      offset = offset < 0 ? term : integer_step(Opcode::add, offset, term);
      guard = draft_.multiply(guard, position.guard);
    }
    const Action action = offset < 0 ? Action::load : Action::gather;
    const int alive = guard == 1 ? -1 : size_step(guard);
    return add_step(action, node.dtype, offset, alive, -1, add_access(action, id, index));
  }

  int id_;
  const Draft::Member& member_;
  List<Known> known_;
};

}  // namespace weft::detail
