// Plans each statement of a comprehension: as a convolution, a contraction, or a map and a reduction.
#pragma once

#include <weft/text/comprehension/ranges.hpp>
#include <weft/text/comprehension/windows.hpp>

namespace weft::detail::comprehension {

template <class Char>
class Planner {
 public:
  Algebra<Char> def;
  Steps<Char> out{def};
  Values<Char> values{def, out};

  constexpr Planner(const Char* text, std::size_t size, const Argument* arguments, int count) : def(text, size) {
    const Ranges<Char> ranges(def, arguments, count);
    if (def.failed()) return;
    for (int i = 0; i < def.operands.size; ++i)
      values.current.push(i < count ? out.call(Do::argument, {}, {}, {}, i) : -1);
    for (int i = 0; i < count; ++i) accept(i, arguments[i]);
    for (const Statement& own : def.statements) {
      if (!def.failed()) statement(own);
    }
  }

 private:
  /// A product: the factors that the reduced indices reach, those by which its sum can be scaled, and its guards.
  struct Product {
    List<int> factors, scales;  // a divisor is stored as `~id`
    List<Affine> facts;
  };

  Labels frame_;  // the left side's indices
  LabelSet reduced_ = 0;
  DType dtype_ = DType::float32;

  constexpr void accept(int number, const Argument& given) {
    const Operand& operand = def.operands[number];
    out.at = operand.at;
    bool known = true;
    for (int axis = 0; axis < operand.rank; ++axis) {
      const Expression& dim = def.nodes[operand.dims[axis]];
      const SizeName name =
          dim.form == Form::size ? def.size_names[static_cast<int>(dim.value)] : SizeName{{}, 0, -1, 0};
      known = known && ((given.type.dims[axis].is_constant() && is_fixed(operand.extents[axis])) ||
                        (name.operand == number && name.axis == axis));
    }
    if (given.kind == Argument::number) values.current[number] = out.call(Do::full, {number}, {}, operand.dtype);
    if (!known) values.current[number] = out.with_extents(Do::check_shape, number, operand);
  }

  constexpr void statement(const Statement& own) {
    const Operand& operand = def.operands[own.operand];
    def.first_index = own.first_index;
    def.index_count = own.index_count;
    frame_ = Labels{};
    reduced_ = own.reduced;
    dtype_ = operand.dtype;
    bool whole = true, plain = true;
    for (int axis = 0; axis < operand.rank; ++axis) {
      frame_.push(axis);
      whole = whole && covers(operand, axis);
      plain = plain && (is_fixed(operand.extents[axis]) || def.sizes.dim(operand.extents[axis]).is_symbol());
    }
    out.at = own.at;
    int value = reduced_ == 0       ? values.value(own.value, dtype_, frame_)
                : own.op == Do::add ? sum(own.value)
                                    : reduce(own.value, own.op);
    out.at = own.at;
    value = out.complete(value, def.nodes[own.value].indices, frame_);
    int& result = values.current[own.operand];
    if (own.defines) {
      result = whole && plain ? value : out.with_extents(Do::check_shape, value, operand);
    } else {
      if (own.fresh && !whole) result = out.with_extents(Do::broadcast_to, identity(own.op), operand);
      result = update(result, value, own.fresh ? Do::nothing : own.op, operand, 0);
    }
  }

  constexpr bool covers(const Operand& operand, int axis) const {
    return def.index(axis).start == 0 && def.index(axis).count == operand.extents[axis];
  }

  /// `old` with `value` combined into the part that the left side's indices cover, from `axis` on.
  constexpr int update(int old, int value, Do op, const Operand& operand, int axis) {
    if (axis == operand.rank) return op == Do::nothing ? value : out.call(op, {old, value});
    if (covers(operand, axis)) return update(old, value, op, operand, axis + 1);
    const int start = out.size(def.index(axis).start);
    const int part = out.call(Do::strided, {old, start, out.size(1), out.count(axis)}, out.one(axis));
    return out.call(Do::update_slice, {old, update(part, value, op, operand, axis + 1), start}, out.one(axis));
  }

  constexpr int identity(Do op) {
    if (op == Do::add || op == Do::multiply) return out.integer(dtype_, op == Do::add ? 0 : 1);
    const int nothing = out.call(Do::broadcast_to, {out.integer(dtype_, 0), out.size(0)});
    return out.call(op == Do::minimum ? Do::least : Do::greatest, {nothing}, out.one(0));
  }

