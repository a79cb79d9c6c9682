// Runs one kernel: its hoisted stages, then the others tile by tile. Threads share out the tiles or, if there are
// only a few, the work inside each stage. This code is compiled once, whatever the programs.
#pragma once

#include <weft/cpu/convolution/driver.hpp>
#include <weft/cpu/product.hpp>
#include <weft/cpu/threads.hpp>
#include <weft/cpu/walk.hpp>

namespace weft::detail::inline WEFT_ISA {

/// The compiled forms of a stage.
struct StageRoutines {
  const void* forms[2];
};

class KernelRun;

/// The parts of the interpreter that not every program needs. Those that a plan cannot reach are null, and not built.
struct Drivers {
  /// Runs a contraction on the box at `at` with these extents. `divides` says that it is worth sharing out.
  using Contraction = void (KernelRun::*)(const Nest&, const index_t* at, const index_t* extents, Worker&, bool divides,
                                          int threads) const;
  Contraction product, convolution;
  simd::StridedCopies copies;
};

/// A plan, with this run's sizes and memory.
struct Run {
  const Plan& plan;
  const StageRoutines* routines;
  const Drivers& drivers;
  const index_t* sizes;
  std::byte* const* buffers;
  int most_threads = threads_for(1e18);  // read once, since working memory is measured for it

  index_t operator()(Ref ref) const { return value_of(ref, sizes); }
};

class KernelRun {
 public:
  WEFT_NOINLINE KernelRun(const Run& run, const KernelPlan& kernel)
      : run_(run), kernel_(kernel), stages_(run.plan.stages + kernel.first_stage) {
    double work = 0;
    for (int id = 0, product = 0; id < kernel.stage_count; ++id) {
      const Stage& stage = stages_[id];
      most_accesses_ = larger(most_accesses_, stage.access_count);
      all_accesses_ += stage.access_count;
      int reductions = 0;
      WEFT_SHORT
      for (int i = 0; i < stage.access_count; ++i)
        reductions += run.plan.accesses[stage.first_access + i].action == Action::reduce ? 1 : 0;
      most_reductions_ = larger(most_reductions_, reductions);
      index_t extents[max_loops];
      WEFT_SHORT
      for (int loop = 0; loop < stage.loops; ++loop) extents[loop] = run(stage.extents[loop]);
      work += work_in(stage, extents);
      if (stage.kind != StageKind::contract) continue;
      if (!stage.hoisted) product_ = &stage;
      const void* routine = run.routines[kernel.first_stage + id].forms[0];
      if (stage.windowed) {
        shape_ = shape_values(run.plan, stage, run.sizes);
        product_bytes_[product++] = static_cast<const ConvolutionRoutine*>(routine)->workspace_bytes(shape_);
      } else {
        product_bytes_[product++] = static_cast<const ProductRoutine*>(routine)->workspace_bytes(
            INT32_MAX, extents[stage.parallel - 1], extents[stage.parallel]);
      }
    }
    threads_ = smaller(threads_for(work), run.most_threads);
    large_ = work >= 2 * work_per_thread;
    for (int axis = 0; axis < kernel_.tile_axes; ++axis) {
      extents_[axis] = run_(kernel_.extents[axis]);
      blocks_[axis] = run_(kernel_.blocks[axis]);
      tiles_ *= pieces_[axis] = extents_[axis] == 0 ? 0 : pieces_of(extents_[axis], blocks_[axis]);
    }
    few_ = large_ && tiles_ < fewest_shared;
    // A product's tile is best finished by the core that holds it.
    whole_tasks_ = product_ != nullptr && tiles_ > 1;
    inside_ = few_ && !(whole_tasks_ && tiles_ % threads_ == 0);
  }

  /// `Sizes` is the sum of the sizes of element that are copied.
  template <bool Multiplies, bool Convolves, int Sizes>
  static constexpr Drivers drivers() {
    Drivers built{nullptr, nullptr, simd::strided_copies<Sizes>};
    if constexpr (Multiplies) WEFT_ON_HOST(built.product = &KernelRun::run_product);
    if constexpr (Convolves) WEFT_ON_HOST(built.convolution = &KernelRun::run_convolution);
    return built;
  }

