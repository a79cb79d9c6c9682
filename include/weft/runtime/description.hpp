// Puts one kernel of a Plan into words.
#pragma once

#include <cstring>
#include <string>
#include <utility>

#include <weft/cpu/convolution/driver.hpp>

namespace weft::detail::inline WEFT_ISA {

class Description {
 public:
  std::string text;

  /// All that follows the kernel's number.
  Description(const Plan& plan, const Step* steps, const index_t* sizes, const KernelPlan& kernel)
      : plan_(plan), steps_(steps), sizes_(sizes) {
    if (kernel.validates) {
      add(Message() << "check: the operands of " << plan.stages[kernel.first_stage].op << '\n');
    } else {
      add_kernel(kernel);
    }
  }

 private:
  void add(const Message& message) { text += message.chars; }
  void add_sizes(const char* before, const Ref* refs, int count) {
    Message message;
    add((message << before).list(count, [&](int i) { message << value_of(refs[i], sizes_); }));
  }

  void add_kernel(const KernelPlan& kernel) {
    if (plan_.on_device) {
      text += ": on the device";
      if (kernel.tile_axes > 0) add_sizes(", shared over ", kernel.extents, kernel.tile_axes);
    } else if (kernel.tile_axes > 0) {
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
    if (stage.kind == StageKind::opaque)
      return add(Message() << (stage.windowed ? ": packing the weights\n" : ": a hand-written kernel\n"));
    const char* product = stage.windowed ? ": convolution " : ": matrix product ";
    add_sizes(stage.kind == StageKind::contract ? product : ": loops ", stage.extents, stage.parallel);
    if (stage.parallel < stage.loops)
      add_sizes(" reducing ", stage.extents + stage.parallel, stage.loops - stage.parallel);
    if (const index_t side = stage.windowed ? shape_values(plan_, stage, sizes_).side : 1; side > 1)
      add(Message() << ", by Winograd's F(" << side << 'x' << side << ')');
    if (stage.planar) text += ", channel by channel";
    if (stage.windowed && stage.dtype == DType::float32 && stage.access_count > 3) text += ", adding a bias";
    if (stage.windowed && stage.number_count > ConvolutionShape::numbers) text += ", clamping";
    if (stage.column_loop >= 0) text += ", up to the diagonal";
    if (stage.kind == StageKind::contract && stage.weights == DType::bfloat16) text += ", in bf16";
    if (stage.packed) text += is_byte(stage.weights) ? ", on packed 8-bit weights" : ", on packed weights";
    if (stage.kind == StageKind::loops && !plan_.on_device)
      add(Message() << ", vectors along the " << value_of(stage.extents[stage.lane[form]], sizes_));
    text += '\n';
  }

  const Plan& plan_;
  const Step* steps_;
  const index_t* sizes_;
};

}  // namespace weft::detail::inline WEFT_ISA
