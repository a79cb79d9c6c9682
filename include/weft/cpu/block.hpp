// The three loops around a stage's steps. This is the only code that is compiled for each distinct stage.
#pragma once

#include <utility>

#include <weft/cpu/flow.hpp>
#include <weft/cpu/lookups.hpp>
#include <weft/cpu/strips.hpp>

namespace weft::detail::inline WEFT_ISA {

/// The extents of one call.
struct Box {
  index_t outer, rows, lanes;
  bool partial;        // reductions go into totals instead of their results
  index_t first;       // position of the first reduced element
  bool far = false;    // the stage's operands are too large to be in the nearer caches
  bool flows = false;  // and its result is to be written past them all, if its block can do that
};

enum class Sweep : std::uint8_t {
  map,     // nothing is reduced
  along,   // the lanes are reduced, into one result for each row
  across,  // the rows are reduced, into one result for each lane
};

/// What the run time needs to know of a compiled stage.
struct Routine {
  void (*run)(const Box&, const Cursor*);
  Sweep sweep;
  int lanes;
  bool finds;                    // it reduces to positions
  bool in_strips;                // its rows share work, so a call should have several
  const TotalsKit* const* kits;  // for each reduction, in the order of their accesses
};

template <class Code, Sweep How, int N, class Reductions>
struct BlockOf;

/// `Reduced` are the reduction steps, which with the stores come last.
template <class Code, Sweep How, int N, int... Reduced>
struct BlockOf<Code, How, N, std::integer_sequence<int, Reduced...>> {
  using State = Steps<Code, N>;

  template <int Id>
  using Rule = Reduction<static_cast<Reducer>(Code::steps[Id].code), element_for<Code::steps[Id].dtype>>;
  template <int Id>
  struct RunOf {
    typename Rule<Id>::template Run<N> run;
  };
  struct Runs : RunOf<Reduced>... {
    WEFT_INLINE void start() { (RunOf<Reduced>::run.start(), ...); }
    WEFT_INLINE void absorb([[maybe_unused]] const Runs& other) {
      (RunOf<Reduced>::run.absorb(static_cast<const RunOf<Reduced>&>(other).run), ...);
    }
  };
  template <int Id>
  struct TotalOf {
    typename Rule<Id>::Total total = Rule<Id>::empty;
  };
  struct Totals : TotalOf<Reduced>... {};

  /// Independent accumulators hide the latency of a cheap reduction; a costly body hides it on its own.
  static constexpr int unroll = State::needs.work <= 9 ? 4 : State::needs.work <= 14 ? 2 : 1;
  /// The vectors that an accumulator takes in before it is added to the totals.
  static constexpr index_t run_steps = 32, run_length = run_steps * unroll * N;

  /// Two multiply-adds start in each cycle, and each takes four.
  static constexpr bool waits_for_products =
      State::needs.work <= 4 && sizeof...(Reduced) == 1 && ((Code::steps[Reduced].b >= 0) && ...);

  static constexpr bool in_strips = How == Sweep::map && runs_in_strips<Code>();
  static constexpr bool looks_up = How == Sweep::map && shares_lookups<Code>();
  static constexpr bool flows = How == Sweep::map && !in_strips && can_flow<Code, N>();

  WEFT_INLINE static int lanes_left(index_t at, index_t end) { return static_cast<int>(end - at < N ? end - at : N); }

  template <int Id, bool Masked>
  WEFT_INLINE static void add_one(const State& state, RunOf<Id>& into, [[maybe_unused]] int count,
                                  [[maybe_unused]] index_t step) {
    const auto live = [&] WEFT_INLINE_LAMBDA(auto v) {
      if constexpr (Masked)
        v = simd::select(simd::first_lanes<decltype(v)>(count), v, simd::splat<N>(Rule<Id>::identity));
      return v;
    };
    if constexpr (Code::steps[Id].b >= 0) {
      into.run.add_product(live(state.template value<Code::steps[Id].a>()),
                           live(state.template value<Code::steps[Id].b>()));
    } else {
      into.run.add(live(state.template value<Code::steps[Id].a>()), step);
    }
  }
  template <bool Full>
  WEFT_INLINE static void add(State& state, Runs& runs, index_t at, int count, index_t step) {
    state.template run<Full>(at, count);
    (add_one < Reduced, !Full && How == Sweep::along > (state, runs, count, step), ...);
  }

