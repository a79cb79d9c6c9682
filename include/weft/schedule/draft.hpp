// The scheduler's working records, which its steps fill in one after another.
#pragma once

#include <weft/schedule/placement.hpp>
#include <weft/schedule/plan.hpp>

namespace weft::detail {

/// A position along one axis: `offset + sum of factor * loop position`, plus the value of step `looked_up` if any.
struct Position {
  Ref offset;
  Ref factors[max_loops];
  int looked_up;
  Ref guard;  // 0 if the lookup was into an empty axis, and there is nothing to read
};

/// A position for each axis of a node, by number: 0 is the first element, and 1 + v is loop v.
struct Index {
  int at[max_rank];
};
constexpr int position_of_loop(int loop) { return 1 + loop; }

struct Draft {
  /// What an Access touches, before layouts are known.
  struct Touch {
    int node;  // -1 for `index`
    Index index;
  };
  struct Member {
    int domain;                 // the node whose axes the loops run over
    unsigned reduced;           // those of them that are reduced
    std::uint64_t sources;      // a hash set of the nodes that it reads
    int piece;                  // which operand of a join it copies, or -1
    int first_root, last_root;  // the stored nodes that it computes, chained by `Home::next_root`
    int kernel;                 // counted from the last
  };
  struct Home {
    int stage, next_root;
    int first_reader, last_reader;  // kernels, counted from the last
    int buffer;
    bool in_tile;
    int innermost;  // the axis that form 0 wants innermost in a tile buffer, or -1 for row-major
    Ref strides[max_rank];
    bool merged = false;  // a product reads some of its axes as one, so even in a tile it must be row-major
  };

  Graph& graph;
  Sizes& sizes;
  Placement placement;
  List<Home> homes;  // for each node
  List<Stage> stages;
  List<Member> members;  // for each stage
  List<Step> steps;
  List<Access> accesses;
  List<Touch> touches;  // for each access
  List<Position> positions;
  List<KernelPlan> kernels;  // the last to run comes first
  List<Buffer> buffers;
  Ref workspace_bytes = 0;

  constexpr explicit Draft(Graph& source) : graph(source), sizes(source.sizes), placement(source) {}

  /// Decides what is stored, given the nodes that are results.
  constexpr void start(const List<int>& outputs) {
    placement.decide(outputs);
    while (homes.size < graph.nodes.size) homes.push({-1, -1, -1, -1, -1, false, -1, {}});
    for (int loop = -1; loop < max_loops; ++loop) {
      Position position{0, {}, -1, 1};
      if (loop >= 0) position.factors[loop] = 1;
      positions.push(position);
    }
  }

  constexpr Ref make(SizeOp op, Ref a, Ref b) const { return sizes.resolve(sizes.make(op, a, b)); }
  constexpr Ref add(Ref a, Ref b) const { return a == 0 ? b : b == 0 ? a : make(SizeOp::add, a, b); }
  constexpr Ref multiply(Ref a, Ref b) const {
    return a == 1 ? b : b == 1 ? a : a == 0 || b == 0 ? 0 : make(SizeOp::multiply, a, b);
  }
  /// `then` if `flag` is 1, and `otherwise` if it is 0.
  constexpr Ref choose(Ref flag, Ref then, Ref otherwise) const {
    return then == otherwise ? then : add(multiply(flag, then), multiply(make(SizeOp::less, flag, 1), otherwise));
  }

  /// Row-major strides for these extents, with axis `innermost` moved last; returns the number of elements.
  constexpr Ref dense_strides(const Ref* extents, int rank, Ref* strides, int innermost = -1) const {
    Ref size = innermost < 0 ? 1 : extents[innermost];
    for (int axis = rank - 1; axis >= 0; --axis) {
      strides[axis] = axis == innermost ? 1 : size;
      if (axis != innermost) size = multiply(size, extents[axis]);
    }
    return size;
  }

  /// Adds to an access the address of `index` in a buffer with these strides.
  constexpr void address(Access& access, const Index& index, const Ref* strides, int rank, int loops) const {
    for (int axis = 0; axis < rank; ++axis) {
      const int at = index.at[axis];
      if (at > 0 && at <= max_loops) access.strides[at - 1] = add(access.strides[at - 1], strides[axis]);
      if (at <= max_loops) continue;
      access.start = add(access.start, multiply(positions[at].offset, strides[axis]));
      for (int loop = 0; loop < loops; ++loop) {
        access.strides[loop] = add(access.strides[loop], multiply(positions[at].factors[loop], strides[axis]));
      }
    }
  }
};

}  // namespace weft::detail
