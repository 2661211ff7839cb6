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

}  // namespace

bool is_on_network(const std::filesystem::path& path) {
  if (const char* given = std::getenv("HFTA_NETWORK_FS"); given != nullptr && *given != '\0') return *given != '0';
  std::ifstream mounts("/proc/self/mountinfo");
  return is_on_network(path, mounts);
}

// A line is "ID PARENT DEVICE SHOWN_FOLDER MOUNT_POINT OPTIONS... - TYPE SOURCE OPTIONS".
bool is_on_network(const std::filesystem::path& path, std::istream& mounts) {
  size_t longest = 0;
  std::string type;
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream fields(line);
    std::string word;
    for (int field = 0; field < 5; ++field) fields >> word;
    const std::filesystem::path point = without_escapes(word);
    // Of two at one point, the later hides the earlier.
    if (point.native().size() < longest || std::ranges::mismatch(point, path).in1 != point.end()) continue;
    longest = point.native().size();
    while (fields >> word && word != "-") {
    }
    fields >> type;
  }
  return is_network_type(type);
}

}  // namespace hfta::storage
