// Takes a value that reads no tensor, such as `zeros`, to the device.
#pragma once

#include <weft/ir/fn.hpp>

namespace weft::detail {

struct DeviceMark {};
template <>
inline constexpr unsigned residence<DeviceMark> = in_device;

struct Marked {
  constexpr auto operator()(auto value, DeviceMark) const { return value; }
};

inline namespace WEFT_ISA {

/// The same value, evaluated on the device if `OnDevice`.
template <bool OnDevice, class Source>
WEFT_INLINE decltype(auto) placed(const Source& source) {
  if constexpr (OnDevice && !on_device<Source>) {
    return apply_body<Marked>(source, DeviceMark{});
  } else {
    return (source);
  }
}

}  // namespace WEFT_ISA
}  // namespace weft::detail
