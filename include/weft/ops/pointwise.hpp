// Ops that work element by element, on operands that broadcast.
#pragma once

#include <weft/ir/call.hpp>

namespace weft {
namespace op {

/// The element types that an elementwise op takes.
enum class Domain : std::uint8_t { any, numbers, floats, integers, bits, truth };

/// An op that is one Opcode. With `Swapped`, its two operands change places.
template <detail::Text Name, Opcode Code, int Arity, Domain Takes, bool Swapped = false>
struct Elementwise : Op<Name, attr::None> {
  static constexpr Opcode opcode = Code;
  static constexpr int arity = Arity;
  static constexpr Domain domain = Takes;
  static constexpr bool swapped = Swapped;
};

struct Cast : Op<"cast", attr::OutType> {};
struct Where : Op<"where", attr::None> {
  static constexpr int own_type = 0;
};
struct Clip : Op<"clip", attr::None> {};
struct Square : Op<"square", attr::None> {};
struct Rsqrt : Op<"rsqrt", attr::None> {};
struct IsNan : Op<"isnan", attr::None> {};

}  // namespace op

/// The relation of an op whose operands share an element type and broadcast.
template <op::Domain Takes, int Least = 1, int Most = Least>
struct ElementwiseRel {
  template <std::same_as<TensorType>... Rest>
    requires(sizeof...(Rest) + 1 >= Least && sizeof...(Rest) + 1 <= Most)
  static constexpr TensorType infer(auto, TensorType first, Rest... rest) {
    using op::Domain;
    if (Takes != Domain::truth) (require_same_dtype(first, rest), ...);
    if (Takes == Domain::floats) require_floating(first);
    if (Takes == Domain::numbers) detail::require_numbers(first);
    if (Takes == Domain::integers) require_dtype<"needs integers">(first, is_integer(first.dtype));
    if (Takes == Domain::bits) require_dtype<"needs integers or bool">(first, !is_floating(first.dtype));
    ((first = broadcast(first, rest)), ...);
    return first;
  }
};

namespace detail {
template <class Tag>
concept IsElementwise = std::same_as<decltype(Tag::opcode), const Opcode>;

constexpr bool compares(Opcode code) { return code >= Opcode::equal && code <= Opcode::less_equal; }
}  // namespace detail

template <detail::IsElementwise Tag>
struct Rel<Tag> {
  template <std::same_as<TensorType>... Operands>
    requires(sizeof...(Operands) == Tag::arity)
  static constexpr TensorType infer(auto attrs, Operands... operands) {
    const TensorType result = ElementwiseRel<Tag::domain, Tag::arity>::infer(attrs, operands...);
    return detail::compares(Tag::opcode) || Tag::domain == op::Domain::truth ? result.with_dtype(DType::boolean)
                                                                             : result;
  }
};

template <detail::IsElementwise Tag>
struct Primitive<Tag> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto, const TensorType& first,
                            const auto&... rest) {
    // Only bit operations work on `bool` itself; it is ordered as 0 and 1.
    const bool ordered = first.dtype == DType::boolean && Tag::domain == op::Domain::any;
    const DType working = Tag::domain == op::Domain::truth ? DType::boolean : ordered ? DType::uint8 : first.dtype;
    const int operands[] = {graph.cast(first.node, working), graph.cast(rest.node, working)...};
    for (int i = 0; i < Tag::arity; ++i) graph.with_operand(operands[Tag::swapped ? Tag::arity - 1 - i : i]);
    const TensorType computed = detail::compares(Tag::opcode) ? result : result.with_dtype(working);
    return graph.cast(graph.add(detail::Kind::map, computed, 0, static_cast<int>(Tag::opcode)), result.dtype);
  }
};

#define WEFT_ELEMENTWISE(function, Tag, name, code, arity, domain, swapped)        \
  namespace op {                                                                   \
  struct Tag : Elementwise<name, Opcode::code, arity, Domain::domain, swapped> {}; \
  }                                                                                \
  WEFT_FUNCTION(function, op::Tag)
