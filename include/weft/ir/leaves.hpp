// The leaves of an expression, other than views and sizes, which stand for themselves.
#pragma once

#include <array>
#include <boost/hana/basic_tuple.hpp>
#include <memory>

#include <weft/ir/module.hpp>
#include <weft/tensor/tensor.hpp>

namespace weft::detail {

/// Shares a Tensor's storage, so an expression cannot outlive what it reads. T is const if the Tensor was.
template <class T, Dim... D>
struct Shared : Shaped<std::remove_const_t<T>, D...> {
  static constexpr bool strided = false;
  std::shared_ptr<Storage> storage;

  WEFT_INLINE T* data() const { return reinterpret_cast<T*>(storage->memory.get()); }
  WEFT_INLINE Extents<sizeof...(D)> shape() const {
    [[maybe_unused]] int axis = 0;
    return {(++axis, D.is_constant() ? D.constant : storage->extents[axis - 1])...};
  }
};

/// A rank-0 operand of type T, made from a C++ number, a size or a `NumberVar`.
template <class T, class Source>
struct Scalar : Shaped<T> {
  boost::hana::basic_tuple<Source> parts;
};

/// An integer tensor of rank 0 in the place of a size.
template <class Source>
struct ScalarSize {
  boost::hana::basic_tuple<Source> parts;
};

/// A C++ number held as the element it stands for. An `index_t` on its own is a size.
template <class T>
struct Held {
  T value;
};

/// A tensor written in the source.
template <class T, Dim... D>
struct Table : Shaped<T, D...> {
  static constexpr bool strided = false;
  std::array<T, static_cast<std::size_t>((index_t{1} * ... * D.constant))> elements;

  constexpr const T* data() const { return elements.data(); }
  constexpr Extents<sizeof...(D)> shape() const { return {D.constant...}; }
};

/// An argument that `bind` fixed, and that outlives this.
template <class Kept>
struct Bound {
  const Kept* kept;
};

/// A Shared or a view whose elements are on the device. Its pointer is marked as such, and only the back end reads it.
template <class Leaf>
struct Remote : Leaf::shaped_type {
  static constexpr bool strided = Leaf::strided;
  Leaf leaf;

  WEFT_INLINE auto data() const { return leaf.data(); }
  WEFT_INLINE auto shape() const { return leaf.shape(); }
  WEFT_INLINE index_t stride(index_t axis) const { return leaf.stride(axis); }
};

/// A leaf that was made from the pointer of a `Like`, in the same memory.
template <class Like, class Leaf>
WEFT_INLINE auto beside(const Leaf& leaf) {
  if constexpr (residence<Like> == in_device) {
    return Remote<Leaf>{{}, leaf};
  } else {
    return leaf;
  }
}

template <class T>
concept HasParts = requires { &T::parts; };

template <class T, Dim... D>
inline constexpr unsigned residence<Shared<T, D...>> = in_host;
template <class Leaf>
inline constexpr unsigned residence<Remote<Leaf>> = in_device;
template <class Kept>
inline constexpr unsigned residence<Bound<Kept>> = residence<Kept>;
template <class... Parts>
inline constexpr unsigned residence<boost::hana::basic_tuple<Parts...>> = (0U | ... | residence<Parts>);
template <HasParts Node>
  requires(!Tree<Node>)
inline constexpr unsigned residence<Node> = residence<decltype(Node::parts)>;

/// A leaf that lies in memory: Shared, Table or a view.
template <class T>
concept Stored = requires { T::strided; };
template <class T>
concept RowMajor = Stored<T> && !T::strided;

}  // namespace weft::detail
