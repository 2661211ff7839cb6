#include "fused/cpu/kernels/norm.h"
#include "fused/cpu/lanes/operators.h"

namespace hfta::fused::lanes {
namespace {

bool is_layer_or_group_norm(const FusedGraph& /*graph*/, const Node& node) {
  return node.as<op::LayerNorm>() || node.as<op::GroupNorm>();
}

class LayerNormOp : public LaneOp {
 public:
  LayerNormOp(const Node& node, Workspace& workspace) : LaneOp(workspace), at_(node, workspace) {
    using Norm = op::LayerNorm;  // A group norm has its weight, bias and eps at the same positions.
    const std::vector<int64_t>& sizes = workspace.value(node.tensor(0)).sizes;
    if (const auto* grouped = node.as<op::GroupNorm>()) {
      norm_.groups = grouped->groups;
      norm_.channels = sizes[1] / norm_.groups;
      norm_.places = c10::numelements_from_dim(2, sizes);
    } else {
      norm_.channels = c10::multiply_integers(sizes.end() - node.as<Norm>()->axes, sizes.end());
    }
    norm_.rows = at_.count / (norm_.groups * norm_.channels * norm_.places);
    norm_.eps = per_lane(workspace.graph(), node.arguments[Norm::kEps]);
    norm_.weight = workspace.vectors(node.tensor(Norm::kWeight));
    norm_.bias = workspace.vectors(node.tensor(Norm::kBias));
    norm_.moments = workspace.scratch(2 * norm_.rows * norm_.groups);
    norm_.weight_gradient = workspace.gradient_target(node.tensor(Norm::kWeight));
    norm_.bias_gradient = workspace.gradient_target(node.tensor(Norm::kBias));
  }

  void forward(const Frame& /*frame*/) override { cpu::layer_norm(simd_, norm_, at_.x, at_.y); }
  void backward(const Frame& /*frame*/, VectorOptimizer* /*optimizer*/) override {
    cpu::layer_norm_backward(simd_, norm_, at_.x, at_.dy, at_.dx);
  }

 private:
  Buffers at_;
  cpu::LayerNorm norm_;
};

}  // namespace

const Family kLayerNorm{is_layer_or_group_norm, make<LayerNormOp>};

}  // namespace hfta::fused::lanes
