// The direct method: a matrix product whose rows are the windows, read where they lie. Only a window that crosses an
// edge of the data is copied, with zeros for what is outside.
#pragma once

#include <weft/cpu/convolution/tile.hpp>

namespace weft::detail::inline WEFT_ISA::convolution {

/// Packs the weights of `count` filters as rows of `count`: one row for each tap, and within that for each channel.
template <class T>
void pack_filters(const ConvolutionShape& shape, const T* weights, index_t count, T* packed) {
  const index_t taps = shape.taps(), channels = shape.channels, terms = taps * channels;
  if (taps == 1) return simd::copy_strided(sizeof(T), weights, 1, terms, packed, count, 1, terms, count);
  for (index_t channel = 0; channel < channels; ++channel) {
    simd::copy_strided(sizeof(T), weights + channel * taps, 1, terms, packed + channel * count, channels * count, 1,
                       taps, count);
  }
}

/// Each group's filters are cut into panels, and a panel lies where its first filter did.
template <class T>
void pack_direct(const ConvolutionShape& shape, const T* weights, T* packed) {
  const index_t terms = shape.taps() * shape.channels;
  for (index_t group = 0; group < shape.groups; ++group) {
    for (index_t column = 0; column < shape.filters; column += panel_columns<T>) {
      const index_t at = (group * shape.filters + column) * terms;
      pack_filters(shape, weights + at, smaller(panel_columns<T>, shape.filters - column), packed + at);
    }
  }
}

template <class T>
class Direct {
 public:
  /// Takes its memory from `carver`.
  Direct(const ConvolutionShape& shape, Carver& carver)
      : shape_(shape), copies_(carver.take<T>(most_copied * copy_stride)) {}

  /// Overwrites a region of the result. The data's channels are contiguous.
  WEFT_NOINLINE void run(const Image<const T>& data, const T* packed, const Image<T>& result, const Region& region) {
    data_ = &data;
    packed_ = packed;
    first_filter_ = region.first[channel_at];
    end_filter_ = region.end(channel_at);
    // Along each axis, the windows from `low` to below `high` are inside the data.
    index_t low[3], high[3];
    for (int i = 0; i < 3; ++i) {
      const WindowAxis& axis = shape_.axes[i];
      low[i] = -floor_divide(-axis.before, axis.stride);
      high[i] = floor_divide(axis.input + axis.before - axis.span(), axis.stride) + 1;
    }
    index_t at[channel_at], corner[channel_at];
    const auto move = [&](int i) {
      corner[i + 1] = at[i + 1] * shape_.axes[i].stride - shape_.axes[i].before;
      return at[i + 1] >= low[i] && at[i + 1] < high[i];
    };
    inner_ = outer_ = 0;
    for (at[0] = region.first[0]; at[0] < region.end(0); ++at[0]) {
      corner[0] = at[0];
      for (at[1] = region.first[1]; at[1] < region.end(1); ++at[1]) {
        for (at[2] = region.first[2]; at[2] < region.end(2); ++at[2]) {
          const bool in_depth = move(0), in_height = move(1);
          for (at[3] = region.first[3]; at[3] < region.end(3);) {
            const bool inside = move(2) && in_depth && in_height;
            T* const to = result.data + result.offset(at);
            at[3] += inside ? add_inner(corner, to, result.strides[3], smaller(high[2], region.end(3)) - at[3])
                            : add_outer(corner, to);
            if (inner_ == most_inner || outer_ == most_copied) flush();
          }
        }
      }
    }
    flush();
  }

 private:
  static constexpr index_t most_inner = 264, most_copied = 48;
  /// The most terms that are added up before their sum joins the result.
  static constexpr index_t most_terms = 256, copy_stride = most_terms + 64 / sizeof(T);

  /// A place in a window: a tap along each axis, and a channel of the group.
  struct Term {
    index_t taps[3], channel;
  };

  /// Lists up to `count` windows along a row, and returns how many.
  index_t add_inner(const index_t* corner, T* to, index_t to_step, index_t count) {
    count = smaller(count, most_inner - inner_);
    const index_t from = data_->offset(corner), step = data_->strides[3] * shape_.axes[2].stride, first = inner_;
    for (index_t i = 0; i < count; ++i) {
      inner_from_[first + i] = data_->data + (from + i * step);
      inner_to_[first + i] = to + i * to_step;
    }
    inner_ += count;
    return count;
  }
  index_t add_outer(const index_t* corner, T* to) {
    for (int axis = 0; axis < channel_at; ++axis) corners_[outer_][axis] = corner[axis];
    outer_from_[outer_] = copies_ + outer_ * copy_stride;
    outer_to_[outer_++] = to;
    return 1;
  }

  /// Calls `visit(term, count)` for each tap that has some of `count` terms from `term` on. Returns the next term.
  template <class Visit>
  WEFT_INLINE Term for_each_tap(Term term, index_t count, Visit visit) const {
    while (count > 0) {
      const index_t taken = smaller(count, shape_.channels - term.channel);
      visit(term, taken);
      count -= taken;
      if ((term.channel += taken) < shape_.channels) break;
      term.channel = 0;
      for (int i = 2; ++term.taps[i] == shape_.axes[i].filter && i > 0; --i) term.taps[i] = 0;
    }
    return term;
  }

