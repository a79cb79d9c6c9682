// Functions that are more than one op can be, since they loop or have several results.
#pragma once

#include <weft/ir/fn.hpp>

// Defines `name(operands..., attributes...)` as `Body`, which is written like the body of a `fn`. The relation of `Tag`
// checks the arguments first, so that a mistake is one error on the caller's line.
#define WEFT_FORMULA(name, Tag, Body)                                                                               \
  template <class... Arguments>                                                                                     \
    requires ::weft::detail::HasTensor<Arguments...> && ::weft::detail::accepts<Tag, Arguments...>                  \
  WEFT_INLINE constexpr auto name(Arguments&&... arguments) {                                                       \
    return ::weft::detail::apply_body<Body>(::weft::detail::hold_argument(static_cast<Arguments&&>(arguments))...); \
  }                                                                                                                 \
  template <class... Arguments, class = std::enable_if_t<::weft::detail::HasTensor<Arguments...>>,                  \
            class Why = ::weft::detail::Refusal<Tag, Arguments...>>                                                 \
    requires(!::weft::detail::accepts<Tag, Arguments...>)                                                           \
  auto name(Arguments&&...) WEFT_REFUSED
