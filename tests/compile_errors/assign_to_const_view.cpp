#include <weft/weft.hpp>

using namespace weft;

void store(View<const float, 3> a) {
  a = a + 1;  // error: assign: the destination is const
}
