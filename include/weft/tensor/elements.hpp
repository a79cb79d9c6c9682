// Access to the extents and elements of anything that lies in memory.
#pragma once

#include <array>
#include <cstddef>
#include <utility>

#include <weft/support/error.hpp>
#include <weft/tensor/shaped.hpp>
#include <weft/tensor/storage.hpp>

namespace weft::detail {

template <int Rank>
using Extents = std::array<index_t, static_cast<std::size_t>(Rank)>;

[[noreturn]] WEFT_COLD inline void fail_index(const char* what, index_t index, index_t extent) {
  fail<IndexError>((Message() << what << ' ' << index << " is out of range for an extent of " << extent).chars);
}

/// Counts a negative index from the end, and refuses one outside the extent.
WEFT_INLINE index_t checked_index(const char* what, index_t index, index_t extent) {
  if (index < -extent || index >= extent) fail_index(what, index, extent);
  return index < 0 ? index + extent : index;
}

/// The first axis of `type` with the same symbolic dimension as `axis`.
constexpr std::size_t first_like(const StaticType& type, std::size_t axis) {
  std::size_t first = 0;
  while (first < axis && (type.dims[axis].is_dyn() || type.dims[first] != type.dims[axis])) ++first;
  return first;
}

/// Whether extents agree with the constants of `type`, and axes of one dimension with each other.
inline bool extents_fit(const StaticType& type, const index_t* extents) {
  bool fits = true;
  for (std::size_t axis = 0; axis != static_cast<std::size_t>(type.rank); ++axis) {
    const Dim& dim = type.dims[axis];
    fits = fits && extents[axis] == (dim.is_constant() ? dim.constant : extents[first_like(type, axis)]);
  }
  return fits;
}

template <int Rank>
[[noreturn]] WEFT_COLD void refuse_misfit(const StaticType& type, Extents<Rank> extents) {
  checked_bytes(extents.data(), Rank, size_of(type.dtype));
  fail<ShapeError>((Message() << "extents do not fit the type: " << type << " and ").shape(extents.data(), Rank).chars);
}

/// Refuses extents that are negative or overflow, that differ from `Type`'s constants, or that give one dimension two
/// values. It takes a few comparisons, since views are made in inner loops.
template <class Type, std::size_t... Axis>
WEFT_INLINE void require_fit(const Extents<Type::rank>& extents, std::index_sequence<Axis...>) {
  [[maybe_unused]] constexpr std::uint64_t most = INT64_MAX / size_of(Type::static_type.dtype);
  [[maybe_unused]] std::uint64_t count = 1;
  const bool fits =
      ((!__builtin_mul_overflow(
            count, static_cast<std::uint64_t>(Type::rank > 1 && extents[Axis] == 0 ? 1 : extents[Axis]), &count) &&
        count <= most &&
        extents[Axis] == (dim_at<Type, Axis>.is_constant() ? dim_at<Type, Axis>.constant
                                                           : std::get<first_like(Type::static_type, Axis)>(extents))) &&
       ...);
  if (!fits) refuse_misfit<Type::rank>(Type::static_type, {extents[Axis]...});
}
template <class Type>
WEFT_INLINE void require_fit(const Extents<Type::rank>& extents) {
  require_fit<Type>(extents, std::make_index_sequence<Type::rank>{});
}

template <class Type, int Count, bool OfElement>
struct WrongCount {
  static constexpr Message message =
      Message() << (OfElement ? "needs an index for each axis" : "needs an extent for each run-time dimension")
                << ", and has " << Count << ": " << Type::static_type;
};

template <class Type, std::size_t Count>
  requires(Count != Type::rank)
using WrongIndices = Reason<WrongCount<Type, Count, true>>;
template <class Type, class... Given>
  requires(Type::rank > 0 && sizeof...(Given) > 0 && sizeof...(Given) != Type::runtime_rank &&
           (ExtentLike<Given> && ...))
using WrongExtents = Reason<WrongCount<Type, sizeof...(Given), false>>;

using ReadOnly = Because<"assign: the destination is const">;

/// `Self` provides `data()` and `stored_extent(axis)`, and `stride(axis)` if it is not row-major.
template <class Self, class T, Dim... D>
class Elements : public Shaped<std::remove_const_t<T>, D...> {
  using Type = Shaped<std::remove_const_t<T>, D...>;

