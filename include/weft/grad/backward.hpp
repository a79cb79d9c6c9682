// Writes the backward program of an opened module. It knows no C++ types, so it runs twice: first to list the typed
// steps that it takes, and again once those have been instantiated.
#pragma once

#include <weft/grad/flow.hpp>
#include <weft/passes/record_copier.hpp>

namespace weft::detail {

/// A typed step. All calls with one descriptor, and all records of one type, share theirs.
struct GradientStep {
  enum class Does : std::uint8_t {
    pull,     // from the seed, the result and the operands of call `record` to the gradient of operand `other`
    add,      // two gradients of `record`
    zeros,    // like `record`
    rename,   // gives a gradient of `other` the dimensions of `record`
    stack,    // an output of a scan: one `record` for each item of the sequence `other`
    reverse,  // such an output, or without `other` the sequence `record`
    refuse,   // `record` has no gradient
  };
  Does does;
  int record, other;
};
using GradientCode = int (*)(Module&, const int* ids);

template <Deferred = Deferred{}>
class Backward {
 public:
  List<GradientStep> steps;

  /// `code` has an entry for each of the `steps` of a run with `dry` set.
  constexpr Backward(const Listing& unit, Question question, Module& out, List<int>& results, bool dry,
                     const GradientCode* code)
      : unit_(unit),
        flow_(unit, question),
        copier_(unit, out),
        out_(out),
        dry_(dry),
        code_(code),
        gradients_(unit.size, -1),
        states_(unit.size, -1) {
    forward(0, unit.size, false);
    for (int i = 0; i < question.outputs; ++i) {
      const int seed = unit.results[question.outputs + i];
      give(unit.results[i], place(seed), seed);
    }
    backward(0, unit.size);
    for (int i = 2 * question.outputs; i < unit.result_count; ++i) {
      const int input = question.is_target(i) ? target_input(unit, i) : -1;
      results.push(!question.is_target(i) ? place(unit.results[i]) : gradient_of(input < 0 ? unit.results[i] : input));
    }
  }

 private:
  using Does = GradientStep::Does;

  constexpr int place(int id) const { return id < 0 ? -1 : copier_.place.items[id]; }
  constexpr const StaticType& type(int id) const { return unit_.records[id].type; }
  constexpr bool needed(int id) const { return flow_.needed.items[id]; }

  constexpr bool share_code(const GradientStep& a, const GradientStep& b) const {
    if (a.does == Does::pull)
      return a.other == b.other && same_address(unit_.records[a.record].op, unit_.records[b.record].op);
    return same_type(type(a.record), type(b.record)) && (a.other < 0) == (b.other < 0) &&
           (a.other < 0 || same_type(type(a.other), type(b.other)));
  }
  constexpr int take(const GradientStep& step, const int* ids) {
    int at = 0;
    while (at < steps.size && (steps.items[at].does != step.does || !share_code(steps.items[at], step))) ++at;
    if (at == steps.size) steps.push(step);
    return dry_ ? 0 : code_[at](out_, ids);
  }
  constexpr int take(Does does, int record, int other, int first, int second = -1) {
    const int ids[] = {first, second};
    return take({does, record, other}, ids);
  }
  constexpr void refuse(int id) { steps.push({Does::refuse, id, -1}); }

  /// A gradient of record `from`, as one of record `to`, which has the same value.
  constexpr int converted(int gradient, int from, int to) {
    if (same_type(type(from), type(to))) return gradient;
    if (type(to).rank > 0) return take(Does::rename, to, from, gradient);
    const bool is_real = is_floating(type(to).dtype);
    return out_.add(RecordKind::number, {is_real ? type(to).dtype : DType::float32, 0, type(to).dims}, 0, &gradient, 1);
  }
  /// Adds to the gradient of a record.
  constexpr void give(int id, int gradient, int from) {
    if (!needed(id) || gradient < 0) return;
    gradient = converted(gradient, from, id);
    gradients_[id] = gradients_[id] < 0 ? gradient : take(Does::add, id, -1, gradients_[id], gradient);
  }
  constexpr int zeros_like(int id) { return take(Does::zeros, id, -1, place(id)); }
  constexpr int gradient_of(int id) { return gradients_[id] < 0 ? zeros_like(id) : gradients_[id]; }

  /// How many outputs follow a record, or 0 if no gradient passes through any.
  constexpr int live_outputs(int owner) const {
    int count = 0;
    bool live = false;
    while (unit_.is(owner + 1 + count, RecordKind::output)) live |= needed(owner + 1 + count++);
    return live ? count : 0;
  }

