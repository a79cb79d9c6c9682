// What a target decides on the CPU: kernels and threads.
#include <doctest/doctest.h>

#include <weft/weft.hpp>

#include "support/allocations.hpp"

using namespace weft;

namespace {

/// Each kernel writes a number of its own, to show that it ran.
template <int Number>
struct Writes {
  static void run(auto, auto result, auto...) {
    for (index_t i = 0; i < result.size(); ++i) result.data()[i] = Number;
  }
};
struct SameType {
  static constexpr auto infer(auto, auto x, auto...) { return x; }
};

struct Versioned : Op<"test.versioned"> {
  using host_keys = KernelKeys<"acme">;
};
struct ArmOnly : Op<"test.arm_only"> {};
/// The sums of `count` neighbours, times a gain.
struct Folded : Op<"test.folded"> {
  static constexpr int first_size = 1;
};
struct Gain : AttributeKey<"gain"> {};

template <class Expression>
float under(const char* text, const Expression& expression) {
  const TargetScope scope(Target::parse(text));
  return eval(expression).data()[1];
}

}  // namespace

template <>
struct weft::Rel<Versioned> : SameType {};
template <>
struct weft::Kernel<Versioned, "cpu"> : Writes<1> {};
template <>
struct weft::Kernel<Versioned, "x86"> : Writes<2> {};
template <>
struct weft::Kernel<Versioned, "acme"> : Writes<3> {};

template <>
struct weft::Rel<ArmOnly> : SameType {};
template <>
struct weft::Kernel<ArmOnly, "arm_cpu"> : Writes<4> {};

template <>
struct weft::Rel<Folded> {
  static constexpr auto infer(auto, auto x, auto count) { return tensor_type<float>(x.dim(0_c) / count); }
};
template <>
struct weft::Kernel<Folded, "x86"> : Writes<5> {};
template <>
struct weft::Lower<Folded> {
  static constexpr auto apply(auto attrs, auto x, auto count) {
    return sum(reshape(x, x.dim(0_c) / count, count), axis<1>) * attrs.get(number_attribute<Gain>(1.0)).value();
  }
};

TEST_CASE("the first key that has a kernel wins, else cpu, else Lower") {
  const Tensor<float, 6> x{1, 2, 3, 4, 5, 6};
  const auto versioned = call<Versioned>(x);
  CHECK(eval(versioned).data()[1] == 1);
  CHECK(under("aws/cpu/c5.large", versioned) == 2);
  CHECK(under("llvm -keys=other,acme,x86", versioned) == 3);
  CHECK(under("llvm -keys=cpu,x86", versioned) == 1);
  CHECK(under("llvm -device=arm_cpu", versioned) == 1);
  CHECK(under("cuda", versioned) == 1);
  CHECK(under("cuda -host='llvm -keys=x86'", versioned) == 2);

  CHECK(under("llvm -device=arm_cpu", call<ArmOnly>(x)) == 4);
  CHECK_THROWS_WITH(under("llvm", call<ArmOnly>(x)),
                    "ValueError: test.arm_only: there is no Kernel for the target's keys, and no Lower");

  const auto folded = call<Folded>(x, 3_c, number_attribute<Gain>(0.5)) + 1;
  CHECK(under("llvm -keys=x86", folded) == 6);
  CHECK(under("llvm", folded) == 8.5F);
  CHECK(under("llvm", call<Folded>(x, 2)) == 7);
}

#ifdef _OPENMP
TEST_CASE("num-cores limits the threads, of a session too") {
  const auto threads_used = [] { return detail::threads_for(1e18); };
  omp_set_num_threads(4);
  CHECK(threads_used() == 4);
  for (const auto& [text, count] : {std::pair{"llvm -num-cores=1", 1}, std::pair{"cuda -host='llvm -num-cores=3'", 3},
                                    std::pair{"llvm -num-cores=9000000000", 4}, std::pair{"llvm", 4}}) {
    const TargetScope scope(Target::parse(text));
    CHECK(threads_used() == count);
  }

  // A session's memory is measured for its threads, so it must serve in any later scope.
  constexpr auto totals = fn([](auto x) { return sum(x * x, axis<0>); });
  Tensor<float, dyn, dyn> x(3000, 200);
  x = 2;
  const Target two = Target::parse("llvm -num-cores=2"), one = Target::parse("llvm -num-cores=1");
  const auto reserve_under = [&](const Target& limit) {
    const TargetScope scope(limit);
    return totals.reserve(x, threads(4));
  };
  CHECK(reserve_under(two).workspace_bytes() == totals.reserve(x, threads(2)).workspace_bytes());
  CHECK(reserve_under(two).workspace_bytes() < totals.reserve(x, threads(4)).workspace_bytes());
  for (const Target& reserved : {one, two, Target::parse("llvm")}) {
    const auto session = reserve_under(reserved);
    for (const Target& called : {Target::parse("llvm"), two, one}) {
      Tensor<float, dyn> y(200);
      const auto call_in_scope = [&] {
        const TargetScope scope(called);
        y = session(x);
      };
      CHECK(test::allocations_of(call_in_scope).count == 0);
      CHECK((y.data()[0] == 12000 && y.data()[199] == 12000));
    }
  }
}
#endif