 public:
  /// The extent of an axis; negative axes count from the end.
  WEFT_INLINE index_t extent(index_t axis) const {
    const index_t at = checked_index("axis", axis, Type::rank);
    return Type::dims[at].is_constant() ? Type::dims[at].constant : self().stored_extent(static_cast<int>(at));
  }
  WEFT_INLINE Extents<Type::rank> shape() const {
    [[maybe_unused]] int axis = 0;
    return {(++axis, D.is_constant() ? D.constant : self().stored_extent(axis - 1))...};
  }
  /// The number of elements.
  WEFT_INLINE index_t size() const { return elements_from(0); }
  /// The distance in elements between neighbours along an axis.
  WEFT_INLINE index_t stride(index_t axis) const { return elements_from(checked_index("axis", axis, Type::rank) + 1); }
  /// The typed dimension of an axis, for use in other shapes: `zeros<float>(x.dim(0_c), 4_c)`.
  template <AxisOf<Type::rank> Axis>
  auto dim(Axis) const {
    return typed_dim<Type, Axis, Extent>([&](int axis) { return extent(axis); });
  }

  /// One element. Negative indices count from the end; one out of range is an `IndexError`.
  template <std::convertible_to<index_t>... Index>
    requires(sizeof...(Index) == sizeof...(D) && (ExtentLike<Index> && ...))
  WEFT_INLINE decltype(auto) operator()(Index... index) const {
    return self().data()[offset_of(static_cast<index_t>(index)...)];
  }
  template <std::convertible_to<index_t>... Index>
    requires(sizeof...(Index) == sizeof...(D) && (ExtentLike<Index> && ...))
  WEFT_INLINE decltype(auto) operator()(Index... index) {
    return static_cast<Self&>(*this).data()[offset_of(static_cast<index_t>(index)...)];
  }
  template <ExtentLike... Index, class Why = WrongIndices<Type, sizeof...(Index)>>
  auto operator()(Index...) const WEFT_REFUSED;
  /// The only element; a `ShapeError` if there is not exactly one.
  std::remove_const_t<T> item() const {
    require_one();
    return *self().data();
  }

 protected:
  void require_one() const {
    if (size() != 1)
      fail<ShapeError>((Message() << "item: needs one element: ").shape(shape().data(), Type::rank).chars);
  }

  /// All extents, given one for each dimension that is not a constant.
  template <class... Given>
  WEFT_INLINE static Extents<Type::rank> complete(Given... given) {
    [[maybe_unused]] const index_t values[] = {static_cast<index_t>(given)..., 0};
    [[maybe_unused]] int next = 0;
    const Extents<Type::rank> extents{(D.is_constant() ? D.constant : values[next++])...};
    require_fit<Type>(extents);
    return extents;
  }

 private:
  WEFT_INLINE const Self& self() const { return static_cast<const Self&>(*this); }
  WEFT_INLINE index_t elements_from(index_t first) const {
    index_t count = 1;
    for (index_t axis = first; axis < Type::rank; ++axis) count *= extent(axis);
    return count;
  }
  template <class... Index>
  WEFT_INLINE index_t offset_of(Index... index) const {
    index_t offset = 0;
    [[maybe_unused]] index_t axis = 0;
    ((offset += checked_index("index", index, extent(axis)) * self().stride(axis), ++axis), ...);
    return offset;
  }
};

/// One extent for each dimension of `Type` that is not a constant.
template <class Type, class... Given>
concept ExtentsFor = sizeof...(Given) == Type::runtime_rank && ((ExtentLike<Given> && HasValue<Given>) && ...);

}  // namespace weft::detail
