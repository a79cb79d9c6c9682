// Makes a function's taps into results.
#pragma once

#include <array>
#include <tuple>
#include <utility>

#include <weft/passes/cleanup.hpp>
#include <weft/passes/matching.hpp>

namespace weft {
namespace detail {

template <class... Names>
inline constexpr auto joined_names = [] {
  Filled<char, (1 + ... + (Names::size + 1))> text{};
  [[maybe_unused]] const auto append = [&](const index_t* letters) {
    if (text.size > 0) text.items[text.size++] = ',';
    while (*letters != 0) text.items[text.size++] = static_cast<char>(*letters++);
  };
  (append(Names::values), ...);
  return text;
}();

}  // namespace detail

/// A struct with a field for each name that was tapped, in order of first use. If a name was used several times, its
/// field is an array, or a tuple if the types differ.
template <class Names, class... Fields>
struct Taps;
template <class... Names, class... Fields>
struct Taps<detail::Types<Names...>, Fields...> {
  Taps() = default;
  constexpr explicit Taps(Fields... fields)
    requires(sizeof...(Fields) > 0)
      : fields_(std::move(fields)...) {}

  /// `taps.get<"hidden">()`.
  template <detail::Text Name>
    requires(std::same_as<detail::NameAttribute<Name>, Names> || ...)
  constexpr const auto& get() const {
    constexpr std::size_t position = detail::first_true({std::same_as<detail::NameAttribute<Name>, Names>...});
    return std::get<position>(fields_);
  }

  // What `WEFT_FIELDS` would declare.
  constexpr auto weft_fields() {
    return std::apply([](auto&... fields) { return std::tie(fields...); }, fields_);
  }
  constexpr auto weft_fields() const {
    return std::apply([](auto&... fields) { return std::tie(fields...); }, fields_);
  }
  static constexpr const char* weft_names() { return detail::joined_names<Names...>.items; }
  static constexpr auto weft_twin() {
    return [](auto, auto... types) {
      return std::type_identity<Taps<detail::Types<Names...>, typename decltype(types)::type...>>{};
    };
  }

 private:
  std::tuple<Fields...> fields_;
};

namespace detail {

/// Lists the taps of a module, those of one name together.
template <class Source>
struct TapsIn {
  struct Item {
    int record;
    int repeats;  // how many have this name if it is the first of them, and else 0
    bool alike;   // and then whether all have one type
    bool nested;
  };
  static constexpr int room = 64;

  static constexpr void fill(List<Item>& taps) {
    const Listing& unit = Built<Source>::listing;
    List<int> scopes, left;
    find_scopes(unit, scopes);
    for (int id = 0; id < unit.size; ++id) {
      if (calls(unit.records[id], op::Tap::name)) left.push(id);
    }
    for (const int leader : left) {
      const int first = taps.size;
      for (int& id : left) {
        if (leader < 0 || id < 0 ||
            !same_values(*unit.records[id].op->attributes, *unit.records[leader].op->attributes))
          continue;
        taps.push({id, 0, true, scopes[id] >= 0});
        ++taps[first].repeats;
        if (!same_type(unit.records[id].type, unit.records[leader].type)) taps[first].alike = false;
        id = -1;
      }
    }
  }
};

/// The source of a module that gives `Typed`'s results and then its taps.
template <class Typed>
struct Tapped : MadeFrom<Inlined<Typed>> {
  using Flat = Inlined<Typed>;
  static constexpr const auto& taps = list_from<TapsIn<Flat>>;

  static constexpr void build(Module& out, List<int>& results) {
    RecordCopier copier(MadeFrom<Flat>::before, out);
    copier.copy_range(0, copier.source.size);
    copier.push_results(results);
    for (int i = 0; i < taps.size; ++i) results.push(copier.place[taps.items[i].record]);
  }

  static constexpr Message message = [] {
    Message why;
    for (int i = 0; i < taps.size && why.size == 0; ++i) {
      if (!taps.items[i].nested) continue;
      why << "observe: a tap lies in a branch or a loop: ";
      const AttributeValue& name = *Built<Flat>::listing.records[taps.items[i].record].op->attributes;
      for (int at = 0; at < name.count; ++at) why << static_cast<char>(name.values[at]);
    }
    return why;
  }();
  static constexpr bool ok = message.size == 0;

  template <int First>
  static constexpr auto field() {
    constexpr auto repeats = static_cast<std::size_t>(taps.items[First].repeats);
    using Value = TracedAt<Flat, taps.items[First].record>;
    if constexpr (taps.items[First].alike) {
      return std::conditional_t<repeats == 1, Value, std::array<Value, repeats>>{};
    } else {
      return []<std::size_t... Which>(std::index_sequence<Which...>) {
        return std::tuple{TracedAt<Flat, taps.items[First + Which].record>{}...};
      }(std::make_index_sequence<repeats>{});
    }
  }
  /// Where the taps of name number `which` start, or their end.
  static constexpr int start_of(int which) {
    int at = 0;
    for (; which > 0 && at < taps.size; --which) at += taps.items[at].repeats;
    return at;
  }
  static constexpr int name_count() {
    int count = 0;
    while (start_of(count) < taps.size) ++count;
    return count;
  }
  template <int... Which>
  static constexpr auto fields(std::integer_sequence<int, Which...>) {
    return Taps<Types<typename AttributeAt<Flat, taps.items[start_of(Which)].record, 0, attr::Name>::type...>,
                decltype(field<start_of(Which)>())...>{};
  }
};

template <class Body>
struct KeepsParameters {};
template <class Body>
  requires requires { typename Body::parameters; }
struct KeepsParameters<Body> {
  using parameters = typename Body::parameters;
};

template <class Body>
struct Observing : KeepsParameters<Body> {
  template <class... Traced>
    requires(Tapped<TraceOf<Body, Traced...>>::ok)
  constexpr auto operator()(const Traced&... arguments) const {
    using Source = Tapped<TraceOf<Body, Traced...>>;
    using Fields = decltype(Source::fields(std::make_integer_sequence<int, Source::name_count()>{}));
    return Spliced<Source, std::tuple<Traced...>, std::tuple<Returns<Body, Traced...>, Fields>, Traced...>{
        {arguments...}};
  }
  template <class... Traced, class Why = Reason<Tapped<TraceOf<Body, Traced...>>>>
    requires(!Tapped<TraceOf<Body, Traced...>>::ok)
  auto operator()(const Traced&...) const WEFT_REFUSED;
};

}  // namespace detail

inline namespace WEFT_ISA {

/// A `fn` that returns a tuple of the result of `f` and its `Taps`, those in the functions that it calls included. A
/// tap inside `if_else`, `while_loop` or `scan` has no one value, and is a compile error.
///
///     const auto [y, taps] = eval(observe(mlp)(params, x));
///     std::cout << taps.get<"hidden">();
template <class Body>
constexpr Fn<detail::Observing<Body>> observe(Fn<Body>) {
  return {};
}

}  // namespace WEFT_ISA
}  // namespace weft
