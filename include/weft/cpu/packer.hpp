// Packing weights as a kernel of a program.
#pragma once

#include <weft/cpu/gemm/packed.hpp>
#include <weft/ir/graph.hpp>

namespace weft::detail::inline WEFT_ISA {

/// The numbers are the extents of the result and of the operand, the element type, and whether the operand is B
/// transposed. T lists the element types.
template <class... T>
void run_packer(void* const* buffers, const index_t* numbers) {
  const index_t k = numbers[1], n = numbers[numbers[5] != 0 ? 2 : 3];
  const auto pack = [&]<class Element>(Element*) {
    if (numbers[4] != static_cast<index_t>(dtype_of<Element>)) return;
    const Matrix<const Element> given{static_cast<const Element*>(buffers[1]), numbers[3], 1};
    pack_weights(n, k, numbers[5] != 0 ? given.transposed() : given, static_cast<Element*>(buffers[0]));
  };
  (pack(static_cast<T*>(nullptr)), ...);
}

template <class... T>
inline constexpr OpaqueKernel packer_kernel{run_packer<T...>, false};

}  // namespace weft::detail::inline WEFT_ISA
