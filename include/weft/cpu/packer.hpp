// Packing weights as a kernel of a program.
#pragma once

#include <weft/cpu/bytes/operands.hpp>
#include <weft/cpu/gemm/packed.hpp>
#include <weft/cpu/gemm/pairs.hpp>
#include <weft/ir/graph.hpp>

namespace weft::detail::inline WEFT_ISA {

template <class... Elements>
struct PackerOf {
  template <class T>
  static void pack(void* const* buffers, const index_t* numbers) {
    const bool transposed = numbers[5] != 0;
    const Matrix<const T> given{static_cast<const T*>(buffers[1]), numbers[3], 1};
    const Matrix<const T> weights = transposed ? given.transposed() : given;
    const index_t n = numbers[transposed ? 2 : 3], k = numbers[transposed ? 3 : 2];
    if constexpr (simd::Byte<T>) {
      bytes::pack_weights(n, k, weights, static_cast<std::uint8_t*>(buffers[0]));
    } else if constexpr (pairs::Bits<T>) {
      pairs::pack_weights(n, k, weights, buffers[0]);
    } else {
      pack_weights(n, k, weights, static_cast<T*>(buffers[0]));
    }
  }
  static void run(void* const* buffers, const index_t* numbers) {
    ((sizeof...(Elements) == 1 || numbers[4] == static_cast<index_t>(dtype_of<Elements>)
          ? pack<Elements>(buffers, numbers)
          : void()),
     ...);
  }

  /// Its numbers are the extents of the result and of the operand, the element type, and whether the operand is the
  /// weights transposed.
  static constexpr OpaqueKernel kernel{run, false};
};

/// A program builds only the kernels that it names.
template <class Wide, class Narrow, class Paired>
struct PackerWith {
  static constexpr const OpaqueKernel& kernel(DType dtype) {
    return is_byte(dtype) ? Narrow::kernel : dtype == DType::bfloat16 ? Paired::kernel : Wide::kernel;
  }
  static constexpr TensorType packed_type(DType dtype, Size n, Size k) {
    if (is_byte(dtype)) return tensor_type(dtype, bytes::packed_columns(n), bytes::packed_depth(k));
    if (dtype == DType::bfloat16) return tensor_type(dtype, bytes::packed_columns(n), pairs::paired_depth(k));
    return tensor_type(dtype, packed_columns(n), k);
  }
};
using Packer = PackerWith<PackerOf<float, double, std::int32_t, std::int64_t>, PackerOf<std::int8_t, std::uint8_t>,
                          PackerOf<std::uint16_t>>;

}  // namespace weft::detail::inline WEFT_ISA
