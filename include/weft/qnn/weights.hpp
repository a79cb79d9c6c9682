// 8-bit weights for `dense` that need no calibration, as transformers use.
#pragma once

#include <weft/qnn/to_integers.hpp>

namespace weft {
namespace qnn {
namespace op {
struct SymmetricScales : Op<"qnn.symmetric_scales", weft::attr::None> {};
struct WeightOnlyDense : Op<"qnn.weight_only_dense", weft::attr::Units> {};
struct DynamicDense : Op<"qnn.dynamic_dense", weft::attr::Units> {};
}  // namespace op

namespace impl {

/// The product of two such scales is still a normal number.
inline constexpr float least_scale = 1e-18F;

/// The scale that maps `largest` to 127. It is never 0, and NaN stays NaN.
constexpr auto symmetric_scale(const TensorLike auto& largest) { return maximum(largest / 127, least_scale); }

struct ScaledDenseRel {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType weight, TensorType scales,
                                    std::same_as<TensorType> auto... bias)
    requires(sizeof...(bias) <= 1)
  {
    require_dtype<"needs float data and scales, and an int8_t weight">(
        x, x.dtype == DType::float32 && scales.dtype == x.dtype && weight.dtype == DType::int8);
    const TensorType result = Rel<weft::op::Dense>::infer(attrs, x, weight.with_dtype(x.dtype), bias...);
    require_per_channel(result, -1, scales, weight.leading(0));
    return result;
  }
};

}  // namespace impl
}  // namespace qnn

template <>
struct Rel<qnn::op::SymmetricScales> {
  static constexpr TensorType infer(auto, TensorType weight) {
    require_floating(weight);
    return tensor_type<float>(weight.dim(0));
  }
};
template <>
struct Lower<qnn::op::SymmetricScales> {
  static constexpr auto apply(auto, auto weight) {
    const auto rows = flatten(expand_dims(as_type<float>(weight), axis<1>), axis<1>);
    return qnn::impl::symmetric_scale(max(abs(rows), axis<1>, allow_empty));
  }
};

template <>
struct Rel<qnn::op::WeightOnlyDense> : qnn::impl::ScaledDenseRel {};
template <>
struct Lower<qnn::op::WeightOnlyDense> {
  /// Once the weight is bound, the product reads it as bytes.
  static constexpr auto apply(auto, auto x, auto weight, auto scales, auto... bias) {
    return dense(x, cast<float>(weight) * qnn::impl::float_scale<1>(scales), bias...);
  }
};

template <>
struct Rel<qnn::op::DynamicDense> : qnn::impl::ScaledDenseRel {};
template <>
struct Lower<qnn::op::DynamicDense> {
  static constexpr auto apply(auto, auto x, auto weight, auto scales, auto... bias) {
    const auto row_scales = qnn::impl::symmetric_scale(max(abs(x), axis<-1>, keepdims, allow_empty));
    const auto sums = dense(cast<std::int8_t>(round(x * (1 / row_scales))), weight, out_type<std::int32_t>);
    return ((cast<float>(sums) * row_scales * qnn::impl::float_scale<0>(scales)) + ... + bias);
  }
};

namespace qnn {

/// For each index along the first axis, the scale with which `quantize<int8_t>(weight, scales, 0, axis<0>)` spans
/// -127 to 127.
WEFT_FUNCTION(symmetric_scales, op::SymmetricScales);

/// `weight_only_dense(x, weight, scales, bias)`, where the bias is optional, is `dense` of `float` data and an `int8_t`
/// weight with a scale for each output. Bind the weight, or it is converted on every call.
WEFT_FUNCTION(weight_only_dense, op::WeightOnlyDense);

/// The same, except that each row of `x` is rounded to 8 bits, with a scale of its own, and the product is in integers.
WEFT_FUNCTION(dynamic_dense, op::DynamicDense);

namespace impl {

/// The body of `Function` with `Tag` in place of each `dense`.
template <OpTag Tag, class Function>
struct WithByteWeights {
  static constexpr auto rule() {
    using namespace pattern;
    const auto in_float = [](Value layer) {
      return layer.dtype() == DType::float32 && layer.operand(0).dtype() == DType::float32;
    };
    return pass::rule(such_that(match<weft::op::Dense>(_1, _2, rest, attributes(_3)), in_float),
                      [](auto x, auto weight, auto attrs, auto... bias) {
                        const auto scales = qnn::symmetric_scales(weight);
                        return call<Tag>(x, qnn::quantize<std::int8_t>(weight, scales, 0, axis<0>), scales, bias...,
                                         attrs);
                      });
  }

  template <class... Arguments>
  constexpr auto operator()(const Arguments&... arguments) const {
    return pass::rewrite(rule())(module_of<Function{}, Arguments...>)(arguments...);
  }
};

}  // namespace impl

/// A `fn` like `f`, in which every `float` `dense` is a `weight_only_dense`. `bind` quantizes the weights, once.
template <class Body>
constexpr auto weight_only(Fn<Body>) {
  return fn(impl::WithByteWeights<op::WeightOnlyDense, Fn<Body>>{});
}
/// The same with `dynamic_dense`.
template <class Body>
constexpr auto dynamic(Fn<Body>) {
  return fn(impl::WithByteWeights<op::DynamicDense, Fn<Body>>{});
}

}  // namespace qnn
}  // namespace weft
