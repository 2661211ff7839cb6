#pragma once

#include "fused/backend/backend.h"

namespace hfta::fused::cpu {

// ATen's rules on the CPU, with our kernels for the optimizer and for dropout's masks.
[[nodiscard]] const Backend& rows_backend();

// The same compiled step as on lanes, for a pack of one trial of any shape.
[[nodiscard]] const Backend& single_backend();

// Packs with one trial in each lane of a vector: see docs/lanes.md.
[[nodiscard]] const Backend& lanes_backend();

}  // namespace hfta::fused::cpu
