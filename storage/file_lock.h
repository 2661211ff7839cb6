#pragma once

#include <filesystem>
#include <memory>

namespace hfta::storage {

// A lock that the kernel holds for us, so it ends with the process and is never stale.
class FileLock {
 public:
  // Makes the file and its folder if they are missing. Returns null if the lock is held, in any process or this one.
  [[nodiscard]] static std::unique_ptr<FileLock> try_lock(const std::filesystem::path& path);

  explicit FileLock(int descriptor) : descriptor_(descriptor) {}
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  int descriptor_;
};

}  // namespace hfta::storage
