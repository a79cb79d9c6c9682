// `to_cuda` and `to_host`.
#pragma once

#include <weft/cuda/tensor.hpp>
#include <weft/runtime/assign.hpp>

namespace weft {
namespace detail::inline WEFT_ISA {

/// Gives a new tensor, or a tree of them, on one side. A value is computed where its tensors are, and then copied.
template <bool ToDevice>
struct Transfer {
  template <class Value>
  auto operator()(const Value& value) const {
    if constexpr (Tree<Value>) {
      auto leaves = map_leaves(*this, value);
      return as_origin(leaves);
    } else if constexpr (!TensorLike<Value> && !SeveralResults<Value>) {
      return value;
    } else if constexpr (TensorLike<Value> && residence<Value> != (ToDevice ? in_host : in_device)) {
      return OwnerFor<Value, ToDevice>(value);
    } else if constexpr (Holdable<const Value> || RowMajor<Value>) {
      const auto source = hold_operand(value);
      OwnerFor<Value, ToDevice> result(Uninitialized{}, source.shape());
      gpu::copy_bytes(TensorAccess::shared(result)->memory.get(), source.data(),
                      result.size() * size_of(Value::static_type.dtype));
      return result;
    } else {
      return (*this)(eval(value));
    }
  }
};

}  // namespace detail::inline WEFT_ISA

inline namespace WEFT_ISA {

/// A copy of a tensor or of an expression's value, as a `CudaTensor`; or of each tensor in a struct, array or tuple.
/// The source may be changed as soon as this returns.
template <class Value>
  requires TensorLike<Value> || detail::SeveralResults<Value>
auto to_cuda(const Value& value) {
  return detail::Transfer<true>{}(value);
}

/// The same as a `Tensor`, once the device has computed it. A struct from `to_cuda` gets its own type back.
template <class Value>
  requires TensorLike<Value> || detail::SeveralResults<Value>
auto to_host(const Value& value) {
  return detail::Transfer<false>{}(value);
}

}  // namespace WEFT_ISA
}  // namespace weft
