// A first look at a program, which decides whether it is compiled to one Plan or to a procedure.
#pragma once

#include <weft/ir/fn.hpp>
#include <weft/passes/expansions.hpp>
#include <weft/procedure/instructions.hpp>

namespace weft::detail {

template <class Source>
constexpr void trace_source(Module& unit, List<int>& results);

template <class Source>
constexpr void retrace(Module& unit) {
  List<int> results;
  trace_source<Source>(unit, results);
}

template <class Source>
constexpr void trace_source(Module& unit, List<int>& results) {
  unit.origin = retrace<Source>;
  unit.on_device = on_device<Source>;
  push_ids(results, trace(unit, Unknown<Source>{}));
}

struct Outline {
  int weight;   // its records once lowered, counted until it is known to be long
  int records;  // with every function inlined
  int leaves;
  bool has_bound;
  bool dynamic;  // its course or its extents depend on data
  bool convolves;
  bool updates;  // it replaces a part of an argument
  bool on_device;

  constexpr bool is_long() const { return weight > heaviest_block; }
  /// A new Tensor cannot be the argument that is updated.
  constexpr bool is_one_plan(bool fresh) const { return !is_long() && !dynamic && (fresh || !updates); }
};

constexpr Outline make_outline(void (*trace_into)(Module&, List<int>&)) {
  Module unit;
  List<int> results;
  trace_into(unit, results);
  Outline outline{0, 0, unit.leaves.size, false, false, false, false, unit.on_device};
  for (const Leaf& leaf : unit.leaves) outline.has_bound |= leaf.bound;
  struct Totals {
    int weight, records;
  };
  // Before each function, and at its `close` its own.
  const List<Totals> totals(unit.records.size, {0, 0});
  Expansions expansions(unit);
  constexpr int most = 1 << 24;
  for (int id = 0; id < totals.size; ++id) {
    const RecordKind kind = unit.records.items[id].kind;
    Totals added{0, 1};
    if (kind == RecordKind::function) {
      totals[id] = {outline.weight, outline.records};
      outline.weight = outline.records = 0;
    } else if (const auto open = static_cast<int>(unit.records.items[id].bits);
               kind == RecordKind::close && unit.records[open].kind == RecordKind::function) {
      totals[id] = {outline.weight, outline.records};
      outline.weight = outline.records = 0;
      added = totals[open];
    } else if (kind == RecordKind::invoke) {
      added = totals[unit.operand(id, 0)];
    } else if (kind > RecordKind::size_input && !outline.is_long()) {
      const Expansion expansion = expansions.of(id);
      added.weight = expansion.weight;
      outline.dynamic |= expansion.dynamic;
      outline.convolves |= expansion.convolves;
      if (kind == RecordKind::call && unit.records[id].op->role == Role::update) {
        const RecordKind base = unit.records[unit.operand(id, 0)].kind;
        outline.updates |= base == RecordKind::input || base == RecordKind::parameter;
      }
    }
    outline.weight = smaller(outline.weight + added.weight, most);
    outline.records = smaller(outline.records + added.records, most);
  }
  // Each anonymous extent brings its own checks and strides, which cost as many steps as a record.
  for (const Leaf& leaf : unit.leaves) {
    const StaticType& type = unit.records[leaf.record].type;
    for (int axis = 0; axis < type.rank; ++axis) outline.weight += type.dims[axis].is_dyn() ? 1 : 0;
  }
  return outline;
}

template <class Source>
inline constexpr Outline outline_of = make_outline(trace_source<Source>);

}  // namespace weft::detail
