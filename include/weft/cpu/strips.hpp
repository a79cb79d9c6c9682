// Runs a stencil down strips of rows, one vector wide, so that what two rows share stays in registers.
#pragma once

#include <utility>

#include <weft/cpu/steps.hpp>

namespace weft::detail::inline WEFT_ISA {

/// The most rows of a strip. Each is a stream of loads and one of stores.
inline constexpr index_t strip_rows = 16;

/// For each step, the step that had its value in the row above, or -1; and whether a lower row wants it at all.
template <int Size>
struct Carried {
  int from[Size];
  bool needed[Size];
  int first_load = -1;  // among those that a lower row makes
  bool pays = false;

  constexpr explicit Carried(const Step* steps) {
    int registers = 0, saved = 0;
    for (int id = 0; id < Size; ++id) {
      if (steps[id].varies != 0 && (steps[id].action == Action::index || steps[id].action == Action::gather))
        saved = -1000;
      from[id] = source_of(steps, id);
      needed[id] = steps[id].action == Action::store;
    }
    for (int id = Size - 1; id >= 0; --id) {
      if (steps[id].action == Action::store) need(steps, steps[id].a);
    }
    for (int id = Size - 1; id >= 0; --id) {
      if (steps[id].varies == 0) continue;
      registers += needed[id] && from[id] >= 0 ? 1 : 0;
      saved += !needed[id] || from[id] >= 0 ? work_of(steps[id]) : 0;
      if (needed[id] && from[id] < 0 && steps[id].action == Action::load) first_load = id;
    }
    pays = saved >= 2 && registers <= simd::register_count - 8;
  }

 private:
  constexpr int source_of(const Step* steps, int id) const {
    const Step& step = steps[id];
    if (step.varies == 0) return id;
    if (step.action == Action::load) return static_cast<int>(step.bits) - 1;
    const auto follows = [&](int own, int other) { return own < 0 ? other < 0 : other >= 0 && from[own] == other; };
    for (int other = 0; other < Size && (step.action == Action::map || step.action == Action::fma); ++other) {
      const Step& twin = steps[other];
      if (twin.action == step.action && twin.code == step.code && twin.dtype == step.dtype && follows(step.a, twin.a) &&
          follows(step.b, twin.b) && follows(step.c, twin.c))
        return other;
    }
    return -1;
  }

  constexpr void need(const Step* steps, int id) {
    if (id < 0 || needed[id]) return;
    needed[id] = true;
    if (from[id] >= 0) return need(steps, from[id]);
    for (const int operand : {steps[id].a, steps[id].b, steps[id].c}) need(steps, operand);
  }
};

constexpr bool has_neighbours(const Step* steps, int count) {
  for (int id = 0; id < count; ++id) {
    if (steps[id].action == Action::load && steps[id].bits > 0) return true;
  }
  return false;
}

/// Whether the stage is a stencil that gains from strips.
template <class Code>
constexpr bool runs_in_strips() {
  if constexpr (!Code::scatters && has_neighbours(Code::steps, Code::size)) {
    return Carried<Code::size>(Code::steps).pays;
  } else {
    return false;
  }
}

template <class Code, int N, class = std::make_integer_sequence<int, Code::size>>
struct Strips;

template <class Code, int N, int... All>
struct Strips<Code, N, std::integer_sequence<int, All...>> {
  using State = Steps<Code, N>;
  static constexpr Carried<Code::size> carried{Code::steps};

  WEFT_INLINE static void run(State& state, index_t outer, index_t rows, index_t lanes) {
    const bool crowded = (shares_sets<All>(state.cursors) || ...);
    const index_t most = !(is_as_hinted<All>(state.cursors) && ...) ? 1 : crowded ? strip_rows / 4 : strip_rows;
    const index_t last = lanes & -N;
    for (index_t row = 0; row < rows; row += most) {
      const index_t height = smaller(most, rows - row);
      state.enter_row(outer, row);
      for (index_t at = 0; at != last; at += N) go_down<true>(state, at, N, height);
      if (last != lanes) go_down<false>(state, last, static_cast<int>(lanes - last), height);
    }
  }

 private:
  static constexpr index_t bytes_ahead = 256;

  /// Rows that are nearly a multiple of 2 KB apart compete for the same few places in the first-level cache.
  template <int Id>
  WEFT_INLINE static bool shares_sets([[maybe_unused]] const Cursor* cursors) {
    if constexpr (Id == carried.first_load) {
      const index_t bytes = absolute(cursors[Code::steps[Id].access].row) * size_of(Code::steps[Id].dtype);
      return bytes > 1024 && (bytes + 32) % 2048 <= 64;
    } else {
      return false;
    }
  }

  /// It is not if an operand was staged, if the rows are along another loop, or if a number differs between rows.
  template <int Id>
  WEFT_INLINE static bool is_as_hinted([[maybe_unused]] const Cursor* cursors) {
    if constexpr (Code::steps[Id].access >= 0 && carried.from[Id] >= 0) {
      const Cursor &own = cursors[Code::steps[Id].access], &ahead = cursors[Code::steps[carried.from[Id]].access];
      return ahead.data == own.data && ahead.start == own.start + own.row && ahead.row == own.row &&
             ahead.outer == own.outer;
    } else {
      return true;
    }
  }

  template <bool Full>
  WEFT_INLINE static void go_down(State& state, index_t at, int count, index_t height) {
    state.template run<Full>(at, count);
    for (index_t down = 1; down < height; ++down) {
      const typename State::Slots above = state.slots;
      (run_below<All, Full>(state, above, at, count, down), ...);
    }
  }

  template <int Id, bool Full>
  WEFT_INLINE static void run_below([[maybe_unused]] State& state, [[maybe_unused]] const typename State::Slots& above,
                                    [[maybe_unused]] index_t at, [[maybe_unused]] int count,
                                    [[maybe_unused]] index_t down) {
    constexpr Step step = Code::steps[Id];
    if constexpr (step.varies == 0 || !carried.needed[Id]) {
      return;
    } else if constexpr (carried.from[Id] >= 0) {
      static_cast<typename State::template Slot<Id>&>(state.slots).wide =
          static_cast<const typename State::template Slot<carried.from[Id]>&>(above).wide;
    } else if constexpr (step.access >= 0) {
      at += down * state.cursors[step.access].row;
      // The hardware does not follow so many streams.
      if constexpr (Full && (Id == carried.first_load || step.action == Action::store))
        state.template prefetch<step.access, 3>(at + bytes_ahead / size_of(step.dtype), size_of(step.dtype));
      state.template run_step<Id, Full>(at, count);
    } else {
      state.template run_step<Id, true>(at, count);
    }
  }
};

}  // namespace weft::detail::inline WEFT_ISA
