#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <span>
#include <vector>

#include "fused/graph/schemas.h"

// Runs a model's calls on the device that trains it, whichever device its code was written for.
namespace hfta::fused {

// Makes `device` of any GPU that the arguments name. A call that `draws` makes its result there too.
void name_device(c10::Device device, const c10::OperatorHandle& op, bool draws, std::vector<c10::IValue>& arguments);

// Does a call whose tensors may lie anywhere. One with all of them on the CPU stays there, unless it `draws`, and one
// with a generator of its own runs where that is. Any other runs on `device`, on copies of the tensors that are
// elsewhere, and what it writes to those is copied back. Autograd follows the copies.
void call_on(c10::Device device, const c10::OperatorHandle& op, bool draws, std::vector<c10::IValue>& stack);

// Moves a task's shared tensors (Task::shared) in place, so that all the trials that read one read a single copy on the
// device. Each copy is made from the memory that the tensor first had, and a move back takes that memory again.
// Nothing may be running that reads them on another device.
void move_shared(std::span<const at::Tensor> tensors, c10::Device device);

}  // namespace hfta::fused
