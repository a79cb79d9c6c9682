// Runs the program examples/gru_effect, whose path is the argument, and compares its output with plain double loops.
#include <cstdio>
#include <cstdlib>
#include <weft/io/npy.hpp>
#include <weft/io/safetensors.hpp>

#include "support/recurrent.hpp"

using namespace weft;

namespace {

using Matrix = Tensor<float, dyn, dyn>;
using Vector = Tensor<float, dyn>;

struct Gru {
  Matrix weight_ih_l0 = Matrix(96, 1), weight_hh_l0 = Matrix(96, 32);
  Vector bias_ih_l0 = Vector(96), bias_hh_l0 = Vector(96);
  WEFT_FIELDS(weight_ih_l0, weight_hh_l0, bias_ih_l0, bias_hh_l0);
};
struct Linear {
  Matrix weight = Matrix(1, 32);
  Vector bias = Vector(1);
  WEFT_FIELDS(weight, bias);
};
struct Effect {
  Gru rec;
  Linear lin;
  WEFT_FIELDS(rec, lin);
};

std::vector<double> wide(const auto& tensor) { return {tensor.data(), tensor.data() + tensor.size()}; }

}  // namespace

int main(int, char** arguments) try {
  Effect p;
  Vector input(2000);
  auto scramble = [angle = 0.0](const std::string&, auto& tensor) mutable {
    for (index_t i = 0; i < tensor.size(); ++i, ++angle)
      tensor.data()[i] = static_cast<float>(0.3 * std::sin(angle * angle));
  };
  for_each_field(std::tie(p, input), scramble);
  save_safetensors("effect.safetensors", p);
  save_npy("dry.npy", input);
  const std::string command = '"' + std::string(arguments[1]) + "\" effect.safetensors dry.npy wet.npy";
  if (std::system(command.c_str()) != 0) return 1;  // NOLINT(cert-env33-c)
  const auto output = load_npy<Tensor<float, 2000>>("wet.npy");

  const reference::Recurrent layer{wide(p.rec.weight_ih_l0), wide(p.rec.weight_hh_l0), wide(p.rec.bias_ih_l0),
                                   wide(p.rec.bias_hh_l0)};
  std::vector<double> state(32);
  for (index_t at = 0; at < input.size(); ++at) {
    layer.gru({input(at)}, state);
    const double expected = reference::Recurrent::linear(state, wide(p.lin.weight), wide(p.lin.bias))[0] + input(at);
    if (std::abs(output(at) - expected) < 1e-6) continue;
    std::printf("sample %ld is %.9g, not %.9g\n", static_cast<long>(at), output(at), expected);
    return 1;
  }
} catch (const Error& error) {
  std::puts(error.what());
  return 1;
}
