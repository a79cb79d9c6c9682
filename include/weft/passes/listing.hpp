// A finished module, read-only.
#pragma once

#include <weft/ir/typing.hpp>

namespace weft::detail {

/// The records of a module and its results. Its inputs come first, and each `output` directly follows its source.
struct Listing {
  const Record* records;
  const int* operands;
  const unsigned char* table;
  const int* results;
  int size, result_count;

  constexpr const int* operands_of(int id) const { return operands + records[id].first_operand; }
  constexpr int operand(int id, int position) const { return operands[records[id].first_operand + position]; }
  constexpr bool is(int id, RecordKind kind) const { return id < size && records[id].kind == kind; }
  constexpr bool is_input(int id) const { return id < size && records[id].kind <= RecordKind::size_input; }
  constexpr bool opens(int id) const { return is(id, RecordKind::function) || is(id, RecordKind::region); }
  /// The `close` of a function or a region, or the record that a `close` ends.
  constexpr int other_end(int id) const { return static_cast<int>(records[id].bits); }
};

/// Valid until `unit` grows.
constexpr Listing listing_of(const Module& unit, const List<int>& results) {
  return {unit.records.items, unit.operands.items, unit.table.items, results.items, unit.records.size, results.size};
}

constexpr bool same_name(const char* a, const char* b) {
  while (*a == *b && *a != '\0') ++a, ++b;
  return *a == *b;
}

constexpr bool calls(const Record& record, const char* op) {
  return record.kind == RecordKind::call && same_name(record.op->name, op);
}

/// Whether a record only writes a constant, a size or a number, so that it may be repeated freely.
constexpr bool is_spelling(const Record& record) {
  return record.kind >= RecordKind::literal && record.kind <= RecordKind::number;
}

/// The number of elements, or -1 if an extent is not a constant.
constexpr index_t static_count(const StaticType& type) {
  index_t count = 1;
  for (int axis = 0; axis < type.rank; ++axis) {
    if (!type.dims[axis].is_constant()) return -1;
    count *= type.dims[axis].constant;
  }
  return count;
}

/// Appends, for each record, the start of the innermost function or region around it, or -1. A `close` lies inside.
constexpr void find_scopes(const Listing& unit, List<int>& scopes) {
  scopes.reserve(unit.size);
  for (int id = 0, scope = -1; id < unit.size; ++id) {
    scopes.push(scope);
    if (unit.records[id].kind < RecordKind::function) continue;
    if (unit.opens(id)) scope = id;
    if (unit.is(id, RecordKind::close)) scope = scopes[scope];
  }
}

/// Extends `marks` to the `close` of each body that holds a marked record, and to each record that runs such a body.
constexpr void mark_callers(const Listing& unit, const List<int>& scopes, const List<bool>& marks) {
  for (int id = 0; id < unit.size; ++id) {
    const Record& record = unit.records[id];
    if (record.kind == RecordKind::close) continue;
    for (int i = 0; record.kind >= RecordKind::invoke && i < record.count; ++i) {
      const int body = unit.operand(id, i);
      if (body >= 0 && unit.is(body, RecordKind::close) && marks[body]) marks[id] = true;
    }
    if (marks.items[id] && scopes[id] >= 0) marks[unit.other_end(scopes[id])] = true;
  }
}

/// Marks packed calls and their callers.
constexpr void find_effects(const Listing& unit, const List<int>& scopes, const List<bool>& marks) {
  for (int id = 0; id < unit.size; ++id) marks.items[id] = unit.records[id].kind == RecordKind::packed;
  mark_callers(unit, scopes, marks);
}

/// The first attribute of this name, which is the one that counts, or `op.attribute_count`.
constexpr int find_attribute(const Descriptor& op, const char* name) {
  int which = 0;
  while (which < op.attribute_count && !same_name(op.attributes[which].name, name)) ++which;
  return which;
}

/// The operand that holds the number of attribute `which`.
constexpr int attribute_operand(const Descriptor& op, int which) {
  int position = op.operand_count;
  for (int i = 0; i < which; ++i) position += op.attributes[i].count < 0 ? 1 : 0;
  return position;
}

constexpr bool same_values(const AttributeValue& a, const AttributeValue& b) {
  bool same = a.count == b.count;
  for (int i = 0; same && i < a.count; ++i) same = a.values[i] == b.values[i];
  return same;
}

}  // namespace weft::detail
