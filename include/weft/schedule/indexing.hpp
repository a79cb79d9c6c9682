// Carries an index from a view's result to its operand. This is all there is to fusing a view.
#pragma once

#include <weft/schedule/draft.hpp>

namespace weft::detail {

/// Adds steps and accesses to one stage, and does arithmetic on its positions.
class Indexer {
 public:
  constexpr Indexer(Draft& draft, Stage& stage) : draft_(draft), graph_(draft.graph), stage_(stage) {
    stage.first_step = draft.steps.size;
    stage.first_access = draft.accesses.size;
  }

  /// Follows views from node `id` down to memory, and returns the node that is there.
  constexpr int follow(int id, Index& index) {
    while (!draft_.placement.in_memory(id)) {
      index = through(graph_.nodes[id], index);
      id = graph_.operand(graph_.nodes[id], 0);
    }
    return id;
  }

 protected:
  constexpr int add_step(Action action, DType dtype, int a = -1, int b = -1, int c = -1, int access = -1, int code = 0,
                         index_t bits = 0) {
    draft_.steps.push({action, static_cast<std::uint8_t>(code), dtype, 0, a, b, c, access, bits, op_});
    return stage_.step_count++;
  }
  constexpr int add_access(Action action, int node, const Index& index) {
    const int bytes = node < 0 ? 1 : size_of(graph_.nodes[node].dtype);
    draft_.accesses.push({action, static_cast<std::uint8_t>(bytes), 0, false, -1, 0, {}});
    draft_.touches.push({node, index});
    return stage_.access_count++;
  }
  constexpr int integer_step(Opcode code, int a, int b) {
    return add_step(Action::map, DType::int64, a, b, -1, -1, static_cast<int>(code));
  }

  /// A position as an int64 value.
  constexpr int value_of(int position) {
    const int looked_up = draft_.positions[position].looked_up;
    const int counted = add_step(Action::index, DType::int64, -1, -1, -1, add_access(Action::index, -1, {{position}}));
    return looked_up < 0 ? counted : integer_step(Opcode::add, counted, looked_up);
  }
  constexpr int size_step(Ref size) {
    return is_fixed(size) ? add_step(Action::literal, DType::int64, -1, -1, -1, -1, 0, size)
                          : value_of(scaled(0, 0, size));
  }

  constexpr int intern(const Position& position) {
    for (int id = 0; id < draft_.positions.size; id = id == max_loops ? own_positions_ : id + 1) {
      const Position& other = draft_.positions[id];
      bool same =
          other.offset == position.offset && other.looked_up == position.looked_up && other.guard == position.guard;
      for (int loop = 0; same && loop < max_loops; ++loop) same = other.factors[loop] == position.factors[loop];
      if (same) return id;
    }
    return draft_.positions.push(position);
  }

  /// `start + factor * position`.
  constexpr int scaled(int position, Ref factor, Ref start = 0) {
    if (start == 0 && (factor == 1 || position == 0)) return position;
    Position result = draft_.positions[position];
    result.offset = draft_.add(draft_.multiply(result.offset, factor), start);
    for (int loop = 0; loop < stage_.loops; ++loop)
      result.factors[loop] = draft_.multiply(result.factors[loop], factor);
    if (result.looked_up >= 0 && factor != 1) {
      result.looked_up = factor == 0 ? -1 : integer_step(Opcode::multiply, result.looked_up, size_step(factor));
    }
    return intern(result);
  }

  constexpr int sum(int first, int second) {
    if (first == 0 || second == 0) return first + second;
    Position result = draft_.positions[first];
    const Position other = draft_.positions[second];
    result.offset = draft_.add(result.offset, other.offset);
    for (int loop = 0; loop < stage_.loops; ++loop)
      result.factors[loop] = draft_.add(result.factors[loop], other.factors[loop]);
    const bool both = result.looked_up >= 0 && other.looked_up >= 0;
    result.looked_up =
        both ? integer_step(Opcode::add, result.looked_up, other.looked_up) : larger(result.looked_up, other.looked_up);
    result.guard = draft_.multiply(result.guard, other.guard);
    return intern(result);
  }

  /// The position along `axis` of an operand that is broadcast along axis `target` of `node`.
  constexpr int stretched(const Node& source, int axis, const Node& node, int target, const Index& index) {
    if (source.extents[axis] == 1) return 0;
    if (source.extents[axis] == node.extents[target]) return index.at[target];
    return scaled(index.at[target],
                  graph_.sizes.resolve(graph_.broadcast_step(source.extents[axis], node.extents[target])));
  }

  /// The index of an operand that is aligned with `node` at the last axis, for all but its last `except` axes.
  constexpr Index broadcast(const Node& source, const Node& node, const Index& index, int except = 0) {
    Index result{};
    for (int axis = 0; axis < source.rank - except; ++axis)
      result.at[axis] = stretched(source, axis, node, axis + node.rank - source.rank, index);
    return result;
  }

  /// The index of the operand of a view or a reshape.
  constexpr Index through(const Node& node, const Index& index) {
    const Node& source = graph_.nodes[graph_.operand(node, 0)];
    Index result{};
    if (node.kind == Kind::view) {
      for (int axis = 0; axis < source.rank; ++axis) {
        const Ref from = graph_.parameter(node, 3 * axis);
        result.at[axis] = scaled(from < 0 ? 0 : index.at[from], graph_.parameter(node, 3 * axis + 2),
                                 graph_.parameter(node, 3 * axis + 1));
      }
      return result;
    }
    int parts[max_rank] = {};
    if (!splits_axes(graph_, source, node, parts)) {
      // The operand is dense, so a position past the end of its last axis runs on into the following rows.
      int last = source.rank - 1;
      while (source.extents[last] == 1) --last;
      // A product may join the kernel that writes its operand, along the leading axes that stay as they are.
      const int id = graph_.operand(node, 0);
      bool kept = stage_.kind == StageKind::contract && !stage_.windowed && draft_.placement.uses[id].stored;
      draft_.homes[id].merged = draft_.homes[id].merged || kept;
      for (int axis = 0; axis < node.rank; ++axis) {
        kept = kept && axis < last && node.extents[axis] == source.extents[axis];
        parts[axis] = kept ? axis : last;
      }
    }
    for (int axis = 0; axis < node.rank; ++axis) {
      if (parts[axis] >= 0)
        result.at[parts[axis]] = sum(scaled(result.at[parts[axis]], node.extents[axis]), index.at[axis]);
    }
    return result;
  }

  Draft& draft_;
  Graph& graph_;
  Stage& stage_;
  const char* op_ = "";

 private:
  int own_positions_ = draft_.positions.size;
};

}  // namespace weft::detail
