// Gives products `bf16` operands.
#pragma once

#include <weft/ops/convolutions.hpp>
#include <weft/passes/rewrite.hpp>

namespace weft {
namespace detail {

template <class>
struct MixedPrecision {
  template <class Product>
  static constexpr auto narrow_operands() {
    using namespace pattern;
    const auto in_float = [](Value call) {
      return call.dtype() == DType::float32 && call.operand(0).dtype() == DType::float32;
    };
    return pass::rule(such_that(match<Product>(_1, _2, rest, attributes(_3)), in_float),
                      [](auto x, auto weight, [[maybe_unused]] auto attrs, auto... bias) {
                        const auto left = cast<bf16>(x);
                        if constexpr (IsConvolution<Product>) {
                          return call<Product>(left, cast<bf16>(weight), bias..., out_type<float>, attrs);
                        } else {
                          return call<Product>(left, cast<bf16>(weight), bias..., out_type<float>);
                        }
                      });
  }

  static constexpr auto rules() {
    return pass::rewrite(narrow_operands<op::Dense>(), narrow_operands<op::Matmul>(), narrow_operands<op::Conv2d>());
  }
};

}  // namespace detail

namespace pass {

/// Rounds the `float` operands of `dense`, `matmul` and `conv2d` to `bf16`. Sums, biases and all other values stay
/// `float`.
template <TypedFunction Function>
constexpr auto mixed_precision(Function module) {
  return detail::run_rules<detail::MixedPrecision>(module);
}

}  // namespace pass
}  // namespace weft