  index_t bytes_needed() {
    Carver carver;
    carve(carver);
    return carver.used;
  }

  /// The same for any sizes up to those of `run`, which need not fit together.
  static index_t most_bytes_needed(const Run& run, const KernelPlan& kernel) {
    KernelPlan whole = kernel;
    whole.tile_axes = 0;
    KernelRun largest(run, whole);
    largest.inside_ = false;
    largest.tiles_ = largest.threads_;
    return largest.bytes_needed();
  }

  WEFT_NOINLINE void run(std::byte* memory) {
    if (stages_[0].kind == StageKind::opaque && !stages_[0].windowed) return run_opaque(memory);
    Carver carver{memory};
    carve(carver);
    fill_nests();
    for (int id = 0; id < kernel_.stage_count; ++id) {
      if (stages_[id].kind == StageKind::opaque) {
        pack_weights(nests_[id]);
      } else if (stages_[id].hoisted) {
        run_stage(id, nullptr, workers_[0], true, threads_);
      }
    }
    if (tiles_ == 0) return;
    // With packed weights a thread keeps to its own rows, which its core is likely to hold from the last kernel.
    const int columns = column_axis();
    index_t turns = columns >= 0 && product_->packed ? pieces_[columns] : 1;
    if (tiles_ / turns % threads_ != 0) turns = 1;
    share_out(inside_ ? 1 : threads_, tiles_ / turns, [&](int worker, index_t first, index_t last) {
      for (index_t start = 0; start < tiles_; start += tiles_ / turns)
        run_tiles(workers_[worker], start + first, start + last);
    });
  }

 private:
  // With fewer pieces than this, threads would be idle, so the pieces are cut further.
  static constexpr index_t fewest_shared = 8, most_parts = 32;

  static double work_in(const Stage& stage, const index_t* extents) {
    double work = stage.kind == StageKind::contract ? 1 : stage.work;
    WEFT_SHORT
    for (int loop = 0; loop < stage.loops; ++loop) work *= static_cast<double>(extents[loop]);
    // With few rows, a product waits for a right operand that is too large for the cache.
    if (stage.kind == StageKind::contract && !stage.windowed) {
      const auto rows = static_cast<double>(extents[stage.parallel - 2]);
      if (rows < 4 && work > rows * (1 << 17)) work *= 4 / rows;
    }
    return work * size_of(stage.dtype) / simd::native_bytes;
  }

  void carve(Carver& carver) {
    nests_ = carver.take<Nest>(kernel_.stage_count);
    operands_ = carver.take<Operand>(all_accesses_);
    workers_ = carver.take<Worker>(threads_);
    parts_ = carver.take<std::byte>(large_ ? most_parts * totals_bytes(most_reductions_) : 0);
    for (int i = 0; i < threads_; ++i) {
      Worker measured;
      Worker& worker = workers_ == nullptr ? measured : workers_[i];
      worker.origins = carver.take<Origin>(2 * index_t{most_accesses_});
      worker.staged = workers_ == nullptr ? nullptr : worker.origins + most_accesses_;
      worker.cursors = carver.take<Cursor>(most_accesses_);
      worker.plain_cursors = carver.take<Cursor>(all_accesses_);
      worker.cuts = carver.take<Cut>(kernel_.stage_count);
      worker.tile = carver.take<std::byte>(i < (inside_ ? 1 : tiles_) ? run_(kernel_.tile_bytes) : 0);
      worker.staging = carver.take<std::byte>(staging_bytes(most_accesses_));
      worker.totals = carver.take<std::byte>(totals_bytes(most_reductions_));
      for (int at = 0; at < most_products; ++at)
        worker.products[at] = {carver.take<std::byte>(product_bytes_[at]), nullptr, 0, 0};
    }
  }

