#include "storage/file_lock.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "common/spelling.h"

namespace hfta::storage {
namespace {

// Takes the errno of a failed locking call.
bool is_unsupported(int code) {
  constexpr int kKernelsNotSupported = 524;  // ENOTSUPP, which the C library does not know. Cray's DVS returns it.
  return code == kKernelsNotSupported || code == EOPNOTSUPP || code == ENOSYS || code == ENOLCK || code == EINVAL;
}

// Reports errno.
[[noreturn]] void fail(const std::filesystem::path& path) {
  const std::string cause = std::generic_category().message(errno);
  throw Error(fmt::format("{}: cannot take the sweep's lock: {}.\nChoose another place with {}.", path.string(), cause,
                          spell("db")));
}

}  // namespace

std::unique_ptr<FileLock> FileLock::try_lock(const std::filesystem::path& path) {
  const auto as_its_folder = static_cast<mode_t>(std::filesystem::status(path.parent_path()).permissions()) & 0666;
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, as_its_folder);
  if (descriptor < 0) fail(path);
  auto lock = std::make_unique<FileLock>(descriptor);
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) return lock;
  // Some file systems have only record locks. An open file description lock is the kind that behaves like flock.
  struct flock whole_file = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (is_unsupported(errno) && fcntl(descriptor, F_OFD_SETLK, &whole_file) == 0) return lock;
  if (is_unsupported(errno)) throw no_locks(path);
  if (errno != EWOULDBLOCK && errno != EACCES) fail(path);
  return nullptr;
}

Refusal no_locks(const std::filesystem::path& path) {
  return Refusal{
      fmt::format("{}: its file system cannot lock files, so two processes could damage the database.\n"
                  "Give {} a place on one that can, such as a local disk or a cluster's scratch space.",
                  path.string(), spell("db"))};
}

FileLock::~FileLock() { close(descriptor_); }

}  // namespace hfta::storage
