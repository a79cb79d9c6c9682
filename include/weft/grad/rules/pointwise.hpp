// Gradients of pointwise ops. Ties and kinks go as in PyTorch.
#pragma once

#include <weft/grad/ops.hpp>
#include <weft/ops/activations.hpp>

namespace weft {

// `slope` is an expression of `seed`, `x` and the result `y`.
#define WEFT_SLOPE(Tag, slope)                                                                             \
  template <>                                                                                              \
  struct Grad<op::Tag> {                                                                                   \
    static constexpr auto apply(auto, auto, auto seed, [[maybe_unused]] auto y, [[maybe_unused]] auto x) { \
      return slope;                                                                                        \
    }                                                                                                      \
  }
WEFT_SLOPE(Cast, seed);
WEFT_SLOPE(Negate, -seed);
WEFT_SLOPE(Abs, seed* typed_like(seed, sign(x)));
WEFT_SLOPE(Square, seed*(typed_like(seed, x) * 2));
WEFT_SLOPE(Sqrt, seed / (y * 2));
WEFT_SLOPE(Rsqrt, seed*(y* y* y * -0.5));
WEFT_SLOPE(Exp, seed* y);
WEFT_SLOPE(Expm1, seed* exp(x));
WEFT_SLOPE(Log, seed / x);
WEFT_SLOPE(Log1p, seed / (x + 1));
WEFT_SLOPE(Sin, seed* cos(x));
WEFT_SLOPE(Cos, seed * -sin(x));
WEFT_SLOPE(Tanh, seed * (1 - y * y));
WEFT_SLOPE(Erf, seed*(exp(-(x* x)) * 1.1283791670955126));
WEFT_SLOPE(Relu, where(y <= 0, 0, seed));
WEFT_SLOPE(Sigmoid, seed*(y * (1 - y)));
WEFT_SLOPE(Softplus, seed* sigmoid(x));
WEFT_SLOPE(Hardswish, where(x <= -3, 0, where(x < 3, seed*(x * (1.0 / 3) + 0.5), seed)));
#undef WEFT_SLOPE

template <>
struct Grad<op::Sign> : NoGrad {};
template <>
struct Grad<op::Floor> : NoGrad {};
template <>
struct Grad<op::Ceil> : NoGrad {};
template <>
struct Grad<op::Round> : NoGrad {};

template <>
struct Grad<op::Add> {
  static constexpr auto apply(auto, auto, auto seed, auto...) { return seed; }
};
template <>
struct Grad<op::Subtract> {
  static constexpr auto apply(Constant<0>, auto, auto seed, auto...) { return seed; }
  static constexpr auto apply(Constant<1>, auto, auto seed, auto...) { return -seed; }
};
template <>
struct Grad<op::Multiply> {
  static constexpr auto apply(Constant<0>, auto, auto seed, auto, auto, auto b) { return seed * typed_like(seed, b); }
  static constexpr auto apply(Constant<1>, auto, auto seed, auto, auto a, auto) { return seed * typed_like(seed, a); }
};
template <>
struct Grad<op::Divide> {
  static constexpr auto apply(Constant<0>, auto, auto seed, auto, auto, auto b) { return seed / typed_like(seed, b); }
  static constexpr auto apply(Constant<1>, auto, auto seed, auto y, auto, auto b) {
    return -seed * (typed_like(seed, y) / typed_like(seed, b));
  }
};
template <>
struct Grad<op::Remainder> {
  static constexpr auto apply(Constant<0>, auto, auto seed, auto...) { return seed; }
  static constexpr auto apply(Constant<1>, auto, auto seed, auto y, auto a, auto b) {
    return -seed * round(typed_like(seed, (a - y) / b));
  }
};
/// Where the formula would be 0 times infinity, it gets a harmless operand, so that further gradients are finite too.
template <>
struct Grad<op::Power> {
  template <class T>
  static constexpr auto apply(Constant<0>, auto, T seed, T, auto a, auto b) {
    return seed * (b * pow(a, where(a == 0 && b == 0, 0, b - 1)));
  }
  template <class T>
  static constexpr auto apply(Constant<1>, auto, T seed, T y, auto a, auto b) {
    return seed * (y * log(where(a == 0 && b >= 0, 1, a)));
  }
};

namespace detail {
/// Equal operands get half each.
template <class Loses>
struct ChoiceGrad {
  static constexpr auto share(auto seed, auto own, auto other) {
    return where(call<Loses>(own, other), 0, where(own == other, seed * 0.5, seed));
  }
  static constexpr auto apply(Constant<0>, auto, auto seed, auto, auto a, auto b) { return share(seed, a, b); }
  static constexpr auto apply(Constant<1>, auto, auto seed, auto, auto a, auto b) { return share(seed, b, a); }
};
}  // namespace detail
template <>
struct Grad<op::Maximum> : detail::ChoiceGrad<op::Less> {};
template <>
struct Grad<op::Minimum> : detail::ChoiceGrad<op::Greater> {};

template <>
struct Grad<op::Clip> {
  static constexpr auto apply(Constant<0>, auto, auto seed, auto, auto x, auto low, auto high) {
    return where(x >= low && x <= high, seed, 0);
  }
  static constexpr auto apply(Constant<1>, auto, auto seed, auto, auto x, auto low, auto high) {
    return where(x < low && low < high, seed, 0);
  }
  static constexpr auto apply(Constant<2>, auto, auto seed, auto, auto x, auto low, auto high) {
    return where(x > high || high < low, seed, 0);
  }
};

template <>
struct Grad<op::Where> {
  static constexpr auto apply(Constant<1>, auto, auto seed, auto, auto condition, auto...) {
    return where(condition, seed, 0);
  }
  static constexpr auto apply(Constant<2>, auto, auto seed, auto, auto condition, auto...) {
    return where(condition, 0, seed);
  }
};

template <>
struct Grad<op::LeakyRelu> {
  static constexpr auto apply(Constant<0>, auto, auto seed, auto, auto x) { return where(x > 0, seed, seed * 0.01); }
  static constexpr auto apply(Constant<0>, auto, auto seed, auto, auto x, auto slope) {
    return where(x > 0, seed, seed * slope);
  }
  static constexpr auto apply(Constant<1>, auto, auto seed, auto, auto x, auto) { return where(x > 0, 0, seed * x); }
};

}  // namespace weft
