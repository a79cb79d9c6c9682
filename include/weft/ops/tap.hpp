// Names a value for `observe`.
#pragma once

#include <weft/ops/reshape.hpp>

namespace weft {
namespace attr {
struct Name : TextKey<"name"> {};
}  // namespace attr

namespace op {
struct Tap : Reshaping<"tap", attr::Name> {};
}  // namespace op

template <>
struct Rel<op::Tap> {
  static constexpr TensorType infer(auto attrs, TensorType x) {
    const auto name = attrs.get(Attribute<attr::Name>{});
    bool plain = name.size > 0;
    for (int i = 0; i < name.size; ++i) plain = plain && name.values[i] != ' ' && name.values[i] != ',';
    require<"needs a name without spaces or commas">(x, plain);
    return x;
  }
};

namespace detail {
template <Text Name>
using NameAttribute = TextAttribute<attr::Name, Name>;
}  // namespace detail

/// `tap<"hidden">(x)` is `x`, at no cost. `observe` finds it by that name.
WEFT_FUNCTION_AS(tap, (op::Tap), (detail::Text Name, ), detail::HasTensor<Arguments...>,
                 (Arguments..., detail::NameAttribute<Name>),
                 (static_cast<Arguments&&>(arguments)..., detail::NameAttribute<Name>{}));

}  // namespace weft
