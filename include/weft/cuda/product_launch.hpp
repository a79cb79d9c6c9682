// Chooses the kernel and the tiles for a product or a convolution, once the extents are known, and launches it.
#pragma once

#include <weft/cuda/cublas.hpp>
#include <weft/cuda/operands.hpp>

namespace weft::detail::gpu {

template <Deferred = Deferred{}>
class ProductLaunch {
 public:
  ProductLaunch(Operands& operands, int id, const Routine& routine)
      : of_(operands), routine_(routine), stage_(operands.plan.stages[id]), last_(stage_.parallel - 1) {}

  void run() {
    of_.begin(head_);
    stage_.windowed ? describe_convolution() : describe_product();
    if (head_.rows * batches_ == 0 || head_.columns == 0) return;
    if (!stage_.windowed && ran_in_cublas()) return;
    const bool narrow = head_.groups.divisor > 1 && head_.columns <= 8;
    // The lanes of a thread start at a multiple of their number, unless each group starts afresh.
    const bool in_step = head_.groups.divisor == 1 || head_.columns % side == 0 || head_.columns == 1;
    const Stage& epilogue = (&stage_)[routine_.stage_count - 1];
    for (int i = routine_.stage_count == 1 ? 2 : 0; i < (routine_.stage_count == 1 ? 3 : epilogue.access_count); ++i)
      add_route(of_.access(epilogue, i), in_step);
    narrow ? launch_narrow(in_step) : launch_tiles();
  }

 private:
  /// Tiles shrink until there are this many, or they are 16 by 16.
  static constexpr index_t enough_tiles = 128;

  /// Where a loop of the stage is among a Route's strides.
  int slot_of(int loop) const {
    return loop >= last_ ? column_at + loop - last_ : stage_.windowed && loop > 0 ? loop + 4 - last_ : loop;
  }
  Route<max_loops> route_of(const Access& access) {
    Route<max_loops> route{of_.start(access, &head_.constants), {}};
    for (int loop = 0; loop < stage_.loops; ++loop) route.strides[slot_of(loop)] = of_.stride(access, loop);
    return route;
  }
  index_t row_strides(const Route<max_loops>& route) const {
    index_t bits = 0;
    for (int loop = 0; loop < head_.loops; ++loop) bits |= route.strides[loop];
    return bits;
  }

  void describe_rows() {
    head_.loops = slot_of(last_ - 1) + 1;
    for (Divider& count : head_.counts) count = Divider::by(1);
    for (int loop = 0; loop < last_; ++loop) head_.counts[slot_of(loop)] = Divider::by(of_(stage_.extents[loop]));
    head_.left = route_of(of_.access(stage_, 0));
    head_.terms = of_(stage_.extents[last_ + 1]);
    // Batches that share the right operand are only more rows.
    head_.rows = 1;
    for (int loop = last_ - 1; loop >= 0; --loop) {
      const index_t extent = of_(stage_.extents[loop]);
      const bool shares = first_row_ == (loop + 1) && (extent == 1 || of_(of_.access(stage_, 1).strides[loop]) == 0);
      (shares ? head_.rows : batches_) *= extent;
      if (shares) first_row_ = loop;
    }
    const index_t along_rows = absolute(head_.left.strides[head_.loops - 1]);
    head_.left_by_terms =
        along_rows == 0 || head_.rows == 1 || absolute(head_.left.strides[term_at]) <= along_rows ? 1 : 0;
  }

  void describe_product() {
    describe_rows();
    head_.columns = of_(stage_.extents[last_]);
    head_.groups = head_.channels = Divider::by(1);
    head_.right = route_of(of_.access(stage_, 1));
    const index_t* strides = head_.right.strides;
    head_.right_by_terms = head_.columns == 1 || absolute(strides[term_at]) < absolute(strides[column_at]) ? 1 : 0;
  }

