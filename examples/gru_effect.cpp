// A neural audio effect, such as a model of a guitar amplifier, run one sample at a time as an audio thread would.
//
//     gru_effect [WEIGHTS.safetensors [IN.npy OUT.npy]]
//
// The weights are the state_dict of a PyTorch module with `rec = nn.GRU(1, 32)` and `lin = nn.Linear(32, 1)`, whose
// output is `lin(rec(x)) + x`. Without a file they are random, and the input is a tone. It is built with
// -fno-exceptions.
#include <chrono>
#include <cstdio>
#include <weft/weft.hpp>

using namespace weft;

constexpr index_t hidden = 32;

struct Gru {
  Tensor<float, 3 * hidden, 1> weight_ih_l0;
  Tensor<float, 3 * hidden, hidden> weight_hh_l0;
  Tensor<float, 3 * hidden> bias_ih_l0, bias_hh_l0;
  WEFT_FIELDS(weight_ih_l0, weight_hh_l0, bias_ih_l0, bias_hh_l0);
};
struct Linear {
  Tensor<float, 1, hidden> weight;
  Tensor<float, 1> bias;
  WEFT_FIELDS(weight, bias);
};
struct Effect {
  Gru rec;
  Linear lin;
  WEFT_FIELDS(rec, lin);
};

constexpr auto effect = fn([](auto p, auto state, auto x) {
  const auto next = gru_cell(x, state, p.rec.weight_ih_l0, p.rec.weight_hh_l0, p.rec.bias_ih_l0, p.rec.bias_hh_l0);
  return std::tuple{next, dense(next, p.lin.weight, p.lin.bias) + x};
});

using Audio = Tensor<float, dyn>;

int main(int count, char** arguments) {
  if (count == 3 || count > 4) {
    std::fprintf(stderr, "usage: gru_effect [WEIGHTS.safetensors [IN.npy OUT.npy]]\n");
    return 2;
  }
  set_error_handler([](const Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    std::exit(1);
  });

  Effect weights;
  if (count > 1) {
    load_safetensors(arguments[1], weights, strict);
  } else {
    for_each_field(weights, [seed = 0](const std::string&, auto& tensor) mutable {
      View<float, dyn>(tensor.data(), tensor.size()) = random_uniform(++seed, tensor.size()) * 0.4 - 0.2;
    });
  }
  Audio audio = count == 4 ? load_npy<Audio>(arguments[2]) : Audio(sin(arange<float>(48'000) * 0.0576) / 2);

  Tensor<float, hidden> state;
  auto session = effect.bind(weights).reserve(state, Tensor<float, 1>(), flush_denormals);

  // From here on nothing allocates, locks or fails.
  const auto start = std::chrono::steady_clock::now();
  for (index_t at = 0; at < audio.size(); ++at) {
    View<float, 1> sample(&audio(at));
    assign(std::tie(state, sample), session(state, sample));
  }
  const std::chrono::duration<double, std::nano> spent = std::chrono::steady_clock::now() - start;

  if (count == 4) save_npy(arguments[3], audio);
  const auto samples = static_cast<double>(audio.size());
  std::printf("%.0f samples, %.0f ns each\n", samples, samples > 0 ? spent.count() / samples : 0);
}