  WEFT_INLINE index_t offset_of(const Term& term) const {
    index_t offset = term.channel;
    for (int i = 0; i < 3; ++i) offset += term.taps[i] * shape_.axes[i].dilation * data_->strides[i + 1];
    return offset;
  }

  /// Copies some terms of the windows that cross an edge.
  WEFT_NOINLINE void copy_outer(const Term& first, index_t count, index_t channel) {
    constexpr int lanes = simd::native_lanes<T>;
    index_t done = 0;
    for_each_tap(first, count, [&](const Term& term, index_t taken) WEFT_INLINE_LAMBDA {
      const index_t offset = offset_of(term) + channel, whole = taken / lanes * lanes;
      // A corner from `low` to `low + extent` puts this tap inside.
      index_t low[3], extent[3];
      for (int i = 0; i < 3; ++i) low[i] = -term.taps[i] * shape_.axes[i].dilation, extent[i] = shape_.axes[i].input;
      for (index_t row = 0, rows = outer_; row < rows; ++row) {
        bool inside = true;
        WEFT_UNROLL
        for (int i = 0; i < 3; ++i)
          inside &= static_cast<std::uint64_t>(corners_[row][i + 1] - low[i]) < static_cast<std::uint64_t>(extent[i]);
        // A row has room for a vector past its end.
        T* const to = copies_ + row * copy_stride + done;
        if (!inside) {
          for (index_t i = 0; i < taken; i += lanes) simd::store(to + i, simd::opaque(simd::Pack<T, lanes>{}));
          continue;
        }
        const T* const from = data_->data + (data_->offset(corners_[row]) + offset);
        for (index_t i = 0; i < whole; i += lanes) simd::store(to + i, simd::opaque(simd::load<lanes>(from + i)));
        if (whole < taken) simd::store(to + whole, simd::load<lanes>(from + whole, static_cast<int>(taken - whole)));
      }
      done += taken;
    });
  }

  /// Works out the listed windows.
  WEFT_NOINLINE void flush() {
    const index_t filters = shape_.filters;
    for (index_t group = first_filter_ / filters; inner_ + outer_ > 0 && group * filters < end_filter_; ++group)
      multiply_group(group, larger(group * filters, first_filter_), smaller((group + 1) * filters, end_filter_));
    inner_ = outer_ = 0;
  }

  WEFT_COLD void clear(index_t first_filter, index_t end_filter) const {
    for (index_t row = 0; row < inner_ + outer_; ++row) {
      T* const to = row < inner_ ? inner_to_[row] : outer_to_[row - inner_];
      product::fill_with_zeros<T>({to + first_filter, 0, 1}, 1, end_filter - first_filter);
    }
  }

  WEFT_INLINE void multiply_group(index_t group, index_t first_filter, index_t end_filter) {
    const index_t terms = shape_.taps() * shape_.channels, channel = group * shape_.channels;
    if (terms == 0) return clear(first_filter, end_filter);
    const index_t chunks = (terms + most_terms - 1) / most_terms;
    const index_t chunk = product::round_up((terms + chunks - 1) / chunks, 16);
    Term term{};
    for (index_t done = 0; done < terms; done += chunk) {
      const TermRun copied{0, smaller(chunk, terms - done)};
      if (outer_ > 0) copy_outer(term, copied.end, channel);
      TermRun* end = runs_;
      term = for_each_tap(term, copied.end, [&](const Term& tap, index_t taken) WEFT_INLINE_LAMBDA {
        const index_t first = offset_of(tap) + channel;
        if (end == runs_ || end[-1].end != first) (end++)->first = first;
        end[-1].end = first + taken;
      });
      for (index_t column = first_filter; column < end_filter; column += panel_columns<T>) {
        const index_t width = smaller(panel_columns<T>, end_filter - column);
        // Next comes the panel beside this one, or the first one's next terms, or what follows the last.
        const index_t next = column + width < end_filter ? (column + width) * terms + done * width
                             : done + chunk < terms      ? first_filter * terms + (done + chunk) * width
                                                         : end_filter * terms;
        Panel<T> panel{runs_, end, packed_ + column * terms + done * width, width, column, done > 0, {}};
        panel.upcoming = fetch_over(packed_, next, inner_ + outer_);
        multiply_rows(panel, inner_from_, inner_to_, inner_);
        panel.runs = &copied;
        panel.runs_end = &copied + 1;
        multiply_rows(panel, outer_from_, outer_to_, outer_);
      }
    }
  }

  const ConvolutionShape& shape_;
  T* copies_;
  const Image<const T>* data_ = nullptr;
  const T* packed_ = nullptr;
  index_t first_filter_ = 0, end_filter_ = 0;
  index_t inner_ = 0, outer_ = 0;  // how many windows are listed that lie inside the data, and that do not
  const T *inner_from_[most_inner], *outer_from_[most_copied];
  T *inner_to_[most_inner], *outer_to_[most_copied];
  index_t corners_[most_copied][channel_at];
  TermRun runs_[most_terms];
};

}  // namespace weft::detail::inline WEFT_ISA::convolution
