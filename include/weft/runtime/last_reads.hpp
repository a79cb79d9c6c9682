// How long a program needs each of its leaves, so that a session can free those that it has only in packed form.
#pragma once

#include <climits>
#include <vector>

#include <weft/runtime/frame.hpp>

namespace weft::detail::inline WEFT_ISA {

inline constexpr int read_by_calls = INT_MAX;

constexpr bool reads_input(const Plan& plan, int input) {
  bool reads = false;
  for (int i = 0; i < plan.buffer_count; ++i)
    reads = reads || (plan.buffers[i].place == Place::input && plan.buffers[i].where == input);
  return reads;
}

/// For each input buffer: `read_by_calls`, or else the last instruction whose folding may read it.
template <std::same_as<Plan> Code>
std::vector<int> last_reads(const Code& plan, int input_count) {
  std::vector<int> last(static_cast<std::size_t>(input_count));
  for (int input = 0; input < input_count; ++input) last.data()[input] = reads_input(plan, input) ? read_by_calls : 0;
  return last;
}

template <std::same_as<Procedure> Code>
std::vector<int> last_reads(const Code& procedure, int input_count) {
  std::vector<int> last(static_cast<std::size_t>(input_count));
  const auto note = [&](const Port& port, int when) {
    if (port.from != Port::From::value || port.reg < 0 || port.reg >= procedure.leaf_count) return;
    if (const int buffer = procedure.leaves[port.reg].buffer; buffer >= 0)
      last.data()[buffer] = larger(last.data()[buffer], when);
  };
  for (int id = 0; id < procedure.instruction_count; ++id) {
    const Instruction& instruction = procedure.instructions[id];
    for (int i = 0, input = 0; i < instruction.inputs; ++i) {
      const Port& port = procedure.inputs(instruction)[i];
      const bool is_input = instruction.what == Command::block && port.type.rank >= 0;
      note(port,
           is_input && !reads_input(procedure.blocks[instruction.which].code->plan, input++) ? id : read_by_calls);
    }
  }
  for (int i = 0; i < procedure.result_count; ++i) note(procedure.delivered[i], read_by_calls);
  return last;
}

}  // namespace weft::detail::inline WEFT_ISA
