#pragma once

#include <memory>

#include "fused/state/optimizer.h"

namespace hfta::fused::cuda {

// On our kernels, for a store that is not interleaved. It needs nothing from the host as it goes.
[[nodiscard]] std::unique_ptr<Optimizer> make_optimizer(Store& store, OptimizerOptions options);

}  // namespace hfta::fused::cuda
