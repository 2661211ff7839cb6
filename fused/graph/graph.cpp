#include "fused/graph/graph.h"

#include <c10/util/overloaded.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

namespace hfta::fused {
namespace {

std::string argument_text(const Argument& argument) {
  return std::visit(c10::overloaded([](const c10::IValue& literal) { return c10::str(literal); },
                                    [](const TensorArgument& tensor) { return fmt::format("%{}", tensor.id); },
                                    [](const ListArgument& list) { return fmt::format("%{}", list.ids); },
                                    [](const NumberArgument& number) { return fmt::format("#{}", number.index); }),
                    argument);
}

int64_t forward_multiply_adds(const Graph& graph, const Node& node) {
  const auto factor = [&](size_t position) -> const Value& { return graph.values[node.tensor(position)]; };
  const auto results = [&] { return graph.values[node.results[0]].count(); };
  if (node.as<op::Linear>() || node.as<op::MatrixProduct>()) return results() * factor(0).sizes.back();
  if (node.as<op::Attention>()) return (factor(0).count() + results()) * factor(1).sizes.end()[-2];
  if (node.as<op::Recurrence>()) return factor(0).count() * factor(op::Recurrence::kWeight).sizes[1];
  const auto* convolution = node.as<op::Convolution>();
  if (!convolution) return 0;
  // A convolution has a filter per output, and a transposed one has a filter per input.
  return (convolution->is_transposed ? factor(0).count() : results()) * factor(1).count() / factor(1).sizes[0];
}

}  // namespace

ValueId Node::tensor(size_t place) const {
  const auto* argument = std::get_if<TensorArgument>(&arguments.at(place));
  return argument ? argument->id : kNoValue;
}

bool Node::is(size_t place, int64_t constant) const {
  const auto* literal = std::get_if<c10::IValue>(&arguments.at(place));
  if (!literal) return false;
  return literal->isBool() ? literal->toBool() == constant : literal->isInt() && literal->toInt() == constant;
}

std::vector<ValueId> Node::inputs() const {
  std::vector<ValueId> ids;
  for (const Argument& argument : arguments) {
    if (const auto* tensor = std::get_if<TensorArgument>(&argument)) ids.push_back(tensor->id);
    if (const auto* list = std::get_if<ListArgument>(&argument)) std::ranges::copy(list->ids, std::back_inserter(ids));
  }
  std::erase(ids, kNoValue);
  return ids;
}

void Node::replace(ValueId from, ValueId to) {
  for (Argument& argument : arguments) {
    if (auto* tensor = std::get_if<TensorArgument>(&argument); tensor && tensor->id == from) tensor->id = to;
    if (auto* list = std::get_if<ListArgument>(&argument)) std::ranges::replace(list->ids, from, to);
  }
}

ValueId Graph::add_value(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

std::vector<int> Graph::uses() const {
  std::vector<int> counts(values.size());
  for (const Node& node : nodes) {
    for (const ValueId id : node.inputs()) ++counts[id];
  }
  for (const ValueId id : outputs) ++counts[id];
  for (const BufferUpdate& update : updates) ++counts[update.value];
  return counts;
}

bool Graph::needs_gradient(const Node& node) const {
  return std::ranges::any_of(node.results, [&](ValueId id) { return id != kNoValue && values[id].needs_gradient; });
}

bool Graph::takes_gradients() const {
  return std::ranges::any_of(nodes, [](const Node& node) { return node.as<op::Gradients>() != nullptr; });
}

void Graph::remove_copies(const std::function<bool(const Node&)>& is_copy) {
  std::vector<ValueId> originals(values.size());
  std::iota(originals.begin(), originals.end(), 0);
  for (Node& node : std::exchange(nodes, {})) {
    for (const ValueId id : node.inputs()) node.replace(id, originals[id]);
    if (is_copy(node)) {
      originals[node.results[0]] = node.tensor(0);
    } else {
      nodes.push_back(std::move(node));
    }
  }
  for (ValueId& id : outputs) id = originals[id];
  for (BufferUpdate& update : updates) update.value = originals[update.value];
}

std::string Graph::text() const {
  std::string text = fmt::format("batch {} weights {} constants {}\n", batch, weights, constants);
  const auto out = std::back_inserter(text);
  for (const Value& value : values) {
    fmt::format_to(out, "{}{}{} ", c10::toString(value.dtype), value.sizes, value.needs_gradient ? "'" : "");
  }
  for (const Node& node : nodes) {
    fmt::format_to(out, "\n{} = {}", node.results, node.name);
    for (const Argument& argument : node.arguments) fmt::format_to(out, " {};", argument_text(argument));
    fmt::format_to(out, " writes {} grad {} site {}", node.writes, node.grad_mode, node.random_site);
  }
  fmt::format_to(out, "\noutputs {}\n", outputs);
  for (const BufferUpdate& update : updates) fmt::format_to(out, "weight {} = {}\n", update.weight, update.value);
  return text;
}

int64_t multiply_adds(const Graph& graph, const Node& node) {
  const int64_t forward = forward_multiply_adds(graph, node);
  if (forward == 0) return 0;
  if (node.as<op::Recurrence>()) return forward * (graph.needs_gradient(node) ? 3 : 1);
  return forward * (1 + graph.values[node.tensor(0)].needs_gradient + graph.values[node.tensor(1)].needs_gradient);
}

}  // namespace hfta::fused
