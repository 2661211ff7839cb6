#include "fused/backend/folding.h"
#include "fused/backend/rules.h"

namespace hfta::fused {

Kernel rule_for(const op::Convolution& convolution, const FusedGraph& graph, const Node& node) {
  const ValueId x = node.tensor(0), weight = node.tensor(1), bias = node.tensor(2);
  const OperatorCall convolve(graph, node);
  const size_t groups_at = convolve.place_of("groups");
  const int64_t groups = convolution.groups;
  const bool transposed = convolution.is_transposed;
  // One wide layer needs no copy of a shared input per trial. With groups, its channels would be in the wrong order.
  const bool wide = !graph.is_per_trial(x) && groups == 1;
  return [=, &graph, &node, trials = graph.width()](Frame& frame) {
    const at::Tensor input = wide ? frame.values[x] : trials_into_channels(graph.for_each_trial(frame, x));
    // A transposed convolution has its outputs on the filters' second axis.
    const at::Tensor filters = wide && transposed ? trials_into_channels(graph.for_each_trial(frame, weight))
                                                  : end_to_end(graph, frame, weight);
    const std::vector<at::Tensor> results = convolve(
        {{0, input}, {1, filters}, {2, end_to_end(graph, frame, bias)}, {groups_at, wide ? 1 : trials * groups}});
    frame.values[node.results[0]] = trials_out_of_channels(results[0], trials);
  };
}

Kernel rule_for(const op::Pool& pool, const FusedGraph& graph, const Node& node) {
  if (graph.values[node.tensor(0)].sizes.size() != pool.axes + 2) return {};
  return [&graph, &node, call = OperatorCall(graph, node)](Frame& frame) {
    // Indices count within one channel, so they need no change.
    const std::vector<at::Tensor> results = call({{0, trials_into_channels(frame.values[node.tensor(0)])}});
    for (size_t i = 0; i < results.size(); ++i) {
      frame.values[node.results[i]] = trials_out_of_channels(results[i], graph.width());
    }
  };
}

}  // namespace hfta::fused
