// Views of the standard library's contiguous containers.
#pragma once

#include <string_view>  // for enable_borrowed_range, since <ranges> is slow to compile
#include <utility>

#include <weft/tensor/kinds.hpp>

namespace weft {
namespace detail {

template <class Range>
concept ContiguousElements = !TensorLike<Range> && requires(Range& range) {
  requires Element<Pointee<Range>>;
  range.size();
  requires std::contiguous_iterator<decltype(range.begin())>;
  typename std::remove_cvref_t<Range>::size_type;
};
template <class Range>
concept OutlivesCall = std::is_lvalue_reference_v<Range> || std::ranges::enable_borrowed_range<std::remove_cv_t<Range>>;

template <class Range>
inline constexpr index_t fixed_length = -1;
template <class T, std::size_t Length>
inline constexpr index_t fixed_length<std::array<T, Length>> = Length;
template <class Span>
  requires std::same_as<decltype(Span::extent), const std::size_t>
inline constexpr index_t fixed_length<Span> = static_cast<index_t>(Span::extent);  // `dynamic_extent` is -1

/// A constant, or `dyn` for -1, which is also Eigen's `Dynamic`.
template <index_t Length>
inline constexpr Dim dim_of_length = Length < 0 ? dyn : Dim(Length);

using WouldDangle = Because<"this temporary owns its elements;", "name it before borrowing them">;

}  // namespace detail

/// A `std::vector`, `std::span` or `std::array` as a `View` with one axis. A temporary that owns its elements is
/// refused.
template <detail::ContiguousElements Range>
  requires detail::OutlivesCall<Range>
auto view(Range&& range) {
  using Result = View<detail::Pointee<Range>, detail::dim_of_length<detail::fixed_length<std::remove_cvref_t<Range>>>>;
  return Result(detail::Uninitialized{}, range.data(), {static_cast<index_t>(range.size())});
}
template <detail::ContiguousElements Range, class Why = detail::WouldDangle>
  requires(!detail::OutlivesCall<Range>)
auto view(Range&&) WEFT_REFUSED;

}  // namespace weft
