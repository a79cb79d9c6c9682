#include <doctest/doctest.h>

#include <map>
#include <random>
#include <thread>
#include <weft/target/target.hpp>

using namespace weft;
using Strings = std::vector<std::string>;
using Table = std::vector<Strings>;
using Counts = std::map<std::string, std::int64_t>;

namespace {

/// Also checks that both exports read back.
Target parse(std::string_view text) {
  const Target parsed = Target::parse(text);
  CHECK(Target::parse(parsed.to_json()).to_json() == parsed.to_json());
  CHECK(Target::parse(parsed.to_string()).to_json() == parsed.to_json());
  return parsed;
}

std::string text_of(const Target& of, const char* name) { return of.attr<std::string>(name); }
std::int64_t number_of(const Target& of, const char* name) { return of.attr<std::int64_t>(name); }

template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const ValueError& error) {
    return error.what();
  }
  return "no error";
}

void check_refused(const std::string& text, const std::string& cause) {
  const std::string error = error_of([&] { Target::parse(text); });
  CHECK_MESSAGE(error.find(cause) != std::string::npos, text.substr(0, 99), " gave ", error);
}

detail::TargetFacts facts_of(const char* text) {
  const TargetScope scope(Target::parse(text));
  return *detail::current_target;
}

void register_kinds() {
  if (target_kinds().size() > 3) return;
  register_target_kind({.name = "plain",
                        .options = {target_option<bool>("flag"), target_option<Strings>("names"),
                                    target_option<Counts>("counts"), target_option<std::string>("label"),
                                    target_option<Table>("table"), target_option<std::vector<Table>>("tables")},
                        .attributes = TargetFields().set("vendor", "acme")});
  register_target_kind({.name = "composite", .options = {target_option<std::vector<Target>>("devices")}});
  register_target_kind(
      {.name = "npu",
       .keys = {"gpu"},
       .options = {target_option<std::string>("mcpu"), target_option<std::string>("mattr"),
                   target_option<int>("lanes", 8)},
       .rewrite =
           [](TargetFields& fields) {
             const auto mcpu = fields.get<std::string>("mcpu", "");
             if (!mcpu.starts_with("big_")) fields.set("mcpu", "big_" + mcpu);
             fields.set("keys", Strings{"big"}).set("mattr", "fixed");
           },
       .features = [](const Target& of) { return TargetFields().set("wide", of.attr<int>("lanes") > 8); },
       .read_device = [](index_t number, TargetFields& found) { return found.set("lanes", 64), number == 1; }});
}

}  // namespace

TEST_CASE("the original form is accepted as it stands, at run time and at compile time") {
  constexpr auto fixed = target<R"({"kind": "cuda", "tag": "nvidia/tx2-cudnn", "keys": ["cuda", "gpu"],
      "libs": ["cudnn"], "target_host": {"kind": "llvm", "system_lib": True, "mtriple": "aarch64-linux-gnu",
      "mattr": ["+neon"]}})">;
  static_assert(fixed.kind() == "cuda" && fixed.attr<int>("max_num_threads") == 1024 && !fixed.has("arch"));
  CHECK(fixed.to_json() ==
        R"({"kind": "cuda", "tag": "nvidia/tx2-cudnn", "keys": ["cuda", "gpu"], "libs": ["cudnn"], )"
        R"("max_num_threads": 1024, "thread_warp_size": 32, "host": {"kind": "llvm", "tag": "", "keys": ["cpu"], )"
        R"("mattr": ["+neon"], "mtriple": "aarch64-linux-gnu", "system_lib": true}})");
  CHECK(fixed == parse("cuda -tag nvidia/tx2-cudnn -libs=cudnn "
                       "--host='llvm -system-lib -mtriple=aarch64-linux-gnu -mattr=+neon'"));
  CHECK(fixed.host()->attr<bool>("system_lib"));
  CHECK(fixed.host()->host() == nullptr);
  CHECK(target<"nvidia/jetson-orin-nano -libs=a,b"> ==
        parse(R"({"tag": "nvidia/jetson-orin-nano", "libs": ["a", "b"]})"));
  static_assert(target<"llvm -num-cores=1"> == target<R"({"num-cores": 1, "kind": "llvm"})">);
  static_assert(target<"llvm -num-cores=1"> != target<"llvm -num-cores=2">);
}

