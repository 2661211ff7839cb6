#include "fused/cpu/costs.h"

#include <algorithm>
#include <cmath>

#include "fused/backend/costs.h"
#include "fused/core/divide_up.h"
#include "fused/cpu/lanes/lane_op.h"

namespace hfta::fused {
namespace {

// These are fitted by `./dev bench-variants choice`. A pack's are for each of its lanes, whether or not that is in use.
constexpr Costs kOnLanes = {0, 0.125, 2.25, 3.1, 3.1};
constexpr Costs kOnAtenInAPack = {2e5, 1, 3.8, 25, 34};
constexpr Costs kAlone = {2e3, 0.145, 2.25, 4, 20};
constexpr double kPerStep = 5e4;         // Of an array, outside its kernels.
constexpr double kPerCopiedWeight = 12;  // Into the lanes, and its gradient out of them.

// Where there are two widths, kernels take about so much longer on the wider. Zen 4 runs a wide vector as two halves.
double cost_of_a_wide_pack() {
#ifdef __x86_64__
  if (__builtin_cpu_is("amdfam19h")) return 2;
#endif
  return 1.5;
}

// A frozen layer that is the same for all trials, and too large for the cache. ATen reads it once for a wide array.
bool is_large_shared_layer(const FusedGraph& graph, const Node& node) {
  constexpr int64_t kMostWeights = 1 << 18;
  return (node.as<op::Linear>() || node.as<op::Convolution>()) && !graph.is_per_trial(node.tensor(1)) &&
         graph.values[node.tensor(1)].count() > kMostWeights;
}

}  // namespace

double time_on_kernels(const FusedGraph& graph, cpu::Simd simd, int64_t trials, bool copies_weights) {
  const auto lanes = static_cast<double>(simd.lanes());
  const double paid_lanes = std::min(lanes, cost_of_a_wide_pack() * static_cast<double>(cpu::Simd(1).lanes()));
  const bool is_single = simd.lanes() == 1;
  double time = kPerStep;
  for (const Node& node : graph.nodes) {
    if (graph.is_shared(node)) continue;
    const NodeWork work(graph, node);
    const bool has_kernel = has_lane_kernel(graph, node);
    // We cannot tell the work of a layer that we do not know.
    if ((!has_kernel && work.trained_weights > 0 && !is_single) || is_large_shared_layer(graph, node)) return INFINITY;
    time += has_kernel ? work.time(is_single ? kAlone : kOnLanes, paid_lanes)
                       : work.time(is_single ? kAtenCosts : kOnAtenInAPack, lanes);
    if (copies_weights) time += kPerCopiedWeight * lanes * work.weights;
  }
  return time * static_cast<double>(divide_up(trials, simd.lanes()));
}

// A pack keeps one trial's activations, but for those that share memory, and has a few gradients at a time.
int64_t bytes_on_kernels(const Structure::Pass& pass, cpu::Simd simd) {
  int64_t all = 0, largest = 0;
  for (const Node& node : pass.graph.nodes) {
    for (const ValueId id : node.results) {
      if (id == kNoValue || node.as<op::Reshape>()) continue;
      all += pass.graph.values[id].count();
      largest = std::max(largest, pass.graph.values[id].count());
    }
  }
  const int64_t few = std::min(all, 3 * largest);
  return (pass.phase == kEvaluation ? few : all + few) * static_cast<int64_t>(sizeof(float)) * simd.lanes();
}

int64_t bytes_on_kernels(const Structure& structure, cpu::Simd simd) {
  std::vector<int64_t> passes;
  for (const Structure::Pass& pass : structure.passes) passes.push_back(bytes_on_kernels(pass, simd));
  std::ranges::sort(passes, std::greater());
  int64_t kept = 0;
  for (size_t count = 0; const int64_t bytes : passes) {
    kept = ++count <= kLeastKeptPasses ? kept + bytes : std::max(kept, std::min(kept + bytes, kBytesOfKeptPasses));
  }
  return store_bytes(structure.weights) * simd.lanes() + kept;
}

}  // namespace hfta::fused
