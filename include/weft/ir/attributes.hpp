// Keyword arguments of ops.
#pragma once

#include <boost/hana/basic_tuple.hpp>
#include <concepts>
#include <type_traits>
#include <utility>

#include <weft/ir/relation.hpp>
#include <weft/support/text.hpp>

namespace weft {

/// Names an attribute: `struct Groups : AttributeKey<"groups"> {};`.
template <detail::Text Name>
struct AttributeKey {
  static constexpr const char* name = Name.chars;
};

namespace detail {
template <class Key>
concept NamesAttribute = std::convertible_to<decltype(Key::name), const char*>;
}  // namespace detail

/// An attribute known at compile time: a flag, an integer or a list of them.
///
///     template <index_t Count> constexpr Attribute<Groups, Count> groups;
template <detail::NamesAttribute Key, index_t... Values>
struct Attribute {
  using key = Key;
  static constexpr int size = sizeof...(Values);
  static constexpr index_t values[sizeof...(Values) + 1] = {Values..., 0};
  static constexpr index_t value = values[0];
};

/// Names an attribute that holds text, as one value for each byte: `TextAttribute<Key, "text">`.
template <detail::Text Name>
struct TextKey : AttributeKey<Name> {
  using holds_text = void;
};

namespace detail {
template <class Key>
concept HoldsText = requires { typename Key::holds_text; };

template <class Key, Text Letters, std::size_t... Position>
Attribute<Key, static_cast<unsigned char>(Letters.chars[Position])...> spell_out(std::index_sequence<Position...>);
}  // namespace detail
template <detail::HoldsText Key, detail::Text Letters>
using TextAttribute = decltype(detail::spell_out<Key, Letters>(std::make_index_sequence<sizeof(Letters.chars) - 1>{}));

/// An attribute that holds a run-time number. In `Lower`, its `value()` is an operand for other ops, and in a
/// `Kernel` it is the number. `Value` is `double` or `index_t`.
///
///     constexpr auto alpha(double value) { return number_attribute<Alpha>(value); }
template <class Key, class Value>
struct NumberAttribute {
  using key = Key;
  boost::hana::basic_tuple<Value> parts;

  constexpr Value value() const { return boost::hana::at_c<0>(parts); }
};

template <detail::NamesAttribute Key, class Value>
constexpr auto number_attribute(Value value) {
  return NumberAttribute<Key, Value>{boost::hana::make_basic_tuple(value)};
}

template <class... Members>
struct Attrs;

namespace detail {

template <class T>
inline constexpr bool is_attrs = false;
template <class... Members>
inline constexpr bool is_attrs<Attrs<Members...>> = true;

template <class T>
concept Keyed = requires { typename T::key; };
template <class T>
concept AttributeLike = Keyed<T> || is_attrs<T>;

template <class Key, class Member>
inline constexpr bool holds_key = false;
template <class Key, Keyed Member>
inline constexpr bool holds_key<Key, Member> = std::same_as<Key, typename Member::key>;
template <class Key, class... Members>
inline constexpr bool holds_key<Key, Attrs<Members...>> = (holds_key<Key, Members> || ...);

}  // namespace detail

/// The attributes of one call. Passed on to another op, it acts as all of them; that op ignores those it does not
/// know, and an attribute written before it takes precedence.
template <class... Members>
struct Attrs {
  boost::hana::basic_tuple<Members...> parts;

  /// Whether an attribute of this kind was given: `attrs.has(keepdims)`, `attrs.has(axis<0>)`.
  template <detail::Keyed Like>
  static constexpr bool has(Like) {
    return detail::holds_key<typename Like::key, Attrs>;
  }

  /// The attribute of the same kind as `fallback`, or else `fallback`: `attrs.get(axis<-1>).value`.
  template <detail::Keyed Fallback>
  constexpr auto get(Fallback fallback) const {
    constexpr std::size_t position = detail::first_true({detail::holds_key<typename Fallback::key, Members>..., true});
    if constexpr (position == sizeof...(Members)) {
      return fallback;
    } else if constexpr (detail::is_attrs<std::remove_cvref_t<decltype(boost::hana::at_c<position>(parts))>>) {
      return boost::hana::at_c<position>(parts).get(fallback);
    } else {
      return boost::hana::at_c<position>(parts);
    }
  }
};

namespace attr {
struct None : AttributeKey<""> {};  // lists no attribute, for an op that takes none
struct Axis : AttributeKey<"axis"> {};
struct KeepDims : AttributeKey<"keepdims"> {};
struct OutType : AttributeKey<"out_type"> {};
}  // namespace attr

/// One axis, or several. Negative ones count from the end.
template <index_t Axis>
inline constexpr Attribute<attr::Axis, Axis> axis{};
template <index_t... Axes>
inline constexpr Attribute<attr::Axis, Axes...> axes{};

/// Keeps reduced axes, with extent 1.
inline constexpr Attribute<attr::KeepDims> keepdims{};

/// The element type of the result.
template <Element T>
inline constexpr Attribute<attr::OutType, static_cast<index_t>(dtype_of<T>)> out_type{};

/// The `out_type` among `attrs`, or else `fallback`.
template <class... Members>
constexpr DType out_dtype(const Attrs<Members...>& attrs, DType fallback) {
  return attrs.has(out_type<float>) ? static_cast<DType>(attrs.get(out_type<float>).value) : fallback;
}

/// The one axis that `given` names among `rank` axes, counted from the front.
template <index_t... Axes>
constexpr int one_axis(const TensorType& operand, Attribute<attr::Axis, Axes...> given, int rank) {
  require<"takes exactly one axis">(operand, given.size == 1);
  return operand.leading(rank).axis(given.value) % max_rank;
}
template <index_t... Axes>
constexpr int one_axis(const TensorType& operand, Attribute<attr::Axis, Axes...> given) {
  return one_axis(operand, given, operand.rank);
}

/// One bit for each axis that `attrs` names among `rank` axes; all of them if it names none.
template <class... Members>
constexpr unsigned axis_set(const TensorType& operand, const Attrs<Members...>& attrs, int rank) {
  if (!attrs.has(axes<>)) return (1U << rank) - 1;
  const auto given = attrs.get(axes<>);
  unsigned set = 0;
  for (int i = 0; i < given.size; ++i) {
    const unsigned bit = 1U << operand.leading(rank).axis(given.values[i]);
    require<"an axis is repeated">(operand, (set & bit) == 0);
    set |= bit;
  }
  return set;
}
template <class... Members>
constexpr unsigned axis_set(const TensorType& operand, const Attrs<Members...>& attrs) {
  return axis_set(operand, attrs, operand.rank);
}

constexpr bool in_set(unsigned set, int axis) { return (set >> axis & 1U) != 0; }

}  // namespace weft
