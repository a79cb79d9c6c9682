// The ops on which index notation rests: an index's values, and reads that are checked on sizes alone.
#pragma once

#include <weft/ops/creation.hpp>

namespace weft {
namespace op {

/// `call<IndexRange>(limits...)`: the `int64_t` values from 0 up to the least limit, which must not be negative.
struct IndexRange : Op<"index_range", attr::None> {
  static constexpr detail::Role role = detail::Role::view;
  static constexpr int first_size = 0;
};
/// `call<Strided>(x, start, step, count, axis<1>)`: `count` elements along an axis, all of which must exist.
struct Strided : Walking<"strided", attr::Axis> {};
/// `call<CheckReach>(x, lowest, highest, counts..., axis<1>)` is `x`. Unless one of `counts` is 0, both positions must
/// lie on that axis.
struct CheckReach : Reshaping<"check_reach", attr::Axis> {};

}  // namespace op

template <>
struct Rel<op::IndexRange> {
  static constexpr TensorType infer(auto, Size least, std::same_as<Size> auto... limits) {
    ((least = least.at_most(limits)), ...);
    require<"the range of an index ends before it starts">(least >= 0);
    return tensor_type<index_t>(least);
  }
};
template <>
struct Primitive<op::IndexRange> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto, auto...) {
    return graph.with_parameter(0).with_parameter(1).add(detail::Kind::iota, result);
  }
};

template <>
struct Rel<op::CheckReach> {
  static constexpr TensorType infer(auto attrs, TensorType x, Size lowest, Size highest,
                                    std::same_as<Size> auto... counts) {
    const Condition idle = ((Size(x.table, 0) == 1) || ... || (counts == 0));
    require<"a read starts before its axis; guard it and give its range with where">(idle || lowest >= 0);
    require<"a read goes past the end of its axis">(idle || highest < x.dim(one_axis(x, attrs.get(axis<0>))));
    return x;
  }
};

template <>
struct Rel<op::Strided> {
  static constexpr Walk walk(auto attrs, TensorType x, Size start, Size step, Size count) {
    require<"the step is 0", ValueError>(step != 0);
    const Size last = start + step * (count - 1);
    Rel<op::CheckReach>::infer(attrs, x, start.at_most(last), start.at_least(last), count);
    const int at = one_axis(x, attrs.get(axis<0>));
    require<"a read starts outside its axis">(step != 1 || (start >= 0 && start <= x.dim(at)));
    Walk result(x.with_dim(at, count));
    result.axes[at] = {at, start, step};
    return result;
  }
  static constexpr TensorType infer(auto attrs, TensorType x, Size start, Size step, Size count) {
    return walk(attrs, x, start, step, count).type;
  }
};

}  // namespace weft
