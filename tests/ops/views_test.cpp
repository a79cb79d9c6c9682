// Views: the ops that move elements without computing.
#include "support/harness.hpp"

using namespace weft;
using namespace test;
using reference::pick;
using reference::steps;

namespace {

using Floats = Matrix<float>;

Array reshaped(const Array& x, const Shape& shape) { return {shape, x.values}; }
Array larger(const Array& a, const Array& b) { return reference::map(std::ranges::max, a, b); }
Array flipped(const Array& x, int along) { return pick(x, along, steps(x.extent(along) - 1, -1, -1)); }

/// The positions of Python's `[start:stop:step]`.
Shape python_slice(index_t extent, index_t start, index_t stop, index_t step) {
  const auto adjust = [&](index_t bound) {
    if (bound < 0) bound += extent;
    if (bound < 0) return step < 0 ? index_t{-1} : 0;
    return bound < extent ? bound : step < 0 ? extent - 1 : extent;
  };
  return steps(adjust(start), adjust(stop), step);
}

enum class Fill : std::uint8_t { value, edge, reflect, wrap };

Array padded(const Array& x, int along, index_t before, index_t after, Fill fill, double value = 0) {
  const index_t last = x.extent(along) - 1;
  Shape positions = steps(-before, last + 1 + after);
  for (index_t& at : positions) {
    if (fill == Fill::value && (at < 0 || at > last)) at = -1;
    while (fill != Fill::value && (at < 0 || at > last)) {
      if (fill == Fill::wrap) {
        at += at < 0 ? last + 1 : -last - 1;
      } else {
        at = fill == Fill::edge || last == 0 ? std::clamp<index_t>(at, 0, last) : at < 0 ? -at : 2 * last - at;
      }
    }
  }
  return pick(x, along, positions, value);
}

Array tiled(const Array& x, int along, index_t times) {
  Shape positions = steps(0, x.extent(along) * times);
  for (index_t& at : positions) at %= x.extent(along);
  return pick(x, along, positions);
}

}  // namespace

TEST_CASE("reshape, flatten, squeeze and expand_dims") {
  check<Cube<float>>("reshape", EXPR(reshape(a, a.dim(2_c), a.dim(0_c) * a.dim(1_c))),
                     WHOLE(reshaped(a, {a.extent(2), a.extent(0) * a.extent(1)})));
  check<Tensor<float, N, M, 4>>("reshape with -1", EXPR(reshape(a, 2_c, -1_c, 2_c)),
                                WHOLE(reshaped(a, {2, a.size() / 4, 2})));
  check<Cube<std::int8_t>>("flatten", EXPR(flatten(a)), WHOLE(reshaped(a, {a.size()})));
  check_once<Cube<float>>("flatten from an axis", EXPR(flatten(a, axis<-2>)),
                          WHOLE(reshaped(a, {a.extent(0), a.extent(1) * a.extent(2)})));
  check<Tensor<float, N, 1, M, 1>>("squeeze", EXPR(squeeze(a)), WHOLE(reshaped(a, {a.extent(0), a.extent(2)})));
  check<Floats>("expand_dims", EXPR(expand_dims(a, axes<1, -1>)), WHOLE(reshaped(a, {a.extent(0), 1, a.extent(1), 1})));
  check_once<Floats>("flatten of a transpose", EXPR(flatten(transpose(a))),
                     WHOLE(reshaped(reference::transpose(a, {1, 0}), {a.size()})));
  check_once<StridedView<float, N, M, K>>("reshape of a strided view", EXPR(reshape(a, K, M, N) + 0),
                                          WHOLE(reshaped(a, {a.extent(2), a.extent(1), a.extent(0)})));
  check_once<Floats, Row<float>>("flatten of a broadcast", EXPR(flatten(maximum(a, b))),
                                 WHOLE(reshaped(larger(a, b), {a.size()})));
}

TEST_CASE("reshape's types and errors") {
  const Tensor<float, N, 4> x{{1, 2, 3, 4}, {5, 6, 7, 8}};
  static_assert(typed<decltype(reshape(x, N * 4_c)), float, N * 4>);
  static_assert(typed<decltype(reshape(x, 2_c, N, -1_c)), float, 2, N, 2>);
  static_assert(typed<decltype(reshape(x, -1_c)), float, N * 4>);
  static_assert(typed<decltype(reshape(x, N * 4)), float, dyn>);
  CHECK_ELEMENTS(reshape(x, N * 4), 1, 2, 3, 4, 5, 6, 7, 8);
  const auto as = [&](int rows, int columns) { return eval(reshape(x, rows, columns)); };
  CHECK_SHAPE(as(-1, 2), 4, 2);
  CHECK_SHAPE(as(8, -1), 8, 1);
  CHECK_THROWS_WITH_AS(as(3, 3), "ShapeError: reshape: the number of elements differs: (2, 4) and (3, 3)", ShapeError);
  CHECK_THROWS_AS(as(-1, 3), ShapeError);
  CHECK_THROWS_AS(as(-1, 0), ShapeError);
  CHECK_THROWS_AS(as(-1, -1), ValueError);
  CHECK_THROWS_AS(as(-2, -4), ValueError);
  CHECK_THROWS_AS(eval(squeeze(x, axis<0>)), ShapeError);
  // 2^61 + 1 times 8 wraps around to 8.
  CHECK_THROWS_AS(eval(reshape(x, (index_t{1} << 61) + 1, 8)), ValueError);
}

