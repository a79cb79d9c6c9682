// Algebraic identities that keep every bit of a result, and every check.
#pragma once

#include <bit>

#include <weft/ops/activations.hpp>
#include <weft/ops/creation.hpp>
#include <weft/passes/rewrite.hpp>

namespace weft {
namespace detail {

/// Whether every value of `from` comes back from a cast to `to`.
constexpr bool holds_every(DType from, DType to) {
  if (from == to || from == DType::boolean) return true;
  if (is_floating(from)) return is_floating(to) && size_of(to) > size_of(from);
  if (is_floating(to)) return size_of(to) > size_of(from);
  return size_of(to) > size_of(from) && (is_unsigned(from) || !is_unsigned(to));
}

/// Whether a call has the shape of its operand at run time too, and checks nothing.
constexpr bool keeps_shape(pattern::Value call, int operand) {
  return call.has_type_of(call.operand(operand)) && !call.checks_shapes();
}

/// Whether a value is `Number` throughout. A floating zero must have the sign that `Negative` says.
template <int Number, bool Negative = false>
constexpr bool is_all(pattern::Value value) {
  const bool signed_zero = Number == 0 && is_floating(value.dtype());
  if (value.is<op::Ones, op::Zeros>())
    return value.is<op::Ones>() == (Number == 1) && !(signed_zero && Negative) && !value.checks_shapes();
  return value.all([&](double element) {
    return element == Number && (!signed_zero || (std::bit_cast<index_t>(element) < 0) == Negative);
  });
}

/// Whether operand `Side` of a call is the `Number` that changes nothing, and does not broadcast the other.
template <int Side, int Number, bool Negative = false>
struct HasNeutral {
  constexpr bool operator()(pattern::Value call) const {
    return is_all<Number, Negative>(call.operand(Side)) && keeps_shape(call, 1 - Side);
  }
};

struct FirstArgument {
  constexpr auto operator()(auto first, auto...) const { return first; }
};

template <class Attributes>
constexpr index_t source_axis(index_t at, int rank) {
  constexpr auto order = Attributes{}.get(axes<>);
  return order.size == 0 ? rank - 1 - at : (order.values[at] + rank) % rank;
}

struct JoinTransposes {
  template <class X, class Inner, class Outer>
  constexpr auto operator()(X x, Inner, Outer) const {
    return join<Inner, Outer>(x, std::make_integer_sequence<index_t, X::rank>{});
  }
  template <class Inner, class Outer, class X, index_t... At>
  static constexpr auto join(X x, std::integer_sequence<index_t, At...>) {
    return transpose(x, axes<source_axis<Inner>(source_axis<Outer>(At, X::rank), X::rank)...>);
  }
};

struct DropTranspose {
  template <class X, class Attributes>
  constexpr auto operator()([[maybe_unused]] X x, Attributes) const {
    if constexpr (stays<Attributes>(X::rank)) {
      return x;
    } else {
      return pass::keep;
    }
  }
  template <class Attributes>
  static constexpr bool stays(int rank) {
    int at = 0;
    while (at < rank && source_axis<Attributes>(at, rank) == at) ++at;
    return at == rank;
  }
};

template <class>
struct Identities {
  template <class Tag, int Number, bool Negative = false>
  static constexpr auto drop_right() {
    using namespace pattern;
    return pass::rule(such_that(match<Tag>(_1, anything), HasNeutral<1, Number, Negative>{}), FirstArgument{});
  }
  template <class Tag, int Number, bool Negative = false>
  static constexpr auto drop_left() {
    using namespace pattern;
    return pass::rule(such_that(match<Tag>(anything, _1), HasNeutral<0, Number, Negative>{}), FirstArgument{});
  }

  /// For an op that undoes itself.
  template <class Tag>
  static constexpr auto drop_pair() {
    using namespace pattern;
    const auto keeps_type = [](Value call) { return call.has_type_of(call.operand(0).operand(0)); };
    return pass::rule(such_that(match<Tag>(match<Tag>(_1)), keeps_type), FirstArgument{});
  }

  /// For an op that does nothing the second time.
  template <class Tag>
  static constexpr auto drop_repeat() {
    using namespace pattern;
    return pass::rule(match<Tag>(named(_1, match<Tag>(anything))), FirstArgument{});
  }

  /// For an op that does nothing if it keeps its operand's type.
  template <class Tag>
  static constexpr auto drop_same_type() {
    using namespace pattern;
    const auto is_idle = [](Value call) {
      // With no elements, a `dyn` extent can change unchecked.
      for (int at = 0; at < call.rank(); ++at) {
        if (call.dim(at) == 0) return false;
      }
      return keeps_shape(call, 0);
    };
    return pass::rule(such_that(match<Tag>(_1, others, attributes(_2)), is_idle), FirstArgument{});
  }

  /// For an op that keeps the order of the elements.
  template <class Tag>
  static constexpr auto drop_before_reshape() {
    using namespace pattern;
    const auto inner =
        such_that(match<Tag>(_1, others, attributes(_2)), [](Value call) { return !call.checks_shapes(); });
    return pass::rule(match<op::Reshape>(inner, rest),
                      [](auto x, auto, auto... extents) { return reshape(x, extents...); });
  }

  template <class Tag>
  static constexpr auto join_casts() {
    using namespace pattern;
    const auto loses_nothing = [](Value call) {
      const DType first = call.operand(0).operand(0).dtype(), between = call.operand(0).dtype();
      return holds_every(first, between) && holds_every(first, call.dtype());
    };
    return pass::rule(such_that(match<Tag>(match<Tag>(_1, attributes(_2)), attributes(_3)), loses_nothing),
                      [](auto x, auto, auto attrs) { return call<Tag>(x, attrs); });
  }

  static constexpr auto rules() {
    using namespace pattern;
    return pass::rewrite(
        drop_right<op::Multiply, 1>(), drop_left<op::Multiply, 1>(), drop_right<op::Divide, 1>(),
        drop_right<op::Subtract, 0>(), drop_right<op::Add, 0, true>(), drop_left<op::Add, 0, true>(),
        drop_pair<op::Negate>(), drop_pair<op::LogicalNot>(), drop_pair<op::BitNot>(), drop_repeat<op::Relu>(),
        drop_repeat<op::Abs>(), drop_same_type<op::Cast>(), join_casts<op::Cast>(), drop_same_type<op::MatchCast<>>(),
        drop_same_type<op::Reshape>(), drop_same_type<op::Flatten>(), drop_same_type<op::Squeeze>(),
        drop_same_type<op::BroadcastTo>(), drop_before_reshape<op::Reshape>(), drop_before_reshape<op::Flatten>(),
        drop_before_reshape<op::Squeeze>(), drop_before_reshape<op::ExpandDims>(),
        pass::rule(match<op::Transpose>(match<op::Transpose>(_1, attributes(_2)), attributes(_3)), JoinTransposes{}),
        pass::rule(match<op::Transpose>(_1, attributes(_2)), DropTranspose{}));
  }
};

}  // namespace detail

namespace pass {

/// Drops calls that change nothing, and joins chains of casts, transposes and reshapes. `x * 0` stays, and so does a
/// floating `x + 0`, which changes -0.
template <TypedFunction Function>
constexpr auto simplify(Function module) {
  return detail::run_rules<detail::Identities>(module);
}

}  // namespace pass
}  // namespace weft
