#include "fused/capture/guards.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <array>

#include "fused/capture/node_calls.h"
#include "fused/graph/passes.h"

namespace hfta::fused {
namespace {

ValueId both(Graph& graph, ValueId one, ValueId other) {
  const ValueId result = graph.add_value({.dtype = at::kBool});
  graph.nodes.push_back(
      {.name = "aten::logical_and", .arguments = {TensorArgument{one}, TensorArgument{other}}, .results = {result}});
  return result;
}

}  // namespace

BatchGuard::BatchGuard(Graph graph, Literals literals) {
  graph.updates.clear();
  remove_unused(graph, literals);
  for (at::Tensor& constant : literals.constants) constant = constant.cpu();
  for (Node& node : graph.nodes) {
    for (Argument& argument : node.arguments) {
      auto* literal = std::get_if<c10::IValue>(&argument);
      if (literal && literal->isDevice()) *literal = c10::Device(c10::kCPU);
    }
  }
  graph_ = std::make_shared<const FusedGraph>(graph, std::array<const Literals*, 1>{&literals});
}

bool BatchGuard::holds(const Batch& batch) const {
  if (!graph_) return true;
  Frame frame = graph_->new_frame(c10::kCPU);
  const std::vector<int> uses = graph_->uses();
  for (size_t i = 0; i < batch.size(); ++i) {
    if (uses[graph_->batch[i]] > 0) frame.values[graph_->batch[i]] = batch[i].cpu();
  }
  try {
    for (const Node& node : graph_->nodes) run_shared(operator_named(node.name), *graph_, node, frame);
  } catch (const c10::Error&) {  // An earlier condition would have kept the code from this call.
    return false;
  }
  return std::ranges::all_of(graph_->outputs, [&](ValueId id) { return frame.values[id].item<bool>(); });
}

std::vector<bool> needs_whole_pass(const Graph& graph) {
  std::vector<bool> needs(graph.values.size());
  for (const ValueId id : graph.weights) needs[id] = true;
  for (const Node& node : graph.nodes) {
    const bool does = node.random_site >= 0 || node.half_precision == HalfPrecision::kLowered ||
                      std::ranges::any_of(node.inputs(), [&](ValueId id) { return needs[id]; });
    for (const ValueId id : node.results) {
      if (id != kNoValue) needs[id] = does;
    }
  }
  return needs;
}

Guards split_off_guards(Graph& graph, Literals& literals, size_t count) {
  if (count == 0) return {};
  const std::vector<bool> needs_pass = needs_whole_pass(graph);
  Graph of_batch = graph;
  of_batch.outputs.clear();
  ValueId of_pass = kNoValue;
  for (const ValueId id : std::span(graph.outputs).last(count)) {
    if (needs_pass[id]) {
      of_pass = of_pass == kNoValue ? id : both(graph, of_pass, id);
    } else {
      of_batch.outputs.push_back(id);
    }
  }
  Guards guards{.ends_graph = of_pass != kNoValue};
  if (!of_batch.outputs.empty()) guards.of_batch = BatchGuard(std::move(of_batch), literals);
  graph.outputs.resize(graph.outputs.size() - count);
  if (guards.ends_graph) graph.outputs.push_back(of_pass);
  remove_unused(graph, literals);
  return guards;
}

}  // namespace hfta::fused