  WEFT_INLINE static void map_vectors(State& state, index_t last) {
    constexpr index_t stride = State::needs.work <= 4 && !Code::scatters ? 2 * N : N;
    const index_t whole = last & -stride;
    for (index_t at = 0; at != whole; at += stride) {
      state.template run<true>(at, N);
      if constexpr (stride > N) state.template run<true>(at + N, N);
    }
    if constexpr (stride > N) {
      if (whole != last) state.template run<true>(whole, N);
    }
  }

  /// Preparing a partial vector lane by lane would cost more than it saves, so the last columns are run down the rows.
  WEFT_INLINE static void map_scattered(State& state, const Box& box, index_t outer) {
    const index_t last = box.lanes & -N;
    for (index_t row = 0; last != 0 && row < box.rows; ++row) {
      state.enter_row(outer, row);
      map_vectors(state, last);
    }
    for (index_t at = last; at != box.lanes; ++at) {
      WEFT_SHORT
      for (index_t row = 0; row < box.rows; ++row) {
        state.enter_row(outer, row);
        state.template run<false>(at, 1);
      }
    }
  }

  /// Rows shorter than a vector get a loop of their own, which prepares their mask once.
  WEFT_INLINE static void map_short_rows(State& state, const Box& box, index_t outer) {
    for (index_t row = 0; row < box.rows; ++row) {
      state.look_ahead(outer, row, box.rows, 1);
      state.enter_row(outer, row);
      state.prefetch_later_rows();
      state.template run<false>(0, static_cast<int>(box.lanes));
    }
  }

  template <int Id>
  WEFT_INLINE static void put_total(const State& state, const TotalOf<Id>& of, bool partial) {
    constexpr int access = Code::steps[Id].access;
    if (partial) {
      auto* total = state.template address<typename Rule<Id>::Total, access>(state.row_start[access]);
      *total = Rule<Id>::merge(*total, of.total);
    } else {
      simd::write(state.template address<typename Rule<Id>::Result, access>(state.row_start[access]),
                  Rule<Id>::result(of.total));
    }
  }

  template <int Id>
  WEFT_INLINE static void fold(const RunOf<Id>& from, TotalOf<Id>& of, index_t first, bool is_first) {
    const auto total = from.run.fold(first);
    of.total = is_first ? total : Rule<Id>::merge(of.total, total);
  }

  /// With `Short`, the row is at most one run long.
  template <bool Short, int... Copy>
  WEFT_INLINE static void reduce_row(State& state, const Box& box, std::integer_sequence<int, Copy...>) {
    Totals totals;
    index_t begin = 0;
    do {
      const index_t end = Short ? box.lanes : smaller(box.lanes, begin + run_length);
      const index_t whole = end & -(unroll * N), last = end & -N;
      Runs runs[unroll];
      (runs[Copy].start(), ...);
      if (whole != begin) {
        for (index_t at = begin, step = 0; at != whole; at += unroll * N, step += unroll) {
          (add<true>(state, runs[Copy], at + Copy * N, N, step + Copy), ...);
        }
        if constexpr (unroll == 4) runs[2].absorb(runs[3]);
        if constexpr (unroll >= 2) runs[0].absorb(runs[1]);
        if constexpr (unroll == 4) runs[0].absorb(runs[2]);
      }
      if constexpr (unroll > 1) {
        for (index_t at = whole; at != last; at += N) add<true>(state, runs[0], at, N, (at - begin) / N);
      }
      if (last != end) add<false>(state, runs[0], last, static_cast<int>(end - last), (last - begin) / N);
      (fold<Reduced>(runs[0], totals, box.first + begin, begin == 0), ...);
      // On this path the compiler drops the round trip through the totals' type.
      if (Short || (box.lanes <= run_length && begin == 0 && !box.partial)) [[likely]]
        return (put_total<Reduced>(state, totals, false), ...);
      begin = end;
    } while (begin < box.lanes);
    (put_total<Reduced>(state, totals, box.partial), ...);
  }

  template <int Id>
  struct HeldOf {
    typename Rule<Id>::template Run<N> runs[N];
  };
  struct Held : HeldOf<Reduced>... {};
  static constexpr bool holds_rows = How == Sweep::along && ((sizeof(typename Rule<Reduced>::Element) >= 4) && ...);

  /// A cheap sum soon gains more from several accumulators.
  static constexpr index_t longest_held =
      index_t{N} * (unroll > 1 && ((static_cast<Reducer>(Code::steps[Reduced].code) == Reducer::sum) && ...) ? 8 : 20);

  WEFT_INLINE static bool has_short_rows(const Box& box) {
    return holds_rows && box.rows >= larger(N / 2, 4) && box.lanes < longest_held && !box.partial;
  }