  /// Copies records. A scan also gives the state at the start of each step. Copying `again` repeats no effect.
  constexpr void forward(int first, int last, bool again) {
    for (int id = first; id < last; ++id) {
      const Record& record = unit_.records[id];
      if (again && record.kind == RecordKind::packed && record.bits != 0) {
        if (!unit_.is(id + 1, RecordKind::output)) continue;
        refuse(id);
      }
      const int owner = record.kind == RecordKind::close ? flow_.owners[unit_.other_end(id)] : id;
      const bool keeps_states = owner >= 0 && unit_.is(owner, RecordKind::scan) && live_outputs(owner) > 0;
      if (!keeps_states) {
        copier_.copy(id);
      } else if (owner != id) {
        close_with_states(id, static_cast<int>(unit_.records[owner].bits));
      } else {
        id = copy_scan(id);
      }
    }
  }
  constexpr void close_with_states(int close, int carried) {
    const int open = unit_.other_end(close);
    List<int> ids;
    for (int i = 0; i < unit_.records[close].count; ++i) ids.push(place(unit_.operand(close, i)));
    for (int state = open + 1; state <= open + carried; ++state) {
      const int value = place(state);
      ids.push(type(state).rank == size_rank ? out_.add(RecordKind::number, whole_number, 0, &value, 1) : value);
    }
    copier_.place[close] = out_.close(place(open), ids.items, ids.size);
  }
  /// Returns its last output.
  constexpr int copy_scan(int scan) {
    const int open = unit_.other_end(unit_.operand(scan, 0)), outputs = live_outputs(scan);
    const auto carried = static_cast<int>(unit_.records[scan].bits);
    for (int id = scan; id <= scan + outputs; ++id) copier_.copy(id);
    for (int i = 0; i < carried; ++i)
      states_[open + 1 + i] =
          take(Does::stack, open + 1 + i, unit_.operand(scan, 1 + carried), place(scan), outputs + i);
    return scan + outputs;
  }

  constexpr void backward(int first, int last) {
    for (int id = last - 1; id >= first; --id) {
      const Record& record = unit_.records[id];
      if (record.kind == RecordKind::close) {
        id = unit_.other_end(id);
      } else if (record.kind >= RecordKind::packed) {
        pull_control(id);
      } else if (gradients_.items[id] >= 0 && record.kind == RecordKind::number) {
        give(unit_.operand(id, 0), gradients_[id], id);
      } else if (gradients_.items[id] >= 0 && record.kind == RecordKind::call) {
        pull_call(id);
      }
    }
  }

  constexpr void pull_call(int id) {
    const Record& record = unit_.records[id];
    if (record.op->derivative == Derivative::absent) return refuse(id);
    List<int> ids(record.count + 2, gradients_[id]);
    ids[1] = place(id);
    for (int i = 0; i < record.count; ++i) ids.items[2 + i] = place(unit_.operand(id, i));
    for (int i = 0; i < record.count; ++i) {
      const int source = unit_.operand(id, i);
      if (source >= 0 && needed(source) && follows(record, unit_.records[source]))
        give(source, take({Does::pull, id, i}, ids.items), source);
    }
  }

  constexpr void pull_control(int id) {
    const int outputs = live_outputs(id);
    if (outputs == 0) return;
    const bool scans = unit_.is(id, RecordKind::scan);
    if (!scans && !unit_.is(id, RecordKind::branch)) return refuse(id);
    const int start = unit_.other_end(unit_.operand(id, scans ? 0 : 1));
    // The values from around it that it reads.
    List<int> outer;
    const List<bool> listed(start, false);
    for (int user = start; user <= id + outputs; ++user) {
      const Record& record = unit_.records[user];
      const bool crosses = record.kind == RecordKind::output || record.kind == RecordKind::parameter;
      if (needed(user) && crosses && !is_floating(record.type.dtype)) return refuse(id);
      for (int i = 0; user < id && (needed(user) || record.kind > RecordKind::output) && i < record.count; ++i) {
        const int source = unit_.operand(user, i);
        if (source < 0 || source >= start || !needed(source) || std::exchange(listed[source], true)) continue;
        if (!is_floating(type(source).dtype)) return refuse(id);
        outer.push(source);
      }
    }
    const List<int> before(outer.size, -1);
    for (int i = 0; i < outer.size; ++i) before[i] = gradients_[outer[i]];
    scans ? pull_scan(id, outer) : pull_branch(id, outer, before);
  }

  /// Starts the copy of a region that recomputes its values.
  constexpr void repeat_region(int close) {
    int id = unit_.other_end(close) + 1;
    for (int inner = id; inner < close; ++inner) gradients_[inner] = -1;
    while (unit_.is(id, RecordKind::parameter)) ++id;
    forward(id, close, true);
  }
  constexpr int add_output(int owner, int position, int like) {
    return out_.add(RecordKind::output, type(like), position, &owner, 1);
  }

