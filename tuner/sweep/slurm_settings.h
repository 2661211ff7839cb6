#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {

// The `slurm` section of a sweep file: what each job asks for. What is not set is left to the cluster.
struct SlurmSettings {
  std::map<std::string, std::string> names;  // Its partition, account, qos and constraint, by sbatch's word for each.
  int64_t gpus = 0;
  std::string gpu_type;
  std::optional<int64_t> cpus;
  std::optional<int64_t> memory;   // Bytes, in whole MiB.
  std::optional<int64_t> minutes;  // Its time limit.
  int64_t max_jobs = 4;            // That are queued or running at once.
  double poll = 30;                // Seconds between two looks at the queue.

  [[nodiscard]] int64_t cores() const { return cpus.value_or(std::max<int64_t>(gpus, 1)); }
  // "2" or "a100:2".
  [[nodiscard]] std::string gpus_text() const {
    return (gpu_type.empty() ? "" : gpu_type + ":") + std::to_string(gpus);
  }
  bool operator==(const SlurmSettings&) const = default;
};

// Throws InputError.
[[nodiscard]] SlurmSettings read_slurm(const Node& node);
[[nodiscard]] Node to_node(const SlurmSettings& slurm);

}  // namespace hfta::tuner
