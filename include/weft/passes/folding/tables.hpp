// Finds the bound tables that `take` reads. Those must be kept as they are, so a product reads them that way too, as
// when a language model's last layer shares its table of tokens.
#pragma once

#include <string_view>

#include <weft/ir/module.hpp>

namespace weft::detail::folding {

/// A second copy of a smaller table costs little, and is faster in a product.
inline constexpr index_t least_shared_bytes = 4 << 20;

constexpr bool may_be_large(const StaticType& table) {
  const Dim &rows = table.dims[0], &columns = table.dims[1];
  return !rows.is_constant() || !columns.is_constant() ||
         rows.constant * columns.constant * size_of(table.dtype) >= least_shared_bytes;
}

/// Sets `looked_up` in the leaves of a module whose functions are inlined.
constexpr void note_lookups(Module& unit) {
  for (const Record& record : unit.records) {
    if (record.kind != RecordKind::call || record.count != 2) continue;
    const int id = unit.operands.items[record.first_operand];
    if (id < 0 || unit.records.items[id].kind != RecordKind::input) continue;
    const StaticType& type = unit.records.items[id].type;
    if (type.rank != 2 || !may_be_large(type) || std::string_view(record.op->name) != "take") continue;
    for (Leaf& leaf : unit.leaves) leaf.looked_up = leaf.looked_up || (leaf.bound && leaf.record == id);
  }
}

}  // namespace weft::detail::folding
