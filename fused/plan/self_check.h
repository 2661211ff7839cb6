#pragma once

#include <memory>
#include <string>

#include "fused/backend/backend.h"
#include "fused/capture/capture.h"

namespace hfta::fused {

// What a pass gave one trial.
struct Outcome {
  std::vector<at::Tensor> outputs;
  std::vector<NamedTensor> weights;   // After it.
  std::vector<at::Tensor> gradients;  // Of each weight that has one. Empty if there was no backward pass.
};

// Names the first thing in which a fused pass differs from the module's own by more than a share of its size, or gives
// an empty string. A gradient may also differ by as much as it does in the `nudged` passes.
[[nodiscard]] std::string first_difference(const Outcome& got, const Outcome& wanted, double tolerance,
                                           std::span<const Outcome> nudged = {});

// Runs every pass of a capture twice, fused and through the trial's own code, on new batches and perturbed weights,
// and compares outputs, gradients and buffers. Gives the first difference, or an empty string. It finds what capture
// cannot see: a counter or a generator on the host, or data read through a pointer. Once is enough if the same calls
// have passed at other sizes, since the second time only looks for such state.
[[nodiscard]] std::string self_check(const Recipe& recipe, const std::shared_ptr<const Capture>& capture,
                                     const Backend& backend, const Examples& examples, c10::Device device,
                                     bool is_code_checked);

}  // namespace hfta::fused
