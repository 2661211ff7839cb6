#include "tuner/checkpoint/durable_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>
#include <stdexcept>
#include <system_error>

namespace hfta::tuner {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTemporaryExtension = ".hfta-tmp";

// The process id keeps two exports to one file from mixing.
fs::path temporary_path(const fs::path& path) {
  return fmt::format("{}.{}{}", path.string(), getpid(), kTemporaryExtension);
}

std::string_view fix_for(int code) {
  switch (code) {
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return "\nThe disk is full, or a limit on its use was reached. Free some space: earlier files are intact.";
    case ENOENT:
    case ENOTDIR:
      return "\nMake its folder first.";
    case EACCES:
    case EROFS:
      return "\nChoose a folder that you can write to.";
    default:
      return "";
  }
}

// Reports errno.
[[noreturn]] void fail(const fs::path& path) {
  const int code = errno;
  throw std::runtime_error(
      fmt::format("{}: cannot write it: {}.{}", path.string(), std::generic_category().message(code), fix_for(code)));
}

// An open file or folder. Errors name `shown`, the file that the caller knows.
class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags, fs::path shown)
      : shown_(std::move(shown)), id_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    if (id_ < 0) fail(shown_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(id_); }

  void write_all(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = write(id_, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) fail(shown_);
      bytes.remove_prefix(std::max<ssize_t>(written, 0));
    }
  }

  // Sets the disk going, so that one commit of the file system's journal can later cover many files.
  void start_syncing() const {
#ifdef __linux__
    sync_file_range(id_, 0, 0, SYNC_FILE_RANGE_WRITE);
#endif
  }

  void sync() const {
    // Some network file systems cannot sync a folder.
    if (fsync(id_) != 0 && errno != EINVAL) fail(shown_);
  }

 private:
  fs::path shown_;
  int id_;
};

}  // namespace

DurableFiles::~DurableFiles() {
  for (const auto& [temporary, path] : pending_) unlink(temporary.c_str());
}

void DurableFiles::add(const fs::path& path, std::span<const std::string_view> pieces) {
  const fs::path temporary = temporary_path(path);
  try {
    const Descriptor file(temporary, O_WRONLY | O_CREAT | O_TRUNC, path);
    for (const std::string_view piece : pieces) file.write_all(piece);
    file.start_syncing();
  } catch (...) {
    unlink(temporary.c_str());
    pending_.erase(temporary);
    throw;
  }
  pending_[temporary] = path;
}

void DurableFiles::commit() {
  for (const auto& [temporary, path] : pending_) Descriptor(temporary, O_WRONLY, path).sync();
  std::set<fs::path> folders;
  for (const auto& [temporary, path] : pending_) folders.insert(path.has_parent_path() ? path.parent_path() : ".");
  publish();
  for (const fs::path& folder : folders) Descriptor(folder, O_RDONLY, folder).sync();
}

void DurableFiles::publish() {
  for (const auto& [temporary, path] : pending_) {
    if (rename(temporary.c_str(), path.c_str()) != 0) fail(path);
  }
  pending_.clear();
}

void write_durably(const fs::path& path, std::string_view bytes) {
  DurableFiles files;
  files.add(path, bytes);
  files.commit();
}

bool is_temporary_file(const fs::path& path) { return path.extension() == kTemporaryExtension; }

}  // namespace hfta::tuner
