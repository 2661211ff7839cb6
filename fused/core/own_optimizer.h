#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fused/core/settings.h"
#include "fused/core/task.h"

namespace hfta::fused {

// One trial's optimizer and schedule, where one OptimizerSettings cannot say them: it has groups of weights, follows a
// metric, or is the user's code. It runs on the host, and serves one array.
class OwnOptimizer {
 public:
  virtual ~OwnOptimizer() = default;

  // The present settings of each group. Their number, kind and clip_norm never change, and the last two are the same in
  // all groups.
  [[nodiscard]] virtual std::vector<OptimizerSettings> groups() const = 0;
  // For a trained weight. One with no group is left alone by the fused optimizer, and by its clipping.
  [[nodiscard]] virtual std::optional<size_t> group_of(const WeightInfo& weight) const = 0;

  // The same for matrices that have no such group, and take Muon's steps. They are clipped together with the others.
  [[nodiscard]] virtual std::span<const MuonSettings> muon_groups() const { return {}; }
  [[nodiscard]] virtual std::optional<size_t> muon_group_of(const WeightInfo& /*weight*/) const { return std::nullopt; }

  // These move its schedule. The first follows each update, and returns whether `groups` may have changed.
  virtual bool end_update() { return false; }
  virtual void end_epoch(const std::map<std::string, double>& /*metrics*/) {}

  // One that has no formula of ours keeps copies of the trained weights, on the array's device. The array fills them,
  // and the gradients of those that require one, calls `step`, and takes them back. `key` seeds any draws.
  [[nodiscard]] virtual std::span<const NamedTensor> own_weights() const { return {}; }
  virtual void step(uint64_t /*key*/) {}

  // All that it needs to go on, on the host.
  [[nodiscard]] virtual std::vector<NamedTensor> save_state() const { return {}; }
  virtual void load_state(std::span<const NamedTensor> /*tensors*/) {}
};

}  // namespace hfta::fused
