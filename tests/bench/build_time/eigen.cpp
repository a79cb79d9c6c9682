#include <unsupported/Eigen/CXX11/Tensor>

using Matrix = Eigen::Tensor<float, 2, Eigen::RowMajor>;
using Pair = Eigen::array<Eigen::Index, 2>;

Matrix layer(const Matrix& x, const Matrix& w, const Eigen::Tensor<float, 1, Eigen::RowMajor>& b) {
  const Eigen::Index rows = x.dimension(0), columns = w.dimension(0);
  const Eigen::array<Eigen::IndexPair<int>, 1> inner{Eigen::IndexPair<int>(1, 1)};
  const Eigen::array<int, 1> last{1};
  const Matrix hidden = (x.contract(w, inner) + b.reshape(Pair{1, columns}).broadcast(Pair{rows, 1})).cwiseMax(0.0F);
  const Matrix weights =
      (hidden - hidden.maximum(last).eval().reshape(Pair{rows, 1}).broadcast(Pair{1, columns})).exp();
  return weights / weights.sum(last).eval().reshape(Pair{rows, 1}).broadcast(Pair{1, columns});
}
