// The safety net: calls to any C++ function, and the way back from a tensor of unknown rank.
#pragma once

#include <atomic>
#include <memory>

#include <weft/ops/control.hpp>
#include <weft/ops/reshape.hpp>
#include <weft/ops/slice.hpp>
#include <weft/tensor/any_tensor.hpp>

namespace weft {
namespace op {
/// The extents of an AnyTensor, once there are as many as the second operand says.
struct OfRank : Reshaping<"match_cast", attr::None> {};
}  // namespace op

template <>
struct Rel<op::OfRank> {
  static constexpr TensorType infer(auto, TensorType extents, Size rank) {
    require<"the rank differs">(extents.dim(0) == rank);
    return extents.with_dim(0, rank);
  }
};

namespace detail::inline WEFT_ISA {

/// A function that is known only at run time, as a leaf. Copies of an expression share it, and so call it once.
template <class Function>
struct Callee : Shaped<std::uint8_t> {
  static constexpr bool strided = false;
  std::shared_ptr<Function> function;

  const std::uint8_t* data() const { return reinterpret_cast<const std::uint8_t*>(function.get()); }
  Extents<0> shape() const { return {}; }
};

template <class T>
concept IsAnyTensor = Struct<T> && requires { typename OriginOf<std::remove_cvref_t<T>>::type::any_element; };

/// Turns registers into a callee's arguments: views for tensors, and numbers as they were given.
struct ArgumentReader {
  const Register* next;

  template <class Traced>
  auto operator()(std::type_identity<Traced>) {
    if constexpr (TensorLike<Traced>) {
      using T = const typename Traced::element_type;
      Extents<Traced::rank> shape{};
      for (int axis = 0; axis < Traced::rank; ++axis) shape.data()[axis] = next->extents[axis];
      return typename Traced::template rebind<View, T>(Uninitialized{}, reinterpret_cast<T*>(next++->data), shape);
    } else if constexpr (std::derived_from<Traced, Handle>) {
      OwnType<Traced> number;
      std::memcpy(&number, next++->data, sizeof(number));
      return number;
    } else {
      return Traced{};
    }
  }
  template <class Traced>
  auto read() {
    auto views = map_types<Traced>(*this);
    if constexpr (IsAnyTensor<Traced>) {
      typename OriginOf<Traced>::type whole;
      whole.weft_fields() = views.weft_fields();
      return whole;
    } else {
      return views;
    }
  }
};

struct AsVar {
  template <class Stored>
  constexpr auto operator()(std::type_identity<Stored>) const {
    return typename Stored::template rebind<Var>{};
  }
};

/// Traces an origin again, once, to learn where its callees are.
template <std::same_as<PackedCall> Site>
auto find_callee(const Site& call) {
  struct Known {
    void (*origin)(Module&);
    Module unit;
    const Known* next;
  };
  static std::atomic<const Known*> newest = nullptr;  // kept until the program ends
  const Known* known = newest.load();
  while (known != nullptr && known->origin != call.origin) known = known->next;
  if (known == nullptr) {
    auto* added = new Known{call.origin, {}, newest.load()};
    call.origin(added->unit);
    while (!newest.compare_exchange_weak(added->next, added)) {
    }
    known = added;
  }
  return known->unit.callees[call.callee];
}

/// With `Held`, the first argument is a Callee.
template <class Result, class Function, bool Held, class... Traced>
struct PackedCallOf {
  static decltype(auto) function_of(const PackedCall& call) {
    if constexpr (Held) {
      return *reinterpret_cast<Function*>(call.arguments->data);
    } else if constexpr (std::is_pointer_v<Function>) {
      return reinterpret_cast<Function>(find_callee(call));
    } else {
      return Function{};
    }
  }

