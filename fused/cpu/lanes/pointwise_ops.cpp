#include <map>
#include <optional>
#include <string_view>

#include "fused/cpu/kernels/activation.h"
#include "fused/cpu/lanes/dropout_site.h"
#include "fused/cpu/lanes/operators.h"

namespace hfta::fused::lanes {
namespace {

std::optional<cpu::Activation> activation_of(const FusedGraph& graph, const Node& node) {
  using Kind = cpu::Activation::Kind;
  static const std::map<std::string_view, Kind> kinds = {{"aten::relu", Kind::kRelu},
                                                         {"aten::leaky_relu", Kind::kLeakyRelu},
                                                         {"aten::elu", Kind::kElu},
                                                         {"aten::gelu", Kind::kGelu},
                                                         {"aten::silu", Kind::kSilu},
                                                         {"aten::tanh", Kind::kTanh},
                                                         {"aten::sigmoid", Kind::kSigmoid},
                                                         {"aten::relu6", Kind::kRelu6},
                                                         {"aten::hardtanh", Kind::kRelu6},
                                                         {"aten::hardsigmoid", Kind::kHardSigmoid},
                                                         {"aten::hardswish", Kind::kHardSwish}};
  const auto found = kinds.find(node.op);
  if (found == kinds.end()) return std::nullopt;
  cpu::Activation activation{found->second};
  const auto is_always = [&](size_t place, double number) {
    return graph.numbers(node.arguments[place]) == std::vector(graph.width(), number);
  };
  if (activation.kind == Kind::kGelu && constant(node, 1).toStringRef() != "none") return std::nullopt;
  if (activation.kind == Kind::kElu && !(is_always(2, 1) && is_always(3, 1))) return std::nullopt;
  if (node.op == "aten::hardtanh" && !(is_always(1, 0) && is_always(2, 6))) return std::nullopt;
  if (activation.kind == Kind::kLeakyRelu || activation.kind == Kind::kElu) {
    activation.slope = per_lane(graph, node.arguments[1]);
  }
  return activation;
}

class ActivationOp : public LaneOp {
 public:
  ActivationOp(const Node& node, Workspace& workspace)
      : activation_(*activation_of(workspace.graph(), node)), at_(node, workspace) {}

  void forward(const Frame& /*frame*/) override { cpu::activate(activation_, at_.x, at_.y, at_.count); }
  void backward(const Frame& /*frame*/, Optimizer* /*optimizer*/) override {
    if (at_.dx) cpu::activate_backward(activation_, at_.x, at_.y, at_.dy, at_.dx, at_.count);
  }

 private:
  cpu::Activation activation_;
  Buffers at_;
};

// The backward pass draws the mask again, which costs less than storing it. After a ReLU it needs none.
class DropoutOp : public LaneOp {
 public:
  DropoutOp(const Node& node, Workspace& workspace)
      : site_(workspace.graph(), node), follows_relu_(is_relu(workspace.maker(node.tensor(0)))), at_(node, workspace) {}

  void forward(const Frame& frame) override { cpu::drop(site_.keyed_by(frame), at_.x, at_.y, at_.count); }
  void backward(const Frame& /*frame*/, Optimizer* /*optimizer*/) override {
    if (!at_.dx) return;
    if (follows_relu_) return cpu::drop_and_rectify_backward(site_.dropout, at_.y, at_.dy, at_.dx, at_.count);
    cpu::drop(site_.dropout, at_.dy, at_.dx, at_.count);
  }

 private:
  DropoutSite site_;
  bool follows_relu_;
  Buffers at_;
};

bool is_activation(const FusedGraph& graph, const Node& node) { return activation_of(graph, node).has_value(); }

std::unique_ptr<LaneOp> make_activation(const Node& node, Workspace& workspace) {
  if (const Node* layer = is_relu(&node) ? workspace.feeder(node) : nullptr) {
    for (const Family* family : {&kLinear, &kConvolution, &kBatchNorm}) {
      if (family->has(workspace.graph(), *layer)) return family->make(node, workspace);
    }
  }
  return make<ActivationOp>(node, workspace);
}

bool is_dropout(const FusedGraph& /*graph*/, const Node& node) {
  return node.op == "aten::dropout" && node.random_site >= 0;
}

std::unique_ptr<LaneOp> make_dropout(const Node& node, Workspace& workspace) {
  return (ends_linear_layer(node, workspace) ? kLinear.make : make<DropoutOp>)(node, workspace);
}

}  // namespace

const Family kActivation{is_activation, make_activation};
const Family kDropout{is_dropout, make_dropout};

}  // namespace hfta::fused::lanes
