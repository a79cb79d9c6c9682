// A padded copy of the data that a region of an 8-bit convolution reads. In it every window has the same form.
#pragma once

#include <weft/cpu/bytes/tile.hpp>
#include <weft/cpu/convolution/staging.hpp>
#include <weft/cpu/cut.hpp>

namespace weft::detail::inline WEFT_ISA::bytes {

/// Channels are copied in blocks, each of which starts `pitch` bytes after the last. The gaps hold anything.
struct ChannelBlocks {
  index_t channels, pitch;
};

/// One axis of a copy. It has each position from the first window to the last or, if that is fewer, each tap of each
/// window: it is `unrolled`.
struct CopiedAxis {
  CopiedAxis() = default;
  CopiedAxis(const WindowAxis& axis, index_t first_window, index_t windows)
      : first(first_window * axis.stride - axis.before), size((windows - 1) * axis.stride + axis.span()) {
    unrolled = windows * axis.filter < size;
    if (unrolled) size = windows * axis.filter;
    window_step = unrolled ? axis.filter : axis.stride;
    tap_step = unrolled ? 1 : axis.dilation;
  }

  /// The position in the data.
  index_t source(const WindowAxis& axis, index_t at) const {
    return first + (unrolled ? at / axis.filter * axis.stride + at % axis.filter * axis.dilation : at);
  }

  index_t first, size, window_step, tap_step;
  bool unrolled;
};

struct TriplesToQuads {
  static constexpr int source(int i, int) { return i / 4 * 3 + i % 4; }
};

/// Copies a matrix of pixels by channels. Up to a multiple of 4, the channels may be followed by anything.
template <Byte T>
WEFT_NOINLINE void copy_pixels(Matrix<const T> from, index_t pixels, index_t channels, T* to, index_t pitch) {
  const simd::Lines<char> target{reinterpret_cast<char*>(to), pitch};
  const simd::Lines<const char> planes{reinterpret_cast<const char*>(from.data), from.column_stride};
  const bool dense = (from.column_stride == 1 || channels == 1) && from.row_stride == channels;
  using Square = simd::Pack<T, 16>;
  if (dense && pitch == channels) return simd::copy_lines(planes, target, 1, pixels * channels);
  index_t done = 0;
  if (from.row_stride == 1 && pitch == 4) {
    for (; done < pixels; done += lanes) {
      const int count = static_cast<int>(smaller<index_t>(pixels - done, lanes));
      simd::write(to + 4 * done, gather_quads(from.from(done, 0).transposed(), channels, count), count);
    }
  } else if (dense && channels < 4 && pitch % 4 == 0) {
    for (; simd::shuffles_bytes && channels == 3 && pitch == 4 && done + 6 <= pixels; done += 4) {
      const auto triples = simd::read<Square>(from.at(done, 0));
      simd::write(to + 4 * done, simd::shuffle<TriplesToQuads>(triples, triples));
    }
    for (; done < pixels - 3; ++done) simd::write(to + done * pitch, simd::read<std::int32_t>(from.at(done, 0)));
  } else if (from.row_stride == 1 && channels >= 16) {
    const auto transpose =
        pixels >= 16 ? simd::transpose_many_lines<Square, 16, false> : simd::transpose_many_lines<Square, 16, true>;
    return transpose(planes, target, channels, pixels);
  }
  if (done < pixels) product::copy_to_rows(from.from(done, 0), pixels - done, channels, to + done * pitch, pitch);
}

/// A worker's copy, which it keeps from one tile to the next. W is the type of the weights.
template <Byte W>
class Windows {
 public:
  /// Takes its memory from `carver`. Unless it `resumes`, that memory holds nothing yet.
  Windows(const ConvolutionShape& shape, Carver& carver, bool resumes) : shape_(shape) {
    index_t window = bounded_product(shape.channels + 3, 2 * shape.groups - 1);  // the last block may be part empty
    for (const WindowAxis& axis : shape.axes) window = bounded_product(window, axis.filter);
    room_ = larger(usual_room, round_up(window, 64));
    held_ = carver.take<Region>(1);
    copy_ = carver.take<std::uint8_t>(part_stride() * simd::quad_parts);
    taps_ = carver.take<index_t>(bounded_product(shape.axes[0].filter, shape.axes[1].filter, shape.axes[2].filter));
    if (held_ != nullptr && !resumes) *held_ = {};
  }