  /// Whether a read in an expression has a reduced index beside another in a subscript.
  constexpr bool has_window(int id) const {
    const Expression& node = def.nodes[id];
    bool found = false;
    for (int i = 0; i < node.count && !found; ++i) {
      const Expression& part = def.nodes[def.child(id, i)];
      const bool mixed = (part.indices & reduced_) != 0 && (part.indices & ~reduced_) != 0;
      found = mixed && (part.affine >= 0 ? node.form == Form::read : has_window(def.child(id, i)));
    }
    return found;
  }
  /// Whether a reduction is over a window of few taps, which are faster as views than as a loop.
  constexpr bool unrolls(int id) const {
    constexpr index_t most_taps = 27, most_unrolled_terms = 400;
    index_t taps = 1;
    for (int i = 0; i < def.index_count && taps <= most_taps; ++i) {
      const Index& own = def.index(i);
      const bool known = is_fixed(own.start) && own.count > 0 && own.count <= most_taps;
      if (holds(reduced_, i)) taps *= known ? own.count : most_taps + 1;
    }
    return taps <= most_taps && taps * def.nodes[id].terms <= most_unrolled_terms && has_window(id);
  }
  /// Combines the values at each position of the reduced indices that are `left`.
  constexpr int unroll(int id, Do op, LabelSet left) {
    if (left == 0) return values.value(id, dtype_, frame_);
    Index& own = def.index(__builtin_ctzll(left));
    const Index whole = own;
    const LabelSet outer = std::exchange(values.unrolled, reduced_);
    int result = -1;
    for (own.count = 1; own.start < whole.start + whole.count; ++own.start) {
      const int part = unroll(id, op, left & (left - 1));
      result = result < 0 ? part : out.call(op, {result, part});
    }
    own = whole;
    values.unrolled = outer;
    return result;
  }

  /// Reduces the value at every point. A reduced index stays beside its neighbour in the largest read.
  constexpr int reduce(int id, Do op) {
    if (unrolls(id)) return unroll(id, op, reduced_);
    const LabelSet has = def.nodes[id].indices;
    const Labels order = values.natural_order(id);
    Labels frame;
    const auto add_reduced = [&](int from) {
      for (; from < order.size() && holds(reduced_, order[from]); ++from) frame.push(order[from]);
    };
    add_reduced(0);
    for (int label = 0; label < frame_.size(); ++label) {
      if (holds(has, label)) frame.push(label);
      add_reduced(order.find(label) + 1);
    }
    for (int label = 0; label < def.index_count; ++label) {
      if (holds(reduced_ & ~has, label)) frame.push(label);
    }
    const int all = out.complete(values.value(id, dtype_, frame), has, frame);
    if (!out.fits(frame.size())) return all;
    const Do how = op == Do::add        ? Do::sum
                   : op == Do::multiply ? Do::product
                   : op == Do::minimum  ? Do::least
                                        : Do::greatest;
    const int result = out.call(how, {all}, frame.positions(reduced_));
    return out.align(out.cast(result, how <= Do::product && !is_floating(dtype_) ? DType::int64 : dtype_, dtype_),
                     Labels{}.with(frame, ~reduced_), frame_);
  }

  /// Whether working out a node in the statement's type loses nothing but rounding.
  constexpr bool opens(const Expression& node) const {
    return node.pinned && (node.dtype == dtype_ || (is_floating(node.dtype) && is_floating(dtype_)));
  }
  constexpr bool is_zero(int id) const { return def.nodes[id].form == Form::literal && def.nodes[id].value == 0; }

  /// With `guards`, `condition ? x : 0` counts as `x`. Returns false if such a condition is more than its facts say.
  constexpr bool factorise(int id, Product& product, bool guards) {
    const Expression& node = def.nodes[id];
    if ((node.indices & reduced_) == 0) return product.scales.push(id), true;
    if (!opens(node) || node.form == Form::read) return product.factors.push(id), true;
    if (node.op == Do::multiply)
      return factorise(def.child(id, 0), product, guards) && factorise(def.child(id, 1), product, guards);
    if (node.op == Do::divide && is_floating(dtype_) && (def.nodes[def.child(id, 1)].indices & reduced_) == 0)
      return product.scales.push(~def.child(id, 1)), factorise(def.child(id, 0), product, guards);
    for (int arm = 1; guards && node.form == Form::choice && arm <= 2; ++arm) {
      if (is_zero(def.child(id, 3 - arm)))
        return def.list_facts(def.child(id, 0), arm == 1, product.facts) &&
               factorise(def.child(id, arm), product, guards);
    }
    return product.factors.push(id), true;
  }

