#pragma once

#include <span>
#include <vector>

#include "fused/core/tensors.h"
#include "fused/state/optimizer.h"

namespace hfta::fused {

// Whether a trial's weights move in the step that follows `steps_done`.
struct UpdateInterval {
  int64_t steps = 1;
  int64_t steps_per_epoch = 1;

  [[nodiscard]] bool is_due(int64_t steps_done) const {
    const int64_t count = steps_done % steps_per_epoch + 1;
    return count % steps == 0 || count == steps_per_epoch;
  }
};

// Adds up gradients for trials that update less often than they step. The store must outlive it.
class Accumulator {
 public:
  Accumulator(Store& store, std::vector<UpdateInterval> intervals);

  // After a backward pass. Slots that are due get their mean gradient in the store, and the others have none. Returns
  // whether any is due. If none is, the store's gradients are left undefined.
  bool add(std::span<const int64_t> steps_done);

  [[nodiscard]] StateView state_of(size_t weight) const;

 private:
  Store& store_;
  std::vector<UpdateInterval> intervals_;
  TrialNumbers shares_;
  at::Tensor sums_;  // A plane, with no loss scale.
};

}  // namespace hfta::fused