TEST_CASE("keys are the user's, then the device, then the kind's") {
  CHECK(parse("llvm -device=arm_cpu").keys() == Strings{"arm_cpu", "cpu"});
  CHECK(parse("llvm -keys=gpu").keys() == Strings{"gpu", "cpu"});
  CHECK(parse("c -keys=b,a,b -device=d").keys() == Strings{"b", "a", "d", "cpu"});
  CHECK_FALSE(parse("llvm -keys=arm_cpu,cpu").has("device"));
  CHECK(parse("llvm -keys=cpu,arm_cpu -device=arm_cpu").to_string() ==
        "llvm -keys=cpu,arm_cpu -device=arm_cpu -mtriple=" + text_of(parse("llvm"), "mtriple"));
#ifdef __x86_64__
  CHECK(text_of(parse(R"({"kind": "llvm"})"), "mtriple").starts_with("x86_64-"));
#endif
  CHECK_FALSE(parse("llvm -mcpu=haswell").has("mtriple"));
}

TEST_CASE("option strings") {
  const Target gpu = parse("cuda -model=unknown -libs=cublas,cudnn -arch=sm_80");
  CHECK(gpu.attr<Strings>("libs") == Strings{"cublas", "cudnn"});
  CHECK(gpu.to_string() ==
        "cuda -keys=cuda,gpu -arch=sm_80 -libs=cublas,cudnn -max_num_threads=1024 -model=unknown -thread_warp_size=32");
  CHECK(text_of(parse("llvm -jit=orcjit"), "jit") == "orcjit");
  CHECK(parse("llvm -cl-opt='-a:uint=100,-b:uint=3'").attr<Strings>("cl-opt") == Strings{"-a:uint=100", "-b:uint=3"});
  for (const char* yes : {"=True", "=true", "=1", " TRUE", ""})
    CHECK(parse(std::string("llvm --fast-math") + yes + " -opt-level=-2").attr<bool>("fast-math"));
  for (const char* no : {"=False", "=false", " 0"})
    CHECK_FALSE(parse(std::string("llvm -fast-math") + no).attr<bool>("fast-math"));
  CHECK(parse(R"({"kind": "llvm", "keys": ["arm_cpu"], "device": "arm_cpu", "libs": ["cblas"], "mfloat-abi": "hard",
                  "mattr": ["+neon", "-avx512f"]})") ==
        parse("llvm -keys=arm_cpu -device arm_cpu -libs=cblas -mfloat-abi=hard -mattr=+neon,-avx512f"));

  register_kinds();
  CHECK(parse("plain -names='a, b',c").attr<Strings>("names") == Strings{"a, b", "c"});
  CHECK(parse(R"(plain -names='it\'s',' a,b ')").attr<Strings>("names") == Strings{"it's", "a,b"});
  CHECK(parse("plain -names=-a,-b='c d'").attr<Strings>("names") == Strings{"-a", "-b='c d'"});
  CHECK(text_of(parse(R"(plain -label='\'\\\'a\\\'\'')"), "label") == R"('\'a\'')");
  CHECK(parse("plain -table='a,b','c,d'").attr<Table>("table") == Table{{"a", "b"}, {"c", "d"}});
  CHECK(parse(R"(plain -tables='\'a,b\',\'c\'','\'d,e\',f')").attr<std::vector<Table>>("tables") ==
        std::vector<Table>{{{"a", "b"}, {"c"}}, {{"d", "e"}, {"f"}}});
}

TEST_CASE("any text survives printing and parsing, in lists and in a nested host") {
  register_kinds();
  const Strings pieces{" ", ",", "'", "\\", "\"", "=", "-", "\t", "\n", "{", "a", "é", "語", std::string(1, '\0')};
  std::mt19937 random(5);
  const auto word = [&] {
    std::string text;
    for (auto left = random() % 4; left > 0; --left) text += pieces[random() % pieces.size()];
    return text;
  };
  for (int turn = 0; turn < 200; ++turn) {
    const std::string label = word();
    Table table(random() % 3);
    for (Strings& row : table)
      for (auto left = random() % 3; left > 0; --left) row.push_back(word());
    TargetFields fields;
    fields.set("kind", "plain").set("label", label).set("table", table).set("counts", Counts{{word(), turn}});
    const Target inner = parse(fields.set("tag", word()).set("keys", Strings{word(), word()}).to_json());
    const Target outer = parse(fields.set("host", inner).to_json());
    CHECK(text_of(*outer.host(), "label") == label);
    CHECK(outer.attr<Table>("table") == table);
  }
}

