#pragma once

#include <string>
#include <vector>
#include <weft/tensor.hpp>

struct Workload {
  std::string name;
  weft::Function<void()> run;
};

/// Each workload, with inputs of this many rows or images.
extern const weft::Dispatched<std::vector<Workload>(weft::index_t)> prepare_dispatched, prepare_native;
