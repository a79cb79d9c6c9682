// all-MiniLM-L6-v2, a BERT encoder that embeds sentences. The fields have the names of its checkpoint.
#pragma once

#include <array>

#include <weft/weft.hpp>

#include "checkpoint.hpp"

namespace minilm {

using namespace weft;

inline constexpr int width = 384, heads = 12, hidden = 1536;

template <int Out, int In>
using Linear = WeightAndBias<Out, Out, In>;
using Norm = WeightAndBias<width, width>;
template <int Rows>
using Table = Weight<Rows, width>;

struct Embeddings {
  Table<30522> word_embeddings;
  Table<512> position_embeddings;
  Table<2> token_type_embeddings;
  Norm LayerNorm;
  WEFT_FIELDS(word_embeddings, position_embeddings, token_type_embeddings, LayerNorm);
};

struct Projections {
  Linear<width, width> query, key, value;
  WEFT_FIELDS(query, key, value);
};

template <int In>
struct Output {
  Linear<width, In> dense;
  Norm LayerNorm;
  WEFT_FIELDS(dense, LayerNorm);
};

struct Attention {
  Projections self;
  Output<width> output;
  WEFT_FIELDS(self, output);
};

struct Intermediate {
  Linear<hidden, width> dense;
  WEFT_FIELDS(dense);
};

struct Layer {
  Attention attention;
  Intermediate intermediate;
  Output<hidden> output;
  WEFT_FIELDS(attention, intermediate, output);
};

struct Encoder {
  std::array<Layer, 6> layer;
  WEFT_FIELDS(layer);
};

struct Params {
  Embeddings embeddings;
  Encoder encoder;
  WEFT_FIELDS(embeddings, encoder);
};

constexpr auto linear(auto p, auto x) { return dense(x, p.weight, p.bias); }
constexpr auto norm(auto p, auto x) { return layer_norm(x, p.weight, p.bias, epsilon(1e-12)); }

constexpr auto embed(auto p, auto ids) {
  const auto positions = narrow(p.position_embeddings.weight, 0_c, ids.dim(1_c));
  return norm(p.LayerNorm,
              take(p.word_embeddings.weight, ids) + slice(p.token_type_embeddings.weight, 0_c) + positions);
}

constexpr auto attend(auto p, auto x, auto mask) {
  const auto batch = x.dim(0_c);
  const auto length = x.dim(1_c);
  const auto by_head = [&](auto projection) {
    const auto parts = reshape(linear(projection, x), batch, length, Constant<heads>{}, Constant<width / heads>{});
    return transpose(parts, axes<0, 2, 1, 3>);
  };
  const auto mixed = attention(by_head(p.query), by_head(p.key), by_head(p.value), expand_dims(mask, axes<1, 2>));
  return flatten(transpose(mixed, axes<0, 2, 1, 3>), axis<2>);
}

constexpr auto layer(auto p, auto x, auto mask) {
  const auto output = p.attention.output;
  const auto y = norm(output.LayerNorm, x + linear(output.dense, attend(p.attention.self, x, mask)));
  return norm(p.output.LayerNorm, y + linear(p.output.dense, gelu(linear(p.intermediate.dense, y))));
}

/// Token ids (N, L), and a `bool` mask (N, L) that is false for padding -> embeddings (N, 384) of length 1.
inline constexpr auto network = fn([](auto p, auto ids, auto mask) {
  auto x = embed(p.embeddings, ids);
  for (auto each : p.encoder.layer) x = layer(each, x, mask);
  const auto pooled = sum(where(expand_dims(mask, axis<2>), x, 0), axis<1>);
  return pooled / maximum(sqrt(sum(pooled * pooled, axis<1>, keepdims)), 1e-12);
});

}  // namespace minilm
