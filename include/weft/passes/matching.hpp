// Finds where rules match, and gets from each kind of match back to C++ types, on which its replacement is
// instantiated.
#pragma once

#include <bit>
#include <tuple>
#include <utility>

#include <weft/passes/module_of.hpp>
#include <weft/passes/pattern.hpp>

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

template <class Source, int Id>
inline constexpr const Record& record_at = Built<Source>::listing.records[Id];
template <class Source, int Id, std::size_t Axis>
inline constexpr Dim record_dim = record_at<Source, Id>.type.dims[Axis];

/// A value of the traced type of a record.
template <class Source, int Id>
constexpr auto traced_at() {
  if constexpr (Id < 0) {
    return None{};
  } else if constexpr (record_at<Source, Id>.kind == RecordKind::dimension) {
    return StaticExtent<record_dim<Source, Id, 0>>{};
  } else if constexpr (record_at<Source, Id>.type.rank == size_rank) {
    return SizeVar<record_dim<Source, Id, 0>>{};
  } else if constexpr (record_at<Source, Id>.type.rank == range_rank) {
    constexpr const int* parts = Built<Source>::listing.operands_of(Id);
    return RangeVar<decltype(traced_at<Source, parts[0]>()), decltype(traced_at<Source, parts[1]>()),
                    decltype(traced_at<Source, parts[2]>())>{};
  } else {
    return []<std::size_t... Axis>(std::index_sequence<Axis...>) {
      return Var<element_for<record_at<Source, Id>.type.dtype>, record_dim<Source, Id, Axis>...>{};
    }(std::make_index_sequence<static_cast<std::size_t>(record_at<Source, Id>.type.rank)>{});
  }
}

template <class Source, int Id, int Which, class Key, int... At>
constexpr auto static_attribute(std::integer_sequence<int, At...>) {
  return Attribute<Key, record_at<Source, Id>.op->attributes[Which].values[At]...>{};
}

template <class Source, int Id, int Which, class... Keys>
constexpr auto attribute_at(Types<Keys...>) {
  constexpr const Descriptor& op = *record_at<Source, Id>.op;
  using Key = std::tuple_element_t<find_key(Types<Keys...>{}, op.attributes[Which].name), std::tuple<Keys...>>;
  if constexpr (op.attributes[Which].count >= 0) {
    return static_attribute<Source, Id, Which, Key>(std::make_integer_sequence<int, op.attributes[Which].count>{});
  } else {
    using Given = decltype(traced_at<Source, Built<Source>::listing.operand(Id, attribute_operand(op, Which))>());
    if constexpr (TensorLike<Given>) {
      return NumberAttribute<Key, NumberVar<typename Given::element_type>>{};
    } else {
      return NumberAttribute<Key, SizeVar<Given::dim>>{};
    }
  }
}

template <class Source, int Id, bool IsAttributes, class Keys>
constexpr auto bound_at() {
  if constexpr (IsAttributes) {
    return []<int... Which>(std::integer_sequence<int, Which...>) {
      return Attrs<decltype(attribute_at<Source, Id, Which>(Keys{}))...>{};
    }(std::make_integer_sequence<int, record_at<Source, Id>.op->attribute_count>{});
  } else {
    return traced_at<Source, Id>();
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
    if constexpr (std::same_as<Result, Root>) {
      return result.id;
    } else {
      return cast_like(Root{}, result).id;
    }
  }
};

/// A replacement for each form. The flag is there since under GCC's UBSan a function's address cannot be tested.
struct Form {
  bool applies;
  Replace replace;
};

template <class Replacement, class Root, class... Argument>
constexpr Form form_for() {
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

template <class Searched, int Number>
inline constexpr Candidate sample_of = [] {
  int at = 0;
  while (list_from<Searched>.items[at].form != Number) ++at;
  return list_from<Searched>.items[at];
}();

template <class Source, class Rules, int Number, int... Slot>
constexpr Form form_at(std::integer_sequence<int, Slot...>) {
  constexpr const Candidate& sample = sample_of<Search<Source, Rules>, Number>;
  using Rule = typename Search<Source, Rules>::template Rule<sample.rule>;
  return form_for<typename Rule::replacement, decltype(traced_at<Source, sample.record>()),
                  decltype(bound_at<Source, sample.bound.ids[Slot], (sample.bound.attributes >> Slot & 1U) != 0,
                                    typename Rule::pattern::keys>())...>();
}

template <class Source, class Rules, int... Number>
constexpr Filled<Form, sizeof...(Number) + 1> forms_at(std::integer_sequence<int, Number...>) {
  return {{form_at<Source, Rules, Number>(
              std::make_integer_sequence<int, sample_of<Search<Source, Rules>, Number>.bound.count>{})...},
          sizeof...(Number)};
}

/// Everything that these rules match in a module.
template <class Source, class Rules>
struct Matches {
  static constexpr const auto& candidates = list_from<Search<Source, Rules>>;
  static constexpr int form_count = [] {
    int count = 0;
    for (int i = 0; i < candidates.size; ++i) count = larger(count, candidates.items[i].form + 1);
    return count;
  }();
  static constexpr auto forms = forms_at<Source, Rules>(std::make_integer_sequence<int, form_count>{});
  /// The first record that a rule would replace, or -1.
  static constexpr int first = [] {
    int at = 0;
    while (at < candidates.size && !forms.items[candidates.items[at].form].applies) ++at;
    return at < candidates.size ? candidates.items[at].record : -1;
  }();
};

}  // namespace weft::detail
