// Adds nodes to the syntax tree, and knows what each name stands for.
#pragma once

#include <weft/text/scanner.hpp>

namespace weft::detail::text {

template <class Char>
class Builder : public Scanner<Char> {
 public:
  List<Node> nodes;  // the first is `None`, and stands in for whatever failed to parse
  List<int> children;
  List<Block> blocks;
  int main = 0;  // the block of `@main`, or of the only `def`

  constexpr Builder(const Char* text, std::size_t size) : Scanner<Char>(text, size) { add(Syntax::none, 0); }

 protected:
  using Scanner<Char>::fail;

  static constexpr int unknown = -1, being_defined = -2;

  int block_ = -1;     // that takes the steps; none does those inside a type
  List<int> pending_;  // the children of the nodes that are being read
  bool in_type_ = false;

  constexpr int child(int id, int position) const { return children.items[nodes.items[id].first + position]; }

  /// Adds a node whose children are what is pending from `mark` on.
  constexpr int gather(Syntax kind, int at, int mark, index_t value = 0, DType dtype = DType::boolean) {
    const int first = children.size;
    for (int i = mark; i < pending_.size; ++i) children.push(pending_.items[i]);
    pending_.size = mark;
    if (kind < Syntax::parameter || in_type_)
      return nodes.push({kind, dtype, at, -1, first, children.size - first, value, -1});
    Block& block = blocks.items[block_];
    ++block.step_count;
    return block.last_step =
               nodes.push({kind, dtype, at, block_, first, children.size - first, value, block.last_step});
  }
  template <class... Ids>
  constexpr int add(Syntax kind, int at, index_t value = 0, Ids... ids) {
    const int mark = pending_.size;
    (pending_.push(ids), ...);
    return gather(kind, at, mark, value);
  }

  /// `id`, which is about to be used as data.
  constexpr int data(int id) {
    if (nodes.items[id].kind != Syntax::function) return id;
    return fail(nodes[id].at, "a function can only be called, or given to while_loop or scan");
  }

  /// Variables and functions are named by `word`, and sizes by `packed`.
  constexpr void define(Word word, int node, index_t packed = 0) {
    const int bucket = bucket_of(word, packed);
    heads_[bucket] = names_.push({word, packed, node, bucket, heads_[bucket]});
  }
  constexpr int look_up(Word word, index_t packed = 0) const {
    int at = heads_[bucket_of(word, packed)];
    while (at >= 0 && !(names_.items[at].packed == packed && names_.items[at].word == word)) at = names_.items[at].next;
    return at < 0 ? unknown : names_.items[at].node;
  }
  constexpr int scope() const { return names_.size; }
  constexpr void leave(int scope) {
    for (; names_.size > scope; --names_.size) heads_[names_[names_.size - 1].bucket] = names_[names_.size - 1].next;
  }

  /// What the size name at `at` stands for.
  constexpr int size_named(index_t packed, int at) {
    const int node = look_up({}, packed);
    if (node != unknown) return node;
    return fail(at, "unknown size name ", word_at(this->text_, at),
                "; it must first stand alone in the type of a variable");
  }

  /// Gives each new size name that stands alone in `type` its extent in `value`.
  constexpr void name_sizes(int value, int type) {
    const Node node = nodes[type];
    for (int i = 0; i < node.count; ++i) {
      const Node part = nodes[child(type, i)];
      if (node.kind == Syntax::list) {
        name_sizes(add(Syntax::projection, part.at, i, value), child(type, i));
      } else if (part.kind == Syntax::name && look_up({}, part.value) == unknown) {
        define({}, add(Syntax::extent, part.at, i, value), part.value);
        nodes[child(type, i)].block = being_defined;
      }
    }
  }

  /// `value`, checked against `type`, whose sizes have been named.
  constexpr int checked(int value, int type) {
    const Node node = nodes[type];
    if (node.kind == Syntax::none) return value;
    const int mark = pending_.size;
    if (node.kind == Syntax::list) {
      const int whole = add(Syntax::check, node.at, 0, data(value), type);
      for (int i = 0; i < node.count; ++i)
        pending_.push(checked(add(Syntax::projection, node.at, i, whole), child(type, i)));
      return gather(Syntax::tuple, node.at, mark);
    }
    pending_.push(data(value));
    pending_.push(type);
    for (int i = 0; i < node.count; ++i) pending_.push(dimension(child(type, i), 0));
    return gather(Syntax::check, node.at, mark);
  }
  constexpr int annotated(int value, int type) {
    name_sizes(value, type);
    return checked(value, type);
  }

