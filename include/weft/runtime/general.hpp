// The general way to run a program: from its tables, with tiles and threads, whatever its operands' layout.
// A destination is not touched until every check has passed and all memory is allocated.
#pragma once

#include <weft/cpu/kernel.hpp>
#include <weft/runtime/inputs.hpp>
#include <weft/runtime/overlap.hpp>
#include <weft/runtime/sizes.hpp>

namespace weft::detail::inline WEFT_ISA {

/// Copies a row-major tensor to one with these strides.
inline void copy_out(const std::byte* from, std::byte* to, const index_t* extents, const index_t* strides, int rank,
                     int bytes) {
  if (rank <= 2) {
    const index_t columns = rank > 0 ? extents[rank - 1] : 1;
    return simd::copy_strided(bytes, from, columns, 1, to, rank == 2 ? strides[0] : 0, rank > 0 ? strides[rank - 1] : 1,
                              rank == 2 ? extents[0] : 1, columns);
  }
  const index_t step = checked_bytes(extents + 1, rank - 1, bytes);
  for (index_t i = 0; i < extents[0]; ++i)
    copy_out(from + i * step, to + i * strides[0] * bytes, extents + 1, strides + 1, rank - 1, bytes);
}

class Evaluation {
 public:
  /// What is kept for each result while the program runs.
  struct Result {
    index_t extents[max_rank], strides[max_rank];
    index_t bytes;
    Memory grown;      // for a Tensor that needs more; afterwards its old memory, which may still be read
    Memory temporary;  // if it cannot be written in place
  };

  Evaluation(const Plan& plan, const StageRoutines* routines, index_t* facts, Destination* destinations, index_t* sizes,
             std::byte** buffers, Result* results)
      : plan_(plan),
        run_{plan, routines, sizes, buffers},
        facts_(facts),
        sizes_(sizes),
        buffers_(buffers),
        destinations_(destinations),
        results_(results) {}

  WEFT_NOINLINE void run(std::byte* const* inputs) {
    compute_sizes(plan_, facts_, sizes_);
    for (int i = 0; i < plan_.output_count; ++i) measure(i);
    KernelRun first(run_, plan_.kernels[0]);
    index_t kernel_bytes = first.bytes_needed();
    for (int i = 1; i < plan_.kernel_count; ++i)
      kernel_bytes = larger(kernel_bytes, KernelRun(run_, plan_.kernels[i]).bytes_needed());
    const index_t workspace_bytes = run_(plan_.workspace_bytes);
    const Scratch scratch(workspace_bytes + kernel_bytes);
    for (int i = 0; i < plan_.buffer_count; ++i) {
      const Buffer& buffer = plan_.buffers[i];
      const index_t where = run_(buffer.where);
      if (buffer.place == Place::input) buffers_[i] = inputs[where];
      if (buffer.place == Place::output) buffers_[i] = destinations_[where].data;
      if (buffer.place == Place::table)
        buffers_[i] = reinterpret_cast<std::byte*>(const_cast<unsigned char*>(plan_.table)) + where;
      if (buffer.place == Place::workspace) buffers_[i] = scratch.data() + where;
      if (buffer.place == Place::tile) buffers_[i] = nullptr;
    }

    const bool detour = may_fail_after_writing() || Overlap(run_).is_harmful();
    if (detour) use_temporaries();
    first.run(scratch.data() + workspace_bytes);
    for (int i = 1; i < plan_.kernel_count; ++i)
      KernelRun(run_, plan_.kernels[i]).run(scratch.data() + workspace_bytes);
    for (int i = 0; i < plan_.output_count; ++i) deliver(i, detour);
  }

 private:
  int element_bytes(int output) const { return plan_.buffers[plan_.outputs[output].buffer].element_bytes; }

  void measure(int i) {
    const ResultPlan& output = plan_.outputs[i];
    Result& result = results_[i];
    for (int axis = 0; axis < output.rank; ++axis) result.extents[axis] = run_(output.extents[axis]);
    result.bytes = checked_bytes(result.extents, output.rank, element_bytes(i));
    if (const Storage* storage = destinations_[i].storage; storage != nullptr && storage->capacity < result.bytes) {
      result.grown = allocate(result.bytes);
      destinations_[i].data = result.grown.get();
    }
  }

