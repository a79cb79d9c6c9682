#include <weft/weft.hpp>

using namespace weft;
using namespace weft::pattern;

struct Negated : pass::Temporary<"negated"> {};
constexpr auto mark = pass::rewrite(pass::rule(match<op::Negate>(_1), [](auto x) { return call<Negated>(x); }));
constexpr auto f = fn([](auto x) { return -x; });

void apply() { mark(module_of<f, Tensor<float, 3>>); }  // error: rewrite: a temporary node is left: ... negated
