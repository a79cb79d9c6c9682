// Runs a stage's steps on a few neighbouring elements, in one thread.
#pragma once

#include <utility>

#include <weft/cuda/arithmetic.hpp>
#include <weft/cuda/lanes.hpp>
#include <weft/schedule/code.hpp>

namespace weft::detail::gpu {

/// The `code` of a load that gives the sums of the product whose epilogue this is.
inline constexpr int from_product = 1;

template <class Code, int N, class = std::make_integer_sequence<int, Code::size>>
struct Steps;

template <class Code, int N, int... All>
struct Steps<Code, N, std::integer_sequence<int, All...>> {
  template <int Id>
  struct Slot {
    using Element = element_for<Code::steps[Id].dtype>;
    static constexpr int width = Code::steps[Id].varies != 0 ? N : 1;
    Lanes<compute_type<Element>, width> lanes;
  };
  struct Slots : Slot<All>... {};
  Slots slots;

  /// Computes the first `live` lanes, of which there is at least one, and stores those that are stored.
  template <class Sums = int>
  WEFT_DEVICE void run(const Spot* spots, int live, const Sums& sums = 0) {
    (step<All>(spots, live, sums), ...);
  }

  template <int Id>
  WEFT_DEVICE const auto& value() const {
    return static_cast<const Slot<Id>&>(slots).lanes;
  }

 private:
  template <int Id, class Sums>
  WEFT_DEVICE void step([[maybe_unused]] const Spot* spots, [[maybe_unused]] int live,
                        [[maybe_unused]] const Sums& sums) {
    constexpr Step own = Code::steps[Id];
    using T = typename Slot<Id>::Element;
    [[maybe_unused]] auto& lanes = static_cast<Slot<Id>&>(slots).lanes;
    if constexpr (own.action == Action::load && own.code == from_product) {
      lanes = sums;
    } else if constexpr (own.action == Action::load) {
      lanes = load<T, Slot<Id>::width>(spots[own.access], live);
    } else if constexpr (own.action == Action::store) {
      store<T, N>(spots[own.access], value<own.a>(), live);
    } else if constexpr (own.action == Action::gather && Code::steps[own.a < 0 ? 0 : own.a].varies == 0) {
      // A row of a table is read like any other.
      Spot row = spots[own.access];
      const index_t offset = value<own.a>()[0];
      row.address += offset * index_t{sizeof(T)};
      row.aligned = row.aligned && offset % N == 0;
      lanes = has_source<Id>() ? load<T, Slot<Id>::width>(row, live) : std::remove_reference_t<decltype(lanes)>{};
    } else if constexpr (own.action != Action::reduce) {
      WEFT_DEVICE_UNROLL
      for (int lane = 0; lane < Slot<Id>::width; ++lane) lanes.items[lane] = in_lane<Id>(lane, spots, live);
    }
  }

  template <int Id>
  WEFT_DEVICE bool has_source() const {
    if constexpr (constexpr int guard = Code::steps[Id].b; guard >= 0) {
      return value<guard>()[0] != 0;
    } else {
      return true;
    }
  }

  template <int Id, class T = typename Slot<Id>::Element>
  WEFT_DEVICE compute_type<T> in_lane([[maybe_unused]] int lane, [[maybe_unused]] const Spot* spots,
                                      [[maybe_unused]] int live) const {
    constexpr Step own = Code::steps[Id];
    [[maybe_unused]] constexpr auto operation = static_cast<Opcode>(own.code);
    using Held = compute_type<T>;
    if constexpr (own.action == Action::literal && std::floating_point<Held>) {
      return from_bits<Held>(static_cast<std::conditional_t<sizeof(Held) == 4, unsigned, index_t>>(own.bits));
    } else if constexpr (own.action == Action::literal) {
      return static_cast<Held>(own.bits);
    } else if constexpr (own.action == Action::index) {
      return compute<Opcode::add>(spots[own.access].address, multiply_add<index_t>(lane, spots[own.access].step, 0));
    } else if constexpr (own.action == Action::gather) {
      if (lane >= live || !has_source<Id>()) return Held{};
      const Spot& spot = spots[own.access];
      return load<T>(spot.address + lane * spot.step + value<own.a>()[lane] * index_t{sizeof(T)});
    } else if constexpr (own.action == Action::fma) {
      return multiply_add(value<own.a>()[lane], value<own.b>()[lane], value<own.c>()[lane]);
    } else if constexpr (operation == Opcode::cast) {
      return converted<T>(value<own.a>()[lane]);
    } else if constexpr (own.c >= 0) {
      return compute<operation>(value<own.a>()[lane], value<own.b>()[lane], value<own.c>()[lane]);
    } else if constexpr (own.b >= 0) {
      return converted<T>(compute<operation>(value<own.a>()[lane], value<own.b>()[lane]));
    } else {
      return converted<T>(compute<operation>(value<own.a>()[lane]));
    }
  }
};

}  // namespace weft::detail::gpu
