// Rows of the benchmark: one workload, written several ways, whose answers must agree.
#pragma once

#include <benchmark/benchmark.h>

#include <Eigen/Core>
#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>
#include <weft/weft.hpp>

namespace bench {

enum class Kind : std::uint8_t {
  weft,
  formula,  // the whole-array formula in Eigen
  tuned,    // any other way to write it in Eigen
};

struct Contender {
  std::string label;
  Kind kind;
  std::function<void(benchmark::State&)> time;
  std::function<std::vector<double>()> answer;
};

class Row {
 public:
  std::string name;
  std::vector<Contender> contenders;

  /// `run` writes its answer to `result`, which is cleared first.
  template <class Result, class Run>
  Row& add(std::string label, Kind kind, Result& result, const Run& run) {
    contenders.push_back({std::move(label), kind,
                          [run](benchmark::State& state) {
                            for ([[maybe_unused]] auto iteration : state) {
                              run();
                              benchmark::ClobberMemory();
                            }
                          },
                          [run, &result] {
                            std::fill_n(result.data(), result.size(), 0);
                            run();
                            return std::vector<double>(result.data(), result.data() + result.size());
                          }});
    return *this;
  }

  /// A tensor of standard normal numbers that lives as long as the row.
  template <class Tensor, class... Extents>
  Tensor& tensor(const Extents&... extents) {
    const auto owned = std::make_shared<Tensor>(extents...);
    std::normal_distribution<float> normal;
    for (weft::index_t i = 0; i < owned->size(); ++i)
      owned->data()[i] = static_cast<typename Tensor::element_type>(normal(random_));
    kept_.push_back(owned);
    return *owned;
  }

 private:
  std::mt19937 random_{1};
  std::vector<std::shared_ptr<void>> kept_;
};

Row& new_row(std::string name);

void add_row_workloads();
void add_stencil_and_distance();
void add_products();
void add_small();
void add_models();

inline constexpr auto R = weft::sym<"R">;
inline constexpr auto C = weft::sym<"C">;
inline constexpr auto K = weft::sym<"K">;
inline constexpr auto B = weft::sym<"B">;

constexpr int eigen_extent(weft::Dim dim) {
  return dim.is_constant() ? static_cast<int>(dim.constant) : Eigen::Dynamic;
}

/// Eigen's view of a matrix, or of a vector as a row. With `Fixed`, Eigen knows a constant number of columns too.
template <bool Fixed = false, class Tensor>
auto array(Tensor& tensor) {
  using T = typename Tensor::element_type;
  constexpr int columns = Fixed ? eigen_extent(Tensor::dims[Tensor::rank - 1]) : Eigen::Dynamic;
  using Array = Eigen::Array<T, Tensor::rank == 1 ? 1 : Eigen::Dynamic, columns, Eigen::RowMajor>;
  return Eigen::Map<Array, Eigen::Aligned64>(tensor.data(), tensor.size() / tensor.extent(-1), tensor.extent(-1));
}

template <class Tensor>
std::string shape_name(const Tensor& tensor) {
  std::string text;
  for (const weft::index_t extent : tensor.shape()) (text += text.empty() ? " " : "x") += std::to_string(extent);
  return Tensor::runtime_rank > 0 ? text + ", run-time" : text;
}

}  // namespace bench
