// The layout pass. A convolution works with its channels last, and for NCHW data is followed by a transposed view.
// That view is moved down past whatever reads it, until it cancels with the next convolution's or reaches a result.
#pragma once

#include <weft/ir/graph.hpp>

namespace weft::detail {

/// The `code` of a view that brings back the channels of a value from an earlier block.
inline constexpr int from_channels_last = 1;

/// Where axis `at` of `rank` is, once axis `channel` has moved to the end.
constexpr int after_turning(int at, int channel, int rank) {
  return at == channel ? rank - 1 : at - (at > channel ? 1 : 0);
}

constexpr TensorType turned_type(const TensorType& type, int channel) {
  TensorType result = type;
  for (int at = 0; at < type.rank; ++at) result.extents[after_turning(at, channel, type.rank)] = type.extents[at];
  return result;
}

/// Whether moving an axis to the end leaves the elements in their order.
constexpr bool keeps_order(const TensorType& type, int channel) {
  bool trailing_ones = true;
  for (int at = channel + 1; at < type.rank; ++at) trailing_ones = trailing_ones && type.extents[at] == 1;
  return trailing_ones || type.extents[channel] == 1;
}

/// Node `id` with axis `channel` last.
constexpr int turn(Graph& graph, int id, int channel) {
  const TensorType type = graph.type_of(id);
  if (keeps_order(type, channel)) return graph.reshape(id, turned_type(type, channel));
  for (int at = 0; at < type.rank; ++at)
    graph.with_parameter(after_turning(at, channel, type.rank)).with_parameter(0).with_parameter(1);
  return graph.with_operand(id).add(Kind::view, turned_type(type, channel));
}

/// The reverse: a node of this type, given the one that has its axis `channel` last.
constexpr int turn_back(Graph& graph, int id, const TensorType& type, int channel, int code = 0) {
  if (keeps_order(type, channel) && code == 0) return graph.reshape(id, type);
  for (int at = 0; at < type.rank; ++at)
    graph.with_parameter(at == type.rank - 1 ? channel : at + (at >= channel ? 1 : 0))
        .with_parameter(0)
        .with_parameter(1);
  return graph.with_operand(id).add(Kind::view, type, 0, code);
}

/// Adds the rewritten nodes to the graph; those that they replace are left without users.
template <std::same_as<Graph> Primitives>
class LayoutRewrite {
 public:
  constexpr explicit LayoutRewrite(Primitives& graph) : graph_(graph), marks_(graph.nodes.size, {-1, -1, -1, false}) {}

  constexpr void run(List<TensorType>& results) {
    for (int id = 0; id < marks_.size; ++id) {
      const Node node = graph_.nodes[id];
      bool changed = false;
      marks_[id].convolved = is_convolution(node);
      for (int i = 0; i < node.operand_count; ++i) {
        const Mark& part = marks_[graph_.operand(node, i)];
        changed = changed || part.plain != graph_.operand(node, i);
        marks_[id].convolved = marks_[id].convolved || (part.convolved && node.kind == Kind::map);
      }
      graph_.current_op = node.op;
      if ((changed && follow(id, node)) || start(id, node)) continue;
      const List<int> operands(node.operand_count, -1);
      for (int i = 0; changed && i < node.operand_count; ++i) operands[i] = plain(graph_.operand(node, i));
      for (int i = 0; changed && i < node.operand_count; ++i) graph_.with_operand(operands[i]);
      marks_[id].plain = changed ? graph_.add_like(id) : id;
    }
    for (TensorType& result : results) result.node = plain(result.node);
  }

 private:
  struct Mark {
    int plain;       // the new node with its value, once there is one
    int turned;      // the new node that has its axis `channel` last
    int channel;     // or -1
    bool convolved;  // it is a convolution, or pointwise on one
  };

  constexpr int plain(int id) {
    if (marks_[id].plain < 0)
      marks_[id].plain = turn_back(graph_, marks_[id].turned, graph_.type_of(id), marks_[id].channel);
    return marks_[id].plain;
  }

  /// Node `id` as an operand that is broadcast to `rank` axes, with axis `channel` of those last.
  constexpr int turned(int id, int channel, int rank) {
    const Node node = graph_.nodes[id];
    const int own = channel - (rank - node.rank);
    if (own >= 0 && own == marks_[id].channel) return marks_[id].turned;
    if (own >= 0) return turn(graph_, plain(id), own);
    return node.rank == 0 ? plain(id) : graph_.reshape(plain(id), graph_.type_of(id).append(1));
  }

  /// Records that node `made` is node `id` with axis `channel` last; -1 if no axis has moved.
  constexpr bool give(int id, int made, int channel) {
    const bool moved = channel >= 0 && channel < graph_.nodes[id].rank - 1;
    marks_[id] = {moved ? -1 : made, made, moved ? channel : -1, marks_[id].convolved};
    return true;
  }

