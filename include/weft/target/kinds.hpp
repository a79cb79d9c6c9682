// The kinds and tags that are built in.
#pragma once

#include <span>
#include <string_view>

#include <weft/target/words.hpp>

namespace weft::detail {

/// `type` is `string`, `integer`, `boolean` or `target`, after any number of `list of ` and `map of `.
struct OptionRow {
  std::string_view name, type, fallback = "";  // the last as JSON
};
inline constexpr std::string_view list_prefix = "list of ", map_prefix = "map of ";

inline constexpr OptionRow common_options[] = {
    {"device", "string"},       {"from_device", "integer"}, {"host", "target"}, {"keys", "list of string"},
    {"libs", "list of string"}, {"model", "string"},        {"tag", "string"},  {"target_device_type", "integer"}};

inline constexpr OptionRow llvm_options[] = {{"cl-opt", "list of string"},
                                             {"fast-math", "boolean"},
                                             {"fast-math-arcp", "boolean"},
                                             {"fast-math-contract", "boolean"},
                                             {"fast-math-ninf", "boolean"},
                                             {"fast-math-nnan", "boolean"},
                                             {"fast-math-nsz", "boolean"},
                                             {"fast-math-reassoc", "boolean"},
                                             {"jit", "string"},
                                             {"mabi", "string"},
                                             {"mattr", "list of string"},
                                             {"mcpu", "string"},
                                             {"mfloat-abi", "string"},
                                             {"mtriple", "string"},
                                             {"num-cores", "integer"},
                                             {"opt-level", "integer"},
                                             {"system_lib", "boolean"}};

inline constexpr OptionRow c_options[] = {{"constants-byte-alignment", "integer"},
                                          {"march", "string"},
                                          {"mcpu", "string"},
                                          {"workspace-byte-alignment", "integer"}};

inline constexpr OptionRow cuda_options[] = {{"arch", "string"},
                                             {"l2_cache_size_bytes", "integer"},
                                             {"max_num_threads", "integer", "1024"},
                                             {"max_shared_memory_per_block", "integer"},
                                             {"max_threads_per_block", "integer"},
                                             {"mcpu", "string"},
                                             {"registers_per_block", "integer"},
                                             {"thread_warp_size", "integer", "32"}};

struct KindRow {
  std::string_view name;
  std::span<const std::string_view> keys;
  std::span<const OptionRow> options;
  int device_type;  // DLPack's
};
inline constexpr std::string_view cpu_keys[] = {"cpu"}, cuda_keys[] = {"cuda", "gpu"};
inline constexpr KindRow built_in_kinds[] = {
    {"llvm", cpu_keys, llvm_options, 1}, {"c", cpu_keys, c_options, 1}, {"cuda", cuda_keys, cuda_options, 2}};

/// The name under which an option that has two spellings is kept.
constexpr std::string_view usual_name(std::string_view name) {
  return name == "target_host" ? "host" : name == "system-lib" ? "system_lib" : name;
}

#if defined(__APPLE__) && defined(__aarch64__)
inline constexpr std::string_view system_triple = R"("arm64-apple-darwin")";
#elif defined(__APPLE__)
inline constexpr std::string_view system_triple = R"("x86_64-apple-darwin")";
#elif defined(__linux__) && defined(__aarch64__)
inline constexpr std::string_view system_triple = R"("aarch64-linux-gnu")";
#elif defined(__linux__) && defined(__x86_64__)
inline constexpr std::string_view system_triple = R"("x86_64-linux-gnu")";
#else
inline constexpr std::string_view system_triple = R"("unknown")";
#endif

/// Tags that are `prefix` and one of `names`. `own` continues the JSON object that `shared` starts.
struct TagRow {
  const char *names, *own;
};
struct TagFamily {
  const char *prefix, *shared;
  const TagRow* rows;
  std::size_t count;
};

#define WEFT_GPU(arch, registers) R"("arch": ")" #arch R"(", "registers_per_block": )" #registers
#define WEFT_JETSON(mcpu, cores) R"(, "host": "llvm -mtriple=aarch64-linux-gnu -mcpu=)" mcpu " -num-cores=" #cores "\""
inline constexpr TagRow nvidia_tags[] = {
    {"nvidia-h100", WEFT_GPU(sm_90a, 65536) R"(, "l2_cache_size_bytes": 52428800)"},
    {"geforce-rtx-4090", WEFT_GPU(sm_89, 65536) R"(, "l2_cache_size_bytes": 75497472)"},
    {"jetson-orin-nano", WEFT_GPU(sm_87, 65536) WEFT_JETSON("carmel", 6)},
    {"jetson-agx-orin-32gb", WEFT_GPU(sm_87, 65536) WEFT_JETSON("cortex-a78", 8)},
    {"jetson-agx-orin-64gb", WEFT_GPU(sm_87, 65536) WEFT_JETSON("cortex-a78", 12)},
    {"nvidia-a40 nvidia-a10 nvidia-a10g nvidia-a16 nvidia-a2 rtx-a6000 geforce-rtx-3060 geforce-rtx-3070 "
     "geforce-rtx-3070-ti geforce-rtx-3080 geforce-rtx-3080-ti geforce-rtx-3090 geforce-rtx-3090-ti",
     WEFT_GPU(sm_86, 65536)},
    {"nvidia-a100", WEFT_GPU(sm_80, 65536) R"(, "l2_cache_size_bytes": 41943040)"},
    {"nvidia-a30", WEFT_GPU(sm_80, 65536)},
    {"nvidia-t4 nvidia-titan-rtx geforce-rtx-2060 geforce-rtx-2070 geforce-rtx-2080 geforce-rtx-2080-ti",
     WEFT_GPU(sm_75, 65536)},
    {"jetson-agx-xavier", WEFT_GPU(sm_72, 65536) WEFT_JETSON("carmel", 8)},
    {"nvidia-v100 nvidia-titan-v", WEFT_GPU(sm_70, 65536)},
    {"jetson-tx2", WEFT_GPU(sm_62, 32768)},
    {"tesla-p40 tesla-p4 geforce-gtx-1080-ti", WEFT_GPU(sm_61, 65536)},
    {"tesla-p100", WEFT_GPU(sm_60, 65536)},
    {"jetson-nano jetson-tx1", WEFT_GPU(sm_53, 32768)},
    {"tesla-m40 tesla-m60", WEFT_GPU(sm_52, 65536)},
    {"tesla-k80", WEFT_GPU(sm_37, 65536)}};
#undef WEFT_GPU
#undef WEFT_JETSON

inline constexpr TagRow c5_tags[] = {{"large", R"("mcpu": "skylake-avx512", "num-cores": 1)"},
                                     {"xlarge", R"("mcpu": "skylake-avx512", "num-cores": 2)"},
                                     {"2xlarge", R"("mcpu": "skylake-avx512", "num-cores": 4)"},
                                     {"4xlarge", R"("mcpu": "skylake-avx512", "num-cores": 8)"},
                                     {"9xlarge", R"("mcpu": "skylake-avx512", "num-cores": 18)"},
                                     {"18xlarge", R"("mcpu": "skylake-avx512", "num-cores": 36)"},
                                     {"12xlarge", R"("mcpu": "cascadelake", "num-cores": 24)"},
                                     {"24xlarge", R"("mcpu": "cascadelake", "num-cores": 48)"}};

inline constexpr TagRow raspberry_tags[] = {
    {"4b-aarch64", R"("mtriple": "aarch64-linux-gnu", "mcpu": "cortex-a72", "mattr": ["+neon"], "num-cores": 4,
                      "host": "llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a72 -mattr=+neon -num-cores=4")"}};

inline constexpr TagFamily tag_families[] = {
    {"nvidia/", R"({"kind": "cuda", "max_shared_memory_per_block": 49152, "max_threads_per_block": 1024, )",
     nvidia_tags, std::size(nvidia_tags)},
    {"aws/cpu/c5.", R"({"kind": "llvm", "keys": ["x86", "cpu"], )", c5_tags, std::size(c5_tags)},
    {"raspberry-pi/", R"({"kind": "llvm", )", raspberry_tags, std::size(raspberry_tags)}};

/// What the parser knows at compile time. The registry of the run time has the same members.
template <class View = std::string_view>
struct BuiltInKinds {
  static constexpr bool has_hooks = false;

  static constexpr int kind_count() { return std::size(built_in_kinds); }
  static constexpr const KindRow& kind(int number) { return built_in_kinds[number]; }

  /// Writes the JSON that a tag stands for, if it is one.
  static constexpr bool expand_tag(View name, Chars<typename View::value_type>& json) {
    for (const TagFamily& family : tag_families) {
      if (!name.starts_with(family.prefix)) continue;
      for (std::size_t row = 0; row < family.count; ++row) {
        if (!has_word(family.rows[row].names, name.substr(View(family.prefix).size()))) continue;
        json << family.shared << family.rows[row].own << "}";
        return true;
      }
    }
    return false;
  }
};

}  // namespace weft::detail
