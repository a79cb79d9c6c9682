// The 8-bit convolution routines, against plain loops.
#include <doctest/doctest.h>

#include <weft/cpu/bytes/convolver.hpp>

#include "support/matrices.hpp"

using namespace matrices;
using namespace weft::detail;

namespace {

struct Problem {
  ConvolutionShape shape;
  index_t outputs[3];
  int layout;  ///< Channels last, channels first, or spaced and backwards.
};

/// A seeded problem. Each method, and each way of copying channels, is drawn often.
Problem draw_problem(std::mt19937_64& random) {
  const auto among = [&](std::initializer_list<index_t> values) { return values.begin()[random() % values.size()]; };
  const index_t groups = among({1, 1, 1, 2, 3, 19, 37}), depthwise = groups > 3 ? among({0, 1}) : 0;
  const index_t channels = depthwise != 0 ? 1 : groups > 3 ? among({1, 3, 4, 17}) : among({0, 1, 2, 3, 4, 7, 16, 67});
  const index_t filters = depthwise != 0 ? 1 : groups > 3 ? among({1, 2, 5}) : among({1, 1, 3, 8, 17, 40, 70, 130});
  Problem problem{{1, 0, 0, among({1, 2}), groups, channels, filters, {}}, {}, static_cast<int>(random() % 3)};
  const index_t spatial = among({1, 2, 2, 2, 3});
  for (index_t at = 0; at < 3; ++at) {
    const index_t input = at == 2 ? among({0, 1, 5, 9, 18, 35}) : among({1, 3, 4});
    const WindowAxis axis{input, at == 2 && depthwise != 0 ? among({2, 3, 3, 5, 7}) : among({1, 2, 3, 3}),
                          among({1, 1, 2, 3}), among({1, 1, 1, 2, 9}), among({0, 1, 1, 4, -1})};
    const bool absent = at < 3 - spatial;
    problem.shape.axes[at] = absent ? WindowAxis{1, 1, 1, 1, 0} : axis;
    problem.outputs[at] = absent ? 1 : input / axis.stride + among({1, 2});
  }
  return problem;
}

/// The sum for one output. `at` is its batch, position and filter.
template <class A, class W>
index_t sum_at(const ConvolutionShape& shape, const Image<const A>& data, const W* weights, A fill, const index_t* at) {
  index_t sum = 0;
  weights += at[4] * shape.channels * shape.taps();
  for (index_t channel = 0; channel < shape.channels; ++channel) {
    for (index_t tap = 0; tap < shape.taps(); ++tap) {
      index_t offset =
          data.start + at[0] * data.strides[0] + (at[4] / shape.filters * shape.channels + channel) * data.strides[4];
      bool inside = true;
      for (index_t i = 2, rest = tap; i >= 0; rest /= shape.axes[i--].filter) {
        const WindowAxis& axis = shape.axes[i];
        const index_t position = at[i + 1] * axis.stride - axis.before + rest % axis.filter * axis.dilation;
        inside = inside && position >= 0 && position < axis.input;
        offset += position * data.strides[i + 1];
      }
      sum += (inside ? data.data[offset] : fill) * *weights++;
    }
  }
  return sum;
}

template <class A, class W>
void check_problem(const Problem& problem, std::mt19937_64& random) {
  const ConvolutionShape& shape = problem.shape;
  const index_t filters = shape.filters * shape.groups;
  const index_t extents[] = {shape.batch, shape.axes[0].input, shape.axes[1].input, shape.axes[2].input,
                             shape.channels * shape.groups};
  Image<const A> data{};
  index_t count = problem.layout == 2 ? 2 : 1;
  for (int i = 0; i < 5; ++i) {
    constexpr int channels_first[] = {3, 2, 1, 4, 0};
    const int axis = problem.layout == 1 ? channels_first[i] : 4 - i;
    data.strides[axis] = count;
    count *= extents[axis];
  }
  if (problem.layout == 2 && count > 0) data.start = (extents[3] - 1) * data.strides[3], data.strides[3] *= -1;
  const matrices::Operand<A> elements(1, count, Layout::rows, random), fill(1, 1, Layout::rows, random);
  const matrices::Operand<W> weights(filters, shape.channels * shape.taps(), Layout::rows, random);
  data.data = elements.matrix.data;

  const ConvolutionRoutine& routine = Convolver<A, W, false, true>::routine;
  Sizes sizes;
  const Room packed(sizes.guess(packed_byte_count(sizes, shape).ref)), workspace(routine.workspace_bytes(shape));
  routine.pack(shape, weights.matrix.data, packed.data);

  const Region whole{{}, {shape.batch, problem.outputs[0], problem.outputs[1], problem.outputs[2], filters}};
  Image<void> result{};
  count = 1;
  for (int axis = 4; axis >= 0; count *= whole.size[axis--]) result.strides[axis] = count;
  std::vector<std::int32_t> sums(static_cast<std::size_t>(count), 77);
  result.data = sums.data();
  // Tiles run backwards, so that one which writes past its end spoils the last.
  const index_t unit = shape.groups == 1 ? 64 : 16 * shape.filters, width = whole.size[3] > 20 ? 20 : whole.size[3];
  bool resumes = false;
  for (index_t x = (whole.size[3] - 1) / width * width; x >= 0; x -= width) {
    for (index_t filter = (filters - 1) / unit * unit; filter >= 0; filter -= unit) {
      Region region = whole;
      region.first[3] = x, region.size[3] = std::min(width, whole.size[3] - x);
      region.first[4] = filter, region.size[4] = std::min(unit, filters - filter);
      routine.run({shape, region, data.template as<const void>(), packed.data, result, workspace.data,
                   std::exchange(resumes, true), fill.matrix.data});
    }
  }
  int wrong = 0;
  for (index_t i = 0; i < count; ++i) {
    index_t at[5];
    for (int axis = 0; axis < 5; ++axis) at[axis] = i / result.strides[axis] % whole.size[axis];
    wrong += sums[static_cast<std::size_t>(i)] != sum_at(shape, data, weights.matrix.data, *fill.matrix.data, at);
  }
  CHECK_MESSAGE(wrong == 0, shape.groups, " groups, ", shape.channels, " to ", shape.filters, ", layout ",
                problem.layout);
}

template <class A, class W>
void check_types(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  for (int i = 0; i < 120; ++i) check_problem<A, W>(draw_problem(random), random);
  // No window crosses an edge, so the data may be read where it lies.
  for (const index_t groups : {1, 3, 36, 37})
    check_problem<A, W>(
        {{1, 0, 0, 2, groups, 4, 3, {{1, 1, 1, 1, 0}, {5, 2, 2, 2, 0}, {24, 3, 1, 1, 0}}}, {1, 2, 22}, 0}, random);
  // More data than is copied at a time, and more windows than are listed.
  check_problem<A, W>({{1, 0, 0, 2, 1, 600, 2, {{1, 1, 1, 1, 0}, {30, 1, 1, 1, 0}, {20, 2, 1, 1, 1}}}, {1, 30, 20}, 0},
                      random);
}

}  // namespace

TEST_CASE("convolutions of bytes are exact, whatever their signs") {
  check_types<std::uint8_t, std::int8_t>(1);
  check_types<std::int8_t, std::int8_t>(2);
  check_types<std::uint8_t, std::uint8_t>(3);
  check_types<std::int8_t, std::uint8_t>(4);
}
