// Decides at run time how to cut a stage's loop nest into calls of its block, whatever its extents and strides.
// The decision never depends on the number of threads.
#pragma once

#include <bit>

#include <weft/cpu/nest.hpp>
#include <weft/schedule/direct.hpp>

namespace weft::detail::inline WEFT_ISA {

constexpr index_t pieces_of(index_t extent, index_t piece) { return extent <= piece ? 1 : groups_of(extent, piece); }

/// Bytes in which a worker brings together the lanes of operands that are strided or repeated.
constexpr index_t staging_bytes(int operands) { return (index_t{24} << 10) + 256 * operands; }
/// The most totals that one task keeps for each reduction.
inline constexpr index_t most_totals = 2048;

struct Cut {
  index_t extents[max_loops + 1];  // loops that continue one another are merged, leaving a 1
  index_t blocks[max_loops + 1];
  int outer, rows, lane;  // the loops of the box
  index_t fold;           // short rows are run this many at a time, as one long row
  index_t tasks, steps;   // the number of blocks along the parallel loops, and along the reduced ones
  bool stages, partial;
  bool plain;  // it is one call of the block on the operands as they are; then only the box's extents are set

  WEFT_NOINLINE void plan(const Nest& nest, const index_t* given) {
    const int loops = nest.stage->loops;
    const auto& routine = *static_cast<const Routine*>(nest.routine);
    WEFT_SHORT
    for (int loop = 0; loop <= loops; ++loop) {
      extents[loop] = loop < loops ? given[loop] : 1;
      blocks[loop] = 1;
    }
    lane = nest.lane;
    fold = 1;
    merge_loops(nest);
    choose_box(nest, routine);
    if (is_small_and_plain(nest)) return;
    choose_fold(nest, routine);
    choose_blocks(nest, routine);
    tasks = steps = 1;
    for (int loop = 0; loop < loops; ++loop) {
      (is_reduced(nest, loop) ? steps : tasks) *= extents[loop] == 0 ? 0 : pieces_of(extents[loop], blocks[loop]);
    }
    partial = partial || steps != 1;
    plain = tasks == 1 && !partial && !stages && fold == 1;
  }

  static bool is_reduced(const Nest& nest, int loop) {
    return loop >= nest.stage->parallel && loop < nest.stage->loops;
  }
  bool is_staged(const Operand& operand) const {
    return operand.in_lanes &&
           ((operand.strides[lane] != 1 && extents[lane] > 1) || (fold > 1 && operand.strides[rows] == 0));
  }
  /// Whether staging would do the whole job. Then neither its buffer nor the block is used.
  bool only_copies(const Nest& nest) const { return stages && fold == 1 && is_copy(nest); }

 private:
  static bool is_copy(const Nest& nest) {
    return nest.stage->step_count == 2 && nest.operands[0].action == Action::load &&
           nest.operands[1].action == Action::store;
  }

  static constexpr index_t task_elements = 16384;

  void merge_loops(const Nest& nest) {
    for (int loop = nest.stage->loops - 2, inner = loop + 1; loop >= 0; --loop) {
      if (extents[loop] == 1) continue;
      bool merges = is_reduced(nest, loop) == is_reduced(nest, inner) && loop != lane;
      WEFT_SHORT
      for (const Operand& operand : nest)
        merges = merges && operand.strides[loop] == operand.strides[inner] * extents[inner];
      if (merges) {
        extents[inner] *= extents[loop];
        extents[loop] = 1;
      } else {
        inner = loop;
      }
    }
  }

  /// The first operand whose lanes lie apart, or null.
  const Operand* apart_in_lanes(const Nest& nest) const {
    WEFT_SHORT
    for (const Operand& operand : nest) {
      if (operand.in_lanes && absolute(operand.strides[lane]) > 1) return &operand;
    }
    return nullptr;
  }

