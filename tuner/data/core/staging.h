#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <span>

// Asynchronous copies of small tensors to a device.
namespace hfta::tuner {

// A host tensor to copy to `device` from. For a GPU it is pinned, so that the copy is asynchronous.
[[nodiscard]] at::Tensor staging_tensor(at::IntArrayRef sizes, at::ScalarType dtype, c10::Device device);

// A new tensor of one axis.
[[nodiscard]] at::Tensor send_to(c10::Device device, std::span<const int64_t> values);
[[nodiscard]] at::Tensor send_to(c10::Device device, std::span<const float> values);

}  // namespace hfta::tuner
