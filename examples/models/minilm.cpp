// Prints a line of 384 numbers for each sentence: minilm FOLDER "101 7592 102"...
#include "minilm.hpp"

#include <algorithm>
#include <cstdio>

#include "token_ids.hpp"

using namespace weft;

constexpr auto N = sym<"N">;
constexpr auto L = sym<"L">;

int main(int count, char** arguments) try {
  if (count < 3) throw std::runtime_error("usage: minilm FOLDER \"TOKEN IDS\"...");
  std::vector<std::vector<std::int64_t>> sentences;
  std::transform(arguments + 2, arguments + count, std::back_inserter(sentences), token_ids);
  const index_t longest = std::ssize(std::ranges::max(sentences, {}, std::ranges::size));
  Tensor<std::int64_t, N, L> ids(count - 2, longest);
  Tensor<bool, N, L> mask(count - 2, longest);
  for (index_t row = 0; const auto& sentence : sentences) {
    std::ranges::copy(sentence, &ids(row, 0));
    std::fill_n(&mask(row++, 0), sentence.size(), true);
  }

  minilm::Params params;
  load_safetensors(std::string(arguments[1]) + "/model.safetensors", params);
  const auto model = minilm::network.bind(std::move(params));
  const Tensor<float, N, minilm::width> embeddings = model(ids, mask);

  for (index_t i = 0; i < embeddings.size(); ++i)
    std::printf("%.9g%c", double{embeddings.data()[i]}, (i + 1) % minilm::width == 0 ? '\n' : ' ');
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
