// Finds what a call will turn into, without keeping its Lower.
#pragma once

#include <weft/ir/typing.hpp>

namespace weft::detail {

/// What a call turns into when it is lowered.
struct Expansion {
  const Descriptor* op = nullptr;
  int weight = 1;          // how many records
  bool heavy = false;      // one is a contraction or a Kernel
  bool kernel = false;     // one is a Kernel
  bool throws = false;     // one is a Kernel, or one that only validates
  bool dynamic = false;    // one is a branch, a loop, a packed call or a size that depends on data
  bool convolves = false;  // one is a convolution
};

/// Finds out by lowering one call of each signature, and taking the records back.
class Expansions {
 public:
  constexpr explicit Expansions(Module& unit) : unit_(unit) {}

  constexpr Expansion of(int id) {
    const Record record = unit_.records[id];
    if (record.kind != RecordKind::call) return {.dynamic = record.kind >= RecordKind::as_size};
    if (const Role role = record.op->role; !record.op->expands) {
      return {.op = record.op,
              .heavy = role >= Role::product,
              .kernel = role == Role::kernel,
              .throws = role == Role::kernel || role == Role::check,
              .convolves = role == Role::convolution};
    }
    for (int i = known_.size - 1; i >= 0; --i) {
      if (same_address(known_.items[i].op, record.op)) return known_.items[i];
    }
    const int first = unit_.records.size, operands = unit_.operands.size, table = unit_.table.size;
    unit_.expand(id);
    Expansion all{.op = record.op};
    for (int part = first, last = unit_.records.size; part < last; ++part) {
      const Expansion one = of(part);
      all.weight += one.weight;
      all.heavy |= one.heavy;
      all.kernel |= one.kernel;
      all.throws |= one.throws;
      all.dynamic |= one.dynamic;
      all.convolves |= one.convolves;
    }
    unit_.records.size = first;
    unit_.operands.size = operands;
    unit_.table.size = table;
    return known_[known_.push(all)];
  }

 private:
  Module& unit_;
  List<Expansion> known_;
};

}  // namespace weft::detail