  static void run(const PackedCall& call) {
    [[maybe_unused]] ArgumentReader reader{call.arguments + (Held ? 1 : 0)};
    // Braces evaluate from left to right.
    std::tuple<decltype(reader.template read<Traced>())...> arguments{reader.template read<Traced>()...};
    if constexpr (LeafTypes<Result>::count == 0) {
      std::apply(function_of(call), arguments);
    } else {
      Result result = std::apply(function_of(call), arguments);
      Storage* slot = call.results;
      for_each_leaf(result, [&](const auto& tensor) { std::swap(*slot++, *TensorAccess::shared(tensor)); });
    }
  }
  static constexpr Descriptor descriptor{
      "call_packed", LeafTypes<Result>::count, no_type, nullptr, false, nullptr, nullptr, Role::other, nullptr, 0, run};
};

template <class Result, class Function, bool Held, class... Traced>
constexpr auto record_packed(Module& unit, List<int>& ids, index_t callee, const Traced&... arguments) {
  (push_ids(ids, arguments), ...);
  const int call = unit.add(RecordKind::packed, no_type, callee, ids.items, ids.size,
                            &PackedCallOf<Result, Function, Held, Traced...>::descriptor);
  if (std::is_pointer_v<Function> && !Held) unit.records[call].origin = unit.origin;
  return fresh<decltype(map_types<Result>(AsVar{}))>(unit, RecordKind::output, call);
}

template <class Result, class Function>
struct CallingHeld {
  constexpr auto operator()(auto callee, auto... arguments) const {
    List<int> ids(1, callee.id);
    return record_packed<Result, Function, true>(*callee.unit, ids, 0, arguments...);
  }
};

template <Dim... D>
struct CastingAny {
  template <class Any, index_t... Axis>
  static constexpr auto cast(Any any, std::integer_sequence<index_t, Axis...>) {
    [[maybe_unused]] const auto extents = call<op::OfRank>(any.extents, Constant<sizeof...(D)>{});
    if constexpr (sizeof...(D) == 0) {
      return narrow(any.elements, as_size(sum(extents)), 1_c);
    } else {
      const std::array<SizeVar<dyn>, sizeof...(D)> sizes{as_size(slice(extents, Constant<Axis>{}))...};
      return reshape(any.elements, sizes[Axis]...);
    }
  }
  constexpr auto operator()(auto any) const {
    const auto whole = cast(any, std::make_integer_sequence<index_t, sizeof...(D)>{});
    if constexpr (sizeof...(D) == 0) {
      return reshape(whole);
    } else {
      return call<op::MatchCast<D...>>(whole);
    }
  }
};

}  // namespace detail::inline WEFT_ISA

inline namespace WEFT_ISA {

/// Calls a C++ function as a step of a program. It gets a row-major `View` of each tensor, and numbers as numbers, and
/// returns what converts to `Result`: a Tensor, an `AnyTensor`, or a tuple or struct of them. Inside a `fn` it cannot
/// capture. It may have effects: it runs once each time that it is reached, in order, even if its result is unused.
template <class Result, class Function, class... Arguments>
  requires(!detail::InsideFn<Arguments...> || detail::Stateless<Function> || std::is_pointer_v<Function>)
constexpr auto call_packed(Function function, Arguments&&... arguments) {
  using namespace detail;
  if constexpr (InsideFn<Arguments...>) {
    Module& unit = module_in(arguments...);
    index_t callee = 1;
    if constexpr (std::is_pointer_v<Function>)
      callee += unit.callees.push(std::is_constant_evaluated() ? nullptr : reinterpret_cast<void (*)()>(function));
    List<int> ids;
    return record_packed<std::conditional_t<std::is_void_v<Result>, std::tuple<>, Result>, Function, false>(
        unit, ids, callee, trace_value(unit, arguments)...);
  } else {
    return apply_body<CallingHeld<Result, Function>>(
        Callee<Function>{{}, std::make_shared<Function>(std::move(function))}, hold_argument(arguments)...);
  }
}
template <class Result, class Function, class... Arguments, class Why = detail::Captures>
  requires(detail::InsideFn<Arguments...> && !detail::Stateless<Function> && !std::is_pointer_v<Function>)
auto call_packed(Function, Arguments&&...) WEFT_REFUSED;

/// `match_cast<N, 4>(any)` is an AnyTensor as a tensor of these dimensions; another rank or extent is a `ShapeError`.
template <Dim... D, class Any>
  requires detail::IsAnyTensor<Any> || (detail::IsResults<std::remove_cvref_t<Any>> &&
                                        detail::IsAnyTensor<detail::TracedType<std::remove_cvref_t<Any>>>)
constexpr auto match_cast(Any&& any) {
  return detail::apply_body<detail::CastingAny<D...>>(detail::hold_argument(any));
}

}  // namespace WEFT_ISA
}  // namespace weft
