#pragma once

#include <algorithm>
#include <memory>

#include "fused/core/random.h"
#include "fused/cpu/kernels/dropout.h"
#include "fused/cpu/kernels/vector.h"
#include "fused/cpu/lanes/lane_op.h"

namespace hfta::fused::lanes {

// The operators that one kernel, or a few like ones, can run.
struct Family {
  // For a node with float32 results, and nothing empty.
  bool (*has)(const FusedGraph& graph, const Node& node);
  std::unique_ptr<LaneOp> (*make)(const Node& node, Workspace& workspace);
};

extern const Family kLinear, kMatrixProduct, kConvolution, kPool, kBatchNorm, kLayerNorm, kAttention, kSoftmax,
    kActivation, kDropout, kPointwise, kRecurrence, kView, kGather, kEmbedding, kLoss;

template <typename Op>
bool is(const FusedGraph& /*graph*/, const Node& node) {
  return node.as<Op>() != nullptr;
}

template <typename Op>
std::unique_ptr<LaneOp> make(const Node& node, Workspace& workspace) {
  return std::make_unique<Op>(node, workspace);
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

// A dropout node, as its kernels take it.
struct DropoutSite {
  DropoutSite(const FusedGraph& graph, const Node& node)
      : dropout{.rate = per_lane<double>(graph, node.arguments[op::Dropout::kRate])}, site(node.random_site) {}

  // Sets the keys, which the backward pass then finds.
  const cpu::Dropout& keyed_by(const Frame& frame) {
    std::ranges::transform(frame.keys->on_host, dropout.key.begin(),
                           [&](uint64_t pass) { return site_key(pass, site); });
    return dropout;
  }

  cpu::Dropout dropout;
  int64_t site;
};

}  // namespace hfta::fused::lanes
