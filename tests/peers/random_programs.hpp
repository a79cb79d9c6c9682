// What the programs of compare_numpy.py share. They read runs from standard input, and answer on standard output.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>
#include <weft/weft.hpp>

namespace test {

using weft::index_t;

inline index_t read_number() {
  index_t number = 0;
  if (std::fread(&number, sizeof number, 1, stdin) != 1) std::exit(0);
  return number;
}

inline void write_bytes(const void* data, index_t bytes) {
  if (bytes > 0) std::fwrite(data, 1, static_cast<std::size_t>(bytes), stdout);
}

/// One block of memory, and the tensors that lie in it.
struct Run {
  std::vector<char> memory = std::vector<char>(static_cast<std::size_t>(read_number()));

  Run() {
    if (std::fread(memory.data(), 1, memory.size(), stdin) != memory.size()) std::abort();
  }

  /// Reads an offset, extents and strides. A Tensor is a copy of the elements there.
  template <class Holder>
  Holder next() {
    auto* const data = reinterpret_cast<typename Holder::element_type*>(memory.data()) + read_number();
    std::array<index_t, Holder::rank> extents{}, strides{};
    for (index_t& extent : extents) extent = read_number();
    for (index_t& stride : strides) stride = read_number();
    if constexpr (weft::detail::Strided<Holder>) {
      return Holder(data, extents, strides);
    } else if constexpr (weft::detail::is_tensor<Holder>) {
      Holder tensor(weft::detail::Uninitialized{}, extents);
      std::copy_n(data, tensor.size(), tensor.data());
      return tensor;
    } else {
      return Holder(weft::detail::Uninitialized{}, data, extents);
    }
  }

  /// Writes whether `work` was refused, and then the memory.
  void attempt(const auto& work) {
    index_t refused = 0;
    try {
      work();
    } catch (const weft::Error& error) {
      std::fprintf(stderr, "%s\n", error.what());
      refused = 1;
    }
    write_bytes(&refused, sizeof refused);
    write_bytes(memory.data(), std::ssize(memory));
  }
};

template <class T, weft::Dim... D>
void report(const weft::Tensor<T, D...>& tensor) {
  write_bytes(tensor.shape().data(), index_t{sizeof(index_t)} * tensor.rank);
  write_bytes(tensor.data(), tensor.size() * index_t{sizeof(T)});
}

}  // namespace test
