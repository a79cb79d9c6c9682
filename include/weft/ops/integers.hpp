// Run-time integers and numbers inside a `fn`: what they need, beyond arithmetic, to behave as C++'s do.
#pragma once

#include <weft/ops/pointwise.hpp>

namespace weft {
inline namespace WEFT_ISA {

/// Inside a `fn` or a `Lower`, an integer scalar as a size: `narrow(x, 0, as_size(sum(mask)))`.
template <Element T>
  requires detail::IntegerScalar<Var<T>>
constexpr SizeVar<dyn> as_size(const Var<T>& scalar) {
  return detail::trace(*scalar.unit, detail::hold<true, DType::int64, true>(scalar));
}

/// What assigning to a `SizeVar` calls.
template <Dim D, detail::ExtentLike Value>
constexpr void assign_size(SizeVar<D>& size, const Value& value) {
  if constexpr (detail::dim_of<Value>.is_dyn()) {
    size.id = detail::trace(*size.unit, static_cast<detail::Widened<Value>>(value)).id;
  } else {
    assign_size(size, value + index_t{0});
  }
}

}  // namespace WEFT_ISA

// Inside a fn, comparing run-time integers gives a `bool` scalar.
#define WEFT_TRACED_COMPARISON(sign, Tag)                              \
  template <detail::ExtentLike Left, detail::ExtentLike Right>         \
    requires detail::TracedSize<Left> || detail::TracedSize<Right>     \
  constexpr auto operator sign(const Left& left, const Right& right) { \
    return call<op::Tag>(left, right);                                 \
  }
WEFT_TRACED_COMPARISON(==, Equal)
WEFT_TRACED_COMPARISON(!=, NotEqual)
WEFT_TRACED_COMPARISON(<, Less)
WEFT_TRACED_COMPARISON(<=, LessEqual)
WEFT_TRACED_COMPARISON(>, Greater)
WEFT_TRACED_COMPARISON(>=, GreaterEqual)
#undef WEFT_TRACED_COMPARISON

#define WEFT_TRACED_UPDATE(sign)                                          \
  template <class Place, class Value>                                     \
    requires(detail::TracedSize<Place> || detail::WeakNumber<Place>)      \
  constexpr Place& operator sign##=(Place & place, const Value & value) { \
    return place = place sign value;                                      \
  }
WEFT_TRACED_UPDATE(+)
WEFT_TRACED_UPDATE(-)
WEFT_TRACED_UPDATE(*)
WEFT_TRACED_UPDATE(/)
WEFT_TRACED_UPDATE(%)
#undef WEFT_TRACED_UPDATE

template <detail::TracedSize Place>
constexpr Place& operator++(Place& place) {
  return place += 1;
}
template <detail::TracedSize Place>
constexpr Place& operator--(Place& place) {
  return place -= 1;
}

#define WEFT_TRACED_INTEGER(name, Tag)               \
  template <detail::ExtentLike... Operands>          \
    requires(detail::TracedSize<Operands> || ...)    \
  constexpr auto name(const Operands&... operands) { \
    return as_size(call<op::Tag>(operands...));      \
  }
WEFT_TRACED_INTEGER(minimum, Minimum)
WEFT_TRACED_INTEGER(maximum, Maximum)
WEFT_TRACED_INTEGER(clip, Clip)
WEFT_TRACED_INTEGER(abs, Abs)
#undef WEFT_TRACED_INTEGER

template <detail::TracedSize Operand>
constexpr auto rsqrt(Operand size) {
  return rsqrt(1.0 * size);
}

}  // namespace weft
