// Lowers a module to primitives: runs each call's relation, then replaces the call by its Lower until none is left.
#pragma once

#include <weft/ir/graph.hpp>
#include <weft/ir/module.hpp>
#include <weft/ir/typing.hpp>
#include <weft/passes/layout.hpp>
#include <weft/passes/simplify.hpp>

namespace weft::detail {

constexpr bool computes_size(RecordKind kind) { return kind >= RecordKind::size_literal && kind <= RecordKind::range; }

/// The size or range that record `id` computes, given the values of the records before it.
constexpr TensorType computed_size(const Module& unit, int id, const TensorType* values, Sizes& sizes) {
  const Record& record = unit.records[id];
  TensorType value{record.type.dtype, record.type.rank, {}, &sizes, -1};
  Ref& size = value.extents[0];
  for (int i = 0; i < record.count; ++i)
    value.extents[i] = unit.operand(id, i) < 0 ? 1 : values[unit.operand(id, i)].extents[0];
  if (record.kind == RecordKind::size_literal) size = sizes.literal(record.bits);
  if (record.kind == RecordKind::dimension) size = sizes.of_dim(record.type.dims[0]);
  if (record.kind == RecordKind::extent) size = values[unit.operand(id, 0)].extents[record.bits];
  if (record.kind == RecordKind::arithmetic) {
    size = arithmetic(static_cast<char>(record.bits), Size(&sizes, size), Size(&sizes, value.extents[1]),
                      [](Size a, Size b) { return a / b; })
               .ref;
    if (record.type.dims[0].is_dyn()) size = sizes.forget(size);
  }
  return value;
}

class Lowering {
 public:
  Module& unit;
  Graph& graph;
  List<TensorType> values;  // of each record
  List<bool> reduces;       // whether a record's own op is a reduction

  constexpr Lowering(Module& source, Graph& target) : unit(source), graph(target) {}

  /// `stands_for[i]` is the earlier leaf that leaf i is known to equal, or i.
  constexpr void run(const int* stands_for) {
    const int traced = unit.records.size;
    make_room();
    // Bare symbols take their values first, so that `N * 2` is checked against N rather than solved for it.
    // Of equal sizes the older stands for both, and that should be one which `bind` knows.
    for (int turn = 0; turn < 2 * unit.leaves.size; ++turn) {
      const int i = turn % unit.leaves.size;
      const Leaf& leaf = unit.leaves[i];
      if (leaf.bound != (turn == i)) continue;
      values[leaf.record] = stands_for[i] == i ? read_facts(leaf) : values[unit.leaves[stands_for[i]].record];
      bind_dims(leaf, true);
    }
    for (int i = 0; i < unit.leaves.size; ++i) {
      const Leaf& leaf = unit.leaves[i];
      bind_dims(leaf, false);
      if (leaf.buffer >= 0)
        values[leaf.record].node =
            stands_for[i] == i ? add_input(leaf) : values[unit.leaves[stands_for[i]].record].node;
    }
    for (int id = 0; id < traced; ++id) {
      const int before = graph.reductions_asked;
      if (unit.records[id].kind == RecordKind::call) graph.current_op = unit.records[id].op->name;
      lower(id);
      reduces[id] = graph.reductions_asked > before && !graph.has_shape(values[operand(id, 0)].node, values[id]);
    }
  }

  constexpr void label(int first_check, const char* op, const TensorType& a, const TensorType& b) {
    const TensorType both[] = {a, b};
    const int ids[] = {0, 1};
    label_checks(graph.sizes, first_check, op, {both, ids}, 2);
  }

 private:
  constexpr int operand(int id, int position) const { return unit.operand(id, position); }
  constexpr TensorType blank(DType dtype, int rank) const { return {dtype, rank, {}, &graph.sizes, -1}; }
  constexpr void make_room() {
    while (values.size < unit.records.size) {
      values.push(blank(DType::int64, 0));
      reduces.push(false);
    }
  }

  constexpr TensorType read_facts(const Leaf& leaf) {
    const StaticType& type = unit.records[leaf.record].type;
    TensorType value = blank(type.dtype, type.rank);
    const bool is_extent = leaf.buffer >= 0 || !type.dims[0].is_dyn();
    for (int axis = 0, fact = leaf.first_fact; axis < extent_count(type.rank); ++axis) {
      const Dim& dim = type.dims[axis];
      value.extents[axis] =
          dim.is_constant() ? dim.constant : graph.sizes.fact(fact++, is_extent, is_extent ? Sizes::typical_extent : 1);
    }
    return value;
  }

  constexpr void bind_dims(const Leaf& leaf, bool symbols) {
    const StaticType& type = unit.records[leaf.record].type;
    const TensorType given = values[leaf.record];
    for (int axis = 0; axis < extent_count(type.rank); ++axis) {
      const Dim& dim = type.dims[axis];
      if (dim.is_constant() || dim.is_dyn() || dim.is_symbol() != symbols) continue;
      const int first_check = graph.sizes.checks.size;
      const Ref ref = graph.sizes.bind(dim, given.extents[axis], "tensors disagree on a symbol");
      values[leaf.record].extents[axis] = ref;
      graph.sizes.at(ref).natural = true;
      if (graph.sizes.checks.size > first_check) label(first_check, "evaluation", first_with(dim, given), given);
    }
  }

