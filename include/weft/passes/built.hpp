// Keeps a module as a constant between passes, each of which is a constant evaluation of its own.
#pragma once

#include <weft/passes/listing.hpp>

namespace weft::detail {

template <int Room>
struct Snapshot {
  Record records[Room];
  int operands[2 * Room], results[Room];
  unsigned char table[8 * Room];
  int size, result_count, room_needed;
  int note;  // what `build` returned, if anything
};

/// Holds nothing but `room_needed` if that is more than `Room`.
template <int Room, class Note>
constexpr Snapshot<Room> take_snapshot(Note (*build)(Module&, List<int>&)) {
  Module unit;
  List<int> results;
  Snapshot<Room> out{};
  if constexpr (std::is_void_v<Note>) {
    build(unit, results);
  } else {
    out.note = build(unit, results);
  }
  out.room_needed =
      larger(larger(unit.records.size, results.size), larger((unit.operands.size + 1) / 2, (unit.table.size + 7) / 8));
  if (out.room_needed > Room) return out;
  for (; out.size < unit.records.size; ++out.size) out.records[out.size] = unit.records.items[out.size];
  for (; out.result_count < results.size; ++out.result_count) out.results[out.result_count] = results[out.result_count];
  for (int i = 0; i < unit.operands.size; ++i) out.operands[i] = unit.operands.items[i];
  for (int i = 0; i < unit.table.size; ++i) out.table[i] = unit.table.items[i];
  return out;
}

template <class Source, int Room>
inline constexpr Snapshot<Room> snapshot_of = take_snapshot<Room>(Source::build);

/// What `Source::build(unit, results)` makes, in a constant evaluation of its own. `Source::room` is a guess at the
/// number of records; if it is too low, the module is built twice.
template <class Source>
struct Built {
  static constexpr int room = larger(Source::room, snapshot_of<Source, Source::room>.room_needed);
  static constexpr const auto& snapshot = snapshot_of<Source, room>;
  static constexpr Listing listing{snapshot.records, snapshot.operands, snapshot.table,
                                   snapshot.results, snapshot.size,     snapshot.result_count};
};

template <class Item, int Room>
struct Filled {
  Item items[Room];
  int size;
};
template <int Room, class Item>
constexpr Filled<Item, Room> filled_with(void (*fill)(List<Item>&)) {
  List<Item> list;
  fill(list);
  Filled<Item, Room> out{};
  out.size = list.size;
  for (int i = 0; i < list.size && list.size <= Room; ++i) out.items[i] = list.items[i];
  return out;
}
template <class Maker, int Room>
inline constexpr Filled<typename Maker::Item, Room> filled_by = filled_with<Room>(Maker::fill);

/// The same for the list that `Maker::fill` makes.
template <class Maker>
inline constexpr const auto& list_from = filled_by<Maker, larger(Maker::room, filled_by<Maker, Maker::room>.size)>;

/// The base of a source that is made from another.
template <class Source>
struct MadeFrom {
  static constexpr const Listing& before = Built<Source>::listing;
  static constexpr int room = (Built<Source>::snapshot.room_needed / 128 + 1) * 256;
};

}  // namespace weft::detail
