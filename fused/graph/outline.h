#pragma once

#include <string>

#include "fused/task.h"

namespace hfta::fused {

// What a task does with one batch, as text: the rough size of each weight, and every call of training and evaluation
// with its shapes and numbers. It changes with the code's meaning, but not with its comments or with rounding. The
// task need not be fusable, and is on the CPU. Lets its errors through, and may change its buffers.
[[nodiscard]] std::string outline(const Task& task, const Batch& batch);

}  // namespace hfta::fused
