// Lists as arrays, which can outlive the constant evaluation that filled them.
#pragma once

#include <cstddef>

namespace weft::detail {

template <class T, int Count>
struct Trimmed {
  alignas(8) T items[static_cast<std::size_t>(Count) + 1];
};
template <int Count, class T>
constexpr Trimmed<T, Count> trimmed(const T* from) {
  Trimmed<T, Count> copy{};
  for (int i = 0; i < Count; ++i) copy.items[i] = from[i];
  return copy;
}

}  // namespace weft::detail
