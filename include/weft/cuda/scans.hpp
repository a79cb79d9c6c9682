// Running sums, and keeping what a mask selects, which is a running count.
#pragma once

#include <weft/cuda/arithmetic.hpp>
#include <weft/cuda/lanes.hpp>
#include <weft/cuda/memory.hpp>
#include <weft/ops/selections.hpp>

namespace weft {
namespace detail::gpu {

/// A thread takes one stretch of one line, from the total of the stretches `before` it. It writes the running sums or,
/// with `OnlyLast`, the last of them.
template <class From, class To, class Total, bool OnlyLast>
struct SumStretch {
  const From* from;
  To* to;
  const Total* before;
  Divider inner, stretches;
  index_t length, stretch;

  WEFT_DEVICE void operator()(index_t task) const {
    index_t outer = task;
    const index_t column = inner.take(outer), first = stretches.take(outer) * stretch;
    Total total = first == 0 || OnlyLast ? Total{} : before[task - inner.divisor];
    for (index_t row = first; row < first + stretch && row < length; ++row) {
      const index_t at = (outer * length + row) * inner.divisor + column;
      total += static_cast<Total>(from[at]);
      if constexpr (!OnlyLast) to[at] = static_cast<To>(total);
    }
    if constexpr (OnlyLast) to[task] = total;
  }
};

/// `to` may be `from`.
template <class From, class To>
void add_up(const From* from, To* to, AroundAxis shape) {
  using Total = std::conditional_t<std::floating_point<To>, double, std::uint64_t>;
  const index_t lines = shape.outer * shape.inner;
  if (lines * shape.length == 0) return;
  const index_t stretch = lines >= 1 << 16 && shape.inner > 1 ? shape.length : 32;
  AroundAxis parts = shape;
  parts.length = groups_of(shape.length, stretch);
  const Room totals(parts.length > 1 ? lines * parts.length * 8 : 0);
  const Divider inner = Divider::by(shape.inner), stretches = Divider::by(parts.length);
  if (parts.length > 1) {
    for_each(lines * parts.length, SumStretch<From, Total, Total, true>{from, totals.as<Total>(), nullptr, inner,
                                                                        stretches, shape.length, stretch});
    add_up<Total>(totals.as<Total>(), totals.as<Total>(), parts);
  }
  for_each(lines * parts.length,
           SumStretch<From, To, Total, false>{from, to, totals.as<Total>(), inner, stretches, shape.length, stretch});
}

template <class T>
struct KeepRows {
  const T* from;
  T* to;
  const bool* mask;
  const index_t* counts;
  Divider inner, masked;
  index_t length, count;

  WEFT_DEVICE void operator()(index_t outer) const {
    const index_t column = inner.take(outer), row = masked.take(outer);
    if (mask[row] && counts[row] <= count)
      to[(outer * count + counts[row] - 1) * inner.divisor + column] =
          from[(outer * length + row) * inner.divisor + column];
  }
};

struct ListPositions {
  index_t* to;
  const bool* mask;
  const index_t* counts;
  index_t count;
  int rank;
  Divider extents[max_rank];

  WEFT_DEVICE void operator()(index_t at) const {
    const index_t place = counts[at] - 1;
    if (!mask[at] || place >= count) return;
    for (int axis = rank - 1; axis >= 0; --axis) to[axis * count + place] = extents[axis].take(at);
  }
};

}  // namespace detail::gpu

template <>
struct Kernel<op::Scan, "cuda"> {
  static constexpr bool recordable = true;
  static void run(auto attrs, auto result, auto x) {
    detail::gpu::add_up(x.data(), result.data(), detail::around(x, axis_in<decltype(attrs), x.rank, -1>));
  }
};

template <>
struct Kernel<op::Compact, "cuda"> {
  static constexpr bool recordable = true;
  static void run(auto attrs, auto result, auto x, auto mask, index_t count) {
    using namespace detail::gpu;
    using Word = Raw<typename decltype(result)::element_type>;
    const detail::AroundAxis shape = detail::compacted_axis(attrs, x);
    const index_t length = detail::smaller(mask.size(), shape.length);
    if (length < mask.size()) {
      const detail::Memory tail = detail::allocate(mask.size() - length);
      copy_bytes(tail.get(), marked(mask.data() + length), mask.size() - length);
      detail::require_false(reinterpret_cast<const bool*>(tail.get()), length, mask.size());
    }
    const Room counts(length * 8);
    add_up(mask.data(), counts.as<index_t>(), {1, length, 1});
    for_each(
        shape.outer * length * shape.inner,
        KeepRows<Word>{reinterpret_cast<const Word*>(x.data()), reinterpret_cast<Word*>(result.data()), mask.data(),
                       counts.as<index_t>(), Divider::by(shape.inner), Divider::by(length), shape.length, count});
  }
};

template <>
struct Kernel<op::TruePositions, "cuda"> {
  static constexpr bool recordable = true;
  static void run(auto, auto result, auto mask, index_t count) {
    using namespace detail::gpu;
    const Room counts(mask.size() * 8);
    add_up(mask.data(), counts.as<index_t>(), {1, mask.size(), 1});
    ListPositions work{result.data(), mask.data(), counts.as<index_t>(), count, mask.rank, {}};
    for (int at = 0; at < mask.rank; ++at) work.extents[at] = Divider::by(mask.extent(at));
    for_each(mask.size(), work);
  }
};

}  // namespace weft
