// The side of an erased interface that compiles the models.
#include <weft/weft.hpp>

#include "erased.hpp"

using namespace weft;

namespace erased {

Function<Column(Rows, double)> scaled_sums() {
  return fn([](auto x, auto scale) { return sum(x, axis<1>) * scale; });
}

Function<std::tuple<Column, Column>(Rows)> extremes() {
  return fn([](auto x) { return std::tuple{min(x, axis<1>), max(x, axis<1>)}; });
}

Function<Extremes(const Extremes&)> widened() {
  return fn([](auto ends) {
    ends.low -= 1;
    ends.high += 1;
    return ends;
  });
}

Function<Column(const Tensor<float, dyn, dyn>&)> weighted(const Tensor<float, 2>& weights) {
  return fn([](auto w, auto x) { return sum(x * w, axis<1>); }).bind(weights);
}

}  // namespace erased
