#include <weft/target/target.hpp>

using namespace weft;

constexpr auto edge = target<R"({"kind": "llvm", "cores": 1})">;  // error: llvm has no option ... cores ... num-cores