#define WEFT_FLOATING(function, Tag)      \
  template <detail::TracedSize Operand>   \
  constexpr auto function(Operand size) { \
    return function(1.0 * size);          \
  }                                       \
  WEFT_ELEMENTWISE(function, Tag, #function, function, 1, floats, false)

// An operator needs a fixed number of parameters, so it cannot use WEFT_FUNCTION.
#define WEFT_UNARY_OPERATOR(sign, Tag, name, code, domain)                               \
  namespace op {                                                                         \
  struct Tag : Elementwise<name, Opcode::code, 1, Domain::domain> {};                    \
  }                                                                                      \
  template <detail::HasTensor Operand>                                                   \
    requires detail::accepts<op::Tag, Operand>                                           \
  WEFT_INLINE constexpr auto operator sign(Operand&& operand) {                          \
    return detail::Invocation<op::Tag, Operand>::apply(static_cast<Operand&&>(operand)); \
  }                                                                                      \
  template <detail::HasTensor Operand, class Why = detail::Refusal<op::Tag, Operand>>    \
    requires(!detail::accepts<op::Tag, Operand>)                                         \
  auto operator sign(Operand&&) WEFT_REFUSED
#define WEFT_OPERATOR(sign, Tag, name, code, domain, swapped)                                                       \
  namespace op {                                                                                                    \
  struct Tag : Elementwise<name, Opcode::code, 2, Domain::domain, swapped> {};                                      \
  }                                                                                                                 \
  template <class Left, detail::OperandBeside<Left> Right>                                                          \
    requires detail::accepts<op::Tag, Left, Right>                                                                  \
  WEFT_INLINE constexpr auto operator sign(Left&& left, Right&& right) {                                            \
    return detail::Invocation<op::Tag, Left, Right>::apply(static_cast<Left&&>(left), static_cast<Right&&>(right)); \
  }                                                                                                                 \
  template <class Left, class Right, class Why = detail::OperatorRefusal<op::Tag, Left, Right>>                     \
  auto operator sign(Left&&, Right&&) WEFT_REFUSED

namespace detail {
template <class Right, class Left>
concept OperandBeside = HasTensor<Left, Right> && Element<OwnType<std::remove_cvref_t<Left>>> &&
                        Element<OwnType<std::remove_cvref_t<Right>>>;

template <class Tag, class Left, OperandBeside<Left> Right>
  requires(!accepts<Tag, Left, Right>)
using OperatorRefusal = Refusal<Tag, Left, Right>;
}  // namespace detail

/// Arithmetic. Integers wrap, and their `/` and `%` round down, as NumPy's `//` and `%` do; dividing one by 0 gives 0.
WEFT_OPERATOR(+, Add, "add", add, numbers, false);
WEFT_OPERATOR(-, Subtract, "subtract", subtract, numbers, false);
WEFT_OPERATOR(*, Multiply, "multiply", multiply, numbers, false);
WEFT_OPERATOR(/, Divide, "divide", divide, numbers, false);
WEFT_OPERATOR(%, Remainder, "remainder", remainder, numbers, false);
WEFT_UNARY_OPERATOR(-, Negate, "negate", negate, numbers);

/// Comparisons give `bool` tensors.
WEFT_OPERATOR(==, Equal, "equal", equal, any, false);
WEFT_OPERATOR(!=, NotEqual, "not_equal", not_equal, any, false);
WEFT_OPERATOR(<, Less, "less", less, any, false);
WEFT_OPERATOR(<=, LessEqual, "less_equal", less_equal, any, false);
WEFT_OPERATOR(>, Greater, "greater", less, any, true);
WEFT_OPERATOR(>=, GreaterEqual, "greater_equal", less_equal, any, true);

/// Logic takes any element type, in which all but zero is true. Both sides are always evaluated.
WEFT_OPERATOR(&&, LogicalAnd, "logical_and", bit_and, truth, false);
WEFT_OPERATOR(||, LogicalOr, "logical_or", bit_or, truth, false);
WEFT_UNARY_OPERATOR(!, LogicalNot, "logical_not", bit_not, truth);

/// Bit operations.
WEFT_OPERATOR(&, BitAnd, "bit_and", bit_and, bits, false);
WEFT_OPERATOR(|, BitOr, "bit_or", bit_or, bits, false);
WEFT_OPERATOR(^, BitXor, "bit_xor", bit_xor, bits, false);
WEFT_UNARY_OPERATOR(~, BitNot, "bit_not", bit_not, bits);
WEFT_OPERATOR(<<, ShiftLeft, "shift_left", shift_left, integers, false);
WEFT_OPERATOR(>>, ShiftRight, "shift_right", shift_right, integers, false);

/// `minimum` and `maximum` give NaN if either operand is NaN.
WEFT_ELEMENTWISE(minimum, Minimum, "minimum", minimum, 2, any, false);
WEFT_ELEMENTWISE(maximum, Maximum, "maximum", maximum, 2, any, false);
WEFT_ELEMENTWISE(pow, Power, "pow", power, 2, numbers, false);
WEFT_ELEMENTWISE(abs, Abs, "abs", abs, 1, numbers, false);
WEFT_ELEMENTWISE(sign, Sign, "sign", sign, 1, numbers, false);

/// The functions of `<cmath>`, for floating tensors, and inside a `fn` for run-time numbers and sizes. `round` takes
/// ties to even.
WEFT_FLOATING(sqrt, Sqrt);
WEFT_FLOATING(exp, Exp);
WEFT_FLOATING(expm1, Expm1);
WEFT_FLOATING(log, Log);
WEFT_FLOATING(log1p, Log1p);
WEFT_FLOATING(sin, Sin);
WEFT_FLOATING(cos, Cos);
WEFT_FLOATING(tanh, Tanh);
WEFT_FLOATING(erf, Erf);
WEFT_FLOATING(floor, Floor);
WEFT_FLOATING(ceil, Ceil);
WEFT_FLOATING(round, Round);

#undef WEFT_ELEMENTWISE
#undef WEFT_FLOATING
#undef WEFT_UNARY_OPERATOR
#undef WEFT_OPERATOR

template <>
struct Rel<op::Cast> {
  static constexpr TensorType infer(auto attrs, TensorType x) { return x.with_dtype(out_dtype(attrs, x.dtype)); }
};
template <>
struct Primitive<op::Cast> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto, const TensorType& x) {
    return graph.cast(x.node, result.dtype);
  }
};
/// `cast<T>(x)`. A floating value is truncated and saturates, with NaN giving 0; an integer wraps.
WEFT_TYPED_FUNCTION(cast, op::Cast, T);

