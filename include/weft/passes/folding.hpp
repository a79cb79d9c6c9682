// Splits off what depends only on bound inputs, so that it is computed once.
#pragma once

#include <weft/passes/folding/tables.hpp>
#include <weft/passes/folding/weights.hpp>
#include <weft/passes/lower.hpp>

namespace weft::detail {
namespace folding {

/// Whether to store a constant node for readers that need it to lie at least as well as `needed`.
template <std::same_as<Graph> Primitives>
constexpr bool is_worth_storing(const Primitives& graph, const Node& node, Constancy mark, Lies needed) {
  if (!mark.constant || !mark.compact || mark.table || node.kind < Kind::map || node.kind == Kind::reshape)
    return false;
  // The C++ compiler folds scalars, and a little arithmetic on positions costs less than a load.
  return mark.lies < needed && (mark.reads || (mark.slow && graph.long_axes(node) > 0));
}

/// Lists the constant nodes to store: the last ones on each path to the results that are worth it.
template <std::same_as<Graph> Primitives>
constexpr void choose_stored(Primitives& graph, Constants<Primitives>& constants, const List<TensorType>& results,
                             List<int>& stored) {
  struct Need {
    bool live;
    Lies lies;
  };
  const List<Need> needs(graph.nodes.size, {false, Lies::nowhere});
  const auto need = [&](int id, Lies lies) { needs[id] = {true, larger(needs[id].lies, lies)}; };
  for (const TensorType& result : results) need(result.node, Lies::in_rows);
  for (int id = graph.nodes.size - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (!needs[id].live) continue;
    if (is_worth_storing(graph, node, constants[id], needs[id].lies)) {
      stored.push(id);
      continue;
    }
    const Lies lies = node.kind == Kind::reshape || node.kind == Kind::opaque ? Lies::densely : Lies::in_rows;
    for (int i = 0; i < node.operand_count; ++i) {
      const bool is_packed = node.kind == Kind::contract && node.code == packed_right && i == 1;
      need(graph.operand(node, i), is_packed ? Lies::nowhere : lies);
    }
  }
}

}  // namespace folding

/// Fills `folded` with the nodes to compute ahead, which do not depend on `prepares` or on any destination. If it
/// `prepares` them, the graph's sizes then read only bound facts. If not, the nodes of `results` read them from the
/// input buffers that follow the leaves'.
template <folding::PacksWeights Packing, std::same_as<Lowering> Lowered>
constexpr void fold_bound(Lowered& lowered, List<TensorType>& results, List<int>& folded, bool prepares) {
  auto& graph = lowered.graph;
  folding::note_lookups(lowered.unit);
  folding::Constants constants(graph, lowered.unit.leaves);
  folding::WeightRewrite<Packing, std::remove_reference_t<decltype(graph)>>(graph, constants).run(results);
  folding::choose_stored(graph, constants, results, folded);
  if (prepares) return folding::KnownSizes(graph.sizes, lowered.unit.leaves).isolate();
  for (int i = 0; i < folded.size; ++i) graph.replace_by_input(folded[i], lowered.unit.buffer_count + i);
}

}  // namespace weft::detail
