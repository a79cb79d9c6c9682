// Sessions: a function with all the memory that its calls can need.
#pragma once

#include <memory>
#include <vector>

#include <weft/runtime/reservation.hpp>
#include <weft/runtime/weights.hpp>

namespace weft {

/// An option of `reserve`.
struct SessionOption {
  int threads;  // 0 if this option does not say
  bool flushes;
};
/// Lets a session use this many threads, in a program that is built with OpenMP.
constexpr SessionOption threads(int count) {
  if (count < 1) detail::fail<ValueError>("threads: the count must be at least 1");
  return {count, false};
}
/// Has a session treat denormal numbers as zero during its calls.
inline constexpr SessionOption flush_denormals{0, true};

namespace detail::inline WEFT_ISA {

/// The form in which a session's program takes a leaf of an argument.
struct Reserved {
  template <class Leaf>
  auto operator()(std::type_identity<Leaf>) const {
    if constexpr (TensorLike<Leaf>) {
      return std::type_identity<typename Leaf::template rebind<View, const typename Leaf::element_type>>{};
    } else {
      static_assert(!IsResults<Leaf>, "a session takes tensors; evaluate this call first");
      return std::type_identity<
          std::conditional_t<ExtentLike<Leaf> && !IsStatic<Leaf> && dim_of<Leaf>.is_dyn(), index_t, Leaf>>{};
    }
  }
};
template <class Kept>
using ReservedForm = decltype(map_types<Kept>(Reserved{}));

/// Brings the leaves of a call into the forms of its session.
struct Stager {
  Storage* next;  // for each tensor, room in which one that is not row-major in memory is evaluated

  template <class Form, class Leaf>
  WEFT_INLINE Form operator()(std::type_identity<Form>, const Leaf& leaf) {
    if constexpr (!TensorLike<Form>) {
      return convert<Form>(leaf);
    } else {
      static_assert(Fits<Leaf, Form>,
                    "this argument differs in type or shape from the one that the session was reserved for");
      Storage& room = *next++;
      if constexpr (RowMajor<Leaf>) {
        return Form(AsView{}(leaf));
      } else {
        return evaluate_in<Form>(room, leaf);
      }
    }
  }

 private:
  template <class Form, class Leaf>
  WEFT_INLINE static Form convert(const Leaf& leaf) {
    if constexpr (std::same_as<Form, Leaf>) {
      return leaf;
    } else if constexpr (requires {
                           leaf.value + Form{}.value;
                           requires !TypedExtent<Form> && !TypedExtent<Leaf>;
                         }) {
      return {static_cast<decltype(Form::value)>(leaf.value)};
    } else if constexpr (std::same_as<Form, index_t>) {
      return leaf;
    } else {
      return {static_cast<decltype(Form::value)>(static_cast<index_t>(leaf))};
    }
  }

  template <class Form, class Leaf>
  static Form evaluate_in(Storage& room, const Leaf& leaf) {
    using T = typename Form::element_type;
    Extents<Form::rank> shape{};
    if constexpr (Form::rank > 0) shape = leaf.shape();
    if (room.capacity > 0 && checked_bytes(shape.data(), Form::rank, sizeof(T)) > room.capacity)
      fail<ShapeError>((Message() << "session: an argument is larger than the one reserved: ")
                           .shape(shape.data(), Form::rank)
                           .chars);
    room.resize(shape.data(), Form::rank, sizeof(T));
    const typename Leaf::template rebind<View> view(Uninitialized{}, reinterpret_cast<T*>(room.memory.get()), shape);
    assign(view, leaf);
    return Form(view);
  }
};

[[noreturn]] WEFT_COLD inline void fail_reserved(index_t given, Interval limit) {
  fail<ShapeError>((Message() << "session: an extent or integer is past the one reserved: " << given << " and "
                              << (given < limit.low ? limit.low : limit.high))
                       .chars);
}

/// Everything that a session owns, for arguments that are kept as `Kept`.
template <class Fixed, class... Kept>
class Workspace {
  template <class Argument>
  using Staged =
      decltype(map_leaves(std::declval<Stager&>(), ReservedForm<Argument>{}, std::declval<const Argument&>()));
  using Source = typename Fixed::template SourceFor<Staged<Kept>...>;
  using Compiled = CompiledAs<OwnWork<Source>, false>;

 public:
  using Result = Evaluated<TracedType<Source>>;
  template <class...>
  using CallOn = Source;

