// The header of a safetensors file: its length, and a JSON object that says where each tensor lies in the rest.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <weft/io/file.hpp>
#include <weft/support/dtype.hpp>
#include <weft/support/json.hpp>

namespace weft::detail::inline WEFT_ISA {

/// The format's code for each DType, in DType's order.
inline constexpr const char* safetensors_codes[] = {"BOOL", "I8",  "I16", "I32",  "I64", "U8", "U16",
                                                    "U32",  "U64", "F16", "BF16", "F32", "F64"};

/// A name as messages show it: in quotes, with control characters escaped, and cut short if it is very long.
template <class String>
String quoted_name(std::string_view name) {
  String text;
  append_json_string(text, name.substr(0, 300));
  return text;
}

/// The tensors of a file, by name. The constructor checks that they tile the data exactly, and leaves `input` at its
/// start. `String` is `std::string`, as a parameter so that this costs nothing to build until it is used.
template <class String>
class SafetensorsHeader {
 public:
  static constexpr int most_axes = 64;                   // NumPy's limit
  static constexpr std::uint64_t longest = 100'000'000;  // the format's limit

  struct Entry {
    String name, code;
    int dtype = -1;  // a DType, if weft has one for the code
    std::vector<index_t> extents;
    index_t begin = 0, end = 0;
    bool used = false;
  };
  std::vector<Entry> entries;

  explicit SafetensorsHeader(Input& input) : input_(input) {
    parse(read_text());
    std::sort(entries.begin(), entries.end(),
              [](const Entry& a, const Entry& b) { return a.begin != b.begin ? a.begin < b.begin : a.end < b.end; });
    check_offsets();
    std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.name < b.name; });
    for (std::size_t i = 1; i < entries.size(); ++i) {
      if (entries[i].name == entries[i - 1].name) refuse(entries[i].name, "the header lists it twice");
    }
  }

  /// The entry of this name, or null.
  Entry* find(const String& name) {
    const auto found =
        std::partition_point(entries.begin(), entries.end(), [&](const Entry& a) { return a.name < name; });
    return found != entries.end() && found->name == name ? &*found : nullptr;
  }

  /// Makes the input's refusals name a tensor.
  void speak_of(const String& name) const { input_.speak_of("tensor " + quoted_name<String>(name)); }
  template <class Cause>
  [[noreturn]] void refuse(const String& name, const Cause& cause) const {
    speak_of(name);
    input_.refuse(cause);
  }

 private:
  String read_text() {
    if (input_.remaining() == 0) input_.refuse("not a safetensors file: it is empty");
    char start[8] = {};
    input_.read(start, 8, "the header's length");
    std::uint64_t length = 0;
    for (int byte = 8; byte-- > 0;) length = length << 8 | static_cast<unsigned char>(start[byte]);
    if (length > longest) {
      const std::string_view signature(start, 8);
      input_.refuse(signature.starts_with("PK\3\4")
                        ? "not a safetensors file but a zip archive, such as torch.save writes"
                    : signature == "version " ? "not a safetensors file but a Git LFS pointer to one"
                                              : "not a safetensors file: its header would be longer than 100 MB");
    }
    input_.expect(static_cast<index_t>(length), "the header");
    String text(length, ' ');
    input_.read(text.data(), static_cast<index_t>(length), "the header");
    return text;
  }

  void parse(const String& text) {
    JsonReader<typename String::value_type> json(text);
    json.object([&](std::string_view key) {
      if (key == "__metadata__") return json.skip();
      Entry& entry = entries.emplace_back();
      entry.name = key;
      parse_entry(json, entry);
      if (json.failed()) refuse(entry.name, Message() << "malformed header: " << json.mistake.chars);
    });
    json.finish();
    if (json.failed()) input_.refuse(Message() << "malformed header: " << json.mistake.chars);
  }

  static void parse_entry(auto& json, Entry& entry) {
    int codes = 0, shapes = 0, ranges = 0, offsets = 0;
    const auto natural = [&](const char* what) {
      const index_t value = json.integer();
      if (value < 0) json.refuse(what, " is negative");
      return value;
    };
    json.object([&](std::string_view key) {
      if (key == "dtype") {
        ++codes;
        entry.code = json.string();
      } else if (key == "shape") {
        ++shapes;
        json.array([&] {
          if (entry.extents.size() == most_axes) json.refuse("the shape has too many axes");
          entry.extents.push_back(natural("an extent"));
        });
      } else if (key == "data_offsets") {
        ++ranges;
        json.array([&] { (offsets++ == 0 ? entry.begin : entry.end) = natural("an offset"); });
      } else {
        json.skip();
      }
    });
    if (codes != 1 || shapes != 1 || ranges != 1 || offsets != 2)
      json.refuse("needs one dtype, one shape and two data_offsets");
    for (int type = 0; type <= static_cast<int>(DType::float64); ++type) {
      if (entry.code == safetensors_codes[type]) entry.dtype = type;
    }
  }

  void check_offsets() const {
    for (const Entry& entry : entries) {
      const auto dtype = static_cast<DType>(larger(entry.dtype, 0));
      index_t bytes = std::count(entry.extents.begin(), entry.extents.end(), 0) > 0 ? 0 : size_of(dtype);
      bool overflows = false;
      for (const index_t extent : entry.extents) overflows = overflows || __builtin_mul_overflow(bytes, extent, &bytes);
      if (entry.end < entry.begin) refuse(entry.name, "its data_offsets end before they begin");
      if (entry.dtype < 0 || (!overflows && bytes == entry.end - entry.begin)) continue;
      Message cause;
      (cause << "shape ").shape(entry.extents.data(), static_cast<int>(entry.extents.size()))
          << " of " << name_of(dtype);
      overflows ? cause << " overflows"
                : cause << " needs " << bytes << " bytes, and its data_offsets span " << entry.end - entry.begin;
      refuse(entry.name, cause);
    }
    index_t covered = 0;
    for (const Entry& entry : entries) {
      if (entry.end > input_.remaining()) {
        refuse(entry.name, Message() << "truncated: it ends at byte " << entry.end
                                     << " of the data, of which there are " << input_.remaining());
      }
      if (entry.begin != covered)
        refuse(entry.name,
               entry.begin < covered ? "it overlaps another tensor" : "the bytes before it belong to no tensor");
      covered = entry.end;
    }
    if (covered < input_.remaining())
      input_.refuse(Message() << "the last " << input_.remaining() - covered << " bytes belong to no tensor");
  }

  Input& input_;
};

}  // namespace weft::detail::inline WEFT_ISA