  /// With `Single`, a row is at most one vector.
  template <bool Single>
  WEFT_INLINE static void hold_rows(State& state, const Box& box, index_t outer, index_t first, int count, Held& held) {
    WEFT_SHORT
    for (int row = 0; row < count; ++row) {
      state.enter_row(outer, first + row);
      state.prefetch_later_rows();
      Runs runs;
      runs.start();
      index_t at = 0;
      for (; !Single && at + N < box.lanes; at += N) {
        if (box.far) [[unlikely]]
          state.prefetch_later_rows(at + N);
        add<true>(state, runs, at, N, at / N);
      }
      add<false>(state, runs, at, static_cast<int>((box.lanes - 1) & (N - 1)) + 1, at / N);
      ((static_cast<HeldOf<Reduced>&>(held).runs[row] = static_cast<RunOf<Reduced>&>(runs).run), ...);
    }
  }

  /// Combining the lanes of N rows at once takes a fraction of the time that it does row by row.
  WEFT_INLINE static void reduce_short_rows(State& state, const Box& box, index_t outer) {
    for (index_t first = 0; first < box.rows; first += N) {
      Held held;
      const int count = lanes_left(first, box.rows);
      if (State::moves_most && box.lanes <= N) {
        hold_rows<State::moves_most>(state, box, outer, first, count, held);
      } else {
        hold_rows<false>(state, box, outer, first, count, held);
      }
      state.enter_row(outer, first);
      (fold_rows<Rule<Reduced>, N>(static_cast<HeldOf<Reduced>&>(held).runs, count, box.lanes,
                                   state.template address<typename Rule<Reduced>::Result, Code::steps[Reduced].access>(
                                       state.row_start[Code::steps[Reduced].access]),
                                   state.cursors[Code::steps[Reduced].access].row),
       ...);
    }
  }

  template <int Id, int... Copy>
  WEFT_INLINE static void put_lanes(const State& state, const Runs* from, bool partial, index_t first, index_t at,
                                    int count, std::integer_sequence<int, Copy...>) {
    constexpr int access = Code::steps[Id].access;
    if (partial) {
      auto* totals = state.template address<typename Rule<Id>::Total, access>(state.row_start[access] + at);
      (static_cast<const RunOf<Id>&>(from[Copy]).run.merge_into(totals + Copy * N, count, first), ...);
    } else {
      auto* results = state.template address<typename Rule<Id>::Result, access>(state.row_start[access] + at);
      (static_cast<const RunOf<Id>&>(from[Copy]).run.store(results + Copy * N, count), ...);
    }
  }

  template <bool Full, int... Copy>
  WEFT_INLINE static void reduce_columns(State& state, const Box& box, index_t outer, index_t begin, index_t end,
                                         index_t at, int count, std::integer_sequence<int, Copy...> copies) {
    Runs runs[sizeof...(Copy)];
    (runs[Copy].start(), ...);
    index_t row = begin;
    do {
      state.enter_row(outer, row);
      // The hardware keeps up with a cheap body, which would feel the branch.
      if (!Full || (State::needs.work > 3 && box.far)) (state.prefetch_later_rows(at + Copy * N), ...);
      (add<Full>(state, runs[Copy], at + Copy * N, count, row - begin), ...);
    } while (++row < end);
    state.enter_row(outer, 0);
    (put_lanes<Reduced>(state, runs, box.partial, box.first + begin, at, count, copies), ...);
  }

  WEFT_INLINE static void reduce_rows(State& state, const Box& box, index_t outer) {
    index_t begin = 0;
    do {
      const index_t end = box.partial ? smaller(box.rows, begin + run_steps) : box.rows;
      index_t at = 0;
      if constexpr (waits_for_products) {
        for (; at + 8 * N <= box.lanes; at += 8 * N)
          reduce_columns<true>(state, box, outer, begin, end, at, N, std::make_integer_sequence<int, 8>{});
      }
      for (; at + unroll * N <= box.lanes; at += unroll * N)
        reduce_columns<true>(state, box, outer, begin, end, at, N, std::make_integer_sequence<int, unroll>{});
      for (; at < box.lanes; at += N)
        reduce_columns<false>(state, box, outer, begin, end, at, lanes_left(at, box.lanes),
                              std::integer_sequence<int, 0>{});
      begin = end;
    } while (begin < box.rows);
  }