  /// Calls `run(part)` on parts that make up a tile's region, each time with a copy of its data. The copy is staged if
  /// `stages`, and then flipped if `flip`.
  template <std::invocable<const Region&> Run>
  void for_each_part(const ConvolutionTile& tile, Region region, ChannelBlocks blocks, bool stages, bool flip,
                     const Run& run) {
    Region read = region;  // but along the channels, the data's
    read.first[channel_at] = region.first[channel_at] / shape_.filters * shape_.channels;
    read.size[channel_at] = pieces_of(region.size[channel_at], shape_.filters) * shape_.channels;
    index_t bytes = pieces_of(read.size[channel_at], blocks.channels) * blocks.pitch;
    for (int i = 2; i >= 0; --i) {
      axes_[i] = {shape_.axes[i], region.first[i + 1], region.size[i + 1]};
      pitches_[i + 1] = bytes;
      bytes = bounded_product(bytes, axes_[i].size);
    }
    pitches_[0] = bytes;
    bytes = bounded_product(bytes, region.size[0]);
    if (bytes <= room_) {
      if (!convolution::same_along(std::exchange(*held_, read), read, image_axes)) {
        copy(tile, read, blocks);
        if (stages && (flip || simd::quad_parts > 1))
          stage_run<W>(copy_, round_up(bytes, 64), copy_, part_stride(), flip);
      }
      first_ = copy_;
      return run(region);
    }
    int axis = 0;
    while (region.size[axis] == 1) ++axis;
    const index_t size = std::exchange(region.size[axis], region.size[axis] / 2);
    for_each_part(tile, region, blocks, stages, flip, run);
    region.first[axis] += region.size[axis];
    region.size[axis] = size - region.size[axis];
    for_each_part(tile, region, blocks, stages, flip, run);
  }

  /// Makes a tile's region the current part with no copy, if its windows lie inside the data and have whole quads.
  bool borrow(const ConvolutionTile& tile, ChannelBlocks blocks) {
    const Region& region = tile.region;
    const Image<const std::uint8_t> data = tile.data.as<const std::uint8_t>();
    if (data.strides[channel_at] != 1 || blocks.channels != blocks.pitch ||
        shape_.channels * shape_.groups % blocks.channels != 0)
      return false;
    index_t corner[channel_at] = {region.first[0]};
    for (int i = 0; i < 3; ++i) {
      const WindowAxis& axis = shape_.axes[i];
      corner[i + 1] = region.first[i + 1] * axis.stride - axis.before;
      if (corner[i + 1] < 0 || corner[i + 1] + (region.size[i + 1] - 1) * axis.stride + axis.span() > axis.input)
        return false;
      axes_[i].window_step = axis.stride;
      axes_[i].tap_step = axis.dilation;
    }
    for (int i = 0; i < channel_at; ++i) pitches_[i] = data.strides[i];
    first_ = data.data + (data.offset(corner) + region.first[channel_at] / shape_.filters * shape_.channels);
    return true;
  }

  /// A whole pack can be read from any byte of a window that was copied.
  index_t part_stride() const { return room_ + 64; }
  /// From one window to the next, and from one tap to the next, along a spatial axis.
  index_t window_step(int axis) const { return axes_[axis].window_step * pitches_[axis + 1]; }
  index_t tap_step(int axis) const { return axes_[axis].tap_step * pitches_[axis + 1]; }

  /// Lists the offsets of a window's taps, but only of every `every`-th along the last axis.
  Taps list_taps(index_t every) const {
    index_t* end = taps_;
    for (index_t z = 0; z < shape_.axes[0].filter; ++z) {
      for (index_t y = 0; y < shape_.axes[1].filter; ++y) {
        for (index_t x = 0; x < shape_.axes[2].filter; x += every)
          *end++ = z * tap_step(0) + y * tap_step(1) + x * tap_step(2);
      }
    }
    return {taps_, end};
  }

