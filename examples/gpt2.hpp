// distilgpt2, one step of generation at a time. The fields have the names of its checkpoint, after "transformer.".
#pragma once

#include <array>
#include <tuple>

#include <weft/weft.hpp>

#include "checkpoint.hpp"

namespace gpt2 {

using namespace weft;

inline constexpr int width = 768, heads = 12, depth = 6, context = 1024;

template <int In, int Out>
using Linear = WeightAndBias<Out, In, Out>;
using Norm = WeightAndBias<width, width>;
template <int Rows>
using Table = Weight<Rows, width>;

struct Attention {
  Linear<width, 3 * width> c_attn;
  Linear<width, width> c_proj;
  WEFT_FIELDS(c_attn, c_proj);
};

struct Mlp {
  Linear<width, 4 * width> c_fc;
  Linear<4 * width, width> c_proj;
  WEFT_FIELDS(c_fc, c_proj);
};

struct Layer {
  Norm ln_1, ln_2;
  Attention attn;
  Mlp mlp;
  WEFT_FIELDS(ln_1, attn, ln_2, mlp);
};

struct Params {
  Table<50257> wte;
  Table<context> wpe;
  std::array<Layer, depth> h;
  Norm ln_f;
  WEFT_FIELDS(wte, wpe, h, ln_f);
};

/// For each layer, the keys and the values of each head at each position so far.
using Cache = std::array<Tensor<float, 2, heads, context, width / heads>, depth>;

constexpr auto linear(auto p, auto x) { return dense(x, transpose(p.weight), p.bias); }
constexpr auto norm(auto p, auto x) { return layer_norm(x, p.weight, p.bias); }

constexpr auto attend(auto p, auto x, auto& cache, auto position) {
  const auto count = x.dim(0_c);
  const auto parts = reshape(linear(p.c_attn, x), count, 3_c, Constant<heads>{}, Constant<width / heads>{});
  const auto qkv = transpose(parts, axes<1, 2, 0, 3>);
  cache = update_slice(cache, narrow(qkv, 1_c, 2_c), position, axis<2>);
  const auto known = narrow(cache, 0_c, position + count, axis<2>);
  const auto mixed = attention(slice(qkv, 0_c), slice(known, 0_c), slice(known, 1_c), causal);
  return linear(p.c_proj, flatten(transpose(mixed, axes<1, 0, 2>), axis<1>));
}

/// Takes the token ids (L) from `position` on, and gives the cache with them in it and the likeliest next id (1).
inline constexpr auto step = fn([](auto p, auto cache, auto ids, auto position) {
  auto x = take(p.wte.weight, ids) + narrow(p.wpe.weight, position, ids.dim(0_c));
  for (std::size_t i = 0; i < depth; ++i) {
    const auto layer = p.h[i];
    x = x + attend(layer.attn, norm(layer.ln_1, x), cache[i], position);
    x = x + linear(layer.mlp.c_proj, gelu(linear(layer.mlp.c_fc, norm(layer.ln_2, x)), approximate));
  }
  return std::tuple{cache, argmax(dense(norm(p.ln_f, slice(x, -1_c)), p.wte.weight), keepdims)};
});

}  // namespace gpt2
