// Looking inside: how many kernels an expression takes, what each one does, and how long it takes.
#pragma once

#include <ctime>
#include <string>
#include <vector>

#include <weft/runtime/description.hpp>
#include <weft/runtime/weights.hpp>

namespace weft {

/// What `profile` gives: a table as text, and its rows.
struct Profile : std::string {
  struct Row {
    std::string what;
    index_t calls;
    double seconds;  // of all its calls in one evaluation
  };
  std::vector<Row> rows;
};

namespace detail::inline WEFT_ISA {

constexpr int count_kernels(const Plan& plan) {
  int count = 0;
  for (int i = 0; i < plan.kernel_count; ++i) count += plan.kernels[i].validates ? 0 : 1;
  return count;
}
constexpr int count_kernels(const Procedure& procedure) {
  int count = 0;
  for (int id = 0; id < procedure.instruction_count; ++id) {
    const Instruction& instruction = procedure.instructions[id];
    if (instruction.what == Command::block) count += count_kernels(procedure.blocks[instruction.which].code->plan);
    if (instruction.what == Command::update || instruction.what == Command::packed) ++count;
  }
  return count;
}
template <class Compiled>
constexpr int count_kernels() {
  if constexpr (IsProcedure<Compiled>) {
    return count_kernels(Compiled::procedure);
  } else {
    return count_kernels(Compiled::plan);
  }
}

template <class Compiled>
inline constexpr auto steps_of = trimmed<Compiled::tables.step_count>(Compiled::tables.steps);

/// Describes each kernel when it first runs, and times it.
template <Deferred = Deferred{}>
class Journal final : public Watcher {
 public:
  struct Entry {
    int instruction, kernel;
    bool counts;  // as a kernel, and not as a check
    Profile::Row row;
  };
  std::vector<Entry> entries;
  index_t workspace_bytes = 0;

  /// `steps` has those of each block.
  explicit Journal(const Step* const* steps) : steps_(steps) {}

  void start() override { std::timespec_get(&started_, TIME_UTC); }
  void ran(const Plan& plan, const index_t* sizes, int kernel) override {
    Entry& entry = stop(kernel);
    workspace_bytes = larger(workspace_bytes, value_of(plan.workspace_bytes, sizes));
    entry.counts = !plan.kernels[kernel].validates;
    if (entry.row.what.empty()) entry.row.what = Description(plan, steps_[block], sizes, plan.kernels[kernel]).text;
  }
  void did(const char* what) override { (stop(0).row.what = ": ").append(what) += '\n'; }

  std::string text(bool with_times) const {
    Message head;
    std::string all;
    int number = 0;
    for (const Entry& entry : entries) {
      Message line;
      if (with_times) {
        const auto nanoseconds = static_cast<index_t>(entry.row.seconds * 1e9);
        line << nanoseconds / 1000 << '.' << nanoseconds / 100 % 10 << nanoseconds / 10 % 10 << " us";
        (entry.row.calls == 1 ? line : line << " in " << entry.row.calls << " calls") << ": ";
      }
      all.append((entry.counts ? line << "kernel " << ++number : line).chars).append(entry.row.what);
    }
    return (head << number << (number == 1 ? " kernel, " : " kernels, ") << workspace_bytes << " bytes of workspace\n")
               .chars +
           all;
  }

 private:
  Entry& stop(int kernel) {
    std::timespec now{};
    std::timespec_get(&now, TIME_UTC);
    auto at = entries.size();
    while (at > 0 && (entries[at - 1].instruction != instruction || entries[at - 1].kernel != kernel)) --at;
    Entry& entry = at > 0 ? entries[at - 1] : entries.emplace_back(Entry{instruction, kernel, true, {{}, 0, 0}});
    ++entry.row.calls;
    entry.row.seconds +=
        std::difftime(now.tv_sec, started_.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec - started_.tv_nsec);
    return entry;
  }

