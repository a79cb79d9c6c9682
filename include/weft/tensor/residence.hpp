// Whose memory the tensors in a value lie in: the host's, a device's, or by mistake both.
#pragma once

#include <type_traits>

#include <weft/shape/dim.hpp>
#include <weft/support/diagnostic.hpp>
#include <weft/support/dtype.hpp>
#include <weft/support/tree.hpp>

namespace weft {

template <Element T, Dim... D>
class CudaTensor;

namespace detail {

inline constexpr unsigned in_host = 1, in_device = 2;

/// A set of those two. Numbers and constants lie nowhere, and so go with either.
template <class T>
inline constexpr unsigned residence = 0;
template <class... Parts>
inline constexpr unsigned residence<Types<Parts...>> = (0U | ... | residence<std::remove_cvref_t<Parts>>);
template <Tree Root>
inline constexpr unsigned residence<Root> = residence<LeafKinds<Root>>;

template <class... Values>
inline constexpr bool on_device = (residence<Types<Values...>> & in_device) != 0;
template <class... Values>
inline constexpr bool mixes_memory = residence<Types<Values...>> == (in_host | in_device);

/// Stands for a class that is not complete yet.
template <class Type, unsigned Where>
struct Residing : Type {};
template <class Type, unsigned Where>
inline constexpr unsigned residence<Residing<Type, Where>> = Where;

/// The problem with values for which `mixes_memory` holds.
template <class... Unused>
struct MixedMemory {
  static constexpr bool ok = false;
  static constexpr Message message = Message() << "host and device tensors are mixed: use to_cuda or to_host";
};

/// A `Tensor` or a `CudaTensor`.
template <class T>
inline constexpr bool is_tensor = false;
template <class T>
concept Owner = is_tensor<T>;

}  // namespace detail
}  // namespace weft
