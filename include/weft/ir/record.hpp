// Records one call on traced arguments, with a descriptor through which passes get back to its typed rules.
#pragma once

#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/unpack.hpp>
#include <utility>

#include <weft/ir/kernel_choice.hpp>
#include <weft/ir/leaves.hpp>
#include <weft/ir/typing.hpp>
#include <weft/support/frozen.hpp>
#include <weft/support/tree.hpp>
#include <weft/tensor/view.hpp>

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

/// Adds an expression to a module, its leaves as literals; defined with the tracing of expressions.
template <class Source>
constexpr auto trace(Module& unit, const Source& source);

template <class Traced>
constexpr int id_of(Module& unit, const Traced& traced) {
  if constexpr (std::derived_from<Traced, Handle>) {
    return traced.id;
  } else if constexpr (std::same_as<Traced, None>) {
    return -1;
  } else {
    return unit.add(RecordKind::dimension, Seen<Traced>::type);
  }
}

template <class Member>
constexpr void list_attribute(AttributeValue*& next, const Member*) {
  *next++ = {Member::key::name, nullptr, -1};
}
template <class Key, index_t... Values>
constexpr void list_attribute(AttributeValue*& next, const Attribute<Key, Values...>*) {
  *next++ = {Key::name, Attribute<Key, Values...>::values, sizeof...(Values)};
}
template <class... Members>
constexpr void list_attribute([[maybe_unused]] AttributeValue*& next, const Attrs<Members...>*) {
  (list_attribute(next, static_cast<const Members*>(nullptr)), ...);
}

template <class Member>
inline constexpr int attribute_count = 1;
template <class... Members>
inline constexpr int attribute_count<Attrs<Members...>> = (0 + ... + attribute_count<Members>);

template <class Attributes>
inline constexpr auto attribute_values = [] {
  Trimmed<AttributeValue, attribute_count<Attributes>> all{};
  AttributeValue* next = all.items;
  list_attribute(next, static_cast<const Attributes*>(nullptr));
  return all;
}();

template <class Tag>
constexpr Role role_of() {
  if constexpr (requires { Tag::role; }) {
    return Tag::role;
  } else {
    return Tag::writable ? Role::view : Role::other;
  }
}

template <class Tag>
constexpr Derivative derivative_of() {
  if constexpr (!Defined<Grad<Tag>>) {
    return HasHostKernel<Tag> && Defined<Lower<Tag>> ? Derivative::rule : Derivative::absent;
  } else if constexpr (requires { Grad<Tag>::derivative; }) {
    return Grad<Tag>::derivative;
  } else {
    return Derivative::rule;
  }
}

// `signature_at(Address<op>{})` points to the `Signature` of a descriptor whose op has a rule. A function pointer in
// the descriptor would instantiate the rule, and all that it calls, in programs that never differentiate.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wnon-template-friend"
#endif
#ifdef __NVCC__
#pragma nv_diag_suppress 1301
#endif
template <const Descriptor* Op>
struct Address {
  friend auto signature_at(Address);
};
#ifdef __NVCC__
#pragma nv_diag_default 1301
#endif
#pragma GCC diagnostic pop
template <const Descriptor* Op, class Valid>
struct Resident {
  friend auto signature_at(Address<Op>) { return static_cast<Valid*>(nullptr); }
};

