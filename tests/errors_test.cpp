// Run-time errors: their types, their words, and what they leave behind. No check may depend on `assert`.
#ifndef NDEBUG
#define NDEBUG
#endif

#include "support/harness.hpp"

using namespace weft;
using namespace test;

namespace {

using Loose = Tensor<float, dyn, dyn>;
using List = Tensor<float, dyn>;

}  // namespace

TEST_CASE_TEMPLATE("every error is an Error and a std::runtime_error", Kind, ShapeError, ValueError, IndexError,
                   FileError, DeviceError) {
  static_assert(std::derived_from<Kind, Error> && std::derived_from<Error, std::runtime_error>);
  CHECK(std::string(Kind("why").what()).ends_with("Error: why"));
}

TEST_CASE("what() names the error, the op, the cause and the shapes") {
  const Loose a(2, 3), b(4, 5);
  CHECK_THROWS_WITH_AS(eval(matmul(a, b)), "ShapeError: matmul: inner dimensions differ: (2, 3) and (4, 5)",
                       ShapeError);
  CHECK_THROWS_WITH(eval(matmul(Tensor<float, 2, M>(3), Tensor<float, 4, 5>())),
                    "ShapeError: matmul: inner dimensions differ: (2, 3) and (4, 5)");
  CHECK_THROWS_WITH(eval(relu(dense(a, b))), "ShapeError: dense: inner dimensions differ: (2, 3) and (4, 5)");
  CHECK_THROWS_WITH(eval(a + b), "ShapeError: add: shapes do not broadcast: (2, 3) and (4, 5)");
  CHECK_THROWS_WITH((a + b).shape(), "ShapeError: add: shapes do not broadcast: (2, 3) and (4, 5)");
  CHECK_THROWS_WITH((Tensor<float, 4, 5>(a)),
                    "ShapeError: assign: destination and value differ in shape: (4, 5) and (2, 3)");
  CHECK_THROWS_WITH(eval(slice(a, 2)), "IndexError: slice: an index is out of range: (2, 3) and (2)");
}

TEST_CASE("a failed check leaves the destination as it was") {
  for (const index_t size : {3, 70000}) {
    const Loose a(size, 3), b(4, 5), empty(0, 3);
    const Tensor<int, dyn> past_the_end = full<int>(3, size);
    Loose y{{7, 8}};
    const float* const memory = y.data();
    CHECK_THROWS_AS(y = matmul(a, b), ShapeError);
    CHECK_THROWS_AS(y = softmax(a) + b, ShapeError);
    CHECK_THROWS_AS(y += a, ShapeError);
    CHECK_THROWS_AS(y = a - max(empty), ValueError);
    CHECK_THROWS_AS(y = zeros<float>(size, -1), ValueError);
    CHECK_THROWS_AS(y = take(transpose(a), past_the_end, axis<1>) + take(y, 2), Error);
    CHECK_THROWS_AS(y = take(slice(a, range(3)), past_the_end), IndexError);
    CHECK_THROWS_AS(slice(y, range(), 2) = 0, IndexError);
    CHECK_EQ(y.data(), memory);
    CHECK_SHAPE(y, 1, 2);
    CHECK_ELEMENTS(y, 7, 8);
  }
}

TEST_CASE("an expression may have more checks than a compiler can fold at once") {
  const auto formula = [](const auto& x) {
    const auto twice = x + x;
    const auto fourfold = twice + twice;
    const auto eightfold = fourfold + fourfold;
    return eightfold + eightfold + eightfold;
  };
  CHECK_ELEMENTS(formula(Tensor<float, dyn, dyn, dyn>{{{1, 2}}}), 24, 48);
}

TEST_CASE("a view must have the shape of the result") {
  float memory[3] = {7, 8, 9};
  const List three{1, 2, 3};
  const View<float, dyn> loose(memory, 2);
  const View<float, 2> fixed(memory);
  const StridedView<float, N> strided(memory, {2}, {2});
  CHECK_THROWS_WITH_AS(loose = three + 1, "ShapeError: assign: destination and value differ in shape: (2) and (3)",
                       ShapeError);
  CHECK_THROWS_AS(fixed = three + 1, ShapeError);
  CHECK_THROWS_AS(strided = three + 1, ShapeError);
  CHECK_THROWS_AS(loose = List{1} + 1, ShapeError);
  CHECK_ELEMENTS((View<float, 3>(memory)), 7, 8, 9);
}

TEST_CASE("a failure of one result leaves every destination as it was") {
  const List x{1, 2, 3};
  List p{7}, q{8, 9};
  Tensor<float, 2> fixed{5, 6};
  CHECK_THROWS_AS(assign(std::tie(p, fixed), std::tuple{x + 1, x * 2}), ShapeError);
  CHECK_THROWS_AS(assign(std::tie(p, q), std::tuple{slice(x, range(1)) + 1, take(x, Tensor<int, 2>{0, 3})}),
                  IndexError);
  CHECK_ELEMENTS(concat(p, q, fixed), 7, 8, 9, 5, 6);
}

TEST_CASE("a tensor that has been moved from is usable after a failed assignment") {
  Tensor<float, 2> first{1, 2};
  const Tensor<float, 2> second = std::move(first);
  CHECK_THROWS_AS(first = List(3), ShapeError);  // NOLINT(bugprone-use-after-move)
  CHECK(sum(first + second).item() == 3);
}

TEST_CASE("reading a tensor that has been moved from is a ValueError") {
  Tensor<float, 2> x{1, 2};
  const Tensor<float, 2> y = std::move(x);
  // NOLINTBEGIN(bugprone-use-after-move)
  CHECK_THROWS_AS(x + y, ValueError);
  CHECK_THROWS_AS(x = 1, ValueError);
  CHECK_THROWS_AS(x(0), ValueError);
  CHECK_THROWS_AS((View<float, 2>(x)), ValueError);
  // NOLINTEND(bugprone-use-after-move)
}
