// The memory that a session on a device lends to its calls, and the recordings that replace calls which repeat.
#pragma once

#include <algorithm>
#include <vector>

#include <weft/cuda/memory.hpp>
#include <weft/support/tree.hpp>

namespace weft::detail::gpu {

class Lender {
 public:
  /// Threads and denormals are the CPU's business.
  Lender(int, bool) {}
  /// With no memory yet.
  Lender(const Lender&) {}
  Lender& operator=(const Lender&) = delete;
  ~Lender() = default;

  class Scope {
   public:
    explicit Scope(Arena& arena) : outer_(std::exchange(Arena::current, &arena)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { Arena::current = outer_; }

   private:
    Arena* outer_;
  };
  Scope lend() { return Scope(arena_); }

  void reserve(index_t scratch, index_t /*temporaries*/) {
    arena_.wanted = scratch;
    grow();
  }

  /// Runs one call. The second time that it has the same pointers, extents, numbers and target it is recorded, and
  /// from then on replayed.
  template <std::invocable Work, class Inputs, class Destination, class... Results, class Machine>
  void run(const Work& work, const Inputs& inputs, const Destination* destinations, Types<Results...>,
           const Machine& machine) {
    Recorder::interrupt();  // of a session whose hand-written kernel calls this one
    grow();
    key_.assign(inputs.facts, inputs.facts + inputs.fact_count);
    bool repeatable = true;
    for (int i = 0; i < inputs.buffer_count; ++i) {
      repeatable = repeatable && is_reachable(inputs.buffers[i]);
      note(inputs.buffers[i], inputs.numbers[i]);
    }
    // A replay would not give a C++ number its value.
    for (std::size_t i = 0; i < sizeof...(Results); ++i) repeatable = repeatable && is_reachable(destinations[i].data);
    const Destination* next = destinations;
    (note_result(*next++, Results::rank), ...);
    for (std::size_t i = 0; machine && i < machine->slots.size(); ++i) note(machine->slots[i].memory.get(), 0);
    note_target();
    if (!repeatable) return work();

    Call* const call = find();
    if (call != nullptr && !call->recording.parts.empty() && call->recording.replay()) {
      for (std::size_t i = 0; i < sizeof...(Results); ++i) {
        if (destinations[i].storage != nullptr)
          std::copy_n(call->extents.data() + i * max_rank, max_rank, destinations[i].storage->extents);
      }
    } else if (call == nullptr) {
      // A replay could not take back an update in place when a later read turns out otherwise.
      calls_.front().tried = machine && machine->writes_early();
      const index_t before = Recorder::interruptions;
      work();
      if (Recorder::interruptions == before) calls_.front().tried = false;
    } else if (std::exchange(call->tried, true)) {
      work();
    } else {
      if (!capturing_)
        capturing_ = made("creating a stream", cudaStreamCreateWithFlags, unsigned{cudaStreamNonBlocking});
      Recorder recorder(capturing_.get());
      work();
      call->extents.resize(sizeof...(Results) * max_rank);
      for (std::size_t i = 0; i < sizeof...(Results); ++i) {
        if (destinations[i].storage != nullptr)
          std::copy_n(destinations[i].storage->extents, max_rank, call->extents.data() + i * max_rank);
      }
      if (!recorder.finish(call->recording)) work();
    }
  }

 private:
  static constexpr std::size_t most_calls = 16;

  struct Call {
    std::vector<index_t> key;
    bool tried = false;  // to record it, or it must not be
    Recording recording;
    std::vector<index_t> extents;  // of the results
  };

  void grow() {
    if (arena_.wanted <= arena_.capacity) return;
    // A call that was refused for want of memory must not make the later ones fail.
    const index_t bytes = std::exchange(arena_.wanted, arena_.capacity);
    arena_.memory = allocate(bytes);
    arena_.wanted = arena_.capacity = bytes;
    calls_.clear();
  }

  void note(const void* pointer, index_t number) {
    key_.insert(key_.end(), {reinterpret_cast<index_t>(pointer), number});
  }
  void note_target() {
    const TargetFacts& target = *current_target;
    const Limits limits;
    key_.insert(key_.end(), {current_device(), limits.threads, limits.shared, target.cuda && !target.cublas ? 0 : 1});
    for (const char* const* name = target.keys; name != target.keys + target.key_count; ++name)
      key_.insert(key_.end(), *name, *name + std::strlen(*name) + 1);
  }
  template <class Destination>
  void note_result(const Destination& destination, int rank) {
    note(destination.data, destination.storage != nullptr ? destination.storage->capacity : -1);
    const index_t* const lists[] = {destination.required, destination.strides};
    for (const index_t* numbers : lists) {
      key_.push_back(numbers != nullptr ? 1 : 0);
      if (numbers != nullptr) key_.insert(key_.end(), numbers, numbers + rank);
    }
  }

  /// The call with this key, if it has been seen lately. Either way it is now the latest.
  Call* find() {
    const auto found = std::find_if(calls_.begin(), calls_.end(), [&](const Call& call) { return call.key == key_; });
    const bool known = found != calls_.end();
    if (known) {
      std::rotate(calls_.begin(), found, found + 1);
    } else {
      if (calls_.size() == most_calls) calls_.pop_back();
      calls_.emplace(calls_.begin())->key = key_;
    }
    return known ? calls_.data() : nullptr;
  }

  Arena arena_;
  std::vector<index_t> key_;
  std::vector<Call> calls_;
  Unique<cudaStream_t> capturing_;
};

}  // namespace weft::detail::gpu
