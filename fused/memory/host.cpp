#include "fused/memory/host.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <limits>
#include <memory>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

namespace hfta::fused {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();
constexpr int64_t kUsualCode = int64_t{160} << 20;  // Of LibTorch and the program, once they have trained.

std::atomic<int64_t> mapped_data = 0;

std::vector<std::string> split(std::istream&& text, char separator) {
  std::vector<std::string> parts;
  for (std::string part; std::getline(text, part, separator);) parts.push_back(part);
  return parts;
}

bool lists_memory(const std::string& controllers) {
  return ("," + controllers + ",").find(",memory,") != std::string::npos;
}

// This process's group. Its line is "0::/path" in version 2, and like "4:memory:/path" in version 1.
std::optional<fs::path> own_group(const fs::path& root, bool version2) {
  for (const std::string& line : split(std::ifstream(root / "proc/self/cgroup"), '\n')) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (version2 ? controllers.empty() : lists_memory(controllers)) return line.substr(second + 1);
  }
  return std::nullopt;
}

int64_t limit_in(const fs::path& group) {
  int64_t lowest = kNoLimit;
  // Past memory.high a process is not killed, but slowed to a crawl. No limit is "max", which is not a number.
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    if (int64_t bytes = 0; std::ifstream(group / name) >> bytes) lowest = std::min(lowest, bytes);
  }
  return lowest;
}

// A line of mountinfo is "ID PARENT DEVICE SHOWN_FOLDER MOUNT_POINT OPTIONS... - TYPE SOURCE CONTROLLERS".
int64_t limit_under_mount(const fs::path& root, const std::string& line) {
  const std::vector<std::string> fields = split(std::istringstream(line), ' ');
  const auto dash = std::ranges::find(fields, "-");
  if (dash - fields.begin() < 5 || fields.end() - dash < 4) return kNoLimit;
  const bool version2 = dash[1] == "cgroup2";
  if (!version2 && !(dash[1] == "cgroup" && lists_memory(dash[3]))) return kNoLimit;

  fs::path folder = root / fs::path(fields[4]).relative_path();
  int64_t lowest = limit_in(folder);
  for (const fs::path& name : own_group(root, version2).value_or("/").lexically_relative(fields[3])) {
    if (name == "..") break;  // A container may be shown only a part of the tree.
    lowest = std::min(lowest, limit_in(folder /= name));
  }
  return lowest;
}

}  // namespace

int64_t host_memory(const fs::path& root) {
  int64_t bytes = static_cast<int64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (const std::string& line : split(std::ifstream(root / "proc/self/mountinfo"), '\n')) {
    bytes = std::min(bytes, limit_under_mount(root, line));
  }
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

}  // namespace hfta::fused
