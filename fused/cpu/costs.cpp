#include "fused/cpu/costs.h"

#include <algorithm>

#include "fused/cpu/kernels/vector.h"
#include "fused/cpu/lanes/lane_op.h"
#include "fused/graph/graph.h"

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
constexpr double kPerCopiedWeight = 100;  // Into the lanes, and its gradient out of them.
constexpr double kOfAWidePack = 1.3;      // Where there are two widths, kernels take about so much longer on the wider.

// One with too few channels in a group to fill LibTorch's vectors.
bool is_narrow_convolution(const Graph& graph, const Node& node) {
  return node.as<op::Convolution>() && graph.values[node.tensor(1)].sizes[1] < 8;
}

// A frozen layer that is the same for all trials. ATen reads it once for all, where a pack would copy it to each lane.
bool is_shared_layer(const FusedGraph& graph, const Node& node) {
  return (node.as<op::Linear>() || node.as<op::Convolution>()) && !graph.is_per_trial(node.tensor(1));
}

// A pack keeps one trial's activations, but for those that share memory, and has a few gradients at a time.
int64_t value_bytes_on_lanes(const Structure::Pass& pass) {
  int64_t all = 0, largest = 0;
  for (const Node& node : pass.graph.nodes) {
    for (const ValueId id : node.results) {
      if (id == kNoValue || node.as<op::Reshape>()) continue;
      all += pass.graph.values[id].count();
      largest = std::max(largest, pass.graph.values[id].count());
    }
  }
  const int64_t few = std::min(all, 3 * largest);
  return (pass.phase == kEvaluation ? few : all + few) * static_cast<int64_t>(sizeof(float));
}

}  // namespace

bool is_faster_on_lanes(const FusedGraph& graph, int64_t trials, bool copies_weights) {
  const auto vectors_for = [](int64_t count) {
    return static_cast<double>(count) / static_cast<double>(cpu::Simd(1).lanes());
  };
  const double pack = vectors_for(cpu::Simd(trials).lanes());  // It costs the same however many lanes are in use.
  double on_lanes = 0, on_aten = 0;
  for (const Node& node : graph.nodes) {
    if (graph.is_shared(node)) continue;
    int64_t weights = 0, copied = 0, results = 0;
    for (const ValueId id : node.inputs()) {
      if (std::ranges::count(graph.weights, id) == 0) continue;
      if (graph.values[id].needs_gradient) weights += graph.values[id].count();
      if (copies_weights) copied += graph.values[id].count();
    }
    for (const ValueId id : node.results)
      results += id == kNoValue || node.as<op::Reshape>() ? 0 : graph.values[id].count();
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
    on_lanes += kPerCopiedWeight * vectors_for(trials) * static_cast<double>(copied);
    on_aten += cost(kOnAten, vectors_for(trials));
  }
  return on_lanes <= on_aten;
}

int64_t bytes_on_lanes(const Structure& structure, int64_t width) {
  int64_t bytes = store_bytes(structure.weights);
  for (const Structure::Pass& pass : structure.passes) bytes += value_bytes_on_lanes(pass);
  return bytes * cpu::Simd(width).lanes();
}

}  // namespace hfta::fused
