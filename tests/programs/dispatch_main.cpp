// A baseline program that calls a model built for several instruction sets. Its argument is what the CPU should have.
#include <cstdio>
#include <map>
#include <weft/target/target.hpp>

#include "dispatch.hpp"

using namespace weft;
using namespace dispatch;

namespace {

int failures = 0;

void expect(bool holds, const char* what) {
  if (!holds) std::printf("with %s: %s\n", std::string(squares.isa()).c_str(), what), ++failures;
}
#define EXPECT(...) expect(__VA_ARGS__, #__VA_ARGS__)

void check_build(std::string_view isa, int cores) {
  const std::map<std::string_view, std::string> kernels = {{"sse2", "isa_sse2"},
                                                           {"avx2", "isa_avx2"},
                                                           {"avx2_vnni", "isa_avx2_dot"},
                                                           {"avx512", "isa_avx512"},
                                                           {"avx512_vnni", "isa_avx512_dot"},
                                                           {"avx512_bf16", "isa_avx512_dot_bf16"},
                                                           {"neon", "isa_neon"},
                                                           {"neon_dotprod", "isa_neon_dot"}};
  const int before = calls;
  const Report said = report(false);
  EXPECT(squares.isa() == isa);
  EXPECT(said.kernels == kernels.at(isa));
  EXPECT(said.cores == cores && said.initialised == 1.5 && calls == before + 1);
  static std::map<const void*, std::string_view> owners;
  EXPECT(owners.emplace(said.model, isa).first->second == isa);
  try {
    report(true);
    expect(false, "it throws");
  } catch (const ValueError& error) {
    EXPECT(error.what() == std::string("ValueError: asked to"));
  }

  Tensor<float, N, 40> x(3);
  float expected[3] = {};
  for (int i = 0; i < 120; ++i) {
    x.data()[i] = static_cast<float>(i % 50);
    expected[i / 40] += x.data()[i] * x.data()[i];
  }
  Tensor<float> factor;
  factor.data()[0] = 0.5;
  const Column sums = squares(x), tops = make_model(factor)(x);
  for (int row = 0; row < 3; ++row) EXPECT(sums.data()[row] == expected[row]);
  EXPECT(tops.data()[0] == 19.5 && tops.data()[1] == 24.5 && tops.data()[2] == 24.5);
}

}  // namespace

int main(int count, char** arguments) {
  EXPECT(halve(3) == 1.5 && halver(3) == 1.5);
  if (count > 1) EXPECT(cpu_isa() == arguments[1]);
  check_build(cpu_isa(), 0);

  // A target lowers the choice, and never raises it past the CPU.
  const std::string_view best = cpu_isa();
  const bool wide = best.starts_with("avx512"), arm = best.starts_with("neon");
  const std::string_view baseline = arm ? "neon" : "sse2", haswell = arm || best == "sse2" ? best : "avx2";
  const std::pair<const char*, std::string_view> cases[] = {
      {"-mcpu=generic", baseline},
      {"-mattr=-avx2,-dotprod", baseline},
      {"-mcpu=haswell", haswell},
      {"-mattr=+avx512f", wide ? "avx512" : haswell},
      {"-mattr=+avxvnni", (detail::cpu_features() & detail::cpu_feature::avx_vnni) != 0 ? "avx2_vnni" : haswell},
      {"-mcpu=sapphirerapids -mattr=+dotprod", best}};
  for (const auto& [options, isa] : cases) {
    const TargetScope scope(Target::parse(std::string("llvm -num-cores=2 ") + options));
    check_build(isa, 2);
  }
  return failures;
}
