// Runs a convolution stage as tiles of its routine.
#pragma once

#include <weft/cpu/convolution/routine.hpp>
#include <weft/cpu/walk.hpp>
#include <weft/schedule/windows.hpp>

namespace weft::detail::inline WEFT_ISA {

/// A box of a convolution's loops, which threads can share.
class ConvolutionWalk {
 public:
  /// `firsts` and `extents` give the box, and `origins` where each operand is at its corner.
  ConvolutionWalk(const Plan& plan, const ConvolutionShape& shape, const Nest& nest, const index_t* firsts,
                  const index_t* extents, const Origin* origins)
      : routine_(*static_cast<const ConvolutionRoutine*>(nest.routine)),
        tile_{shape,
              {{}, {1, 1, 1, 1, 1}},
              {nest.operands[0].data, nest.operands[0].start, {}},
              nest.operands[1].data,
              {origins[2].data, origins[2].start, {}},
              nullptr,
              false,
              nullptr} {
    const Operand* const further = nest.operands + 3;
    const int count = nest.stage->access_count - 3;
    const bool finishes = nest.stage->dtype == DType::float32;
    if (finishes) {
      if (count % 2 == 1) tile_.finish.bias = first_of<float>(further[0]);
      if (count >= 2) {
        tile_.finish.scale = first_of<float>(further[count - 2]);
        tile_.finish.shift = first_of<float>(further[count - 1]);
      }
    } else if (count > 0) {
      tile_.fill = first_of<void>(further[0]);
    }
    if (nest.stage->number_count > ConvolutionShape::numbers) {
      const Ref* const bounds = plan.numbers + nest.stage->first_number + ConvolutionShape::numbers;
      tile_.finish.low = simd::as<float>(static_cast<std::uint32_t>(bounds[0]));
      tile_.finish.high = simd::as<float>(static_cast<std::uint32_t>(bounds[1]));
    }
    const int loops = nest.stage->parallel;
    if (!finishes && count > 1) {
      tile_.offsets = first_of<std::int32_t>(further[1]);
      tile_.offset_step = further[1].strides[loops - 1];
    }
    for (int loop = 0; loop < loops; ++loop) {
      const int axis = loop == 0 ? 0 : loop + image_axes - loops;
      tile_.region.first[axis] = firsts[loop];
      tile_.region.size[axis] = extents[loop];
      tile_.data.strides[axis] = nest.operands[0].strides[axis == channel_at ? loops : loop];
      tile_.result.strides[axis] = nest.operands[2].strides[loop];
      tile_.result.start -= firsts[loop] * tile_.result.strides[axis];
    }
  }

  /// Chooses the axis along which to cut the box for this many threads, and returns the number of pieces.
  index_t cut(int threads) {
    index_t most = 0;
    for (int axis = 0; axis < image_axes; ++axis) {
      if (tile_.region.size[axis] == 0) return 0;
      // Threads that share out the channels each prepare all of the data, but read only their own weights.
      const index_t pieces = smaller<index_t>(pieces_of(tile_.region.size[axis], granule(axis)), threads);
      if (pieces > most || (pieces == most && axis == channel_at && has_few_pixels())) most = pieces, axis_ = axis;
    }
    return pieces_ = most;
  }

  void run(index_t piece, Worker& worker) const {
    ConvolutionTile tile = tile_;
    const index_t size = tile.region.size[axis_], unit = granule(axis_), units = pieces_of(size, unit);
    const index_t first = units * piece / pieces_ * unit;
    tile.region.first[axis_] += first;
    tile.region.size[axis_] = smaller(units * (piece + 1) / pieces_ * unit, size) - first;
    tile.workspace = worker.products[0].memory;
    tile.resumes = std::exchange(worker.products[0].packed_from, tile.packed) != nullptr;
    routine_.run(tile);
  }

 private:
  template <class T>
  static const T* first_of(const Operand& operand) {
    const void* const first = operand.data == nullptr ? nullptr : operand.data + operand.start * operand.element_bytes;
    return static_cast<const T*>(first);
  }

  index_t granule(int axis) const {
    return axis == 0 ? 1 : axis < channel_at ? 4 : tile_.shape.groups == 1 ? 64 : 16 * tile_.shape.filters;
  }
  /// Winograd's method uses a weight once for each square.
  bool has_few_pixels() const {
    const index_t* size = tile_.region.size;
    return size[0] * size[1] * size[2] * size[3] <= size[channel_at] * tile_.shape.side * tile_.shape.side;
  }

  const ConvolutionRoutine& routine_;
  ConvolutionTile tile_;
  int axis_ = 0;
  index_t pieces_ = 1;
};

}  // namespace weft::detail::inline WEFT_ISA
