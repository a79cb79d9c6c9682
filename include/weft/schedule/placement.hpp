// Decides which nodes are written to memory. Every other node is computed inside the stages that use it.
#pragma once

#include <weft/schedule/plan.hpp>

namespace weft::detail {

constexpr int work_of(const Node& node) {
  return node.kind == Kind::map      ? work_of(static_cast<Opcode>(node.code), node.dtype)
         : node.kind == Kind::gather ? 4
                                     : 0;
}

/// If a reshape only splits axes, or adds or drops axes of extent 1, sets `source[axis]` to the operand's axis that
/// each of its axes is part of, or -1.
constexpr bool splits_axes(Graph& graph, const Node& from, const Node& to, int* source) {
  int first = 0;
  while (first < from.rank && from.extents[first] == 1) ++first;
  int part = to.rank - 1;
  for (int axis = from.rank - 1; axis >= first; --axis) {
    for (Ref product = 1; axis == first ? part >= 0 : product != from.extents[axis]; --part) {
      if (part < 0) return false;
      source[part] = axis;
      if (axis != first) product = graph.sizes.resolve(graph.sizes.make(SizeOp::multiply, product, to.extents[part]));
    }
  }
  for (; part >= 0; --part) source[part] = -1;
  return true;
}

inline constexpr const char *read_by_product = "a matrix product reads it from memory",
                            *read_by_convolution = "a convolution reads it from memory";

class Placement {
 public:
  struct Use {
    int users;
    bool stored;
    bool spread;              // every user broadcasts it
    bool shared;              // it is needed by several stages, or at several positions
    bool via_views;           // and one of those is through a view
    bool dense;               // it can be read at a row-major position, whatever shape that position was counted in
    bool ahead;               // it is stored so that a broadcast does not compute it over and over
    int context;              // the stored node or view on whose behalf it is computed
    int work, reads, depth;   // of computing it in place
    int output;               // which result it is, or -1
    const char* why;          // it is stored
    int scores = -1;          // the product of which it is an elementwise function, if a second product may follow that
    bool normalised = false;  // and a reduction has a part in that function
    bool attends = false;     // it is such a second product, and computes its left operand in its own kernel
  };

  // A stage much deeper than this is slow to compile, and spills registers anyway.
  static constexpr int deepest = 48;
  static constexpr index_t longest_head = 256;

  Graph& graph;
  List<Use> uses;

  constexpr explicit Placement(Graph& source) : graph(source) {}

  constexpr void decide(const List<int>& outputs) {
    while (uses.size < graph.nodes.size) uses.push({0, false, true, false, false, false, false, -1, 0, 0, 0, -1, ""});
    for (int i = 0; i < outputs.size; ++i) {
      uses[outputs[i]].output = i;
      store(outputs[i], "it is a result");
    }
    for (int id = graph.nodes.size - 1; id >= 0; --id) {
      if (is_live(id)) note_users(id);
    }
    for (int id = 0; id < graph.nodes.size; ++id) {
      if (!is_live(id)) continue;
      place(id);
      if (!graph.on_device) follow_scores(id);
    }
  }

  constexpr bool is_live(int id) const { return uses[id].users > 0 || uses[id].stored; }
  constexpr bool in_memory(int id) const { return uses[id].stored || graph.nodes[id].kind <= Kind::table; }

  constexpr bool same_shape(const Node& a, const Node& b) const {
    if (a.rank != b.rank) return false;
    for (int axis = 0; axis < a.rank; ++axis) {
      if (a.extents[axis] != b.extents[axis]) return false;
    }
    return true;
  }

 private:
  constexpr void store(int id, const char* why) {
    if (!uses[id].stored) uses[id].why = why;
    uses[id].stored = uses[id].dense = true;
  }
  constexpr double guess_size(const Node& node) const {
    double size = 1;
    for (int axis = 0; axis < node.rank; ++axis) size *= static_cast<double>(graph.sizes.guess(node.extents[axis]));
    return size;
  }
  constexpr bool is_single(const Node& node) const { return graph.long_axes(node) == 0; }

  constexpr void note_users(int id) {
    const Node& node = graph.nodes[id];
    if (node.kind >= Kind::reduce) store(id, node.kind == Kind::reduce ? "its readers do not share its rows" : "");
    const bool moves = node.kind >= Kind::view && node.kind <= Kind::gather;
    const bool own_context = moves || uses[id].stored || uses[id].shared;
    const double size = node.operand_count > 0 ? guess_size(node) : 0;
    for (int i = 0; i < node.operand_count; ++i) {
      const int source = graph.operand(node, i);
      Use& use = uses[source];
      const int context = own_context ? id : uses[id].context;
      use.shared = use.shared || (use.users > 0 && use.context != context);
      use.via_views =
          use.via_views || (graph.nodes[context].kind >= Kind::view && graph.nodes[context].kind <= Kind::gather);
      use.spread = use.spread && node.kind < Kind::reduce && guess_size(graph.nodes[source]) < size;
      use.context = context;
      ++use.users;
    }
  }

