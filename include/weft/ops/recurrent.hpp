// Recurrent layers, with PyTorch's weights and gate order.
#pragma once

#include <weft/ir/formula.hpp>
#include <weft/ops/activations.hpp>
#include <weft/ops/contractions.hpp>
#include <weft/ops/control.hpp>
#include <weft/ops/reshape.hpp>

namespace weft {
namespace op {
/// Checks all operands of a recurrent layer, and gives its input's share of the gates, for every step at once.
template <detail::Text Name, int Gates, int States, bool Sequence>
struct Recurrent : Op<Name, attr::None> {
  static constexpr int gates = Gates, states = States, time_axes = Sequence ? 1 : 0;
};
struct Gru : Recurrent<"gru", 3, 1, true> {};
struct GruCell : Recurrent<"gru_cell", 3, 1, false> {};
struct Lstm : Recurrent<"lstm", 4, 2, true> {};
struct LstmCell : Recurrent<"lstm_cell", 4, 2, false> {};
}  // namespace op

namespace detail {
template <class Tag>
concept IsRecurrent = requires { Tag::time_axes; };
}  // namespace detail

template <detail::IsRecurrent Tag>
struct Rel<Tag> {
  template <std::same_as<TensorType>... Rest>
    requires(sizeof...(Rest) == Tag::states + 2 || sizeof...(Rest) == Tag::states + 4)
  static constexpr TensorType infer(auto, TensorType x, Rest... rest) {
    const TensorType all[] = {rest...}, &w_ih = all[Tag::states], &w_hh = all[Tag::states + 1];
    require_floating(x);
    (require_same_dtype(x, rest), ...);
    require<"the input has too few axes">(x, x.rank > Tag::time_axes);
    require<"the weights must have two axes">(x, w_ih.rank == 2 && w_hh.rank == 2);
    const Size hidden = w_hh.dim(1), gates = hidden * Tag::gates;
    require<"the weights need a row for each gate of each unit">(w_ih.dim(0) == gates);
    require<"the weights need a row for each gate of each unit">(w_hh.dim(0) == gates);
    require<"the input and its weight differ in width">(x.dim(-1) == w_ih.dim(1));
    for (const TensorType* state = all; state != &w_ih; ++state) {
      require<"a state must have the axes of one step's input">(x, state->rank == x.rank - Tag::time_axes);
      for (int back = 1; back <= state->rank && back <= x.rank; ++back)
        require<"a state must have one value per sample and unit">(state->dim(-back) ==
                                                                   (back == 1 ? hidden : x.dim(-back)));
    }
    for (const TensorType* bias = &w_hh + 1; bias != all + sizeof...(Rest); ++bias) {
      require<"a bias must have one axis">(x, bias->rank == 1);
      require<"one bias for each gate of each unit">(bias->dim(0) == gates);
    }
    return x.with_dim(-1, w_ih.dim(0)).with_dtype(detail::is_half(x.dtype) ? DType::float32 : x.dtype);
  }
};

template <detail::IsRecurrent Tag>
struct Lower<Tag> {
  template <class Input>
  static constexpr auto apply(auto, Input x, auto... rest) {
    const std::tuple all{rest...};
    const auto product = dense(x, std::get<Tag::states>(all), out_type<compute_type<typename Input::element_type>>);
    if constexpr (sizeof...(rest) == Tag::states + 2) {
      return product;
    } else if constexpr (Tag::states == 1) {  // the reset gate scales a GRU's other bias
      return product + widen(std::get<3>(all));
    } else {
      return product + (widen(std::get<4>(all)) + widen(std::get<5>(all)));
    }
  }
};

namespace detail {

/// The state's share of the gates.
template <class Weight>
constexpr auto recurrence(auto h, Weight w_hh) {
  return dense(typed_like(w_hh, h), w_hh, out_type<compute_type<typename Weight::element_type>>);
}

/// The outputs of all steps. If there are none, `scan` cannot tell their `dyn` extents, which are the state's.
template <class T, Dim... D>
constexpr auto of_all_steps(auto outputs, const Var<T, D...>& state) {
  if constexpr ((D.is_dyn() || ...)) {
    return [&]<index_t... Axis>(std::integer_sequence<index_t, Axis...>) {
      return reshape(outputs, outputs.dim(Constant<0>{}), state.dim(Constant<Axis>{})...);
    }(std::make_integer_sequence<index_t, sizeof...(D)>{});
  } else {
    return outputs;
  }
}

template <class Tag>
struct GruLayer {
  static constexpr auto from_state(auto h, auto w_hh) { return recurrence(h, w_hh); }
  static constexpr auto from_state(auto h, auto w_hh, auto, auto b_hh) { return recurrence(h, w_hh) + widen(b_hh); }