TEST_CASE("targets as people save them") {
  const Target clean = parse("llvm -model=模型 -num-cores=2");
  CHECK(parse("\xEF\xBB\xBF\r\n{\r\n\t\"kind\":\t\"llvm\",\r\n\t\"model\": \"\\u6a21型\", \"num-cores\": 2\r\n}\r\n") ==
        clean);
  CHECK(parse("\xEF\xBB\xBF llvm\t-model=模型\r\n  -num-cores 2\r\n") == clean);
  CHECK(parse("\xEF\xBB\xBFnvidia/nvidia-t4\r\n") == parse("nvidia/nvidia-t4"));
}

TEST_CASE("tags") {
  const auto gpu = [](const char* name) {
    const Target found = parse(std::string("nvidia/") + name);
    CHECK(found.tag() == std::string("nvidia/") + name);
    CHECK(found.keys() == Strings{"cuda", "gpu"});
    CHECK(number_of(found, "max_shared_memory_per_block") == 49152);
    CHECK(number_of(found, "max_threads_per_block") == 1024);
    return text_of(found, "arch") + ' ' + std::to_string(number_of(found, "registers_per_block")) + ' ' +
           std::to_string(found.attr("l2_cache_size_bytes", 0));
  };
  CHECK(gpu("geforce-rtx-2080-ti") == "sm_75 65536 0");
  CHECK(gpu("jetson-nano") == "sm_53 32768 0");
  CHECK(gpu("nvidia-a100") == "sm_80 65536 41943040");
  CHECK(gpu("geforce-rtx-4090") == "sm_89 65536 75497472");
  CHECK(gpu("nvidia-h100") == "sm_90a 65536 52428800");
  CHECK(*parse("nvidia/jetson-agx-orin-64gb").host() ==
        parse("llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a78 -num-cores=12"));
  CHECK(parse("aws/cpu/c5.12xlarge -tag=''") == parse("llvm -keys=x86 -mcpu=cascadelake -num-cores=24"));
  const Target pi = parse("raspberry-pi/4b-aarch64 -tag=''");
  CHECK(pi.host()->with_host(*pi.host()) == pi);
  for (const auto& family : detail::tag_families) {
    for (const auto& row : std::span(family.rows, family.count))
      for (std::string_view names = row.names; !names.empty();)
        parse(family.prefix + std::string(detail::take_word(names)));
  }

  register_target_tag("lab/box", parse("llvm -num-cores=3"));
  CHECK(parse("lab/box") == parse("llvm -num-cores=3 -tag=lab/box"));
  CHECK(error_of([] { register_target_tag("lab/box", target<"c">); }).ends_with("lab/box is already a tag"));
  CHECK(error_of([] { register_target_tag("nvidia/tesla-k80", target<"c">); }).ends_with("is already a tag"));
  CHECK(error_of([] { register_target_tag("llvm", target<"c">, true); }).ends_with("llvm is already a kind"));
  CHECK(error_of([] { register_target_tag("a b", target<"c">); }).ends_with("is not one word"));
  register_target_tag("lab/box", target<"c">, true);
  CHECK(parse("lab/box").kind() == "c");
}

TEST_CASE("hosts") {
  const Target cpu = parse("llvm"), gpu = parse("cuda"), both = gpu.with_host(cpu), nano = parse("nvidia/jetson-nano");
  CHECK(gpu.host() == nullptr);
  CHECK(*both.host() == cpu);
  for (const char* text :
       {"cuda --host llvm", R"({"kind": "cuda", "host": "llvm"})", R"({"kind": "cuda", "host": {"kind": "llvm"}})"})
    CHECK(parse(text) == both);
  CHECK(*parse("cuda --host nvidia/jetson-nano").host() == nano);
  CHECK(*both.with_host(nano).host() == nano);
  CHECK(both.with_host(cpu) == both);
  CHECK(parse(R"({"kind": "cuda", "host": None})") == gpu);
  Target replaced = both;
  replaced = *replaced.host();
  CHECK(replaced == cpu);
}

