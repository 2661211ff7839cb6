#include "fused/cpu/lanes/lane_op.h"

#include <array>
#include <limits>

#include "fused/cpu/lanes/operators.h"

namespace hfta::fused {
namespace {

const lanes::Family* family_of(const FusedGraph& graph, const Node& node) {
  static constexpr std::array kFamilies = {
      &lanes::kLinear,     &lanes::kMatrixProduct, &lanes::kConvolution, &lanes::kPool,
      &lanes::kBatchNorm,  &lanes::kLayerNorm,     &lanes::kAttention,   &lanes::kSoftmax,
      &lanes::kActivation, &lanes::kDropout,       &lanes::kPointwise,   &lanes::kRecurrence,
      &lanes::kGather,     &lanes::kView,          &lanes::kEmbedding,   &lanes::kLoss};
  const auto found = std::ranges::find_if(kFamilies, [&](const auto* family) { return family->has(graph, node); });
  return found == kFamilies.end() ? nullptr : *found;
}

}  // namespace

bool has_lane_kernel(const FusedGraph& graph, const Node& node) {
  int64_t elements = 0;  // Kernels number them in 32 bits.
  for (const ValueId id : node.results) {
    if (id == kNoValue || graph.values[id].dtype != at::kFloat || graph.values[id].count() == 0) return false;
    elements += graph.values[id].count();
  }
  for (const ValueId id : node.inputs()) {
    const Value& input = graph.values[id];
    if (input.count() == 0 || (input.dtype != at::kFloat && input.needs_gradient)) return false;
    elements += input.count();
  }
  return elements <= std::numeric_limits<int32_t>::max() && family_of(graph, node) != nullptr;
}

std::unique_ptr<LaneOp> make_lane_op(const Node& node, Workspace& workspace) {
  return family_of(workspace.graph(), node)->make(node, workspace);
}

}  // namespace hfta::fused