  constexpr auto operator()(auto x, auto h0, auto w_ih, auto... rest) const {
    const std::tuple parameters{rest...};
    const auto step = [&](auto h, auto input) {
      const auto state = std::apply([&](auto... each) { return from_state(h, each...); }, parameters);
      const auto [reset_x, update_x, fresh_x] = split(input, Constant<3>{}, axis<-1>);
      const auto [reset_h, update_h, fresh_h] = split(state, Constant<3>{}, axis<-1>);
      const auto fresh = tanh(fresh_x + sigmoid(reset_x + reset_h) * fresh_h);
      const auto next = renamed_like(h, fresh + sigmoid(update_x + update_h) * (h - fresh));
      return std::tuple{next, typed_like(x, next)};
    };
    const auto inputs = call<Tag>(x, h0, w_ih, rest...);
    if constexpr (Tag::time_axes == 0) {
      return std::get<1>(step(widen(h0), inputs));
    } else {
      const auto [h, outputs] = scan(step, widen(h0), inputs);
      return std::tuple{of_all_steps(outputs, h0), typed_like(x, h)};
    }
  }
};

template <class Tag>
struct LstmLayer {
  constexpr auto operator()(auto x, auto h0, auto c0, auto w_ih, auto w_hh, auto... biases) const {
    const auto step = [&](auto h, auto c, auto input) {
      const auto [in, forget, fresh, out] = split(input + recurrence(h, w_hh), Constant<4>{}, axis<-1>);
      const auto cell = renamed_like(c, sigmoid(forget) * c + sigmoid(in) * tanh(fresh));
      const auto next = renamed_like(h, sigmoid(out) * tanh(cell));
      return std::tuple{std::tuple{next, cell}, typed_like(x, next)};
    };
    const auto inputs = call<Tag>(x, h0, c0, w_ih, w_hh, biases...);
    if constexpr (Tag::time_axes == 0) {
      const auto [state, h] = step(widen(h0), widen(c0), inputs);
      return std::tuple{h, typed_like(x, std::get<1>(state))};
    } else {
      const auto [state, outputs] = scan(step, std::tuple{widen(h0), widen(c0)}, inputs);
      return std::tuple{of_all_steps(outputs, h0), typed_like(x, std::get<0>(state)),
                        typed_like(x, std::get<1>(state))};
    }
  }
};

}  // namespace detail

/// `gru(x, h, w_ih, w_hh)` or `gru(x, h, w_ih, w_hh, b_ih, b_hh)`: one layer of PyTorch's `nn.GRU`, along the first
/// axis of `x`. (T, ..., I) and (..., H) give a tuple of every state, (T, ..., H), and the last.
WEFT_FORMULA(gru, op::Gru, detail::GruLayer<op::Gru>);
/// One step of `gru`: (..., I) and (..., H) give the next state.
WEFT_FORMULA(gru_cell, op::GruCell, detail::GruLayer<op::GruCell>);
/// `lstm(x, h, c, w_ih, w_hh)`, with `b_ih, b_hh` or without: one layer of PyTorch's `nn.LSTM`. Gives a tuple of every
/// `h`, the last `h` and the last `c`.
WEFT_FORMULA(lstm, op::Lstm, detail::LstmLayer<op::Lstm>);
/// One step of `lstm`: a tuple of the next `h` and the next `c`.
WEFT_FORMULA(lstm_cell, op::LstmCell, detail::LstmLayer<op::LstmCell>);

}  // namespace weft
