// Tensor Comprehensions: layers in index notation, as a `fn`.
#pragma once

#include <weft/text/comprehension/replay.hpp>

namespace weft {
namespace detail::comprehension {
template <Text Source>
using ProgramOf = Program<text::Enrolled<Source>::hash>;
}  // namespace detail::comprehension

/// The `fn` that this comprehension defines; with several outputs it returns a tuple. A mistake in the text is a
/// compile error that gives its line and column.
///
///     constexpr auto mm = tc<R"(def mm(float(M, K) A, float(K, N) B) -> (C) { C(m, n) +=! A(m, r_k) * B(r_k, n) })">;
template <detail::Text Source>
  requires detail::NoMistake<detail::Reason<detail::comprehension::ProgramOf<Source>>>
inline constexpr Fn<detail::text::Main<detail::comprehension::ProgramOf<Source>>> tc{};

/// Parses a comprehension at run time, and throws as a `ValueError` what `tc` would report before it is given
/// arguments.
template <std::convertible_to<std::string_view> String>
void check_tc(const String& text) {
  const std::string ended = detail::text::within_limit(text);
  const detail::Message mistake =
      detail::comprehension::first_mistake<std::conditional_t<true, char, String>>(ended.c_str(), ended.size());
  if (mistake.size > 0) detail::fail<ValueError>(mistake.chars);
}

}  // namespace weft
