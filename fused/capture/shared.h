#pragma once

#include <ATen/core/Tensor.h>

#include <span>

namespace hfta::fused {

// Moves a task's shared tensors (Task::shared) in place, so that all the trials that read one read a single copy on the
// device. Each copy is made from the memory that the tensor first had, and a move back takes that memory again.
// Nothing may be running that reads them on another device.
void move_shared(std::span<const at::Tensor> tensors, c10::Device device);

}  // namespace hfta::fused
