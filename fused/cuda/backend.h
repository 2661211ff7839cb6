#pragma once

#include "fused/backend/backend.h"

namespace hfta::fused::cuda {

// Our CUDA kernels, where there is one: see docs/gpu.md. On the CPU it runs them thread by thread, to test them.
[[nodiscard]] const Backend& backend();

}  // namespace hfta::fused::cuda
