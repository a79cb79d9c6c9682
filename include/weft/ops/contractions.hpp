// Matrix products.
#pragma once

#include <weft/ops/reductions.hpp>
#include <weft/ops/reshape.hpp>
#include <weft/ops/slice.hpp>

namespace weft {
namespace attr {
struct Units : AttributeKey<"units"> {};
}  // namespace attr

/// The number of outputs of `dense`. It is checked against a weight's shape, or determines one that is `Open`.
template <index_t Count>
inline constexpr Attribute<attr::Units, Count> units{};

namespace op {
/// `matmul` on `float`, `double`, `int32_t` or `int64_t` operands of at least two axes. Two 8-bit operands, of either
/// sign, give `int32_t`, and two of `bf16` give `float`.
struct Contract : Op<"contract", attr::None> {
  static constexpr detail::Role role = detail::Role::product;
};
struct Matmul : Op<"matmul", attr::OutType> {};
struct Dense : Op<"dense", attr::OutType, attr::Units> {};
}  // namespace op

/// The element type of a product: the operands', or `out_type`, with which integer operands may differ.
template <class... Members>
constexpr DType product_dtype(const Attrs<Members...>& attrs, const TensorType& a, const TensorType& b) {
  const DType result = out_dtype(attrs, a.dtype);
  if (!attrs.has(out_type<float>) || !is_integer(a.dtype) || !is_integer(b.dtype)) require_same_dtype(a, b);
  require_dtype<"needs numbers, use cast<T>">(a, a.dtype != DType::boolean && result != DType::boolean);
  require_dtype<"out_type must be floating for these operands">(a, is_floating(result) || !is_floating(a.dtype));
  return result;
}

namespace detail {
/// The type in which a product of `operand` into `result` is summed.
constexpr DType accumulator_dtype(DType operand, DType result) {
  if (is_floating(result))
    return operand == DType::float64 || result == DType::float64 ? DType::float64 : DType::float32;
  return size_of(result) == 8 ? DType::int64 : DType::int32;
}
/// Whether a product's operands reach its kernel as 8-bit numbers, instead of in the type of its sums.
constexpr bool multiplies_bytes(DType a, DType b, DType result) {
  return is_byte(a) && is_byte(b) && accumulator_dtype(a, result) == DType::int32;
}
}  // namespace detail

template <>
struct Rel<op::Matmul> {
  static constexpr TensorType infer(auto attrs, TensorType a, TensorType b) {
    require<"needs at least one axis">(a, a.rank > 0 && b.rank > 0);
    const DType dtype = product_dtype(attrs, a, b);
    require<"inner dimensions differ">(a.dim(-1) == b.dim(b.rank > 1 ? -2 : 0));
    TensorType result = broadcast(a.leading(a.rank - 2), b.leading(b.rank - 2));
    if (a.rank > 1) result.append(a.dim(-2));
    if (b.rank > 1) result.append(b.dim(-1));
    return result.with_dtype(dtype);
  }
};

template <>
struct Rel<op::Contract> {
  static constexpr TensorType infer(auto attrs, TensorType a, TensorType b) {
    require<"needs at least two axes">(a, a.rank > 1 && b.rank > 1);
    if (detail::is_byte(a.dtype) && detail::is_byte(b.dtype))
      return Rel<op::Matmul>::infer(attrs, a.with_dtype(DType::int32), b.with_dtype(DType::int32));
    if (a.dtype == DType::bfloat16) return Rel<op::Matmul>::infer(attrs, a, b).with_dtype(DType::float32);
    require_dtype<"needs float, double, int32_t or int64_t">(a, a.dtype == detail::accumulator_dtype(a.dtype, a.dtype));
    return Rel<op::Matmul>::infer(attrs, a, b);
  }
};
template <>
struct Primitive<op::Contract> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto, const TensorType& a,
                            const TensorType& b) {
    // A device multiplies 16-bit numbers as they are.
    const int left = uncast(graph, a.node), right = uncast(graph, b.node);
    const DType given = graph.nodes[left].dtype;
    const bool narrow =
        graph.on_device && detail::is_half(given) && graph.nodes[right].dtype == given && a.dtype == DType::float32;
    return graph.with_operand(narrow ? left : a.node)
        .with_operand(narrow ? right : b.node)
        .add(detail::Kind::contract, result);
  }
  static constexpr int uncast(const detail::Graph& graph, int id) {
    return graph.is_map(id, Opcode::cast) ? graph.operand(graph.nodes[id], 0) : id;
  }
};

