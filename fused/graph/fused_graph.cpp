#include "fused/graph/fused_graph.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>
#include <c10/util/overloaded.h>

#include <algorithm>

#include "fused/core/tensors.h"
#include "fused/graph/schemas.h"

namespace hfta::fused {

FusedGraph::FusedGraph(const Graph& graph, std::span<const Literals* const> trials)
    : Graph(graph), width_(std::ssize(trials)), numbers_(trials[0]->numbers.size()), per_trial_(values.size()) {
  for (const Literals* trial : trials) {
    for (size_t index = 0; index < numbers_.size(); ++index) numbers_[index].push_back(trial->numbers[index]);
  }
  for (size_t index = 0; index < constants.size(); ++index) {
    std::vector<at::Tensor> each;
    for (const Literals* trial : trials) each.push_back(trial->constants[index]);
    const auto is_first = [&](const at::Tensor& one) {
      return one.is_set_to(each[0]) || one.to(each[0].device()).equal(each[0]);
    };
    per_trial_[constants[index]] = !std::ranges::all_of(each, is_first);
    for (at::Tensor& one : each) one = per_trial_[constants[index]] ? one.cpu() : one;
    constant_values_.push_back(per_trial_[constants[index]] ? at::stack(each) : each[0]);
  }
  remove_zero_dropout();

  for (const ValueId id : weights) per_trial_[id] = true;
  for (const Node& node : nodes) {
    const bool per_trial = !is_shared(node);
    for (const ValueId id : node.results) {
      if (id != kNoValue) per_trial_[id] = per_trial;
    }
  }
}

void FusedGraph::remove_zero_dropout() {
  std::vector<int> counts = uses();
  remove_copies([&](const Node& node) {
    if (!node.as<op::Dropout>() || std::ranges::max(numbers(node.arguments[op::Dropout::kRate])) != 0) return false;
    const ValueId x = node.tensor(0), y = node.results[0];
    // Removing the node may change the order in which three or more gradients are added. It then stays, because a trial
    // must get the same bits whether or not a neighbour has a rate above zero.
    const bool regroups = counts[x] > 1 && counts[x] + counts[y] > 3;
    if (regroups || values[y].needs_gradient != values[x].needs_gradient) return false;
    counts[x] += counts[y] - 1;
    return true;
  });
}

bool FusedGraph::is_shared(const Node& node) const {
  return node.random_site < 0 && !node.as<op::Leaf>() && !node.as<op::CustomBackward>() && !varies(node) &&
         std::ranges::none_of(node.inputs(), [&](ValueId id) { return is_per_trial(id); });
}

bool FusedGraph::varies(const Argument& argument) const {
  const auto* number = std::get_if<NumberArgument>(&argument);
  if (!number) return false;
  const std::vector<double>& each = numbers_[number->index];
  return std::ranges::adjacent_find(each, std::not_equal_to()) != each.end();
}

bool FusedGraph::varies(const Node& node) const {
  return std::ranges::any_of(node.arguments, [&](const Argument& argument) { return varies(argument); });
}

std::vector<double> FusedGraph::numbers(const Argument& argument) const {
  if (const auto* number = std::get_if<NumberArgument>(&argument)) return numbers_[number->index];
  return std::vector<double>(width_, std::get<c10::IValue>(argument).toScalar().toDouble());
}

Frame FusedGraph::new_frame(c10::Device device) const {
  Frame frame{.values = std::vector<at::Tensor>(values.size())};
  for (size_t index = 0; index < constants.size(); ++index) {
    frame.values[constants[index]] = constant_values_[index].to(device);
  }
  return frame;
}

std::vector<c10::IValue> FusedGraph::arguments(const Node& node, int64_t slot,
                                               const std::function<at::Tensor(ValueId)>& tensor_of) const {
  const auto list_of = [&](const ListArgument& list) -> c10::IValue {
    c10::List<at::Tensor> tensors;
    c10::List<std::optional<at::Tensor>> optionals;
    for (const ValueId id : list.ids) {
      if (list.optional) {
        optionals.push_back(id == kNoValue ? std::nullopt : std::optional(tensor_of(id)));
      } else {
        tensors.push_back(id == kNoValue ? at::Tensor() : tensor_of(id));
      }
    }
    return list.optional ? c10::IValue(optionals) : c10::IValue(tensors);
  };
  const auto box =
      c10::overloaded([](const c10::IValue& literal) { return literal; }, list_of,
                      [&](const TensorArgument& tensor) { return c10::IValue(tensor_of(tensor.id)); },
                      [&](const NumberArgument& number) { return c10::IValue(numbers_[number.index][slot]); });

  std::vector<c10::IValue> stack;
  stack.reserve(node.arguments.size());
  for (const Argument& argument : node.arguments) stack.push_back(std::visit(box, argument));
  return stack;
}

at::Tensor FusedGraph::for_each_trial(const Frame& frame, ValueId id) const {
  if (is_per_trial(id)) return frame.values[id];
  return frame.values[id].expand(with_trials(width_, values[id].sizes));
}

at::Tensor numbered(at::IntArrayRef sizes, int64_t first) {
  return at::arange(first, first + c10::multiply_integers(sizes), at::kInt).view(sizes);
}

std::vector<at::Tensor> rearranged(const FusedGraph& graph, const Node& node,
                                   const std::function<at::Tensor(ValueId)>& indices_of) {
  if (node.as<op::Reshape>()) return {indices_of(node.tensor(0)).reshape(graph.values[node.results[0]].sizes)};
  std::vector<c10::IValue> stack = graph.arguments(node, 0, indices_of);
  operator_named(node.name).callBoxed(stack);
  return tensors_in(stack);
}

}  // namespace hfta::fused
