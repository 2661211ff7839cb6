#include "fused/core/host.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <limits>
#include <memory>
#include <string>

#include "fused/core/control_groups.h"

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

}  // namespace hfta::fused
