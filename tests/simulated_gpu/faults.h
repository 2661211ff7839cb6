#pragma once

#include <cstdlib>
#include <string_view>

namespace hfta::simulated {

// HFTA_SIMULATED_GPU_FAULT lists those to plant:
//   graphs   a replay does nothing
//   kernels  ours fail
//   float64  the device has no such type
//   runtime  the device is only LibTorch's, as any that hfta-tune has no driver for
inline bool has_fault(std::string_view name) {
  const char* const faults = std::getenv("HFTA_SIMULATED_GPU_FAULT");
  return faults != nullptr && std::string_view(faults).find(name) != std::string_view::npos;
}

}  // namespace hfta::simulated
