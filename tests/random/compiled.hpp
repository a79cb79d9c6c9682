// Takes a Program through weft's lowering and scheduler at run time, and runs the tables.
#pragma once

#include <optional>
#include <weft/runtime/general.hpp>

#include "blocks.hpp"
#include "program.hpp"

namespace test {

struct Arguments {
  std::vector<std::byte*> inputs;
  std::vector<index_t> facts;
  std::vector<detail::Destination> destinations;
};

/// What runtime/program.hpp keeps as constants.
class Tables {
 public:
  /// Its blocks take the slots from `slot` on.
  Tables(const detail::Task& task, int& slot) : compilation_(task), records_(compilation_.scheduler) {
    for (int id = 0; id < records_.stages.size; ++id) {
      routines_.push_back({{routine_of(id, 0, slot), routine_of(id, 1, slot)}});
      direct_routines_.push_back(records_.may_be_direct ? routine_of(id, detail::direct_form, slot) : nullptr);
    }
  }

  int result_count() const { return plan_.output_count; }

  void run(Arguments given) const {
    std::vector<index_t> sizes(static_cast<std::size_t>(plan_.size_count));
    std::vector<std::byte*> buffers(static_cast<std::size_t>(plan_.buffer_count));
    std::vector<detail::Delivery> results(given.destinations.size());
    const detail::Scratch spare(0);  // so that the run's own is no larger than it asks for
    detail::Evaluation<detail::Cpu>({plan_, routines_.data(), detail::drivers<true, true, 1 + 2 + 4 + 8>},
                                    given.facts.data(), given.destinations.data(), sizes.data(), buffers.data(),
                                    results.data())
        .run(given.inputs.data());
  }

  /// Stands in for runtime/direct.hpp: within the scheduler's limits, each stage is one call. No result may overlap.
  bool run_directly(const Arguments& given) const {
    std::vector<index_t> sizes(static_cast<std::size_t>(plan_.size_count));
    const auto value = [&](detail::Ref ref) { return detail::value_of(ref, sizes.data()); };
    bool fits = records_.may_be_direct && run_sizes(plan_, given.facts.data(), sizes.data()) < 0;
    for (const auto [limited, most] : records_.limits)
      fits = fits && value(limited) >= 0 && value(limited) <= value(most);
    for (const detail::Destination& destination : given.destinations) fits = fits && destination.strides == nullptr;
    if (!fits) return false;
    std::vector<std::byte*> outputs;
    for (const detail::ResultPlan& output : records_.outputs) {
      const detail::Destination& destination = given.destinations[outputs.size()];
      index_t extents[weft::max_rank];
      for (int axis = 0; axis < output.rank; ++axis) extents[axis] = value(output.extents[axis]);
      detail::Storage* const storage = destination.storage;
      if (storage != nullptr) storage->resize(extents, output.rank, plan_.buffers[output.buffer].element_bytes);
      outputs.push_back(storage != nullptr ? storage->memory.get() : destination.data);
    }
    const detail::Memory stack = detail::allocate(detail::direct_bytes);
    const auto data = [&](int id) -> std::byte* {
      if (id < 0) return nullptr;
      const auto [place, bytes, where, low, high] = plan_.buffers[id];
      if (place <= detail::Place::output) return (place == detail::Place::input ? given.inputs : outputs).data()[where];
      return stack.get() + value(where) + (place == detail::Place::tile ? value(plan_.workspace_bytes) : 0);
    };
    for (int id = 0; id < plan_.stage_count; ++id) {
      const detail::Stage& stage = plan_.stages[id];
      const auto along = [&](const detail::Ref* refs, int loop, index_t absent) {
        return loop < detail::max_loops ? value(refs[loop]) : absent;
      };
      const bool multiplies = stage.kind == detail::StageKind::contract;
      const int lane = stage.lane[stage.forms - 1];
      const auto [around, outer, rows] = direct_loops(stage, lane);
      std::vector<detail::Cursor> cursors;
      for (int i = 0; i < stage.access_count; ++i) {
        const detail::Access& access = plan_.accesses[stage.first_access + i];
        cursors.push_back({data(access.buffer), value(access.start), along(access.strides, outer, 0),
                           along(access.strides,
                                 !multiplies ? rows
                                 : i == 1    ? 2
                                             : 0,
                                 0),
                           along(access.strides,
                                 !multiplies ? lane
                                 : i == 0    ? 2
                                             : 1,
                                 0)});
      }
      if (multiplies) {
        const auto& product = *static_cast<const detail::ProductRoutine*>(direct_routines_.data()[id]);
        const index_t m = value(stage.extents[0]), n = value(stage.extents[1]), k = value(stage.extents[2]);
        const void* packed_from = nullptr;
        product.run(m, n, k, cursors.data(), detail::allocate(product.workspace_bytes(m, n, k)).get(), packed_from);
      } else {
        detail::Box box{};
        box.outer = along(stage.extents, outer, 1);
        box.rows = along(stage.extents, rows, 1);
        box.lanes = value(stage.extents[lane]);
        for (index_t left = along(stage.extents, around, 1); left > 0; --left) {
          static_cast<const detail::Routine*>(direct_routines_.data()[id])->run(box, cursors.data());
          for (int i = 0; i < stage.access_count; ++i)
            cursors.data()[i].start += along(plan_.accesses[stage.first_access + i].strides, around, 0);
        }
      }
    }
    return true;
  }

