#include <weft/target/target.hpp>

using namespace weft;

const TargetScope scope(target<"cuda -host='llvm -num-cores=two'">);  // error: host.num-cores: ... an integer
