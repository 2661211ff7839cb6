#include "storage/locks.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <fstream>
#include <map>
#include <mutex>
#include <system_error>
#include <utility>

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

struct Holder {
  std::string machine;  // Empty if there is none.
  std::string count;

  bool operator==(const Holder&) const = default;
};

// Opens the file for each read, because NFS asks the server for changes only on open.
Holder holder_of(const std::filesystem::path& path) {
  Holder holder;
  std::ifstream file(path);
  std::getline(std::getline(file, holder.count), holder.machine);
  return holder;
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

std::shared_ptr<LogPin> LogPin::of(const std::filesystem::path& database) {
  static std::mutex mutex;
  static std::map<std::filesystem::path, std::weak_ptr<LogPin>> pins;
  const std::scoped_lock lock(mutex);
  std::erase_if(pins, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<LogPin> pin = pins[database].lock();
  if (!pin) pins[database] = pin = std::make_shared<LogPin>(database);
  return pin;
}

// The bytes are those by which SQLite tells that a connection is open: https://www.sqlite.org/walformat.html. A file
// system that lacks this kind of lock is left with SQLite's own.
void LogPin::hold() {
  const auto share = [&](const std::string& path, off_t start, off_t length) {
    struct flock bytes = {.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
    fcntl(descriptors_.emplace_back(open(path.c_str(), O_RDONLY | O_CLOEXEC)), F_OFD_SETLK, &bytes);
  };
  std::call_once(once_, [&] {
    share(database_, 0x4000'0002, 510);
    share(database_.string() + "-shm", 128, 1);
  });
}

LogPin::~LogPin() {
  for (const int descriptor : descriptors_) {
    struct flock all = {.l_type = F_UNLCK, .l_whence = SEEK_SET};
    fcntl(descriptor, F_OFD_SETLK, &all);  // A forked child may have the descriptor too.
    close(descriptor);
  }
}

std::optional<std::string> Lease::other_holder(const std::filesystem::path& path, const std::string& machine,
                                               std::chrono::milliseconds renewal) {
  const Holder first = holder_of(path);
  for (int look = 0; look < 20 && !first.machine.empty() && first.machine != machine; ++look) {
    std::this_thread::sleep_for(renewal / 4);
    const Holder latest = holder_of(path);
    if (latest.machine.empty()) break;
    if (latest != first) return latest.machine;
  }
  return std::nullopt;
}

std::unique_ptr<Lease> Lease::try_take(const std::filesystem::path& path, const std::string& machine,
                                       std::chrono::milliseconds renewal) {
  if (other_holder(path, machine, renewal)) return nullptr;
  return std::make_unique<Lease>(path, machine, renewal);
}

Lease::Lease(std::filesystem::path path, std::string machine, std::chrono::milliseconds renewal)
    : path_(std::move(path)), machine_(std::move(machine)) {
  if (!std::ofstream(path_, std::ios::app)) {
    throw Error(path_.string() + ": cannot write it.\nChoose another place with " + spell("db") + ".");
  }
  renew(0);
  renewer_ = std::jthread([this, renewal](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any wake;
    const auto must_stop = [&] { return stop.stop_requested(); };
    for (int64_t count = 1; !wake.wait_for(lock, stop, renewal, must_stop) && !is_lost(); ++count) renew(count);
  });
}

Lease::~Lease() {
  renewer_ = {};  // Stops and joins it.
  if (std::error_code ignored; !is_lost()) std::filesystem::remove(path_, ignored);
}

bool Lease::is_lost() const {
  // The other machine may have finished too, and removed it.
  if (std::error_code error; !std::filesystem::exists(path_, error) && !error) return true;
  const std::string machine = holder_of(path_).machine;
  return !machine.empty() && machine != machine_;
}

// In place and in one write, so that a reader never finds it empty.
void Lease::renew(int64_t count) const {
  std::ofstream(path_, std::ios::in | std::ios::out) << std::to_string(count) + "\n" + machine_ + "\n";
}

std::string machine_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

}  // namespace hfta::storage
