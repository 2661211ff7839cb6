#pragma once

#include <ATen/core/Tensor.h>

namespace hfta::simulated {

// A tensor on the CPU at the same address, for work on the device. Like a kernel, it does not keep the memory alive.
[[nodiscard]] at::Tensor by_address(const at::Tensor& tensor);

}  // namespace hfta::simulated
