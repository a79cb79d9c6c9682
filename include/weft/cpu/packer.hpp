// Packing weights as a kernel of a program.
#pragma once

#include <weft/cpu/gemm/packed.hpp>
#include <weft/ir/graph.hpp>

namespace weft::detail::inline WEFT_ISA {

template <class... Elements>
struct PackerOf {
  template <class T>
  static void pack(void* const* buffers, const index_t* numbers) {
    const bool transposed = numbers[5] != 0;
    const Matrix<const T> given{static_cast<const T*>(buffers[1]), numbers[3], 1};
    pack_weights(numbers[transposed ? 2 : 3], numbers[1], transposed ? given.transposed() : given,
                 static_cast<T*>(buffers[0]));
  }
  static void run(void* const* buffers, const index_t* numbers) {
    ((numbers[4] == static_cast<index_t>(dtype_of<Elements>) ? pack<Elements>(buffers, numbers) : void()), ...);
  }

  /// Its numbers are the extents of the result and of the operand, the element type, and whether the operand is the
  /// weights transposed.
  static constexpr OpaqueKernel kernel{run, false};
  static constexpr Size columns(Size n) { return packed_columns(n); }
};
using Packer = PackerOf<float, double, std::int32_t, std::int64_t>;

}  // namespace weft::detail::inline WEFT_ISA