TEST_CASE("kinds that users register") {
  register_kinds();
  const Target plain = parse(R"({"kind": "plain", "flag": true, "names": ["a", "b"], "counts": {"b": 2, "a": 1}})");
  CHECK(plain.attr<bool>("flag"));
  CHECK(plain.attr<Strings>("names") == Strings{"a", "b"});
  CHECK(plain.attr<Counts>("counts") == Counts{{"a", 1}, {"b", 2}});
  CHECK((plain.tag().empty() && plain.keys().empty()));
  CHECK(target_kind(plain.kind()).attributes.get<std::string>("vendor") == "acme");
  CHECK(error_of([&] { plain.attr<int>("flag"); }) == "ValueError: target: flag: cannot read true as this integer");
  CHECK(error_of([&] { plain.attr<bool>("label"); }) == "ValueError: target: label is absent");
  CHECK(error_of([] { Target::parse("llvm -num-cores=300").attr<std::uint8_t>("num-cores"); }) != "no error");

  CHECK(parse("npu -mcpu=one -mattr=mine").to_string() == "npu -keys=big,gpu -lanes=8 -mattr=fixed -mcpu=big_one");
  CHECK(parse("npu -lanes=16").features().get<bool>("wide"));
  CHECK_FALSE(parse("npu").features().has("other"));
  CHECK(parse("cuda").features().get("wide", 7) == 7);
  CHECK(parse("npu -from_device=1") == parse("npu -lanes=64"));
  CHECK(parse("npu -from_device=1 -lanes=2") == parse("npu -lanes=2"));
  CHECK(parse("llvm -from_device=0") == parse("llvm"));

  const Target several = parse("composite --host=llvm --devices=cuda,'c -mcpu=x'");
  CHECK(several.host()->kind() == "llvm");
  CHECK(several.attr<std::vector<Target>>("devices") == std::vector<Target>{parse("cuda"), parse("c -mcpu=x")});

  CHECK(target_kinds() == Strings{"llvm", "c", "cuda", "plain", "composite", "npu"});
  std::map<std::string, std::string> types;
  for (const TargetOption& option : target_kind("llvm").options) types[option.name] = option.type;
  CHECK((types["mattr"] == "list of string" && types["mcpu"] == "string"));
  CHECK((target_kind("llvm").device_type == 1 && target_kind("cuda").device_type == 2));
  CHECK(error_of([] { register_target_kind({.name = "cuda"}); }).ends_with("cuda is already a kind"));
  CHECK(error_of([] { register_target_kind({.name = "new", .options = {target_option<int>("libs")}}); }) ==
        "ValueError: target: new cannot have a further option \"libs\"");
}

TEST_CASE("a mistake names the key and what would be right") {
  register_kinds();
  const char* const cases[][2] = {
      {R"({"libs": []})", "kind: it is missing; the kinds are llvm, c, cuda"},
      {R"({"tag": "label"})", "kind: it is missing"},
      {R"({"kind": 1})", "kind: expected a string, found a number"},
      {"nvidia/none", R"(no kind or tag is called "nvidia/none"; the kinds are llvm)"},
      {R"({"kind": "c", "tag": 1})", "tag: expected a string, found a number"},
      {R"({"kind": "c", "keys": "cpu"})", "keys: expected a list of string, found a string"},
      {R"({"kind": "c", "keys": ["a", 1]})", "keys[1]: expected a string, found a number"},
      {R"({"kind": "npu", "features": {}})", "features are derived"},
      {R"({"kind": "plain", "flog": 1})", R"(plain has no option "flog"; it takes flag, names)"},
      {"llvm -cores=1",
       "num-cores, opt-level, system_lib, device, from_device, host, keys, libs, model, tag, "
       "target_device_type, and kind"},
      {R"({"kind": "plain", "flag": "true"})", "flag: expected a boolean, found a string"},
      {R"({"kind": "plain", "counts": {"a": "1"}})", "counts.a: expected an integer, found a string"},
      {R"({"kind": "plain", "table": [[], ["a", None]]})", "table[1][1]: expected a string, found null"},
      {R"({"kind": "llvm", "libs": {"a": "b"}})", "libs: expected a list of string, found an object"},
      {R"({"kind": "llvm", "num-cores": 1.5})", "num-cores: expected an integer of at most 64 bits, found 1.5"},
      {R"({"kind": "cuda", "host": 3})", "host: expected a target, as a string or an object, found a number"},
      {R"({"kind": "cuda", "host": {"kind": "llvm", "mattr": [1]}})", "host.mattr[0]: expected a string"},
      {R"({"kind": "cuda", "host": "c", "target_host": "c"})", "host is given twice"},
      {R"({"kind": "c", "kind": "c"})", "kind is given twice"},
      {"{\"kind\": \"c\"\n \"tag\": 1}", "line 2, column 2: expected a comma or }, found a string"},
      {" \n", "the text is empty"},
      {"llvm mcpu=a", "expected -option=value, found mcpu=a"},
      {"llvm --", "expected -option=value, found --"},
      {"llvm -=a", "expected -option=value, found -=a"},
      {"llvm -mcpu=", "expected -option=value, found -mcpu="},
      {"llvm -mcpu", "mcpu: it needs a value"},
      {R"(llvm -mcpu="a")", R"(mcpu: expected single quotes, found "a")"},
      {"llvm -mcpu=a -mcpu=a", "mcpu is given twice"},
      {"llvm -num-cores=2x", "num-cores: expected an integer, found 2x"},
      {"llvm -num-cores=9223372036854775808", "num-cores: expected an integer"},
      {"llvm -fast-math=yes", "fast-math: expected true or false, found yes"},
      {"llvm -mcpu='a b", "left open in -mcpu='a b"},
      {"llvm -mcpu=a\\", "left open"},
      {"llvm -mcpu=\xE9", "not UTF-8, at byte 12"},
      {"cuda -arch=80", R"(arch: expected a name that starts with sm_, found "80")"},
      {"npu -from_device=2", "from_device: there is no npu device 2"},
      {"cuda -from_device=0", "from_device: there is no cuda device 0"},
  };
  for (const auto& [text, cause] : cases) check_refused(text, cause);

  std::string nested = R"({"kind": "c"})", keys = "c -keys=";
  for (int depth = 1; depth < 8; ++depth) parse(nested.insert(0, R"({"kind": "c", "host": )") += '}');
  check_refused(R"({"kind": "c", "host": )" + nested + '}', "targets are nested more than 8 deep");
  check_refused(R"({"kind": "c", "libs": )" + std::string(9999, '['), "nested more than 32 deep");
  check_refused("c -model=" + std::string(1 << 16, 'a'), "longer than 64 KB");
  for (int key = 0; key < 256; ++key) keys += std::to_string(key) + ',';
  check_refused(keys, "keys: there are more than 256");
}

