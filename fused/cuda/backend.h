#pragma once

#include <memory>

#include "fused/backend/backend.h"
#include "fused/backend/driver.h"
#include "fused/state/optimizer.h"

namespace hfta::fused::cuda {

// Our CUDA kernels, where there is one: see docs/cuda.md. On the CPU it runs them thread by thread, to test them.
[[nodiscard]] const Backend& backend();

// For NVIDIA's GPUs. Null if this process has no runtime for them.
[[nodiscard]] const Driver* find_driver();

// On our kernels, for a store that is not interleaved. It needs nothing from the host as it goes.
[[nodiscard]] std::unique_ptr<Optimizer> make_optimizer(Store& store, OptimizerOptions options);

}  // namespace hfta::fused::cuda
