// Times weft beside Eigen and prints the best time of each. Takes --threads=N, and Google Benchmark's options.
#include <omp.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <string_view>

#include "harness.hpp"

namespace {

std::deque<bench::Row> rows;

std::string full_name(const bench::Row& row, const bench::Contender& contender) {
  return row.name + "/" + contender.label;
}

bool answers_agree(const bench::Row& row) {
  const std::vector<double> expected = row.contenders.back().answer();
  for (const bench::Contender& contender : row.contenders) {
    const std::vector<double> answer = contender.answer();
    double error = 0, size = 0;
    for (std::size_t i = 0; i < answer.size(); ++i) {
      error += (answer[i] - expected[i]) * (answer[i] - expected[i]);
      size += expected[i] * expected[i];
    }
    if (size > 0 && error <= 1e-9 * size) continue;
    std::fprintf(stderr, "%s gives another answer: relative error %g\n", full_name(row, contender).c_str(),
                 std::sqrt(error / size));
    return false;
  }
  return true;
}

class Table : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context&) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      double& best = best_.try_emplace(run.run_name.function_name, HUGE_VAL).first->second;
      best = std::min(best, run.GetAdjustedRealTime());
    }
  }

  void Finalize() override {
    std::printf("Eigen %s, %d thread(s); best time in ns\n\n", EIGEN_MAJOR_VERSION >= 5 ? "5" : "3.4",
                omp_get_max_threads());
    std::printf("| %-52s | %11s | %13s | %11s | %9s | %7s |\n", "Workload", "weft", "Eigen formula", "Eigen best",
                "x formula", "x best");
    std::printf("|---|--:|--:|--:|--:|--:|\n");
    for (const bench::Row& row : rows) {
      const double formula = fastest(row, bench::Kind::formula),
                   best = std::min(formula, fastest(row, bench::Kind::tuned));
      for (const bench::Contender& contender : row.contenders) {
        const auto found = best_.find(full_name(row, contender));
        if (contender.kind != bench::Kind::weft || found == best_.end()) continue;
        const std::string name = contender.label == "weft" ? row.name : row.name + ", " + contender.label;
        const double own = found->second;
        std::printf("| %-52s | %11.1f | %13.1f | %11.1f | %9.2f | %7.2f |\n", name.c_str(), own, formula, best,
                    formula / own, best / own);
      }
    }
  }

 private:
  double fastest(const bench::Row& row, bench::Kind kind) const {
    double time = HUGE_VAL;
    for (const bench::Contender& contender : row.contenders) {
      const auto found = best_.find(full_name(row, contender));
      if (contender.kind == kind && found != best_.end()) time = std::min(time, found->second);
    }
    return time;
  }

  std::map<std::string, double> best_;
};

}  // namespace

bench::Row& bench::new_row(std::string name) {
  rows.emplace_back().name = std::move(name);
  return rows.back();
}

int main(int count, char** given) {
  // Many short, interleaved repetitions, so that a busy moment does not fall on one contender. Later options win.
  std::vector<std::string> options{given[0], "--benchmark_repetitions=15", "--benchmark_min_time=0.005",
                                   "--benchmark_enable_random_interleaving=true"};
  int threads = 1;
  for (int i = 1; i < count; ++i) {
    constexpr std::string_view flag = "--threads=";
    if (std::string_view(given[i]).starts_with(flag)) {
      threads = std::max(1, std::atoi(given[i] + flag.size()));
    } else {
      options.emplace_back(given[i]);
    }
  }
  omp_set_num_threads(threads);
  std::vector<char*> arguments(options.size());
  std::ranges::transform(options, arguments.begin(), [](std::string& option) { return option.data(); });
  count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;

  bench::add_row_workloads();
  bench::add_stencil_and_distance();
  bench::add_products();
  bench::add_small();
  bench::add_models();
  if (!std::ranges::all_of(rows, answers_agree)) return 1;
  for (const bench::Row& row : rows) {
    for (const bench::Contender& contender : row.contenders) {
      benchmark::RegisterBenchmark(full_name(row, contender).c_str(), contender.time)->UseRealTime();
    }
  }
  Table table;
  benchmark::RunSpecifiedBenchmarks(&table);
}
