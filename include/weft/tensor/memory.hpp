// Aligned blocks of the heap, which may have several owners.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <utility>
#ifdef __linux__
#include <sys/mman.h>
#endif

#include <weft/support/config.hpp>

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

/// Huge pages are several times quicker to touch first, and up to a fifth quicker to stream through.
inline constexpr index_t huge_page = index_t{2} << 20;

/// Asks for the huge pages that lie wholly within a block. It is only advice, and may fail.
inline void advise_huge_pages([[maybe_unused]] std::byte* memory, [[maybe_unused]] index_t bytes) {
#ifdef MADV_HUGEPAGE
  const index_t skipped = -reinterpret_cast<index_t>(memory) & (huge_page - 1);
  ::madvise(memory + skipped, static_cast<std::size_t>((bytes - skipped) & -huge_page), MADV_HUGEPAGE);
#endif
}

inline Memory allocate(index_t bytes) {
  Memory memory(static_cast<std::byte*>(::operator new(static_cast<std::size_t>(bytes), std::align_val_t{alignment})));
  if (bytes >= 2 * huge_page) advise_huge_pages(memory.get(), bytes);
  return memory;
}

/// For weights, which each call reads from end to end: in huge pages, as far as that wastes at most a quarter of one.
inline Memory allocate_lasting(index_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes >= huge_page - huge_page / 4) {
    const index_t spare = -bytes & (huge_page - 1), taken = spare <= huge_page / 4 ? bytes + spare : bytes;
    Memory memory(
        static_cast<std::byte*>(::operator new(static_cast<std::size_t>(taken), std::align_val_t{huge_page})),
        FreeAligned{nullptr, [](std::byte* freed) { ::operator delete(freed, std::align_val_t{huge_page}); }});
    advise_huge_pages(memory.get(), taken);
    return memory;
  }
#endif
  return allocate(bytes);
}

}  // namespace weft::detail
