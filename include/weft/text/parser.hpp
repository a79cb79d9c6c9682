// The grammar of Relay's text form. It runs in constant evaluation and at run time alike.
#pragma once

#include <utility>

#include <weft/text/terminals.hpp>

namespace weft::detail::text {

template <class Char>
class Parser : public Terminals<Char> {
  using Base = Terminals<Char>;
  using Base::add, Base::at_, Base::block_, Base::data, Base::expect, Base::expected, Base::fail, Base::failed,
      Base::gather, Base::in_type_, Base::more, Base::next, Base::pass, Base::peek, Base::pending_, Base::take,
      Base::text_;
  using Base::depth_, Base::element_type, Base::enter, Base::in_attribute_, Base::infix, Base::number,
      Base::refuse_keyword, Base::sigil_name, Base::string;

 public:
  using Base::blocks, Base::nodes;

  constexpr Parser(const Char* text, std::size_t size, Spellings table) : Base(text, size, table) {
    if (take('#', '[')) this->version();
    while (at_ < this->size_) definition();
    this->link();
  }

 private:
  bool names_symbols_ = false;  // inside `match_cast`, a new size name is weft's symbol

  constexpr void definition() {
    const int at = at_;
    if (take('#', '[')) fail(at, "a metadata section is not supported; pass constants as parameters");
    refuse_keyword(peek(), at_);
    if (!take("def")) expected("def");
    const Word name = sigil_name('@');
    if (this->look_up(name) != Base::unknown) fail(at, name, " is defined twice");
    this->define(name, blocks.size);
    function(at);
  }

  /// Reads the parameters, if `with_head`, and the body.
  constexpr int function(int at, bool with_head = true) {
    const int outer = block_, scope = this->scope(), mark = pending_.size;
    const bool was_in_attribute = std::exchange(in_attribute_, false);
    const int self = block_ = blocks.push({outer, 0, 0, -1, 0, 0});
    int returns = 0;
    if (with_head) {
      parameters();
      if (take('-', '>')) returns = type();
    }
    blocks[self].signature = gather(Syntax::list, at, mark);
    const int result = this->annotated(data(with_head || !(peek() == "if") ? braces() : expression()), returns);
    blocks[self].result = result;
    this->leave(scope);
    block_ = outer;
    in_attribute_ = was_in_attribute;
    return add(Syntax::function, at, self);
  }

  /// Leaves their types pending.
  constexpr void parameters() {
    if (next() == '[' || next() == '<') fail(at_, "type parameters are not supported; leave the annotation out");
    const int mark = pending_.size;
    List<Word> names;
    List<int> values;
    expect('(');
    for (bool first = true; more(')', first); first = false) {
      if (is_letter(next()) && this->assigns(peek())) {  // such as Primitive=1, which only Relay's own passes read
        attribute();
        continue;
      }
      const int at = at_, position = names.push(sigil_name('%'));
      values.push(add(Syntax::parameter, at, position));
      if (!failed() && this->look_up(names[position]) >= values[0])
        fail(at, "two parameters are named ", names[position]);
      this->define(names[position], values[position]);
      pending_.push(take(':') ? type() : 0);
    }
    blocks[block_].arity = names.size;
    for (int i = 0; i < names.size; ++i) this->name_sizes(values[i], pending_[mark + i]);
    for (int i = 0; i < names.size; ++i) this->define(names[i], this->checked(values[i], pending_[mark + i]));
  }

  constexpr int type() {
    const int at = at_, mark = pending_.size;
    const bool was_in_type = std::exchange(in_type_, true);
    int result = 0;
    if (!enter() || take('(')) {
      for (bool first = true; more(')', first); first = false) pending_.push(type());
      result = gather(Syntax::list, at, mark);
    } else if (take("size")) {
      if (take('[')) (pending_.push(expression()), expect(']'));
      result = gather(Syntax::size_type, at, mark);
    } else {
      const bool shaped = take("Tensor");
      if (shaped) {
        (expect('['), expect('('));
        for (bool first = true; more(')', first); first = false) pending_.push(expression());
        if (pending_.size - mark > max_rank) fail(at, "a tensor has at most 8 axes");
        expect(',');
      }
      result = gather(Syntax::tensor_type, at, mark, 0, element_type(shaped));
      if (shaped) (take(','), expect(']'));
    }
    --depth_;
    in_type_ = was_in_type;
    return result;
  }

  constexpr int braces() {
    expect('{');
    const int result = sequence();
    if (!take('}')) expected("; or }");
    return result;
  }

  /// Bindings, and then the expression that they serve.
  constexpr int sequence() {
    const int scope = this->scope();
    int result = 0;
    while (!failed()) {
      if (!take("let") && !(next() == '%' && this->assigns(peek(1)))) {
        result = expression();
        if (!take(';') || next() == '}') break;
        continue;
      }
      const Word name = sigil_name('%');
      const int wanted = take(':') ? type() : 0;
      expect('=');
      if (next() == 'f' && peek() == "fn") this->define(name, Base::being_defined);
      const int value = expression();
      this->define(name, this->annotated(value, wanted));
      expect(';');
    }
    this->leave(scope);
    return result;
  }

  constexpr int expression(int least_level = 1) {
    int left = enter() ? unary() : 0;
    for (auto sign = infix(); sign.level >= least_level; sign = infix()) {
      const int at = at_;
      this->move(at + sign.size);
      const int right = data(expression(sign.level + 1));
      left = add(Syntax::infix, at, this->find_row(word_of(sign.op)), data(left), right);
    }
    --depth_;
    return left;
  }

