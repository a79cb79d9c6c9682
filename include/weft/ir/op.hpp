// The extension points through which every op, built-in or not, is defined.
#pragma once

#include <concepts>

#include <weft/support/dtype.hpp>
#include <weft/support/text.hpp>

namespace weft {

/// A hand-written kernel for a target key, which wins over `Lower`: `static void run(attrs, result, operands...)`
/// takes a row-major `View` for the result and for each tensor, and an `index_t` for each size. Of several, that of
/// the current target's first key runs, else that of "cpu".
template <class Tag, detail::Text Key>
struct Kernel;

namespace detail {
// nvcc cannot deduce a pack of texts, so each becomes a type.
template <Text Key>
struct KernelKey {
  static constexpr const char* name = Key.chars;
  template <class Tag>
  using kernel = Kernel<Tag, Key>;
};
template <class... Keys>
struct KeyList {};
}  // namespace detail

/// A list of target keys; see `Op::host_keys`.
template <detail::Text... Keys>
using KernelKeys = detail::KeyList<detail::KernelKey<Keys>...>;

/// The base of an op's tag type: `struct Scale : Op<"demo.scale"> {};`.
/// `Keys` lists the attributes that it takes; without a list it takes any. A tag may hide the members below.
template <detail::Text Name, class... Keys>
struct Op {
  static constexpr const char* name = Name.chars;

  template <class Key>
  static constexpr bool takes = sizeof...(Keys) == 0 || (std::same_as<Key, Keys> || ...);
  template <template <class...> class List>
  using keys = List<Keys...>;

  /// Integers from this operand on are sizes, not elements.
  static constexpr int first_size = 1 << 30;
  /// So are integer tensors of rank 0.
  static constexpr bool scalars_are_sizes = false;
  /// A C++ number takes the element type of the first tensor. This operand, a condition or indices, stays out of that.
  static constexpr int own_type = -1;
  /// The type that a C++ number takes as operand `back` from the end, the last being 1, where that is not the `usual`.
  static constexpr DType number_type(int /*back*/, DType usual) { return usual; }
  /// The result shows elements of the first operand, each at most once, and so can be assigned to.
  static constexpr bool writable = false;
  /// The op's `Kernel` only validates its operands, and may throw. It runs before the destination is touched.
  static constexpr bool validates = false;
  /// The keys, beside "cpu", "x86" and "arm_cpu", under which the op has a `Kernel` for the CPU.
  using host_keys = KernelKeys<>;
  /// The same for a device, beside "cuda" and "gpu", under one of which it must have one too.
  using device_keys = KernelKeys<>;
};

template <class T>
concept OpTag = requires {
  { T::name } -> std::convertible_to<const char*>;
  T::first_size;
};

/// Types an op: `static constexpr auto infer(attrs, operands...)` takes a `TensorType` for each tensor and a `Size`
/// for each size, states its constraints with `require`, and returns the result's `TensorType`.
template <class Tag>
struct Rel;

/// Gives an op its meaning in other ops: `static constexpr auto apply(attrs, operands...)`.
template <class Tag>
struct Lower;

/// An op's gradient, which wins over that of its `Lower`: `static constexpr auto apply(Constant<i>, attrs, seed,
/// result, operands...)` gives that of operand i from `seed`, that of the result. See also `NoGrad`.
template <class Tag>
struct Grad;

/// Marks an op as one of the few that the scheduler knows: `emit(graph, result, attrs, operands...)` adds its node.
template <class Tag>
struct Primitive;

}  // namespace weft
