#pragma once

#include "fused/cuda/runtime/runtime.h"

namespace hfta::fused::cuda {

// Only a build for CUDA defines it.
[[nodiscard]] Runtime& nvidia_runtime();

}  // namespace hfta::fused::cuda
