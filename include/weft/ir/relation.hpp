// What a type relation works with: sizes, conditions on them, tensor types and `require`.
#pragma once

#include <concepts>

#include <weft/shape/extent.hpp>
#include <weft/shape/sizes.hpp>
#include <weft/support/dtype.hpp>
#include <weft/support/error.hpp>

namespace weft {

struct Condition;

/// An integer inside a relation: a constant, symbolic, or known only at run time. One body of code serves all three.
/// Division rounds down.
struct Size {
  detail::Sizes* table = nullptr;
  detail::Ref ref = 0;

  constexpr Size() = default;
  constexpr Size(detail::Sizes* sizes, detail::Ref value) : table(sizes), ref(value) {}
  template <class Integer>
    requires(detail::PlainInteger<Integer> || detail::IsConstant<Integer>)
  constexpr Size(Integer value) : ref(static_cast<index_t>(value)) {}  // NOLINT(google-explicit-constructor)

  /// Whether this is known, at compile time, to be `value`.
  constexpr bool is(index_t value) const { return ref == value; }
  constexpr bool is_constant() const { return detail::is_fixed(ref); }
  constexpr bool is_dyn() const { return !is_constant() && table->is_dyn(ref); }

  constexpr Size apply(detail::SizeOp op, Size other) const {
    detail::Sizes* sizes = table != nullptr ? table : other.table;
    bool overflow = false;
    return {sizes, sizes != nullptr ? sizes->make(op, ref, other.ref) : compute_size(op, ref, other.ref, overflow)};
  }
  friend constexpr Size operator+(Size a, Size b) { return a.apply(detail::SizeOp::add, b); }
  friend constexpr Size operator-(Size a, Size b) { return a.apply(detail::SizeOp::subtract, b); }
  friend constexpr Size operator*(Size a, Size b) { return a.apply(detail::SizeOp::multiply, b); }
  friend constexpr Size operator/(Size a, Size b) { return a.apply(detail::SizeOp::divide, b); }
  friend constexpr Size operator%(Size a, Size b) { return a - a / b * b; }
  friend constexpr Size operator-(Size a) { return Size(0) - a; }
  constexpr Size at_most(Size limit) const { return apply(detail::SizeOp::minimum, limit); }
  constexpr Size at_least(Size limit) const { return apply(detail::SizeOp::maximum, limit); }
};

/// A statement about sizes, which may be proved, refuted, or left for run time.
struct Condition {
  Size truth;  // 1 or 0

  friend constexpr Condition operator!(Condition a) { return {a.truth.apply(detail::SizeOp::less, 1)}; }
  friend constexpr Condition operator&&(Condition a, Condition b) { return {a.truth * b.truth}; }
  friend constexpr Condition operator||(Condition a, Condition b) { return {a.truth.at_least(b.truth)}; }

  /// `then` if this holds, else `otherwise`.
  constexpr Size choose(Size then, Size otherwise) const { return truth * then + (!*this).truth * otherwise; }
};

namespace detail {
template <class Left, class Right>
concept SizePair = (std::same_as<Left, Size> && std::convertible_to<Right, Size>) ||
                   (std::same_as<Right, Size> && std::convertible_to<Left, Size>);
}  // namespace detail

#define WEFT_SIZE_COMPARISON(sign, negation, op, first, second)               \
  template <class Left, class Right>                                          \
    requires detail::SizePair<Left, Right>                                    \
  constexpr Condition operator sign(Left a, Right b) {                        \
    return negation Condition{Size(first).apply(detail::SizeOp::op, second)}; \
  }
WEFT_SIZE_COMPARISON(==, , equal, a, b)
WEFT_SIZE_COMPARISON(!=, !, equal, a, b)
WEFT_SIZE_COMPARISON(<, , less, a, b)
WEFT_SIZE_COMPARISON(>, , less, b, a)
WEFT_SIZE_COMPARISON(<=, !, less, b, a)
WEFT_SIZE_COMPARISON(>=, !, less, a, b)
#undef WEFT_SIZE_COMPARISON

/// A `range(start, stop, step)` operand, as a relation sees it.
struct SizeRange {
  Size start, stop, step;
  bool has_start, has_stop;
};

/// The type of an operand or a result, as a relation sees it. A mistake, such as an axis out of range, is recorded
/// and gives a harmless value, so a relation needs no early returns.
struct TensorType {
  DType dtype = DType::float32;
  int rank = 0;
  detail::Ref extents[max_rank] = {};
  detail::Sizes* table = nullptr;
  int node = -1;  // the primitive that computes this value, once there is one

  /// `axis` counted from the front.
  constexpr int axis(index_t axis) const {
    if (axis >= -rank && axis < rank) return static_cast<int>(axis < 0 ? axis + rank : axis);
    table->require(0, detail::Fault::shape, "an axis is out of range");
    return 0;
  }
  constexpr Size dim(index_t at) const { return {table, extents[axis(at)]}; }
  /// The product of the extents from axis `first` up to, but not including, axis `last`.
  constexpr Size size(int first = 0, int last = max_rank) const {
    Size product(table, 1);
    for (int at = first; at < last && at < rank; ++at) product = product * Size(table, extents[at]);
    return product;
  }

