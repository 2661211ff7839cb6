#pragma once

#include <memory>
#include <string>
#include <vector>

#include "fused/backend/backend.h"

namespace hfta::fused {

// Runs the passes of an array's trials on the weights in its store, which must outlive it.
class Executor {
 public:
  virtual ~Executor() = default;

  // One pass of a phase, or of kEvaluation. Gives its outputs, each with the slots on axis 0 and
  // valid until the next pass, and updates the buffers. A phase leaves its gradients in the store, times its loss
  // scales, but for those that it has handed to `optimizer`, which may be null.
  virtual std::vector<at::Tensor> run(int64_t phase, const Batch& batch, const PassKeys& keys,
                                      Optimizer* optimizer) = 0;

  // Why the training passes that it has run so far need the host at every step, or an empty string.
  [[nodiscard]] virtual std::string why_not_replayable() const = 0;

  // As a slot's Task. Trials that fuse have no such state.
  [[nodiscard]] virtual std::vector<NamedTensor> save_state(int64_t /*slot*/) const { return {}; }
  virtual void load_state(int64_t /*slot*/, std::span<const NamedTensor> /*tensors*/) {}
};

// Runs the fused graphs of a capture per slot. The store has the weights of their StoreLayout.
[[nodiscard]] std::unique_ptr<Executor> make_graph_executor(Store& store, Captures captures, const Backend& backend,
                                                            Context& context);

// Calls each trial's own code. It takes over the tasks' weights, which then lie in the store. Half precision is
// LibTorch's autocast. The back end only draws dropout's masks.
[[nodiscard]] std::unique_ptr<Executor> make_module_executor(Store& store, std::vector<Task> tasks, Precision precision,
                                                             const Backend& backend);

}  // namespace hfta::fused
