#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <ranges>

#include "fused/core/device.h"

// Asynchronous copies of small tensors to a device.
namespace hfta::tuner {

// A host tensor to copy to `device` from.
[[nodiscard]] inline at::Tensor staging_tensor(at::IntArrayRef sizes, at::ScalarType dtype, c10::Device device) {
  return at::empty(sizes, at::TensorOptions(dtype).pinned_memory(fused::pins_for(device)));
}

// A new tensor of one axis, of the values' own type.
template <typename Numbers>
[[nodiscard]] at::Tensor send_to(c10::Device device, const Numbers& values) {
  using Number = std::ranges::range_value_t<Numbers>;
  constexpr at::ScalarType kType = c10::CppTypeToScalarType<Number>::value;
  const at::Tensor staged = staging_tensor({std::ssize(values)}, kType, device);
  std::ranges::copy(values, staged.data_ptr<Number>());
  return staged.to(device, kType, /*non_blocking=*/fused::pins_for(device));
}

}  // namespace hfta::tuner
