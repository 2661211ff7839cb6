#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "fused/cpu/kernels/vector.h"
#include "fused/cpu/lanes/lane_op.h"

namespace hfta::fused::lanes {

// The operators that one kernel, or a few like ones, can run.
struct Family {
  // For a node with float32 results, and nothing empty.
  bool (*has)(const FusedGraph& graph, const Node& node);
  // Linear layers, convolutions and batch norms may also be given a ReLU that they feed, which they then apply.
  // Linear layers also take a dropout after that ReLU.
  std::unique_ptr<LaneOp> (*make)(const Node& node, Workspace& workspace);
};

extern const Family kLinear, kMatrixProduct, kConvolution, kPool, kBatchNorm, kLayerNorm, kAttention, kSoftmax,
    kActivation, kDropout, kArithmetic, kMaskedFill, kView, kEmbedding, kLoss;

template <typename Op>
std::unique_ptr<LaneOp> make(const Node& node, Workspace& workspace) {
  return std::make_unique<Op>(node, workspace);
}

[[nodiscard]] inline bool is_relu(const Node* node) { return node && node->op == "aten::relu"; }

// Whether kLinear can be given this node.
[[nodiscard]] bool ends_linear_layer(const Node& node, const Workspace& workspace);

// `last`, or if that is a ReLU, the layer that feeds it. It may be null.
[[nodiscard]] inline const Node* before_relu(const Node* last, const Workspace& workspace) {
  return is_relu(last) ? workspace.feeder(*last) : last;
}

template <typename T = float>
cpu::PerLane<T> per_lane(const FusedGraph& graph, const Argument& argument) {
  cpu::PerLane<T> lanes{};
  std::ranges::transform(graph.numbers(argument), lanes.begin(), [](double number) { return static_cast<T>(number); });
  return lanes;
}

[[nodiscard]] inline cpu::PerLane<float> in_every_lane(float number) {
  cpu::PerLane<float> lanes;
  lanes.fill(number);
  return lanes;
}

// An argument that is neither a tensor nor a real number.
[[nodiscard]] inline const c10::IValue& constant(const Node& node, size_t place) {
  return std::get<c10::IValue>(node.arguments[place]);
}

// The vector `count` after `vectors`, or null if that is null.
template <typename Float>
Float* after(Float* vectors, int64_t count) {
  return vectors ? vectors + count * cpu::lanes() : nullptr;
}

inline void clear(float* vectors, int64_t count) {
  if (vectors) std::fill_n(vectors, count * cpu::lanes(), 0.0F);
}

// The memory of an operator's first argument and first result.
struct Buffers {
  Buffers(const Node& node, Workspace& workspace)
      : x(workspace.vectors(node.tensor(0))),
        y(workspace.vectors(node.results[0])),
        dy(workspace.gradient(node.results[0])),
        dx(workspace.gradient_target(node.tensor(0))),
        count(workspace.value(node.tensor(0)).count()) {}

  const float* x;
  float* y;
  const float* dy;
  float* dx;
  int64_t count;  // Of x.
};

}  // namespace hfta::fused::lanes
