#pragma once

#include <zlib.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>

#include "tests/storage/temporary_folder.h"

namespace hfta::tuner {

class ScratchFolder : public storage::TemporaryFolder {
 public:
  [[nodiscard]] std::ptrdiff_t count() const { return std::distance(std::filesystem::directory_iterator(path()), {}); }

  // Makes any folders in the name, and returns the file's path.
  std::filesystem::path write(const std::string& name, std::string_view bytes) const {
    std::filesystem::create_directories((path() / name).parent_path());
    std::ofstream(path() / name, std::ios::binary) << bytes;
    return path() / name;
  }
};

inline std::string gzipped(const std::string& text) {
  const ScratchFolder folder;
  gzFile file = gzopen((folder.path() / "a").c_str(), "wb");
  gzwrite(file, text.data(), text.size());
  gzclose(file);
  return folder.read("a");
}

// The message of the error that `action` throws. Any other exception fails the test.
template <typename Error, typename Action>
std::string message_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

}  // namespace hfta::tuner
