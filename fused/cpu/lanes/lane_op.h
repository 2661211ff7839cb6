#pragma once

#include <algorithm>
#include <memory>

#include "fused/cpu/lanes/workspace.h"

namespace hfta::fused {

class VectorOptimizer;

// A base for whatever calls lane kernels.
class OnVectors {
 protected:
  explicit OnVectors(const Workspace& workspace) : simd_(workspace.simd()) {}

  // The vector `count` after `vectors`, or null if that is null.
  template <typename Float>
  Float* after(Float* vectors, int64_t count) const {
    return vectors ? vectors + count * simd_.lanes() : nullptr;
  }
  void clear(float* vectors, int64_t count) const {
    if (vectors) std::fill_n(vectors, count * simd_.lanes(), 0.0F);
  }

  cpu::Simd simd_;
};

// A node bound to its lane kernels and its memory.
class LaneOp : protected OnVectors {
 public:
  explicit LaneOp(const Workspace& workspace) : OnVectors(workspace) {}
  virtual ~LaneOp() = default;

  virtual void forward(const Frame& frame) = 0;
  // Called only if a result needs a gradient, which it may overwrite. With an optimizer, it may update a weight
  // instead of storing the weight's gradient.
  virtual void backward(const Frame& frame, VectorOptimizer* optimizer) = 0;
};

// Whether there is a lane kernel for this node, with these arguments.
[[nodiscard]] bool has_lane_kernel(const FusedGraph& graph, const Node& node);

// For a node that has one. The result is null if the workspace does all that the node needs.
[[nodiscard]] std::unique_ptr<LaneOp> make_lane_op(const Node& node, Workspace& workspace);

}  // namespace hfta::fused
