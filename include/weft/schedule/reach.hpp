// Finds the work that a causal mask makes useless in a kernel of two products. Past a diagonal, the scores are -inf
// and their weights 0, so each tile of rows can stop at the last column that one of them reaches.
#pragma once

#include <weft/schedule/draft.hpp>

namespace weft::detail {

/// Runs the kernel's steps on what is known of the elements past the diagonal. If those affect no result, it sets the
/// kernel's `reach` and each stage's `column_loop`.
template <std::same_as<Draft> Drafted>
class Reach {
 public:
  constexpr Reach(Drafted& draft, int kernel, const List<int>& stages) : draft_(draft), kernel_(kernel) {
    const int axes = draft.kernels[kernel].tile_axes;
    List<int> columns;
    for (const int id : stages) {
      const Stage& stage = draft.stages[id];
      const bool rowwise = axes > 0 && !stage.hoisted;
      row_ = rowwise ? stage.tile_loop[axes - 1] : -1;
      column_ = -1;
      if (rowwise && stage.kind == StageKind::contract) run_product(stage, draft.members[id].first_root);
      if (stage.kind == StageKind::loops) run_steps(stage);
      // Other loops than these might be merged with the columns.
      possible_ = possible_ && (column_ < 0 || stage.loops == axes + (stage.kind == StageKind::loops ? 1 : 2));
      columns.push(column_);
    }
    if (!possible_ || !has_diagonal_) return;
    draft.kernels[kernel].reach = reach_;
    for (int i = 0; i < stages.size; ++i) draft.stages[stages[i]].column_loop = columns[i];
  }

 private:
  enum class Is : std::uint8_t { anything, lowest, zero, set, affine };
  struct Known {
    Is is;
    Ref offset, row, column;  // of an integer that is `affine` in the positions
  };
  struct Wide {
    int node;
    Is is;
  };

  /// Notes a value that has the scores' columns as its last axis.
  constexpr void add_wide(int node, Is is) {
    wide_.push({node, is});
    possible_ = possible_ && draft_.homes[node].last_reader == kernel_ && draft_.placement.uses[node].output < 0;
  }

  constexpr int find_wide(int node) const {
    int at = wide_.size - 1;
    while (at >= 0 && wide_[at].node != node) --at;
    return at;
  }

  constexpr void require_columns(const Draft::Touch& touch) {
    const int rank = draft_.graph.nodes[touch.node].rank;
    possible_ = possible_ && column_ != row_ && rank >= 2 && touch.index.at[rank - 1] == position_of_loop(column_) &&
                touch.index.at[rank - 2] == position_of_loop(row_);
  }

  constexpr void run_product(const Stage& stage, int node) {
    const bool second = draft_.placement.uses[node].attends;
    const Draft::Touch& scores = draft_.touches[stage.first_access + (second ? 0 : 2)];
    column_ = second ? stage.parallel : stage.parallel - 1;
    if (!second) add_wide(node, Is::anything);
    require_columns(scores);
    const int at = find_wide(scores.node);
    possible_ = possible_ && at >= 0 && (!second || wide_[at].is == Is::zero);
  }

  constexpr void run_steps(const Stage& stage) {
    for (int i = stage.first_access; i < stage.first_access + stage.access_count; ++i) {
      if (find_wide(draft_.touches[i].node) < 0) continue;
      column_ = stage.loops - 1;
      require_columns(draft_.touches[i]);
    }
    List<Known> values;
    for (int i = 0; column_ >= 0 && i < stage.step_count; ++i) {
      const Step& step = draft_.steps[stage.first_step + i];
      const auto operand = [&](int id) { return id < 0 ? Known{} : values[id]; };
      const Known a = operand(step.a), b = operand(step.b), c = operand(step.c);
      values.push(step.access >= 0                 ? touch(step, draft_.touches[stage.first_access + step.access], a)
                  : step.action == Action::literal ? literal(step)
                  : step.action == Action::fma     ? only(c.is == Is::lowest, Is::lowest)
                                                   : map(step, a, b, c));
    }
  }

  static constexpr Known only(bool holds, Is is) { return {holds ? is : Is::anything, 0, 0, 0}; }

