// The direct way to run a small program: sizes, checks and stages as straight-line code at the call site, where the
// C++ compiler folds whatever is constant. It declines anything unusual, errors in sizes included.
#pragma once

#include <utility>

#include <weft/cpu/block.hpp>
#include <weft/cpu/product.hpp>
#include <weft/runtime/inputs.hpp>
#include <weft/runtime/overlap.hpp>
#include <weft/runtime/sizes.hpp>

namespace weft::detail::inline WEFT_ISA {

/// The one access to an input from the stage that stores `output` on, if it is a load in that stage, and that store;
/// else -1 twice. Earlier stages have finished with the input by then.
struct InPlace {
  int stage, read, write;
};
constexpr InPlace in_place_pair(const Plan& plan, int input, int output) {
  InPlace pair{-1, -1, -1};
  int touches = 0, reader = -1;
  bool written = false;
  for (int id = 0; id < plan.stage_count; ++id) {
    if (!written) touches = 0;
    for (int i = plan.stages[id].first_access; i < plan.stages[id].first_access + plan.stages[id].access_count; ++i) {
      const Access& access = plan.accesses[i];
      if (access.action == Action::prefetch) continue;
      if (access.buffer == input && access.action == Action::load) pair.read = i, reader = id;
      if (access.buffer == output && access.action == Action::store) pair.write = i, pair.stage = id;
      written = written || (access.buffer == output && writes(access.action));
      touches += access.buffer == input || (access.buffer == output && writes(access.action)) ? 1 : 0;
    }
  }
  const bool fits = touches == 2 && reader >= 0 && reader == pair.stage &&
                    plan.stages[reader].kind == StageKind::loops &&
                    plan.buffers[input].element_bytes == plan.buffers[output].element_bytes;
  return fits ? pair : InPlace{-1, -1, -1};
}

/// Whether a direct run has read all of an input before it writes any of an output. `lanes` gives each stage's vector
/// length: a stage of one vector, like a reduction to one value, writes only after its last load.
constexpr bool read_in_time(const Plan& plan, const int* lanes, int input, int output) {
  bool written = false;
  for (int id = 0; id < plan.stage_count; ++id) {
    const Stage& stage = plan.stages[id];
    const bool one_vector = stage.loops == 1 && is_fixed(stage.extents[0]) && stage.extents[0] <= lanes[id];
    bool reads = false, writes_early = written;
    for (int i = stage.first_access; i < stage.first_access + stage.access_count; ++i) {
      const Access& access = plan.accesses[i];
      reads = reads || (access.buffer == input && access.action != Action::prefetch);
      if (access.buffer != output || !writes(access.action)) continue;
      written = true;
      writes_early = writes_early || !(one_vector || (access.action == Action::reduce && stage.parallel == 0));
    }
    if (reads && writes_early) return false;
  }
  return true;
}

/// `max_loops` stands for a loop that is not there.
constexpr Ref along_loop(const Ref* refs, int loop, Ref absent) { return loop < max_loops ? refs[loop] : absent; }

// These do not name the program, so that programs share their instantiations.
template <int... Id>
WEFT_INLINE void copy_numbers([[maybe_unused]] index_t* to, [[maybe_unused]] const index_t* from,
                              std::integer_sequence<int, Id...>) {
  ((to[Id] = from[Id]), ...);
}
template <Ref Start, Ref Outer, Ref Row, Ref Lane>
struct CursorAt {
  WEFT_INLINE static Cursor in(std::byte* data, const index_t* sizes) {
    return {data, size_in<Start>(sizes), size_in<Outer>(sizes), size_in<Row>(sizes), size_in<Lane>(sizes)};
  }
};

WEFT_INLINE Cursor moved(Cursor cursor, index_t elements) { return cursor.start += elements, cursor; }

template <class Compiled>
class Direct {
  static constexpr const auto& tables = Compiled::tables;

 public:
  WEFT_INLINE explicit Direct(InputsOf<Compiled>& inputs) : inputs_(inputs) {}

  /// Returns false, having changed nothing, if the program must run the general way. A `Fresh` Tensor is unallocated.
  template <bool Fresh>
  WEFT_INLINE bool run() {
    if (!inline_sizes<Compiled>(inputs_.facts, sizes_) || !limited(Upto<tables.limit_count>{})) [[unlikely]] {
      return false;
    }
    if (!prepare<Fresh>(Upto<tables.output_count>{})) [[unlikely]]
      return false;
    alignas(alignment) std::byte stack[stack_bytes];
    index_t numbers[tables.input_count + 1];
    copy_numbers(numbers, inputs_.numbers, Upto<tables.input_count>{});
    run_stages({stack, numbers}, Upto<tables.stage_count>{});
    return true;
  }

 private:
  struct Locals {
    std::byte* stack;
    index_t* numbers;
  };

  static constexpr std::size_t stack_bytes = [] {
    index_t tile = 0;
    for (int i = 0; i < tables.kernel_count; ++i)
      tile = is_fixed(tables.kernels[i].tile_bytes) ? larger(tile, tables.kernels[i].tile_bytes) : direct_bytes;
    return static_cast<std::size_t>(is_fixed(tables.workspace_bytes)
                                        ? larger<index_t>(smaller(tile + tables.workspace_bytes, direct_bytes), 1)
                                        : direct_bytes);
  }();

