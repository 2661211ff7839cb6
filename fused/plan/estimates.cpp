#include "fused/plan/estimates.h"

#include <algorithm>
#include <array>

#include "fused/cpu/kernels/vector.h"
#include "fused/cpu/lanes/lane_op.h"
#include "fused/cpu/lanes/views.h"
#include "fused/graph/work.h"

namespace hfta::fused {
namespace {

// What a training step costs, in multiply-adds of the narrowest pack's vector. These are fitted to the figures in
// docs/performance.md, and lean towards ATen. A full pack with no other operators always wins.
struct Costs {
  double per_node, per_multiply_add, per_weight, per_result, per_result_of_narrow_convolution;
};
constexpr Costs kOnLanes = {0, 1, 18, 25, 25};
constexpr Costs kOnAten = {2e5, 1.25, 30, 25, 275};  // But for the nodes, for as many trials as a vector has lanes.
constexpr Costs kOnAtenInAPack = {2e5, 8, 30, 200, 275};
constexpr double kOfAWidePack = 1.3;  // Where there are two widths, kernels take about so much longer on the wider.

// One with too few channels in a group to fill LibTorch's vectors.
bool is_narrow_convolution(const Graph& graph, const Node& node) {
  return node.op.starts_with("aten::conv") && graph.values[node.tensor(1)].sizes[1] < 8;
}

int64_t bytes_of(const WeightInfo& weight) {
  return weight.count() * static_cast<int64_t>(c10::elementSize(weight.dtype));
}

// One trial's activations in a pass, with their gradients.
int64_t value_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.results) {
      if (id == kNoValue) continue;
      const Value& value = graph.values[id];
      bytes += value.count() * static_cast<int64_t>(c10::elementSize(value.dtype)) * (value.needs_gradient ? 2 : 1);
    }
  }
  return bytes;
}

// A frozen layer that is the same for all trials. ATen reads it once for all, where a pack would copy it to each lane.
bool is_shared_layer(const FusedGraph& graph, const Node& node) {
  return (node.op == "aten::linear" || node.op.starts_with("aten::conv")) && !graph.is_per_trial(node.tensor(1));
}

// A pack keeps one trial's activations, but for those that share memory, and has a few gradients at a time.
int64_t value_bytes_on_lanes(const Structure::Pass& pass) {
  int64_t all = 0, largest = 0;
  for (const Node& node : pass.graph.nodes) {
    for (const ValueId id : node.results) {
      if (id == kNoValue || keeps_order(node)) continue;
      all += pass.graph.values[id].count();
      largest = std::max(largest, pass.graph.values[id].count());
    }
  }
  const int64_t few = std::min(all, 3 * largest);
  return (pass.phase == kEvaluation ? few : all + few) * static_cast<int64_t>(sizeof(float));
}

}  // namespace

bool lanes_pay(const Capture& capture, int64_t trials) {
  const FusedGraph graph(capture.structure->passes[0].graph, std::array{capture.literals.data()});
  const auto vectors_for = [](int64_t count) {
    return static_cast<double>(count) / static_cast<double>(cpu::lanes_for(1));
  };
  const double pack = vectors_for(cpu::lanes_for(trials));  // It costs the same however many lanes are in use.
  double on_lanes = 0, on_aten = 0;
  for (const Node& node : graph.nodes) {
    if (graph.is_shared(node)) continue;
    int64_t weights = 0, results = 0;
    for (const ValueId id : node.inputs()) {
      const bool is_trained = graph.values[id].needs_gradient && std::ranges::count(graph.weights, id) > 0;
      weights += is_trained ? graph.values[id].count() : 0;
    }
    for (const ValueId id : node.results) results += id == kNoValue || keeps_order(node) ? 0 : graph.values[id].count();
    const auto cost = [&, work = multiply_adds(graph, node)](const Costs& costs, double vectors) {
      const double per_result =
          is_narrow_convolution(graph, node) ? costs.per_result_of_narrow_convolution : costs.per_result;
      return costs.per_node +
             vectors * (costs.per_multiply_add * static_cast<double>(work) +
                        costs.per_weight * static_cast<double>(weights) + per_result * static_cast<double>(results));
    };
    const bool has_kernel = has_lane_kernel(graph, node);
    if (!has_kernel && weights > 0) return false;  // A layer such as `lstm`, whose work we cannot tell.
    if (is_shared_layer(graph, node)) return false;
    on_lanes += has_kernel ? cost(kOnLanes, std::min(pack, kOfAWidePack)) : cost(kOnAtenInAPack, pack);
    on_aten += cost(kOnAten, vectors_for(trials));
  }
  return on_lanes <= on_aten;
}

int64_t store_bytes(std::span<const WeightInfo> weights) {
  int64_t bytes = 0;  // A trained weight has a gradient and two moments.
  for (const WeightInfo& weight : weights) bytes += bytes_of(weight) * (weight.phase < 0 ? 1 : 4);
  return bytes;
}

int64_t estimate_bytes(const Structure& structure, Backend backend, int64_t width, c10::Device device) {
  const int64_t store = store_bytes(structure.weights);
  if (backend == Backend::kLanes) {
    int64_t bytes = store;
    for (const Structure::Pass& pass : structure.passes) bytes += value_bytes_on_lanes(pass);
    return bytes * cpu::lanes_for(width);
  }
  int64_t trained = 0;
  for (const WeightInfo& weight : structure.weights) trained += weight.phase < 0 ? 0 : bytes_of(weight);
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
  return width * (store + (device.is_cpu() ? std::max(training, evaluation) : training + evaluation));
}

}  // namespace hfta::fused
