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
bool is_network_type(const std::string& type) {
  static const std::set<std::string> kTypes = {"9p",    "afs",  "beegfs", "ceph",   "cifs",     "dvs",   "fuse",
                                               "gfs2",  "gpfs", "lustre", "nfs",    "nfs4",     "ocfs2", "panfs",
                                               "pvfs2", "smb3", "smbfs",  "vboxsf", "virtiofs", "wekafs"};
  return kTypes.contains(type.substr(0, type.find('.')));
}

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

std::string given_by_user() {
  const char* given = std::getenv("HFTA_NETWORK_FS");
  return given == nullptr ? "" : given;
}

}  // namespace

bool is_on_network(const std::filesystem::path& path) {
  if (const std::string given = given_by_user(); !given.empty()) return given != "0";
  std::ifstream mounts("/proc/self/mountinfo");
  return is_on_network(path, mounts);
}

bool is_on_network(const std::filesystem::path& path, std::istream& mounts) {
  return is_network_type(mount_of(path, mounts).type);
}

bool has_local_locks(const std::filesystem::path& path) {
  if (const std::string given = given_by_user(); !given.empty()) return given == "nolock";
  std::ifstream mounts("/proc/self/mountinfo");
  return has_local_locks(path, mounts);
}

bool has_local_locks(const std::filesystem::path& path, std::istream& mounts) {
  // These have no mount option that says how they lock, and mostly lock on one machine only.
  static const std::set<std::string> kTypes = {"9p", "fuse", "vboxsf", "virtiofs"};
  static const std::set<std::string> kOptions = {"nolock", "local_lock=all", "local_lock=posix", "localflock", "nobrl"};
  const Mount mount = mount_of(path, mounts);
  if (!is_network_type(mount.type)) return false;
  std::istringstream options(mount.options);
  for (std::string option; std::getline(options, option, ',');) {
    if (kOptions.contains(option)) return true;
  }
  return kTypes.contains(mount.type.substr(0, mount.type.find('.')));
}

}  // namespace hfta::storage
