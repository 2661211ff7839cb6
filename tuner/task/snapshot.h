#pragma once

#include <filesystem>
#include <vector>

#include "fused/exec/array.h"
#include "tuner/base/safetensors.h"

namespace hfta::tuner {

// The tensors of one run's checkpoint. docs/database.md gives the file's layout.
struct Snapshot {
  // Those that its score belongs to: its best epoch's if that is what scores it, and otherwise the latest.
  std::vector<fused::NamedTensor> weights;
  // What it needs to go on: the latest weights, where they are not `weights`, and the optimizer's state.
  std::vector<fused::NamedTensor> latest;
  std::vector<fused::NamedTensor> training;

  [[nodiscard]] fused::TrialState state() const { return {latest.empty() ? weights : latest, training}; }
  [[nodiscard]] int64_t bytes() const;
};

[[nodiscard]] TensorFile to_file(const Snapshot& snapshot);
[[nodiscard]] Snapshot to_snapshot(const TensorFile& file);

// Throws CheckpointError.
[[nodiscard]] Snapshot read_snapshot(const std::filesystem::path& path);

}  // namespace hfta::tuner
