// Passes that are written as rules.
#pragma once

#include <weft/passes/cleanup.hpp>
#include <weft/passes/matching.hpp>

namespace weft {
namespace detail {

template <class Left, class Right>
struct Rule {
  using pattern = Left;
  using replacement = Right;
};

/// Applies at each call the first rule that fits. Matches may overlap, since each replacement keeps its call's value.
constexpr void replace_matches(RecordCopier& copier, const Candidate* next, const Candidate* end, const Form* forms) {
  for (int id = 0; id < copier.source.size; ++id) {
    copier.copy(id);
    for (bool replaced = false; next != end && next->record == id; ++next) {
      if (replaced || !forms[next->form].applies) continue;
      const int result = forms[next->form].replace(copier, next->bound.ids);
      copier.place[id] = result;
      replaced = true;
    }
  }
}

/// The module after one round.
template <class Source, class Rules>
struct Rewritten : MadeFrom<Source> {
  static constexpr void replace(RecordCopier& copier) {
    const auto& found = Matches<Source, Rules>::candidates;
    copier.target.origin = repeat;
    replace_matches(copier, found.items, found.items + found.size, Matches<Source, Rules>::forms.items);
  }
  static constexpr void repeat(Module& draft) {
    RecordCopier copier(MadeFrom<Source>::before, draft);
    replace(copier);
  }
  static constexpr void build(Module& out, List<int>& results) {
    Module draft;
    RecordCopier copier(MadeFrom<Source>::before, draft);
    replace(copier);
    copy_without_leftovers(copier, out, results);
  }
};

/// The outcome of rules that still match at record `Id` after their last round.
template <class Source, int Id, int Rounds>
struct Unsettled {
  static constexpr bool ok = false;
  static constexpr Message message = Message() << "rewrite: rules still apply after " << Rounds
                                               << " rounds: " << record_at<Source, Id>.op->name;
};

/// The outcome of rules that came to rest.
template <class Source>
struct Settled {
  using source = Source;
  static constexpr int temporary = [] {
    const Listing& unit = Built<Source>::listing;
    int id = unit.size - 1;
    while (id >= 0 && !(unit.records[id].kind == RecordKind::call && unit.records[id].op->role == Role::temporary))
      --id;
    return id;
  }();
  static constexpr bool ok = temporary < 0;
  static constexpr Message message = Message() << "rewrite: a temporary node is left: "
                                               << (ok ? "" : Built<Source>::listing.records[temporary].op->name);
};

template <int Rounds, int Done, class Source>
constexpr Settled<Source> settle() {
  return {};
}
template <int Rounds, int Done, class Source, class Rules, class... Later>
constexpr auto settle() {
  constexpr int first = Matches<Source, Rules>::first;
  if constexpr (first < 0) {
    return settle<Rounds, 0, Source, Later...>();
  } else if constexpr (Done == Rounds) {
    return Unsettled<Source, first, Rounds>{};
  } else {
    return settle<Rounds, Done + 1, Rewritten<Source, Rules>, Rules, Later...>();
  }
}

/// Runs `Table<void>::rules()`. Being a template, a table costs nothing to a program that does not use it.
template <template <class> class Table, class Function>
constexpr auto run_rules(Function module) {
  return Table<void>::rules()(module);
}

template <class T>
concept IsRule = requires { typename T::replacement; };
template <class Tag>
concept IsTemporary = Tag::role == Role::temporary;

}  // namespace detail

namespace pass {

/// Replaces a call that matches `Left`. `Right` is written like the body of a `fn`, and gets what the placeholders
/// bind. It must give the call's value, or else return `keep`.
///
///     rule(match<op::Multiply>(_1, _1), [](auto x) { return square(x); })
template <detail::Pattern Left, detail::Stateless Right>
  requires requires { Left::root; }
constexpr detail::Rule<Left, Right> rule(Left, Right) {
  static_assert((Left::slots & (Left::slots + 1)) == 0, "rule: number the placeholders from _1, without gaps");
  return {};
}

/// What a replacement returns, under `if constexpr`, for types or attributes that its rule is not meant for.
inline constexpr detail::Declined keep{};

/// A pass; see `rewrite`.
template <int Rounds, class... Stages>
struct Rewrite {
  template <class Function>
  using Outcome = decltype(detail::settle<Rounds, 0, detail::SourceOfModule<Function>, Stages...>());

  /// This pass, and once it is at rest these rules. Temporary nodes may pass between the two.
  template <detail::IsRule... Rules>
  constexpr Rewrite<Rounds, Stages..., detail::Types<Rules...>> then(Rules...) const {
    return {};
  }

  template <TypedFunction Function>
    requires(Outcome<Function>::ok)
  constexpr auto operator()(Function) const {
    return detail::WithSource<Function, typename Outcome<Function>::source>{};
  }
  template <TypedFunction Function, class Why = detail::Reason<Outcome<Function>>>
    requires(!Outcome<Function>::ok)
  auto operator()(Function) const WEFT_REFUSED;
};

/// A pass that applies its rules everywhere, round after round, until none applies. Needing more than `Rounds` rounds
/// is a compile error.
template <int Rounds = 64, detail::IsRule... Rules>
constexpr Rewrite<Rounds, detail::Types<Rules...>> rewrite(Rules...) {
  return {};
}

/// The base of an op that only rules make and match: `struct Pending : pass::Temporary<"pending"> {};`. It has the type
/// of its first operand, unless it is given a `Rel`. One that is left when its pass ends is a compile error.
template <detail::Text Name, class... Keys>
struct Temporary : Op<Name, Keys...> {
  static constexpr detail::Role role = detail::Role::temporary;
};

}  // namespace pass

template <detail::IsTemporary Tag>
struct Rel<Tag> {
  static constexpr TensorType infer(auto, TensorType first, auto...) { return first; }
};
template <detail::IsTemporary Tag>
struct Primitive<Tag> {
  static constexpr int emit(detail::Graph& graph, const TensorType& result, auto...) {
    require<"a temporary node has no meaning outside its pass">(result, false);
    return graph.broadcast(graph.add(detail::Kind::literal, result.leading(0)), result);
  }
};

}  // namespace weft
