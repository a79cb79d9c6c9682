// Gives each register that is written a slot of memory. A slot is used again once its last reader has run.
#pragma once

#include <weft/procedure/instructions.hpp>

namespace weft::detail {

constexpr void assign_slots(Script& script) {
  struct Life {
    int first, last, slot;
  };
  const int count = script.instructions.size;
  const List<Life> lives(script.owners.size, {-1, -1, -1});
  const auto life_of = [&](const Port& port) -> Life& { return lives.items[script.owners.items[port.reg]]; };

  // A value from before a loop is read again on each turn, so it lives until the outermost such loop ends.
  List<int> loops;
  for (int id = 0; id < count; ++id) {
    const Instruction& instruction = script.instructions.items[id];
    while (loops.size > 0 && script.instructions[loops[loops.size - 1]].end <= id) --loops.size;
    const bool repeats = instruction.what >= Command::loop;
    if (repeats) loops.push(id);
    // A packed call swaps its slots' memory, and what an update replaced is kept until the end.
    const bool lasts = instruction.what == Command::packed || instruction.result >= 0;
    const Port* ports = script.ports.items + instruction.first_port;
    for (int i = 0; i < instruction.inputs + instruction.outputs; ++i) {
      if (ports[i].from != Port::From::value) continue;
      Life& life = life_of(ports[i]);
      const bool written = i >= instruction.inputs;
      if (written && life.first < 0) life.first = id;
      life.last = larger(life.last, written && lasts ? count : repeats ? instruction.end : id);
      for (const int loop : loops) {
        if (life.first < loop) life.last = larger(life.last, script.instructions[loop].end);
      }
    }
  }
  for (const Port& port : script.delivered) {
    if (port.reg >= 0) life_of(port).last = count;
  }

  List<int> busy_until;
  for (int id = 0; id < count; ++id) {
    const Instruction& instruction = script.instructions.items[id];
    Port* outputs = script.ports.items + instruction.first_port + instruction.inputs;
    const int first = instruction.what == Command::scan ? instruction.which : 0;  // items point into their sequences
    const int last = instruction.what == Command::update && instruction.result < 0 ? 1 : instruction.outputs;
    for (int i = first; i < last; ++i) {
      Life& life = life_of(outputs[i]);
      if (life.slot < 0) {
        life.slot = instruction.what == Command::packed ? busy_until.size : 0;
        while (life.slot < busy_until.size && busy_until.items[life.slot] >= id) ++life.slot;
        (life.slot == busy_until.size ? busy_until[busy_until.push(0)] : busy_until.items[life.slot]) = life.last;
      }
      outputs[i].slot = life.slot;
    }
  }
  for (Port& port : script.delivered) port.slot = port.reg < 0 ? -1 : life_of(port).slot;
  script.slot_count = busy_until.size;
}

}  // namespace weft::detail
