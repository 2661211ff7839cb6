#pragma once

#include "fused/backend/driver.h"

namespace hfta::fused::cuda {

// For NVIDIA's GPUs. Null if this process has no runtime for them.
[[nodiscard]] const Driver* find_driver();

}  // namespace hfta::fused::cuda