  bool may_fail_after_writing() const {
    bool written = false;
    for (int id = 0; id < plan_.stage_count; ++id) {
      const Stage& stage = plan_.stages[id];
      if (written && stage.kind == StageKind::opaque) return true;  // only a hand-written kernel can throw
      for (int i = stage.first_access; i < stage.first_access + stage.access_count; ++i) {
        const int buffer = plan_.accesses[i].buffer;
        // New memory reaches its Tensor only at the end.
        written = written || (buffer >= 0 && plan_.buffers[buffer].place == Place::output &&
                              !results_[plan_.buffers[buffer].where].grown);
      }
    }
    return false;
  }

  WEFT_NOINLINE void use_temporaries() {
    for (int i = 0; i < plan_.output_count; ++i) {
      Result& result = results_[i];
      result.temporary = allocate(result.bytes);
      buffers_[plan_.outputs[i].buffer] = result.temporary.get();
      index_t dense = 1;
      for (int axis = plan_.outputs[i].rank - 1; axis >= 0; dense *= result.extents[axis--]) {
        const int first = destinations_[i].first_stride;
        result.strides[axis] = first < 0 ? dense : std::exchange(facts_[first + axis], dense);
      }
    }
    compute_sizes(plan_, facts_, sizes_);
  }

  void deliver(int i, bool detour) {
    Result& result = results_[i];
    const int rank = plan_.outputs[i].rank;
    if (detour && result.bytes > 0) {
      const index_t flat[] = {result.bytes / element_bytes(i), 1};
      const bool dense = destinations_[i].first_stride < 0;
      copy_out(result.temporary.get(), destinations_[i].data, dense ? flat : result.extents,
               dense ? flat + 1 : result.strides, dense ? 1 : rank, element_bytes(i));
    }
    Storage* storage = destinations_[i].storage;
    if (storage == nullptr) return;
    if (result.grown) {
      storage->memory.swap(result.grown);
      storage->capacity = result.bytes;
    }
    for (int axis = 0; axis < rank; ++axis) storage->extents[axis] = result.extents[axis];
  }

  const Plan& plan_;
  const Run run_;
  index_t *facts_, *sizes_;
  std::byte** buffers_;
  Destination* destinations_;
  Result* results_;
};

template <class Compiled, int Id, int Form>
constexpr const void* routine_of() {
  constexpr Stage stage = Compiled::tables.stages[Id];
  if constexpr (stage.packed) {
    return &packed_routine<element_for<stage.dtype>>;
  } else if constexpr (stage.kind == StageKind::contract) {
    return &product_routine<element_for<stage.dtype>>;
  } else if constexpr (stage.kind == StageKind::opaque) {
    return nullptr;
  } else {
    return &CompiledStage<Compiled, Id, smaller(Form, stage.forms - 1)>::Block::routine;
  }
}

template <class Compiled, class = std::make_integer_sequence<int, Compiled::tables.stage_count>>
struct Routines;
template <class Compiled, int... Id>
struct Routines<Compiled, std::integer_sequence<int, Id...>> {
  static constexpr StageRoutines all[] = {{{routine_of<Compiled, Id, 0>(), routine_of<Compiled, Id, 1>()}}...};
};

template <class Compiled>
WEFT_NOINLINE void run_generally(InputsOf<Compiled>& inputs) {
  for (int id = 0; id < Compiled::tables.input_count; ++id) inputs.buffers[id] = inputs.address(id);
  index_t sizes[Compiled::tables.size_count + 1];
  std::byte* buffers[Compiled::tables.buffer_count];
  Evaluation::Result results[Compiled::tables.output_count];
  Evaluation(Compiled::plan, Routines<Compiled>::all, inputs.facts, inputs.destinations, sizes, buffers, results)
      .run(inputs.buffers);
}

}  // namespace weft::detail::inline WEFT_ISA
