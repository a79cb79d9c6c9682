// Merges equal records as they are added to a module.
#pragma once

#include <weft/ir/typing.hpp>

namespace weft::detail {

/// Adds records to a module. One that equals an earlier record which is still in scope is not added again.
class Merger {
 public:
  constexpr explicit Merger(Module& target) : unit_(target) {}

  /// `record` with the operands `ids`; its own operands are ignored. Closing a region needs `bits` to be its start.
  constexpr int add(const Record& record, const int* ids) {
    int newest = -1;
    for (int i = 0; i < record.count; ++i) newest = larger(newest, ids[i]);
    const bool merges = is_pure(record);
    int& first = newest < 0 ? first_leaves_[static_cast<int>(absolute(record.bits % 61))] : links_[newest].first_user;
    for (int other = merges ? first : -1; other >= 0; other = links_[other].next_user) {
      const int scope = links_[other].scope;
      if ((scope < 0 || (unit_.records[scope].bits < 0 && scope >= function_)) && (scope >= 0 || function_ < 0) &&
          equal(unit_.records[other], record, ids))
        return other;
    }
    const int id = unit_.records.size, next = first;
    if (merges) first = id;
    links_.push({-1, next, scope_, function_});
    unit_.add(record.kind, record.type, record.bits, ids, record.count, record.op);
    unit_.records[id].origin = record.origin;
    if (record.kind == RecordKind::function || record.kind == RecordKind::region) {
      unit_.records[scope_ = id].bits = -1;
      if (record.kind == RecordKind::function) function_ = id;
    } else if (record.kind == RecordKind::close) {
      unit_.records[id].bits = scope_;
      unit_.records[scope_].bits = id;
      function_ = links_[scope_].function;
      scope_ = links_[scope_].scope;
    }
    return id;
  }

 private:
  struct Link {
    int first_user, next_user;  // records are chained by their newest operand
    int scope, function;        // the region and the function that it lies in, or -1
  };

  static constexpr bool is_pure(const Record& record) {
    return (record.kind >= RecordKind::literal && record.kind <= RecordKind::invoke) ||
           record.kind == RecordKind::as_size || (record.kind == RecordKind::packed && record.bits == 0);
  }
  constexpr bool equal(const Record& known, const Record& record, const int* ids) const {
    if (known.kind != record.kind || known.bits != record.bits || known.count != record.count) return false;
    for (int i = 0; i < record.count; ++i) {
      if (unit_.operands.items[known.first_operand + i] != ids[i]) return false;
    }
    return record.has_op() ? same_address(known.op, record.op) : same_type(known.type, record.type);
  }

  Module& unit_;
  List<Link> links_;
  List<int> first_leaves_{61, -1};
  int scope_ = -1, function_ = -1;
};

}  // namespace weft::detail
