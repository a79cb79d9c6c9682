// What the tests of file formats share.
#pragma once

#include <doctest/doctest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>
#include <weft/support/error.hpp>

namespace test {

namespace fs = std::filesystem;

/// The elements' bytes, little-endian.
template <class T>
std::string bytes_of(const std::vector<T>& elements) {
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(T)};
}

template <class Source>
std::vector<double> values(const Source& tensor) {
  std::vector<double> all;
  std::transform(tensor.data(), tensor.data() + tensor.size(), std::back_inserter(all),
                 [](auto element) { return static_cast<double>(element); });
  return all;
}

template <class Action>
void check_refused(Action action, const std::string& cause) {
  std::string message = "no error";
  try {
    action();
  } catch (const weft::FileError& error) {
    message = error.what();
  }
  CHECK_MESSAGE(message.find(cause) != std::string::npos, "expected '", cause, "' in: ", message);
}

inline std::string contents_of(const fs::path& path) {
  std::string contents(fs::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(contents.data(), std::ssize(contents));
  return contents;
}

struct Folder {
  fs::path folder = fs::temp_directory_path() / ("weft-test-" + std::to_string(getpid()));
  fs::path file = folder / "a.npy";

  Folder() { fs::create_directory(folder); }
  ~Folder() { fs::remove_all(folder); }
  std::ptrdiff_t entries() const { return std::distance(fs::directory_iterator(folder), {}); }
};

/// Runs a save while no file may grow past 200 bytes.
template <class Save>
void check_too_large(Save save) {
  rlimit usual{};
  REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
  const rlimit small{200, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  REQUIRE(setrlimit(RLIMIT_FSIZE, &small) == 0);
  check_refused(save, "cannot write: File too large");
  REQUIRE(setrlimit(RLIMIT_FSIZE, &usual) == 0);
}

}  // namespace test