  void fill_nests() {
    const index_t form = run_(kernel_.form);
    Operand* operand = operands_;
    bool may_flow = false;
    for (int id = 0, product = 0; id < kernel_.stage_count; ++id) {
      const Stage& stage = stages_[id];
      Nest& nest = nests_[id];
      nest.stage = &stage;
      nest.routine = run_.routines[kernel_.first_stage + id].forms[form];
      nest.lane = stage.lane[form];
      nest.product = stage.kind == StageKind::contract ? product++ : 0;
      nest.operands = operand;
      nest.copies = &run_.drivers.copies;
      double elements = 1;
      WEFT_SHORT
      for (int loop = 0; loop < stage.loops; ++loop)
        elements *= static_cast<double>(nest.extents[loop] = run_(stage.extents[loop]));
      nest.far = elements > 1 << 21;
      for (int i = 0; i < stage.access_count; ++i, ++operand) {
        const Access& access = run_.plan.accesses[stage.first_access + i];
        operand->action = access.action;
        operand->in_lanes = (access.in_lanes >> form & 1) != 0;
        operand->in_tile = access.buffer >= 0 && run_.plan.buffers[access.buffer].place == Place::tile;
        operand->element_bytes = access.element_bytes;
        operand->data = access.buffer >= 0 ? run_.buffers[access.buffer] : nullptr;
        operand->place = operand->in_tile ? run_(run_.plan.buffers[access.buffer].where) : 0;
        operand->start = run_(access.start);
        WEFT_SHORT
        for (int loop = 0; loop < stage.loops; ++loop) operand->strides[loop] = run_(access.strides[loop]);
        operand->strides[stage.loops] = 0;
      }
      if (stage.kind == StageKind::loops && (stage.hoisted || kernel_.tile_axes == 0)) nest.follow_memory();
      nest.flows = false;
      may_flow = may_flow || elements > 1 << 19;
    }
    if (simd::stores_past_caches && may_flow && product_ == nullptr) choose_flows(nests_, nests_ + kernel_.stage_count);
  }

  void run_opaque(std::byte* memory) const {
    const Stage& stage = stages_[0];
    Carver carver{memory};  // the room of a worker's staging buffer is enough
    void** buffers = carver.take<void*>(stage.access_count);
    index_t* numbers = carver.take<index_t>(stage.number_count);
    for (int i = 0; i < stage.access_count; ++i) {
      const Access& access = run_.plan.accesses[stage.first_access + i];
      std::byte* data = run_.buffers[access.buffer];
      buffers[i] = data == nullptr ? nullptr : data + run_(access.start) * access.element_bytes;
    }
    WEFT_SHORT
    for (int i = 0; i < stage.number_count; ++i) numbers[i] = run_(run_.plan.numbers[stage.first_number + i]);
    stage.kernel->run(buffers, numbers);
  }

  void pack_weights(const Nest& nest) const {
    const Operand& weights = nest.operands[1];
    static_cast<const ConvolutionRoutine*>(nest.routine)
        ->pack(shape_values(run_.plan, *nest.stage, run_.sizes),
               weights.data == nullptr ? nullptr : weights.data + weights.start * weights.element_bytes,
               nest.operands[0].data);
  }

  /// The tile axis along the columns of its matrix product, or -1.
  int column_axis() const {
    return product_ == nullptr || product_->windowed ? -1
                                                     : product_->tile_axis(product_->parallel - 1, kernel_.tile_axes);
  }

  WEFT_NOINLINE void run_tiles(Worker& worker, index_t first, index_t last) const {
    // A product's tiles go down the columns, so that a packed block of B is used for all rows before the next.
    const int axes = kernel_.tile_axes, columns = column_axis();
    int order[max_rank];
    WEFT_SHORT
    for (int axis = axes - 1, next = 0; axis >= 0; --axis) order[axis == columns ? axes - 1 : next++] = axis;

    index_t at[max_rank];
    for (index_t i = 0, number = first; i < axes; number /= pieces_[order[i++]])
      at[order[i]] = number % pieces_[order[i]] * blocks_[order[i]];
    for (index_t tile = first; tile < last; ++tile) {
      bool resized = tile == first;
      WEFT_SHORT
      for (int axis = 0; axis < axes; ++axis) {
        const index_t size = smaller(blocks_[axis], extents_[axis] - at[axis]);
        resized = resized || worker.tile_size[axis] != size;
        worker.tile_size[axis] = size;
      }
      bool plain = axes > 0;
      for (int id = 0; id < kernel_.stage_count; ++id) {
        if (stages_[id].hoisted) continue;
        run_stage(id, at, worker, resized, inside_ ? threads_ : 1);
        plain = plain && stages_[id].kind == StageKind::loops && worker.cuts[id].plain;
      }
      for (const int axis = plain ? order[0] : 0;
           plain && tile + 1 < last && at[axis] + 2 * blocks_[axis] <= extents_[axis]; ++tile) {
        at[axis] += blocks_[axis];
        repeat_plain(worker, axis);
      }
      for (int i = 0; i < axes && (at[order[i]] += blocks_[order[i]]) >= extents_[order[i]]; ++i) at[order[i]] = 0;
    }
  }

