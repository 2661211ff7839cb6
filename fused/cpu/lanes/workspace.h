#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "fused/cpu/kernels/elementwise.h"
#include "fused/cpu/kernels/vector.h"
#include "fused/graph/fused_graph.h"
#include "fused/state/store.h"

namespace hfta::fused {

// The copies that fill a tensor with these indices from a source whose own are the `count` from `first` up.
[[nodiscard]] std::vector<cpu::CopyRun> copy_runs_of(const at::Tensor& indices, int64_t first, int64_t count);

// The memory of a run of lane operators, planned once. Operators take their pointers from it as they are made, from
// the run's last node to its first, and keep them. That is the order of the backward pass, so the memory of a node's
// gradient can go to the nodes before it. In a run with no backward pass, so can the memory of its result.
class Workspace {
 public:
  // What follows an operator's backward pass, for a gradient that is a sum or a copy of others.
  struct Transfer {
    const float* from = nullptr;
    float* to = nullptr;
    int64_t count = 0;
    bool adds = true;
  };

  // With a `store`, the graph's weights are read there. With a `phase` too, the run is a whole training step of it:
  // gradients go to the store, for that phase's weights only.
  Workspace(const FusedGraph& graph, std::span<const Node* const> nodes, cpu::Simd simd, const Store* store,
            int64_t phase);

  [[nodiscard]] cpu::Simd simd() const { return simd_; }
  [[nodiscard]] const FusedGraph& graph() const { return *graph_; }
  [[nodiscard]] const Value& value(ValueId id) const { return graph_->values[id]; }

  // The vectors of a value, in its logical order, or null for kNoValue. One from outside the run is copied in before
  // each pass, unless it is a constant or a trained weight in the store.
  [[nodiscard]] float* vectors(ValueId id);
  // Whether anything has asked for them.
  [[nodiscard]] bool is_stored(ValueId id) const { return values_.contains(id); }
  // Notes that a shared value will be read from the frame, as single numbers in order.
  void need_contiguous(ValueId id) { shared_.insert(id); }
  // Room that is the caller's own.
  [[nodiscard]] float* scratch(int64_t count);
  // The same, but for all operators that name this node.
  [[nodiscard]] float* scratch_of(const Node& node, int64_t count);
  // Room that other operators overwrite.
  [[nodiscard]] float* temporary(int64_t count);

  // The gradient of a result, or null if nothing gives it one.
  [[nodiscard]] float* gradient(ValueId id) const;
  // Where a backward pass writes its part of an argument's gradient, or null if the argument or the node has none.
  // Call once per use.
  [[nodiscard]] float* gradient_target(ValueId id);
  // In place of that, for a part that is the result's gradient itself.
  void pass_gradient(ValueId result, ValueId argument);

  // The weight that this value is, if it is trained in this whole step and used just once; otherwise -1.
  [[nodiscard]] int64_t sole_use_of_weight(ValueId id) const;
  // How often the whole graph uses a value.
  [[nodiscard]] int uses(ValueId id) const { return uses_[id]; }
  // The node of this run that uses a value, if nothing else in the graph does. Otherwise null.
  [[nodiscard]] const Node* sole_user(ValueId id) const;
  // The node of this run that makes a value, or null.
  [[nodiscard]] const Node* maker(ValueId id) const;
  // The node just before this one, if its first result is this one's first argument and has no other use. Or null.
  [[nodiscard]] const Node* producer(const Node& node) const;

  // Says that the operator being made does an earlier node's work too.
  void absorb(const Node& node) { absorbed_.insert(&node); }
  [[nodiscard]] bool is_absorbed(const Node& node) const { return absorbed_.contains(&node); }
  // Call these for each node, before and after making any operator for it.
  void begin(const Node& node) { has_backward_ = graph_->needs_gradient(node); }
  [[nodiscard]] std::vector<Transfer> finish(const Node& node);

  // Once all operators are made.
  void copy_inputs(Frame& frame);
  [[nodiscard]] std::vector<ValueId> inputs_with_gradients() const;
  // The results that are used outside the run.
  [[nodiscard]] const std::vector<ValueId>& outputs() const { return outputs_; }
  [[nodiscard]] const at::Tensor& value_tensor(ValueId id) const { return values_.at(id); }
  [[nodiscard]] const at::Tensor& gradient_tensor(ValueId id) const { return gradients_.at(id); }

 private:
  [[nodiscard]] int64_t trained_weight(ValueId id) const;
  [[nodiscard]] at::Tensor shaped(const at::Tensor& buffer, ValueId id) const;
  [[nodiscard]] at::Tensor new_buffer(int64_t count);
  [[nodiscard]] at::Tensor free_buffer(int64_t count);

  const FusedGraph* graph_;
  cpu::Simd simd_;
  const Store* store_;
  int64_t phase_;
  std::vector<int> uses_;
  std::map<ValueId, const Node*> makers_;
  std::map<ValueId, const Node*> users_;
  std::map<const Node*, const Node*> previous_;
  std::set<const Node*> absorbed_;
  std::vector<ValueId> outputs_;
  bool reuses_values_ = false;
  bool has_backward_ = true;  // Whether the present node has.

  std::map<ValueId, at::Tensor> values_;  // Each is [width, sizes...] in the lane layout.
  std::map<ValueId, at::Tensor> gradients_;
  std::map<const Node*, float*> scratch_;
  std::vector<ValueId> copied_;
  bool has_constants_ = false;  // Those are copied only once.
  std::set<ValueId> shared_;
  std::vector<Transfer> transfers_;

  std::vector<at::Tensor> buffers_;          // All of them, each [width, count].
  std::multimap<int64_t, at::Tensor> free_;  // By count.
  std::map<ValueId, at::Tensor> lent_;       // Those that are free once the value's maker is finished,
  std::vector<at::Tensor> temporaries_;      // and once the present node is.
};

}  // namespace hfta::fused
