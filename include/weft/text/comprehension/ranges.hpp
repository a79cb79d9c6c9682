// Infers the range of each index of a comprehension, and with them the shapes of its tensors.
#pragma once

#include <weft/tensor/shaped.hpp>
#include <weft/text/comprehension/typing.hpp>

namespace weft::detail::comprehension {

/// What a comprehension is called with. A number has the type in which it is held.
struct Argument {
  enum Kind : std::uint8_t { tensor, number, other } kind;
  StaticType type;
};

template <class Char>
class Ranges {
 public:
  /// Without `arguments`, every size name is a symbol.
  constexpr Ranges(Algebra<Char>& definition, const Argument* arguments, int count)
      : def_(definition), typing_(definition) {
    if (!def_.failed()) bind(arguments, count);
    for (Statement& own : def_.statements) {
      if (!def_.failed()) typing_.statement(own);
      if (!def_.failed()) infer(own);
      if (def_.sizes.checks.size > 0) def_.fail(own.at, "a size overflows");
    }
    for (const Operand& operand : def_.operands) {
      if (!operand.defined) def_.fail(operand.at, "no statement defines the output ", operand.name);
    }
  }

 private:
  /// A subscript that must lie in `[0, extent)`.
  struct Limit {
    int read, axis, guard, affine;
    Ref extent;
  };

  Algebra<Char>& def_;
  Typing<Char> typing_;
  List<Limit> limits_;

  constexpr void bind(const Argument* arguments, int count) {
    if (count >= 0 && count != def_.inputs)
      return void(def_.fail(def_.operands[0].at, def_.name, " takes ", def_.inputs, " arguments, not ", count));
    for (int i = 0; i < count; ++i) check_argument(def_.operands[i], arguments[i]);
    // Of the dimensions that a name meets, a constant says most and `dyn` least.
    for (int pass = count < 0 ? 2 : 0; pass < 3 && !def_.failed(); ++pass) {
      for (int i = 0; i < def_.inputs; ++i) {
        for (int axis = 0; axis < def_.operands[i].rank; ++axis) {
          const Dim& dim = count < 0 ? dyn : arguments[i].type.dims[axis];
          if (pass == (dim.is_constant() ? 0 : dim.is_dyn() ? 2 : 1)) typing_.name_size(i, axis, dim);
        }
      }
    }
    for (int i = 0; i < def_.inputs && !def_.failed(); ++i) {
      Operand& operand = def_.operands[i];
      for (int axis = 0; axis < operand.rank; ++axis) {
        const Ref extent = operand.extents[axis] = typing_.size(operand.dims[axis]);
        const Dim& dim = count < 0 ? dyn : arguments[i].type.dims[axis];
        if (def_.at_least(extent, 1, -1)) def_.fail(operand.at, "an extent of ", operand.name, " is negative");
        if (is_fixed(extent) && dim.is_constant() && dim.constant != extent)
          def_.fail(def_.nodes[operand.dims[axis]].at, "this size is ", extent, ", but axis ", axis, " of ",
                    operand.name, " is ", dim.constant);
      }
    }
  }

  constexpr void check_argument(const Operand& operand, const Argument& given) {
    const DType dtype = given.type.dtype;
    const bool converts = given.kind == Argument::number && (is_floating(operand.dtype) || !is_floating(dtype));
    if (given.kind == Argument::other) def_.fail(operand.at, operand.name, " takes a tensor or a number");
    if (given.type.rank != operand.rank)
      def_.fail(operand.at, operand.name, " has ", operand.rank, " axes, but its argument has ", given.type.rank);
    if (dtype != operand.dtype && !converts)
      def_.fail(operand.at, operand.name, " holds ", name_of(operand.dtype), ", but its argument ", name_of(dtype),
                "; use cast<T>");
  }

  constexpr void add_limit(int read, int axis, int guard, Ref extent) {
    const int affine = def_.undivided(def_.child(read, axis), extent);
    if (affine >= 0) limits_.push({read, axis, guard, affine, extent});
  }
  constexpr void collect(int id, int guard) {
    const Expression& node = def_.nodes[id];
    for (int i = 0; i < node.count && node.affine < 0; ++i) {
      if (node.form == Form::read) add_limit(id, i, guard, def_.operands[static_cast<int>(node.value)].extents[i]);
      if (def_.nodes[def_.child(id, i)].count > 0) collect(def_.child(id, i), def_.guard_of(id, i, guard));
    }
  }

