// Runs a stage's loop nest as its Cut says: box by box, staging strided operands and keeping totals.
#pragma once

#include <weft/cpu/cut.hpp>
#include <weft/cpu/scratch.hpp>

namespace weft::detail::inline WEFT_ISA {

/// Where an operand starts for the current tile.
struct Origin {
  std::byte* data;
  index_t start;
};

/// The bytes that one task's totals take, for this many reductions.
constexpr index_t totals_bytes(int reductions) { return reductions * most_totals * 16; }

/// A product's workspace, and the B that lies packed in it.
struct ProductRoom {
  std::byte* memory;
  const void* packed_from;
  index_t columns, terms;
};

/// One thread's working memory. No two share a cache line.
struct alignas(alignment) Worker {
  std::byte* tile;
  std::byte* staging;
  std::byte* totals;
  ProductRoom products[most_products];
  Origin* origins;
  Cursor* cursors;
  Cursor* plain_cursors;  // of every stage whose Cut is plain, as of the last tile
  Origin* staged;         // for each operand, the start and the size of what is in its staging buffer
  Cut* cuts;              // for each stage
  index_t tile_size[max_rank];
};

class Walk {
 public:
  Walk(const Nest& nest, const Cut& cut, const Origin* origins, Worker& worker)
      : nest_(nest),
        cut_(cut),
        routine_(*static_cast<const Routine*>(nest.routine)),
        origins_(origins),
        worker_(worker),
        count_(nest.stage->access_count) {}

  /// Runs whole tasks.
  WEFT_NOINLINE void run(index_t first, index_t last) {
    for (index_t task = first; task < last; ++task) {
      accumulate(task, 0, cut_.steps, worker_.totals);
      if (cut_.partial) finish(task, worker_.totals);
    }
  }

  /// Runs some of a task's steps, into fresh totals.
  WEFT_NOINLINE void accumulate(index_t task, index_t first, index_t last, std::byte* totals) {
    move_to(task, false);
    if (cut_.partial)
      for_each_reduction(
          [&](const Operand&, int, const TotalsKit& kit, index_t at) { kit.start(totals + at, totals_count()); });
    for (index_t step = first; step < last; ++step) {
      move_to(step, true);
      run_box(totals);
    }
  }

  void merge(std::byte* into, const std::byte* from) const {
    for_each_reduction([&](const Operand&, int, const TotalsKit& kit, index_t at) {
      kit.merge(into + at, from + at, totals_count());
    });
  }

  /// Writes a task's results from its totals.
  WEFT_NOINLINE void finish(index_t task, std::byte* totals) {
    move_to(task, false);
    const int inner = totals_loop();
    const index_t length = Cut::is_reduced(nest_, inner) ? 1 : size_[inner],
                  lines = Cut::is_reduced(nest_, cut_.outer) ? 1 : size_[cut_.outer];
    for_each_reduction([&](const Operand& operand, int i, const TotalsKit& kit, index_t at) {
      for (index_t line = 0; line < lines; ++line) {
        std::byte* own = totals + at + line * totals_line() * kit.bytes;
        for (index_t copy = 1; copy < cut_.fold; ++copy) kit.merge(own, own + copy * length * kit.bytes, length);
        kit.finish(own, origins_[i].data, start_of(i, nest_.stage->parallel) + line * operand.strides[cut_.outer],
                   operand.strides[inner], length);
      }
    });
  }

 private:
  template <class Visit>
  void for_each_reduction(Visit visit) const {
    for (int i = 0, which = 0; i < count_; ++i) {
      if (nest_.operands[i].action != Action::reduce) continue;
      visit(nest_.operands[i], i, *routine_.kits[which], totals_bytes(which));
      ++which;
    }
  }

  /// Totals are laid out as lines along the outer loop, of items along this loop.
  int totals_loop() const { return routine_.sweep == Sweep::across ? cut_.lane : cut_.rows; }
  index_t totals_line() const {
    return Cut::is_reduced(nest_, totals_loop()) ? 1 : cut_.blocks[totals_loop()] * cut_.fold;
  }
  index_t totals_count() const {
    return totals_line() * (Cut::is_reduced(nest_, cut_.outer) ? 1 : cut_.blocks[cut_.outer]);
  }

  /// Goes to block `number` along the reduced loops, or along the others.
  void move_to(index_t number, bool reduced) {
    for (int loop = nest_.stage->loops; loop >= 0; --loop) {
      if (Cut::is_reduced(nest_, loop) != reduced) continue;
      at_[loop] = 0;
      if (number > 0 && cut_.blocks[loop] < cut_.extents[loop]) {
        const index_t pieces = pieces_of(cut_.extents[loop], cut_.blocks[loop]);
        at_[loop] = number % pieces * cut_.blocks[loop];
        number /= pieces;
      }
      size_[loop] = smaller(cut_.blocks[loop], cut_.extents[loop] - at_[loop]);
    }
  }

  index_t start_of(int i, int loops) const {
    index_t start = origins_[i].start;
    WEFT_SHORT
    for (int loop = 0; loop < loops; ++loop) start += at_[loop] * nest_.operands[i].strides[loop];
    return start;
  }

