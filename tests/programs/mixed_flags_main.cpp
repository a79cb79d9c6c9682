// Passes tensors between files built for different instruction sets. With the argument `baseline` it calls only the
// baseline file, which must then work on a CPU without AVX, whichever file was linked first.
#include <weft/tensor.hpp>

using Vector = weft::Tensor<float, weft::dyn>;

namespace baseline {
Vector make(weft::index_t size);
double consume(Vector owned);
int refusals(const Vector& some);
}  // namespace baseline

namespace avx2 {
Vector make(weft::index_t size);
double consume(Vector owned);
}  // namespace avx2

int main(int count, char**) {
  constexpr weft::index_t size = 1001;
  constexpr double expected = 2 * size * size + 4 * size - 2;  // element i is 4 i + 2
  if (baseline::consume(baseline::make(size)) != expected || baseline::refusals(baseline::make(size)) != 4) return 1;
  if (count > 1) return 0;
  return avx2::consume(baseline::make(size)) == expected && baseline::consume(avx2::make(size)) == expected ? 0 : 1;
}
