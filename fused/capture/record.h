#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <span>
#include <string>

#include "fused/capture/guards.h"
#include "fused/capture/tracker.h"
#include "fused/core/task.h"
#include "fused/graph/graph.h"

namespace hfta::fused {

struct Recording {
  Graph graph;
  Literals literals;
  bool may_depend_on_seed = false;  // It reads a tensor that the module holds, but has not registered.
  Guards guards;
  bool uses_autograd = false;          // It has a custom function, or takes gradients.
  std::optional<Unfusable> host_read;  // The first that has a guard, as a reason for whoever can take no detour.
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

// Whether it is recording, so that the function may make calls that give the same, but can be recorded.
[[nodiscard]] bool is_recording();
// It calls torch.autograd.grad, which `compute` does. Any of `given` and of the results may be undefined.
using Tensors = std::vector<at::Tensor>;
[[nodiscard]] Tensors record_gradients(const Tensors& outputs, const Tensors& inputs, const Tensors& given,
                                       bool is_differentiable, const std::function<Tensors()>& compute);

// What only the model's own language can tell of the calling thread.
struct StackReader {
  std::string (*place)() = [] { return std::string(); };  // The file and line that the model has reached.
  bool (*catches_errors)() = [] { return false; };        // Whether it may catch an error that is thrown now.
};

// For all recordings from now on.
void set_stack_reader(StackReader reader);

}  // namespace hfta::fused
