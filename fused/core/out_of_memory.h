#pragma once

#include <exception>

namespace hfta::fused {

// Whether an allocation failed, on the host or on a GPU. That says nothing about the model, and may pass.
[[nodiscard]] bool is_out_of_memory(const std::exception& error);

// For a catch block that would otherwise blame the model or remember the failure. `error` is what it caught.
void rethrow_if_out_of_memory(const std::exception& error);

}  // namespace hfta::fused
