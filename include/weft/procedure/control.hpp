// Walks a flat module and writes its instructions. The blocks among them get their ports later.
#pragma once

#include <weft/procedure/updates.hpp>

namespace weft::detail {

class Control {
 public:
  /// `dense[i]` says whether result i has a row-major destination.
  constexpr Control(Segments& segments, const List<int>& results, const List<bool>& dense, const List<int>& seams)
      : segments_(segments),
        unit_(segments.unit),
        script_(segments.script),
        updates_(segments, results),
        seams_(seams) {
    for (const Leaf& leaf : unit_.leaves) segments.define(leaf.record, script_.add_register(), -1, leaf.bound);
    skip_unused(results);
    pass_on_leaves(results, dense);
    walk(unit_.leaves.size, segments.values.size);
    finish(results, dense);
  }

 private:
  /// A part of a state that stays as it is should cost no more than one that is updated in place.
  constexpr void pass_on_leaves(const List<int>& results, const List<bool>& dense) {
    for (int i = 0; i < results.size; ++i) {
      const int id = results[i];
      const bool passes =
          dense[i] && id < unit_.leaves.size && !segments_.is_strided(id) && unit_.records[id].type.rank > 0;
      script_.delivered.push(port_of(passes ? script_.add_register() : -1, unit_.records[id].type));
      if (!passes) continue;
      segments_.move(segments_.stored(id), script_.delivered[i].reg);
      script_.instructions[script_.instructions.size - 1].result = i;
    }
  }

  /// Ends the procedure with a block that fits the results to their destinations.
  constexpr void finish(const List<int>& results, const List<bool>& dense) {
    int last = script_.instructions.size - 1;
    if (last < 0 || script_.instructions[last].what != Command::block || segments_.segments[last].scope >= 0)
      last = segments_.add(Command::block);
    for (int i = 0; i < results.size; ++i) {
      const int id = results[i];
      const Segments::Value& value = segments_.values[id];
      bool ready = dense[i] && !value.light && id >= unit_.leaves.size && value.after < last;
      for (int other = 0; ready && other < i; ++other) ready = results[other] != id;
      if (!ready) continue;
      script_.delivered[i].reg = segments_.register_of(id);
      updates_.mark_chain(i);
    }
  }

  /// A packed call has effects, and so has whatever holds one. A cast may give a symbol its value.
  constexpr void skip_unused(const List<int>& results) {
    const List<bool> used(segments_.values.size, false);
    for (const int result : results) used[result] = true;
    for (int id = used.size - 1; id >= unit_.leaves.size; --id) {
      const Record& record = unit_.records.items[id];
      if (record.kind > RecordKind::packed && !used.items[id]) used[id] = holds_packed(id);
      if (!used.items[id] && record.kind != RecordKind::packed &&
          (record.kind != RecordKind::call || record.op->role != Role::cast)) {
        segments_.values.items[id].done = record.kind != RecordKind::region;
        continue;
      }
      for (const int *at = unit_.operands.items + record.first_operand, *end = at + record.count; at != end; ++at) {
        if (*at >= 0) used.items[*at] = true;
      }
    }
  }
  constexpr bool holds_packed(int control) const {
    for (int i = 0; i < unit_.records[control].count; ++i) {
      const int close = unit_.operand(control, i);
      for (auto id = static_cast<int>(unit_.records[close].bits);
           unit_.records[close].kind == RecordKind::close && id < close; ++id) {
        if (unit_.records[id].kind == RecordKind::packed) return true;
      }
    }
    return false;
  }

  constexpr void walk(int first, int last) {
    for (int id = first; id < last; ++id) {
      const Record& record = unit_.records.items[id];
      for (const int seam : seams_) {
        if (seam == id) segments_.floor = script_.instructions.size;
      }
      if (segments_.values.items[id].done) continue;
      if (record.kind == RecordKind::region) {
        id = static_cast<int>(record.bits);
      } else if (record.kind == RecordKind::call && record.op->role == Role::update) {
        updates_.add(id, is_owned(unit_.operand(id, 0)));
      } else if (Segments::takes(record)) {
        segments_.place(id);
      } else {
        add_instruction(id);
      }
    }
  }

  /// Whether a value's memory could be given up here: not if a later turn of a loop, or another scope, may read it.
  constexpr bool is_owned(int id) const {
    const bool borrowed = unit_.records[id].kind == RecordKind::parameter && unit_.records[id].bits >= own_parameters_;
    return segments_.values[id].scope == segments_.scope && !borrowed && !segments_.values[id].bound;
  }

  constexpr void add_instruction(int id) {
    const Record record = unit_.records[id];
    if (record.kind == RecordKind::output) {
      const Segments::Value source = segments_.values[unit_.operand(id, 0)];
      return segments_.define(id, source.reg + static_cast<int>(record.bits), source.after);
    }

    const int first = record.kind == RecordKind::packed   ? add_packed(id)
                      : record.kind == RecordKind::branch ? add_branch(id)
                      : record.kind == RecordKind::loop   ? add_loop(id)
                                                          : add_scan(id);
    segments_.define(id, first, script_.instructions.size - 1);
  }

  constexpr int add_registers(int count) {
    const int first = script_.owners.size;
    for (int i = 0; i < count; ++i) script_.add_register();
    return first;
  }

  /// Appends operands `first` up to `last` of a record.
  constexpr void store_operands(List<Port>& ports, int id, int first, int last) {
    for (int i = first; i < last; ++i) ports.push(segments_.stored(unit_.operand(id, i)));
  }

