#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fused/plan/choice.h"

namespace hfta::fused {

// The forward pass of several modules as one, for a caller that keeps the weights and runs autograd itself.
// It holds for inputs of one shape, and for the grad mode in which it was made.
class FusedForward {
 public:
  struct Member {
    StepFunction run;  // From the inputs to any tensors.
    std::vector<NamedTensor> weights;
  };

  // Runs each member once, which may change its buffers. Throws Unfusable, or what a member throws.
  FusedForward(std::span<const Member> members, const Batch& inputs, c10::Device device);

  [[nodiscard]] bool draws() const;

  // The weights and the results are [members, ...], and all members get the same inputs. Buffers change in place.
  // A member draws what its own code would under Hook(pass_key(seed, 0, 0), device).
  [[nodiscard]] std::vector<at::Tensor> run(const Batch& inputs, std::span<const at::Tensor> weights,
                                            const std::vector<int64_t>& seeds) const;

 private:
  c10::Device device_;
  std::unique_ptr<FusedGraph> graph_;  // The choices point into it.
  std::vector<Choice> choices_;
  Frame constants_;
};

}  // namespace hfta::fused
