#pragma once

#include <optional>
#include <span>
#include <vector>

#include "fused/exec/executor.h"
#include "fused/exec/sections.h"

namespace hfta::fused {

// Runs a pass of a fused array's slot through the trial's own code, where no graph has its batch's shape or its branch.
// If that code then has state outside its weights or has changed one that they have as a constant, its graphs may no
// longer hold: the slot has *departed*, and takes a detour at every pass. The store must outlive this.
class Detours {
 public:
  Detours(Store& store, std::span<const Recipe> recipes, Captures captures, DropoutFactors factors);

  // As Executor::run, for one slot. The outputs have no axis of slots.
  [[nodiscard]] std::vector<at::Tensor> run(int64_t slot, int64_t phase, const Batch& batch, uint64_t key);

  [[nodiscard]] bool has_departed(int64_t slot) const { return trials_[slot].has_departed; }
  [[nodiscard]] std::vector<NamedTensor> save_state(int64_t slot) const;
  void load_state(int64_t slot, std::span<const NamedTensor> tensors);

 private:
  struct Trial {
    Recipe recipe;
    std::vector<size_t> places;  // Of its weights in the store.
    std::optional<Task> task;    // Built when it is first needed. Its weights are copies.
    bool has_departed = false;
  };

  Task& task_of(int64_t slot);
  [[nodiscard]] bool has_changed_fixed_weights(int64_t slot) const;

  Store& store_;
  Captures captures_;
  DropoutFactors factors_;
  std::vector<Trial> trials_;
};

}  // namespace hfta::fused
