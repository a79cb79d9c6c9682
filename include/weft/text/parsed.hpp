// The syntax tree of a text, as constants under a short name.
#pragma once

#include <weft/text/parser.hpp>
#include <weft/text/spellings.hpp>

namespace weft::detail::text {

// Each step's templates have the program among their arguments. If its name held the text, compilers would spend time
// quadratic in the length on symbol names, three minutes for 1,000 ops. So it holds a hash, and a friend leads back.
template <std::uint64_t Hash>
struct Ticket {
  template <class>
  friend constexpr auto enrolled(Ticket);
};

template <Text Source>
struct Enrolled {
  static constexpr const char* chars = Source.chars;
  static constexpr std::size_t size = sizeof(Source.chars) - 1;
  static constexpr std::uint64_t hash = [] {
    std::uint64_t mixed = 14695981039346656037U;  // FNV-1a
    for (std::size_t at = 0; at < size && at <= most_bytes; ++at)
      mixed = (mixed ^ static_cast<unsigned char>(chars[at])) * 1099511628211U;
    return mixed + size;
  }();
  template <class>
  friend constexpr auto enrolled(Ticket<hash>) {
    return std::type_identity<Enrolled>{};
  }
};

template <int Room>
struct Frozen {
  Node nodes[Room];
  int children[Room];
  Block blocks[Room / 2 + 1];
  int node_count, block_count, main, room_needed;
  Message mistake;
};

/// Holds no tree if `room_needed` is more than `Room`.
template <int Room, class Char>
constexpr Frozen<Room> freeze_tree(const Char* text, std::size_t size, Spellings table) {
  const Parser<Char> parser(text, size, table);
  const int needed = larger(larger(parser.nodes.size, parser.children.size), 2 * parser.blocks.size);
  Frozen<Room> tree{{}, {}, {}, parser.nodes.size, parser.blocks.size, parser.main, needed, parser.mistake};
  if (needed > Room) return tree;
  for (int i = 0; i < parser.nodes.size; ++i) tree.nodes[i] = parser.nodes.items[i];
  for (int i = 0; i < parser.children.size; ++i) tree.children[i] = parser.children.items[i];
  for (int i = 0; i < parser.blocks.size; ++i) tree.blocks[i] = parser.blocks.items[i];
  return tree;
}

/// A text, parsed: once, unless it has more nodes than its length suggests.
template <std::uint64_t Hash, class... ExtraOps>
struct Parsed {
  using Source = typename decltype(enrolled<void>(Ticket<Hash>{}))::type;
  using rows = typename decltype(spellings<ExtraOps...>)::rows;
  static constexpr Language language = Language::relay;
  static constexpr const char* text = Source::chars;
  static constexpr Spellings table() { return spellings<ExtraOps...>.all(); }

  template <int Room>
  static constexpr Frozen<Room> attempt = freeze_tree<Room>(text, Source::size, table());
  static constexpr int guess = static_cast<int>(smaller<std::size_t>(Source::size, most_bytes)) / 6 + 32;
  static constexpr const auto& tree = attempt<larger(guess, attempt<guess>.room_needed)>;
  static constexpr Message message = tree.mistake;
  static constexpr int node_count = tree.node_count, block_count = tree.block_count, main = tree.main;

  static constexpr Node node(int id) { return tree.nodes[id]; }
  static constexpr int child(int id, int position) { return tree.children[tree.nodes[id].first + position]; }
  static constexpr Block block(int number) { return tree.blocks[number]; }
};

template <Text Source, class... ExtraOps>
using ParsedText = Parsed<Enrolled<Source>::hash, ExtraOps...>;

}  // namespace weft::detail::text
