// What back ends read of the innermost TargetScope, without the parser.
#pragma once

#include <weft/support/config.hpp>

namespace weft::detail {

/// Worked out once for each target. What a target does not say of the CPU, its host may.
struct TargetFacts {
  const char* const* keys = nullptr;  // the target's, then its host's
  int key_count = 0;
  int cores = 0;                // 0: no limit
  unsigned cpu_features = ~0U;  // those of target/isa.hpp that code may use

  bool cuda = false;                        // it has the key "cuda"; if not, the next three say nothing
  bool cublas = false;                      // `libs` names cublas or cublaslt
  index_t max_threads_per_block = 0;        // the less of that option and max_num_threads; 0: no limit
  index_t max_shared_memory_per_block = 0;  // bytes; 0: no limit

  /// `threads`, or fewer if `num-cores` says so.
  constexpr int capped(int threads) const { return cores > 0 && cores < threads ? cores : threads; }
};

inline constexpr TargetFacts no_target{};

/// Never null: outside every scope it is `no_target`.
inline constinit thread_local const TargetFacts* current_target = &no_target;

}  // namespace weft::detail