  constexpr int unary() {
    const int at = at_;
    const bool minus = text_[at] == '-' && take('-');
    if (text_[at_] != '%' && this->at_number()) return number(this->read_number(minus));
    if (minus || (text_[at] == '!' && take('!'))) {
      const int operand = data(expression(7));
      if (minus && in_type_)
        return add(Syntax::infix, at, this->find_row(word_of("subtract")), add(Syntax::whole, at), operand);
      return add(Syntax::infix, at, this->find_row(word_of(minus ? "negative" : "logical_not")), operand);
    }
    int value = primary();
    while (text_[at_] == '.' || text_[at_] == '(') {
      const int mark = pending_.size, postfix = at_;
      if (take('(')) {
        if (nodes[value].kind != Syntax::function) fail(at, "this is not a function");
        pending_.push(value);
        for (bool first = true; more(')', first); first = false) pending_.push(data(expression()));
        value = gather(Syntax::apply, at, mark);
      } else {
        index_t member = 0;
        if (!is_digit(text_[++at_])) expected("the number of a member");
        for (; is_digit(next()); ++at_) member = smaller<index_t>(member * 10 + (next() - '0'), most_bytes);
        this->move(at_);
        value = add(Syntax::projection, postfix, member, data(value));
      }
    }
    return value;
  }

  constexpr int primary() {
    const int at = at_, mark = pending_.size;
    if (text_[at] == '%' && !in_type_) {
      const Word name = sigil_name('%');
      const int node = this->look_up(name);
      if (node == Base::being_defined) return fail(at, "recursion is not supported: ", name, " calls itself");
      return node != Base::unknown ? node : fail(at, "unknown variable ", name);
    }
    if (is_letter(next()) || next() == '`') return named();
    if (in_type_ && next() != '(' && next() != '?' && next() != '$') return expected("a dimension");
    if (next() == '@') return sigil_name('@'), add(Syntax::function, at, Base::unknown);
    if (next() == '"' || next() == '\'') return string();
    if (next() == '{') return braces();
    if (take('?')) return add(Syntax::any, at);
    if (take('$')) return add(Syntax::symbol, at, this->size_name());
    if (take('[')) {
      for (bool first = true; more(']', first); first = false) pending_.push(data(expression()));
      return gather(Syntax::list, at, mark);
    }
    if (!take('(')) return expected("an expression");
    for (bool first = true; more(')', first); first = false) {
      const int member = in_type_ ? expression() : sequence();
      if (first && take(')')) return member;
      pending_.push(data(member));
    }
    return gather(Syntax::tuple, at, mark);
  }

  /// An op's call, a keyword or a size.
  constexpr int named() {
    const int at = at_;
    const bool bare = text_[at] != '`';
    const Word word = bare ? pass(peek()) : this->backquoted();
    if (!in_type_ && bare && word.size == 2 && (word == "fn" || word == "if"))
      return text_[at] == 'f' ? function(at) : branch(at);
    if (!in_type_ && take('(')) return op_call(word, at);
    if (!in_type_ && bare) {
      if (word == "None" || word == "nullptr") return add(Syntax::none, at);
      if (word == "True" || word == "False")
        return number({Syntax::truth, DType::boolean, at, -1, 0, 0, word == "True" ? 1 : 0, -1});
      refuse_keyword(word, at);
    }
    if (failed()) return 0;
    at_ = at;
    const index_t packed = this->size_name();
    if (in_type_) return add(Syntax::name, at, packed);
    if (names_symbols_ && this->look_up({}, packed) == Base::unknown)
      this->define({}, add(Syntax::symbol, at, packed), packed);
    if (!in_attribute_ && this->look_up({}, packed) == Base::unknown)
      return fail(at, "unknown name ", word, "; variables start with %, and constructors are not supported");
    return this->size_named(packed, at);
  }

  constexpr int branch(int at) {
    expect('(');
    const int condition = data(expression());
    expect(')');
    const int then = function(at_, false);
    if (!take("else")) expected("else");
    return add(Syntax::branch, at, 0, condition, then, function(at_, false));
  }

  constexpr int attribute() {
    const int at = at_;
    pass(peek());
    expect('=');
    const bool was_in_attribute = std::exchange(in_attribute_, true);
    const int value = data(expression());
    in_attribute_ = was_in_attribute;
    return add(Syntax::attribute, at, -1, value);
  }

  constexpr int op_call(Word name, int at) {
    const Char initial = text_[at];
    const bool is_table = initial == 'c' && name == "constant";
    const int row = is_table ? 0 : this->find_row(name), mark = pending_.size;
    if (row < 0) {
      refuse_keyword(name, at);
      return fail(at, "unknown op ", name,
                  initial >= 'A' && initial <= 'Z' ? "; constructors of algebraic types are not supported" : "");
    }
    const bool loops = (initial == 'w' && name == "while_loop") || (initial == 's' && name == "scan");
    const bool was_in_attribute = in_attribute_, named_symbols = names_symbols_;
    in_attribute_ = is_table;
    names_symbols_ = initial == 'm' && name == "match_cast";
    bool keyed = false;
    for (bool first = true; more(')', first); first = false) {
      const bool has_key = text_[at_] != '%' && is_letter(text_[at_]) && this->assigns(peek());
      if (keyed && !has_key) expected("an attribute, since operands come first");
      keyed = has_key;
      pending_.push(keyed ? attribute() : loops ? expression() : data(expression()));
    }
    in_attribute_ = was_in_attribute;
    names_symbols_ = named_symbols;
    if (failed()) return 0;
    return is_table ? this->table(at, mark) : this->call(name, at, row, mark);
  }
};

}  // namespace weft::detail::text