  constexpr TensorType& append(Size extent) {
    if (table == nullptr) table = extent.table;
    if (rank < max_rank) {
      extents[rank++] = extent.ref;
    } else {
      table->require(0, detail::Fault::shape, "a tensor has at most 8 axes");
    }
    return *this;
  }
  constexpr TensorType with_dim(index_t at, Size extent) const {
    TensorType result = *this;
    result.extents[axis(at)] = extent.ref;
    return result;
  }
  constexpr TensorType with_dtype(DType type) const {
    TensorType result = *this;
    result.dtype = type;
    return result;
  }
  /// The first `count` axes; `leading(0)` is a scalar to which axes can be appended.
  constexpr TensorType leading(int count) const {
    TensorType result = *this;
    result.rank = count < 0 ? 0 : count;
    return result;
  }
};

/// The type with these dimensions, whose element type is T or `dtype`.
template <std::convertible_to<Size>... Dims>
constexpr TensorType tensor_type(DType dtype, Dims... dims) {
  TensorType result;
  result.dtype = dtype;
  (result.append(dims), ...);
  return result;
}
template <Element T, std::convertible_to<Size>... Dims>
constexpr TensorType tensor_type(Dims... dims) {
  return tensor_type(dtype_of<T>, dims...);
}

/// A compile error if `condition` is provably false, nothing if it is provably true, and otherwise a run-time check
/// that throws `Kind`. The message is `op: Cause: shapes`. An equation also tells the compiler that its sides are one.
template <detail::Text Cause, class Kind = ShapeError>
  requires(std::same_as<Kind, ShapeError> || std::same_as<Kind, ValueError> || std::same_as<Kind, IndexError>)
constexpr void require(Condition condition) {
  using detail::Fault;
  constexpr Fault fault = std::same_as<Kind, ShapeError>   ? Fault::shape
                          : std::same_as<Kind, ValueError> ? Fault::value
                                                           : Fault::index;
  if (!condition.truth.is(1)) condition.truth.table->require(condition.truth.ref, fault, Cause.chars);
}

/// A compile error unless `holds`, which is about ranks or attributes. `operand` is any of the relation's operands.
template <detail::Text Cause, class Operand>
  requires(std::same_as<Operand, TensorType> || std::same_as<Operand, Size>)
constexpr void require(const Operand& operand, bool holds) {
  if (!holds) operand.table->require(0, detail::Fault::shape, Cause.chars);
}

/// The same for element types, which the message shows instead of shapes.
template <detail::Text Cause>
constexpr void require_dtype(const TensorType& operand, bool holds) {
  if (!holds) operand.table->require(0, detail::Fault::type, Cause.chars);
}

constexpr void require_same_dtype(const TensorType& a, const TensorType& b) {
  require_dtype<"element types differ, use cast<T>">(a, a.dtype == b.dtype);
}
constexpr void require_floating(const TensorType& operand) {
  require_dtype<"needs a floating type, use cast<T>">(operand, is_floating(operand.dtype));
}

namespace detail {

constexpr void require_numbers(const TensorType& operand) {
  require_dtype<"needs numbers, use cast<T>">(operand, operand.dtype != DType::boolean);
}

/// Whether an extent can be broadcast to `wanted`.
constexpr Condition stretches_to(Size own, Size wanted) {
  return own.is(1) ? own == 1 : own.is_dyn() ? own == wanted || own == 1 : own == wanted;
}

}  // namespace detail

/// The extent to which two extents broadcast. Only the constant 1 and a `dyn` that is 1 stretch.
constexpr Size broadcast(Size a, Size b) {
  if (a.ref == b.ref || b.is(1)) return a;
  if (a.is(1)) return b;
  if (b.is_dyn() && !a.is_dyn()) return broadcast(b, a);
  Condition fits = a == b;
  if (a.is_dyn()) fits = fits || a == 1;
  if (b.is_dyn()) fits = fits || b == 1;
  require<"shapes do not broadcast">(fits);
  if (b.is_dyn()) return a.apply(detail::SizeOp::broadcast, b);
  return a.is_constant() ? a : b.is_constant() || a.is_dyn() ? b : a;
}

/// The shape to which two shapes broadcast, aligned at their last axes, with the element type of `a`.
constexpr TensorType broadcast(const TensorType& a, const TensorType& b) {
  TensorType result = a;
  result.rank = detail::larger(a.rank, b.rank);
  for (int back = 1; back <= result.rank; ++back) {
    const detail::Ref left = back <= a.rank ? a.extents[a.rank - back] : 1,
                      right = back <= b.rank ? b.extents[b.rank - back] : 1;
    result.extents[result.rank - back] =
        left == right ? left : broadcast(Size(a.table, left), Size(a.table, right)).ref;
  }
  return result;
}

}  // namespace weft
