#include "fused/backend/backend.h"

#include <algorithm>

#include "fused/backend/costs.h"

namespace hfta::fused {
namespace {

// One trial's activations in a pass, with their gradients.
int64_t value_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const ValueId id : graph.constants) {  // The indices that padding gathers by are as large as activations.
    if (graph.values[id].dtype == at::kLong) bytes += graph.values[id].count() * int64_t{sizeof(int64_t)};
  }
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.results) {
      if (id == kNoValue) continue;
      const Value& value = graph.values[id];
      bytes += value.count() * static_cast<int64_t>(c10::elementSize(value.dtype)) * (value.needs_gradient ? 2 : 1);
    }
  }
  return bytes;
}

}  // namespace

Kernel Context::compile(const FusedGraph& /*graph*/, Nodes nodes, const Binding& /*binding*/) {
  TORCH_CHECK(false, "a back end claims a kernel for ", nodes[0]->name, ", but its context compiles none");
}

std::unique_ptr<Optimizer> Context::make_optimizer(Store& store, OptimizerOptions options) {
  return make_aten_optimizer(store, std::move(options));
}

double Backend::estimate_time(const FusedGraph& graph, int64_t trials, bool /*copies_weights*/) const {
  double time = 0;
  for (const Node& node : graph.nodes) {
    if (!graph.is_shared(node)) time += NodeWork(graph, node).time(kAtenCosts, static_cast<double>(trials));
  }
  return time;
}

int64_t Backend::estimate_bytes(const Structure& structure, int64_t width, c10::Device device) const {
  int64_t trained = 0;
  for (const WeightInfo& weight : structure.weights) trained += weight.phase < 0 ? 0 : weight.bytes();
  int64_t training = 0;  // The largest pass, with the gradients that autograd makes before they go to the store.
  int64_t evaluation = 0;
  for (const Structure::Pass& pass : structure.passes) {
    const int64_t bytes = value_bytes(pass.graph);
    if (pass.phase == kEvaluation) {
      evaluation = std::max(evaluation, bytes);
    } else {
      training = std::max(training, bytes + trained);
    }
  }
  // A GPU keeps the memory of its graphs while it evaluates.
  return width *
         (store_bytes(structure.weights) + (device.is_cpu() ? std::max(training, evaluation) : training + evaluation));
}

}  // namespace hfta::fused
