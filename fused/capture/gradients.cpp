#include "fused/capture/gradients.h"

#include <ATen/ops/ones_like.h>
#include <c10/util/Type.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/graph_task.h>

#include <algorithm>
#include <map>
#include <typeindex>
#include <unordered_map>
#include <unordered_set>

#include "fused/capture/hook.h"
#include "fused/graph/passes.h"

namespace hfta::fused {
namespace {

using BackwardNode = torch::autograd::Node;

bool is_built_in(const BackwardNode& node) {
  thread_local std::unordered_map<std::type_index, bool> known;  // Demangling is slow.
  const auto [entry, added] = known.try_emplace(typeid(node));
  if (added) {
    const std::string type = c10::demangle(typeid(node).name());
    entry->second = type.starts_with("torch::autograd::generated::") || type == "torch::autograd::AccumulateGrad" ||
                    type == "torch::autograd::CopySlices" || type == "torch::autograd::CopyBackwards" ||
                    type.find("torch_tpu::") != std::string::npos;  // It has its own for some of PyTorch's operators.
  }
  return entry->second;
}

bool has_hook(BackwardNode& node) {
  return !node.tensor_pre_hooks().empty() || !node.pre_hooks().empty() || !node.post_hooks().empty() ||
         node.tensor_post_acc_grad_hooks() != nullptr;
}

// Of the backward pass from `loss`.
BackwardNode* first_node_that(const std::function<bool(BackwardNode&)>& is_wanted, const at::Tensor& loss) {
  std::vector<BackwardNode*> to_visit = {loss.grad_fn().get()};
  std::unordered_set<BackwardNode*> visited = {nullptr};
  while (!to_visit.empty()) {
    BackwardNode* node = to_visit.back();
    to_visit.pop_back();
    if (!visited.insert(node).second) continue;
    if (is_wanted(*node)) return node;
    for (const auto& edge : node->next_edges()) to_visit.push_back(edge.function.get());
  }
  return nullptr;
}

[[noreturn]] void refuse_function(const BackwardNode& node, const std::string& why) {
  throw Unfusable("has a custom autograd function (" + node.name() + ") " + why);
}

// Makes a graph of nodes that were recorded after all the others. Its batch is `gradients`, and then whatever else the
// nodes read, which goes into `saved`. Their numbers go into `numbers`.
Graph cut_out(Graph& graph, size_t first_node, const std::vector<ValueId>& gradients,
              const std::vector<ValueId>& outputs, std::vector<ValueId>& saved, std::vector<Argument>& numbers) {
  Graph part;
  std::map<ValueId, ValueId> own;
  const auto add = [&](ValueId id) {
    return own[id] = part.add_value({graph.values[id].sizes, graph.values[id].dtype});
  };
  const auto translate = [&](ValueId& id) {
    if (id == kNoValue) return;
    if (!own.contains(id)) part.batch.push_back(add(saved.emplace_back(id)));
    id = own[id];
  };
  for (const ValueId id : gradients) part.batch.push_back(add(id));
  for (Node& node : std::span(graph.nodes).subspan(first_node)) {
    for (Argument& argument : node.arguments) {
      if (auto* tensor = std::get_if<TensorArgument>(&argument)) translate(tensor->id);
      if (auto* list = std::get_if<ListArgument>(&argument)) std::ranges::for_each(list->ids, translate);
      if (std::holds_alternative<NumberArgument>(argument))
        numbers.push_back(std::exchange(argument, NumberArgument{numbers.size()}));
    }
    for (ValueId& id : node.results) id = id == kNoValue ? id : add(id);
    part.nodes.push_back(std::move(node));
  }
  graph.nodes.resize(first_node);
  std::ranges::for_each(part.outputs = outputs, translate);
  Literals none;
  simplify(part, none);
  return part;
}

}  // namespace

struct CustomFunctions::Function {
  torch::autograd::Edge backward;
  size_t node = 0;                  // Its place in the graph.
  std::vector<at::Tensor> outputs;  // Undefined where one has no gradient.
  std::vector<ValueId> inputs;      // By the edges of `backward`.
};

CustomFunctions::CustomFunctions(Graph& graph, Tracker& tracker) : graph_(graph), tracker_(tracker) {}
CustomFunctions::~CustomFunctions() = default;

void CustomFunctions::notice(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.requires_grad() || !tensor.grad_fn() || is_built_in(*tensor.grad_fn())) return;
  const BackwardNode* backward = tensor.grad_fn().get();
  if (std::ranges::count(functions_, backward, [](const Function& one) { return one.backward.function.get(); }) > 0)
    return;

