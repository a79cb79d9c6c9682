// Copies records from one module to another, which is the frame of every pass.
#pragma once

#include <weft/passes/listing.hpp>
#include <weft/passes/merger.hpp>

namespace weft::detail {

constexpr int table_bytes(const Record& table) {
  return static_cast<int>(static_count(table.type)) * size_of(table.type.dtype);
}

/// Copies the elements of a `table` record, and returns where they now start.
constexpr int append_table(const Listing& from, const Record& table, Module& to) {
  const int start = to.start_table(), count = table_bytes(table);
  if (start + count > to.table.capacity) to.table.reserve(2 * (start + count));
  for (const unsigned char* byte = from.table + table.bits; to.table.size < start + count;)
    to.table.items[to.table.size++] = *byte++;
  return start;
}

class RecordCopier {
 public:
  const Listing& source;
  Module& target;
  List<int> place;  // in `target`, of each record of `source`

  /// With a `merger`, which must write to `to`, equal records are merged.
  constexpr RecordCopier(const Listing& from, Module& to, Merger* merger = nullptr)
      : source(from), target(to), place(from.size, -1), merger_(merger) {
    to.records.reserve(from.size + from.size / 2);
    to.operands.reserve(2 * from.size);
  }

  /// Copies one record, whose operands have their places, and returns its own.
  constexpr int copy(int id) { return copy(id, source.records[id]); }
  constexpr int copy(int id, Record record) {
    const int* given = source.operands + record.first_operand;
    ids_.reserve(record.count);
    for (int i = 0; i < record.count; ++i) ids_.items[i] = given[i] < 0 ? -1 : place.items[given[i]];
    if (record.kind == RecordKind::table)
      record.bits = merger_ != nullptr ? merge_table(record) : append_table(source, record, target);
    if (merger_ != nullptr) return place.items[id] = merger_->add(record, ids_.items);
    if (record.kind == RecordKind::close)
      return place.items[id] = target.close(place[source.other_end(id)], ids_.items, record.count);
    place.items[id] = target.add(record.kind, record.type, record.bits, ids_.items, record.count, record.op);
    target.records.items[place.items[id]].origin = record.origin;
    return place.items[id];
  }

  /// Copies the records in [first, last). If the target `inlines`, each call to a function becomes its body.
  constexpr void copy_range(int first, int last) {
    for (int id = first; id < last; ++id) {
      const RecordKind kind = source.records[id].kind;
      if (target.inlines && kind == RecordKind::function) {
        id = source.other_end(id);
      } else if (target.inlines && kind == RecordKind::invoke) {
        id = inline_call(id);
      } else {
        copy(id);
      }
    }
  }

  constexpr void push_results(List<int>& results) const {
    for (int i = 0; i < source.result_count; ++i) results.push(place[source.results[i]]);
  }

 private:
  /// Returns the last `output` of the call.
  constexpr int inline_call(int call) {
    const int close = source.operand(call, 0), open = source.other_end(close), count = source.records[call].count;
    for (int i = 1; i < count; ++i) place[open + i] = place[source.operand(call, i)];
    copy_range(open + count, close);
    int id = call + 1;
    for (; source.is(id, RecordKind::output); ++id)
      place[id] = place[source.operand(close, static_cast<int>(source.records[id].bits))];
    return id - 1;
  }

  /// Equal tables get one address, by which a `Merger` knows them.
  constexpr int merge_table(const Record& record) {
    const unsigned char* bytes = source.table + record.bits;
    const int count = table_bytes(record);
    for (const int start : tables_) {
      int same = 0;
      while (same < count && start + same < target.table.size && target.table.items[start + same] == bytes[same])
        ++same;
      if (same == count) return start;
    }
    return tables_[tables_.push(append_table(source, record, target))];
  }

  Merger* merger_;
  List<int> ids_, tables_;
};

/// Adds a module to `unit`, with the records `arguments` in place of its inputs.
constexpr void splice(const Listing& source, Module& unit, const List<int>& arguments, List<int>& results) {
  RecordCopier copier(source, unit);
  for (int i = 0; i < arguments.size; ++i) copier.place[i] = arguments[i];
  copier.copy_range(arguments.size, source.size);
  copier.push_results(results);
}

/// Adds an input of a tensor's or a size's type.
constexpr int add_input_like(Module& unit, const StaticType& type) {
  return type.rank == size_rank ? unit.add_size_input(type) : unit.add_input(type, false);
}

}  // namespace weft::detail
