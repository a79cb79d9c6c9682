// A module as a value: a `fn` that is typed for its arguments, and whose records are constants.
#pragma once

#include <tuple>

#include <weft/ir/fn.hpp>
#include <weft/ops/reshape.hpp>
#include <weft/passes/built.hpp>
#include <weft/passes/record_copier.hpp>

namespace weft {
namespace detail {

/// Makes each handle that it visits name a new input.
struct AddInput {
  Module& unit;
  template <class Named>
  constexpr void operator()(Named& handle) const {
    handle.unit = &unit;
    handle.id = add_input_like(unit, record_type<Named>());
  }
};
template <class Traced>
constexpr Traced new_inputs(Module& unit) {
  Traced traced{};
  const AddInput add{unit};
  for_each_handle(traced, add);
  return traced;
}

/// The source of a module that is `Body`, traced on these traced types.
template <class Body, class... Traced>
struct TraceOf {
  using Parameters = std::tuple<Traced...>;
  using Returned = Returns<Body, Traced...>;
  static constexpr int room = 256;

  static constexpr void build(Module& unit, List<int>& results) {
    unit.origin = repeat;
    Parameters parameters = new_inputs<Parameters>(unit);
    push_ids(results, trace_returned(unit, std::apply(Body{}, parameters)));
  }
  static constexpr void repeat(Module& unit) {
    List<int> results;
    build(unit, results);
  }
};

/// Gives the record of an argument, converted to its parameter's type.
struct FitArgument {
  Module& unit;
  List<int>& ids;

  template <class Wanted, class Given>
  constexpr int operator()(const Wanted& wanted, const Given& given) const {
    if constexpr (!std::derived_from<Wanted, Handle>) {
      static_assert(std::same_as<Wanted, Given>, "module: a constant argument differs from the one it is typed for");
      return 0;
    } else if constexpr (std::same_as<Wanted, Given>) {
      return ids.push(given.id);
    } else if constexpr (TypedExtent<Wanted>) {
      static_assert(TypedExtent<Given> && (Wanted::dim.is_dyn() || Wanted::dim == dim_of<Given>),
                    "module: an argument is not the integer or dimension that it is typed for");
      return ids.push(id_of(unit, given));
    } else if constexpr (TensorLike<Given>) {
      static_assert(std::same_as<OwnType<Wanted>, OwnType<Given>>, "module: an argument's element type differs");
      static_assert(record_type<Wanted>().rank == Given::rank, "module: an argument's rank differs");
      if constexpr (Given::rank > 0) return ids.push(renamed_like(wanted, given).id);
      return ids.push(given.id);
    } else {
      static_assert(record_type<Wanted>().rank == 0, "module: a number is given for a tensor");
      static_assert(NumberFor<OwnType<Given>, OwnType<Wanted>>, "module: a floating number is given for an integer");
      const int id = id_of(unit, given);
      return ids.push(unit.add(RecordKind::number, record_type<Wanted>(), 0, &id, 1));
    }
  }
};

/// A call to a module. It is recorded when it is returned, since there may be no argument that names the caller's.
template <class Source, class Parameters, class Returned, class... Given>
struct Spliced {
  using results_of = Source;
  std::tuple<Given...> arguments;
};

template <class Source, class Parameters, class Returned, class... Given>
struct Tracing<Spliced<Source, Parameters, Returned, Given...>> {
  using type = Returned;
  static constexpr bool traced = true;
  static_assert(same_form<Parameters, std::tuple<Given...>>(), "module: the arguments differ in number or in members");

  static constexpr type literal(Module& unit, const Spliced<Source, Parameters, Returned, Given...>& call) {
    List<int> ids, results;
    map_leaves(FitArgument{unit, ids}, Parameters{}, call.arguments);
    splice(Built<Source>::listing, unit, ids, results);
    return restore<Returned>(unit, results.items);
  }
};

/// The body of a module. `Typed` is the `TraceOf` that it began as, and `Source` gives its records now.
template <class Declared, class Typed, class Source>
struct ModuleBody {
  using parameters = Declared;
  using source = Source;
  using traced_parameters = typename Typed::Parameters;
  using returned = typename Typed::Returned;
  template <class Next>
  using with = ModuleBody<Declared, Typed, Next>;

  template <class... Given>
  constexpr auto operator()(const Given&... arguments) const {
    return Spliced<Source, traced_parameters, returned, Given...>{{arguments...}};
  }

  /// Fills an empty module, whose leaves become the parameters in order, and lists its results.
  static constexpr void trace_into(Module& unit, List<int>& results) {
    const Listing& listing = Built<Source>::listing;
    List<int> inputs;
    while (listing.is_input(inputs.size)) inputs.push(add_input_like(unit, listing.records[inputs.size].type));
    splice(listing, unit, inputs, results);
  }
};

template <class Body, class Declared>
struct TypedFor;
template <class Body, class... Arguments>
struct TypedFor<Body, Types<Arguments...>> {
  using Typed = TraceOf<Body, TracedArgument<Arguments>...>;
  using type = ModuleBody<Types<Arguments...>, Typed, Typed>;
};
template <class Typed, class Source, class... Arguments>
struct TypedFor<ModuleBody<Types<Arguments...>, Typed, Source>, Types<Arguments...>> {
  using type = ModuleBody<Types<Arguments...>, Typed, Source>;
};

template <class Body, class... Arguments>
struct DeclaredFor {
  using type = Types<Arguments...>;
};
template <class Body>
  requires requires { typename Body::parameters; }
struct DeclaredFor<Body> {
  using type = typename Body::parameters;
};

template <class Function>
concept IsFn = requires { typename std::remove_cvref_t<Function>::body_type; };

template <class Function, class... Arguments>
using ModuleBodyOf = typename TypedFor<typename Function::body_type,
                                       typename DeclaredFor<typename Function::body_type, Arguments...>::type>::type;

template <class Function>
using SourceOfModule = typename ModuleBodyOf<Function>::source;

/// A module with the signature of `Function` and the records of `Source`.
template <class Function, class Source>
using WithSource = Fn<typename ModuleBodyOf<Function>::template with<Source>>;

}  // namespace detail

/// A module, or another `fn` that knows its parameters' types, as one in Relay's text form may.
template <class Function>
concept TypedFunction = requires { typename Function::body_type::parameters; };

inline namespace WEFT_ISA {

/// The `fn` `Function`, traced for arguments of these types. The result is a `fn` too, and is what passes work on.
///
///     constexpr auto m = module_of<layer, Tensor<float, N, 8>, Tensor<float, 4, 8>>;
template <auto Function, class... Arguments>
  requires detail::IsFn<decltype(Function)>
inline constexpr Fn<detail::ModuleBodyOf<std::remove_cvref_t<decltype(Function)>, Arguments...>> module_of{};

}  // namespace WEFT_ISA
}  // namespace weft
