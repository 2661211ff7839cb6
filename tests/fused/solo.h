#pragma once

#include <memory>
#include <vector>

#include "fused/fuser.h"

namespace torch::optim {
class Optimizer;
}

namespace hfta::fused::test {

// The reference: one trial's module, trained with plain LibTorch. Of our code it uses only the hook, which gives it
// the fused trial's random draws.
class Solo {
 public:
  struct Step {
    double loss = 0;  // These are of the first phase, before any clipping.
    std::vector<NamedTensor> gradients;
  };

  explicit Solo(const Recipe& recipe);

  Step step(const Batch& batch);
  std::vector<double> evaluate(const Batch& batch);
  [[nodiscard]] std::vector<NamedTensor> weights() const;

 private:
  struct Trainer {
    std::vector<NamedTensor> parameters;
    std::shared_ptr<torch::optim::Optimizer> optimizer;
  };

  Recipe recipe_;
  Task task_;
  std::vector<Trainer> trainers_;
  int64_t steps_ = 0;
};

}  // namespace hfta::fused::test
