#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fused/cpu/update.h"
#include "fused/optim/formula.h"
#include "fused/run/store.h"

namespace hfta::fused {

// Updates one phase's weights in every slot of a store, each slot with its own settings.
class Optimizer {
 public:
  // The settings, one per slot, have the same formula. The store must outlive this.
  Optimizer(Store& store, int64_t phase, std::vector<OptimizerSettings> settings);

  [[nodiscard]] Formula formula() const { return formula_; }

  // A step is begin_step, a backward pass, and finish_step.
  void begin_step(std::span<const int64_t> steps_done);
  void finish_step();

  // A lane kernel may update a weight as soon as it has some of its gradient, which then never goes to memory.
  // Not with clipping, which needs all the gradients first.
  [[nodiscard]] bool allows_early_updates() const { return !clips_; }
  // What that kernel applies, counting from the weight's first vector. finish_step then skips the weight.
  [[nodiscard]] cpu::Update early_update(size_t weight);

  // The number of steps in which a weight had a gradient. Adam's bias correction depends on it.
  [[nodiscard]] int64_t& updates_done(size_t weight, int64_t slot) { return updates_done_[weight][slot]; }

 private:
  // Per slot, a weight's `updates_done`, or -1 if it has no gradient. Weights of one age share their coefficients.
  using Age = std::vector<int64_t>;

  void compute_coefficients(const Age& age);
  [[nodiscard]] std::vector<double> clip_factors() const;
  [[nodiscard]] cpu::Update kernel_update(int64_t start, int64_t slot) const;
  void update(int64_t start, int64_t end);

  Store* store_;
  std::vector<OptimizerSettings> settings_;
  Formula formula_;
  bool clips_;
  std::vector<size_t> weights_;
  std::vector<Age> updates_done_;

  // Of the step in progress.
  std::vector<int64_t> steps_done_;
  std::vector<bool> updated_early_;
  std::vector<double> clip_factors_;
  Age age_;
  std::vector<Coefficients<double>> coefficients_;  // Per slot, for `age_`.
};

}  // namespace hfta::fused
