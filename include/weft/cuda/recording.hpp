// A call's work on the device as CUDA graphs, with what the host read back between them.
#pragma once

#include <cstddef>
#include <cstring>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include <weft/cuda/stream.hpp>

namespace weft::detail::gpu {

/// `from` is a plain pointer to device memory.
inline void read_back(void* to, const void* from, std::size_t bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, current_stream), "copying from the device");
  wait();
}

struct Recording {
  static constexpr std::size_t most_reads = 16, longest_read = 256;

  struct Part {
    Unique<cudaGraphExec_t> graph;  // null if there was no work
    const void* read = nullptr;     // after it
    std::vector<std::byte> seen;
  };
  std::vector<Part> parts;

  /// Returns false as soon as the host reads anything other than it did, since it would then act otherwise.
  bool replay() const {
    for (const Part& part : parts) {
      launch(part);
      if (part.seen.empty()) continue;
      std::byte now[longest_read];
      read_back(now, part.read, part.seen.size());
      if (std::memcmp(now, part.seen.data(), part.seen.size()) != 0) return false;
    }
    return true;
  }
  static void launch(const Part& part) {
    if (part.graph) check(cudaGraphLaunch(part.graph.get(), current_stream), "launching a graph");
  }
};

/// Records this thread's work while it lives. All of it is also done, once `finish` has been called.
class Recorder {
 public:
  static inline thread_local Recorder* current = nullptr;

  /// `capturing` is an idle stream. Without `may_read`, reading back ends the recording.
  Recorder(cudaStream_t capturing, bool may_read) : outer_(current_stream), capturing_(capturing), may_read_(may_read) {
    resume();
  }
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() {
    if (current != this) return;
    cudaGraph_t graph = nullptr;
    dismiss(end_capture(graph));
    if (graph != nullptr) Destroy{}(graph);
  }

  /// The recording, which is empty if something could not be recorded.
  Recording finish() {
    if (current != this) return {};
    cut();
    return std::move(recording_);
  }

  /// Waits for the work of all threads. CUDA does not allow that while any of them records.
  static void wait_for_all() noexcept {
    const std::lock_guard lock(busy);
    dismiss(cudaDeviceSynchronize());
  }

  /// The thread's own stream, even while it records. A graph cannot free memory that it has not allocated.
  static cudaStream_t live_stream() { return current != nullptr ? current->outer_ : current_stream; }

  /// Call this before work that cannot be repeated as it is.
  static void interrupt() {
    if (current != nullptr) current->cut();
  }

  static void read(void* to, const void* from, std::size_t bytes) {
    Recorder* const self = current;
    interrupt();
    read_back(to, from, bytes);
    if (self == nullptr || !self->may_read_ || bytes > Recording::longest_read ||
        self->recording_.parts.size() > Recording::most_reads)
      return;
    Recording::Part& part = self->recording_.parts.back();
    part.read = from;
    part.seen.assign(static_cast<std::byte*>(to), static_cast<std::byte*>(to) + bytes);
    self->resume();
  }

 private:
  void resume() {
    lock_ = std::shared_lock(busy);
    check(cudaStreamBeginCapture(capturing_, cudaStreamCaptureModeRelaxed), "recording a graph");
    current_stream = capturing_;
    current = this;
  }
  cudaError_t end_capture(cudaGraph_t& graph) {
    const auto held = std::move(lock_);
    current_stream = outer_;
    current = nullptr;
    return cudaStreamEndCapture(capturing_, &graph);
  }

  void cut() {
    cudaGraph_t captured = nullptr;
    check(end_capture(captured), "recording a graph");
    const Unique<cudaGraph_t> graph(captured);
    std::size_t nodes = 0;
    check(cudaGraphGetNodes(captured, nullptr, &nodes), "recording a graph");
    Recording::Part& part = recording_.parts.emplace_back();
    if (nodes > 0) part.graph = made("preparing a graph", cudaGraphInstantiateWithFlags, captured, 0ULL);
    Recording::launch(part);
  }

  static inline std::shared_mutex busy;
  std::shared_lock<std::shared_mutex> lock_;
  cudaStream_t outer_, capturing_;
  bool may_read_;
  Recording recording_;
};

}  // namespace weft::detail::gpu
