#pragma once

#include <optional>
#include <string>

namespace hfta::fused::cuda {

// The share of the last moments, from 1/6 s to 1 s by model, in which a kernel of any program ran on a GPU. Empty if
// NVML, the driver's library for monitoring, is absent or cannot tell. The first call loads it. Thread-safe, and makes
// no CUDA call.
[[nodiscard]] std::optional<double> utilisation(const std::string& pci_bus_id);

}  // namespace hfta::fused::cuda
