// Hand-written kernels that keep what a mask selects.
#pragma once

#include <cstring>

#include <weft/cpu/ordered.hpp>
#include <weft/cpu/simd/compact.hpp>
#include <weft/ops/selections.hpp>

namespace weft {

template <>
struct Kernel<op::Compact, "cpu"> {
  static void run(auto attrs, auto result, auto x, auto mask, index_t count) {
    using Word = detail::simd::Unsigned<sizeof(*x.data())>;
    const detail::AroundAxis shape = detail::compacted_axis(attrs, x);
    const bool* keeps = mask.data();
    const index_t length = detail::smaller(mask.size(), shape.length);
    detail::require_false(keeps + length, length, mask.size());
    for (index_t outer = 0; outer < shape.outer && result.size() > 0; ++outer) {
      const auto* from = x.data() + outer * shape.length * shape.inner;
      auto* to = result.data() + outer * count * shape.inner;
      if (shape.inner == 1) {
        detail::simd::compact<Word>(from, keeps, length, to, count);
        continue;
      }
      for (index_t at = 0, written = 0; at < length && written < count; ++at) {
        if (!keeps[at]) continue;
        std::memcpy(static_cast<void*>(to + written++ * shape.inner), from + at * shape.inner,
                    static_cast<std::size_t>(shape.inner) * sizeof(Word));
      }
    }
  }
};

template <>
struct Kernel<op::TruePositions, "cpu"> {
  static void run(auto, auto result, auto mask, index_t count) {
    constexpr int last = mask.rank - 1;
    const auto extents = mask.shape();
    const index_t length = extents[last], size = mask.size();
    index_t row[mask.rank] = {};
    for (index_t start = 0, written = 0; start < size && written < count; start += length) {
      index_t* to = result.data() + written;
      const index_t found = detail::simd::compact<std::uint64_t>(nullptr, mask.data() + start, length,
                                                                 to + last * count, count - written);
      written += found;
      bool carries = true;
      for (int at = last - 1; at >= 0; --at) {
        for (index_t i = 0; i < found; ++i) detail::simd::write(to + at * count + i, row[at]);
        carries = carries && ++row[at] == extents.data()[at];
        if (carries) row[at] = 0;
      }
    }
  }
};

}  // namespace weft
