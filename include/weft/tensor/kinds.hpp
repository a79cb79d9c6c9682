// Tells tensors, views and expressions apart.
#pragma once

#include <weft/tensor/view.hpp>

namespace weft::detail {

template <class T>
concept OwningTensor = TensorLike<T> && std::same_as<T, typename T::template rebind<Tensor>>;

/// A tensor or a view, on the host or on a device.
template <class T>
concept Addressable = TensorLike<T> && requires(T& tensor) { tensor.data() + tensor.stride(0); };

/// One on the host.
template <class T>
concept InMemory = Addressable<T> && !on_device<T>;

/// The elements that `data()` points to, `const` if they are.
template <class Owner>
using Pointee = std::remove_pointer_t<decltype(std::declval<Owner&>().data())>;

}  // namespace weft::detail
