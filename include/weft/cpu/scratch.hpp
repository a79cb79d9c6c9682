// Working memory for one evaluation.
#pragma once

#include <utility>

#include <weft/cpu/context.hpp>
#include <weft/tensor/storage.hpp>

namespace weft::detail::inline WEFT_ISA {

constexpr index_t whole_lines(index_t bytes) { return (bytes + alignment - 1) / alignment * alignment; }

/// Borrows from the session that is being called, or else this thread's spare block, so that repeated evaluations
/// neither allocate nor fault pages in again.
class Scratch {
 public:
  WEFT_NOINLINE explicit Scratch(index_t bytes) : lender_(Context::current), bytes_(whole_lines(bytes)) {
    if (lender_ != nullptr && lender_->free_bytes >= bytes_) {
      lender_->memory += bytes_;
      lender_->free_bytes -= bytes_;
      lent_ = lender_->memory - bytes_;
      return;
    }
    lender_ = nullptr;
    memory_.reset(std::exchange(spare.data, nullptr));
    bytes_ = std::exchange(spare.bytes, 0);
    if (bytes_ >= bytes) return;
    memory_.reset();
    memory_ = allocate(bytes);
    bytes_ = bytes;
    thread_local const Release at_thread_exit;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  WEFT_NOINLINE ~Scratch() {
    if (lender_ != nullptr) {
      lender_->memory = lent_;
      lender_->free_bytes += bytes_;
    } else if (bytes_ <= most_kept && spare.data == nullptr && !spare.closed) {
      spare = {memory_.release(), bytes_, false};
    }
  }

  std::byte* data() const { return lender_ != nullptr ? lent_ : memory_.get(); }

 private:
  // It has no destructor, so that a static object's destructor can still evaluate after Release has run.
  struct Spare {
    std::byte* data;
    index_t bytes;
    bool closed;
  };
  struct Release {
    ~Release() { FreeAligned{}(std::exchange(spare, {nullptr, 0, true}).data); }
  };

  static constexpr index_t most_kept = index_t{32} << 20;
  static inline thread_local Spare spare{nullptr, 0, false};
  Context* lender_;
  std::byte* lent_ = nullptr;
  Memory memory_;
  index_t bytes_;
};

/// Hands out consecutive pieces of a block, each on its own cache lines. Over no memory, it only measures.
struct Carver {
  std::byte* memory = nullptr;
  index_t used = 0;

  template <class T>
  T* take(index_t count) {
    void* piece = memory == nullptr ? nullptr : memory + used;
    used += whole_lines(count * index_t{sizeof(T)});
    return static_cast<T*>(piece);
  }
};

}  // namespace weft::detail::inline WEFT_ISA
