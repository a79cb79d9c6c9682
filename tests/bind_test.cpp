// Models: what `bind` keeps, and what it computes only once.
#include <thread>

#include "support/allocations.hpp"
#include "support/counting.hpp"
#include "support/networks.hpp"

using namespace weft;
using namespace test;

namespace {

using List = Tensor<float, dyn>;
using Batch = Tensor<float, N, 40>;

constexpr auto blend = fn([](auto a, auto b, auto x) { return counted(a) * x + b; });

}  // namespace

TEST_CASE("a model copies its arguments, and computes what depends only on them once") {
  List a{1, 2};
  std::vector<float> memory{10, 0, 20};
  const auto model = blend.bind(a, StridedView<float, dyn>(memory.data(), {2}, {2}));
  a = 0;
  memory = {};
  const int calls = calls_of([&] {
    CHECK_ELEMENTS(model(List{3, 4}), 13, 28);
    const List x{1};
    CHECK_ELEMENTS(model(View<const float, dyn>(x)), 11, 22);
    CHECK_ELEMENTS(model(x) * 2, 22, 44);
    CHECK_ELEMENTS(model.reserve(x)(x), 11, 22);
  });
  CHECK_EQ(calls, 1);
  CHECK_THROWS_AS(eval(model(List(3))), ShapeError);
  CHECK_ELEMENTS(blend.bind(flip(List{1, 2}), 0.5)(2), 4.5, 2.5);
}

TEST_CASE("what is moved, tied or broadcast is not copied or expanded") {
  const index_t count = 100000, bytes = 4 * count;
  List a(count), b(count);
  const auto copied = [&](const auto& work) { return (allocations_of(work).bytes + bytes / 2) / bytes; };
  CHECK_EQ(copied([&] { blend.bind(a, b); }), 2);
  CHECK_EQ(copied([&] { blend.bind(a, a); }), 1);
  CHECK_EQ(copied([&] { blend.bind(std::move(a), std::move(b)); }), 0);

  constexpr auto pick = fn([](auto wide, auto also, auto at) { return sum(narrow(wide * 2 + also, at, 1_c)); });
  const List row{1, 2};
  CHECK_EQ(copied([&] {
             const auto model = pick.bind(broadcast_to(row, count, 2),
                                          StridedView<const float, dyn, 2>(row.data(), {count, 2}, {0, 1}));
             CHECK_ELEMENTS(model(77), 9);
           }),
           0);
}

TEST_CASE("weights that a long program uses many times are packed once") {
  constexpr auto repeated = fn([](auto p, auto x) {
    for (int i = 0; i < 30; ++i) x = layer(p, x);
    return x;
  });
  Layer<128> p;
  randomise(p);
  const Tensor<float, N, 128> x = match_cast<N, 128>(random_uniform<float>(3, 2, 128_c));
  const auto model = repeated.bind(p);
  Tensor<float, N, 128> y;
  CHECK_LT(allocations_of([&] { y = model(x); }).bytes, 5 * p.w.size() * 4);
  CHECK_LT(chain_error(std::vector(30, p), x, y), 1e-5);
  static_assert(kernel_count<decltype(model(x))> == 30);
  CHECK_NE(explain(model(x)).find("on packed weights"), std::string::npos);
}

TEST_CASE("a session that alone owns the weights frees those that it has packed") {
  // In a branch, so that each product is a block. `tied` is also read as it is.
  static constexpr auto both = fn([](auto own, auto tied, auto x) {
    const auto y = dense(x, own);
    return if_else(sum(x) > 0, [&] { return dense(y, tied) + slice(tied, 1); }, [&] { return y; });
  });
  static constexpr auto plain =
      fn([](auto own, auto tied, auto x) { return dense(dense(x, own), tied) + slice(tied, 1); });
  const Tensor<float, N, 256> x = ones<float>(2, 256_c);
  const auto check_freed = [&](auto function) {
    Tensor<float, 256, 256> own = eye<float>(256_c) * 2;
    const Tensor<float, 256, 256> tied = eye<float>(256_c) * 3;
    watched_block = own.data();
    auto model = function.bind(std::move(own), tied);
    CHECK_ELEMENTS(slice(eval(model.reserve(x)(x)), 1, range(3)), 6, 9, 6);
    CHECK(watched_block.load() != nullptr);
    auto session = std::move(model).reserve(x);
    CHECK(watched_block.load() == nullptr);
    CHECK_ELEMENTS(slice(eval(session(x)), 1, range(3)), 6, 9, 6);
    CHECK_ELEMENTS(slice(eval(function.bind(tied, tied).reserve(x)(x)), 1, range(3)), 9, 12, 9);
  };
  check_freed(both);
  check_freed(plain);
}

