// Tells tensors, views and expressions apart.
#pragma once

#include <weft/tensor/view.hpp>

namespace weft::detail {

template <class T>
concept OwningTensor = TensorLike<T> && std::same_as<T, typename T::template rebind<Tensor>>;

/// A tensor or a view.
template <class T>
concept InMemory = TensorLike<T> && requires(T& tensor) { tensor.data() + tensor.stride(0); };

/// The elements that `data()` points to, `const` if they are.
template <class Owner>
using Pointee = std::remove_pointer_t<decltype(std::declval<Owner&>().data())>;

}  // namespace weft::detail
