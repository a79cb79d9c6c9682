// A stage as one run sees it, with its extents, strides and addresses filled in.
#pragma once

#include <utility>

#include <weft/cpu/block.hpp>
#include <weft/cpu/simd/copy.hpp>

namespace weft::detail::inline WEFT_ISA {

/// An Access with its numbers filled in. The stride after the stage's last loop is 0.
struct Operand {
  Action action;
  bool in_lanes;
  bool in_tile;  // it lies in the worker's tile memory, at byte `place`
  int element_bytes;
  std::byte* data;
  index_t place;
  index_t start;
  index_t strides[max_loops + 1];
};

/// A Stage with its numbers filled in.
struct Nest {
  const Stage* stage;
  const void* routine;  // a Routine, or a ProductRoutine
  int lane;
  int product;      // which of its kernel's products it is
  bool far, flows;  // as in a Box
  Operand* operands;
  const simd::StridedCopies* copies;
  index_t extents[max_loops + 1];

  const Operand* begin() const { return operands; }
  const Operand* end() const { return operands + stage->access_count; }

  /// At most how many bytes an operand touches.
  double bytes_of(const Operand& operand) const {
    double bytes = operand.element_bytes;
    WEFT_SHORT
    for (int loop = 0; loop < stage->loops; ++loop)
      bytes *= operand.strides[loop] == 0 ? 1 : static_cast<double>(extents[loop]);
    return bytes;
  }

  /// If all operands are contiguous along another loop than the lanes', as column-major ones are, swaps the two.
  /// Many rows of one element become the lanes too.
  void follow_memory() {
    for (int loop = 0; loop < stage->loops; ++loop) {
      const bool lone = extents[lane] == 1 && loop == lane - 1 && extents[loop] >= 64;
      bool swaps = extents[loop] > 1 && (loop < stage->parallel) == (lane < stage->parallel), gains = lone;
      for (const Operand& operand : *this) {
        swaps = swaps && (operand.in_lanes ? operand.strides[loop] == 1 || lone
                                           : operand.strides[loop] == 0 && operand.strides[lane] == 0);
        gains = gains || (operand.in_lanes && operand.strides[lane] != 1);
      }
      if (!swaps || !gains || static_cast<const Routine*>(routine)->finds) continue;
      std::swap(extents[loop], extents[lane]);
      WEFT_SHORT
      for (int i = 0; i < stage->access_count; ++i) std::swap(operands[i].strides[loop], operands[i].strides[lane]);
    }
  }
};

/// If a kernel moves so many bytes that the start of a result would have left the caches by its end, its large results
/// are written past them. One that it also reads or prefetches is in cache by then. The nests' operands are adjacent.
WEFT_NOINLINE inline void choose_flows(Nest* first, Nest* last) {
  constexpr double fewest_moved = 20 << 20, fewest_written = 4 << 20;
  const auto is_read = [first](const Operand& operand, const Operand* before) {
    const Operand* other = first->begin();
    while (other != before && (other->data != operand.data || writes(other->action))) ++other;
    return other != before;
  };
  double moved = 0;
  for (const Nest* nest = first; nest != last; ++nest) {
    for (const Operand& operand : *nest) {
      if (operand.in_lanes && !operand.in_tile && !is_read(operand, &operand)) moved += nest->bytes_of(operand);
    }
  }
  for (Nest* nest = first; moved >= fewest_moved && nest != last; ++nest) {
    const Operand& result = nest->end()[-1];
    nest->flows = !result.in_tile && nest->bytes_of(result) >= fewest_written && result.strides[nest->lane] == 1 &&
                  !is_read(result, last[-1].end());
  }
}

}  // namespace weft::detail::inline WEFT_ISA