 private:
  const void* routine_of(int id, int form, int& slot) const {
    const detail::Stage& stage = records_.stages[id];
    if (stage.kind == detail::StageKind::loops) return Block::install(slot++, records_, id, form);
    if (stage.planar) return &detail::convolution::planes_routine<float>;
    if (stage.windowed) return &detail::Convolver<float, float, true, true>::routine;
    if (stage.weights == DType::uint8) return &detail::byte_routine<float, std::uint8_t, true>;
    if (stage.packed) return &detail::packed_routine<float>;
    return stage.parallel > 2 ? &detail::batch_routine<float> : &detail::product_routine<float>;
  }

  detail::Compilation compilation_;
  const detail::Records records_;
  // clang-format off
  const detail::Plan plan_{
      records_.sizes.items, records_.checks.items, records_.numbers.items, records_.buffers.items,
      records_.accesses.items, records_.stages.items, records_.kernels.items, records_.outputs.items, nullptr,
      records_.sizes.size, records_.checks.size, records_.buffers.size, records_.stages.size, records_.kernels.size,
      records_.outputs.size, records_.workspace_bytes, false};
  // clang-format on
  std::vector<detail::StageRoutines> routines_;
  std::vector<const void*> direct_routines_;
};

class Compiled {
 public:
  std::vector<detail::TargetType> targets;
  bool binds = false;  // then, like a model, it is compiled without knowing its destinations

  Compiled(Program& program, Random& random) : program_(program) {
    using detail::Receives;
    for (const Value* result : program.results) {
      std::vector<Axis> axes = result->axes;
      for (Axis& axis : axes) axis.dim = random.percent(20) ? weft::dyn : axis.dim;
      const int how = random.below(3);
      targets.push_back({program.type_of(result->dtype, axes), static_cast<Receives>(how), false});
      program.text += "  " + text_of(targets.back().type) + " <- " + result->name + ", a " +
                      std::array{"Tensor\n", "View\n", "StridedView\n"}.data()[how];
    }
    for (const detail::Leaf& leaf : program.unit.leaves) binds = binds || leaf.bound;
    traced_ = &program;
    detail::Task task{};
    task.trace_into = trace_into;
    task.targets = binds ? &detail::OwnTarget::value : targets.data();
    task.target_count = binds ? 0 : static_cast<int>(targets.size());
    using Floats = detail::PackerOf<float>;
    task.folds = binds;
    task.fold =
        detail::fold_bound<detail::PackerWith<Floats, detail::PackerOf<std::uint8_t>, Floats>, detail::Lowering>;
    task.turns = program.text.find("convolve") != std::string::npos;
    task.turn = detail::keep_channels_last<detail::Graph>;
    int slot = 0;
    own_.emplace(task, slot);
    task.goal = detail::Goal::prepare;
    if (binds) ahead_.emplace(task, slot);
  }

  void run(Arguments given, bool tries_directly) const {
    std::vector<detail::Storage> folded(static_cast<std::size_t>(ahead_ ? ahead_->result_count() : 0));
    if (!folded.empty()) {
      // What is folded serves every call, so it may depend on nothing that is not bound.
      Arguments bound{given.inputs, given.facts, {}};
      for (const detail::Leaf& leaf : program_.unit.leaves) {
        if (leaf.bound) continue;
        bound.inputs.data()[leaf.buffer] = nullptr;
        std::fill_n(bound.facts.data() + leaf.first_fact, leaf.fact_count, -9);
      }
      for (detail::Storage& storage : folded) bound.destinations.push_back({nullptr, &storage, -1, nullptr, nullptr});
      ahead_->run(bound);
      for (const detail::Storage& storage : folded) given.inputs.push_back(storage.memory.get());
    }
    if (!tries_directly || !own_->run_directly(given)) own_->run(given);
  }

 private:
  static void trace_into(detail::Module& unit, detail::List<int>& results) {
    const detail::Module& source = traced_->unit;
    for (const detail::Record& record : source.records) unit.records.push(record);
    for (const int operand : source.operands) unit.operands.push(operand);
    for (const detail::Leaf& leaf : source.leaves) unit.leaves.push(leaf);
    unit.buffer_count = source.buffer_count;
    unit.fact_count = source.fact_count;
    for (const Value* result : traced_->results) results.push(result->id);
  }

  static inline const Program* traced_ = nullptr;
  const Program& program_;
  std::optional<Tables> own_, ahead_;
};

}  // namespace test
