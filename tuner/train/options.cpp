#include "tuner/train/options.h"

#include <sched.h>

#include <algorithm>
#include <thread>

#include "tuner/train/cpu_quota.h"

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

}  // namespace hfta::tuner
