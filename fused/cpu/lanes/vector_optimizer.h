#pragma once

#include <optional>
#include <span>
#include <vector>

#include "fused/cpu/kernels/update.h"
#include "fused/state/optimizer.h"

namespace hfta::fused {

// On the CPU's vectors, for float32 with no loss scale. The store may be interleaved or not.
class VectorOptimizer : public FormulaOptimizer {
 public:
  VectorOptimizer(Store& store, OptimizerOptions options, cpu::Simd simd);

  void begin_step(std::span<const int64_t> steps_done) override;
  void finish_step() override;

  // A lane kernel may update a weight as soon as it has some of its gradient, which then never goes to memory. This is
  // what it must apply, counting from the weight's first vector, and finish_step then skips the weight. There is none
  // if the step needs all the gradients first, as clipping does.
  [[nodiscard]] std::optional<cpu::Update> early_update(size_t weight);

 private:
  // What decides a weight's coefficients in one slot.
  struct Stage {
    int64_t updates = 0;  // -1 if it has no gradient.
    int64_t group = 0;
    bool operator==(const Stage&) const = default;
  };

  // Counts an update in the slots that have a gradient or, with `in_all`, in all. Fills `next_`.
  void advance(size_t weight, bool in_all);
  void compute_coefficients();
  [[nodiscard]] std::vector<double> clip_factors() const;
  [[nodiscard]] cpu::Update kernel_update(int64_t start, int64_t slot) const;
  void update(int64_t start, int64_t end);

  cpu::Simd simd_;
  std::vector<size_t> weights_;

  // Of the step in progress.
  std::span<const int64_t> steps_done_;
  std::vector<bool> updated_early_;
  std::vector<double> clip_factors_;
  std::vector<Stage> stages_, next_;                // Per slot.
  std::vector<Coefficients<double>> coefficients_;  // Per slot, for `stages_`.
};

}  // namespace hfta::fused
