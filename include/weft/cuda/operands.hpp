// Finds the memory of a kernel's accesses, and writes a launch's argument.
#pragma once

#include <weft/cuda/memory.hpp>
#include <weft/cuda/routines.hpp>

namespace weft::detail::gpu {

/// One kernel of a Plan, with this run's sizes and memory. When it only `measures` its working memory, nothing may be
/// launched.
class Operands {
 public:
  const Plan& plan;
  const KernelPlan& kernel;
  const bool measures;
  const Limits limits;

  Operands(const Plan& whole, const KernelPlan& own, const index_t* sizes, std::byte* const* buffers, std::byte* memory,
           bool only_measures)
      : plan(whole), kernel(own), measures(only_measures), sizes_(sizes), buffers_(buffers), memory_(memory) {}

  index_t operator()(Ref ref) const { return value_of(ref, sizes_); }
  const Access& access(const Stage& stage, int at) const { return plan.accesses[stage.first_access + at]; }
  index_t stride(const Access& of, int loop) const {
    return static_cast<index_t>(static_cast<std::uint64_t>((*this)(of.strides[loop])) * of.element_bytes);
  }
  ConvolutionShape shape(const Stage& stage) const { return shape_values(plan, stage, sizes_); }

  /// The address of this much working memory.
  index_t take(index_t bytes) {
    return reinterpret_cast<index_t>(usable(memory_)) + std::exchange(used_, used_ + groups_of(bytes, 256) * 256) +
           skipped();
  }
  index_t bytes_taken() const { return used_ == 0 ? 0 : used_ + 256; }

  /// Where an access starts, if it is not in a tile buffer; on the host or on the device.
  std::byte* pointer(const Access& of) const {
    std::byte* const data = buffers_[of.buffer];
    return data == nullptr ? nullptr : data + (*this)(of.start) * of.element_bytes;
  }

  /// The same for a kernel. What is on the host is copied to `constants` if there are any and they have room.
  Start start(const Access& of, Constants* constants) {
    const index_t offset = (*this)(of.start) * of.element_bytes;
    if (of.buffer < 0) return {offset, Space::global, 0};
    const Buffer& buffer = plan.buffers[of.buffer];
    if (buffer.place == Place::tile) {
      if (!std::exchange(has_tiles_, true)) tiles_ = take((*this)(kernel.tile_bytes));
      return {tiles_ + (*this)(buffer.where) + offset, Space::global, 0};
    }
    const std::byte* const data = buffer.place > Place::table && measures ? nullptr : buffers_[of.buffer];
    if (buffer.place == Place::output || is_reachable(data))
      return {reinterpret_cast<index_t>(usable(data)) + offset, Space::global, 0};
    const index_t bytes = (*this)(buffer.high) * of.element_bytes;
    if (constants != nullptr && constant_bytes_ + bytes <= Constants::capacity) {
      std::memcpy(constants->words + constant_bytes_ / 8, data, static_cast<std::size_t>(bytes));
      return {std::exchange(constant_bytes_, constant_bytes_ + groups_of(bytes, 8) * 8) + offset, Space::arguments, 0};
    }
    const index_t address = take(bytes);
    if (!measures) copy_bytes(marked(pointer_to<std::byte>(address), current_device()), data, bytes);
    return {address + offset, Space::global, 0};
  }

  /// Starts the argument of a launch, whose head is given last.
  template <class Head>
  void begin(const Head&) {
    constant_bytes_ = 0;
    written_ = sizeof(Head);
  }
  /// Appends a member, and returns where it is.
  template <class Member>
  std::size_t add(const Member& member, std::size_t bytes = sizeof(Member)) {
    std::memcpy(argument_ + written_, &member, bytes);
    return std::exchange(written_, written_ + bytes);
  }
  template <class Member>
  void set(std::size_t at, const Member& member) {
    std::memcpy(argument_ + at, &member, sizeof(member));
  }
  template <class Head>
  void launch(Launcher launcher, const Grid& grid, const Head& head) {
    set(0, head);
    if (!measures) launcher(grid, argument_);
  }

 private:
  index_t skipped() const { return -reinterpret_cast<index_t>(plain(memory_)) & 255; }

  const index_t* sizes_;
  std::byte* const* buffers_;
  std::byte* memory_;
  index_t used_ = 0, tiles_ = 0, constant_bytes_ = 0;
  bool has_tiles_ = false;
  std::size_t written_ = 0;
  std::byte argument_[most_argument_bytes];
};

/// Marks an access whose `width` lanes, `step` bytes apart, can be moved at once wherever its other strides lead.
inline void mark_aligned(Start& start, index_t step, index_t other_strides, index_t element_bytes, index_t width) {
  const index_t unit = smaller<index_t>(element_bytes * width, 16);
  const bool aligned =
      start.space != Space::arguments && step == element_bytes && (start.address | other_strides) % unit == 0;
  start.aligned = aligned ? 1 : 0;
}

}  // namespace weft::detail::gpu
