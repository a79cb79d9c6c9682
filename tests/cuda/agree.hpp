// Runs a program on the CPU and on the device, and compares the results.
//
// These tests are built twice: by nvcc, and by the host compiler against host/, where the same kernels run on the CPU.
#pragma once

#include <doctest/doctest.h>

#include <cmath>
#include <random>
#include <string>
#include <vector>
#include <weft/weft.hpp>
// After weft.hpp, which under nvcc includes it too.
#include <weft/cuda/cuda.hpp>

/// A `fn` of the operands named `a`, `b` and `c`, or of fewer.
#define OF_A(...) ::weft::fn([](auto a) { return __VA_ARGS__; })
#define OF_AB(...) ::weft::fn([](auto a, auto b) { return __VA_ARGS__; })
#define OF_ABC(...) ::weft::fn([](auto a, auto b, auto c) { return __VA_ARGS__; })

namespace test {

using weft::dyn;
using weft::index_t;

template <class T>
using Vector = weft::Tensor<T, dyn>;
template <class T>
using Matrix = weft::Tensor<T, weft::sym<"R">, weft::sym<"C">>;

/// Uniform from `low` up to `high`.
template <class Made, class... Extents>
Made drawn(double low, double high, Extents... extents) {
  static std::mt19937 engine(5);
  Made tensor = Made(extents...);
  for (index_t i = 0; i < tensor.size(); ++i) {
    const double value = std::uniform_real_distribution(low, high)(engine);
    using T = typename Made::element_type;
    tensor.data()[i] = static_cast<T>(std::same_as<T, bool> ? std::floor(value) : value);
  }
  return tensor;
}

struct Values {
  std::vector<index_t> shape;
  std::vector<long double> elements;
  weft::DType dtype;
};

template <class Results>
std::vector<Values> values_of(const Results& results) {
  std::vector<Values> all;
  weft::detail::for_each_leaf(results, [&]<class Leaf>(const Leaf& tensor) {
    const auto shape = tensor.shape();
    all.push_back({{shape.begin(), shape.end()}, {}, Leaf::static_type.dtype});
    for (index_t i = 0; i < tensor.size(); ++i)
      all.back().elements.push_back(static_cast<weft::compute_type<typename Leaf::element_type>>(tensor.data()[i]));
  });
  return all;
}

/// Integers must be equal. A floating element may be off by `ulps` of its type, at its own size or at `scale`.
struct Within {
  double ulps, scale = 0;
};
inline constexpr Within exactly{0};

inline void compare(const std::string& name, const std::vector<Values>& found, const std::vector<Values>& wanted,
                    Within within) {
  REQUIRE(found.size() == wanted.size());
  for (std::size_t result = 0; result < found.size(); ++result) {
    const Values &a = found[result], &b = wanted[result];
    std::string shape;
    for (const index_t extent : b.shape) shape += ' ' + std::to_string(extent);
    INFO(name << ", result " << result << " of shape" << shape);
    REQUIRE(a.shape == b.shape);
    constexpr double epsilons[] = {0x1p-10, 0x1p-7, 0x1p-23, 0x1p-52};
    const double epsilon =
        is_floating(a.dtype) ? epsilons[static_cast<int>(a.dtype) - static_cast<int>(weft::DType::float16)] : 0;
    std::size_t at = 0;
    for (; at < a.elements.size(); ++at) {
      const long double x = a.elements[at], y = b.elements[at];
      const bool near = std::isfinite(y) &&
                        std::abs(x - y) <= within.ulps * epsilon * std::max<long double>(std::abs(y), within.scale);
      if (x != y && !near && !(std::isnan(x) && std::isnan(y))) break;
    }
    CHECK_MESSAGE(at == a.elements.size(), "the device gives " << a.elements[at] << " and the CPU " << b.elements[at]);
  }
}

template <class Function, class... Inputs>
void agree([[maybe_unused]] const char* name, [[maybe_unused]] Within within, Function function,
           const Inputs&... inputs) {
  const std::vector<Values> found = values_of(weft::to_host(function(weft::to_cuda(inputs)...)));
  // GCC's TSan build looks only for races. The CPU's side would take as long again to compile.
#ifndef __SANITIZE_THREAD__
  compare(name, found, values_of(weft::eval(function(inputs...))), within);
#endif
}

}  // namespace test
