// Evaluates an expression into destinations: picks the program for its leaves, and the way to run it.
#pragma once

#include <weft/runtime/procedure.hpp>
#include <weft/runtime/repeats.hpp>

namespace weft::detail::inline WEFT_ISA {

template <class Result, class Place>
struct TargetFor {
  using type = Target<typename Place::shaped_type, Place::strided ? Receives::strided : Receives::dense>;
};
template <class Result, Owner Place>
struct TargetFor<Result, Place> {
  using Type = typename Place::shaped_type;
  using type =
      std::conditional_t<std::same_as<typename Result::shaped_type, Type>, OwnTarget, Target<Type, Receives::resizing>>;
};

template <class Source, class Results, class... Places>
struct JobFor;
template <class Source, class... Results, class... Places>
struct JobFor<Source, Types<Results...>, Places...> {
  using type = Job<Goal::evaluate, Source, typename TargetFor<Results, Places>::type...>;
};

/// The same job as evaluating the value into new Tensors.
template <class Source, class Results = LeafTypes<TracedType<Source>>>
struct OwnJob;
template <class Source, class... Results>
struct OwnJob<Source, Types<Results...>> {
  using type = Job<Goal::evaluate, Source, std::conditional_t<true, OwnTarget, Results>...>;
};

template <class Compiled, bool Fresh, class Source, class... Places>
WEFT_INLINE void read_inputs(InputsOf<Compiled>& inputs, const Source& source, Places&... places) {
  inputs.read(source);
  (inputs.template write_to<Fresh>(places), ...);
}

/// Whether the leaves of `source` that its program guessed to be equal are.
template <class Guessed, class Source>
WEFT_INLINE bool shares_leaves(const Source& source) {
  InputsOf<Guessed> inputs;
  inputs.read(source);
  return inputs.template match<Guessed>(Upto<Guessed::tables.leaf_count>{});
}

template <class Compiled>
using MachineOf = Machine<BackendOf<Compiled>>;

/// Runs a program from its tables. A procedure runs on `machine`, or else on a new one.
template <class Compiled>
WEFT_NOINLINE void run_erased(InputsOf<Compiled>& inputs, [[maybe_unused]] const Folded* folded = nullptr,
                              [[maybe_unused]] MachineOf<Compiled>* machine = nullptr, Watcher* watcher = nullptr) {
  inputs.point_to_numbers();
  if constexpr (IsProcedure<Compiled>) {
    if (machine != nullptr) return machine->run(inputs.buffers, inputs.facts, inputs.destinations, folded, watcher);
    MachineOf<Compiled>(Compiled::procedure).run(inputs.buffers, inputs.facts, inputs.destinations, folded, watcher);
  } else {
    index_t sizes[Compiled::tables.size_count + 1];
    std::byte* buffers[Compiled::tables.buffer_count + 1];
    Delivery results[Compiled::tables.output_count + 1];
    Evaluation<BackendOf<Compiled>>(executable<Compiled>, inputs.facts, inputs.destinations, sizes, buffers, results)
        .run(inputs.buffers, watcher);
  }
}

template <class Compiled, bool Fresh, class Source, class... Places>
WEFT_INLINE void run_program(const Source& source, Places&... places) {
  if constexpr (Compiled::tables.may_be_direct) {
    InputsOf<Compiled> inputs;
    read_inputs<Compiled, Fresh>(inputs, source, places...);
    if (Direct<Compiled>(inputs).template run<Fresh>()) [[likely]]
      return;
  }
  // Read again, so that the direct way's copy never has to exist in memory.
  InputsOf<Compiled> inputs;
  read_inputs<Compiled, Fresh>(inputs, source, places...);
  run_erased<Compiled>(inputs);
}

/// `places` are Tensors and views, one for each result. `Fresh` says that they are all Tensors without memory yet.
template <bool Fresh = false, class Source, class... Places>
WEFT_INLINE void evaluate(const Source& source, Places&... places) {
  if constexpr (IsPending<Source>) {
    source.template run<Fresh>(places...);
  } else if constexpr (on_device<Places...> && !on_device<Source>) {
    evaluate<Fresh>(placed<true>(source), places...);
  } else {
    static_assert(!mixes_memory<Source>, "host and device tensors are mixed: use to_cuda or to_host");
    using Work = typename JobFor<Source, LeafTypes<TracedType<Source>>, std::remove_const_t<Places>...>::type;
    using Compiled = CompiledAs<Work, Fresh>;
    if constexpr (Compiled::tables.may_share) {
      if (shares_leaves<Compiled>(source)) return run_program<CompiledAs<Work, Fresh, true>, Fresh>(source, places...);
    }
    if constexpr (same_address<const void*>(Compiled::tables.repeated, nullptr)) {
      run_program<Compiled, Fresh>(source, places...);
    } else {
      evaluate<Fresh>(Repeats<Compiled>{}(source), places...);
    }
  }
}

/// A program's sizes for one expression, after its checks.
template <class Compiled>
struct Measured {
  InputsOf<Compiled> inputs;
  index_t sizes[Compiled::tables.size_count + 1];

  template <class Source>
  explicit Measured(const Source& source) {
    inputs.read(source);
    compute_sizes(Compiled::plan, inputs.facts, sizes);
  }
  template <int Rank>
  Extents<Rank> values(const Ref* refs) const {
    Extents<Rank> result{};
    for (index_t& value : result) value = value_of(*refs++, sizes);
    return result;
  }
};

/// Throws the error of an expression whose checks fail.
template <class Compiled, class Expression>
[[noreturn]] WEFT_COLD void refuse(const Expression& expression) {
  const Measured<Compiled> measured(expression);
  __builtin_unreachable();
}

/// The elements that a view expression shows, in its tensor's memory.
template <class Expression, int... Axis>
WEFT_INLINE auto locate(const Expression& view, std::integer_sequence<int, Axis...>) {
  using Compiled = Program<Job<Goal::locate, Expression>>;
  static_assert(Compiled::tables.located, "cannot assign through a reshape that merges axes which are not contiguous");
  InputsOf<Compiled> inputs;
  inputs.read(view);
  index_t sizes[Compiled::tables.size_count + 1];
  if (!inline_sizes<Compiled>(inputs.facts, sizes)) refuse<Compiled>(view);
  constexpr ResultPlan found = Compiled::tables.outputs[0];
  auto* data = reinterpret_cast<typename Expression::element_type*>(inputs.buffers[0]);
  if (((size_in<found.extents[Axis]>(sizes) != 0) && ...)) data += size_in<found.start>(sizes);
  return beside<Expression>(typename Expression::template rebind<StridedView>(
      Uninitialized{}, data, {size_in<found.extents[Axis]>(sizes)...}, {size_in<found.strides[Axis]>(sizes)...}));
}
template <class Expression>
WEFT_INLINE auto locate(const Expression& view) {
  return locate(view, Upto<Expression::rank>{});
}

}  // namespace weft::detail::inline WEFT_ISA
