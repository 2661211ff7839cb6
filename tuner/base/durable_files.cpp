#include "tuner/base/durable_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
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
[[noreturn]] void throw_file_error(const fs::path& path) {
  const int code = errno;
  throw std::runtime_error(
      fmt::format("{}: cannot write it: {}.{}", path.string(), std::generic_category().message(code), fix_for(code)));
}

// An open file or folder. Errors name `shown`, the file that the caller knows.
class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags, fs::path shown, mode_t mode = 0)
      : shown_(std::move(shown)), id_(open(path.c_str(), flags | O_CLOEXEC, mode)) {
    if (id_ < 0) throw_file_error(shown_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (id_ >= 0) close(id_);
  }

  // A network file system may report a failed write, as under a full quota, only now.
  void finish() {
    if (close(std::exchange(id_, -1)) != 0 && errno != EINTR) throw_file_error(shown_);
  }

  // This and the next ignore failures: a file system may have no modes, and only root can change a file's owner.
  void take_permissions_of(const fs::path& path, const struct stat& old) const {
    fchmod(id_, old.st_mode & 0777);
    // With an access control list, the group's bits are its mask, and mean something else without it.
    constexpr const char* kList = "system.posix_acl_access";
    std::string list(XATTR_SIZE_MAX, '\0');
    const ssize_t size = getxattr(path.c_str(), kList, list.data(), list.size());
    size > 0 ? fsetxattr(id_, kList, list.data(), size, 0) : fremovexattr(id_, kList);
    if (fchown(id_, old.st_uid, old.st_gid) != 0) take_group_of(old);
  }

  // If the group cannot be set, drops the permissions that were meant for the reference file's group alone.
  void take_group_of(const struct stat& reference) const {
    const mode_t only_group = reference.st_mode & S_IRWXG & ~(reference.st_mode << 3);
    if (struct stat own{}; only_group != 0 && fchown(id_, -1, reference.st_gid) != 0 && fstat(id_, &own) == 0) {
      fchmod(id_, own.st_mode & 0777 & ~only_group);
    }
  }

  void write_all(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = write(id_, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) throw_file_error(shown_);
      bytes.remove_prefix(std::max<ssize_t>(written, 0));
    }
  }

  // Starts the write-back without waiting, so that one commit of the file system's journal can later cover many files.
  void start_syncing() const { sync_file_range(id_, 0, 0, SYNC_FILE_RANGE_WRITE); }

  void sync() const {
    // Some network file systems cannot sync a folder.
    if (fsync(id_) != 0 && errno != EINVAL) throw_file_error(shown_);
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
    struct stat reference{};
    const bool replaces = stat(path.c_str(), &reference) == 0;
    const bool has_reference = replaces || stat(as_private_as_.c_str(), &reference) == 0;
    const mode_t mode = replaces ? 0600 : has_reference ? (reference.st_mode & 0666) | 0600 : 0666;
    unlink(temporary.c_str());  // A leftover temporary file would keep its old mode.
    Descriptor file(temporary, O_WRONLY | O_CREAT | O_EXCL, path, mode);
    if (has_reference) replaces ? file.take_permissions_of(path, reference) : file.take_group_of(reference);
    for (const std::string_view piece : pieces) file.write_all(piece);
    file.start_syncing();
    file.finish();
  } catch (...) {
    unlink(temporary.c_str());
    pending_.erase(temporary);
    throw;
  }
  pending_[temporary] = path;
}

void DurableFiles::commit() {
  for (const auto& [temporary, path] : pending_) Descriptor(temporary, O_RDONLY, path).sync();
  std::set<fs::path> folders;
  for (const auto& [temporary, path] : pending_) folders.insert(path.has_parent_path() ? path.parent_path() : ".");
  publish();
  for (const fs::path& folder : folders) Descriptor(folder, O_RDONLY, folder).sync();
}

void DurableFiles::publish() {
  for (const auto& [temporary, path] : pending_) {
    if (rename(temporary.c_str(), path.c_str()) != 0) throw_file_error(path);
  }
  pending_.clear();
}

void write_durably(const fs::path& path, std::string_view bytes, const fs::path& as_private_as) {
  DurableFiles files(as_private_as);
  files.add(path, bytes);
  files.commit();
}

void finish_standard_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw std::runtime_error("cannot write to standard output.");
  // Closing any descriptor of the file has a network file system send it, and report what failed.
  if (const int copy = dup(STDOUT_FILENO); copy >= 0 && close(copy) != 0 && errno != EINTR)
    throw_file_error("standard output");
}

bool is_temporary_file(const fs::path& path) { return path.extension() == kTemporaryExtension; }

}  // namespace hfta::tuner
