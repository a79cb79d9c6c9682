// Checking indices, and adding at them.
#pragma once

#include <weft/cuda/arithmetic.hpp>
#include <weft/cuda/lanes.hpp>
#include <weft/cuda/memory.hpp>
#include <weft/ops/ordering.hpp>

namespace weft {
namespace detail::gpu {

using Word64 = unsigned long long;  // NOLINT(google-runtime-int): as CUDA's atomic functions spell it

template <class Index>
struct ToPositions {
  const Index* indices;
  index_t* positions;
  Word64* first_bad;
  index_t extent;
  bool from_front;

  WEFT_DEVICE void operator()(index_t at) const {
    const auto index = static_cast<index_t>(indices[at]);  // NOLINT(bugprone-signed-char-misuse)
    const index_t position = index < 0 && std::is_signed_v<Index> && !from_front ? index + extent : index;
    if (position < 0 || position >= extent) atomicMin(first_bad, static_cast<Word64>(at));
    positions[at] = position;
  }
};

/// The type in which the device can add to a T atomically.
template <class T>
using Summed = std::conditional_t<std::floating_point<T>, T, std::conditional_t<sizeof(T) == 8, Word64, unsigned>>;

template <class T>
struct AddAt {
  Summed<T>* sums;
  const index_t* positions;
  const T* updates;
  Divider inner, count;
  index_t length, step;

  WEFT_DEVICE void operator()(index_t at) const {
    index_t outer = at;
    const index_t column = inner.take(outer), row = positions[count.take(outer)];
    if (row >= 0 && row < length)
      atomicAdd(sums + (outer * length + row) * inner.divisor + column, static_cast<Summed<T>>(updates[at * step]));
  }
};

template <class From, class To>
struct Convert {
  const From* from;
  To* to;

  // NOLINTNEXTLINE(bugprone-signed-char-misuse)
  WEFT_DEVICE void operator()(index_t at) const { to[at] = static_cast<To>(from[at]); }
};

}  // namespace detail::gpu

/// The host waits for the verdict, so that a bad index is an `IndexError` before anything is written.
template <>
struct Kernel<op::CheckIndices, "cuda"> {
  static constexpr bool recordable = true;
  static void run(auto attrs, auto positions, auto indices, index_t extent) {
    using namespace detail::gpu;
    using Index = typename decltype(indices)::element_type;
    if (indices.size() == 0) return;
    const bool from_front = attrs.has(Attribute<attr::FromFront>{});
    const Room verdict(8);
    fill_bytes(verdict.data(), 0xff, 8);
    for_each(indices.size(),
             ToPositions<Index>{indices.data(), positions.data(), verdict.as<Word64>(), extent, from_front});
    index_t first_bad = 0;
    copy_bytes(&first_bad, verdict.data(), 8);
    if (first_bad < 0) return;
    Index index{};
    copy_bytes(&index, marked(indices.data() + first_bad), sizeof(index));
    detail::checked_position(index, extent, from_front);
  }
};

template <>
struct Kernel<op::Scatter, "cuda"> {
  static constexpr bool recordable = true;
  static void run(auto attrs, auto result, auto x, auto positions, auto updates) {
    using namespace detail::gpu;
    using T = typename decltype(result)::element_type;
    constexpr bool narrow = sizeof(T) < 4;
    const detail::AroundAxis shape = detail::around(x, axis_in<decltype(attrs), x.rank, 0>);
    const Room room(narrow ? x.size() * 4 : 0);
    auto* const sums = narrow ? room.as<Summed<T>>() : reinterpret_cast<Summed<T>*>(result.data());
    for_each(x.size(), Convert<T, Summed<T>>{x.data(), sums});
    for_each(shape.outer * positions.size() * shape.inner,
             AddAt<T>{sums, positions.data(), updates.data(), Divider::by(shape.inner), Divider::by(positions.size()),
                      shape.length, updates.rank == 0 ? 0 : 1});
    if constexpr (narrow) for_each(x.size(), Convert<Summed<T>, T>{sums, result.data()});
  }
};

}  // namespace weft
