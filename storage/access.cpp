#include "storage/access.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>
#include <string>
#include <system_error>

#include "common/spelling.h"
#include "storage/error.h"
#include "storage/locks.h"

namespace hfta::storage {
namespace {

namespace fs = std::filesystem;

bool is_writable(const fs::path& path) { return faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0; }
bool is_denied(const fs::path& path) { return !is_writable(path) && errno == EACCES; }

// Returns whether that changed anything. A file system with no modes, or another user's file, is left as it is.
bool restrict_to(const struct stat& database, const fs::path& path) {
  struct stat now{};
  if (lstat(path.c_str(), &now) != 0 || S_ISLNK(now.st_mode)) return false;
  mode_t allowed = database.st_mode | (database.st_mode & 0444) >> 2;  // Who may read it may also enter folders.
  mode_t mode = now.st_mode & 07777;
  // If the group cannot be set, drop the permissions that were meant for the database's group alone.
  if (const mode_t only_group = allowed & S_IRWXG & ~(allowed << 3); only_group != 0 && now.st_gid != database.st_gid) {
    if (lchown(path.c_str(), -1, database.st_gid) != 0) {
      allowed &= ~only_group;
    } else if (S_ISDIR(now.st_mode)) {
      mode |= S_ISGID;  // So new files in it get that group too.
    }
  }
  mode &= allowed | ~(S_IRWXG | S_IRWXO);
  return mode != (now.st_mode & 07777) && chmod(path.c_str(), mode) == 0;
}

// FUSE may be anything, and a virtual machine's shared folder is also its host's.
const std::set<std::string> kNetworkTypes = {"9p",    "afs",  "beegfs", "ceph",   "cifs",     "dvs",   "fuse",
                                             "gfs2",  "gpfs", "lustre", "nfs",    "nfs4",     "ocfs2", "panfs",
                                             "pvfs2", "smb3", "smbfs",  "vboxsf", "virtiofs", "wekafs"};
// These have no mount option that says how they lock, and mostly lock on one machine only.
const std::set<std::string> kLocalLockTypes = {"9p", "fuse", "vboxsf", "virtiofs"};
const std::set<std::string> kLocalLockOptions = {"nolock", "local_lock=all", "local_lock=posix", "localflock", "nobrl"};

// The table writes a space as \040.
std::string without_escapes(std::string text) {
  for (size_t at = text.find('\\'); at != std::string::npos && at + 3 < text.size(); at = text.find('\\', at + 1)) {
    text.replace(at, 4, 1, static_cast<char>(std::strtol(text.substr(at + 1, 3).c_str(), nullptr, 8)));
  }
  return text;
}

struct Mount {
  std::string type;
  std::string options;
};

// A line is "ID PARENT DEVICE SHOWN_FOLDER MOUNT_POINT OPTIONS... - TYPE SOURCE OPTIONS".
Mount mount_of(const std::filesystem::path& path, std::istream& mounts) {
  size_t longest = 0;
  Mount mount;
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream fields(line);
    std::string word;
    for (int field = 0; field < 5; ++field) fields >> word;
    const std::filesystem::path point = without_escapes(word);
    // Of two mounts at one mount point, the later hides the earlier.
    if (point.native().size() < longest || std::ranges::mismatch(point, path).in1 != point.end()) continue;
    longest = point.native().size();
    while (fields >> word && word != "-") {
    }
    fields >> mount.type >> word >> mount.options;
  }
  return mount;
}

}  // namespace

bool may_write(const fs::path& database) { return is_writable(database) && is_writable(database.parent_path()); }

bool acts_for_owner(const fs::path& database) {
  struct stat status{};
  return geteuid() == 0 || (stat(database.c_str(), &status) == 0 && status.st_uid == geteuid());
}

void remove_readers_log(const fs::path& database) {
  const fs::path log = database.string() + "-wal";
  const fs::path index = database.string() + "-shm";
  const auto is_in_the_way = [&] { return is_denied(log) || is_denied(index); };
  if (!is_in_the_way()) return;
  // Of two processes that start together, the second must not remove the log that the first has just made.
  const int folder = open(database.parent_path().c_str(), O_RDONLY | O_CLOEXEC);
  const FileLock lock(folder);
  flock(folder, LOCK_EX);
  std::error_code error;
  const bool holds_results = fs::file_size(log, error) > 0 && !error;
  if (!holds_results && is_in_the_way()) {
    fs::remove(log, error);
    fs::remove(index, error);
  }
  if (!is_in_the_way()) return;
  throw Refusal(fmt::format("{}: you may not write this file or {}, which another user's program has made.\n{}",
                            log.string(), index.filename().string(),
                            holds_results ? "They hold results. Ask that user to run `hfta-tune list` on the database."
                                          : "They hold nothing. Ask that user to remove both."));
}

void make_folder_as_private_as(const fs::path& database, const fs::path& folder) {
  struct stat model{};
  if (stat(database.c_str(), &model) != 0 || (mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST)) {
    const std::string cause = std::generic_category().message(errno);
    throw Error(
        fmt::format("{}: cannot make it: {}.\nChoose another place with {}.", folder.string(), cause, spell("db")));
  }
  std::error_code error;
  if (!restrict_to(model, fs::canonical(folder, error))) return;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    restrict_to(model, entry->path());
  }
}

Sharing sharing_of(const std::filesystem::path& path) {
  if (const char* given = std::getenv("HFTA_NETWORK_FS"); given != nullptr && *given != '\0') {
    return {.is_on_network = given != std::string("0"), .has_local_locks = given == std::string("nolock")};
  }
  std::ifstream mounts("/proc/self/mountinfo");
  return sharing_of(path, mounts);
}

Sharing sharing_of(const std::filesystem::path& path, std::istream& mounts) {
  const Mount mount = mount_of(path, mounts);
  const std::string type = mount.type.substr(0, mount.type.find('.'));
  if (!kNetworkTypes.contains(type)) return {};
  Sharing sharing{.is_on_network = true, .has_local_locks = kLocalLockTypes.contains(type)};
  std::istringstream options(mount.options);
  for (std::string option; std::getline(options, option, ',');)
    sharing.has_local_locks |= kLocalLockOptions.contains(option);
  return sharing;
}

}  // namespace hfta::storage
