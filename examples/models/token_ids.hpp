// Token ids on a command line.
#pragma once

#include <cstdint>
#include <iterator>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

/// The numbers in "101 7592 102".
inline std::vector<std::int64_t> token_ids(const std::string& text) {
  std::istringstream words(text + ' ');
  std::vector<std::int64_t> ids(std::istream_iterator<std::int64_t>(words), {});
  if (ids.empty() || !words.eof()) throw std::runtime_error("not token ids with spaces between them: '" + text + "'");
  return ids;
}
