#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string_view>
#include <utility>

namespace hfta::tuner {

// Writes files so that, whenever the program or the machine stops, each is either whole or as it was before.
// Writing many through one object is cheaper, as the disk is waited for once. Use it from one thread at a time.
// Failures throw std::runtime_error with the file, the cause (a full disk, say) and the fix.
class DurableFiles {
 public:
  // A file that is replaced keeps its permissions. A new one allows its group and others no more than `as_private_as`
  // does, which is a file, a folder or empty.
  explicit DurableFiles(std::filesystem::path as_private_as = {}) : as_private_as_(std::move(as_private_as)) {}
  DurableFiles(const DurableFiles&) = delete;
  DurableFiles& operator=(const DurableFiles&) = delete;
  ~DurableFiles();  // Removes what was added and not committed.

  // Writes the bytes beside `path`, under a name for which `is_temporary_file` holds. The folder must exist.
  void add(const std::filesystem::path& path, std::string_view bytes) { add(path, std::span(&bytes, 1)); }
  // The same for pieces that follow each other.
  void add(const std::filesystem::path& path, std::span<const std::string_view> pieces);

  // Syncs the files, renames them, and syncs their folders. Once it returns, they survive a power cut.
  void commit();
  // Renames the files without syncing, for those that need not survive a power cut.
  void publish();

 private:
  std::filesystem::path as_private_as_;
  std::map<std::filesystem::path, std::filesystem::path> pending_;  // From temporary names to final ones.
};

// The same for one file.
void write_durably(const std::filesystem::path& path, std::string_view bytes,
                   const std::filesystem::path& as_private_as = {});

// Flushes standard output, and throws if any of it could not be written.
void finish_standard_output();

// Whether the name is that of an uncommitted file, such as a killed process leaves behind.
[[nodiscard]] bool is_temporary_file(const std::filesystem::path& path);

}  // namespace hfta::tuner
