// Built once for each instruction set.
#include <weft/weft.hpp>

#include "dispatch.hpp"

using namespace weft;

namespace dispatch {

inline constexpr auto same = fn([](auto x) { return x; });
inline const auto inline_model = same.bind();

namespace {

// With AVX this initialiser cannot run on an older CPU.
const double initialised = halver(halve(calls * 0.0 + 6));

Report make_report(bool throws) {
  ++calls;
  if (throws) throw_error<ValueError>("asked to");
  return {WEFT_SPELL(WEFT_ISA_VECTORS), detail::current_target->cores, initialised, &inline_model};
}

}  // namespace

WEFT_DISPATCH(squares, fn([](auto x) { return sum(x * x, axis<1>); }));
WEFT_DISPATCH(make_model, [](const Tensor<float>& factor) {
  return fn([](auto scale, auto x) { return max(x, axis<1>) * scale; }).bind(factor);
});
WEFT_DISPATCH(report, make_report);

}  // namespace dispatch