/// For use in a `Lower`: `x` as type T, with no call if it has that type already.
template <Element T, TensorLike Value>
constexpr auto as_type(const Value& x) {
  if constexpr (dtype_of<T> == Value::static_type.dtype) {
    return x;
  } else {
    return cast<T>(x);
  }
}
/// For use in a `Lower`: `x` in the type in which formulas over it should be computed.
template <TensorLike Value>
constexpr auto widen(const Value& x) {
  return as_type<compute_type<typename Value::element_type>>(x);
}
/// For use in a `Lower`: `result` in the element type of `like`.
template <TensorLike Like>
constexpr auto typed_like(const Like&, const TensorLike auto& result) {
  return as_type<typename Like::element_type>(result);
}

template <>
struct Rel<op::Where> {
  static constexpr TensorType infer(auto, TensorType condition, TensorType a, TensorType b) {
    require_dtype<"the condition must be bool">(condition, condition.dtype == DType::boolean);
    require_same_dtype(a, b);
    return broadcast(broadcast(a, b), condition);
  }
};
template <>
struct Primitive<op::Where> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto, const auto&... operands) {
    return graph.map(Opcode::select, result, operands.node...);
  }
};
/// `where(condition, a, b)` is `a` where the condition holds, and `b` elsewhere.
WEFT_FUNCTION(where, op::Where);

template <>
struct Rel<op::Clip> : ElementwiseRel<op::Domain::numbers, 3> {};
template <>
struct Lower<op::Clip> {
  static constexpr auto apply(auto, auto x, auto low, auto high) { return minimum(maximum(x, low), high); }
};
/// `clip(x, low, high)`.
WEFT_FUNCTION(clip, op::Clip);

template <>
struct Rel<op::Square> : ElementwiseRel<op::Domain::numbers> {};
template <>
struct Lower<op::Square> {
  static constexpr auto apply(auto, auto x) { return x * x; }
};
/// `x * x`.
WEFT_FUNCTION(square, op::Square);

template <>
struct Rel<op::Rsqrt> : ElementwiseRel<op::Domain::floats> {};
template <>
struct Lower<op::Rsqrt> {
  static constexpr auto apply(auto, auto x) { return typed_like(x, 1 / sqrt(widen(x))); }
};
/// `1 / sqrt(x)`.
WEFT_FUNCTION(rsqrt, op::Rsqrt);

template <>
struct Rel<op::IsNan> {
  static constexpr TensorType infer(auto, TensorType x) { return x.with_dtype(DType::boolean); }
};
template <>
struct Lower<op::IsNan> {
  static constexpr auto apply(auto, auto x) { return x != x; }  // NOLINT(misc-redundant-expression)
};
/// Whether each element is NaN.
WEFT_FUNCTION(isnan, op::IsNan);

template <detail::IntegerScalar Operand>
constexpr auto detail::as_int64(const Operand& scalar) {
  return as_type<index_t>(scalar);
}

}  // namespace weft