TEST_CASE("transpose, flip and broadcast_to") {
  check_once<Floats>("transpose", EXPR(transpose(a)), WHOLE(reference::transpose(a, {1, 0})));
  check<Cube<double>>("transpose with axes", EXPR(transpose(a, axes<1, -1, 0>)),
                      WHOLE(reference::transpose(a, {1, 2, 0})));
  check_once<Cube<std::uint8_t>>("transpose of bytes", EXPR(transpose(a)), WHOLE(reference::transpose(a, {2, 1, 0})));
  check_once<Tensor<bf16, N, 2, M, K>>("transpose of rank 4", EXPR(transpose(a, axes<0, 2, 1, 3>)),
                                       WHOLE(reference::transpose(a, {0, 2, 1, 3})));
  check_once<Floats, Tensor<float, M, N>>("beside a dense operand", EXPR(maximum(a, transpose(b))),
                                          WHOLE(larger(a, reference::transpose(b, {1, 0}))));
  check<Floats>("flip", EXPR(flip(a)), WHOLE(flipped(flipped(a, 0), 1)));
  check_once<Cube<std::int16_t>>("flip of one axis", EXPR(flip(a, axis<-2>)), WHOLE(flipped(a, 1)));
  check<Tensor<float, N, 1>, Row<float>>(
      "broadcast_to", EXPR(broadcast_to(a, 2_c, a.dim(0_c), b.dim(0_c))),
      WHOLE(reference::generate({2, a.size(), b.size()}, [&](const index_t* i) { return a.at(i, 3); })));

  const auto stretch = [](const Tensor<float, dyn>& x) { return eval(broadcast_to(x, 3)); };
  CHECK_ELEMENTS(stretch({7}), 7, 7, 7);
  CHECK_THROWS_AS(stretch({1, 2}), ShapeError);
}

TEST_CASE("slice") {
  check<Floats>("[1::2, ::-1]", EXPR(slice(a, range(1_c, none, 2_c), range(none, none, -1_c))),
                WHOLE(flipped(pick(a, 0, steps(1, a.extent(0), 2)), 1)));
  check<Cube<float>>("[:, -1]", EXPR(slice(a, range(), -1)),
                     WHOLE(reshaped(pick(a, 1, {a.extent(1) - 1}), {a.extent(0), a.extent(2)})), {.least = 1});
  check_once<Floats>("of a slice of a computed value",
                     EXPR(slice(slice(-a, range(1, none)), range(-1), range(2, 40, 3))),
                     WHOLE(pick(pick(reference::map(std::negate(), a), 0, steps(1, a.extent(0) - 1)), 1,
                                python_slice(a.extent(1), 2, 40, 3))));
  check_once<Floats>("of a reshape", EXPR(slice(flatten(transpose(a)), range(1, none, 3))),
                     WHOLE(pick(reshaped(reference::transpose(a, {1, 0}), {a.size()}), 0, steps(1, a.size(), 3))));

  const Tensor<int, 5> five{0, 1, 2, 3, 4};
  CHECK_ELEMENTS(slice(five, range(none, none, -2)), 4, 2, 0);
  static_assert(typed<decltype(slice(five, range(1_c, -1_c))), int, 3> &&
                typed<decltype(slice(five, range(1, 3))), int, dyn>);
  static_assert(typed<decltype(slice(Floats(), range(), 0)), float, N>);
  const auto at = [&](index_t index) { return slice(five, index).item(); };
  CHECK_EQ(at(-5), 0);
  CHECK_THROWS_AS(at(5), IndexError);
  CHECK_THROWS_AS(at(-6), IndexError);
}

TEST_CASE("range follows Python's slices") {
  const auto cut = [](const Tensor<index_t, dyn>& x, index_t start, index_t stop, index_t step) {
    const Tensor result = slice(x, range(start, stop, step));
    return Shape(result.data(), result.data() + result.size());
  };
  const index_t bounds[] = {INT64_MIN, -40, -6, -5, -4, -1, 0, 1, 4, 5, 6, 40, INT64_MAX};
  for (const index_t extent : {0, 1, 5, 37}) {
    const Tensor<index_t, dyn> x = arange(extent);
    for (const index_t start : bounds) {
      for (const index_t stop : bounds) {
        for (const index_t step : {-50, -3, -1, 1, 2, 50}) {
          INFO(extent, ": ", start, ":", stop, ":", step);
          CHECK((cut(x, start, stop, step) == python_slice(extent, start, stop, step)));
        }
      }
    }
    CHECK_THROWS_AS(cut(x, 0, 1, 0), ValueError);
  }
}

