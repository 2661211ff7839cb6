#include "fused/graph/work.h"

namespace hfta::fused {
namespace {

int64_t forward_multiply_adds(const Graph& graph, const Node& node) {
  const auto factor = [&](size_t position) -> const Value& { return graph.values[node.tensor(position)]; };
  const auto results = [&] { return graph.values[node.results[0]].count(); };
  if (node.as<op::Linear>() || node.as<op::MatrixProduct>()) return results() * factor(0).sizes.back();
  if (node.as<op::Attention>()) return (factor(0).count() + results()) * factor(1).sizes.end()[-2];
  const auto* convolution = node.as<op::Convolution>();
  if (!convolution) return 0;
  // A convolution has a filter per output, and a transposed one has a filter per input.
  return (convolution->is_transposed ? factor(0).count() : results()) * factor(1).count() / factor(1).sizes[0];
}

}  // namespace

int64_t multiply_adds(const Graph& graph, const Node& node) {
  const int64_t forward = forward_multiply_adds(graph, node);
  if (forward == 0) return 0;
  return forward * (1 + graph.values[node.tensor(0)].needs_gradient + graph.values[node.tensor(1)].needs_gradient);
}

}  // namespace hfta::fused
