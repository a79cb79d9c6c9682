// SGD and Adam, with PyTorch's formulas. Each is a `fn`, so an update fuses with the gradient that it reads.
#pragma once

#include <weft/grad/ops.hpp>

namespace weft {
namespace optim {

/// The settings of `sgd` with momentum.
struct Sgd {
  double rate = 1e-3, momentum = 0.9;
  double weight_decay = 0;  // times the parameter, added to its gradient
  WEFT_FIELDS(rate, momentum, weight_decay);
};

/// The settings of `adam`.
struct Adam {
  double rate = 1e-3, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8;
  double weight_decay = 0;  // applied to the parameter itself, as in AdamW
  WEFT_FIELDS(rate, beta1, beta2, epsilon, weight_decay);
};

/// What `adam` remembers: running means of each gradient and of its square, and the number of steps.
template <class Moments, class Count>
struct AdamState {
  Moments mean, square;
  Count steps;
  WEFT_FIELDS(mean, square, steps);
};

}  // namespace optim

namespace detail {

template <class T>
concept Trained = TensorLike<T> && is_floating(T::static_type.dtype);

template <class T>
concept ParameterSet = TensorLike<T> || Tree<T> || IsResults<T> || IsPending<T>;

/// `make(leaves...)` in place of each leaf of `own` whose parameter is a floating tensor.
template <class Own, class Make, class Parameters, class... Others>
constexpr auto updated(const Own& own, const Make& make, const Parameters& parameters, const Others&... others) {
  static_assert((same_form<Parameters, Others>() && ...),
                "the parameters, the gradients and the state differ in their members");
  const auto one = [&]<class Leaf>(const auto& old, const Leaf& parameter, const auto&... rest) {
    if constexpr (Trained<Leaf>) {
      return renamed_like(old, typed_like(old, make(widen(parameter), renamed_like(parameter, widen(rest))...)));
    } else {
      return old;
    }
  };
  return map_leaves(one, own, parameters, others...);
}

struct ZeroMoments {
  constexpr auto operator()(auto parameters) const {
    const auto zeros = []<class Leaf>(const Leaf& leaf) {
      if constexpr (TensorLike<Leaf>) {
        return zeros_as<compute_type<typename Leaf::element_type>>(leaf);
      } else {
        return leaf;
      }
    };
    return map_leaves(zeros, parameters);
  }
};
struct FirstAdamState {
  constexpr auto operator()(auto parameters) const {
    const auto zeros = ZeroMoments{}(parameters);
    return std::tuple{zeros, zeros, trace(module_in(parameters), hold_number<DType::int64>(0))};
  }
};

struct SgdStep {
  constexpr auto operator()(auto parameters, auto gradients, auto rate) const {
    return updated(parameters, [&](auto p, auto g) { return p - g * rate; }, parameters, gradients);
  }
  constexpr auto operator()(auto parameters, auto velocity, auto gradients, auto settings) const {
    const auto push = [&](auto p, auto v, auto g) { return v * settings.momentum + (g + p * settings.weight_decay); };
    const auto next = updated(velocity, push, parameters, velocity, gradients);
    return std::tuple{(*this)(parameters, next, settings.rate), next};
  }
};

struct AdamStep {
  constexpr auto operator()(auto parameters, auto state, auto gradients, auto settings) const {
    const auto first = [&](auto, auto m, auto g) { return m + (g - m) * (1 - settings.beta1); };
    const auto second = [&](auto, auto v, auto g) { return v * settings.beta2 + g * g * (1 - settings.beta2); };
    state.mean = updated(state.mean, first, parameters, state.mean, gradients);
    state.square = updated(state.square, second, parameters, state.square, gradients);
    state.steps = state.steps + 1;
    const auto steps = cast<double>(state.steps);
    const auto pace = settings.rate / (1 - pow(settings.beta1, steps)), boost = rsqrt(1 - pow(settings.beta2, steps));
    const auto move = [&](auto p, auto m, auto v) {
      return p * (1 - settings.rate * settings.weight_decay) -
             m * typed_like(p, pace) / (sqrt(v) * typed_like(p, boost) + settings.epsilon);
    };
    return std::tuple{updated(parameters, move, parameters, state.mean, state.square), state};
  }
};

}  // namespace detail

namespace optim::inline WEFT_ISA {

/// `sgd(params, gradients, rate)` gives the next parameters. `sgd(params, velocity, gradients, Sgd{...})` gives a tuple
/// of those and the next velocity. Members that are not floating tensors stay as they are.
///
///     assign(std::tie(params, velocity), optim::sgd(params, velocity, gradients, optim::Sgd{.rate = 0.1}));
inline constexpr Fn<detail::SgdStep> sgd{};
/// `adam(params, state, gradients, Adam{...})` gives a tuple of the next parameters and the next state.
inline constexpr Fn<detail::AdamStep> adam{};

/// The first velocity for `sgd`: zeros like `parameters`, with `float` in place of `f16` and `bf16`.
template <detail::ParameterSet Parameters>
auto sgd_state(const Parameters& parameters) {
  return eval(Fn<detail::ZeroMoments>{}(parameters));
}
/// The first state for `adam`.
template <detail::ParameterSet Parameters>
auto adam_state(const Parameters& parameters) {
  auto [mean, square, steps] = eval(Fn<detail::FirstAdamState>{}(parameters));
  return AdamState<decltype(mean), decltype(steps)>{std::move(mean), std::move(square), std::move(steps)};
}

}  // namespace optim::inline WEFT_ISA
}  // namespace weft
