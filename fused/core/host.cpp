#include "fused/core/host.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <iterator>
#include <limits>
#include <sstream>

namespace hfta::fused {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();
constexpr int64_t kUsualCode = int64_t{160} << 20;  // Of LibTorch and the program, once they have trained.

std::atomic<int64_t> mapped_data = 0;

int64_t limit_in(const fs::path& group) {
  int64_t lowest = kNoLimit;
  // Past memory.high a process is not killed, but slowed to a crawl. No limit is "max", which is not a number.
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    if (int64_t bytes = 0; std::ifstream(group / name) >> bytes) lowest = std::min(lowest, bytes);
  }
  return lowest;
}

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

int64_t host_memory(const fs::path& root) {
  int64_t bytes = static_cast<int64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (const fs::path& group : control_groups("memory", root)) bytes = std::min(bytes, limit_in(group));
  return bytes;
}

void set_mapped_data(int64_t bytes) { mapped_data = bytes; }

Resident resident_memory() {
  int64_t mapped = 0;
  int64_t resident = 0;
  int64_t files = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident >> files;
  const int64_t page = sysconf(_SC_PAGESIZE);
  return {.own = (resident - files) * page,
          .files = std::max(files * page - mapped_data, std::min(files * page, kUsualCode))};
}

int64_t peak_resident_memory() {
  // Not getrusage, whose peak starts at that of the parent process.
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (int64_t kib = 0; word == "VmHWM:" && status >> kib) return std::max<int64_t>(0, kib * 1024 - mapped_data);
  }
  return resident_memory().total();
}

void ask_for_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = size_t{2} << 20;
  if (std::align(kHugePage, kHugePage, memory, bytes)) madvise(memory, bytes - bytes % kHugePage, MADV_HUGEPAGE);
#endif
}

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
