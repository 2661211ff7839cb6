#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "fused/core/task.h"

namespace hfta::bench {

struct Workload {
  std::function<fused::Task(int64_t hidden)> make_task;
  std::function<fused::Batch(int64_t rows)> make_batch;  // Of random numbers, on the CPU.
  int64_t batch_size = 0;
  int64_t trials = 0;
  int64_t hidden =
      0;  // The model's width: an MLP's units, the `width` of other models, or 16 times MobileNet's multiplier.
  size_t phases = 1;
  std::vector<std::string> blocks;  // How the names of each block's weights start, if blocks can be left unfused.
};

using Workloads = std::vector<std::pair<std::string, Workload>>;

// Those that run by default. bench/workloads.py has the same table.
[[nodiscard]] Workloads usual_workloads();

// The models of the HFTA paper, at its sizes.
[[nodiscard]] Workloads paper_workloads();

}  // namespace hfta::bench
