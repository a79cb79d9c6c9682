// The left-hand sides of rewrite rules. A pattern is an empty object, whose type does the matching.
#pragma once

#include <weft/ir/fn.hpp>
#include <weft/passes/value.hpp>

namespace weft {
namespace detail {

/// The records that a match binds: one for each placeholder, and then the `rest`.
struct Bindings {
  static constexpr int most = 16;
  int ids[most];
  int count;
  unsigned attributes;  // a bit for each that stands for its call's attributes
};

/// One try at matching a pattern.
struct Attempt {
  const Usage& usage;
  unsigned swaps;  // a bit for each `either_order` still to come
  Bindings bound;
};

/// What a pattern is made of: a bit for each placeholder, its `either_order`s, and the attributes that it may bind.
template <unsigned Slots, int Swaps, class Keys>
struct PatternPart {
  static constexpr unsigned slots = Slots;
  static constexpr int swaps = Swaps;
  using keys = Keys;
};
template <class Part>
struct PartOf : Part {};
template <class Key, index_t... Values>
struct PartOf<Attribute<Key, Values...>> : PatternPart<0, 0, Types<>> {};

template <int Swaps, class Keys, class... Parts>
using MadeOf = PatternPart<(0U | ... | PartOf<Parts>::slots), (Swaps + ... + PartOf<Parts>::swaps),
                           decltype((Keys{} + ... + typename PartOf<Parts>::keys{}))>;

template <class T>
concept Pattern = requires { &T::matches; };

template <int Number>
struct Placeholder : PatternPart<1U << (Number - 1), 0, Types<>> {
  static constexpr bool matches(Attempt& attempt, int id) {
    int& bound = attempt.bound.ids[Number - 1];
    if (bound < 0) bound = id;
    return bound == id;
  }
};

struct RestOfOperands : PatternPart<0, 0, Types<>> {};
struct OtherOperands : PatternPart<0, 0, Types<>> {};

template <int Number, class... Keys>
struct AllAttributes : PatternPart<1U << (Number - 1), 0, Types<Keys...>> {};

/// The position of the key with this name, or the number of keys.
template <class... Keys>
constexpr std::size_t find_key(Types<Keys...>, [[maybe_unused]] const char* name) {
  std::size_t position = 0;
  static_cast<void>(((same_name(Keys::name, name) || (++position, false)) || ...));
  return position;
}

/// Walks a call's operands and attributes beside the parts of its pattern.
template <class Keys>
struct CallCursor {
  Attempt& attempt;
  int id, swap;
  const Descriptor& op;
  int operands = 0, attributes = 0;

  template <Pattern Part>
  constexpr bool take(Part) {
    const int position = operands++ ^ swap;
    return position < op.operand_count && Part::matches(attempt, attempt.usage.unit.operand(id, position));
  }
  constexpr bool take(RestOfOperands) {
    Bindings& bound = attempt.bound;
    while (operands < op.operand_count && bound.count < Bindings::most)
      bound.ids[bound.count++] = attempt.usage.unit.operand(id, operands++);
    return true;
  }
  constexpr bool take(OtherOperands) {
    operands = op.operand_count;
    return true;
  }
  template <class Key, index_t... Values>
  constexpr bool take(Attribute<Key, Values...> wanted) {
    const int which = find_attribute(op, Key::name);
    attributes = smaller(attributes + 1, op.attribute_count);
    return which < op.attribute_count && same_values(op.attributes[which], {Key::name, wanted.values, wanted.size});
  }
  template <int Number, class... More>
  constexpr bool take(AllAttributes<Number, More...>) {
    attributes = 0;
    while (attributes < op.attribute_count && find_key(Keys{}, op.attributes[attributes].name) < Keys::count)
      ++attributes;
    attempt.bound.attributes |= Placeholder<Number>::slots;
    return Placeholder<Number>::matches(attempt, id);
  }
};

template <class Tag, int Swaps, class... Parts>
struct CallPattern : MadeOf<Swaps, typename Tag::template keys<Types>, Parts...> {
  static constexpr const char* root = Tag::name;

