// Hand-written kernels for the ops whose elements depend on one another along an axis.
#pragma once

#include <cstring>

#include <weft/cpu/ranking.hpp>
#include <weft/cpu/simd/simd.hpp>
#include <weft/cpu/threads.hpp>
#include <weft/ops/ordering.hpp>

namespace weft {
namespace detail::inline WEFT_ISA {

/// `to[i] += from[i * step]`, where `step` is 0 or 1. Integers wrap.
template <class T>
void add_to_row(T* to, const T* from, index_t step, index_t count) {
  constexpr int lanes = simd::native_lanes<T>;
  for (index_t at = 0; at < count; at += lanes) {
    const auto live = static_cast<int>(smaller<index_t>(lanes, count - at));
    const auto addend = step == 0 ? simd::splat<lanes>(*from) : simd::load<lanes>(from + at, live);
    simd::store(to + at, simd::compute<Opcode::add>(simd::load<lanes>(to + at, live), addend), live);
  }
}

/// Sums are kept in `double`, or wrap in 64 bits. A task is one line, or a strip of lines that lie side by side.
template <class T>
void running_sums(const T* from, T* to, AroundAxis shape) {
  using Total = std::conditional_t<std::floating_point<T>, double, std::uint64_t>;
  constexpr int lanes = simd::native_lanes<Total>;
  constexpr index_t widest = 2048;
  const int threads = threads_for(static_cast<double>(shape.outer * shape.length * shape.inner));
  const index_t shares = groups_of(index_t{threads}, larger(shape.outer, index_t{1}));
  const index_t width = smaller(larger(groups_of(shape.inner, shares * 64), index_t{1}) * 64, widest);
  const index_t strips = groups_of(shape.inner, width);
  share_out(threads, shape.outer * strips, [&](int, index_t first, index_t last) {
    if (shape.inner == 1) {
      for (index_t at = first * shape.length; at < last * shape.length;) {
        Total total = 0;
        for (const index_t end = at + shape.length; at < end; ++at)
          to[at] = static_cast<T>(total += static_cast<Total>(from[at]));
      }
      return;
    }
    for (index_t task = first; task < last; ++task) {
      const index_t column = task % strips * width, count = smaller(width, shape.inner - column);
      index_t at = task / strips * shape.length * shape.inner + column;
      alignas(alignment) Total totals[widest];
      for (index_t i = 0; i < count; i += lanes) simd::store(totals + i, simd::splat<lanes>(Total{}));
      const T* const source = from;  // copies, which no store can change
      T* const target = to;
      const auto add = [&] WEFT_INLINE_LAMBDA(auto total, index_t offset, int live) {
        total += simd::convert<Total>(simd::load<lanes>(source + offset, live));
        simd::store(target + offset, simd::convert<T>(total), live);
        return total;
      };
      const index_t whole = count & -lanes;
      const auto rest = static_cast<int>(count - whole);
      // A trip through memory takes longer than a short row, so the last totals stay in a register.
      auto last_totals = simd::splat<lanes>(Total{});
      for (index_t left = shape.length, step = shape.inner; left > 0; --left, at += step) {
        for (index_t i = 0; i != whole; i += lanes)
          simd::store(totals + i, add(simd::load<lanes>(totals + i), at + i, lanes));
        if (rest == 0) continue;
        simd::prefetch(source + at, 2048), simd::prefetch(target + at, 2048);  // since these are masked
        last_totals = add(last_totals, at + whole, rest);
      }
    }
  });
}

/// Writes the first `count` positions of each line's order. `to` goes on with the room of `op::RankInRoom`.
template <class T>
void rank_elements(const T* from, index_t* to, AroundAxis shape, index_t count, bool largest_first) {
  const index_t lines = count == 0 ? 0 : shape.outer * shape.inner;
  const index_t held = smaller(shape.length, candidates_for(count));
  const int threads = smaller(threads_for(static_cast<double>(lines * shape.length) * 4), most_rankers);
  share_out(threads, lines, [&](int worker, index_t first, index_t last) {
    auto* room = reinterpret_cast<std::uint64_t*>(to) + lines * count + index_t{worker} * 2 * held;
    index_t outer = first / larger<index_t>(shape.inner, 1), inner = first - outer * shape.inner;
    using Abreast = RankingAbreast<T>;
    for (index_t line = first; line < last; line += Abreast::lanes) {
      const auto live = static_cast<int>(smaller<index_t>(Abreast::lanes, last - line));
      const T* sources[Abreast::lanes];
      index_t* results[Abreast::lanes];
      for (int lane = 0; lane < Abreast::lanes; ++lane) {  // spare lanes repeat the last line
        sources[lane] = from + outer * shape.length * shape.inner + inner;
        results[lane] = to + outer * count * shape.inner + inner;
        if (line + lane + 1 < last && ++inner == shape.inner) inner = 0, ++outer;
      }
      if (Abreast::suits(live, shape.length, shape.inner, count)) {
        Abreast::write_first(sources, live, shape.length, shape.inner, largest_first, count, results);
        continue;
      }
      for (int lane = 0; lane < live; ++lane)
        Ranking<T>(sources[lane], shape.length, shape.inner, largest_first)
            .write_first(count, results[lane], room, held);
    }
  });
}

}  // namespace detail::inline WEFT_ISA

template <>
struct Kernel<op::CheckIndices, "cpu"> {
  static void run(auto attrs, auto positions, auto indices, index_t extent) {
    // Whole vectors are copied first, and gone through again only if one has an index that is negative or too large.
    constexpr int lanes = detail::simd::native_lanes<index_t>;
    const index_t count = indices.size();
    index_t i = 0;
    detail::simd::Pack<index_t, lanes> outside{};
    for (; i + lanes <= count; i += lanes) {
      const auto some = detail::simd::convert<index_t>(detail::simd::load<lanes>(indices.data() + i));
      outside |= (some < 0) | (some >= extent);
      detail::simd::store(positions.data() + i, some);
    }
    if (detail::simd::any_lane(outside)) i = 0;
    for (; i < count; ++i) {
      positions.data()[i] =
          detail::checked_position(indices.data()[i], extent, attrs.has(Attribute<attr::FromFront>{}));
    }
  }
};

template <>
struct Kernel<op::Scatter, "cpu"> {
  static void run(auto attrs, auto result, auto x, auto positions, auto updates) {
    if (x.size() == 0) return;
    std::memcpy(result.data(), x.data(), static_cast<std::size_t>(x.size()) * sizeof(*x.data()));
    const detail::AroundAxis shape = detail::around(x, axis_in<decltype(attrs), x.rank, 0>);
    const index_t count = positions.size(), step = updates.rank == 0 ? 0 : 1;
    for (index_t outer = 0; outer < shape.outer; ++outer) {
      for (index_t i = 0; i < count; ++i) {
        const index_t row = outer * shape.length + detail::checked_index("index", positions.data()[i], shape.length);
        detail::add_to_row(result.data() + row * shape.inner, updates.data() + (outer * count + i) * shape.inner * step,
                           step, shape.inner);
      }
    }
  }
};

template <>
struct Kernel<op::Scan, "cpu"> {
  static void run(auto attrs, auto result, auto x) {
    detail::running_sums(x.data(), result.data(), detail::around(x, axis_in<decltype(attrs), x.rank, -1>));
  }
};

template <>
struct Kernel<op::RankInRoom, "cpu"> {
  static void run(auto attrs, auto result, auto x, index_t count) {
    detail::rank_elements(x.data(), result.data(), detail::around(x, axis_in<decltype(attrs), x.rank, -1>), count,
                          attrs.has(descending));
  }
};

}  // namespace weft
