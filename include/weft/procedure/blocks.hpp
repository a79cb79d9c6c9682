// Writes out each block as a small module of its own, keeps one of those that are alike, and connects their ports.
//
// Blocks are written from the last to the first, so that each knows which of its values are wanted. Blocks that differ
// only in literals are alike: those literals become inputs.
#pragma once

#include <weft/passes/folding/tables.hpp>
#include <weft/procedure/segments.hpp>

namespace weft::detail {

class Blocks {
 public:
  /// `targets` holds the types whose symbols the last block must know.
  constexpr Blocks(Segments& segments, const List<int>& results, const List<StaticType>& targets)
      : segments_(segments), unit_(segments.unit), script_(segments.script), copies_(segments.values.size, {-1, -1}) {
    for (const Leaf& leaf : unit_.leaves) binds_ = binds_ || leaf.bound;
    if (binds_) folding::note_lookups(unit_);
    // Only blocks know of values whose channels are last, and so far only other instructions have asked for registers.
    for (const Segments::Member& member : segments.members) {
      if (member.reg >= 0 && segments.values.items[member.record].member >= 0)
        segments.values.items[member.record].turned = false;
    }
    const int last = script_.instructions.size - 1;
    for (current_ = last; current_ >= 0; --current_) {
      if (script_.instructions.items[current_].what != Command::block) continue;
      first_record_ = script_.records.size;
      first_operand_ = script_.operands.size;
      uses_.push({current_, wanted_.size, 0});
      turns_ = false;
      List<int> outputs;
      for (int at = segments.segments.items[current_].first_member; at >= 0; at = segments.members.items[at].next) {
        const Segments::Member member = segments.members.items[at];
        const bool is_update = member.checked && segments.values.items[member.record].member != at;
        if (member.reg < 0 && !member.checked) continue;
        const int copy = is_update ? copy_record(member.record) : copy_of(member.record);
        if (member.reg >= 0) outputs.push(add_output(turn_if_kept(member.record, copy, 0), member.reg));
      }
      for (int i = 0; current_ == last && i < results.size; ++i) outputs.push(copy_of(results[i]));
      for (int i = 0; current_ == last && i < targets.size; ++i) mention(targets[i]);
      keep(outputs, current_ == last);
    }
    for (const Use& use : uses_) connect(use);
  }

 private:
  struct Copy {
    int instruction, id;
  };
  /// A port, and the record of its block that it feeds; -1 for an output.
  struct Wanted {
    Port port;
    int record;
  };
  struct Use {
    int instruction, first_wanted, wanted_count;
  };

  constexpr int add(RecordKind kind, const StaticType& type, index_t bits, const int* ids = nullptr, int count = 0,
                    const Descriptor* op = nullptr) {
    const int first = script_.operands.size;
    for (int i = 0; i < count; ++i) script_.operands.push(ids[i]);
    return script_.records.push({kind, type, bits, first, count, op, nullptr}) - first_record_;
  }
  constexpr bool folds() const { return binds_ && segments_.segments.items[current_].folds; }
  constexpr int add_input(Port port, index_t sort = 0) {
    port.bound = port.bound && folds();
    const int id = add(port.type.rank < 0 ? RecordKind::size_input : RecordKind::input, port.type,
                       sort | (port.bound ? bound_input : 0));
    wanted_.push({port, id});
    return id;
  }
  constexpr int add_output(int copy, int reg) {
    if (script_.records[first_record_ + copy].type.rank < 0)
      copy = add(RecordKind::number, Shaped<index_t>::static_type, 0, &copy, 1);
    wanted_.push({port_of(reg, script_.records[first_record_ + copy].type), -1});
    return copy;
  }
  /// Between blocks, a value that follows from a convolution lies in memory with its channels last.
  constexpr int turn_if_kept(int id, int copy, index_t back) {
    const Segments::Value& value = segments_.values.items[id];
    if (!value.turned || value.member < 0) return copy;
    turns_ = true;
    return add(RecordKind::turn, unit_.records[id].type, back, &copy, 1);
  }
  constexpr int add_extent(int id, int axis) {
    const StaticType& type = unit_.records[id].type;
    return add_input({type.rank < 0 ? Port::From::value : Port::From::extent,
                      segments_.values[id].bound,
                      segments_.register_of(id),
                      -1,
                      axis,
                      {DType::int64, size_rank, type.dims + axis}});
  }

  /// Gives the block the value of each symbol of `type` that is known before it, unless record `own` is its source.
  constexpr void mention(const StaticType& type, int own = -1) {
    for (int axis = extent_count(type.rank) - 1; axis >= 0; --axis) {
      const Dim& dim = type.dims[axis];
      if (dim.term0 == 0) continue;
      const std::uint64_t names[] = {dim.name0, dim.name1, dim.name2, dim.name3};
      for (const std::uint64_t name : names) {
        const int at = name == 0 ? -1 : segments_.find_symbol(name, current_);
        if (at < 0 || segments_.symbols[at].record == own) continue;
        const Segments::Symbol symbol = segments_.symbols[at];
        while (mentioned_.size <= at) mentioned_.push(-1);
        if (mentioned_[at] == current_) continue;
        mentioned_[at] = current_;
        is_inside(symbol.record) ? copy_of(symbol.record) : add_extent(symbol.record, symbol.axis);
      }
    }
  }

  constexpr bool is_inside(int id) const {
    const Segments::Value& value = segments_.values.items[id];
    return value.light || (value.member >= 0 && value.after >= current_);  // later, if it was light once
  }

