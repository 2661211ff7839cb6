#pragma once

#include <span>
#include <string>

#include "fused/fuser.h"

namespace hfta::fused {

// Takes a few steps on the options' GPU, as an array would, and the same through the model's own code on the CPU.
// Gives how the GPU failed or differed, or an empty string. `examples` makes its batches on the CPU.
//
// It uses the first recipe that can be compared: one that works on the CPU, has room, does not amplify rounding, and
// draws only dropout's masks, since other draws differ between devices. If there is none, a small model of its own
// stands in.
[[nodiscard]] std::string find_device_fault(std::span<const Recipe> recipes, const Examples& examples,
                                            const FuserOptions& options);

}  // namespace hfta::fused