  static constexpr bool matches(Attempt& attempt, int id) {
    const Record& record = attempt.usage.unit.records[id];
    if (!calls(record, root)) return false;
    CallCursor<typename CallPattern::keys> cursor{attempt, id, static_cast<int>(attempt.swaps & Swaps), *record.op};
    attempt.swaps >>= Swaps;
    return (cursor.take(Parts{}) && ...) && cursor.operands == record.op->operand_count &&
           cursor.attributes == record.op->attribute_count;
  }
};

template <class Inner, class Test, int... Number>
struct Guarded : Inner {
  static constexpr bool matches(Attempt& attempt, int id) {
    return Inner::matches(attempt, id) &&
           Test{}(pattern::Value(attempt.usage, id), pattern::Value(attempt.usage, attempt.bound.ids[Number - 1])...);
  }
};

template <int Number, class Inner>
struct NamedPattern : Inner {
  static constexpr unsigned slots = Placeholder<Number>::slots | Inner::slots;
  static constexpr bool matches(Attempt& attempt, int id) {
    return Placeholder<Number>::matches(attempt, id) && Inner::matches(attempt, id);
  }
};

struct AnyValue : PatternPart<0, 0, Types<>> {
  static constexpr bool matches(Attempt&, int) { return true; }
};

struct UsedOnce {
  constexpr bool operator()(pattern::Value value) const { return value.used_once(); }
};

}  // namespace detail

/// Patterns for `pass::rule`.
namespace pattern {

/// Match any operand, and hand it to the replacement as that argument. One that appears twice is one value.
inline constexpr detail::Placeholder<1> _1{};
inline constexpr detail::Placeholder<2> _2{};
inline constexpr detail::Placeholder<3> _3{};
inline constexpr detail::Placeholder<4> _4{};
inline constexpr detail::Placeholder<5> _5{};
inline constexpr detail::Placeholder<6> _6{};
inline constexpr detail::Placeholder<7> _7{};
inline constexpr detail::Placeholder<8> _8{};
inline constexpr detail::Placeholder<9> _9{};

/// Matches any operand, and binds nothing.
inline constexpr detail::AnyValue anything{};

/// Matches a call's remaining operands, which the replacement gets last: `auto... bias`.
inline constexpr detail::RestOfOperands rest{};
/// Matches them, and binds nothing.
inline constexpr detail::OtherOperands others{};

/// Binds all of a call's attributes, as the `attrs` of a `Lower`. For an op that lists no keys, name them here.
template <class... Keys, int Number>
constexpr detail::AllAttributes<Number, Keys...> attributes(detail::Placeholder<Number>) {
  return {};
}

/// A call: patterns for its operands, then the attributes that it must have. It has no others, unless `attributes`
/// binds them: `match<op::Sum>(_1, axis<0>)`, `match<op::Dense>(_1, _2, rest, attributes(_3))`.
template <OpTag Tag, class... Parts>
constexpr detail::CallPattern<Tag, 0, Parts...> match(Parts...) {
  return {};
}

/// A call with these two operands, in this order or the other.
template <OpTag Tag, detail::Pattern First, detail::Pattern Second>
constexpr detail::CallPattern<Tag, 1, First, Second> either_order(First, Second) {
  return {};
}

/// What matches `Inner` and passes `Test`, which captures nothing. It gets that `Value`, and one for each of these
/// placeholders, which must be bound in `Inner` or to the left of it.
template <detail::Pattern Inner, detail::Stateless Test, int... Number>
constexpr detail::Guarded<Inner, Test, Number...> such_that(Inner, Test, detail::Placeholder<Number>...) {
  return {};
}

/// What matches `Inner` and has no other use, so that rewriting does not compute it twice.
template <detail::Pattern Inner>
constexpr detail::Guarded<Inner, detail::UsedOnce> once(Inner) {
  return {};
}

/// Binds the value that matches `Inner`, besides what `Inner` binds.
template <int Number, detail::Pattern Inner>
constexpr detail::NamedPattern<Number, Inner> named(detail::Placeholder<Number>, Inner) {
  return {};
}

}  // namespace pattern
}  // namespace weft