TEST_CASE("narrow and split") {
  check<Floats>("narrow", EXPR(narrow(a, 1, 2_c, axis<1>)), WHOLE(pick(a, 1, {1, 2})), {.least = 3});
  check<Tensor<float, N, 3, M>>("split", EXPR(std::get<1>(split(flatten(a, axis<1>), 3_c, axis<-1>))),
                                WHOLE(reshaped(pick(a, 1, {1}), {a.extent(0), a.extent(2)})));

  const Tensor<float, N, 4> x{{1, 2, 3, 4}, {5, 6, 7, 8}, {9, 10, 11, 12}};
  static_assert(typed<decltype(narrow(x, 1, 2_c)), float, 2, 4> && typed<decltype(narrow(x, 1, 2)), float, dyn, 4>);
  const auto rows = [&](int start, int length) { return eval(narrow(x, start, length)); };
  CHECK_ELEMENTS(rows(-1, 1), 9, 10, 11, 12);
  CHECK_SHAPE(rows(3, 0), 0, 4);
  CHECK_THROWS_AS(rows(2, 2), IndexError);
  CHECK_THROWS_AS(rows(-4, 1), IndexError);
  CHECK_THROWS_AS(rows(1, -1), ValueError);

  const auto [left, right] = split(x, 2_c, axis<1>);
  static_assert(typed<decltype(left), float, N, 2>);
  CHECK_ELEMENTS(left * right, 3, 8, 35, 48, 99, 120);
  CHECK_THROWS_AS(eval(split(x, 2_c)), ShapeError);
}

TEST_CASE("pad and tile") {
  check<Floats>("pad", EXPR(pad(a, 1_c, 2_c)), WHOLE(padded(padded(a, 0, 1, 2, Fill::value), 1, 1, 2, Fill::value)));
  check_once<Matrix<std::int8_t>>("pad with a value", EXPR(pad(a, 3, 0, axis<-1>, pad_value(-7))),
                                  WHOLE(padded(a, 1, 3, 0, Fill::value, -7)));
  using Pixels = Tensor<std::uint8_t, N, M, 3>;
  check_once<Pixels>("pad before a few channels", EXPR(pad(a, 1_c, 2, axes<0, 1>)),
                     WHOLE(padded(padded(a, 0, 1, 2, Fill::value), 1, 1, 2, Fill::value)), {.low = 0});
  check_once<Pixels>("reflect there", EXPR(pad(a, 2, 1, axis<1>, pad_reflect)),
                     WHOLE(padded(a, 1, 2, 1, Fill::reflect)), {.low = 0, .least = 1});
  check<Floats>("edge", EXPR(pad(a, 2, 3, axis<0>, pad_edge)), WHOLE(padded(a, 0, 2, 3, Fill::edge)), {.least = 1});
  check_once<Floats>("reflect", EXPR(pad(a, 7, 2, pad_reflect, axis<1>)), WHOLE(padded(a, 1, 7, 2, Fill::reflect)),
                     {.least = 1});
  check_once<Floats>("wrap", EXPR(pad(a, 4, 9, axis<1>, pad_wrap)), WHOLE(padded(a, 1, 4, 9, Fill::wrap)),
                     {.least = 1});
  check<Floats>("tile", EXPR(tile(a, 2_c, 3)), WHOLE(tiled(tiled(a, 0, 2), 1, 3)));
  check_once<Row<float>>("tile thrice", EXPR(tile(a, 2, 3_c, 2)),
                         WHOLE(tiled(tiled(tiled(reshaped(a, {1, 1, a.size()}), 0, 2), 1, 3), 2, 2)));
  check_once<Row<double>>("tile into more axes", EXPR(tile(a, 2, 1_c)), WHOLE(tiled(reshaped(a, {1, a.size()}), 0, 2)));

  static_assert(typed<decltype(pad(Floats(), 1_c, 2_c, axis<1>)), float, N, M + 3>);
  static_assert(typed<decltype(tile(Floats(), 2_c)), float, N, M * 2>);
  const Tensor<float, dyn> pair{1, 2}, empty;
  CHECK_ELEMENTS(pad(pair, 1, 0, pad_value(-reference::infinity)), -reference::infinity, 1, 2);
  CHECK_THROWS_AS(eval(pad(pair, -1, 0, pad_edge)), ValueError);
  CHECK_THROWS_AS(eval(pad(empty, 1, 0, pad_edge)), ValueError);
  CHECK_THROWS_AS(eval(tile(pair, -1)), ValueError);
  CHECK_SHAPE(eval(tile(pair, 0)), 0);
}

TEST_CASE("views of rank 0") {
  const Tensor<float> s = 3.0F;
  CHECK_EQ(flip(transpose(squeeze(slice(s)))).item(), 3);
  CHECK_SHAPE(eval(flatten(s)), 1);
  CHECK_SHAPE(eval(reshape(expand_dims(s, axis<0>))));
  CHECK_ELEMENTS(broadcast_to(s, 2_c) + tile(s, 2_c), 6, 6);
}
