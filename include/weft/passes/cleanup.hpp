// The passes that need to know nothing about an op: merging, dropping and inlining.
#pragma once

#include <weft/ops/tap.hpp>
#include <weft/passes/module_of.hpp>

namespace weft {
namespace detail {

/// Sets `live` for the inputs, for what the results need, and for what those `roots` need whose bodies are live.
constexpr void find_live(const Listing& unit, const List<int>& scopes, const List<bool>& roots,
                         const List<bool>& live) {
  for (int i = 0; i < unit.result_count; ++i) live[unit.results[i]] = true;
  for (int id = unit.size - 1; id >= 0; --id) {
    const Record& record = unit.records[id];
    const bool is_root = record.kind <= RecordKind::size_input || record.kind == RecordKind::parameter ||
                         (roots.items[id] && record.kind != RecordKind::close);
    if (is_root && (scopes[id] < 0 || live[unit.other_end(scopes[id])])) live.items[id] = true;
    if (!live.items[id]) continue;
    if (record.kind == RecordKind::close) live[unit.other_end(id)] = true;
    for (const int *at = unit.operands + record.first_operand, *end = at + record.count; at != end; ++at) {
      if (*at >= 0) live.items[*at] = true;
    }
  }
}

constexpr void copy_live(const Listing& unit, const List<bool>& live, Module& out, List<int>& results) {
  Copier copier(unit, out);
  for (int id = 0; id < unit.size; ++id) {
    if (live.items[id] || (unit.records[id].kind == RecordKind::output && live[unit.operand(id, 0)])) copier.copy(id);
  }
  copier.push_results(results);
}

/// Whether a symbol of `type` satisfies `test`.
template <class Test>
constexpr bool any_symbol(const StaticType& type, const Test& test) {
  for (int axis = 0; axis < extent_count(type.rank); ++axis) {
    const Dim& dim = type.dims[axis];
    if (dim.name0 == 0) continue;
    const std::uint64_t names[] = {dim.name0, dim.name1, dim.name2, dim.name3};
    for (const std::uint64_t name : names) {
      if (name != 0 && test(name)) return true;
    }
  }
  return false;
}

/// Whether the `match_cast` at `id` may be what gives a value to a symbol that a live record has.
constexpr bool defines_live_symbol(const Listing& unit, int id, const List<bool>& live) {
  return any_symbol(unit.records[id].type, [&](std::uint64_t name) {
    for (int other = 0; other < unit.size; ++other) {
      const StaticType& type = unit.records[other].type;
      for (int axis = 0; unit.is_input(other) && axis < extent_count(type.rank); ++axis) {
        if (type.dims[axis] == symbol_dim(name)) return false;
      }
      if (!unit.is_input(other) && live[other] && any_symbol(type, [&](std::uint64_t used) { return used == name; }))
        return true;
    }
    return false;
  });
}

template <class Source>
struct WithoutDeadCode : MadeFrom<Source> {
  static constexpr void build(Module& out, List<int>& results) {
    const Listing& unit = MadeFrom<Source>::before;
    List<int> scopes;
    find_scopes(unit, scopes);
    const List<bool> roots(unit.size, false), live(unit.size, false);
    for (int id = 0; id < unit.size; ++id)
      roots[id] = unit.is(id, RecordKind::packed) || calls(unit.records[id], op::Tap::name);
    for (bool grew = true; std::exchange(grew, false);) {
      mark_callers(unit, scopes, roots);
      find_live(unit, scopes, roots, live);
      for (int id = 0; id < unit.size; ++id) {
        if (!live[id] && !roots[id] && calls(unit.records[id], "match_cast") && defines_live_symbol(unit, id, live))
          grew = roots[id] = true;
      }
    }
    copy_live(unit, live, out, results);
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
    Copier copier(unit, out, &merger);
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

/// Replaces every call to a function by its body.
template <TypedFunction Function>
constexpr auto inline_calls(Function) {
  return detail::WithSource<Function, detail::Inlined<detail::SourceOfModule<Function>>>{};
}

}  // namespace pass
}  // namespace weft
