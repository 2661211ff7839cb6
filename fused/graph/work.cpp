#include "fused/graph/work.h"

#include <string_view>

#include "fused/graph/schemas.h"

namespace hfta::fused {
namespace {

int64_t forward_multiply_adds(const Graph& graph, const Node& node) {
  const std::string_view name = base_name(node.op);
  const auto factor = [&](size_t place) -> const Value& { return graph.values[node.tensor(place)]; };
  const auto results = [&] { return graph.values[node.results[0]].count(); };
  if (name == "linear" || name == "matmul" || name == "mm" || name == "bmm") return results() * factor(0).sizes.back();
  if (name == "scaled_dot_product_attention") return (factor(0).count() + results()) * factor(1).sizes.end()[-2];
  if (!name.starts_with("conv")) return 0;
  // A convolution has a filter per output, and a transposed one has a filter per input.
  return (name.starts_with("conv_transpose") ? factor(0).count() : results()) * factor(1).count() / factor(1).sizes[0];
}

}  // namespace

int64_t multiply_adds(const Graph& graph, const Node& node) {
  const int64_t forward = forward_multiply_adds(graph, node);
  if (forward == 0) return 0;
  return forward * (1 + graph.values[node.tensor(0)].needs_gradient + graph.values[node.tensor(1)].needs_gradient);
}

}  // namespace hfta::fused
