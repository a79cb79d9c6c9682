// Every Opcode on single elements, with the CPU's meaning. `f16` and `bf16` are held as `float`.
#pragma once

#include <cmath>
#include <concepts>
#include <limits>

#include <weft/cuda/thread.hpp>
#include <weft/ir/opcode.hpp>
#include <weft/support/dtype.hpp>

namespace weft::detail::gpu {

/// The type in which +, - and * wrap.
template <class T>
using Wrapping =
    std::conditional_t<std::floating_point<T>, T, std::conditional_t<sizeof(T) == 8, std::uint64_t, unsigned>>;

// Device code may use a constant, but may not call the host function that gives it.
template <class T>
inline constexpr T greatest =
    std::numeric_limits<T>::has_infinity ? std::numeric_limits<T>::infinity() : std::numeric_limits<T>::max();
template <class T>
inline constexpr T least =
    std::numeric_limits<T>::has_infinity ? static_cast<T>(-greatest<T>) : std::numeric_limits<T>::lowest();

template <class T>
WEFT_DEVICE bool is_nan(T a) {
  return a != a;  // NOLINT(misc-redundant-expression)
}
template <class T>
WEFT_DEVICE bool is_negative([[maybe_unused]] T a) {
  if constexpr (std::is_signed_v<T>) {
    return a < 0;
  } else {
    return false;
  }
}

template <class T>
WEFT_DEVICE T multiply_add(T a, T b, T c) {
  if constexpr (std::floating_point<T>) {
    return std::fma(a, b, c);
  } else {
    return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b) + static_cast<Wrapping<T>>(c));
  }
}

/// A `float` whose last bit is set if it is inexact, so that rounding it again to fewer bits is rounding once.
template <class From>
WEFT_DEVICE float rounded_to_odd(From a) {
  if constexpr (std::integral<From> && sizeof(From) == 8) {
    std::uint64_t size = is_negative(a) ? 0 - static_cast<std::uint64_t>(a) : static_cast<std::uint64_t>(a);
    if (size >> 53U != 0) size = (size | ((size & 0x7ffU) + 0x7ffU)) & ~std::uint64_t{0x7ff};
    return rounded_to_odd(is_negative(a) ? -static_cast<double>(size) : static_cast<double>(size));
  } else {
    const auto near = static_cast<float>(a);
    if (std::same_as<From, float> || static_cast<double>(near) == static_cast<double>(a) || is_nan(a)) return near;
    const bool above = std::fabs(static_cast<double>(near)) > std::fabs(static_cast<double>(a));
    return from_bits<float>((from_bits<unsigned>(near) - (above ? 1U : 0U)) | 1U);
  }
}

/// An element of type To, as it is held.
template <class To, class From>
WEFT_DEVICE compute_type<To> converted(From a) {
  if constexpr (HalfFloat<To>) {
    return static_cast<float>(To(rounded_to_odd(a)));
  } else if constexpr (std::same_as<To, bool>) {
    return a != From{};
  } else if constexpr (std::integral<To> && std::floating_point<From>) {
    if (is_nan(a)) return 0;
    if (a >= static_cast<From>(greatest<To>)) return To{greatest<To>};
    return a <= static_cast<From>(least<To>) ? To{least<To>} : static_cast<To>(a);
  } else {
    return static_cast<To>(a);  // NOLINT(bugprone-signed-char-misuse)
  }
}

template <Opcode Operation, std::floating_point T>
WEFT_DEVICE T function(T a) {
  using enum Opcode;
  if constexpr (Operation == sqrt) return std::sqrt(a);
  if constexpr (Operation == exp) return std::exp(a);
  if constexpr (Operation == expm1) return std::expm1(a);
  if constexpr (Operation == log) return std::log(a);
  if constexpr (Operation == log1p) return std::log1p(a);
  if constexpr (Operation == sin) return std::sin(a);
  if constexpr (Operation == cos) return std::cos(a);
  if constexpr (Operation == tanh) return std::tanh(a);
  if constexpr (Operation == erf) return std::erf(a);
  if constexpr (Operation == floor) return std::floor(a);
  if constexpr (Operation == ceil) return std::ceil(a);
  if constexpr (Operation == round) return std::rint(a);
  if constexpr (Operation == abs) return std::fabs(a);
}

