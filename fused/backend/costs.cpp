#include "fused/backend/costs.h"

#include <algorithm>

#include "fused/graph/graph.h"

namespace hfta::fused {

NodeWork::NodeWork(const FusedGraph& graph, const Node& node)
    : multiply_adds(static_cast<double>(fused::multiply_adds(graph, node))),
      is_narrow_convolution(node.as<op::Convolution>() &&
                            graph.values[node.tensor(op::Convolution::kWeight)].sizes[1] < 8) {
  const auto count_of = [&](ValueId id) { return static_cast<double>(graph.values[id].count()); };
  for (const ValueId id : node.inputs()) {
    if (std::ranges::find(graph.weights, id) == graph.weights.end()) continue;
    weights += count_of(id);
    if (graph.values[id].needs_gradient) trained_weights += count_of(id);
  }
  for (const ValueId id : node.results) results += id == kNoValue || node.as<op::Reshape>() ? 0 : count_of(id);
}

double NodeWork::time(const Costs& costs, double trials) const {
  const double per_result = is_narrow_convolution ? costs.per_result_of_narrow_convolution : costs.per_result;
  return costs.per_node +
         trials * (costs.per_multiply_add * multiply_adds + costs.per_weight * trained_weights + per_result * results);
}

}  // namespace hfta::fused
