// Bound models and sessions on small inputs, where the cost of a call counts.
#include "harness.hpp"

namespace bench {
namespace {

using namespace weft;

template <int Rows, int Columns, class Weights>
auto matrix(Weights& weights) {
  return Eigen::Map<Eigen::Matrix<float, Rows, Columns, Eigen::RowMajor>, Eigen::Aligned64>(
      weights.data(), weights.extent(0), weights.extent(1));
}
template <int Count, class Values>
auto column(Values& values) {
  return Eigen::Map<Eigen::Matrix<float, Count, 1>, Eigen::Aligned64>(values.data(), values.size());
}

template <Dim Batch>
void add_mlp(auto... batch) {
  Row& row = new_row(std::string("MLP 784-128-10, batch 1") + (sizeof...(batch) > 0 ? ", run-time" : ""));
  auto& w1 = row.tensor<Tensor<float, 128, 784>>();
  auto& b1 = row.tensor<Tensor<float, 128>>();
  auto& w2 = row.tensor<Tensor<float, 10, 128>>();
  auto& x = row.tensor<Tensor<float, Batch, 784>>(batch...);
  auto& y = row.tensor<Tensor<float, Batch, 10>>(batch...);
  auto& hidden = row.tensor<Tensor<float, 128>>();
  constexpr auto mlp =
      fn([](auto first, auto bias, auto second, auto v) { return dense(relu(dense(v, first, bias)), second); });
  const auto model = mlp.bind(w1, b1, w2);
  const auto session = std::make_shared<decltype(model.reserve(x))>(model.reserve(x));
  constexpr int any = Eigen::Dynamic;
  row.add("bound", Kind::weft, y, [&, model] { y = model(x); })
      .add("session", Kind::weft, y, [&, session] { y = (*session)(x); })
      .add("formula", Kind::formula, y,
           [&] {
             column<any>(y).noalias() =
                 matrix<any, any>(w2) * (matrix<any, any>(w1) * column<any>(x) + column<any>(b1)).cwiseMax(0);
           })
      .add("fixed sizes", Kind::tuned, y, [&] {
        column<128>(hidden) = column<128>(b1);
        column<128>(hidden).noalias() += matrix<any, 784>(w1) * column<784>(x);
        column<128>(hidden) = column<128>(hidden).cwiseMax(0);
        column<10>(y).noalias() = matrix<10, 128>(w2) * column<128>(hidden);
      });
}

template <Dim Batch>
void add_layer(auto... batch) {
  Row& row = new_row(std::string("16-wide layer, batch 1") + (sizeof...(batch) > 0 ? ", run-time" : ""));
  auto& w = row.tensor<Tensor<float, 16, 16>>();
  auto& turned = row.tensor<Tensor<float, 16, 16>>();
  auto& b = row.tensor<Tensor<float, 16>>();
  auto &x = row.tensor<Tensor<float, Batch, 16>>(batch...), &y = row.tensor<Tensor<float, Batch, 16>>(batch...);
  turned = transpose(w);
  const auto model = fn([](auto weights, auto bias, auto v) { return relu(dense(v, weights, bias)); }).bind(w, b);
  const auto session = std::make_shared<decltype(model.reserve(x))>(model.reserve(x));
  const auto erased =
      std::make_shared<Session<Tensor<float, Batch, 16>(View<const float, Batch, 16>)>>(model.reserve(x));
  row.add("session", Kind::weft, y, [&, session] { y = (*session)(x); })
      .add("erased session", Kind::weft, y, [&, erased] { y = (*erased)(x); })
      .add("formula", Kind::formula, y,
           [&] { column<16>(y) = (matrix<16, 16>(w) * column<16>(x) + column<16>(b)).cwiseMax(0); })
      .add("by hand", Kind::tuned, y, [to = y.data(), from = x.data(), weights = turned.data(), bias = b.data()] {
        using Lanes = Eigen::Array<float, 16, 1>;
        Lanes total = Lanes::Map(bias);
        for (int i = 0; i < 16; ++i) total += from[i] * Lanes::Map(weights + 16 * static_cast<index_t>(i));
        Lanes::Map(to) = total.max(0);
      });
}

void add_cache(index_t rows) {
  Row& row = new_row("cache of " + std::to_string(rows) + "x64: write a row, read the one before");
  auto& cache = row.tensor<Tensor<float, R, 64>>(rows);
  auto &x = row.tensor<Tensor<float, 1, 64>>(), &y = row.tensor<Tensor<float, 1, 64>>();
  static constexpr auto step = fn([](auto state, auto v, auto at) {
    const auto next = update_slice(state, v, at);
    return std::tuple{next, sum(narrow(next, at - 1, 2_c), axis<0>, keepdims)};
  });
  const auto session = std::make_shared<decltype(step.reserve(cache, x, rows))>(step.reserve(cache, x, rows));
  const index_t at = rows / 2;
  row.add("session", Kind::weft, y, [&, session, at] { assign(std::tie(cache, y), (*session)(cache, x, at)); })
      .add("fn", Kind::weft, y, [&, at] { assign(std::tie(cache, y), step(cache, x, at)); })
      .add("formula", Kind::formula, y, [&, at] {
        array(cache).row(at) = array(x);
        array(y) = array(cache).middleRows(at - 1, 2).colwise().sum();
      });
}

}  // namespace

void add_models() {
  add_mlp<1>();
  add_mlp<B>(1);
  add_layer<1>();
  add_layer<B>(1);
  add_cache(100);
  add_cache(100000);
}

}  // namespace bench
