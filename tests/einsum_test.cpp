// `einsum` and `cross_entropy`. slow/einsum_test.cpp has more equations.
#include "support/einsum.hpp"

using namespace weft;
using namespace test;

namespace {

template <detail::Text Equation, class... Operands>
constexpr std::string_view mistake =
    detail::Complaint<typename detail::Invocation<op::Einsum, Operands...,
                                                  TextAttribute<attr::Equation, Equation>>::signature>::message.chars;

using Wide = Tensor<float, 2, 3>;
static_assert(mistake<"ij,jk", Wide, Wide> ==
              "einsum: the axes of a summed subscript differ: (2, 3) and (2, 3) with equation<ij,jk>");
static_assert(mistake<"ii", Wide>.starts_with("einsum: the axes of a diagonal differ"));
static_assert(mistake<"ij,ji->i", Wide>.starts_with("einsum: the equation is for another number of operands"));
static_assert(mistake<"ijk", Wide>.starts_with("einsum: an operand does not have one subscript for each axis"));
static_assert(mistake<"ij->k", Wide>.starts_with("einsum: a subscript of the result is in no operand"));
static_assert(mistake<"ij->ii", Wide>.starts_with("einsum: a subscript of the result is repeated"));
static_assert(mistake<"...j->j", Wide>.starts_with("einsum: the result needs a ..."));
static_assert(mistake<"ij→j", Wide>.starts_with("einsum: an equation holds only letters"));
static_assert(mistake<"ij,ij", Wide, Tensor<double, 2, 3>>.starts_with("einsum: element types differ"));

// A chain is multiplied from its thin end, wherever that is.
template <class... Operands>
constexpr auto chain =
    detail::summation::Evaluation<float, TextAttribute<attr::Equation, "ij,jk,kl">, Operands...>::plan.steps[3];
using Square = Tensor<float, 90, 90>;
static_assert(chain<Square, Square, Tensor<float, 90, 2>>.left.source == 1);
static_assert(chain<Tensor<float, 2, 90>, Square, Square>.left.source == 0);

}  // namespace

TEST_CASE("einsum reaches the matrix product without copies") {
  const auto a = integers<Tensor<float, N, 5, 19>>(3), b = integers<Tensor<float, N, 5, 19>>(3);
  static_assert(typed<decltype(einsum<"bij,bkj->bik">(a, b)), float, N, 5, 5>);
  static_assert(kernel_count<decltype(einsum<"bij,bkj->bki">(a, b))> == 1);
  check_einsum<" bij,\tbkj -> bki\r\n">({"bij", "bkj", "bki"}, a, b);
}

TEST_CASE("einsum with a diagonal, an ellipsis that broadcasts, and an implicit result") {
  const auto cube = integers<Tensor<float, dyn, dyn, dyn>>(1, 4, 4);
  check_einsum<"...ii,...iA">({"xii", "yxiA", "yxA"}, cube, integers<Tensor<float, 2, 3, 4, 5>>());
  CHECK_THROWS_WITH_AS(eval(einsum<"...ii,...iA">(cube, Tensor<float, 2, 3, 5, 5>())),
                       "ShapeError: einsum: the axes of a summed subscript differ: (1, 4, 4) and (2, 3, 5, 5)",
                       ShapeError);
}

TEST_CASE("cross_entropy") {
  const Tensor<float, N, 3> logits{{1000, 1000, -INFINITY}, {0, std::log(2.0F), std::log(5.0F)}};
  Tensor<int, N> labels{1, 2};
  const auto loss = cross_entropy(logits, labels);
  CHECK(loss.item() == doctest::Approx((std::log(2.0) + std::log(8.0 / 5)) / 2).epsilon(1e-6));
  labels(1) = 3;
  CHECK_THROWS_WITH_AS(loss.item(), "IndexError: index 3 is out of range for an extent of 3", IndexError);
  labels(1) = -1;
  CHECK_THROWS_WITH_AS(loss.item(), "IndexError: index -1 is out of range for an extent of 3", IndexError);
}
