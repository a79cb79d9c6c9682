// The calls that Relay lacks: those that handle sizes and numbers.
#pragma once

#include <weft/ops/control.hpp>
#include <weft/text/annotations.hpp>
#include <weft/text/form.hpp>

namespace weft::detail::text::form {

/// `size(4)` is `4_c`.
struct StaticSize {
  static constexpr auto apply(auto, SizeLike auto size) { return as_extent(size); }
};

/// `dyn(4)` is a plain `4`.
struct DynSize {
  template <index_t Value>
  static constexpr auto apply(auto site, Whole<Value>) {
    return trace(site.unit, index_t{Value});
  }
};

struct Dimension {
  template <TensorLike Operand, index_t Axis>
    requires AxisOf<Constant<Axis>, Operand::rank>
  static constexpr auto apply(auto, Operand x, Whole<Axis>) {
    return x.dim(Constant<Axis>{});
  }
};

struct AsSize {
  template <PlainInteger T>
  static constexpr auto apply(auto, Var<T> scalar) {
    return as_size(scalar);
  }
};

/// A size or a scalar as a scalar of another type; unlike `cast`, it checks that a size fits.
struct AsNumber {
  template <class Value, DType Type>
    requires(TypedExtent<Value> || WeakNumber<Value> || (TensorLike<Value> && record_type<Value>().rank == 0))
  static constexpr auto apply(auto site, Value value, TypeName<Type>) {
    using Result = Var<element_for<Type>>;
    const int id = id_of(site.unit, value);
    return handle_to<Result>(site.unit, site.unit.add(RecordKind::number, Result::static_type, 0, &id, 1));
  }
};

struct SliceRange {
  template <class... Parts>
    requires(sizeof...(Parts) <= 3 && ((SizeLike<Parts> || std::same_as<Parts, None>) && ...))
  static constexpr auto apply(auto site, Parts... parts) {
    return trace(site.unit, range(as_extent(parts)...));
  }
};

/// The function that `WEFT_FORMULA` defines for `Tag`.
template <class Tag, class Body, class... Attributes>
struct Formula {
  template <TensorLike... Operands>
  static constexpr auto apply(auto site, Operands... operands) {
    if constexpr (accepts<Tag, Operands..., Attributes...>) {
      return Body{}(operands..., Attributes{}...);
    } else {
      return attempt<Tag>(site, operands..., Attributes{}...);
    }
  }
};

struct MatchCast {
  template <TensorLike Operand, class... Sizes>
    requires(((SizeLike<Sizes> || std::same_as<Sizes, AnySize>) && ...) && !any_negative<Sizes...>)
  static constexpr auto apply(auto site, Operand x, std::tuple<Sizes...> sizes) {
    if constexpr (((std::same_as<Sizes, AnySize> || !wanted_dim<Sizes>.is_dyn()) && ...)) {
      return attempt<op::MatchCast<wanted_dim<Sizes>...>>(site, x);
    } else {
      const auto axes = std::make_integer_sequence<index_t, sizeof...(Sizes)>{};
      return std::apply(
          [&](auto... each) { return check_tensor<typename Operand::element_type>(site.unit, x, axes, each...); },
          sizes);
    }
  }
};

}  // namespace weft::detail::text::form