inline namespace WEFT_ISA {

/// Hands a Kernel its operands as views. All of it is inlined here, so that it is built with this file's flags.
template <bool OnDevice, class Tag, class Attributes, class Result, class... Operands>
struct KernelCall {
  struct Reader {
    void* const* buffers;
    const index_t* extents;
    const index_t* sizes;

    template <class Operand, class T = const typename Operand::element_type>
    auto next(const typename Operand::shaped_type*) {
      Extents<Operand::rank> shape{};
      for (index_t& extent : shape) extent = *extents++;
      return typename Operand::template rebind<View, T>(Uninitialized{}, static_cast<T*>(*buffers++), shape);
    }
    template <TypedExtent Operand>
    index_t next(std::nullptr_t) {
      return *sizes++;
    }

    template <class Static>
    Static attribute(Static given) {
      return given;
    }
    template <class Key, class T>
    auto attribute(NumberAttribute<Key, NumberVar<T>>) {
      if constexpr (OnDevice) {
        return NumberAttribute<Key, T>{boost::hana::make_basic_tuple(DeviceCall<Tag>::template number<T>(*buffers++))};
      } else {
        return NumberAttribute<Key, T>{boost::hana::make_basic_tuple(*static_cast<const T*>(*buffers++))};
      }
    }
    template <class Key, Dim D>
    auto attribute(NumberAttribute<Key, SizeVar<D>>) {
      return NumberAttribute<Key, index_t>{boost::hana::make_basic_tuple(*sizes++)};
    }
    template <class... Members>
    auto attribute(Attrs<Members...>) {
      return Attrs<decltype(attribute(Members{}))...>{
          boost::hana::basic_tuple<decltype(attribute(Members{}))...>{attribute(Members{})...}};
    }
  };
  struct Invoke {
    template <class Written, class Given, class... Views>
    Invoke(const Written& result, const Given& attrs, const Views&... views) {
      if constexpr (OnDevice) {
        DeviceCall<Tag>::template run<Operands...>(attrs, result, views...);
      } else if constexpr (HasKeyedKernel<Tag> || !Defined<Kernel<Tag, "cpu">>) {
        using Keys = decltype(with_host_keys(typename Tag::host_keys{}));
        run_by_target<Tag, Kernel<Tag, "cpu">, Operands...>(Keys{}, attrs, result, views...);
      } else {
        Kernel<Tag, "cpu">::run(attrs, result, views...);
      }
    }
  };

  [[gnu::flatten]] static void run(void* const* buffers, const index_t* numbers) {
    Reader reader{buffers, numbers, numbers + (Result::rank + ... + larger(Seen<Operands>::type.rank, 0))};
    // Braces evaluate from left to right.
    Invoke{reader.template next<Result, typename Result::element_type>(nullptr), reader.attribute(Attributes{}),
           reader.template next<Operands>(nullptr)...};
  }
  static constexpr OpaqueKernel kernel{run, Tag::validates, OnDevice};

  static constexpr int emit(Graph& graph, const TensorType& result, OperandValues operands) {
    const auto pass = [&](const TensorType& value) {
      value.rank >= 0 ? graph.with_operand(value.node) : graph.with_parameter(value.extents[0]);
    };
    constexpr int count = sizeof...(Operands);
    const Attributes attrs{};
    int next = count;  // the numbers in attributes are recorded after the operands
    auto pass_number = [&](const Handle&) { pass(operands[next++]); };
    for_each_handle(attrs, pass_number);
    for (int i = 0; i < count; ++i) pass(operands[i]);
    return graph.add(Kind::opaque, result, 0, 0, &kernel);
  }
};

template <class Valid, class Positions>
struct Described;
template <class Tag, class Attributes, class... Operands, std::size_t... Position>
struct Described<Signature<Tag, Attributes, Operands...>, std::index_sequence<Position...>> {
  using Valid = Signature<Tag, Attributes, Operands...>;
  using Result = typename ResultOf<Valid>::type;

  static constexpr int expand(Module& unit, const int* given) {
    // `given` points into the module, which grows while the rule runs; arguments are built before it starts.
    const auto result = trace(unit, Lower<Tag>::apply(restore<Attributes>(unit, given + sizeof...(Operands)),
                                                      restore<Operands>(unit, given + Position)...));
    static_assert(AssignmentOf<Result, decltype(result)>::ok, "this op's Lower and Rel give different types");
    return result.id;
  }

  template <bool OnDevice>
  static constexpr Descriptor describe() {
    Descriptor result{Tag::name,
                      sizeof...(Operands),
                      Result::static_type,
                      Valid::hooks::infer,
                      false,
                      nullptr,
                      nullptr,
                      role_of<Tag>(),
                      attribute_values<Attributes>.items,
                      attribute_count<Attributes>,
                      nullptr};
    result.derivative = derivative_of<Tag>();
    if constexpr (OnDevice ? HasDeviceKernel<Tag> : HasHostKernel<Tag>) {
      result.emit = KernelCall<OnDevice, Tag, Attributes, Result, Operands...>::emit;
      result.role = Tag::validates ? Role::check : Role::kernel;
    } else if constexpr (Defined<Primitive<Tag>>) {
      result.emit = Valid::hooks::emit;
    } else {
      static_assert(Defined<Lower<Tag>>, "this op has neither a Lower nor a Kernel");
      result.expands = true;
      result.expand = expand;
    }
    if constexpr (!OnDevice && DiffersOnDevice<Tag>) {
      result.has_twin = true;
      result.twin = &Twin<Described>::descriptor;
    }
    return result;
  }
  template <class Self>
  struct Twin {
    static constexpr Descriptor descriptor = Self::template describe<true>();
  };
  static constexpr Descriptor descriptor = describe<false>();
};

/// Records `Tag(traced...)` and returns its record.
template <class Tag, class... Traced>
constexpr int record(Module& unit, const Traced&... traced) {
  List<int> ids;
  auto add_handle = [&](const Handle& handle) { ids.push(handle.id); };
  const auto add = [&](const auto& argument) {
    if constexpr (AttributeLike<std::remove_cvref_t<decltype(argument)>>) {
      for_each_handle(argument, add_handle);
    } else {
      ids.push(id_of(unit, argument));
    }
  };
  (add(traced), ...);
  using Typed = Described<SignatureOf<Tag, Traced...>, std::make_index_sequence<leading_operands<Traced...>>>;
  if constexpr (derivative_of<Tag>() != Derivative::absent)
    static_assert(Defined<Resident<&Typed::descriptor, typename Typed::Valid>>);
  const Descriptor& op = Typed::descriptor;
  return unit.add(RecordKind::call, op.result, 0, ids.items, ids.size, &op);
}

}  // namespace WEFT_ISA
}  // namespace weft::detail
