// From real numbers to integers, back, and from one scale to another.
#pragma once

#include <weft/qnn/rounding.hpp>

namespace weft {
namespace qnn {
namespace op {
struct Quantize : Scaled<Op<"qnn.quantize", weft::attr::Axis, weft::attr::OutType, attr::Rounding>> {};
struct Dequantize : Scaled<Op<"qnn.dequantize", weft::attr::Axis, weft::attr::OutType>> {};
struct Requantize : Scaled<Op<"qnn.requantize", weft::attr::Axis, weft::attr::OutType, attr::Rounding>> {};
}  // namespace op

namespace impl {

constexpr bool is_storage(DType type) { return is_narrow(type) || type == DType::int32; }

constexpr TensorType stored_result(auto attrs, const TensorType& x) {
  const DType result = out_dtype(attrs, DType::int8);
  require_dtype<"the result must be an 8- or 16-bit integer, or int32_t">(x, is_storage(result));
  return x.with_dtype(result);
}

template <class Attributes>
using Stored = element_for<out_dtype(Attributes{}, DType::int8)>;

/// A scale as `float`, checked, and shaped as by `aligned`.
template <int After>
constexpr auto float_scale(const TensorLike auto& scale) {
  return aligned<After>(call<op::CheckScale>(as_type<float>(scale)));
}

/// `x * scale`, rounded once. A bare product would be fused into an addition that reads it.
constexpr auto rounded_product(const TensorLike auto& x, const TensorLike auto& scale) { return x * scale + 0; }

}  // namespace impl
}  // namespace qnn

template <>
struct Rel<qnn::op::Quantize> {
  static constexpr TensorType infer(auto attrs, TensorType x, TensorType scale, TensorType zero_point) {
    require_floating(x);
    qnn::impl::require_parameters(attrs, x, scale, zero_point);
    return qnn::impl::stored_result(attrs, x);
  }
};
template <>
struct Lower<qnn::op::Quantize> {
  template <class Attributes>
  static constexpr auto apply(Attributes, auto x, auto scale, auto zero_point) {
    using namespace qnn::impl;
    constexpr int after = axes_after<Attributes, x.rank>;
    const auto whole = rounded<mode_of<Attributes>>(as_type<float>(x) / float_scale<after>(scale));
    return saturated<Stored<Attributes>>(whole, aligned<after>(zero_point));
  }
};

template <>
struct Rel<qnn::op::Dequantize> {
  static constexpr TensorType infer(auto attrs, TensorType q, TensorType scale, TensorType zero_point) {
    const DType result = out_dtype(attrs, DType::float32);
    require_dtype<"needs 8- or 16-bit integers, or int32_t">(q, qnn::impl::is_storage(q.dtype));
    require_dtype<"the result must be float or f16">(q, result == DType::float32 || result == DType::float16);
    qnn::impl::require_parameters(attrs, q, scale, zero_point);
    return q.with_dtype(result);
  }
};
template <>
struct Lower<qnn::op::Dequantize> {
  template <class Attributes>
  static constexpr auto apply(Attributes, auto q, auto scale, auto zero_point) {
    using namespace qnn::impl;
    constexpr int after = axes_after<Attributes, q.rank>;
    const auto real = rounded_product(cast<float>(centred(q, aligned<after>(zero_point))), float_scale<after>(scale));
    if constexpr (constexpr DType result = out_dtype(Attributes{}, DType::float32); result == DType::float32) {
      return real;
    } else {
      return cast<element_for<result>>(clip(real, -65504, 65504));
    }
  }
};

template <>
struct Rel<qnn::op::Requantize> {
  static constexpr TensorType infer(auto attrs, TensorType q, TensorType scale, TensorType zero_point,
                                    TensorType out_scale, TensorType out_zero_point) {
    require_dtype<"needs 8- or 16-bit integers, int32_t or int64_t">(
        q, qnn::impl::is_storage(q.dtype) || q.dtype == DType::int64);
    qnn::impl::require_parameters(attrs, q, scale, zero_point);
    qnn::impl::require_per_tensor(out_scale, out_zero_point);
    return qnn::impl::stored_result(attrs, q);
  }
};
template <>
struct Lower<qnn::op::Requantize> {
  template <class Attributes>
  static constexpr auto apply(Attributes, auto q, auto scale, auto zero_point, auto out_scale, auto out_zero_point) {
    using namespace qnn::impl;
    using T = Stored<Attributes>;
    constexpr int after = axes_after<Attributes, q.rank>;
    const auto x = centred(q, aligned<after>(zero_point));
    const auto whole = rescaled<mode_of<Attributes>, after>(x, out_scale, scale);
    if constexpr (sizeof(T) == 4 && !is_narrow(q.static_type.dtype) && is_floating(whole.static_type.dtype)) {
      // Equal scales must change nothing, and a `float` has only 24 bits.
      const auto same = aligned<after>(as_type<double>(scale) == as_type<double>(out_scale));
      return saturated<T>(where(same, cast<double>(x), cast<double>(whole)), out_zero_point);
    } else {
      return saturated<T>(whole, out_zero_point);
    }
  }
};

namespace qnn {

/// `quantize<T>(x, scale, zero_point)` is `round(x / scale) + zero_point`, saturated; NaN gives 0. Either parameter may
/// be a vector along `axis`, the last by default.
WEFT_TYPED_FUNCTION(quantize, op::Quantize, T);

/// `dequantize(q, scale, zero_point)` is `(q - zero_point) * scale`, as `float` or with `out_type<f16>`.
WEFT_FUNCTION(dequantize, op::Dequantize);

/// `requantize<T>(q, scale, zero_point, out_scale, out_zero_point)` is the same real numbers with other parameters. The
/// first two may be vectors along `axis`.
WEFT_TYPED_FUNCTION(requantize, op::Requantize, T);

}  // namespace qnn
}  // namespace weft
