// Runs a stage's steps on one vector of elements.
#pragma once

#include <bit>
#include <utility>

#include <weft/cpu/arithmetic.hpp>
#include <weft/cpu/ramps.hpp>
#include <weft/cpu/reducers.hpp>
#include <weft/cpu/simd/simd.hpp>
#include <weft/schedule/code.hpp>

namespace weft::detail::inline WEFT_ISA {

/// Where an access starts, and its strides along a block's three loops, all in elements.
struct Cursor {
  std::byte* data;
  index_t start, outer, row, lane;
};

/// What the steps of a stage ask of its vectors. A step that is the same in every lane is computed once, on a
/// vector of 16 bytes, and then spread.
struct VectorNeeds {
  int widest = 1;           // element among the steps that vary, in bytes
  int widest_constant = 1;  // and among the others
  int work = 0;

  constexpr VectorNeeds(const Step* steps, int count) {
    const Ramps ramps{steps, count};
    for (int i = 0; i < count; ++i) {
      const Step& step = steps[i];
      if (ramps.is_implied(i)) continue;
      int bytes = lane_bytes(step.dtype);
      if (step.a >= 0 && (step.action != Action::gather || steps[step.a].varies != 0) && !ramps.is_implied(step.a))
        bytes = larger(bytes, lane_bytes(steps[step.a].dtype));
      int& width = step.varies != 0 ? widest : widest_constant;
      width = larger(width, bytes);
      const bool raises =
          step.action == Action::map && static_cast<Opcode>(step.code) == Opcode::power && steps[step.b].varies == 0;
      const bool whole_row = step.action == Action::gather && steps[step.a].varies == 0;
      work += step.varies == 0 ? 0 : raises || whole_row ? 1 : work_of(step);
    }
  }
  static constexpr int lane_bytes(DType dtype) { return is_half(dtype) ? 4 : size_of(dtype); }
};

// These do not name the code, so that stages share their instantiations. An `Access` of -1 is none.
template <int Access>
WEFT_INLINE void copy_cursor([[maybe_unused]] Cursor* to, [[maybe_unused]] const Cursor* from) {
  if constexpr (Access >= 0)
    to[Access] = {from[Access].data, from[Access].start, from[Access].outer, from[Access].row, from[Access].lane};
}
/// The compiler moves what follows from a `Still` access out of the loop.
template <int Access, bool Still>
WEFT_INLINE void find_row([[maybe_unused]] index_t* starts, [[maybe_unused]] const Cursor* cursors,
                          [[maybe_unused]] index_t outer, [[maybe_unused]] index_t row) {
  if constexpr (Access >= 0)
    starts[Access] = cursors[Access].start + (Still ? 0 : outer * cursors[Access].outer + row * cursors[Access].row);
}

template <int Access, index_t Bytes>
WEFT_INLINE void prefetch_row([[maybe_unused]] const Cursor* cursors, [[maybe_unused]] const index_t* starts,
                              [[maybe_unused]] index_t at) {
  if constexpr (Access >= 0)
    simd::prefetch_later_row(cursors[Access].data + (starts[Access] + at) * Bytes, cursors[Access].row * Bytes);
}

template <int Access, index_t Bytes>
WEFT_INLINE void prefetch_ahead([[maybe_unused]] const Cursor* cursors, [[maybe_unused]] const index_t* starts,
                                [[maybe_unused]] index_t at) {
  if constexpr (Access >= 0) simd::prefetch(cursors[Access].data, (starts[Access] + at) * Bytes + 4096);
}

template <class T>
WEFT_INLINE T* address_in(const Cursor& cursor, index_t offset) {
  return reinterpret_cast<T*>(cursor.data) + offset;
}

template <DType Type, class V>
WEFT_INLINE auto as_stored(V value) {
  if constexpr (Type == DType::boolean) {
    return simd::convert<MemoryFor<Type>>(value & 1);
  } else {
    return value;
  }
}

/// A step's value in all lanes, and in the few of a step that does not vary.
template <int Id, class Wide, class Narrow>
struct StepValue {
  Wide wide;
  Narrow narrow;
};
template <int Id, bool IsWide, class Wide, class Narrow>
WEFT_INLINE auto operand_in(const StepValue<Id, Wide, Narrow>& value) {
  if constexpr (IsWide) {
    return value.wide;
  } else {
    return value.narrow;
  }
}

template <class Code, int N, class = std::make_integer_sequence<int, Code::size>>
struct Steps;

/// The values of one pass through `Code` on N lanes, and where it reads and writes.
template <class Code, int N, int... All>
struct Steps<Code, N, std::integer_sequence<int, All...>> {
  static constexpr VectorNeeds needs{Code::steps, Code::size};
  static constexpr Ramps ramps{Code::steps, Code::size};
  /// Whether finding its operands may take as long as computing with them.
  static constexpr bool moves_most = !Code::scatters && needs.work <= (Code::gathers ? 160 : 9);
  static constexpr int narrow_lanes = 16 / needs.widest_constant;

