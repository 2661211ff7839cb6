#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "fused/rules/fused_graph.h"
#include "fused/run/store.h"

namespace hfta::fused {

// The memory of a run of lane operators, planned once. Operators take their pointers from it as they are made, from
// the run's last node to its first, and keep them.
class Workspace {
 public:
  // A gradient with more than one source is summed: after an operator's backward pass, `from` is added to `to`.
  struct Sum {
    const float* from = nullptr;
    float* to = nullptr;
    int64_t count = 0;
  };

  // With a `phase`, the run is a whole training step of it: gradients go to the store, for that phase's weights only.
  Workspace(const FusedGraph& graph, const Store& store, std::span<const Node* const> nodes, int64_t phase);

  [[nodiscard]] const FusedGraph& graph() const { return *graph_; }

  // The vectors of a value. One from outside the run is copied in before each pass, unless it is a trained weight.
  [[nodiscard]] float* vectors(ValueId id);
  // Notes that a shared value will be read from the frame, as single numbers in order.
  void need_contiguous(ValueId id) { shared_.insert(id); }
  // Room that is the caller's own.
  [[nodiscard]] float* scratch(int64_t count);

  // The gradient of a result, or null if nothing gives it one.
  [[nodiscard]] float* gradient(ValueId id) const;
  // Where an operator writes its part of an argument's gradient, or null if that has none. Call once per use.
  [[nodiscard]] float* gradient_target(ValueId id);
  // The sums that the targets since the last call need.
  [[nodiscard]] std::vector<Sum> take_sums() { return std::exchange(sums_, {}); }

  // The weight that this value is, if it is trained in this whole step and used just once; otherwise -1.
  [[nodiscard]] int64_t sole_use_of_weight(ValueId id) const;
  // The node of this run that uses a value, if nothing else in the graph does. Otherwise null.
  [[nodiscard]] const Node* sole_user(ValueId id) const;
  // The node of this run that makes a value, or null.
  [[nodiscard]] const Node* maker(ValueId id) const;

  // Once all operators are made.
  void copy_inputs(Frame& frame) const;
  [[nodiscard]] std::vector<ValueId> inputs_with_gradients() const;
  [[nodiscard]] const at::Tensor& value_tensor(ValueId id) const { return values_.at(id); }
  [[nodiscard]] const at::Tensor& gradient_tensor(ValueId id) const { return gradients_.at(id); }

 private:
  [[nodiscard]] int64_t trained_weight(ValueId id) const;

  const FusedGraph* graph_;
  const Store* store_;
  int64_t phase_;
  std::vector<int> uses_;
  std::map<ValueId, const Node*> makers_;
  std::map<ValueId, const Node*> users_;
  std::map<ValueId, at::Tensor> values_;  // Each is [width, sizes...] in the lane layout.
  std::map<ValueId, at::Tensor> gradients_;
  std::vector<at::Tensor> scratch_;
  std::vector<ValueId> copied_;
  std::set<ValueId> shared_;
  std::vector<Sum> sums_;
};

}  // namespace hfta::fused
