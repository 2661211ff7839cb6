#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fused/run/capture.h"
#include "fused/run/store.h"

namespace hfta::fused {

class Optimizer;

// Runs the passes of an array's trials on the weights in its store, which must outlive it.
class Executor {
 public:
  virtual ~Executor() = default;

  // One pass of a phase, or of kEvaluation, with a pass key per slot. Gives its outputs, each of shape [width] and
  // valid until the next pass, and updates the buffers. A phase leaves its gradients in the store, but for those that
  // it has handed to `optimizer`, which may be null.
  virtual std::vector<at::Tensor> run(int64_t phase, const Batch& batch, std::span<const uint64_t> keys,
                                      Optimizer* optimizer) = 0;
};

// Runs the fused graphs of captures that have one structure, on lanes if that is the store's layout.
[[nodiscard]] std::unique_ptr<Executor> make_graph_executor(Store& store,
                                                            std::vector<std::shared_ptr<const Capture>> captures);

// Calls each trial's own code. It takes over the tasks' weights, which then lie in the store.
[[nodiscard]] std::unique_ptr<Executor> make_module_executor(Store& store, std::vector<Task> tasks);

}  // namespace hfta::fused
