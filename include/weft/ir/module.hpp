// A traced program: each call is recorded once, in order, and named by a typed handle.
#pragma once

#include <cstddef>
#include <cstdint>

#include <weft/ir/graph.hpp>
#include <weft/tensor/shaped.hpp>

namespace weft {
namespace detail {

struct Module;
struct Storage;

/// A tensor while a procedure runs.
struct Register {
  std::byte* data;
  const index_t* strides;  // null if it is row-major
  index_t extents[max_rank];
};

/// What a `packed` record is given when it runs.
struct PackedCall {
  void (*origin)(Module&);
  int callee;
  const Register* arguments;
  Storage* results;
};

/// A size operand is a TensorType of this rank whose first extent is the value; a range has three.
inline constexpr int size_rank = -1, range_rank = -2;
/// The type of a record that is not a value.
inline constexpr StaticType no_type{DType::boolean, -3, nullptr};

constexpr int extent_count(int rank) { return rank == size_rank ? 1 : rank == range_rank ? 3 : larger(rank, 0); }

constexpr bool same_type(const StaticType& a, const StaticType& b) {
  bool same = a.dtype == b.dtype && a.rank == b.rank;
  for (int axis = 0; same && axis < extent_count(a.rank); ++axis) same = a.dims[axis] == b.dims[axis];
  return same;
}

/// The operands of one call, by position.
struct OperandValues {
  const TensorType* values;
  const int* ids;
  constexpr const TensorType& operator[](int position) const { return values[ids[position]]; }
};

/// An attribute of a call. The numbers of those whose `count` is -1 follow the call's operands, in order.
struct AttributeValue {
  const char* name;
  const index_t* values;
  int count;
};

/// What an op is to those who cut a program into blocks.
enum class Role : std::uint8_t {
  other,
  temporary,    // it exists only while a pass runs
  view,         // it costs no more to repeat than to read back
  cast,         // it only renames dimensions, and may give a symbol its value
  update,       // its first operand, with a part replaced; this can be done in place
  check,        // a Kernel that only validates
  product,      // the contraction primitive
  convolution,  // and the one over windows
  kernel,       // a hand-written Kernel that does more than validate
};

/// What an op's `Grad` is.
enum class Derivative : std::uint8_t {
  absent,
  rule,
  zero,
  straight,  // a rule that also holds if the result is rounded to integers
};

/// What passes can do with a call without knowing its C++ types. There is one for each op and operand types.
struct Descriptor {
  const char* name;
  int operand_count;  // of a packed call, the number of results
  StaticType result;
  TensorType (*infer)(OperandValues);
  bool expands;                                                  // whether `expand` or `emit` is set
  int (*expand)(Module&, const int* ids);                        // records its Lower, and returns the result's record
  int (*emit)(Graph&, const TensorType& result, OperandValues);  // adds its primitive or Kernel
  Role role;
  const AttributeValue* attributes;
  int attribute_count;
  void (*packed)(const PackedCall&);  // runs a `packed` record
  bool has_twin = false;              // it is another on a device, where other Kernels apply
  const Descriptor* twin = nullptr;
  Derivative derivative = Derivative::absent;
};

enum class RecordKind : std::uint8_t {
  input,         // a run-time tensor: buffer `bits`
  size_input,    // a run-time integer of dimension `type.dims[0]`
  literal,       // a scalar with these `bits`
  table,         // a tensor at byte `bits` of the table
  size_literal,  // the integer `bits`
  dimension,     // the constant or symbolic dimension `type.dims[0]`
  extent,        // axis `bits` of the operand
  arithmetic,    // two sizes and the operator `bits`
  range,         // start, stop and step, each -1 if absent
  number,        // a size or a scalar, converted to `type.dtype`
  call,
  output,     // result `bits` of the operand, which is an `invoke`, a `packed`, a `branch`, a `loop` or a `scan`
  invoke,     // the `close` of a function, and its arguments
  function,   // starts a function, which uses nothing from outside but other functions; `bits` is its `close`
  parameter,  // number `bits` of the function or region that has just started
  close,      // ends the function or region that starts at record `bits`; the operands are its results
  as_size,    // an int64 scalar, as a size
  region,     // starts an arm or the body of a loop; `bits` is its `close`
  packed,     // a C++ function; unless `bits` is 0 it is callee `bits - 1` of `origin`, and is never merged
  branch,     // a condition, and the `close` of each arm
  loop,       // the `close` of the test and of the step, and the first state
  scan,       // the `close` of the step, `bits` values of the first state, and the sequences
  turn,  // only in blocks: the operand's elements with axis 1 last, under its own extents; if `bits` is 1, the reverse
};

struct Record {
  RecordKind kind;
  StaticType type;
  index_t bits;
  int first_operand, count;
  const Descriptor* op;
  void (*origin)(Module&);  // traces the module in which a packed call was written

