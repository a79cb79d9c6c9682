// What GDB must print stands after each `print:`. debugged.py checks it.
#include <weft/support/eigen.hpp>
#include <weft/tensor.hpp>

using namespace weft;

int main() {
  constexpr auto N = sym<"N">;
  Tensor<float, 2, 3> a{{1, 2, 3}, {4, 5, 6.5}};  // print: a is Tensor<float, 2, 3> [[1, 2, 3], [4, 5, 6.5]]
  const Tensor<std::uint8_t, N> bytes{65, 200};   // print: bytes is Tensor<unsigned char, N = 2> [65, 200]
  const Tensor<bool, dyn, 2> empty(0);            // print: empty is Tensor<bool, dyn = 0, 2> []
  const Tensor<double> scalar;                    // print: scalar is Tensor<double> 0
  const Tensor<f16, 1> half{f16(1.5F)};           // print: half is Tensor<Eigen::half, 1> [1.5]
  const Tensor<bf16, 1> brain{bf16(-3.0F)};       // print: brain is Tensor<Eigen::bfloat16, 1> [-3]
  const Tensor<int, dyn> large(1000000);          // print: large is Tensor<int, dyn = 1000000> [0, 0, 0, 0, 0, 0, ...]
  const View<const float, N * 2_c> v(a.data(), 2);         // print: v is View<const float, 2 * N = 2> [1, 2]
  const StridedView<float, 2> t(a.data() + 3, {2}, {-3});  // print: t is StridedView<float, 2> [4, 1]
  [[maybe_unused]] const auto& same = t;                   // print: same is StridedView<float, 2> [4, 1]
  [[maybe_unused]] const Dim dim = (N * sym<"a_long_name"> - 1_c) / 2_c;  // print: dim is (N * a_lon~ - 1) / 2
  Tensor<float, dyn> gone(1);                                             // print: gone is Tensor, moved from
  const auto taken = std::move(gone);
  return 0;  // stop
}
