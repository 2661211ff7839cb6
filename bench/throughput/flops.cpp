#include "bench/throughput/flops.h"

#include "fused/graph/work.h"

namespace hfta::bench {

int64_t count_flops(const fused::Graph& graph) {
  int64_t flops = 0;
  for (const fused::Node& node : graph.nodes) {
    const int64_t forward = fused::multiply_adds(graph, node);
    if (forward == 0) continue;
    const int passes = 1 + graph.values[node.tensor(0)].needs_gradient + graph.values[node.tensor(1)].needs_gradient;
    flops += 2 * forward * passes;
  }
  return flops;
}

}  // namespace hfta::bench