  const Step* const* steps_;
  std::timespec started_{};
};

template <class Compiled, int... Block>
auto steps_of_blocks(std::integer_sequence<int, Block...>) {
  return std::array<const Step*, sizeof...(Block)>{steps_of<typename Compiled::template Part<Block>>.items...};
}

/// With `Runs`, or if it is a procedure, evaluates `source` into new memory.
template <class Compiled, bool Runs, class Source>
auto journal_of(const Source& source, const Folded& folded) {
  Storage results[Compiled::tables.output_count + 1];
  [[maybe_unused]] const auto run = [&](MachineOf<Compiled>* machine, auto* watcher) {
    Destination destinations[Compiled::tables.output_count + 1];
    for (int i = 0; i < Compiled::tables.output_count; ++i)
      destinations[i] = {results[i].memory.get(), results + i, -1, nullptr, nullptr};
    InputsOf<Compiled> inputs;
    read_with_folded<Compiled>(inputs, source, folded, destinations);
    watcher->entries.clear();
    run_erased<Compiled>(inputs, &folded, machine, watcher);
  };
  if constexpr (IsProcedure<Compiled>) {
    static const auto steps = steps_of_blocks<Compiled>(Upto<Compiled::procedure.block_count>{});
    Journal<> journal(steps.data());
    MachineOf<Compiled> machine(Compiled::procedure);
    machine.keeps_slots = true;
    for (int turn = Runs ? 0 : 1; turn < 2; ++turn) run(&machine, &journal);
    for (const Storage& slot : machine.slots) journal.workspace_bytes += whole_lines(slot.capacity);
    return journal;
  } else {
    static constexpr const Step* steps = steps_of<Compiled>.items;
    Journal<> journal(&steps);
    if constexpr (Runs) {
      for (int turn = 0; turn < 2; ++turn) run(nullptr, &journal);
    } else {
      const Measured<Compiled> measured(source);
      for (int i = 0; i < Compiled::plan.kernel_count; ++i) journal.ran(Compiled::plan, measured.sizes, i);
    }
    return journal;
  }
}

template <class Expression>
struct CompiledFor {
  using type = CompiledAs<OwnWork<SourceOf<Expression>>, true>;
};
template <class Result, class Runner, class... Kept>
struct CompiledFor<Pending<Result, Runner, Kept...>> {
  using type = CompiledAs<OwnWork<typename Runner::template CallOn<Kept...>>, false>;
};

template <bool Runs, class Expression>
auto journal_of(const Expression& expression) {
  if constexpr (IsPending<Expression>) {
    const auto use = [](const auto& source, const Folded& folded) {
      return journal_of<typename CompiledFor<Expression>::type, Runs>(source, folded);
    };
    return boost::hana::unpack(expression.kept,
                               [&](const auto&... kept) { return expression.runner->with_call(use, kept...); });
  } else {
    using Work = OwnWork<SourceOf<Expression>>;
    const auto& source = source_of(expression);
    if constexpr (CompiledAs<Work, true>::tables.may_share) {
      if (shares_leaves<CompiledAs<Work, true>>(source))
        return journal_of<CompiledAs<Work, true, true>, Runs>(source, {});
    }
    return journal_of<CompiledAs<Work, true>, Runs>(source, {});
  }
}

}  // namespace detail::inline WEFT_ISA

inline namespace WEFT_ISA {

/// The number of kernels that evaluating an expression of this type takes; fewer may run if parts of it turn out to
/// be the same value. Those of both arms of a branch count, and those in a loop once. Checking indices is not counted.
template <detail::Computable Expression>
inline constexpr int kernel_count =
    detail::count_kernels<typename detail::CompiledFor<std::remove_cvref_t<Expression>>::type>();

/// Describes how an expression would be evaluated now: its kernels, what each fuses, why fusion stops, and the
/// workspace between them. A long program, or one whose course depends on data, is run to find out.
template <detail::Computable Expression>
std::string explain(const Expression& expression) {
  return detail::journal_of<false>(expression).text(false);
}

/// Evaluates an expression twice, and gives the time of each kernel in the second run.
template <detail::Computable Expression>
Profile profile(const Expression& expression) {
  const auto journal = detail::journal_of<true>(expression);
  Profile result{journal.text(true), {}};
  for (const auto& entry : journal.entries) result.rows.push_back(entry.row);
  return result;
}

}  // namespace WEFT_ISA
}  // namespace weft
