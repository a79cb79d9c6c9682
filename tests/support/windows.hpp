// Convolutions and pools as plain loops over `double`, on (N, C, spatial...) arrays.
#pragma once

#include "support/reference.hpp"

namespace reference {

/// An empty list stands for its default. `before` and `after` are the pads.
struct Windows {
  Shape strides = {}, before = {}, after = {}, dilation = {};
  Int groups = 1;
  bool same = false;  // ONNX's SAME_UPPER, in place of the pads

  struct Axis {
    Int stride, gap, before, after, count;
  };
  Axis along(std::size_t at, Int extent, Int taps) const {
    const auto of = [&](const Shape& list, Int otherwise) { return list.empty() ? otherwise : list[at]; };
    Axis axis{of(strides, 1), of(dilation, 1), of(before, 0), of(after, of(before, 0)), 0};
    const Int span = (taps - 1) * axis.gap + 1;
    if (same) {
      const Int wanted = (extent + axis.stride - 1) / axis.stride;
      const Int total = std::max<Int>((wanted - 1) * axis.stride + span - extent, 0);
      axis.before = total / 2;
      axis.after = total - axis.before;
    }
    while (axis.count * axis.stride + span <= extent + axis.before + axis.after) ++axis.count;
    return axis;
  }
};

inline Array channels_last(const Array& x) {
  Shape shape = x.shape;
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return generate(shape, [&](const Int* i) {
    Int from[8] = {i[0], i[x.rank() - 1]};
    std::copy(i + 1, i + x.rank() - 1, from + 2);
    return x.at(from, x.rank());
  });
}
inline Array channels_first(const Array& x) {
  Array result = x;
  for (int turn = 2; turn < x.rank(); ++turn) result = channels_last(result);
  return result;
}

/// (N, C, S...) x (K, C / groups, F...) -> (N, K, S'...). The bias is a scalar or has one element per output channel.
inline Array convolution(const Array& x, const Array& weight, const Array& bias, const Windows& windows) {
  Shape shape{x.shape[0], weight.shape[0]};
  Windows::Axis axes[8] = {};
  for (std::size_t at = 2; at < x.shape.size(); ++at) {
    axes[at] = windows.along(at - 2, x.shape[at], weight.shape[at]);
    shape.push_back(axes[at].count);
  }
  const Int *extents = x.shape.data(), *taps = weight.shape.data();
  const int rank = x.rank();
  return generate(shape, [&](const Int* i) {
    const Int terms = weight.size() / taps[0], first_channel = i[1] / (taps[0] / windows.groups) * taps[1];
    double total = bias.at(i + 1, 1);
    for (Int term = 0; term < terms; ++term) {
      Int from[8] = {i[0]}, rest = term;
      bool inside = true;
      for (int at = rank - 1; at >= 2; rest /= taps[at--]) {
        from[at] = i[at] * axes[at].stride + rest % taps[at] * axes[at].gap - axes[at].before;
        inside = inside && from[at] >= 0 && from[at] < extents[at];
      }
      from[1] = first_channel + rest;
      if (inside) total += x.at(from, rank) * weight.values.data()[i[1] * terms + term];
    }
    return total;
  });
}
inline Array convolution(const Array& x, const Array& weight, const Windows& windows) {
  return convolution(x, weight, Array{{}, {0}}, windows);
}

/// Each element of (N, C, H, W) adds itself times the (C, K / groups, R, S) weight to the result, from which the pads
/// are then cut. `extra` is the output padding.
inline Array transposed_convolution(const Array& x, const Array& weight, const Array& bias, const Windows& windows,
                                    const Shape& extra = {0, 0}) {
  Shape shape{x.shape[0], weight.shape[1] * windows.groups};
  Windows::Axis axes[4] = {};
  for (std::size_t at = 2; at < 4; ++at) {
    const Windows::Axis axis = axes[at] = windows.along(at - 2, x.shape[at], weight.shape[at]);
    shape.push_back((x.shape[at] - 1) * axis.stride + (weight.shape[at] - 1) * axis.gap + 1 + extra[at - 2] -
                    axis.before - axis.after);
  }
  Array result = generate(shape, [&](const Int* i) { return bias.at(i + 1, 1); });
  generate(x.shape, [&](const Int* i) {
    const Int first = i[1] / (x.shape[1] / windows.groups) * weight.shape[1];
    generate({weight.shape[1], weight.shape[2], weight.shape[3]}, [&](const Int* j) {
      const Int row = i[2] * axes[2].stride + j[1] * axes[2].gap - axes[2].before;
      const Int column = i[3] * axes[3].stride + j[2] * axes[3].gap - axes[3].before, tap[] = {i[1], j[0], j[1], j[2]};
      if (row >= 0 && row < shape[2] && column >= 0 && column < shape[3])
        result.values.data()[((i[0] * shape[1] + first + j[0]) * shape[2] + row) * shape[3] + column] +=
            x.at(i) * weight.at(tap);
      return 0;
    });
    return 0;
  });
  return result;
}

enum class Pooling : std::uint8_t { largest, mean, mean_inside };

/// With `ceil`, a partial last window counts if it starts inside the data.
inline Array pool(const Array& x, Pooling how, const Shape& taps, const Windows& windows, bool ceil = false) {
  Shape shape = x.shape;
  Windows::Axis axes[8] = {};
  for (std::size_t at = 2; at < shape.size(); ++at) {
    Windows::Axis& axis = axes[at] = windows.along(at - 2, x.shape[at], taps[at - 2]);
    const Int next = axis.count * axis.stride - axis.before,
              covered = next - axis.stride + (taps[at - 2] - 1) * axis.gap + 1;
    shape[at] = axis.count + (ceil && covered < x.shape[at] + axis.after && next < x.shape[at] ? 1 : 0);
  }
  const Int *extents = x.shape.data(), *sizes = taps.data(), terms = count(taps);
  const int rank = x.rank();
  return generate(shape, [&](const Int* i) {
    double largest = -infinity, total = 0, counted = 0;
    for (Int term = 0; term < terms; ++term) {
      Int from[8] = {i[0], i[1]}, rest = term;
      bool inside = true, padded = true;
      for (int at = rank - 1; at >= 2; rest /= sizes[at-- - 2]) {
        from[at] = i[at] * axes[at].stride + rest % sizes[at - 2] * axes[at].gap - axes[at].before;
        inside = inside && from[at] >= 0 && from[at] < extents[at];
        padded = padded && from[at] < extents[at] + axes[at].after;
      }
      counted += (how == Pooling::mean ? padded : inside) ? 1 : 0;
      if (inside) largest = std::max(largest, x.at(from, rank));
      if (inside) total += x.at(from, rank);
    }
    return how == Pooling::largest ? largest : total / counted;
  });
}

}  // namespace reference
