// A residual network, written as a plain loop. It exits with 0 if it computes what it should.
#include <array>
#include <weft/weft.hpp>

using namespace weft;

namespace {

constexpr auto N = sym<"N">;

struct Block {
  Tensor<float, 64, 64> w1, w2;
  Tensor<float, 64> b1, b2;
  WEFT_FIELDS(w1, b1, w2, b2);
};

constexpr auto network = fn([](auto blocks, auto x) {
  for (auto block : blocks) x = relu(x + (dense(relu(dense(x, block.w1) + block.b1), block.w2) + block.b2));
  return x;
});

}  // namespace

int main() {
  std::array<Block, BLOCKS> blocks;
  for (Block& block : blocks) {
    for (int i = 0; i < 64; ++i) block.b1(i) = block.w2(i, i) = 1;
  }
  const Tensor y = network(blocks, Tensor<float, N, 64>(5));
  return y(4, 63) == BLOCKS ? 0 : 1;
}
