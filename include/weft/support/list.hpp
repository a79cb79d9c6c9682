// A growing array for constant evaluation, where std::vector costs several times as many steps.
#pragma once

#include <weft/support/basics.hpp>

namespace weft::detail {

template <class T>
struct List {
  T* items = nullptr;
  int size = 0;
  int capacity = 0;

  constexpr List() = default;
  constexpr List(int count, const T& value) : items(new T[static_cast<unsigned>(count) + 1]), capacity(count + 1) {
    while (size < count) items[size++] = value;
  }
  List(const List&) = delete;
  List& operator=(const List&) = delete;
  constexpr ~List() { delete[] items; }

  constexpr void reserve(int count) {
    if (count <= capacity) return;
    T* grown = new T[static_cast<unsigned>(capacity = count)];
    for (int i = 0; i < size; ++i) grown[i] = items[i];
    delete[] items;
    items = grown;
  }

  /// Appends `item` and returns its position. References into the list do not survive this.
  constexpr int push(T item) {
    if (size == capacity) reserve(capacity * 4 + 16);
    items[size] = item;
    return size++;
  }
  constexpr T& operator[](int i) const { return items[i]; }
  constexpr T* begin() const { return items; }
  constexpr T* end() const { return items + size; }
};

}  // namespace weft::detail