  constexpr bool is_dense(const Node& node) const {
    if (node.kind < Kind::map) return node.kind != Kind::input || node.parameter_count == 0;
    if (node.kind == Kind::gather) return false;
    bool dense = true;
    for (int i = 0; i < node.operand_count; ++i) {
      const Node& source = graph.nodes[graph.operand(node, i)];
      const bool aligned = node.kind != Kind::map || same_shape(source, node);
      dense = dense && (is_single(source) || (aligned && uses[graph.operand(node, i)].dense));
    }
    return dense && (node.kind != Kind::view || graph.takes_whole_rows(node));
  }

  /// Makes sure that an operand can be reached with strides, or with `contiguous` as one row-major block.
  constexpr void require_memory(int id, bool contiguous, const char* why) {
    int base = id;
    while (!in_memory(base) &&
           (graph.nodes[base].kind == Kind::reshape || (!contiguous && graph.nodes[base].kind == Kind::view))) {
      base = graph.operand(graph.nodes[base], 0);
    }
    if (in_memory(base) && (!contiguous || uses[base].dense)) return;
    store(in_memory(base) || guess_size(graph.nodes[id]) < guess_size(graph.nodes[base]) ? id : base, why);
  }

  constexpr void place(int id) {
    const Node& node = graph.nodes[id];
    Use& use = uses[id];
    use.work = work_of(node);
    for (int i = 0; i < node.operand_count; ++i) {
      const int source = graph.operand(node, i);
      if (node.kind == Kind::contract)
        require_memory(source, i == 3, is_convolution(node) ? read_by_convolution : read_by_product);
      if (node.kind == Kind::opaque) require_memory(source, true, "a hand-written kernel reads it from memory");
      if (int parts[max_rank] = {};
          node.kind == Kind::reshape && !uses[source].dense && !splits_axes(graph, graph.nodes[source], node, parts)) {
        store(source, "a reshape merges axes that are not contiguous");
      }
      if (node.kind >= Kind::reduce || (i > 0 && source == graph.operand(node, 0))) continue;
      const bool broadcast = node.kind != Kind::reshape && guess_size(graph.nodes[source]) < guess_size(node);
      if (broadcast && !in_memory(source)) consider_ahead(source);
      if (!broadcast) use.reads = smaller(use.reads + (in_memory(source) ? 1 : uses[source].reads), 1000);
      if (in_memory(source)) continue;
      if (!broadcast) use.work = smaller(use.work + uses[source].work, 1000);
      use.depth = larger(use.depth, uses[source].depth + 1);
    }
    if (in_memory(id) && node.kind != Kind::input) use.dense = true;
    if (!use.stored) use.dense = is_dense(node);
    if (in_memory(id)) return;
    // Between stages of one kernel a stored value stays in cache; read through views it goes to memory.
    const bool worth_keeping = use.work + 2 * use.reads >= (use.via_views ? 14 : 5);
    if (use.shared && !use.spread && worth_keeping && !is_single(node)) store(id, "it is used several times");
    if (use.depth >= deepest) store(id, "the chain of operations is long");
  }

  /// Two products share a kernel if their right operands are taken to be as small as a head of keys and of values.
  constexpr void follow_scores(int id) {
    const Node& node = graph.nodes[id];
    Use& use = uses[id];
    if (node.kind == Kind::contract && node.code == 0 && is_floating(node.dtype)) {
      const Use& left = uses[graph.operand(node, 0)];
      const auto is_head = [&](const Node& product, int back) {
        const Node& right = graph.nodes[graph.operand(product, 1)];
        return right.rank > 2 || (left.normalised && graph.sizes.guess(right.extents[2 - back]) <= longest_head);
      };
      use.attends = left.scores >= 0 && is_head(graph.nodes[left.scores], 2) && is_head(node, 1);
      if (!use.attends) use.scores = id;
    }
    for (int i = 0; node.kind >= Kind::map && node.kind <= Kind::reshape && i < node.operand_count; ++i) {
      const int source = graph.operand(node, i);
      const Use& part = uses[source];
      if (part.scores >= 0 && (node.kind != Kind::map || same_shape(graph.nodes[source], node)))
        use.scores = part.scores;
      use.normalised = use.normalised || part.normalised || graph.nodes[source].kind == Kind::reduce;
    }
  }

  /// A value that is constant along the last axis is computed once a row anyway, so it needs more to be worth a stage.
  constexpr void consider_ahead(int id) {
    const Node& node = graph.nodes[id];
    if (is_single(node) || uses[id].work < (node.extents[node.rank - 1] == 1 ? 8 : 4)) return;
    store(id, "a broadcast would compute it many times");
    uses[id].ahead = true;
  }
};

}  // namespace weft::detail
