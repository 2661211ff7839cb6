#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "fused/core/formula.h"
#include "fused/cpu/kernels/update.h"
#include "fused/state/store.h"

namespace hfta::fused {

// Updates one phase's weights in every slot of a store, each slot with its own settings. All that lasts from one step
// to the next is in the store, which must outlive it. A step is begin_step, a backward pass, and finish_step.
class Optimizer {
 public:
  explicit Optimizer(std::span<const OptimizerSettings> settings) {
    for (const OptimizerSettings& one : settings) formulas_.push_back(formula_of(one.kind));
  }
  virtual ~Optimizer() = default;

  [[nodiscard]] Formula formula(int64_t slot) const { return formulas_[slot]; }

  virtual void begin_step() {}
  // A lane kernel may update a weight as soon as it has some of its gradient, which then never goes to memory. This is
  // what it must apply, counting from the weight's first vector, and finish_step then skips the weight. There is none
  // if the step needs all the gradients first, as clipping does.
  [[nodiscard]] virtual std::optional<cpu::Update> early_update(size_t /*weight*/) { return std::nullopt; }
  virtual void finish_step() = 0;

 private:
  std::vector<Formula> formulas_;
};

// For both kinds, the settings are one per slot.

// On the CPU's vectors, for float32 in either layout.
[[nodiscard]] std::unique_ptr<Optimizer> make_vector_optimizer(Store& store, int64_t phase,
                                                               std::vector<OptimizerSettings> settings);

// On CUDA kernels, which run on the CPU too, for float32 or float64 in the row layout. It needs nothing from the host
// as it goes. If it `scales_loss`, it keeps the store's loss scales, and a trial skips a step whose gradient overflows.
[[nodiscard]] std::unique_ptr<Optimizer> make_cuda_optimizer(Store& store, int64_t phase,
                                                             std::span<const OptimizerSettings> settings,
                                                             bool scales_loss);

[[nodiscard]] inline bool any_clips(std::span<const OptimizerSettings> settings) {
  return std::ranges::any_of(settings, [](const OptimizerSettings& one) { return one.clip_norm > 0; });
}

}  // namespace hfta::fused
