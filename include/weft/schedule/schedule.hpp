// Runs the scheduler's steps in order.
#pragma once

#include <utility>

#include <weft/schedule/body.hpp>
#include <weft/schedule/finishing.hpp>
#include <weft/schedule/fusion.hpp>
#include <weft/schedule/memory.hpp>
#include <weft/schedule/reach.hpp>
#include <weft/schedule/stages.hpp>

namespace weft::detail {

/// A result, and what is known of the memory that will take it.
struct Request {
  int node;
  bool strided;
  ResultPlan result;  // its extents, and if it is strided its strides
};

class Scheduler {
 public:
  Graph& graph;
  Draft draft;
  List<Request> requests;
  List<int> order;  // of the stages, as they run

  constexpr explicit Scheduler(Graph& source) : graph(source), draft(source) {}

  /// Finds the stages, and the steps of each.
  constexpr void build_stages() {
    List<int> written;
    for (const Request& request : requests) written.push(request.node);
    if (!graph.on_device) Finishing(graph, written);
    written.size = 0;
    for (const Request& request : requests) written.push(written_node(request, written));
    start(written);
    for (int i = 0; i < written.size; ++i) requests[i].result.buffer = draft.homes[written[i]].buffer;
    const StageAssignment assignment(draft);
    for (int stage = 0; stage < draft.stages.size; ++stage) BodyBuilder(draft, stage);
  }

  /// Groups the stages into kernels, and lays each out.
  constexpr void build_kernels() {
    const Fusion fusion(draft);
    // Within a kernel come the hoisted stages, then a product that reads none of the others, then the rest.
    const List<int> first(3 * draft.kernels.size, -1), next(draft.stages.size, -1);
    for (int id = draft.stages.size - 1; id >= 0; --id) {
      const Stage& stage = draft.stages[id];
      const bool leads = !attends(id) && !draft.kernels[draft.members[id].kernel].chained;
      const int turn = stage.hoisted ? 0 : stage.kind == StageKind::contract && leads ? 1 : 2;
      next[id] = std::exchange(first[3 * draft.members[id].kernel + turn], id);
    }
    for (int kernel = draft.kernels.size - 1; kernel >= 0; --kernel) {
      List<int> members;
      for (int turn = 0; turn < 3; ++turn) {
        for (int id = first[3 * kernel + turn]; id >= 0; id = next[id]) members.push(id);
      }
      for (const int id : members) {
        if (attends(id)) Reach(draft, kernel, members);
      }
      Layout(draft, kernel, members);
      draft.kernels[kernel].first_stage = order.size;
      draft.kernels[kernel].stage_count = members.size;
      for (const int id : members) order.push(id);
    }
  }

  /// Finds the start and strides of a result that is a view of an input. Returns false if it has none.
  constexpr bool locate() {
    List<int> root;
    root.push(copy_of(requests[0].node, 0));
    start(root);
    ResultPlan& result = requests[0].result;
    Stage stage{};
    Index index{};
    for (; stage.loops < result.rank; ++stage.loops) index.at[stage.loops] = position_of_loop(stage.loops);
    const int base = Indexer(draft, stage).follow(requests[0].node, index);
    Access access{};
    draft.address(access, index, draft.homes[base].strides, graph.nodes[base].rank, stage.loops);
    result.start = access.start;
    for (int axis = 0; axis < result.rank; ++axis) result.strides[axis] = access.strides[axis];
    return graph.nodes[base].kind == Kind::input;
  }

 private:
  constexpr bool attends(int stage) const { return draft.placement.uses[draft.members[stage].first_root].attends; }

  constexpr int copy_of(int id, int output) {
    graph.current_op = "copy";
    return graph.with_operand(id).add(Kind::map, graph.type_of(id), 1 + output, static_cast<int>(Opcode::cast));
  }

  /// The node that is written to a result's memory. A reshape on top costs nothing, and anything else gets a copy.
  constexpr int written_node(const Request& request, const List<int>& taken) {
    int id = request.node;
    while (!request.strided && graph.nodes[id].kind == Kind::reshape) id = graph.operand(graph.nodes[id], 0);
    bool direct = graph.nodes[id].kind > Kind::table && !request.strided;
    for (const int other : taken) direct = direct && other != id;
    return direct ? id : copy_of(id, taken.size);
  }

  constexpr void start(const List<int>& outputs) {
    for (Node& node : graph.nodes) {
      for (int axis = 0; axis < node.rank; ++axis) node.extents[axis] = graph.sizes.resolve(node.extents[axis]);
    }
    draft.start(outputs);
    assign_buffers(draft, [&](int id, Ref* strides) {
      const Node& node = graph.nodes[id];
      const int output = draft.placement.uses[id].output;
      const bool given = output >= 0 ? requests[output].strided : node.kind == Kind::input && node.parameter_count > 0;
      for (int axis = 0; given && axis < node.rank; ++axis) {
        strides[axis] = output >= 0 ? requests[output].result.strides[axis] : graph.parameter(node, axis);
      }
      return given;
    });
  }
};

}  // namespace weft::detail
