#include "tuner/run/cpu_quota.h"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include "fused/divide_up.h"

namespace hfta::tuner {
namespace {

namespace fs = std::filesystem;

bool lists_cpu(const std::string& controllers) { return ("," + controllers + ",").find(",cpu,") != std::string::npos; }

// This process's line is "0::/path" in version 2, and like "4:cpu,cpuacct:/path" in version 1.
fs::path own_cpu_group(const fs::path& root, bool version2) {
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string number, controllers, path;
       std::getline(lines, number, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    if (version2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return "/";
}

// A line of mountinfo is "ID PARENT DEVICE SHOWN_FOLDER MOUNT_POINT OPTIONS... - TYPE SOURCE CONTROLLERS".
std::vector<fs::path> cpu_groups(const fs::path& root) {
  std::vector<fs::path> groups;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream words(line);
    const std::vector<std::string> fields{std::istream_iterator<std::string>(words), {}};
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 5 || fields.end() - dash < 4) continue;
    const bool version2 = dash[1] == "cgroup2";
    if (!version2 && !(dash[1] == "cgroup" && lists_cpu(dash[3]))) continue;
    groups.push_back(root / fs::path(fields[4]).relative_path());
    for (const fs::path& name : own_cpu_group(root, version2).lexically_relative(fields[3])) {
      if (name == "..") break;  // A container may be shown only a part of the tree.
      groups.push_back(groups.back() / name);
    }
  }
  return groups;
}

}  // namespace

std::optional<int64_t> cpu_quota(const fs::path& root) {
  std::optional<int64_t> lowest;
  for (const fs::path& group : cpu_groups(root)) {
    // No quota is "max" in version 2, which does not read as a number, and -1 in version 1.
    int64_t quota = 0;
    int64_t period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
      std::ifstream(group / "cpu.cfs_quota_us") >> quota;
      std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    if (quota <= 0 || period <= 0) continue;
    const int64_t cores = fused::divide_up(quota, period);
    lowest = std::min(cores, lowest.value_or(cores));
  }
  return lowest;
}

}  // namespace hfta::tuner
