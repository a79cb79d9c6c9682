// Ops defined outside the library, with nothing but the public extension points.
#include "support/harness.hpp"

using namespace weft;
using namespace test;

namespace demo {

struct Gain : AttributeKey<"gain"> {};
struct Offset : AttributeKey<"offset"> {};
struct Repeats : AttributeKey<"repeats"> {};
constexpr auto gain(double value) { return number_attribute<Gain>(value); }
constexpr auto offset(index_t value) { return number_attribute<Offset>(value); }
template <index_t Count>
constexpr Attribute<Repeats, Count> repeats;

struct ScaledDense : Op<"demo.scaled_dense"> {};
struct Repeat : Op<"demo.repeat", Repeats, Gain> {};
/// `x * gain + offset`, by a kernel that counts its calls. Its `Lower` is wrong, to show that the kernel wins.
struct Counted : Op<"demo.counted", Gain, Offset> {};
/// The first `count` elements, by a kernel that takes a size.
struct Head : Op<"demo.head"> {
  static constexpr int first_size = 1;
};
/// `update_slice` at a position that is a tensor.
struct Store : Op<"demo.store"> {};

int calls = 0;

}  // namespace demo

template <>
struct weft::Rel<demo::ScaledDense> {
  static constexpr auto infer(auto attrs, auto data, auto weight, auto scale) {
    require<"one scale per output">(scale.dim(0_c) == weight.dim(0_c));
    return Rel<op::Dense>::infer(attrs, data, weight);
  }
};
template <>
struct weft::Lower<demo::ScaledDense> {
  static constexpr auto apply(auto attrs, auto data, auto weight, auto scale) {
    return call<op::Dense>(data, weight, attrs) * scale * attrs.get(demo::gain(1)).value();
  }
};

template <>
struct weft::Rel<demo::Repeat> {
  static constexpr auto infer(auto attrs, auto x) {
    require<"needs a vector">(x, x.rank == 1);
    return tensor_type<double>(x.dim(0_c) * attrs.get(demo::repeats<2>).value);
  }
};
template <>
struct weft::Lower<demo::Repeat> {
  static constexpr auto apply(auto attrs, auto x) {
    constexpr Constant<decltype(attrs.get(demo::repeats<2>))::value> count;
    return flatten(broadcast_to(expand_dims(cast<double>(x), axis<1>), x.dim(0_c), count));
  }
};

template <>
struct weft::Rel<demo::Counted> {
  static constexpr auto infer(auto, auto x) { return x; }
};
template <>
struct weft::Lower<demo::Counted> {
  static constexpr auto apply(auto, auto x) { return -x; }
};
template <>
struct weft::Kernel<demo::Counted, "cpu"> {
  static void run(auto attrs, auto result, auto x) {
    ++demo::calls;
    const double gain = attrs.get(demo::gain(1)).value(),
                 offset = static_cast<double>(attrs.get(demo::offset(0)).value());
    for (index_t i = 0; i < x.size(); ++i) result.data()[i] = static_cast<float>(x.data()[i] * gain + offset);
  }
};

template <>
struct weft::Rel<demo::Head> {
  static constexpr auto infer(auto, auto x, Size count) {
    require<"asks for too many", ValueError>(count <= x.size());
    return tensor_type(x.dtype, count);
  }
};
template <>
struct weft::Kernel<demo::Head, "cpu"> {
  static void run(auto, auto result, auto x, index_t count) { std::copy_n(x.data(), count, result.data()); }
};

template <>
struct weft::Rel<demo::Store> {
  static constexpr auto infer(auto, auto cache, auto, auto) { return cache; }
};
template <>
struct weft::Lower<demo::Store> {
  static constexpr auto apply(auto attrs, auto cache, auto part, auto at) {
    return update_slice(cache, part, at, attrs);
  }
};

namespace demo {
WEFT_FUNCTION(counted, Counted);
}  // namespace demo

namespace {

using List = Tensor<float, dyn>;
using demo::counted;

/// The elements of an expression, followed by the number of calls that computing them took.
template <class Expression>
Elements with_calls(const Expression& expression) {
  demo::calls = 0;
  Elements result(expression);
  result.values.push_back(demo::calls);
  return result;
}

template <class... Arguments>
concept Repeatable = requires(Arguments... arguments) { call<demo::Repeat>(arguments...); };

}  // namespace

TEST_CASE("a Rel and a Lower that reuse a base op") {
  check<Matrix<float>, Tensor<float, K, M>, Tensor<float, K>>(
      "scaled_dense", EXPR(call<demo::ScaledDense>(a, b, c, demo::gain(2))),
      WHOLE(reference::map([](double x, double scale) { return x * scale * 2; },
                           reference::matmul(a, reference::transpose(b, {1, 0})), c)),
      {.ulps = 8, .low = 0.25});

  using Fused = decltype(relu(call<demo::ScaledDense>(Matrix<float>(), Tensor<float, 64, M>(), Tensor<float, 64>())));
  static_assert(typed<Fused, float, N, 64> && kernel_count<Fused> == 1);
  static_assert(
      typed<decltype(call<demo::ScaledDense>(Matrix<f16>(), Matrix<f16>(), List(), out_type<float>)), float, N, N>);

  const auto scaled = [](index_t depth, index_t scales) {
    return eval(call<demo::ScaledDense>(Tensor<float, 2, 3>(), Tensor<float, 4, dyn>(depth), List(scales)));
  };
  CHECK_THROWS_WITH_AS(scaled(3, 5), "ShapeError: demo.scaled_dense: one scale per output: (2, 3), (4, 3) and (5)",
                       ShapeError);
  CHECK_THROWS_WITH(scaled(2, 4), "ShapeError: demo.scaled_dense: inner dimensions differ: (2, 3), (4, 2) and (4)");
}

