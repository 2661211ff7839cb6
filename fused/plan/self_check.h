#pragma once

#include <memory>
#include <string>

#include "fused/capture/capture.h"
#include "fused/fuser.h"

namespace hfta::fused {

// Runs every pass of a capture twice, fused and through the trial's own code, on new batches and perturbed weights,
// and compares outputs, gradients and buffers. Gives the first difference, or an empty string. It finds what capture
// cannot see: a counter or a generator on the host, or data read through a pointer.
[[nodiscard]] std::string self_check(const Recipe& recipe, const std::shared_ptr<const Capture>& capture,
                                     Backend backend, const Examples& examples, c10::Device device);

}  // namespace hfta::fused
