// Printing, and that what is printed parses back into an equal module.
#include "support/harness.hpp"

using namespace weft;
using test::M;
using test::N;

namespace {

struct Label : AttributeKey<"label"> {};
struct Odd : Op<"odd \"op\" & `\\", Label> {};

template <auto Module>
constexpr bool reads_back = structural_equal(relay<text_of<Module>, Odd>, Module);

/// With constant, symbolic and `dyn` rows.
template <auto Function, class T = float>
constexpr bool round_trips =
    reads_back<module_of<Function, Tensor<T, 6, 4>>> && reads_back<module_of<Function, Tensor<T, N, 4>>> &&
    reads_back<module_of<Function, Tensor<T, dyn, 4>>>;

}  // namespace

template <>
struct weft::Rel<Odd> : ElementwiseRel<op::Domain::floats> {};
template <>
struct weft::Lower<Odd> {
  static constexpr auto apply(auto, auto x) { return x; }
};

namespace {

constexpr auto floating = fn([](auto x) {
  const auto a = sqrt(rsqrt(exp(expm1(log(log1p(sin(cos(tanh(erf(floor(ceil(round(x)))))))))))));
  const auto b = relu(leaky_relu(leaky_relu(sigmoid(gelu(gelu(silu(softplus(hardswish(a))), approximate))), 0.2)));
  const auto c = where(isnan(b) || !(b <= x), clip(b, -1, 6.5), clip(pow(abs(b), sign(x)), x, square(-x)));
  return cast<f16>(minimum(c / x, maximum(c % x, x - c))) * 0.1;
});
static_assert(reads_back<module_of<floating, Tensor<float, N, 4>>>);

constexpr auto integers = fn([](auto x) {
  return std::tuple{((~x & 3) | (x ^ (x << 1))) >> (x / 2 % -3), (x == 1) != (x > 2 && x >= 3),
                    pad(x, 1_c, 0_c, pad_value(7))};
});
static_assert(reads_back<module_of<integers, Tensor<std::int8_t, dyn>>>);

constexpr auto views = fn([](auto x) {
  const auto rows = x.dim(0_c);
  return std::tuple{reshape(x, -1_c, 2_c),
                    reshape(x, rows * 2_c, 2),
                    flatten(x),
                    squeeze(expand_dims(x, axes<0, 2>), axis<0>),
                    transpose(flip(x, axis<1>)),
                    slice(x, range(1_c, none, 2), -1_c),
                    narrow(x, 1, rows - 1_c),
                    std::get<1>(split(x, 2_c, axis<1>)),
                    broadcast_to(x, 2_c, rows, 4_c),
                    tile(x, 2_c),
                    pad(x, 1_c, 2, axis<1>, pad_reflect),
                    pad(x, 1_c, 1_c, pad_value(0.5)),
                    match_cast<M, dyn>(x),
                    reshape(narrow(x, 0_c, 0_c), 4_c, 0_c),
                    concat(x),
                    stack(x, x, axis<1>),
                    update_slice(x, x, 0_c)};
});
static_assert(round_trips<views>);

constexpr auto losses = fn([](auto x) { return cross_entropy(einsum<"ij, kj -> ik">(x, x), argmax(x, axis<1>)); });
static_assert(reads_back<module_of<losses, Tensor<float, N, 4>>>);

constexpr auto reductions = fn([](auto x) {
  return std::tuple{sum(x),
                    prod(x, axis<1>),
                    mean(x, axes<0, 1>, keepdims),
                    var(x),
                    max(x, allow_empty),
                    min(x, axes<>),
                    argmax(x, axis<0>),
                    argmin(x),
                    any(x),
                    all(x),
                    logsumexp(x),
                    cumsum(x),
                    sort(x, descending),
                    argsort(x, axis<0>),
                    topk(x, 2_c),
                    softmax(x),
                    log_softmax(x, axis<0>),
                    layer_norm(x, epsilon(1)),
                    rms_norm(x),
                    attention(x, x, x, causal, score_scale(2)),
                    matmul(x, transpose(x), out_type<double>),
                    dense(x, x, sum(x, axis<1>), units<6>),
                    compress(x, any(x, axis<1>), axis<0>),
                    nonzero(x),
                    match_cast<M>(unique(x))};
});
static_assert(reads_back<module_of<reductions, Tensor<float, dyn, 4>>>);

constexpr auto lookups = fn([](auto x, auto at, auto n, auto scale) {
  return std::tuple{take(x, at),
                    take_along_axis(flatten(x), at),
                    scatter_add(x, at, 1),
                    one_hot<bool>(at, n),
                    zeros<int>(n, 2_c),
                    ones<bf16>(),
                    full<float>(scale, N),
                    arange<int>(1_c, n, 2_c),
                    eye<double>(3_c),
                    random_uniform<float>(n, 2_c),
                    random_normal<double>(7, N),
                    rms_norm(x * scale, epsilon(scale)),
                    constant<std::uint64_t>({{1, 2}, {3, ~std::uint64_t{0}}}),
                    constant<bool>({true, false}),
                    constant<f16>({0.5, -2})};
});
static_assert(reads_back<module_of<lookups, Tensor<float, N, 4>, Tensor<int, 3>, int, float>>);

constexpr auto helper = fn([](auto x, auto n) { return std::tuple{x * n, exp(x)}; });
constexpr auto control = fn([](auto x) {
  const auto both = helper(x, x.dim(0_c) + 1);
  const auto picked = if_else(
      any(x), [&] { return std::get<0>(helper(x, x.dim(1_c) * x.dim(0_c))); },
      [&] { return narrow(std::get<1>(both), 0_c, as_size(argmax(x))); });
  const auto grown =
      while_loop([](auto i, auto) { return i < 3; }, [&](auto i, auto y) { return std::tuple{i + 1, concat(y, x)}; },
                 std::tuple{0_c, picked});
  return scan([](auto total, auto row) { return std::tuple{total + sum(row), std::tuple{row, total}}; }, sum(x),
              std::get<1>(grown));
});
static_assert(round_trips<control>);
constexpr auto flattened = pass::cse(pass::inline_calls(module_of<control, Tensor<float, M, 3>>));
static_assert(reads_back<flattened>);

constexpr auto numbers = fn([](auto x) {
  using Limits = std::numeric_limits<typename decltype(x)::element_type>;
  return x * 0.1 * -0.0 * 1e16 * 123456.5 * 0.0001 * Limits::denorm_min() * Limits::max() * -Limits::infinity() *
         Limits::quiet_NaN();
});
static_assert(reads_back<module_of<numbers, Tensor<float>>> && reads_back<module_of<numbers, Tensor<double>>>);

constexpr auto names =
    fn([](auto x, auto) { return tap<"\"int8\"\n">(tap<"int8">(call<Odd>(x, Attribute<Label, 1, 2>{}))); });
constexpr Dim spaced = sym<"a `b\"">, keyword = sym<"None">, hashed = sym<"batch_size">, half = (N + 1) / 2,
              mixed = 3 - M * N;
constexpr auto named = module_of<names, Tensor<float, spaced, keyword, hashed>, Tensor<bool, half, mixed>>;
static_assert(reads_back<named>);

constexpr auto twice = fn([](auto x) { return x + x; });
constexpr auto small = fn([](auto x, auto w) {
  const auto y = twice(relu(dense(x, w)));
  return if_else(any(y), [&] { return sum(y, axis<0>) * 0.1; }, [&] { return max(y, axis<0>); });
});
constexpr auto small_module = module_of<small, Tensor<float, N, 3>, Tensor<float, 2, 3>>;

bool holds(const std::string& text, const char* piece) { return text.find(piece) != std::string::npos; }

}  // namespace

