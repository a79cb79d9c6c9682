// Relay's ops where they are not one of weft's under another name.
#pragma once

#include <weft/ops/contractions.hpp>
#include <weft/ops/layers.hpp>
#include <weft/ops/ordering.hpp>
#include <weft/ops/pad.hpp>
#include <weft/text/own_forms.hpp>

namespace weft::detail::text::form {

template <index_t Count>
using Indices = std::make_integer_sequence<index_t, Count>;

template <class Site, Text Name, class Fallback>
using Given = decltype(std::declval<Site>().template get<Name>(Fallback{}));

/// The integer or the truth that an attribute holds.
template <class Site, Text Name, index_t Fallback>
inline constexpr index_t integer = Given<Site, Name, Whole<Fallback>>::value;

/// Whether an attribute is this string; one that is absent is the empty one.
template <class Site, Text Name, Text Wanted>
inline constexpr bool says = requires { requires word_of(Given<Site, Name, Quoted<>>::chars) == Wanted.chars; };

template <class Site, Text... Names>
concept Integers = (requires { Given<Site, Names, Whole<0>>::value; } && ...);

template <class Site, class Value>
concept HasAxis = TensorLike<Value> && Integers<Site, "axis">;

/// The `axis` attribute, counted from the front.
template <class Site, int Rank, index_t Fallback>
inline constexpr index_t front_axis =
    integer<Site, "axis", Fallback> + (integer<Site, "axis", Fallback> < 0 ? Rank : 0);

using BadAxis = Refused<"an axis is out of range">;

template <TensorLike Value>
constexpr auto extents_of(const Value& x) {
  return [&]<index_t... Axis>(std::integer_sequence<index_t, Axis...>) {
    return std::tuple{x.dim(Constant<Axis>{})...};
  }(Indices<Value::rank>{});
}

/// `value` as the type that the `dtype` attribute names, if there is one.
template <class Site, class Value>
constexpr auto as_dtype(Site site, Value value) {
  using Named = Given<Site, "dtype", None>;
  if constexpr (Failed<Value> || std::same_as<Named, None> || std::same_as<Named, Quoted<>>) {
    return value;
  } else if constexpr (std::same_as<Named, TypeName<Value::static_type.dtype>>) {
    return value;
  } else {
    return attempt<op::Cast>(site, value, as_attribute<attr::OutType>(Named{}));
  }
}

struct Copy {
  static constexpr auto apply(auto, TensorLike auto x) { return x; }
};

/// At inference it changes nothing. Relay's gives a tuple, whose second member, the mask, is left out here.
struct Dropout {
  static constexpr auto apply(auto, TensorLike auto x) { return std::tuple{x}; }
};

/// `Tag(x, like's extents...)`.
template <class Tag>
struct ShapedLike {
  static constexpr auto apply(auto site, auto x, TensorLike auto like) {
    return attempt<Tag>(site, x, extents_of(like));
  }
};

template <index_t... Value>
struct FilledLike {
  template <TensorLike Like>
  static constexpr auto apply(auto site, Like like, auto... fill)
    requires(sizeof...(fill) + sizeof...(Value) == 1)
  {
    return attempt<op::Full>(site, Whole<Value>{}..., fill..., extents_of(like), out_type<typename Like::element_type>);
  }
};

struct CastLike {
  template <TensorLike Like>
  static constexpr auto apply(auto site, auto x, Like) {
    return attempt<op::Cast>(site, x, out_type<typename Like::element_type>);
  }
};

template <class Value>
concept IntegerValued = is_whole<Value> || (Element<OwnType<Value>> && is_integer(dtype_of<OwnType<Value>>));

/// On integers Relay's `divide` and `mod` round towards zero, and its `floor_` ops down, as weft's do.
struct Mod {
  static constexpr auto apply(auto site, auto a, auto b) {
    const auto rest = attempt<op::Remainder>(site, a, b);
    const auto crossed =
        attempt<op::NotEqual>(site, attempt<op::Less>(site, a, Whole<0>{}), attempt<op::Less>(site, b, Whole<0>{}));
    const auto moves = attempt<op::LogicalAnd>(site, crossed, attempt<op::NotEqual>(site, rest, Whole<0>{}));
    return attempt<op::Where>(site, moves, attempt<op::Subtract>(site, rest, b), rest);
  }
};
struct Divide {
  template <class A, class B>
  static constexpr auto apply(auto site, A a, B b) {
    if constexpr (IntegerValued<A> && IntegerValued<B>) {
      return attempt<op::Divide>(site, attempt<op::Subtract>(site, a, Mod::apply(site, a, b)), b);
    } else {
      return attempt<op::Divide>(site, a, b);
    }
  }
};
struct FloorDivide {
  template <class A, class B>
  static constexpr auto apply(auto site, A a, B b) {
    if constexpr (IntegerValued<A> && IntegerValued<B>) {
      return attempt<op::Divide>(site, a, b);
    } else {
      return attempt<op::Floor>(site, attempt<op::Divide>(site, a, b));
    }
  }
};

/// A 0 in `newshape` keeps that axis's extent, unless `allowzero` is set.
struct Reshape {
  template <index_t Axis, bool Keeps, class Value, class Size>
  static constexpr auto extent(const Value& x, Size size) {
    if constexpr (Keeps && std::same_as<Size, Whole<0>> && Axis < Value::rank) {
      return x.dim(Constant<Axis>{});
    } else {
      return size;
    }
  }
  template <Integers<"allowzero"> Site>
  static constexpr auto apply(Site site, TensorLike auto x, auto... given) {
    const auto sizes = std::tuple_cat(spread(given)...);
    return [&]<index_t... Axis>(std::integer_sequence<index_t, Axis...>) {
      return attempt<op::Reshape>(site, x, extent < Axis,
                                  integer<Site, "allowzero", 0> == 0 > (x, std::get<Axis>(sizes))...);
    }(Indices<std::tuple_size_v<decltype(sizes)>>{});
  }
};

struct BatchFlatten {
  static constexpr auto apply(auto site, auto x) { return attempt<op::Flatten>(site, x, axis<1>); }
};

struct ExpandDims {
  template <Integers<"num_newaxis"> Site>
  static constexpr auto apply(Site site, auto x) {
    if constexpr (integer<Site, "num_newaxis", 1> <= 0) {
      return x;
    } else {
      return repeat<integer<Site, "num_newaxis", 1>>(site, x);
    }
  }
  template <index_t Times>
  static constexpr auto repeat(auto site, auto x) {
    if constexpr (Times == 0 || Failed<decltype(x)>) {
      return x;
    } else {
      return repeat<Times - 1>(site, forward_to<op::ExpandDims>(site, x));
    }
  }
};

struct StridedSlice {
  /// The pick for an axis, which is entry `Entry` of the lists if there is one.
  template <index_t Entry, class Site, class Begin, class End>
  static constexpr auto pick(Site site, const Begin& begin, const End& end) {
    const auto entry = []<class List>(const List& list) {
      if constexpr (Entry >= 0 && Entry < static_cast<index_t>(std::tuple_size_v<List>)) {
        using Item = std::tuple_element_t<Entry, List>;
        // Relay's front ends write the largest or the smallest integer for "to the end".
        if constexpr (is_whole<Item>) {
          return Whole<smaller(larger(Item::value, -(index_t{1} << 48)), index_t{1} << 48)>{};
        } else {
          return std::get<Entry>(list);
        }
      } else {
        return None{};
      }
    };
    return SliceRange::apply(site, entry(begin), entry(end), entry(spread(site.template get<"strides">(std::tuple{}))));
  }
  template <index_t... Axes>
  static constexpr index_t entry_for(index_t axis, index_t rank, std::tuple<Whole<Axes>...>) {
    index_t at = 0, found = sizeof...(Axes) == 0 ? axis : -1;
    ((found = Axes == axis || Axes + rank == axis ? at : found, ++at), ...);
    return found;
  }
  template <class Site, TensorLike Value, SizeLike... Begin, SizeLike... End>
  static constexpr auto apply(Site site, Value x, std::tuple<Begin...> begin, std::tuple<End...> end) {
    using Axes = Given<Site, "axes", std::tuple<>>;
    return [&]<index_t... Axis>(std::integer_sequence<index_t, Axis...>) {
      constexpr std::size_t used = (0U + ... + (entry_for(Axis, Value::rank, Axes{}) >= 0 ? 1U : 0U));
      if constexpr (used < std::tuple_size_v<Axes> || used < sizeof...(Begin) || used < sizeof...(End)) {
        return Refused<"strided_slice: begin, end and axes do not fit the operand's axes">{};
      } else {
        return attempt<op::Slice>(site, x, std::tuple{pick<entry_for(Axis, Value::rank, Axes{})>(site, begin, end)...});
      }
    }(Indices<Value::rank>{});
  }
};

struct Split {
  template <index_t Parts>
    requires(Parts > 0 && Parts <= 256)
  static constexpr auto apply(auto site, auto x, Whole<Parts> parts) {
    return [&]<index_t... Which>(std::integer_sequence<index_t, Which...>) {
      return all_of(forward_to<op::SplitPart>(site, x, parts, Whole<Which>{})...);
    }(Indices<Parts>{});
  }
  template <class Site, class Value, index_t... Cuts>
    requires HasAxis<Site, Value>
  static constexpr auto apply(Site site, Value x, std::tuple<Whole<Cuts>...>) {
    constexpr index_t along = front_axis<Site, Value::rank, 0>;
    if constexpr (along < 0 || along >= Value::rank) {
      return BadAxis{};
    } else {
      const std::tuple cuts{Constant<0>{}, Constant<Cuts>{}..., x.dim(Constant<along>{})};
      return [&]<index_t... Which>(std::integer_sequence<index_t, Which...>) {
        return all_of(forward_to<op::Narrow>(site, x, std::get<Which>(cuts),
                                             std::get<Which + 1>(cuts) - std::get<Which>(cuts))...);
      }(Indices<sizeof...(Cuts) + 1>{});
    }
  }
};

/// One pair of amounts for each axis.
struct Pad {
  template <index_t Axis = 0, class Site, class Value, class Fill, class... Pairs>
  static constexpr auto along(Site site, Value x, Fill fill, const std::tuple<Pairs...>& widths) {
    if constexpr (Axis == sizeof...(Pairs) || Failed<Value>) {
      return x;
    } else if constexpr (std::same_as<std::tuple_element_t<Axis, std::tuple<Pairs...>>,
                                      std::tuple<Whole<0>, Whole<0>>>) {
      return along<Axis + 1>(site, x, fill, widths);
    } else if constexpr (std::same_as<Given<Site, "pad_mode", None>, None>) {
      return along<Axis + 1>(
          site, attempt<op::Pad>(site, x, std::get<Axis>(widths), axis<Axis>, as_attribute<attr::PadValue>(fill)), fill,
          widths);
    } else {
      return along<Axis + 1>(site, forward_to<op::Pad>(site, x, std::get<Axis>(widths), axis<Axis>), fill, widths);
    }
  }
  template <TensorLike Value, class... Pairs>
    requires(sizeof...(Pairs) == Value::rank)
  static constexpr auto apply(auto site, Value x, auto fill, std::tuple<Pairs...> widths) {
    return along(site, x, fill, widths);
  }
  template <class... Pairs>
  static constexpr auto apply(auto site, auto x, std::tuple<Pairs...> widths)
      -> decltype(apply(site, x, Whole<0>{}, widths)) {
    return apply(site, x, Whole<0>{}, widths);
  }
};

/// Without an axis it reads the flattened tensor, and unless `mode` says otherwise it clamps the indices.
struct Take {
  template <class Site, class Value>
    requires HasAxis<Site, Value>
  static constexpr auto apply(Site site, Value x, auto indices) {
    constexpr index_t along = front_axis<Site, Value::rank, 0>;
    if constexpr (std::same_as<Given<Site, "axis", None>, None> && Value::rank != 1) {
      return apply(site, flatten(x), indices);
    } else if constexpr (along < 0 || along >= Value::rank) {
      return BadAxis{};
    } else if constexpr (says<Site, "mode", "fast">) {
      return forward_to<op::Take>(site, x, indices);
    } else if constexpr (says<Site, "mode", "wrap">) {
      return forward_to<op::Take>(site, x, attempt<op::Remainder>(site, indices, x.dim(Constant<along>{})));
    } else if constexpr (says<Site, "mode", "clip"> || says<Site, "mode", "">) {
      const auto last = x.dim(Constant<along>{}) - Constant<1>{};
      return forward_to<op::Take>(
          site, x, attempt<op::Clip>(site, attempt<op::Cast>(site, indices, out_type<index_t>), Whole<0>{}, last));
    } else {
      return Refused<"take: mode is clip, wrap or fast">{};
    }
  }
};

struct OneHot {
  static constexpr auto apply(auto site, auto indices, auto on, auto off, auto depth) {
    const auto chosen = attempt<op::Equal>(
        site, attempt<op::ExpandDims>(site, attempt<op::Cast>(site, indices, out_type<index_t>), axis<-1>),
        attempt<op::Arange>(site, depth));
    return as_dtype(site, attempt<op::Where>(site, chosen, on, off));
  }
};

/// Relay's `arange` gives `float32` unless told otherwise.
struct Arange {
  template <class Site, class... Bounds>
  static constexpr auto apply(Site site, Bounds... bounds) {
    using Named = Given<Site, "dtype", TypeName<DType::float32>>;
    if constexpr ((Untyped<Bounds> && ...) && !(is_whole<Bounds> && ...) && sizeof...(Bounds) <= 3) {
      return trace(site.unit, arange<typename Named::type>(Bounds::number...));
    } else {
      return attempt<op::Arange>(site, bounds..., out_type<typename Named::type>);
    }
  }
};

/// `is_ascend` instead of `descending`, and a `dtype` for the result.
template <class Tag>
struct Ordered {
  template <Integers<"is_ascend"> Site>
  static constexpr auto apply(Site site, auto x) {
    if constexpr (integer<Site, "is_ascend", 1> != 0) {
      return as_dtype(site, forward_to<Tag>(site, x));
    } else {
      return as_dtype(site, forward_to<Tag>(site, x, descending));
    }
  }
};

struct TopK {
  template <Integers<"is_ascend"> Site>
  static constexpr auto apply(Site site, auto x, auto count) {
    using Tag = std::conditional_t<integer<Site, "is_ascend", 0> != 0, op::Rank, op::TopK>;
    const auto positions = forward_to<Tag>(site, x, count);
    if constexpr (says<Site, "ret_type", "indices">) {
      return as_dtype(site, positions);
    } else if constexpr (says<Site, "ret_type", "values">) {
      return forward_to<op::Gather>(site, x, positions);
    } else if constexpr (says<Site, "ret_type", "both"> || says<Site, "ret_type", "">) {
      const auto values = forward_to<op::Gather>(site, x, positions);
      return all_of(values, as_dtype(site, positions));
    } else {
      return Refused<"topk: ret_type is both, values or indices">{};
    }
  }
  static constexpr auto apply(auto site, auto x) -> decltype(apply(site, x, Whole<1>{})) {
    return apply(site, x, Whole<1>{});
  }
};

/// Takes the mean as its second operand.
struct Variance {
  static constexpr auto apply(auto site, auto x, auto centre) {
    return forward_to<op::Mean>(site, attempt<op::Square>(site, attempt<op::Subtract>(site, x, centre)));
  }
};

struct BiasAdd {
  template <class Site, class Value, TensorLike Bias>
    requires HasAxis<Site, Value> && (Bias::rank == 1)
  static constexpr auto apply(Site site, Value x, Bias bias) {
    constexpr index_t along = front_axis<Site, Value::rank, 1>;
    if constexpr (along < 0 || along >= Value::rank) {
      return BadAxis{};
    } else if constexpr (along == Value::rank - 1) {
      return attempt<op::Add>(site, x, bias);
    } else {
      return attempt<op::Add>(site, x, with_trailing_axes<Value::rank - 1 - along>(bias));
    }
  }
  template <class Site, class Value, class T>
  static constexpr auto apply(Site site, Value x, Unranked<T> bias) {
    return apply(site, x, with_rank<1>(bias));
  }
};

/// A product whose operands may be transposed; `nn.batch_matmul` does that to its second by default.
template <bool TransposesB>
struct Matmul {
  template <bool Swaps, TensorLike Value>
  static constexpr auto oriented(Value x) {
    if constexpr (IsUnranked<Value>) {
      return oriented<Swaps>(with_rank<TransposesB ? 3 : 2>(x));
    } else if constexpr (!Swaps || Value::rank < 2) {
      return x;
    } else {
      return [&]<index_t... Lead>(std::integer_sequence<index_t, Lead...>) {
        return transpose(x, axes<Lead..., Value::rank - 1, Value::rank - 2>);
      }(Indices<Value::rank - 2>{});
    }
  }
  template <class Site>
    requires Integers<Site, "transpose_a", "transpose_b">
  static constexpr auto apply(Site site, TensorLike auto a, TensorLike auto b) {
    const auto left = oriented < integer<Site, "transpose_a", 0> != 0 > (a);
    return forward_to<op::Matmul>(site, left, oriented < integer<Site, "transpose_b", TransposesB> != 0 > (b));
  }
};

/// Over any one axis, which is moved to the end and back.
struct LayerNorm {
  template <class Site, class Value>
    requires HasAxis<Site, Value>
  static constexpr auto apply(Site site, Value x, auto... parameters) {
    constexpr index_t last = Value::rank - 1, along = front_axis<Site, Value::rank, -1>;
    if constexpr (along == last) {
      return forward_to<op::LayerNorm>(site, x, parameters...);
    } else if constexpr (along < 0 || along > last) {
      return BadAxis{};
    } else {
      const auto swap = []<index_t... Axis>(std::integer_sequence<index_t, Axis...>) {
        return axes<(Axis == along ? last : Axis == last ? along : Axis)...>;
      }(Indices<Value::rank>{});
      return attempt<op::Transpose>(site, forward_to<op::LayerNorm>(site, transpose(x, swap), parameters...), swap);
    }
  }
};

}  // namespace weft::detail::text::form