template <>
struct Lower<op::Matmul> {
  /// Whether a product is so small, for certain, that plain loops beat the set-up of the tiled kernel. Down long
  /// columns they do not, since each sum waits for the last.
  static constexpr bool is_tiny(const detail::StaticType& a, const detail::StaticType& b) {
    constexpr index_t limit = 4096;
    index_t work = b.rank == 2 && b.dims[1].is_constant() && a.rank < max_rank ? b.dims[1].constant : limit + 1;
    for (int at = 0; at < a.rank && work <= limit; ++at)
      work = a.dims[at].is_constant() ? work * detail::smaller(a.dims[at].constant, limit + 1) : limit + 1;
    return work <= limit && (b.dims[1].constant <= 1 || a.dims[a.rank - 1].constant <= 64);
  }

  template <class Sum>
  static constexpr auto multiply(auto a, auto b) {
    if constexpr (b.rank == 1) {
      return squeeze(multiply<Sum>(a, expand_dims(b, axis<1>)), axis<-1>);
    } else if constexpr (a.rank == 1) {
      return squeeze(multiply<Sum>(expand_dims(a, axis<0>), b), axis<-2>);
    } else if constexpr (is_tiny(a.static_type, b.static_type)) {
      return sum(expand_dims(as_type<Sum>(a), axis<-1>) * as_type<Sum>(b), axis<-2>);
    } else {
      return call<op::Contract>(a, b);
    }
  }

  static constexpr auto apply(auto attrs, auto a, auto b) {
    constexpr DType result = out_dtype(decltype(attrs){}, a.static_type.dtype);
    using Sum = element_for<detail::accumulator_dtype(a.static_type.dtype, result)>;
    constexpr bool paired = a.static_type.dtype == DType::bfloat16 && std::same_as<Sum, float>;
    if constexpr (paired || detail::multiplies_bytes(a.static_type.dtype, b.static_type.dtype, result)) {
      return as_type<element_for<result>>(multiply<Sum>(a, b));
    } else {
      return as_type<element_for<result>>(multiply<Sum>(as_type<Sum>(a), as_type<Sum>(b)));
    }
  }
};
/// NumPy's `matmul`: leading axes broadcast, and a vector acts as a row on the left or a column on the right.
WEFT_FUNCTION(matmul, op::Matmul);

template <>
struct Rel<op::Dense> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType weight) {
    require<"the weight must have two axes">(x, weight.rank == 2);
    require<"needs at least one axis">(x, x.rank > 0);
    const DType dtype = product_dtype(attrs, x, weight);
    require<"inner dimensions differ">(x.dim(-1) == weight.dim(1));
    const Size outputs = attrs.has(units<0>) ? Size(attrs.get(units<0>).value) : weight.dim(0);
    require<"the weight must have one row per unit">(weight.dim(0) == outputs);
    return x.with_dim(-1, outputs).with_dtype(dtype);
  }
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType weight, TensorType bias) {
    const TensorType result = infer(attrs, x, weight);
    require_same_dtype(result, bias);
    require<"the bias must have one axis">(x, bias.rank == 1);
    require<"one bias per output">(bias.dim(0) == weight.dim(0));
    return result;
  }
};
template <>
struct Lower<op::Dense> {
  static constexpr auto apply(auto attrs, auto x, auto weight, auto... bias) {
    return (matmul(x, transpose(weight), attrs) + ... + bias);
  }
};
/// `dense(x, weight)` or `dense(x, weight, bias)`: (..., K) x (N, K) -> (..., N).
WEFT_FUNCTION(dense, op::Dense);

}  // namespace weft