  static void run_plain(const Nest& nest, const Cut& cut, const Cursor* cursors) {
    static_cast<const Routine*>(nest.routine)
        ->run({cut.extents[cut.outer], cut.extents[cut.rows], cut.extents[cut.lane], false, 0, false, nest.flows},
              cursors);
  }

  /// Runs the same calls as for the last tile, one tile further along `axis`.
  void repeat_plain(Worker& worker, int axis) const {
    for (int id = 0; id < kernel_.stage_count; ++id) {
      if (stages_[id].hoisted) continue;
      const Nest& nest = nests_[id];
      Cursor* const cursors = worker.plain_cursors + (nest.operands - operands_);
      const int loop = nest.stage->tile_loop[axis];
      Cursor* cursor = cursors;
      WEFT_SHORT
      for (const Operand& operand : nest)
        (cursor++)->start += operand.in_tile ? 0 : blocks_[axis] * operand.strides[loop];
      run_plain(nest, worker.cuts[id], cursors);
    }
  }

  /// Runs a stage on the tile at `at`, or whole. It may use the first `most_threads` workers.
  WEFT_NOINLINE void run_stage(int id, const index_t* at, Worker& worker, bool resized, int most_threads) const {
    const Nest& nest = nests_[id];
    const Stage& stage = *nest.stage;
    const int axes = at == nullptr ? 0 : kernel_.tile_axes;
    for (int i = 0; i < stage.access_count; ++i) {
      const Operand& operand = nest.operands[i];
      Origin origin{operand.in_tile ? worker.tile + operand.place : operand.data, operand.start};
      WEFT_SHORT
      for (int axis = 0; axis < axes && !operand.in_tile; ++axis)
        origin.start += at[axis] * operand.strides[stage.tile_loop[axis]];
      worker.origins[i] = origin;
    }
    Cut& cut = worker.cuts[id];
    int threads = 1;
    bool divides = false;
    const bool may_divide = large_ && (few_ || at == nullptr);
    resized = resized || stage.column_loop >= 0;
    if (resized || may_divide || stage.kind == StageKind::contract) {
      index_t extents[max_loops];
      WEFT_SHORT
      for (int loop = 0; loop < stage.loops; ++loop) extents[loop] = nest.extents[loop];
      WEFT_SHORT
      for (int axis = 0; axis < axes; ++axis) extents[stage.tile_loop[axis]] = worker.tile_size[axis];
      if (stage.column_loop >= 0) {
        const index_t reach = larger(at[axes - 1] + worker.tile_size[axes - 1] + run_(kernel_.reach), index_t{1});
        extents[stage.column_loop] = smaller(extents[stage.column_loop], pieces_of(reach, 16) * 16);
      }
      const double work = may_divide ? work_in(stage, extents) : 0;
      divides = work >= 2 * work_per_thread;
      if (divides) threads = smaller(most_threads, threads_for(work));
      if (stage.kind == StageKind::contract) {
        const Drivers::Contraction drive = stage.windowed ? run_.drivers.convolution : run_.drivers.product;
        return (this->*drive)(nest, at, extents, worker, divides, threads);
      }
      if (resized) cut.plan(nest, extents);
    }
    if (cut.plain) {
      Cursor* cursors = worker.plain_cursors + (nest.operands - operands_);
      for (int i = 0; i < stage.access_count; ++i) {
        const index_t* strides = nest.operands[i].strides;
        cursors[i] = {worker.origins[i].data, worker.origins[i].start, strides[cut.outer], strides[cut.rows],
                      strides[cut.lane]};
      }
      return run_plain(nest, cut, cursors);
    }
    const bool in_parts = !whole_tasks_ || at == nullptr;
    if (divides && (in_parts || threads > 1)) return share_stage(nest, cut, worker.origins, threads, in_parts);
    Walk(nest, cut, worker.origins, worker).run(0, cut.tasks);
  }

