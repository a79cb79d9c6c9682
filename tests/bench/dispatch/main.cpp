// Prints the best of 100 alternating timings of each workload.
#include <algorithm>
#include <chrono>
#include <cstdio>

#include "models.hpp"

namespace {

double microseconds(const Workload& workload, int calls) {
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < calls; ++call) workload.run();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / calls;
}

}  // namespace

int main() {
  std::printf("%s\n%-14s %5s %14s %10s %6s\n", std::string(prepare_dispatched.isa()).c_str(), "", "rows",
              "dispatched, us", "native, us", "ratio");
  for (const int rows : {1, 200}) {
    const std::vector<Workload> dispatched = prepare_dispatched(rows), native = prepare_native(rows);
    for (std::size_t i = 0; i < native.size(); ++i) {
      const int calls = 1 + static_cast<int>(2000 / microseconds(native[i], 20));
      double chosen = 1e9, fixed = 1e9;
      for (int turn = 0; turn < 100; ++turn) {
        chosen = std::min(chosen, microseconds(dispatched[i], calls));
        fixed = std::min(fixed, microseconds(native[i], calls));
      }
      std::printf("%-14s %5d %14.2f %10.2f %6.2f\n", native[i].name.c_str(), rows, chosen, fixed, chosen / fixed);
    }
  }
}