  /// Calls `visit` on each line of the current part.
  template <std::invocable<Line> Visit>
  WEFT_INLINE void for_each_line(const Image<void>& result, const Region& part, const Visit& visit) const {
    for (index_t image = 0; image < part.size[0]; ++image) {
      for (index_t z = 0; z < part.size[1]; ++z) {
        for (index_t y = 0; y < part.size[2]; ++y) {
          const index_t at[] = {part.first[0] + image, part.first[1] + z, part.first[2] + y, part.first[3]};
          visit(Line{first_ + image * pitches_[0] + z * window_step(0) + y * window_step(1),
                     static_cast<std::int32_t*>(result.data) + (result.offset(at) + part.first[channel_at]),
                     part.size[3], window_step(2), result.strides[3]});
        }
      }
    }
  }

 private:
  static constexpr index_t usual_room = 256 << 10;

  WEFT_NOINLINE void copy(const ConvolutionTile& tile, const Region& read, ChannelBlocks blocks) const {
    const Image<const std::uint8_t> data = tile.data.as<const std::uint8_t>();
    const int fill = tile.fill == nullptr ? 0 : *static_cast<const std::uint8_t*>(tile.fill);
    const auto inside = [&](int axis, index_t at) { return at >= 0 && at < shape_.axes[axis].input; };
    std::uint8_t* to = copy_;
    for (index_t image = read.first[0]; image < read.end(0); ++image) {
      for (index_t z = 0; z < axes_[0].size; ++z) {
        for (index_t y = 0; y < axes_[1].size; ++y, to += pitches_[2]) {
          const index_t at[] = {image, axes_[0].source(shape_.axes[0], z), axes_[1].source(shape_.axes[1], y), 0};
          if (!inside(0, at[1]) || !inside(1, at[2]) || shape_.axes[2].input == 0) {
            __builtin_memset(to, fill, static_cast<std::size_t>(pitches_[2]));
            continue;
          }
          const Matrix<const std::uint8_t> line{data.data + data.offset(at), data.strides[3], data.strides[channel_at]};
          copy_line(line.from(0, read.first[channel_at]), read.size[channel_at], blocks, fill, to);
        }
      }
    }
  }

  void copy_line(Matrix<const std::uint8_t> line, index_t channels, ChannelBlocks blocks, int fill,
                 std::uint8_t* to) const {
    const WindowAxis& axis = shape_.axes[2];
    const index_t passes = axes_[2].unrolled ? axis.filter : 1, step = axes_[2].unrolled ? axis.stride : 1;
    const index_t pixels = axes_[2].size / passes, pitch = passes * pitches_[3];
    const index_t block = blocks.channels == blocks.pitch ? channels : blocks.channels;
    for (index_t pass = 0; pass < passes; ++pass, to += pitches_[3]) {
      // The pixels from `low` to below `high` are inside the data.
      const index_t first = axes_[2].source(axis, pass);
      const index_t low = smaller(first < 0 ? pieces_of(-first, step) : 0, pixels);
      const index_t high = smaller(first < axis.input ? pieces_of(axis.input - first, step) : 0, pixels);
      for (index_t at = low == 0 ? high : 0; at < pixels; at = at + 1 == low ? high : at + 1)
        __builtin_memset(to + at * pitch, fill, static_cast<std::size_t>(pitches_[3]));
      for (index_t channel = 0, at = 0; low < high && channel < channels; channel += block, at += blocks.pitch) {
        copy_pixels<std::uint8_t>({line.at(first + low * step, channel), step * line.row_stride, line.column_stride},
                                  high - low, smaller(block, channels - channel), to + low * pitch + at, pitch);
      }
    }
  }

  const ConvolutionShape& shape_;
  index_t room_;
  Region* held_;
  std::uint8_t* copy_;
  index_t* taps_;
  const std::uint8_t* first_ = nullptr;  // window of the current part
  CopiedAxis axes_[3];
  index_t pitches_[channel_at];  // of the copy's batch and spatial axes
};

}  // namespace weft::detail::inline WEFT_ISA::bytes
