#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tuner/train/job.h"

// The files that pass between a coordinator and its workers. Each is a safetensors file, for its checksum and its
// tensors, and holds the rest as CBOR, which keeps every real and any bytes as they are.
// A file appears whole or not at all, but is not synced. Reading one that is missing, damaged or of another version
// throws CheckpointError, and a failed write throws std::runtime_error.
namespace hfta::tuner {

// All that a worker needs besides its jobs.
struct Setup {
  std::string build;     // The coordinator's `build_id`.
  std::string settings;  // The sweep as `to_json` gives it, with absolute paths.
  std::string data_fingerprint;
  std::string kernels;
  std::vector<std::string> devices;   // Of each worker of a pool.
  int64_t host_memory = 0;            // Bytes, for all of them.
  std::optional<int64_t> gpu_memory;  // For each.
  double hang_seconds = 0;
};

// A report, with what its worker has done since its last.
struct WorkerReport {
  Report report;
  int64_t epochs = 0;
  double training_seconds = 0;
};

void write_setup(const std::filesystem::path& path, const Setup& setup);
[[nodiscard]] Setup read_setup(const std::filesystem::path& path);

// Without what `prepare` makes, its priority and its folder.
void write_job(const std::filesystem::path& path, const Job& job);
[[nodiscard]] Job read_job(const std::filesystem::path& path);

void write_report(const std::filesystem::path& path, const WorkerReport& sent);
[[nodiscard]] WorkerReport read_report(const std::filesystem::path& path);

}  // namespace hfta::tuner
