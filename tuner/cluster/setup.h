#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hfta::tuner {

// All that a worker needs besides its jobs.
struct Setup {
  std::string build;     // The coordinator's `build_id`.
  std::string settings;  // The sweep as `to_json` gives it, with absolute paths.
  std::string data_fingerprint;
  std::string kernels;
  std::vector<std::string> devices;   // Of each worker of a crew.
  int64_t host_memory = 0;            // Bytes, for all of them.
  std::optional<int64_t> gpu_memory;  // For each.
  double hang_seconds = 0;
};

}  // namespace hfta::tuner
