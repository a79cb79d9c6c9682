// What the run time asks of a back end, and the CPU's answers.
#pragma once

#include <cstring>
#include <type_traits>

#include <weft/cpu/bytes/convolver.hpp>
#include <weft/cpu/convolution/convolver.hpp>
#include <weft/cpu/convolution/planes.hpp>
#include <weft/cpu/kernel.hpp>
#include <weft/cpu/lender.hpp>
#include <weft/cpu/simd/copy.hpp>
#include <weft/procedure/instructions.hpp>

namespace weft::detail::inline WEFT_ISA {

template <class Compiled, int Id, int Form>
constexpr const void* routine_of() {
  constexpr Stage stage = Compiled::tables.stages[Id];
  if constexpr (stage.planar) {
    return &convolution::planes_routine<element_for<stage.data>>;
  } else if constexpr (stage.windowed) {
    constexpr ConvolutionShape shape = shape_refs(Compiled::tables.numbers, stage);
    constexpr bool winograd = shape.derives_points != 0 || shape.stores_points != 0, grouped = shape.groups != 1;
    return &Convolver<element_for<stage.data>, element_for<stage.weights>, winograd, grouped>::routine;
  } else if constexpr (stage.kind == StageKind::contract && is_byte(stage.weights)) {
    return &byte_routine<element_for<stage.data>, element_for<stage.weights>, stage.packed>;
  } else if constexpr (stage.kind == StageKind::contract && stage.weights == DType::bfloat16) {
    return &pair_routine<stage.packed>;
  } else if constexpr (stage.packed) {
    return &packed_routine<element_for<stage.dtype>>;
  } else if constexpr (stage.kind == StageKind::contract && stage.parallel > 2 && is_floating(stage.dtype)) {
    return &batch_routine<element_for<stage.dtype>>;
  } else if constexpr (stage.kind == StageKind::contract) {
    return &product_routine<element_for<stage.dtype>>;
  } else if constexpr (stage.kind == StageKind::opaque) {
    return nullptr;
  } else {
    return &CompiledStage<Compiled, Id, smaller(Form, stage.forms - 1)>::Block::routine;
  }
}

/// Numbers, constants and the destinations of `item()` are always in the host's memory, so the pointers that any back
/// end is given may be the host's.
struct Cpu {
  using Kernel = KernelRun;
  using Room = Scratch;
  using Lender = HostLender;

  template <class Compiled, int Id, int Form>
#ifdef __CUDA_ARCH__
  // nvcc's passes for the device have no use for the CPU's kernels, and crash on some.
  static constexpr const void* routine = nullptr;
#else
  static constexpr const void* routine = routine_of<Compiled, Id, Form>();
#endif

  static Memory allocate(index_t bytes) { return detail::allocate(bytes); }
  /// For what is computed ahead.
  static Memory allocate_lasting(index_t bytes) { return detail::allocate_lasting(bytes); }
  /// Whether kernels can write there.
  static bool reaches(const std::byte*) { return true; }
  /// Returns once the work so far is done.
  static void wait() {}
  /// The same for the work of every thread, before memory that they share is freed.
  static void wait_for_all() noexcept {}

  WEFT_INLINE static void copy(void* to, const void* from, index_t bytes) {
    if (bytes > 0) std::memcpy(to, from, static_cast<std::size_t>(bytes));
  }
  /// Copies `count` runs of `bytes`, which start the given steps apart.
  static void copy_rows(std::byte* to, index_t to_step, const std::byte* from, index_t from_step, index_t count,
                        index_t bytes) {
    for (index_t i = 0; bytes > 0 && i < count; ++i) copy(to + i * to_step, from + i * from_step, bytes);
  }
  /// Copies a row-major tensor to one with these strides.
  WEFT_NOINLINE static void copy_out(const std::byte* from, std::byte* to, const index_t* extents,
                                     const index_t* strides, int rank, int bytes, const simd::StridedCopies& copies) {
    if (rank <= 2) {
      const index_t columns = rank > 0 ? extents[rank - 1] : 1;
      return copies[bytes](from, columns, 1, to, rank == 2 ? strides[0] : 0, rank > 0 ? strides[rank - 1] : 1,
                           rank == 2 ? extents[0] : 1, columns);
    }
    const index_t step = checked_bytes(extents + 1, rank - 1, bytes);
    for (index_t i = 0; i < extents[0]; ++i)
      copy_out(from + i * step, to + i * strides[0] * bytes, extents + 1, strides + 1, rank - 1, bytes, copies);
  }
  /// For a destructor: does what it can of `work`.
  template <std::invocable Work>
  static void despite_errors(const Work& work) noexcept {
    work();
  }
  static void call_packed(const Instruction& instruction, const Port*, const PackedCall& call) {
    instruction.packed(call);
  }
};

/// The same for CUDA.
template <Deferred>
struct BasicGpu;
using Gpu = BasicGpu<Deferred{}>;

template <class T>
concept Backend = std::same_as<T, Cpu> || std::same_as<T, Gpu>;

template <bool OnDevice>
using BackendFor = std::conditional_t<OnDevice, Gpu, Cpu>;
template <class Compiled>
using BackendOf = BackendFor<Compiled::on_device>;

}  // namespace weft::detail::inline WEFT_ISA
