// Evaluates ahead the subtrees of one type in a nested expression, once for each distinct value among them.
#pragma once

#include <cstring>
#include <memory>
#include <vector>

#include <weft/runtime/inputs.hpp>
#include <weft/runtime/placed.hpp>

namespace weft::detail::inline WEFT_ISA {

/// The type is `Compiled::tables.repeated`.
template <class Compiled>
class Repeats {
 public:
  /// The expression with each such subtree replaced by its value.
  template <class Part>
  auto operator()(const Part& part) {
    if constexpr (same_address<const void*>(&type_tag<Part>, Compiled::tables.repeated)) {
      return value_of(part);
    } else if constexpr (Tree<Part>) {
      return map_leaves(*this, part);
    } else {
      return rebuilt(part);
    }
  }

 private:
  static bool same_items(const auto& a, const auto& b) { return std::memcmp(&a, &b, sizeof(a)) == 0; }

  template <class Leaf>
  Leaf rebuilt(const Leaf& leaf) {
    return leaf;
  }
  template <class Source>
  auto rebuilt(const ScalarSize<Source>& size) {
    auto source = (*this)(boost::hana::at_c<0>(size.parts));
    return ScalarSize<decltype(source)>{boost::hana::make_basic_tuple(std::move(source))};
  }
  template <template <class...> class Node, class Head, class... Parts>
    requires std::constructible_from<Node<Head, Parts...>, std::in_place_t, Parts...> && (!Tree<Node<Head, Parts...>>)
  auto rebuilt(const Node<Head, Parts...>& node) {
    return boost::hana::unpack(node.parts, [this](const Parts&... parts) {
      return Node<Head, decltype(std::declval<Repeats&>()(parts))...>(std::in_place, (*this)(parts)...);
    });
  }

  template <class Part>
  auto value_of(const Part& part) {
    using Value = decltype(hold_argument(eval(placed<Compiled::on_device>(part))));
    InputsOf<Compiled> leaves{};
    leaves.read(part);
    for (const Known& known : known_) {
      if (same_items(known.leaves.buffers, leaves.buffers) && same_items(known.leaves.numbers, leaves.numbers) &&
          same_items(known.leaves.facts, leaves.facts))
        return *static_cast<const Value*>(known.value.get());
    }
    const auto value = std::make_shared<Value>(hold_argument(eval(placed<Compiled::on_device>(part))));
    known_.push_back({leaves, value});
    return *value;
  }

  struct Known {
    InputsOf<Compiled> leaves;
    std::shared_ptr<void> value;
  };
  std::vector<Known> known_;
};

}  // namespace weft::detail::inline WEFT_ISA
