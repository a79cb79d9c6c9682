// Gets from the records of a finished module back to C++ types.
#pragma once

#include <tuple>
#include <utility>

#include <weft/passes/built.hpp>
#include <weft/passes/pattern.hpp>

namespace weft::detail {

template <class Source, int Id>
inline constexpr const Record& record_at = Built<Source>::listing.records[Id];

/// A Dim as integers, from which nvcc can spell it.
template <auto... Members>
struct DimMembers {
  static constexpr Dim dim{Members...};
  using extent = StaticExtent<spelled_dim<Members...>>;
  using size = SizeVar<spelled_dim<Members...>>;
};
template <DType Element, class... Dims>
struct VarOf {
  using type = Var<element_for<Element>, Dims::dim...>;
};

// What follows gets a type for each record, and so has no function and no variable. GCC would mangle the name of each,
// which spells every pass so far, and takes milliseconds for a name of over 4 KB.

template <class Source>
inline constexpr const Record* records_of = Built<Source>::listing.records;

constexpr const Dim& record_dim(const Record* records, int id, int axis) { return records[id].type.dims[axis]; }

template <class Source, int Id, int Axis>
using DimAt =
    DimMembers<record_dim(records_of<Source>, Id, Axis).constant, record_dim(records_of<Source>, Id, Axis).divisor,
               record_dim(records_of<Source>, Id, Axis).term0, record_dim(records_of<Source>, Id, Axis).term1,
               record_dim(records_of<Source>, Id, Axis).term2, record_dim(records_of<Source>, Id, Axis).name0,
               record_dim(records_of<Source>, Id, Axis).name1, record_dim(records_of<Source>, Id, Axis).name2,
               record_dim(records_of<Source>, Id, Axis).name3>;

enum class Sort : std::uint8_t { absent, dimension, size, range, tensor };
constexpr Sort sort_of(const Record* records, int id) {
  if (id < 0) return Sort::absent;
  if (records[id].kind == RecordKind::dimension) return Sort::dimension;
  return records[id].type.rank == size_rank    ? Sort::size
         : records[id].type.rank == range_rank ? Sort::range
                                               : Sort::tensor;
}

template <class Source, int Id, Sort = sort_of(records_of<Source>, Id), class = void>
struct TracedRecord {
  using type = None;
};
/// The traced type of a record.
template <class Source, int Id>
using TracedAt = typename TracedRecord<Source, Id>::type;

template <class Source, int Id>
struct TracedRecord<Source, Id, Sort::dimension> {
  using type = typename DimAt<Source, Id, 0>::extent;
};
template <class Source, int Id>
struct TracedRecord<Source, Id, Sort::size> {
  using type = typename DimAt<Source, Id, 0>::size;
};
template <class Source, int Id>
struct TracedRecord<Source, Id, Sort::range> {
  template <int Part>
  using At = TracedAt<Source, Built<Source>::listing.operand(Id, Part)>;
  using type = RangeVar<At<0>, At<1>, At<2>>;
};
template <class Source, int Id>
struct TracedRecord<Source, Id, Sort::tensor>
    : TracedRecord<Source, Id, Sort::tensor, std::make_integer_sequence<int, records_of<Source>[Id].type.rank>> {};
template <class Source, int Id, int... Axis>
struct TracedRecord<Source, Id, Sort::tensor, std::integer_sequence<int, Axis...>>
    : VarOf<records_of<Source>[Id].type.dtype, DimAt<Source, Id, Axis>...> {};

template <class Key, class Given>
struct NumberFrom {
  using type = NumberAttribute<Key, SizeVar<Given::dim>>;
};
template <class Key, TensorLike Given>
struct NumberFrom<Key, Given> {
  using type = NumberAttribute<Key, NumberVar<typename Given::element_type>>;
};

/// Attribute `Which` of a call, whose key is `Key`.
template <class Source, int Id, int Which, class Key, int Count = records_of<Source>[Id].op->attributes[Which].count,
          class = std::make_integer_sequence<int, larger(Count, 0)>>
struct AttributeAt;
template <class Source, int Id, int Which, class Key, int Count, int... At>
struct AttributeAt<Source, Id, Which, Key, Count, std::integer_sequence<int, At...>> {
  using type = Attribute<Key, records_of<Source>[Id].op->attributes[Which].values[At]...>;
};
template <class Source, int Id, int Which, class Key>
struct AttributeAt<Source, Id, Which, Key, -1, std::integer_sequence<int>>
    : NumberFrom<Key, TracedAt<Source, Built<Source>::listing.operand(
                                           Id, attribute_operand(*records_of<Source>[Id].op, Which))>> {};

/// The type of what a placeholder binds: a record, or the attributes of a call.
template <class Source, int Id, bool IsAttributes, class Keys, class = void>
struct BoundAt : TracedRecord<Source, Id> {};
template <class Source, int Id, class Keys>
struct BoundAt<Source, Id, true, Keys>
    : BoundAt<Source, Id, true, Keys, std::make_integer_sequence<int, records_of<Source>[Id].op->attribute_count>> {};
template <class Source, int Id, class... Keys, int... Which>
struct BoundAt<Source, Id, true, Types<Keys...>, std::integer_sequence<int, Which...>> {
  template <int At>
  using Key = std::tuple_element_t<find_key(Types<Keys...>{}, records_of<Source>[Id].op->attributes[At].name),
                                   std::tuple<Keys...>>;
  using type = Attrs<typename AttributeAt<Source, Id, Which, Key<Which>>::type...>;
};

}  // namespace weft::detail