  /// Writes the instructions of a region and appends its results. Its first `state_count` parameters are the registers
  /// from `state`, and the others those from `items`. It may write over the first `own` of them.
  constexpr void add_region(int close, List<Port>& results, int state = 0, int state_count = 0, int own = 0,
                            int items = 0) {
    const int open = static_cast<int>(unit_.records[close].bits), outer = segments_.scope, outer_own = own_parameters_;
    const int floor = segments_.floor, known_symbols = segments_.symbols.size;
    segments_.scope = open;
    own_parameters_ = own;
    int id = open + 1;
    for (; unit_.records[id].kind == RecordKind::parameter; ++id) {
      const auto at = static_cast<int>(unit_.records[id].bits);
      segments_.define(id, at < state_count ? state + at : items + at - state_count, script_.instructions.size - 1);
    }
    walk(id, close);
    store_operands(results, close, 0, unit_.records[close].count);
    for (int i = known_symbols; i < segments_.symbols.size; ++i)
      segments_.symbols[i].last = smaller(segments_.symbols[i].last, script_.instructions.size - 1);
    segments_.scope = outer;
    segments_.floor = floor;
    own_parameters_ = outer_own;
  }

  constexpr int add_packed(int id) {
    const Record record = unit_.records[id];
    List<Port> ports;
    store_operands(ports, id, 0, record.count);
    const int first = add_registers(record.op->operand_count);
    for (int reg = first; reg < script_.owners.size; ++reg) ports.push(port_of(reg, no_type));
    for (int at = id + 1; at < unit_.records.size && unit_.records[at].kind == RecordKind::output; ++at) {
      if (unit_.operand(at, 0) == id)
        ports[record.count + static_cast<int>(unit_.records[at].bits)].type = unit_.records[at].type;
    }
    const int call = segments_.add(Command::packed, static_cast<int>(record.bits) - 1);
    script_.connect(call, ports.items, ports.size, record.count);
    script_.instructions[call].packed = record.op->packed;
    script_.instructions[call].origin = record.origin;
    return first;
  }

  constexpr int add_branch(int id) {
    const Port condition = segments_.stored(unit_.operand(id, 0));
    const int first = add_registers(unit_.records[unit_.operand(id, 1)].count), branch = segments_.add(Command::branch);
    script_.connect(branch, &condition, 1, 1);
    for (int arm = 1; arm <= 2; ++arm) {
      List<Port> results;
      add_region(unit_.operand(id, arm), results);
      for (int i = 0; i < results.size; ++i) segments_.move(results[i], first + i);
      (arm == 1 ? script_.instructions[branch].middle : script_.instructions[branch].end) = script_.instructions.size;
    }
    return first;
  }

  /// Copies operands `first` onwards of a loop into its state.
  constexpr void start_state(int id, int first, int state, int count) {
    List<Port> initial;
    store_operands(initial, id, first, first + count);
    for (int i = 0; i < count; ++i) segments_.move(initial[i], state + i);
  }
  /// All parts of the state change at once, so one that comes from another goes through a third register.
  constexpr void advance_state(const List<Port>& next, int state, int count) {
    for (int i = 0; i < count; ++i) {
      const int from = next[i].reg < 0 ? -1 : script_.owners[next[i].reg] - state;
      if (from < 0 || from >= i) continue;
      const int spare = script_.add_register();
      segments_.move(next[i], spare);
      next[i].reg = spare;
    }
    for (int i = 0; i < count; ++i) segments_.move(next[i], state + i);
  }

  constexpr int add_loop(int id) {
    const int count = unit_.records[id].count - 2, state = add_registers(count);
    start_state(id, 2, state, count);
    const int loop = segments_.add(Command::loop);
    ++segments_.loops;
    List<Port> condition, next;
    add_region(unit_.operand(id, 0), condition, state, count);
    script_.connect(loop, condition.items, 1, 1);
    script_.instructions[loop].middle = script_.instructions.size;
    add_region(unit_.operand(id, 1), next, state, count, count);
    advance_state(next, state, count);
    script_.instructions[loop].end = script_.instructions.size;
    --segments_.loops;
    return state;
  }

  constexpr int add_scan(int id) {
    const int close = unit_.operand(id, 0), count = static_cast<int>(unit_.records[id].bits);
    const int sequences = unit_.records[id].count - 1 - count, stacks = unit_.records[close].count - count;
    const int state = add_registers(count + stacks), items = add_registers(sequences);
    start_state(id, 1, state, count);
    List<Port> ports, next, extents;
    store_operands(ports, id, 1 + count, 1 + count + sequences);
    for (int i = 0; i < stacks; ++i) {
      const StaticType type = unit_.records[unit_.operand(close, count + i)].type;
      for (int axis = 0; axis < type.rank; ++axis) {
        if (!type.dims[axis].is_constant()) extents.push(segments_.extent_of(type.dims + axis));
      }
    }
    const int scan = segments_.add(Command::scan, sequences);
    ++segments_.loops;
    add_region(close, next, state, count, count, items);
    script_.instructions[scan].middle = script_.instructions.size;
    for (int i = 0; i < stacks; ++i) ports.push(next[count + i]);
    for (const Port& extent : extents) ports.push(extent);
    for (int i = 0; i < sequences; ++i) ports.push(port_of(items + i, ports[i].type));
    for (int i = 0; i < stacks; ++i) ports.push(port_of(state + count + i, next[count + i].type));
    script_.connect(scan, ports.items, ports.size, sequences + stacks + extents.size);
    advance_state(next, state, count);
    script_.instructions[scan].end = script_.instructions.size;
    --segments_.loops;
    return state;
  }

  Segments& segments_;
  Module& unit_;
  Script& script_;
  Updates updates_;
  const List<int>& seams_;
  int own_parameters_ = 0;
};

}  // namespace weft::detail
