// Puts the positions of each line in sorted order, by a merge sort in which every element finds its own place.
#pragma once

#include <weft/cuda/arithmetic.hpp>
#include <weft/cuda/lanes.hpp>
#include <weft/cuda/memory.hpp>
#include <weft/ops/ordering.hpp>

namespace weft {
namespace detail::gpu {

/// One pass, which leaves runs of `run` positions in order. The first pass has no `sorted` to start from.
template <class T>
struct RankPass {
  static constexpr index_t first_run = 32;

  const T* elements;
  const index_t* sorted;  // line after line, in runs of half that
  index_t* to;            // the same or, in the last pass, the first `count` of each line along their axis
  Divider length, inner;
  index_t run, count;
  bool largest_first;

  WEFT_DEVICE void operator()(index_t line) const {
    const index_t size = length.divisor, at = length.take(line), first = at & -run;
    index_t outer = line;
    const index_t column = inner.take(outer);
    const T* const own = elements + outer * size * inner.divisor + column;
    const index_t position = sorted == nullptr ? at : sorted[line * size + at];
    const T value = own[position * inner.divisor];
    const auto precedes = [&](index_t other) {
      const T rival = own[other * inner.divisor];
      const bool lower = rival < value || (is_nan(value) && !is_nan(rival));
      const bool higher = rival > value || (is_nan(rival) && !is_nan(value));
      return lower == higher ? other < position : higher == largest_first;
    };
    index_t place = first;
    if (sorted == nullptr) {
      for (index_t other = first; other < first + run && other < size; ++other) place += precedes(other) ? 1 : 0;
    } else {
      const index_t half = run / 2, start = (at ^ half) & -half;
      index_t low = start, high = start + half < size ? start + half : size;
      while (low < high) {
        const index_t middle = low + (high - low) / 2;
        precedes(sorted[line * size + middle]) ? low = middle + 1 : high = middle;
      }
      place += (at & (half - 1)) + low - start;
    }
    if (run < size) {
      to[line * size + place] = position;
    } else if (place < count) {
      to[(outer * count + place) * inner.divisor + column] = position;
    }
  }
};

}  // namespace detail::gpu

template <>
struct Kernel<op::RankInRoom, "cuda"> {
  static constexpr bool recordable = true;
  static void run(auto attrs, auto result, auto x, index_t count) {
    using namespace detail::gpu;
    using Pass = RankPass<typename decltype(x)::element_type>;
    const detail::AroundAxis shape = detail::around(x, axis_in<decltype(attrs), x.rank, -1>);
    const Room room(shape.length > Pass::first_run ? x.size() * 16 : 0);
    Pass pass{x.data(),
              nullptr,
              nullptr,
              Divider::by(shape.length),
              Divider::by(shape.inner),
              Pass::first_run,
              count,
              attrs.has(descending)};
    for (index_t turn = 0; shape.length > pass.run; pass.run *= 2, turn = 1 - turn) {
      pass.to = room.as<index_t>() + turn * x.size();
      for_each(x.size(), pass);
      pass.sorted = pass.to;
    }
    pass.to = result.data();
    for_each(x.size(), pass);
  }
};

}  // namespace weft
