#include "fused/core/control_groups.h"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <sstream>

namespace hfta::fused {
namespace {

namespace fs = std::filesystem;

bool lists(const std::string& controllers, const std::string& one) {
  return ("," + controllers + ",").find("," + one + ",") != std::string::npos;
}

// This process's line is "0::/path" in version 2, and like "4:cpu,cpuacct:/path" in version 1.
fs::path own_group(const fs::path& root, const std::string& controller, bool version2) {
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string number, controllers, path;
       std::getline(lines, number, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    if (version2 ? controllers.empty() : lists(controllers, controller)) return path;
  }
  return "/";
}

}  // namespace

// A line of mountinfo is "ID PARENT DEVICE SHOWN_FOLDER MOUNT_POINT OPTIONS... - TYPE SOURCE CONTROLLERS".
std::vector<fs::path> control_groups(const std::string& controller, const fs::path& root) {
  std::vector<fs::path> groups;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream words(line);
    const std::vector<std::string> fields{std::istream_iterator<std::string>(words), {}};
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 5 || fields.end() - dash < 4) continue;
    const bool version2 = dash[1] == "cgroup2";
    if (!version2 && !(dash[1] == "cgroup" && lists(dash[3], controller))) continue;
    groups.push_back(root / fs::path(fields[4]).relative_path());
    for (const fs::path& name : own_group(root, controller, version2).lexically_relative(fields[3])) {
      if (name == "..") break;  // A container may be shown only a part of the tree.
      groups.push_back(groups.back() / name);
    }
  }
  return groups;
}

}  // namespace hfta::fused
