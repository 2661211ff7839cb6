#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fused/capture/record.h"

namespace hfta::fused {

// The forward pass of several modules as one, for a caller that keeps the weights and runs autograd itself.
// It holds for inputs of one shape, and for the grad mode in which it was made. Thread-safe.
class FusedForward {
 public:
  struct Member {
    StepFunction run;  // From the inputs to any tensors.
    std::vector<NamedTensor> weights;
  };

  // Records each member, and then checks the recording against it. That may change their buffers. Throws Unfusable, or
  // what a member throws. If it `may_pack`, it runs on a back end's packs where those are faster, and then keeps the
  // memory of a pass for as long as it exists.
  FusedForward(std::span<const Member> members, const Batch& inputs, c10::Device device, bool may_pack);

  [[nodiscard]] bool draws() const;
  [[nodiscard]] const std::string& backend() const;

  // The weights and the results are [members, ...], and all members get the same inputs. Buffers change in place.
  // A member draws what its own code would under Hook(pass_key(seed, 0, 0), device).
  [[nodiscard]] std::vector<at::Tensor> run(const Batch& inputs, std::span<const at::Tensor> weights,
                                            const std::vector<int64_t>& seeds) const;

  struct Programs;

 private:
  void check(std::span<const Member> members, const Batch& inputs, std::span<const at::Tensor> weights) const;

  std::shared_ptr<Programs> programs_;  // A backward pass may outlive this object.
};

}  // namespace hfta::fused
