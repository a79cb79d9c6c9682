// The instruction sets for which weft has kernels: what each needs, what this CPU has, and what a target allows.
#pragma once

#include <string_view>

#include <weft/target/words.hpp>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace weft {
namespace detail {

namespace cpu_feature {
inline constexpr unsigned avx2 = 1;    // with FMA, F16C, BMI and BMI2
inline constexpr unsigned avx512 = 2;  // F, BW, DQ and VL
inline constexpr unsigned avx_vnni = 4, avx512_vnni = 8, dotprod = 16, avx512_bf16 = 32;
inline constexpr unsigned x86 = avx2 | avx512 | avx_vnni | avx512_vnni | avx512_bf16, arm = dotprod;
}  // namespace cpu_feature

struct InstructionSet {
  std::string_view name;
  unsigned needs;
};

/// Best first. target/dispatch.cmake has the flags that go with each name.
inline constexpr InstructionSet instruction_sets[] = {
#if defined(__x86_64__)
    {"avx512_bf16", cpu_feature::x86 & ~cpu_feature::avx_vnni},
    {"avx512_vnni", cpu_feature::avx2 | cpu_feature::avx512 | cpu_feature::avx512_vnni},
    {"avx512", cpu_feature::avx2 | cpu_feature::avx512},
    {"avx2_vnni", cpu_feature::avx2 | cpu_feature::avx_vnni},
    {"avx2", cpu_feature::avx2},
    {"sse2", 0},
#elif defined(__aarch64__)
    {"neon_dotprod", cpu_feature::dotprod},
    {"neon", 0},
#else
    {"generic", 0},
#endif
};

/// The features of this CPU that the operating system has enabled.
inline unsigned detected_features() {
  using namespace cpu_feature;
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
  __builtin_cpu_init();
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("f16c") && __builtin_cpu_supports("bmi") &&
                        __builtin_cpu_supports("bmi2");
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return (has_avx2 ? avx2 : 0) | (has_avx512 ? avx512 : 0) | (__builtin_cpu_supports("avxvnni") ? avx_vnni : 0) |
         (__builtin_cpu_supports("avx512vnni") ? avx512_vnni : 0) |
         (__builtin_cpu_supports("avx512bf16") ? avx512_bf16 : 0);
#elif defined(__aarch64__) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? dotprod : 0;
#elif defined(__ARM_FEATURE_DOTPROD)
  return dotprod;
#else
  return 0;
#endif
}

inline unsigned cpu_features() {
  static const unsigned features = detected_features();
  return features;
}

/// The features that the compiler may use in this file.
constexpr unsigned compiled_features = 0
#ifdef __AVX2__
                                       | cpu_feature::avx2
#endif
#ifdef __AVX512F__
                                       | cpu_feature::avx512
#endif
#ifdef __AVXVNNI__
                                       | cpu_feature::avx_vnni
#endif
#ifdef __AVX512VNNI__
                                       | cpu_feature::avx512_vnni
#endif
#ifdef __AVX512BF16__
                                       | cpu_feature::avx512_bf16
#endif
#ifdef __ARM_FEATURE_DOTPROD
                                       | cpu_feature::dotprod
#endif
    ;

constexpr std::string_view best_within(unsigned features) {
  const InstructionSet* best = instruction_sets;
  while ((best->needs & ~features) != 0) ++best;
  return best->name;
}

/// Narrows the features that code may use, given an `mcpu` and then each `mattr`. A name says nothing of other
/// families of CPU than its own, and an unknown name says nothing at all.
class AllowedFeatures {
 public:
  constexpr explicit AllowedFeatures(std::string_view mcpu) {
    using namespace cpu_feature;
    constexpr Row processors[] = {
        {"x86-64 x86-64-v2 core2 penryn nehalem westmere sandybridge ivybridge atom silvermont goldmont goldmont-plus "
         "tremont k8 btver2 bdver1 bdver2 bdver3",
         x86, 0},
        {"x86-64-v3 core-avx2 haswell broadwell skylake knl bdver4 znver1 znver2 znver3", x86, avx2},
        {"alderlake raptorlake meteorlake arrowlake lunarlake gracemont sierraforest", x86, avx2 | avx_vnni},
        {"x86-64-v4 skylake-avx512 skx cannonlake", x86, avx2 | avx512},
        {"cascadelake icelake-client icelake-server tigerlake rocketlake", x86, avx2 | avx512 | avx512_vnni},
        {"cooperlake znver4", x86, x86 & ~avx_vnni},
        {"sapphirerapids emeraldrapids graniterapids znver5", x86, x86},
        {"cortex-a35 cortex-a53 cortex-a57 cortex-a72 cortex-a73 carmel", arm, 0},
        {"cortex-a55 cortex-a75 cortex-a76 cortex-a77 cortex-a78 cortex-x1 neoverse-n1 neoverse-n2 neoverse-v1 "
         "neoverse-v2 apple-m1 apple-m2 apple-m3",
         arm, dotprod},
        {"generic", x86 | arm, 0}};
    for (const Row& row : processors)
      if (has_word(row.names, mcpu)) add(row);
  }

  /// `+name` starts from the baseline if nothing has been added yet. `-name` also removes what builds on it.
  constexpr void apply(std::string_view mattr) {
    using namespace cpu_feature;
    constexpr Row attributes[] = {
        {"sse sse2 sse3 ssse3 sse4.1 sse4.2 avx fma f16c bmi bmi2", x86, 0, x86},
        {"avx2", x86, avx2, x86},
        {"avxvnni", x86, avx2 | avx_vnni, avx_vnni},
        {"avx512f avx512bw avx512dq avx512vl", x86, avx2 | avx512, avx512 | avx512_vnni | avx512_bf16},
        {"avx512vnni", x86, avx2 | avx512 | avx512_vnni, avx512_vnni},
        {"avx512bf16", x86, x86 & ~avx_vnni, avx512_bf16},
        {"neon", arm, 0, arm},
        {"dotprod", arm, dotprod, dotprod}};
    const bool removes = mattr.starts_with('-');
    if (removes || mattr.starts_with('+')) mattr.remove_prefix(1);
    for (const Row& row : attributes) {
      if (!has_word(row.names, mattr)) continue;
      if (removes) removed_ |= row.removes;
      if (!removes) add(row);
    }
  }

  constexpr bool says_anything() const { return (stated_ | removed_) != 0; }
  constexpr unsigned features() const { return (~stated_ | added_) & ~removed_; }

 private:
  struct Row {
    std::string_view names;
    unsigned family, adds, removes = 0;
  };
  constexpr void add(const Row& row) {
    stated_ |= row.family;
    added_ |= row.adds;
    removed_ &= ~row.adds;
  }
  unsigned stated_ = 0, added_ = 0, removed_ = 0;
};

}  // namespace detail

/// The best instruction set that this CPU has: `sse2`, `avx2`, `avx2_vnni`, `avx512`, `avx512_vnni`, `avx512_bf16`,
/// `neon`, `neon_dotprod` or `generic`.
inline std::string_view cpu_isa() { return detail::best_within(detail::cpu_features()); }

}  // namespace weft
