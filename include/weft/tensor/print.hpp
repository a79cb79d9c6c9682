// Prints tensors as nested lists.
#pragma once

#include <iosfwd>

#include <weft/tensor/tensor.hpp>

namespace weft {
namespace detail {

/// With `brief`, only three items at each end of an axis are shown.
template <class Stream, class Source>
void print_from(Stream& out, const Source& x, int axis, index_t offset, bool brief) {
  using T = typename Source::element_type;
  if (axis == Source::rank) {
    const auto element = static_cast<compute_type<T>>(x.data()[offset]);
    if constexpr (std::same_as<T, bool>) {
      out << (element ? "true" : "false");
    } else {
      out << +element;
    }
    return;
  }
  out << '[';
  const index_t extent = x.extent(axis);
  for (index_t i = 0; i < extent; ++i) {
    if (i > 0) out << (axis + 1 == Source::rank ? ", " : ",\n");
    for (int column = 0; i > 0 && axis + 1 < Source::rank && column <= axis; ++column) out << ' ';
    if (brief && i == 3 && extent > 6) {
      out << "...";
      i = extent - 4;
    } else {
      print_from(out, x, axis + 1, offset + i * x.stride(axis), brief);
    }
  }
  out << ']';
}

}  // namespace detail

/// Prints a tensor, a view or an expression; one of more than 1,000 elements is shortened.
template <class Char, class Traits, TensorLike Value>
std::basic_ostream<Char, Traits>& operator<<(std::basic_ostream<Char, Traits>& out, const Value& value) {
  if constexpr (detail::on_device<Value>) {
    return out << to_host(value);
  } else if constexpr (requires { value.stride(0); }) {
    detail::print_from(out, value, 0, 0, value.size() > 1000 || value.size() == 0);
    return out;
  } else {
    return out << typename Value::template rebind<Tensor>(value);
  }
}

}  // namespace weft
