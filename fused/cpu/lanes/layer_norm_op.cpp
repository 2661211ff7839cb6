#include "fused/cpu/kernels/layer_norm.h"
#include "fused/cpu/lanes/operators.h"

namespace hfta::fused::lanes {
namespace {

bool is_layer_or_group_norm(const FusedGraph& /*graph*/, const Node& node) {
  return node.op == "aten::layer_norm" || node.op == "aten::group_norm";
}

class LayerNormOp : public LaneOp {
 public:
  LayerNormOp(const Node& node, Workspace& workspace) : at_(node, workspace) {
    enum Place : size_t { kShapeOrGroups = 1, kWeight, kBias, kEpsilon };
    const std::vector<int64_t>& sizes = workspace.value(node.tensor(0)).sizes;
    if (node.op == "aten::group_norm") {
      norm_.groups = constant(node, kShapeOrGroups).toInt();
      norm_.channels = sizes[1] / norm_.groups;
      norm_.places = c10::numelements_from_dim(2, sizes);
    } else {
      norm_.channels = c10::multiply_integers(constant(node, kShapeOrGroups).toIntVector());
    }
    norm_.rows = at_.count / (norm_.groups * norm_.channels * norm_.places);
    norm_.eps = per_lane(workspace.graph(), node.arguments[kEpsilon]);
    norm_.weight = workspace.vectors(node.tensor(kWeight));
    norm_.bias = workspace.vectors(node.tensor(kBias));
    norm_.moments = workspace.scratch(2 * norm_.rows * norm_.groups);
    norm_.weight_gradient = workspace.gradient_target(node.tensor(kWeight));
    norm_.bias_gradient = workspace.gradient_target(node.tensor(kBias));
  }

  void forward(const Frame& /*frame*/) override { cpu::layer_norm(norm_, at_.x, at_.y); }
  void backward(const Frame& /*frame*/, Optimizer* /*optimizer*/) override {
    cpu::layer_norm_backward(norm_, at_.x, at_.dy, at_.dx);
  }

 private:
  Buffers at_;
  cpu::LayerNorm norm_;
};

}  // namespace

const Family kLayerNorm{is_layer_or_group_norm, make<LayerNormOp>};

}  // namespace hfta::fused::lanes