  /// The free loop that best continues the lanes in memory, preferring a parallel one unless `reduced`.
  int next_loop(const Nest& nest, int taken, bool reduced) const {
    const Operand* const apart = apart_in_lanes(nest);
    int best = nest.stage->loops;
    WEFT_SHORT
    for (int loop = 0, merit = 0; loop < nest.stage->loops; ++loop) {
      if (loop == lane || loop == taken || extents[loop] == 1) continue;
      const int own =
          1 + (is_reduced(nest, loop) == reduced ? 2 : 0) + (apart != nullptr && apart->strides[loop] == 1 ? 1 : 0);
      if (own >= merit) {
        merit = own;
        best = loop;
      }
    }
    return best;
  }

  void choose_box(const Nest& nest, const Routine& routine) {
    const bool across = routine.sweep == Sweep::across;
    rows = next_loop(nest, -1, across);
    if (across && !is_reduced(nest, rows)) rows = nest.stage->loops - 1;
    outer = next_loop(nest, rows, false);
    if (routine.sweep == Sweep::map && !routine.in_strips && extents[rows] < 8 && extents[outer] >= 64 &&
        extents[lane] < 4 * routine.lanes && apart_in_lanes(nest) == nullptr)
      std::swap(rows, outer);  // a few short rows would not repay the start of their loop
    partial = is_reduced(nest, outer) || (!across && is_reduced(nest, rows));
    // With nothing to reduce the block is never called, and the results come from fresh totals.
    WEFT_SHORT
    for (int loop = nest.stage->parallel; loop < nest.stage->loops; ++loop) partial = partial || extents[loop] == 0;
    WEFT_SHORT
    for (const Operand& operand : nest)
      partial = partial || (across && operand.action == Action::reduce && operand.strides[lane] != 1);
  }

  /// Spares a stage of a few elements the rest of the planning, which would take longer than the stage.
  bool is_small_and_plain(const Nest& nest) {
    plain = !partial && nest.stage->loops <= 2 && extents[outer] == 1 && extents[rows] <= 16 && extents[lane] <= 1024 &&
            extents[rows] * extents[lane] > 0;
    for (const Operand& operand : nest) plain = plain && !is_staged(operand);
    return plain;
  }

  /// Rows can run together if every operand either continues from one to the next or is the same in all.
  void choose_fold(const Nest& nest, const Routine& routine) {
    const index_t length = extents[lane], group = 4 * index_t{routine.lanes};
    if (routine.sweep == Sweep::along || routine.finds || length == 0 || length >= 2 * group || length % group == 0)
      return;
    // The fewest rows that fill whole groups, or else whole vectors; both sizes are powers of two.
    const int twos = std::countr_zero(static_cast<std::uint64_t>(length));
    index_t count = larger(group >> twos, index_t{1});
    if (count * length > 1024) count = larger(count / 4, index_t{1});
    if (count == 1 || extents[rows] < 8 * count || count * length > most_totals) return;
    index_t staged_bytes = 0;
    const bool restages = routine.sweep == Sweep::map && length > 1 && !is_copy(nest);
    for (const Operand& operand : nest) {
      const bool addressed = operand.in_lanes || operand.action == Action::reduce;
      const bool repeats = operand.strides[rows] == 0 && (addressed || operand.strides[lane] == 0);
      // A staged copy has no gaps between its rows.
      const bool continues = operand.strides[lane] == 1 ? operand.strides[rows] == length : restages;
      if (!repeats && !(operand.in_lanes && continues)) return;
      if (repeats && operand.action == Action::store) return;
      if (operand.in_lanes && (repeats || operand.strides[lane] != 1))
        staged_bytes += count * length * operand.element_bytes;
    }
    if (staged_bytes > staging_bytes(0)) return;
    fold = count;
    partial = routine.sweep == Sweep::across;
  }

