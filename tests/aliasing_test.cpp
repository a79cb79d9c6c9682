// Destinations that overlap their operands, and expressions that outlive them.
#include "support/harness.hpp"

using namespace weft;
using namespace test;

namespace {

using Square = Tensor<float, dyn, dyn>;
using List = Tensor<float, dyn>;

/// Checks that `x = expression(x)` gives what the same assignment gives to a tensor of its own.
template <class Expression>
void check_in_place(const char* name, const Expression& expression) {
  for (const index_t side : {1, 2, 5, 17, 70, 270}) {
    INFO(std::string(name), " with a side of ", side);
    Square x = floor(random_uniform<float>(side, side, side) * 8), apart;
    for (Square* destination : {&apart, &x}) *destination = expression(x, 0, 0);
    CHECK_EQ(difference(read(x), read(apart), DType::float32, {}), "");
  }
}

}  // namespace

TEST_CASE("an expression keeps what it reads alive") {
  const auto from_local = [](const List& x) {
    const Tensor t = x + 1;
    return t * 2;
  };
  const auto from_local_expression = [](const List& x) {
    const float two = 2;
    const auto t = x + 1;
    return t * two;
  };
  const auto first = from_local({1, 2, 3});
  const auto second = from_local_expression({1, 2, 3});
  const auto tail = slice(List{1, 2, 3}, range(1, none));
  const auto [values, positions] = topk(eval(List{1, 3, 2} * 2), 1_c);
  const auto called = fn([](auto x, auto scale) { return x * scale; })(List{1, 2}, 1.5);
  CHECK_ELEMENTS(first, 4, 6, 8);
  CHECK_ELEMENTS(second, 4, 6, 8);
  CHECK_ELEMENTS(tail, 2, 3);
  CHECK_ELEMENTS(values, 6);
  CHECK_ELEMENTS(positions, 1);
  CHECK_ELEMENTS(called, 1.5, 3);
}

TEST_CASE("constant shapes") {
  const Tensor<float, 2, 2> start{{1, 2}, {3, 4}};
  Tensor a = start;
  a = a + transpose(a);
  CHECK_ELEMENTS(a, 2, 5, 5, 8);
  a = start;
  a = matmul(a, a);
  CHECK_ELEMENTS(a, 7, 10, 15, 22);
  a -= slice(a, 0);
  CHECK_ELEMENTS(a, 0, 0, 8, 12);

  Tensor<float, 4> list{1, 2, 3, 4};
  slice(list, range(1_c, none)) = slice(list, range(-1_c));
  CHECK_ELEMENTS(list, 1, 1, 2, 3);

  Tensor<float, 3> shorter_than_a_vector{1, 2, 3};
  shorter_than_a_vector = flip(shorter_than_a_vector);
  CHECK_ELEMENTS(shorter_than_a_vector, 3, 2, 1);
}

TEST_CASE("a Tensor may be computed from itself") {
  check_in_place("pointwise", EXPR(a * a + 1));
  check_in_place("transpose", EXPR(a + transpose(a)));
  check_in_place("flip", EXPR(flip(a, axis<1>)));
  check_in_place("its first row", EXPR(a - slice(a, 0)));
  check_in_place("one element", EXPR(a - slice(a, 0, 0)));
  check_in_place("matmul", EXPR(matmul(a, a)));
  check_in_place("a product added to it", EXPR(a + matmul(a * 2, a * 3)));
  check_in_place("softmax", EXPR(softmax(a)));
  check_in_place("column sums", EXPR(a - sum(a, axis<0>)));
  check_in_place("row sums along the rows", EXPR(a - sum(a, axis<1>)));
  check_in_place("shrinks to its sums", EXPR(sum(a, axis<0>, keepdims)));
  check_in_place("shrinks", EXPR(slice(a, range(1, none), range(1, none))));
  check_in_place("grows", EXPR(concat(a, a, axis<1>)));
  check_in_place("rotates", EXPR(concat(slice(a, range(-1, none)), slice(a, range(-1)))));
  check_in_place("take", EXPR(take(a, flip(arange(a.dim(0_c))))));
  check_in_place("sort", EXPR(sort(a)));
  check_in_place("cumsum", EXPR(cumsum(a, axis<0>)));
  check_in_place("scatter_add", EXPR(scatter_add(a, flip(arange(a.dim(0_c))), a)));
  check_in_place("update_slice", EXPR(update_slice(a, slice(a, range(-1)), 1)));
}

TEST_CASE("views of one buffer, at every offset and stride") {
  for (const index_t count : {4, 37, 70000}) {
    const List start = arange<float>(4 * count + 80);
    for (const index_t shift : {-17, -1, 0, 1, 16}) {
      for (const auto& [to_step, from_step] : {std::pair{1, 1}, {1, -1}, {2, 1}, {1, 2}, {-1, -1}, {1, 0}}) {
        if (count > 100 && std::abs(shift) != 1) continue;
        List x = start;
        Values expected = read(x).values;
        const index_t to = count + 40, from = to + shift;
        for (index_t i = 0; i < count; ++i)
          expected.data()[to + i * to_step] = static_cast<double>(from + i * from_step + 1);
        StridedView<float, N>(x.data() + to, {count}, {to_step}) =
            StridedView<float, N>(x.data() + from, {count}, {from_step}) + 1;
        CHECK((read(x).values == expected));
      }
    }
  }
}

TEST_CASE("four loops, of which only the outermost differs between an operand and the result") {
  List x = arange<float>(60);
  const Tensor<float, 2, 1, 3, 1> step = ones<float>(2_c, 1_c, 3_c, 1_c);
  View<float, 2, 5, 3, 2>(x.data()) = View<float, 1, 5, 3, 2>(x.data()) + step;
  for (index_t i = 0; i < 60; ++i) CHECK_EQ(x(i), i % 30 + 1);
}

TEST_CASE("slices of one tensor") {
  for (const index_t count : {4, 37, 70000}) {
    List x = arange<float>(count);
    slice(x, range(1, none)) = slice(x, range(-1));
    CHECK((read(x).values == reference::generate({count}, [](const index_t* i) {
                               return std::max(static_cast<double>(*i - 1), 0.0);
                             }).values));
    x = 1;
    slice(x, range(1, none)) += slice(x, range(-1));
    CHECK_EQ(sum(x).item(), static_cast<float>(2 * count - 1));
  }
}

TEST_CASE("one buffer read as a narrower type") {
  Tensor<std::int32_t, dyn> wide(100);
  const View<std::uint8_t, dyn> bytes(reinterpret_cast<std::uint8_t*>(wide.data()), 100);
  bytes = arange<std::uint8_t>(100);
  wide = cast<std::int32_t>(bytes);
  CHECK(all(wide == arange<std::int32_t>(100)).item());
}

TEST_CASE("several results are computed from the old values") {
  for (const index_t count : {3, 70000}) {
    List p = full<float>(1, count), q = full<float>(2, count);
    assign(std::tie(p, q), std::tuple{q + 0, p + q});
    CHECK(all(p == 2 && q == 3).item());
    q = slice(q, range(2));
    assign(std::tie(p, q), std::tie(q, p));
    CHECK_ELEMENTS(p, 3, 3);
    CHECK_EQ(sum(q).item(), static_cast<float>(2 * count));
  }
}
