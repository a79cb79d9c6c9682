// Prints the likeliest tokens after a prompt, one after another: gpt2 FOLDER "7454 2402 257 640" [COUNT]
#include "gpt2.hpp"

#include <omp.h>

#include <cstdio>

#include "token_ids.hpp"

using namespace weft;

using Ids = View<const std::int64_t, sym<"L">>;

#if IN_INT8
constexpr auto step = qnn::weight_only(gpt2::step);
#else
constexpr auto step = gpt2::step;
#endif

int main(int count, char** arguments) try {
  if (count < 3 || count > 4) throw std::runtime_error("usage: gpt2 FOLDER \"TOKEN IDS\" [COUNT]");
  const std::vector<std::int64_t> prompt = token_ids(arguments[2]);
  const index_t wanted = count == 4 ? token_ids(arguments[3])[0] : 50;
  if (wanted > gpt2::context - std::ssize(prompt)) throw std::runtime_error("distilgpt2 holds at most 1024 tokens");

  gpt2::Params params;
  load_safetensors(std::string(arguments[1]) + "/model.safetensors", params, prefix("transformer."));
  gpt2::Cache cache;
  Ids ids(prompt.data(), std::ssize(prompt));
  auto session = step.bind(std::move(params)).reserve(cache, ids, 0, threads(omp_get_max_threads()));

  Tensor<std::int64_t, 1> next;
  for (index_t made = 0, position = 0; made < wanted; ++made) {
    assign(std::tie(cache, next), session(cache, ids, position));
    position += ids.size();
    ids.reset(next.data(), 1);
    std::printf("%s%d", made == 0 ? "" : " ", static_cast<int>(next(0)));
  }
  std::puts("");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
