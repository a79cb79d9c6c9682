// Turns a call that replaces part of a tensor into an instruction, and works out whether it may do so in place.
#pragma once

#include <weft/passes/listing.hpp>
#include <weft/procedure/segments.hpp>

namespace weft::detail {

class Updates {
 public:
  constexpr Updates(Segments& segments, const List<int>& results)
      : segments_(segments), unit_(segments.unit), script_(segments.script), results_(results) {}

  /// `owned` says whether anything but the readers in this scope could still want the old value.
  constexpr void add(int id, bool owned) {
    const int base = unit_.operand(id, 0);
    const bool copied = segments_.values[base].light || segments_.is_strided(base);
    const bool in_place = copied || (owned && clear_readers(id, base));
    segments_.check(id);
    const StaticType type = unit_.records[id].type;
    const Port ports[] = {segments_.stored(base), segments_.stored(unit_.operand(id, 1)),
                          segments_.stored(unit_.operand(id, 2)), port_of(script_.add_register(), type),
                          port_of(script_.add_register(), type)};
    const Descriptor& op = *unit_.records[id].op;
    const int named = find_attribute(op, attr::Axis::name);
    const auto along = static_cast<int>(named < op.attribute_count ? op.attributes[named].values[0] : 0);
    const int update = segments_.add(Command::update, (along + type.rank) % type.rank);
    script_.connect(update, ports, 5, 3);
    script_.instructions[update].in_place = in_place;
    // A leaf belongs to the caller; `mark_chain` finds those that may be written.
    if (in_place && ports[0].reg >= unit_.leaves.size) script_.owners[ports[3].reg] = script_.owners[ports[0].reg];
    segments_.define(id, ports[3].reg, update);
  }

  /// If result `which` is a leaf after some updates in place, lets them work in its destination, when that is the leaf.
  constexpr void mark_chain(int which) {
    int first = results_[which];
    while (is_in_place(first)) first = unit_.operand(first, 0);
    if (first >= unit_.leaves.size || segments_.is_strided(first)) return;
    for (int id = results_[which]; id != first; id = unit_.operand(id, 0))
      script_.instructions[segments_.values[id].after].result = which;
  }

 private:
  constexpr bool is_in_place(int id) const {
    const Segments::Value& value = segments_.values[id];
    return unit_.records[id].kind == RecordKind::call && value.reg >= 0 && script_.instructions[value.after].in_place;
  }

  /// Whether record `id` is `base`, or is light and shows its elements.
  constexpr bool shows(int id, int base) const {
    if (id <= base || !segments_.values[id].light || unit_.records[id].kind == RecordKind::extent) return id == base;
    for (int i = 0; i < unit_.records[id].count; ++i) {
      if (shows(unit_.operand(id, i), base)) return true;
    }
    return false;
  }

  constexpr bool is_ready(int id) const {
    const Record& record = unit_.records[id];
    bool ready = !segments_.values[id].done && (record.kind != RecordKind::call || record.op->role != Role::update);
    for (int i = 0; ready && i < record.count; ++i)
      ready = unit_.operand(id, i) < 0 || segments_.values[unit_.operand(id, i)].done;
    return ready;
  }

  /// For each record, the last one that reads its elements, itself or through views.
  constexpr void find_last_readers() {
    while (last_reader_.size < segments_.values.size) last_reader_.push(-1);
    for (const int result : results_) last_reader_[result] = last_reader_.size;
    for (int id = last_reader_.size - 1; id >= 0; --id) {
      const Record& record = unit_.records.items[id];
      const bool passes_on =
          record.kind == RecordKind::number ||
          (record.kind == RecordKind::call && (record.op->role == Role::view || record.op->role == Role::cast));
      const int last = passes_on ? larger(id, last_reader_.items[id]) : id;
      for (int i = 0; i < record.count && record.kind != RecordKind::extent; ++i) {
        const int source = unit_.operands.items[record.first_operand + i];
        if (source >= 0 && last_reader_.items[source] < last) last_reader_.items[source] = last;
      }
    }
  }

  /// Moves the readers of the old value ahead of update `id`, and says whether that left none behind.
  constexpr bool clear_readers(int id, int base) {
    if (last_reader_.size == 0) find_last_readers();
    const int last = smaller(last_reader_[base], last_reader_.size - 1);
    if (unit_.operand(id, 1) == base) return false;
    for (int later = id + 1; later <= last && Segments::takes(unit_.records[later]); ++later) {
      if (is_ready(later)) segments_.place(later);
    }
    bool clear = true;
    const auto still_read = [&](int source) {
      clear = clear && source != base;
      if (clear && shows(source, base)) segments_.pin(source);
    };
    for (int later = id + 1; later <= last; ++later) {
      if (segments_.values[later].done || unit_.records[later].kind == RecordKind::extent) continue;
      for (int i = 0; i < unit_.records[later].count; ++i) still_read(unit_.operand(later, i));
    }
    for (const int result : results_) still_read(result);
    return clear;
  }

  Segments& segments_;
  Module& unit_;
  Script& script_;
  const List<int>& results_;
  List<int> last_reader_;
};

}  // namespace weft::detail