  /// Whether a step's value is wanted in all N lanes.
  static constexpr bool is_wide(int id) {
    if (Code::steps[id].varies != 0) return !ramps.is_implied(id);
    for (int at = id + 1; at < Code::size; ++at) {
      const Step& user = Code::steps[at];
      if ((user.a == id || user.b == id || user.c == id) && user.varies != 0 && user.action != Action::gather &&
          !ramps.bounds_ramp(at) && is_wide(at))
        return true;
    }
    return false;
  }

  static constexpr bool is_only_stored(int id) {
    for (const Step& user : Code::steps) {
      if ((user.a == id || user.b == id || user.c == id) && user.action != Action::store) return false;
    }
    return true;
  }

  // Steps with nothing to do become -1, so that they share one empty function.
  static constexpr int if_per_row(int id) {
    return Code::steps[id].varies == 0 && Code::steps[id].action != Action::prefetch ? id : -1;
  }
  static constexpr int if_per_lane(int id) {
    return Code::steps[id].varies != 0 && Code::steps[id].action != Action::reduce && !ramps.is_implied(id) ? id : -1;
  }

  template <int Id>
  using LaneOf = LaneFor<Code::steps[Id].dtype, needs.widest>;
  template <int Id>
  using NarrowLaneOf = LaneFor<Code::steps[Id].dtype, needs.widest_constant>;
  template <int Id>
  using Slot = StepValue<Id, simd::Pack<LaneOf<Id>, is_wide(Id) ? N : 2>,
                         simd::Pack<NarrowLaneOf<Id>, Code::steps[Id].varies != 0 ? 2 : narrow_lanes>>;
  struct Slots : Slot<All>... {};

  Slots slots;
  Cursor cursors[Code::access_count];
  index_t row_start[Code::access_count];

  WEFT_INLINE explicit Steps(const Cursor* given) { (copy_cursor<Code::steps[All].access>(cursors, given), ...); }

  /// Moves to a row, and computes what is the same all along it.
  WEFT_INLINE void enter_row(index_t outer, index_t row) {
    ((find_row<Code::steps[All].access, is_still(Code::steps[All])>(row_start, cursors, outer, row),
      enter<if_per_row(All)>()),
     ...);
  }

  /// Computes `count` elements from position `at` of the row, and stores those that are stored.
  template <bool Full>
  WEFT_INLINE void run(index_t at, int count) {
    (run_step<if_per_lane(All), (Full || Code::steps[All].access < 0)>(at, count), ...);
  }

  template <int Id>
  WEFT_INLINE auto value() const {
    return static_cast<const Slot<Id>&>(slots).wide;
  }

  template <int Id>
  WEFT_INLINE bool has_source() const {
    if constexpr (Code::steps[Id].b >= 0) {
      return operand_in<Code::steps[Id].b, false>(slots)[0] != 0;
    } else {
      return true;
    }
  }

  /// For a gather that has a `clamping_end`: the element at position 0, and the last position.
  template <int Id>
  WEFT_INLINE auto* looked_up_row(index_t at) const {
    constexpr Step step = Code::steps[Id];
    return address<const MemoryFor<step.dtype>, step.access>(row_start[step.access] + at * lane_stride<Id>() +
                                                             ramp<step.a, ramps.clamping_end(Id)>(at).first);
  }
  template <int Id>
  WEFT_INLINE index_t last_position() const {
    return operand_in<Code::steps[Code::steps[ramps.clamping_end(Id)].a].b, false>(slots)[0];
  }

  template <class T, int Access>
  WEFT_INLINE T* address(index_t offset) const {
    return address_in<T>(cursors[Access], offset);
  }

