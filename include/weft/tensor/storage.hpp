// The heap block that a Tensor shares with the expressions that read it. Its layout depends on no compiler flag.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#ifdef __linux__
#include <sys/mman.h>
#endif

#include <weft/support/error.hpp>
#include <weft/support/text.hpp>

namespace weft::detail {

inline constexpr index_t alignment = 64;

struct FreeAligned {
  int* owners = nullptr;                  // of a block that `share` has been called on
  void (*release)(std::byte*) = nullptr;  // frees memory that is not from `allocate`

  void operator()(std::byte* memory) {
    if (owners != nullptr && !is_last_owner()) return;
    release != nullptr ? release(memory) : ::operator delete(memory, std::align_val_t{alignment});
  }
  WEFT_COLD bool is_last_owner() {
    int* count = std::exchange(owners, nullptr);
    if (__atomic_sub_fetch(count, 1, __ATOMIC_ACQ_REL) > 0) return false;
    delete count;
    return true;
  }
};
using Memory = std::unique_ptr<std::byte, FreeAligned>;

/// Another owner of a block, which stays alive whatever becomes of its tensor. Several threads may ask at once.
inline Memory share(Memory& memory) {
  FreeAligned& free = memory.get_deleter();
  int *fresh = new int(1), *known = nullptr;
  if (!__atomic_compare_exchange_n(&free.owners, &known, fresh, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
    delete fresh;
  __atomic_add_fetch(__atomic_load_n(&free.owners, __ATOMIC_ACQUIRE), 1, __ATOMIC_RELAXED);
  return Memory(memory.get(), free);
}

inline Memory allocate(index_t bytes) {
  Memory memory(static_cast<std::byte*>(::operator new(static_cast<std::size_t>(bytes), std::align_val_t{alignment})));
#ifdef __linux__
  // Huge pages are several times quicker to touch first, and to stream through. It is only advice, and may fail.
  constexpr index_t huge_page = index_t{2} << 20;
  if (bytes >= 2 * huge_page) {
    const index_t skipped = -reinterpret_cast<index_t>(memory.get()) & (huge_page - 1);
    ::madvise(memory.get() + skipped, static_cast<std::size_t>((bytes - skipped) & -huge_page), MADV_HUGEPAGE);
  }
#endif
  return memory;
}

[[noreturn]] WEFT_COLD inline void fail_extents(const char* cause, const index_t* extents, int rank) {
  fail<ValueError>((Message() << cause).shape(extents, rank).chars);
}

/// The bytes that a dense tensor of these extents takes. Refuses negative extents and sizes that overflow.
WEFT_INLINE index_t checked_bytes(const index_t* extents, int rank, index_t element_bytes) {
  index_t bytes = element_bytes;
  bool empty = false;
  for (int axis = 0; axis < rank; ++axis) {
    if (extents[axis] < 0) fail_extents("an extent is negative: ", extents, rank);
    empty = empty || extents[axis] == 0;
    if (extents[axis] != 0 && __builtin_mul_overflow(bytes, extents[axis], &bytes)) {
      fail_extents("the number of elements overflows: ", extents, rank);
    }
  }
  return empty ? 0 : bytes;
}

struct Storage {
  Memory memory;
  index_t capacity = 0;
  index_t extents[max_rank] = {};

  /// Takes new extents and leaves the elements unspecified. If it throws, nothing has changed.
  WEFT_FOR_EACH_ISA WEFT_NOINLINE void resize(const index_t* wanted, int rank, index_t element_bytes,
                                              Memory (*take)(index_t) = allocate) {
    const index_t bytes = checked_bytes(wanted, rank, element_bytes);
    if (bytes > capacity) {
      memory = take(bytes);
      capacity = bytes;
    }
    for (int axis = 0; axis < rank; ++axis) extents[axis] = wanted[axis];
  }
};

/// Not inlined, since every expression that makes a Tensor would have a copy.
WEFT_FOR_EACH_ISA WEFT_NOINLINE inline std::shared_ptr<Storage> new_storage() { return std::make_shared<Storage>(); }

}  // namespace weft::detail
