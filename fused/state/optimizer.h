#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fused/core/formula.h"
#include "fused/state/store.h"

namespace hfta::fused {

// A tensor of an array's state, as [width, ...], under its name in a checkpoint.
struct StateView {
  std::string name;
  at::Tensor tensor;
  std::function<bool(int64_t slot)> is_kept_by = [](int64_t /*slot*/) { return true; };
  at::Tensor columns;            // If it is defined, a trial's state has only these.
  std::optional<size_t> weight;  // If it has the shape of one of a trial's weights, which.
};

// Updates one phase's weights in every slot of a store, which must outlive it. A step is begin_step, a backward pass,
// and finish_step.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  // The host's part of a step, given how many each slot has taken.
  virtual void begin_step(std::span<const int64_t> /*steps_done*/) {}
  // The device's part. It may be recorded once and then replayed.
  virtual void finish_step() = 0;

  // Replaces the settings of a slot's groups, between two steps.
  virtual void change(int64_t slot, std::span<const OptimizerSettings> groups) = 0;

  // What it keeps for one of its weights from step to step.
  [[nodiscard]] virtual std::vector<StateView> state_of(size_t weight) const = 0;
};

struct OptimizerOptions {
  int64_t phase = 0;
  std::vector<OptimizerSettings> settings;  // [groups, slots]. A slot has one kind and one clip_norm.
  std::vector<int64_t> group_of;            // [weights, slots]. Empty if there is one group.
  // Then it keeps the store's loss scales, and a trial skips a step in which its gradient overflows.
  bool scales_loss = false;
};

// A base for those that apply formula.h, with their moments in the store.
class FormulaOptimizer : public Optimizer {
 public:
  // Throws std::invalid_argument unless the trained weights are float32 or float64.
  FormulaOptimizer(Store& store, OptimizerOptions options);

  void change(int64_t slot, std::span<const OptimizerSettings> groups) override;
  [[nodiscard]] std::vector<StateView> state_of(size_t weight) const final;

 protected:
  [[nodiscard]] int64_t groups() const { return std::ssize(settings_) / store_.width(); }
  [[nodiscard]] Formula formula(int64_t slot) const { return formula_of(settings_[slot].kind); }

  Store& store_;
  int64_t phase_;
  std::vector<OptimizerSettings> settings_;
  std::vector<int64_t> group_of_;  // Never empty.
  bool scales_loss_;
  bool clips_;  // In any slot.
};

}  // namespace hfta::fused