  template <int... Id>
  WEFT_INLINE bool limited(std::integer_sequence<int, Id...>) const {
    return ((static_cast<std::uint64_t>(size_in<tables.limits[Id].value>(sizes_)) <=
             static_cast<std::uint64_t>(size_in<tables.limits[Id].most>(sizes_))) &&
            ...);
  }

  template <int Id>
  WEFT_INLINE std::byte* data([[maybe_unused]] Locals locals) const {
    if constexpr (Id < 0) {
      return nullptr;
    } else if constexpr (constexpr Buffer buffer = tables.buffers[Id]; buffer.place == Place::input) {
      return is_number(buffer.where) ? reinterpret_cast<std::byte*>(locals.numbers + buffer.where)
                                     : inputs_.buffers[buffer.where];
    } else if constexpr (buffer.place == Place::output) {
      return inputs_.destinations[buffer.where].data;
    } else if constexpr (buffer.place == Place::table) {
      return reinterpret_cast<std::byte*>(const_cast<unsigned char*>(Compiled::table.items)) + buffer.where;
    } else {
      return locals.stack + size_in<buffer.where>(sizes_) +
             (buffer.place == Place::tile ? size_in<tables.workspace_bytes>(sizes_) : 0);
    }
  }

  template <int Id>
  WEFT_INLINE Span span() const {
    return {data<Id>({}), size_in<tables.buffers[Id].low>(sizes_), size_in<tables.buffers[Id].high>(sizes_),
            tables.buffers[Id].element_bytes};
  }

  template <int Id>
  static constexpr int lanes_in() {
    if constexpr (tables.stages[Id].kind == StageKind::loops) {
      using Own = CompiledStage<Compiled, Id, direct_form>;
      // Scattered lanes that do not fill a vector are run one by one.
      return Own::StageCode::scatters && tables.stages[Id].extents[0] != Own::lanes ? 1 : Own::lanes;
    } else {
      return 0;
    }
  }
  template <int... Id>
  static constexpr bool is_read_in_time(int input, int output, std::integer_sequence<int, Id...>) {
    const int lanes[] = {lanes_in<Id>()...};
    return read_in_time(Compiled::plan, lanes, input, output);
  }
  static constexpr bool is_number(Ref input) {
    for (int i = 0; i < tables.leaf_count; ++i) {
      if (tables.leaves[i].buffer == input) return tables.leaves[i].value_bytes != 0;
    }
    return false;
  }

  /// Buffers that `output` cannot harm become -1, so that they share one empty function.
  static constexpr int if_at_risk(int buffer, int output) {
    const bool safe = tables.buffers[buffer].place != Place::input || is_number(tables.buffers[buffer].where) ||
                      is_read_in_time(buffer, output, Upto<tables.stage_count>{});
    return safe ? -1 : buffer;
  }
  template <int Input, int Output, int... Loop>
  WEFT_INLINE bool harmless(std::integer_sequence<int, Loop...>) const {
    if constexpr (Input < 0) {
      return true;
    } else {
      if (__builtin_expect_with_probability(!span<Input>().meets(span<Output>()), 1, 0.999)) return true;
      if constexpr (constexpr InPlace pair = in_place_pair(Compiled::plan, Input, Output); pair.stage >= 0) {
        constexpr Access read = tables.accesses[pair.read], write = tables.accesses[pair.write];
        return data<Input>({}) == data<Output>({}) && size_in<read.start>(sizes_) == size_in<write.start>(sizes_) &&
               ((Loop >= tables.stages[pair.stage].loops ||
                 (size_in<read.strides[Loop]>(sizes_) == size_in<write.strides[Loop]>(sizes_) &&
                  size_in<write.strides[Loop]>(sizes_) != 0)) &&
                ...);
      }
      return false;
    }
  }

  template <bool Fresh, int Id, int... Axis, int... Input>
  WEFT_INLINE bool prepare_one(std::integer_sequence<int, Axis...>, std::integer_sequence<int, Input...>) {
    constexpr ResultPlan output = tables.outputs[Id];
    Destination& destination = inputs_.destinations[Id];
    Storage* storage = destination.storage;
    if (destination.strides != nullptr ||
        (destination.required != nullptr &&
         ((destination.required[Axis] >= 0 && destination.required[Axis] != size_in<output.extents[Axis]>(sizes_)) ||
          ...)))
      return false;
    if constexpr (Fresh) {
      const index_t extents[] = {size_in<output.extents[Axis]>(sizes_)..., 0};
      storage->resize(extents, output.rank, tables.buffers[output.buffer].element_bytes);
      destination.data = storage->memory.get();
      return true;
    } else {
      const bool fits =
          storage == nullptr ||
          (destination.data != nullptr && ((storage->extents[Axis] == size_in<output.extents[Axis]>(sizes_)) && ...));
      return fits && (harmless<if_at_risk(Input, output.buffer), output.buffer>(Upto<most_direct_loops>{}) && ...);
    }
  }
  template <bool Fresh, int... Id>
  WEFT_INLINE bool prepare(std::integer_sequence<int, Id...>) {
    return (prepare_one<Fresh, Id>(Upto<tables.outputs[Id].rank>{}, Upto<tables.buffer_count>{}) && ...);
  }

