// Moves groups of calls into functions of their own.
#pragma once

#include <weft/passes/record_copier.hpp>

namespace weft::detail {

/// Calls `visit` on each value that record `id` reads, looking through the records that only spell a number or a size.
template <class Visit>
constexpr void for_each_source(const Listing& unit, int id, const Visit& visit) {
  for (int i = 0; i < unit.records[id].count; ++i) {
    const int operand = unit.operand(id, i);
    if (operand >= 0) is_spelling(unit.records[operand]) ? for_each_source(unit, operand, visit) : visit(operand);
  }
}

/// Sets `leaves[id]` for each record that is read from outside its group. A record of no group has the group -1.
constexpr void find_leaving(const Listing& unit, const int* groups, const List<bool>& leaves) {
  for (int i = 0; i < unit.result_count; ++i) leaves[unit.results[i]] = true;
  for (int id = unit.size - 1; id >= 0; --id) {
    const bool spells = is_spelling(unit.records[id]);
    for (int i = 0; groups[id] < 0 && (!spells || leaves[id]) && i < unit.records[id].count; ++i) {
      if (unit.operand(id, i) >= 0) leaves[unit.operand(id, i)] = true;
    }
    if (groups[id] >= 0)
      for_each_source(unit, id, [&](int source) { leaves[source] = leaves[source] || groups[source] != groups[id]; });
  }
}

constexpr void copy_with_spellings(RecordCopier& copier, int id) {
  for (int i = 0; i < copier.source.records[id].count; ++i) {
    const int operand = copier.source.operand(id, i);
    if (operand >= 0 && is_spelling(copier.source.records[operand])) copy_with_spellings(copier, operand);
  }
  copier.copy(id);
}

/// Copies the calls of one group, after `add_parameter(record)` for each value that they take from outside it.
template <class AddParameter>
constexpr void copy_group(RecordCopier& copier, const int* groups, const List<int>& members,
                          const AddParameter& add_parameter) {
  List<int> taken;
  for (const int id : members) {
    for_each_source(copier.source, id, [&](int source) {
      bool known = groups[source] == groups[id];
      for (const int earlier : taken) known = known || earlier == source;
      if (!known) copier.place[source] = add_parameter(taken[taken.push(source)]);
    });
  }
  for (const int id : members) copy_with_spellings(copier, id);
}

/// Copies a module with a function for each group. Groups are numbered in an order in which they can run, and between
/// two calls of one group lie only other groups and spellings.
class Outlining {
 public:
  constexpr Outlining(const Listing& unit, const int* groups, Module& out, List<int>& results)
      : unit_(unit), groups_(groups), outer_(unit, out), inner_(unit, out), leaves_(unit.size, false) {
    find_leaving(unit, groups, leaves_);
    int first = 0;
    for (int id = 0; id <= unit.size; ++id) {
      if (id < unit.size && (groups[id] >= 0 || is_spelling(unit.records[id]))) continue;
      copy_stretch(first, id);
      if (id < unit.size) outer_.copy(id);
      first = id + 1;
    }
    outer_.push_results(results);
  }

 private:
  constexpr void copy_stretch(int first, int last) {
    int least = INT32_MAX, most = -1;
    for (int id = first; id < last; ++id) {
      least = groups_[id] < 0 ? least : smaller(least, groups_[id]);
      most = larger(most, groups_[id]);
    }
    const List<int> heads(most < 0 ? 0 : most - least + 1, -1), next(last - first, -1);
    for (int id = last - 1; id >= first; --id) {
      if (groups_[id] >= 0) next[id - first] = std::exchange(heads[groups_[id] - least], id);
    }
    for (const int head : heads) {
      List<int> members;
      for (int id = head; id >= 0; id = next[id - first]) members.push(id);
      if (head >= 0) add_function(members);
    }
    for (int id = first; id < last; ++id) {
      if (groups_[id] < 0 && leaves_[id]) outer_.copy(id);
    }
  }

  constexpr void add_function(const List<int>& members) {
    Module& out = outer_.target;
    const int open = out.open(RecordKind::function);
    List<int> arguments(1, -1), returned;
    copy_group(inner_, groups_, members, [&](int source) {
      return out.add(RecordKind::parameter, unit_.records[source].type, arguments.push(outer_.place[source]) - 1);
    });
    for (const int id : members) {
      if (leaves_[id]) returned.push(inner_.place[id]);
    }
    arguments[0] = out.close(open, returned.items, returned.size);
    const int call = out.add(RecordKind::invoke, no_type, 0, arguments.items, arguments.size);
    index_t position = 0;
    for (const int id : members) {
      if (leaves_[id]) outer_.place[id] = out.add(RecordKind::output, unit_.records[id].type, position++, &call, 1);
    }
  }

  const Listing& unit_;
  const int* groups_;
  RecordCopier outer_, inner_;
  List<bool> leaves_;
};

}  // namespace weft::detail
