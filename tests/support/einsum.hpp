// Compares `einsum` with one plain loop over every letter.
#pragma once

#include <map>

#include "support/harness.hpp"

namespace test {

/// `terms` has the letters of each operand and then those of the result.
inline Array summed_products(const std::vector<std::string>& terms, const std::vector<Array>& operands) {
  std::map<char, index_t> extents, at;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    for (std::size_t axis = 0; axis < terms[i].size(); ++axis) {
      index_t& extent = extents.try_emplace(terms[i][axis], 1).first->second;
      if (extent == 1) extent = operands[i].shape[axis];
    }
  }
  Array result;
  for (const char letter : terms.back()) result.shape.push_back(extents[letter]);
  result.values.resize(static_cast<std::size_t>(reference::count(result.shape)));
  const auto offset = [&](const std::string& term, const Shape& shape) {
    index_t total = 0;
    for (std::size_t axis = 0; axis < term.size(); ++axis) total = total * shape[axis] + at[term[axis]] % shape[axis];
    return static_cast<std::size_t>(total);
  };
  index_t count = 1;
  for (const auto& [letter, extent] : extents) count *= extent;
  for (index_t step = 0; step < count; ++step) {
    index_t rest = step;
    for (const auto& [letter, extent] : extents) at[letter] = std::exchange(rest, rest / extent) % extent;
    double product = 1;
    for (std::size_t i = 0; i < operands.size(); ++i)
      product *= operands[i].values[offset(terms[i], operands[i].shape)];
    result.values[offset(terms.back(), result.shape)] += product;
  }
  return result;
}

/// A tensor of small seeded integers, whose sums and products are exact in any order.
template <class Type>
Type integers(auto... extents) {
  static std::mt19937 random(7);
  Type x(extents...);
  Memory::of(x).write(
      reference::generate(shape_of(x), [](const index_t*) { return static_cast<int>(random() % 7) - 3; }));
  return x;
}

template <weft::detail::Text Equation>
void check_einsum(const std::vector<std::string>& terms, const auto&... operands) {
  const std::string problem = difference(read(weft::einsum<Equation>(operands...)),
                                         summed_products(terms, {read(operands)...}), DType::int64, {});
  CHECK_MESSAGE(problem.empty(), std::string(Equation.chars), ": ", problem);
}

}  // namespace test
