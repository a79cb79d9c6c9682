// Makes a function's taps into parameters.
#pragma once

#include <tuple>

#include <weft/passes/observe.hpp>

namespace weft {
namespace detail {

/// The source of a module whose first parameter, of the traced type `Values`, takes the place of `Typed`'s taps.
template <class Typed, class Values>
struct Patched : MadeFrom<Inlined<Typed>> {
  static constexpr const auto& taps = Tapped<Typed>::taps;

  static constexpr void build(Module& out, List<int>& results) {
    const Listing& unit = MadeFrom<Inlined<Typed>>::before;
    RecordCopier copier(unit, out);
    List<int> given;
    push_ids(given, new_inputs<Values>(out));
    for (int i = 0; i < taps.size; ++i) copier.place[taps.items[i].record] = given[i];
    for (int id = 0; id < unit.size; ++id) {
      if (unit.is_input(id)) copier.place[id] = add_input_like(out, unit.records[id].type);
      if (copier.place[id] < 0) copier.copy(id);
    }
    copier.push_results(results);
  }

  static constexpr Message message = [] {
    Module unit;
    List<int> given;
    push_ids(given, new_inputs<Values>(unit));
    bool fits = given.size == taps.size;
    for (int i = 0; fits && i < taps.size; ++i)
      fits =
          same_type(unit.records[given[i]].type, MadeFrom<Inlined<Typed>>::before.records[taps.items[i].record].type);
    return fits ? Tapped<Typed>::message : Message() << "patch: needs one value for each tap, of that tap's type";
  }();
  static constexpr bool ok = message.size == 0;
};

template <class Body>
struct Patching {
  template <class Values, class... Traced>
    requires(Patched<TraceOf<Body, Traced...>, Values>::ok)
  constexpr auto operator()(const Values& values, const Traced&... arguments) const {
    return Spliced<Patched<TraceOf<Body, Traced...>, Values>, std::tuple<Values, Traced...>, Returns<Body, Traced...>,
                   Values, Traced...>{{values, arguments...}};
  }
  template <class Values, class... Traced, class Why = Reason<Patched<TraceOf<Body, Traced...>, Values>>>
    requires(!Patched<TraceOf<Body, Traced...>, Values>::ok)
  auto operator()(const Values&, const Traced&...) const WEFT_REFUSED;
};

}  // namespace detail

inline namespace WEFT_ISA {

/// The converse of `observe`: `f` with one more leading argument, whose tensors replace the values of its taps. That is
/// a tensor, or any struct or tuple that lists them in the order of `Taps`.
///
///     auto [y, taps] = eval(observe(mlp)(params, x));
///     y = patch(mlp)(map_fields(taps, [](auto value) { return value * 0; }), params, x);
template <class Body>
constexpr Fn<detail::Patching<Body>> patch(Fn<Body>) {
  return {};
}

}  // namespace WEFT_ISA
}  // namespace weft
