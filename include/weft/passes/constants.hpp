// Reads the constants of a module, however they are written. An element is held as a `literal` record holds it, and
// an `f16` or `bf16` as a `float`.
#pragma once

#include <bit>
#include <cstdint>

#include <weft/passes/listing.hpp>

namespace weft::detail {

/// An element, if it is certain to be what a kernel would give.
struct Exact {
  bool ok;
  index_t bits;
};
inline constexpr Exact inexact{false, 0};

constexpr bool is_unsigned(DType dtype) { return dtype >= DType::uint8 && dtype <= DType::uint64; }

/// The low bits of `value`, as an integer of this type.
constexpr index_t wrapped(std::uint64_t value, DType dtype) {
  const int spare = 64 - 8 * size_of(dtype);
  return is_unsigned(dtype) ? static_cast<index_t>(value << spare >> spare)
                            : static_cast<index_t>(value << spare) >> spare;
}

constexpr double as_double(index_t bits, DType dtype) {
  if (dtype == DType::float64) return std::bit_cast<double>(bits);
  if (is_floating(dtype)) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  return dtype == DType::uint64 ? static_cast<double>(static_cast<std::uint64_t>(bits)) : static_cast<double>(bits);
}

/// Whether a floating element is 0 or so far from the limits of its type that arithmetic on it is a constant
/// expression, and does not depend on how denormals are treated.
constexpr bool is_ordinary(index_t bits, DType dtype) {
  const index_t exponent = dtype == DType::float64 ? (bits >> 52 & 2047) - 1023 : (bits >> 23 & 255) - 127;
  return (bits & (dtype == DType::float64 ? INT64_MAX : INT32_MAX)) == 0 ||
         absolute(exponent) < (dtype == DType::float64 ? 500 : 127);
}

/// How many bits of precision a finite number needs.
constexpr int significant_bits(double value) {
  return 53 - std::countr_zero(std::bit_cast<std::uint64_t>(value) | std::uint64_t{1} << 52);
}

/// A finite `value` in a floating type. An `f16` or a `bf16` is never rounded.
constexpr Exact rounded(double value, DType dtype) {
  if (dtype == DType::float64) return {true, std::bit_cast<index_t>(value)};
  const double size = absolute(value), most = dtype == DType::float16 ? 0x1p14 : 0x1p126;
  if (size != 0 && (size > most || size * most < 1)) return inexact;
  if (is_half(dtype) && significant_bits(value) > (dtype == DType::float16 ? 11 : 8)) return inexact;
  return {true, std::bit_cast<std::uint32_t>(static_cast<float>(value))};
}

/// `cast`, short of saturating, and of rounding an integer.
constexpr Exact converted(Exact value, DType from, DType to) {
  if (!value.ok || from == to) return value;
  if (is_floating(from) && !is_ordinary(value.bits, from)) return inexact;
  const double number = as_double(value.bits, from);
  if (to == DType::boolean) return {true, number != 0 ? 1 : 0};
  if (!is_floating(from) && !is_floating(to)) return {true, wrapped(static_cast<std::uint64_t>(value.bits), to)};
  if (!is_floating(from) && absolute(number) > (to == DType::float64 ? 0x1p52 : 0x1p24)) return inexact;
  if (is_floating(to)) return rounded(number, to);
  if (absolute(number) > 0x1p62 || (is_unsigned(to) && number < 0)) return inexact;
  const auto whole = static_cast<index_t>(number);
  return {wrapped(static_cast<std::uint64_t>(whole), to) == whole, whole};
}

constexpr Exact table_element(const unsigned char* table, DType dtype, index_t position) {
  std::uint64_t bits = 0;
  for (int size = size_of(dtype), byte = size - 1; byte >= 0; --byte) bits = bits << 8 | table[position * size + byte];
  return {!is_half(dtype), is_integer(dtype) ? wrapped(bits, dtype) : static_cast<index_t>(bits)};
}

/// Element `position` of a record that is a number, a size or a table written in the source.
constexpr Exact constant_element(const Listing& unit, int id, index_t position = 0) {
  const Record& record = unit.records[id];
  if (record.kind == RecordKind::literal || record.kind == RecordKind::size_literal) return {true, record.bits};
  if (record.kind == RecordKind::table) return table_element(unit.table + record.bits, record.type.dtype, position);
  if (record.type.rank == size_rank && record.type.dims[0].is_constant()) return {true, record.type.dims[0].constant};
  if (record.kind == RecordKind::arithmetic) {
    const Exact a = constant_element(unit, unit.operand(id, 0)), b = constant_element(unit, unit.operand(id, 1));
    if (!a.ok || !b.ok || a.bits != static_cast<int>(a.bits) || b.bits != static_cast<int>(b.bits)) return inexact;
    return {true, arithmetic(static_cast<char>(record.bits), a.bits, b.bits, floor_divide)};
  }
  if (record.kind != RecordKind::number && !calls(record, "cast")) return inexact;
  const Record& operand = unit.records[unit.operand(id, 0)];
  const DType from = operand.type.dtype, to = record.type.dtype;
  // `constant<T>` writes a table, and a cast of it from the type in which T is computed.
  if (record.kind == RecordKind::call &&
      (operand.kind != RecordKind::table || from != (is_half(to) ? DType::float32 : to)))
    return inexact;
  const Exact given = constant_element(unit, unit.operand(id, 0), position), result = converted(given, from, to);
  // A size that does not fit its element type is an error.
  const bool overflows = operand.type.rank == size_rank && !is_floating(to) &&
                         (result.bits != given.bits || (is_unsigned(to) && given.bits < 0));
  return overflows ? inexact : result;
}

constexpr bool is_constant(const Listing& unit, int id) {
  const Record& record = unit.records[id];
  if (record.kind == RecordKind::table) return !is_half(record.type.dtype);
  if (!is_spelling(record) && !(calls(record, "cast") && unit.is(unit.operand(id, 0), RecordKind::table))) return false;
  const index_t count = static_count(record.type);
  for (index_t position = 0; position < count; ++position) {
    if (!constant_element(unit, id, position).ok) return false;
  }
  return true;
}

}  // namespace weft::detail
