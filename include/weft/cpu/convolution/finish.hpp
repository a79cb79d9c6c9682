// A Finish, for one vector of filters.
#pragma once

#include <weft/cpu/convolution/routine.hpp>
#include <weft/cpu/simd/memory.hpp>

namespace weft::detail::inline WEFT_ISA::convolution {

/// Only `float` sums have a Finish; others are left as they are.
template <class T>
struct Finisher {
  using V = simd::Pack<T, simd::native_lanes<T>>;
  V bias{}, low{}, high{};

  Finisher() = default;
  /// For `count` filters from `first` on.
  WEFT_INLINE Finisher([[maybe_unused]] const Finish& finish, [[maybe_unused]] index_t first,
                       [[maybe_unused]] int count) {
    if constexpr (std::same_as<T, float>) {
      if (finish.bias != nullptr) bias = simd::load<simd::native_lanes<T>>(finish.bias + first, count);
      low = simd::filled<V>(finish.low);
      high = simd::filled<V>(finish.high);
    }
  }

  WEFT_INLINE V operator()(V sum) const {
    if constexpr (std::same_as<T, float>) {
      sum += bias;
      sum = low > sum ? low : sum;
      return high < sum ? high : sum;
    } else {
      return sum;
    }
  }
};

}  // namespace weft::detail::inline WEFT_ISA::convolution
