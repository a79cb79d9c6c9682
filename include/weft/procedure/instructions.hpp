// A program that is too long for one Plan, or whose course depends on data, is a procedure: blocks that are each
// compiled to a Plan, and instructions that run them. Values pass between instructions in registers.
#pragma once

#include <cstdint>

#include <weft/ir/module.hpp>

namespace weft::detail {

/// The most lowered records in one Plan. Compilers limit the steps of each constant evaluation.
inline constexpr int heaviest_block = 240;

/// A value that an instruction reads or writes.
struct Port {
  enum class From : std::uint8_t {
    value,    // register `reg`; a size is held as an int64 scalar
    extent,   // axis `bits` of register `reg`
    literal,  // a scalar or a size with these `bits`
    table,    // a tensor at byte `bits` of the table
  };
  From from;
  bool bound;
  int reg;
  int slot;  // the memory of a register that is written, or -1
  index_t bits;
  StaticType type;
};

enum class Command : std::uint8_t {
  nothing,
  block,   // runs block `which`
  move,    // copies its input, unless that already is the destination of `result`
  update,  // reads a tensor, a value and a start along axis `which`; writes the tensor, and what the value replaced
  packed,
  branch,  // reads a condition; the arms end at `middle` and `end`
  loop,    // the test ends at `middle`, where it reads the condition, and the step at `end`
  scan,    // reads `which` sequences, each step's outputs at `middle`, and their extents if there is no step; writes an
           // item of each, and the stacks
};

struct Instruction {
  Command what;
  bool in_place;  // an update may write over its first input
  int which;
  int first_port, inputs, outputs;
  int middle, end;
  int result;  // the result of the procedure that it writes, if it may be made in that destination; else -1
  void (*packed)(const PackedCall&);
  void (*origin)(Module&);
};

/// A block's records, and after their operands its results.
struct BlockSource {
  int first_record, record_count, first_result, result_count;
  int weight;
  bool repeats;  // it runs in a loop
  bool folds;    // what depends only on its bound inputs is computed ahead
  bool turns;    // it has values that are best kept with their channels last
  bool last;     // it fits the procedure's results to their destinations
};

/// In a block, the `bits` of an input say what it is.
inline constexpr index_t strided_input = 1, bound_input = 2, looked_up_input = 4;

/// A procedure while it is being written. Register i is leaf i.
struct Script {
  List<Instruction> instructions;
  List<Port> ports;
  List<int> owners;  // for each register, the one whose memory it takes over, or itself
  List<Port>
      delivered;  // for each result, the register that is copied to its destination; -1 if the last block writes it
  List<BlockSource> blocks;
  List<Record> records;
  List<int> operands;
  int slot_count = 0;

  constexpr int add_register() { return owners.push(owners.size); }
  constexpr int add(Command what, int which = 0) {
    return instructions.push({what, false, which, 0, 0, 0, 0, 0, -1, nullptr, nullptr});
  }
  /// Gives an instruction its ports, of which the first `inputs` are read.
  constexpr void connect(int id, const Port* given, int count, int inputs) {
    Instruction& instruction = instructions.items[id];
    instruction.first_port = ports.size;
    instruction.inputs = inputs;
    instruction.outputs = count - inputs;
    for (int i = 0; i < count; ++i) ports.push(given[i]);
  }
};

constexpr Port port_of(int reg, const StaticType& type, bool bound = false) {
  return {Port::From::value, bound, reg, -1, 0, type};
}

}  // namespace weft::detail