  /// Position `at` of the row may be out of bounds. `Locality` is that of `__builtin_prefetch`.
  template <int Access, int Locality>
  WEFT_INLINE void prefetch(index_t at, index_t element_bytes) const {
    simd::prefetch<Locality>(cursors[Access].data, (row_start[Access] + at) * element_bytes);
  }

  /// For rows that are mostly masked, or that are read a few vectors at a time.
  WEFT_INLINE void prefetch_later_rows(index_t at = 0) const {
    (prefetch_row<streamed_access(All), size_of(Code::steps[All].dtype)>(cursors, row_start, at), ...);
  }

  /// For longer rows that end in a masked vector: asks for as many lanes, a page further on.
  WEFT_INLINE void prefetch_next_page(index_t lanes) const {
    WEFT_SHORT
    for (index_t at = 0; at < lanes; at += 64 / needs.widest)
      (prefetch_ahead<streamed_access(All), size_of(Code::steps[All].dtype)>(cursors, row_start, at), ...);
  }

  /// Asks for the start of the rows that will be looked up a little after this one. It leaves the current row.
  WEFT_INLINE void look_ahead([[maybe_unused]] index_t outer, [[maybe_unused]] index_t row,
                              [[maybe_unused]] index_t rows, [[maybe_unused]] index_t lanes) {
    if constexpr ((looks_up_rows(All) || ...)) {
      if (row + 24 >= rows) return;
      enter_row(outer, row + 24);
      (prefetch_looked_up<looks_up_rows(All) ? All : -1>(lanes), ...);
    }
  }

 private:
  static constexpr bool depends_on_data(int id) {
    if (id < 0) return false;
    const Step& step = Code::steps[id];
    return step.action == Action::load || step.action == Action::gather || depends_on_data(step.a) ||
           depends_on_data(step.b) || depends_on_data(step.c);
  }
  static constexpr bool looks_up_rows(int id) {
    const Step& step = Code::steps[id];
    return step.action == Action::gather && step.varies != 0 && Code::steps[step.a].varies == 0 &&
           depends_on_data(step.a);
  }
  template <int Id>
  WEFT_INLINE void prefetch_looked_up([[maybe_unused]] index_t lanes) const {
    if constexpr (Id >= 0) {
      constexpr Step step = Code::steps[Id];
      constexpr index_t bytes = size_of(step.dtype), line = 64 / bytes;
      const index_t first = operand_in<step.a, false>(slots)[0], last = smaller(lanes, 8 * line) - 1;
      for (index_t at = 0; at < last; at += line) prefetch<step.access, 3>(first + at, bytes);
      prefetch<step.access, 3>(first + last, bytes);
    }
  }

  static constexpr int streamed_access(int id) {
    const Step& step = Code::steps[id];
    return step.varies != 0 && (step.action == Action::load || step.action == Action::store) ? step.access : -1;
  }

  /// The compiler would make a masked load of it, which the hardware's prefetcher does not follow.
  template <int Id, bool Wide>
  WEFT_INLINE auto choice() const {
    if constexpr (Wide && Code::steps[Id].varies != 0 && Code::steps[Id].access >= 0) {
      return simd::opaque(operand_in<Id, true>(slots));
    } else {
      return operand_in<Id, Wide>(slots);
    }
  }

  template <int Id, bool Wide, class Lane>
  WEFT_INLINE auto arithmetic() const {
    constexpr Step step = Code::steps[Id];
    constexpr auto operation = static_cast<Opcode>(step.code);
    constexpr DType from = Code::steps[step.a].dtype;
    // A store rounds a `float` anyway.
    constexpr DType type =
        is_half(step.dtype) && (operation != Opcode::cast || from == DType::float32) && is_only_stored(Id)
            ? DType::float32
            : step.dtype;
    const auto a = operand_in<step.a, Wide>(slots);
    if constexpr (step.action == Action::fma) {
      return simd::fma(a, operand_in<step.b, Wide>(slots), operand_in<step.c, Wide>(slots));
    } else if constexpr (step.c >= 0) {
      return compute_step<operation, type, from, Lane>(a, choice<step.b, Wide>(), choice<step.c, Wide>());
    } else if constexpr (step.b >= 0) {
      if constexpr (operation == Opcode::power && Code::steps[step.b].varies == 0) {
        if (operand_in<step.b, false>(slots)[0] == 2) [[likely]]
          return compute_step<Opcode::multiply, step.dtype, from, Lane>(a, a);
        if constexpr (is_floating(step.dtype) && simd::has_fma) {
          if (operand_in<step.b, false>(slots)[0] == 3)
            return compute_step<Opcode::cast, step.dtype, dtype_of<Lane>, Lane>(simd::cube(a));
        }
        return power_apart<step.dtype>(a, operand_in<step.b, Wide>(slots));
      } else {
        return compute_step<operation, type, from, Lane>(a, operand_in<step.b, Wide>(slots));
      }
    } else {
      return compute_step<operation, type, from, Lane>(a);
    }
  }

