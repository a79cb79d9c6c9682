// Eigen's functions have one name under all `-m` flags, but align and free memory in ways that depend on them. A
// program whose linker has mixed those would corrupt its heap, so `linalg` refuses to run in it.
#pragma once

#include <atomic>

#include <weft/support/error.hpp>

namespace weft::detail {

/// A bit for each kind of vectors for which a file of the program has built `linalg`.
inline std::atomic<unsigned> linalg_builds = 0;

inline namespace WEFT_ISA {

#if defined(__AVX512F__)
inline constexpr unsigned linalg_build = 8;
#elif defined(__FMA__)
inline constexpr unsigned linalg_build = 4;
#elif defined(__AVX__)
inline constexpr unsigned linalg_build = 2;
#else
inline constexpr unsigned linalg_build = 1;
#endif

/// Initialised at start-up, in the files that instantiate it.
template <class>
inline const unsigned earlier_linalg_builds = linalg_builds.fetch_or(linalg_build);

/// `T` only keeps a file that does not use `linalg` from instantiating this.
template <class T>
void require_one_linalg_build() {
#ifndef WEFT_BUILD  // a further build of weft_dispatch shares no function
  static_cast<void>(&earlier_linalg_builds<T>);
  if ((linalg_builds & ~linalg_build) != 0)
    fail<ValueError>("linalg: files with different -m flags use it; give them the same flags, or use weft_dispatch");
#endif
}

}  // namespace WEFT_ISA
}  // namespace weft::detail
