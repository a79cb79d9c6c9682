// Where a result goes, and how it gets there only once nothing can fail any more.
#pragma once

#include <weft/cpu/simd/copy.hpp>
#include <weft/tensor/storage.hpp>

namespace weft::detail::inline WEFT_ISA {

struct Destination {
  std::byte* data;
  Storage* storage;  // of a Tensor, which takes the result's extents
  int first_stride;  // the fact at which its strides start, or -1
  // For a program that was compiled without knowing its destination, these may be given.
  const index_t* required;  // the extents that it must have, each -1 if any will do
  const index_t* strides;
};

/// Copies a row-major tensor to one with these strides.
inline void copy_out(const std::byte* from, std::byte* to, const index_t* extents, const index_t* strides, int rank,
                     int bytes) {
  if (rank <= 2) {
    const index_t columns = rank > 0 ? extents[rank - 1] : 1;
    return simd::copy_strided(bytes, from, columns, 1, to, rank == 2 ? strides[0] : 0, rank > 0 ? strides[rank - 1] : 1,
                              rank == 2 ? extents[0] : 1, columns);
  }
  const index_t step = checked_bytes(extents + 1, rank - 1, bytes);
  for (index_t i = 0; i < extents[0]; ++i)
    copy_out(from + i * step, to + i * strides[0] * bytes, extents + 1, strides + 1, rank - 1, bytes);
}

/// One result on its way. Fill in `extents`, then call `measure`, `make_room` and at last `commit`.
struct Delivery {
  index_t extents[max_rank], strides[max_rank];
  index_t bytes;
  int rank, element_bytes;
  Memory grown;  // for a Tensor that needs more; afterwards its old memory, which may still be read

  /// Returns whether the destination must grow.
  bool measure(const Destination& destination, int result_rank, int result_element_bytes) {
    rank = result_rank;
    element_bytes = result_element_bytes;
    grown.reset();
    bytes = checked_bytes(extents, rank, element_bytes);
    for (int axis = 0; destination.required != nullptr && axis < rank; ++axis) {
      if (destination.required[axis] >= 0 && destination.required[axis] != extents[axis]) refuse(destination.required);
    }
    return destination.storage != nullptr && destination.storage->capacity < bytes;
  }
  void make_room(Destination& destination, Memory memory) {
    grown = std::move(memory);
    destination.data = grown.get();
  }

  /// `from` holds the elements in row-major order, and may be the destination itself.
  void commit(const Destination& destination, const std::byte* from) {
    const index_t* given = destination.first_stride >= 0 ? strides : destination.strides;
    if (from != destination.data && bytes > 0) {
      given == nullptr ? static_cast<void>(std::memcpy(destination.data, from, static_cast<std::size_t>(bytes)))
                       : copy_out(from, destination.data, extents, given, rank, element_bytes);
    }
    if (destination.storage == nullptr) return;
    if (grown) {
      destination.storage->memory.swap(grown);
      destination.storage->capacity = bytes;
    }
    for (int axis = 0; axis < rank; ++axis) destination.storage->extents[axis] = extents[axis];
  }

 private:
  [[noreturn]] WEFT_COLD void refuse(const index_t* required) const {
    Message cause;
    (cause << "assign: destination and value differ in shape: ").list(rank, [&](int axis) {
      cause << (required[axis] < 0 ? extents[axis] : required[axis]);
    });
    fail<ShapeError>((cause << " and ").shape(extents, rank).chars);
  }
};

}  // namespace weft::detail::inline WEFT_ISA
