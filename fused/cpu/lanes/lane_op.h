#pragma once

#include <memory>

#include "fused/cpu/lanes/workspace.h"

namespace hfta::fused {

class Optimizer;

// A node bound to its lane kernels and its memory.
class LaneOp {
 public:
  virtual ~LaneOp() = default;

  virtual void forward(const Frame& frame) = 0;
  // Called only if a result needs a gradient, which it may overwrite. With an optimizer, it may update a weight
  // instead of storing the weight's gradient.
  virtual void backward(const Frame& frame, Optimizer* optimizer) = 0;
};

// Whether there is a lane kernel for this node, with these arguments.
[[nodiscard]] bool has_lane_kernel(const FusedGraph& graph, const Node& node);

// For a node that has one. The result is null if the workspace does all that the node needs.
[[nodiscard]] std::unique_ptr<LaneOp> make_lane_op(const Node& node, Workspace& workspace);

}  // namespace hfta::fused
