#pragma once

#include <cstdint>
#include <filesystem>

#include "tuner/cluster/setup.h"
#include "tuner/train/job.h"

// The files that pass between a coordinator and its workers. Each is a safetensors file, for its checksum and its
// tensors, and holds the rest as CBOR, which keeps every real and any bytes as they are.
// A file appears whole or not at all, but is not synced. Reading one that is missing, damaged or of another version
// throws CheckpointError, and a failed write throws std::runtime_error.
namespace hfta::tuner {

// A report, with what its worker has done since its last.
struct Letter {
  Report report;
  int64_t epochs = 0;
  double training_seconds = 0;
};

void write_setup(const std::filesystem::path& path, const Setup& setup);
[[nodiscard]] Setup read_setup(const std::filesystem::path& path);

// Without what `prepare` makes, its turn and its folder.
void write_job(const std::filesystem::path& path, const Job& job);
[[nodiscard]] Job read_job(const std::filesystem::path& path);

void write_letter(const std::filesystem::path& path, const Letter& letter);
[[nodiscard]] Letter read_letter(const std::filesystem::path& path);

}  // namespace hfta::tuner
