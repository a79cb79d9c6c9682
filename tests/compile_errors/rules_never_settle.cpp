#include <weft/weft.hpp>

using namespace weft;
using namespace weft::pattern;

constexpr auto commute = pass::rewrite<3>(pass::rule(match<op::Add>(_1, _2), [](auto a, auto b) { return b + a; }));
constexpr auto f = fn([](auto x) { return x + 1; });

void apply() { commute(module_of<f, Tensor<float, 3>>); }  // error: rewrite: rules still apply ... 3 rounds: ... add
