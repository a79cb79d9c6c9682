// The example models, from the same headers as on the CPU.
#include "minilm.hpp"
#include "resnet18.hpp"
#include "timing.hpp"

using namespace weft;

namespace {

constexpr auto N = sym<"N">;
constexpr auto L = sym<"L">;

template <class Params>
auto weights(const bench::Request& request) {
  Params params;
  load_safetensors(request.weights, params);
  return to_cuda(params);
}

}  // namespace

WORKLOAD(resnet18) {
  return bench::timed<Tensor<float, N, 3, L, L>>(request, resnet18::network.bind(weights<resnet18::Params>(request)));
}

WORKLOAD(minilm) {
  return bench::timed<Tensor<std::int64_t, N, L>, Tensor<bool, N, L>>(
      request, minilm::network.bind(weights<minilm::Params>(request)));
}