template <Opcode Operation, class T>
WEFT_DEVICE T compute(T a) {
  if constexpr (Operation == Opcode::negate) {
    return static_cast<T>(-static_cast<Wrapping<T>>(a));
  } else if constexpr (Operation == Opcode::sign) {
    return a > T{} ? T{1} : is_negative(a) ? static_cast<T>(-1) : a == T{} ? T{} : a;
  } else if constexpr (Operation == Opcode::bit_not && std::same_as<T, bool>) {
    return !a;
  } else if constexpr (Operation == Opcode::bit_not) {
    return static_cast<T>(~a);
  } else if constexpr (std::floating_point<T>) {
    return function<Operation>(a);
  } else {
    static_assert(Operation == Opcode::abs, "this opcode does not take one integer");
    return is_negative(a) ? compute<Opcode::negate>(a) : a;
  }
}

template <Opcode Operation, std::floating_point T>
WEFT_DEVICE T of_own_kind(T a, T b) {
  if constexpr (Operation == Opcode::multiply) {
    // These are never fused with a sum. The scheduler has decided which products are.
    if constexpr (std::same_as<T, float>) return __fmul_rn(a, b);
    if constexpr (std::same_as<T, double>) return __dmul_rn(a, b);
  } else if constexpr (Operation == Opcode::divide) {
    return a / b;
  } else if constexpr (Operation == Opcode::power) {
    return b == 2 ? of_own_kind<Opcode::multiply>(a, a) : std::pow(a, b);
  } else {
    static_assert(Operation == Opcode::remainder, "this opcode does not take two floating numbers");
    const T rest = std::fmod(a, b);
    return rest == 0 ? std::copysign(T{}, b) : (rest < 0) != (b < 0) ? rest + b : rest;
  }
}

template <Opcode Operation, std::integral T>
WEFT_DEVICE T of_own_kind(T a, T b) {
  using enum Opcode;
  [[maybe_unused]] constexpr auto minus_one = static_cast<T>(-1);
  if constexpr (Operation == multiply) {
    return multiply_add(a, b, T{});
  } else if constexpr (Operation == divide || Operation == remainder) {
    if (b == 0 || (is_negative(b) && b == minus_one)) return Operation == divide ? multiply_add(a, b, T{}) : T{};
    const auto rest = static_cast<T>(a % b);
    const bool too_high = rest != 0 && is_negative(rest) != is_negative(b);
    return static_cast<T>(Operation == divide ? a / b - (too_high ? 1 : 0) : rest + (too_high ? b : 0));
  } else if constexpr (Operation == power) {
    if (is_negative(b)) return a != 1 && a != minus_one ? T{} : (b & 1) != 0 ? a : T{1};
    T result = 1;
    for (; b != 0; b = static_cast<T>(b >> 1), a = multiply_add(a, a, T{}))
      result = (b & 1) != 0 ? multiply_add(result, a, T{}) : result;
    return result;
  } else if constexpr (Operation == shift_left || Operation == shift_right) {
    if (static_cast<std::uint64_t>(b) >= 8 * sizeof(T))
      return Operation == shift_right && is_negative(a) ? minus_one : T{};
    return Operation == shift_left ? static_cast<T>(static_cast<Wrapping<T>>(a) << b) : static_cast<T>(a >> b);
  } else {
    return static_cast<T>(Operation == bit_and ? a & b : Operation == bit_or ? a | b : a ^ b);
  }
}

template <Opcode Operation, class T>
WEFT_DEVICE auto compute(T a, T b) {
  using enum Opcode;
  if constexpr (Operation == add) {
    return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
  } else if constexpr (Operation == subtract) {
    return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
  } else if constexpr (Operation == minimum || Operation == maximum) {
    return (Operation == minimum ? b < a : b > a) || is_nan(b) ? b : a;
  } else if constexpr (Operation >= equal) {
    return Operation == equal ? a == b : Operation == not_equal ? a != b : Operation == less ? a < b : a <= b;
  } else {
    return of_own_kind<Operation>(a, b);
  }
}

template <Opcode Operation, class T>
  requires(Operation == Opcode::select)
WEFT_DEVICE T compute(bool condition, T a, T b) {
  return condition ? a : b;
}

}  // namespace weft::detail::gpu
