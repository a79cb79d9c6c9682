// Memory for weights, which each call reads from end to end. In small pages that takes up to a fifth longer, and
// filling them takes a fault for every 4 KB.
#pragma once

#ifdef __linux__
#include <sys/mman.h>
#endif

#include <weft/tensor/storage.hpp>

namespace weft::detail {

/// `allocate`, in huge pages as far as that wastes at most a quarter of one. The system may ignore the wish.
inline Memory allocate_lasting(index_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t page = 2 << 20;
  const auto wanted = static_cast<std::size_t>(bytes);
  if (const std::size_t huge = (wanted + page / 4) / page * page; huge > 0) {
    void* const memory = ::operator new(huge > wanted ? huge : wanted, std::align_val_t{page});
    madvise(memory, huge, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(memory),
            FreeAligned{nullptr, [](std::byte* freed) { ::operator delete(freed, std::align_val_t{page}); }}};
  }
#endif
  return allocate(bytes);
}

}  // namespace weft::detail