  Function function{torch::autograd::impl::gradient_edge(tensor), 0, std::vector<at::Tensor>(backward->num_inputs())};
  std::vector<at::Tensor> inputs(backward->num_outputs());
  for (const at::Tensor& known : tracker_.tensors()) {
    if (!known.requires_grad()) continue;
    const torch::autograd::Edge edge = torch::autograd::impl::gradient_edge(known);
    if (edge.function.get() == backward) function.outputs[edge.input_nr] = known;
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = backward->next_edge(i) == edge ? known : inputs[i];
  }
  if (!function.outputs[tensor.output_nr()].defined()) refuse_function(*backward, "whose result is a constant");
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (backward->next_edge(i).is_valid() && !inputs[i].defined())
      refuse_function(*backward, "whose input changes in place");
    notice(inputs[i]);
    function.inputs.push_back(tracker_.read(inputs[i]));
  }
  Node node{.name = "hfta::custom_backward", .arguments = {ListArgument()}};
  for (const at::Tensor& output : function.outputs) {
    if (!output.defined()) continue;
    std::get<ListArgument>(node.arguments[0]).ids.push_back(tracker_.read(output));
    tracker_.rebind(output, node.results.emplace_back(tracker_.add_value(output)));
  }
  function.node = graph_.nodes.size();
  graph_.nodes.push_back(std::move(node));
  functions_.push_back(std::move(function));
}

void CustomFunctions::record_backward_passes() {
  const c10::NoGradGuard no_grad;
  for (size_t index = 0; index < functions_.size(); ++index) record_backward_pass(Function(functions_[index]));
}

void CustomFunctions::record_backward_pass(const Function& function) {
  BackwardNode& backward = *function.backward.function;
  const size_t first_node = graph_.nodes.size();
  std::vector<at::Tensor> given;
  std::vector<ValueId> gradients, outputs, inputs, saved;
  for (const at::Tensor& output : function.outputs) {
    const Hook::Unseen unseen;
    given.push_back(output.defined() ? at::ones_like(output, at::MemoryFormat::Contiguous) : output);
    if (output.defined()) tracker_.bind(given.back(), gradients.emplace_back(tracker_.add_value(given.back())), {});
  }
  const std::vector<int> uses = graph_.uses();
  for (auto result = graph_.nodes[function.node].results.begin(); at::Tensor& gradient : given) {
    if (gradient.defined() && uses[*result++] == 0) gradient.reset();  // As the engine would leave it.
  }
  const std::vector<at::Tensor> found = backward(std::move(given));
  for (size_t i = 0; i < function.inputs.size(); ++i) {
    if (function.inputs[i] == kNoValue || !found[i].defined()) continue;
    const Value input = graph_.values[inputs.emplace_back(function.inputs[i])];
    const at::Tensor gradient = found[i].sum_to_size(input.sizes).to(input.dtype);  // As the engine would.
    const Hook::Unseen unseen;
    outputs.push_back(tracker_.read(gradient));
  }
  if (inputs.empty()) refuse_function(backward, "that gives no gradient");

  std::vector<Argument> numbers;
  const auto part = std::make_shared<const Graph>(cut_out(graph_, first_node, gradients, outputs, saved, numbers));
  if (std::ranges::any_of(part->nodes, [](const Node& node) { return node.random_site >= 0; }))
    refuse_function(backward, "that draws in its backward pass");
  std::vector<bool> is_there(graph_.values.size());  // Before the function's node.
  for (const auto* ids : {&graph_.batch, &graph_.weights, &graph_.constants}) {
    for (const ValueId id : *ids) is_there[id] = true;
  }
  for (const Node& node : std::span(graph_.nodes).first(function.node)) {
    for (const ValueId id : node.results) is_there[std::max(id, 0)] = true;
  }
  Node& node = graph_.nodes[function.node];
  for (ValueId& id : saved) {
    const size_t place = std::ranges::find(node.results, id) - node.results.begin();
    if (place < node.results.size()) id = std::get<ListArgument>(node.arguments[0]).ids[place];
    if (!is_there[id]) refuse_function(backward, "whose backward pass reads a later result");
  }
  node.arguments.insert(node.arguments.end(), {ListArgument{inputs}, ListArgument{saved}, c10::IValue(part->text())});
  node.arguments.insert(node.arguments.end(), numbers.begin(), numbers.end());
  node.op = op::CustomBackward{part};
}

void CustomFunctions::check(const at::Tensor& loss) const {
  const auto is_unknown = [&](BackwardNode& node) {
    const auto is_it = [&](const Function& one) { return one.backward.function.get() == &node; };
    return !is_built_in(node) && std::ranges::none_of(functions_, is_it);
  };
  if (const BackwardNode* node = first_node_that(is_unknown, loss)) refuse_function(*node, "that cannot be recorded");
  if (first_node_that(has_hook, loss)) throw Unfusable("has a hook on a gradient");
}

bool has_own_backward_code(const at::Tensor& loss) {
  return first_node_that([](BackwardNode& node) { return !is_built_in(node) || has_hook(node); }, loss) != nullptr;
}

bool is_in_backward_pass() { return torch::autograd::get_current_graph_task_id() != -1; }

}  // namespace hfta::fused
