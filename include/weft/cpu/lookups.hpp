// Runs a stage that looks up the same positions in every row, as resizing does. What the rows share is worked out once
// for a few dozen vectors, and kept.
#pragma once

#include <utility>

#include <weft/cpu/steps.hpp>

namespace weft::detail::inline WEFT_ISA {

template <int Size>
struct SharedByRows {
  bool shared[Size];
  bool picks[Size];  // it is a gather along the row, at positions that are shared
  bool kept[Size];   // it is shared, and a step of each row wants its value
  bool any = false;

  constexpr explicit SharedByRows(const Step* steps) : shared{}, picks{}, kept{} {
    const Ramps ramps{steps, Size};
    for (int id = 0; id < Size; ++id) {
      const Step& step = steps[id];
      shared[id] = step.access < 0 || (step.action != Action::gather && is_still(step));
      for (const int operand : {step.a, step.b, step.c}) shared[id] = shared[id] && (operand < 0 || shared[operand]);
      const int end = ramps.clamping_end(id);
      picks[id] = end >= 0 && shared[end] && step.bits == 0 && ramps.clamp_of(id) < 0;
      any = any || picks[id];
    }
    bool wanted[Size] = {};
    for (int id = Size - 1; id >= 0; --id) {
      const Step& step = steps[id];
      if ((!wanted[id] && !writes(step.action)) || picks[id]) continue;
      kept[id] = shared[id] && step.varies != 0 && !ramps.is_implied(id);
      for (const int operand : {step.a, step.b, step.c}) {
        if (operand >= 0 && !shared[id]) wanted[operand] = true;
      }
    }
  }
};

template <class Code>
constexpr bool shares_lookups() {
  if constexpr (!Code::scatters && Code::gathers) {
    return SharedByRows<Code::size>(Code::steps).any;
  } else {
    return false;
  }
}

template <int Id, class Value>
struct KeptValue {
  [[no_unique_address]] Value value;
};

template <class Code, int N, class = std::make_integer_sequence<int, Code::size>>
struct Lookups;

template <class Code, int N, int... All>
struct Lookups<Code, N, std::integer_sequence<int, All...>> {
  using State = Steps<Code, N>;
  static constexpr SharedByRows<Code::size> steps{Code::steps};

  WEFT_INLINE static void run(State& state, index_t outer, index_t rows, index_t lanes) {
    constexpr index_t most = larger<index_t>(12288 / sizeof(Kept), 1) * N;
    Kept kept[most / N];
    for (index_t first = 0; first < lanes; first += most) {
      const index_t length = smaller(most, lanes - first), whole = length / N;
      const auto rest = static_cast<int>(length % N);
      state.enter_row(outer, 0);
      for (index_t i = 0; i * N < length; ++i) (keep<All>(state, kept[i], first + i * N, i < whole ? N : rest), ...);
      for (index_t row = 0; row < rows; ++row) {
        state.enter_row(outer, row);
        if (lanes < 3 * N) state.prefetch_later_rows(), (prefetch_picked<All>(state), ...);
        for (index_t i = 0; i < whole; ++i) (use<All, true>(state, kept[i], first + i * N, N), ...);
        if (rest != 0) (use<All, false>(state, kept[whole], first + whole * N, rest), ...);
      }
    }
  }

 private:
  template <int Id>
  using Element = MemoryFor<Code::steps[Id].dtype>;
  template <int Id>
  struct Nothing {};
  template <int Id>
  using KeptOf =
      KeptValue<Id, std::conditional_t<
                        steps.picks[Id], simd::Picker<Element<Id>, steps.picks[Id] ? N : 2>,
                        std::conditional_t<steps.kept[Id], decltype(State::template Slot<Id>::wide), Nothing<Id>>>>;
  struct Kept : KeptOf<All>... {};

  template <int Id>
  WEFT_INLINE static void keep([[maybe_unused]] State& state, [[maybe_unused]] KeptOf<Id>& kept,
                               [[maybe_unused]] index_t at, [[maybe_unused]] int count) {
    if constexpr (steps.picks[Id]) {
      kept.value.prepare(state.template value<State::ramps.clamping_end(Id)>(), state.template last_position<Id>(),
                         count);
    } else if constexpr (steps.shared[Id]) {
      state.template run_step<State::if_per_lane(Id), false>(at, count);
      if constexpr (steps.kept[Id]) kept.value = state.template value<Id>();
    }
  }

  template <int Id>
  WEFT_INLINE static void prefetch_picked([[maybe_unused]] const State& state) {
    if constexpr (steps.picks[Id]) simd::prefetch(state.template looked_up_row<Id>(0), 2048);
  }

  template <int Id, bool Full>
  WEFT_INLINE static void use(State& state, [[maybe_unused]] const KeptOf<Id>& kept, [[maybe_unused]] index_t at,
                              [[maybe_unused]] int count) {
    [[maybe_unused]] typename State::template Slot<Id>& slot = state.slots;
    if constexpr (steps.picks[Id]) {
      slot.wide = from_memory<Code::steps[Id].dtype, typename State::template LaneOf<Id>>(
          state.template has_source<Id>()
              ? kept.value.read(state.template looked_up_row<Id>(at), state.template last_position<Id>())
              : simd::splat<N>(simd::lane_of<simd::Loaded<Element<Id>, N>>{}));
    } else if constexpr (steps.kept[Id]) {
      slot.wide = kept.value;
    } else if constexpr (!steps.shared[Id]) {
      state.template run_step<State::if_per_lane(Id), Full>(at, count);
    }
  }
};

}  // namespace weft::detail::inline WEFT_ISA
