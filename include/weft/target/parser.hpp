// From JSON, a tag or an option string to a target's canonical JSON, at compile time or at run time.
#pragma once

#include <algorithm>
#include <string_view>

#include <weft/target/kinds.hpp>
#include <weft/target/option_string.hpp>

namespace weft::detail {

inline constexpr std::size_t longest_target = std::size_t{64} << 10;
inline constexpr int deepest_target = 8, most_target_keys = 256;

/// Every form becomes a list of fields, each holding JSON. These are checked against the kind's options and written in
/// one order, so that equal targets have equal texts. `Kinds` is `BuiltInKinds` or the registry.
template <class Kinds, class View = std::string_view>
class TargetParser {
  using Char = typename View::value_type;
  using Buffer = Chars<Char>;
  using Reader = JsonReader<Char>;

 public:
  Buffer json;
  Message mistake;

  constexpr explicit TargetParser(View text) {
    if (text.size() > longest_target) refuse("the text is longer than 64 KB");
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    for (std::size_t at = 0; at < text.size() && !failed(); at += utf8_length(text, at))
      if (utf8_length(text, at) == 0) refuse("the text is not UTF-8, at byte ", static_cast<int>(at) + 1);
    write_target(text);
  }

 private:
  struct Field {
    View name, json;
  };
  using Fields = List<Field>;

  /// Names the value that is being read, in a mistake.
  struct Step {
    View name;
    int item;
  };

  constexpr bool failed() const { return mistake.size > 0; }

  template <class... Pieces>
  constexpr void refuse(const Pieces&... pieces) {
    if (failed()) return;
    mistake << "target: ";
    for (int i = 0; i < path_.size; ++i) {
      if (path_[i].item < 0) mistake << (i > 0 ? "." : "") << path_[i].name;
      if (path_[i].item >= 0) mistake << '[' << path_[i].item << ']';
    }
    ((mistake << (path_.size > 0 ? ": " : "")) << ... << pieces);
  }

  template <class Action>
  constexpr void within(Step step, const Action& action) {
    path_.push(step);
    if (!failed()) action();
    --path_.size;
  }

  /// The JSON of a field, or nothing.
  static constexpr View get(const Fields& fields, View name) {
    for (const Field& field : fields)
      if (field.name == name) return field.json;
    return "";
  }

  constexpr View decoded(View value) { return copies_.keep(Reader(value).string()); }
  constexpr View encoded(View text) {
    Buffer out;
    append_json_string(out, text);
    return copies_.keep(out.view());
  }

  constexpr void read_object(View text, Fields& fields, bool options = true) {
    Reader reader(text);
    reader.object([&](View key) { fields.push({copies_.keep(options ? usual_name(key) : key), reader.raw()}); });
    reader.finish();
    if (reader.failed()) refuse(+reader.mistake.chars);
  }

  constexpr void sort_and_check(Fields& fields) {
    std::sort(fields.begin(), fields.end(), [](const Field& a, const Field& b) { return a.name < b.name; });
    for (int i = 1; i < fields.size; ++i)
      if (fields[i].name == fields[i - 1].name) refuse(fields[i].name, " is given twice");
  }

  constexpr void add_absent(Fields& fields, View name, View value) {
    if (!value.empty() && get(fields, name).empty()) fields.push({name, value});
  }
  constexpr void add_absent(Fields& fields, View object) {
    Fields more(0, {});
    read_object(object, more);
    for (const Field& field : more) add_absent(fields, field.name, field.json);
  }

  constexpr bool add_tag(Fields& fields, View name) {
    Buffer object;
    if (!Kinds::expand_tag(name, object)) return false;
    add_absent(fields, "tag", encoded(name));
    add_absent(fields, copies_.keep(object.view()));
    return true;
  }

  /// The number of the kind that the fields name; 0 after a mistake.
  constexpr int find_kind(const Fields& fields) {
    const View given = get(fields, "kind");
    within({"kind", -1}, [&] { given.empty() ? refuse("it is missing") : void(is(given, JsonType::string)); });
    if (failed()) return given.empty() ? list_kinds() : 0;
    const View name = decoded(given);
    for (int number = 0; number < Kinds::kind_count(); ++number)
      if (Kinds::kind(number).name == name) return number;
    refuse("no kind or tag is called \"", name, "\"");
    return list_kinds();
  }
  constexpr int list_kinds() {
    for (int number = 0; number < Kinds::kind_count(); ++number)
      mistake << (number == 0 ? "; the kinds are " : ", ") << View(Kinds::kind(number).name);
    return 0;
  }

