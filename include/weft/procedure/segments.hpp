// Decides which block computes each record of a flat module.
//
// A call joins the block of its latest operand, so a product keeps its epilogue. In a long program each product opens
// a block. Both rules are local, so layers that are alike give blocks that are alike, and those are compiled once.
#pragma once

#include <string_view>

#include <weft/passes/expansions.hpp>
#include <weft/procedure/instructions.hpp>

namespace weft::detail {

class Segments {
 public:
  struct Value {
    bool done = false;
    bool light = false;   // it is worked out again in each block that uses it
    bool fixed = false;   // it depends only on literals and bound inputs
    bool bound = false;   // and on at least one of those inputs
    bool risky = false;   // computing it ahead would run a Kernel
    int weight = 0;       // of working out a light one
    int after = -1;       // the last instruction that it needs
    int member = -1;      // if a block computes it
    int reg = -1;         // if a leaf or another instruction gives it
    int scope = -1;       // the region that it lies in
    bool turned = false;  // it is best kept with axis 1 last
    bool scores = false;  // it follows from a batched product in its block
  };
  struct Member {
    int record, instruction, next;
    int reg;       // if it leaves its block
    bool checked;  // it stays in its block even if nothing reads it
  };
  struct Segment {
    int scope, weight, first_member, last_member;
    bool repeats;
    bool folds;  // not if that would run a Kernel of an arm or a loop which may never be reached
  };
  /// Where a symbol gets its value, for the instructions between `first` and `last`.
  struct Symbol {
    std::uint64_t name;
    int record, axis, first, last;
  };

  Module& unit;
  Script& script;
  List<Value> values;
  List<Member> members;
  List<Segment> segments;  // for each instruction
  List<Symbol> symbols;
  int scope = -1, loops = 0;
  int floor = 0;  // no instruction before this takes more members

  constexpr Segments(Module& flat, Script& target, bool cuts)
      : unit(flat), script(target), values(flat.records.size, {}), expansions_(flat), cuts_(cuts) {}

  constexpr int add(Command what, int which = 0) {
    segments.push({scope, 0, -1, -1, loops > 0, true});
    return script.add(what, which);
  }

  /// Record `id` is in a register once `instruction` has run.
  constexpr void define(int id, int reg, int instruction, bool bound = false) {
    values.items[id] = {.done = true, .fixed = bound, .bound = bound, .after = instruction, .reg = reg, .scope = scope};
    learn_symbols(id, instruction);
  }

  constexpr void move(const Port& from, int to) {
    const Port ports[] = {from, port_of(to, from.type)};
    script.connect(add(Command::move), ports, 2, 1);
  }

  static constexpr bool takes(const Record& record) {
    return record.kind <= RecordKind::call || record.kind == RecordKind::as_size;
  }

  /// For a record that it `takes`.
  constexpr void place(int id) {
    const Record& record = unit.records.items[id];
    if (record.kind == RecordKind::as_size) {
      const Port scalar = stored(unit.operand(id, 0));
      move(scalar, script.add_register());
      return define(id, script.owners.size - 1, script.instructions.size - 1);
    }
    const bool is_call = record.kind == RecordKind::call;
    const Role role = is_call ? record.op->role : Role::view;
    Value value = gather(id);
    const Expansion own = is_call ? expansions_.of(id) : Expansion{};
    value.weight += own.weight;
    value.turned = is_call && unit.records.items[id].type.rank > 2 &&
                   (own.convolves ? has_channels_first(*own.op) : value.turned && keeps_channels(id));
    value.risky |= own.throws && value.fixed;
    const bool asserts = role == Role::cast && has_new_symbol(id);
    // What is bound goes to the block that uses it, where it can be folded into a product.
    const bool cheap = role == Role::view || role == Role::cast || (value.bound && role != Role::kernel);
    const int most = value.bound ? heaviest_bound : heaviest_light;
    value.light = (cheap && !asserts && value.weight <= most) || unit.records.items[id].kind == RecordKind::range;
    // The second of two batched products stays with the first, since the two may be one kernel.
    const bool batched = own.heavy && !own.convolves && operand_rank(id, 1) > 2;
    const bool attends = batched && values.items[unit.operand(id, 0)].scores;
    if (own.heavy) value.scores = batched && !attends;
    values.items[id] = value;
    if (value.light) return;
    pin(id, own.heavy && !attends);
    members[values[id].member].checked = asserts;
    if (asserts) learn_symbols(id, values[id].after);
  }

  /// Makes a record a member of one block.
  constexpr void pin(int id, bool heavy = false) {
    const int member = enlist(id, values.items[id], heavy);
    values.items[id] = {.done = true,
                        .after = members.items[member].instruction,
                        .member = member,
                        .scope = scope,
                        .turned = values.items[id].turned,
                        .scores = values.items[id].scores};
  }

  /// Has a block run the checks of a call.
  constexpr void check(int id) {
    Value value = gather(id);
    value.weight += expansions_.of(id).weight;
    const int member = enlist(id, value, false);
    members[member].checked = true;
  }

  constexpr bool is_strided(int id) const { return id < unit.leaves.size && unit.leaves[id].strided; }

  /// The register of a record that is not light.
  constexpr int register_of(int id) {
    if (values.items[id].member < 0) return values.items[id].reg;
    int& reg = members.items[values.items[id].member].reg;
    if (reg < 0) reg = script.add_register();
    return reg;
  }

