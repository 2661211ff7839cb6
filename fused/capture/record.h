#pragma once

#include <span>
#include <string>

#include "fused/core/task.h"
#include "fused/graph/graph.h"

namespace hfta::fused {

struct Recording {
  Graph graph;
  Literals literals;
  bool may_depend_on_seed = false;  // It reads a tensor that the module holds, but has not registered.
};

// Runs a function once, in the present grad mode, and gives the graph of what it did. Its first output must be a loss.
// Throws Unfusable if replaying that graph might not do the same, and lets the function's own errors through. May
// change buffers. The graph is for the weights' device.
[[nodiscard]] Recording record(const StepFunction& function, const Batch& batch, std::span<const NamedTensor> weights,
                               std::span<const at::Tensor> shared = {});

// A step function tells with these of what ATen does not see. They do nothing unless this thread is recording it.

// The reason completes "the model ...".
void refuse_recording(const std::string& reason);
// It read a tensor's memory, by the function that `how` names.
void note_host_read(const at::Tensor& tensor, const std::string& how);

}  // namespace hfta::fused