  template <class Kind>
  constexpr View type_of(const Kind& kind, View name) {
    for (const auto& option : kind.options)
      if (option.name == name) return option.type;
    for (const OptionRow& option : common_options)
      if (option.name == name) return option.type;
    if (name == "features") refuse("features are derived, and cannot be given");
    if (failed()) return "";
    refuse(View(kind.name), " has no option \"", name, "\"; it takes ");
    for (const auto& option : kind.options) mistake << View(option.name) << ", ";
    for (const OptionRow& option : common_options) mistake << option.name << ", ";
    mistake << "and kind";
    return "";
  }

  /// Removes the next word of an option string, or the next item of a list in one.
  constexpr View take(View& text, char stop) {
    const std::size_t end = find_unquoted(text, stop);
    if (end > text.size()) refuse("a quote or a backslash is left open in ", text);
    const View piece = text.substr(0, end);
    text.remove_prefix(smaller(end + 1, text.size()));
    while (!text.empty() && is_blank(text[0])) text.remove_prefix(1);
    return piece;
  }

  constexpr void read_options(View text, Fields& fields) {
    const View first = take(text, ' ');
    Fields implied(0, {});
    if (!add_tag(implied, first)) implied.push({"kind", encoded(first)});
    if (failed()) return;
    const auto& kind = Kinds::kind(find_kind(implied));
    while (!text.empty() && !failed()) {
      const View word = take(text, ' ');
      View rest = word;
      while (rest.starts_with('-')) rest.remove_prefix(1);
      const std::size_t equals = find_unquoted(rest, '=');
      if (rest.size() == word.size() || equals == 0 || equals + 1 == rest.size())
        return refuse("expected -option=value, found ", word);
      const View name = usual_name(rest.substr(0, equals)), type = type_of(kind, name);
      const bool bare = equals >= rest.size() && (text.empty() || text[0] == '-');
      within({name, -1}, [&] {
        if (bare && type != "boolean" && type != "integer") return refuse("it needs a value");
        Buffer value;
        translate(bare ? "1" : equals < rest.size() ? rest.substr(equals + 1) : take(text, ' '), type, value);
        fields.push({name, copies_.keep(value.view())});
      });
    }
    sort_and_check(fields);
    for (const Field& field : implied) add_absent(fields, field.name, field.json);
  }

  /// Writes a value from an option string as JSON.
  constexpr void translate(View quoted, View type, Buffer& out) {
    if (quoted.starts_with('"')) return refuse("expected single quotes, found ", quoted);
    Buffer plain;
    unquote(quoted, plain);
    View text = plain.view();
    if (type.starts_with(list_prefix)) {
      out << "[";
      for (int item = 0; !text.empty() && !failed(); ++item)
        within({"", item},
               [&] { translate(take(text, ','), type.substr(list_prefix.size()), out << (item ? "," : "")); });
      out << "]";
    } else if (type.starts_with(map_prefix)) {
      if (!text.starts_with('{')) refuse("expected a JSON object, found ", text);
      out << text;
    } else if (type == "string" || type == "target") {
      append_json_string(out, text);
    } else {
      Buffer lower;
      for (const char letter : text.substr(text.starts_with('+') ? 1 : 0))
        lower.push_back(letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter + 'a' - 'A') : letter);
      Reader reader(lower.view());
      const index_t number = reader.peek() == JsonType::boolean ? index_t{reader.boolean()} : reader.integer();
      reader.finish();
      if (reader.failed())
        refuse(type == "integer" ? "expected an integer" : "expected true or false", ", found ", text);
      out << (type == "integer" ? (Message() << number).chars : number != 0 ? "true" : "false");
    }
  }

  constexpr bool is(View value, JsonType wanted, View what = "") {
    const JsonType found = Reader(value).peek();
    if (found != wanted) refuse("expected ", what.empty() ? name_of(wanted) : what, ", found ", name_of(found));
    return found == wanted;
  }

  constexpr void write_value(View value, View type) {
    Reader reader(value);
    if (type.starts_with(list_prefix)) {
      if (reader.peek() != JsonType::array) return refuse("expected a ", type, ", found ", name_of(reader.peek()));
      int item = 0;
      json << "[";
      reader.array([&] {
        const View next = reader.raw();
        json << (item > 0 ? ", " : "");
        within({"", item++}, [&] { write_value(next, type.substr(list_prefix.size())); });
      });
      json << "]";
    } else if (type.starts_with(map_prefix)) {
      Fields entries(0, {});
      if (is(value, JsonType::object)) read_object(value, entries, false);
      sort_and_check(entries);
      json << "{";
      for (int i = 0; i < entries.size; ++i)
        write_field(i == 0 ? "" : ", ", entries[i], type.substr(map_prefix.size()));
      json << "}";
    } else if (type == "target") {
      if (reader.peek() == JsonType::string) return write_target(reader.string());
      if (is(value, JsonType::object, "a target, as a string or an object")) write_target(value);
    } else if (type == "string") {
      if (is(value, JsonType::string)) append_json_string(json, reader.string());
    } else if (type == "boolean") {
      if (is(value, JsonType::boolean)) json << (reader.boolean() ? "true" : "false");
    } else if (is(value, JsonType::number, "an integer")) {
      json << (Message() << reader.integer()).chars;
      if (reader.failed()) refuse("expected an integer of at most 64 bits, found ", value);
    }
  }

