#include <doctest/doctest.h>

#include <limits>
#include <string>
#include <weft/support/json.hpp>

using namespace weft::detail;

namespace {

std::string mistake_in(std::string_view text) {
  JsonReader json(text);
  json.skip();
  json.finish();
  return json.mistake.chars;
}

constexpr std::int64_t sum_of_sizes(std::string_view text) {
  JsonReader json(text);
  std::int64_t sum = 0;
  json.object([&](std::string_view key) {
    if (key != "größe") return json.skip();
    json.array([&] { sum += json.integer(); });
  });
  json.finish();
  return json.failed() ? -1 : sum;
}

}  // namespace

TEST_CASE("JSON is read in constant evaluation and at run time") {
  constexpr const char* text =
      "\xEF\xBB\xBF{\r\n\t\"a\": [1.5e-3, True, None, {}, [], \"\\n\"], \"gr\\u00F6\\u00dfe\": [40, 2]}\r\n";
  static_assert(sum_of_sizes(text) == 42);
  CHECK(sum_of_sizes(text) == 42);
  CHECK(sum_of_sizes(R"({"größe": [9007199254740993]})") == 9007199254740993);
  CHECK(sum_of_sizes(R"({"größe": [9223372036854775807]})") == std::numeric_limits<std::int64_t>::max());
  CHECK(sum_of_sizes(R"({"größe": [-9223372036854775808]})") == std::numeric_limits<std::int64_t>::min());
  for (const char* wrong : {"9223372036854775808", "-9223372036854775809", "1.0", "1e3", "\"1\"", "true", "-"})
    CHECK(sum_of_sizes(std::string(R"({"größe": [)") + wrong + "]}") == -1);
}

TEST_CASE("JSON strings are decoded, and survive writing") {
  JsonReader escapes(R"("a\"\\\/\b\f\n\r\t\u0041\u00e9\u20AC\ud83d\ude00é")");
  CHECK(std::string(escapes.string()) == "a\"\\/\b\f\n\r\tAé€😀é");

  std::string every = "日本語😀", written;
  for (int code = 0; code < 128; ++code) every.push_back(static_cast<char>(code));
  append_json_string(written, every);
  JsonReader again(written);
  CHECK(std::string(again.string()) == every);
}

TEST_CASE("a mistake in JSON has its position and cause") {
  const char* const cases[][2] = {
      {"", "line 1, column 1: expected a value, found the end"},
      {"{\"é\": 1,\r\n \"é\" 2}", "line 2, column 6: expected a colon, found a number"},
      {"{\"a\": 1,}", "line 1, column 9: expected a key in double quotes, found }"},
      {"{“a”: 1}", "line 1, column 2: expected a key in double quotes, found “"},
      {"[1 2]", "line 1, column 4: expected a comma or ], found a number"},
      {"[1] x", "line 1, column 5: expected the end, found x"},
      {"\xFF\xFE{", "line 1, column 1: expected a value, found the byte 255"},
      {"012", "line 1, column 2: a number has a leading zero"},
      {"1.e3", "line 1, column 3: expected a digit"},
      {"\"ab", "line 1, column 4: a string has no closing quote"},
      {"\"a\tb\"", "line 1, column 3: a control character in a string must be escaped"},
      {R"("\x")", R"(line 1, column 3: a backslash must be followed by one of " \ / b f n r t u)"},
      {R"("\u12g4")", R"(line 1, column 6: \u needs four hexadecimal digits)"},
      {R"("\ud83d!")", "line 1, column 8: half of a surrogate pair stands alone"},
      {R"("\ude00")", "line 1, column 8: half of a surrogate pair stands alone"},
      {"\"\xC0\x80\"", "line 1, column 2: a string is not valid UTF-8"},
      {"\"\xED\xA0\x80\"", "line 1, column 2: a string is not valid UTF-8"},
      {"\"\xE2\x82", "line 1, column 2: a string is not valid UTF-8"},
  };
  for (const auto& [text, mistake] : cases) CHECK(mistake_in(text) == mistake);

  CHECK(mistake_in(std::string(32, '[') + std::string(32, ']')).empty());
  CHECK(mistake_in(std::string(1000000, '[')) == "line 1, column 33: lists and objects are nested more than 32 deep");

  // Each in memory of its own size, so that a sanitizer sees a read past the end.
  const std::string_view whole = R"({"a\u00e9": [-1.5e+3, true, null, "\ud83d\ude00€"]})";
  for (std::size_t size = 0; size <= whole.size(); ++size) {
    const List<char> cut(static_cast<int>(size), ' ');
    whole.copy(cut.items + 1, size);
    CHECK(mistake_in({cut.items + 1, size}).empty() == (size == whole.size()));
  }
}