  static constexpr Known literal(const Step& step) {
    if (step.dtype == DType::int64 && is_fixed(step.bits)) return {Is::affine, step.bits, 0, 0};
    return only((step.dtype == DType::float64 && static_cast<std::uint64_t>(step.bits) == 0xfff0000000000000) ||
                    (step.dtype == DType::float32 && (step.bits & 0xffffffff) == 0xff800000),
                Is::lowest);
  }

  constexpr Known touch(const Step& step, const Draft::Touch& touch, const Known& a) {
    if (step.action == Action::store) {
      require_columns(touch);
      add_wide(touch.node, a.is);
    } else if (step.action == Action::reduce) {
      const auto how = static_cast<Reducer>(step.code);
      possible_ =
          possible_ && ((how == Reducer::maximum && a.is == Is::lowest) || (how == Reducer::sum && a.is == Is::zero));
      const Node& node = draft_.graph.nodes[touch.node];
      for (int axis = 0; axis < node.rank; ++axis)
        possible_ = possible_ && touch.index.at[axis] != position_of_loop(column_);
    } else if (step.action == Action::index) {
      const Position& position = draft_.positions[touch.index.at[0]];
      bool plain = true;
      for (int loop = 0; loop < max_loops; ++loop)
        plain = plain && (loop == row_ || loop == column_ || position.factors[loop] == 0);
      if (plain && row_ >= 0) return {Is::affine, position.offset, position.factors[row_], position.factors[column_]};
    } else if (const int at = find_wide(touch.node); at >= 0) {
      return only(wide_[at].is != Is::affine, wide_[at].is);
    }
    return {};
  }

  constexpr Known combine(const Known& a, const Known& b, Ref sign) const {
    const auto sum = [&](Ref left, Ref right) { return draft_.add(left, draft_.multiply(right, sign)); };
    return {Is::affine, sum(a.offset, b.offset), sum(a.row, b.row), sum(a.column, b.column)};
  }

  /// `difference < bound`, if it has one value for all columns from `row + 1 + reach` on.
  constexpr Known compare(const Known& difference, Ref bound) {
    const bool fails = difference.column == 1 && difference.row == -1;
    if (!fails && (difference.column != -1 || difference.row != 1)) return {};
    const Ref gap = draft_.add(difference.offset, -bound);
    const Ref reach = fails ? draft_.add(draft_.multiply(gap, -1), -1) : gap;
    if (!std::exchange(has_diagonal_, true)) reach_ = reach;
    return only(reach == reach_, fails ? Is::zero : Is::set);
  }

  constexpr Known map(const Step& step, const Known& a, const Known& b, const Known& c) {
    const bool affine = a.is == Is::affine && b.is == Is::affine, logical = step.dtype == DType::boolean;
    switch (static_cast<Opcode>(step.code)) {
      case Opcode::add: return affine ? combine(a, b, 1) : only(a.is == Is::lowest || b.is == Is::lowest, Is::lowest);
      case Opcode::subtract: return affine ? combine(a, b, -1) : only(a.is == Is::lowest, Is::lowest);
      case Opcode::multiply: return only(a.is == Is::zero || b.is == Is::zero, Is::zero);
      case Opcode::divide: return only(a.is == Is::zero, Is::zero);
      case Opcode::exp: return only(a.is == Is::lowest, Is::zero);
      case Opcode::less: return affine ? compare(combine(a, b, -1), 0) : Known{};
      case Opcode::less_equal: return affine ? compare(combine(a, b, -1), 1) : Known{};
      case Opcode::bit_and: return only(logical && (a.is == Is::zero || b.is == Is::zero), Is::zero);
      case Opcode::bit_or: return only(logical && (a.is == Is::set || b.is == Is::set), Is::set);
      case Opcode::select:
        return a.is == Is::set ? b : a.is == Is::zero ? c : only(b.is == c.is && b.is != Is::affine, b.is);
      case Opcode::cast: return only(a.is == Is::zero || (a.is == Is::lowest && is_floating(step.dtype)), a.is);
      default: return {};
    }
  }

  Drafted& draft_;
  int kernel_;
  int row_ = -1, column_ = -1;  // loops of the current stage
  bool possible_ = true, has_diagonal_ = false;
  Ref reach_ = 0;
  List<Wide> wide_;
};

}  // namespace weft::detail