  /// Takes the casts off two 8-bit factors of an `int32` product, and tells whether it is one.
  constexpr bool keep_bytes(const Product& product) const {
    bool bytes = dtype_ == DType::int32 && product.factors.size == 2;
    for (const int id : product.factors)
      bytes = bytes && def.nodes[id].form == Form::cast && def.nodes[id].dtype == dtype_ &&
              is_byte(def.nodes[def.child(id, 0)].dtype);
    for (int& id : product.factors) id = bytes ? def.child(id, 0) : id;
    return bytes;
  }

  constexpr int scaled(int value, const Product& product) {
    for (const int id : product.scales)
      value = out.call(id < 0 ? Do::divide : Do::multiply, {value, values.value(id < 0 ? ~id : id, dtype_, frame_)});
    return value;
  }

  constexpr int sum(int id) {
    const int tuned = product(id);
    return tuned >= 0 ? tuned : reduce(id, Do::add);
  }

  /// The sum of an expression through a tuned core, or -1 if it is no such product, nor a sum with one in it.
  constexpr int product(int id) {
    const Expression& node = def.nodes[id];
    if ((reduced_ & ~node.indices) != 0 || !opens(node)) return -1;
    if (node.op == Do::add || node.op == Do::subtract) {
      const int left = product(def.child(id, 0)), right = product(def.child(id, 1));
      if (left < 0 && right < 0) return -1;
      return out.call(node.op, {left < 0 ? reduce(def.child(id, 0), Do::add) : left,
                                right < 0 ? reduce(def.child(id, 1), Do::add) : right});
    }
    const int convolved = convolution(id);
    return convolved >= 0 ? convolved : contraction(id);
  }

  constexpr int convolution(int id) {
    Product product;
    if (!factorise(id, product, true) || product.factors.size != 2) return -1;
    LabelSet has = def.nodes[product.factors[0]].indices | def.nodes[product.factors[1]].indices;
    for (const int scale : product.scales) {
      if (product.facts.size > 0 && def.nodes[scale < 0 ? ~scale : scale].indices != 0)
        return -1;  // it may need the guard
      has |= def.nodes[scale < 0 ? ~scale : scale].indices;
    }
    const bool bytes = keep_bytes(product);
    for (int data = 0; data < 2 && has == def.nodes[id].indices; ++data) {
      Windows<Char> windows(def, product.factors[data], product.factors[1 - data], reduced_, product.facts);
      if (windows.matches()) return scaled(windows.plan(out, values, dtype_, bytes, frame_), product);
    }
    return -1;
  }

  /// Whether a value is a view of a tensor, so that a matrix product can read it where it lies.
  constexpr bool is_view(int id) const {
    bool view = def.nodes[id].form == Form::read;
    for (int axis = 0; view && axis < def.nodes[id].count; ++axis) {
      const Expression& subscript = def.nodes[def.child(id, axis)];
      view = subscript.affine >= 0 && (subscript.indices & (subscript.indices - 1)) == 0;
    }
    return view;
  }

  constexpr int contraction(int id) {
    Product product;
    factorise(id, product, false);
    const bool bytes = keep_bytes(product);
    LabelSet all = 0, shared = ~LabelSet{0};
    for (const int factor : product.factors) {
      all |= def.nodes[factor].indices;
      shared &= def.nodes[factor].indices;
    }
    if (all == shared || (product.factors.size > 2 && __builtin_popcountll(all) > max_rank)) return -1;
    // Storing a factor that is as large as the whole domain would take longer than the product.
    for (const int factor : product.factors) {
      if (def.nodes[factor].indices == all && !is_view(factor)) return -1;
    }
    List<int> operands;
    for (const int factor : product.factors)
      operands.push(values.value(factor, bytes ? def.nodes[factor].dtype : dtype_, values.natural_order(factor)));
    for (const int operand : operands) out.with(operand);
    const Labels result = Labels{}.with(frame_, all);
    for (int i = 0; i <= operands.size; ++i) {
      const Labels labels = i < operands.size ? values.natural_order(product.factors[i]) : result;
      if (i > 0) i < operands.size ? out.with(',') : out.with('-').with('>');
      for (int axis = 0; axis < labels.size(); ++axis) out.with('a' + labels[axis]);
    }
    return scaled(out.align(out.finish(Do::einsum, operands.size, dtype_), result, frame_), product);
  }
};

}  // namespace weft::detail::comprehension
