// What an expression keeps of its arguments: tensors are shared, and numbers take an element type.
#pragma once

#include <boost/hana/basic_tuple.hpp>
#include <string>
#include <utility>

#include <weft/ir/trace.hpp>

namespace weft::detail {

template <class T>
concept WeakNumber = requires { typename T::number_type; };
template <class T>
concept TracedSize = TypedExtent<T> && Tracing<T>::traced;
/// Whether these make a `NumberVar`, unless there is a tensor among them.
template <class... Arguments>
concept NumbersInFn =
    (WeakNumber<Arguments> || ...) || ((TracedSize<Arguments> || ...) && (std::floating_point<Arguments> || ...));
template <class T>
inline constexpr bool is_range = false;
template <class... Parts>
inline constexpr bool is_range<Range<Parts...>> = true;
template <class... Parts>
inline constexpr bool is_range<RangeVar<Parts...>> = true;

template <class T, Dim... D>
WEFT_INLINE Shared<T, D...> hold_tensor(Tensor<T, D...>& tensor) {
  return {{}, TensorAccess::shared(tensor)};
}
template <class T, Dim... D>
WEFT_INLINE Shared<const T, D...> hold_tensor(const Tensor<T, D...>& tensor) {
  return {{}, TensorAccess::shared(tensor)};
}

/// A call to a model or a session. It is compiled apart, so as an operand it is evaluated first.
template <class T>
concept IsPending = requires { typename std::remove_cvref_t<T>::pending_type; };

/// What an expression keeps of a tensor operand.
template <class Operand>
WEFT_INLINE constexpr auto hold_operand(Operand&& operand) {
  if constexpr (requires { hold_tensor(operand); }) {
    return hold_tensor(operand);
  } else if constexpr (IsPending<Operand>) {
    return hold_tensor(eval(operand));
  } else {
    return std::remove_cvref_t<Operand>(static_cast<Operand&&>(operand));
  }
}

/// The element type that an argument has, or would have on its own; `void` if it is no kind of number.
template <class Argument>
constexpr auto own_type() {
  if constexpr (TensorLike<Argument>) {
    return std::type_identity<typename Argument::element_type>{};
  } else if constexpr (WeakNumber<Argument>) {
    return std::type_identity<typename Argument::number_type>{};
  } else if constexpr (Number<Argument>) {
    return std::type_identity<element_for<dtype_of<Argument>>>{};
  } else {
    return std::type_identity<std::conditional_t<TypedExtent<Argument>, index_t, void>>{};
  }
}
template <class Argument>
using OwnType = typename decltype(own_type<Argument>())::type;

template <class Value>
[[noreturn]] WEFT_COLD void fail_number(Value value, DType dtype) {
  fail<ValueError>("the number " + std::to_string(value) + " does not fit " + name_of(dtype));
}

template <class T, class Value>
WEFT_INLINE constexpr T checked_number(Value value) {
  const auto converted = static_cast<T>(value);  // NOLINT(bugprone-signed-char-misuse)
  if constexpr (std::integral<T> && PlainInteger<Value> && !std::same_as<T, Value>) {
    if (static_cast<Value>(converted) != value || (converted > T{}) != (value > Value{}))
      fail_number(value, dtype_of<T>);
  }
  return converted;
}

/// A number as a scalar of type `Wanted`. One that cannot take that type keeps its own, which the relation refuses.
template <DType Wanted, class Value>
WEFT_INLINE constexpr auto hold_number(const Value& value) {
  constexpr DType own = dtype_of<OwnType<Value>>;
  constexpr bool adopts = is_floating(Wanted) || !is_floating(own);
  using T = element_for<(adopts ? Wanted : own)>;
  if constexpr (Number<Value>) {
    return Scalar<T, Held<compute_type<T>>>{
        {}, boost::hana::make_basic_tuple(Held<compute_type<T>>{checked_number<compute_type<T>>(value)})};
  } else {
    return Scalar<T, Value>{{}, boost::hana::make_basic_tuple(value)};
  }
}

template <class T>
concept IntegerScalar = TensorLike<T> && T::static_type.rank == 0 && is_integer(T::static_type.dtype);

// Defined with the ops.
template <IntegerScalar Operand>
constexpr auto as_int64(const Operand& scalar);

/// What an expression keeps of any argument.
template <bool IsSize, DType Numbers, bool ScalarIsSize = false, class Argument>
WEFT_INLINE constexpr auto hold(Argument&& argument) {
  using Plain = std::remove_cvref_t<Argument>;
  if constexpr (ScalarIsSize && IntegerScalar<Plain>) {
    auto wide = as_int64(hold_operand(static_cast<Argument&&>(argument)));
    return ScalarSize<decltype(wide)>{boost::hana::make_basic_tuple(std::move(wide))};
  } else if constexpr (TensorLike<Plain>) {
    return hold_operand(static_cast<Argument&&>(argument));
  } else if constexpr (IsSize && ExtentLike<Plain>) {
    return static_cast<Widened<Plain>>(argument);
  } else if constexpr (Element<OwnType<Plain>>) {
    return hold_number<Numbers>(argument);
  } else if constexpr (AttributeLike<Plain> || is_range<Plain>) {
    return Plain(argument);
  } else {
    return Unusable{};
  }
}

}  // namespace weft::detail
