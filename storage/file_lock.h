#pragma once

#include <filesystem>
#include <memory>

#include "storage/error.h"

namespace hfta::storage {

// A lock that the kernel holds for us, so it ends with the process and is never stale.
class FileLock {
 public:
  // Makes the file if it is missing. Returns null if the lock is held, in any process or this one.
  [[nodiscard]] static std::unique_ptr<FileLock> try_lock(const std::filesystem::path& path);

  explicit FileLock(int descriptor) : descriptor_(descriptor) {}
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  int descriptor_;
};

// What to throw for a file on a file system that cannot lock it.
[[nodiscard]] Refusal no_locks(const std::filesystem::path& path);

}  // namespace hfta::storage
