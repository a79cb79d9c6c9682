// Cuts a Plan's kernels into launches, and names the CUDA kernel for each. All of it happens at compile time.
#pragma once

#include <weft/cuda/launch.hpp>
#include <weft/cuda/loops.hpp>
#include <weft/cuda/product.hpp>
#include <weft/schedule/windows.hpp>
#include <weft/support/frozen.hpp>

namespace weft::detail::gpu {

/// Launches a kernel whose argument has these bytes.
using Launcher = void (*)(const Grid&, const std::byte* numbers);

/// CUDA's limit on a kernel's arguments, and how many bytes of them are worth passing to save a launch.
inline constexpr int most_argument_bytes = 32764, fair_argument_bytes = 4096;

struct NestForm {
  int lane;   // the loop along which a thread takes several elements
  int width;  // how many
};

/// What runs a stage, and the `stage_count - 1` stages after it.
struct Routine {
  Launcher launch;
  int stage_count;
  int tile_axes = 0;
  const NestForm* forms = nullptr;  // of loop nests
  Launcher narrow_groups = nullptr;
  bool only_casts = false;  // a product's epilogue
};

template <class Numbers>
void launch_bytes(void (*kernel)(Numbers), const Grid& grid, const std::byte* bytes) {
  static_assert(std::has_unique_object_representations_v<Numbers>, "the host writes the members without gaps");
  Numbers numbers;
  std::memcpy(static_cast<void*>(&numbers), bytes, sizeof(numbers));
  launch(kernel, grid, numbers);
}
template <int Axes, class... Stages>
void launch_loops(const Grid& grid, const std::byte* bytes) {
  launch_bytes(loops_kernel<Axes, Stages...>, grid, bytes);
}
template <class Numbers, bool Narrow>
void launch_product(const Grid& grid, const std::byte* bytes) {
  if constexpr (Narrow) {
    launch_bytes(narrow_groups_kernel<Numbers>, grid, bytes);
  } else {
    launch_bytes(tiles_kernel<Numbers>, grid, bytes);
  }
}

constexpr const KernelPlan& kernel_of(const Plan& plan, int stage) {
  int at = 0;
  while (stage >= plan.kernels[at].first_stage + plan.kernels[at].stage_count) ++at;
  return plan.kernels[at];
}

/// Whether a buffer lives only within a kernel, and there only within these stages.
constexpr bool is_private(const Plan& plan, const KernelPlan& kernel, int buffer, int first, int count) {
  bool own = buffer >= 0 && plan.buffers[buffer].place == Place::tile;
  for (int id = kernel.first_stage; own && id < kernel.first_stage + kernel.stage_count; ++id) {
    const Stage& stage = plan.stages[id];
    for (int i = 0; (id < first || id >= first + count) && i < stage.access_count; ++i)
      own = own && plan.accesses[stage.first_access + i].buffer != buffer;
  }
  return own;
}

/// The loop of the stage after a product that runs along one of the product's own, or -1.
constexpr int epilogue_loop(const KernelPlan& kernel, const Stage* product, int loop) {
  for (int axis = 0; axis < kernel.tile_axes; ++axis) {
    if (product->tile_loop[axis] == loop) return product[1].tile_loop[axis];
  }
  return -1;
}

/// Whether the next stage, and no other, reads a product's sums, each where it is computed.
constexpr bool has_epilogue(const Plan& plan, const KernelPlan& kernel, int id) {
  const Stage* product = plan.stages + id;
  if (product->hoisted || id + 1 == kernel.first_stage + kernel.stage_count) return false;
  bool fits = product[1].kind == StageKind::loops && product[1].loops == kernel.tile_axes &&
              is_private(plan, kernel, plan.accesses[product->first_access + 2].buffer, id, 2);
  for (int loop = 0; loop < product->parallel; ++loop)
    fits = fits && (product->extents[loop] == 1 || epilogue_loop(kernel, product, loop) >= 0);
  return fits;
}

/// How many stages the launch has that starts at this one, or 0 if none does.
constexpr int stages_from(const Plan& plan, int wanted) {
  const KernelPlan& kernel = kernel_of(plan, wanted);
  const int end = kernel.first_stage + kernel.stage_count;
  const auto is_tiled = [&](int id) {
    return id < end && kernel.tile_axes > 0 && plan.stages[id].kind == StageKind::loops && !plan.stages[id].hoisted;
  };
  const auto bytes = [&](const Stage& stage) {
    return 8 * (stage.access_count + 2) * (2 + stage.loops + kernel.tile_axes);
  };
  for (int id = kernel.first_stage, count = 0; id <= wanted; id += count) {
    count = plan.stages[id].kind == StageKind::contract && has_epilogue(plan, kernel, id) ? 2 : 1;
    for (int used = bytes(plan.stages[id]); is_tiled(id) && is_tiled(id + count); ++count) {
      used += bytes(plan.stages[id + count]);
      if (used > fair_argument_bytes) break;
    }
    if (id == wanted) return count;
  }
  return 0;
}

/// The lanes lie along the last loop, unless that is reduced and more of the terms lie side by side along the last
/// one that is not.
constexpr NestForm form_of(const Plan& plan, int id, int tile_axes) {
  const Stage& stage = plan.stages[id];
  const int last = stage.loops - 1, kept = stage.parallel - 1;
  int votes = 0, widest = 1;
  for (int i = stage.first_access; i < stage.first_access + stage.access_count; ++i) {
    const Access& access = plan.accesses[i];
    if (access.action == Action::index || (access.action != Action::gather && access.strides[last] == 0)) continue;
    widest = larger<int>(widest, access.element_bytes);
    if (kept >= 0) votes += access.strides[last] == 1 ? -1 : access.strides[kept] == 1 ? 1 : 0;
  }
  const int lane = votes > 0 ? kept : last;
  return {lane, stage.extents[lane] == 1 || stage.loops == tile_axes ? 1 : widest <= 2 && lane == last ? 8 : 4};
}

constexpr unsigned moves_of(const Plan& plan, int id, int access, int tile_axes) {
  const Stage& stage = plan.stages[id];
  unsigned moves = 0;
  for (int bit = 0; bit < stage.loops + tile_axes; ++bit) {
    const int loop = bit < stage.loops ? bit : stage.tile_loop[bit - stage.loops];
    if (plan.accesses[stage.first_access + access].strides[loop] != 0) moves |= 1U << bit;
  }
  return moves;
}

/// A stage's steps for lanes along loop `lane`, or none. Loads of buffer `sums` take a product's sums instead.
template <int Count>
constexpr Trimmed<Step, Count> steps_for(const Plan& plan, const Step* all, int id, int lane, int sums) {
  const Stage& stage = plan.stages[id];
  auto steps = trimmed<Count>(all + stage.first_step);
  for (int at = 0; at < Count; ++at) {
    Step& step = steps.items[at];
    bool varies = writes(step.action);
    const int operands[] = {step.a, step.b, step.c};
    for (const int operand : operands) varies = varies || (operand >= 0 && steps.items[operand].varies != 0);
    if (step.access >= 0) {
      const Access& access = plan.accesses[stage.first_access + step.access];
      if (step.action == Action::load) step.code = access.buffer == sums ? from_product : 0;
      varies = varies || (lane >= 0 && access.strides[lane] != 0) || (sums >= 0 && access.buffer == sums);
    }
    step.varies = varies ? 1 : 0;
  }
  return steps;
}

// nvcc writes a kernel's name for the host compiler with the aliases that led to it, and cannot write a program's type.
// So the types below are never named, but deduced from null pointers.

template <class Compiled, int Id, int Lane, int Sums, int... At>
constexpr auto code_for(std::integer_sequence<int, At...>) {
  constexpr auto all = steps_for<sizeof...(At)>(Compiled::plan, Compiled::tables.steps, Id, Lane, Sums);
  return static_cast<Code<FixedStep<packed_step(all.items[At]), all.items[At].bits>...>*>(nullptr);
}
template <class Compiled, int Id, int Lane, int Sums = -1>
constexpr auto code_for() {
  return code_for<Compiled, Id, Lane, Sums>(std::make_integer_sequence<int, Compiled::tables.stages[Id].step_count>{});
}

template <int Axes, int Loops, int Parallel, int Lane, int Width, unsigned... Moves, class Steps, int... All>
constexpr auto nest_of(Steps*, std::integer_sequence<int, All...>) {
  return static_cast<Nest<Steps, Axes, Loops, Parallel, Lane, Width, std::integer_sequence<int, All...>, Moves...>*>(
      nullptr);
}
template <class Compiled, int Id, int Axes, int... At>
constexpr auto nest_for(std::integer_sequence<int, At...>) {
  constexpr Stage stage = Compiled::tables.stages[Id];
  constexpr NestForm form = form_of(Compiled::plan, Id, Axes);
  return nest_of<Axes, stage.loops, stage.parallel, form.lane, form.width, moves_of(Compiled::plan, Id, At, Axes)...>(
      code_for<Compiled, Id, form.lane>(), std::make_integer_sequence<int, stage.step_count>{});
}

template <int Axes, class... Stages>
constexpr Launcher loops_launcher(Stages*...) {
  return launch_loops<Axes, Stages...>;
}

template <class Compiled, int First, class Offsets>
struct LoopsRoutine;
template <class Compiled, int First, int... Offset>
struct LoopsRoutine<Compiled, First, std::integer_sequence<int, Offset...>> {
  static constexpr int axes = sizeof...(Offset) > 1 ? kernel_of(Compiled::plan, First).tile_axes : 0;
  static constexpr NestForm forms[] = {form_of(Compiled::plan, First + Offset, axes)...};
  static constexpr Routine routine{
      loops_launcher<axes>(nest_for<Compiled, First + Offset, axes>(
          std::make_integer_sequence<int, Compiled::tables.stages[First + Offset].access_count>{})...),
      sizeof...(Offset), axes, forms};
};

template <DType Data, DType Weight, DType Sum, bool Windowed, bool Grouped, class Epilogue>
constexpr Routine product_of(Epilogue*, int stage_count) {
  Routine own{
      launch_product<Product<element_for<Data>, element_for<Weight>, element_for<Sum>, Windowed, Epilogue>, false>,
      stage_count};
  if constexpr (Grouped)
    own.narrow_groups =
        launch_product<Product<element_for<Data>, element_for<Weight>, element_for<Sum>, true, Epilogue>, true>;
  const Step& middle = Epilogue::steps[1];
  own.only_casts = Epilogue::size == 3 && middle.action == Action::map &&
                   static_cast<Opcode>(middle.code) == Opcode::cast && middle.dtype == Data;
  return own;
}

template <class Compiled, int Id, int Count>
constexpr auto epilogue_for() {
  constexpr Stage stage = Compiled::tables.stages[Id];
  if constexpr (Count == 2) {
    return code_for<Compiled, Id + 1,
                    epilogue_loop(kernel_of(Compiled::plan, Id), Compiled::plan.stages + Id, stage.parallel - 1),
                    Compiled::tables.accesses[stage.first_access + 2].buffer>();
  } else {
    constexpr std::uint64_t load =
        packed_step({Action::load, from_product, stage.dtype, 1, -1, -1, -1, -1, 0, nullptr});
    constexpr std::uint64_t store = packed_step({Action::store, 0, stage.dtype, 1, 0, -1, -1, 0, 0, nullptr});
    return static_cast<Code<FixedStep<load, 0>, FixedStep<store, 0>>*>(nullptr);
  }
}

template <class Compiled, int Id, int Count>
struct ProductRoutine {
  static constexpr Stage stage = Compiled::tables.stages[Id];
  static constexpr bool grouped = stage.windowed && shape_refs(Compiled::tables.numbers, stage).groups != 1;
  static constexpr Routine routine = product_of<stage.data, stage.weights, stage.dtype, stage.windowed, grouped>(
      epilogue_for<Compiled, Id, Count>(), Count);
};

/// Null for a stage that is run with an earlier one, or that is a hand-written kernel.
template <class Compiled, int Id>
constexpr const void* routine_of() {
  constexpr int count = stages_from(Compiled::plan, Id);
  constexpr StageKind kind = Compiled::tables.stages[Id].kind;
  if constexpr (count == 0 || kind == StageKind::opaque) {
    return nullptr;
  } else if constexpr (kind == StageKind::contract) {
    return &ProductRoutine<Compiled, Id, count>::routine;
  } else {
    return &LoopsRoutine<Compiled, Id, std::make_integer_sequence<int, count>>::routine;
  }
}

}  // namespace weft::detail::gpu
