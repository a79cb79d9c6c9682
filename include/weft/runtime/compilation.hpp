// Takes an expression and its destinations through the pipeline, to one Plan.
#pragma once

#include <weft/ir/fn.hpp>
#include <weft/passes/folding.hpp>
#include <weft/passes/sharing.hpp>
#include <weft/runtime/outline.hpp>
#include <weft/schedule/schedule.hpp>

namespace weft::detail {

enum class Goal : std::uint8_t {
  evaluate,
  prepare,  // computes what depends only on bound inputs
  locate,   // finds the start and strides of a view in its tensor
  measure,  // finds only the extents
};

enum class Receives : std::uint8_t {
  resizing,  // a Tensor
  dense,     // a View: its extents are facts, after those of the inputs
  strided,   // a StridedView: so are its strides
};

struct TargetType {
  StaticType type;
  Receives how;
  bool checked_only;  // the result is fitted to it, but not computed
};

template <class Type, Receives How>
struct Target {
  static constexpr TargetType value{Type::static_type, How, false};
};
/// A Tensor of the result's own type.
struct OwnTarget {
  static constexpr TargetType value{{DType::boolean, -1, nullptr}, Receives::resizing, false};
};

/// What to compile. With `Goal::evaluate` there is a target for each result.
template <Goal Aim, class Source, class... Targets>
struct Job {
  static constexpr Goal goal = Aim;
  static constexpr TargetType targets[] = {Targets::value..., OwnTarget::value};
  static constexpr int target_count = sizeof...(Targets);

  static constexpr auto trace_into = trace_source<Source>;
  static constexpr Outline outline = outline_of<Source>;
};

/// Fits a result to its destination, whose facts start at `fact`.
constexpr Request request_for(Lowering& lowering, TensorType value, const TargetType& target, int& fact) {
  Graph& graph = lowering.graph;
  Sizes& sizes = graph.sizes;
  Request request{value.node, target.how == Receives::strided, {value.rank, -1, {}, 0, {}}};
  for (int axis = 0; axis < value.rank; ++axis) request.result.extents[axis] = value.extents[axis];
  if (target.type.rank < 0) return request;
  const int first_check = sizes.checks.size;
  TensorType given{value.dtype, target.type.rank, {}, &sizes, -1};
  for (int axis = 0; axis < given.rank; ++axis) {
    const Dim& dim = target.type.dims[axis];
    Ref extent = dim.is_constant()                  ? dim.constant
                 : target.how == Receives::resizing ? value.extents[axis]
                                                    : sizes.fact(fact++, true, Sizes::typical_extent);
    const Ref named =
        sizes.bind(dim, dim.is_constant() ? extent : sizes.forget(extent), "destination and value differ in shape");
    given.extents[axis] = target.how == Receives::resizing && !dim.is_dyn() ? named : extent;
    if (value.rank > 0)
      require<"destination and value differ in shape">(given.dim(axis) ==
                                                       Size(&sizes, sizes.forget(value.extents[axis])));
  }
  lowering.label(first_check, "assign", given, value);
  for (int axis = 0; request.strided && axis < given.rank; ++axis)
    request.result.strides[axis] = sizes.fact(fact++, false, sizes.guess(given.size(axis + 1).ref));
  if (value.rank == given.rank) return request;
  request.node = graph.broadcast(value.node, given);
  for (; request.result.rank < given.rank; ++request.result.rank)
    request.result.extents[request.result.rank] = given.extents[request.result.rank];
  return request;
}

/// A Job as a value.
struct Task {
  void (*trace_into)(Module&, List<int>&);
  Goal goal;
  const TargetType* targets;
  int target_count;
  bool merges;       // whether some leaves are known to be equal; if not, that is guessed for another compilation
  const int* known;  // and then which
  bool folds;        // whether it has bound leaves and computes something; then this is `fold_bound`
  void (*fold)(Lowering&, List<TensorType>&, List<int>&, bool);
  bool turns;  // whether it convolves; then this is `keep_channels_last`
  void (*turn)(Graph&, List<TensorType>&);
};

struct Compilation {
  Graph graph;
  Scheduler scheduler{graph};
  List<Leaf> leaves;
  List<int> stands_for;
  List<unsigned char> table;
  int input_count = 0, fact_count = 0, folded_count = 0;
  bool may_share = false, located = false;
  const void* repeated = nullptr;

  constexpr explicit Compilation(const Task& task) {
    lower(task);
    if (task.goal == Goal::locate) located = scheduler.locate();
    if (task.goal > Goal::prepare) return;
    scheduler.build_stages();
    scheduler.build_kernels();
  }

 private:
  constexpr void lower(const Task& task) {
    Module unit;
    unit.inlines = true;
    List<int> results;
    task.trace_into(unit, results);
    graph.on_device = unit.on_device;
    for (int i = 0; i < unit.leaves.size; ++i) stands_for.push(task.merges ? task.known[i] : i);
    Lowering lowering(unit, graph);
    lowering.run(stands_for.items);
    // Merging leaves would change what is folded.
    if (!task.merges && task.goal == Goal::evaluate && !task.folds) {
      const List<bool> costly(unit.records.size, false);
      for (const Occurrence& tree : unit.occurrences) {
        if (tree.record >= 0) costly[tree.record] = graph.nodes[lowering.values[tree.record].node].costly;
      }
      may_share = guess_sharing(unit, costly, lowering.reduces, stands_for.items);
      if (may_share) repeated = find_repeated(unit, stands_for.items);
    }
    fact_count = unit.fact_count;
    List<TensorType> values;
    for (const int id : results) values.push(lowering.values[id]);
    if (task.turns) task.turn(graph, values);
    List<int> folded;
    const bool prepares = task.goal == Goal::prepare;
    if (task.folds) task.fold(lowering, values, folded, prepares);
    if (prepares) values.size = 0;
    for (int i = 0; prepares && i < folded.size; ++i) values.push(graph.type_of(folded[i]));
    for (int i = 0; i < values.size; ++i) {
      const TargetType& target = prepares ? OwnTarget::value : task.targets[smaller(i, task.target_count)];
      const Request request = request_for(lowering, values[i], target, fact_count);
      if (!target.checked_only) scheduler.requests.push(request);
    }
    folded_count = folded.size;
    input_count = unit.buffer_count + (prepares ? 0 : folded.size);
    for (const Leaf& leaf : unit.leaves) leaves.push(leaf);
    for (const unsigned char byte : unit.table) table.push(byte);
  }
};

}  // namespace weft::detail
