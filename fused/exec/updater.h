#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fused/core/recipe.h"
#include "fused/state/average.h"
#include "fused/state/muon.h"

namespace hfta::fused {

struct ArrayParts;

// What an array does around its fused optimizer, for the recipes that ask for it: it accumulates gradients, runs the
// trials' own optimizers and schedules, and averages weights. `parts` is always the array's.
class Updater {
 public:
  // Whether any of the recipes asks.
  [[nodiscard]] static bool is_needed(std::span<const Recipe> recipes);

  // The store must have its starting weights. Gives `options` the groups of the trials' own optimizers.
  Updater(const ArrayParts& parts, std::span<const Recipe> recipes, OptimizerOptions& options);

  // Whether a backward pass must leave all its gradients in the store, and the host then takes part in the step.
  [[nodiscard]] bool needs_gradients() const { return accumulator_ || has_left_out_ || muon_; }

  // Between the backward pass and the fused optimizer's `finish_step`. Returns whether that is to be called.
  bool use_gradients(const ArrayParts& parts);
  // After that, and before the step is counted.
  void end_step(const ArrayParts& parts);
  void end_epoch(const ArrayParts& parts, int64_t slot, const std::map<std::string, double>& metrics);
  // The slot's own optimizer is not used again.
  void retire(int64_t slot) { own_[slot].reset(); }

  [[nodiscard]] WeightAverage* average() const { return average_.get(); }
  [[nodiscard]] std::vector<StateView> state_of(size_t weight) const;
  // Of a slot's own optimizer, as part of TrialState::training.
  [[nodiscard]] std::vector<NamedTensor> save_state(int64_t slot) const;
  void load_state(const ArrayParts& parts, int64_t slot, std::span<const NamedTensor> training);

 private:
  // Returns false, and takes no step, if the gradients have overflowed.
  bool step_unfused(const ArrayParts& parts, int64_t slot);
  // It clips the gradients of the slots that have Muon, and leaves the fused optimizer the rest of those.
  void step_muon(const ArrayParts& parts);

  std::vector<UpdateInterval> intervals_;
  std::vector<std::unique_ptr<OwnOptimizer>> own_;  // By slot. Any may be null.
  std::vector<std::vector<size_t>> places_;         // By slot: where the store has each of `own_weights`.
  std::vector<std::vector<size_t>> left_out_;       // By slot: the trained weights that have no group.
  std::vector<OptimizerSettings> first_groups_;
  bool has_left_out_ = false;
  std::unique_ptr<Accumulator> accumulator_;
  std::unique_ptr<Muon> muon_;
  std::unique_ptr<WeightAverage> average_;
};

}  // namespace hfta::fused