  template <int Id>
  WEFT_INLINE void enter() {
    if constexpr (Id >= 0) {
      constexpr Step step = Code::steps[Id];
      using Lane = NarrowLaneOf<Id>;
      Slot<Id>& slot = slots;
      if constexpr (step.action == Action::literal) {
        using Bits = simd::Unsigned<sizeof(Lane)>;
        slot.narrow = simd::splat<narrow_lanes>(
            simd::as<Lane>(static_cast<Bits>(step.dtype == DType::boolean ? -step.bits : step.bits)));
      } else if constexpr (step.action == Action::index) {
        slot.narrow = simd::splat<narrow_lanes>(row_start[step.access]);
      } else if constexpr (step.access >= 0) {
        using T = MemoryFor<step.dtype>;
        index_t offset = row_start[step.access];
        if constexpr (step.a >= 0) offset += operand_in<step.a, false>(slots)[0];
        using Raw = simd::lane_of<simd::Stored<T, 2>>;
        const Raw element = has_source<Id>() ? simd::read<Raw>(address_in<Raw>(cursors[step.access], offset)) : Raw{};
        slot.narrow = from_memory<step.dtype, Lane>(simd::from_stored<T>(simd::splat<narrow_lanes>(element)));
      } else if constexpr (is_addressing(step)) {
        slot.narrow = simd::splat<narrow_lanes>(addressing<static_cast<Opcode>(step.code)>(
            operand_in<step.a, false>(slots)[0], operand_in<step.b, false>(slots)[0]));
      } else {
        slot.narrow = arithmetic<Id, false, Lane>();
      }
      if constexpr (is_wide(Id)) slot.wide = simd::splat<N>(static_cast<LaneOf<Id>>(slot.narrow[0]));
    }
  }

  /// Lanes past `count` repeat the last element.
  template <class T, int Access>
  WEFT_INLINE auto load_apart(index_t start, index_t at, int count) const {
    using Raw = simd::lane_of<simd::Stored<T, N>>;
    const index_t stride = cursors[Access].lane;
    const Raw* first = address<Raw, Access>(start + at * stride);
    return simd::from_stored<T>(simd::generate<simd::Stored<T, N>>(
        [&] WEFT_INLINE_LAMBDA(int lane) { return simd::read<Raw>(first + smaller(lane, count - 1) * stride); }));
  }

  template <int Id>
  WEFT_INLINE index_t lane_stride() const {
    return Code::steps[Id].bits >= 0 ? Code::steps[Id].bits : cursors[Code::steps[Id].access].lane;
  }

  /// A step's values from position `at` of the row on, if step `Zero` were 0.
  template <int Id, int Zero>
  WEFT_INLINE Ramp ramp([[maybe_unused]] index_t at) const {
    constexpr Step step = Code::steps[Id];
    if constexpr (Id == Zero) {
      return {0, 0};
    } else if constexpr (step.varies == 0) {
      return {operand_in<Id, false>(slots)[0], 0};
    } else if constexpr (step.action == Action::index) {
      return {row_start[step.access] + at * lane_stride<Id>(), lane_stride<Id>()};
    } else {
      return ramp<step.a, Zero>(at).combined(static_cast<Opcode>(step.code), ramp<step.b, Zero>(at));
    }
  }