  /// The same branch again, whose arms give the gradients of `outer`.
  constexpr void pull_branch(int branch, const List<int>& outer, const List<int>& before) {
    int ids[] = {place(unit_.operand(branch, 0)), 0, 0};
    for (int arm = 1; arm <= 2; ++arm) {
      const int close = unit_.operand(branch, arm), open = out_.open(RecordKind::region);
      for (const int id : outer) gradients_[id] = -1;
      repeat_region(close);
      for (int i = 0; i < unit_.records[close].count; ++i)
        give(unit_.operand(close, i), gradients_[branch + 1 + i], branch + 1 + i);
      backward(unit_.other_end(close) + 1, close);
      List<int> results;
      for (const int id : outer) results.push(gradient_of(id));
      ids[arm] = out_.close(open, results.items, results.size);
    }
    const int again = out_.add(RecordKind::branch, no_type, 0, ids, 3);
    for (int i = 0; i < outer.size; ++i) gradients_[outer[i]] = add_output(again, i, outer[i]);
    for (int i = 0; i < outer.size; ++i) give(outer[i], before[i], outer[i]);
  }

  /// A scan from the last step to the first. It carries the gradients of the state and of `outer`, reads the old
  /// states, the items and the seeds of the stacked outputs, and stacks the gradients of the items.
  constexpr void pull_scan(int scan, const List<int>& outer) {
    const int close = unit_.operand(scan, 0), first = unit_.other_end(close) + 1, outputs = unit_.records[close].count;
    const int carried = static_cast<int>(unit_.records[scan].bits), parameters = unit_.records[scan].count - 1;
    List<int> live, seeded, items, ids(1, 0);
    for (int i = 0; i < carried; ++i) {
      if (!needed(first + i) && !needed(scan + 1 + i)) continue;
      live.push(i);
      ids.push(gradient_of(scan + 1 + i));
    }
    for (const int id : outer) ids.push(gradient_of(id));
    const int state = ids.size - 1;
    for (int i = 0; i < parameters; ++i) {
      const int sequence = unit_.operand(scan, 1 + larger(i, carried));
      ids.push(i < carried ? take(Does::reverse, first + i, sequence, states_[first + i])
                           : take(Does::reverse, sequence, -1, place(sequence)));
      if (i >= carried && needed(first + i)) items.push(i);
    }
    for (int i = carried; i < outputs; ++i) {
      if (gradients_[scan + 1 + i] < 0) continue;
      seeded.push(i);
      ids.push(take(Does::reverse, scan + 1 + i, -1, gradients_[scan + 1 + i]));
    }

    const int open = out_.open(RecordKind::region);
    const auto add_parameter = [&](int like) {
      return out_.add(RecordKind::parameter, type(like).rank < 0 ? whole_number : type(like),
                      out_.records.size - open - 1);
    };
    for (const int i : live) add_parameter(first + i);
    for (const int id : outer) gradients_[id] = add_parameter(id);
    for (int i = 0; i < parameters; ++i) copier_.place[first + i] = add_parameter(first + i);
    for (const int i : seeded) add_parameter(unit_.operand(close, i));
    for (int id = first; id < first + carried; ++id) {
      if (type(id).rank == size_rank)
        copier_.place[id] = out_.add(RecordKind::as_size, type(id), 0, &copier_.place[id], 1);
    }
    repeat_region(close);
    for (int at = 0; at < live.size; ++at) give(unit_.operand(close, live[at]), open + 1 + at, first + live[at]);
    for (int at = 0; at < seeded.size; ++at)
      give(unit_.operand(close, seeded[at]), open + 1 + state + parameters + at, unit_.operand(close, seeded[at]));
    backward(first, close);
    List<int> results;
    for (const int i : live) results.push(gradient_of(first + i));
    for (const int id : outer) results.push(gradients_[id]);
    for (const int i : items) results.push(gradient_of(first + i));
    ids[0] = out_.close(open, results.items, results.size);

    const int again = out_.add(RecordKind::scan, no_type, state, ids.items, ids.size);
    int position = 0;
    for (const int i : live) add_output(again, position++, first + i);
    for (const int id : outer) gradients_[id] = add_output(again, position++, id);
    for (const int i : items) add_output(again, position++, unit_.operand(scan, 1 + i));
    for (int at = 0; at < live.size; ++at) give(unit_.operand(scan, 1 + live[at]), again + 1 + at, first + live[at]);
    for (int at = 0; at < items.size; ++at) {
      const int sequence = unit_.operand(scan, 1 + items[at]);
      give(sequence, take(Does::reverse, sequence, -1, again + 1 + state + at), sequence);
    }
  }

  static constexpr StaticType whole_number{DType::int64, 0, nullptr};

  const Listing& unit_;
  const Flow<> flow_;
  RecordCopier copier_;
  Module& out_;
  bool dry_;
  const GradientCode* code_;
  List<int> gradients_;  // of each record, so far, or -1
  List<int> states_;     // of each state of a scan: its values, stacked
};

}  // namespace weft::detail
