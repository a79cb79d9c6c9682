// The functions that are made from a marked model: for calibration, and in integers.
#pragma once

#include <tuple>

#include <weft/passes/patch.hpp>
#include <weft/qnn/marking.hpp>
#include <weft/qnn/weights.hpp>

namespace weft::qnn::impl {

template <class Unused>
struct ProgramRules {
  using Marking = MarkingRules<Unused>;
  using Integers = IntegerRules<Unused>;

  template <IsMark Tag>
  static constexpr auto tapped() {
    using namespace pattern;
    return pass::rule(match<Tag>(_1, attributes(_2)), [](auto x, auto attrs) { return tap_by_kind(attrs, x); });
  }

  /// Each mark gets a tap of two elements, which `patch` turns into its scale and its zero point.
  template <IsMark Tag>
  static constexpr auto simulated() {
    using namespace pattern;
    return pass::rule(match<Tag>(_1, attributes(_2)), [](auto x, auto attrs) {
      [[maybe_unused]] const auto given = tap_by_kind(attrs, full<float>(sum(x), 2_c));
      if constexpr (std::same_as<Tag, Rounded>) {
        const auto scale = slice(given, 0_c);
        const auto zero = cast<std::uint8_t>(slice(given, 1_c));
        return qnn::dequantize(call<Compared>(qnn::quantize<std::uint8_t>(x, scale, zero), attrs), scale, zero);
      } else {
        return call<Compared>(x, attrs);
      }
    });
  }

  /// A channel's weights span -127 to 127, unless its bias would then leave the sums no room.
  template <OpTag Tag>
  static constexpr auto byte_weights() {
    using namespace pattern;
    return pass::rule(
        match<Tag>(named(_1, match<op::Dequantize>(anything, _2, anything)), match<Weight>(_3), rest, attributes(_4)),
        [](auto x, auto scale, auto weight, auto attrs, auto... bias) {
          auto scales = qnn::symmetric_scales(weight);
          if constexpr (sizeof...(bias) > 0) {
            scales = maximum(scales, weft::abs(bias...) / (scale * 0x1p30));
          }
          const auto bytes = qnn::quantize<std::int8_t>(weight, scales, 0, axis<0>);
          return call<Tag>(x, qnn::dequantize(bytes, scales, 0, axis<0>), bias..., attrs);
        });
  }

  static constexpr auto calibrating() {
    return pass::rewrite(tapped<Rounded>(), tapped<Reported>(), Marking::template drop<Weight>());
  }
  static constexpr auto simulating() { return pass::rewrite(simulated<Rounded>(), simulated<Reported>()); }
  static constexpr auto converting() {
    return Integers::with(byte_weights<weft::op::Conv2d>(), byte_weights<weft::op::Dense>());
  }
  template <bool Taps>
  static constexpr auto finishing() {
    if constexpr (Taps) {
      return pass::rewrite(tapped<Compared>());
    } else {
      return pass::rewrite(Marking::template drop<Compared>());
    }
  }
};

/// The body of the float model, with a tap at each mark.
template <class Function>
struct TappedFloats {
  template <class Weights, class Data>
  constexpr auto operator()(const Weights& weights, const Data& x) const {
    return ProgramRules<Later<Function>>::calibrating()(marked<Function, Weights, Data>())(weights, x);
  }
};

/// The body of the integer model, which is given a scale and a zero point for each of those taps. With `Taps` it has
/// the same ones.
template <class Function, bool Taps>
struct InIntegers {
  template <class Parameters, class Weights, class Data>
  constexpr auto operator()(const Parameters& parameters, const Weights& weights, const Data& x) const {
    using Rules = ProgramRules<Later<Function>>;
    constexpr auto simulated = patch(Rules::simulating()(marked<Function, Weights, Data>()));
    constexpr auto converted = Rules::converting()(pass::dead_code(module_of<simulated, Parameters, Weights, Data>));
    const auto results = Rules::template finishing<Taps>()(converted)(parameters, weights, x);
    if constexpr (Taps) {
      return results;
    } else {
      return std::get<0>(results);
    }
  }
};

}  // namespace weft::qnn::impl