  WEFT_NOINLINE void share_stage(const Nest& nest, const Cut& cut, const Origin* origins, int threads,
                                 bool in_parts) const {
    // A long reduction into few results is cut into parts, whose totals are then merged in order.
    const index_t parts = in_parts && cut.tasks < fewest_shared
                              ? larger(smaller(cut.steps, most_parts / larger(cut.tasks, index_t{1})), index_t{1})
                              : 1;
    const auto totals = [&](index_t piece) { return parts_ + piece * totals_bytes(most_reductions_); };
    share_out(threads, cut.tasks * parts, [&](int worker, index_t first, index_t last) {
      Walk walk(nest, cut, origins, workers_[worker]);
      if (parts == 1) return walk.run(first, last);
      for (index_t piece = first; piece < last; ++piece) {
        walk.accumulate(piece / parts, cut.steps * (piece % parts) / parts, cut.steps * (piece % parts + 1) / parts,
                        totals(piece));
      }
    });
    Walk walk(nest, cut, origins, workers_[0]);
    for (index_t task = 0; parts > 1 && task < cut.tasks; ++task) {
      for (index_t part = 1; part < parts; ++part) walk.merge(totals(task * parts), totals(task * parts + part));
      walk.finish(task, totals(task * parts));
    }
  }

  void run_product(const Nest& nest, const index_t*, const index_t* extents, Worker& own, bool divides,
                   int threads) const {
    const ProductWalk walk(nest, extents, own.origins);
    const index_t rows = walk.rows(), columns = walk.columns(), batches = walk.batches();
    if (rows == 0 || columns == 0) return;
    const bool tall = rows >= columns;
    const index_t extent = tall ? rows : columns, granule = tall ? 24 : walk.column_granule();
    const index_t piece =
        divides && batches < fewest_shared ? pieces_of(pieces_of(extent, fewest_shared), granule) * granule : extent;
    const index_t pieces = pieces_of(extent, piece);
    share_out(threads, batches * pieces, [&](int worker, index_t first, index_t last) {
      const index_t together = pieces == 1 ? last - first : 1;
      for (index_t task = first; task < last; task += together) {
        const index_t start = task % pieces * piece, size = smaller(piece, extent - start);
        walk.run(task / pieces, task / pieces + together, tall ? start : 0, tall ? size : rows, tall ? 0 : start,
                 tall ? columns : size, threads > 1 ? workers_[worker] : own);
      }
    });
  }

  void run_convolution(const Nest& nest, const index_t* at, const index_t* extents, Worker& own, bool,
                       int threads) const {
    index_t firsts[max_loops] = {};
    for (int axis = 0; at != nullptr && axis < kernel_.tile_axes; ++axis)
      firsts[nest.stage->tile_loop[axis]] = at[axis];
    ConvolutionWalk walk(run_.plan, shape_, nest, firsts, extents, own.origins);
    const index_t pieces = walk.cut(threads);
    share_out(threads, pieces, [&](int worker, index_t first, index_t last) {
      for (index_t piece = first; piece < last; ++piece) walk.run(piece, threads > 1 ? workers_[worker] : own);
    });
  }

  const Run& run_;
  const KernelPlan& kernel_;
  const Stage* stages_;
  int threads_ = 1, most_accesses_ = 0, all_accesses_ = 0, most_reductions_ = 0;
  bool large_ = false;
  bool few_ = false;                // its stages are cut into pieces, on any number of threads
  bool whole_tasks_ = false;        // but no reduction within a tile is
  bool inside_ = false;             // threads share those pieces, not the tiles
  const Stage* product_ = nullptr;  // the last contraction that runs tile by tile
  index_t tiles_ = 1;
  index_t product_bytes_[most_products] = {};
  ConvolutionShape shape_;  // if it has a convolution
  index_t extents_[max_rank], blocks_[max_rank], pieces_[max_rank];
  Nest* nests_ = nullptr;
  Operand* operands_ = nullptr;
  Worker* workers_ = nullptr;
  std::byte* parts_ = nullptr;
};

}  // namespace weft::detail::inline WEFT_ISA
