// What back ends read of the innermost TargetScope, without the parser.
#pragma once

#include <cstring>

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

  /// Which of `candidates` comes first among the keys, or -1 if none is there.
  int first_key_of(const char* const* candidates, int count) const {
    for (int key = 0; key < key_count; ++key) {
      for (int i = 0; i < count; ++i)
        if (std::strcmp(keys[key], candidates[i]) == 0) return i;
    }
    return -1;
  }
};

inline constexpr TargetFacts no_target{};

/// Never null: outside every scope it is `no_target`.
inline constinit thread_local const TargetFacts* current_target = &no_target;

}  // namespace weft::detail
