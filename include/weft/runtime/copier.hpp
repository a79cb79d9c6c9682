// Gives a model its own copy of the arguments that `bind` fixed.
#pragma once

#include <memory>
#include <vector>

#include <weft/runtime/assign.hpp>

namespace weft::detail::inline WEFT_ISA {

/// Points every leaf of a kept argument at memory that nobody else can change. What is tied stays tied, and a
/// broadcast stays as small as it is.
template <Backend On>
class Copier {
 public:
  template <class... Parts>
  void operator()(Parts&... parts) {
    (copy(parts), ...);
  }

  /// Frees blocks as they fall out of use, given the last turn in which each of some addresses is read.
  class Release {
   public:
    Release(const Copier& copier, std::byte* const* addresses, const std::vector<int>& last) {
      for (const Copy& copy : copier.copies_) {
        const auto first = reinterpret_cast<std::uintptr_t>(copy.storage->memory.get());
        int turn = 0;
        for (std::size_t i = 0; i < last.size(); ++i) {
          const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(addresses[i]) - first;
          if (offset < static_cast<std::uintptr_t>(copy.storage->capacity)) turn = larger(turn, last[i]);
        }
        blocks_.push_back({copy.storage.get(), turn});
      }
    }

    void operator()(int turn) const {
      On::wait_for_all();
      for (const Block& block : blocks_) {
        if (block.turn <= turn) block.storage->memory.reset();
      }
    }

   private:
    struct Block {
      Storage* storage;
      int turn;
    };
    std::vector<Block> blocks_;
  };

 private:
  struct Copy {
    const void* source;
    index_t bytes;
    std::shared_ptr<Storage> storage;
  };

  bool is_copied(const void* source) const {
    bool found = false;
    for (const Copy& known : copies_) found = found || known.source == source;
    return found;
  }
  const std::shared_ptr<Storage>& copy_bytes(const void* source, index_t bytes) {
    for (const Copy& known : copies_) {
      if (known.source == source && known.bytes == bytes) return known.storage;
    }
    auto storage = new_storage();
    storage->resize(&bytes, 1, 1, On::allocate);
    On::copy(storage->memory.get(), source, bytes);
    return copies_.emplace_back(Copy{source, bytes, std::move(storage)}).storage;
  }

  template <class Part>
  void copy(Part& part) {
    if constexpr (Tree<Part>) {
      for_each_leaf(part, *this);
    } else if constexpr (HasParts<Part>) {
      boost::hana::unpack(part.parts, [this](auto&... parts) { (*this)(parts...); });
    } else if constexpr (requires { part.stride(0); }) {
      copy_view(part);
    }
  }
  template <class Leaf>
  void copy(Remote<Leaf>& remote) {
    copy(remote.leaf);
  }
  template <class T, Dim... D>
  void copy(Shared<T, D...>& leaf) {
    // What was moved here stays, unless it is tied to a leaf that has been copied.
    if (leaf.storage.use_count() == 1 && !is_copied(leaf.storage->memory.get()))
      return copies_.push_back({nullptr, -1, leaf.storage});
    const std::shared_ptr<Storage> source = leaf.storage;
    const index_t bytes = checked_bytes(source->extents, sizeof...(D), sizeof(T));
    leaf.storage = copy_bytes(bytes > 0 ? static_cast<void*>(source->memory.get()) : source.get(), bytes);
    for (int axis = 0; axis < max_rank; ++axis) leaf.storage->extents[axis] = source->extents[axis];
  }

  template <class Viewed>
  void copy_view(Viewed& view) {
    using T = typename Viewed::element_type;
    Extents<Viewed::rank> distinct = view.shape(), strides{};
    index_t count = view.size() > 0 ? 1 : 0;
    Footprint reached{0, count};
    for (int axis = Viewed::rank - 1; axis >= 0 && count > 0; --axis) {
      if (view.stride(axis) == 0) distinct.data()[axis] = 1;
      reached.add_axis(distinct.data()[axis], view.stride(axis));
      strides.data()[axis] = view.stride(axis) == 0 ? 0 : count;
      count *= distinct.data()[axis];
    }
    const index_t low = reached.low, span = reached.high - low;
    if constexpr (Viewed::strided) {
      if (span > count) return copy_scattered(view, distinct, strides, count, std::make_index_sequence<Viewed::rank>{});
      for (int axis = 0; axis < Viewed::rank; ++axis) strides.data()[axis] = view.stride(axis);
    }
    T* data = reinterpret_cast<T*>(copy_bytes(view.data() + low, span * index_t{sizeof(T)})->memory.get()) - low;
    if constexpr (Viewed::strided) {
      view.reset(Uninitialized{}, data, view.shape(), strides);
    } else {
      view.reset(Uninitialized{}, data, view.shape());
    }
  }

  /// For a view with gaps, of which only the `distinct` elements are read.
  template <class Viewed, class Shape, std::size_t... Axis>
  void copy_scattered(Viewed& view, const Shape& distinct, const Shape& strides, index_t count,
                      std::index_sequence<Axis...>) {
    using T = typename Viewed::element_type;
    Storage& storage = *copies_.emplace_back(Copy{nullptr, -1, new_storage()}).storage;
    storage.resize(&count, 1, sizeof(T));
    T* data = reinterpret_cast<T*>(storage.memory.get());
    assign(View<T, (static_cast<void>(Axis), dyn)...>(Uninitialized{}, data, distinct),
           StridedView<const T, (static_cast<void>(Axis), dyn)...>(Uninitialized{}, view.data(), distinct,
                                                                   {view.stride(Axis)...}));
    view.reset(Uninitialized{}, data, view.shape(), strides);
  }

  std::vector<Copy> copies_;
};

}  // namespace weft::detail::inline WEFT_ISA