  /// The first input that has the first symbol of `dim` as a dimension.
  constexpr TensorType first_with(const Dim& dim, const TensorType& otherwise) const {
    for (const Leaf& leaf : unit.leaves) {
      const StaticType& type = unit.records[leaf.record].type;
      for (int axis = 0; axis < extent_count(type.rank); ++axis) {
        if (type.dims[axis] == symbol_dim(dim.name0)) return values[leaf.record];
      }
    }
    return otherwise;
  }

  constexpr int add_input(const Leaf& leaf) {
    const TensorType& value = values[leaf.record];
    for (int axis = 0; leaf.strided && axis < value.rank; ++axis) {
      const index_t dense = graph.sizes.guess(value.size(axis + 1).ref);
      graph.with_parameter(graph.sizes.fact(leaf.first_fact + leaf.fact_count - value.rank + axis, false, dense));
    }
    const int input = graph.add(Kind::input, value, leaf.buffer);
    if (!leaf.strided || value.rank == 0) return input;
    // An input cannot be stored again, so this view is what gets stored when a reader needs row-major elements.
    for (int axis = 0; axis < value.rank; ++axis) graph.with_parameter(axis).with_parameter(0).with_parameter(1);
    return graph.with_operand(input).add(Kind::view, value);
  }

  /// A size that serves as a number must fit its element type, as a C++ number must.
  constexpr void require_in_range(int id, DType dtype) {
    if (is_floating(dtype) || dtype == DType::int64) return;
    const bool is_signed = is_integer(dtype) && dtype < DType::uint8;
    const int bits = dtype == DType::boolean ? 1 : smaller(8 * size_of(dtype) - (is_signed ? 1 : 0), 63);
    const auto most = static_cast<index_t>((std::uint64_t{1} << bits) - 1);
    const Size number(&graph.sizes, values[id].extents[0]);
    const int first_check = graph.sizes.checks.size;
    require<"a number does not fit the element type", ValueError>(number >= (is_signed ? -most - 1 : 0) &&
                                                                  number <= most);
    label_checks(graph.sizes, first_check, "evaluation", {values.items, &id}, 1);
  }

  constexpr void lower(int id) {
    const Record record = unit.records[id];
    TensorType value = blank(record.type.dtype, record.type.rank);
    switch (record.kind) {
      case RecordKind::literal:
      case RecordKind::table:
        for (int axis = 0; axis < value.rank; ++axis) value.extents[axis] = record.type.dims[axis].constant;
        value.node = graph.add(record.kind == RecordKind::table ? Kind::table : Kind::literal, value, record.bits);
        break;
      case RecordKind::number: {
        const TensorType source = values[operand(id, 0)];
        const bool is_size = source.rank == size_rank;
        if (is_size) require_in_range(operand(id, 0), value.dtype);
        value.node = graph.cast(
            is_size ? graph.with_parameter(source.extents[0]).add(Kind::size, blank(DType::int64, 0)) : source.node,
            value.dtype);
        break;
      }
      case RecordKind::call: value = lower_call(id); break;
      case RecordKind::turn:
        value = values[operand(id, 0)];
        value.node = record.bits == 0 ? graph.reshape(turn(graph, value.node, 1), value)
                                      : turn_back(graph, graph.reshape(value.node, turned_type(value, 1)), value, 1,
                                                  from_channels_last);
        break;
      default:
        if (!computes_size(record.kind)) return;
        value = computed_size(unit, id, values.items, graph.sizes);
    }
    values[id] = value;
  }

  constexpr TensorType lower_call(int call) {
    const Record record = unit.records[call];
    const Descriptor& op = *record.op;
    Sizes& sizes = graph.sizes;
    const OperandValues operands{values.items, unit.operands.items + record.first_operand};
    int first_check = sizes.checks.size;
    TensorType result = run_relation(sizes, op.infer, operands);
    // Here more may be known than the operands' types said; later calls must see what the result's type says.
    for (int axis = 0; axis < result.rank; ++axis) {
      if (op.result.dims[axis].is_dyn()) result.extents[axis] = sizes.forget(result.extents[axis]);
    }
    if (!op.expands) result.node = Simplifier(graph)(op.emit(graph, result, operands));
    label_checks(sizes, first_check, op.name, operands, op.operand_count);
    if (!op.expands) return result;

    const int first = unit.records.size;
    const int lowered = unit.expand(call);
    const int last = unit.records.size;
    make_room();
    for (int id = first; id < last; ++id) lower(id);
    first_check = sizes.checks.size;
    for (int axis = 0; axis < result.rank; ++axis) {
      if (sizes.resolve(result.extents[axis]) == sizes.resolve(values[lowered].extents[axis])) continue;
      require<"its Lower and Rel give different shapes">(values[lowered].dim(axis) == result.dim(axis));
    }
    if (sizes.checks.size > first_check) label(first_check, op.name, values[lowered], result);
    result.node = values[lowered].node;
    return result;
  }
};

}  // namespace weft::detail
