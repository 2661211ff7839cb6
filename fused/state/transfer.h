#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

// Moves slots of [width, ...] tensors out of an array and into it, with as few calls to a GPU for many slots as for
// one.
namespace hfta::fused {

// Gives result[tensor][place in `slots`], each contiguous and with memory of its own. It takes no memory on a GPU,
// which may be full. Views of one buffer cross together.
[[nodiscard]] std::vector<std::vector<at::Tensor>> copy_to_host(std::span<const at::Tensor> tensors,
                                                                std::span<const int64_t> slots);

// The same on the tensors' own device. The copies of one tensor share their memory.
[[nodiscard]] std::vector<std::vector<at::Tensor>> copy_on_device(std::span<const at::Tensor> tensors,
                                                                  std::span<const int64_t> slots);

// `parts` has a tensor per slot, of the right shape and on any device.
void copy_in(const at::Tensor& all, std::span<const int64_t> slots, std::span<const at::Tensor> parts);

// Copies these slots of each tensor into its twin. It does not wait for a GPU.
void copy_slots(std::span<const at::Tensor> from, std::span<const at::Tensor> to, std::span<const int64_t> slots);

}  // namespace hfta::fused
