// Compares gradients with central differences, in `double`.
#pragma once

#include "support/harness.hpp"

namespace test {

/// A scalar that depends on each element of each result in its own way, so that no two seeds are alike.
constexpr auto blend(auto... results) {
  double phase = 0;
  auto total = weft::sum(weft::sin(std::get<0>(std::tuple{results...})));
  ((total = total + weft::sum(weft::sin(results + (phase += 0.7)))), ...);
  return total;
}

/// Elements from a seed, between -1 and 1.
template <class Type, class... Extents>
Type drawn(unsigned seed, Extents... extents) {
  Type x(extents...);
  std::mt19937 random(seed);
  for (index_t i = 0; i < x.size(); ++i)
    x.data()[i] = static_cast<typename Type::element_type>(static_cast<double>(random()) * 0x1p-31 - 1);
  return x;
}

struct Slopes {
  double* values;
  Shape shape;
  Array gradient;
};

[[gnu::noinline]] inline void compare_slopes(const std::string& name, const std::vector<Slopes>& all,
                                             const std::function<double()>& value) {
  constexpr double step = 1e-6;
  int operand = 0;
  for (const Slopes& each : all) {
    Values expected(each.gradient.values.size());
    for (std::size_t i = 0; i < expected.size() && each.gradient.shape == each.shape; ++i) {
      const double old = each.values[i];
      each.values[i] = old + step;
      const double above = value();
      each.values[i] = old - step;
      expected[i] = (above - value()) / (2 * step);
      each.values[i] = old;
    }
    const std::string problem =
        difference(each.gradient, {each.shape, expected}, DType::float32, {.ulps = 8, .scale = 1});
    CHECK_MESSAGE(problem.empty(), name, ", operand ", operand, ": ", problem);
    ++operand;
  }
}

/// Checks the gradient of `f(operands...)` for every operand, to 1e-6 of one plus its size.
template <class Body, class... Operands>
void check_slopes(const std::string& name, Body, Operands... operands) {
  constexpr auto both = weft::value_and_grad(weft::fn([](auto all) { return std::apply(Body{}, all); }));
  std::tuple<Operands...> all{std::move(operands)...};
  const auto run = [&] { return weft::eval(both(all)); };
  const auto gradients = std::get<1>(run());
  [&]<std::size_t... At>(std::index_sequence<At...>) {
    compare_slopes(name, {{std::get<At>(all).data(), shape_of(std::get<At>(all)), read(std::get<At>(gradients))}...},
                   [&] { return std::get<0>(run()).item(); });
  }(std::index_sequence_for<Operands...>{});
}

}  // namespace test