  constexpr bool start(int id, const Node& node) {
    if (node.kind != Kind::view || node.parameter_count != 3 * node.rank || node.rank < 2) return false;
    const int source = graph_.operand(node, 0);
    const auto channel = static_cast<int>(graph_.parameter(node, 3 * node.rank - 3));
    bool fits = (marks_[source].convolved || node.code == from_channels_last) && channel >= 0 &&
                graph_.has_shape(source, turned_type(graph_.type_of(id), channel));
    for (int at = 0; fits && at < node.rank; ++at) fits = walks(node, after_turning(at, channel, node.rank), at);
    return fits && give(id, plain(source), channel);
  }
  constexpr bool walks(const Node& view, int axis, int along) const {
    return graph_.parameter(view, 3 * axis) == along && graph_.parameter(view, 3 * axis + 1) == 0 &&
           graph_.parameter(view, 3 * axis + 2) == 1;
  }

  /// Does a node's work on the turned form of its operands, if it can.
  constexpr bool follow(int id, const Node& node) {
    if (node.kind == Kind::map || node.kind == Kind::join) return follow_all(id, node);
    const int source = graph_.operand(node, 0), channel = marks_[source].channel;
    if (channel < 0) return false;
    if (node.kind == Kind::view) return follow_view(id, node, source, channel);
    if (node.kind == Kind::reshape) return follow_reshape(id, node, source, channel);
    const int rank = graph_.nodes[source].rank;
    if (node.kind == Kind::gather && channel < node.bits) {
      const int positions = turned(graph_.operand(node, 1), channel, node.rank);
      graph_.with_operand(marks_[source].turned).with_operand(positions);
      return give(id, graph_.add(Kind::gather, turned_type(graph_.type_of(id), channel), node.bits - 1), channel);
    }
    // The order of several axes decides which position is the first.
    if (node.kind != Kind::reduce ||
        (static_cast<Reducer>(node.code) >= Reducer::arg_max && (node.bits & (node.bits - 1)) != 0))
      return false;
    index_t axes = 0;
    int kept = (node.bits >> channel & 1) != 0 ? -1 : channel;
    for (int at = 0; at < rank; ++at) {
      axes |= (node.bits >> at & 1) << after_turning(at, channel, rank);
      if (at < channel && kept >= 0) kept -= static_cast<int>(node.bits >> at & 1);
    }
    const TensorType type = kept < 0 ? graph_.type_of(id) : turned_type(graph_.type_of(id), kept);
    return give(id, graph_.with_operand(marks_[source].turned).add(Kind::reduce, type, axes, node.code), kept);
  }

  constexpr bool follow_all(int id, const Node& node) {
    int channel = -1;
    for (int i = 0; i < node.operand_count && channel < 0; ++i) {
      const int source = graph_.operand(node, i);
      if (node.kind == Kind::join || graph_.has_shape(source, graph_.type_of(id))) channel = marks_[source].channel;
    }
    if (channel < 0) return false;
    const List<int> operands(node.operand_count, -1);
    for (int i = 0; i < node.operand_count; ++i) operands[i] = turned(graph_.operand(node, i), channel, node.rank);
    for (const int operand : operands) graph_.with_operand(operand);
    const index_t bits =
        node.kind == Kind::join ? after_turning(static_cast<int>(node.bits), channel, node.rank) : node.bits;
    return give(id, graph_.add(node.kind, turned_type(graph_.type_of(id), channel), bits, node.code), channel);
  }

  constexpr bool follow_view(int id, const Node& node, int source, int channel) {
    const int rank = graph_.nodes[source].rank, from = marks_[source].turned;
    const auto along = static_cast<int>(graph_.parameter(node, 3 * channel));
    const TensorType type = along < 0 ? graph_.type_of(id) : turned_type(graph_.type_of(id), along);
    Ref parameters[3 * max_rank] = {};
    bool moves = !graph_.has_shape(from, type);
    for (int at = 0; at < rank; ++at) {
      const int axis = after_turning(at, channel, rank);
      Ref* own = parameters + 3 * axis;
      for (int part = 0; part < 3; ++part) own[part] = graph_.parameter(node, 3 * at + part);
      if (own[0] >= 0 && along >= 0) own[0] = after_turning(static_cast<int>(own[0]), along, node.rank);
      moves = moves || own[0] != axis || own[1] != 0 || own[2] != 1;
    }
    for (int i = 0; moves && i < 3 * rank; ++i) graph_.with_parameter(parameters[i]);
    return give(id, moves ? graph_.with_operand(from).add(Kind::view, type) : from, along);
  }

  /// For a reshape that leaves the channels whole.
  constexpr bool follow_reshape(int id, const Node& node, int source, int channel) {
    const TensorType from = graph_.type_of(source), to = graph_.type_of(id);
    const auto same = [&](Size a, Size b) { return graph_.sizes.resolve(a.ref) == graph_.sizes.resolve(b.ref); };
    for (int at = 0; at < node.rank; ++at) {
      // Where an extent is 0, there is nothing to put in the wrong place.
      if (same(to.dim(at), from.dim(channel)) && same(to.size(0, at), from.size(0, channel)))
        return give(id, graph_.reshape(marks_[source].turned, turned_type(to, at)), at);
    }
    return false;
  }

  Primitives& graph_;
  List<Mark> marks_;
};

template <std::same_as<Graph> Primitives>
constexpr void keep_channels_last(Primitives& graph, List<TensorType>& results) {
  LayoutRewrite<Primitives>(graph).run(results);
}

}  // namespace weft::detail