  template <int Id, int Outer, int Row, int Lane>
  using CursorOf = CursorAt<tables.accesses[Id].start, along_loop(tables.accesses[Id].strides, Outer, 0),
                            along_loop(tables.accesses[Id].strides, Row, 0), tables.accesses[Id].strides[Lane]>;

  template <int Id>
  WEFT_INLINE std::byte* start_of(Locals locals) const {
    constexpr Access access = tables.accesses[Id];
    std::byte* const first = data<access.buffer>(locals);
    return first == nullptr ? nullptr : first + size_in<access.start>(sizes_) * access.element_bytes;
  }
  template <int Id, int... At>
  WEFT_INLINE void run_check(void** buffers, std::integer_sequence<int, At...>) const {
    index_t numbers[] = {size_in<tables.numbers[tables.stages[Id].first_number + At]>(sizes_)..., 0};
    tables.stages[Id].kernel->run(buffers, numbers);
  }

  template <int Id, int... At>
  WEFT_INLINE void run_stage(Locals locals, std::integer_sequence<int, At...>) const {
    constexpr Stage stage = tables.stages[Id];
    if constexpr (stage.kind == StageKind::opaque) {
      void* buffers[] = {start_of<stage.first_access + At>(locals)...};
      run_check<Id>(buffers, Upto<stage.number_count>{});
    } else if constexpr (stage.kind == StageKind::contract) {
      const Cursor matrices[] = {CursorOf<stage.first_access + At, max_loops, (At == 1 ? 2 : 0), (At == 0 ? 2 : 1)>::in(
          data<tables.accesses[stage.first_access + At].buffer>(locals), sizes_)...};
      const index_t m = size_in<stage.extents[0]>(sizes_), n = size_in<stage.extents[1]>(sizes_),
                    k = size_in<stage.extents[2]>(sizes_);
      using T = element_for<stage.dtype>;
      if constexpr (is_byte(stage.weights)) {
        multiply_with_scratch<byte_routine<element_for<stage.data>, element_for<stage.weights>, stage.packed>>(
            m, n, k, matrices);
      } else if constexpr (stage.weights == DType::bfloat16) {
        multiply_with_scratch<pair_routine<stage.packed>>(m, n, k, matrices);
      } else if constexpr (stage.packed) {
        multiply_packed_once<T, stage.extents[1], stage.extents[2]>(m, n, k, matrices);
      } else {
        multiply_once<T>(m, n, k, matrices);
      }
    } else {
      constexpr int lane = CompiledStage<Compiled, Id, direct_form>::lane;
      constexpr DirectLoops loops = direct_loops(stage, lane);
      using Block = typename CompiledStage<Compiled, Id, direct_form>::Block;
      const Box box{size_in<along_loop(stage.extents, loops.outer, 1)>(sizes_),
                    size_in<along_loop(stage.extents, loops.rows, 1)>(sizes_),
                    size_in<along_loop(stage.extents, lane, 1)>(sizes_), false, 0};

      if constexpr (loops.around < max_loops) {
        for (index_t at = 0; at < size_in<stage.extents[loops.around]>(sizes_); ++at) {
          Block::run_apart(
              box, moved(CursorOf<stage.first_access + At, loops.outer, loops.rows, lane>::in(
                             data<tables.accesses[stage.first_access + At].buffer>(locals), sizes_),
                         at * size_in<tables.accesses[stage.first_access + At].strides[loops.around]>(sizes_))...);
        }
        // A second copy of the loops is worth its build time only where the call would cost as much as the work.
      } else if constexpr (Compiled::is_fixed ? stage.work * elements_in(stage) <= 16384
                                              : (tables.stage_count <= 2 && stage.work <= 12) ||
                                                    (stage.loops == 1 && tables.stage_count <= 4 && stage.work <= 24)) {
        Block::run_inline(box, CursorOf<stage.first_access + At, loops.outer, loops.rows, lane>::in(
                                   data<tables.accesses[stage.first_access + At].buffer>(locals), sizes_)...);
      } else {
        Block::run_apart(box, CursorOf<stage.first_access + At, loops.outer, loops.rows, lane>::in(
                                  data<tables.accesses[stage.first_access + At].buffer>(locals), sizes_)...);
      }
    }
  }
  static constexpr index_t elements_in(const Stage& stage) {
    index_t count = 1;
    for (int loop = 0; loop < stage.loops; ++loop) count *= stage.extents[loop];
    return count;
  }
  template <int... Id>
  WEFT_INLINE void run_stages(Locals locals, std::integer_sequence<int, Id...>) const {
    (run_stage<Id>(locals, Upto<tables.stages[Id].access_count>{}), ...);
  }

  InputsOf<Compiled>& inputs_;
  index_t sizes_[tables.size_count + 1];
};

}  // namespace weft::detail::inline WEFT_ISA
