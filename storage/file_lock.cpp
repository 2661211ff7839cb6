#include "storage/file_lock.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "storage/error.h"

namespace hfta::storage {
namespace {

[[noreturn]] void fail(const std::filesystem::path& path, const std::error_code& error) {
  throw Error(fmt::format("{}: cannot take the sweep's lock: {}.\nChoose another place with --db.", path.string(),
                          error.message()));
}

}  // namespace

std::unique_ptr<FileLock> FileLock::try_lock(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  if (error) fail(path, error);
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0) fail(path, {errno, std::generic_category()});
  auto lock = std::make_unique<FileLock>(descriptor);
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) fail(path, {errno, std::generic_category()});
  return nullptr;
}

FileLock::~FileLock() { close(descriptor_); }

}  // namespace hfta::storage
