// Built once for each instruction set.
#include <weft/weft.hpp>

#include "dispatch.hpp"

#define SPELL_TOKEN(token) #token
#define SPELL(macro) SPELL_TOKEN(macro)

using namespace weft;

namespace dispatch {
namespace {

// With AVX this initialiser cannot run on an older CPU.
const double initialised = halver(halve(calls * 0.0 + 6));

Report make_report(bool throws) {
  ++calls;
  if (throws) throw_error<ValueError>("asked to");
  return {SPELL(WEFT_ISA_VECTORS), detail::current_target->cores, initialised};
}

}  // namespace

WEFT_DISPATCH(squares, fn([](auto x) { return sum(x * x, axis<1>); }));
WEFT_DISPATCH(make_model, [](const Tensor<float>& factor) {
  return fn([](auto scale, auto x) { return max(x, axis<1>) * scale; }).bind(factor);
});
WEFT_DISPATCH(report, make_report);

}  // namespace dispatch
