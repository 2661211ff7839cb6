#include "tuner/train/options.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "fused/core/divide_up.h"
#include "fused/core/host.h"

namespace hfta::tuner {

int64_t available_cores() {
  int64_t cores = std::thread::hardware_concurrency();
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
  cores = std::min(cores, cpu_quota().value_or(cores));
#endif
  return std::max<int64_t>(cores, 1);
}

namespace fs = std::filesystem;

std::optional<int64_t> cpu_quota(const fs::path& root) {
  std::optional<int64_t> lowest;
  for (const fs::path& group : fused::control_groups("cpu", root)) {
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