  template <int Id>
  WEFT_INLINE auto gathered(index_t at, int count) const {
    constexpr Step step = Code::steps[Id];
    using T = MemoryFor<step.dtype>;
    const index_t stride = lane_stride<Id>(), start = row_start[step.access] + at * stride;
    if (!has_source<Id>()) return simd::Loaded<T, N>{};
    if constexpr (constexpr int clamp = ramps.clamp_of(Id); clamp >= 0) {
      using Raw = simd::Stored<T, N>;
      constexpr Step below = Code::steps[Code::steps[clamp].a];
      const Ramp position = ramp<below.a, clamp>(at);
      const auto* row = reinterpret_cast<const simd::lane_of<Raw>*>(looked_up_row<Id>(at));
      return simd::from_stored<T>(simd::read_clamped<Raw, ramps.slope(below.a)>(row, position.first, position.step,
                                                                                last_position<Id>(), stride, count));
    } else if constexpr (Code::steps[step.a].varies != 0) {
      if constexpr (constexpr int end = ramps.clamping_end(Id);
                    end >= 0 && step.bits == 0 && simd::picks_from_rows<T>) {
        if (last_position<Id>() < simd::longest_picked<T>)
          return simd::pick(looked_up_row<Id>(at), last_position<Id>(), value<end>());
      }
      return simd::gather<N>(address<const T, step.access>(0),
                             value<step.a>() + (start + simd::iota<index_t, N>() * stride), count);
    } else {
      const index_t first = start + operand_in<step.a, false>(slots)[0];
      if constexpr (!looks_up_rows(Id)) {
        if (count < N) simd::prefetch(address<const T, step.access>(first), 2048);  // since the load is masked
      }
      return stride == 1 ? simd::load<N>(address<const T, step.access>(first), count)
                         : load_apart<T, step.access>(first, 0, count);
    }
  }

 public:
  template <int Id, bool Full>
    requires(Id < 0)
  WEFT_INLINE static void run_step(index_t, int) {}
  template <int Id, bool Full>
    requires(Id >= 0)
  WEFT_INLINE void run_step([[maybe_unused]] index_t at, [[maybe_unused]] int count) {
    constexpr Step step = Code::steps[Id];
    using Lane = LaneOf<Id>;
    using T = MemoryFor<step.dtype>;
    [[maybe_unused]] Slot<Id>& slot = slots;
    if constexpr (step.action == Action::load && step.code == 1) {
      slot.wide = from_memory<step.dtype, Lane>(load_apart<T, step.access>(row_start[step.access], at, count));
    } else if constexpr (step.action == Action::load && Full) {
      slot.wide = from_memory<step.dtype, Lane>(
          simd::load<N>(address_in<const T>(cursors[step.access], row_start[step.access] + at)));
    } else if constexpr (step.action == Action::load) {
      slot.wide = from_memory<step.dtype, Lane>(
          simd::load<N>(address_in<const T>(cursors[step.access], row_start[step.access] + at), count));
    } else if constexpr (step.action == Action::prefetch) {
      prefetch<step.access, 2>(at, step.bits);
    } else if constexpr (step.action == Action::index) {
      const index_t stride = lane_stride<Id>();
      slot.wide = simd::iota<index_t, N>() * stride + (row_start[step.access] + at * stride);
    } else if constexpr (step.action == Action::gather) {
      slot.wide = from_memory<step.dtype, Lane>(gathered<Id>(at, count));
    } else if constexpr (step.action == Action::store) {
      const index_t stride = step.code == 1 ? cursors[step.access].lane : 1;
      T* to = address_in<T>(cursors[step.access], row_start[step.access] + at * stride);
      const auto stored = as_stored<step.dtype>(operand_in<step.a, true>(slots));
      if constexpr (step.code == 1) {
        const auto raw = simd::to_stored<T>(stored);
        for (int lane = 0; lane < count; ++lane) simd::write(to + lane * stride, raw[lane]);
      } else {
        Full ? simd::store(to, stored) : simd::store(to, stored, count);
      }
    } else if constexpr (ramps.bounds_ramp(Id)) {
      const index_t first = ramp<step.a, -1>(at).first - (ramps.is(Id, Opcode::less_equal) ? 1 : 0);
      slot.wide =
          simd::ramp_below<decltype(slot.wide), ramps.slope(step.a)>(first, operand_in<step.b, false>(slots)[0]);
    } else {
      slot.wide = arithmetic<Id, true, Lane>();
    }
  }
};

}  // namespace weft::detail::inline WEFT_ISA
