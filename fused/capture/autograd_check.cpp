#include "fused/capture/record.h"

#include <c10/util/Type.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/graph_task.h>

#include <typeindex>
#include <unordered_map>
#include <unordered_set>

#include "fused/capture/tracker.h"

namespace hfta::fused {
namespace {

using BackwardNode = torch::autograd::Node;

bool is_built_in(const BackwardNode& node) {
  thread_local std::unordered_map<std::type_index, bool> known;  // Demangling is slow.
  const auto [entry, added] = known.try_emplace(typeid(node));
  if (added) {
    const std::string type = c10::demangle(typeid(node).name());
    entry->second = type.starts_with("torch::autograd::generated::") || type == "torch::autograd::AccumulateGrad" ||
                    type == "torch::autograd::CopySlices" || type == "torch::autograd::CopyBackwards";
  }
  return entry->second;
}

bool has_hook(BackwardNode& node) {
  return !node.tensor_pre_hooks().empty() || !node.pre_hooks().empty() || !node.post_hooks().empty() ||
         node.tensor_post_acc_grad_hooks() != nullptr;
}

}  // namespace

void check_backward_pass(const at::Tensor& loss) {
  std::vector<BackwardNode*> to_visit = {loss.grad_fn().get()};
  std::unordered_set<BackwardNode*> visited = {nullptr};
  while (!to_visit.empty()) {
    BackwardNode* node = to_visit.back();
    to_visit.pop_back();
    if (!visited.insert(node).second) continue;
    if (!is_built_in(*node)) throw Unfusable("has a custom autograd function (" + node->name() + ")");
    if (has_hook(*node)) throw Unfusable("has a hook on a gradient");
    for (const auto& edge : node->next_edges()) to_visit.push_back(edge.function.get());
  }
}

bool is_in_backward_pass() { return torch::autograd::get_current_graph_task_id() != -1; }

}  // namespace hfta::fused
