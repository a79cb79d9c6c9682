// What forms are written with.
//
// A form gives a call its meaning: `apply(site, operands...)`. `site.get<"name">(fallback)` is an attribute,
// `attempt<Tag>(site, arguments...)` records an op, and `forward_to` does so with the site's other attributes.
#pragma once

#include <weft/ops/pointwise.hpp>
#include <weft/text/values.hpp>

namespace weft::detail::text::form {

template <class Tag, class Site, class... Arguments>
constexpr auto forward_to(Site site, Arguments... arguments) {
  return site.template call<Tag>(arguments...);
}

template <class Tag>
struct Direct {
  static constexpr auto apply(auto site, auto... operands) { return forward_to<Tag>(site, operands...); }
};

template <index_t Count>
using Indices = std::make_integer_sequence<index_t, Count>;

template <class Site, Text Name, class Fallback>
using Given = decltype(std::declval<Site>().template get<Name>(Fallback{}));

/// The integer or the truth that an attribute holds.
template <class Site, Text Name, index_t Fallback>
inline constexpr index_t integer = Given<Site, Name, Whole<Fallback>>::value;

template <class Value>
inline constexpr const char* letters_of = "?";
template <char... Letters>
inline constexpr const char* letters_of<Quoted<Letters...>> = Quoted<Letters...>::chars;

/// Whether an attribute is this string; one that is absent is the empty one.
template <class Site, Text Name, Text Wanted>
inline constexpr bool says = word_of(letters_of<Given<Site, Name, Quoted<>>>) == Wanted.chars;

template <class Site, Text... Names>
concept Integers = (Integral<Given<Site, Names, Whole<0>>> && ...);

template <class Site, class Value>
concept HasAxis = TensorLike<Value> && Integers<Site, "axis">;

/// The `axis` attribute, counted from the front.
template <class Site, int Rank, index_t Fallback>
inline constexpr index_t front_axis =
    integer<Site, "axis", Fallback> + (integer<Site, "axis", Fallback> < 0 ? Rank : 0);

template <class Value>
concept IntegerValued = is_whole<Value> || (Element<OwnType<Value>> && is_integer(dtype_of<OwnType<Value>>));

using BadAxis = Refused<"an axis is out of range">;

template <TensorLike Value>
constexpr auto extents_of(const Value& x) {
  return [&]<index_t... Axis>(std::integer_sequence<index_t, Axis...>) {
    return std::tuple{x.dim(Constant<Axis>{})...};
  }(Indices<Value::rank>{});
}

/// `value` as the type that the `dtype` attribute names, if there is one.
template <class Site, class Value>
constexpr auto as_dtype(Site site, Value value) {
  using Named = Given<Site, "dtype", None>;
  if constexpr (Failed<Value> || std::same_as<Named, None> || std::same_as<Named, Quoted<>> ||
                std::same_as<Named, TypeName<record_type<Value>().dtype>>) {
    return value;
  } else if constexpr (!NamesType<Named>) {
    return Refused<"dtype takes the name of an element type in quotes, such as float32">{};
  } else {
    return attempt<op::Cast>(site, value, as_attribute<attr::OutType>(Named{}));
  }
}

}  // namespace weft::detail::text::form
