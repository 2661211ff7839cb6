#pragma once

#include <memory>

#include "fused/state/optimizer.h"

namespace hfta::fused {

// In ATen calls, for a store on any device whose planes lie trial after trial. It never waits for the device, and
// copies to it only when a schedule has changed a rate.
[[nodiscard]] std::unique_ptr<Optimizer> make_aten_optimizer(Store& store, OptimizerOptions options);

}  // namespace hfta::fused
