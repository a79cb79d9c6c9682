// The workloads in Eigen that take more than a line. Operands are row-major maps, with all but the last axis merged.
#pragma once

#include <omp.h>

#include <Eigen/Core>
#include <cmath>
#include <unsupported/Eigen/CXX11/Tensor>

using namespace Eigen;

template <int Rows = Dynamic, int Columns = Dynamic, class T = float>
using Grid = Array<T, Rows, Columns, Columns == 1 && Rows != 1 ? ColMajor : RowMajor>;

/// Gives each thread a stretch of [0, count), as `work(first, last)`.
void shared(Index count, auto work) {
  if (omp_get_max_threads() == 1) return work(Index{0}, count);
#pragma omp parallel
  work(count * omp_get_thread_num() / omp_get_num_threads(),
       count * (omp_get_thread_num() + 1) / omp_get_num_threads());
}

void each(Index count, auto work) {
  shared(count, [=](Index first, Index last) mutable {
    for (Index i = first; i < last; ++i) work(i);
  });
}

auto gelu(const auto& x) { return 0.5F * x * (1.0F + (x * 0.70710678F).erf()); }

void gelu_formula(auto y, auto x, auto b) {
  using Map = TensorMap<Tensor<float, 2, RowMajor>, Aligned>;
  const Map in(x.data(), x.rows(), x.cols()), bias(b.data(), 1, x.cols());
  Map out(y.data(), x.rows(), x.cols());
  out = in + bias.broadcast(array<Index, 2>{x.rows(), 1});
  out = 0.5F * out * (1.0F + (out * 0.70710678F).erf());
}

void softmax_formula(auto&& y, const auto& x) {
  y = (x.colwise() - x.rowwise().maxCoeff().eval()).exp();
  y.colwise() /= y.rowwise().sum().eval();
}

void softmax_row(auto y, auto x) {
  y = (x - x.maxCoeff()).exp();
  y *= typename decltype(x)::Scalar(1) / y.sum();
}

void layer_norm_formula(auto y, const auto& x, auto gamma, auto beta) {
  y = x;
  y.colwise() -= y.rowwise().mean().eval();
  const auto scale = (y.square().rowwise().mean() + 1e-5F).rsqrt().eval();
  y = ((y.colwise() * scale).rowwise() * gamma).rowwise() + beta;
}

void layer_norm_row(auto y, const auto& x, auto gamma, auto beta) {
  y = x;
  const auto centre = y.mean(), scale = 1 / std::sqrt((y - centre).square().mean() + 1e-5F);
  y = (y - centre) * scale * gamma + beta;
}

void z_score_formula(auto y, auto x) {
  const auto centre = x.colwise().mean().eval();
  const auto spread = (x.rowwise() - centre).square().colwise().mean().sqrt().eval();
  y = (x.rowwise() - centre).rowwise() / spread;
}

void z_score_rows(auto y, auto x) {
  auto centre = (x.row(0) * 0).eval(), scale = centre;
  for (Index i = 0; i < x.rows(); ++i) centre += x.row(i);
  centre /= static_cast<float>(x.rows());
  for (Index i = 0; i < x.rows(); ++i) scale += (x.row(i) - centre).square();
  scale = (scale / static_cast<float>(x.rows())).sqrt().inverse();
  for (Index i = 0; i < x.rows(); ++i) y.row(i) = (x.row(i) - centre) * scale;
}

auto across(const auto& x) {
  const Index width = x.cols() - 2;
  return (x.leftCols(width) + x.middleCols(1, width) + x.rightCols(width)) * (1.0F / 3);
}

auto down(const auto& x) {
  const Index height = x.rows() - 2;
  return (x.topRows(height) + x.middleRows(1, height) + x.bottomRows(height)) * (1.0F / 3);
}

void blur_lines(auto y, auto x) {
  shared(y.rows(), [=](Index first, Index last) mutable {
    Grid<3> lines(3, y.cols());
    for (Index i = first; i < last + 2; ++i) {
      lines.row(i % 3) = across(x.row(i));
      if (i >= first + 2) y.row(i - 2) = (lines.row(0) + lines.row(1) + lines.row(2)) * (1.0F / 3);
    }
  });
}

void nearest_row(auto y, auto x, auto c, Index i) {
  (c.rowwise() - x.row(i)).square().rowwise().sum().minCoeff(y.data() + i);
}

/// |c|² / 2 - c · x has its minimum at the same centroid.
void nearest_by_product(auto y, auto x, auto c, Grid<>& distances) {
  distances.matrix().noalias() = -c.matrix() * x.matrix().transpose();
  distances.colwise() += (c.square().rowwise().sum() / 2).eval();
  each(x.rows(), [&](Index i) { distances.col(i).minCoeff(y.data() + i); });
}

/// One matrix of a batch of `count`.
template <int Rows = Dynamic>
auto member(auto batch, Index which, Index count) {
  const Index rows = batch.rows() / count;
  return batch.template middleRows<Rows>(which * rows, rows).matrix();
}

void attention_heads(auto y, auto q, auto k, auto v, Index heads) {
  each(heads, [=](Index head) {
    Grid<> scores = member(q, head, heads) * member(k, head, heads).transpose() / std::sqrt(float(q.cols()));
    for (Index i = 0; i < scores.rows(); ++i) softmax_row(scores.row(i), scores.row(i));
    member(y, head, heads).noalias() = scores.matrix() * member(v, head, heads);
  });
}
