// Loads the files that compare_files.py wrote in the current folder, and saves what it found.
#include <weft/io/npy.hpp>
#include <weft/io/safetensors.hpp>

#include <Eigen/Core>

using namespace weft;

template <class T>
struct Ranks {
  Tensor<T> scalar;
  Tensor<T, dyn, dyn, dyn> cube;
  WEFT_FIELDS(scalar, cube);
};
template <class... T>
using Each = std::tuple<Ranks<T>...>;

int main() try {
  Each<f16, float, double, bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t, std::uint16_t,
       std::uint32_t, std::uint64_t, bf16>
      own;
  load_safetensors("theirs.safetensors", own, prefix("модель."), strict);
  save_safetensors("ours.safetensors", own, prefix("модель."));

  Each<bf16, f16, float> rounded;
  load_safetensors("theirs.safetensors", rounded, prefix("модель."));
  save_safetensors("rounded.safetensors", rounded);

  for_each_field(own, []<class Field>(const std::string& name, const Field&) {
    save_npy("ours." + name + ".npy", load_npy<Field>("theirs." + name + ".npy"));
  });
} catch (const Error& error) {
  std::puts(error.what());
  return 1;
}
