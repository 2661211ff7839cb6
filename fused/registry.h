#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fused/backend/driver.h"
#include "fused/plan/choice.h"

namespace hfta::fused {

// The only code that names the back ends and drivers. A new one needs its folder, and a line in registry.cpp.

// What users may give as FuserOptions::kernels.
[[nodiscard]] std::vector<std::string> kernel_choices();

// Those that may run arrays on a device, under FuserOptions::kernels.
[[nodiscard]] Backends backends_for(c10::Device device, const std::string& kernels);

// Whether we have kernels and a driver of our own for a type of accelerator. Any other runs on ATen alone.
[[nodiscard]] bool has_own_driver(c10::DeviceType type);
[[nodiscard]] const Driver& driver_for(c10::Device device);

// For ArrayPlan::backend. The first is Backend::largest_pack on this machine.
[[nodiscard]] int64_t largest_pack(const std::string& backend);
// The one on which a lone trial needs less memory, if any. A pack has room for all its slots, and a fused model must
// first be checked beside its module. One that `kernels` names and that runs packs never gives way.
[[nodiscard]] std::optional<std::string> lighter_backend(const std::string& backend, const std::string& kernels);

}  // namespace hfta::fused