  constexpr int copy_of(int id) {
    if (id < 0) return -1;
    if (copies_.items[id].instruction == current_) return copies_.items[id].id;
    const Record& record = unit_.records.items[id];
    int copy = 0;
    if (is_inside(id)) {
      copy = copy_record(id);
    } else {
      copy = add_input(port_of(segments_.register_of(id), record.type, segments_.values.items[id].bound),
                       (segments_.is_strided(id) ? strided_input : 0) |
                           (id < unit_.leaves.size && unit_.leaves[id].looked_up ? looked_up_input : 0));
      // What a block computes agrees with its symbols already.
      if (segments_.values.items[id].member < 0) mention(record.type, id);
      copy = turn_if_kept(id, copy, 1);
    }
    copies_.items[id] = {current_, copy};
    return copy;
  }

  constexpr int copy_record(int id) {
    const Record& record = unit_.records.items[id];
    if (record.kind == RecordKind::table)
      return add_input({Port::From::table, binds_, -1, -1, record.bits, record.type});
    if (record.kind == RecordKind::extent && !is_inside(unit_.operand(id, 0)))
      return add_extent(unit_.operand(id, 0), static_cast<int>(record.bits));
    if (record.kind == RecordKind::dimension || (record.kind == RecordKind::call && record.op->role == Role::cast))
      mention(record.type, id);
    turns_ = turns_ || segments_.values.items[id].turned;
    const int first = pending_.size;
    for (int i = 0; i < record.count; ++i) {
      const int copy = copy_of(unit_.operands.items[record.first_operand + i]);
      pending_.push(copy);
    }
    pending_.size = first;
    const int copy = add(record.kind, record.type, record.bits, pending_.items + first, record.count, record.op);
    if (is_literal(record)) wanted_.push({{Port::From::literal, folds(), -1, -1, record.bits, record.type}, copy});
    return copy;
  }

  static constexpr bool is_literal(const Record& record) {
    return record.kind == RecordKind::literal || record.kind == RecordKind::size_literal;
  }

  constexpr bool alike(const BlockSource& a, const BlockSource& b) const {
    if (a.folds != b.folds || a.record_count != b.record_count || a.result_count != b.result_count || a.last || b.last)
      return false;
    const Record *left = script_.records.items + a.first_record, *right = script_.records.items + b.first_record;
    const int count = b.first_result + b.result_count - right->first_operand;
    for (int i = 0, from = left->first_operand, to = right->first_operand; i < count; ++i) {
      if (from + i >= to || script_.operands.items[from + i] != script_.operands.items[to + i]) return false;
    }
    for (const Record* end = left + a.record_count; left != end; ++left, ++right) {
      if (left->kind != right->kind || left->count != right->count || (left->bits != right->bits && !is_literal(*left)))
        return false;
      if (left->has_op() ? !same_address(left->op, right->op) : !same_type(left->type, right->type)) return false;
    }
    return true;
  }

  constexpr void keep(const List<int>& outputs, bool last) {
    uses_[uses_.size - 1].wanted_count = wanted_.size - uses_[uses_.size - 1].first_wanted;
    const Segments::Segment& segment = segments_.segments.items[current_];
    const BlockSource block{first_record_,
                            script_.records.size - first_record_,
                            script_.operands.size,
                            outputs.size,
                            segment.weight,
                            segment.repeats,
                            segment.folds,
                            turns_,
                            last};
    Instruction& instruction = script_.instructions.items[current_];
    if (block.record_count == 0 && !last) {
      instruction.what = Command::nothing;
      return;
    }
    for (const int output : outputs) script_.operands.push(output);
    while (varies_.size < script_.records.size) varies_.push(false);
    while (instruction.which < script_.blocks.size && !alike(script_.blocks.items[instruction.which], block))
      ++instruction.which;
    if (instruction.which == script_.blocks.size) {
      script_.blocks.push(block);
      return;
    }
    BlockSource& known = script_.blocks.items[instruction.which];
    known.repeats = known.repeats || block.repeats;
    for (int i = 0; i < block.record_count; ++i) {
      if (script_.records.items[known.first_record + i].bits != script_.records.items[first_record_ + i].bits)
        varies_[known.first_record + i] = true;
    }
    script_.records.size = first_record_;
    script_.operands.size = first_operand_;
  }

  constexpr void connect(const Use& use) {
    Instruction& instruction = script_.instructions.items[use.instruction];
    if (instruction.what == Command::nothing) return;
    const int first_record = script_.blocks.items[instruction.which].first_record;
    const Wanted *first = wanted_.items + use.first_wanted, *end = first + use.wanted_count;
    instruction.first_port = script_.ports.size;
    for (const Wanted* at = first; at != end; ++at) {
      if (at->record < 0) continue;
      if (at->port.from == Port::From::literal) {
        if (!varies_[first_record + at->record]) continue;
        Record& record = script_.records[first_record + at->record];
        record.kind = record.type.rank < 0 ? RecordKind::size_input : RecordKind::input;
        record.bits = at->port.bound ? bound_input : 0;
      }
      script_.ports.push(at->port);
    }
    instruction.inputs = script_.ports.size - instruction.first_port;
    for (const Wanted* at = first; at != end; ++at) {
      if (at->record < 0) script_.ports.push(at->port);
    }
    instruction.outputs = script_.ports.size - instruction.first_port - instruction.inputs;
  }

  Segments& segments_;
  Module& unit_;
  Script& script_;
  List<Copy> copies_;    // of each record, in the block that was last to need it
  List<int> mentioned_;  // the same for each symbol
  List<int> pending_;    // the operands of the records that are being copied
  List<bool> varies_;    // for each record of a block
  List<Wanted> wanted_;
  List<Use> uses_;
  int current_ = 0, first_record_ = 0, first_operand_ = 0;
  bool binds_ = false, turns_ = false;
};

}  // namespace weft::detail