  void describe_convolution() {
    describe_rows();
    const ConvolutionShape shape = of_.shape(stage_);
    head_.columns = shape.filters;
    head_.groups = Divider::by(shape.groups);
    head_.channels = Divider::by(shape.channels);
    for (int axis = 0; axis < 3; ++axis) {
      head_.axes[axis] = shape.axes[axis];
      head_.taps[axis] = Divider::by(shape.axes[axis].filter);
    }
    head_.right.start = of_.start(of_.access(stage_, 1), nullptr);
    head_.right.strides[column_at] = size_of(stage_.weights);
    head_.right.strides[term_at] = size_of(stage_.weights) * shape.groups * shape.filters;
    for (int i = 3; i < stage_.access_count; ++i) {
      Start& start = i == 3 ? head_.fill : head_.offsets;
      start = of_.start(of_.access(stage_, i), &head_.constants);
      start.aligned = 1;
      head_.offset_step = of_.stride(of_.access(stage_, i), last_);
    }
  }

  /// An access of the epilogue, along the product's loops.
  Route<max_loops> epilogue_route(const Access& access) {
    if (routine_.stage_count == 1) return route_of(access);
    Route<max_loops> route{};
    if (access.buffer != of_.access(stage_, 2).buffer) route.start = of_.start(access, &head_.constants);
    for (int loop = 0; loop <= last_; ++loop) {
      const int own = epilogue_loop(of_.kernel, &stage_, loop);
      route.strides[slot_of(loop)] = own < 0 ? 0 : of_.stride(access, own);
    }
    return route;
  }
  void add_route(const Access& access, bool in_step) {
    Route<max_loops> route = epilogue_route(access);
    if (in_step) mark_aligned(route.start, route.strides[column_at], row_strides(route), access.element_bytes, side);
    of_.add(route);
  }

  void launch_narrow(bool in_step) {
    const bool spans = head_.columns == 1;
    head_.column_tiles = Divider::by(groups_of(spans ? head_.groups.divisor : head_.columns, side));
    head_.tiles = head_.rows * head_.column_tiles.divisor * (spans ? 1 : head_.groups.divisor);
    if (spans && head_.channels.divisor == 1)
      mark_aligned(head_.left.start, head_.left.strides[term_at], row_strides(head_.left), size_of(stage_.data), side);
    const index_t* weights = head_.right.strides;
    if (in_step) mark_aligned(head_.right.start, weights[column_at], weights[term_at], weights[column_at], side);
    const int threads = smaller(of_.limits.threads, product_threads);
    of_.launch(routine_.narrow_groups, {groups_of(head_.tiles, threads), threads}, head_);
  }

  void launch_tiles() {
    const index_t sum_bytes = size_of(stage_.dtype), terms = head_.given != 0 ? 0 : head_.terms;
    const auto fitting = static_cast<unsigned>(of_.limits.shared / (side * sum_bytes));
    const int most = shift_for(smaller<index_t>(smaller(of_.limits.threads, product_threads), std::bit_floor(fitting)));
    int &down = head_.row_shift, &across = head_.column_shift;
    down = smaller(shift_for(groups_of(head_.rows, side)), 4);
    across = smaller(shift_for(groups_of(head_.columns, side)), 4);
    const auto count_tiles = [&] {
      head_.row_tiles = Divider::by(groups_of(head_.rows, side << down));
      head_.column_tiles = Divider::by(groups_of(head_.columns, side << across));
      return head_.tiles = batches_ * head_.groups.divisor * head_.row_tiles.divisor * head_.column_tiles.divisor;
    };
    while ((count_tiles() < enough_tiles && down + across > 4) || down + across > most)
      --(down > across ? down : across);
    const int threads_shift = larger(smaller(down + across + shift_for(terms / 8), most), 5);

    const auto shared = [&] {
      const index_t height = side << down, width = side << across, depth = index_t{1} << head_.depth_shift;
      const index_t corners = (height + (stage_.windowed ? depth : 0)) * index_t{sizeof(Corner)};
      return larger(corners + depth * (height + width + 2 * index_t{side}) * sum_bytes,
                    side * sum_bytes << threads_shift);
    };
    head_.depth_shift = smaller(larger(threads_shift - down - across + 3, 4), shift_for(terms));
    while (head_.depth_shift > 0 && shared() > smaller<index_t>(of_.limits.shared, 24 << 10)) --head_.depth_shift;
    of_.launch(routine_.launch, {head_.tiles, 1 << threads_shift, shared()}, head_);
  }

