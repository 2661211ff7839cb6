#include "storage/network.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>
#include <string>

namespace hfta::storage {
namespace {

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
