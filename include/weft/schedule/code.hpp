// A stage's steps as a type. Back ends instantiate kernels on this alone, so stages that compute the same thing
// share code, whatever their shapes. Its arguments are all integers, which nvcc can put in a kernel's name.
#pragma once

#include <utility>

#include <weft/schedule/plan.hpp>

namespace weft::detail {

template <Action What, int Operation, DType Type, bool Varies, int A, int B, int C, int Where, index_t Bits>
struct FixedStep {
  static constexpr Step step{What, Operation, Type, Varies, A, B, C, Where, Bits, nullptr};
};

template <class... Steps>
struct Code {
  static constexpr int size = sizeof...(Steps);
  static constexpr Step steps[sizeof...(Steps)] = {Steps::step...};
  static constexpr int access_count = (0 + ... + (Steps::step.access >= 0 ? 1 : 0));
  static constexpr bool scatters =
      (((Steps::step.action == Action::load || Steps::step.action == Action::store) && Steps::step.code == 1) || ...);
};

/// The form that a direct run uses: the last one, with scattered operands read and written lane by lane.
inline constexpr int direct_form = 2;

/// Step `at` of a stage, as one form runs it. The `bits` of a gather or an index are its stride along the lanes if
/// that is known to be 0 or 1, and otherwise -1.
template <class Tables>
constexpr Step step_in_form(const Tables& tables, int id, int form, int at) {
  const Stage& stage = tables.stages[id];
  Step step = tables.steps[stage.first_step + at];
  step.varies = step.varies >> smaller(form, stage.forms - 1) & 1;
  if (form == direct_form && step.access >= 0 && tables.accesses[stage.first_access + step.access].scattered)
    step.code = 1;
  if (step.action == Action::gather || step.action == Action::index) {
    const Ref stride =
        tables.accesses[stage.first_access + step.access].strides[stage.lane[smaller(form, stage.forms - 1)]];
    step.bits = stride == 0 || stride == 1 ? stride : -1;
  }
  return step;
}

template <class Program, int Id, int Form,
          class = std::make_integer_sequence<int, Program::tables.stages[Id].step_count>>
struct CodeAt;
template <class Program, int Id, int Form, int... At>
struct CodeAt<Program, Id, Form, std::integer_sequence<int, At...>> {
  static constexpr Step steps[sizeof...(At)] = {step_in_form(Program::tables, Id, Form, At)...};
  using type = Code<FixedStep<steps[At].action, steps[At].code, steps[At].dtype, steps[At].varies != 0, steps[At].a,
                              steps[At].b, steps[At].c, steps[At].access, steps[At].bits>...>;
};

/// The code of one form of a program's stage.
template <class Program, int Id, int Form>
using CodeOf = typename CodeAt<Program, Id, Form>::type;

}  // namespace weft::detail
