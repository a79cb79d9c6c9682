// `gru`, `lstm` and their cells, against plain loops. examples/gru_effect runs `gru_cell` in a session.
#include "support/recurrent.hpp"

#include "support/harness.hpp"

using namespace weft;
using namespace test;

namespace {

template <class Type>
Type drawn(auto... extents) {
  static std::mt19937 random(3);
  Type x(extents...);
  Memory::of(x).write(reference::generate(
      shape_of(x), [](const index_t*) { return std::uniform_real_distribution(-0.5, 0.5)(random); }));
  return x;
}

/// Every h, the last h and the last c. Without a `c` it is a GRU.
std::array<Array, 3> unrolled(const reference::Recurrent& layer, const Array& x, Array h, Array c = {}) {
  const index_t units = h.extent(-1), samples = h.size() / units, width = x.extent(-1);
  Array all{reference::with_extent(x.shape, x.rank() - 1, units), {}};
  for (index_t at = 0; at < x.extent(0) * samples; ++at) {
    const auto part = [&](const Array& of, index_t which, index_t length) {
      return of.values.empty() ? Values{}
                               : Values(of.values.begin() + which * length, of.values.begin() + (which + 1) * length);
    };
    Values own_h = part(h, at % samples, units), own_c = part(c, at % samples, units);
    own_c.empty() ? layer.gru(part(x, at, width), own_h) : layer.lstm(part(x, at, width), own_h, own_c);
    std::ranges::copy(own_h, h.values.begin() + at % samples * units);
    if (!own_c.empty()) std::ranges::copy(own_c, c.values.begin() + at % samples * units);
    all.values.insert(all.values.end(), own_h.begin(), own_h.end());
  }
  return {all, h, c};
}

void check_close(const auto& actual, const Array& expected) {
  CHECK(difference(read(actual), expected, actual.static_type.dtype, {.ulps = 4, .scale = 1}) == "");
}

}  // namespace

TEST_CASE("lstm, with a symbolic length and batch") {
  const auto w_ih = drawn<Tensor<float, 76, 5>>();
  const auto w_hh = drawn<Tensor<float, 76, 19>>();
  const auto b_ih = drawn<Tensor<float, 76>>(), b_hh = drawn<Tensor<float, 76>>();
  const reference::Recurrent layer{read(w_ih).values, read(w_hh).values, read(b_ih).values, read(b_hh).values};
  for (const auto& [length, batch] : {std::pair{7, 3}, {1, 1}, {0, 2}, {3, 0}, {20, 17}}) {
    const auto x = drawn<Tensor<float, M, N, 5>>(length, batch);
    const auto h0 = drawn<Tensor<float, N, 19>>(batch), c0 = drawn<Tensor<float, N, 19>>(batch);
    const auto [all, h, c] = eval(lstm(x, h0, c0, w_ih, w_hh, b_ih, b_hh));
    static_assert(typed<decltype(all), float, M, N, 19> && typed<decltype(c), float, N, 19>);
    const auto expected = unrolled(layer, read(x), read(h0), read(c0));
    check_close(all, expected[0]);
    check_close(h, expected[1]);
    check_close(c, expected[2]);
  }
}

TEST_CASE("gru without a batch or biases, bound, on dyn dimensions") {
  using Any = Tensor<double, dyn, dyn>;
  const auto w_ih = drawn<Any>(18, 4), w_hh = drawn<Any>(18, 6), x = drawn<Any>(9, 4);
  const auto h0 = drawn<Tensor<double, dyn>>(6);
  const auto model = fn([](auto a, auto b, auto input, auto h) { return gru(input, h, a, b); }).bind(w_ih, w_hh);
  const auto [all, h] = eval(model(x, h0));
  const auto expected = unrolled({read(w_ih).values, read(w_hh).values, Values(18), Values(18)}, read(x), read(h0));
  check_close(all, expected[0]);
  check_close(h, expected[1]);
  CHECK(std::get<0>(eval(model(Any(0, 4), h0))).extent(1) == 6);
  CHECK_THROWS_WITH_AS(eval(model(x, Tensor<double, dyn>(1))),
                       doctest::Contains("gru: a state must have one value per"), ShapeError);
}

TEST_CASE("lstm_cell on bf16") {
  const auto w = drawn<Tensor<bf16, 12, 3>>();
  const auto x = drawn<Tensor<bf16, 3>>(), h0 = drawn<Tensor<bf16, 3>>(), c0 = drawn<Tensor<bf16, 3>>();
  const auto [h, c] = eval(lstm_cell(x, h0, c0, w, w));
  const auto expected =
      unrolled({read(w).values, read(w).values, Values(12), Values(12)}, {{1, 3}, read(x).values}, read(h0), read(c0));
  check_close(h, expected[1]);
  check_close(c, expected[2]);
}
