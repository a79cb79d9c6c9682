// SPDX-License-Identifier: Apache-2.0
// Generated from include/weft/mpi.hpp by `./run single-header`. Do not edit.
// Keeps the tensors of several processes in step, over MPI. Optional: <weft/weft.hpp> does not include it.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <string>
#include <weft/weft.hpp>

namespace weft {
namespace detail {

inline void check_mpi(int code) {
  if (code == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(code, text, &length);
  fail<DeviceError>(std::string("mpi: ") + text);
}

template <class T>
using HeldOperand = decltype(hold_operand(std::declval<T&>()));
template <class T>
concept HostArray =
    TensorLike<T> && RowMajor<HeldOperand<T>> && is_writable<HeldOperand<T>> && residence<HeldOperand<T>> != in_device;

template <class Kinds>
inline constexpr bool can_exchange = false;
template <class... Leaves>
inline constexpr bool can_exchange<Types<Leaves...>> = ((HostArray<Leaves> || Number<Leaves>) && ...);

/// Calls `visit(data, count)` for each tensor and number, once all processes are known to have the same shapes.
template <class Root, class Visit>
void for_each_array(Root& root, MPI_Comm group, const Visit& visit) {
  std::uint64_t digest = 0;
  const auto note = [&](index_t number) {
    digest = (digest ^ static_cast<std::uint64_t>(number + 1)) * 0x100000001B3U;
  };
  for_each_leaf(root, [&]<class Leaf>(const Leaf& leaf) {
    note(-2 - static_cast<index_t>(dtype_of<OwnType<Leaf>>));
    if constexpr (TensorLike<Leaf>) {
      for (const index_t extent : leaf.shape()) note(extent);
    }
  });
  std::uint64_t all[] = {digest, ~digest};
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, all, 2, MPI_UINT64_T, MPI_BAND, group));
  if (all[0] != ~all[1]) fail<ShapeError>("mpi: the processes' tensors differ in shape or element type");
  for_each_leaf(root, [&]<class Leaf>(Leaf& leaf) {
    if constexpr (TensorLike<Leaf>) {
      constexpr index_t most = 1 << 27;  // MPI counts, of bytes too, are `int`
      for (index_t at = 0; at < leaf.size(); at += most)
        visit(leaf.data() + at, static_cast<int>(smaller(most, leaf.size() - at)));
    } else {
      visit(&leaf, 1);
    }
  });
}

}  // namespace detail

/// Every process of `group` must make the same calls, after `MPI_Init`. `values` is a tensor, a view or a number in
/// host memory, or a struct, array or tuple of them. If their shapes differ between processes, each gets a
/// `ShapeError`, and nothing changes.
namespace mpi {

/// Replaces each floating element by its sum over all processes. `f16` and `bf16` are summed as `float`.
///
///     mpi::sum(std::tie(loss, gradients));
template <class Values>
  requires detail::can_exchange<detail::LeafKinds<std::remove_cvref_t<Values>>>
void sum(Values&& values, MPI_Comm group = MPI_COMM_WORLD) {
  const auto add = [&]<std::floating_point T>(T* data, int count) {
    detail::check_mpi(
        MPI_Allreduce(MPI_IN_PLACE, data, count, std::same_as<T, float> ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM, group));
  };
  detail::for_each_array(values, group, [&]<class T>(T* data, int count) {
    if constexpr (std::floating_point<T>) {
      add(data, count);
    } else if constexpr (is_floating(dtype_of<T>)) {
      const View<T, dyn> narrow(data, count);
      Tensor wide = cast<float>(narrow);
      add(wide.data(), count);
      narrow = cast<T>(wide);
    }
  });
}

/// Gives every process the values that process `root` has.
template <class Values>
  requires detail::can_exchange<detail::LeafKinds<std::remove_cvref_t<Values>>>
void broadcast(Values&& values, int root = 0, MPI_Comm group = MPI_COMM_WORLD) {
  detail::for_each_array(values, group, [&]<class T>(T* data, int count) {
    detail::check_mpi(MPI_Bcast(data, count * static_cast<int>(sizeof(T)), MPI_BYTE, root, group));
  });
}

}  // namespace mpi
}  // namespace weft