  /// Every extent of the box must be positive.
  template <bool Short>
  WEFT_INLINE static void sweep(const Box& given, const Cursor* cursors) {
    const Box box{given.outer, given.rows, given.lanes, given.partial, given.first, given.far};

    State state(cursors);
    index_t outer = 0;
    do {
      if constexpr (How == Sweep::across) {
        reduce_rows(state, box, outer);
      } else if constexpr (in_strips) {
        Strips<Code, N>::run(state, outer, box.rows, box.lanes);
      } else if constexpr (How == Sweep::map && Code::scatters) {
        map_scattered(state, box, outer);
      } else if constexpr (looks_up) {
        Lookups<Code, N>::run(state, outer, box.rows, box.lanes);
      } else {
        if constexpr (!Short && How == Sweep::map && State::moves_most) {
          if (box.lanes < N) {
            map_short_rows(state, box, outer);
            continue;
          }
        }
        if constexpr (!Short && holds_rows) {
          if (has_short_rows(box)) {
            reduce_short_rows(state, box, outer);
            continue;
          }
        }
        index_t row = 0;
        do {
          if constexpr (!Short) state.look_ahead(outer, row, box.rows, box.lanes);
          state.enter_row(outer, row);
          if (!Short && box.lanes < 3 * N) state.prefetch_later_rows();
          if (!Short && How == Sweep::along && box.far && box.lanes < 48 * N) state.prefetch_next_page(box.lanes);
          if constexpr (How == Sweep::map) {
            const index_t last = box.lanes & -N;
            map_vectors(state, last);
            if (last != box.lanes) state.template run<false>(last, static_cast<int>(box.lanes - last));
          } else {
            reduce_row<Short>(state, box, std::make_integer_sequence<int, unroll>{});
          }
        } while (++row < box.rows);
      }
    } while (++outer < box.outer);
  }

  WEFT_NOINLINE static void run(const Box& box, const Cursor* cursors) {
    if constexpr (flows) {
      if (box.flows && Flow<Code, N>::suits(cursors, box.lanes))
        return Flow<Code, N>::run(cursors, box.outer, box.rows, box.lanes);
    }
    sweep<false>(box, cursors);
  }

  /// `run` at the call site, for a box that is not partial.
  template <class... Cursors>
  WEFT_INLINE static void run_inline(Box box, Cursors... given) {
    if (How == Sweep::along && (box.lanes > run_length || has_short_rows(box))) [[unlikely]]
      return run_apart(box, given...);
    const Cursor cursors[] = {given...};
    sweep<true>(box, cursors);
  }
  template <class... Cursors>
  WEFT_INLINE static void run_apart(Box box, Cursors... given) {
    const Cursor cursors[] = {given...};
    run(box, cursors);
  }

  static constexpr bool finds = ((static_cast<Reducer>(Code::steps[Reduced].code) >= Reducer::arg_max) || ...);
  static constexpr const TotalsKit* kits[] = {&totals_kit<Rule<Reduced>>..., nullptr};
  static constexpr Routine routine{run, How, N, finds, in_strips || looks_up, kits};
};

/// The position of reduction step number `which`, or with -1 how many there are.
template <class Code>
constexpr int reduction_step(int which) {
  int count = 0;
  for (int id = 0; id < Code::size; ++id) {
    if (Code::steps[id].action == Action::reduce && count++ == which) return id;
  }
  return count;
}

template <class Code, class = std::make_integer_sequence<int, reduction_step<Code>(-1)>>
struct ReductionSteps;
template <class Code, int... Which>
struct ReductionSteps<Code, std::integer_sequence<int, Which...>> {
  using type = std::integer_sequence<int, reduction_step<Code>(Which)...>;
};

/// The compiled form of a program's stage.
template <class Program, int Id, int Form>
struct CompiledStage {
  static constexpr Stage stage = Program::tables.stages[Id];
  static constexpr int lane = stage.lane[smaller(Form, stage.forms - 1)];
  using StageCode = CodeOf<Program, Id, Form>;
  static constexpr Sweep sweep = stage.parallel == stage.loops ? Sweep::map
                                 : lane >= stage.parallel      ? Sweep::along
                                                               : Sweep::across;

  /// A full vector, unless it is filled lane by lane, or rows are known to be shorter and will not be run together.
  static constexpr int lanes = [] {
    const int widest = VectorNeeds(StageCode::steps, StageCode::size).widest;
    const Ref extent = stage.extents[lane];
    int count = (StageCode::scatters ? 16 : simd::native_bytes) / widest;
    const bool alone = sweep == Sweep::along || (Program::is_fixed && Program::tables.may_be_direct);
    while (alone && is_fixed(extent) && count * widest > 16 && extent <= count / 2) count /= 2;
    return count;
  }();

  using Block = BlockOf<StageCode, sweep, lanes, typename ReductionSteps<StageCode>::type>;
};

}  // namespace weft::detail::inline WEFT_ISA
