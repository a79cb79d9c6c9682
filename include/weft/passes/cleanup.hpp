// The passes that need to know nothing about an op: merging, dropping and inlining.
#pragma once

#include <weft/passes/liveness.hpp>
#include <weft/passes/module_of.hpp>

namespace weft {
namespace detail {

template <class Source>
struct WithoutDeadCode : MadeFrom<Source> {
  static constexpr void build(Module& out, List<int>& results) {
    const Listing& unit = MadeFrom<Source>::before;
    copy_needed(unit, {unit.size, false}, out, results);
  }
};

template <class Source>
struct Merged : MadeFrom<Source> {
  static constexpr void build(Module& out, List<int>& results) {
    const Listing& unit = MadeFrom<Source>::before;
    List<int> scopes;
    find_scopes(unit, scopes);
    const List<bool> acts(unit.size, false);
    find_effects(unit, scopes, acts);
    Merger merger(out);
    RecordCopier copier(unit, out, &merger);
    for (int id = 0; id < unit.size; ++id) {
      Record record = unit.records[id];
      // A `Merger` does not look into functions, so a call with effects is made to differ from every other.
      const bool apart = acts.items[id] && record.kind == RecordKind::invoke;
      if (apart) record.bits = id;
      const int copy = copier.copy(id, record);
      if (apart) out.records[copy].bits = unit.records[id].bits;
    }
    copier.push_results(results);
  }
};

template <class Source>
struct Inlined : MadeFrom<Source> {
  static constexpr void build(Module& out, List<int>& results) {
    out.inlines = true;
    splice(MadeFrom<Source>::before, out, {}, results);
  }
};

template <class Source>
struct WithoutTaps : MadeFrom<Source> {
  static constexpr void build(Module& out, List<int>& results) {
    const Listing& unit = MadeFrom<Source>::before;
    RecordCopier copier(unit, out);
    for (int id = 0; id < unit.size; ++id)
      copier.place[id] = calls(unit.records[id], op::Tap::name) ? copier.place[unit.operand(id, 0)] : copier.copy(id);
    copier.push_results(results);
  }
};

}  // namespace detail

/// Functions from a module to a module with the same signature and, up to rounding, the same results.
namespace pass {

/// Merges equal calls on equal operands, where the first is in scope at the second.
template <TypedFunction Function>
constexpr auto cse(Function) {
  return detail::WithSource<Function, detail::Merged<detail::SourceOfModule<Function>>>{};
}

/// Drops what no result needs, except packed calls, taps, and a `match_cast` that defines a symbol in use.
template <TypedFunction Function>
constexpr auto dead_code(Function) {
  return detail::WithSource<Function, detail::WithoutDeadCode<detail::SourceOfModule<Function>>>{};
}

/// Replaces each tap by its value, so that patterns match across it.
template <TypedFunction Function>
constexpr auto drop_taps(Function) {
  return detail::WithSource<Function, detail::WithoutTaps<detail::SourceOfModule<Function>>>{};
}

/// Replaces every call to a function by its body.
template <TypedFunction Function>
constexpr auto inline_calls(Function) {
  return detail::WithSource<Function, detail::Inlined<detail::SourceOfModule<Function>>>{};
}

}  // namespace pass
}  // namespace weft