  /// A record as a literal or a row-major register, for an instruction that is not a block.
  constexpr Port stored(int id) {
    const Record record = unit.records[id];
    if (record.kind == RecordKind::literal || record.kind == RecordKind::size_literal)
      return {Port::From::literal, false, -1, -1, record.bits, record.type};
    if (!values[id].light && !is_strided(id)) return port_of(register_of(id), record.type);
    const int member = enlist(id, values[id], false);
    return port_of(members[member].reg = script.add_register(), record.type);
  }

  /// What a dimension is here, without a value that has it; 0 if that is not known.
  constexpr Port extent_of(const Dim* dim) {
    const StaticType type{DType::int64, size_rank, dim};
    for (int leaf = 0; !dim->is_dyn() && leaf < unit.leaves.size; ++leaf) {
      for (int axis = 0; axis < unit.records[leaf].type.rank; ++axis) {
        if (unit.records[leaf].type.dims[axis] == *dim) return {Port::From::extent, false, leaf, -1, axis, type};
      }
    }
    bool known = dim->term0 != 0;
    const std::uint64_t names[] = {dim->name0, dim->name1, dim->name2, dim->name3};
    for (const std::uint64_t name : names)
      known = known && (name == 0 || find_symbol(name, script.instructions.size) >= 0);
    if (!known) return {Port::From::literal, false, -1, -1, 0, type};
    const int id = unit.add(RecordKind::dimension, type);
    values.push({});
    place(id);
    return stored(id);
  }

  constexpr int find_symbol(std::uint64_t name, int instruction) const {
    int at = symbols.size - 1;
    while (at >= 0 && (symbols[at].name != name || symbols[at].first > instruction || symbols[at].last < instruction))
      --at;
    return at;
  }

 private:
  static constexpr int heaviest_light = 60;
  /// Quantizing a weight takes this much, and one that is stored instead would be packed on every call.
  static constexpr int heaviest_bound = 160;

  /// What a record takes from its operands.
  constexpr Value gather(int id) const {
    const Record& record = unit.records.items[id];
    Value value{.done = true, .light = true, .fixed = true, .scope = scope};
    for (const int *at = unit.operands.items + record.first_operand, *end = at + record.count; at != end; ++at) {
      if (*at < 0) continue;
      const Value& part = values.items[*at];
      value.fixed &= part.fixed;
      value.bound |= part.bound;
      value.turned |= part.turned;
      value.scores |= part.scores;
      value.risky |= part.risky;
      value.weight += part.weight;
      if (part.after > value.after) value.after = part.after;
    }
    const bool names_symbol = record.kind == RecordKind::dimension && !record.type.dims[0].is_constant();
    if (names_symbol || (record.kind == RecordKind::call && record.op->role == Role::cast)) {
      value.fixed &= !names_symbol;
      for (const Symbol& symbol : symbols) {
        if (symbol.last >= script.instructions.size) value.after = larger(value.after, symbol.first);
      }
    }
    value.bound &= value.fixed;
    return value;
  }

  /// The rank of an operand of record `id`, or 0 if there is none.
  constexpr int operand_rank(int id, int which) const {
    const int source = which < unit.records.items[id].count ? unit.operand(id, which) : -1;
    return source < 0 ? 0 : unit.records.items[source].type.rank;
  }

  static constexpr bool has_channels_first(const Descriptor& op) {
    bool first = op.role != Role::convolution;
    for (int i = 0; i < op.attribute_count; ++i) first = first && std::string_view(op.attributes[i].name) != "nhwc";
    return first;
  }
  /// A guess, which decides only speed: a view may have moved the channels unless axis 1 looks the same.
  constexpr bool keeps_channels(int id) const {
    const Record& record = unit.records[id];
    const StaticType& source = unit.records[unit.operand(id, 0)].type;
    return record.op->role != Role::view || (source.rank > 2 && source.dims[1] == record.type.dims[1]);
  }

  constexpr bool has_room(int id, int weight) const {
    return id >= floor && script.instructions.items[id].what == Command::block && segments.items[id].scope == scope &&
           segments.items[id].weight + weight <= heaviest_block;
  }

  constexpr int enlist(int id, const Value& value, bool heavy) {
    const int weight = value.weight + 1, last = script.instructions.size - 1;
    const int home = heavy && cuts_                  ? add(Command::block)
                     : has_room(value.after, weight) ? value.after
                     : has_room(last, weight)        ? last
                                                     : add(Command::block);
    const int member = members.push({id, home, -1, -1, false});
    Segment& segment = segments.items[home];
    segment.weight += weight;
    segment.folds = segment.folds && (scope < 0 || !value.risky);
    (segment.last_member < 0 ? segment.first_member : members.items[segment.last_member].next) = member;
    return segment.last_member = member;
  }

  constexpr bool is_new_symbol(const Dim& dim) const {
    return dim.term0 != 0 && dim.is_symbol() && find_symbol(dim.name0, script.instructions.size) < 0;
  }
  constexpr bool has_new_symbol(int id) const {
    const StaticType& type = unit.records[id].type;
    bool found = false;
    for (int axis = 0; axis < type.rank; ++axis) found = found || is_new_symbol(type.dims[axis]);
    return found;
  }
  constexpr void learn_symbols(int id, int instruction) {
    const StaticType& type = unit.records.items[id].type;
    for (int axis = extent_count(type.rank) - 1; axis >= 0; --axis) {
      if (type.dims[axis].term0 != 0 && is_new_symbol(type.dims[axis]))
        symbols.push({type.dims[axis].name0, id, axis, instruction, INT32_MAX});
    }
  }

  Expansions expansions_;
  bool cuts_;
};

}  // namespace weft::detail
