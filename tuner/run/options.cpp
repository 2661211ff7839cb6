#include "tuner/run/options.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <thread>

namespace hfta::tuner {

int64_t available_cores() {
  int64_t cores = std::thread::hardware_concurrency();
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
  int64_t quota = 0;
  int64_t period = 0;
  // With no quota the file starts with "max", which does not read as a number.
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = std::min(cores, (quota + period - 1) / period);
  }
#endif
  return std::max<int64_t>(cores, 1);
}

}  // namespace hfta::tuner
