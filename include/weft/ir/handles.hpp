// Goes between a traced argument, which may hold handles anywhere inside it, and the records that those name.
#pragma once

#include <boost/hana/unpack.hpp>

#include <weft/ir/leaves.hpp>
#include <weft/ir/module.hpp>
#include <weft/support/tree.hpp>

namespace weft::detail {

template <class Traced, class Visit>
constexpr void for_each_handle(Traced& traced, Visit& visit);

template <class Visit>
struct VisitParts {
  Visit& visit;
  template <class... Parts>
  constexpr void operator()(Parts&... parts) const {
    (for_each_handle(parts, visit), ...);
  }
};

/// Calls `visit` on each handle inside an argument, in order.
template <class Traced, class Visit>
constexpr void for_each_handle(Traced& traced, Visit& visit) {
  if constexpr (std::derived_from<std::remove_const_t<Traced>, Handle>) {
    visit(traced);
  } else if constexpr (Tree<Traced>) {
    for_each_leaf(traced, VisitParts<Visit>{visit});
  } else if constexpr (HasParts<std::remove_const_t<Traced>>) {
    boost::hana::unpack(traced.parts, VisitParts<Visit>{visit});
  } else if constexpr (requires { traced.left; }) {
    VisitParts<Visit>{visit}(traced.left, traced.right);
  }
}

struct NameNext {
  Module& unit;
  const int* ids;
  constexpr void operator()(Handle& handle) { handle = {&unit, *ids++}; }
};

/// The traced argument whose handles are the next records of `ids`.
template <class Traced>
constexpr Traced restore(Module& unit, const int* ids) {
  Traced traced{};
  if constexpr (std::derived_from<Traced, Handle>) {
    traced.unit = &unit;
    traced.id = *ids;
  } else if constexpr (!TypedExtent<Traced>) {
    NameNext assign{unit, ids};
    for_each_handle(traced, assign);
  }
  return traced;
}

template <class Named>
constexpr Named handle_to(Module& unit, int id) {
  return restore<Named>(unit, &id);
}

struct PushId {
  List<int>& ids;
  constexpr void operator()(const Handle& handle) const { ids.push(handle.id); }
};

/// Appends the records that the handles inside `traced` name.
template <class Traced>
constexpr void push_ids(List<int>& ids, const Traced& traced) {
  if constexpr (std::derived_from<Traced, Handle>) {
    ids.push(traced.id);
  } else {
    const PushId push{ids};
    for_each_handle(traced, push);
  }
}

}  // namespace weft::detail
