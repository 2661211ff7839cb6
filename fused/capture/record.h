#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <string>

#include "fused/capture/guards.h"
#include "fused/core/task.h"
#include "fused/graph/graph.h"

namespace hfta::fused {

struct Recording {
  Graph graph;
  Literals literals;
  bool may_depend_on_seed = false;  // It reads a tensor that the module holds, but has not registered.
  Guards guards;
  std::string host_read;  // The first of those that have a guard, as a reason not to fuse. Empty if there is none.
};

// Runs a function once, in the present grad mode, and gives the graph of what it did. Its first output must be a loss.
// Throws Unfusable if replaying that graph might not do the same, and lets the function's own errors through. May
// change buffers. The graph is for the weights' device. `key` decides any draws.
[[nodiscard]] Recording record(const StepFunction& function, const Batch& batch, std::span<const NamedTensor> weights,
                               std::span<const at::Tensor> shared = {}, uint64_t key = 0);

// A step function tells with these of what ATen does not see. They do nothing unless this thread is recording it.

// The reason completes "the model ...".
void refuse_recording(const std::string& reason);
// It read a tensor's memory, by the function that `how` names.
void note_host_read(const at::Tensor& tensor, const std::string& how);

// Throws Unfusable if the backward pass from `loss` would run a custom function or a hook, which no graph records.
void check_backward_pass(const at::Tensor& loss);

// Whether autograd's engine is running in this thread.
[[nodiscard]] bool is_in_backward_pass();

}  // namespace hfta::fused
