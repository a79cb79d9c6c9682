// The parsers under libFuzzer; `./run fuzz` runs each. The variable WEFT_PARSER names one. Any input must be accepted,
// or refused with the documented kind of error, and what is accepted must hold the properties below.
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>
#include <weft/weft.hpp>

using namespace weft;

namespace {

void expect(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "violated: %s\n", property);
  std::abort();
}

template <class Refusal>
bool accepts(const auto& parse) {
  try {
    parse();
    return true;
  } catch (const Refusal&) {
    return false;
  }
}

template <class T, Dim... D>
void load_as(std::string_view bytes) {
  accepts<FileError>([&] {
    const auto loaded = load_npy<Tensor<T, D...>>(std::span(bytes));
    expect(loaded.size() < std::ssize(bytes), "each element comes from the file");
  });
}

void fuzz_npy(std::string_view bytes) {
  load_as<double>(bytes);
  load_as<std::uint8_t, dyn>(bytes);
  load_as<float, dyn, dyn>(bytes);
  load_as<f16, dyn, 2, dyn>(bytes);
}

struct Weights {
  Tensor<float, dyn, dyn> w;
  std::array<Tensor<std::int16_t, 2>, 2> b;
  WEFT_FIELDS(w, b);
};

void fuzz_safetensors(std::string_view bytes) {
  Weights weights;
  weights.b[1](0) = 7;
  if (accepts<FileError>([&] { load_safetensors(std::span(bytes), weights); })) {
    expect(weights.w.size() < std::ssize(bytes), "each element comes from the file");
  } else {
    expect(weights.w.size() == 0 && weights.b[0](0) == 0 && weights.b[0](1) == 0 && weights.b[1](0) == 7,
           "a failed load changes nothing");
  }
}

void fuzz_json(std::string_view text) {
  detail::JsonReader whole(text);
  const std::string_view value = whole.raw();
  whole.finish();
  if (whole.failed()) return;
  detail::JsonReader again(value);
  if (again.peek() == detail::JsonType::number) again.integer();
  if (again.peek() != detail::JsonType::string) return;
  const std::string decoded(again.string());
  std::string written;
  detail::append_json_string(written, decoded);
  detail::JsonReader back(written);
  expect(back.string() == decoded && !again.failed() && !back.failed(), "a string survives writing");
}

void fuzz_target(std::string_view text) {
  if (!accepts<ValueError>([&] { static_cast<void>(Target::parse(text)); })) return;
  const Target parsed = Target::parse(text);
  expect(Target::parse(parsed.to_json()) == parsed, "a target survives to_json");
  expect(Target::parse(parsed.to_string()) == parsed, "a target survives to_string");
}

void fuzz_relay(std::string_view text) {
  accepts<ValueError>([&] { check_relay(text); });
}

void fuzz_tc(std::string_view text) {
  accepts<ValueError>([&] { check_tc(text); });
}

using Fuzzer = void (*)(std::string_view);

Fuzzer named(const char* wanted) {
  const std::pair<std::string_view, Fuzzer> all[] = {{"npy", fuzz_npy},     {"safetensors", fuzz_safetensors},
                                                     {"json", fuzz_json},   {"target", fuzz_target},
                                                     {"relay", fuzz_relay}, {"tc", fuzz_tc}};
  for (const auto& [name, fuzzer] : all) {
    if (wanted != nullptr && name == wanted) return fuzzer;
  }
  expect(false, "WEFT_PARSER names a folder of tests/fuzz/seeds");
  return nullptr;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const Fuzzer fuzzer = named(std::getenv("WEFT_PARSER"));
  fuzzer({reinterpret_cast<const char*>(data), size});
  return 0;
}
