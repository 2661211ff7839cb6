#pragma once

#include <map>
#include <span>
#include <vector>

#include "fused/core/tensors.h"
#include "fused/state/accumulator.h"

namespace hfta::fused {

// A moving average of the trained weights, as torch.optim.swa_utils.AveragedModel keeps with get_ema_multi_avg_fn. The
// store must outlive it.
class WeightAverage {
 public:
  // A slot whose decay is 0 has none.
  WeightAverage(Store& store, std::vector<double> decays, std::vector<UpdateInterval> intervals);

  // After the step that follows `steps_done`.
  void add(std::span<const int64_t> steps_done);

  // While one exists, the store has the averages for weights. They may nest, and `average` may be null.
  class InPlace {
   public:
    explicit InPlace(WeightAverage* average);
    InPlace(const InPlace&) = delete;
    InPlace& operator=(const InPlace&) = delete;
    ~InPlace();

   private:
    WeightAverage* average_;
  };

  // The weights that train. Use it under an InPlace.
  [[nodiscard]] StateView state_of(size_t weight) const;

 private:
  void swap();

  Store& store_;
  std::vector<double> decays_;
  std::vector<UpdateInterval> intervals_;
  at::Tensor other_;  // A plane: whichever of the two the store does not have.
  at::Tensor spare_row_;
  std::map<std::vector<double>, TrialNumbers> gains_;
  int64_t users_ = 0;
};

}  // namespace hfta::fused
