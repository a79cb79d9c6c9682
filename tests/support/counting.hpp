// An op that changes nothing, with a hand-written Kernel that counts its calls.
#pragma once

#include <atomic>
#include <weft/weft.hpp>

namespace test {

struct Counted : weft::Op<"test.counted"> {};
inline std::atomic<int> counted_calls;

constexpr auto counted(auto x) { return weft::call<Counted>(x); }

/// How often the kernel runs during `work`.
int calls_of(const auto& work) {
  const int before = counted_calls;
  work();
  return counted_calls - before;
}

}  // namespace test

template <>
struct weft::Rel<test::Counted> {
  static constexpr auto infer(auto, auto x) { return x; }
};
template <>
struct weft::Kernel<test::Counted, "cpu"> {
  static void run(auto, auto result, auto x) {
    ++test::counted_calls;
    for (index_t i = 0; i < x.size(); ++i) result.data()[i] = x.data()[i];
  }
};