TEST_CASE("a large table that is also looked up is kept once") {
  // In a branch, the lookup and the product are two blocks. Only `other` is to be packed.
  static constexpr auto apart = fn([](auto table, auto other, auto ids) {
    const auto x = take(table, ids);
    return if_else(
        sum(x) > 0, [&] { return dense(x, table) + dense(x - 1, other); }, [&] { return zeros<float>(1_c, 4096_c); });
  });
  static constexpr auto together = fn([](auto table, auto other, auto ids) {
    return dense(take(table, ids), table) + dense(take(table, ids) - 1, other);
  });
  const Tensor<std::int64_t, 1> ids{0};
  const auto check_kept = [&](auto function) {
    using Table = Tensor<float, 4096, 256>;
    const Table other = ones<float>(4096_c, 256_c);
    const auto model = function.bind(Table(other + reshape(arange<float>(4096_c), 4096_c, 1_c)), other);
    const Tensor<float, 1, 4096> y = model(ids);
    const std::string kernels = explain(model(ids));
    CHECK(kernels.find("packed weights") != std::string::npos);
    CHECK_EQ(kernels.find("packed weights"), kernels.rfind("packed weights"));
    CHECK_ELEMENTS(slice(y, 0, range(4093, 4096)), 4094 * 256, 4095 * 256, 4096 * 256);
  };
  check_kept(apart);
  check_kept(together);
}

TEST_CASE("an arm that is not taken cannot fail") {
  constexpr auto guarded = fn([](auto w, auto at, auto x) {
    const auto scaled = if_else(w.dim(0_c) > 1, [&] { return x * exp(slice(w, 1)); }, [&] { return x; });
    return if_else(sum(x) < 0, [&] { return scaled + sum(take(w, at)); }, [&] { return scaled; });
  });
  const auto model = guarded.bind(List{1}, Tensor<int, 1>{5});
  CHECK_ELEMENTS(model(List{2}), 2);
  CHECK_THROWS_AS(eval(model(List{-2})), IndexError);
}

TEST_CASE("several results") {
  const auto model = fn([](auto w, auto x) { return std::tuple{counted(x * w), sum(x)}; }).bind(List{2, 3});
  const List x{1, 10};
  CHECK_EQ(calls_of([&] {
             const auto [product, total] = model(x);
             CHECK_ELEMENTS(product, 2, 30);
             CHECK_ELEMENTS(total, 11);
           }),
           1);
  Tensor<float, 3> wrong;
  Tensor<float> total;
  CHECK_THROWS_WITH(assign(std::tie(wrong, total), model(x)),
                    "ShapeError: assign: destination and value differ in shape: (3) and (2)");
  CHECK_ELEMENTS(total, 0);
}

TEST_CASE_TEMPLATE("many threads call one model, from its first call on", Layers, std::array<Layer<40>, 2>,
                   std::array<Layer<40>, 20>) {
  Layers layers;
  randomise(layers);
  const auto model = chain.bind(layers);
  double errors[4] = {};
  std::vector<std::thread> callers;
  for (double& error : errors) {
    callers.emplace_back([&] {
      for (const index_t rows : {1, 30, 7}) {
        const Batch x = match_cast<N, 40>(random_uniform<float>(&error - errors, rows, 40_c));
        error += chain_error(layers, x, eval(model(x))) + chain_error(layers, x, eval(model.reserve(x)(x)));
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  for (const double error : errors) CHECK_LT(error, 3e-5);
}
