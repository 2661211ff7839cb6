#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fused/cpu/lanes/lane_op.h"

namespace hfta::fused {

// Consecutive nodes that all have lane kernels. They run on memory that is planned once, with a backward pass of
// their own. The graph and the store must outlive the run. Its results stay valid until its next pass.
class LaneRun {
 public:
  // With a `phase`, the nodes are all of that phase's training step that has a gradient, and `train` runs them.
  // With -1, `run` does, and the store may be null.
  LaneRun(const FusedGraph& graph, std::span<const Node* const> nodes, cpu::Simd simd, const Store* store,
          int64_t phase);

  // A forward pass. To autograd, it is one operator.
  void run(Frame& frame);

  // A forward and a backward pass, without autograd. Gradients go to the store or, where it allows, to the optimizer.
  void train(Frame& frame, VectorOptimizer* optimizer);

 private:
  struct Bridge;
  struct Step {
    std::unique_ptr<LaneOp> op;  // May be null.
    bool has_backward = false;
    std::vector<Workspace::Transfer> transfers;
  };

  void forward(Frame& frame);
  void backward(const Frame& frame, VectorOptimizer* optimizer);

  cpu::Simd simd_;
  Workspace workspace_;
  std::vector<Step> steps_;
  std::vector<ValueId> inputs_;  // Those that the backward pass reaches.
  Frame* frame_ = nullptr;       // Of the pass that autograd may ask about.
};

}  // namespace hfta::fused
