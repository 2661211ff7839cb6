#pragma once

#include <string>

#include "fused/core/task.h"

namespace hfta::fused {

// Text that changes with a task's code, but hardly ever with the machine. Stored fingerprints depend on it.
struct Outline {
  // The rough size of each weight, and every call of training and evaluation, with its shapes and numbers.
  std::string calls;
  std::string constants;    // The rough values of its buffers, and of other tensors that it reads but does not make.
  bool may_branch = false;  // Other rows, later steps or the backward pass may run code that this does not show.
};

// The task and the batch are on the CPU. It changes the task's buffers, and lets the task's errors through.
[[nodiscard]] Outline outline(const Task& task, const Batch& batch);

}  // namespace hfta::fused