  void choose_blocks(const Nest& nest, const Routine& routine) {
    const bool across = routine.sweep == Sweep::across;
    index_t staged_bytes = 0;
    bool by_rows = false, by_outer = false, crosswise = false;
    for (const Operand& operand : nest) {
      if (!is_staged(operand)) continue;
      staged_bytes += operand.element_bytes;
      by_rows = by_rows || operand.strides[rows] != 0;
      by_outer = by_outer || operand.strides[outer] != 0;
      for (const int loop : {rows, outer})
        crosswise = crosswise ||
                    (operand.strides[loop] != 0 && absolute(operand.strides[loop]) < absolute(operand.strides[lane]));
    }
    // Short rows are copied faster without the block's masks.
    stages = staged_bytes > 0 || (is_copy(nest) && extents[lane] < 4 * routine.lanes && extents[rows] >= 64);
    const index_t room = staged_bytes > 0 ? larger(staging_bytes(0) / staged_bytes, index_t{16}) : task_elements;
    const auto take = [&](int loop, index_t most) {
      return blocks[loop] = larger(smaller(extents[loop], most), index_t{1});
    };
    // Nearly equal blocks, in multiples of `unit`, and so many that threads can share them evenly.
    const auto share = [&](int loop, index_t most, index_t unit) {
      if (extents[loop] <= most || most < 4 * unit) return take(loop, most);
      const index_t least = groups_of(extents[loop], most), count = least == 2 ? 2 : groups_of(least, index_t{4}) * 4;
      return take(loop, smaller(most, groups_of(extents[loop], count * unit) * unit));
    };

    if (only_copies(nest) && nest.operands[0].in_tile) {
      // The source is in cache, so the destination is written as a few long streams.
      take(rows, larger(task_elements / 64 / take(lane, task_elements / 16), index_t{1}) * 16);
      take(outer, task_elements / (blocks[lane] * blocks[rows]));
      return;
    }

    index_t most_rows = most_totals;
    if (across) {
      partial = partial || extents[rows] > most_rows_across;
      most_rows =
          by_rows ? most_rows_across
                  : larger(4 * task_elements / (32 * fold * larger(extents[lane], index_t{1})), index_t{2}) * 32 * fold;
    }
    // A task takes about as long whatever the steps, so that its set-up is not felt.
    const int work = nest.stage->work;
    const index_t elements = task_elements * (stages && fold == 1 ? 1
                                              : work <= 3         ? 4
                                              : work <= 6         ? 3
                                              : work <= 12        ? 2
                                                                  : 1);
    index_t most_lanes = across ? most_totals : elements;
    if (stages && fold == 1) {
      // A transposition wants a square, and any other copy long rows.
      const index_t beside = !crosswise ? (across ? 8 : 1)
                                        : (by_rows ? smaller(extents[rows], smaller(most_rows, index_t{64})) : 1) *
                                              (by_outer ? smaller(extents[outer], index_t{16}) : 1);
      most_lanes = smaller(smaller(most_lanes, room), larger(room / larger(beside, index_t{1}) / 64 * 64, index_t{64}));
    }
    const index_t width = stages ? take(lane, most_lanes) : share(lane, most_lanes, 256);
    if (!across)
      most_rows =
          larger(smaller(routine.sweep == Sweep::map ? elements : most_rows, elements / width) / fold, index_t{1}) *
          fold;
    if (routine.in_strips) most_rows = pieces_of(most_rows, strip_rows * fold) * strip_rows * fold;
    if (!across && by_rows) most_rows = larger(most_rows, index_t{64});
    const index_t together = across ? 32 : routine.in_strips || routine.sweep == Sweep::along ? strip_rows : 1;
    const index_t height =
        by_rows ? take(rows, smaller(most_rows, room / width)) : share(rows, most_rows, fold * together);

    index_t most_outer = 4 * task_elements / (width * height);
    if (by_outer) most_outer = smaller(most_outer, room / (width * (by_rows ? height : fold)));
    const bool whole = !partial && height >= extents[rows] && (across || width >= extents[lane]) &&
                       nest.stage->loops - nest.stage->parallel <= 1;
    if (routine.sweep != Sweep::map && !whole)
      most_outer = smaller(most_outer, most_totals / (across ? width * fold : height));
    share(outer, most_outer, 1);
  }
};

}  // namespace weft::detail::inline WEFT_ISA
