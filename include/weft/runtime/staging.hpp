// Brings the arguments of a call into the forms for which its session was compiled.
#pragma once

#include <weft/runtime/weights.hpp>

namespace weft::detail::inline WEFT_ISA {

/// The form in which a session's program takes a leaf of an argument.
struct Reserved {
  template <class Leaf>
  auto operator()(std::type_identity<Leaf>) const {
    if constexpr (TensorLike<Leaf>) {
      using Viewed = typename Leaf::template rebind<View, const typename Leaf::element_type>;
      return std::type_identity<std::conditional_t<on_device<Leaf>, Remote<Viewed>, Viewed>>{};
    } else {
      static_assert(!IsResults<Leaf>, "a session takes tensors; evaluate this call first");
      return std::type_identity<
          std::conditional_t<ExtentLike<Leaf> && !IsStatic<Leaf> && dim_of<Leaf>.is_dyn(), index_t, Leaf>>{};
    }
  }
};
template <class Kept>
using ReservedForm = decltype(map_types<Kept>(Reserved{}));

/// Brings the leaves of a call into the forms of its session.
struct Stager {
  Storage* next;  // for each tensor, room in which one that is not row-major in memory is evaluated

  template <class Form, class Leaf>
  WEFT_INLINE Form operator()(std::type_identity<Form>, const Leaf& leaf) {
    if constexpr (!TensorLike<Form>) {
      return convert<Form>(leaf);
    } else {
      static_assert(Fits<Leaf, Form>,
                    "this argument differs in type, shape or device from the one that the session was reserved for");
      Storage& room = *next++;
      if constexpr (RowMajor<Leaf> && on_device<Leaf> == on_device<Form>) {
        return as_form<Form>(AsView{}(leaf));
      } else {
        return evaluate_in<Form>(room, leaf);
      }
    }
  }

 private:
  template <class Form, class Viewed>
  WEFT_INLINE static Form as_form(const Viewed& view) {
    if constexpr (on_device<Form>) {
      return {{}, decltype(Form::leaf)(view.leaf)};
    } else {
      return Form(view);
    }
  }

  template <class Form, class Leaf>
  WEFT_INLINE static Form convert(const Leaf& leaf) {
    static_assert(std::same_as<Form, Leaf> || (!std::is_empty_v<Form> && (ExtentLike<Leaf> || !ExtentLike<Form>)),
                  "this argument is another constant or kind of number than the one that the session was reserved for");
    if constexpr (std::same_as<Form, Leaf> || std::same_as<Form, index_t>) {
      return leaf;
    } else if constexpr (requires {
                           leaf.value + Form{}.value;
                           requires !TypedExtent<Form> && !TypedExtent<Leaf>;
                         }) {
      return {static_cast<decltype(Form::value)>(leaf.value)};
    } else {
      return {static_cast<decltype(Form::value)>(static_cast<index_t>(leaf))};
    }
  }

  template <class Form, class Leaf>
  static Form evaluate_in(Storage& room, const Leaf& leaf) {
    using T = typename Form::element_type;
    Extents<Form::rank> shape{};
    if constexpr (Form::rank > 0) shape = leaf.shape();
    if (room.capacity > 0 && checked_bytes(shape.data(), Form::rank, sizeof(T)) > room.capacity)
      fail<ShapeError>((Message() << "session: an argument is larger than the one reserved: ")
                           .shape(shape.data(), Form::rank)
                           .chars);
    room.resize(shape.data(), Form::rank, sizeof(T), BackendFor<on_device<Form>>::allocate);
    const auto view = beside<Form>(
        typename Leaf::template rebind<View>(Uninitialized{}, reinterpret_cast<T*>(room.memory.get()), shape));
    assign(view, leaf);
    return as_form<Form>(view);
  }
};

}  // namespace weft::detail::inline WEFT_ISA
