// The memory and the threads that a session on the CPU lends to its calls.
#pragma once

#include <concepts>
#include <cstring>

#include <weft/cpu/threads.hpp>
#include <weft/support/list.hpp>
#include <weft/tensor/storage.hpp>

namespace weft::detail::inline WEFT_ISA {

class HostLender {
 public:
  HostLender(int threads, bool flushes) : context_{nullptr, 0, threads, flushes} {}
  /// With the same options, and no memory yet.
  HostLender(const HostLender& other) : HostLender(other.context_.threads, other.context_.flushes) {}
  HostLender& operator=(const HostLender&) = delete;
  ~HostLender() = default;

  /// Evaluations on this thread borrow from it while the result lives.
  WEFT_INLINE ContextScope lend() { return ContextScope(context_); }

  /// Touches what every call uses, so that the first call does not fault its pages in, and starts the threads.
  void reserve(index_t scratch, index_t temporaries) {
    const index_t used = larger(scratch, staging_scratch * context_.threads);
    arena_ = allocate(used + temporaries);
    std::memset(arena_.get(), 0, static_cast<std::size_t>(used));
    context_.memory = arena_.get();
    context_.free_bytes = used + temporaries;
    const ContextScope scope(context_);
    share_out(context_.threads, context_.threads, [](int, index_t, index_t) {});
  }

  /// Runs one call. The other arguments say what the call depends on, for a back end that can repeat it.
  template <std::invocable Work, class... Circumstances>
  WEFT_INLINE void run(const Work& work, const Circumstances&...) {
    work();
  }

 private:
  // For evaluating an argument that is a view or pointwise, on each thread.
  static constexpr index_t staging_scratch = 48 << 10;

  Context context_;
  Memory arena_;
};

}  // namespace weft::detail::inline WEFT_ISA
