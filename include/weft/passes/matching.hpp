// Finds where rules match, and gets from each kind of match back to C++ types, on which its replacement is
// instantiated.
#pragma once

#include <bit>
#include <tuple>
#include <utility>

#include <weft/passes/module_of.hpp>
#include <weft/passes/record_types.hpp>

namespace weft::detail {

struct Declined {};

/// A place where a pattern matches. Candidates of one `form` have the same rule and types, and share their code.
struct Candidate {
  int record, rule, form;
  Bindings bound;
};

struct RuleEntry {
  const char* root;
  bool (*matches)(Attempt&, int);
  int slots, swaps;
};

constexpr bool share_code(const Listing& unit, const Candidate& a, const Candidate& b) {
  bool same = a.rule == b.rule && a.bound.count == b.bound.count &&
              same_address(unit.records[a.record].op, unit.records[b.record].op);
  for (int i = 0; same && i < a.bound.count; ++i) {
    const Record &left = unit.records[a.bound.ids[i]], &right = unit.records[b.bound.ids[i]];
    same = (a.bound.attributes >> i & 1U) != 0
               ? same_address(left.op, right.op)
               : (left.kind == RecordKind::dimension) == (right.kind == RecordKind::dimension) &&
                     same_type(left.type, right.type);
  }
  return same;
}

/// Lists the candidates by record, and then by rule.
constexpr void find_candidates(const Listing& unit, const RuleEntry* rules, int rule_count, List<Candidate>& found) {
  const Usage usage(unit);
  List<int> samples;  // the first candidate of each form
  for (int id = 0; id < unit.size; ++id) {
    if (unit.records[id].kind != RecordKind::call) continue;
    const char* const name = unit.records[id].op->name;
    for (const RuleEntry* rule = rules; rule != rules + rule_count; ++rule) {
      if (*name != *rule->root || !same_name(name, rule->root)) continue;
      for (unsigned swaps = 0; swaps < 1U << rule->swaps; ++swaps) {
        Attempt attempt{usage, swaps, {{-1, -1, -1, -1, -1, -1, -1, -1, -1}, rule->slots, 0}};
        if (!rule->matches(attempt, id)) continue;
        Candidate candidate{id, static_cast<int>(rule - rules), 0, attempt.bound};
        while (candidate.form < samples.size && !share_code(unit, found[samples[candidate.form]], candidate))
          ++candidate.form;
        if (candidate.form == samples.size) samples.push(found.size);
        found.push(candidate);
      }
    }
  }
}

/// The argument of a replacement for the bound record `id`.
template <class Argument>
constexpr Argument bound_argument(const RecordCopier& copier, int id) {
  if constexpr (is_attrs<Argument>) {
    List<int> numbers;
    for (int i = copier.source.records[id].op->operand_count; i < copier.source.records[id].count; ++i)
      numbers.push(copier.place[copier.source.operand(id, i)]);
    return restore<Argument>(copier.target, numbers.items);
  } else {
    return restore<Argument>(copier.target, &copier.place[id]);
  }
}

/// Records a replacement, and returns its record.
using Replace = int (*)(const RecordCopier&, const int* bound);

template <class Replacement, class Root, class... Argument>
struct Replacing {
  static constexpr int run(const RecordCopier& copier, const int* bound) {
    const auto replace = [&]<std::size_t... At>(std::index_sequence<At...>) {
      return trace_returned(copier.target, Replacement{}(bound_argument<Argument>(copier, bound[At])...));
    };
    const auto result = replace(std::index_sequence_for<Argument...>{});
    using Result = std::remove_const_t<decltype(result)>;
    static_assert(Result::static_type.dtype == Root::static_type.dtype && Result::rank == Root::rank,
                  "rewrite: a replacement differs from what it replaces in element type or in rank");
    return renamed_like(Root{}, result).id;
  }
};

/// A replacement for each form. The flag is there since under GCC's UBSan a function's address cannot be tested.
struct Form {
  bool applies;
  Replace replace;
};

template <class Replacement, class Root, class... Argument>
constexpr Form form_for(Types<Replacement, Root, Argument...>) {
  if constexpr (std::same_as<decltype(Replacement{}(std::declval<const Argument&>()...)), Declined>) {
    return {false, nullptr};
  } else {
    return {true, Replacing<Replacement, Root, Argument...>::run};
  }
}

template <class Source, class Rules>
struct Search;
template <class Source, class... Rules>
struct Search<Source, Types<Rules...>> {
  using Item = Candidate;
  static constexpr int room = Built<Source>::listing.size / 4 + 16;
  template <int Which>
  using Rule = std::tuple_element_t<Which, std::tuple<Rules...>>;

  static constexpr void fill(List<Candidate>& found) {
    const RuleEntry rules[] = {{Rules::pattern::root, Rules::pattern::matches, std::popcount(Rules::pattern::slots),
                                Rules::pattern::swaps}...};
    find_candidates(Built<Source>::listing, rules, sizeof...(Rules), found);
  }
};

constexpr int first_of_form(const Candidate* candidates, int form) {
  int at = 0;
  while (candidates[at].form != form) ++at;
  return at;
}

/// The replacement of candidate `At`, the type of its root, and those of its arguments.
template <class Source, class Searched, int At,
          class = std::make_integer_sequence<int, list_from<Searched>.items[At].bound.count>>
struct FormAt;
template <class Source, class Searched, int At, int... Slot>
struct FormAt<Source, Searched, At, std::integer_sequence<int, Slot...>> {
  using Rule = typename Searched::template Rule<list_from<Searched>.items[At].rule>;
  using type = Types<typename Rule::replacement, TracedAt<Source, list_from<Searched>.items[At].record>,
                     typename BoundAt<Source, list_from<Searched>.items[At].bound.ids[Slot],
                                      (list_from<Searched>.items[At].bound.attributes >> Slot & 1U) != 0,
                                      typename Rule::pattern::keys>::type...>;
};

template <class Source, class Searched, int... Number>
constexpr Filled<Form, sizeof...(Number) + 1> forms_at(std::integer_sequence<int, Number...>) {
  return {{form_for(typename FormAt<Source, Searched, first_of_form(list_from<Searched>.items, Number)>::type{})...},
          sizeof...(Number)};
}

constexpr int count_forms(const Candidate* candidates, int count) {
  int forms = 0;
  for (int i = 0; i < count; ++i) forms = larger(forms, candidates[i].form + 1);
  return forms;
}
constexpr int first_replaced(const Candidate* candidates, int count, const Form* forms) {
  int at = 0;
  while (at < count && !forms[candidates[at].form].applies) ++at;
  return at < count ? candidates[at].record : -1;
}

/// Everything that these rules match in a module.
template <class Source, class Rules>
struct Matches {
  static constexpr const auto& candidates = list_from<Search<Source, Rules>>;
  static constexpr auto forms = forms_at<Source, Search<Source, Rules>>(
      std::make_integer_sequence<int, count_forms(candidates.items, candidates.size)>{});
  /// The first record that a rule would replace, or -1.
  static constexpr int first = first_replaced(candidates.items, candidates.size, forms.items);
};

}  // namespace weft::detail