  /// The one stride with which some row loops can be counted as one, if there is any.
  bool joins(const Route<max_loops>& route, int first, int last, index_t& stride) const {
    index_t count = 1;
    for (int loop = last - 1; loop >= first; count *= head_.counts[loop--].divisor) {
      if (head_.counts[loop].divisor == 1) continue;
      if (count == 1) stride = route.strides[loop] / size_of(stage_.data);
      if (route.strides[loop] != stride * count * size_of(stage_.data)) return false;
    }
    return route.start.space == Space::global;
  }

  /// Returns whether nothing is left to do. If only the epilogue is, it is `given` the sums.
  bool ran_in_cublas() {
    const DType type = stage_.data;
    const double results = static_cast<double>(batches_ * head_.rows) * static_cast<double>(head_.columns);
    if (type != stage_.weights || !(is_floating(type) || type == DType::int8) ||
        !Cublas::is_worth(results, static_cast<double>(head_.terms), type))
      return false;
    Gemm gemm{batches_, head_.rows, head_.columns, head_.terms, {}, {}, 0, type, stage_.dtype, stage_.dtype};
    gemm.a = {head_.left.start.address, 0, 0, head_.left.strides[term_at] / size_of(type)};
    gemm.b = {head_.right.start.address, 0, head_.right.strides[column_at] / size_of(type),
              head_.right.strides[term_at] / size_of(type)};
    if (!joins(head_.left, 0, first_row_, gemm.a.batch_stride) ||
        !joins(head_.left, first_row_, last_, gemm.a.outer_stride) ||
        !joins(head_.right, 0, first_row_, gemm.b.batch_stride))
      return false;
    const Cublas* const library = Cublas::wanted();
    if (library == nullptr) return false;
    const bool casts = routine_.only_casts && is_half(type) && casts_in_order();
    if (casts) gemm.results = type;
    gemm.result = of_.start(casts ? of_.access((&stage_)[1], 1) : of_.access(stage_, 2), nullptr).address;
    const index_t workspace = of_.take(Cublas::workspace_bytes);
    if (!of_.measures && !library->multiply(gemm, workspace)) return false;
    head_.given = gemm.result;
    return !of_.measures && (casts || routine_.stage_count == 1);
  }

  /// Whether an epilogue that only casts writes its results as the product would.
  bool casts_in_order() const {
    bool same = true;
    for (int loop = 0; loop <= last_; ++loop) {
      const int own = epilogue_loop(of_.kernel, &stage_, loop);
      same = same &&
             (own < 0 || of_(of_.access((&stage_)[1], 1).strides[own]) == of_(of_.access(stage_, 2).strides[loop]));
    }
    return same;
  }

  Operands& of_;
  const Routine& routine_;
  const Stage& stage_;
  int last_;  // the loop of the columns
  int first_row_ = last_;
  index_t batches_ = 1;
  ProductHead head_{};
};

/// Runs the stage that packs a convolution's weights.
template <Deferred = Deferred{}>
void pack_weights(Operands& of, const Stage& stage) {
  const ConvolutionShape shape = of.shape(stage);
  const index_t to = of.start(of.access(stage, 0), nullptr).address,
                from = of.start(of.access(stage, 1), nullptr).address;
  const index_t filters = shape.groups * shape.filters;
  const auto pack = [&]<class Word>(Word) {
    if (of.measures || sizeof(Word) != static_cast<std::size_t>(size_of(stage.dtype))) return;
    for_each(filters * shape.channels * shape.taps(),
             PackWeights<Word>{pointer_to<const Word>(from), pointer_to<Word>(to), Divider::by(filters),
                               Divider::by(shape.channels), shape.taps()});
  };
  pack(std::uint8_t{}), pack(std::uint32_t{}), pack(std::uint64_t{});
}

}  // namespace weft::detail::gpu
