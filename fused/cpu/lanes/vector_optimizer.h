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
  // Per slot, a weight's count of updates, or -1 if it has no gradient. Weights of one age share their coefficients.
  using Age = std::vector<int64_t>;

  [[nodiscard]] std::span<int64_t> updates_done(size_t weight) const {
    return {store_.counters().updates.data_ptr<int64_t>() + weight * settings_.size(), settings_.size()};
  }
  void compute_coefficients(std::span<const int64_t> age);
  [[nodiscard]] std::vector<double> clip_factors() const;
  [[nodiscard]] cpu::Update kernel_update(int64_t start, int64_t slot) const;
  void update(int64_t start, int64_t end);

  cpu::Simd simd_;
  std::vector<size_t> weights_;

  // Of the step in progress.
  std::span<const int64_t> steps_done_;
  std::vector<bool> updated_early_;
  std::vector<double> clip_factors_;
  Age age_;
  std::vector<Coefficients<double>> coefficients_;  // Per slot, for `age_`.
};

}  // namespace hfta::fused
