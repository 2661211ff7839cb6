#include "fused/graph/passes.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace hfta::fused {
namespace {

class Caster {
 public:
  Caster(Graph& graph, at::ScalarType type) : graph_(graph), type_(type) {}

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (is_lowered(node)) {
        lower(node);
      } else {
        for (const ValueId id : node.inputs()) raise(id);
      }
      graph_.nodes.push_back(std::move(node));
    }
    for (const ValueId id : graph_.outputs) raise(id);
    for (const BufferUpdate& update : graph_.updates) raise(update.value);
  }

 private:
  [[nodiscard]] bool is_float(ValueId id) const { return id != kNoValue && graph_.values[id].dtype == at::kFloat; }

  [[nodiscard]] bool is_lowered(const Node& node) const {
    if (node.half_precision == HalfPrecision::kLowered) return is_float(node.results[0]);
    const std::vector<ValueId> inputs = node.inputs();
    return node.half_precision == HalfPrecision::kPassedOn && inputs.size() == 1 && made_low_.contains(inputs[0]);
  }

  ValueId add_twin(ValueId id) {
    Value value = graph_.values[id];
    value.dtype = type_;
    graph_.values.push_back(std::move(value));
    return twins_[id] = static_cast<ValueId>(graph_.values.size() - 1);
  }

  void add_cast(ValueId from, ValueId to) {
    graph_.nodes.push_back({.name = "aten::to.dtype",
                            .arguments = {TensorArgument{from}, c10::IValue(graph_.values[to].dtype),
                                          c10::IValue(false), c10::IValue(false), c10::IValue()},
                            .results = {to},
                            .op = op::Cast()});
  }

  void lower(Node& node) {
    for (const ValueId id : node.inputs()) {
      if (!is_float(id)) continue;
      if (!twins_.contains(id)) add_cast(id, add_twin(id));
      node.replace(id, twins_[id]);
    }
    for (ValueId& id : node.results) {
      if (!is_float(id)) continue;
      made_low_.insert(id);
      id = add_twin(id);
    }
  }

  void raise(ValueId id) {
    if (made_low_.contains(id) && raised_.insert(id).second) add_cast(twins_[id], id);
  }

  Graph& graph_;
  at::ScalarType type_;
  std::map<ValueId, ValueId> twins_;  // From a float32 value to the same in `type_`.
  std::set<ValueId> made_low_;        // The values whose makers now give the twin,
  std::set<ValueId> raised_;          // and those of them that have been cast back.
};

}  // namespace

void add_casts(Graph& graph, at::ScalarType type) { Caster(graph, type).run(); }

}  // namespace hfta::fused
