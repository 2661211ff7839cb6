#include "fused/capture/node_calls.h"

#include "fused/capture/devices.h"

namespace hfta::fused {

std::vector<at::Tensor> call_node(const c10::OperatorHandle& op, const Node& node, std::vector<c10::IValue> stack,
                                  const std::function<at::Tensor(ValueId)>& copy_of) {
  std::vector<at::Tensor> written;
  for (const size_t place : node.writes) stack[place] = written.emplace_back(copy_of(node.tensor(place)));
  const c10::Device device = device_of(stack);
  call_on(device, op, /*draws=*/false, stack);
  std::vector<at::Tensor> results = tensors_in(stack);
  results.insert(results.end(), written.begin(), written.end());
  TORCH_CHECK(results.size() == node.results.size(), node.name, " gave ", results.size(), " tensors, not ",
              node.results.size(), " as when it was captured");
  return results;
}

void keep_results(Frame& frame, const Node& node, const std::vector<at::Tensor>& results) {
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.results[i] != kNoValue) frame.values[node.results[i]] = results[i];
  }
}

void run_shared(const c10::OperatorHandle& op, const FusedGraph& graph, const Node& node, Frame& frame) {
  const auto value_of = [&](ValueId id) { return frame.values[id]; };
  const auto copy_of = [&](ValueId id) { return frame.values[id].clone(at::MemoryFormat::Contiguous); };
  keep_results(frame, node, call_node(op, node, graph.arguments(node, 0, value_of), copy_of));
}

}  // namespace hfta::fused