  constexpr void write_field(View before, const Field& field, View type) {
    append_json_string(json << before, field.name);
    json << ": ";
    within({field.name, -1}, [&] { write_value(field.json, type); });
  }

  /// Checks a field that is needed before it is written, and gives its JSON or nothing.
  constexpr View checked(const Fields& fields, View name, View type) {
    const Field field{name, get(fields, name)};
    const int written = json.list.size;
    if (!field.json.empty()) write_field("", field, type);
    json.list.size = written;
    return failed() ? "" : field.json;
  }

  /// The user's, then the device, then the kind's, each once.
  template <class Kind>
  constexpr void write_keys(const Kind& kind, const Fields& fields) {
    Fields seen(0, {});
    const auto add = [&](View key) {
      if (failed() || !get(seen, key).empty()) return;
      if (seen.size == most_target_keys) refuse("keys: there are more than ", most_target_keys);
      json << (seen.size > 0 ? ", " : "") << seen[seen.push({key, encoded(key)})].json;
    };
    const View given = checked(fields, "keys", "list of string"), device = checked(fields, "device", "string");
    json << ", \"keys\": [";
    Reader reader(given);
    reader.array([&] { add(decoded(reader.raw())); });
    if (!device.empty()) add(decoded(device));
    for (const auto& key : kind.keys) add(key);
    json << "]";
  }

  /// Lets the kind rewrite the fields, and fills in what is absent.
  template <class Kind>
  constexpr void complete(const Kind& kind, Fields& fields) {
    if constexpr (Kinds::has_hooks) {
      if (kind.rewrite) {
        const View rewritten = copies_.keep(Kinds::rewrite(kind, fields));
        fields.size = 0;
        read_object(rewritten, fields);
      }
    }
    if (const View device = checked(fields, "from_device", "integer"); !device.empty()) {
      View found = "";
      if constexpr (Kinds::has_hooks) found = copies_.keep(Kinds::describe_device(kind, Reader(device).integer()));
      if (!Kinds::has_hooks) refuse("from_device: a device can only be read at run time");
      if (found.empty()) refuse("from_device: there is no ", View(kind.name), " device ", device, " to read");
      if (!failed()) add_absent(fields, found);
    }
    if (kind.name == "llvm" && get(fields, "mcpu").empty()) add_absent(fields, "mtriple", system_triple);
    if (const View arch = kind.name == "cuda" ? checked(fields, "arch", "string") : ""; !arch.empty()) {
      if (!decoded(arch).starts_with("sm_")) refuse("arch: expected a name that starts with sm_, found ", arch);
    }
    for (const auto& option : kind.options) add_absent(fields, option.name, option.fallback);
    add_absent(fields, "tag", "\"\"");
    sort_and_check(fields);
  }

  constexpr void write_target(View text) {
    View start = text;
    while (!start.empty() && is_blank(start[0])) start.remove_prefix(1);
    if (start.empty()) refuse("the text is empty; expected a kind, a tag or a JSON object");
    if (depth_ == deepest_target) refuse("targets are nested more than ", deepest_target, " deep");
    if (failed()) return;

    Fields fields(0, {});
    start[0] == '{' ? read_object(text, fields) : read_options(start, fields);
    sort_and_check(fields);
    if (const View tag = checked(fields, "tag", "string"); !tag.empty() && get(fields, "kind").empty())
      add_tag(fields, decoded(tag));
    if (failed()) return;
    const auto& kind = Kinds::kind(find_kind(fields));
    if (!failed()) complete(kind, fields);

    ++depth_;
    json << "{\"kind\": " << encoded(kind.name);
    write_field(", ", {"tag", get(fields, "tag")}, "string");
    write_keys(kind, fields);
    for (const Field& field : fields)
      if (!has_word("kind tag keys host from_device", field.name)) write_field(", ", field, type_of(kind, field.name));
    if (const View host = get(fields, "host"); !host.empty() && Reader(host).peek() != JsonType::null)
      write_field(", ", {"host", host}, "target");
    json << "}";
    --depth_;
    if (json.view().size() > longest_target) refuse("written in full, it is longer than 64 KB");
  }

  Copies<Char> copies_;
  List<Step> path_;
  int depth_ = 0;
};

}  // namespace weft::detail
