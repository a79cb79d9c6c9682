// Looking inside: how many kernels an expression takes, and what each one does.
#pragma once

#include <cstring>
#include <string>

#include <weft/runtime/assign.hpp>

namespace weft {
namespace detail::inline WEFT_ISA {

/// The same job as evaluating the value into new Tensors.
template <class Source, class Results = LeafTypes<TracedType<Source>>>
struct OwnJob;
template <class Source, class... Results>
struct OwnJob<Source, Types<Results...>> {
  using type = Job<Goal::evaluate, Source, std::conditional_t<true, OwnTarget, Results>...>;
};

constexpr int count_kernels(const Plan& plan) {
  int count = 0;
  for (int i = 0; i < plan.kernel_count; ++i) count += plan.kernels[i].validates ? 0 : 1;
  return count;
}

class Explanation {
 public:
  std::string text;

  Explanation(const Plan& plan, const Step* steps, const index_t* sizes) : plan_(plan), steps_(steps), sizes_(sizes) {
    const int count = count_kernels(plan);
    add(Message() << count << (count == 1 ? " kernel, " : " kernels, ") << value_of(plan.workspace_bytes, sizes)
                  << " bytes of workspace\n");
    for (int id = 0, number = 0; id < plan.kernel_count; ++id) {
      if (plan.kernels[id].validates) {
        add(Message() << "check: the indices of " << plan.stages[plan.kernels[id].first_stage].op << '\n');
      } else {
        add_kernel(plan.kernels[id], ++number);
      }
    }
  }

 private:
  void add(const Message& message) { text += message.chars; }
  void add_sizes(const char* before, const Ref* refs, int count) {
    Message message;
    add((message << before).list(count, [&](int i) { message << value_of(refs[i], sizes_); }));
  }

  void add_kernel(const KernelPlan& kernel, int number) {
    add(Message() << "kernel " << number);
    if (kernel.tile_axes > 0) {
      add_sizes(": tiles of ", kernel.blocks, kernel.tile_axes);
      add_sizes(" over ", kernel.extents, kernel.tile_axes);
      add(Message() << ", " << value_of(kernel.tile_bytes, sizes_) << " bytes kept in cache");
    }
    text += '\n';
    for (int id = kernel.first_stage; id < kernel.first_stage + kernel.stage_count; ++id)
      add_stage(plan_.stages[id], value_of(kernel.form, sizes_));
    if (kernel.stop[0] != '\0') add(Message() << "  fusion stops: " << kernel.stop << '\n');
  }

  void add_stage(const Stage& stage, index_t form) {
    text += stage.hoisted ? "  once: " : "  ";
    const Step* first = steps_ + stage.first_step;
    const auto named = [](const Step& step) {
      return step.action == Action::map || step.action == Action::fma || step.action == Action::reduce;
    };
    const char* joint = "";
    for (const Step* step = first; step != first + stage.step_count; ++step) {
      bool fresh = named(*step);
      for (const Step* earlier = first; fresh && earlier != step; ++earlier)
        fresh = !named(*earlier) || std::strcmp(earlier->op, step->op) != 0;
      if (fresh) (text += std::exchange(joint, ", ")) += step->op;
    }
    if (joint[0] == '\0') text += stage.op;
    if (stage.kind == StageKind::opaque) return add(Message() << ": a hand-written kernel\n");
    add_sizes(stage.kind == StageKind::contract ? ": matrix product " : ": loops ", stage.extents, stage.parallel);
    if (stage.parallel < stage.loops)
      add_sizes(" reducing ", stage.extents + stage.parallel, stage.loops - stage.parallel);
    if (stage.packed) text += ", on packed weights";
    if (stage.kind == StageKind::loops)
      add(Message() << ", vectors along the " << value_of(stage.extents[stage.lane[form]], sizes_));
    text += '\n';
  }

  const Plan& plan_;
  const Step* steps_;
  const index_t* sizes_;
};

template <class Compiled, class Source>
std::string explain_program(const Source& source) {
  static constexpr auto steps = trimmed<Compiled::tables.step_count>(Compiled::tables.steps);
  return Explanation(Compiled::plan, steps.items, Measured<Compiled>(source).sizes).text;
}

}  // namespace detail::inline WEFT_ISA

inline namespace WEFT_ISA {

/// The number of kernels that evaluating an expression of this type takes; fewer may run if parts of it turn out to
/// be the same value. Checking indices is not counted.
template <class Expression>
inline constexpr int kernel_count = detail::count_kernels(
    detail::Program<typename detail::OwnJob<detail::SourceOf<std::remove_cvref_t<Expression>>>::type>::plan);

/// Describes how an expression would be evaluated now: its kernels, what each fuses, why fusion stops, and the
/// workspace between them.
template <class Expression>
  requires detail::Evaluable<Expression> || detail::SeveralResults<Expression>
std::string explain(const Expression& expression) {
  using Work = typename detail::OwnJob<detail::SourceOf<Expression>>::type;
  const auto& source = detail::source_of(expression);
  if constexpr (detail::Program<Work>::tables.may_share) {
    if (detail::shares_leaves<detail::Program<Work>>(source))
      return detail::explain_program<detail::Program<Work, true>>(source);
  }
  return detail::explain_program<detail::Program<Work>>(source);
}

}  // namespace WEFT_ISA
}  // namespace weft
