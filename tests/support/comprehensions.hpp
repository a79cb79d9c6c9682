// For tests that compare a comprehension with plain loops.
#pragma once

#include "support/slopes.hpp"

namespace test {

inline unsigned last_seed = 0;
/// A tensor with other seeded elements at each call.
template <class Type, class... Extents>
Type sample(Extents... extents) {
  return drawn<Type>(++last_seed, extents...);
}

/// The sum of `term` over all positions in a box.
inline double total(const Shape& box, const std::function<double(reference::Index)>& term) {
  const Array terms = reference::generate(box, term);
  return std::accumulate(terms.values.begin(), terms.values.end(), 0.0);
}

[[gnu::noinline]] inline std::string mismatch(const Memory& actual, const Shape& shape,
                                              const std::function<double(reference::Index)>& element) {
  return difference(actual.read(), reference::generate(shape, element), actual.dtype, {.ulps = 32, .scale = 1});
}

}  // namespace test

/// A tensor, its shape in parentheses, and its element at the position `i`.
#define CHECK_LOOP(tensor, shape, ...)                                                                     \
  CHECK_EQ(::test::mismatch(::test::Memory::of(tensor), {WEFT_UNWRAP shape},                               \
                            [&]([[maybe_unused]] ::reference::Index i) -> double { return __VA_ARGS__; }), \
           "")
/// The sum over a box in parentheses of the term at the position `r`.
#define TOTAL(box, ...) ::test::total({WEFT_UNWRAP box}, [&](::reference::Index r) -> double { return __VA_ARGS__; })
