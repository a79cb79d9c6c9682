// Moves a tensor's elements from and to a file, whatever its format.
#pragma once

#include <cstring>

#include <weft/cpu/simd/memory.hpp>
#include <weft/io/convert.hpp>
#include <weft/tensor/kinds.hpp>

namespace weft::detail::inline WEFT_ISA {

/// How many elements pass through the stack at a time when they cannot be copied as they lie.
inline constexpr index_t file_block = 2048;

/// The offsets of a tensor's elements in the order that a file lists them.
class FileOrder {
 public:
  /// 0, 1, 2 and so on.
  explicit FileOrder(index_t count) : axes_{{count, 1, 0}}, rank_(1) {}
  template <class Source>
  FileOrder(const Source& tensor, bool fortran_order) {
    for (int step = 0; step < Source::rank; ++step) {
      const int axis = fortran_order ? step : Source::rank - 1 - step;
      if (tensor.extent(axis) > 1) axes_[rank_++] = {tensor.extent(axis), tensor.stride(axis), 0};
    }
  }

  /// Whether the offsets are 0, 1, 2 and so on.
  bool is_dense() const {
    index_t stride = 1;
    for (int axis = 0; axis < rank_; stride *= axes_[axis++].extent) {
      if (axes_[axis].stride != stride) return false;
    }
    return true;
  }

  index_t next() {
    const index_t current = offset_;
    for (Axis* axis = axes_; axis != axes_ + rank_; ++axis) {
      offset_ += axis->stride;
      if (++axis->position < axis->extent) break;
      offset_ -= axis->stride * std::exchange(axis->position, 0);
    }
    return current;
  }

 private:
  struct Axis {
    index_t extent, stride, position;
  };
  Axis axes_[max_rank] = {};  // fastest first
  int rank_ = 0;
  index_t offset_ = 0;
};

/// Refuses stored elements that cannot become a tensor of this type.
inline void check_loadable(const Input& input, DType dtype, const index_t* extents, int rank, const StaticType& type) {
  Message shape;
  shape.shape(extents, rank);
  if (rank != type.rank || !extents_fit(type, extents)) {
    input.refuse(Message() << (rank != type.rank ? "wrong rank" : "wrong extents") << ": holds shape " << shape.chars
                           << ", not " << type);
  }
  if (is_floating(dtype) && !is_floating(type.dtype)) {
    input.refuse(Message() << "wrong dtype: holds " << name_of(dtype) << ", not " << name_of(type.dtype)
                           << "; load it as a floating type and use cast<T>");
  }
  // An empty tensor's strides must not overflow either, so extents of 0 do not excuse the others.
  index_t span = larger(size_of(dtype), size_of(type.dtype));
  for (int axis = 0; axis < rank; ++axis) {
    if (__builtin_mul_overflow(span, larger<index_t>(extents[axis], 1), &span)) {
      input.refuse(Message() << "the number of elements overflows: " << shape.chars);
    }
  }
}

/// Converts floating elements of up to 32 bits in vectors. Says whether that is known to have kept them finite.
template <class Stored, class T>
bool convert_in_vectors(const unsigned char* from, T* to, index_t count) {
  constexpr int lanes = simd::native_lanes<compute_type<T>>, size = size_of(dtype_of<Stored>);
  for (index_t done = 0; done < count; done += lanes) {
    const auto length = static_cast<int>(smaller<index_t>(lanes, count - done));
    const auto values = simd::load<lanes>(reinterpret_cast<const Stored*>(from + done * size), length);
    simd::store(to + done, simd::convert<compute_type<T>>(values), length);
  }
  bool finite = true;
  for (index_t i = 0; HalfFloat<T> && i < count; ++i) finite &= has_finite_bits(to[i]);
  return finite;
}

template <class T>
void read_elements(Input& input, DType stored, bool big_endian, FileOrder order, T* data, index_t count) {
  const int size = size_of(stored);
  const bool in_order = big_endian == host_is_big_endian && order.is_dense();
  if (stored == dtype_of<T> && stored != DType::boolean && in_order) return input.read(data, count * size, "the data");
  unsigned char block[file_block * sizeof(std::uint64_t)];
  for (index_t done = 0; done < count; done += file_block) {
    const index_t length = smaller(file_block, count - done);
    input.read(block, length * size, "the data");
    if constexpr (is_floating(dtype_of<T>)) {
      if (in_order && ((stored == DType::float16 && convert_in_vectors<f16>(block, data + done, length)) ||
                       (stored == DType::bfloat16 && convert_in_vectors<bf16>(block, data + done, length)) ||
                       (stored == DType::float32 && convert_in_vectors<float>(block, data + done, length))))
        continue;
    }
    for (index_t i = 0; i < length; ++i) {
      std::uint64_t bits = 0;
      for (int byte = 0; byte < size; ++byte)
        bits = bits << 8 | block[i * size + (big_endian ? byte : size - 1 - byte)];
      data[in_order ? done + i : order.next()] = convert_element<T>(input, stored, bits);
    }
  }
}

template <class Stored, class T>
void write_elements(Output& output, FileOrder order, const T* data, index_t count) {
  constexpr index_t size = sizeof(Stored);
  if (std::same_as<Stored, T> && order.is_dense()) return output.write(data, count * size);
  Stored block[file_block];
  for (index_t done = 0; done < count; done += file_block) {
    const index_t length = smaller(file_block, count - done);
    for (index_t i = 0; i < length; ++i) {
      T element;  // A view may be unaligned.
      std::memcpy(static_cast<void*>(&element), static_cast<const void*>(data + order.next()), sizeof(T));
      block[i] = static_cast<Stored>(element);
    }
    output.write(block, length * size);
  }
}

/// A tensor or a view itself, or the value of an expression.
template <TensorLike Value>
decltype(auto) in_memory(const Value& value) {
  if constexpr (on_device<Value>) {
    return to_host(value);
  } else if constexpr (InMemory<Value>) {
    return value;
  } else {
    return typename Value::template rebind<Tensor>(value);
  }
}

}  // namespace weft::detail::inline WEFT_ISA
