#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace hfta::tuner {

// How to use the machine. What is left empty is as the sweep last ran, or automatic.
struct RunOptions {
  std::string device = "auto";         // auto, a device of PyTorch's, a list of cuda:N, or all
  std::optional<std::string> kernels;  // One of fused::kernel_choices().
  std::optional<int64_t> width;        // Most runs in an array. 0 is automatic.
  int64_t threads = 1;
  std::optional<int64_t> memory;        // Bytes, on the device. It is not stored with the sweep.
  bool owns_process = true;             // If not, its signals and its GPU's allocator are left as they are.
  int64_t workers = 0;                  // Processes that train on the CPU.
  std::optional<std::string> executor;  // local or slurm
  std::optional<int64_t> host_memory;   // Bytes, for a process that shares the host with others of the sweep.
};

// The cores that this process may use, given its affinity and its container's quota.
[[nodiscard]] int64_t available_cores();

// The lowest quota of this process's control group and the groups above it, in version 1 or 2, as cores rounded up.
// /proc and /sys are looked for under `root`.
[[nodiscard]] std::optional<int64_t> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace hfta::tuner
