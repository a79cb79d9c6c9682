// Views that reach past their operand's ends.
#pragma once

#include <weft/ops/joins.hpp>
#include <weft/ops/lookups.hpp>

namespace weft {
namespace attr {
struct PadValue : AttributeKey<"pad_value"> {};
struct PadMode : AttributeKey<"pad_mode"> {};
}  // namespace attr

/// How `pad` fills: by repeating the end element, by mirroring about it, or from the other end.
inline constexpr Attribute<attr::PadMode, 1> pad_edge{};
inline constexpr Attribute<attr::PadMode, 2> pad_reflect{};
inline constexpr Attribute<attr::PadMode, 3> pad_wrap{};

/// Makes `pad` fill with this number instead of 0.
template <Number Value>
constexpr auto pad_value(Value value) {
  using Kept = std::conditional_t<is_floating(dtype_of<Value>), double, index_t>;
  return number_attribute<attr::PadValue>(static_cast<Kept>(value));
}
template <std::derived_from<detail::Handle> Value>
  requires(!TensorLike<Value>)
constexpr auto pad_value(Value value) {
  return number_attribute<attr::PadValue>(value);
}

namespace op {
struct Pad : Op<"pad", attr::Axis, attr::PadValue, attr::PadMode> {
  static constexpr int first_size = 1;
};
struct Tile : Op<"tile", attr::None> {
  static constexpr int first_size = 1;
};
}  // namespace op

template <>
struct Rel<op::Pad> {
  static constexpr TensorType infer(auto attrs, TensorType x, Size before, Size after) {
    require<"the amount is negative", ValueError>(before >= 0 && after >= 0);
    require<"takes a value or a mode, not both">(x, !attrs.has(pad_edge) || !attrs.has(pad_value(0)));
    const bool fraction = detail::WeakNumber<decltype(attrs.get(pad_value(0)).value())>;
    require_dtype<"the value does not fit the element type">(x, is_floating(x.dtype) || !fraction);
    const unsigned padded = axis_set(x, attrs);
    TensorType result = x;
    for (int at = 0; at < x.rank; ++at) {
      if (!in_set(padded, at)) continue;
      if (attrs.has(pad_edge))
        require<"an empty axis has nothing to repeat", ValueError>(x.dim(at) > 0 || before + after == 0);
      result = result.with_dim(at, x.dim(at) + before + after);
    }
    return result;
  }
};
template <>
struct Lower<op::Pad> {
  /// Positions `first` to `last` along an axis, which may lie outside it.
  template <index_t At>
  static constexpr auto window(auto attrs, auto x, auto first, auto last) {
    constexpr index_t mode = decltype(attrs.get(Attribute<attr::PadMode, 0>{}))::value;
    const auto extent = x.dim(Constant<At>{});
    const auto position = with_trailing_axes<x.rank - 1 - At>(arange(first, last));
    const auto read = [&](auto at) { return call<op::Gather>(x, at, axis<At>); };
    if constexpr (mode == pad_edge.value) {
      return read(position);
    } else if constexpr (mode == pad_wrap.value) {
      return read(position % extent);
    } else if constexpr (mode == pad_reflect.value) {
      const auto period = (extent - 1) * 2;
      return read(minimum(position % period, period - position % period));
    } else {
      return where(position >= 0 && position < extent, read(position), filler(attrs, x));
    }
  }

  static constexpr auto filler(auto attrs, auto x) {
    return full<typename decltype(x)::element_type>(attrs.get(pad_value(0)).value());
  }

  /// Along the last axis, or before a few channels, a lookup would go element by element. So there only the margins
  /// take one.
  template <index_t At, class Data>
  static constexpr auto along(auto attrs, Data x, auto before, auto after) {
    const auto extent = x.dim(Constant<At>{});
    constexpr Dim last = Data::dims[x.rank - 1];
    if constexpr (At + (x.rank > 2 && last.is_constant() && last.constant < 32 ? 2 : 1) < x.rank) {
      return window<At>(attrs, x, -before, extent + after);
    } else if constexpr (!attrs.has(pad_edge)) {
      return
          [&]<int... Outer, int... Inner>(std::integer_sequence<int, Outer...>, std::integer_sequence<int, Inner...>) {
            const auto margin = [&](auto width) {
              return broadcast_to(filler(attrs, x), x.dim(Constant<Outer>{})..., width,
                                  x.dim(Constant<At + 1 + Inner>{})...);
            };
            return concat(margin(before), x, margin(after), axis<At>);
          }(detail::Upto<At>{}, detail::Upto<x.rank - 1 - At>{});
    } else {
      return concat(window<At>(attrs, x, -before, Constant<0>{}), x, window<At>(attrs, x, extent, extent + after),
                    axis<At>);
    }
  }

