// What happens when memory runs out, and how little of it oversized input may take.
#include <string>

#include "support/allocations.hpp"
#include "support/harness.hpp"

using namespace weft;
using namespace test;

namespace {

using Loose = Tensor<float, dyn, dyn>;

/// Fails each allocation of `work` in turn, and calls `check` after each failure. Gives the number of failures.
long fail_each_allocation(const auto& work, const auto& check) {
  for (long failures = 0;; ++failures) {
    failing_allocation = allocation_count + failures + 1;
    try {
      work();
      failing_allocation = 0;
      return failures;
    } catch (const std::bad_alloc&) {
      check();
    }
  }
}

}  // namespace

TEST_CASE("a failed allocation leaves every destination as it was") {
  constexpr auto both = fn([](auto x) { return std::tuple{matmul(x, x), x + 1}; });
  constexpr auto branch = fn([](auto x) { return if_else(x.dim(0_c) > 1, [&] { return x + 1; }, [&] { return x; }); });
  for (const index_t size : {2, 100}) {
    Loose x(size, size), y, z;
    x(1, 1) = 3;
    const auto check = [&](const auto& work, float expected) {
      y = Loose{{7}};
      work();  // LLVM's OpenMP hangs if an allocation fails while it starts
      y = Loose{{7}}, z = Loose{{8}};
      CHECK_GT(fail_each_allocation(work, [&] { CHECK((y.item() == 7 && z.item() == 8 && x(1, 1) == 3)); }), 0);
      CHECK_EQ(y(1, 1), expected);
    };
    check([&] { y = x; }, 3);
    check([&] { y = x * y; }, 21);
    check([&] { assign(std::tie(y, z), both(x)); }, 9);
    check([&] { assign(std::tie(y, z), both.bind()(x)); }, 9);
    check([&] { y = branch(x); }, 4);
  }
}

TEST_CASE("a tensor that has been moved from stays so if a copy into it fails") {
  const Tensor<float, 2> x{1, 2};
  Tensor<float, 2> y;
  const Tensor<float, 2> taken = std::move(y);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  CHECK_GT(fail_each_allocation([&] { y = x; }, [&] { CHECK_THROWS_AS(y.data(), ValueError); }), 1);
  CHECK_EQ(y(1), 2);
}

TEST_CASE("text that is too long or too deep is refused within a megabyte") {
  const auto check = [](const auto& parse, const std::string& start, char opening) {
    for (const std::size_t length : {20'000UL, 20'000'000UL}) {
      const std::string text = start + std::string(length, opening);
      CHECK_LT(allocations_of([&] { CHECK_THROWS_AS(parse(text), ValueError); }).bytes, 1 << 20);
    }
  };
  check([](const std::string& text) { check_relay(text); }, "def @main(%x) { ", '(');
  check([](const std::string& text) { check_tc(text); }, "def f(float(N) A) -> (B) { B(n) = ", '(');
  check([](const std::string& text) { return Target::parse(text); }, R"({"kind": "llvm", "keys": )", '[');
}
