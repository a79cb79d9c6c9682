// Scaled dot-product attention. It is a formula like a user's own, and the scheduler makes one kernel of it.
#pragma once

#include <bit>
#include <limits>

#include <weft/ops/contractions.hpp>
#include <weft/ops/creation.hpp>
#include <weft/ops/reductions.hpp>
#include <weft/ops/reshape.hpp>
#include <weft/ops/slice.hpp>

namespace weft {
namespace attr {
struct Causal : AttributeKey<"causal"> {};
struct ScoreScale : AttributeKey<"score_scale"> {};
}  // namespace attr

/// Lets each query of `attention` look only at the keys up to its own. The last query is aligned with the last key.
inline constexpr Attribute<attr::Causal> causal{};

/// What `attention` multiplies its scores by, in place of one over the square root of a query's length.
constexpr auto score_scale(double value) { return number_attribute<attr::ScoreScale>(value); }
template <Element T>
constexpr auto score_scale(NumberVar<T> value) {
  return number_attribute<attr::ScoreScale>(value);
}

namespace op {
struct Attention : Op<"attention", attr::Causal, attr::ScoreScale> {};
}  // namespace op

template <>
struct Rel<op::Attention> {
  static constexpr TensorType infer(auto, TensorType q, TensorType k, TensorType v) {
    require_floating(q);
    require_same_dtype(q, k);
    require_same_dtype(q, v);
    require<"the operands need the same number of axes, from 2 to 7">(
        q, q.rank >= 2 && q.rank < max_rank && k.rank == q.rank && v.rank == q.rank);
    require<"queries and keys differ in length">(q.dim(-1) == k.dim(-1));
    for (int at = 0; at < k.rank - 1; ++at) require<"needs one value for each key">(k.dim(at) == v.dim(at));
    TensorType result = broadcast(q.leading(q.rank - 3), k.leading(k.rank - 3));
    if (q.rank > 2) {
      const Size heads = q.dim(-3), shared = k.dim(-3);
      if (heads.ref != shared.ref)
        require<"the keys' heads do not divide the queries'">(heads / shared * shared == heads);
      result.append(heads);
    }
    return result.append(q.dim(-2)).append(v.dim(-1));
  }

  static constexpr TensorType infer(auto attrs, TensorType q, TensorType k, TensorType v, TensorType mask) {
    const TensorType result = infer(attrs, q, k, v), scores = result.with_dim(-1, k.dim(-2));
    require_dtype<"the mask must be bool or of the queries' type">(
        q, mask.dtype == DType::boolean || mask.dtype == q.dtype);
    require<"the mask has more axes than the scores">(q, mask.rank <= scores.rank);
    for (int back = 1; back <= mask.rank && back <= scores.rank; ++back)
      require<"the mask does not broadcast to the scores">(detail::stretches_to(mask.dim(-back), scores.dim(-back)));
    return result;
  }
};

template <>
struct Lower<op::Attention> {
  static constexpr auto masked(auto scores) { return scores; }
  static constexpr auto masked(auto scores, auto mask) {
    if constexpr (mask.static_type.dtype == DType::boolean) {
      // -inf, which -ffast-math forbids naming.
      return where(mask, scores, std::bit_cast<double>(0xfff0000000000000));
    } else {
      return scores + widen(mask);
    }
  }

  static constexpr auto scores_of(auto attrs, auto q, auto k, auto... mask) {
    using Wide = typename decltype(widen(q))::element_type;
    const auto products = matmul(q, detail::transposed(k), out_type<Wide>);
    if constexpr (attrs.has(score_scale(1))) {
      return masked(products * attrs.get(score_scale(1)).value(), mask...);
    } else {
      return masked(products * rsqrt(maximum(full<Wide>(q.dim(-1_c)), 1)), mask...);
    }
  }

  /// Dividing the result takes less work than dividing the weights. The largest weight is 1, unless all are 0.
  static constexpr auto average(auto scores, auto v) {
    constexpr double lowest = std::numeric_limits<typename decltype(scores)::element_type>::lowest();
    const auto weights = exp(scores - maximum(max(scores, axis<-1>, keepdims, allow_empty), lowest));
    return typed_like(v, matmul(weights, widen(v)) * (1 / maximum(sum(weights, axis<-1>, keepdims), 1)));
  }

  static constexpr auto attend(auto attrs, auto q, auto k, auto v, auto... mask) {
    const auto scores = scores_of(attrs, q, k, mask...);
    if constexpr (attrs.has(causal)) {
      const auto queries = q.dim(-2_c);
      const auto keys = k.dim(-2_c);
      const auto ends = expand_dims(arange(queries) + (keys - queries + 1_c), axis<1>);
      return average(masked(scores, arange(keys) < ends), v);
    } else {
      return average(scores, v);
    }
  }

  /// `x` with its heads as two axes: the keys' heads, and the queries' heads that share each.
  static constexpr auto grouped(auto x, auto q, auto k) {
    if constexpr (x.rank < 3) {
      return x;
    } else if constexpr (x.static_type.dims[x.rank - 3] == Dim(1)) {
      return expand_dims(x, axis<-3>);
    } else {
      return [&]<index_t... Batch>(std::integer_sequence<index_t, Batch...>) {
        const auto whole = broadcast_to(x, x.dim(Constant<Batch>{})..., q.dim(-3_c), x.dim(-2_c), x.dim(-1_c));
        return reshape(whole, x.dim(Constant<Batch>{})..., k.dim(-3_c), q.dim(-3_c) / k.dim(-3_c), x.dim(-2_c),
                       x.dim(-1_c));
      }(std::make_integer_sequence<index_t, decltype(x)::rank - 3>{});
    }
  }

  static constexpr bool may_group(const detail::StaticType& q, const detail::StaticType& k) {
    if (q.rank < 3 || k.dims[k.rank - 3] == Dim(1)) return false;
    return q.dims[q.rank - 3].is_dyn() || !(q.dims[q.rank - 3] == k.dims[k.rank - 3]);
  }

  static constexpr auto apply(auto attrs, auto q, auto k, auto v, auto... mask) {
    if constexpr (may_group(q.static_type, k.static_type)) {
      const auto result =
          attend(attrs, grouped(q, q, k), expand_dims(k, axis<-3>), expand_dims(v, axis<-3>), grouped(mask, q, k)...);
      return [&]<index_t... Batch>(std::integer_sequence<index_t, Batch...>) {
        return reshape(result, result.dim(Constant<Batch>{})..., q.dim(-3_c), q.dim(-2_c), v.dim(-1_c));
      }(std::make_integer_sequence<index_t, decltype(q)::rank - 3>{});
    } else {
      return attend(attrs, q, k, v, mask...);
    }
  }
};

/// `attention(q, k, v)` or `attention(q, k, v, mask)`: (..., H, L, D), (..., G, S, D), (..., G, S, E) -> (..., H, L,
/// E). Each run of H / G heads shares one head of keys and values. A `bool` mask is true where a query may look, and a
/// floating one is added to the scores. A query with nothing to look at gives zeros. Takes `causal` and `score_scale`.
WEFT_FUNCTION(attention, op::Attention);

}  // namespace weft
