// The scalar operations and reducers that every back end implements.
#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace weft {

/// One operation on elements. Operands share one type, except that `select` takes a `bool` first.
enum class Opcode : std::uint8_t {
  // Any number type. Integers wrap; their `divide` and `remainder` round down, as Python's do, and give 0 for a
  // divisor of 0. A floating `remainder` takes the divisor's sign. `minimum` and `maximum` propagate NaN.
  add,
  subtract,
  multiply,
  divide,
  remainder,
  power,
  minimum,
  maximum,
  negate,
  abs,
  sign,
  // Integers and `bool`. A shift by a negative count or by the width or more shifts every bit out.
  bit_and,
  bit_or,
  bit_xor,
  bit_not,
  shift_left,
  shift_right,
  // Floating types. `round` takes ties to even.
  sqrt,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  tanh,
  erf,
  floor,
  ceil,
  round,
  // These give `bool`.
  equal,
  not_equal,
  less,
  less_equal,
  select,
  // Floating to integer truncates and saturates, and NaN gives 0. Integer to integer wraps.
  cast,
};

/// How a reduction combines elements. `arg_max` and `arg_min` give the first position, and NaN wins.
enum class Reducer : std::uint8_t { sum, product, maximum, minimum, arg_max, arg_min };

namespace detail {

/// What combines two elements; of a reducer that gives a position, what finds the element there.
constexpr Opcode opcode_of(Reducer how) {
  if (how <= Reducer::product) return how == Reducer::sum ? Opcode::add : Opcode::multiply;
  return how == Reducer::maximum || how == Reducer::arg_max ? Opcode::maximum : Opcode::minimum;
}

/// The element that changes nothing when it is combined with another.
template <class T>
constexpr T identity_of(Reducer how) {
  using Limits = std::numeric_limits<T>;
  if (how <= Reducer::product) return how == Reducer::sum ? T{0} : T{1};
  const bool largest = opcode_of(how) == Opcode::maximum;
#if !__FINITE_MATH_ONLY__
  if constexpr (Limits::has_infinity) return largest ? -Limits::infinity() : Limits::infinity();
#endif
  return largest ? Limits::lowest() : Limits::max();
}

/// The type in which short runs are combined, so that the error of a sum does not grow with its length.
template <Reducer How, class T>
using LongTotal = std::conditional_t<How <= Reducer::product && std::same_as<T, float>, double, T>;

}  // namespace detail
}  // namespace weft
