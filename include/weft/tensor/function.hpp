// A callable with its type erased, so that its callers need not compile it.
#pragma once

#include <concepts>
#include <functional>
#include <type_traits>
#include <utility>

#include <weft/support/error.hpp>
#include <weft/support/tree.hpp>

namespace weft {
namespace detail::inline WEFT_ISA {

/// Several results that `eval`, which the light header does not declare, computes together as a `Result`.
template <class Value, class Result>
concept EvaluatesTo = Tree<Result> && !std::same_as<std::remove_cvref_t<Value>, Result> && requires(Value value) {
  { eval(value) } -> std::convertible_to<Result>;
};

template <class Value, class Result>
concept Yields = EvaluatesTo<Value, Result> || std::convertible_to<Value, Result>;

/// Evaluates what `callable` returns while the arguments are still alive, with the flags of the file that erased it.
template <class Callable, class Result, class... Arguments>
struct Evaluating {
  Callable callable;

  Result operator()(Arguments&&... arguments) {
    if constexpr (EvaluatesTo<std::invoke_result_t<Callable&, Arguments...>, Result>) {
      return eval(std::invoke(callable, std::forward<Arguments>(arguments)...));
    } else {
      return std::invoke(callable, std::forward<Arguments>(arguments)...);
    }
  }
};

}  // namespace detail::inline WEFT_ISA

template <class Signature>
class Function;

/// Holds a copy of a `fn`, a bound model or any other callable whose result, once evaluated, converts to `Result`.
///
///     Function<Tensor<float, N, 10>(View<const float, N, 784>)> classify = mlp.bind(params);
template <class Result, class... Arguments>
class Function<Result(Arguments...)> {
 public:
  /// Empty.
  Function() = default;

  /// Empty if `callable` is a null pointer or an empty function.
  template <class Callable>
    requires(!std::same_as<Callable, Function>) && std::copy_constructible<Callable> &&
            detail::Yields<std::invoke_result_t<Callable&, Arguments...>, Result>
  [[gnu::always_inline]] Function(Callable callable) {  // NOLINT(google-explicit-constructor)
    if constexpr (std::is_pointer_v<Callable> || requires { callable.operator bool(); }) {
      if (!callable) return;
    }
    call_ = detail::Evaluating<Callable, Result, Arguments...>{std::move(callable)};
  }

  explicit operator bool() const { return static_cast<bool>(call_); }

  /// Throws `ValueError` if it is empty.
  Result operator()(Arguments... arguments) const {
    if (!call_) detail::fail<ValueError>("this Function is empty");
    return call_(std::forward<Arguments>(arguments)...);
  }

 private:
  std::function<Result(Arguments&&...)> call_;
};

}  // namespace weft