  constexpr void infer(const Statement& own) {
    Operand& operand = def_.operands[own.operand];
    limits_.size = 0;
    collect(own.value, -1);
    for (int i = own.first_clause; i < own.first_clause + own.clause_count; ++i) {
      if (def_.clauses[i].kind == Clause::exists) collect(def_.clauses[i].first, -1);
    }
    unsigned known = 0;  // the axes of the left side that have an extent
    for (int axis = 0; axis < operand.rank; ++axis) {
      if (own.defines && (!operand.typed || typing_.is_new_size(operand.dims[axis]))) continue;
      if (own.defines) operand.extents[axis] = typing_.size(operand.dims[axis]);
      known |= 1U << axis;
      add_limit(own.target, axis, -1, operand.extents[axis]);
    }
    while (!def_.failed() && round()) {
    }
    for (int i = 0; i < own.index_count; ++i) check_range(i, own, i < operand.rank && own.defines);
    for (int axis = 0; axis < operand.rank && own.defines && !def_.failed(); ++axis) {
      if ((known >> axis & 1U) != 0) continue;
      operand.extents[axis] = def_.index(axis).count;
      if (operand.typed) typing_.name_size(own.operand, axis, dyn);
    }
    operand.defined = true;
  }

  constexpr void check_range(int number, const Statement& own, bool shapes) {
    const Index& index = def_.index(number);
    if (!index.solved) {
      bool appears = false;
      for (const Limit& limit : limits_) appears = appears || def_.affines[limit.affine].factors[number] != 0;
      def_.fail(index.at, appears ? "the range of " : "nothing bounds ", index.name, appears ? " is ambiguous" : "",
                "; give it with: where ", index.name, " in 0:size");
    } else if (shapes && index.start != 0) {
      def_.fail(index.at, "the range of ", index.name, " must start at 0, since it defines ",
                def_.operands[own.operand].name);
    } else if (def_.at_least(index.count, 0, -1) && (index.count != 0 || !has_empty_size())) {
      def_.fail(index.at, "the range of ", index.name, " is empty");
    }
  }
  constexpr bool has_empty_size() const {
    bool found = false;
    for (const SizeName& size : def_.size_names) found = found || size.value == 0;
    return found;
  }

  /// Solves each index that is the only unknown of some limits. Returns whether there was one.
  constexpr bool round() {
    Ref counts[most_indices] = {};
    LabelSet found = 0, unknown = 0, given = 0;
    for (int i = 0; i < def_.index_count; ++i) {
      unknown |= def_.index(i).solved ? 0 : only(i);
      given |= def_.index(i).given ? only(i) : 0;
    }
    for (int at = 0; unknown != 0 && at < limits_.size; ++at) {
      const Limit limit = limits_[at];
      const LabelSet used = def_.nodes[def_.child(limit.read, limit.axis)].indices, open = used & unknown;
      if (open == 0 || (open & (open - 1)) != 0) continue;
      const int which = __builtin_ctzll(open);
      Ref count = limit.extent;
      if (def_.nodes[def_.child(limit.read, limit.axis)].form != Form::index &&
          !solve(limit, which, (used & given) != 0, count))
        continue;
      counts[which] = holds(found, which) && counts[which] != count
                          ? def_.sizes.make(SizeOp::minimum, counts[which], count)
                          : count;
      found |= open;
      if (!def_.at_least(def_.affines[limit.affine].factors[which], 0, -1))
        def_.nodes[limit.read].held |= 1U << limit.axis;
    }
    for (int i = 0; i < def_.index_count; ++i) {
      if (!holds(found, i)) continue;
      def_.index(i).solved = true;
      def_.index(i).count = counts[i];
    }
    return found != 0;
  }

  /// How many values from 0 on a limit allows index `which`. Where a `where` has asked for more than a tensor has, what
  /// a guard sees to does not count.
  constexpr bool solve(const Limit& limit, int which, bool widened, Ref& count) {
    bool bounded = false;
    for (int upper = 0; upper < 2; ++upper) {
      const Affine margin = def_.margin(def_.affines[limit.affine], limit.extent, upper == 1);
      const Ref factor = margin.factors[which];
      Ref room = 0;
      if (factor == 0 || (widened && def_.follows(margin, limit.guard)) || !def_.extreme(margin, room, 1, which))
        continue;
      if (def_.at_least(factor, 0, -1)) {
        const Ref step = def_.minus(0, factor);
        count = def_.over(def_.plus(room, def_.minus(step, 1)), step);
        bounded = true;
      } else if (def_.at_least(factor, 0) && def_.at_least(room, 0, -1) && !has_empty_size()) {
        const Word name = def_.index(which).name;
        def_.fail(def_.nodes[limit.read].at, "this read is out of range at ", name,
                  " = 0; guard it with ?: and give the range with: where ", name, " in 0:size");
      }
    }
    return bounded;
  }
};

/// The first mistake that a text has whatever its arguments.
template <class Char>
constexpr Message first_mistake(const Char* text, std::size_t size) {
  Algebra<Char> definition(text, size);
  const Ranges<Char> ranges(definition, nullptr, -1);
  return definition.mistake;
}

}  // namespace weft::detail::comprehension