TEST_CASE("a module prints as Relay would write it") {
  CHECK_EQ(to_text(small_module), R"(#[version = "0.0.5"]
def @f0(%x0: Tensor[(N, 2), float32]) -> Tensor[(N, 2), float32] {
  add(%x0, %x0)
}

def @main(%x0: Tensor[(N, 3), float32], %x1: Tensor[(2, 3), float32]) -> Tensor[(2), float32] {
  %0 = nn.dense(%x0, %x1);
  %1 = nn.relu(%0);
  %2 = @f0(%1);
  %3 = any(%2);
  if (%3) {
    %4 = sum(%2, axis=[0]);
    multiply(%4, 0.1f)
  } else {
    max(%2, axis=[0])
  }
}
)");
  CHECK_EQ(to_text(small_module), text_of<small_module>.chars);
}

TEST_CASE("an expression prints with the values of its numbers") {
  const Tensor<std::int8_t, dyn, 3> x(2);
  CHECK_EQ(to_text(std::tuple{slice(x * -3, 1), cast<double>(x) + 1e-7}), R"(#[version = "0.0.5"]
def @main(%x0: Tensor[(?, 3), int8], %x1: Tensor[(?, 3), int8]) -> (Tensor[(3), int8], Tensor[(?, 3), float64]) {
  %0 = multiply(%x0, -3i8);
  %1 = slice(%0, dyn(1));
  %2 = cast(%x1, dtype="float64");
  %3 = add(%2, 1e-07f64);
  (%1, %3)
}
)");
  const std::string text = to_text(numbers(Tensor<float>()));
  for (const char* piece :
       {" 0.1f)", " -0f)", " 1e+16f)", " 123456.5f)", " 0.0001f)", " 1e-45f)", " 3.4028235e+38f)", " -inff)", " nanf)"})
    CHECK_MESSAGE(holds(text, piece), piece);
}

TEST_CASE("an opaque call prints but does not parse") {
  static constexpr auto opaque =
      fn([](auto x) { return call_packed<Tensor<float, 2>>([](auto view) { return view; }, x); });
  const std::string text = to_text(module_of<opaque, Tensor<float, 2>>);
  CHECK(holds(text, "  call_packed(%x0)\n"));
  CHECK_THROWS_WITH(check_relay(text), doctest::Contains("an opaque call does not parse"));
}

TEST_CASE("users' names are escaped") {
  CHECK(holds(to_text(named), R"(`odd "op" & \`\\`(%x0, label=[1, 2]))"));
  CHECK(holds(to_text(named), R"(name="\"int8\"\x0a")"));
  CHECK(holds(to_dot(named), R"([label="`odd \"op\" &amp; \\`\\\\`\nTensor[(`a \\`b\"`, `None`, batch#)"));
}

TEST_CASE("a graph has a node for each call, and a cluster for each function and arm") {
  const std::string dot = to_dot(small_module);
  CHECK(holds(dot, R"(n2 [label="nn.dense\nTensor[(N, 2), float32]"];)"));
  CHECK(holds(dot, "  n0 -> n2;\n  n1 -> n2;\n  n2 -> n3;\n"));
  for (const char* cluster : {"{\n  label=\"@f0\";", "{\n  label=\"then\";", "{\n  label=\"else\";"})
    CHECK_MESSAGE(holds(dot, cluster), cluster);
  CHECK(holds(dot, " -> result;\n}\n"));
}
