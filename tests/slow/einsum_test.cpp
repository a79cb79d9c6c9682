// One equation for each way in which `einsum` views, merges and orders its operands.
#include "support/einsum.hpp"

using namespace weft;
using namespace test;

TEST_CASE("one operand") {
  const auto cube = integers<Tensor<float, N, 3, N>>(4, 4);
  check_einsum<"iji->ji">({"iji", "ji"}, cube);
  check_einsum<"i...i">({"iji", "j"}, cube);
  check_einsum<"cab->bc">({"cab", "bc"}, integers<Tensor<std::int16_t, 1, 3, 5>>());
}

TEST_CASE("two operands") {
  const auto x = integers<Tensor<float, N, 3, M, 4>>(2, 5);
  check_einsum<"bhqd,hdo->bqo">({"bhqd", "hdo", "bqo"}, x, integers<Tensor<float, 3, 4, 7>>());
  check_einsum<"bhqd,xyd->bxyhq">({"bhqd", "xyd", "bxyhq"}, x, integers<Tensor<float, 2, 3, 4>>());
  check_einsum<"bhqd,xdy,->hyqx">({"bhqd", "xdy", "", "hyqx"}, x, integers<Tensor<float, 2, 4, 6>>(),
                                  Tensor<float>(2.0F));
  check_einsum<"bhqd,bhqd->qb">({"bhqd", "bhqd", "qb"}, x, x);
  check_einsum<"bhqd,hq->db">({"bhqd", "hq", "db"}, x, integers<Tensor<float, 3, M>>(5));
  check_einsum<"bhqd,hq->db">({"bhqd", "hq", "db"}, Tensor<float, N, 3, M, 4>(2, 0), Tensor<float, 3, M>(0));
  check_einsum<"ij,jk">({"ij", "jk", "ik"}, integers<Tensor<float, 2, 1>>(), integers<Tensor<float, 3, 4>>());
}

TEST_CASE("more operands than are searched") {
  const auto a = integers<Tensor<float, 3, 3>>();
  const auto v = integers<Tensor<float, 3>>();
  check_einsum<"ab,cd,bc,ee,de,a,f">({"ab", "cd", "bc", "ee", "de", "a", "f", "f"}, a, a, a, a, a, v, v);
}

TEST_CASE("8-bit operands of either sign, summed in 32 bits") {
  const Tensor<std::uint8_t, 1, 2> a{{255, 255}};
  const Tensor<std::int8_t, 2, 2> b{{127, 127}, {-128, 1}};
  CHECK_ELEMENTS(einsum<"ik,jk">(a, b, out_type<std::int32_t>), 64770, -32385);
}

TEST_CASE("cross_entropy along axis 1 of three, on labels and on probabilities") {
  const auto logits = integers<Tensor<float, 2, 5, M>>(3);
  const Tensor<std::uint8_t, 2, M> labels{{4, 0, 1}, {2, 2, 3}};
  const Array totals = reference::reduce(read(logits), {1}, reference::logsumexp, false);
  double expected = 0;
  for (int i = 0; i < 6; ++i) expected += (totals.values.data()[i] - logits(i / 3, labels.data()[i], i % 3)) / 6;
  CHECK(cross_entropy(logits, labels).item() == doctest::Approx(expected).epsilon(1e-6));
  CHECK(cross_entropy(transpose(logits, axes<0, 2, 1>), one_hot(labels, 5_c), axis<-1>).item() ==
        doctest::Approx(expected).epsilon(1e-6));
}

TEST_CASE("thin products run as a chain, slab by slab") {
  using reference::matmul;
  const auto check_exact = [](const auto& found, const Array& expected) {
    const std::string problem = difference(read(found), expected, DType::int64, {});
    CHECK_MESSAGE(problem.empty(), problem);
  };
  // Rows of 130 would be padded in a tile, were they not read as one with the axis before them.
  const auto a = integers<Tensor<float, 2, 3>>();
  const auto b = integers<Tensor<float, 3, 4>>();
  const auto c = integers<Tensor<float, 5, 130>>();
  constexpr auto kronecker = fn([](auto x, auto w0, auto w1, auto w2) {
    return matmul(w0, reshape(matmul(w1, matmul(x, w2)), x.dim(0_c), 3_c, 390_c));
  });
  const auto wide = integers<Tensor<float, 130, 3>>();
  constexpr auto layers = fn([](auto x, auto w0, auto w1) { return matmul(relu(matmul(x, w0)), w1); });
  for (const index_t batch : {0, 1, 11}) {
    const auto x = integers<Tensor<float, N, 3, 4, 5>>(batch);
    static_assert(kernel_count<decltype(kronecker(x, a, b, c))> == 1);
    Array middle = matmul(read(b), matmul(read(x), read(c)));
    middle.shape = {batch, 3, 390};
    check_exact(kronecker(x, a, b, c), matmul(read(a), middle));

    const auto rows = integers<Tensor<float, N, M, 5>>(2, 10 * batch);
    static_assert(kernel_count<decltype(layers(rows, c, wide))> == 1);
    const Array hidden = reference::map([](double v) { return std::max(v, 0.0); }, matmul(read(rows), read(c)));
    check_exact(layers(rows, c, wide), matmul(hidden, read(wide)));
  }
  static_assert(
      kernel_count<decltype(einsum<"mijk,ai,bj,ck->mabc">(Tensor<float, N, 32, 32, 32>(), Tensor<float, 16, 32>(),
                                                          Tensor<float, 16, 32>(), Tensor<float, 16, 32>()))> == 1);
}

TEST_CASE("the diagonal of a result that is computed in tiles") {
  const auto x = integers<Tensor<float, N, N, 40>>(90, 90);
  const Array sums = reference::reduce(read(x), {2}, reference::sum);
  const Array diagonal =
      reference::generate({90}, [&](const index_t* at) { return sums.values[static_cast<std::size_t>(91 * at[0])]; });
  CHECK(read(einsum<"ii->i">(sum(x, axis<2>))).values == diagonal.values);
}