  template <index_t... Axes>
  static constexpr bool names(Attribute<attr::Axis, Axes...>, index_t at, index_t rank) {
    return ((Axes == at || Axes + rank == at) || ...);
  }

  template <index_t At = 0>
  static constexpr auto apply(auto attrs, auto x, auto before, auto after) {
    if constexpr (At == x.rank) {
      return x;
    } else if constexpr (attrs.has(axes<>) && !names(decltype(attrs.get(axes<>)){}, At, x.rank)) {
      return apply<At + 1>(attrs, x, before, after);
    } else {
      return apply<At + 1>(attrs, along<At>(attrs, x, before, after), before, after);
    }
  }
};
/// `pad(x, before, after, axes<0, 1>, pad_reflect)` extends the named axes, or all of them, at both ends.
WEFT_FUNCTION(pad, op::Pad);

template <>
struct Rel<op::Tile> {
  static constexpr TensorType infer(auto, TensorType x, std::same_as<Size> auto... counts) {
    TensorType repeats = x.leading(0), result = x.leading(0);
    (require<"a count is negative", ValueError>(counts >= 0), ...);
    (repeats.append(counts), ...);
    for (int back = detail::larger(x.rank, repeats.rank); back > 0; --back) {
      result.append((back <= x.rank ? x.dim(-back) : 1) * (back <= repeats.rank ? repeats.dim(-back) : 1));
    }
    return result;
  }
};
template <>
struct Lower<op::Tile> {
  static constexpr auto apply(auto, auto x) { return x; }
  static constexpr auto apply(auto attrs, auto x, auto count, auto... rest) {
    constexpr int later = sizeof...(rest);
    if constexpr (x.rank <= later) {
      return apply(attrs, expand_dims(x, axis<0>), count, rest...);
    } else if constexpr (std::same_as<decltype(count), Constant<1>>) {
      return apply(attrs, x, rest...);
    } else if constexpr (later < 2 && x.rank + later < max_rank &&
                         !(std::same_as<decltype(rest), Constant<1>> || ...)) {
      return repeat_last(detail::Upto<x.rank - 1 - later>{}, x, count, rest...);
    } else {
      const auto extent = x.dim(Constant<-1 - later>{});
      const auto positions = with_trailing_axes<later>(arange(extent * count) % extent);
      return apply(attrs, call<op::Gather>(x, positions, axis<-1 - later>), rest...);
    }
  }

  /// Along the last axis a lookup would go element by element, so the copies get axes of their own.
  template <int... Outer>
  static constexpr auto repeat_last(std::integer_sequence<int, Outer...>, auto x, auto across) {
    const auto copies = broadcast_to(expand_dims(x, axis<-2>), x.dim(Constant<Outer>{})..., across, x.dim(-1_c));
    return reshape(copies, x.dim(Constant<Outer>{})..., x.dim(-1_c) * across);
  }
  template <int... Outer>
  static constexpr auto repeat_last(std::integer_sequence<int, Outer...>, auto x, auto down, auto across) {
    const auto copies =
        broadcast_to(expand_dims(x, axes<-4, -2>), x.dim(Constant<Outer>{})..., down, x.dim(-2_c), across, x.dim(-1_c));
    return reshape(copies, x.dim(Constant<Outer>{})..., x.dim(-2_c) * down, x.dim(-1_c) * across);
  }
};
/// `tile(x, 2_c, 3_c)` repeats `x` that many times along its last axes.
WEFT_FUNCTION(tile, op::Tile);

}  // namespace weft
