#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fused/backend/backend.h"
#include "fused/state/store.h"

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

  // Whether the host must decide how this pass runs, so that it cannot be replayed.
  [[nodiscard]] virtual bool needs_host(int64_t /*phase*/, const Batch& /*batch*/) const { return false; }

  // How many passes of single slots have gone through their own code, for want of a graph.
  [[nodiscard]] virtual int64_t detours() const { return 0; }
  // What an operator last raised, if a detour followed.
  [[nodiscard]] virtual std::string last_error() const { return {}; }
  // The slot's numbers are of no further use.
  virtual void retire(int64_t /*slot*/) {}

  // As a slot's Task. Trials that fuse have no such state, until a detour gives them some.
  [[nodiscard]] virtual std::vector<NamedTensor> save_state(int64_t slot) const = 0;
  virtual void load_state(int64_t slot, std::span<const NamedTensor> tensors) = 0;
};

// Runs the fused graphs of a recipe and a capture per slot. The store has the weights of their StoreLayout.
[[nodiscard]] std::unique_ptr<Executor> make_graph_executor(Store& store, std::span<const Recipe> recipes,
                                                            Captures captures, const Backend& backend,
                                                            Context& context);

// Calls each trial's own code. It takes over the tasks' weights, which then lie in the store. Half precision is
// LibTorch's autocast. The back end only draws dropout's masks.
[[nodiscard]] std::unique_ptr<Executor> make_module_executor(Store& store, std::vector<Task> tasks, Precision precision,
                                                             const Backend& backend);

struct Slots {
  int64_t first = 0;
  int64_t count = 0;
};

// The tensor that stood for a weight in some slots.
struct Leaf {
  size_t weight = 0;
  Slots slots;
  at::Tensor value;
  at::Tensor gradient;  // Those slots' part of the store, in the value's shape.
};

// Runs autograd from `loss` times `scales`, and stores the gradients of a phase's weights in `slots`. A weight's
// gradient is the sum over its leaves. Where the backward pass reaches none of them, it has no gradient.
void store_gradients(const at::Tensor& loss, const at::Tensor& scales, std::span<const Leaf> leaves, int64_t phase,
                     Slots slots, Store& store);

// One pass of a trial's own code, with the draws of `key`. A phase stores the gradients of its `leaves` in the slot.
[[nodiscard]] std::vector<at::Tensor> run_module(const Task& task, int64_t phase, const Batch& batch, uint64_t key,
                                                 Precision precision, DropoutFactors factors,
                                                 std::span<const Leaf> leaves, int64_t slot, Store& store);

}  // namespace hfta::fused
