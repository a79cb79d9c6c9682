// Copies a module without the records that nothing needs.
#pragma once

#include <utility>

#include <weft/ops/tap.hpp>
#include <weft/passes/record_copier.hpp>

namespace weft::detail {

constexpr void mark_operands(const Listing& unit, int id, const List<bool>& marks) {
  for (const int *at = unit.operands + unit.records[id].first_operand, *end = at + unit.records[id].count; at != end;
       ++at) {
    if (*at >= 0) marks.items[*at] = true;
  }
}

/// Sets `live` for the inputs, for the results, for the `roots` and the `kept` in live bodies, and for what they need.
constexpr void find_live(const Listing& unit, const List<int>& scopes, const List<bool>& roots, const List<bool>& kept,
                         const List<bool>& live) {
  for (int i = 0; i < unit.result_count; ++i) live[unit.results[i]] = true;
  for (int id = unit.size - 1; id >= 0; --id) {
    const RecordKind kind = unit.records[id].kind;
    const bool is_root =
        kind <= RecordKind::size_input || kind == RecordKind::parameter || roots.items[id] || kept.items[id];
    if (is_root && (scopes[id] < 0 || live[unit.other_end(scopes[id])])) live.items[id] = true;
    if (!live.items[id]) continue;
    if (kind == RecordKind::close) live[unit.other_end(id)] = true;
    mark_operands(unit, id, live);
  }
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

/// Whether a symbol is a dimension of an input, and so has a value from the start.
constexpr bool is_given(const Listing& unit, std::uint64_t name) {
  for (int id = 0; unit.is_input(id); ++id) {
    const StaticType& type = unit.records[id].type;
    for (int axis = 0; axis < extent_count(type.rank); ++axis) {
      if (type.dims[axis].name0 == name && type.dims[axis].is_symbol()) return true;
    }
  }
  return false;
}

/// Whether the `match_cast` at `id` may be what gives a value to a symbol that a live record has.
constexpr bool defines_live_symbol(const Listing& unit, int id, const List<bool>& live) {
  return any_symbol(unit.records[id].type, [&](std::uint64_t name) {
    int user = is_given(unit, name) ? unit.size : 0;
    const auto is_it = [&](std::uint64_t used) { return used == name; };
    while (user < unit.size && !(live[user] && any_symbol(unit.records[user].type, is_it))) ++user;
    return user < unit.size;
  });
}

/// Copies what the results and the `roots` need, and what `dead_code` promises to keep.
constexpr void copy_needed(const Listing& unit, const List<bool>& roots, Module& out, List<int>& results) {
  List<int> scopes, casts;
  find_scopes(unit, scopes);
  const List<bool> kept(unit.size, false), live(unit.size, false);
  for (int id = 0; id < unit.size; ++id) {
    const Record& record = unit.records[id];
    kept.items[id] = record.kind == RecordKind::packed || calls(record, op::Tap::name);
    if (calls(record, op::MatchCast<>::name)) casts.push(id);
  }
  for (bool grew = true; std::exchange(grew, false);) {
    mark_callers(unit, scopes, kept);
    find_live(unit, scopes, roots, kept, live);
    for (const int id : casts) {
      if (!live[id] && !kept[id] && defines_live_symbol(unit, id, live)) grew = kept[id] = true;
    }
  }
  RecordCopier copier(unit, out);
  for (int id = 0; id < unit.size; ++id) {
    if (live.items[id] || (unit.records[id].kind == RecordKind::output && live[unit.operand(id, 0)])) copier.copy(id);
  }
  copier.push_results(results);
}

/// For a pass that has filled `changed.target`: copies that without what the pass left unused. What was unused before
/// stays, so that a pass does only its own job.
constexpr void copy_without_leftovers(const RecordCopier& changed, Module& out, List<int>& results) {
  const Listing& before = changed.source;
  const List<bool> used(before.size, false), roots(changed.target.records.size, false);
  for (int i = 0; i < before.result_count; ++i) used[before.results[i]] = true;
  for (int id = before.size - 1; id >= 0; --id) {
    if (!used.items[id] && !before.opens(id) && changed.place[id] >= 0) roots[changed.place[id]] = true;
    mark_operands(before, id, used);
  }
  List<int> placed;
  changed.push_results(placed);
  copy_needed(listing_of(changed.target, placed), roots, out, results);
}

}  // namespace weft::detail