  /// Under GCC's UBSan, comparing `op` with null is not a constant expression.
  constexpr bool has_op() const { return kind == RecordKind::call || kind == RecordKind::packed; }
};

/// A run-time input. Its facts are the extents that are not constants and then, if it is strided, all strides.
struct Leaf {
  int record;
  int buffer;  // -1 for an integer
  int first_fact, fact_count;
  bool strided;
  int value_bytes;  // of a number held by value, else 0
  bool bound;       // it is fixed by `bind`
  bool looked_up;   // and is a large table that `take` reads, here or in another block
};

/// A subtree of a nested expression.
struct Occurrence {
  const void* type;
  int record;  // -1 if it has several results
  int parent, first_leaf, leaf_count;
  int first_record, end_record;    // those that tracing it added
  int first_result, result_count;  // among the module's `operands`
};

struct Module {
  List<Record> records;
  List<int> operands;
  List<Leaf> leaves;
  List<Occurrence> occurrences;
  List<unsigned char> table;
  int buffer_count = 0, fact_count = 0;
  int open_occurrence = -1;
  bool inlines = false;  // a call to a `fn` records its body instead of an `invoke`
  bool binds = false;    // the inputs that are added now are bound
  bool on_device = false;

  struct Function {
    const void* key;
    int close;
  };
  List<Function> functions;
  struct Binding {
    const void* key;
    int record;
  };
  List<Binding> bindings;  // of the `let`s outside any `fn`

  // A pointer to a function cannot lose its type in constant evaluation, so `origin` is run again at run time.
  void (*origin)(Module&) = nullptr;
  List<void (*)()> callees;

  constexpr int operand(int id, int position) const {
    return operands.items[records.items[id].first_operand + position];
  }

  constexpr int add(RecordKind kind, StaticType type, index_t bits = 0, const int* ids = nullptr, int count = 0,
                    const Descriptor* op = nullptr) {
    const int first = operands.size;
    for (int i = 0; i < count; ++i) operands.push(ids[i]);
    if (on_device && kind == RecordKind::call && op->has_twin) op = op->twin;
    return records.push({kind, type, bits, first, count, op, nullptr});
  }

  constexpr int open(RecordKind kind) { return add(kind, no_type, -1); }
  constexpr int close(int start, const int* results, int count) {
    records[start].bits = records.size;
    return add(RecordKind::close, no_type, start, results, count);
  }

  /// Appends the Lower of call `id`, and returns the record of its result.
  constexpr int expand(int id) {
    const bool before = inlines;
    inlines = true;
    const int result = records[id].op->expand(*this, operands.items + records[id].first_operand);
    inlines = before;
    return result;
  }

  /// Aligns the end of the table, and returns it.
  constexpr int start_table() {
    while (table.size % 8 != 0) table.push(0);
    return table.size;
  }

  constexpr int add_input(StaticType type, bool strided, int value_bytes = 0) {
    int facts = strided ? type.rank : 0;
    for (int axis = 0; axis < type.rank; ++axis) facts += type.dims[axis].is_constant() ? 0 : 1;
    leaves.push({records.size, buffer_count, fact_count, facts, strided, value_bytes, binds, false});
    fact_count += facts;
    return add(RecordKind::input, type, buffer_count++);
  }

  constexpr int add_size_input(StaticType type) {
    leaves.push({records.size, -1, fact_count++, 1, false, 0, binds, false});
    return add(RecordKind::size_input, type);
  }
};

/// Names one record of the module being traced.
struct Handle {
  Module* unit = nullptr;
  int id = -1;
};

}  // namespace detail

/// A run-time extent or integer inside a `fn` or a `Lower`.
template <Dim D>
struct SizeVar : detail::Handle {
  static constexpr Dim dim = D;

  /// `at = at + 1`.
  template <detail::ExtentLike Value>
    requires(D.is_dyn())
  constexpr SizeVar& operator=(const Value& value) {
    assign_size(*this, value);
    return *this;
  }
};

/// A floating C++ number inside a `fn` or a `Lower`. Like the number, it takes the type of the tensor it meets.
template <Element T>
struct NumberVar : detail::Handle {
  using number_type = T;
};

/// A tensor inside a `fn` or a `Lower`. Its type does not grow with the program, and using it twice shares it.
template <Element T, Dim... D>
struct Var : detail::Handle, Shaped<T, D...> {
  template <detail::AxisOf<sizeof...(D)> Axis>
  constexpr auto dim(Axis) const {
    return detail::typed_dim<Shaped<T, D...>, Axis, SizeVar>([&](int at) {
      return Handle{
          unit, unit->add(detail::RecordKind::extent, {DType::int64, detail::size_rank, this->dims + at}, at, &id, 1)};
    });
  }
};

}  // namespace weft
