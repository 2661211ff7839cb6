#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <ranges>

// Asynchronous copies of small tensors to a device.
namespace hfta::tuner {

// Whether copies to it are asynchronous, from pinned memory. A plug-in's device, such as a TPU, may have none.
[[nodiscard]] inline bool pins_for(c10::Device device) { return !device.is_cpu() && !device.is_privateuseone(); }

// A host tensor to copy to `device` from.
[[nodiscard]] inline at::Tensor staging_tensor(at::IntArrayRef sizes, at::ScalarType dtype, c10::Device device) {
  return at::empty(sizes, at::TensorOptions(dtype).pinned_memory(pins_for(device)));
}

// A new tensor of one axis, of the values' own type.
template <typename Numbers>
[[nodiscard]] at::Tensor send_to(c10::Device device, const Numbers& values) {
  using Number = std::ranges::range_value_t<Numbers>;
  constexpr at::ScalarType kType = c10::CppTypeToScalarType<Number>::value;
  const at::Tensor staged = staging_tensor({std::ssize(values)}, kType, device);
  std::ranges::copy(values, staged.data_ptr<Number>());
  return staged.to(device, kType, /*non_blocking=*/pins_for(device));
}

}  // namespace hfta::tuner
