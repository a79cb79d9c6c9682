#include "models.hpp"

#include <weft/weft.hpp>

using namespace weft;

namespace {

template <class T, class... Extents>
auto filled(Extents... extents) {
  return eval(cast<T>(random_uniform<float>(1, extents...) * 4));
}

template <class Model, class Input>
Workload workload(const char* name, const Model& model, Input x) {
  return {name, [session = model.reserve(x), y = eval(model(x)), x]() mutable { y = session(x); }};
}

std::vector<Workload> prepare(index_t rows) {
  const auto x = filled<float>(rows, 256_c);
  const auto layers = fn([](auto w, auto in) { return matmul(relu(matmul(in, w)), w); });
  const auto convolution = fn([](auto w, auto in) { return relu(conv2d(in, w, padding<1, 1>)); });
  const auto bytes = fn([](auto w, auto in) { return matmul(in, w, out_type<std::int32_t>); });
  return {
      workload("softmax", fn([](auto in) { return softmax(in); }), x),
      workload("gelu", fn([](auto in) { return gelu(in * 2 + 1); }), x),
      workload("two layers", layers.bind(filled<float>(256_c, 256_c)), x),
      workload("conv2d", convolution.bind(filled<float>(32_c, 32_c, 3_c, 3_c)), filled<float>(rows, 32_c, 14_c, 14_c)),
      workload("8-bit product", bytes.bind(filled<std::int8_t>(256_c, 256_c)), filled<std::uint8_t>(rows, 256_c))};
}

}  // namespace

WEFT_DISPATCH(PREPARE, prepare);
