#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "fused/core/task.h"
#include "fused/graph/graph.h"

namespace hfta::fused {

// The reason why a step function cannot be a graph. It completes "the model ...".
class Unfusable : public std::runtime_error {
 public:
  explicit Unfusable(const std::string& reason, std::string at = "")
      : std::runtime_error(reason), place(std::move(at)) {}

  std::string place;  // The file and line of the cause, if those are known.
};

// Knows which value of the graph each live tensor holds, and turns writes into new values. Tensors are known by their
// storage, so a write through one view reaches all the others. Storage that no batch, weight or random draw has
// reached is *constant*, and is left out of the graph until a node uses it. Methods throw Unfusable.
class Tracker {
 public:
  // Adds the inputs to the graph. `graph`, `literals` and `weights` must outlive this. See Task::shared.
  Tracker(Graph& graph, Literals& literals, const Batch& batch, std::span<const NamedTensor> weights,
          std::span<const at::Tensor> shared);

  [[nodiscard]] bool is_constant(const at::Tensor& tensor) const;
  // Whether it was made before the step, and is not a weight, the batch or shared.
  [[nodiscard]] bool is_from_outside(const at::Tensor& tensor) const;

  // The value that a tensor holds now. May add nodes or a constant.
  [[nodiscard]] ValueId read(const at::Tensor& tensor);
  // A new value with the tensor's shape and type.
  [[nodiscard]] ValueId add_value(const at::Tensor& like);
  // These add a call that the code did not make, and give its result.
  ValueId add_node(std::string name, std::vector<Argument> arguments, Value result);
  ValueId reshape(ValueId id, at::IntArrayRef sizes);
  // Notes that an operator returned `tensor`, which holds `value`, or is constant if that is kNoValue.
  void bind(const at::Tensor& tensor, ValueId value, std::span<const at::Tensor> arguments);

  // Notes that a tensor now stands for a value with the same numbers, but another gradient.
  void rebind(const at::Tensor& tensor, ValueId value);
  // All that have held a value.
  [[nodiscard]] std::vector<at::Tensor> tensors() const;
  [[nodiscard]] bool is_in_weight(const at::Tensor& tensor);

  // Call before an operator writes into a tensor. `constant` says that it writes a constant.
  void before_write(const at::Tensor& tensor, bool constant);
  // Call after a write that was not constant.
  void after_write(const at::Tensor& tensor, ValueId value);
  // Call before an operator changes a tensor's shape in place, and `bind` after.
  void before_reshape(const at::Tensor& tensor);

  // Adds the buffers that were written to the graph's updates.
  void finish();

 private:
  struct Memory {
    at::Tensor base;           // The first tensor that was seen in it.
    ValueId value = kNoValue;  // What `base` holds, unless that is constant.
    int version = 0;           // Counts writes.
    const NamedTensor* weight = nullptr;
  };
  struct View {
    at::Tensor tensor;  // Kept alive, so that its address stays its own.
    ValueId value = kNoValue;
    int version = 0;
  };

  [[nodiscard]] Memory* memory_of(const at::Tensor& tensor);
  ValueId add_constant(const at::Tensor& tensor);

  Graph& graph_;
  Literals& literals_;
  std::span<const NamedTensor> weights_;
  std::unordered_set<const c10::StorageImpl*> shared_;
  std::unordered_map<const c10::StorageImpl*, Memory> memories_;  // Has no entry for storage from outside.
  std::unordered_map<const c10::TensorImpl*, View> views_;
};

}  // namespace hfta::fused
