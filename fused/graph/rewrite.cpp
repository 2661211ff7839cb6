#include "fused/graph/passes.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace hfta::fused {
namespace {

// The layout of a fused value is the rules' business.
void forget_layouts(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.name == "aten::view" || node.name == "aten::_unsafe_view" || node.name == "aten::view_as" ||
        node.name == "aten::reshape_as") {
      node.name = "aten::reshape";
      node.arguments[1] = c10::IValue(graph.values[node.results[0]].sizes);
    }
  }
  graph.remove_copies([](const Node& node) { return node.name == "aten::contiguous" && node.grad_mode; });
}

void find_linear_layers(Graph& graph) {
  const std::vector<int> uses = graph.uses();
  std::vector<const Node*> makers(graph.values.size());
  // The node that made an argument of `user`, if it is an `op` in the same grad mode.
  const auto maker = [&](const Node& user, size_t place, const char* op) -> const Node* {
    const Node* node = user.tensor(place) == kNoValue ? nullptr : makers[user.tensor(place)];
    return node && node->name == op && node->grad_mode == user.grad_mode ? node : nullptr;
  };
  const auto transposed_matrix = [&](const Node& user, size_t place) {
    const Node* transpose = maker(user, place, "aten::t");
    return transpose && graph.values[transpose->tensor(0)].sizes.size() == 2 ? transpose->tensor(0) : kNoValue;
  };
  const auto is_bias_for = [&](ValueId bias, ValueId weight) {
    return bias != kNoValue && graph.values[bias].sizes == std::vector{graph.values[weight].sizes[0]} &&
           graph.values[bias].dtype == graph.values[weight].dtype;
  };
  const auto make_linear = [](Node& node, ValueId input, ValueId weight, ValueId bias) {
    node.name = "aten::linear";
    node.arguments = {TensorArgument{input}, TensorArgument{weight}, c10::IValue()};
    if (bias != kNoValue) node.arguments[2] = TensorArgument{bias};
  };

  for (Node& node : graph.nodes) {
    if (node.name == "aten::addmm" && node.is(3, 1) && node.is(4, 1)) {
      const ValueId weight = transposed_matrix(node, 2);
      if (weight != kNoValue && is_bias_for(node.tensor(0), weight)) {
        make_linear(node, node.tensor(1), weight, node.tensor(0));
      }
    } else if (node.name == "aten::matmul" || node.name == "aten::mm") {
      const ValueId weight = transposed_matrix(node, 1);
      if (weight != kNoValue) make_linear(node, node.tensor(0), weight, kNoValue);
    } else if (node.name == "aten::add.Tensor" && node.is(2, 1)) {
      const Node* linear = maker(node, 0, "aten::linear");
      if (linear && linear->tensor(2) == kNoValue && uses[node.tensor(0)] == 1 &&
          graph.values[linear->tensor(1)].sizes.size() == 2 && is_bias_for(node.tensor(1), linear->tensor(1))) {
        make_linear(node, linear->tensor(0), linear->tensor(1), node.tensor(1));
      }
    }
    if (!node.results.empty() && node.results[0] != kNoValue) makers[node.results[0]] = &node;
  }
}

void keep_gradients_of_loss(Graph& graph) {
  std::vector<bool> reached(graph.values.size());
  const auto reach = [&](ValueId id) { reached[id] = graph.values[id].needs_gradient; };
  reach(graph.outputs[0]);
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.results, [&](ValueId id) { return id != kNoValue && reached[id]; })) continue;
    std::ranges::for_each(node.inputs(), reach);
  }
  for (size_t id = 0; id < reached.size(); ++id) graph.values[id].needs_gradient = reached[id];
}

bool can_follow(const Node& layer, const Node& next) {
  if (next.as<op::Dropout>()) return layer.as<op::Linear>() && layer.epilogue.size() == 1;
  return next.is_relu() && layer.epilogue.empty() &&
         (layer.as<op::Linear>() || layer.as<op::Convolution>() || layer.as<op::BatchNorm>());
}

}  // namespace

void remove_unused(Graph& graph, Literals& literals) {
  std::vector<int> uses = graph.uses();
  std::vector<Node> kept;
  for (Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::any_of(node.results, [&](ValueId id) { return id != kNoValue && uses[id] > 0; })) {
      kept.push_back(std::move(node));
    } else {
      for (const ValueId id : node.inputs()) --uses[id];
    }
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);

  for (auto index = std::ssize(graph.constants) - 1; index >= 0; --index) {
    if (uses[graph.constants[index]] > 0) continue;
    graph.constants.erase(graph.constants.begin() + index);
    literals.constants.erase(literals.constants.begin() + index);
  }
}

void simplify(Graph& graph, Literals& literals) {
  forget_layouts(graph);
  find_linear_layers(graph);
  remove_unused(graph, literals);
  if (!graph.takes_gradients()) keep_gradients_of_loss(graph);
  decode_operators(graph);
}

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
