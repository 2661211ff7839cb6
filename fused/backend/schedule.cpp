#include "fused/backend/schedule.h"

#include <c10/core/GradMode.h>

#include <algorithm>
#include <map>

#include "fused/backend/rules.h"
#include "fused/graph/passes.h"
#include "fused/graph/pointwise.h"

namespace hfta::fused {
namespace {

Choice choose_aten_rule(const FusedGraph& graph, const Node& node, const Backend& backend, c10::Device device) {
  if (Kernel kernel = autograd_kernel(graph, node, backend, device)) return {&node, Rule::kAten, std::move(kernel)};
  if (graph.is_shared(node)) return {&node, Rule::kShared, shared_kernel(graph, node)};
  if (Kernel kernel = aten_kernel(graph, node, backend)) return {&node, Rule::kAten, std::move(kernel)};
  if (Kernel kernel = batching_kernel(graph, node, device)) return {&node, Rule::kBatching, std::move(kernel)};
  return {&node, Rule::kLoop, loop_kernel(graph, node)};
}

// A change between a back end's kernels and ATen may cost copies. So shared nodes come first, and then the two
// alternate in stages, each running all that it can. A batch norm's count of steps, say, does not split its neighbours.
void sort_into_stages(const FusedGraph& graph, std::vector<Choice>& choices) {
  std::vector<int> made_in(graph.values.size());
  std::map<const Node*, int> stages;
  for (const Choice& choice : choices) {
    int stage = 0;
    for (const ValueId id : choice.node->inputs()) stage = std::max(stage, made_in[id]);
    if (stage % 2 != (choice.rule == Rule::kKernel)) ++stage;
    for (const ValueId id : choice.node->results) {
      if (id != kNoValue) made_in[id] = stage;
    }
    stages[choice.node] = choice.rule == Rule::kShared ? -1 : stage;
  }
  std::ranges::stable_sort(choices, {}, [&](const Choice& choice) { return stages[choice.node]; });
}

}  // namespace

std::vector<Choice> schedule(FusedGraph& graph, const Backend& backend, c10::Device device, bool uses_kernels) {
  uses_kernels &= !graph.takes_gradients();  // Kernels have only a first derivative.
  const auto has_kernel = [&](const Node& node) {
    return uses_kernels && !graph.is_shared(node) && backend.has_kernel(graph, node);
  };
  fold_epilogues(graph, has_kernel);
  merge_pointwise(graph, has_kernel, [&](const Node& node) { return !graph.is_shared(node); });
  std::vector<Choice> choices;
  for (const Node& node : graph.nodes) {
    choices.push_back(has_kernel(node) ? Choice{&node, Rule::kKernel} : choose_aten_rule(graph, node, backend, device));
  }
  sort_into_stages(graph, choices);
  return choices;
}

void run_node(const FusedGraph& graph, const Node& node, const Kernel& kernel, Frame& frame) {
  const c10::AutoGradMode mode(node.grad_mode && c10::GradMode::is_enabled());
  kernel(frame);
  for (const ValueId id : node.results) {
    if (id == kNoValue) continue;
    const Value& wanted = graph.values[id];
    at::Tensor& result = frame.values[id];
    const at::IntArrayRef sizes = result.sizes().slice(graph.is_per_trial(id) ? 1 : 0);
    TORCH_CHECK(sizes == wanted.sizes, node.name, " gave the shape ", sizes, ", but ", at::IntArrayRef(wanted.sizes),
                " when it was captured. A shape must not depend on the data.");
    // An operator that was in place kept its argument's type, where its twin may promote it.
    if (result.scalar_type() != wanted.dtype) result = result.to(wanted.dtype);
  }
}

}  // namespace hfta::fused
