// Ranges of integers, and what each operation of a size program does to them.
#pragma once

#include <cstdint>

#include <weft/shape/sizes.hpp>
#include <weft/support/config.hpp>

namespace weft::detail {
namespace intervals {  // so that its operators hide none of weft's

/// The integers from `low` to `high`, both included. INT64_MIN and INT64_MAX stand for no bound, and arithmetic
/// saturates to them.
struct Interval {
  index_t low, high;
};

inline constexpr Interval any_integer{INT64_MIN, INT64_MAX}, no_integer{INT64_MAX, INT64_MIN};

inline namespace WEFT_ISA {

constexpr bool is_empty(Interval a) { return a.low > a.high; }
constexpr bool contains(Interval a, index_t value) { return a.low <= value && value <= a.high; }
constexpr bool is_unbounded(index_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

/// Keeps INT64_MAX out of `low` and INT64_MIN out of `high`, where they would be taken for infinities.
constexpr Interval between(index_t low, index_t high) {
  return {smaller(low, INT64_MAX - 1), larger(high, INT64_MIN + 1)};
}
constexpr Interval common(Interval a, Interval b) { return {larger(a.low, b.low), smaller(a.high, b.high)}; }
constexpr Interval hull(Interval a, Interval b) {
  return is_empty(a) ? b : is_empty(b) ? a : Interval{smaller(a.low, b.low), larger(a.high, b.high)};
}
/// Drops `value` if it is at an end.
constexpr Interval without(Interval a, index_t value) {
  if (is_unbounded(value)) return a;
  return {a.low + (a.low == value ? 1 : 0), a.high - (a.high == value ? 1 : 0)};
}

/// `a op b` for two bounds. A sum's must be of the same side.
inline index_t combine_bounds(SizeOp op, index_t a, index_t b) {
  bool beyond = is_unbounded(a) || (op != SizeOp::divide && is_unbounded(b));
  const index_t exact = compute_size(op, a, b, beyond);
  if (!beyond || (op == SizeOp::multiply && (a == 0 || b == 0))) return exact;
  if (op == SizeOp::add) return (is_unbounded(b) ? b : a) < 0 ? INT64_MIN : INT64_MAX;
  return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

inline Interval over_corners(SizeOp op, Interval a, Interval b) {
  if (is_empty(a) || is_empty(b)) return no_integer;
  if (a.low >= 0 && b.low > 0) {
    const bool falls = op == SizeOp::divide;
    return between(combine_bounds(op, a.low, falls ? b.high : b.low),
                   combine_bounds(op, a.high, falls ? b.low : b.high));
  }
  const index_t corners[] = {combine_bounds(op, a.low, b.low), combine_bounds(op, a.low, b.high),
                             combine_bounds(op, a.high, b.low), combine_bounds(op, a.high, b.high)};
  Interval result = no_integer;
  for (const index_t corner : corners) result = hull(result, between(corner, corner));
  return result;
}

inline Interval operator+(Interval a, Interval b) {
  return between(combine_bounds(SizeOp::add, a.low, b.low), combine_bounds(SizeOp::add, a.high, b.high));
}
inline Interval operator*(Interval a, Interval b) { return over_corners(SizeOp::multiply, a, b); }
inline Interval operator-(Interval a) {
  const auto negated = [](index_t bound) { return is_unbounded(bound) ? ~bound : -bound; };
  return is_empty(a) ? no_integer : between(negated(a.high), negated(a.low));
}
inline Interval operator-(Interval a, Interval b) { return a + -b; }
/// Rounds down, and leaves out a divisor of 0.
inline Interval operator/(Interval a, Interval b) {
  return hull(over_corners(SizeOp::divide, a, common(b, {INT64_MIN, -1})),
              over_corners(SizeOp::divide, a, common(b, {1, INT64_MAX})));
}

/// Holds every value that `compute_size` gives, without overflow, on members of `a` and `b`.
inline Interval result_range(SizeOp op, Interval a, Interval b) {
  if (is_empty(a) || is_empty(b)) return no_integer;
  switch (op) {
    case SizeOp::add: return a + b;
    case SizeOp::subtract: return a - b;
    case SizeOp::multiply: return a * b;
    case SizeOp::divide:
      if (a.low == INT64_MIN && contains(b, -1)) return any_integer;  // that quotient wraps
      return hull(a / b, contains(b, 0) ? Interval{0, 0} : no_integer);
    case SizeOp::minimum: return {smaller(a.low, b.low), smaller(a.high, b.high)};
    case SizeOp::maximum: return {larger(a.low, b.low), larger(a.high, b.high)};
    case SizeOp::equal: return {a.low == b.high && a.high == b.low ? 1 : 0, is_empty(common(a, b)) ? 0 : 1};
    case SizeOp::less: return {a.high < b.low ? 1 : 0, a.low < b.high ? 1 : 0};
    default: return hull(without(a, 1), contains(a, 1) ? b : no_integer);
  }
}

/// Holds every value of one operand, the left one if `left`, that gives a member of `result` with a member of `other`.
inline Interval operand_range(SizeOp op, bool left, Interval result, Interval other) {
  const Interval one{1, 1}, upward{0, INT64_MAX};
  switch (op) {
    case SizeOp::add: return result - other;
    case SizeOp::subtract: return left ? result + other : other - result;
    case SizeOp::multiply:
      if (contains(result, 0) && contains(other, 0)) return any_integer;
      return common(result / other, -(-result / other));  // the quotient is exact, so it may be rounded either way
    case SizeOp::divide:
      return left && other.low > 0 ? hull(result * other, (result + one) * other - one) : any_integer;
    case SizeOp::minimum: return other.low > result.high ? result : result + upward;
    case SizeOp::maximum: return other.high < result.low ? result : result - upward;
    case SizeOp::equal: return result.low == 1 ? other : any_integer;
    case SizeOp::less:
      if (result.low == 1) return left ? other - upward - one : other + upward + one;
      return result.high == 1 ? any_integer : left ? other + upward : other - upward;
    default: return left ? hull(result, one) : other.low == 1 && other.high == 1 ? result : any_integer;
  }
}

}  // namespace WEFT_ISA
}  // namespace intervals

using intervals::any_integer, intervals::Interval, intervals::no_integer;

}  // namespace weft::detail
