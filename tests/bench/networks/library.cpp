// The side of networks.py that runs weft: one library for each model, which a macro selects.
#include <omp.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include <weft/weft.hpp>

#include "gpt2.hpp"
#include "minilm.hpp"
#include "resnet18.hpp"

using namespace weft;

namespace {

[[maybe_unused]] constexpr auto N = sym<"N">;
[[maybe_unused]] constexpr auto H = sym<"H">;
[[maybe_unused]] constexpr auto W = sym<"W">;

std::function<const void*()> run_once;
std::function<std::string()> profile_once;

/// Reserves a session for these arguments, whose memory must outlive it.
[[maybe_unused]] void serve(auto&& model, int thread_count, auto... arguments) {
  auto session = static_cast<decltype(model)>(model).reserve(arguments..., threads(thread_count));
  const auto kept = std::make_shared<decltype(session)>(std::move(session));
  run_once = [=, y = eval((*kept)(arguments...))]() mutable { return (y = (*kept)(arguments...)).data(); };
#ifdef PROFILE
  profile_once = [=] { return profile((*kept)(arguments...)); };
#endif
}

template <class Params>
Params loaded(const char* file, const char* start = "") {
  Params params;
  load_safetensors(file, params, prefix(start));
  return params;
}

}  // namespace

extern "C" {

const void* run() { return run_once(); }

void print_profile() { std::fputs(profile_once().c_str(), stdout), std::fflush(stdout); }

void prepare([[maybe_unused]] const char* file, const void* data, [[maybe_unused]] const index_t* sizes,
             int thread_count) {
  run_once = nullptr;
  profile_once = nullptr;
#if defined(ATTENTION)
  const auto operand = [&](index_t which) {
    const float* first = static_cast<const float*>(data) + which * sizes[0] * sizes[1] * sizes[2];
    return View<const float, N, H, W>(first, sizes[0], sizes[1], sizes[2]);
  };
  if (sizes[3] == 0) {
    serve(fn([](auto... x) { return attention(x...); }), thread_count, operand(0), operand(1), operand(2));
  } else {
    serve(fn([](auto... x) { return attention(x..., causal); }), thread_count, operand(0), operand(1), operand(2));
  }
#elif defined(RESNET18)
  const View<const float, N, 3, H, W> images(static_cast<const float*>(data), sizes[0], sizes[1], sizes[1]);
  serve(resnet18::network.bind(loaded<resnet18::Params>(file)), thread_count, images);
#elif defined(RESNET18_CONSTANT)
  const View<const float, 1, 3, 224, 224> images(static_cast<const float*>(data));
  serve(resnet18::network.bind(loaded<resnet18::Params>(file)), thread_count, images);
#elif defined(RESNET18_INT8)
  const View<const float, N, 3, 224, 224> images(static_cast<const float*>(data), sizes[0]);
  serve(qnn::quantize_model(resnet18::network, loaded<resnet18::Params>(file), images), thread_count, images);
#elif defined(MINILM)
  const View<const std::int64_t, N, W> ids(static_cast<const std::int64_t*>(data), sizes[0], sizes[1]);
  serve(minilm::network.bind(loaded<minilm::Params>(file)), thread_count, ids, eval(ids != 0));
#else
#ifdef GPT2_INT8
  constexpr auto step = qnn::weight_only(gpt2::step);
#else
  constexpr auto step = gpt2::step;
#endif
  const View<const std::int64_t, W> id(static_cast<const std::int64_t*>(data), 1);
  const auto cache = std::make_shared<gpt2::Cache>();
  auto session = step.bind(loaded<gpt2::Params>(file, "transformer.")).reserve(*cache, id, 0, threads(thread_count));
  const auto kept = std::make_shared<decltype(session)>(std::move(session));
  run_once = [=, position = sizes[0], next = Tensor<std::int64_t, 1>()]() mutable {
    assign(std::tie(*cache, next), (*kept)(*cache, id, position));
    return next.data();
  };
#ifdef PROFILE
  profile_once = [=, position = sizes[0]] { return profile((*kept)(*cache, id, position)); };
#endif
#endif
}

/// Reads memory as fast as a plain loop can: each thread walks several parts of it at once.
std::int32_t read_memory(const std::int32_t* data, index_t count, int parts, int thread_count) {
  using Line = std::int32_t __attribute__((vector_size(64)));
  const index_t length = count / 16 / parts / thread_count;
  std::int32_t all = 0;
#pragma omp parallel num_threads(thread_count) reduction(^ : all)
  {
    const Line* lines = reinterpret_cast<const Line*>(data) + omp_get_thread_num() * length * parts;
    Line seen{};
    for (index_t at = 0; at < length; ++at) {
      for (int part = 0; part < parts; ++part) seen ^= lines[part * length + at];
    }
    for (int lane = 0; lane < 16; ++lane) all ^= seen[lane];
  }
  return all;
}
}