TEST_CASE("a scope lasts until it ends, on its own thread") {
  CHECK(Target::current() == nullptr);
  {
    const TargetScope outer(target<"llvm -num-cores=3">);
    {
      const TargetScope inner(Target::parse("cuda"));
      CHECK(Target::current()->kind() == "cuda");
      CHECK(detail::current_target->cores == 0);
      std::thread([] { CHECK(Target::current() == nullptr); }).join();
    }
    CHECK(detail::current_target->cores == 3);

    auto* const early = new TargetScope(target<"c">);
    const TargetScope late(target<"cuda">);
    CHECK(error_of([&] { delete early; }).ends_with("it ends out of order, or on another thread"));
    CHECK(Target::current()->kind() == "cuda");
  }
  CHECK(Target::current() == nullptr);
  CHECK(detail::current_target->key_count == 0);
}

TEST_CASE("what back ends read of a target") {
  const auto gpu = facts_of("nvidia/jetson-orin-nano -libs=cudnn,cublaslt -max_num_threads=256");
  CHECK((gpu.cuda && gpu.cublas && gpu.cores == 6 && gpu.key_count == 3));
  CHECK((gpu.max_threads_per_block == 256 && gpu.max_shared_memory_per_block == 49152));
  CHECK(facts_of("cuda -max_threads_per_block=128").max_threads_per_block == 128);
  CHECK(facts_of("cuda -libs=cudnn").max_threads_per_block == 1024);
  CHECK_FALSE((facts_of("cuda -libs=cudnn").cublas || facts_of("llvm").cuda));
  CHECK(facts_of("llvm -num-cores=-1").cores == 0);

  using namespace detail::cpu_feature;
  const std::pair<const char*, unsigned> allowed[] = {
      {"llvm -mcpu=unheard-of -mattr=+unheard-of", x86 | arm},
      {"llvm -mcpu=nehalem", arm},
      {"c -mcpu=haswell", avx2 | arm},
      {"llvm -mattr=+avx2,+fma", avx2 | arm},
      {"llvm -mattr=-avx512f", avx2 | avx_vnni | arm},
      {"llvm -mattr=-avx2,+fma", arm},
      {"llvm -mcpu=cascadelake -mattr=-avx512vnni", avx2 | avx512 | arm},
      {"llvm -mcpu=haswell -mattr=+avxvnni", avx2 | avx_vnni | arm},
      {"llvm -mattr=+neon", x86},
      {"llvm -mcpu=cortex-a72 -mattr=+dotprod", x86 | dotprod},
      {"cuda -host='llvm -mcpu=generic'", 0},
  };
  for (const auto& [text, features] : allowed) CHECK((facts_of(text).cpu_features & (x86 | arm)) == features);
}