  void run_box(std::byte* totals) {
    const int loops = nest_.stage->loops;
    Box box{size_[cut_.outer], size_[cut_.rows], size_[cut_.lane], cut_.partial,
            at_[loops - 1],    nest_.far,        nest_.flows};
    for (int i = 0; i < count_; ++i) {
      const index_t* strides = nest_.operands[i].strides;
      worker_.cursors[i] = {origins_[i].data, start_of(i, loops), strides[cut_.outer], strides[cut_.rows],
                            strides[cut_.lane]};
    }
    if (cut_.only_copies(nest_)) return copy_box(box);
    if (cut_.partial) {
      const index_t line = Cut::is_reduced(nest_, cut_.outer) ? 0 : totals_line(),
                    row = Cut::is_reduced(nest_, cut_.rows) ? 0 : 1;
      for_each_reduction([&](const Operand&, int i, const TotalsKit&, index_t at) {
        worker_.cursors[i] = {totals + at, 0, line, row, 1};
      });
    }
    if (cut_.stages) stage(Action::load);
    if (cut_.fold == 1) {
      routine_.run(box, worker_.cursors);
    } else {
      run_folded(box);
    }
    if (cut_.stages) stage(Action::store);
  }

  void copy_box(const Box& box) const {
    const Cursor &from = worker_.cursors[0], &to = worker_.cursors[1];
    const int bytes = nest_.operands[0].element_bytes;
    for (index_t at = 0; at < box.outer; ++at) {
      (*nest_.copies)[bytes](from.data + (from.start + at * from.outer) * bytes, from.row, from.lane,
                             to.data + (to.start + at * to.outer) * bytes, to.row, to.lane, box.rows, box.lanes);
    }
  }

  void run_folded(Box box) const {
    const index_t whole = box.rows / cut_.fold, left = box.rows % cut_.fold, length = box.lanes;
    WEFT_SHORT
    for (int i = 0; i < count_; ++i) worker_.cursors[i].row *= cut_.fold;
    box.rows = whole;
    box.lanes = length * cut_.fold;
    if (whole > 0) routine_.run(box, worker_.cursors);
    if (left == 0) return;
    WEFT_SHORT
    for (int i = 0; i < count_; ++i) worker_.cursors[i].start += whole * worker_.cursors[i].row;
    box.rows = 1;
    box.lanes = length * left;
    routine_.run(box, worker_.cursors);
  }

  /// Before the block runs, copies operands in and points the cursors at the copies; after it, copies results out.
  WEFT_NOINLINE void stage(Action phase) {
    std::byte* buffer = worker_.staging;
    for (int i = 0; i < count_; ++i) {
      const Operand& operand = nest_.operands[i];
      if (!cut_.is_staged(operand)) continue;
      // Of the box's outer loop and rows: how far each goes, and its stride in the operand and in the copy.
      index_t counts[2], far[2], near[2];
      index_t size = size_[cut_.lane], capacity = cut_.blocks[cut_.lane];
      for (int level = 1; level >= 0; --level) {
        const int loop = level == 0 ? cut_.outer : cut_.rows;
        const index_t copies = level == 1 ? cut_.fold : 1;
        far[level] = operand.strides[loop];
        counts[level] = far[level] == 0 ? copies : size_[loop];
        near[level] = size;
        size *= counts[level];
        capacity *= far[level] == 0 ? copies : cut_.blocks[loop];
      }
      const index_t start = start_of(i, nest_.stage->loops);
      if (phase == Action::load)
        worker_.cursors[i] = {buffer, 0, far[0] == 0 ? 0 : near[0], far[1] == 0 ? 0 : near[1], 1};
      std::byte* const source = origins_[i].data + start * operand.element_bytes;
      Origin& held = worker_.staged[i];
      if (operand.action == phase &&
          (phase == Action::store || !has_staged_ || held.data != source || held.start != size)) {
        copy(operand, source, buffer, counts, far, near);
        held = {source, size};
      }
      buffer += whole_lines(capacity * operand.element_bytes);
    }
    has_staged_ = true;
  }

  void copy(const Operand& operand, std::byte* source, std::byte* buffer, const index_t* counts, const index_t* far,
            const index_t* near) const {
    const int plane = counts[1] == 1 || (counts[0] > 1 && far[1] != 0 && absolute(far[0]) < absolute(far[1])) ? 0 : 1,
              other = 1 - plane;
    const int bytes = operand.element_bytes;
    const index_t stride = operand.strides[cut_.lane], lanes = size_[cut_.lane];
    for (index_t at = 0; at < counts[other]; ++at) {
      std::byte *outside = source + at * far[other] * bytes, *inside = buffer + at * near[other] * bytes;
      if (operand.action == Action::load) {
        (*nest_.copies)[bytes](outside, far[plane], stride, inside, near[plane], 1, counts[plane], lanes);
      } else {
        (*nest_.copies)[bytes](inside, near[plane], 1, outside, far[plane], stride, counts[plane], lanes);
      }
    }
  }

  const Nest& nest_;
  const Cut& cut_;
  const Routine& routine_;
  const Origin* origins_;
  Worker& worker_;
  int count_;
  bool has_staged_ = false;
  index_t at_[max_loops + 1], size_[max_loops + 1];
};

}  // namespace weft::detail::inline WEFT_ISA
