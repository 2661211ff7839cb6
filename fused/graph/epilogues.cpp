#include "fused/graph/epilogues.h"

#include <utility>

namespace hfta::fused {
namespace {

bool can_follow(const Node& layer, const Node& next) {
  if (next.as<op::Dropout>()) return layer.as<op::Linear>() && layer.epilogue.size() == 1;
  return next.is_relu() && layer.epilogue.empty() &&
         (layer.as<op::Linear>() || layer.as<op::Convolution>() || layer.as<op::BatchNorm>());
}

}  // namespace

void fold_epilogues(Graph& graph, const std::function<bool(const Node&)>& has_kernel) {
  const std::vector<int> uses = graph.uses();
  std::vector<Node> kept;
  for (const Node& node : graph.nodes) {
    Node* layer = kept.empty() ? nullptr : &kept.back();
    if (layer && can_follow(*layer, node) && node.tensor(0) == layer->results[0] && uses[node.tensor(0)] == 1 &&
        node.grad_mode == layer->grad_mode && has_kernel(*layer)) {
      layer->results[0] = node.results[0];
      layer->epilogue.push_back(node);
    } else {
      kept.push_back(node);
    }
  }
  graph.nodes = std::move(kept);
}

}  // namespace hfta::fused
