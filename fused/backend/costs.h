#pragma once

#include "fused/graph/fused_graph.h"

namespace hfta::fused {

// What a back end takes for each thing in a node, for one trial, in the unit of Backend::estimate_time.
struct Costs {
  double per_node = 0;  // Paid once for all trials.
  double per_multiply_add = 0, per_weight = 0, per_result = 0;
  double per_result_of_narrow_convolution = 0;  // One with too few channels in a group to fill LibTorch's vectors.
};

inline constexpr Costs kAtenCosts = {2e5, 0.18, 3.8, 5, 34};

// What a node does in one trial's training step.
struct NodeWork {
  NodeWork(const FusedGraph& graph, const Node& node);

  [[nodiscard]] double time(const Costs& costs, double trials) const;

  double multiply_adds = 0;
  double weights = 0, trained_weights = 0;
  double results = 0;
  bool is_narrow_convolution = false;
};

}  // namespace hfta::fused
