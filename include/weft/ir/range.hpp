// Python's slices.
#pragma once

#include <boost/hana/basic_tuple.hpp>

#include <weft/shape/extent.hpp>

namespace weft {

/// An omitted bound of a `range`.
struct None {};
inline constexpr None none{};

template <class Start, class Stop, class Step>
struct Range {
  boost::hana::basic_tuple<Start, Stop, Step> parts;
};

namespace detail {
template <class T>
concept RangeBound = ExtentLike<T> || std::same_as<T, None>;

template <class T>
using Widened = std::conditional_t<PlainInteger<T>, index_t, T>;
}  // namespace detail

/// `start:stop:step`. Negative bounds count from the end, and bounds past the ends are clamped.
template <detail::RangeBound Start, detail::RangeBound Stop, detail::RangeBound Step = None>
constexpr auto range(Start start, Stop stop, Step step = {}) {
  using detail::Widened;
  return Range<Widened<Start>, Widened<Stop>, Widened<Step>>{boost::hana::make_basic_tuple(
      static_cast<Widened<Start>>(start), static_cast<Widened<Stop>>(stop), static_cast<Widened<Step>>(step))};
}

/// `:stop`, and with no argument the whole axis.
template <detail::RangeBound Stop = None>
constexpr auto range(Stop stop = {}) {
  return range(none, stop);
}

}  // namespace weft