  /// Call last. Resolves each `@name`, and refuses recursion.
  constexpr void link() {
    for (int id = 0; id < nodes.size && !this->failed(); ++id) {
      if (nodes.items[id].kind != Syntax::function || nodes[id].value != unknown) continue;
      nodes[id].value = look_up(global_name(id));
      if (nodes[id].value == unknown) fail(nodes[id].at, "unknown function ", global_name(id));
    }
    for (int id = 0; id < nodes.size && !this->failed(); ++id) {
      if (nodes.items[id].kind != Syntax::apply) continue;
      const int arity = blocks[static_cast<int>(nodes[child(id, 0)].value)].arity;
      if (arity != nodes[id].count - 1)
        fail(nodes[id].at, "the function takes ", arity, " arguments, not ", nodes[id].count - 1);
    }
    if (this->failed()) return;
    main = names_.size == 1 ? 0 : look_up(word_of("@main"));
    if (main == unknown) fail(this->size_, "there is no def @main");
    const List<int> heights(blocks.size, 0);
    for (int block = 0; block < blocks.size && !this->failed(); ++block) measure(block, heights, 0, 0);
  }

 private:
  struct Name {
    Word word;
    index_t packed;
    int node, bucket, next;
  };
  static constexpr int buckets = 509;
  List<Name> names_;
  List<int> heads_{buckets, -1};

  static constexpr int bucket_of(Word word, index_t packed) {
    auto hash = static_cast<std::uint64_t>(packed);
    for (int i = 0; i < word.size; ++i) hash = hash * 31 + static_cast<unsigned char>(word.chars[i]);
    return static_cast<int>(hash % buckets);
  }

  constexpr Word global_name(int id) const { return this->name_at(nodes[id].at, 1); }

  /// How deep calls and arms nest from `block` on, which is reached `depth` deep by the function `from`.
  constexpr int measure(int block, const List<int>& heights, int depth, int from) {
    if (heights[block] == being_defined)
      return fail(nodes[from].at, "recursion is not supported: ", global_name(from), " calls itself");
    if (depth + larger(heights[block], 1) > most_nesting)
      return fail(nodes[from].at, "calls nest more than ", most_nesting, " deep");
    if (heights[block] > 0) return heights[block];
    heights[block] = being_defined;
    int below = 0;
    const auto reach = [&](int id) {
      if (nodes[id].kind == Syntax::function)
        below = larger(below, measure(static_cast<int>(nodes[id].value), heights, depth + 1, id));
    };
    for (int id = blocks[block].last_step; id >= 0 && !this->failed(); id = nodes.items[id].previous) {
      const Node& node = nodes.items[id];
      for (int i = 0; i < node.count && node.kind >= Syntax::call; ++i) reach(children.items[node.first + i]);
    }
    return heights[block] = below + 1;
  }

  /// The steps that work out a dimension of a type.
  constexpr int dimension(int id, int depth) {
    const Node node = nodes[id];
    if (depth > most_nesting) return fail(node.at, "a dimension has more than ", most_nesting, " operators in a row");
    if (node.kind == Syntax::name)
      return node.block == being_defined ? add(Syntax::any, node.at) : size_named(node.value, node.at);
    if (node.kind == Syntax::whole && node.value < 0 && depth == 0)
      return fail(node.at, "an extent is negative; write ? for any");
    if (node.kind == Syntax::whole || node.kind == Syntax::symbol || (node.kind == Syntax::any && depth == 0))
      return id;
    if (node.kind != Syntax::infix || !is_arithmetic(this->text_[node.at]))
      return fail(node.at, "a dimension is ?, or arithmetic on integers and size names");
    const int left = dimension(child(id, 0), depth + 1);
    return add(Syntax::infix, node.at, node.value, left, dimension(child(id, 1), depth + 1));
  }
};

}  // namespace weft::detail::text
