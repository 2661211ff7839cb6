#include "bench/throughput/flops.h"

#include "fused/graph/graph.h"

namespace hfta::bench {

int64_t count_flops(const fused::Graph& graph) {
  int64_t flops = 0;
  for (const fused::Node& node : graph.nodes) flops += 2 * fused::multiply_adds(graph, node);
  return flops;
}

}  // namespace hfta::bench