  Workspace(std::shared_ptr<const Fixed> weights, SessionOption options, const Kept&... largest)
      : weights_(std::move(weights)) {
    context_.threads = larger(options.threads, 1);
    context_.flushes = options.flushes;
    (add_rooms(largest), ...);
    const Source call = stage(largest...);
    folded_ = &weights_->folded(call);
    InputsOf<Compiled> inputs{};
    inputs.read(call);
    const ContextScope scope(context_);
    if constexpr (IsProcedure<Compiled>) {
      needs_ =
          find_limits(Compiled::procedure, leaves_.items, Compiled::tables.leaf_count, inputs.facts, limits_.data());
    } else {
      needs_ =
          find_limits(executable<Compiled>, leaves_.items, Compiled::tables.leaf_count, inputs.facts, limits_.data());
    }
    take_memory();
  }
  Workspace(const Workspace& other)
      : weights_(other.weights_),
        folded_(other.folded_),
        context_(other.context_),
        limits_(other.limits_),
        needs_(other.needs_) {
    for (const Storage& room : other.rooms_) rooms_.emplace_back().resize(&room.capacity, 1, 1);
    take_memory();
  }
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() = default;

  std::shared_ptr<Workspace> clone() const { return std::make_shared<Workspace>(*this); }
  index_t bytes() const { return needs_.total() - needs_.temporaries; }

  template <bool Fresh, class... Given>
  WEFT_INLINE void run(const Destination* destinations, const Given&... given) {
    static_assert(sizeof...(Given) == sizeof...(Kept), "a session takes as many arguments as it was reserved with");
    const ContextScope scope(context_);
    const Source call = stage(given...);
    InputsOf<Compiled> inputs;
    read_given(inputs, call, std::index_sequence_for<Kept...>{});
    for (int i = 0; i < inputs.fact_count; ++i) {
      if (!contains(limits_.data()[first_fact + i], inputs.facts[i]))
        fail_reserved(inputs.facts[i], limits_.data()[first_fact + i]);
    }
    run_own<Fresh>(call, *folded_, destinations, machine_.get());
  }

  template <class Use, class... Given>
  auto with_call(const Use& use, const Given&... given) {
    const ContextScope scope(context_);
    return use(stage(given...), *folded_);
  }

 private:
  // For evaluating an argument that is a view or pointwise, on each thread.
  static constexpr index_t staging_scratch = 48 << 10;
  static constexpr auto leaves_ = trimmed<Compiled::tables.leaf_count>(&Compiled::tables.leaves[0]);
  static constexpr int first_fact = [] {
    int count = 0;
    for (int i = 0; i < Compiled::tables.leaf_count; ++i)
      count += leaves_.items[i].bound ? leaves_.items[i].fact_count : 0;
    return count;
  }();

  template <std::size_t... Position>
  WEFT_INLINE static void read_given(InputsOf<Compiled>& inputs, const Source& call, std::index_sequence<Position...>) {
    (inputs.read(boost::hana::at_c<Fixed::count + Position>(call.parts)), ...);
  }

  template <class... Given>
  WEFT_INLINE Source stage(const Given&... given) {
    [[maybe_unused]] Stager stager{rooms_.data()};
    // Braces evaluate from left to right.
    return boost::hana::unpack(
        boost::hana::basic_tuple<Staged<Kept>...>{map_leaves(stager, ReservedForm<Kept>{}, given)...},
        [this](auto&&... staged) WEFT_INLINE_LAMBDA { return weights_->source(staged...); });
  }

  /// A later call may give an expression in place of a tensor. Fields of a struct are taken to stay as they are.
  template <class Argument>
  void add_rooms(const Argument& argument) {
    for_each_leaf(argument, [&]<class Part>(const Part& leaf) {
      if constexpr (TensorLike<Part>) {
        Storage& room = rooms_.emplace_back();
        Extents<Part::rank> shape{};
        if constexpr (Part::rank > 0) shape = leaf.shape();
        if (!Tree<Argument>) room.resize(shape.data(), Part::rank, sizeof(typename Part::element_type));
      }
    });
  }

  /// Touches what every call uses, so that the first call does not fault its pages in.
  void take_memory() {
    const index_t used = larger(needs_.scratch, staging_scratch * context_.threads);
    arena_ = allocate(used + needs_.temporaries);
    std::memset(arena_.get(), 0, static_cast<std::size_t>(used));
    context_.memory = arena_.get();
    context_.free_bytes = used + needs_.temporaries;
    if constexpr (IsProcedure<Compiled>) {
      machine_ = std::make_unique<Machine>(Compiled::procedure);
      machine_->reserve(needs_.slots);
    }
    const ContextScope scope(context_);
    share_out(context_.threads, context_.threads, [](int, index_t, index_t) {});  // starts them
  }