TEST_CASE("a dialect's own attributes and result type") {
  const Tensor<int, N> x{1, 2};
  static_assert(typed<decltype(call<demo::Repeat>(x, demo::repeats<3>)), double, N * 3>);
  CHECK_ELEMENTS(call<demo::Repeat>(x), 1, 1, 2, 2);
  CHECK_ELEMENTS(fn([](auto v) { return call<demo::Repeat>(v, demo::repeats<3>); })(x), 1, 1, 1, 2, 2, 2);
  static_assert(Repeatable<List> && !Repeatable<Matrix<float>> && !Repeatable<List, List> &&
                !Repeatable<List, decltype(keepdims)>);
}

TEST_CASE("update_slice finds its axis among a dialect's attributes") {
  const Tensor<float, 2, 2> cache;
  const Tensor<float, 1, 2> row{{1, 2}};
  const Tensor<index_t> at = ones<index_t>();
  CHECK_ELEMENTS(call<demo::Store>(cache, row, at, demo::repeats<1>), 0, 0, 1, 2);
  CHECK_ELEMENTS(call<demo::Store>(cache, transpose(row), at, demo::gain(2), axis<1>), 0, 1, 0, 2);
}

TEST_CASE("a Kernel sees row-major operands, sizes and attributes") {
  check<StridedView<float, N, M>>("strided", EXPR(counted(a)), EACH(a));
  check_into<StridedView<float, N, M>, Matrix<float>>("between other ops",
                                                      EXPR(counted(-counted(transpose(transpose(a))))), EACH(-a));

  const Tensor<float, 2, 2> x{{1, 2}, {3, 4}};
  CHECK_ELEMENTS(call<demo::Head>(transpose(x), 3), 1, 3, 2);
  CHECK_ELEMENTS(call<demo::Head>(x, 1_c), 1);
  CHECK_THROWS_AS(eval(call<demo::Head>(x, 5)), ValueError);
  CHECK_ELEMENTS(counted(x, demo::offset(1), demo::gain(0.5)), 1.5, 2, 2.5, 3);
  CHECK_ELEMENTS(fn([](auto v) { return counted(v, demo::gain(2), demo::offset(-1)); })(x), 1, 3, 5, 7);
}

TEST_CASE("a value that is used twice is computed once") {
  const List x{1, 2};
  constexpr auto named = fn([](auto v) {
    const auto once = counted(v);
    return once * once;
  });
  constexpr auto written_twice = fn([](auto v) { return counted(v * 2) + counted(v * 2); });
  const auto shared = counted(x * 2);
  CHECK_EQ(with_calls(named(x)), (Elements{1, 4, 1}));
  CHECK_EQ(with_calls(written_twice(x)), (Elements{4, 8, 1}));
  CHECK_EQ(with_calls(shared * shared), (Elements{4, 16, 1}));
  CHECK_EQ(with_calls(shared - max(shared)), (Elements{-2, 0, 1}));
  CHECK_EQ(with_calls(softmax(counted(x * 0))), (Elements{0.5, 0.5, 1}));
  CHECK_EQ(with_calls(named(x) + named(x)), (Elements{2, 8, 1}));
}

TEST_CASE("values that only look alike are never merged") {
  const List x{1, 2}, y{10, 20};
  CHECK_EQ(with_calls(counted(x * 2) + counted(x * 3)), (Elements{5, 10, 2}));
  CHECK_EQ(with_calls(counted(x) + counted(y)), (Elements{11, 22, 2}));
  CHECK_EQ(with_calls(counted(slice(y, 0)) + counted(slice(y, 1))), (Elements{30, 2}));
  CHECK_EQ(with_calls(counted(x, demo::gain(2)) + counted(x, demo::gain(3))), (Elements{5, 10, 2}));
  CHECK_EQ(with_calls(fn([](auto v) { return counted(v * 2) + counted(v * 3); })(x)), (Elements{5, 10, 2}));
  CHECK_EQ(with_calls(fn([](auto v) { return counted(v, demo::offset(2)) + counted(v, demo::offset(3)); })(x)),
           (Elements{7, 9, 2}));
  CHECK_ELEMENTS(sum(x * 2) + sum(x * 3), 15);
  CHECK_ELEMENTS(x / max(y), 0.05F, 0.1F);

  const View<const float, dyn> first(y.data(), 1), both(y.data(), 2);
  CHECK_ELEMENTS(sum(first) + sum(both), 40);
}

TEST_CASE("a value under a broadcast is not computed for each element") {
  const List x = arange<float>(1, 100001);
  demo::calls = 0;
  const Tensor y = x / counted(max(x));
  CHECK_EQ(demo::calls, 1);
  CHECK_EQ(y(49999), 0.5F);
  static_assert(kernel_count<decltype(x / max(x))> <= 2);
}