  std::shared_ptr<const Fixed> weights_;
  const Folded* folded_ = nullptr;
  Context context_;
  std::array<Interval, Compiled::tables.fact_count + 1> limits_{};
  Needs needs_;
  Memory arena_;
  std::vector<Storage> rooms_;
  std::unique_ptr<Machine> machine_;
};

template <class Parameter>
using Borrowed = decltype(map_leaves(AsView{}, hold_argument(std::declval<Parameter>())));

/// A Workspace behind a virtual call.
template <class... Parameters>
class AnyWorkspace {
 public:
  AnyWorkspace() = default;
  AnyWorkspace(const AnyWorkspace&) = delete;
  AnyWorkspace& operator=(const AnyWorkspace&) = delete;
  virtual ~AnyWorkspace() = default;
  virtual std::shared_ptr<AnyWorkspace> clone() const = 0;

  template <bool Fresh, class... Given>
  void run(const Destination* destinations, const Given&... given) {
    const auto borrow = []<class Form, class Leaf>(std::type_identity<Form> form, const Leaf& leaf) {
      static_assert(!TensorLike<Leaf> || RowMajor<Leaf>, "a Session takes Tensors and Views");
      Storage unused;
      return Stager{&unused}(form, leaf);
    };
    run_borrowed(destinations, map_leaves(borrow, ReservedForm<Parameters>{}, given)...);
  }

 private:
  virtual void run_borrowed(const Destination* destinations, const Parameters&... arguments) = 0;
};

template <class Known, class... Parameters>
class ErasedWorkspace final : public AnyWorkspace<Parameters...> {
 public:
  explicit ErasedWorkspace(std::shared_ptr<Known> known) : known_(std::move(known)) {}
  std::shared_ptr<AnyWorkspace<Parameters...>> clone() const override {
    return std::make_shared<ErasedWorkspace>(known_->clone());
  }

 private:
  void run_borrowed(const Destination* destinations, const Parameters&... arguments) override {
    known_->template run<false>(destinations, arguments...);
  }
  std::shared_ptr<Known> known_;
};

/// A workspace that pending calls share, and that a copy of its session does not.
template <class Own>
struct Owned {
  std::shared_ptr<Own> pointer;

  Owned() = default;
  explicit Owned(std::shared_ptr<Own> given) : pointer(std::move(given)) {}
  Owned(const Owned& other) : pointer(other.pointer ? other.pointer->clone() : nullptr) {}
  Owned(Owned&&) noexcept = default;
  Owned& operator=(Owned other) noexcept { return pointer.swap(other.pointer), *this; }
  ~Owned() = default;
};

}  // namespace detail::inline WEFT_ISA

inline namespace WEFT_ISA {

template <class Signature>
class Session;

/// What `reserve` gives. It serves one thread at a time; a copy has memory of its own, and shares the weights.
template <class Own>
class TypedSession {
 public:
  explicit TypedSession(std::shared_ptr<Own> workspace) : workspace_(std::move(workspace)) {}

  /// Assign the call to tensors or views. Inside a larger expression it is first evaluated into a new Tensor.
  template <class... Arguments>
  WEFT_INLINE auto operator()(Arguments&&... arguments) const {
    return detail::Pending<typename Own::Result, Own, decltype(detail::hold_argument(std::declval<Arguments>()))...>(
        workspace_.pointer, detail::hold_argument(static_cast<Arguments&&>(arguments))...);
  }

  /// The memory for values between kernels, and within them.
  index_t workspace_bytes() const { return workspace_.pointer ? workspace_.pointer->bytes() : 0; }

 private:
  template <class Signature>
  friend class Session;
  detail::Owned<Own> workspace_;
};

/// A session whose type names only its signature: `Session<Tensor<float, N, 10>(View<const float, N, 784>)>`.
template <class Result, class... Parameters>
class Session<Result(Parameters...)> {
  using Erased = detail::AnyWorkspace<detail::Borrowed<Parameters>...>;

 public:
  /// Empty; calling it is a `ValueError`.
  Session() = default;
  template <class Own>
    requires detail::TreeAssignment<detail::LeafTypes<Result>, detail::LeafTypes<typename Own::Result>,
                                    detail::same_form<Result, typename Own::Result>()>::ok
  Session(TypedSession<Own> session) {  // NOLINT(google-explicit-constructor)
    if (session.workspace_.pointer)
      workspace_.pointer = std::make_shared<detail::ErasedWorkspace<Own, detail::Borrowed<Parameters>...>>(
          std::move(session.workspace_.pointer));
  }

  template <class... Arguments>
    requires(sizeof...(Arguments) == sizeof...(Parameters))
  auto operator()(Arguments&&... arguments) const {
    return detail::Pending<detail::Evaluated<Result>, Erased,
                           decltype(detail::hold_argument(std::declval<Arguments>()))...>(
        workspace_.pointer, detail::hold_argument(static_cast<Arguments&&>(arguments))...);
  }
  explicit operator bool() const { return workspace_.pointer != nullptr; }

 private:
  detail::Owned<Erased> workspace_;
};

}  // namespace WEFT_ISA
}  // namespace weft
